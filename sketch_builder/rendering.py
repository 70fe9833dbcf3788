"""Renders drawings in the look of Google's official bitmaps."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from fdsl_gen import Error, UsageError, option
from fdsl_gen.options import check_options
from fdsl_gen.raster.jit import kernel
from sketch_builder.drawings import STROKES, Drawings

FRAME = 304  # the image's side in the units of the strokes: 256, and 24 of margin on each side


@dataclass(frozen=True, kw_only=True)
class Look:
    size: int = option(32, "Side of an image in pixels.", 16, 1024)
    line_width: float = option(16.0, "Pen width, in 256ths of a drawing's side.", 1, 48)
    polarity: str = option("white-on-black", "Ink and paper.", choices=("white-on-black", "black-on-white"))
    renderer: str = option("numba", "'cairo' is slower, and equals Google's bitmaps.", choices=("numba", "cairo"))

    def __post_init__(self) -> None:
        check_options(self)

    def paint(self, drawings: Drawings, out: np.ndarray) -> np.ndarray:
        """Fill `out`, and return the positions of the images that got no ink."""
        if self.renderer == "cairo":
            lists = ([stroke.tolist() for stroke in drawing if stroke.size] for drawing in drawings)
            paint_with_cairo(lists, self.line_width, out)
        else:
            from fdsl_gen.raster import strokes

            strokes.paint(drawings.data, drawings.starts + STROKES, float(FRAME), self.line_width, out)
        blank = np.flatnonzero(_inkless(out.reshape(len(out), self.size**2)))
        if self.polarity == "black-on-white":
            np.invert(out, out)
        return blank


def render(
    drawings: Drawings | Iterable[Any],
    size: int = Look.size,
    *,
    line_width: float = Look.line_width,
    polarity: str = Look.polarity,
    renderer: str = Look.renderer,
) -> np.ndarray:
    """Drawings as uint8 (n, size, size, 1). A drawing that leaves no ink is reported with a warning.

    Besides what `read` returns, this takes lists: a drawing is a list of strokes [xs, ys] or [xs, ys, times]. Whole
    coordinates from 0 to 255 are drawn as they are; any other drawing is first simplified as Google's raw ones were.
    """
    look = Look(size=size, line_width=line_width, polarity=polarity, renderer=renderer)
    packed = drawings if isinstance(drawings, Drawings) else from_lists(drawings)
    out = np.empty((len(packed), look.size, look.size, 1), np.uint8)
    if len(blank := look.paint(packed, out)):
        warnings.warn(f"{len(blank):,} drawings rendered blank, the first at index {blank[0]:,}", stacklevel=2)
    return out


def from_lists(drawings: Iterable[Any]) -> Drawings:
    from sketch_builder.formats.packing import BadDrawing, from_json

    encode = msgspec.json.Encoder(enc_hook=lambda array: array.tolist()).encode
    try:
        texts = [encode(drawing) for drawing in drawings]
        return from_json(texts, np.zeros(len(texts), "<u8"), np.ones(len(texts), bool), frozenset())
    except (BadDrawing, TypeError, AttributeError) as error:
        which = f"drawing {error.args[0]:,}" if isinstance(error, BadDrawing) else "a drawing"
        raise UsageError(f"{which} is not {BadDrawing.expected}; to render one drawing, pass [drawing]") from None


@kernel
def _inkless(images: np.ndarray) -> np.ndarray:
    found = np.empty(len(images), np.bool_)
    for i in range(len(images)):
        found[i] = not images[i, images.shape[1] // 2 :].any() and not images[i].any()  # ink is likeliest mid-image
    return found


def import_cairo() -> Any:
    try:
        import cairocffi
    except OSError:
        raise Error(
            "cairo's system library is missing: install it (libcairo2 on Debian), or do without cairo"
        ) from None
    return cairocffi


def paint_with_cairo(drawings: Iterable[Any], line_width: float, out: np.ndarray) -> None:
    """The official recipe, step by step."""
    cairo, size = import_cairo(), out.shape[1]
    surface = cairo.ImageSurface(cairo.FORMAT_ARGB32, size, size)
    pixels = np.frombuffer(surface.get_data(), np.uint8).reshape(size, size, 4)
    context = cairo.Context(surface)
    context.set_antialias(cairo.ANTIALIAS_BEST)
    context.set_line_cap(cairo.LINE_CAP_ROUND)
    context.set_line_join(cairo.LINE_JOIN_ROUND)
    context.set_line_width(line_width)
    context.scale(size / FRAME, size / FRAME)
    context.translate((FRAME - 256) / 2, (FRAME - 256) / 2)
    for image, strokes in zip(out, drawings, strict=True):
        context.set_source_rgb(0, 0, 0)
        context.paint()
        context.set_source_rgb(1, 1, 1)
        dx, dy = ((256 - max((max(stroke[axis]) for stroke in strokes), default=0)) / 2 for axis in (0, 1))
        for xs, ys in strokes:
            context.move_to(xs[0] + dx, ys[0] + dy)
            for x, y in zip(xs, ys, strict=True):
                context.line_to(x + dx, y + dy)
            context.stroke()
        surface.flush()
        image[..., 0] = pixels[..., 1]
