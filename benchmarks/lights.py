"""Logs of Lights, and the truth about them."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import gymnasium as gym
import numpy as np
from common import HELD_OUT

import whyrl
from whyrl.agents.lights_player import player
from whyrl.envs.lights import TrueEvent
from whyrl.hindsight.views import Grid, seen_through

VARIANTS = ("Chain", "OneTurnsAll", "Independent")
HARD = {"distractors": 16, "noise": 0.1, "simultaneous": True}
SETTINGS: dict[str, dict[str, Any]] = {
    "delay 7": {},
    "pixels": {"pixels": True},
    "delay 6 to 8": {"jitter": 1},
    "cluttered, delay 7": HARD,
    "cluttered, delay 50": {**HARD, "delay": 50},
    "cluttered, delay 500": {**HARD, "delay": 500},
}


def make(variant: str, setting: str) -> gym.Env[Any, Any]:
    return gym.make(f"whyrl/Lights{variant}-v0", **SETTINGS[setting])


def log(env: gym.Env[Any, Any], seed: int, steps: int, rewards: int) -> whyrl.Episodes:
    """About `steps` steps of random play, then scripted episodes with half their actions random up to `rewards`."""
    lights: Any = env.unwrapped
    random = whyrl.record(env, episodes=max(1, steps // lights.time_limit), seed=seed)
    episodes = list(random)
    while sum(episode.terminated for episode in episodes) < rewards:
        episodes += whyrl.record(env, lambda _: player(lights.state), 1, seed + len(episodes), explore=0.5)
    return random.with_episodes(episodes)


def split(env: gym.Env[Any, Any], seed: int) -> tuple[whyrl.Episodes, whyrl.Episodes]:
    """The episodes to fit and those to score, with any pictures turned into variables."""
    logs = log(env, 10_000 * seed, 100_000, 50), log(env, HELD_OUT + 10_000 * seed, 4000, 30)
    grids = [Grid.of_pictures(logs[0], np.random.default_rng(seed))] if logs[0].pictures else []
    return seen_through(grids, logs[0]), seen_through(grids, logs[1])


def truths(env: gym.Env[Any, Any], episodes: whyrl.Episodes) -> Iterator[tuple[list[TrueEvent], list[tuple[int, ...]]]]:
    """For each episode, its true events, and the agent's pose before each step and after the last."""
    lights: Any = env.unwrapped
    for episode in episodes:
        env.reset(seed=episode.seed)
        poses = [tuple(lights.state[:3])]
        for action in episode.actions:
            env.step(action)
            poses.append(tuple(lights.state[:3]))
        yield lights.true_graph(), poses


@cache
def world_model(variant: str) -> whyrl.Explainer:
    """Fitted before training, as in the paper. Its episodes are not passed on."""
    episodes = log(make(variant, "delay 7"), 500_000, 100_000, 50)
    return whyrl.fit(episodes, hindsight=True).about(episodes[:1])
