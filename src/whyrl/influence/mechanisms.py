"""The forms that a structural equation takes. Each reads inputs (columns, n) and gives values (targets, n)."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from whyrl.arrays import Array
from whyrl.regression.networks import Networks, sigmoid
from whyrl.regression.polynomial import Polynomial
from whyrl.regression.tree import Tree

LEVELS = 256
JOLT = 6.0
"""An error of more than this many scales is of another kind than the usual ones."""


class Mechanism(Protocol):
    def typical(self, inputs: Array) -> Array:
        """The most plausible values."""

    def sample(self, inputs: Array, levels: Array) -> Array:
        """The values at the given levels, strictly between 0 and 1, of their distributions."""

    def counterfactual(self, inputs: Array, observed: Array, other: Array) -> Array:
        """The values under the `other` inputs, with the luck that gave `observed` under `inputs` (abduction)."""


@dataclass(frozen=True, eq=False)
class Parents:
    """The input columns of each of several equations, and the actions under which each column counts."""

    columns: Array  # (equations, parents)
    active: Array | None = None  # (equations, parents, actions), for discrete actions; None if always
    first_action: int = 0  # the column of the first action's indicator

    def gather(self, inputs: Array) -> Array:
        """(equations, parents, n)"""
        gathered = inputs.take(self.columns, axis=0)
        if self.active is not None:
            gathered *= self.active @ inputs[self.first_action : self.first_action + self.active.shape[2]]
        return gathered


def noise_table(residuals: Array) -> Array:
    """(LEVELS,): the mean of each equal share of the sorted residuals, so that draws keep their mean and tails."""
    sums = np.r_[0, np.cumsum(np.sort(residuals))]
    return np.diff(np.interp(np.linspace(0, len(residuals), LEVELS + 1), np.arange(len(sums)), sums)) * (
        LEVELS / len(residuals)
    )


def draw(table: Array, levels: Array) -> Array:
    return table[np.arange(len(table))[:, None], (levels * LEVELS).astype(int)]


@dataclass(frozen=True, eq=False)
class Smooth:
    """Several equations at once: a polynomial, plus a network where that leaves a pattern, plus noise."""

    parents: Parents
    polynomial: Polynomial  # over the inputs; or, if some are not always active, over the gathered parents in a row
    refined: Array  # the equations that have a network
    networks: Networks | None
    unit: Array  # (refined, 1): the size of what each network corrects
    noise: Array  # (equations, 2 * LEVELS), in units of the scale: the usual errors, and then the jolts

    @cached_property
    def _refined_parents(self) -> Parents:
        active = self.parents.active
        return replace(
            self.parents,
            columns=self.parents.columns[self.refined],
            active=None if active is None else active[self.refined],
        )

    def distribution(self, inputs: Array) -> tuple[Array, Array, Array]:
        """The location, the scale, and the chance of a jolt, such as a collision, far beyond that scale."""
        shared = self.parents.active is None
        location = self.polynomial(inputs if shared else self.parents.gather(inputs).reshape(-1, inputs.shape[1]))
        scale, jolt = np.ones(location.shape), np.zeros(location.shape)
        if self.networks:
            read = self._refined_parents.gather(inputs.astype(np.float32))
            correction, spread, jolt[self.refined] = read_network(self.networks(read))
            location[self.refined] += self.unit * correction
            scale[self.refined] = self.unit * spread
        return location, scale, jolt

    def typical(self, inputs: Array) -> Array:
        return self.distribution(inputs)[0]

    def sample(self, inputs: Array, levels: Array) -> Array:
        location, scale, jolt = self.distribution(inputs)
        if not self.networks:
            return location + draw(self.noise, levels)
        calm = 1 - jolt
        return location + scale * draw(
            self.noise, np.where(levels < calm, levels / calm, 1 + (levels - calm) / (jolt + 1e-12))
        )

    def counterfactual(self, inputs: Array, observed: Array, other: Array) -> Array:
        (location, scale, _), (moved, other_scale, _) = self.distribution(inputs), self.distribution(other)
        # Noise that comes with the action taken, such as an engine's, does not carry over to a quieter action.
        surprise = (observed - location) / scale
        shrink = np.where(np.abs(surprise) < JOLT, np.minimum(1, other_scale / scale), 1)
        return moved + (observed - location) * shrink


def read_network(outputs: Array) -> tuple[Array, Array, Array]:
    """The correction, its error's scale, and the chance of a jolt. The gate leaves an exact polynomial exact."""
    gate, jolt = sigmoid(outputs[:, 1::2]).transpose(1, 0, 2)
    return outputs[:, 0] * gate, np.exp(np.minimum(outputs[:, 2], 4)) + 1e-4, np.minimum(jolt, 0.9)


@dataclass(frozen=True, eq=False)
class Table:
    """Equations with few possible outcomes: a tree over their parents."""

    parents: Parents
    tree: Tree  # over the numbers of the outcomes
    outcomes: Array  # (targets, outcomes)

    def _leaves(self, inputs: Array) -> Array:
        return self.tree.leaves(self.parents.gather(inputs)[0])

    def typical(self, inputs: Array) -> Array:
        return self.outcomes[:, self.tree.mode(self._leaves(inputs)).astype(int)]

    def sample(self, inputs: Array, levels: Array) -> Array:
        return self.outcomes[:, self.tree.quantile(self._leaves(inputs), levels[0])]

    def counterfactual(self, inputs: Array, observed: Array, other: Array) -> Array:
        leaves, other_leaves = self._leaves(inputs), self._leaves(other)
        seen = np.abs(self.outcomes[:, :, None] - observed[:, None]).sum(axis=0).argmin(axis=0)
        level = sum(self.tree.below(leaves, seen, inclusive) for inclusive in (False, True)) / 2
        moved = self.outcomes[:, self.tree.quantile(other_leaves, np.clip(level, 1e-6, 1 - 1e-6))]
        return np.where(leaves == other_leaves, observed, moved)


@dataclass(frozen=True, eq=False)
class Boundary:
    """Whether the episode ends, where a curved boundary tells that better than a tree's boxes."""

    log_odds: Polynomial

    def typical(self, inputs: Array) -> Array:
        return (self.log_odds(inputs) > 0).astype(float)

    def sample(self, inputs: Array, levels: Array) -> Array:
        return (levels > sigmoid(-self.log_odds(inputs))).astype(float)

    def counterfactual(self, inputs: Array, observed: Array, other: Array) -> Array:
        survival = sigmoid(-self.log_odds(inputs))
        return self.sample(other, (survival + observed) / 2)
