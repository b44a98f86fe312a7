"""Fitting one forecast: on the plain evidence first, and then with whatever its errors point to."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from whyrl.arrays import Array
from whyrl.episodes.transitions import Transitions
from whyrl.hindsight.evidence import Column, Past
from whyrl.hindsight.forecast import Forecast
from whyrl.hindsight.growing import Grower
from whyrl.hindsight.model import LEAST_REWARDS
from whyrl.hindsight.screening import Screen, narrowed, plain_marks
from whyrl.hindsight.search import LEAST_EVENTS
from whyrl.hindsight.table import Condition, Table
from whyrl.hindsight.variables import Variable

_MOST_GAPS = 48
_ROUNDS = 5
_RARE = 400  # A kind of event with fewer cases than this is fitted again with the held-out episodes, once it is scored.


@dataclass(frozen=True, eq=False)
class Task:
    """One forecast to fit."""

    target: int
    outcome: float | None
    amounts: Array
    rows: Array  # the steps at which the event could happen
    forks: int
    scale: float = 0.0

    @cached_property
    def events(self) -> Array:
        return self.rows[self.amounts[self.rows] != np.median(self.amounts[self.rows] if self.outcome is None else 0)]


class Learner:
    """Holds what the forecasts share: the binned evidence, and the screens for hidden causes."""

    def __init__(self, variables: list[Variable], steps: Transitions, past: Past, rng: np.random.Generator) -> None:
        self.variables, self.past, self.rng = variables, past, rng
        self.table = Table.of(past).extended(_columns(variables, past), past)
        rare = steps.rewards != np.median(steps.rewards)
        self.special = np.flatnonzero(steps.terminated | (rare & (rare.mean() < 0.1)))
        self.gaps = _gaps(variables, past)
        self.marks = plain_marks(past, variables, steps.actions.ndim == 1)
        self.screens: dict[bool, Screen] = {}
        self.held_out = self.table.block % 7 == 3

    def fit(self, task: Task) -> tuple[Forecast, tuple[float, float]]:
        """The forecast, with its squared error on held-out steps and that of a blind guess."""
        table = self.table if task.target < len(self.variables) else self._goal_table
        training, held_out = task.rows[~self.held_out[task.rows]], task.rows[self.held_out[task.rows]]
        training = training if len(training) else task.rows
        forecast = self._grow(table, task, training)
        for round_ in range(_ROUNDS if task.forks else 0):
            errors, variance = self._errors(forecast, task, training)
            if np.count_nonzero(np.abs(errors) > 0.5 * (task.scale or 1)) < LEAST_EVENTS:
                break
            steered = task.target >= len(self.variables) or any(column.kind == "action" for column in forecast.columns)
            nominated = self._nominate(task, forecast, errors, variance) if round_ else self.gaps * steered
            # Forks only approximate a smooth law, and almost anything in the past predicts a little of what they miss.
            if rough := self._is_smooth(task, forecast):
                nominated = [column for column in nominated[:12] if self._explains(column, errors) > 0.15]
            wider = table.extended(nominated, self.past)
            better = forecast if len(wider.columns) == len(table.columns) else self._grow(wider, task, training)
            # Further evidence must tell more than before, and not only the same in fewer words.
            if set(better.columns) - set(table.columns) and _gains(
                better, forecast, 0.3 if rough else 0.1 * (not round_)
            ):
                table, forecast = wider, better
            elif round_:
                break
        error = np.sum(self._errors(forecast, task, held_out)[0] ** 2)
        blind = np.sum((task.amounts[held_out] - task.amounts[training].mean()) ** 2)
        tested = self.held_out[task.events].any()
        if min(len(task.events), np.count_nonzero(np.abs(task.amounts) > 4 * task.amounts.std()) or _RARE) < _RARE:
            forecast = self._grow(table, task, task.rows)
        return forecast, (error * tested, blind * tested)

    def _is_smooth(self, task: Task, forecast: Forecast) -> bool:
        involved = [task.target, *(variable for column in forecast.columns for variable in column.variables)]
        return any(self.variables[index].continuous for index in involved if index < len(self.variables))

    def _explains(self, column: Column, errors: Array) -> float:
        """The share of the squared errors that one threshold on the column accounts for."""
        values = column.read(self.past, np.arange(len(errors)))
        sides = [values > edge for edge in np.unique(np.quantile(values[::7], [0, 0.33, 0.67, 0.97], method="lower"))]
        return max(
            float(errors[side].sum() ** 2 / max(side.sum() * (1 - side.mean()), 1) / (errors @ errors))
            for side in sides
        )

    @cached_property
    def _goal_table(self) -> Table:
        """The evidence, and the step's own events."""
        moving = np.flatnonzero((self.past.after != self.past.before).any(axis=0)).tolist()
        columns = [Column(kind, index) for index in moving for kind in ("after", "change")]
        return self.table.extended(columns, self.past, self.special)

    def _grow(self, table: Table, task: Task, rows: Array) -> Forecast:
        openings, costs = [], self._costs(table, task)
        last = self.past.step == self.past.step.max()
        if task.target == len(self.variables) and last.sum() >= LEAST_REWARDS and Column("step") in table.columns:
            column = table.columns.index(Column("step"))
            top = table.starts[column + 1] - 1
            openings = [[Condition(column, top, top, cost=costs[column])]]
        longest = 2 if task.outcome is None and task.target < len(self.variables) else 6
        grower = Grower(table, costs, task.amounts, openings, longest, self.rng)
        return grower.grow(task.target, task.outcome, rows, task.forks * bool(table.columns), task.scale)

    def _costs(self, table: Table, task: Task) -> Array:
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
            costs[index] += {"action": -1, "after": -0.5, "change": -0.25, "gap": 1.5, "step": 1}.get(column.kind, 0)
            costs[index] -= 0.5 * (column.variables == (task.target,))
        return costs

    def _errors(self, forecast: Forecast, task: Task, rows: Array) -> Array:
        """(2, n): the error and the expected variance, which are 0 outside `rows`."""
        leaves, found = forecast(self.past, rows), np.zeros((2, len(self.past)))
        found[:, rows] = task.amounts[rows] - forecast.mean[leaves], forecast.variance[leaves]
        return found

    def _nominate(self, task: Task, forecast: Forecast, errors: Array, variance: Array) -> list[Column]:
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


def _gains(better: Forecast, before: Forecast, share: float) -> bool:
    """Whether it is beyond chance that `better` is better, and it cuts the squared error by at least `share`."""
    ours, theirs = (each.count @ each.variance for each in (better, before))
    return _surprise(better) < _surprise(before) - 8 and ours <= (1 - share) * theirs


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
        if 0 < rates[index] < (0.1 if variable.continuous else 0.9) and not variable.backdrop:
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
