"""The 64 x 64 picture of Lights."""

from collections.abc import Iterable, Sequence

import numpy as np

from whyrl.arrays import Array

SHAPE = (64, 64, 3)
_TILE = 8
_COLOURS = np.array([[60, 220, 80], [240, 60, 60], [250, 220, 50]])
_FLOOR, _WALL, _AGENT = (20, 20, 28), (105, 105, 115), (90, 170, 255)
_DOWN, _ACROSS = np.mgrid[:_TILE, :_TILE] - (_TILE - 1) / 2
_DISC, _REACH = np.hypot(_DOWN, _ACROSS) < 3.3, np.maximum(abs(_DOWN), abs(_ACROSS))
_ARROW = (_REACH < 3) & (abs(_DOWN) <= (3.5 - _ACROSS) / 2)

Placed = Iterable[tuple[tuple[int, int], int]]


def draw(agent: Sequence[int], buttons: Placed, lights: Placed) -> Array:
    """`agent` is its x, y and heading. Each button and light comes with its cell and its state."""
    picture = np.empty(SHAPE, dtype=np.uint8)
    picture[:] = _WALL
    picture[_TILE:-_TILE, _TILE:-_TILE] = _FLOOR

    def tile(x: int, y: int) -> Array:
        return picture[y * _TILE : (y + 1) * _TILE, x * _TILE : (x + 1) * _TILE]

    for colour, (cell, state) in zip(_COLOURS, buttons, strict=True):
        tile(*cell)[(_REACH < 3) & ((_REACH > 2) | (state == 2))] = colour if state else colour // 3
    for colour, (cell, state) in zip(_COLOURS, lights, strict=True):
        tile(*cell)[_DISC] = colour if state else colour // 4
    tile(*agent[:2])[np.rot90(_ARROW, -agent[2])] = _AGENT
    return picture
