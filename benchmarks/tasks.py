"""The training tasks, and one run of a learner on one of them."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import foreign
import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

import whyrl  # noqa: F401

CAP = 1_000_000
WINDOW = 50
"""A run is done when 90% of its last so many episodes succeeded."""

PPO_SETTINGS = {"n_steps": 128, "batch_size": 256, "n_epochs": 10, "device": "cpu"}
PPO_SETTINGS["policy_kwargs"] = {"optimizer_kwargs": {"eps": 1e-5, "fused": True}}  # The same Adam, but faster.
ENVIRONMENTS = 8


def flat_door_key(size: int) -> gym.Env[Any, Any]:
    from minigrid.wrappers import ImgObsWrapper

    env = foreign.door_key(size)
    # Stable-Baselines3 would store normalised observations as the bytes that the space declares.
    return gym.wrappers.DtypeObservation(gym.wrappers.FlattenObservation(ImgObsWrapper(env)), np.float32)


@dataclass(frozen=True)
class Task:
    make: Callable[[], gym.Env[Any, Any]]
    normalised: bool = False

    def environments(self, seed: int) -> VecEnv:
        env = make_vec_env(self.make, ENVIRONMENTS, seed=1000 * seed)
        return VecNormalize(env, norm_reward=False) if self.normalised else env


TASKS = {
    "Chain": Task(lambda: gym.make("whyrl/LightsChain-v0")),
    "Independent": Task(lambda: gym.make("whyrl/LightsIndependent-v0")),
    "OneTurnsAll": Task(lambda: gym.make("whyrl/LightsOneTurnsAll-v0")),
    "Chain, delay 30": Task(lambda: gym.make("whyrl/LightsChain-v0", delay=30)),
    "Independent, delay 30": Task(lambda: gym.make("whyrl/LightsIndependent-v0", delay=30)),
    "Chain, noise": Task(lambda: gym.make("whyrl/LightsChain-v0", noise=0.1)),
    "Independent, noise": Task(lambda: gym.make("whyrl/LightsIndependent-v0", noise=0.1)),
    "DoorKey-6x6": Task(lambda: flat_door_key(6), normalised=True),
    "DoorKey-8x8": Task(lambda: flat_door_key(8), normalised=True),
    "umbrella_length 40": Task(foreign.Umbrella),
}


class Success(BaseCallback):
    """An episode succeeds if it terminates; in umbrella_length, if the first action was right."""

    def __init__(self, stop: bool = True) -> None:
        super().__init__()
        self.latest: deque[bool] = deque(maxlen=WINDOW)
        self.stop, self.reached = stop, None

    def _on_step(self) -> bool:
        for lane in np.flatnonzero(self.locals["dones"]):
            info = self.locals["infos"][lane]
            self.latest.append(bool(info.get("is_success", not info["TimeLimit.truncated"])))
            if self.reached is None and sum(self.latest) >= 0.9 * WINDOW and len(self.latest) == WINDOW:
                self.reached = self.num_timesteps
        return not (self.stop and self.reached)


def run(
    learner: Any, task: str, seed: int, cap: int = CAP, stop: bool = True, then: Any = None, **settings: Any
) -> dict[str, Any]:
    """The steps to 90% success, or None at the cap; the processor seconds until then; and the last episodes' success.

    `then` may add more about the trained model.
    """
    torch.set_num_threads(1)
    torch.distributions.Distribution.set_default_validate_args(False)
    model = learner("MlpPolicy", TASKS[task].environments(seed), seed=seed, **PPO_SETTINGS | settings)
    success, start = Success(stop), time.process_time()
    model.learn(cap, success)
    seconds = time.process_time() - start
    result = {"steps": success.reached, "seconds": seconds, "success": float(np.mean(success.latest))}
    return result | (then(model) if then else {})
