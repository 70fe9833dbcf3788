"""Writes a drawing as SVG."""

from collections.abc import Iterable
from typing import Any

from sketch_builder.rendering import FRAME, Look, from_lists


def to_svg(drawing: Iterable[Any], *, line_width: float = Look.line_width, polarity: str = "black-on-white") -> str:
    """One drawing as an SVG document with a path for each stroke, framed as `render` frames it."""
    look = Look(line_width=line_width, polarity=polarity)
    ink, _, paper = look.polarity.split("-")
    strokes = from_lists([drawing])[0]
    left, top = ((max((int(stroke[axis].max()) for stroke in strokes), default=0) - FRAME) / 2 for axis in (0, 1))
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="{left:g} {top:g} {FRAME} {FRAME}">',
        f'<rect x="{left:g}" y="{top:g}" width="{FRAME}" height="{FRAME}" fill="{paper}"/>',
        f'<g fill="none" stroke="{ink}" stroke-width="{look.line_width:g}"'
        ' stroke-linecap="round" stroke-linejoin="round">',
    ]
    for xs, ys in strokes:
        first, *rest = (f"{x} {y}" for x, y in zip(xs, ys, strict=True))
        onward = "L" + " ".join(rest) if rest else "Z"  # a closed move is a dot
        lines.append(f'<path d="M{first} {onward}"/>')
    return "\n".join([*lines, "</g>", "</svg>", ""])
