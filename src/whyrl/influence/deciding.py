"""What decided an action: the nearest value of each variable at which the agent would have acted otherwise."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from whyrl.arrays import Array
from whyrl.influence.support import Support

_GRID = np.unique(np.r_[np.linspace(0, 1, 49)[1:], np.geomspace(1e-3, 0.05, 8)])
_BEYOND = np.array([1e-4, 0.002, 0.01, 0.03])  # Shares of the range over which a flip should last.


@dataclass(frozen=True, eq=False)
class Flip:
    variable: int
    value: float
    flips_at: float
    flips_to: Array
    plausible: bool  # whether the episodes hold states like the one with this value


def find_flips(
    act: Callable[[Array], Array], wanted: Callable[[Array], Array], state: Array, bounds: Array, support: Support
) -> list[Flip]:
    """Move each variable alone, within `bounds` (2, variables), until the agent's action is a `wanted` one.

    The most decisive comes first: the smallest move, in standard deviations, to a plausible state and a lasting flip.
    """
    frame = support.frame

    def moved(variables: Array, values: Array) -> Array:
        states = np.tile(state, (values.size, 1))
        states[np.arange(values.size), np.repeat(variables, values.shape[1])] = values.ravel()
        return states

    def flipped(variables: Array, values: Array) -> Array:
        values = np.where(frame.integer[variables, None], np.rint(values), values)
        return wanted(act(moved(variables, values))).reshape(values.shape)

    # One ray from the state to each end of each variable's range.
    side, variables = np.nonzero(np.stack([bounds[0] < state, bounds[1] > state]))
    if not len(variables):
        return []
    origins, ends = state[variables], bounds[side, variables]
    starts = np.clip(origins, *bounds[:, variables])
    rays = starts[:, None] + (ends - starts)[:, None] * np.r_[0, _GRID]
    hits = flipped(variables, rays[:, 1:])
    found = np.flatnonzero(hits.any(axis=1))
    if not len(found):
        return []
    first, variables, origins = hits.argmax(axis=1)[found], variables[found], origins[found]
    near, far = rays[found, first], rays[found, first + 1]
    for _ in range(4):
        points = np.linspace(near, far, 9, axis=1)
        first = np.c_[flipped(variables, points[:, 1:-1]), np.ones(len(found), dtype=bool)].argmax(axis=1)
        near, far = points[np.arange(len(found)), first], points[np.arange(len(found)), first + 1]
    far = np.where(frame.integer[variables], np.rint(far), far)

    there = moved(variables, far[:, None])
    onward = (np.sign(far - origins) * np.ptp(bounds, axis=0)[variables])[:, None] * _BEYOND
    brief = ~flipped(variables, far[:, None] + onward).all(axis=1) & ~frame.integer[variables]
    distance = np.abs(far - origins) / frame.deviation[variables]
    actions = act(there)
    nearest = {variables[ray]: ray for ray in np.argsort(-distance)}
    plausible = support.plausible(there)
    ranked = sorted(nearest.values(), key=lambda ray: (brief[ray], not plausible[ray], distance[ray]))
    return [Flip(int(variables[r]), float(origins[r]), float(far[r]), actions[r], bool(plausible[r])) for r in ranked]
