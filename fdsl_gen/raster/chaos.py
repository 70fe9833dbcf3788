"""The chaos game. A system is an array with one row (a, b, c, d, e, f, p) for each affine map."""

from typing import Any

import numpy as np

from fdsl_gen.raster.jit import inner, kernel
from fdsl_gen.raster.random import bits32
from fdsl_gen.raster.simd import LANES, greater, lesser, load, pick, splat, store

SETTLE = 32  # steps that an orbit takes to reach the attractor before it is drawn
_BATCH = 1024
_FEW = 8  # maps that `pick` can choose from


@kernel
def play(system: np.ndarray, key: int, points: np.ndarray, box: np.ndarray) -> bool:
    """Play the game, and return whether there is anything to draw: not if it diverged or collapsed.

    `points` is float32 (2, n), n a multiple of `LANES`. The float32 `box` gets their left, top, width and height.
    """
    maps, ends = np.zeros((6, max(len(system), _FEW)), np.float32), np.empty((5, LANES), np.float32)
    for m in range(len(system)):
        for i in range(6):
            maps[i, m] = system[m, i]
    limits = np.cumsum(system[:, 6]).astype(np.float32)[:-1]
    _orbits(maps, limits, key, np.empty(_BATCH, np.float32), np.empty(_BATCH, np.int32), points, ends)
    box[0], box[1] = ends[0].min(), ends[2].min()
    box[2], box[3] = ends[1].max() - box[0], ends[3].max() - box[1]
    return np.isfinite(ends).all() and 1e-30 < box[2] < 1e30 and 1e-30 < box[3] < 1e30


@inner
def choice(key: int, counter: int) -> np.float32:
    """The number in [0, 1) that picks a step's map."""
    return np.float32(np.int32(bits32(key, counter) >> 8)) * np.float32(2.0**-24)


@inner
def _choose(limits: np.ndarray, key: int, start: int, choices: np.ndarray, which: np.ndarray) -> None:
    for i in range(_BATCH):
        choices[i], which[i] = choice(key, np.add(np.int32(start), np.int32(i))), 0
    for limit in limits:
        for i in range(_BATCH):
            which[i] += choices[i] >= limit


@inner
def _step(maps: np.ndarray, which: np.ndarray, at: int, x: Any, y: Any, spare: np.ndarray) -> tuple[Any, Any]:
    """Apply the maps that `which` numbers, from `at` on, to sixteen points."""
    if maps.shape[1] == _FEW:
        a, b, c = pick(maps, 0, which, at), pick(maps, _FEW, which, at), pick(maps, 2 * _FEW, which, at)
        d, e, f = pick(maps, 3 * _FEW, which, at), pick(maps, 4 * _FEW, which, at), pick(maps, 5 * _FEW, which, at)
    else:
        for i in range(6 * LANES):
            spare[i] = maps[i // LANES, which[at + i % LANES]]
        a, b, c = load(spare, 0), load(spare, LANES), load(spare, 2 * LANES)
        d, e, f = load(spare, 3 * LANES), load(spare, 4 * LANES), load(spare, 5 * LANES)
    return a * x + b * y + e, c * x + d * y + f


@inner
def _orbits(
    maps: np.ndarray,
    limits: np.ndarray,
    key: int,
    spare: np.ndarray,
    which: np.ndarray,
    points: np.ndarray,
    ends: np.ndarray,
) -> None:
    """One orbit waits on its own arithmetic, so sixteen run side by side, all from the origin."""
    count = points.shape[1]
    x = y = splat(0)
    _choose(limits, key, -_BATCH, spare, which)
    for i in range(0, SETTLE * LANES, LANES):
        x, y = _step(maps, which, i, x, y, spare)
    left, right, top, bottom = x, x, y, y
    for start in range(0, count, _BATCH):
        _choose(limits, key, start, spare, which)
        for i in range(0, min(_BATCH, count - start), LANES):
            x, y = _step(maps, which, i, x, y, spare)
            store(points, start + i, x)
            store(points, count + start + i, y)
            left, right, top, bottom = lesser(x, left), greater(x, right), lesser(y, top), greater(y, bottom)
        store(ends, 4 * LANES, x + y)
        if np.isnan(ends[4, 0]):  # a NaN never leaves an orbit, so the last point shows it
            break
    for row, lanes in enumerate((left, right, top, bottom)):
        store(ends, row * LANES, lanes)


@kernel
def single_orbit_fill(system: np.ndarray, choices: np.ndarray, size: int, padding: int) -> float:
    """The share of an image that one float64 orbit from the origin reaches, as the official search measures it."""
    limits, points = np.cumsum(system[:, 6]), np.empty((2, len(choices)))
    x = y = 0.0
    for i in range(len(choices)):
        m = 0
        for limit in limits[:-1]:
            m += choices[i] > limit
        x, y = x * system[m, 0] + y * system[m, 1] + system[m, 4], x * system[m, 2] + y * system[m, 3] + system[m, 5]
        points[0, i], points[1, i] = x, y
    left, top = points[0].min(), points[1].min()
    width, height = points[0].max() - left, points[1].max() - top
    if not (np.isfinite(x + y) and 0 < width < np.inf and 0 < height < np.inf):
        return 0.0
    image, room = np.zeros((size, size), np.uint8), size - 2 * padding
    for i in range(len(choices)):
        image[
            int((points[1, i] - top) / height * room + padding), int((points[0, i] - left) / width * room + padding)
        ] = 1
    return image.sum() / size**2
