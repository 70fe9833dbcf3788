"""Makes pictures smaller: each pixel becomes the mean of the area that it covers."""

import math

import numpy as np

from fdsl_gen.raster.blank import LEAST_DEVIATION, is_blank
from fdsl_gen.raster.jit import inner, kernel

FAINTEST = LEAST_DEVIATION + 0.5  # a deviation that rounding to whole greys can't make blank


@kernel
def reduce(drawings: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    """Reduce the grey square `drawings[i]` into `out[rows[i]]`.

    Averaging dims a few thin lines until they show nothing. Such a picture is brightened just enough, so an image is
    blank only if its drawing is.
    """
    side, size = drawings.shape[1], out.shape[1]
    columns, means = np.empty(side, np.int32), np.empty((size, size))
    before = np.zeros(side + 2, np.int64)
    whole, part = np.divmod(np.arange(size + 1) * side, size)  # each border between pixels, in the drawing
    for i in range(len(drawings)):
        drawing, image = drawings[i].reshape(side, side), out[rows[i]].ravel()
        for y in range(size):
            _sum_down(drawing, y, size, columns)
            _mean_across(columns, whole, part, before, 1 / side**2, means[y])
        _round(means.ravel(), 1.0, image)
        if is_blank(image) and not is_blank(drawing.ravel()):
            brighten(means.ravel(), image)


@kernel
def shrink(images: np.ndarray, out: np.ndarray) -> None:
    """Reduce (n, H, W, C) images into smaller ones with the same channels."""
    count, height, width, channels = images.shape
    columns, means = np.empty(width * channels, np.int32), np.empty(out.shape[2] * channels)
    before, scale = np.zeros(width + 2, np.int64), 1 / (height * width)
    whole, part = np.divmod(np.arange(out.shape[2] + 1) * width, out.shape[2])
    for i in range(count):
        for y in range(out.shape[1]):
            _sum_down(images[i].reshape(height, -1), y, out.shape[1], columns)
            for c in range(channels):
                _mean_across(columns[c::channels], whole, part, before, scale, means[c::channels])
            _round(means, 1.0, out[i, y].ravel())


@kernel
def brighten(greys: np.ndarray, out: np.ndarray) -> None:
    """Multiply faint greys until they are no longer blank."""
    _round(greys, FAINTEST / max(math.sqrt(greys.var()), 1e-9), out)


@inner
def _sum_down(drawing: np.ndarray, y: int, size: int, columns: np.ndarray) -> None:
    """Add up the rows under row y of the image. In units of 1 / size of a row, every overlap is a whole number."""
    top, bottom = y * len(drawing), (y + 1) * len(drawing)
    for x in range(len(columns)):
        columns[x] = 0
    for row in range(top // size, math.ceil(bottom / size)):
        pixels, overlap = drawing[row], np.uint16(min(bottom, (row + 1) * size) - max(top, row * size))
        for x in range(len(columns)):
            columns[x] += np.int32(overlap) * np.int32(pixels[x])


@inner
def _mean_across(
    columns: np.ndarray, whole: np.ndarray, part: np.ndarray, before: np.ndarray, scale: float, out: np.ndarray
) -> None:
    """A pixel's sum is the difference between the running sums at its two borders."""
    size, total, left = len(out), 0, 0
    for x in range(len(columns)):
        total += columns[x]
        before[x + 1] = total
    for x in range(size):
        at, share = np.uint64(whole[x + 1]), part[x + 1]
        right = before[at] * (size - share) + before[at + np.uint64(1)] * share
        out[x], left = (right - left) * scale, right


@inner
def _round(means: np.ndarray, gain: float, out: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] = np.int32(min(means[i] * gain + 0.5, 255.0))
