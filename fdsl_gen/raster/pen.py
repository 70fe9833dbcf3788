"""Antialiased lines of any width, with round caps and joins, drawn from each pixel's distance to them."""

import math
from typing import Any

import numpy as np

from fdsl_gen.raster.jit import inner, kernel
from fdsl_gen.raster.simd import LANES, RAMP, greater, lesser, load, sqrt, store

FAR = 1e9  # the squared distance of a pixel that no line comes near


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
    """Left, right, top and bottom of the pixels wholly within `reach` of the box of p and q, in whole lanes."""
    return (
        max(math.ceil(min(p.real, q.real) - reach), 0) & -LANES,
        min(math.floor(max(p.real, q.real) + reach), field.shape[2]),
        max(math.ceil(min(p.imag, q.imag) - reach), 0),
        min(math.floor(max(p.imag, q.imag) + reach), field.shape[1]),
    )


@inner
def approach(field: np.ndarray, p: complex, q: complex, reach: float, samples: Any) -> None:
    """Lower the field to the squared distance from segment pq, wherever that is within `reach`.

    Plane s of the field is measured at the point `samples[s]` of each pixel. Sixteen pixels are done at once.
    """
    _, height, width = field.shape
    left, right, top, bottom = window(field, p, q, reach + samples[-1].real)
    if top >= bottom:
        return
    dx, dy = np.float32(q.real - p.real), np.float32(q.imag - p.imag)
    inverse = np.float32(1) / max(dx * dx + dy * dy, np.float32(1e-12))
    for column in range(left, right, LANES):
        xs = load(RAMP, 0) + (column - p.real)
        for row in range(top, bottom):
            for s in range(len(samples)):
                x, y = xs + samples[s].real, np.float32(row - p.imag) + np.float32(samples[s].imag)
                along = lesser(greater(x * (dx * inverse) + y * (dy * inverse), 0), 1)
                x, away = x - along * dx, y - along * dy
                at = (s * height + row) * width + column
                store(field, at, lesser(x * x + away * away, load(field, at)))


@inner
def ink(squared_distance: Any, width: float, sample_size: float) -> Any:
    """The share of a sample that a line covers, for sixteen samples at these distances from its middle."""
    share = (width / 2 / sample_size + 0.5) - sqrt(squared_distance) * (1 / sample_size)
    return lesser(greater(share, 0), min(width / sample_size, 1.0))
