"""Where the tiles of a tiling lie: in columns, the odd ones mirrored and half a tile lower."""

from typing import NamedTuple

import numpy as np

from fdsl_gen.raster.jit import inner

MARGIN = 3  # columns and rows of tiles beyond the frame that can reach into it


class Lattice(NamedTuple):
    """Lengths are in pixels. The counts include the margins."""

    size: int
    pitch: float
    height: int
    columns: int
    rows: int


@inner
def new_lattice(size: int, pitch: float, height: int) -> Lattice:
    return Lattice(size, pitch, height, int(size / pitch) + 2 * MARGIN + 1, -(-size // height) + 2 * MARGIN)


@inner
def slot(column: int, row: int, lattice: Lattice) -> int:
    """A tile's number. The tile below it has the next."""
    return (column + MARGIN) * lattice.rows + row + MARGIN


@inner
def place(point: complex, column: int, lattice: Lattice) -> complex:
    odd = column & 1
    return complex(column * lattice.pitch + (1 - 2 * odd) * point.real, odd * lattice.height / 2 + point.imag)


@inner
def bounds(ring: np.ndarray) -> tuple[float, float]:
    """How far a tile reaches from its centre, across and down."""
    across = down = 0.0
    for point in ring:
        across, down = max(across, abs(point.real)), max(down, abs(point.imag))
    return across, down


@inner
def visible_columns(ring: np.ndarray, lattice: Lattice, reach: float) -> tuple[int, int]:
    """The first column whose tiles come within `reach` of the frame, and the one after the last."""
    across, first, stop = bounds(ring)[0] + reach, -MARGIN, lattice.columns - MARGIN
    while first * lattice.pitch <= -across:
        first += 1
    while (stop - 1) * lattice.pitch >= lattice.size + across:
        stop -= 1
    return first, stop
