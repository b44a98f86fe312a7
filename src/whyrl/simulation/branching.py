"""Going back to a recorded step, and trying something else from there."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any

import numpy as np

from whyrl.agents.agent import Agent
from whyrl.arrays import Array
from whyrl.envs.spaces import Env, Spaces, layers
from whyrl.episodes.data import Episode
from whyrl.simulation.recording import MAX_STEPS, play


class ReplayError(Exception):
    """A replay did not arrive at the recorded state."""


@dataclass(frozen=True)
class Simulator:
    """An environment with an agent to act in it."""

    env: Env
    spaces: Spaces
    agent: Agent
    limit: int = MAX_STEPS

    def replays(self, episode: Episode, step: int) -> bool:
        """Whether the episode's seed and actions lead through the recorded observations, up to and including `step`."""
        if episode.seed is None:
            return False
        with global_randomness_kept():
            again = play(self.env, self.spaces, self.agent, episode.seed, lambda t: episode.actions[t], step + 1)
        return (
            len(again) == step + 1
            and _close(again.observations, episode.observations[: step + 2])
            and _close(again.rewards, episode.rewards[: step + 1])
        )

    def branch(self, episode: Episode, step: int, action: Array, hold: int, luck: int | None = None) -> Episode:
        """The rest of the episode when `action` is held from `step` for `hold` steps, and the agent then acts.

        Branches with the same `luck` meet the same chance events. None keeps those of the recorded episode.
        """
        with global_randomness_kept():
            whole = self._play(episode, step, action, hold, luck)
        if len(whole) <= step or not _close(whole.observations[step], episode.observations[step]):
            raise ReplayError
        return replace(
            whole,
            observations=whole.observations[step:],
            actions=whole.actions[step:],
            rewards=whole.rewards[step:],
            explored=whole.explored[step:],
            seed=None,
        )

    def _play(self, episode: Episode, step: int, action: Array, hold: int, luck: int | None) -> Episode:
        """Box2D worlds cannot be copied, so every branch replays the episode from its seed."""
        assert episode.seed is not None

        def override(now: int) -> Array | None:
            if now == step and luck is not None:
                self._reseed(luck)
            if now < step:
                return episode.actions[now]
            return action if now < step + hold else None

        return play(self.env, self.spaces, self.agent, episode.seed, override, self.limit)

    def meets_chance(self, episode: Episode, step: int, action: Array, hold: int) -> bool:
        """Whether anything in this branch is drawn at random, however seldom the draw changes the outcome."""
        with global_randomness_kept():
            first = self._play(episode, step, action, hold, luck=0)
            used = self._generator_states()
            self._reseed(0)
            if used != self._generator_states():
                return True
            # An agent may have a generator of its own, out of our reach.
            return not np.array_equal(first.actions, self._play(episode, step, action, hold, luck=0).actions)

    def _generators(self) -> list[Any]:
        """Every generator within reach, since not every environment draws from `np_random`."""
        held = [value for layer in layers(self.env) for value in vars(layer).values()]
        held += [inner for value in held if not isinstance(value, ModuleType) for inner in _attributes(value)]
        kinds = np.random.Generator | np.random.RandomState | random.Random
        return [np.random, random, *{id(value): value for value in held if isinstance(value, kinds)}.values()]

    def _generator_states(self) -> list[str]:
        return [repr(_state_of(generator)) for generator in self._generators()]

    def _reseed(self, luck: int) -> None:
        for index, generator in enumerate(self._generators()):
            _seed_in_place(generator, [luck, index, 2])


def _close(replayed: Array, recorded: Array) -> bool:
    return np.allclose(replayed, recorded, rtol=1e-5, atol=1e-7)


def _attributes(value: Any) -> list[Any]:
    return list(getattr(value, "__dict__", {}).values())


def _state_of(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    if hasattr(generator, "getstate"):
        return generator.getstate()
    _, key, *position = generator.get_state()
    return key.tolist(), position


def _seed_in_place(generator: Any, entropy: list[int]) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = type(generator.bit_generator)(entropy).state
    else:
        generator.seed(str(entropy) if hasattr(generator, "getstate") else entropy)


@contextmanager
def global_randomness_kept() -> Iterator[None]:
    """Asking a question must not change the random numbers that the caller's program draws next."""
    numpy_state, python_state = np.random.get_state(), random.getstate()  # noqa: NPY002
    try:
        yield
    finally:
        np.random.set_state(numpy_state)  # noqa: NPY002
        random.setstate(python_state)
