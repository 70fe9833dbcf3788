"""Thin lines: antialiased ones that add up, and hard ones that paint over each other."""

import math

import numpy as np

from fdsl_gen.raster.jit import inner, kernel

FULL = 256  # the coverage that one line gives a pixel when it runs through its middle


@inner
def add_hairline(coverage: np.ndarray, p: complex, q: complex) -> None:
    """Add a line from inside the image to int32 `coverage`, which has a margin of one pixel all round.

    Each step along the longer axis shares its length between the two nearest pixels, as in Wu's method. The sums are
    whole numbers, so the order of the lines doesn't matter.
    """
    flat, stride = coverage.reshape(-1), coverage.shape[1]
    steep = abs(q.imag - p.imag) > abs(q.real - p.real)
    a0, b0, a1, b1 = (p.imag, p.real, q.imag, q.real) if steep else (p.real, p.imag, q.real, q.imag)
    along, aside = (stride, 1) if steep else (1, stride)
    first, last = math.ceil(min(a0, a1) - 0.5), math.ceil(max(a0, a1) - 0.5)
    if first == last:
        return
    slope = (b1 - b0) / (a1 - a0)
    weight = int(FULL * math.sqrt(1 + slope * slope) + 0.5)
    place, step = int((b0 + (first + 0.5 - a0) * slope + 0.5) * 2**32), int(slope * 2**32)
    for base in range((first + 1) * along, (last + 1) * along, along):
        at, second = base + (place >> 32) * aside, (place & 0xFFFFFFFF) * weight >> 32
        flat[np.uint64(at)] += weight - second
        flat[np.uint64(at + aside)] += second
        place += step


@kernel
def widen(coverage: np.ndarray, width: float) -> None:
    """Make hairlines `width` pixels wide: each pixel takes the sum of a square of that side, over the side."""
    side, reach = len(coverage), math.ceil((width - 1) / 2)
    shares = np.minimum((width + 1) / 2 - np.abs(np.arange(-reach, reach + 1)), 1)
    down, across = shares.astype(np.float32), (shares / width).astype(np.float32)
    recent = np.zeros((len(shares), side), np.float32)  # the last rows, widened along themselves
    row, total = np.zeros(side + 2 * reach, np.float32), np.empty(side, np.float32)
    for y in range(side + reach):
        newest = recent[y % len(recent)]
        newest[:] = 0
        if y < side:
            _convert(coverage[y], row[reach:])
            for k in range(len(shares)):
                _add_scaled(row[k:], across[k], newest)
        if y >= reach:
            total[:] = 0.5
            for k in range(len(shares)):
                _add_scaled(recent[(y - k) % len(recent)], down[k], total)
            _convert(total, coverage[y - reach])


@inner
def _convert(source: np.ndarray, target: np.ndarray) -> None:
    for x in range(len(source)):
        target[x] = source[x]


@inner
def _add_scaled(source: np.ndarray, factor: float, target: np.ndarray) -> None:
    for x in range(len(target)):
        target[x] += source[x] * factor


@inner
def develop(coverage: np.ndarray, greys: np.ndarray, out: np.ndarray) -> None:
    """Look each pixel's coverage up in `greys`, and clear it."""
    for y in range(len(out)):
        row, pixels = coverage[y + 1, 1:], out[y]
        for x in range(len(pixels)):
            pixels[x] = greys[np.uint32(min(row[x], len(greys) - 1))]
    flat = coverage.reshape(-1)
    for at in range(len(flat)):
        flat[at] = 0


@inner
def paint_loop(image: np.ndarray, xs: np.ndarray, ys: np.ndarray, width: int, grey: int) -> None:
    """Paint the closed polyline through these pixels, not antialiased. They may lie outside the square image."""
    size, flat = len(image), image.reshape(-1)
    x1, y1 = np.int64(xs[-1]), np.int64(ys[-1])
    for i in range(len(xs)):
        x0, y0, x1, y1 = x1, y1, np.int64(xs[i]), np.int64(ys[i])
        steep = abs(y1 - y0) > abs(x1 - x0)
        for offset in range(-(width // 2), width - width // 2):
            right, down = (offset, 0) if steep else (0, offset)
            _paint_line(flat, size, x0 + right, y0 + down, x1 + right, y1 + down, grey)


@inner
def _paint_line(flat: np.ndarray, size: int, x0: int, y0: int, x1: int, y1: int, grey: int) -> None:
    if ((x0 & x1) | (y0 & y1) | (size - 1 - min(x0, x1)) | (size - 1 - min(y0, y1))) < 0:
        return
    steps = max(abs(x1 - x0), abs(y1 - y0), 1)
    scale = 2**32 / steps
    x, y, dx, dy = (x0 << 32) + 2**31, (y0 << 32) + 2**31, int((x1 - x0) * scale), int((y1 - y0) * scale)
    inside = (x0 | x1 | y0 | y1 | (size - 1 - max(x0, x1, y0, y1))) >= 0
    for _ in range(steps):  # the last pixel is the next line's first
        if inside or (np.uint64(x >> 32) < np.uint64(size) and np.uint64(y >> 32) < np.uint64(size)):
            flat[np.uint64((y >> 32) * size + (x >> 32))] = grey
        x, y = x + dx, y + dy
