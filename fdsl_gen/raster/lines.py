"""Antialiased hairlines that add up, in an int32 image of coverage that has a margin of one pixel all round."""

import math

import numpy as np

from fdsl_gen.raster.instructions import add_pair
from fdsl_gen.raster.jit import inner, kernel
from fdsl_gen.raster.simd import LANES, load, splat, store
from fdsl_gen.raster.spans import copy, fill, find_ends, span

_BATCH = 256
Plans = tuple[np.ndarray, np.ndarray]


@kernel
def new_sheet(size: int) -> tuple[np.ndarray, Plans]:
    """Empty coverage, and room to work in. Rows of an odd number of cache lines don't evict each other."""
    coverage = np.zeros((size + 2, ((size + 1) // LANES + 1 | 1) * LANES), np.int32)
    return coverage, (np.empty((3, _BATCH), np.int32), np.empty((3, _BATCH)))


@inner
def add_hairlines(coverage: np.ndarray, xs: np.ndarray, ys: np.ndarray, gap: int, full: int, plans: Plans) -> None:
    """Add a line from each point inside the image to the one `gap` places on. A pixel in a line's middle gains `full`.

    Each step along the longer axis shares its length between the two nearest pixels, as in Wu's method. The sums are
    whole numbers, so the order of the lines doesn't matter.
    """
    flat, stride = coverage.reshape(-1), coverage.shape[1]
    whole, real = plans
    for start in range(0, len(xs) - gap, _BATCH):
        count = min(_BATCH, len(xs) - gap - start)
        _plan(xs[start : start + count], ys[start:], xs[start + gap :], ys[start + gap :], full, whole, real)
        for i in range(count):
            first, steps = np.int64(whole[0, i]) + 1, np.int64(whole[1, i]) - whole[0, i]
            place, step, weight = int(real[0, i]), int(real[1, i]), int(real[2, i])
            if whole[2, i]:
                _add_steep(flat, place + (first * stride << 32), step + (stride << 32), steps, weight)
            else:
                _add_shallow(flat[first:], stride, place, step, steps, weight)


@inner
def _add_steep(flat: np.ndarray, place: int, step: int, steps: int, weight: int) -> None:
    """The two pixels of a step are neighbours in memory, so one addition serves both."""
    for _ in range(steps):
        second = (place & 0xFFFFFFFF) * weight >> 32
        add_pair(flat, place >> 32, (second << 32) + weight - second)
        place += step


@inner
def _add_shallow(flat: np.ndarray, stride: int, place: int, step: int, steps: int, weight: int) -> None:
    for x in range(steps):
        at, second = (place >> 32) * stride + x, (place & 0xFFFFFFFF) * weight >> 32
        flat[np.uint64(at)] += weight - second
        flat[np.uint64(at + stride)] += second
        place += step


@inner
def _plan(
    x0: np.ndarray, y0: np.ndarray, x1: np.ndarray, y1: np.ndarray, full: int, whole: np.ndarray, real: np.ndarray
) -> None:
    """Each line's ends along its longer axis, and where it starts and moves across it, with 32 bits of fraction.

    The division and the root are most of a short line's cost. Here they are taken for several lines at once.
    """
    firsts, lasts, steeps, places, steps, weights = whole[0], whole[1], whole[2], real[0], real[1], real[2]
    for i in range(len(x0)):
        px, py, qx, qy = x0[i], y0[i], x1[i], y1[i]
        steep = abs(qy - py) > abs(qx - px)
        a0, b0, a1, b1 = (py, px, qy, qx) if steep else (px, py, qx, qy)
        first, last = np.ceil(min(a0, a1) - 0.5), np.ceil(max(a0, a1) - 0.5)
        slope = (b1 - b0) / (a1 - a0) if first < last else 0.0
        firsts[i], lasts[i], steeps[i] = np.int32(first), np.int32(last), steep
        places[i], steps[i] = (b0 + (first + 0.5 - a0) * slope + 0.5) * 2.0**32, slope * 2.0**32
        weights[i] = full * math.sqrt(1 + slope * slope) + 0.5


@kernel
def develop(coverage: np.ndarray, greys: np.ndarray, out: np.ndarray) -> None:
    """Look each pixel's coverage up in `greys`, and clear it."""
    ends = np.empty((len(coverage), 2), np.int64)
    find_ends(coverage, ends)
    fill(out.ravel(), 0)
    for y in range(len(out)):
        start, stop = span(ends, y, 0, len(out))
        _look_up(coverage[y + 1][start + 1 : stop + 1], greys, out[y][start:])
    _clear(coverage, ends)


@kernel
def develop_wide(coverage: np.ndarray, width: float, greys: np.ndarray, out: np.ndarray) -> None:
    """The same for lines `width` pixels wide: a pixel takes the sum of a square of that side, over the side."""
    size, reach = len(out), math.ceil((width - 1) / 2)
    shares = np.minimum((width + 1) / 2 - np.abs(np.arange(-reach, reach + 1)), 1)
    down, across = shares.astype(np.float32), (shares / width).astype(np.float32)
    ends, total = np.empty((len(coverage), 2), np.int64), np.empty(size + LANES, np.int32)
    columns = np.zeros(size + 2 * reach + 2 * LANES, np.float32)  # the sums down; pixel x is at x + reach
    find_ends(coverage, ends)
    fill(out.ravel(), 0)
    for y in range(size):
        start, stop = span(ends, y, reach, size)
        for step in range(start, stop, LANES):
            x, lanes = min(step, stop - LANES), splat(0)
            for row in range(max(y - reach, 0), min(y + reach + 1, size)):
                lanes = lanes + load(coverage, (row + 1) * coverage.shape[1] + x + 1) * down[np.uint64(row - y + reach)]
            store(columns, x + reach, lanes)
        for x in range(start, stop, LANES):
            lanes = splat(0.5)
            for k in range(len(across)):
                lanes = lanes + load(columns, x + k) * across[k]
            store(total, x, lanes)
        _look_up(total[start:stop], greys, out[y][start:])
        fill(columns[start + reach : stop + reach], 0)
    _clear(coverage, ends)


@inner
def _look_up(coverage: np.ndarray, greys: np.ndarray, out: np.ndarray) -> None:
    """This overwrites `coverage`. Only the middle loop goes pixel by pixel."""
    for x in range(len(coverage)):
        coverage[x] = min(np.uint32(coverage[x]), np.uint32(len(greys) - 1))
    for x in range(len(coverage)):
        coverage[x] = greys[np.uint32(coverage[x])]
    copy(coverage, out[: len(coverage)])


@inner
def _clear(coverage: np.ndarray, ends: np.ndarray) -> None:
    for y in range(len(coverage)):
        fill(coverage[y][ends[y, 0] : max(ends[y, 1], 0)], 0)
