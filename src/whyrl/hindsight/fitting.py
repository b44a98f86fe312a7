"""From episodes to the default explanatory world model."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np

from whyrl.arrays import Array
from whyrl.episodes.transitions import Transitions
from whyrl.hindsight.describing import describe
from whyrl.hindsight.evidence import Column, Past
from whyrl.hindsight.forecast import Forecast
from whyrl.hindsight.growing import Grower
from whyrl.hindsight.model import LEAST_REWARDS, Pay, Score, WorldModel
from whyrl.hindsight.screening import Screen, narrowed, plain_marks
from whyrl.hindsight.search import LEAST_EVENTS
from whyrl.hindsight.table import Condition, Table
from whyrl.hindsight.variables import Variable

_MOST_GAPS = 48
_MOST_OUTCOMES = 32
_ROUNDS = 5
_RARE = 400  # A kind of event with fewer cases than this is fitted again with the held-out episodes, once it is scored.


@dataclass(frozen=True, eq=False)
class _Task:
    """One forecast to fit."""

    target: int
    outcome: float | None
    amounts: Array
    rows: Array  # the steps at which the event could happen
    forks: int
    scale: float = 0.0

    @property
    def events(self) -> Array:
        return self.rows[self.amounts[self.rows] != np.median(self.amounts[self.rows] if self.outcome is None else 0)]


def fit_world_model(
    names: list[str], steps: Transitions, rng: np.random.Generator, backdrop: Collection[str] = ()
) -> WorldModel:
    """`steps` holds whole episodes. The changes of the `backdrop` variables are no events."""
    variables = [
        replace(Variable.of(name, before, after), backdrop=name in backdrop)
        for name, before, after in zip(names, steps.states.T, steps.next_states.T, strict=True)
    ]
    past = Past.of(steps)
    variables, changes = _drift(variables, past)
    learner = _Learner(variables, steps, past, rng)
    fitted = [(task, *learner.fit(task)) for task in _tasks(variables, steps, changes)]
    scores = []
    for target in sorted({task.target for task, *_ in fitted}):
        error, blind = np.sum([errors for task, _, errors in fitted if task.target == target], axis=0)
        events = sum(len(task.events) for task, *_ in fitted if task.target == target)
        scores.append(Score(target, events, float(max(0, 1 - error / blind)) if blind else None))
    actions = np.unique(past.actions, axis=0) if steps.actions.ndim == 1 else _spread(past.actions, rng)
    bare = WorldModel(variables, [forecast for _, forecast, _ in fitted], actions, Pay(), scores, [], True, [])
    return describe(bare, steps, past, rng)


def _spread(actions: Array, rng: np.random.Generator) -> Array:
    """Eight continuous actions that cover each control's range evenly."""
    return rng.permuted(np.linspace(actions.min(axis=0), actions.max(axis=0), 17)[1::2], axis=0)


def _drift(variables: list[Variable], past: Past) -> tuple[list[Variable], Array]:
    """Each variable's changes, less the part that is linear in the continuous variables, which become its drivers.

    An action's effect is often small beside that part, and no fork would be spent on it.
    """
    changes, smooth = past.after - past.before, np.flatnonzero([variable.continuous for variable in variables])
    if not len(smooth):
        return variables, changes
    inputs = np.c_[past.before[:, smooth], past.actions]
    inputs = (inputs - inputs.mean(axis=0)) / (inputs.std(axis=0) + 1e-12)
    gram = inputs.T @ inputs + 1e-3 * len(inputs) * np.eye(inputs.shape[1])
    slopes = np.linalg.solve(gram, inputs.T @ changes[:, smooth])[: len(smooth)]
    slopes *= np.abs(slopes) > (0.15 + 4 / np.sqrt(len(inputs))) * changes[:, smooth].std(axis=0)
    changes[:, smooth] -= inputs[:, : len(smooth)] @ slopes
    drivers = {index: tuple(smooth[own != 0].tolist()) for index, own in zip(smooth, slopes.T, strict=True)}
    return [replace(variable, drivers=drivers.get(index, ())) for index, variable in enumerate(variables)], changes


def _tasks(variables: list[Variable], steps: Transitions, changes: Array) -> Iterator[_Task]:
    everywhere = np.arange(len(steps))
    for index, variable in enumerate(variables):
        before, after = steps.states[:, index], steps.next_states[:, index]
        if variable.backdrop or not (moved := before != after).any():
            continue
        if variable.continuous:
            yield _Task(index, None, changes[:, index].copy(), everywhere, 8, 0.2 * (after - before).std())
            continue
        outcomes = variable.outcomes(before, after)
        kinds, counts = np.unique(outcomes[moved], return_counts=True)
        for kind in kinds[np.argsort(-counts, kind="stable")[:_MOST_OUTCOMES]].tolist():
            rows = everywhere if variable.stepped else np.flatnonzero(before != kind)
            yield _Task(index, kind, (moved & (outcomes == kind)).astype(float), rows, 32)
    unusual = np.count_nonzero(steps.rewards != np.median(steps.rewards))
    scale = 1e-6 * np.ptp(steps.rewards)
    yield _Task(len(variables), None, steps.rewards, everywhere, 32 * (unusual >= LEAST_REWARDS), scale)
    ending = np.flatnonzero(~steps.timed_out | steps.timed_out.all())
    yield _Task(
        len(variables) + 1, 1.0, steps.terminated.astype(float), ending, 16 * (steps.terminated.sum() >= LEAST_REWARDS)
    )


class _Learner:
    """Holds what the forecasts share: the binned evidence, and the screens for hidden causes."""

    def __init__(self, variables: list[Variable], steps: Transitions, past: Past, rng: np.random.Generator) -> None:
        self.variables, self.past, self.rng = variables, past, rng
        self.table = Table.of(past).extended(_columns(variables, past), past)
        self.gaps = _gaps(variables, past)
        self.goal_table: Table | None = None
        self.marks = plain_marks(past, variables, steps.actions.ndim == 1)
        self.screens: dict[bool, Screen] = {}
        self.held_out = self.table.block % 7 == 3

    def fit(self, task: _Task) -> tuple[Forecast, tuple[float, float]]:
        """The forecast, with its squared error on held-out steps and that of a blind guess."""
        table = self.table if task.target < len(self.variables) else self._with_own_step()
        training, held_out = task.rows[~self.held_out[task.rows]], task.rows[self.held_out[task.rows]]
        training = training if len(training) else task.rows
        forecast = self._grow(table, task, training)
        for round_ in range(_ROUNDS if task.forks else 0):
            errors, variance = self._errors(forecast, task, training)
            if np.count_nonzero(np.abs(errors) > 0.5 * (task.scale or 1)) < LEAST_EVENTS:
                break
            steered = task.target >= len(self.variables) or any(column.kind == "action" for column in forecast.columns)
            nominated = self._nominate(task, forecast, errors, variance) if round_ else self.gaps * steered
            wider = table.extended(nominated, self.past)
            better = forecast if len(wider.columns) == len(table.columns) else self._grow(wider, task, training)
            # Further evidence must tell more than before, and not only the same in fewer words.
            if set(better.columns) - set(table.columns) and _surprise(better) < _surprise(
                forecast
            ) - 8 - 0.1 * _surprise(forecast) * (task.outcome is not None and not round_):
                table, forecast = wider, better
            elif round_:
                break
        error = np.sum(self._errors(forecast, task, held_out)[0] ** 2)
        blind = np.sum((task.amounts[held_out] - task.amounts[training].mean()) ** 2)
        tested = self.held_out[task.events].any()
        if min(len(task.events), np.count_nonzero(np.abs(task.amounts) > 4 * task.amounts.std()) or _RARE) < _RARE:
            forecast = self._grow(table, task, task.rows)
        return forecast, (error * tested, blind * tested)

    def _with_own_step(self) -> Table:
        if self.goal_table is None:
            moving = [
                index
                for index in range(len(self.variables))
                if self.past.changed[:, index].max() >= 0
                or (self.past.after[:, index] != self.past.before[:, index]).any()
            ]
            columns = [Column(kind, index) for index in moving for kind in ("after", "change")]
            self.goal_table = self.table.extended(columns, self.past)
        return self.goal_table

    def _grow(self, table: Table, task: _Task, rows: Array) -> Forecast:
        openings = []
        last = self.past.step == self.past.step.max()
        if task.target == len(self.variables) and last.sum() >= LEAST_REWARDS and Column("step") in table.columns:
            column = table.columns.index(Column("step"))
            openings = [[Condition(column, table.starts[column + 1] - 1, table.starts[column + 1] - 1, cost=1.0)]]
        grower = Grower(table, self._costs(table, task), task.amounts, openings, self.rng)
        return grower.grow(task.target, task.outcome, rows, task.forks * bool(table.columns), task.scale)

    def _costs(self, table: Table, task: _Task) -> Array:
        """The nats that it takes to name a condition, and a little more for the less likely of two equal causes."""
        events = task.events[:: len(task.events) // 200 + 1]
        costs = np.log(len(table.columns) + 1) + np.log(2 * np.diff(table.starts))
        for index, column in enumerate(table.columns):
            if column.kind == "age":
                # Of two changes that both foretell an event, the later may have passed on the earlier one's effect.
                age = np.median(column.read(self.past, events)) if len(events) else 0
                costs[index] = np.log(len(table.columns) * 2 * (self.past.step.max() + 2)) + 0.3 * np.log1p(
                    min(age, 1e4)
                )
            elif column.kind == "count" or column.lag:
                costs[index] += 4 + np.log(self.past.step.max() + 2)  # It was itself picked from many.
            costs[index] += {"action": -1, "after": -0.5, "change": -0.25, "gap": 1.5, "step": -0.5}.get(column.kind, 0)
            costs[index] -= 0.5 * (column.variables == (task.target,))
        return costs

    def _errors(self, forecast: Forecast, task: _Task, rows: Array) -> Array:
        """(2, n): the error and the expected variance, which are 0 outside `rows`."""
        leaves, found = forecast(self.past, rows), np.zeros((2, len(self.past)))
        found[:, rows] = task.amounts[rows] - forecast.mean[leaves], forecast.variance[leaves]
        return found

    def _nominate(self, task: _Task, forecast: Forecast, errors: Array, variance: Array) -> list[Column]:
        """Actions in particular states are many, so they are tried only for rewards, endings and rare events."""
        thorough = task.target >= len(self.variables) or len(task.events) < 0.02 * len(self.past)
        if thorough not in self.screens:
            self.screens[thorough] = Screen(self.past, self.marks + narrowed(self.marks, self.variables) * thorough)
        screens = [self.screens[thorough]]
        if finer := narrowed([column.mark for column in forecast.columns if column.mark], self.variables):
            screens.append(Screen(self.past, finer))
        columns = [column for screen in screens for column in screen.nominate(errors, variance)]
        # An action found at one lag may have needed the state that it was taken in, or a finer mark in the same window.
        lags = {column.lag for column in [*columns[:2], *forecast.columns] if column.kind == "action" and column.lag}
        columns += [Column("before", index, lag) for lag in sorted(lags) for index in range(len(self.variables))]
        for column in forecast.columns:
            columns += (
                [replace(column, mark=mark) for mark in narrowed([column.mark], self.variables)[:100]]
                if column.mark
                else []
            )
        return columns


def _surprise(forecast: Forecast) -> float:
    """The negative log-likelihood of the steps that it was fitted on, up to a constant."""
    if forecast.outcome is None:
        total = forecast.count @ forecast.variance / forecast.count.sum()
        return float(forecast.count.sum() / 2 * np.log(total + forecast.scale**2 / 100 + 1e-300))
    chance = forecast.mean.clip(1e-9, 1 - 1e-9)
    return float(-forecast.count @ (chance * np.log(chance) + (1 - chance) * np.log1p(-chance)))


def _columns(variables: list[Variable], past: Past) -> list[Column]:
    """The action, the step, and each variable's value and the age of its last change, however old."""
    rates = (past.before != past.after).mean(axis=0)
    columns = [Column("action", control) for control in range(past.actions.shape[1])] + [Column("step")]
    columns += [Column("before", index) for index in range(len(variables))]
    for index, variable in enumerate(variables):
        if 0 < rates[index] < 0.9 and not variable.backdrop:
            apart = 2 < len(variable.levels) <= 4 and rates[index] < 0.03
            columns += [Column("age", index, value=value) for value in (variable.levels.tolist() if apart else [None])]
    return columns


def _gaps(variables: list[Variable], past: Past) -> list[Column]:
    """Where the layout differs between episodes, what counts is how far the agent is from each thing."""
    rates = (past.before != past.after).mean(axis=0)
    placed = np.ptp(past.before[past.step == 0], axis=0) > 0
    movers = [i for i, variable in enumerate(variables) if len(variable.levels) > 2 and 0.002 < rates[i] < 0.9]
    gaps = [
        (not variables[mover].stepped, rates[thing], Column("gap", thing, other=mover))
        for mover in movers
        for thing, variable in enumerate(variables)
        if placed[thing]
        and thing != mover
        and (variable.backdrop or not rates[thing] or (variable.stepped and variables[mover].stepped and thing < mover))
        and np.isin(variable.levels, variables[mover].levels).sum() >= 2
    ]
    columns = [column for *_, column in sorted(gaps, key=lambda gap: gap[:2])]
    # Names such as `x` and `door_x` tell which coordinates lie on one axis.
    axis = [variable.name.rpartition("_")[2] for variable in variables]
    return ([each for each in columns if axis[each.source] == axis[each.other]] or columns)[:_MOST_GAPS]
