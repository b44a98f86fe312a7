"""Extra episodes in which the agent is interrupted, to see what the actions that it never takes would do."""

from collections.abc import Callable

import numpy as np

from whyrl.arrays import Array
from whyrl.episodes.data import Episode
from whyrl.simulation.branching import Simulator, global_randomness_kept
from whyrl.simulation.recording import Override, play

LONGEST_HOLD = 20


def probe(simulator: Simulator, usual_length: float, steps: int, rng: np.random.Generator) -> list[Episode]:
    """About `steps` steps from fresh seeds. Now and then a random action is held for a while, as in a why-not."""
    pause = min(usual_length, 300)
    return _played(simulator, steps, lambda: _interruptions(simulator, pause * rng.choice([0.1, 0.3, 1.0]), rng), rng)


def wander(simulator: Simulator, steps: int, rng: np.random.Generator) -> list[Episode]:
    """About `steps` steps with half or more of the actions random, which try things in the wrong order."""

    def noise() -> Override:
        share = rng.choice([0.5, 0.7, 0.9])
        return lambda _: simulator.spaces.action_set.random(rng, 1)[0] if rng.random() < share else None

    return _played(simulator, steps, noise, rng)


def _played(
    simulator: Simulator, steps: int, overrides: Callable[[], Override], rng: np.random.Generator
) -> list[Episode]:
    episodes: list[Episode] = []
    with global_randomness_kept():
        while steps > 0:
            override, seed = overrides(), fresh_seed(rng)
            episodes.append(play(simulator.env, simulator.spaces, simulator.agent, seed, override, simulator.limit))
            steps -= len(episodes[-1]) + 3  # A reset costs a few steps' time.
    return episodes


def fresh_seed(rng: np.random.Generator) -> int:
    """Far from the seeds that people choose."""
    return int(rng.integers(2**30, 2**31))


def _interruptions(simulator: Simulator, pause: float, rng: np.random.Generator) -> Override:
    start, end = 0, 0
    action: Array | None = None

    def override(step: int) -> Array | None:
        nonlocal start, end, action
        if step >= end:
            start = step + int(rng.exponential(pause))
            end = start + (1 if rng.random() < 0.25 else int(rng.integers(2, LONGEST_HOLD + 1)))
            action = simulator.spaces.action_set.random(rng, 1)[0]
        return action if step >= start else None

    return override
