"""The evidence cut into bins, so that counting replaces sorting in the search for conditions."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from whyrl.arrays import Array
from whyrl.hindsight.evidence import Column, Past

_EXACT_BINS = 2048
_CONTINUOUS_BINS = 96
_BLOCK = 250


@dataclass(frozen=True)
class Condition:
    """The column's bin is from `low` to `high`, or if `outside` it is not. Bins are numbered across all columns."""

    column: int
    low: int
    high: int
    outside: bool = False
    cost: float = 0.0  # the evidence, in nats, that it must bring


@dataclass(frozen=True, eq=False)
class Table:
    columns: list[Column]
    edges: list[Array]  # the bounds between each column's bins
    bins: Array  # (n, columns)
    block: Array  # (n,): steps in one block may be alike for reasons that the evidence does not show

    @classmethod
    def of(cls, past: Past) -> Self:
        return cls([], [], np.empty((len(past), 0), dtype=np.int32), np.cumsum(past.step % _BLOCK == 0) - 1)

    def extended(self, columns: list[Column], past: Past) -> Self:
        """With those of `columns` that it lacks and that are not constant."""
        rows, known = np.arange(len(past)), set(self.columns)
        kept, edges, bins, first = list(self.columns), list(self.edges), [], int(self.starts[-1])
        for column in dict.fromkeys(columns):
            if column not in known and len(own := _edges(values := column.read(past, rows), column)):
                kept.append(column)
                edges.append(own)
                bins.append(np.searchsorted(own, values).astype(np.int32) + first)
                first += len(own) + 1
        return type(self)(
            kept, edges, np.hstack([self.bins, np.stack(bins, axis=1)]) if bins else self.bins, self.block
        )

    def only(self, columns: list[int]) -> Self:
        narrow = type(self)([self.columns[i] for i in columns], [self.edges[i] for i in columns], self.bins, self.block)
        shift = (narrow.starts[:-1] - self.starts[columns]).astype(np.int32)
        return type(self)(narrow.columns, narrow.edges, self.bins.take(columns, axis=1) + shift, self.block)

    @cached_property
    def starts(self) -> Array:
        """Each column's first bin, and then the number of bins."""
        return np.cumsum([0, *(len(edges) + 1 for edges in self.edges)])

    @cached_property
    def column_of(self) -> Array:
        return np.repeat(np.arange(len(self.columns)), np.diff(self.starts))

    @cached_property
    def by_column(self) -> Array:
        return np.ascontiguousarray(self.bins.T)

    def holds(self, condition: Condition, rows: Array) -> Array:
        bins = self.by_column[condition.column].take(rows)
        return ((bins >= condition.low) & (bins <= condition.high)) ^ condition.outside

    def covered(self, conditions: list[Condition], rows: Array) -> Array:
        for condition in conditions:
            rows = rows[self.holds(condition, rows)]
        return rows

    def bounds(self, condition: Condition) -> tuple[float, float]:
        edges, first = np.r_[-np.inf, self.edges[condition.column], np.inf], self.starts[condition.column]
        return edges[condition.low - first], edges[condition.high - first + 1]


def _edges(values: Array, column: Column) -> Array:
    levels = np.unique(values)
    if column.kind == "change":  # Equal steps between inexact numbers differ in their last digits.
        gaps = np.diff(levels)
        edges = (levels[:-1] + gaps / 2)[gaps > 1e-4 * np.abs(levels[1:])]
    else:
        edges = (levels[:-1] + levels[1:]) / 2
    if column.kind in ("age", "step") and len(edges) > _EXACT_BINS:
        return edges[np.unique(np.r_[:_EXACT_BINS, np.geomspace(_EXACT_BINS, len(edges) - 1, 512).astype(int)])]
    if len(edges) > min(_EXACT_BINS, max(_CONTINUOUS_BINS, len(values) // 5)) and column.kind not in ("age", "step"):
        shares = np.r_[0, 0.001, 0.003, 0.01, 1:_CONTINUOUS_BINS, 0.99, 0.997, 0.999, 1]
        shares[4:-4] /= _CONTINUOUS_BINS
        return edges[np.unique(np.searchsorted(edges, np.quantile(values, shares)).clip(max=len(edges) - 1))]
    return edges
