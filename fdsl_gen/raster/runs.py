"""Which tile holds the centre of each pixel in one band of a tiling, as runs along the rows."""

import math

import numpy as np

from fdsl_gen.raster.jit import inner, kernel
from fdsl_gen.raster.lattice import Lattice, place, slot, visible_columns
from fdsl_gen.raster.marks import mark, new_marks, take_first
from fdsl_gen.raster.simd import BLOCK

RUN = BLOCK // 3  # pixels that one block copy paints
Tracer = tuple[np.ndarray, np.ndarray, np.ndarray]


@kernel
def new_tracer(height: int, size: int) -> Tracer:
    """Room for `find_runs` to work in."""
    breaks = new_marks(1, size)
    for x in range(0, size, RUN):
        mark(breaks, 0, x)
    return np.zeros((height, size), np.int32), new_marks(height, size), breaks


@kernel
def find_runs(ring: np.ndarray, lattice: Lattice, outline: float, tracer: Tracer) -> np.ndarray:
    """The band's runs in order, as (first pixel, slot). None is longer than `RUN`."""
    steps, marks, breaks = tracer
    crossings = _trace(ring, lattice, outline, steps, marks)
    runs = np.empty((crossings + lattice.height * (lattice.size // RUN + 1), 2), np.int32)
    count, last_slot = np.uint64(0), lattice.columns * lattice.rows - 1
    for y in range(lattice.height):
        total = 0
        for word in range(marks.shape[1]):
            bits, marks[y, word] = marks[y, word] | breaks[0, word], 0
            while bits:
                x, bits = take_first(word, bits)
                total += steps[y, np.uint64(x)]
                steps[y, np.uint64(x)] = 0
                # In a sliver where flattened edges cross, the sum is no tile's slot.
                runs[count, 0], runs[count, 1] = y * lattice.size + x, min(max(total, 0), last_slot)
                count += np.uint64(1)
    return runs[:count]


@inner
def _trace(ring: np.ndarray, lattice: Lattice, outline: float, steps: np.ndarray, marks: np.ndarray) -> int:
    """Add each tile's slot where a row enters it, and subtract it where the row leaves. Counts those crossings.

    Every second column crosses the same rows, so those columns are the innermost loop.
    """
    height, (first, stop) = lattice.height, visible_columns(ring, lattice, outline / 2 + 0.5)
    count = 0
    for leftmost in (first, first + 1):
        for s in range(len(ring) - 1):
            start, end = place(ring[s], leftmost, lattice).imag, place(ring[s + 1], leftmost, lattice).imag
            sign = 1 if (end < start) != (leftmost & 1) else -1
            for y in range(math.ceil(min(start, end) - 0.5), math.ceil(max(start, end) - 0.5)):
                band = math.floor((y + 0.5) * (1 / height))
                for column in range(leftmost, stop, 2):
                    p, q = place(ring[s], column, lattice).real, place(ring[s + 1], column, lattice).real
                    x = max(math.ceil(p + (y + 0.5 - start) * ((q - p) / (end - start)) - 0.5), 0)
                    if x < lattice.size:
                        steps[np.uint64(y - band * height), np.uint64(x)] += sign * slot(column, -band, lattice)
                        mark(marks, y - band * height, x)
                        count += 1
    return count
