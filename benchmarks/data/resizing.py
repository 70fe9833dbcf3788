"""Pillow's bilinear resize, to within one level, in a fraction of its time. With Pillow it outweighs decoding."""

import numpy as np

from fdsl_gen.raster.jit import kernel


@kernel
def _tents(length: int, scaled: int, side: int) -> tuple[np.ndarray, np.ndarray]:
    """For each of `side` new pixels, the first old pixel under its tent, and the weights from there on.

    They are the middle ones of `scaled` pixels, rounded as torchvision rounds, so that timm's transform agrees.
    """
    step = length / scaled
    margin = round((scaled - side) / 2) * step
    reach = max(step, 1.0)
    taps = min(int(np.ceil(2 * reach)), length)
    firsts, weights = np.empty(side, np.uint64), np.empty((side, taps), np.float32)
    for new in range(side):
        centre = margin + (new + 0.5) * step
        first = min(max(int(centre - reach + 0.5), 0), length - taps)
        total = 0.0
        for tap in range(taps):
            weights[new, tap] = max(1 - abs(first + tap + 0.5 - centre) / reach, 0.0)
            total += weights[new, tap]
        for tap in range(taps):
            weights[new, tap] /= total
        firsts[new] = first
    return firsts, weights


@kernel
def square(image: np.ndarray, side: int, keep_aspect: bool) -> np.ndarray:
    """An RGB image as (side, side, 3): squashed, or with `keep_aspect` its central square."""
    height, width, _ = image.shape
    short = min(height, width)
    tops, downward = _tents(height, side * height // short if keep_aspect else side, side)
    lefts, across = _tents(width, side * width // short if keep_aspect else side, side)
    rows, line = image.reshape(height, width * 3), np.empty(width * 3, np.float32)
    out = np.empty((side, side, 3), np.uint8)
    for y in range(side):
        # Rows are blended first: that runs along memory, and so is vectorised. It leaves one line to shrink.
        line[:] = 0
        for tap in range(downward.shape[1]):
            row, weight = rows[tops[y] + np.uint64(tap)], downward[y, tap]
            for i in range(width * 3):
                line[i] += weight * np.float32(row[i])
        for x in range(side):
            red = green = blue = np.float32(0.5)
            at = lefts[x] * np.uint64(3)  # unsigned, so that no index is checked for wrapping round
            for tap in range(across.shape[1]):
                weight = across[x, tap]
                red += weight * line[at]
                green += weight * line[at + np.uint64(1)]
                blue += weight * line[at + np.uint64(2)]
                at += np.uint64(3)
            out[y, x, 0], out[y, x, 1], out[y, x, 2] = np.int32(red), np.int32(green), np.int32(blue)
    return out
