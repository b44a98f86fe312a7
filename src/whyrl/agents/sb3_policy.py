"""A Stable-Baselines3 policy as an agent that acts greedily."""

from typing import Any

import numpy as np
from gymnasium import spaces as gym_spaces
from gymnasium.vector.utils import concatenate, create_empty_array

from whyrl.agents.agent import Agent, NetworkAgent
from whyrl.agents.network import copy_network
from whyrl.agents.normaliser import Normaliser, normalise
from whyrl.agents.sb3_zip import misfit
from whyrl.arrays import Array
from whyrl.envs.spaces import Env, Spaces
from whyrl.errors import WhyRLError


class PolicyAgent(Agent):
    def __init__(self, policy: Any, normaliser: Normaliser, env: Env, spaces: Spaces) -> None:
        super().__init__(self._step, spaces)
        self._policy, self._normaliser = policy, normaliser
        self._memory: dict[str, Any] = {}  # Shared with the copies that `seeing` makes.
        masked = any(kind.__name__ == "MaskableActorCriticPolicy" for kind in type(policy).__mro__)
        self._masks = env.get_wrapper_attr("action_masks") if masked and env.has_wrapper_attr("action_masks") else None
        self.reactive = self._masks is None and not hasattr(policy, "lstm_actor")

    def reset(self) -> None:
        self._memory.clear()

    def _step(self, observation: Any) -> Any:
        masks = {"action_masks": self._masks()} if self._masks else {}
        seen = normalise(self._normaliser, observation)
        action, self._memory["state"] = self._policy.predict(seen, **self._memory, deterministic=True, **masks)
        return action.item() if action.ndim == 0 else action

    def act(self, states: Array) -> Array:
        space = self.spaces.observation_space
        empty: Any = create_empty_array(space, len(states))
        batch = concatenate(space, self.spaces.to_observations(states), empty)
        actions, _ = self._policy.predict(normalise(self._normaliser, batch), deterministic=True)
        return np.array([self.spaces.from_env_action(action) for action in actions])


def policy_agent(policy: Any, normaliser: Normaliser, env: Env, spaces: Spaces) -> Agent:
    """The policy's NumPy copy if that provably acts the same, and otherwise the policy itself."""
    space = env.observation_space
    if policy.observation_space.shape != space.shape or type(policy.observation_space) is not type(space):
        raise misfit("observations", f"of shape {policy.observation_space.shape}", space)
    if policy.action_space != env.action_space:
        raise misfit("actions", policy.action_space, env.action_space)
    scaling = normaliser.get(None)
    if scaling and scaling.mean.shape != space.shape:
        raise WhyRLError(
            f"The normaliser is for observations of shape {scaling.mean.shape}, but the environment's have shape "
            f"{space.shape}. Name the right one with normaliser=, or pass normaliser=False if the agent has none."
        )
    if not all(weight.isfinite().all() for weight in policy.parameters()):
        raise WhyRLError("The agent's weights hold NaN or infinity: its training diverged, or its file is damaged.")
    agent = PolicyAgent(policy, normaliser, env, spaces)
    if not (agent.reactive and isinstance(space, gym_spaces.Box) and len(space.shape) == 1):
        return agent
    network = copy_network(policy, scaling)
    if network is None or len(network.weights[0]) != space.shape[0]:
        return agent
    trials = np.random.default_rng(0).normal(size=(256, space.shape[0])) * np.geomspace(0.01, 10, 256)[:, None]
    trials = (trials * scaling.deviation + scaling.mean if scaling else trials).astype(space.dtype)
    return NetworkAgent(network, spaces) if np.allclose(network(trials), agent.act(trials), atol=1e-3) else agent
