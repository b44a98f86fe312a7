"""PPO on rewards that RUDDER or RRD has redistributed, and on Equation 1 over the true event graph of Lights."""

import copy
from collections import deque
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from rudder import Rudder
from stable_baselines3 import PPO
from torch import nn

from whyrl.episodes.data import Episode
from whyrl.hindsight.events import EventGraph
from whyrl.training.tap import Tap
from whyrl.training.whole_episodes import WholeEpisodes, train_on


class Redistributing(PPO):
    """Trains on whole episodes. A share `mix` of each reward comes from `rewards`, and the rest is the true one."""

    def __init__(self, *args: Any, mix: float = 1.0, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.mix, self.tap, self.whole = mix, Tap(self.env), WholeEpisodes()
        self.rng = np.random.default_rng(self.seed)
        self.recent: deque[Any] = deque(maxlen=200)
        self.best: list[Any] = []

    def _setup_learn(self, *args: Any, **kwargs: Any) -> Any:
        with self.tap.attached() as self.env:
            return super()._setup_learn(*args, **kwargs)

    def collect_rollouts(self, _: Any, callback: Any, rollout_buffer: Any, n_rollout_steps: int) -> bool:
        with self.tap.attached() as env:
            if not super().collect_rollouts(env, callback, rollout_buffer, n_rollout_steps):
                return False
        ended = [(self.inputs(each), each.rewards.sum()) for lane in self.tap.ended for each in lane]
        self.recent += ended
        self.best = sorted(self.best + ended, key=lambda pair: -pair[1])[:30]  # Rare returns are kept.
        self.tap.experience.finished.clear()
        if len({total for _, total in [*self.recent, *self.best]}) > 1:
            self.study(*zip(*self.recent, *self.best, strict=True))
            self.whole.add(rollout_buffer, self.tap, lambda e: e.rewards + self.mix * (self.rewards(e) - e.rewards))
        else:
            self.whole.add(rollout_buffer, self.tap, lambda e: e.rewards)
        return True

    def train(self) -> None:
        train_on(self, self.whole, super().train)

    def features(self, episode: Episode) -> np.ndarray:
        """The observations as the policy gets them: one-hot if they are categories, or else scaled."""
        if isinstance(space := self.observation_space, gym.spaces.MultiDiscrete):
            return np.hstack(
                [np.eye(n)[own.astype(int)] for n, own in zip(space.nvec, episode.observations.T, strict=True)]
            )
        return episode.observations / max(1, min(10, space.high.max()))

    def inputs(self, episode: Episode) -> Any:
        raise NotImplementedError

    def study(self, inputs: Any, returns: Any) -> None:
        raise NotImplementedError

    def rewards(self, episode: Episode) -> np.ndarray:
        raise NotImplementedError


class RudderPPO(Redistributing):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.rudder = Rudder(gym.spaces.flatdim(self.observation_space), int(self.action_space.n))

    def inputs(self, episode: Episode) -> Any:
        return self.rudder.inputs(self.features(episode), episode.actions)

    def study(self, inputs: Any, returns: Any) -> None:
        self.rudder.learn(list(inputs), np.array(returns), 8, self.rng)

    def rewards(self, episode: Episode) -> np.ndarray:
        return self.rudder.credit(self.inputs(episode), episode.rewards.sum())


class RrdPPO(Redistributing):
    """RRD (Ren et al., 2022): the mean of 64 sampled steps is fitted to return / length."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        width = 2 * gym.spaces.flatdim(self.observation_space) + int(self.action_space.n)
        self.reward_model = nn.Sequential(
            nn.Linear(width, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 1)
        )
        self.reward_optimiser = torch.optim.Adam(self.reward_model.parameters(), lr=1e-3)

    def inputs(self, episode: Episode) -> Any:
        seen = self.features(episode)
        actions = np.eye(int(self.action_space.n))[episode.actions]
        return torch.tensor(np.c_[seen[:-1], actions, seen[:-1] - seen[1:]], dtype=torch.float32)

    def study(self, inputs: Any, returns: Any) -> None:
        for _ in range(20):
            chosen = self.rng.integers(len(inputs), size=8)
            steps = torch.stack([inputs[i][np.resize(self.rng.permutation(len(inputs[i])), 64)] for i in chosen])
            means = torch.tensor([returns[i] / len(inputs[i]) for i in chosen], dtype=torch.float32)
            self.reward_optimiser.zero_grad()
            ((self.reward_model(steps).mean(dim=(1, 2)) - 64 * means) ** 2).mean().backward()
            self.reward_optimiser.step()

    @torch.no_grad()
    def rewards(self, episode: Episode) -> np.ndarray:
        return self.reward_model(self.inputs(episode))[:, 0].numpy() / 64


class TrueGraphPPO(Redistributing):
    """Equation 1 over the true event graph of Lights without chance, which shows the rule apart from any model."""

    def __init__(self, *args: Any, beta: float = 0.8, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.beta, self.lights = beta, copy.deepcopy(self.env.envs[0].unwrapped)

    def inputs(self, episode: Episode) -> None:
        return None

    def study(self, inputs: Any, returns: Any) -> None:
        pass

    def rewards(self, episode: Episode) -> np.ndarray:
        if not episode.terminated:
            return episode.rewards
        self.lights.reset()
        self.lights.state = episode.observations[0].astype(int).tolist()
        for action in episode.actions:
            self.lights.step(action)
        names = [*self.lights.variables, "reward", "terminated", "action"]
        controlled, links = np.zeros((len(episode), len(names)), dtype=bool), []
        for event in self.lights.true_graph():
            controlled[event.step, slot := names.index(event.variable)] = event.controlled
            links += [
                (event.step * len(names) + slot, step * len(names) + names.index(name), 0)
                for step, name in event.causes
            ]
        return EventGraph.of(controlled, [np.array(links).T]).redistributed(episode.rewards, self.beta)
