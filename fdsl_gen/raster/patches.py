"""Draws an orbit of the chaos game, each point as a 3x3 patch with a random mask.

Only the last patch at a pixel shows. Finding it once replaces pasting every point for every draw of masks.
Arithmetic is written with NumPy's functions where it must stay in 32 bits to fill the CPU's lanes.
"""

import numpy as np

from fdsl_gen.raster.jit import inner, kernel
from fdsl_gen.raster.random import bits32
from fdsl_gen.raster.spans import copy, fill, find_ends, span

_BATCH = 1024
_BAND_PIXELS = 16_384


@kernel
def stamp(points: np.ndarray, box: np.ndarray, padding: int, stamps: np.ndarray) -> None:
    """Give each pixel 16 times the number, from 1, of the last point in it, and 0 if there is none.

    `stamps` is the int32 image with a margin of one pixel. Each axis of the box is scaled to the frame on its own.
    """
    room = np.float32(len(stamps) - 2 - 2 * padding) * np.float32(1 - 1e-6)
    places, flat, side = np.empty(_BATCH, np.uint32), stamps.ravel(), np.int32(len(stamps))
    left, top, sx, sy, corner = box[0], box[1], room / box[2], room / box[3], np.int32((padding + 1) * (side + 1))
    fill(flat, 0)
    for start in range(0, points.shape[1], _BATCH):
        xs, ys = points[0][start : start + _BATCH], points[1][start : start + _BATCH]
        for i in range(len(xs)):
            column, row = np.int32((xs[i] - left) * sx), np.int32((ys[i] - top) * sy)
            places[i] = np.add(np.add(np.multiply(row, side), column), corner)
        for i in range(len(xs)):
            flat[places[i]] = 16 * (start + i + 1)


@inner
def mask(key: int, point: int) -> np.uint32:
    """A point's nine bits, never all zero."""
    high = np.right_shift(bits32(key, point), np.uint32(9))
    return np.add(np.right_shift(np.multiply(high, np.uint32(511)), np.uint32(23)), np.uint32(1))


@kernel
def paste(stamps: np.ndarray, keys: np.ndarray, flips: np.ndarray, grey: int, rows: np.ndarray, out: np.ndarray) -> int:
    """Paint `out[rows[i]]` with the masks of `keys[i]`, and return how many pixels lie under a patch.

    Bit 0 of a flip mirrors left to right, and bit 1 top to bottom. The work goes by bands that stay in the cache.
    """
    size = len(stamps) - 2
    height, covered = min(_BAND_PIXELS // size, size), 0
    ends, spans = np.empty((height + 2, 2), np.int64), np.empty((height, 2), np.int64)
    owners, lit = np.empty(height * size, np.int32), np.empty(height * size, np.uint8)  # the spans, end to end
    plain = np.empty((height, size), np.uint8)
    for top in range(0, size, height):
        band = plain[: size - top]
        count = _find_owners(stamps[top : top + len(band) + 2], ends, spans, owners)
        covered += _count_owned(owners[:count])
        fill(band.ravel(), 0)
        for i in range(len(rows)):
            if i == 0 or keys[i] != keys[i - 1]:
                _light(owners[:count], keys[i], grey, lit)
                _lay_out(lit, spans, band)
            first = size - top - len(band) if flips[i] & 2 else top
            _flip(band, flips[i], out[rows[i], first : first + len(band)].reshape(band.shape))
    return covered


@inner
def _find_owners(stamps: np.ndarray, ends: np.ndarray, spans: np.ndarray, owners: np.ndarray) -> int:
    """List the owners of the pixels in each row's span, and return how many those are.

    An owner is the stamp of the patch on top, plus the pixel's place in that patch. It is under 16 if there is none.
    """
    find_ends(stamps, ends)
    count = 0
    for y in range(len(stamps) - 2):
        start, stop = spans[y, 0], spans[y, 1] = span(ends, y, 1, stamps.shape[1] - 2)
        rows, line = (stamps[y][start:], stamps[y + 1][start:], stamps[y + 2][start:]), owners[count:]
        for x in range(stop - start):
            best = np.int32(0)
            for dy in range(3):
                for dx in range(3):
                    best = max(best, np.add(rows[dy][x + dx], np.int32(8 - 3 * dy - dx)))
            line[x] = best
        count += stop - start
    return count


@inner
def _count_owned(owners: np.ndarray) -> int:
    count = np.int32(0)
    for i in range(len(owners)):
        count = np.add(count, np.int32(owners[i] > 15))
    return int(count)


@inner
def _light(owners: np.ndarray, key: int, grey: int, out: np.ndarray) -> None:
    for i in range(len(owners)):
        owner = np.uint32(owners[i])
        point, place = np.right_shift(owner, np.uint32(4)), np.bitwise_and(owner, np.uint32(15))
        bit = np.bitwise_and(np.right_shift(mask(key, point), place), np.uint32(owner > 15))
        out[i] = np.multiply(bit, np.uint32(grey))


@inner
def _lay_out(pixels: np.ndarray, spans: np.ndarray, band: np.ndarray) -> None:
    at = 0
    for y in range(len(band)):
        copy(pixels[at:], band[y][spans[y, 0] : spans[y, 1]])
        at += spans[y, 1] - spans[y, 0]


@inner
def _flip(image: np.ndarray, flip: int, out: np.ndarray) -> None:
    height, size = image.shape
    for y in range(height):
        source, target = image[height - 1 - y if flip & 2 else y], out[y]
        if flip & 1:
            for x in range(size):
                target[x] = source[np.uint64(size - 1 - x)]
        else:
            copy(source, target)
