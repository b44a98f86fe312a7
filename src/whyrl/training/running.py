"""A training run with settings that suit most tasks."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.preprocessing import is_image_space

from whyrl.errors import WhyRLError
from whyrl.progress import stages
from whyrl.training.ppo import CreditPPO

_ROLLOUT = 1024
_REPORTS = 10


def learner_for(make: Callable[[], Any], count: int, seed: int, **settings: Any) -> CreditPPO:
    envs = make_vec_env(make, count, seed=seed)
    space: Any = envs.observation_space
    pictures = is_image_space(space) and sorted(space.shape)[1] >= 36  # The usual network needs that many pixels.
    policy = "MultiInputPolicy" if isinstance(space, gym.spaces.Dict) else "CnnPolicy" if pictures else "MlpPolicy"
    if not pictures:
        torch.set_num_threads(1)  # A second thread costs a small network more in waking than it saves.
    n_steps = max(4, _ROLLOUT // count // 4 * 4)
    try:
        device = "auto" if pictures else "cpu"
        return CreditPPO(
            policy, envs, n_steps=n_steps, batch_size=n_steps * count // 4, seed=seed, device=device, **settings
        )
    except (NotImplementedError, AssertionError) as error:
        raise WhyRLError(f"Stable-Baselines3 cannot train on this environment: {error}") from error


def learn(learner: CreditPPO, steps: int) -> None:
    """With its progress on standard error."""
    start, told = learner.num_timesteps, -1
    with stages(_REPORTS, show=True) as begin:

        def report(*_: Any) -> bool:
            nonlocal told
            if told < (part := min(_REPORTS * (learner.num_timesteps - start) // steps, _REPORTS - 1)):
                told, returns = part, [episode["r"] for episode in learner.ep_info_buffer or ()]
                begin(
                    f"Step {learner.num_timesteps:,}"
                    + (f", mean return {sum(returns) / len(returns):.3g}" if returns else "")
                )
            return True

        learner.learn(steps, report, reset_num_timesteps=not start)
