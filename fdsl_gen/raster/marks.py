"""One bit for each cell of a grid, so that a pass along a row visits only the cells that were written."""

import numpy as np

from fdsl_gen.raster.instructions import lowest_bit
from fdsl_gen.raster.jit import inner, kernel


@kernel
def new_marks(height: int, width: int) -> np.ndarray:
    return np.zeros((height, width // 64 + 1), np.int64)


@inner
def mark(marks: np.ndarray, y: int, x: int) -> None:
    marks[np.uint64(y), np.uint64(x >> 6)] |= 1 << (x & 63)


@inner
def mark_range(marks: np.ndarray, y: int, first: int, last: int) -> None:
    """Mark from `first` to `last`, both included."""
    word, bits = first >> 6, -1 << (first & 63)
    while word < last >> 6:
        marks[np.uint64(y), np.uint64(word)] |= bits
        word, bits = word + 1, -1
    marks[np.uint64(y), np.uint64(word)] |= bits & ~(-2 << (last & 63))


@inner
def take_first(word: int, bits: int) -> tuple[int, int]:
    """The leftmost cell that the bits of a row's word mark, and the bits that remain."""
    return 64 * word + lowest_bit(bits), bits & (bits - 1)
