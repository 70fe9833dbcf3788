"""Finds the part of each row that holds anything, so that later passes skip the black around a figure."""

import numpy as np

from fdsl_gen.raster.instructions import all_equal
from fdsl_gen.raster.jit import inner
from fdsl_gen.raster.simd import LANES

STEP = 32  # spans are multiples of this long where the row allows, which leaves a vectorised loop no remainder


@inner
def find_ends(grid: np.ndarray, ends: np.ndarray) -> None:
    """For each int32 row, a start and a stop outside which it is zero. An empty row starts after its stop."""
    height, width = grid.shape
    for y in range(height):
        start, stop = 0, width
        while start < width and all_equal(grid, y * width + min(start, width - LANES), 0):
            start += LANES
        while stop > start and all_equal(grid, y * width + max(stop - LANES, 0), 0):
            stop -= LANES
        ends[y, 0], ends[y, 1] = (start, stop) if start < stop else (2 * width, -width)


@inner
def span(ends: np.ndarray, y: int, reach: int, size: int) -> tuple[int, int]:
    """The pixels of image row y within `reach` of anything in a grid that has a margin of one pixel."""
    start, stop = size, 0
    for row in range(max(y + 1 - reach, 0), min(y + 2 + reach, len(ends))):
        start, stop = min(start, ends[row, 0] - 1 - reach), max(stop, ends[row, 1] - 1 + reach)
    length = min(-(-max(stop - start, 0) // STEP) * STEP, size)
    start = min(max(start, 0), size - length)
    return start, start + length


@inner
def fill(row: np.ndarray, value: int) -> None:
    """A plain loop, which compiles to `memset`; a slice assignment does not."""
    for x in range(len(row)):
        row[x] = value


@inner
def copy(source: np.ndarray, target: np.ndarray) -> None:
    """Fill `target` from the start of `source`, converting if their types differ."""
    for x in range(len(target)):
        target[x] = source[x]
