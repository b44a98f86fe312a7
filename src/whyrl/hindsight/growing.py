"""Growing one forecast, fork by fork, until no further fork is beyond chance."""

from dataclasses import dataclass, field

import numpy as np

from whyrl.arrays import Array
from whyrl.hindsight.forecast import Forecast
from whyrl.hindsight.search import LEAST_EVENTS, Fork, Search
from whyrl.hindsight.table import Condition, Table

_MARGIN = 4.0
"""The nats that a fork must gain beyond its cost. Each one cuts the odds of a chance pattern by a factor of e."""

_FEW_ROWS = 3000


@dataclass(eq=False)
class _Node:
    rows: Array
    conditions: list[Condition] = field(default_factory=list)
    children: list["_Node"] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Grower:
    table: Table
    costs: Array
    amounts: Array  # (n,): 1 and 0 for an event, or the reward or change of each step
    openings: list[list[Condition]]  # conditions to start from, even if alone they gain nothing
    longest: int  # the most conditions in a fork
    rng: np.random.Generator

    def grow(self, target: int, outcome: float | None, rows: Array, most: int, scale: float = 0.0) -> Forecast:
        """A forecast of at most `most` forks."""
        nodes = [_Node(rows)]
        for node in nodes:
            if len(nodes) > 2 * most:
                break
            if np.ptp(self.amounts[node.rows]) > scale and (conditions := self._conditions(node.rows)):
                node.conditions = conditions
                node.children = [_Node(side) for side in self._sides(conditions, node.rows)]
                nodes += node.children
        for node in reversed(nodes):
            self._loosen(node)
        return self._frozen(nodes, target, outcome, scale)

    def _sides(self, conditions: list[Condition], rows: Array) -> tuple[Array, Array]:
        held = np.logical_and.reduce([self.table.holds(condition, rows) for condition in conditions])
        return rows[~held], rows[held]

    def _conditions(self, rows: Array) -> list[Condition]:
        searches = [
            Search(self.table, self.costs, rows[hit], rows[~hit], self.longest, self.rng) for hit in self._events(rows)
        ]
        forks = [(search.fork([]), search) for search in searches]
        sure = [fork for fork, search in forks if self._is_sure(fork, search)]
        if not sure or len(rows) < _FEW_ROWS:
            for search in searches[:2]:
                starts = [search.pair(start) for start in ([], *self.openings)]
                sure += [fork for start in starts if start and self._is_sure(fork := search.fork(start), search)]
        if len(sure) > 1 and len(np.unique(self.amounts[rows[:: len(rows) // 200 + 1]])) > 2:
            explained = np.array([self._variance_explained(fork, rows) for fork in sure])
            sure = [fork for fork, own in zip(sure, explained, strict=True) if own >= 0.95 * explained.max()]
        # Where what brings an event about and what prevents it tell the same, the first is the better guess.
        return max(sure, key=lambda fork: fork.worth + 3 * self._raises(fork, rows)).conditions if sure else []

    def _raises(self, fork: Fork, rows: Array) -> bool:
        return bool(self.amounts[self.table.covered(fork.conditions, rows)].mean() > self.amounts[rows].mean())

    def _events(self, rows: Array) -> list[Array]:
        """Ways to read these rows' amounts as an event: the two sides of their best split, and each far tail."""
        amounts = self.amounts[rows]
        least, most = amounts.min(), amounts.max()
        if ((amounts == least) | (amounts == most)).all():
            events = [amounts == most, amounts == least]
        else:
            ordered, sizes = np.sort(amounts), np.arange(1, len(rows))
            between = np.cumsum(ordered - ordered.mean())[:-1] ** 2 / (sizes * (len(rows) - sizes))
            upper = amounts > ordered[np.argmax(between * (np.diff(ordered) > 0))]
            events, middle = [upper, ~upper], ordered[len(rows) // 2]
            spread = np.median(np.abs(amounts - middle))
            for distance in (amounts - middle, middle - amounts):
                far = distance > 6 * spread
                far = far if far.sum() >= LEAST_EVENTS or not spread else distance > 4 * spread
                events += [far] * all((far != known).any() for known in events)
        return [event for event in events if LEAST_EVENTS <= event.sum() <= 0.9 * len(rows)]

    def _is_sure(self, fork: Fork, search: Search) -> bool:
        """Steps of one block that err together count as fewer than they are."""
        if not fork.conditions or fork.worth < _MARGIN:
            return False
        block, size = self.table.block, int(self.table.block[-1]) + 1
        hits, misses = (
            np.array([np.bincount(block[side], minlength=size) for side in self._sides(fork.conditions, rows)])
            for rows in (search.hits, search.misses)
        )
        steps = hits + misses
        rate = hits.sum(axis=1) / np.maximum(steps.sum(axis=1), 1)
        together = ((hits - rate[:, None] * steps) ** 2).sum() / (steps.sum(axis=1) @ (rate * (1 - rate)) + 1e-9)
        spread_out = np.count_nonzero(hits[1]) >= min(3, size)
        return bool(spread_out and fork.gain / max(together, 1) - fork.cost >= _MARGIN)

    def _variance_explained(self, fork: Fork, rows: Array) -> float:
        rest, held = (self.amounts[side] for side in self._sides(fork.conditions, rows))
        return float((held.mean() - rest.mean()) ** 2 * len(held) * len(rest))

    def _predict(self, node: _Node, rows: Array) -> Array:
        if not node.children or not len(rows):
            return np.full(len(rows), self.amounts[node.rows].mean() if len(node.rows) else 0.0)
        predicted = np.empty(len(rows))
        for child, side in zip(node.children, self._sides(node.conditions, rows), strict=True):
            predicted[np.searchsorted(rows, side)] = self._predict(child, side)
        return predicted

    def _loosen(self, node: _Node) -> None:
        """Drop the conditions that only stood in for those of the forks below, or they would pass for causes."""
        if len(node.conditions) < 2 or not node.children[1].children:
            return
        rest, held = node.children
        size = np.ptp(self._predict(held, held.rows[:: len(held.rows) // 5000 + 1])) ** 2
        for condition in list(node.conditions):
            others = [each for each in node.conditions if each != condition]
            moved = self.table.covered(others, rest.rows)
            now, then = (np.sum((self._predict(side, moved) - self.amounts[moved]) ** 2) for side in node.children)
            if others and then <= now + 0.5 * size:
                node.conditions = others
                self._route(node, node.rows)

    def _route(self, node: _Node, rows: Array) -> None:
        node.rows = rows
        if node.children:
            for child, side in zip(node.children, self._sides(node.conditions, rows), strict=True):
                self._route(child, side)

    def _frozen(self, nodes: list[_Node], target: int, outcome: float | None, scale: float) -> Forecast:
        listed = [(index, condition) for index, node in enumerate(nodes) for condition in node.conditions]
        used = sorted({condition.column for _, condition in listed})
        amounts = [self.amounts[node.rows] if len(node.rows) else np.zeros(1) for node in nodes]
        return Forecast(
            target,
            outcome,
            columns=[self.table.columns[column] for column in used],
            tests=np.array([[fork, used.index(c.column), c.outside] for fork, c in listed], dtype=int).reshape(-1, 3),
            bounds=np.array([self.table.bounds(condition) for _, condition in listed]).reshape(-1, 2),
            children=np.array([[nodes.index(child) for child in node.children or [node] * 2] for node in nodes]),
            count=np.array([0 if node.children else len(node.rows) for node in nodes]),
            mean=np.array([own.mean() if np.ptp(own) else own[0] for own in amounts]),
            variance=np.array([own.var() if np.ptp(own) else 0.0 for own in amounts]),
            ages=np.array([self._ages(node, used) for node in nodes]),
            scale=float(scale),
        )

    def _ages(self, node: _Node, used: list[int]) -> Array:
        """Only a narrow range is a bound: a wide one merely shows how long the episodes were."""
        found = []
        for column in (column for column in used if self.table.columns[column].kind == "age"):
            bins = self.table.by_column[column].take(node.rows)
            narrow = len(bins) and not node.children and np.ptp(bins) < max(3, 0.1 * len(self.table.edges[column]))
            found.append(self.table.bounds(Condition(column, bins.min(), bins.max())) if narrow else (-np.inf, np.inf))
        return np.array(found).reshape(-1, 2).T
