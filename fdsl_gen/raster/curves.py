"""Circles and Bezier curves. Points are complex numbers, x + iy, with y pointing down the image."""

import math

import numpy as np

from fdsl_gen.raster.jit import inner


@inner
def turn(turns: float) -> complex:
    """cos + i sin of an angle in whole turns, to 1e-12. The C library's versions differ by CPU in the last bit."""
    x = (turns - np.floor(turns + 0.5)) * (math.pi / 2)  # a quarter of the angle, where Taylor's series is short
    q = x * x
    sin = x * (
        1 + q * (-1 / 6 + q * (1 / 120 + q * (-1 / 5040 + q * (1 / 362880 + q * (-1 / 39916800 + q / 6227020800)))))
    )
    cos = math.sqrt(1 - sin * sin)
    cos, sin = cos * cos - sin * sin, 2 * cos * sin
    return complex(cos * cos - sin * sin, 2 * cos * sin)


@inner
def cubic(p0: complex, p1: complex, p2: complex, p3: complex, out: np.ndarray) -> None:
    """Fill `out` with points of a cubic Bezier curve at even steps of t, both ends included."""
    step = 1 / (len(out) - 1)
    for i in range(len(out)):
        t = i * step
        s = 1 - t
        a, b, c, d = s * s * s, 3 * s * s * t, 3 * s * t * t, t * t * t
        x = a * p0.real + b * p1.real + c * p2.real + d * p3.real
        out[i] = complex(x, a * p0.imag + b * p1.imag + c * p2.imag + d * p3.imag)
    out[-1] = p3


@inner
def _side(p: complex, q: complex, r: complex) -> float:
    return (q.real - p.real) * (r.imag - p.imag) - (q.imag - p.imag) * (r.real - p.real)


@inner
def _box(points: np.ndarray, first: int, last: int) -> tuple[float, float, float, float]:
    left = right = points[first].real
    top = bottom = points[first].imag
    for point in points[first + 1 : last + 1]:
        left, right = min(left, point.real), max(right, point.real)
        top, bottom = min(top, point.imag), max(bottom, point.imag)
    return left, right, top, bottom


@inner
def _runs_cross(ring: np.ndarray, first: int, second: int, run: int) -> bool:
    for i in range(first, first + run):
        for j in range(max(second, i + 2), min(second + run, i + len(ring) - 2)):  # neighbours share a corner
            p, q, r, s = ring[i], ring[i + 1], ring[j], ring[j + 1]
            if _side(p, q, r) * _side(p, q, s) < 0 and _side(r, s, p) * _side(r, s, q) < 0:
                return True
    return False


@inner
def crosses_itself(ring: np.ndarray, boxes: np.ndarray) -> bool:
    """Whether a closed polyline crosses itself between two of its runs.

    `boxes` is (runs, 4) scratch space, and the runs divide the segments evenly. Only runs whose boxes meet are
    compared segment by segment. A run must be too short to cross itself.
    """
    run = (len(ring) - 1) // len(boxes)
    for a in range(len(boxes)):
        left, right, top, bottom = _box(ring, a * run, a * run + run)
        boxes[a, 0], boxes[a, 1], boxes[a, 2], boxes[a, 3] = left, right, top, bottom
        for b in range(a):
            meet = (left < boxes[b, 1]) & (boxes[b, 0] < right) & (top < boxes[b, 3]) & (boxes[b, 2] < bottom)
            if meet and _runs_cross(ring, b * run, a * run, run):
                return True
    return False
