"""Environments that others wrote, with a scripted player for each and the actions that should earn the credit."""

from collections import deque
from typing import Any

import gymnasium as gym
import numpy as np

from whyrl.episodes.data import Episode

Env = gym.Env[Any, Any]


class Umbrella(Env):
    """bsuite's umbrella_length: only the first action matters, and every reward but the last is a coin toss."""

    def __init__(self, length: int = 40, distractors: int = 20) -> None:
        self.length, self.distractors = length, distractors
        self.observation_space = gym.spaces.Box(0, 1, (3 + distractors,), np.float32)
        self.action_space = gym.spaces.Discrete(2)
        names = ["need_umbrella", "has_umbrella", "time_left", *(f"distractor_{n}" for n in range(distractors))]
        self.metadata = {"whyrl": {"variables": names, "actions": ["leave", "take"]}}

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        from bsuite.environments.umbrella_chain import UmbrellaChain

        super().reset(seed=seed)
        if seed is not None or not hasattr(self, "chain"):
            self.chain = UmbrellaChain(self.length, self.distractors, int(self.np_random.integers(2**31)))
        return self.chain.reset().observation[0], {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        step = self.chain.step(int(action))
        return step.observation[0], float(step.reward), step.last(), False, {"is_success": step.reward > 0}


def door_key(size: int) -> Env:
    from minigrid.wrappers import FullyObsWrapper

    env = FullyObsWrapper(gym.make(f"MiniGrid-DoorKey-{size}x{size}-v0"))
    # Nothing here reads the agent's own partial view, which takes most of a step's time to work out.
    grid: Any = env.unwrapped
    grid.gen_obs = lambda: {
        "image": np.zeros((7, 7, 3), np.uint8),
        "direction": grid.agent_dir,
        "mission": grid.mission,
    }
    return env


def door_key_player(observation: dict[str, Any]) -> int:
    """Walks to the key, then to the door unless it is open, then to the goal."""
    kinds, states, heading = observation["image"][..., 0], observation["image"][..., 2], int(observation["direction"])
    wall, door, key, goal, agent = 2, 4, 5, 8, 10
    shut = (kinds == door) & (states != 0)
    locked = (states[kinds == door] == 2).any()
    x, y = np.argwhere(kinds == agent)[0]
    behind = shut.any() and x < np.argwhere(shut)[0, 0]
    target, last = (key, 3) if locked and (kinds == key).any() else (door, 5) if behind else (goal, 2)
    queue, seen = deque([((x, y, heading), None)]), set()
    while queue:
        (x, y, heading), first = queue.popleft()
        dx, dy = ((1, 0), (0, 1), (-1, 0), (0, -1))[heading]
        if kinds[x + dx, y + dy] == target:
            return last if first is None else first
        poses = {0: (x, y, (heading - 1) % 4), 1: (x, y, (heading + 1) % 4)}
        if kinds[x + dx, y + dy] not in (wall, key) and not shut[x + dx, y + dy]:
            poses[2] = (x + dx, y + dy, heading)
        for action, pose in poses.items():
            if pose not in seen:
                seen.add(pose)
                queue.append((pose, action if first is None else first))
    return 3  # The key was dropped in the way.


def door_key_steps(episode: Episode) -> list[int]:
    """The step that unlocked the door, and the last one before it that took the key."""
    cells = episode.observations[:, 1:].reshape(len(episode) + 1, -1, 3)
    locked = ((cells[..., 0] == 4) & (cells[..., 2] == 2)).any(axis=1)
    opened = int(np.flatnonzero(locked)[-1])
    return [int(np.flatnonzero((cells[: opened + 1, :, 0] == 5).any(axis=1))[-1]), opened]


def taxi_player(env: Env) -> Any:
    """The best policy, by value iteration on the environment's own table."""
    table: Any = env.unwrapped.P  # type: ignore[attr-defined]
    _, following, rewards, ends = np.array([[table[s][a][0] for a in range(6)] for s in range(500)]).transpose(2, 0, 1)
    worth = np.zeros((500, 6))
    for _ in range(60):
        worth = rewards + (1 - ends) * worth.max(axis=1)[following.astype(int)]
    return lambda observation: int(worth[observation].argmax())


def taxi_steps(episode: Episode) -> list[int]:
    """The last pick-up, and the drop-off."""
    aboard = episode.observations[:, 2] == 4
    return [int(np.flatnonzero(aboard[1:] & ~aboard[:-1])[-1]), len(episode) - 1]
