"""What an explainer knows without an environment or an agent at hand, which is what a model file holds."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from whyrl.agents.network import PolicyNetwork
from whyrl.arrays import Array
from whyrl.episodes.data import Episodes
from whyrl.influence.model import InfluenceModel


@dataclass(frozen=True, eq=False)
class Knowledge:
    episodes: Episodes
    model: InfluenceModel
    network: PolicyNetwork | None  # the agent itself, where it is a plain feed-forward network
    tolerance: float
    seed: int

    @cached_property
    def bounds(self) -> Array:
        """(2, variables): the range of the user's episodes, without the probes."""
        return np.stack([self.episodes.observations.min(axis=0), self.episodes.observations.max(axis=0)])
