"""A copy of a feed-forward policy in NumPy: many times faster to ask, and storable without any code."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from whyrl.agents.normaliser import Scaling
from whyrl.arrays import Array


@dataclass(frozen=True, eq=False)
class PolicyNetwork:
    """Maps states (n, variables) to actions, as whyrl stores them."""

    scaling: Scaling | None
    weights: list[Array]
    biases: list[Array]
    activations: list[str]  # after each layer: "Tanh", "ReLU" or ""
    bounds: Array | None  # (2, controls); None for discrete actions

    def __call__(self, states: Array) -> Array:
        values = self.scaling(states) if self.scaling else states.astype(np.float32)
        for weight, bias, activation in zip(self.weights, self.biases, self.activations, strict=True):
            values = values @ weight
            values += bias
            if activation == "Tanh":
                np.tanh(values, out=values)
            elif activation == "ReLU":
                np.maximum(values, 0, out=values)
        if self.bounds is None:
            return values.argmax(axis=1)
        return values.clip(self.bounds[0], self.bounds[1]).astype(float)


def copy_network(policy: Any, scaling: Scaling | None) -> PolicyNetwork | None:
    """The greedy path through a Stable-Baselines3 policy, if it holds only layers that can be copied."""
    from torch import nn

    squashed = policy.squash_output
    if hasattr(policy, "mlp_extractor"):
        path = [policy.mlp_extractor.policy_net, policy.action_net, *([nn.Tanh()] if squashed else [])]
    elif hasattr(policy, "q_net"):
        path = [policy.q_net.q_net]
    elif hasattr(getattr(policy, "actor", None), "latent_pi"):
        path = [policy.actor.latent_pi, policy.actor.mu, nn.Tanh()]
    elif hasattr(policy, "actor"):
        path = [policy.actor.mu]
    else:
        return None
    weights, biases, activations, limit = [], [], [], np.inf
    for layer in (layer for part in path for layer in part.modules() if not isinstance(layer, nn.Sequential)):
        if isinstance(layer, nn.Linear) and layer.bias is not None:
            weights.append(layer.weight.detach().cpu().numpy().T.copy())
            biases.append(layer.bias.detach().cpu().numpy().copy())
            activations.append("")
        elif type(layer) in (nn.Tanh, nn.ReLU) and activations[-1:] == [""]:
            activations[-1] = type(layer).__name__
        elif type(layer) is nn.Hardtanh and squashed:
            limit = float(np.tanh(layer.max_val))  # Clipping before the last tanh is clipping after it.
        else:
            return None
    if not hasattr(policy.action_space, "low"):
        return PolicyNetwork(scaling, weights, biases, activations, None)
    low, high = policy.action_space.low.ravel(), policy.action_space.high.ravel()
    if squashed:
        middle, reach = (high + low) / 2, (high - low) / 2
        weights, biases, activations = [*weights, np.diag(reach)], [*biases, middle], [*activations, ""]
        low, high = middle - min(limit, 1) * reach, middle + min(limit, 1) * reach
    return PolicyNetwork(scaling, weights, biases, activations, np.stack([low, high]))
