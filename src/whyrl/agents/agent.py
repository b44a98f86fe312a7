"""The protocol that the rest of whyrl sees, and its implementations for callables and copied networks."""

import copy
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from whyrl.agents.network import PolicyNetwork
from whyrl.arrays import Array
from whyrl.envs.spaces import Spaces
from whyrl.errors import WhyRLError


class Agent:
    """Call it with an observation to get the environment's action."""

    reactive = True
    """Whether the observation alone decides the action, so that the agent can be asked about any state."""

    network: PolicyNetwork | None = None

    def __init__(self, choose: Callable[[Any], Any], spaces: Spaces) -> None:
        self._choose, self.spaces = choose, spaces

    def __call__(self, observation: Any) -> Any:
        try:
            return self._choose(observation)
        except WhyRLError:
            raise
        except Exception as error:
            raise WhyRLError(
                f"The agent failed on an observation of the environment, so it may not fit it: {error!r}"
            ) from error

    def seeing(self, spaces: Spaces) -> Self:
        """The same agent, asked about rows of these spaces' variables."""
        twin = copy.copy(self)
        twin.spaces = spaces
        return twin

    def reset(self) -> None:
        """Forget the episode so far."""

    def act(self, states: Array) -> Array:
        """The actions for rows of variables, as whyrl stores them."""
        spaces = self.spaces
        return np.array([spaces.from_env_action(self(seen)) for seen in spaces.to_observations(states)])


class NetworkAgent(Agent):
    network: PolicyNetwork

    def __init__(self, network: PolicyNetwork, spaces: Spaces) -> None:
        super().__init__(lambda seen: spaces.to_env_action(network(np.asarray(seen).reshape(1, -1))[0]), spaces)
        self.network = network

    def act(self, states: Array) -> Array:
        return self.network(states)
