"""What was known at each step: the evidence that the forward model may use, one number to a column."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from whyrl.arrays import Array
from whyrl.episodes.transitions import Transitions

NEVER = 1e12
"""The age of a change that has not happened, and the value of anything before the episode began."""

FIRST = -1
"""As a lag: the episode's first step, however long ago."""


@dataclass(frozen=True, eq=False)
class Past:
    """Whole episodes, one step to a row."""

    before: Array  # (n, variables)
    after: Array
    actions: Array  # (n, controls): an index, or each control's value
    step: Array
    changed: Array  # (n, variables): the row of each variable's last change before this step, or -1

    @classmethod
    def of(cls, steps: Transitions) -> Self:
        rows = np.arange(len(steps), dtype=np.int32)[:, None]
        before, after = (
            np.asfortranarray(steps.states),
            np.asfortranarray(steps.next_states),
        )  # Read a column at a time.
        changed = np.full_like(before, -1, dtype=np.int32)
        np.maximum.accumulate(np.where(before != after, rows, -1)[:-1], out=changed[1:])
        changed[changed < rows - steps.step[:, None]] = -1
        return cls(before, after, steps.actions.reshape(len(steps), -1), steps.step, changed)

    def __len__(self) -> int:
        return len(self.step)

    def earlier(self, rows: Array, lag: int) -> Array:
        """The row `lag` steps before each, or -1 if the episode had not begun."""
        if lag == FIRST:
            return rows - self.step[rows]
        return np.where(self.step[rows] >= lag, rows - lag, -1) if lag else rows


@dataclass(frozen=True)
class Mark:
    """Something that happens at a step: an action, or a change, in a state with certain values."""

    action: tuple[int, float, float] | None = None  # a control, above the first bound and up to the second
    becomes: tuple[int, float] | None = None
    where: tuple[tuple[int, float], ...] = ()

    def happens(self, past: Past) -> Array:
        found = np.ones(len(past), dtype=bool)
        if self.action:
            control, low, high = self.action
            found &= (past.actions[:, control] > low) & (past.actions[:, control] <= high)
        if self.becomes:
            variable, value = self.becomes
            found &= (past.after[:, variable] == value) & (past.before[:, variable] != value)
        for variable, value in self.where:
            found &= past.before[:, variable] == value
        return found


@dataclass(frozen=True)
class Column:
    """`after` and `change` look at the step's own events, so only the reward and termination may use them."""

    kind: Literal["action", "step", "before", "after", "change", "age", "gap", "count"]
    source: int = -1  # a variable, or for "action" a control
    lag: int = 0  # how long ago an "action" or a "before" is read, or the shortest lag of a "count"
    other: int = -1  # what a "gap" subtracts from the source
    mark: Mark | None = None  # what a "count" counts
    reach: int = 0  # the longest lag of a "count"
    value: float | None = None  # makes an "age" that of a change to this value, for as long as it stays

    @property
    def variables(self) -> tuple[int, ...]:
        """The variables whose values it reads."""
        if self.kind == "gap":
            return self.source, self.other
        return () if self.kind in ("action", "step", "count") else (self.source,)

    def read(self, past: Past, rows: Array) -> Array:
        match self.kind:
            case "action" | "before":
                table, then = past.actions if self.kind == "action" else past.before, past.earlier(rows, self.lag)
                return np.where(then < 0, NEVER, table[then, self.source])
            case "step":
                return past.step[rows].astype(float)
            case "after":
                return past.after[rows, self.source]
            case "change":
                return past.after[rows, self.source] - past.before[rows, self.source]
            case "age":
                return self._age(rows, past.changed[:, self.source][rows], past.before[:, self.source][rows])
            case "gap":
                return past.before[rows, self.source] - past.before[rows, self.other]
        assert self.mark is not None
        total = np.r_[0, np.cumsum(self.mark.happens(past))]
        start, end = self.window(past, rows)
        return (total[end] - total[start]).astype(float)

    def window(self, past: Past, rows: Array) -> tuple[Array, Array]:
        """The rows that a count covers, from the first and up to the second."""
        start = rows - np.minimum(past.step[rows], self.reach)
        return start, np.maximum(rows - self.lag + 1, start)

    def stuck(self, past: Past, rows: Array, variable: int, value: Array, since: Array) -> Array:
        """What it would read had `variable`, one of its own, stayed at `value` from the rows `since` on."""
        match self.kind:
            case "change":
                return np.zeros(len(rows))
            case "age":
                return self._age(rows, past.changed[since, variable], value)
            case "gap" if variable == self.source:
                return value - past.before[rows, self.other]
            case "gap":
                return past.before[rows, self.source] - value
        return value

    def _age(self, rows: Array, changed: Array, value: Array) -> Array:
        return np.where((changed >= 0) & (self.value is None or value == self.value), rows - changed, NEVER)


def read_columns(columns: list[Column], past: Past, rows: Array) -> Array:
    """(columns, rows)."""
    return np.array([column.read(past, rows) for column in columns]).reshape(len(columns), len(rows))
