"""ObjectDB, a formula of our own. Lengths are shares of the side or of the body's half-length, and angles are turns."""

from typing import Any

import numpy as np

from fdsl_gen.formula import Formula, category_keys
from fdsl_gen.options import option
from fdsl_gen.raster import figures
from fdsl_gen.raster.coats import add_colour, draw_texture, flat_grey, regrade
from fdsl_gen.raster.curves import turn
from fdsl_gen.raster.draws import bell, chance, mostly_low
from fdsl_gen.raster.figures import LIMB, MOST_LIMBS, PAIR, PART, RING, ROWS, SINGLE
from fdsl_gen.raster.jit import inner, kernel
from fdsl_gen.raster.random import integer, subkey, uniform
from fdsl_gen.raster.shapes import SHAPE, SHARP_CORNER, paint_scenes, place

FEWEST_PARTS, MOST_PARTS = 5, 9
COATS, DARK = 4, 3  # the coats of an object, and the one that is kept for dark marks
CENTRE = 0.5 + 0.5j
PARTS, POSE, PALETTE, LIGHT, GROUND, CAMERA = range(6)  # each has a random key of its own


class ObjectDB(Formula):
    """Jointed objects on cluttered grounds. As in photos, a label names one object, whatever its pose and setting.

    A category is a tree of solid parts. The body carries limbs and flat marks, which come singly, in mirrored pairs, in
    two rows or in a ring, like tails, eyes, wheels and petals. A part lies between an ellipse and a box, and may taper
    and bend. The category also has a usual view, four coats of colour and texture, and a usual ground.

    An instance stretches, bends and swings each part, and loses a few. It is turned in three dimensions, mirrored,
    scaled and moved, and lit from one side, mostly above. Its colours drift, or are drawn anew. It stands before two
    textures that meet at a horizon, among stray shapes, or else before a plain grey. Last, the exposure changes.

    A texture has waves down to the size of a pixel, so a larger image shows the same scene in finer detail. In a mask,
    0 is the ground with its stray shapes, 1 is the body, and all the copies of a part share one number.

    No photo, and no statistic of one, goes into the formula.
    """

    family = "objects"
    category_width = MOST_PARTS * PART.itemsize // 8

    jitter: float = option(1.0, "How much the instances of a category differ in shape and pose.", 0, 3)
    recolour: float = option(0.3, "The share of instances whose colours are drawn anew.", 0, 1)
    strays: int = option(8, "Most stray shapes on the ground.", 0, 100)
    masks: bool = option(False, "Also give each pixel's owner: 0 for the ground, or the number of a part.")

    def category(self, number: int, key: int) -> np.ndarray:
        parts = np.zeros(MOST_PARTS, PART)
        _draw_parts(key, parts)
        return parts.view(np.float64)

    def scenes(self, categories: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The shapes of these images, as `raster.shapes` describes them, and where each image's shapes end."""
        parts, kinds = self.parameters(categories).view(PART), category_keys(self.seed, categories)
        return _scenes(parts, kinds, keys, self.jitter, self.recolour, self.strays)

    def render(self, categories: np.ndarray, instances: np.ndarray, keys: np.ndarray, out: np.ndarray) -> None:
        paint_scenes(lambda rows: self.scenes(categories[rows], keys[rows]), out)

    def render_masked(
        self, categories: np.ndarray, instances: np.ndarray, keys: np.ndarray, out: np.ndarray, masks: np.ndarray
    ) -> None:
        paint_scenes(lambda rows: self.scenes(categories[rows], keys[rows]), out, masks)


# A category. `kind` is its random key.


@kernel
def _draw_parts(kind: int, parts: np.ndarray) -> None:
    tree = subkey(kind, PARTS)
    for number in range(integer(tree, -1, FEWEST_PARTS, MOST_PARTS)):
        key, part = subkey(tree, number), parts[number]
        part.layout, part.copies = SINGLE, 1
        part.corner = mostly_low(key, 0, 1, 2.3) if chance(key, 1, 0.6) else 1.0
        part.taper = uniform(key, 2, -0.8, 0.8) if chance(key, 3, 0.5) else 0.0
        part.bend = 0.6 * bell(key, 4) if chance(key, 5, 0.4) else 0.0
        if number == 0:
            part.length, part.width, part.bend = 1, uniform(key, 6, 0.25, 0.9), part.bend / 2
            part.angle = (0.25 if chance(key, 7, 0.35) else 0.0) + 0.03 * bell(key, 8)
        elif number == 1 and chance(key, 6, 0.15):
            _draw_ring(subkey(key, 7), part, parts[0])
        else:
            _draw_branch(subkey(key, 7), number, parts)


@inner
def _draw_ring(key: int, part: Any, body: Any) -> None:
    body.length = body.width = uniform(key, 0, 0.4, 0.8)
    part.layout, part.copies, part.coat, part.sticks_out = RING, integer(key, 1, 3, 12), 1, 0.75
    part.angle, part.splay, part.length = 0.04 * bell(key, 2), uniform(key, 3, -0.1, 0.05), uniform(key, 4, 0.5, 1.3)
    part.width = part.length * uniform(key, 5, 1.2, 3.2) / (part.copies + 1)


@inner
def _draw_branch(key: int, number: int, parts: np.ndarray) -> None:
    """A mark that lies on an earlier limb or the body, or a limb that sticks out of it."""
    part, chosen = parts[number], 0 if chance(key, 0, 0.5) else integer(key, 1, 0, number - 1)
    part.parent = chosen if parts[chosen].sticks_out else parts[chosen].parent
    parent = parts[int(part.parent)]
    may_repeat = parent.copies == parts[int(parent.parent)].copies == 1
    if number > 2 and chance(key, 2, 0.35):
        part.layout, part.copies, part.coat = PAIR, 2, integer(key, 3, 1, DARK)
        part.along, part.across, part.aside = uniform(key, 4, -0.75, 0.75), uniform(key, 5, -0.7, 0.7), 0.9
        part.angle = integer(key, 6, 0, 3) / 4 + 0.04 * bell(key, 7)
        part.length = max(parent.width * uniform(key, 8, 0.2, 0.7), 0.08)
        part.width = part.length * uniform(key, 9, 0.4, 1)
    else:
        part.coat = parent.coat if chance(key, 10, 0.55) else integer(key, 3, 0, DARK - 1)
        part.length = uniform(key, 8, 0.25, 0.8) * (1 - 0.04 * number)
        if part.parent == 0:
            part.along, part.angle = uniform(key, 4, -0.9, 0.9), uniform(key, 6, -0.5, 0.5)
        else:
            part.along, part.angle, part.length = uniform(key, 4, 0.3, 0.95), 0.17 * bell(key, 6), 0.8 * part.length
        if chance(key, 7, 0.4):
            part.angle = np.floor(4 * part.angle + 0.5) / 4
        part.across, part.sticks_out = 0.7 * turn(part.angle).imag, 0.75
        part.width = part.length * mostly_low(key, 9, 0.13, 1)
        if may_repeat and chance(key, 11, 0.5):
            part.layout, part.copies = PAIR, 2
            part.aside, part.splay = uniform(key, 12, 0.45, 0.9), mostly_low(key, 13, 0, 0.2)
    if may_repeat and chance(key, 14, 0.25):
        part.layout, part.copies, part.along = ROWS, 2 * integer(key, 15, 2, 3), uniform(key, 16, 0.5, 0.8)
        part.aside, part.length, part.width = max(part.aside, 0.63), 0.8 * part.length, 0.7 * part.width


@inner
def _draw_colour(key: int, coat: Any, vividness: float) -> None:
    """Colours vary most in lightness, less from blue to red, and least in green."""
    vivid = vividness * mostly_low(key, -1, 0.4, 2.2)
    coat.colour[0] = coat.colour[1] = coat.colour[2] = 0
    add_colour(coat.colour, uniform(key, -2, 0.08, 0.92), 0.11 * vivid * bell(key, -3), 0.05 * vivid * bell(key, -4))


@inner
def _drift(key: int, coat: Any, amount: float) -> None:
    add_colour(coat.colour, amount * bell(key, 0), 0.4 * amount * bell(key, 1), 0.2 * amount * bell(key, 2))


# An instance. `key` is its random key.


@inner
def _deform(key: int, jitter: float, parts: np.ndarray) -> None:
    for number, part in enumerate(parts):
        own = subkey(key, number)
        part.length *= max(1 + 0.13 * jitter * bell(own, 0), 0.3)
        part.width *= max(1 + 0.13 * jitter * bell(own, 1), 0.3)
        part.bend += 0.15 * jitter * bell(own, 2)
        if number > 0:
            part.along += 0.08 * jitter * bell(own, 3)
            part.angle += 0.028 * jitter * bell(own, 4)
        if number > 1 and chance(own, 5, 0.08 * jitter):
            part.copies = 0


@inner
def _dress(kind: int, key: int, recolour: float, palette: np.ndarray) -> None:
    colours = key if chance(key, -1, recolour) else kind
    textures = key if chance(key, -2, 0.1) else kind
    for number in range(COATS):
        coat = palette[number].coat
        _draw_colour(subkey(colours, number), coat, 1.0)
        draw_texture(subkey(textures, number), coat)
        _drift(subkey(key, -3), coat, 0.08)
        _drift(subkey(key, -4 - number), coat, 0.04)
    for channel in range(3):
        palette[DARK].coat.colour[channel] *= 0.25


@inner
def _pose(
    kind: int, key: int, jitter: float, parts: np.ndarray, palette: np.ndarray, room: Any, out: np.ndarray
) -> int:
    """List the object's shapes, then its shadow, and return their number."""
    limbs, shapes, nearness = room
    usual_yaw = 0.0 if parts[1].layout == RING else mostly_low(kind, 0, 0, 0.25)
    yaw, pitch = turn(usual_yaw + 0.08 * jitter * bell(key, 0)), turn(0.02 + 0.024 * jitter * bell(key, 1))
    _deform(subkey(key, 2), jitter, parts)
    count = figures.assemble(parts, subkey(key, 3), 0.015 * jitter, limbs)
    fur = mostly_low(kind, 1, 0, 0.035) if chance(kind, 2, 0.5) else 0.0
    for i, limb in enumerate(limbs[:count]):
        part = parts[limb.part]
        shapes[i] = palette[int(part.coat)]
        nearness[i] = figures.project(part, limb, yaw, pitch, shapes[i])
        shapes[i].owner, shapes[i].phase = limb.part + 1, uniform(key, 100 + i, 0, 8)
        shapes[i].rough = fur if part.sticks_out or limb.part == 0 else 0.0
        for channel in range(3):  # the far side lies in shade
            shapes[i].coat.colour[channel] *= max(1 + min(nearness[i], 0.3) / 4, 0.5)
    figures.nearest_first(shapes[:count], nearness, out)
    middle = CENTRE + 0.06 * jitter * complex(bell(key, 4), bell(key, 5))
    extent = 0.88 * max(1 + 0.15 * jitter * bell(key, 6), 0.4)
    box = figures.frame(out[:count], turn(0.04 * jitter * bell(key, 7)), chance(key, 8, 0.5), middle, extent)
    return _light(subkey(key, LIGHT + 10), middle, box, count, out)


@inner
def _light(key: int, middle: complex, box: complex, count: int, out: np.ndarray) -> int:
    sun = uniform(key, 0, 0.05, 0.45) * turn(-0.25 + 0.15 * bell(key, 1))
    rim, blur = uniform(key, 2, 0, 0.4), mostly_low(key, 3, 0, 0.02)
    for shape in out[:count]:
        shape.light, shape.rim, shape.soft = sun * shape.axis.conjugate(), rim, blur
        shape.rough = min(shape.rough, shape.width / 2)
    if chance(key, 4, 0.4):
        return count
    shadow, below = out[count], complex(-0.3 * sun.real, 0.42 * box.imag)
    place(shadow, middle + below, 1 + 0j, 0.45 * box.real, uniform(key, 5, 0.04, 0.12))
    flat_grey(shadow.coat, 0.0)
    shadow.soft, shadow.opacity = 0.08, uniform(key, 6, 0.2, 0.7)
    return count + 1


@inner
def _stray(key: int, level: complex, built: bool, shape: Any) -> None:
    """In a built setting, a box that stands or lies level. Elsewhere, a ragged blob."""
    length = mostly_low(key, 20, 0.05, 0.4)
    centre = complex(uniform(key, 21, 0, 1), uniform(key, 22, 0, 1))
    place(shape, centre, level, length, length * mostly_low(key, 23, 0.08, 1))
    shape.light, shape.phase = 0.12 * complex(bell(key, 24), bell(key, 25)), uniform(key, 26, 0, 8)
    if built:
        shape.axis, shape.corner = level * 1j if chance(key, 27, 0.5) else level, SHARP_CORNER
    else:
        shape.axis, shape.corner = turn(uniform(key, 27, 0, 1)), mostly_low(key, 28, 1, 2)
        shape.taper, shape.bend = uniform(key, 29, -0.7, 0.7), 0.5 * bell(key, 30)
        shape.rough, shape.rim = min(mostly_low(key, 31, 0, 0.08), shape.width), uniform(key, 32, 0, 0.3)


@inner
def _ground(kind: int, key: int, strays: int, out: np.ndarray) -> int:
    """List the stray shapes, the land and the sky, and return their number."""
    count, level, built = integer(key, 0, 0, strays), turn(0.02 * bell(key, 1)), chance(key, 2, 0.4)
    home = kind if chance(key, 3, 0.3) else subkey(key, 4)
    land, sky = out[count], out[count + 1]
    place(land, complex(0.5, 0.7 + uniform(key, 5, 0.15, 0.9)), level, 1.0, 0.7)
    place(sky, CENTRE, level, 0.8, 0.8)
    land.rough = 0.0 if built else mostly_low(key, 6, 0, 0.15)
    for number, shape in enumerate((land, sky)):
        own = subkey(key, 7 + number)
        _draw_colour(subkey(home, number), shape.coat, 0.8)
        draw_texture(subkey(home, number), shape.coat)
        _drift(own, shape.coat, 0.08)
        for channel in range(3):
            shape.coat.tint[channel] *= 0.6
        shape.corner, shape.phase = SHARP_CORNER, uniform(own, 3, 0, 8)
        shape.light = 0.2 * complex(bell(own, 4), bell(own, 5))
    for number in range(count):
        own = subkey(key, 100 + number)
        out[number] = out[count + number % 2]
        if chance(own, 19, 0.3):
            _draw_colour(own, out[number].coat, 0.8)
            draw_texture(own, out[number].coat)
        else:
            _drift(own, out[number].coat, 0.13)
        _stray(own, level, built, out[number])
    for shape in out[: count + 2]:
        shape.soft = mostly_low(key, 9, 0, 0.06)
    return count + 2


@inner
def _backdrop(key: int, shape: Any) -> None:
    """Black, white or grey, as in a studio."""
    place(shape, CENTRE, 1 + 0j, 1.0, 1.0)
    shape.corner = SHARP_CORNER
    flat_grey(shape.coat, min(max(uniform(key, 0, -1.3, 2), 0.0), 1.0))


@inner
def _expose(key: int, plain: bool, shapes: np.ndarray) -> None:
    saturation = 0.0 if chance(key, 0, 0.3 if plain else 0.05) else 1.0
    gain, haze, warm, green = 1.0, 0.0, 0.0, 0.0
    if not plain:
        gain = 1 - mostly_low(key, 1, -0.15, 0.55)
        haze, warm, green = (1 - gain) * uniform(key, 2, 0, 0.8), 0.03 * bell(key, 3), 0.012 * bell(key, 4)
    for shape in shapes:
        regrade(shape.coat, gain, saturation, haze, saturation * warm, saturation * green)


@kernel
def _scenes(
    parts: np.ndarray, kinds: np.ndarray, keys: np.ndarray, jitter: float, recolour: float, strays: int
) -> tuple[np.ndarray, np.ndarray]:
    shapes, ends = np.empty(len(keys) * (MOST_LIMBS + strays + 3), SHAPE), np.empty(len(keys), np.int64)
    palette = np.zeros(COATS, SHAPE)
    room = np.empty(MOST_LIMBS, LIMB), np.empty(MOST_LIMBS, SHAPE), np.empty(MOST_LIMBS)
    for i in range(len(keys)):
        kind, key, start = kinds[i], keys[i], ends[i - 1] if i else 0
        _dress(subkey(kind, PALETTE), subkey(key, PALETTE), recolour, palette)
        own_jitter = jitter * uniform(key, -1, 0.6, 1)
        end = start + _pose(subkey(kind, POSE), subkey(key, POSE), own_jitter, parts[i], palette, room, shapes[start:])
        plain = chance(key, -2, 0.12)
        if plain:
            _backdrop(subkey(key, GROUND), shapes[end])
            end += 1
        else:
            end += _ground(subkey(kind, GROUND), subkey(key, GROUND), strays, shapes[end:])
        _expose(subkey(key, CAMERA), plain, shapes[start:end])
        ends[i] = end
    return shapes[: ends[-1]], ends
