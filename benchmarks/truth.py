"""Why-not questions on held-out episodes, with the true return gap of each."""

from pathlib import Path
from typing import Any

import numpy as np
from common import HELD_OUT, SUBJECTS, cached, load

from whyrl.simulation.branching import Simulator
from whyrl.simulation.recording import record

HOLDS = (1, 10)
ROLLOUTS = 64


def questions(
    name: str, folder: Path, flawed: bool, count: int, first_seed: int = HELD_OUT, rollouts: int = ROLLOUTS
) -> list[dict[str, Any]]:
    """One uniformly drawn step and foil from each of `count` greedy episodes, at each hold."""

    def compute() -> list[dict[str, Any]]:
        env, agent = load(SUBJECTS[name], folder, flawed)
        simulator, action_set = Simulator(env, agent.spaces, agent), agent.spaces.action_set
        rng = np.random.default_rng(first_seed)
        asked = []
        for episode in record(env, agent, episodes=count, seed=first_seed):
            step = int(rng.integers(len(episode)))
            taken = episode.actions[step]
            foil = next(foil for foil in action_set.random(rng, 1000) if action_set.differ(foil, taken))
            branches, returns = [(taken, 1), *((foil, hold) for hold in HOLDS)], []
            for luck in range(HELD_OUT, HELD_OUT + rollouts):
                returns.append([simulator.branch(episode, step, *branch, luck).rewards.sum() for branch in branches])
                if len(returns) == 2 and returns[0] == returns[1]:
                    break  # Without chance, all the rollouts are this one.
            gaps = np.array(returns)[:, 1:] - np.array(returns)[:, :1]
            question = {"observation": episode.observations[step].tolist(), "step": step, "foil": foil.tolist()}
            asked += [
                {**question, "hold": hold, "gap": gap.mean(), "error": gap.std(ddof=1) / len(gap) ** 0.5}
                for hold, gap in zip(HOLDS, gaps.T, strict=True)
            ]
        return asked

    return cached(f"truth-{name}-{'flawed' if flawed else 'good'}-{count}-{first_seed}-{rollouts}", compute)
