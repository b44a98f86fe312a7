"""The forward model of one kind of event: a tree in which each fork asks whether several conditions all hold."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from whyrl.arrays import Array
from whyrl.hindsight.evidence import Column, Past, read_columns


@dataclass(frozen=True, eq=False)
class Forecast:
    """It is fitted on the evidence alone, and never learns which part of it an explanation will pick."""

    target: int  # a variable; one past them for the reward, and two for termination
    outcome: float | None  # the kind of event whose chance it gives; None if it gives an amount
    columns: list[Column]
    tests: Array  # (conditions, 3): the fork, the column, and 1 if the value must be outside the bounds
    bounds: Array  # (conditions, 2): above the first, and up to the second
    children: Array  # (nodes, 2): where a fork's conditions fail, and where they hold; a leaf is its own child
    count: Array  # (nodes,): the steps that reached each leaf
    mean: Array
    variance: Array
    ages: Array  # (nodes, 2, age columns): the youngest and oldest that each leaf can speak for
    scale: float = 0.0  # for an amount, the smallest difference worth naming a cause for

    def read(self, past: Past, rows: Array) -> Array:
        return read_columns(self.columns, past, rows)

    @cached_property
    def _forks(self) -> tuple[Array, Array, int]:
        """Where each fork's conditions begin, each node's place among the forks, and the depth of the tree."""
        forks, starts = np.unique(self.tests[:, 0], return_index=True)
        depth = np.zeros(len(self.children), dtype=int)
        for fork in forks:
            depth[self.children[fork]] = depth[fork] + 1
        return starts, np.searchsorted(forks, np.arange(len(depth))).clip(max=len(forks) - 1), int(depth.max())

    def leaves(self, evidence: Array) -> Array:
        """(n,), from evidence of shape (columns, n)."""
        rows = np.arange(evidence.shape[1])
        node = np.zeros(len(rows), dtype=int)
        if not len(self.tests):
            return node
        starts, place, depth = self._forks
        values = evidence[self.tests[:, 1]]
        met = ((values > self.bounds[:, :1]) & (values <= self.bounds[:, 1:])) ^ (self.tests[:, 2:] == 1)
        held = np.array([conditions.all(axis=0) for conditions in np.split(met, starts[1:])]).view(np.int8)
        for _ in range(depth):
            node = self.children[node, held[place[node], rows]]
        return node

    def supposing(self, evidence: Array, actual: Array) -> Array:
        """The leaves of made-up evidence, but the `actual` ones where no step was like it in the timing of changes."""
        leaves = self.leaves(evidence)
        ages = evidence[[column.kind == "age" for column in self.columns]].T
        known = ((ages >= self.ages[leaves, 0]) & (ages <= self.ages[leaves, 1])).all(axis=1)
        return np.where(known, leaves, actual)

    def __call__(self, past: Past, rows: Array) -> Array:
        """The leaf of each row, a block at a time."""
        evidence = self.read(past, rows)
        blocks = range(0, max(len(rows), 1), 8192)
        return np.concatenate([self.leaves(evidence[:, start : start + 8192]) for start in blocks])

    def thresholds(self, column: int) -> Array:
        """Those of the first forks come first."""
        edges = self.bounds[self.tests[:, 1] == column].ravel()
        return edges[np.isfinite(edges)]

    def differs(self, actual: Array, other: Array) -> Array:
        """Whether the event that came about in the leaves `actual` would not have in `other`.

        An event's chance must fall by half, so that it more likely than not needed what was taken away. An amount
        must change by more than its own uncertainty.
        """
        ours, theirs = self.mean[actual], self.mean[other]
        if self.outcome is not None:
            return (theirs <= ours / 2) & (ours * self.count[actual] >= 3)  # A stray event has no learned cause.
        (one, two), (few, more) = ((each[actual], each[other]) for each in (self.variance, np.maximum(self.count, 1)))
        # A rare reward makes its own leaf noisy, so the strict test goes by the quieter of the two.
        doubt = np.maximum(4 * (one / few + two / more), 16 * np.minimum(one, two) * (1 / few + 1 / more))
        return np.abs(ours - theirs) > np.maximum(np.sqrt(doubt), self.scale)
