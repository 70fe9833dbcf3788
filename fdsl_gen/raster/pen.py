"""Antialiased lines of any width, with round caps and joins, drawn from each pixel's distance to them."""

import math
from typing import Any

import numpy as np

from fdsl_gen.raster.jit import inner, kernel
from fdsl_gen.raster.simd import LANES, RAMP, greater, lesser, load, load_quarters, nearer, sqrt, store, store_quarters

FAR = 1e9  # the squared distance of a pixel that no line comes near
_COLUMNS = RAMP % 4
_ACROSS = np.repeat(np.array([0.25, 0.75, 0.25, 0.75], np.float32), 4)
_DOWN = np.repeat(np.array([0.25, 0.25, 0.75, 0.75], np.float32), 4)


@kernel
def new_field(planes: int, height: int, width: int) -> np.ndarray:
    """Squared distances, all `FAR`, in rows that are whole numbers of lanes and start on cache lines."""
    shape = (planes, height, -(-width // LANES) * LANES)
    count = shape[0] * shape[1] * shape[2]
    spare = np.full(count + LANES, FAR, np.float32)
    skip = -(np.int64(spare.ctypes.data) // 4) % LANES
    return spare[skip : skip + count].reshape(shape)


@inner
def window(field: np.ndarray, p: complex, q: complex, reach: float) -> tuple[int, int, int, int]:
    """Left, right, top and bottom of the pixels wholly within `reach` of the box of p and q."""
    return (
        max(math.ceil(min(p.real, q.real) - reach), 0),
        min(math.floor(max(p.real, q.real) + reach), field.shape[2]),
        max(math.ceil(min(p.imag, q.imag) - reach), 0),
        min(math.floor(max(p.imag, q.imag) + reach), field.shape[1]),
    )


@inner
def _squared_distance(x: Any, y: Any, p: complex, q: complex) -> Any:
    """From segment pq to the points p + (x, y)."""
    dx, dy = np.float32(q.real - p.real), np.float32(q.imag - p.imag)
    inverse = np.float32(1) / max(dx * dx + dy * dy, np.float32(1e-12))
    along = lesser(greater(x * (dx * inverse) + y * (dy * inverse), 0), 1)
    x, away = x - along * dx, y - along * dy
    return x * x + away * away


@inner
def approach(field: np.ndarray, p: complex, q: complex, reach: float) -> None:
    """Lower a field of one plane to the squared distance from segment pq, at the pixels' centres within `reach`."""
    left, right, top, bottom = window(field, p, q, reach + 0.5)
    for column in range(left & -LANES, right, LANES):
        x = load(RAMP, 0) + (column - p.real) + 0.5
        for row in range(top, bottom):
            at, y = row * field.shape[2] + column, np.float32(row - p.imag) + np.float32(0.5)
            store(field, at, nearer(_squared_distance(x, y, p, q), load(field, at)))


@inner
def approach_quarters(field: np.ndarray, p: complex, q: complex, reach: float) -> None:
    """The same for four planes, each measured in one quarter of the pixel.

    Such lines are thin, so the lanes are the quarters of four pixels, and fewer of them fall beside the line. Rounding
    can leave a trace of ink exactly at `reach`, so the window grows a little, though not into a further block of lanes.
    """
    _, height, width = field.shape
    left, right, top, bottom = window(field, p, q, reach + 0.75)
    wide_left, wide_right, _, _ = window(field, p, q, reach + 0.76)
    for column in range(max(wide_left & -4, left & -LANES), min(wide_right, (right + LANES - 1) & -LANES), 4):
        x = load(_COLUMNS, 0) + column % LANES + ((column & -LANES) - p.real) + load(_ACROSS, 0)
        for row in range(top, bottom):
            at, y = row * width + column, load(_DOWN, 0) + (row - p.imag)
            nearest = nearer(_squared_distance(x, y, p, q), load_quarters(field, at, height * width))
            store_quarters(field, at, height * width, nearest)


@inner
def ink(squared_distance: Any, width: float, sample_size: float) -> Any:
    """The share of a sample that a line covers, for sixteen samples at these distances from its middle."""
    share = (width / 2 / sample_size + 0.5) - sqrt(squared_distance) * (1 / sample_size)
    return lesser(greater(share, 0), min(width / sample_size, 1.0))
