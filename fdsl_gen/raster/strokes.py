"""Draws sketches: strokes of a round pen, each composited over the earlier ones.

A sketch is a run of bytes: a 16-bit stroke count, then for each stroke a 16-bit n, n x-bytes and n y-bytes.
"""

import numpy as np

from fdsl_gen.raster import pen
from fdsl_gen.raster.jit import inner, kernel
from fdsl_gen.raster.simd import LANES, load, splat, store

_THIN = 3  # pixels; under this a line has detail within a pixel, and gets four samples


@kernel
def paint(data: np.ndarray, starts: np.ndarray, frame: float, width: float, out: np.ndarray) -> None:
    """Paint the sketches at `starts` white on black, centred in a square `frame` units wide. `width` is in units."""
    size = out.shape[1]
    scale = size / frame
    field = pen.new_field(4 if width * scale < _THIN else 1, size, size)
    dark = pen.new_field(1, size, size)  # the share of each pixel that no stroke has covered
    dark[:] = 1
    line = np.empty(field.shape[2], np.uint8)
    for i in range(len(out)):
        if len(field) == 4:
            _sketch(data[starts[i] :], frame, scale, width * scale, 4, field, dark)
        else:
            _sketch(data[starts[i] :], frame, scale, width * scale, 1, field, dark)
        _develop(dark, line, out[i].ravel())


@inner
def _count(data: np.ndarray, at: int) -> int:
    return np.int64(data[at]) | np.int64(data[at + 1]) << 8


@inner
def _sketch(
    data: np.ndarray, frame: float, scale: float, width: float, samples: int, field: np.ndarray, dark: np.ndarray
) -> None:
    right, bottom, at = 0, 0, 2
    for _ in range(_count(data, 0)):
        n = _count(data, at)
        for k in range(at + 2, at + 2 + n):
            right, bottom = max(right, np.int64(data[k])), max(bottom, np.int64(data[k + n]))
        at += 2 + 2 * n
    dx, dy, at = (frame - right) / 2, (frame - bottom) / 2, 2  # the least coordinates are ignored, as Google does
    sample_size = 1 / np.sqrt(samples)
    reach = (width + sample_size) / 2
    for _ in range(_count(data, 0)):
        n = _count(data, at)
        if n:
            p = low = high = complex((data[at + 2] + dx) * scale, (data[at + 2 + n] + dy) * scale)
            for k in range(at + 2 + (n > 1), at + 2 + n):
                q = complex((data[k] + dx) * scale, (data[k + n] + dy) * scale)
                if samples == 4:
                    pen.approach_quarters(field, p, q, reach)
                else:
                    pen.approach(field, p, q, reach)
                low = complex(min(low.real, q.real), min(low.imag, q.imag))
                high = complex(max(high.real, q.real), max(high.imag, q.imag))
                p = q
            _composite(field, low, high, reach, width, sample_size, samples, dark)
        at += 2 + 2 * n


@inner
def _composite(
    field: np.ndarray,
    low: complex,
    high: complex,
    reach: float,
    width: float,
    sample_size: float,
    planes: int,
    dark: np.ndarray,
) -> None:
    """Lay the stroke in the field over the picture, and clear the field."""
    _, height, stride = field.shape
    left, right, top, bottom = pen.window(field, low, high, reach + 0.75)
    for row in range(top, bottom):
        for at in range(row * stride + (left & -LANES), row * stride + right, LANES):
            ink = splat(0)
            for plane in range(planes):
                ink = ink + pen.ink(load(field, plane * height * stride + at), width, sample_size)
                store(field, plane * height * stride + at, splat(pen.FAR))
            store(dark, at, load(dark, at) * (1 - ink * (1 / planes)))


@inner
def _develop(dark: np.ndarray, line: np.ndarray, out: np.ndarray) -> None:
    _, size, stride = dark.shape
    for y in range(size):
        direct = y * size + stride <= len(out)  # the next row paints over what this one overshoots
        for x in range(0, stride, LANES):
            store(out if direct else line, y * size + x if direct else x, 255.5 - load(dark, y * stride + x) * 255)
            store(dark, y * stride + x, splat(1))
        if not direct:
            for x in range(size):
                out[y * size + x] = line[x]
