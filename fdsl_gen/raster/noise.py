"""Perlin's gradient noise in two dimensions."""

import numpy as np

from fdsl_gen.raster.curves import turn
from fdsl_gen.raster.jit import inner, kernel
from fdsl_gen.raster.random import bits32, subkey
from fdsl_gen.raster.simd import LANES, RAMP, greater, lesser, load, splat, store, where_less
from fdsl_gen.raster.wiggle import fade

DIRECTIONS = np.array([turn.__wrapped__(i / 1024) for i in range(1024)], np.complex64)  # type: ignore[attr-defined]


@inner
def gradient(key: int, column: int, row: int) -> complex:
    """The unit vector at a lattice point."""
    return DIRECTIONS[bits32(key, row << 16 | column) >> 22]


@kernel
def paint(cells: np.ndarray, octaves: int, keys: np.ndarray, out: np.ndarray) -> None:
    """Fill `out[i]` with noise of `cells[i]` cells across and down, stretched to run from 0 to 255."""
    size = out.shape[1]
    field = np.empty(size * size + LANES, np.float32)
    vectors = np.zeros((6, size + LANES), np.float32)
    starts, ends = np.empty(size + 1, np.int64), np.empty((2, LANES), np.float32)
    for i in range(len(out)):
        for octave in range(octaves):
            across, down = int(cells[i, 0]) << octave, int(cells[i, 1]) << octave
            if octave == 0 or 2 * max(across, down) <= size:
                _add_octave(subkey(keys[i], octave), across, down, 0.5**octave, size, starts, vectors, field, ends)
        low, high = ends[0].min(), ends[1].max()
        _stretch(field, low, np.float32(255) / max(high - low, np.float32(1e-9)), out[i].ravel())


@inner
def _add_octave(
    key: int,
    across: int,
    down: int,
    amplitude: float,
    size: int,
    starts: np.ndarray,
    vectors: np.ndarray,
    field: np.ndarray,
    ends: np.ndarray,
) -> None:
    """Add one octave to the field, or start it if the amplitude is 1. `ends` gets each lane's least and greatest.

    Within a row of cells the noise is separable: it is level(x) + rise(x) * dy from the lattice row above, faded
    into the same from the row below. So a row of pixels is four vectors times four scalars.
    """
    stride = vectors.shape[1]
    for x in range(size):
        cell = (2 * x + 1) * across // (2 * size)
        vectors[4, x] = (x + 0.5) * across / size - cell
        vectors[5, x] = fade(vectors[4, x])
        starts[cell + 1] = x + 1
    starts[0] = 0
    low, high, ready = splat(np.inf), splat(-np.inf), -1
    for y in range(size):
        row = (2 * y + 1) * down // (2 * size)
        while ready <= row:
            ready += 1
            _lattice_row(key, ready, across, starts, vectors)
        above, below = row % 2 * 2 * stride, (row + 1) % 2 * 2 * stride
        dy = (y + 0.5) * down / size - row
        lower, upper = amplitude * fade(dy), amplitude * (1 - fade(dy))
        for start in range(0, size, LANES):
            x = min(start, size - LANES)  # the last lanes overlap the ones before
            value = load(vectors, above + x) * upper + load(vectors, above + stride + x) * (upper * dy)
            value = value + load(vectors, below + x) * lower + load(vectors, below + stride + x) * (lower * (dy - 1))
            if amplitude < 1:
                value = where_less(load(RAMP, 0), start - x, 0, value) + load(field, y * size + x)
            store(field, y * size + x, value)
            low, high = lesser(value, low), greater(value, high)
    store(ends, 0, low)
    store(ends, LANES, high)


@inner
def _lattice_row(key: int, row: int, across: int, starts: np.ndarray, vectors: np.ndarray) -> None:
    """Work out level(x) and rise(x) for one row of the lattice. Each cell overwrites what the last one overshot."""
    stride, right = vectors.shape[1], gradient(key, 0, row)
    for cell in range(across):
        left, right = right, gradient(key, cell + 1, row)
        for x in range(starts[cell], starts[cell + 1], LANES):
            dx, blend = load(vectors, 4 * stride + x), load(vectors, 5 * stride + x)
            level = dx * left.real
            store(vectors, row % 2 * 2 * stride + x, level + blend * ((dx - 1) * right.real - level))
            store(vectors, (row % 2 * 2 + 1) * stride + x, blend * (right.imag - left.imag) + left.imag)


@inner
def _stretch(field: np.ndarray, low: float, scale: float, out: np.ndarray) -> None:
    for start in range(0, len(out), LANES):
        at = min(start, len(out) - LANES)
        store(out, at, (load(field, at) - low) * scale + 0.5)
