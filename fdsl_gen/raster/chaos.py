"""The chaos game. A system is an array with one row (a, b, c, d, e, f, p) for each affine map."""

import numpy as np

from fdsl_gen.raster.jit import inner, kernel
from fdsl_gen.raster.random import bits32
from fdsl_gen.raster.simd import LANES, greater, lesser, load, splat, store, where_less

SETTLE = 32  # steps that an orbit takes to reach the attractor before it is drawn
_BATCH = 1024
_BAND_PIXELS = 32_768
_STRETCH = 64  # pixels; every band has at least as many


@kernel
def play(system: np.ndarray, key: int, padding: int, points: np.ndarray, stamps: np.ndarray) -> bool:
    """Play the game, and return whether it drew anything: not if it diverged or collapsed.

    `points` is float32 (2, n) scratch space, n a multiple of `LANES`. `stamps` is the int32 image with a margin of
    one pixel. Each pixel gets the number, from 1, of the last point in it. Each axis is scaled to the frame alone.
    """
    maps, ends = system.astype(np.float32), np.empty((5, LANES), np.float32)
    maps[:, 6] = np.cumsum(system[:, 6])
    _orbits(maps, key, np.empty(_BATCH, np.float32), points, ends)
    left, top = ends[0].min(), ends[2].min()
    width, height = ends[1].max() - left, ends[3].max() - top
    if not (np.isfinite(ends).all() and 1e-30 < width < 1e30 and 1e-30 < height < 1e30):
        return False
    room = np.float32(len(stamps) - 2 - 2 * padding) * np.float32(1 - 1e-6)
    _stamp(points, left, top, room / width, room / height, padding + 1, np.empty(_BATCH, np.uint32), stamps)
    return True


@inner
def choice(key: int, counter: int) -> np.float32:
    """The number in [0, 1) that picks a step's map."""
    return np.float32(np.int32(bits32(key, counter) >> 8)) * np.float32(2.0**-24)


@inner
def _orbits(maps: np.ndarray, key: int, choices: np.ndarray, points: np.ndarray, ends: np.ndarray) -> None:
    """One orbit waits on its own arithmetic, so sixteen run side by side, all from the origin."""
    count = points.shape[1]
    x = y = left = right = top = bottom = splat(0)
    for start in range(-_BATCH, count, _BATCH):
        for i in range(_BATCH):
            choices[i] = choice(key, start + i)
        for i in range(0, min(_BATCH, count - start) if start >= 0 else SETTLE * LANES, LANES):
            u = load(choices, i)
            a, b, c = splat(maps[-1, 0]), splat(maps[-1, 1]), splat(maps[-1, 2])
            d, e, f = splat(maps[-1, 3]), splat(maps[-1, 4]), splat(maps[-1, 5])
            for m in range(len(maps) - 2, -1, -1):
                p = splat(maps[m, 6])
                a, b = where_less(u, p, maps[m, 0], a), where_less(u, p, maps[m, 1], b)
                c, d = where_less(u, p, maps[m, 2], c), where_less(u, p, maps[m, 3], d)
                e, f = where_less(u, p, maps[m, 4], e), where_less(u, p, maps[m, 5], f)
            x, y = a * x + b * y + e, c * x + d * y + f
            if start >= 0:
                store(points, start + i, x)
                store(points, count + start + i, y)
                left, right, top, bottom = lesser(x, left), greater(x, right), lesser(y, top), greater(y, bottom)
        if start < 0:
            left, right, top, bottom = x, x, y, y
    for row, lanes in enumerate((left, right, top, bottom, x + y)):  # a NaN never leaves an orbit, so the last shows it
        store(ends, row * LANES, lanes)


@inner
def _stamp(
    points: np.ndarray,
    left: float,
    top: float,
    sx: float,
    sy: float,
    offset: int,
    places: np.ndarray,
    stamps: np.ndarray,
) -> None:
    flat, side = stamps.reshape(-1), np.int32(len(stamps))
    for i in range(len(flat)):
        flat[i] = 0
    for start in range(0, points.shape[1], _BATCH):
        xs, ys = points[0][start : start + _BATCH], points[1][start : start + _BATCH]
        for i in range(len(xs)):
            places[i] = (np.int32((ys[i] - top) * sy) + offset) * side + np.int32((xs[i] - left) * sx) + offset
        for i in range(len(xs)):
            flat[places[i]] = start + i + 1


@inner
def mask(key: int, point: int) -> np.uint32:
    """A point's nine bits, never all zero."""
    return np.uint32(np.uint32((bits32(key, point) >> 9) * np.uint32(511)) >> 23) + np.uint32(1)


@kernel
def paste(stamps: np.ndarray, keys: np.ndarray, flips: np.ndarray, grey: int, rows: np.ndarray, out: np.ndarray) -> int:
    """Paint `out[rows[i]]` with the masks of `keys[i]`, and return how many pixels lie under a patch.

    Bit 0 of a flip mirrors left to right, and bit 1 top to bottom. The work goes by bands that stay in the cache.
    """
    size = len(stamps) - 2
    height = min(_BAND_PIXELS // size, size)
    owners, plain, covered = np.empty((height, size), np.int32), np.empty((height, size), np.uint8), 0
    for top in range(0, size, height):
        count = min(height, size - top)
        covered += _cover(stamps[top:], owners[:count])
        for i in range(len(rows)):
            if i == 0 or keys[i] != keys[i - 1]:
                _masked(owners[:count].ravel(), keys[i], grey, plain[:count].ravel())
            start = size - top - count if flips[i] & 2 else top
            _flipped(plain[:count], flips[i], out[rows[i], start : start + count].reshape(count, size))
    return covered


@inner
def _cover(stamps: np.ndarray, owners: np.ndarray) -> int:
    """Note which point's 3x3 patch lies on top at each pixel, and return how many pixels have one.

    An owner is 16 times the point's number, plus the pixel's place in its patch. Only the last patch shows, so
    finding it once replaces pasting every point for every draw of masks.
    """
    covered = np.int32(0)
    for y in range(len(owners)):
        rows, line = (stamps[y], stamps[y + 1], stamps[y + 2]), owners[y]
        for x in range(len(line)):
            best = np.int32(0)
            for dy in range(3):
                for dx in range(3):
                    best = max(best, np.int32(rows[dy][x + dx] * 16 + (8 - 3 * dy - dx)))
            line[x] = best
            covered = np.int32(covered + (best > 15))
    return int(covered)


@inner
def _masked(owners: np.ndarray, key: int, grey: int, out: np.ndarray) -> None:
    """Hashing costs the most, so stretches that no patch touches skip it. The last one overlaps the one before."""
    for start in range(0, len(out), _STRETCH):
        at = min(start, len(out) - _STRETCH)
        source, target, any_owner = owners[at:], out[at:], np.int32(0)
        for i in range(_STRETCH):
            any_owner, target[i] = np.int32(any_owner | source[i]), 0
        if any_owner > 15:
            for i in range(_STRETCH):
                owner = np.uint32(source[i])
                lit = np.uint32(np.uint32(mask(key, owner >> 4)) >> np.uint32(owner & 15)) & np.uint32(owner > 15)
                target[i] = grey if lit else 0


@inner
def _flipped(image: np.ndarray, flip: int, out: np.ndarray) -> None:
    height, size = image.shape
    for y in range(height):
        source, target = image[height - 1 - y if flip & 2 else y], out[y]
        if flip & 1:
            for x in range(size):
                target[x] = source[np.uint64(size - 1 - x)]
        else:
            for x in range(size):
                target[x] = source[x]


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
