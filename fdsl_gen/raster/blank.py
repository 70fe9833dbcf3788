"""Finds images that show nothing."""

import numpy as np

from fdsl_gen.raster.jit import inner, kernel

LEAST_DEVIATION = 2  # of 255
_PIECE = 1024


@kernel
def blank_rows(images: np.ndarray) -> np.ndarray | None:
    """Positions of the images whose pixels have a standard deviation under `LEAST_DEVIATION`, if there are any."""
    rows = np.empty(len(images), np.int64)
    count = 0
    for i in range(len(images)):
        rows[count] = i
        count += is_blank(images[i].ravel())
    return rows[:count] if count else None


@inner
def is_blank(pixels: np.ndarray) -> bool:
    """A part's squared deviations never exceed the whole's, so most images are cleared after a piece or two."""
    seen = total = squares = 0
    for start in range(0, len(pixels), _PIECE):
        piece = pixels[start : start + _PIECE]
        piece_total = piece_squares = np.int32(0)
        for b in range(len(piece)):
            piece_total = np.int32(piece_total + piece[b])
            piece_squares = np.int32(piece_squares + np.int32(piece[b]) * np.int32(piece[b]))
        seen, total, squares = seen + len(piece), total + int(piece_total), squares + int(piece_squares)
        if squares - total * (total / seen) >= LEAST_DEVIATION**2 * len(pixels):
            return False
    return True
