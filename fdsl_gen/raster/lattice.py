"""Where the tiles of a tiling lie: in columns, the odd ones mirrored and half a tile lower."""

import numpy as np

from fdsl_gen.raster.jit import inner

MARGIN = 3  # columns and rows of tiles beyond the frame that can reach into it


@inner
def place(point: complex, column: int, pitch: float, height: int) -> complex:
    odd = column & 1
    return complex(column * pitch + (1 - 2 * odd) * point.real, odd * height / 2 + point.imag)


@inner
def bounds(ring: np.ndarray) -> tuple[float, float]:
    """How far a tile reaches from its centre, across and down."""
    across = down = 0.0
    for point in ring:
        across, down = max(across, abs(point.real)), max(down, abs(point.imag))
    return across, down
