"""The reward that the agent can still expect from a state, which ends a rollout that would run too long."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from whyrl.arrays import Array
from whyrl.episodes.transitions import Transitions
from whyrl.influence.frame import Frame
from whyrl.regression.networks import Networks, train

MEMBERS = 4
_TRACE = 0.985


@dataclass(frozen=True, eq=False)
class Value:
    """Several networks, each from its own resampling of the episodes, so that they differ where evidence is thin."""

    frame: Frame
    time_limit: int | None
    usual_length: float
    unit: float
    networks: Networks

    def __call__(self, states: Array, steps: Array) -> tuple[Array, Array]:
        """Each (MEMBERS, n): the value, and how far from it the returns usually fall."""
        inputs, basis = self._inputs(states, steps)
        outputs = self.networks(inputs[None])
        return self.unit * (outputs[:, :2] * basis).sum(axis=1), self.unit * _spread(outputs) * basis[0]

    def _inputs(self, states: Array, steps: Array) -> tuple[Array, Array]:
        """The value is a lump sum plus a rate times the time left, and nothing once the time is up."""
        left = np.ones(len(states)) if self.time_limit is None else 1 - steps / self.time_limit
        inputs = np.concatenate([self.frame.standard(states).clip(-6, 6), np.exp(-8 * left)[None]])
        return inputs.astype(np.float32), np.stack([left > 0, left], dtype=np.float32)

    @classmethod
    def of(
        cls, frame: Frame, steps: Transitions, time_limit: int | None, effort: int, rng: np.random.Generator
    ) -> Self:
        """TD(lambda) on the agent's own steps. A random step cuts the trace, so the value is the agent's alone."""
        episode = np.unique(steps.episode, return_inverse=True)[1]
        unit = float(np.abs(np.bincount(episode, steps.rewards)).mean() + steps.rewards.std() + 1e-12)
        start = Networks.initial(MEMBERS, [len(frame.variables) + 1, 40, 40, 3], rng)
        value = cls(frame, time_limit, len(steps) / (episode.max() + 1), unit, start)
        own = np.flatnonzero(~steps.explored) if not steps.explored.all() else np.arange(len(steps))
        carries = np.r_[steps.follows[1:] & np.isin(np.arange(1, len(steps)), own), False]
        weights = rng.exponential(size=(MEMBERS, episode.max() + 1)).astype(np.float32)[:, episode[own]]
        inputs, basis = value._inputs(steps.states[own], steps.step[own])
        rewards, steps_per_round = steps.rewards, effort * min(150, 50 + len(own) // 400)
        for round_ in range(6):
            if round_:
                onward = value(steps.next_states, steps.step + 1)[0] * ~steps.terminated
                targets = _returns(rewards + onward * (1 - _TRACE * carries), _TRACE * carries)
            else:  # The plain returns, random steps and all, are a start.
                targets = _returns(rewards[None], np.r_[steps.follows[1:], False].astype(float))
            wanted = (targets[:, own] / unit).astype(np.float32)

            def gradient(outputs: Array, rows: Array, wanted: Array = wanted) -> Array:
                errors = (outputs[:, :2] * basis[:, rows]).sum(axis=1) - wanted[:, rows]
                widen = 0.02 * np.maximum(1 - np.abs(errors) / _spread(outputs), -10)
                slopes = np.concatenate([errors[:, None] * basis[:, rows], widen[:, None]], axis=1)
                return weights[:, None, rows] * slopes

            networks = train(
                value.networks, inputs[None], gradient, steps_per_round, rng, rate=0.005 if round_ else 0.01
            )
            value = replace(value, networks=networks)
        return value


def _spread(outputs: Array) -> Array:
    return np.exp(np.clip(outputs[:, 2] - 2, -8, 3))


def _returns(gains: Array, carried: Array) -> Array:
    """Solves returns[t] = gains[t] + carried[t] * returns[t + 1], by doubling the span that each pass covers."""
    returns, carried, span = gains.copy(), carried.copy(), 1
    while span < len(carried) and carried.max() > 1e-6:
        returns[:, :-span] += carried[:-span] * returns[:, span:]
        carried[:-span] *= carried[span:].copy()
        carried[-span:] = 0
        span *= 2
    return returns
