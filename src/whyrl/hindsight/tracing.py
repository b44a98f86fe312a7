"""From a reward's direct causes back to the actions behind them, leaving out whatever was undone."""

import heapq
from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from whyrl.arrays import Array
from whyrl.episodes.transitions import Transitions
from whyrl.hindsight.events import ACTION_SLOT, EventGraph
from whyrl.hindsight.evidence import Past
from whyrl.hindsight.model import WorldModel
from whyrl.hindsight.presuming import latest_before

Need = tuple[int, bool]
"""The node of a cause, and whether the value that it left mattered."""

Slots = frozenset[int]


@dataclass
class Trace:
    """The steps of the actions that made a lasting change, and of those that only steered toward one."""

    milestones: set[int] = field(default_factory=set)
    moves: set[int] = field(default_factory=set)
    links: set[tuple[int, int]] = field(default_factory=set)  # effects and causes that were joined on the way
    presumed: set[int] = field(default_factory=set)  # the nodes that no evidence showed to be needed

    def __bool__(self) -> bool:
        return bool(self.milestones or self.moves)


def without_loops(values: list[float]) -> list[int]:
    """The transitions that are left when every return to an earlier value is cut out, with all since that value."""
    last = {value: index for index, value in enumerate(values)}
    kept, index = [], last[values[0]]
    while index < len(values) - 1:
        kept.append(index)
        index = last[values[index + 1]]
    return kept


class Tracer:
    """For one episode. `paid` lists the steps of its rewards, in order."""

    def __init__(self, graph: EventGraph, model: WorldModel, past: Past, paid: list[int]) -> None:
        self.graph, self.past, self.paid, variables = graph, past, paid, model.variables
        self.hunches = _hunches(model, past, paid, graph.width)
        self.width, self.moved = graph.width, past.before != past.after
        self.routine = np.array([*(variable.routine for variable in variables), False, False, False])
        self.smooth = np.array([variable.continuous for variable in variables])
        # The more rewards there are, the less far each is followed, so that the time stays linear in the steps.
        self.budget = max(24, 20 * len(past) // max(len(paid), 1))
        self._traces: dict[tuple[tuple[Need, ...], int], Trace] = {}
        self._closures: dict[Slots, list[int]] = {}
        self._states: dict[Slots, list[float]] = {}
        self._changes: dict[int, list[int]] = {}

    @cached_property
    def _parents(self) -> Array:
        """(effects, causes): which slots were linked in this episode."""
        parents = np.zeros((self.width, self.width), dtype=bool)
        parents[self.graph.effects % self.width, self.graph.causes % self.width] = True
        return parents

    @cached_property
    def steered(self) -> Array:
        """(slots,): whether any action reaches the slot."""
        reached = np.asarray(self.graph.controlled.any(axis=0))
        while ((wider := reached | (self._parents @ reached)) != reached).any():
            reached = wider
        return reached

    @cached_property
    def _enablers(self) -> Array:
        """The links by which a lasting change made a routine one possible, as an open door does."""
        effects, causes = self.graph.effects % self.width, self.graph.causes % self.width
        return np.flatnonzero(self.routine[effects] & ~self.routine[causes] & self.steered[causes])

    def is_move(self, step: int) -> bool:
        """Whether the step's action shifted a position or the like."""
        return bool(
            (self.graph.controlled[step, : len(self.smooth)] & self.routine[: len(self.smooth)] & ~self.smooth).any()
        )

    def trace(self, needs: tuple[Need, ...], effect: int = -1) -> Trace:
        """From the direct causes of the node `effect`, if they are all of its causes."""
        if (key := (needs, effect if effect in self.hunches else -1)) not in self._traces:
            self._traces[key] = self._trace(*key)
        return self._traces[key]

    def _presumed(self, effect: int, seen: set[int], found: Trace) -> list[Need]:
        """A presumed cause of the earliest event that has one whose variable played no part before it."""
        for node in sorted(self.hunches.keys() & {effect, *seen}):
            for cause in self.hunches[node]:
                step = node // self.width
                known = any(other % self.width == cause % self.width and other // self.width < step for other in seen)
                if not known and cause not in found.presumed:
                    found.presumed.add(cause)
                    found.links.add((node, cause))
                    return [(cause, True)]
        return []

    def _trace(self, needs: tuple[Need, ...], effect: int) -> Trace:
        found, seen, asked = Trace(), set[int](), set[Need]()
        goals: list[tuple[int, list[int]]] = []  # a heap of the states to steer to, latest first, with the arrivals
        waiting, restored, carried = [list(needs)], [], dict[int, int]()
        while (waiting or goals) and len(seen) < self.budget:
            if waiting:
                group = [need for need in waiting.pop() if need not in asked and self.steered[need[0] % self.width]]
                asked.update(group)
                if places := [node for node, lasting in group if lasting and self.routine[node % self.width]]:
                    heapq.heappush(goals, (-(max(places) // self.width + 1), places))
                for node, lasting in group:
                    if node not in places:
                        events, departure = self._history(node) if lasting else ([node], -1)
                        found.links.update(zip([*events[1:], node], events, strict=False))
                        restored += [(node, departure)] * (not events)
                        waiting += [self._visit(event, found, seen) for event in events if event not in seen]
            else:
                goal = heapq.heappop(goals)
                end, arrivals = -goal[0], carried | {node % self.width: node // self.width for node in goal[1]}
                # A way begins where the one before it ended, or where the last reward was paid.
                paid = bisect_left(self.paid, end - 1)
                start = max(-goals[0][0] if goals else 0, self.paid[paid - 1] + 1 if paid else 0)
                moves, enablers = self._way(arrivals, start, end)
                found.links.update((max(goal[1]), move) for move in enablers.values())
                if fresh := [need for need in enablers if need not in asked]:
                    waiting.append(fresh)
                    heapq.heappush(goals, goal)
                    continue
                found.moves.update(moves)
                carried = arrivals
            # Putting a thing back counts if moving it was itself needed.
            if not waiting and restored:
                waiting += [[(node, False)] for node, step in restored if step in found.milestones]
                restored = [pair for pair in restored if pair[1] not in found.milestones]
            if not waiting and self.hunches and (presumed := self._presumed(effect, seen, found) if not goals else []):
                waiting.append(presumed)
        found.moves -= found.milestones
        return found

    def _visit(self, node: int, found: Trace, seen: set[int]) -> list[Need]:
        seen.add(node)
        step, slot = divmod(node, self.width)
        if self.graph.controlled[step, slot]:
            (found.moves if self.routine[slot] else found.milestones).add(step)
        links = self.graph.links_of(node)
        return list(zip(self.graph.causes[links].tolist(), self.graph.lasting[links].tolist(), strict=True))

    def _history(self, node: int) -> tuple[list[int], int]:
        """The changes that brought a variable to the value that this one left, and the step that last took it away."""
        step, slot = divmod(node, self.width)
        if slot == ACTION_SLOT % self.width or not self.moved[step, slot]:
            return [node], -1
        if slot not in self._changes:
            self._changes[slot] = np.flatnonzero(self.moved[:, slot]).tolist()
        end = bisect_right(self._changes[slot], step)
        steps = self._changes[slot][max(0, end - self.budget // 2) : end]
        values = [*self.past.before[steps, slot].tolist(), self.past.after[step, slot]]
        left = next((index for index in reversed(range(len(steps))) if values[index] == values[-1]), -1)
        departure = steps[left] if left >= 0 else -1
        # It is no loop to restore what the world took away, or what a reward used up.
        used_up = self.paid[bisect_left(self.paid, departure) :][:1] == [departure]
        start = left + 1 if left >= 0 and (used_up or not self.graph.controlled[departure, slot]) else 0
        return [steps[start + index] * self.width + slot for index in without_loops(values[start:])], departure

    def _closure(self, slots: Slots) -> list[int]:
        """These routine variables, and those that they are steered through."""
        if slots not in self._closures:
            members = list(slots)
            for slot in members:
                members += [
                    p
                    for p in np.flatnonzero(self._parents[slot] & self.routine & self.steered).tolist()
                    if p not in members
                ]
            self._closures[slots] = members
        return self._closures[slots]

    def _way(self, arrivals: dict[int, int], start: int, end: int) -> tuple[list[int], dict[Need, int]]:
        """The actions that steered from one state to another, and the lasting changes that let each through.

        `arrivals` has the step at which each needed variable came to its value.
        """
        members = self._closure(slots := Slots(arrivals))
        if self.smooth[members].any():
            steps = np.arange(start, end)
        else:
            if slots not in self._states:
                states = np.vstack([self.past.before[:1], self.past.after])[:, members]
                self._states[slots] = np.unique(states, axis=0, return_inverse=True)[1].tolist()
            steps = start + np.array(without_loops(self._states[slots][start : end + 1]), dtype=int)
        useful = np.zeros((end - start, self.width), dtype=bool)
        useful[(steps - start)[:, None], members] = True
        for slot in (slot for slot in slots if self.smooth[slot] and start < end):
            # A continuous change is undone once the variable falls halfway back, seen from where it arrived.
            sign = np.sign(self.past.after[arrivals[slot], slot] - self.past.before[arrivals[slot], slot])
            before, after = sign * self.past.before[start:end, slot], sign * self.past.after[start:end, slot]
            useful[:, slot] = np.minimum.accumulate(after[::-1])[::-1] > np.maximum(before, (before + after) / 2)
        moves = start + np.flatnonzero((useful & self.graph.controlled[start:end]).any(axis=1))
        first, last = np.searchsorted(self._enabled, [start * self.width, end * self.width])
        links = self._enablers[first:last][useful.ravel()[self._enabled[first:last] - start * self.width]]
        needs = zip(self.graph.causes[links].tolist(), self.graph.lasting[links].tolist(), strict=True)
        return moves.tolist(), dict(zip(needs, self.graph.effects[links].tolist(), strict=True))

    @cached_property
    def _enabled(self) -> Array:
        return self.graph.effects[self._enablers]


def _hunches(model: WorldModel, past: Past, paid: list[int], width: int) -> dict[int, list[int]]:
    """For each node, the nodes of its presumed causes."""
    found: dict[int, list[int]] = {}
    investigator = model.investigator(past)
    for each in model.presumptions:
        effect, cause = model.forecasts[each.effect], model.forecasts[each.cause]
        rows = np.array(paid, dtype=int) if effect is model.reward else investigator.events(effect)
        for row, then in zip(
            rows.tolist(), latest_before(investigator.events(cause), rows, past.step).tolist(), strict=True
        ):
            found.setdefault(row * width + effect.target, []).extend([then * width + cause.target] * (then >= 0))
    return found


def with_histories(graph: EventGraph, model: WorldModel, steps: Transitions, node: int) -> tuple[EventGraph, set[int]]:
    """The graph, with the earlier changes that built up each value which `node` needed, and the doors on its way.

    Also the nodes in it that are only presumed to be causes.
    """
    links = graph.links_of(node)
    needs = tuple(zip(graph.causes[links].tolist(), graph.lasting[links].tolist(), strict=True))
    step = node // graph.width
    paid = [step] * bool(needs or graph.controlled.ravel()[node]) * bool(steps.rewards[step] > model.pay.usual)
    found = Tracer(graph, model, Past.of(steps), paid).trace(needs, node)
    added = np.array([(effect, cause, 0) for effect, cause in found.links if cause < effect], dtype=int).reshape(-1, 3)
    return EventGraph.of(
        graph.controlled, [np.array([graph.effects, graph.causes, graph.lasting]), added.T]
    ), found.presumed
