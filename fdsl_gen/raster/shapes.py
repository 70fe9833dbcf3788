"""A scene is a list of shapes from front to back, and a shape is a record of `SHAPE`.

In its own frame, where it runs from -1 to 1 along u and across v, a shape is

    |u| <= 1 + skew v    and    |v| <= 1 + taper u    and    u^2 + v^2 <= corner

so a `corner` of 1 gives an ellipse, and a large one a box, a triangle or a quadrilateral. `bend` moves v by bend u^2.
Its colour is that of its coat, times its shade.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from fdsl_gen.raster.coats import COAT
from fdsl_gen.raster.jit import inner

SHARP_CORNER = 16.0
_BATCH = 32  # scenes that are held at once
SHAPE = np.dtype(
    [
        ("centre", "c8"),  # lengths are shares of the side
        ("axis", "c8"),  # the unit vector along u
        ("length", "f4"),  # half of it
        ("width", "f4"),  # half of it
        ("corner", "f4"),
        ("taper", "f4"),
        ("skew", "f4"),
        ("bend", "f4"),
        ("rough", "f4"),  # how far the noise moves the edge
        ("soft", "f4"),  # the width of the edge's blur, beyond one pixel
        ("opacity", "f4"),
        ("light", "c8"),  # shade = 1 + light . (u, v) - rim (u^2 + v^2 - 1/2)
        ("rim", "f4"),
        ("phase", "f4"),  # of the waves
        ("owner", "f4"),  # its number in the mask
        ("coat", COAT),
    ],
    align=True,
)


@inner
def place(shape: Any, centre: complex, axis: complex, length: float, width: float) -> None:
    """Make a shape a flat, opaque ellipse that belongs to the ground. It keeps its coat."""
    shape.centre, shape.axis, shape.length, shape.width = centre, axis, length, width
    shape.corner = shape.opacity = 1
    shape.taper = shape.skew = shape.bend = shape.rough = shape.soft = shape.rim = shape.phase = shape.owner = 0
    shape.light = 0


def paint_scenes(
    compose: Callable[[slice], tuple[np.ndarray, np.ndarray]], out: np.ndarray, masks: np.ndarray | None = None
) -> None:
    """Fill images and masks. `compose(rows)` gives those rows' shapes in one array, and where each scene ends in it."""
    from fdsl_gen.raster.painter import paint

    masks = np.empty((0, 0, 0), np.uint8) if masks is None else masks
    for start in range(0, len(out), _BATCH):
        rows = slice(start, start + _BATCH)
        paint(*compose(rows), out[rows], masks[rows])
