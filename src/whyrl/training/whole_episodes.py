"""Holding back a rollout's steps until their episodes have ended, for rules that hand a reward back in time."""

from collections.abc import Callable
from typing import Any

import numpy as np
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.vec_env import unwrap_vec_normalize

from whyrl.arrays import Array
from whyrl.episodes.data import Episode
from whyrl.training.tap import Tap

Steps = dict[Any, Array]
_FIELDS = ("actions", "rewards", "values", "log_probs", "episode_starts")


class WholeEpisodes:
    """A held step keeps the log-probability that it was taken with, so PPO's ratio allows for the updates since."""

    def __init__(self) -> None:
        self._waiting: dict[int, Steps] = {}
        self._ready: list[Steps] = []

    def add(self, buffer: RolloutBuffer, tap: Tap, rewards: Callable[[Episode], Array]) -> None:
        """`rewards` gives an episode's new rewards. The stored ones hold the time-out's bootstrap, which stays."""
        normaliser = unwrap_vec_normalize(tap.outer)
        seen: Any = buffer.observations
        columns = {name: getattr(buffer, name) for name in _FIELDS}
        columns |= {("seen", key): part for key, part in (seen if isinstance(seen, dict) else {None: seen}).items()}
        for lane, ended in enumerate(tap.ended):
            held = self._waiting.get(lane)
            steps = {
                key: np.concatenate([*([held[key]] if held else []), part[:, lane]]) for key, part in columns.items()
            }
            for episode in ended:
                own, steps = (
                    {key: part[cut] for key, part in steps.items()}
                    for cut in (slice(len(episode)), slice(len(episode), None))
                )
                change = rewards(episode) - episode.rewards
                own["rewards"] = own["rewards"] + (normaliser.normalize_reward(change) if normaliser else change)
                self._ready.append(own)
            self._waiting[lane] = steps

    def take(self, like: RolloutBuffer) -> RolloutBuffer | None:
        """The ended episodes as one buffer, with their advantages. None if there are hardly any steps yet."""
        if (size := sum(len(each["rewards"]) for each in self._ready)) < 2:
            return None
        buffer = type(like)(size, like.observation_space, like.action_space, like.device, like.gae_lambda, like.gamma)
        for key in self._ready[0]:
            column = np.concatenate([each[key] for each in self._ready])[:, None]
            seen: Any = buffer.observations
            target = getattr(buffer, key) if isinstance(key, str) else seen if key[1] is None else seen[key[1]]
            target[:] = column
        buffer.compute_returns_and_advantage(buffer.to_torch(np.zeros(1)), dones=np.ones(1, dtype=bool))
        buffer.pos, buffer.full, self._ready = size, True, []
        return buffer


def train_on(model: OnPolicyAlgorithm, whole: WholeEpisodes, train: Callable[[], None]) -> None:
    """Run the model's own `train` on the episodes that have ended, in place of its rollout."""
    own = model.rollout_buffer
    if (ready := whole.take(own)) is not None:
        model.rollout_buffer = ready
        try:
            train()
        finally:
            model.rollout_buffer = own
