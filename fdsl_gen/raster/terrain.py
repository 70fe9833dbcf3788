"""Diamond-square noise, from "Computer Rendering of Stochastic Models"."""

import numpy as np

from fdsl_gen.raster.jit import inner, kernel
from fdsl_gen.raster.random import bits32, subkey

QUARTER = np.float32(0.25)


@inner
def displacement(key: int, counter: int, amplitude: float) -> float:
    """Uniform within `amplitude` of 0."""
    return np.float32(np.int32(bits32(key, counter))) * np.float32(amplitude * 2.0**-31)


@kernel
def diamond_square(key: int, roughness: float, size: int) -> np.ndarray:
    """A float32 field of at least `size` points a side. Each halving moves its new points `roughness` times as far.

    The field is a window on an endless one. Each halving drops the points that lack a neighbour, so no border needs a
    rule of its own: n points a side become 2n - 3.
    """
    sides = [size]
    while sides[-1] > 4:
        sides.append(sides[-1] // 2 + 2)
    field, amplitude = np.empty((4, 4), np.float32), 1.0
    for i in range(16):
        field[i // 4, i % 4] = displacement(key, i, amplitude)
    for level in range(1, len(sides)):
        side, amplitude = sides[-level], amplitude * roughness
        finer, centres = np.empty((2 * side - 2, 2 * side - 2), np.float32), np.empty((side - 1, side), np.float32)
        _halve(field, subkey(key, level), amplitude, centres, finer)
        field = finer
    return field


@inner
def _halve(corners: np.ndarray, key: int, amplitude: float, centres: np.ndarray, out: np.ndarray) -> None:
    """Each square's centre, then the middle of each edge, is the mean of its four neighbours, moved at random."""
    cells = len(centres)
    for y in range(cells):
        above, below, row = corners[y], corners[y + 1], centres[y]
        for x in range(cells):
            mean = (above[x] + above[x + 1] + below[x] + below[x + 1]) * QUARTER
            row[x] = mean + displacement(key, 3 * y * cells + x, amplitude)
        line = out[2 * y]
        for x in range(cells - 1):
            mean = (row[x] + row[x + 1] + above[x + 1] + below[x + 1]) * QUARTER
            line[2 * x], line[2 * x + 1] = row[x], mean + displacement(key, (3 * y + 1) * cells + x, amplitude)
        line[2 * cells - 2] = row[cells - 1]
        if y:
            line, before = out[2 * y - 1], centres[y - 1]
            for x in range(cells):
                mean = (before[x] + row[x] + above[x] + above[x + 1]) * QUARTER
                line[2 * x], line[2 * x + 1] = (
                    mean + displacement(key, (3 * y + 2) * cells + x, amplitude),
                    above[x + 1],
                )
