"""How each variable changes, which decides what counts as one kind of event."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from whyrl.arrays import Array

_FEW_LEVELS = 32


@dataclass(frozen=True, eq=False)
class Variable:
    """An event of a discrete variable has an outcome: the value that it takes, or its step if it is `stepped`."""

    name: str
    levels: Array  # the values seen, rising; empty for a continuous variable
    stepped: bool = False
    backdrop: bool = False  # it describes the scene, and its changes are no events
    routine: bool = False  # the agent steers it all the time, like a position
    forced: bool = False  # one step of each episode decides it, even by leaving it as it is
    drivers: tuple[int, ...] = ()  # the continuous variables that move a continuous one

    @classmethod
    def of(cls, name: str, before: Array, after: Array) -> Self:
        levels, changed = np.unique([before, after]), before != after
        if len(levels) > max(_FEW_LEVELS, len(before) // 5):
            return cls(name, np.empty(0))
        plain, stepped = cls(name, levels), cls(name, levels, stepped=True)
        if len(levels) >= 4 and changed.any() and stepped._is_regular():
            steps, values = (_entropy(each.outcomes(before[changed], after[changed])) for each in (stepped, plain))
            if steps < min(values - 0.2, 2.5):
                return stepped
        return plain if len(levels) <= _FEW_LEVELS else cls(name, np.empty(0))

    @property
    def continuous(self) -> bool:
        return not len(self.levels)

    @property
    def _ladder(self) -> tuple[float, int]:
        """The distance between levels, and their number. A step off one end comes in at the other, as angles do."""
        rungs = round(np.ptp(self.levels) / np.median(np.diff(self.levels)))
        return np.ptp(self.levels) / rungs, rungs + 1

    def _is_regular(self) -> bool:
        rungs = (self.levels - self.levels[0]) / self._ladder[0]
        return bool(np.abs(rungs - np.rint(rungs)).max() < 0.1)

    def outcomes(self, before: Array, after: Array) -> Array:
        if not self.stepped:
            return after
        spacing, count = self._ladder
        return (np.rint((after - before) / spacing) + count // 2) % count - count // 2

    def after(self, before: Array, outcome: float) -> Array:
        """The values that an event with this outcome leaves."""
        if not self.stepped:
            return np.full(len(before), outcome)
        spacing, count = self._ladder
        rung = (np.rint((before - self.levels[0]) / spacing) + outcome) % count
        return self.levels[np.searchsorted(self.levels, self.levels[0] + (rung - 0.5) * spacing)]


def _entropy(values: Array) -> float:
    shares = np.unique(values, return_counts=True)[1] / len(values)
    return float(-shares @ np.log(shares))
