"""Looking ahead: given that an event happened, which evidence could it not have done without?

A direct cause is a variable's latest change such that, had the variable stayed as it was, the forecast would not have
given the event. The step's action is a cause if the other actions mostly would not have.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from whyrl.arrays import Array
from whyrl.hindsight.evidence import Column, Past
from whyrl.hindsight.forecast import Forecast
from whyrl.hindsight.variables import Variable

_EVERY_LEVEL = 12
_NOTABLE = 0.1  # of a reward, the least share that a cause must account for


@dataclass(frozen=True, eq=False)
class Reason:
    """One source of evidence, and the events that needed it."""

    variable: int | None  # None for an earlier action
    events: Array  # places among the rows asked about; one may have several causes
    causes: Array  # beside each, the row of its cause
    without: Array  # beside each, the leaf had the source never changed
    columns: list[int]
    undone: Array  # (columns, events): the evidence in that case
    lasting: bool = False  # the value mattered, and not only the change
    timed: bool = False  # the state alone does not show it


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """The direct causes of the events at `rows`."""

    forecast: Forecast
    rows: Array
    evidence: Array
    leaves: Array
    controlled: Array
    otherwise: Array  # (actions, rows): the leaf under each action
    reasons: list[Reason]


@dataclass(frozen=True, eq=False)
class Investigator:
    variables: list[Variable]
    forecasts: list[Forecast]
    actions: Array  # (actions, controls): all of them, or a spread of continuous ones
    usual_reward: float
    past: Past
    _changes: dict[int, tuple[Array, Array]] = field(default_factory=dict)
    _exits: dict[tuple[int, bytes], Array] = field(default_factory=dict)

    def events(self, forecast: Forecast) -> Array:
        """The rows with the kind of event that a variable's forecast is about."""
        rows = np.flatnonzero(self.past.before[:, forecast.target] != self.past.after[:, forecast.target])
        if forecast.outcome is None:
            return rows
        before, after = (side[rows, forecast.target] for side in (self.past.before, self.past.after))
        return rows[self.variables[forecast.target].outcomes(before, after) == forecast.outcome]

    def explain(self, forecast: Forecast, rows: Array) -> Hypothesis:
        evidence = forecast.read(self.past, rows)
        leaves = forecast.leaves(evidence)
        controlled, otherwise = self._by_action(forecast, rows, evidence, leaves, lag=0)
        reasons = list(self._reasons(forecast, rows, evidence, leaves))
        return Hypothesis(forecast, rows, evidence, leaves, controlled, otherwise, reasons)

    def from_start(self, forecast: Forecast, rows: Array) -> Array:
        """The leaves had every variable kept its first value."""
        evidence, starts = forecast.read(self.past, rows), rows - self.past.step[rows]
        for index, column in enumerate(forecast.columns):
            if column.kind == "gap":
                evidence[index] = column.read(self.past, starts)
            elif column.variables:
                evidence[index] = column.stuck(
                    self.past, rows, column.source, self.past.before[starts, column.source], starts
                )
        return forecast.leaves(evidence)

    def choices(self, variable: int) -> tuple[Array, Array]:
        """The rows at which some action would change the variable, and the value that it would leave."""
        rows = np.arange(len(self.past))
        values, before = np.full(len(rows), np.nan), self.past.before[:, variable]
        for forecast in self.forecasts:
            if forecast.target == variable and forecast.outcome is not None:
                chances = forecast.mean[self._under_each_action(forecast, forecast.read(self.past, rows), 0)]
                after = self.variables[variable].after(before, forecast.outcome)
                best, worst = chances.max(axis=0), chances.min(axis=0)
                open_ = (best >= 0.25) & (worst < best / 2) & (after != before)
                values[open_] = after[open_]
        return rows[~np.isnan(values)], values[~np.isnan(values)]

    def changes(self, variable: int) -> tuple[Array, Array]:
        """The rows of its events, and the value that it would have had without each."""
        if variable not in self._changes:
            values = self.past.before[:, variable].copy()
            happens = (values != self.past.after[:, variable]) & (not self.variables[variable].backdrop)
            if self.variables[variable].forced:
                rows, others = self.choices(variable)
                kept = ~happens[rows] & (self.past.changed[rows, variable] < 0)
                values[rows[kept]], happens[rows[kept]] = others[kept], True
            self._changes[variable] = np.flatnonzero(happens), values[happens]
        return self._changes[variable]

    def _matters(self, forecast: Forecast, leaves: Array, other: Array) -> Array:
        differs = forecast.differs(leaves, other)
        if forecast.target != len(self.variables):
            return differs
        reward = forecast.mean[leaves]
        return differs & (np.abs(reward - forecast.mean[other]) > _NOTABLE * np.abs(reward - self.usual_reward))

    def _under_each_action(self, forecast: Forecast, evidence: Array, lag: int) -> Array:
        tiled = np.tile(evidence, len(self.actions))
        for index, column in enumerate(forecast.columns):
            if column.kind == "action" and column.lag == lag:
                tiled[index] = np.repeat(self.actions[:, column.source], evidence.shape[1])
        return forecast.leaves(tiled).reshape(len(self.actions), -1)

    def _by_action(
        self, forecast: Forecast, rows: Array, evidence: Array, leaves: Array, lag: int
    ) -> tuple[Array, Array]:
        if not any(column.kind == "action" and column.lag == lag for column in forecast.columns):
            return np.zeros(len(rows), dtype=bool), leaves[None]
        otherwise, then = self._under_each_action(forecast, evidence, lag), self.past.earlier(rows, lag)
        others = (self.actions[:, None] != self.past.actions[then]).any(axis=2)
        failing = self._matters(forecast, leaves, otherwise) & others
        enough = others.sum(axis=0) / 2
        if forecast.target < len(self.variables) and self.variables[forecast.target].stepped:
            enough *= forecast.mean[leaves] > 0.75  # On slippery ground several actions may lead the same way.
        return (failing.sum(axis=0) >= np.maximum(enough, 1)) & (then >= 0), otherwise

    def _reasons(self, forecast: Forecast, rows: Array, evidence: Array, leaves: Array) -> Iterator[Reason]:
        sources: dict[tuple[int | None, int], list[int]] = {}
        for index, column in enumerate(forecast.columns):
            if column.kind == "count":
                yield self._by_count(forecast, rows, evidence, leaves, index)
            for source in column.variables or [None] * (column.kind == "action" and column.lag != 0):
                sources.setdefault((source, column.lag), []).append(index)
        spare = []
        for (source, lag), columns in sources.items():
            if source is None:
                yield self._by_earlier_action(forecast, rows, evidence, leaves, lag, columns)
            elif len(self.changes(source)[0]):
                needed, unneeded = self._by_variable(forecast, rows, evidence, leaves, source, columns)
                yield needed
                spare += [unneeded] * (not self.variables[source].routine and len(unneeded.events) > 0)
        if len(spare) > 1:
            yield from self._one_of_several(forecast, evidence, leaves, spare)
        if forecast.target < len(self.variables):
            for driver in self.variables[forecast.target].drivers:
                events = np.flatnonzero(self.past.changed[rows, driver] >= 0)
                causes = self.past.changed[rows[events], driver]
                yield Reason(driver, events, causes, leaves[events], [], np.empty((0, len(events))), lasting=True)

    def _by_variable(
        self, forecast: Forecast, rows: Array, evidence: Array, leaves: Array, variable: int, columns: list[int]
    ) -> tuple[Reason, Reason]:
        """The events that needed one of the variable's changes, and those that did not although it had changed."""
        past, own = self.past, [forecast.columns[index] for index in columns]
        moments, values = self.changes(variable)
        # The reward and termination come after the step's own events.
        limit = past.earlier(rows, own[0].lag) + (forecast.target >= len(self.variables) and not own[0].lag)
        latest, first = np.searchsorted(moments, limit) - 1, np.searchsorted(moments, rows - past.step[rows])
        exits = self._last_exits(forecast, variable, columns)[latest].T
        tried = np.vstack([first, latest, np.where((exits == latest) | (exits == first), -1, exits)])
        valid = (tried >= first) & (tried <= latest)
        if variable == forecast.target and forecast.outcome is not None and not self.variables[variable].stepped:
            valid &= values[tried.clip(max=len(values) - 1)] != forecast.outcome  # It would have had the value anyway.
        trial, event = np.nonzero(valid)
        change = tried[trial, event]
        changed = evidence[:, event]
        changed[columns] = [
            column.stuck(past, rows[event], variable, values[change], moments[change]) for column in own
        ]
        other, place = np.tile(leaves, (len(tried), 1)), np.full(tried.shape, -1)
        other[trial, event], place[trial, event] = forecast.supposing(changed, leaves[event]), np.arange(len(event))
        matters = self._matters(forecast, leaves, other)
        cause = np.where(forecast.differs(leaves, other), tried, -1).max(axis=0)
        deepest = np.where(matters, tried, len(moments)).argmin(axis=0)
        lasting = any(column.kind in ("before", "after", "gap") for column in own)
        timed = any(column.kind == "age" or column.lag for column in own)

        def reason(events: Array, causes: Array, trials: Array) -> Reason:
            undone = changed[columns][:, place[trials, events]]
            return Reason(variable, events, moments[causes], other[trials, events], columns, undone, lasting, timed)

        needed, spare = np.flatnonzero(matters.any(axis=0)), np.flatnonzero(~matters.any(axis=0) & valid[0])
        return reason(needed, cause[needed], deepest[needed]), reason(spare, latest[spare], np.zeros_like(spare))

    def _last_exits(self, forecast: Forecast, variable: int, columns: list[int]) -> Array:
        """(changes, ranges): up to each change, the last one that left each range of values that the forecast has."""
        levels, values = self.variables[variable].levels, self.changes(variable)[1]
        relative = any(forecast.columns[index].kind == "gap" for index in columns)
        if 0 < len(levels) <= (32 if relative else _EVERY_LEVEL):
            edges = (levels[:-1] + levels[1:]) / 2
        else:
            read = [forecast.thresholds(i) for i in columns if forecast.columns[i].kind in ("before", "after")]
            edges = np.unique(np.concatenate([np.empty(0), *read])[: _EVERY_LEVEL if len(levels) else 2])
        if (key := (variable, edges.tobytes())) not in self._exits:
            left = np.searchsorted(edges, values)[:, None] == np.arange(len(edges) + 1)
            self._exits[key] = np.maximum.accumulate(np.where(left, np.arange(len(values))[:, None], -1))
        return self._exits[key]

    def _one_of_several(
        self, forecast: Forecast, evidence: Array, leaves: Array, spare: list[Reason]
    ) -> Iterator[Reason]:
        """Where any of several changes would have been enough, none is needed alone. The earliest is the cause."""
        kept = evidence.copy()
        times = np.full((len(spare), len(leaves)), -1)
        for index, reason in enumerate(spare):
            times[index, reason.events] = reason.causes
        for turn in np.argsort(-times, axis=0):
            trial, chosen = kept.copy(), [turn[reason.events] == index for index, reason in enumerate(spare)]
            for reason, now in zip(spare, chosen, strict=True):
                trial[np.ix_(reason.columns, reason.events[now])] = reason.undone[:, now]
            other = forecast.supposing(trial, leaves)
            needed = self._matters(forecast, leaves, other)
            kept[:, ~needed] = trial[:, ~needed]
            for reason, now in zip(spare, chosen, strict=True):
                if (found := now & needed[reason.events]).any():
                    events, causes, undone = reason.events[found], reason.causes[found], reason.undone[:, found]
                    yield Reason(reason.variable, events, causes, other[events], reason.columns, undone, reason.lasting)

    def _by_earlier_action(
        self, forecast: Forecast, rows: Array, evidence: Array, leaves: Array, lag: int, columns: list[int]
    ) -> Reason:
        needed, otherwise = self._by_action(forecast, rows, evidence, leaves, lag)
        events = np.flatnonzero(needed)
        furthest = np.abs(forecast.mean[otherwise] - forecast.mean[leaves]).argmax(axis=0)[events]
        undone = self.actions[furthest][:, [forecast.columns[index].source for index in columns]].T
        causes = self.past.earlier(rows[events], lag)
        return Reason(None, events, causes, otherwise[furthest, events], columns, undone, timed=True)

    def _by_count(self, forecast: Forecast, rows: Array, evidence: Array, leaves: Array, index: int) -> Reason:
        """The causes are the first occurrences, as many as it takes. Later ones changed nothing."""
        column: Column = forecast.columns[index]
        assert column.mark is not None
        counts = np.unique(np.r_[0, np.floor(forecast.thresholds(index)) + 1])
        tiled = np.tile(evidence, len(counts))
        tiled[index] = np.minimum(np.repeat(counts, len(rows)), tiled[index])
        other = forecast.leaves(tiled).reshape(len(counts), -1)
        enough = counts[np.argmin(forecast.differs(leaves, other), axis=0)] if len(counts) < 4 else evidence[index]
        most = max(8, 50 * len(self.past) // max(len(rows), 1))  # This keeps the number of links linear in the steps.
        taken = np.minimum(enough, most).astype(int) * self._matters(forecast, leaves, other[0])
        events = np.repeat(np.arange(len(rows)), taken)
        moments = np.flatnonzero(column.mark.happens(self.past))
        places = np.searchsorted(moments, column.window(self.past, rows)[0]) - (np.cumsum(taken) - taken)
        causes, variable = moments[places[events] + np.arange(len(events))], column.mark.becomes
        undone = np.zeros((1, len(events)))
        return Reason(variable[0] if variable else None, events, causes, other[0, events], [index], undone, timed=True)
