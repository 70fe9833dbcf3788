"""Textured dead leaves, from "Learning to See by Looking at Noise"."""

import math
from typing import Any

import numpy as np

from fdsl_gen.formula import Formula, category_keys
from fdsl_gen.options import option
from fdsl_gen.raster.coats import draw_texture, flat_grey, regrade
from fdsl_gen.raster.curves import turn
from fdsl_gen.raster.draws import bell, chance
from fdsl_gen.raster.jit import inner, kernel
from fdsl_gen.raster.random import integer, subkey, uniform
from fdsl_gen.raster.shapes import SHAPE, SHARP_CORNER, paint_scenes, place

LEAVES = 800  # enough to cover a point eight times over
SMALLEST = 0.03
TEXTURES = 32
DISC, SQUARE, TURNED_SQUARE, RECTANGLE, TRIANGLE, QUADRILATERAL = range(6)


class DeadLeavesDB(Formula):
    """Shapes of all sizes that fall on each other until they cover the frame.

    A leaf's radius r, as a share of the side, lies in [0.03, 1] with a density proportional to 1/r^3 - 1. It is a
    disc, a square, a turned square, a rectangle, a triangle or a quadrilateral with equal odds, and has a colour from
    anywhere in the RGB cube, and a texture.

    The paper has no labels: it trains a network to match two views of one picture. So here a category is one picture
    of 800 leaves, and an instance is a view of it. A view shows 20% to 100% of the area, is mirrored half of the time,
    has its brightness, contrast and saturation changed by up to 40% and its colours tinged, and is grey one time in
    five. Each view is drawn afresh, so it is as sharp as the whole.

    From the paper: the radii, the shapes and the colours. Ours: the categories, the number of leaves, and the
    textures, which are ObjectDB's. The paper's have statistics that were fitted to photos.
    """

    family = "leaves"

    least_area: float = option(0.2, "The smallest share of its picture that a view shows.", 0.05, 1)
    textured: bool = option(True, "Give each leaf a texture. Without, the leaves are flat colours.")

    def scenes(self, categories: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The leaves in view, as `raster.shapes` describes them, and where each image's leaves end."""
        return _scenes(category_keys(self.seed, categories), keys, self.least_area, self.textured)

    def render(self, categories: np.ndarray, instances: np.ndarray, keys: np.ndarray, out: np.ndarray) -> None:
        paint_scenes(lambda rows: self.scenes(categories[rows], keys[rows]), out)


@inner
def radius(key: int) -> float:
    """Inverting the distribution gives the density 1/r^3, and keeping a draw with odds of 1 - r^3 the rest."""
    attempt = 0
    while True:
        r = 1 / math.sqrt(uniform(key, attempt, 1, 1 / (SMALLEST * SMALLEST)))
        if not chance(key, attempt + 1, r * r * r):
            return r
        attempt += 2


@inner
def _cut(key: int, centre: complex, r: float, mirror: float, leaf: Any) -> None:
    """Give a leaf one of the six outlines."""
    kind = integer(key, 0, DISC, QUADRILATERAL)
    axis = 1 + 0j if kind in (DISC, SQUARE, RECTANGLE) else turn(uniform(key, 1, 0, 1))
    place(leaf, centre, complex(mirror * axis.real, axis.imag), r, r)
    leaf.corner, leaf.phase = 1.0 if kind == DISC else SHARP_CORNER, uniform(key, 2, 0, 8)
    if kind == RECTANGLE:
        aspect = uniform(key, 3, -0.6, 0.6)
        leaf.length, leaf.width = r * (1 + aspect), r * (1 - aspect)
    elif kind == TRIANGLE:
        leaf.taper, leaf.width = 1, r * uniform(key, 3, 0.3, 0.8)
    elif kind == QUADRILATERAL:
        leaf.taper, leaf.skew = uniform(key, 3, -0.5, 0.5), mirror * uniform(key, 4, -0.4, 0.4)
        leaf.length = leaf.width = 0.85 * r


@inner
def _view(picture: int, key: int, least_area: float, textured: bool, palette: np.ndarray, leaves: np.ndarray) -> int:
    """List the leaves of a picture that a view can show, and return their number. The last one fills the frame."""
    half = math.sqrt(uniform(key, 0, least_area, 1)) / 2
    middle = complex(uniform(key, 1, half, 1 - half), uniform(key, 2, half, 1 - half))
    zoom, mirror = 0.5 / half, -1.0 if chance(key, 3, 0.5) else 1.0
    for i in range(TEXTURES):
        flat_grey(palette[i].coat, 0.0)
        if textured:
            draw_texture(subkey(picture, -1 - i), palette[i].coat)
            palette[i].coat.coarse *= 2 * half * 2
            palette[i].coat.stripes *= 2 * half * 2
    count = 0
    for i in range(LEAVES + 1):
        own = subkey(picture, i)
        at = complex(uniform(own, 5, -0.05, 1.05), uniform(own, 6, -0.05, 1.05)) - middle
        r = radius(subkey(own, 7)) if i < LEAVES else 4.0
        if max(abs(at.real), abs(at.imag)) < half + 2 * r:
            leaves[count] = palette[integer(own, 8, 0, TEXTURES - 1)]
            _cut(own, complex(mirror * at.real, at.imag) * zoom + (0.5 + 0.5j), r * zoom, mirror, leaves[count])
            for channel in range(3):
                leaves[count].coat.colour[channel] = uniform(own, 9 + channel, 0, 1)
            count += 1
    brightness, contrast = uniform(key, 4, 0.6, 1.4), uniform(key, 5, 0.6, 1.4)
    saturation = 0.0 if chance(key, 6, 0.2) else uniform(key, 7, 0.6, 1.4)
    lift, warm, green = brightness * (1 - contrast) / 2, 0.05 * bell(key, 8), 0.03 * bell(key, 9)
    for leaf in leaves[:count]:
        regrade(leaf.coat, brightness * contrast, saturation, lift, saturation * warm, saturation * green)
    return count


@kernel
def _scenes(pictures: np.ndarray, keys: np.ndarray, least_area: float, textured: bool) -> tuple[np.ndarray, np.ndarray]:
    leaves, palette = np.empty(len(keys) * (LEAVES + 1), SHAPE), np.zeros(TEXTURES, SHAPE)
    ends, end = np.empty(len(keys), np.int64), 0
    for i in range(len(keys)):
        ends[i] = end = end + _view(pictures[i], keys[i], least_area, textured, palette, leaves[end:])
    return leaves[:end], ends
