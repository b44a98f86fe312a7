"""Rolling many possible futures forward through the equations, with the agent acting."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from whyrl.arrays import Array
from whyrl.influence.equations import Equations
from whyrl.influence.luck import Luck
from whyrl.influence.support import Support

Policy = Callable[[Array, Array], Array]
"""From states (n, variables), and a level (n,) from 0 to 1 for any chance in the choice, to actions."""

GOAL_SOURCES, CHOICE_SOURCE, VALUE_SOURCE = slice(-4, -2), -2, -1
_STRAGGLERS = 0.05  # Once no more than this share of the futures goes on, the value stands in for them.
_STRIDE = 16  # The goals do not feed back into the states, so they are evaluated this many steps at a time.


@dataclass(frozen=True, eq=False)
class Branches:
    """Branch `i` starts in `states[i]` at `steps[i]`, and holds `actions[i]` for `holds[i]` steps."""

    states: Array
    steps: Array
    actions: Array
    holds: Array

    def repeated(self, times: int) -> "Branches":
        return Branches(*(np.repeat(part, times, axis=0) for part in vars(self).values()))


@dataclass(frozen=True, eq=False)
class Futures:
    states: Array  # (steps + 1, n, variables)
    rewards: Array  # (steps, n); 0 from each future's length on
    lengths: Array  # (n,)
    terminated: Array  # (n,)
    unfinished: Array  # (n,): the episode goes on beyond the length
    lost: Array  # (n,): it was stopped because it left the states that the episodes cover


def roll(
    equations: Equations, support: Support, policy: Policy, branches: Branches, luck: Luck, left: Array, horizon: int
) -> Futures:
    """`left` (n,) is the number of steps until each branch's time limit."""
    frame, count = equations.frame, len(left)
    actions, holds = branches.actions, branches.holds
    horizon = min(horizon, int(left.max()))
    states = np.empty((horizon + 1, *branches.states.shape))
    taken = np.empty((horizon, *actions.shape), dtype=actions.dtype)
    rewards, lengths = np.zeros((horizon, count)), np.minimum(left, horizon)
    terminated, lost = np.zeros(count, dtype=bool), np.zeros(count, dtype=bool)
    states[0], done, shortest, longest = branches.states, 0, holds.min(), holds.max()
    choice = luck.levels(luck.fresh(1)[0], frame.standard(branches.states))[CHOICE_SOURCE]
    while done < lengths.max():
        start, done = done, min(done + _STRIDE, horizon)
        levels = luck.fresh(done - start)
        for now, level in enumerate(levels, start):
            taken[now] = policy(states[now], choice) if now >= shortest else actions
            if now < longest:
                taken[now, holds > now] = actions[holds > now]
            inputs = frame.inputs(states[now], taken[now])
            level[:] = luck.levels(level, inputs)
            states[now + 1] = frame.within_reach(equations.advance(states[now], inputs, level))
            choice = level[CHOICE_SOURCE]

        times = np.arange(start, done)[:, None]
        live, following = times < lengths, states[start + 1 : done + 1]
        gained, ended, strayed = np.zeros(live.shape), np.zeros_like(live), np.zeros_like(live)
        gained[live], ended[live] = equations.outcome(
            states[start:done][live],
            taken[start:done][live],
            following[live],
            (times + 1 == left)[live],
            levels[:, GOAL_SOURCES].transpose(1, 0, 2)[:, live],
        )
        watched = live & ~ended & (times + 1 < left) & ((times % 4 == 3) | (times < min(longest, 3)))
        strayed[watched] = support.novelty(following[watched]) > 1
        stops = np.flatnonzero((ended | strayed).any(axis=0))
        first = (ended | strayed).argmax(axis=0)[stops]
        lengths[stops], terminated[stops], lost[stops] = start + 1 + first, ended[first, stops], strayed[first, stops]
        rewards[start:done] = gained * (times < lengths)
        straggling = done > longest + 3 * _STRIDE and np.mean(lengths > done) <= _STRAGGLERS
        if straggling or (done > longest and _merged(states[done] / frame.deviation, left, lengths > done, luck)):
            lengths = np.minimum(lengths, done)
    return Futures(states[: done + 1], rewards[:done], lengths, terminated, (lengths < left) & ~terminated, lost)


def _merged(states: Array, left: Array, running: Array, luck: Luck) -> bool:
    """Whether all twins have come to the same state, so that the rest of their futures would cancel."""
    by_twin = np.c_[states, left, running].reshape(-1, luck.twin.max() + 1, states.shape[1] + 2)
    return bool(np.ptp(by_twin, axis=0).max() < 0.003)
