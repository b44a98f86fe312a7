"""Running an agent in an environment and keeping what happens."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from whyrl.agents.agent import Agent
from whyrl.agents.loading import load_agent
from whyrl.arrays import Array
from whyrl.envs.spaces import Env, Spaces, make_env
from whyrl.episodes.data import Episode, Episodes
from whyrl.errors import WhyRLError, whole_number
from whyrl.progress import track

MAX_STEPS = 100_000
"""An episode that has not ended by then is cut off, and marked as truncated."""

Override = Callable[[int], Array | int | None]
"""Given the step, the action to take in place of the agent's, or None."""


def record(
    env: Any,
    agent: Any = None,
    episodes: int = 100,
    seed: int = 0,
    explore: float = 0.0,
    variables: Sequence[str] | None = None,
    actions: Sequence[str] | None = None,
    progress: bool = False,
) -> Episodes:
    """Play `episodes` episodes, of which number `i` starts from `reset(seed=seed + i)`.

    Without an agent, actions are random; `explore` is the share of random ones. `variables` and `actions` are lists
    of names, which well-known environments do not need.
    """
    env = make_env(env)
    spaces = Spaces(env, variables, actions)
    count, seed = whole_number("episodes", episodes, least=1), whole_number("seed", seed)
    if not 0 <= explore <= 1:
        raise WhyRLError(f"explore is a share of the actions, from 0 to 1, not {explore}.")
    player = None if agent is None else load_agent(agent, env)
    share = 1.0 if player is None else explore

    def play_one(own_seed: int) -> Episode:
        rng = np.random.default_rng([own_seed, 1])  # Seeded with own_seed alone, it would repeat the env's draws.
        return play(
            env,
            spaces,
            player,
            own_seed,
            lambda _: spaces.action_set.random(rng, 1)[0] if share and rng.random() < share else None,
        )

    return Episodes.join(
        (play_one(seed + index) for index in track(range(count), "Recording", progress)),
        variables=spaces.variables,
        action_set=spaces.action_set,
        time_limit=spaces.time_limit,
        labels=spaces.labels,
        origin=spaces,
    )


def play(
    env: Env, spaces: Spaces, agent: Agent | None, seed: int, override: Override, limit: int = MAX_STEPS
) -> Episode:
    """One episode from `seed`. Steps that `override` decides are marked as explored."""
    _clear_world(env.unwrapped)
    observation, _ = env.reset(seed=seed)
    if agent:
        agent.reset()
    keep = np.ndarray.copy if isinstance(observation, np.ndarray) else copy.deepcopy  # An env may reuse its buffer.
    observations, actions, explored = [keep(observation)], [], []
    rewards: list[float] = []
    terminated = truncated = False
    while not (terminated or truncated) and len(rewards) < limit:
        action = override(len(rewards))
        explored.append(action is not None)
        if agent and (action is None or not agent.reactive):  # An agent with a memory must see every step.
            choice = spaces.from_env_action(agent(observation))
            action = choice if action is None else action
        assert action is not None
        taken = spaces.to_env_action(action)
        actions.append(taken.flatten() if isinstance(taken, np.ndarray) else action)
        observation, reward, terminated, truncated, _ = env.step(taken)
        observations.append(keep(observation))
        rewards.append(float(reward))
    stored = np.array(actions)
    return Episode(
        observations=spaces.to_rows(observations),
        actions=stored if stored.ndim == 1 else stored.astype(float),
        rewards=np.array(rewards),
        explored=np.array(explored),
        terminated=bool(terminated),
        truncated=bool(truncated or not terminated),
        seed=seed,
        pictures=spaces.to_pictures(observations),
    )


def _clear_world(env: Any) -> None:
    """A Box2D world that outlives a reset keeps the order of its old contacts, and its episodes would not replay."""
    kind: Any = type(getattr(env, "world", None))
    if kind.__name__ == "b2World" and hasattr(env, "_destroy"):
        env._destroy()
        env.world = kind(gravity=tuple(env.world.gravity))
