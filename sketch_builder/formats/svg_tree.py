"""Reduces an SVG document to groups and shapes, within limits of size, before svgelements reads it.

svgelements alone would expand `use` without bound, draw symbols and masks where they are defined, and let a nested
viewport change the lengths that follow it. Nothing outside the document is ever opened.
"""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from xml.etree.ElementTree import Element, fromstring

from svgelements import Length, Viewbox

MOST_BYTES, MOST_ELEMENTS, MOST_DEPTH = 16 << 20, 100_000, 100  # with every `use` expanded
OUTLINES, SEPARATOR = "outlines", "|"  # the attribute that holds the data of a run of paths, and what parts them
_MOST_CLOSES = 100  # of one subpath; svgelements searches the whole subpath for each
_SHAPES = ("path", "line", "polyline", "polygon", "rect", "circle", "ellipse")
_GROUPS = ("g", "a", "switch", "svg", "use")
_PLACING = ("x", "y", "width", "height", "viewBox", "preserveAspectRatio")
_PPI, _FONT = 96, 16

Size = tuple[float, float]
Box = tuple[float, float, float, float]  # left, top, width, height


class Refused(Exception):
    """Its text goes after the file's name."""


def reduced(content: bytes) -> tuple[Element, Box | None]:
    """The reduced document, and its page if it states one."""
    root = fromstring(content.lstrip())
    for node in root.iter():
        node.tag = node.tag.removeprefix("{http://www.w3.org/2000/svg}")
    if root.tag != "svg":
        raise Refused("is not SVG, and may be a server's error page: save it again")
    page = _page(root)
    result = Element("svg")
    result.extend(root.iter("style"))  # first, as they apply to the whole document
    expansion = _Expansion({node.get("id"): node for node in root.iter()}, styled=len(result) > 0)
    result.append(expansion.copy(root, (1000, 1000), 0, page[2:] if page else (1000, 1000)))
    return result, page


def _page(root: Element) -> Box | None:
    """Drawings are framed afresh, so the view box is the page and keeps its units, unless the document stretches it."""
    sides = [root.get(name, "auto").strip() for name in ("width", "height")]
    stated = not any(side == "auto" or side.endswith("%") for side in sides)
    page = _view_box(root)
    if stated and (page is None or root.get("preserveAspectRatio") == "none"):
        page = 0, 0, _length(sides[0], 0), _length(sides[1], 0)
    root.attrib |= {"x": str(page[0]), "y": str(page[1])} if page else {"x": "0", "y": "0"}
    return page


@dataclass
class _Expansion:
    by_id: dict[str | None, Element]
    styled: bool  # whether a style sheet may tell elements apart by id
    elements: int = 0
    characters: int = 0

    def copy(self, node: Element, viewport: Size, depth: int, size: Size | None = None) -> Element:
        """`size` overrides that of an `svg` or a `symbol`."""
        self._count(node, depth)
        attributes = {name: value for name, value in node.items() if not name.startswith("{")}
        if not self.styled:
            attributes.pop("id", None)
        if node.tag in _SHAPES:
            return _shape(node.tag, attributes, viewport)
        group = Element("g", {name: value for name, value in attributes.items() if name not in _PLACING})
        x, y = _pair(node, ("x", "y"), "0", viewport)
        placing = f"translate({x} {y})" if node.tag in ("svg", "use") else ""
        if node.tag in ("svg", "symbol"):
            viewport = size or _pair(node, ("width", "height"), "100%", viewport)
            if box := _view_box(node):
                placing += Viewbox.viewbox_transform(0, 0, *viewport, *box, node.get("preserveAspectRatio"))
                viewport = box[2], box[3]
        group.set("transform", f"{node.get('transform', '')} {placing}")
        if node.tag == "use":
            children = self._used(node, viewport, depth)
        else:
            children = [self.copy(child, viewport, depth + 1) for child in node if child.tag in _SHAPES + _GROUPS]
        group.extend(_in_runs(children))
        return group

    def _used(self, use: Element, viewport: Size, depth: int) -> list[Element]:
        link = use.get("href") or use.get("{http://www.w3.org/1999/xlink}href", "")
        target = self.by_id.get(link[1:]) if link.startswith("#") else None
        if target is None or target.tag not in (*_SHAPES, *_GROUPS, "symbol"):
            return []
        size = _pair(use, ("width", "height"), "100%", viewport) if "width" in use.attrib else None
        return [self.copy(target, viewport, depth + 1, size)]

    def _count(self, node: Element, depth: int) -> None:
        self.elements += 1
        self.characters += len(node) + sum(map(len, node.attrib.values()))
        if depth > MOST_DEPTH:
            raise Refused(f"nests more than {MOST_DEPTH} deep, or uses an element inside itself: ungroup it")
        if self.elements > MOST_ELEMENTS or self.characters > MOST_BYTES:
            raise Refused(f"expands to over {MOST_ELEMENTS:,} elements or {MOST_BYTES >> 20} MiB: simplify it")


def _in_runs(siblings: list[Element]) -> Iterator[Element]:
    """Paths that follow each other and differ only in their data become one, so that their style is worked out once."""
    for (tag, look), run in itertools.groupby(siblings, lambda node: (node.tag, node.attrib | {"d": ""})):
        if tag == "path":
            yield Element(tag, look | {OUTLINES: SEPARATOR.join(path.attrib["d"] for path in run)})
        else:
            yield from run


def _shape(tag: str, attributes: dict[str, str], viewport: Size) -> Element:
    """A shape with its lengths in user units."""
    width, height = viewport
    wholes = dict.fromkeys(("x", "x1", "x2", "cx", "rx", "width"), width) | {"r": abs(complex(*viewport)) / 2**0.5}
    wholes |= dict.fromkeys(("y", "y1", "y2", "cy", "ry", "height"), height)
    lengths = {name: str(_length(text, wholes[name])) for name, text in attributes.items() if name in wholes}
    if tag == "path":
        subpaths = re.split("m", attributes.setdefault("d", "").lower())
        if max(subpath.count("z") for subpath in subpaths) > _MOST_CLOSES:
            raise Refused(f"closes one subpath more than {_MOST_CLOSES} times: simplify it")
    return Element(tag, attributes | lengths)


def _pair(node: Element, names: tuple[str, str], default: str, viewport: Size) -> Size:
    return _length(node.get(names[0], default), viewport[0]), _length(node.get(names[1], default), viewport[1])


def _length(text: str, whole: float) -> float:
    return float(Length(text).value(ppi=_PPI, relative_length=whole, font_size=_FONT, font_height=_FONT / 2))


def _view_box(node: Element) -> Box | None:
    if not (numbers := node.get("viewBox", "").replace(",", " ").split()):
        return None
    x, y, width, height = map(float, numbers)
    return x, y, width, height
