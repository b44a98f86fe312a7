"""A shaped reward: the rise of some potential of the state, plus the cost of the action.

Fitted in this form, the errors of consecutive steps cancel, where those of a general equation add up.
"""

from dataclasses import dataclass, replace

import numpy as np

from whyrl.arrays import Array
from whyrl.influence.frame import Frame
from whyrl.influence.mechanisms import draw, noise_table
from whyrl.regression.networks import Networks, train

_COST = 0.003  # The cost's unit beside the potential's, small so that the potential explains all that it can.


@dataclass(frozen=True, eq=False)
class Potential:
    before: Array  # the columns of the parents, before the step and after it
    after: Array
    acting: Array
    unit: float
    network: Networks  # from a state to its potential, and to the price of each action feature
    noise: Array  # (1, LEVELS)

    def typical(self, inputs: Array) -> Array:
        outputs = self.network(np.hstack([inputs[self.before], inputs[self.after]])[None])
        return self.unit * _rewards(outputs[0], _features(inputs[self.acting]))[None].astype(float)

    def sample(self, inputs: Array, levels: Array) -> Array:
        return self.typical(inputs) + draw(self.noise, levels)

    def counterfactual(self, inputs: Array, observed: Array, other: Array) -> Array:
        return observed + self.typical(other) - self.typical(inputs)


def _features(actions: Array) -> Array:
    return _COST * np.vstack([np.ones(actions.shape[1]), actions, np.abs(actions)]).astype(np.float32)


def _rewards(outputs: Array, features: Array) -> Array:
    count = features.shape[1]
    return outputs[0, count:] - outputs[0, :count] + (outputs[1:, :count] * features).sum(axis=0)


def fit_potential(
    frame: Frame,
    columns: list[int],
    training: tuple[Array, Array],
    held_out: tuple[Array, Array],
    rng: np.random.Generator,
) -> Potential:
    """`columns` are the parents in any of their forms. The rows are inputs (columns, n) and rewards (1, n)."""
    count, first_after = len(frame.variables), frame.acting[-1] + 1
    before = np.unique([c if c < count else (c - first_after) % count for c in columns if c not in frame.acting])
    acting = np.array([column for column in frame.acting if set(frame.acting) & set(columns)], dtype=int)
    inputs, rewards = training[0], training[1][0]
    steps = np.abs(inputs[before + first_after] - inputs[before]).mean()
    unit = float(np.abs(rewards - np.median(rewards)).mean() / (steps + 1e-12))
    features, wanted = _features(inputs[acting]), (rewards / unit).astype(np.float32)
    softness = np.float32((0.02 * steps) ** 2)

    def paired(batch: int) -> Array:
        rows = rng.integers(len(rewards), size=batch // 2)
        return np.r_[rows, rows + len(rewards)]

    def gradient(outputs: Array, both: Array) -> Array:
        rows = both[: len(both) // 2]
        errors = _rewards(outputs[0], features[:, rows]) - wanted[rows]
        pull = errors / np.sqrt(softness + errors**2)
        slopes = np.zeros_like(outputs)
        slopes[0, 0], slopes[0, 1:, : len(rows)] = np.r_[-pull, pull], pull * features[:, rows]
        return slopes

    states = np.hstack([inputs[before], inputs[before + first_after]])[None]
    start = Networks.initial(1, [len(before), 48, 48, 1 + len(features)], rng)
    network = train(
        start, states, gradient, min(3000, 500 + len(rewards) // 10), rng, rate=0.02, batch=384, pick=paired
    )
    bare = Potential(before, before + first_after, acting, unit, network, np.zeros(0))
    errors = held_out[1][0] - bare.typical(held_out[0])[0]
    # The largest errors come in pairs of opposite sign, as a future enters an odd state and leaves it.
    return replace(bare, noise=noise_table(errors.clip(*np.quantile(errors, [0.02, 0.98])))[None])
