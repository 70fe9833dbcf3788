"""Diamond-square noise, from "Computer Rendering of Stochastic Models"."""

from typing import Any

import numpy as np

from fdsl_gen.raster.jit import inner, kernel
from fdsl_gen.raster.random import bits32, subkey
from fdsl_gen.raster.simd import LANES, load, store, store_alternating

DECK = 1024  # random moves, of which each sixteen points take sixteen neighbours from a random place


@kernel
def diamond_square(key: int, roughness: float, size: int) -> np.ndarray:
    """A float32 field whose first `size` rows and columns are noise. Each halving moves points `roughness` as far.

    The field is a window on an endless one. Each halving drops the points that lack a neighbour, so no border needs a
    rule of its own: n points a side become 2n - 3. Rows have room to spare, so that the last lanes can overshoot.
    """
    moves = np.empty(DECK + LANES, np.float32)
    for i in range(len(moves)):
        moves[i] = np.float32(np.int32(bits32(key, i))) * np.float32(2.0**-31)
    sides = [size]
    while sides[-1] > 4:
        sides.append(sides[-1] // 2 + 2)
    field, amplitude = np.empty((4, 4 + 2 * LANES), np.float32), 1.0
    for y in range(4):
        store(field, y * field.shape[1], load(moves, y * LANES))
    for level in range(1, len(sides)):
        side, amplitude = sides[-level], amplitude * roughness
        finer, centres = np.empty((2 * side - 3, 2 * side + 2 * LANES), np.float32), np.zeros_like(field[:2])
        _halve(field, side - 1, moves, subkey(key, level), amplitude, centres, finer)
        field = finer
    return field


@inner
def _moved(total: Any, moves: np.ndarray, bits: int, amplitude: float) -> Any:
    return total * 0.25 + load(moves, bits & DECK - 1) * amplitude


@inner
def _halve(
    corners: np.ndarray, cells: int, moves: np.ndarray, key: int, amplitude: float, centres: np.ndarray, out: np.ndarray
) -> None:
    """Each square's centre, then the middle of each edge, is the mean of its four neighbours, moved at random."""
    stride, wide = corners.shape[1], out.shape[1]
    for y in range(cells):
        above, below, row, before = y * stride, (y + 1) * stride, y % 2 * stride, (y + 1) % 2 * stride
        for x in range(0, cells, LANES):
            total = load(corners, above + x) + load(corners, above + x + 1)
            total = total + load(corners, below + x) + load(corners, below + x + 1)
            store(centres, row + x, _moved(total, moves, subkey(key, above + x), amplitude))
        for x in range(0, cells, LANES):
            centre, corner, bits = load(centres, row + x), load(corners, above + x + 1), subkey(key, above + x)
            total = centre + corner + load(centres, row + x + 1) + load(corners, below + x + 1)
            store_alternating(out, 2 * y * wide + 2 * x, centre, _moved(total, moves, bits >> 16, amplitude))
            if y:
                total = centre + corner + load(centres, before + x) + load(corners, above + x)
                store_alternating(out, (2 * y - 1) * wide + 2 * x, _moved(total, moves, bits >> 32, amplitude), corner)
