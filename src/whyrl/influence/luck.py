"""The noise that each simulated future meets."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from whyrl.arrays import Array


@dataclass(frozen=True, eq=False)
class Luck:
    """Levels from 0 to 1 for each source of noise: every variable, the two goals, the agent's choice and the value.

    An equation's error is partly chance, drawn afresh at each step. The rest is its own mistake, a function of the
    inputs that lasts while they stay similar, and that two branches share only for as long as they stay close.
    Futures in one `group` suppose the same mistakes. Futures that are each other's `twin` also meet the same chance.
    """

    group: Array  # (n,)
    twin: Array  # (n,)
    chance: Array  # (sources, n): whether the future treats the source as chance
    waves: Array  # (variables + actions, n): how the mistakes vary with the inputs
    phases: Array  # (sources, n)
    rng: np.random.Generator

    @classmethod
    def draw(cls, systematic: Array, columns: int, group: Array, twin: Array, rng: np.random.Generator) -> Self:
        """`systematic` (sources,) is the share of each source that is not chance."""
        shape = (len(systematic), group.max() + 1)
        chance = rng.random(shape) >= systematic[:, None]
        waves = rng.normal(0, columns**-0.5, (columns, shape[1]))
        return cls(group, twin, chance[:, group], waves[:, group], rng.random(shape)[:, group], rng)

    def fresh(self, steps: int) -> Array:
        """(steps, sources, n), to be passed to `levels` one step at a time."""
        draws = self.rng.random((steps, len(self.phases), self.twin.max() + 1))[..., self.twin]
        return np.where(self.chance, draws, self.phases)

    def levels(self, fresh: Array, inputs: Array) -> Array:
        """(sources, n): uniform, strictly between 0 and 1, and continuous in the inputs."""
        phase = fresh + np.einsum("ij,ij->j", self.waves[: len(inputs)], inputs) * ~self.chance
        return np.abs(phase - np.rint(phase)) * (2 - 4e-9) + 1e-9
