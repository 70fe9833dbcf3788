"""Reads an SVG file as one drawing: the outlines of the shapes that a viewer shows, as strokes."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple
from xml.etree.ElementTree import ParseError, tostring

import msgspec
import numpy as np
import svgelements

from fdsl_gen import Error
from sketch_builder.drawings import Drawings
from sketch_builder.formats.packing import BadDrawing, from_json
from sketch_builder.formats.svg_tree import MOST_BYTES, Box, Refused, reduced

_CURVE_STEPS = [(step / 16, 1 - step / 16) for step in range(1, 17)]
_BERNSTEIN = np.array([(s**3, 3 * s * s * t, 3 * s * t * t, t**3) for t, s in _CURVE_STEPS])
_ARC_STEP = np.pi / 24
_CIRCLE = np.exp(1j * _ARC_STEP * np.arange(49))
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
        return from_json([_as_json(strokes)], np.zeros(1, "<u8"), np.ones(1, bool), frozenset())
    except BadDrawing:
        raise Error(f"{path} has over 65,535 strokes, or a coordinate out of all range: simplify it") from None


def _ink(shapes: list[Any]) -> list[_Mark]:
    """The shapes, less a rectangle behind all the others, and less those in the paper's colour, such as an eraser's."""
    marks = [mark for mark in map(_mark, shapes) if mark.strokes and mark.colours]
    paper = {_WHITE}
    if len(marks) > 1 and _is_backdrop(marks[0], marks[1:]):
        paper, marks = marks[0].colours, marks[1:]
    return [mark for mark in marks if mark.colours != paper] or marks


def _mark(shape: Any) -> _Mark:
    if shape.values.get("visibility") in ("hidden", "collapse") or shape.values.get("opacity") in ("0", "0.0"):
        return _Mark([], set(), False)
    fill = set() if isinstance(shape, svgelements.SimpleLine) else _colour(shape.fill)
    colours = fill | _colour(shape.stroke) if shape.stroke_width != 0 else fill
    return _Mark(list(_strokes(shape)), colours, colours == fill)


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
    return not (xs.max() < left or ys.max() < top or xs.min() > left + width or ys.min() > top + height)


def _strokes(shape: Any) -> Iterator[np.ndarray]:
    """Curves are flattened before the transform, which is exact for arcs too."""
    m = shape.transform
    for line in _polylines(shape):
        yield line.real * complex(m.a, m.b) + line.imag * complex(m.c, m.d) + complex(m.e, m.f)


def _polylines(shape: Any) -> list[np.ndarray]:
    """One for each subpath. Round and straight shapes skip svgelements' segments, which cost several times as much."""
    if isinstance(shape, svgelements.Circle | svgelements.Ellipse):
        return [complex(shape.cx, shape.cy) + shape.rx * _CIRCLE.real + 1j * shape.ry * _CIRCLE.imag]
    if isinstance(shape, svgelements.Polyline):
        return [np.array([complex(point) for point in shape.points])]
    subpaths: list[list[complex]] = []
    dots = set()  # a lone move shows only if it is closed
    for segment in shape.segments(transformed=False):
        if isinstance(segment, svgelements.Move):
            subpaths.append([complex(segment.end)])
        elif isinstance(segment, svgelements.Close) and len(subpaths[-1]) == 1:
            dots.add(len(subpaths) - 1)
        else:
            subpaths[-1].extend(_flattened(segment))
    return [np.array(points) for number, points in enumerate(subpaths) if len(points) > 1 or number in dots]


def _flattened(segment: Any) -> list[complex]:
    """Points along a segment, after its start."""
    end = complex(segment.end)
    if isinstance(segment, svgelements.CubicBezier):
        controls = complex(segment.control1), complex(segment.control2)
    elif isinstance(segment, svgelements.QuadraticBezier):
        start, control = complex(segment.start), complex(segment.control)
        controls = (start + 2 * control) / 3, (end + 2 * control) / 3
    elif isinstance(segment, svgelements.Arc) and segment.sweep:
        places = np.linspace(0, 1, int(abs(segment.sweep) / _ARC_STEP) + 2)[1:]
        return (np.asarray(segment.npoint(places)) @ (1, 1j)).tolist()
    else:
        return [end]
    return (_BERNSTEIN @ (complex(segment.start), *controls, end)).tolist()


def _as_json(strokes: list[np.ndarray]) -> bytes:
    """The strokes as QuickDraw's JSON. With times they count as raw, so packing frames and simplifies them."""
    points = np.concatenate(strokes)
    places, spans = points.view(float), (np.ptp(points.real), np.ptp(points.imag))
    whole = np.array_equal(places, places.round().clip(0, 255))
    in_frame = whole and max(spans) >= 255 - _SLACK and max(points.real.min(), points.imag.min()) <= _SLACK
    pieces = [s[at : at + _LONGEST + 1] for s in strokes for at in range(0, max(len(s) - 1, 1), _LONGEST)]
    if in_frame:
        return msgspec.json.encode([(piece.real.tolist(), piece.imag.tolist()) for piece in pieces])
    return msgspec.json.encode([(piece.real.tolist(), piece.imag.tolist(), [0]) for piece in pieces])
