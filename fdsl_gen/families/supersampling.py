"""For families made of marks one pixel wide: a small image is the published picture, reduced.

Drawn directly, the same marks would crowd a small frame into speckle or a solid blob.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from fdsl_gen.errors import UsageError
from fdsl_gen.formula import Formula
from fdsl_gen.options import option
from fdsl_gen.raster.reduction import reduce

LARGEST_DRAWING = 4096
_CANVAS_BYTES = 4 << 20


def supersample_option(published: int) -> Any:
    return option(None, f"Draw this many times larger, then reduce.  [default: {published} / size, at least 1]", 1, 64)


def settle_drawing(data: Any, published: int) -> int:
    """Fill in a formula's `supersample`, and return the side of its drawings."""
    Formula._default(data, "supersample", max(published / data.size, 1.0))
    side = round(data.size * data.supersample)
    if side > LARGEST_DRAWING:
        raise UsageError(f"size times supersample must be at most {LARGEST_DRAWING:,}, not {side:,}")
    if side == data.size and data.supersample > 1:
        raise UsageError(f"supersample {data.supersample} adds no pixel to {data.size} px: use 1, or a larger one")
    return side


def draw_reduced(
    draw: Callable[[Any, np.ndarray], None], side: int, out: np.ndarray, order: np.ndarray | None = None
) -> None:
    """Fill `out`, given that `draw(rows, canvas)` fills a canvas of `side` pixels with some of its rows.

    A few are drawn at a time, in `order` if that is given.
    """
    if side == out.shape[1]:
        return draw(slice(None), out)
    order = np.arange(len(out)) if order is None else order
    canvas = np.empty((min(max(_CANVAS_BYTES // side**2, 1), len(out)), side, side, 1), np.uint8)
    for start in range(0, len(out), len(canvas)):
        rows = order[start : start + len(canvas)]
        draw(rows, canvas[: len(rows)])
        reduce(canvas[: len(rows)], rows, out)
