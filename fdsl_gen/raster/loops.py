"""Closed polylines of one grey, not antialiased, through whole pixels that may lie outside the square image.

Most segments are a few pixels long, and a loop over each one's pixels would end unpredictably. So a segment's pixels
are copied from a table into one list, which is then painted in one loop.
"""

import numpy as np

from fdsl_gen.raster.instructions import all_equal
from fdsl_gen.raster.jit import inner, kernel
from fdsl_gen.raster.simd import LANES, load, store

_SIDE = 2 * LANES + 1  # the table holds the segments that move at most `LANES` pixels each way
_MIDDLE = _SIDE * _SIDE // 2 * LANES
Pen = tuple[np.ndarray, np.ndarray, np.ndarray]


@inner
def _strides(dx: int, dy: int) -> tuple[int, int, int]:
    """A segment's pixels, without the last, which is the next one's first; and its step, with 32 bits of fraction."""
    steps = max(abs(dx), abs(dy), 1)
    scale = 2**32 / steps
    return steps, int(dx * scale), int(dy * scale)


@kernel
def new_pen(size: int, most_vertices: int) -> Pen:
    """The table of short segments' pixels as offsets in the image, and room to work in."""
    table = np.empty((_SIDE, _SIDE, LANES), np.float32)
    for row in range(_SIDE):
        for column in range(_SIDE):
            _, dx, dy = _strides(column - LANES, row - LANES)
            for k in range(LANES):
                table[row, column, k] = (k * dy + 2**31 >> 32) * size + (k * dx + 2**31 >> 32)
    return table, np.zeros((4, most_vertices + LANES), np.int32), np.empty((most_vertices + 1) * LANES, np.int32)


@inner
def paint_loop(image: np.ndarray, xs: np.ndarray, ys: np.ndarray, width: int, grey: int, pen: Pen) -> None:
    """The last vertex must repeat the first. A wide line is several, side by side across its longer axis."""
    table, segments, places = pen
    size, flat, count = len(image), image.reshape(-1), len(xs) - 1
    lengths, entries, starts, awkward = segments[0], segments[1], segments[2], segments[3]
    for offset in range(-(width // 2), width - width // 2):
        _sort_segments(xs, ys, np.int32(offset), np.int32(size), lengths, entries, starts, awkward)
        listed = 0
        for block in range(0, count, LANES):
            if not all_equal(lengths, block, 0):
                for i in range(np.uint64(block), np.uint64(min(block + LANES, count))):
                    store(places, listed, load(table, entries[i]) + starts[i])  # the next overwrites the excess
                    listed += lengths[i]
            if not all_equal(awkward, block, 0):
                for k in range(block, min(block + LANES, count)):
                    if awkward[k]:
                        _paint_clipped(flat, size, xs[k], ys[k], xs[k + 1] - xs[k], ys[k + 1] - ys[k], offset, grey)
        for k in range(listed):
            flat[np.uint32(places[k])] = grey


@inner
def _sort_segments(
    xs: np.ndarray,
    ys: np.ndarray,
    offset: np.int32,
    size: np.int32,
    lengths: np.ndarray,
    entries: np.ndarray,
    starts: np.ndarray,
    awkward: np.ndarray,
) -> None:
    """Short segments inside the image get a length. Others that may show are awkward. All stays in 32 bits."""
    zero, margin = np.int32(0), np.abs(offset)
    low, high = np.negative(margin), np.subtract(size, margin)
    for i in range(len(xs) - 1):
        x0, y0, x1, y1 = xs[i], ys[i], xs[i + 1], ys[i + 1]
        dx, dy = np.subtract(x1, x0), np.subtract(y1, y0)
        steps = max(np.abs(dx), np.abs(dy), np.int32(1))
        easy = (min(x0, x1, y0, y1) >= margin) & (max(x0, x1, y0, y1) < high) & (steps <= LANES)
        near = (min(max(x0, x1), max(y0, y1)) >= low) & (max(min(x0, x1), min(y0, y1)) < np.add(size, margin))
        entry = np.add(np.multiply(np.add(np.multiply(dy, np.int32(_SIDE)), dx), np.int32(LANES)), np.int32(_MIDDLE))
        aside = offset if np.abs(dy) > np.abs(dx) else np.multiply(offset, size)
        lengths[i], entries[i] = (steps, entry) if easy else (zero, zero)
        starts[i], awkward[i] = np.add(np.add(np.multiply(y0, size), x0), aside), near & (not easy)


@inner
def _paint_clipped(flat: np.ndarray, size: int, x0: int, y0: int, dx: int, dy: int, offset: int, grey: int) -> None:
    right, down = (offset, 0) if abs(dy) > abs(dx) else (0, offset)
    steps, step_x, step_y = _strides(dx, dy)
    x, y = (x0 + right << 32) + 2**31, (y0 + down << 32) + 2**31
    for _ in range(steps):
        if np.uint64(x >> 32) < np.uint64(size) and np.uint64(y >> 32) < np.uint64(size):
            flat[np.uint64((y >> 32) * size + (x >> 32))] = grey
        x, y = x + step_x, y + step_y
