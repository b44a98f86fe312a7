"""Turning whatever the user has into an `Agent`."""

import os
from pathlib import Path
from typing import Any, Literal

from whyrl.agents.agent import Agent, NetworkAgent
from whyrl.agents.network import PolicyNetwork
from whyrl.agents.normaliser import find_normaliser, from_wrapper, read_normaliser
from whyrl.agents.sb3_policy import policy_agent
from whyrl.agents.sb3_zip import misfit, read_policy
from whyrl.envs.spaces import Spaces, make_env
from whyrl.errors import WhyRLError
from whyrl.files import PathLike, existing


def load_agent(source: Any, env: Any, normaliser: PathLike | Literal[False] | None = None) -> Agent:
    """An `observation -> action` callable, from a Stable-Baselines3 zip or model, or from any such callable.

    Stable-Baselines3 agents act greedily. `normaliser` is the path of their VecNormalize statistics, or False for
    none; by default it is looked for beside the zip, or in the model's environment. No code in either file is run.
    """
    env = make_env(env)
    spaces = Spaces(env)
    if isinstance(source, Agent):
        if source.spaces.observation_space.shape != env.observation_space.shape:
            raise misfit("observations", f"of shape {source.spaces.observation_space.shape}", env.observation_space)
        if source.spaces.action_space != env.action_space:
            raise misfit("actions", source.spaces.action_space, env.action_space)
        return source
    if isinstance(source, str | os.PathLike):
        with_suffix = Path(f"{source}.zip")
        path = with_suffix if with_suffix.is_file() and not Path(source).is_file() else existing(source, "agent file")
        policy, normalised = read_policy(path, env.observation_space, env.action_space)
        found = find_normaliser(path, normalised) if normaliser is None else normaliser
        return policy_agent(policy, read_normaliser(found) if found else {}, env, spaces)
    if hasattr(source, "get_vec_normalize_env"):
        own = from_wrapper(source.get_vec_normalize_env()) if normaliser is None else {}
        return policy_agent(source.policy, read_normaliser(normaliser) if normaliser else own, env, spaces)
    if isinstance(source, PolicyNetwork):
        return NetworkAgent(source, spaces)
    if callable(source):
        return Agent(source, spaces)
    raise WhyRLError(
        f"An agent is a Stable-Baselines3 zip or model, or an observation -> action callable, not {source!r}."
    )
