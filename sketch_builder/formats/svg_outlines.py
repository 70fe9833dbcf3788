"""Turns the outlines of SVG shapes into lines through complex points, in the shapes' own coordinates."""

import re
from typing import Any

import kurbopy
import numpy as np
import svgelements

from fdsl_gen.raster.jit import kernel
from sketch_builder.formats.svg_tree import OUTLINES, SEPARATOR

_STEPS = 16  # of a curve
_CIRCLE = np.exp(2j * np.pi * np.linspace(0, 1, 49))
_MOVE, _LINE, _QUADRATIC, _CUBIC, _CLOSE = _COMMANDS = b"MLQCZ"
_ALL_BUT_COMMANDS = bytes(set(range(256)).difference(_COMMANDS))
_TO_SPACES = bytes.maketrans(_COMMANDS + b",", b" " * 6)
# kurbo is far faster than svgelements, but it cuts a huge arc into pieces without bound, stops at a character that it
# doesn't expect, and mirrors the control point of any curve for S and T, not only of one of their own degree.
_PLAIN = re.compile(r"[-\d\s.,eEmMlLhHvVcCsSqQtTzZ]*", re.ASCII)
_WRONGLY_MIRRORED = re.compile(r"[qQtTzZ][-\d\s.,eE]*[sS]|[cCsSzZ][-\d\s.,eE]*[tT]")
_BARE_POINT = re.compile(r"(?<=\d)\.(?!\d)")  # as in "23.", at which svgelements would stop


def outlines(shape: Any) -> list[list[np.ndarray]]:
    """The subpaths of a shape, or of each of the paths that it stands for."""
    if isinstance(shape, svgelements.Circle | svgelements.Ellipse):
        return [[complex(shape.cx, shape.cy) + shape.rx * _CIRCLE.real + 1j * shape.ry * _CIRCLE.imag]]
    if isinstance(shape, svgelements.Polyline):
        return [[np.array([complex(point) for point in shape.points])]]
    if isinstance(shape, svgelements.Path):
        return [_subpaths(_plain(data)) for data in shape.values[OUTLINES].split(SEPARATOR)]
    return [_subpaths(_spelt_out(shape))]


def _plain(data: str) -> str:
    """Path data that kurbo reads rightly."""
    smooth = any(command in data for command in "sStT")
    if _PLAIN.fullmatch(data) and not (smooth and _WRONGLY_MIRRORED.search(data)):
        return data.replace(",", " ")
    return _spelt_out(svgelements.Path(_BARE_POINT.sub(".0", data)))


def _spelt_out(shape: Any) -> str:
    """A shape's path data with every control point stated, and its arcs as cubic curves."""
    pieces = []
    for segment in shape.segments(transformed=False):
        if not isinstance(segment, svgelements.Arc):
            pieces.append(segment)
        else:
            pieces += list(segment.as_cubic_curves()) or [svgelements.Line(segment.start, segment.end)]
    return " ".join(piece.d(relative=False, smooth=False) for piece in pieces)


def _subpaths(data: str) -> list[np.ndarray]:
    absolute = kurbopy.BezPath.from_svg(data).to_svg().encode()
    commands = np.frombuffer(absolute.translate(None, _ALL_BUT_COMMANDS), np.uint8)
    given = np.array(absolute.translate(_TO_SPACES).split(), float).view(complex)
    points, borders = _flattened(commands, given)
    return [points[start:end] for start, end in borders.tolist()]


@kernel
def _flattened(commands: np.ndarray, given: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The points along a path, and the start and end of each subpath among them. A lone move shows only if closed."""
    points, borders = np.empty(_STEPS * len(commands), np.complex128), np.empty((len(commands), 2), np.int64)
    taken = count = subpaths = start = 0
    shown = False
    for command in commands:
        if command == _MOVE:
            start, shown = count, False
        elif not shown:
            subpaths, shown = subpaths + 1, True
        if command in (_MOVE, _LINE):
            points[count] = given[taken]
            taken, count = taken + 1, count + 1
        elif command != _CLOSE:
            taken += 2 if command == _QUADRATIC else 3
            a, b, c, d = points[count - 1], given[taken - 3], given[taken - 2], given[taken - 1]
            if command == _QUADRATIC:
                b, c = (a + 2 * c) / 3, (d + 2 * c) / 3
            for step in range(1, _STEPS + 1):
                t, s = step / _STEPS, 1 - step / _STEPS
                points[count] = s * s * s * a + 3 * s * s * t * b + 3 * s * t * t * c + t * t * t * d
                count += 1
        elif count > start + 1:
            points[count] = points[start]
            count += 1
        if shown:
            borders[subpaths - 1, 0], borders[subpaths - 1, 1] = start, count
    return points, borders[:subpaths]
