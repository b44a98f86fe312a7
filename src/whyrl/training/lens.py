"""A step as the world model sees it: which milestones hold, and where the agent stands toward each further one."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from whyrl.arrays import Array
from whyrl.episodes.actions import DiscreteActions
from whyrl.episodes.data import Episodes
from whyrl.episodes.transitions import Transitions
from whyrl.hindsight.describing import steered_by_actions
from whyrl.hindsight.evidence import FIRST, Column, Past
from whyrl.hindsight.forecast import Forecast
from whyrl.hindsight.model import WorldModel

_SHOWN = 15  # events after which a variable without a known cause is taken for chance
_MOST_VIEWS = 6
_BINS = 8

Reading = tuple[Column, tuple[float, ...] | None]
"""A column, and the edges of its bins. Without edges, each value stands alone."""


@dataclass(frozen=True, eq=False)
class Sighting:
    """Some episodes through a lens. Stages and cells are arbitrary numbers, equal where the readings are."""

    stages: Array  # (2, steps): before each step and after it
    cells: Array  # (2, views, steps)
    actions: Array
    rewards: Array  # less the usual reward, and without the noise that no action causes
    terminated: Array
    passive: Array  # whether something came about that the step's action had no part in
    step: Array

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        return cls(
            *(np.concatenate(each, axis=-1) for each in zip(*(vars(part).values() for part in parts), strict=True))
        )

    def __getitem__(self, rows: Array | slice) -> Self:
        return type(self)(*(each[..., rows] for each in vars(self).values()))


@dataclass(frozen=True, eq=False)
class Lens:
    model: WorldModel
    stage: list[Reading]
    views: list[list[Reading]]  # the first holds everything that can be steered, and each other what one goal needs

    @classmethod
    def of(cls, model: WorldModel, steps: Transitions) -> Self | None:
        """None where there is nothing to go by: every step pays, or there is only continuous steering."""
        count, variables = len(model.variables), model.variables
        events = {score.target: score.events for score in model.scores}
        acted = {each.target for each in model.forecasts if _is_acted(each)}
        steered = set(steered_by_actions(model.relations, sorted(acted)))
        still = [i for i in range(count) if not events.get(i) and np.ptp(steps.states[:, i])]
        routine = [i for i in range(count) if variables[i].routine and i in steered]
        lasting = [
            index
            for index, variable in enumerate(variables)
            if not variable.routine and index not in still and (index in acted or events.get(index, 0) < _SHOWN)
        ]
        goals = [
            each for each in model.forecasts if each.target == count or (each.target in lasting and _is_acted(each))
        ]
        stage: list[Reading] = [(Column("before", index), None) for index in lasting]
        for forecast in goals:
            stage += _context(forecast, model, steered)
        discrete = [index for index in routine if not variables[index].continuous]
        changing = any(events.get(column.source) or column.lag for column, _ in stage)
        if model.pay.dense or not (discrete or changing):
            return None

        def reading(column: Column) -> Reading:
            if not any(variables[index].continuous for index in column.variables):
                return column, None
            values = steps.states[:, column.source]
            return column, tuple(np.linspace(values.min(), values.max(), _BINS + 1)[1:-1])

        layout = [index for index in still if not variables[index].continuous]
        views = [tuple(Column("before", index) for index in routine + layout)]
        for forecast in sorted(goals, key=lambda each: each.target != count):
            gaps = [column for column in forecast.columns if column.kind == "gap" and column.other in routine]
            gaps += _other_axes(gaps, model, routine)
            relative = {column.other for column in gaps}
            views.append((*sorted(set(gaps), key=str), *(Column("before", i) for i in routine if i not in relative)))
        return cls(
            model,
            list(dict.fromkeys(stage)),
            [[*map(reading, view)] for view in list(dict.fromkeys(views))[:_MOST_VIEWS]],
        )

    @property
    def remembers(self) -> bool:
        """Whether it reads more of an episode than the step itself."""
        columns = [column for column, _ in self.stage] + self.model.reward.columns
        return any(column.lag or column.kind in ("step", "count", "age") for column in columns)

    def __call__(self, episodes: Episodes) -> Sighting:
        steps, model = Transitions.of(episodes), self.model
        rows = np.arange(len(steps)) + steps.episode
        past, everywhere = _with_last_states(steps), np.arange(len(steps) + len(episodes))
        stages = _numbered(self.stage, past, everywhere)
        cells = np.array(
            [stages + _numbered(view, past, everywhere, salt=1 + index) for index, view in enumerate(self.views)]
        )
        rewards, leaves = steps.rewards - model.pay.usual, model.reward(past, rows)
        if model.pay.noisy:
            expected = model.reward.mean[leaves] - model.pay.usual
            stray = np.abs(rewards - expected) > 5 * np.sqrt(model.reward.variance[leaves])
            rewards = np.where(stray, rewards, expected * model.reward.differs(leaves, np.array(model.pay.leaf)))
        passive = np.zeros(len(steps), dtype=bool)
        for forecast in model.forecasts:
            if forecast is model.reward and self._is_passive(forecast):
                passive |= (rewards != 0) | steps.terminated
            elif forecast.outcome is not None and forecast.target < len(model.variables) and self._is_passive(forecast):
                before, after = steps.states[:, forecast.target], steps.next_states[:, forecast.target]
                happened = (before != after) & (
                    model.variables[forecast.target].outcomes(before, after) == forecast.outcome
                )
                passive |= happened & (stages[rows] != stages[rows + 1])
        pairs = np.array([rows, rows + 1])
        return Sighting(
            stages[pairs],
            cells[:, pairs].swapaxes(0, 1),
            _codes(episodes),
            rewards,
            steps.terminated,
            passive,
            steps.step,
        )

    def _is_passive(self, forecast: Forecast) -> bool:
        """Whether its events are known to come wherever the agent is, and whatever it does."""
        variables = self.model.variables
        placed = any(variables[index].routine for column in forecast.columns for index in column.variables)
        now = any(
            column.kind in ("after", "change") and self._is_milestone(column.source) for column in forecast.columns
        )
        return bool(len(forecast.tests)) and not (
            _is_acted(forecast) or placed or (now and not any(c.kind == "step" for c in forecast.columns))
        )

    def _is_milestone(self, variable: int) -> bool:
        own = (each for each in self.model.forecasts if each.target == variable)
        return not self.model.variables[variable].forced and any(map(_is_acted, own))


def action_count(episodes: Episodes) -> int:
    actions = episodes.action_set
    return len(actions.names) if isinstance(actions, DiscreteActions) else 3 ** len(actions.names)


def _codes(episodes: Episodes) -> Array:
    """A continuous control counts as low, middling or high."""
    if isinstance(episodes.action_set, DiscreteActions):
        return episodes.actions
    thirds = np.digitize(episodes.action_set.columns(episodes.actions), [-1 / 3, 1 / 3])
    return thirds @ 3 ** np.arange(thirds.shape[1])


def _is_acted(forecast: Forecast) -> bool:
    return any(column.kind == "action" and not column.lag for column in forecast.columns)


def _context(forecast: Forecast, model: WorldModel, steered: set[int]) -> list[Reading]:
    """What a goal needs besides steering and milestones: a given of the episode, or an action that left no trace."""
    found: list[Reading] = []
    forced = forecast.target < len(model.variables) and model.variables[forecast.target].forced
    for index, column in enumerate(forecast.columns):
        edges = tuple(np.unique(forecast.thresholds(index)))
        if column.kind == "count":
            found.append((replace(column, lag=1), edges))
        elif column.lag == FIRST:
            found += [(column, edges), (Column("step"), (0.5,))]
        elif column.kind == "step" and forced:
            found.append((column, edges))
        elif column.kind in ("before", "after") and not column.lag and column.source not in steered:
            clock = model.variables[column.source].stepped
            found += [(Column("before", column.source), edges)] * (forced or not clock)
    return found


def _other_axes(gaps: list[Column], model: WorldModel, routine: list[int]) -> list[Column]:
    """With `door_x - x` comes `door_y - y`, although a forecast from few events may get by with one."""
    names = [variable.name for variable in model.variables]
    found = []
    for gap in gaps:
        thing, mover = (names[index].rpartition("_")[0] for index in gap.variables)
        for index in (index for index in routine if names[index].rpartition("_")[0] == mover):
            if (name := f"{thing}_{names[index].rpartition('_')[2]}") in names and name != names[index]:
                found.append(Column("gap", names.index(name), other=index))
    return found


def _with_last_states(steps: Transitions) -> Past:
    """The steps, and after each episode one more in which nothing changes, so that its last state can be read."""
    ends = np.flatnonzero(np.r_[steps.step[1:] == 0, True])
    rest = replace(steps[ends], states=steps.next_states[ends], step=steps.step[ends] + 1)
    order = np.argsort(np.r_[np.arange(len(steps)), ends + 0.5])
    return Past.of(steps.joined(rest)[order])


def _numbered(readings: list[Reading], past: Past, rows: Array, salt: int = 0) -> Array:
    """One number for each row's readings. Two different rows get the same one about once in 2 ** 63."""
    total = np.full(len(rows), salt, dtype=np.int64)
    for (column, edges), weight in zip(
        readings, np.random.default_rng(salt).integers(2**62, size=len(readings)), strict=True
    ):
        values = column.read(past, rows)
        if column.kind == "action":  # The first action is not yet known at the first step.
            values = values * (past.step > 0)
        total += (np.rint(values * 4096).astype(np.int64) if edges is None else np.searchsorted(edges, values)) * (
            weight | 1
        )
    return total
