"""The test for hidden state: if the variables held everything, the past could not predict an equation's error."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from whyrl.arrays import Array
from whyrl.episodes.transitions import Transitions
from whyrl.regression.polynomial import solve
from whyrl.regression.statistics import significance
from whyrl.regression.tree import grow_regressor

_LAGS = 10
_MOST_COLUMNS = 120


@dataclass(frozen=True, eq=False)
class History:
    """For each step: the last few actions, the episode's first, how many of each so far, and which were random."""

    columns: Array  # (columns, n)
    follows: Array

    @classmethod
    def of(cls, actions: Array, steps: Transitions, discrete: bool) -> Self:
        """`actions` (columns, n) are the actions as regression inputs. If `discrete`, rare changes count too."""
        rows = np.arange(len(steps))
        first = np.maximum.accumulate(np.where(steps.follows, 0, rows))
        signals = np.vstack([actions, steps.explored])
        signals -= signals.mean(axis=1, keepdims=True)
        counts = np.cumsum(signals, axis=1) - signals
        lags = range(1, max(1, min(_LAGS, _MOST_COLUMNS // len(signals))) + 1)
        lagged = [signals[:, np.maximum(rows - lag, 0)] * (rows - lag >= first) for lag in lags]
        # A switch may start a timer.
        changes = (steps.states != steps.next_states).T
        switches = changes[(changes.mean(axis=1) < 0.1) & changes.any(axis=1) & discrete][: _MOST_COLUMNS // _LAGS]
        lagged += [switches[:, np.maximum(rows - lag, 0)] * (rows - lag >= first) for lag in range(1, _LAGS + 1)]
        # If an action has one effect when it is random and another when it is chosen, the agent saw what we cannot.
        confounded = actions * steps.explored
        whole = [signals[:, first] * (rows > first), counts - counts[:, first]]
        return cls(np.vstack([*lagged, *whole, confounded]), steps.follows)

    def __getitem__(self, rows: Array) -> Self:
        return type(self)(self.columns[:, rows], (self.follows & np.roll(rows, 1))[rows])

    def explains(self, error: Array, inputs: Array | None = None) -> float:
        """The share of the error that the past predicts on unseen steps, on its own or jointly with `inputs`."""
        half = len(error) // 2
        if half < 25 or not error.std():
            return 0.0
        if len(error) > 1000 and np.mean(np.abs(error) > 0.1 * error.std()) > 0.2:  # Collisions would drown the rest.
            error = np.clip(error, *np.quantile(error, [0.01, 0.99]))
        previous = np.roll(error, 1) * self.follows
        # An error that reverses at the next step is a noisy sensor, not a hidden cause.
        basis = np.vstack([np.ones(len(error)), self.columns, previous * (np.cov(previous, error)[0, 1] > 0)])
        plain = (error[half:] - error[:half].mean()) ** 2
        trials = [(plain, solve(basis[:, :half], error[:half], np.ones(half)) @ basis[:, half:])]
        if inputs is not None:
            both, some = np.vstack([inputs, self.columns]), slice(0, half, half // 5000 + 1)
            trees = [grow_regressor(both[:, some], error[some], np.arange(n), 3) for n in (len(inputs), len(both))]
            now, ever = (tree.mean(tree.leaves(both[:, half:])) for tree in trees)
            trials.append((min(plain, (error[half:] - now) ** 2, key=np.mean), ever))
        gains = [_best_column_gains(basis[1:], error)]
        gains += [before - (error[half:] - predicted) ** 2 for before, predicted in trials]
        # With few steps a share can be large and yet unsure, and a missed sign costs more than a false one.
        shares = [(min(1.0, float(gain.mean() / error.var())), significance(gain)) for gain in gains]
        return max(share if sure > (1.5 if share > 0.25 else 3) else 0.0 for share, sure in shares)


def _best_column_gains(columns: Array, error: Array) -> Array:
    """What the one best column of each half gains on the other half. Few steps can bear no more than one."""
    columns, error = columns - columns.mean(axis=1, keepdims=True), error - error.mean()
    first, gains = np.arange(len(error)) < len(error) // 2, np.zeros(len(error))
    for chosen in (first, ~first):
        pulls, sizes = columns[:, chosen] @ error[chosen], (columns[:, chosen] ** 2).sum(axis=1) + 1e-9
        best = np.argmax(pulls**2 / sizes)
        gains[~chosen] = (error**2 - (error - columns[best] * pulls[best] / sizes[best]) ** 2)[~chosen]
    return gains
