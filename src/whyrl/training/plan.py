"""What each action is worth on the way to the reward, from all the steps seen so far, failed episodes included.

Within a stage, each view is a small decision process of its own. They meet where the stage changes, so the way to each
milestone is learned in the view that suits it. An action's credit is its expected change in that worth, against the
best action's. It is never above 0, so no loop, wait or repeated milestone can collect any.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from whyrl.arrays import Array
from whyrl.regression.statistics import distinct
from whyrl.training.lens import Sighting

_MOST_SWEEPS = 200
_HOPE = 3.0  # a stage that was never explored may hold this many times the largest reward so far
_WASTED = 3  # steps, for which an action gets the lowest credit
_BENEFIT = 0.15
_STALE = 0.2
_MOST_STAGES = 300


@dataclass(frozen=True, eq=False)
class Plan:
    cells: Array  # rising
    worth: Array  # (cells + 1,); the last is for a cell that was never seen
    credit: Array  # (cells + 1, actions), from -1 to 0; NaN for an untried action, where there is a better way
    known: Array  # (cells + 1,): whether it was visited often enough to go by
    rewarded: bool  # false until some step has brought an unusual reward
    stages: int

    @classmethod
    def of(cls, seen: Sighting, actions: int, usual: float, gamma: float) -> Self | None:
        """None if the stages are so many that they are no milestones."""
        stage_numbers, stage = np.unique(seen.stages, return_inverse=True)
        if len(stage_numbers) > _MOST_STAGES:
            return None
        cells, cell = np.unique(seen.cells, return_inverse=True)
        stage, cell = stage.reshape(seen.stages.shape), cell.reshape(seen.cells.shape)
        stage_of = np.zeros(len(cells), dtype=int)
        stage_of[cell] = stage[:, None]
        # Rewards are counted from the usual one, so an episode's end saves its costs to come, or forfeits its pay.
        gains = seen.rewards - seen.terminated * usual * gamma / (1 - gamma)
        seen, gains, wages = _at_closing_time(seen, gains, stage[0], len(stage_numbers))
        paying = (gains > 0) | (wages > 0)[stage[0]]
        largest = max(gains.max(), wages.max() * (seen.step.max() + 1))
        novelty, along = _survey(stage, seen.step, paying)
        hope = (_HOPE * largest if largest > 0 else np.abs(gains).max() or 1) * novelty[stage_of]
        # A narrow view loses its bearings where the stage changes, and would take a step back for a short cut.
        backward = (stage[0] != stage[1]) & (along[stage[1]] <= along[stage[0]]) & (gains <= 0) & ~seen.passive
        seen = replace(seen, foreign=seen.foreign | (backward & (np.arange(len(seen.foreign)) > 0)[:, None]))
        known = np.bincount(cell[0].ravel(), minlength=len(cells) + 1) >= 1.5 * actions
        worth, values, idle = _solve(seen, stage, cell, stage_of, gains, wages, hope, known, actions, gamma)
        best = values.max(axis=1, keepdims=True, initial=-np.inf, where=~np.isnan(values))
        unit = _WASTED * np.maximum(np.abs(worth - idle), 0.02 * (1 - gamma) * np.abs(worth).max() + 1e-12)
        credit = np.clip((values - best) / unit[:, None], -1, 0)
        # Where no way to a reward is known, the least tried actions are the best.
        tried = np.bincount((cell[0] * actions + seen.actions).ravel(), minlength=credit.size).reshape(credit.shape)
        stale = _STALE * ((1 + tried.min(axis=1, keepdims=True)) / (1 + tried) - 1)
        credit = np.where((worth <= hope)[:, None], np.fmin(credit, stale), credit)
        rewarded = bool(gains.any() or wages.any())
        return cls(
            cells,
            np.r_[worth, -np.inf],
            np.vstack([credit, np.full(actions, np.nan)]),
            known,
            rewarded,
            len(stage_numbers),
        )

    def __call__(self, seen: Sighting) -> Array:
        """(steps, actions): each action's credit, in the view that finds the step's state worth most."""
        places = np.searchsorted(self.cells, seen.cells[0])
        places[self.cells[places.clip(max=len(self.cells) - 1)] != seen.cells[0]] = len(self.cells)
        return self.credit[_chosen(places, self.worth, self.known)]


def _chosen(cells: Array, worth: Array, known: Array) -> Array:
    """Of each state's cells (views, states), the one worth most. The first is favoured where it is `known`.

    A narrow view takes what it cannot see for luck, and may try again in vain. The whole view is not so fooled.
    """
    own = worth[cells]
    own[0] *= 1 + _BENEFIT * known[cells[0]] * np.sign(own[0])
    return cells[own.argmax(axis=0), np.arange(cells.shape[1])]


def _at_closing_time(seen: Sighting, gains: Array, stage: Array, stages: int) -> tuple[Sighting, Array, Array]:
    """Pay at the fixed end of an episode becomes each stage's wage per step.

    Counted as a chance per step, it would favour the stages that are entered late.
    """
    closing = seen.step == seen.step.max()
    if 2 * closing.sum() < (seen.step == 0).sum() or np.abs(gains[closing]).mean() <= 3 * np.abs(gains).mean():
        return seen, gains, np.zeros(stages)
    if not seen.passive[closing & (gains != 0)].all():  # It depends on where the agent is, which a stage does not say.
        return seen, gains, np.zeros(stages)
    wages = np.bincount(stage[closing], gains[closing], stages) / np.maximum(
        np.bincount(stage[closing], None, stages), 1
    )
    return replace(seen, terminated=seen.terminated & ~closing), gains * ~closing, wages / (seen.step.max() + 1)


def _distances(origins: Array, sources: Array, targets: Array, count: int) -> Array:
    """For each of `count` stages, the fewest changes from one of `origins`."""
    distance = np.full(count, count)
    distance[origins] = 0
    for _ in range(min(count, 64)):
        np.minimum.at(distance, targets, distance[sources] + 1)
    return distance


def _survey(stage: Array, step: Array, paid: Array) -> tuple[Array, Array]:
    """For each stage: its novelty, from 1 down, and how far along it is, toward the reward or else from the start."""
    count, episode = int(stage.max()) + 1, np.cumsum(step == 0)
    visits: Array = np.bincount(np.unique(episode * count + stage) % count, minlength=count)
    sources, targets = np.divmod(np.unique(stage[0] * count + stage[1]), count)
    along = depth = _distances(stage[0, step == 0], sources, targets, count)
    pays = np.bincount(stage[0, paid], minlength=count)
    known = (np.bincount(sources, depth[targets] > depth[sources], count) > 0) | (depth == 0) | (pays > 0)
    if paid.any():
        along = -_distances(np.flatnonzero(pays >= 0.25 * pays.max()), targets, sources, count)
        visits = visits + np.bincount(stage[0], minlength=count) / 30  # There is something to lose by now.
    # A stage that is known to pay or to lead further loses its novelty fast.
    return np.where(known, 0.2 / (1 + visits), 1 / np.sqrt(1 + visits)), along


def _solve(
    seen: Sighting,
    stage: Array,
    cell: Array,
    stage_of: Array,
    gains: Array,
    wages: Array,
    hope: Array,
    known: Array,
    actions: int,
    gamma: float,
) -> tuple[Array, Array, Array]:
    """Value iteration: the worth of each cell, of each action in it, and of letting one step go by there."""
    count = len(stage_of)
    # The end of an episode is one more cell, worth nothing. After it come the landings: the cells of all views at once.
    crossing = (stage[0] != stage[1]) & ~seen.terminated
    firsts, landing = distinct(cell[1][:, crossing].T)
    landings = cell[1][:, crossing][:, firsts]
    following = np.where(seen.terminated, count, cell[1])
    following[:, crossing] = count + 1 + landing
    size = count + 1 + len(firsts)
    # A view that is blind to a goal's place would take luck for a way to it, so there such a step can only do harm.
    following += size * seen.foreign
    gains = np.where(seen.foreign, np.minimum(gains, 0), gains)

    # What comes by itself is pooled over the stage, or the action that it happened to follow would get its credit.
    stages, passive = stage.max() + 1, seen.passive
    visits = np.maximum(np.bincount(stage[0], minlength=stages), 1)
    leaving = passive & (crossing | seen.terminated)
    staying = (1 - np.bincount(stage[0], leaving, stages) / visits)[stage_of, None]
    income = np.bincount(stage[0], gains[0] * passive, stages) + wages * visits

    pairs = (cell[0] * actions + seen.actions)[:, ~leaving]
    tried = np.bincount(pairs.ravel(), minlength=count * actions)
    earned = np.bincount(pairs.ravel(), (gains * ~passive)[:, ~leaving].ravel(), count * actions) / np.maximum(tried, 1)
    edges, times = np.unique(pairs * 2 * size + following[:, ~leaving], return_counts=True)
    pair, target = np.divmod(edges, 2 * size)
    foreign, target = np.flatnonzero(target >= size), target % size
    foreign_from = pair[foreign] // actions
    chance, untried = gamma * times / tried[pair], np.where(tried, 0, -np.inf).reshape(count, actions)
    source, exits = stage[0, leaving], following[0, leaving]

    worth = np.zeros(size)
    for _ in range(_MOST_SWEEPS):
        by_itself = ((income + gamma * np.bincount(source, worth[exits], stages)) / visits)[stage_of, None]
        onward = worth[target]
        onward[foreign] = np.minimum(onward[foreign], worth[foreign_from])
        values = (earned + np.bincount(pair, chance * onward, count * actions)).reshape(count, actions)
        values = staying * values + by_itself + untried
        best = np.maximum.reduce(list(values.T))
        best = np.where(np.isinf(best), by_itself[:, 0], best)
        best += np.maximum(hope - np.maximum(best, 0), 0)
        change = np.abs(best - worth[:count]).max()
        worth[:count] = best
        worth[count + 1 :] = worth[_chosen(landings, worth, known)]
        if change < 0.05 * (1 - gamma) * np.abs(best).max():
            break
    return best, np.where(np.isinf(values), np.nan, values), (gamma * staying * best[:, None] + by_itself)[:, 0]
