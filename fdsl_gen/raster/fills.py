"""What a closed polygon covers, as differences along each row: a running sum from the left gives the answer."""

import math

import numpy as np

from fdsl_gen.raster.jit import inner


@inner
def add_area(steps: np.ndarray, p: complex, q: complex) -> None:
    """Add edge pq, which lies inside `steps`. Summed, the edges give each pixel's exact signed area."""
    if p.imag == q.imag:
        return
    sign = 1.0 if p.imag > q.imag else -1.0
    if p.imag > q.imag:
        p, q = q, p
    slope = (q.real - p.real) / (q.imag - p.imag)
    for row in range(int(p.imag), math.ceil(q.imag)):
        top, bottom = max(p.imag, row), min(q.imag, row + 1)
        enter, leave = p.real + (top - p.imag) * slope, p.real + (bottom - p.imag) * slope
        left, right = min(enter, leave), max(enter, leave)
        for column in range(int(left), int(right) + 1):
            start, end = max(left, column), min(right, column + 1)
            height = sign * (bottom - top) * ((end - start) / (right - left) if right > left else 1.0)
            beyond = height * ((start + end) / 2 - column)  # the part of this trapezoid that the pixel lacks
            steps[row, column] += height - beyond
            steps[row, column + 1] += beyond
