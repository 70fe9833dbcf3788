"""Reads an SVG file as one drawing: the outlines of the shapes that a viewer shows, as strokes."""

import io
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple
from xml.etree.ElementTree import ParseError, tostring

import numpy as np
import svgelements

from fdsl_gen import Error
from sketch_builder.drawings import Drawings
from sketch_builder.formats.packing import BadDrawing, from_points
from sketch_builder.formats.svg_outlines import outlines
from sketch_builder.formats.svg_tree import MOST_BYTES, Box, Refused, reduced

_LONGEST = 4096  # points; a longer stroke is cut in pieces, as simplifying one can take the square of its length
_SLACK = 16  # how far from the frame's edges simplifying may leave a QuickDraw drawing
_WHITE = 0xFFFFFF


class _Mark(NamedTuple):
    strokes: list[np.ndarray]  # of complex points, on the page
    colours: set[int]
    solid: bool  # whether it is filled, and all in one colour


def read(path: Path, file: BinaryIO) -> Drawings:
    if len(content := file.read(MOST_BYTES + 1)) > MOST_BYTES:
        raise Error(f"{path} is over {MOST_BYTES >> 20} MiB, the limit for one SVG drawing: simplify it")
    try:
        tree, page = reduced(content)
        document = svgelements.SVG.parse(io.BytesIO(tostring(tree)), reify=False, on_error="raise")
        shapes = [element for element in document.elements() if isinstance(element, svgelements.Shape)]
        with np.errstate(all="ignore"):  # packing refuses what isn't finite
            strokes = [stroke for mark in _ink(shapes) for stroke in mark.strokes if _on_page(stroke, page)]
    except Refused as error:
        raise Error(f"{path} {error}") from None
    except ParseError as error:
        raise Error(f"{path} is cut short or not well-formed XML ({error}): save it again") from None
    except (ValueError, TypeError, LookupError, ArithmeticError, AttributeError):  # all of which svgelements raises
        raise Error(f"{path} has a path, length or transform that is not valid SVG: save it again") from None
    if not strokes:
        raise Error(f"{path} shows no path or shape, and text and embedded pictures have no strokes: save it as PNG")
    try:
        return _packed(strokes)
    except BadDrawing:
        raise Error(f"{path} has over 65,535 strokes, or a coordinate out of all range: simplify it") from None


def _ink(shapes: list[Any]) -> list[_Mark]:
    """The shapes, less a rectangle behind all the others, and less those in the paper's colour, such as an eraser's."""
    marks = [mark for shape in shapes for mark in _marks(shape) if mark.strokes and mark.colours]
    paper = {_WHITE}
    if len(marks) > 1 and _is_backdrop(marks[0], marks[1:]):
        paper, marks = marks[0].colours, marks[1:]
    return [mark for mark in marks if mark.colours != paper] or marks


def _marks(shape: Any) -> list[_Mark]:
    """Curves are flattened before the transform, which is exact for arcs too."""
    if shape.values.get("visibility") in ("hidden", "collapse") or shape.values.get("opacity") in ("0", "0.0"):
        return []
    fill = set() if isinstance(shape, svgelements.SimpleLine) else _colour(shape.fill)
    colours = fill | _colour(shape.stroke) if shape.stroke_width != 0 else fill
    m = shape.transform
    across, down, moved = complex(m.a, m.b), complex(m.c, m.d), complex(m.e, m.f)
    return [
        _Mark([line.real * across + line.imag * down + moved for line in lines], colours, colours == fill)
        for lines in outlines(shape)
    ]


def _colour(paint: Any) -> set[int]:
    return {paint.rgb} if paint is not None and paint.value is not None and paint.alpha else set()


def _is_backdrop(first: _Mark, others: list[_Mark]) -> bool:
    """Whether a shape is a rectangle filled with one colour, with the others mostly on it."""
    outline, points = first.strokes[0], np.concatenate([stroke for mark in others for stroke in mark.strokes])
    left, right, top, bottom = outline.real.min(), outline.real.max(), outline.imag.min(), outline.imag.max()
    square = np.isin(outline.real, (left, right)).all() and np.isin(outline.imag, (top, bottom)).all()
    inside = (left <= points.real) & (points.real <= right) & (top <= points.imag) & (points.imag <= bottom)
    return bool(first.solid and len(first.strokes) == 1 and square and inside.mean() > 0.5)


def _on_page(stroke: np.ndarray, page: Box | None) -> bool:
    if page is None:
        return True
    xs, ys = stroke.real, stroke.imag
    left, top, width, height = page
    if left <= xs[0] <= left + width and top <= ys[0] <= top + height:  # as nearly always, and far quicker to tell
        return True
    return not (xs.max() < left or ys.max() < top or xs.min() > left + width or ys.min() > top + height)


def _packed(strokes: list[np.ndarray]) -> Drawings:
    """Strokes that lie in QuickDraw's frame already are kept as they are. Others are framed and simplified."""
    pieces = [s[at : at + _LONGEST + 1] for s in strokes for at in range(0, max(len(s) - 1, 1), _LONGEST)]
    points = np.concatenate(pieces)
    places, spans = points.view(float), (np.ptp(points.real), np.ptp(points.imag))
    whole = np.array_equal(places, places.round().clip(0, 255))
    in_frame = whole and max(spans) >= 255 - _SLACK and max(points.real.min(), points.imag.min()) <= _SLACK
    return from_points(points, [len(piece) for piece in pieces], bool(in_frame))
