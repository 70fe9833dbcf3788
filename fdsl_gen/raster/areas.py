"""The exact area that a tile covers in each pixel, as differences along each row: a running sum gives the answer.

Every second column of tiles is cut by the rows of pixels in the same way, so the cutting is done once for them all.
"""

import math

import numpy as np

from fdsl_gen.raster.jit import inner
from fdsl_gen.raster.lattice import Lattice, place
from fdsl_gen.raster.marks import mark_range

# The rows of a table of pieces. Of the segment that a piece is part of: the x of its ends, and its height. Of the
# piece: its row, how far below the segment's top it enters and leaves that row, its signed height and its extent.
TOP_X, BOTTOM_X, RISE, ROW, ENTER, LEAVE, HEIGHT, LEFT, RIGHT, FIELDS = range(10)


@inner
def cut_into_rows(ring: np.ndarray, column: int, lattice: Lattice, top: int, pieces: np.ndarray) -> int:
    """List the pieces of a tile's ring in each row of pixels from `top` on, and return how many there are."""
    count, mirror = 0, 1 - 2 * (column & 1)
    for s in range(len(ring) - 1):
        p = complex(mirror * ring[s].real, place(ring[s], column, lattice).imag - top)
        q = complex(mirror * ring[s + 1].real, place(ring[s + 1], column, lattice).imag - top)
        sign, p, q = (1.0, q, p) if p.imag > q.imag else (-1.0, p, q)
        for row in range(int(p.imag), math.ceil(q.imag)):
            enter, leave = max(p.imag, row), min(q.imag, row + 1)
            pieces[TOP_X, count], pieces[BOTTOM_X, count], pieces[RISE, count] = p.real, q.real, q.imag - p.imag
            pieces[ENTER, count], pieces[LEAVE, count] = enter - p.imag, leave - p.imag
            pieces[ROW, count], pieces[HEIGHT, count] = row, sign * (leave - enter)
            count += 1
    return count


@inner
def add_areas(pieces: np.ndarray, count: int, centre: float, origin: int, steps: np.ndarray, marks: np.ndarray) -> None:
    """Add the pieces of the tile at x = `centre` to `steps`, which starts at x = `origin`."""
    top_xs, bottom_xs, rises = pieces[TOP_X], pieces[BOTTOM_X], pieces[RISE]
    enters, leaves, lefts, rights = pieces[ENTER], pieces[LEAVE], pieces[LEFT], pieces[RIGHT]
    for i in range(count):
        p, q = centre + top_xs[i] - origin, centre + bottom_xs[i] - origin
        slope = (q - p) / rises[i]
        enter, leave = (p + enters[i] * slope, p + leaves[i] * slope) if rises[i] else (p, q)
        lefts[i], rights[i] = min(enter, leave), max(enter, leave)
    for i in range(count):
        row, left, right, rise = int(pieces[ROW, i]), lefts[i], rights[i], pieces[HEIGHT, i]
        cells, column, last = steps[np.uint64(row)], int(left), int(right)
        mark_range(marks, row, column, last + 1)
        while column <= last:
            start, end = max(left, column), min(right, column + 1)
            height = rise * ((end - start) / (right - left) if right > left else 1.0)
            beyond = height * ((start + end) / 2 - column)  # the part of this trapezoid that the pixel lacks
            cells[np.uint64(column)] += height - beyond
            cells[np.uint64(column + 1)] += beyond
            column += 1
