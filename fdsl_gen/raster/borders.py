"""Blends the pixels where tiles meet, by exact area."""

import math

import numpy as np

from fdsl_gen.raster.fills import add_area
from fdsl_gen.raster.jit import inner, kernel
from fdsl_gen.raster.lattice import MARGIN, bounds, place

WHOLE = 4096  # a whole pixel's area, in the units that borders are blended in


@kernel
def border_shares(
    ring: np.ndarray, pitch: float, columns: int, rows: int, height: int, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """The band's border pixels as (byte position, end of its shares), and those shares as (slot, exact area)."""
    across, down = bounds(ring)
    steps = np.zeros((int(2 * down) + 4, int(2 * across) + 5))
    xs, areas = np.empty(steps.shape[1] + 1, np.int64), np.empty(steps.shape[1] + 1)
    found = np.empty((height * size, 4, 2), np.int32)  # even the smallest tiles meet at most four to a pixel
    counts, borders, count = np.zeros(height * size, np.uint8), np.empty(height * size + 1, np.int32), 0
    for column in range(-MARGIN, columns - MARGIN):
        if not -across < column * pitch < size + across:
            continue
        left, top = math.floor(column * pitch - across) - 1, math.floor((column & 1) * height / 2 - down) - 1
        for s in range(len(ring) - 1):
            p, q = place(ring[s], column, pitch, height), place(ring[s + 1], column, pitch, height)
            add_area(steps, p - complex(left, top), q - complex(left, top))
        for y in range(len(steps)):
            band = (top + y) // height
            for k in range(_partly_covered(steps, y, xs, areas)):
                pixel = np.uint64((top + y - band * height) * size + left + xs[k])
                if 0 <= left + xs[k] < size and counts[pixel] < 4:
                    found[pixel, counts[pixel], 0] = (column + MARGIN) * rows + MARGIN - band
                    found[pixel, counts[pixel], 1] = int(areas[k] * WHOLE + 0.5)
                    counts[pixel] += 1
                    borders[count] = pixel
                    count += counts[pixel] == 2
    return _by_count(borders[:count], counts, found)


@inner
def _partly_covered(steps: np.ndarray, y: int, xs: np.ndarray, areas: np.ndarray) -> int:
    """List the pixels of a row that are neither empty nor full, and clear it."""
    count, area = np.uint64(0), 0.0
    for x in range(steps.shape[1]):
        area += steps[y, x]
        steps[y, x] = 0
        xs[count], areas[count] = x, abs(area)
        count += np.uint64(abs(abs(area) - 0.5) < 0.5 - 0.5 / WHOLE)
    return np.int64(count)


@kernel
def _by_count(borders: np.ndarray, counts: np.ndarray, found: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pixels of two tiles come first, so that the CPU can predict the blending loop. Shares are made to add up."""
    pixels, shares = np.empty((len(borders), 2), np.int32), np.empty((4 * len(borders), 2), np.int32)
    n = end = 0
    for many in range(2, 5):
        for pixel in borders:
            if counts[pixel] == many:
                total = 0
                for k in range(many):
                    total += found[pixel, k, 1]
                for k in range(many):
                    shares[end + k, 0], shares[end + k, 1] = (
                        found[pixel, k, 0],
                        int(found[pixel, k, 1] * (WHOLE / total)),
                    )
                end += many
                pixels[n, 0], pixels[n, 1] = pixel * 3, end
                n += 1
    return pixels, shares


@inner
def blend_borders(pixels: np.ndarray, shares: np.ndarray, swatches: np.ndarray, canvas: np.ndarray) -> None:
    """Repaint each border pixel as the mean of its tiles by area. The three channels share one integer."""
    start = 0
    for n in range(len(pixels)):
        total = WHOLE // 2 * (1 + (1 << 20) + (1 << 40))
        for k in range(start, pixels[n, 1]):
            c = swatches[np.uint64(shares[np.uint64(k), 0]), 0]
            total += (c & 0xFF | (c & 0xFF00) << 12 | (c & 0xFF0000) << 24) * shares[np.uint64(k), 1]
        at, start = pixels[n, 0], pixels[n, 1]
        canvas[np.uint64(at)], canvas[np.uint64(at + 1)], canvas[np.uint64(at + 2)] = (
            total >> 12,
            total >> 32,
            total >> 52,
        )
