"""The published model as stored weights, and the event graph that its attention gives."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from whyrl.arrays import Array
from whyrl.episodes.data import Episodes
from whyrl.episodes.transitions import Transitions
from whyrl.errors import require
from whyrl.hindsight.events import REWARD_SLOT, TERMINATED_SLOT, EventGraph

if TYPE_CHECKING:
    from whyrl.hindsight.paper.training import Networks

KINDS = 8
"""Of change, for one variable."""


@dataclass(frozen=True, eq=False)
class Coding:
    """Events as differences of observations: a code for each variable's change, the reward and termination."""

    edges: list[Array]  # for each variable and then the reward, the bounds between its kinds of change
    usual: tuple[float, float]  # the range of the rewards that are no event

    @classmethod
    def of(cls, steps: Transitions) -> Self:
        middle = np.median(steps.rewards)
        spread = 6 * np.median(np.abs(steps.rewards - middle))
        bare = cls([], (float(middle - spread), float(middle + spread)))
        edges = []
        for changes in np.c_[steps.next_states - steps.states, bare.rewards(steps)].T:
            values = np.unique(changes[changes != 0])
            values = values if len(values) <= KINDS else np.quantile(values, np.linspace(0, 1, KINDS))
            edges.append((values[1:] + values[:-1]) / 2)
        return cls(edges, bare.usual)

    def rewards(self, steps: Transitions) -> Array:
        return steps.rewards * ((steps.rewards < self.usual[0]) | (steps.rewards > self.usual[1]))

    def __call__(self, steps: Transitions) -> Array:
        """(n, variables + 2), where 0 is no change."""
        changes = np.c_[steps.next_states - steps.states, self.rewards(steps)].T
        codes = [(1 + np.searchsorted(edges, own)) * (own != 0) for edges, own in zip(self.edges, changes, strict=True)]
        return np.array([*codes, steps.terminated]).T


@dataclass(frozen=True, eq=False)
class PaperModel:
    coding: Coding
    weights: dict[str, Array]
    window: int
    rewards: int  # how many it was trained on
    threshold: float = 0.3  # the least attention that a piece of the hypothesis needs to count as a cause

    @cached_property
    def _networks(self) -> "Networks":
        require("torch", "torch", "The paper's explanatory world model")
        from whyrl.hindsight.paper.training import Networks

        return Networks.restored(self.weights, len(self.coding.edges) + 1, self.window)

    def explain(self, episode: Episodes) -> EventGraph:
        """The model knows one event a step, so a step's changes share their causes, and are causes together."""
        steps = Transitions.of(episode)
        codes = self.coding(steps)
        width, links = codes.shape[1] + 1, []
        controlled = np.zeros((len(steps), width), dtype=bool)
        changed = [np.flatnonzero(own[:-2]) for own in codes]
        for step, is_goal, places, weights in self._networks.hypotheses(episode, codes):
            slots = np.array([REWARD_SLOT, TERMINATED_SLOT])[codes[step, -2:] > 0] % width if is_goal else changed[step]
            for place in places[weights >= self.threshold].tolist():
                if place == 0:
                    controlled[step, slots] = True
                else:
                    then = step - place + 1
                    pairs = np.meshgrid(step * width + slots, then * width + changed[then])
                    links.append(np.array([*(side.ravel() for side in pairs), np.zeros(pairs[0].size, dtype=int)]))
        return EventGraph.of(controlled, links)
