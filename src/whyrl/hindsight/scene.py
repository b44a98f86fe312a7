"""Grids and pictures as variables: the objects in them, where each is and how it looks, and the cells that change."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from whyrl.arrays import Array

ABSENT = 0
"""The look of an object that is not there."""


@dataclass(frozen=True)
class Thing:
    """Codes of which no frame has more than one, and that take each other's place."""

    name: str
    codes: tuple[int, ...]
    moves: bool


@dataclass(frozen=True, eq=False)
class Scene:
    """A grid has shape (frames, rows, columns), and holds a code for what each cell shows."""

    things: list[Thing]
    cells: list[int]  # those that change between codes which belong to no object
    kept: list[int]  # which of the raw variables ever vary
    names: list[str]
    backdrop: list[str]

    @classmethod
    def of(cls, grid: Array, first: Array, kinds: list[str] | None = None) -> Self:
        """`first` (frames,) marks each episode's first frame. `kinds` has a word for each code, to name objects by."""
        flat, width = grid.reshape(len(grid), -1), grid.shape[2]
        things: list[Thing] = []
        for codes in _groups(flat, first):
            present, cell = _locate(flat, codes)
            moves = bool((present[1:] & present[:-1] & (cell[1:] != cell[:-1]) & ~first[1:]).any())
            places = np.unique(cell[present])
            word = "at_{}_{}".format(*divmod(places[0], width)) if len(places) == 1 else str(len(things) + 1)
            name = f"{'mover' if moves else 'object'}_{kinds[codes[0]] if kinds else word}"
            clashes = sum(thing.name.startswith(name) for thing in things)
            things.append(Thing(name + f"_{clashes + 1}" * bool(clashes), codes, moves))
        ground = cls(things, [], [], [], [])._ground(flat, first)
        cells = np.flatnonzero(((ground[1:] != ground[:-1]) & ~first[1:, None]).any(axis=0)).tolist()
        names = [thing.name + part for thing in things for part in ("", "_row", "_column")]
        names += ["cell_{}_{}".format(*divmod(cell, width)) for cell in cells]
        values = cls(things, cells, list(range(len(names))), names, []).read(grid, first)
        kept = np.flatnonzero(np.ptp(values, axis=0)).tolist()
        backdrop = [thing.name + part for thing in things if not thing.moves for part in ("_row", "_column")]
        return cls(things, cells, kept, [names[index] for index in kept], backdrop)

    def read(self, grid: Array, first: Array) -> Array:
        """(frames, variables)."""
        flat, rows, columns = grid.reshape(len(grid), -1), np.arange(len(grid)), []
        movers = [code for thing in self.things if thing.moves for code in thing.codes]
        for thing in self.things:
            present, cell = _locate(flat, thing.codes)
            seen = _latest(present | first)
            look = np.where(present, (flat[rows, cell, None] == thing.codes).argmax(axis=1) + 1, ABSENT)
            # What a mover stands on has not changed.
            hidden = ~present & present[seen] & np.isin(flat[rows, cell[seen]], movers)
            places = np.where(present[seen], divmod(cell[seen], grid.shape[2]), -1)
            columns += [look[_latest(~hidden)], *places]
        if self.cells:
            columns += list(self._ground(flat[:, self.cells], first).T)
        return np.array(columns, dtype=float).reshape(-1, len(grid))[self.kept].T

    def _ground(self, flat: Array, first: Array) -> Array:
        """Each cell as it last was without an object on it, or else as it first will be."""
        bare = ~np.isin(flat, [code for thing in self.things for code in thing.codes])
        last = np.r_[first[1:], True]
        earlier, later = _latest(bare | first[:, None]), len(flat) - 1 - _latest((bare | last[:, None])[::-1])[::-1]
        cells = np.arange(flat.shape[1])
        source = np.where(bare[earlier, cells], earlier, later)
        return np.where(bare[source, cells], flat[source, cells], -1)


def _latest(flags: Array) -> Array:
    """Along the first axis, the last place up to each at which the flag is set."""
    places = np.arange(len(flags), dtype=np.int32).reshape(-1, *[1] * (flags.ndim - 1))
    return np.maximum.accumulate(np.where(flags, places, 0))


def _locate(flat: Array, codes: tuple[int, ...]) -> tuple[Array, Array]:
    found = np.isin(flat, codes)
    return np.asarray(found.any(axis=1)), found.argmax(axis=1)


def _groups(flat: Array, first: Array) -> list[tuple[int, ...]]:
    """Codes join when one gives way to the other, first within a cell and then anywhere, unless both are ever seen."""
    ordered = np.sort(flat, axis=1)
    single = np.setdiff1d(np.unique(ordered), ordered[:, 1:][ordered[:, 1:] == ordered[:, :-1]])
    present = np.zeros((int(flat.max()) + 1, len(flat)), dtype=bool)
    present[flat, np.arange(len(flat))[:, None]] = True
    frame, cell = np.nonzero((flat[1:] != flat[:-1]) & ~first[1:, None])
    within = np.unique(np.c_[flat[frame, cell], flat[frame + 1, cell]], axis=0).tolist()
    turns = (present[single, 1:] != present[single, :-1]) & ~first[1:]
    gone, come = ((turns & present[single][:, side])[:, turns.any(axis=0)] for side in (slice(-1), slice(1, None)))
    pairs = within + single[np.argwhere(gone.astype(np.float32) @ come.T.astype(np.float32))].tolist()
    groups = {code: (code,) for code in single.tolist()}
    for one, other in pairs:
        ours, theirs = groups.get(one), groups.get(other)
        if ours and theirs and not (present[list(ours)].any(axis=0) & present[list(theirs)].any(axis=0)).any():
            groups |= dict.fromkeys(ours + theirs, ours + theirs)
    return [_in_turn(codes, within) for codes in dict.fromkeys(groups.values())]


def _in_turn(codes: tuple[int, ...], changes: list[list[int]]) -> tuple[int, ...]:
    """Each code followed by one that it changes into, so that a turning object's looks go round in order."""
    order = [min(codes)]
    while rest := sorted(set(codes) - set(order)):
        order.append(next((code for code in rest if [order[-1], code] in changes), rest[0]))
    return tuple(order)
