"""What each equation's held-out errors say: their size, their kind, and any sign of hidden state."""

from dataclasses import dataclass

import numpy as np

from whyrl.arrays import Array
from whyrl.episodes.data import REWARD, TERMINATED
from whyrl.episodes.transitions import Transitions
from whyrl.influence.equations import Equations
from whyrl.regression.polynomial import solve
from whyrl.regression.statistics import neighbour_agreement, significance
from whyrl.regression.tree import grow_regressor

_LAGS = 10
_NOTICEABLE = 0.03


@dataclass(frozen=True)
class Diagnosis:
    variable: str
    error: float  # the mean absolute error, in the variable's units
    relative_error: float  # that, over the error of guessing the usual change
    systematic: float  # the share of the error that is the equation's own mistake, and not chance
    hidden: float  # the share of the error that the episode's past explains, although the state should hold it all

    @property
    def noisy(self) -> bool:
        return self.relative_error > _NOTICEABLE and self.systematic < 0.5

    @property
    def suspect(self) -> bool:
        """A small mistake of the equation's own also repeats from step to step, and is no sign of hidden state."""
        return self.hidden > 0.1 and (self.systematic < 1 or self.relative_error > 0.15)

    @property
    def blind(self) -> bool:
        """Whether so much is hidden that a rollout through this equation cannot be believed."""
        return self.hidden * min(self.relative_error, 1) ** 2 > 0.15


def is_noisy(diagnoses: list[Diagnosis]) -> bool:
    """Whether chance, more than the equations' mistakes, is what makes the variables or rewards hard to predict."""
    return any(diagnosis.noisy for diagnosis in diagnoses if diagnosis.variable != TERMINATED)


def diagnose(equations: Equations, steps: Transitions) -> list[Diagnosis]:
    """One for each variable, then the reward and termination. `steps` holds unbroken runs of held-out steps."""
    frame, names = equations.frame, [*equations.frame.variables, REWARD, TERMINATED]
    inputs = frame.inputs(steps.states, steps.actions)
    seen = steps.states, steps.actions, steps.next_states, steps.timed_out
    rewards, ended = equations.outcome(*seen, ended=steps.terminated)[0], equations.outcome(*seen)[1]
    predicted = np.vstack([(equations.step(steps.states, steps.actions) - steps.states).T, rewards, ended])
    ended_in_time = steps.terminated | (ended & steps.timed_out)
    truths = np.vstack([(steps.next_states - steps.states).T, steps.rewards, ended_in_time])
    errors = truths - predicted
    usual = np.abs(truths - np.median(truths, axis=1, keepdims=True)).mean(axis=1)
    relative = np.abs(errors).mean(axis=1) / np.maximum(usual, 1e-6 * np.r_[frame.deviation, 1, 1])
    history = _history(inputs[frame.acting], steps)
    found = []
    for name, error, ratio in zip(names, errors, relative, strict=True):
        systematic, hidden = 1.0, 0.0
        if ratio > _NOTICEABLE:
            # With too few errors to call them chance, calling them mistakes is the careful choice.
            agreement = neighbour_agreement(inputs, error[None])[0] if np.count_nonzero(error) >= 20 else 1.0
            systematic = float(np.clip(2.5 * agreement, 0.1, 1))
            hidden = _explained(error, history, steps.follows, inputs if name == REWARD else None)
        found.append(Diagnosis(name, float(np.abs(error).mean()), float(ratio), systematic, hidden))
    return found


def _history(actions: Array, steps: Transitions) -> Array:
    """(columns, n): the last few actions, the episode's first, how many of each so far, and which were random."""
    rows = np.arange(len(steps))
    first = np.maximum.accumulate(np.where(steps.follows, 0, rows))
    centred = actions - actions.mean(axis=1, keepdims=True)
    lagged = [centred[:, np.maximum(rows - lag, 0)] * (rows - lag >= first) for lag in range(1, _LAGS + 1)]
    counts = np.cumsum(centred, axis=1) - centred
    # If an action has one effect when it is random and another when it is chosen, the agent saw what we cannot.
    return np.vstack([*lagged, centred[:, first] * (rows > first), counts - counts[:, first], actions * steps.explored])


def _explained(error: Array, history: Array, follows: Array, inputs: Array | None) -> float:
    """The share of the error that the past predicts on unseen steps. With `inputs`, it may do so jointly with them."""
    half = len(error) // 2
    if half < 100:
        return 0.0
    tamed = np.clip(error, *np.quantile(error, [0.01, 0.99])) if np.mean(error != 0) > 0.2 else error
    previous = np.roll(tamed, 1) * follows
    # An error that reverses at the next step is a noisy sensor, not a hidden cause.
    basis = np.vstack([np.ones(len(error)), history, previous * (np.cov(previous, tamed)[0, 1] > 0)])
    plain = (tamed[half:] - tamed[:half].mean()) ** 2
    trials = [(plain, solve(basis[:, :half], tamed[:half], np.ones(half)) @ basis[:, half:])]
    if inputs is not None:
        both = np.vstack([inputs, history])
        trees = [grow_regressor(both[:, :half], tamed[:half], np.arange(n), 10) for n in (len(inputs), len(both))]
        now, ever = (tree.mean(tree.leaves(both[:, half:])) for tree in trees)
        trials.append((min(plain, (tamed[half:] - now) ** 2, key=np.mean), ever))
    gains = [before - (tamed[half:] - predicted) ** 2 for before, predicted in trials]
    return max(float(gain.mean() / plain.mean()) if significance(gain) > 3 else 0.0 for gain in gains)
