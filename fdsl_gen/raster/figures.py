"""Turns a tree of solid parts into flat shapes, as seen from one side.

A figure is symmetric about the plane z = 0. Places in that plane are complex numbers, and angles are in whole turns.
"""

import math
from typing import Any

import numpy as np

from fdsl_gen.raster.curves import turn
from fdsl_gen.raster.draws import bell
from fdsl_gen.raster.jit import inner
from fdsl_gen.raster.shapes import place

SINGLE, PAIR, ROWS, RING = range(4)  # a pair and two rows lie on either side of the plane, and a ring lies in it
MOST_LIMBS = 40
PART = np.dtype(
    [
        (name, "f8")
        for name in (
            "parent",  # an earlier part
            "layout",
            "copies",  # on each copy of the parent; 0 for a part that is absent
            "along",  # where it is attached, in the parent's half-lengths,
            "across",  # half-widths,
            "aside",  # and half-widths out of the plane
            "sticks_out",  # how far its centre lies from there, in its own half-lengths
            "angle",  # from the parent's axis
            "splay",  # out of the plane
            "length",  # this and the rest are those of its shape
            "width",
            "corner",
            "taper",
            "bend",
            "coat",  # a number in the figure's palette
        )
    ]
)
LIMB = np.dtype([("part", "i8"), ("centre", "c16"), ("z", "f8"), ("heading", "c16"), ("splay", "c16"), ("side", "f8")])


@inner
def assemble(parts: np.ndarray, key: int, sway: float, limbs: np.ndarray) -> int:
    """Place every copy of every part, and return their number. Each copy swings on its own, by `sway` or so."""
    body, count = limbs[0], 1
    body.part, body.centre, body.z, body.heading, body.splay, body.side = 0, 0, 0, turn(parts[0].angle), 1, 1
    for number in range(1, len(parts)):
        part, parent = parts[number], parts[int(parts[number].parent)]
        for base in limbs[:count]:
            for copy in range(min(int(part.copies), MOST_LIMBS - count) if base.part == part.parent else 0):
                limbs[count].part = number
                _attach(part, parent, base, copy, sway * bell(key, count), limbs[count])
                count += 1
    return count


@inner
def _attach(part: Any, parent: Any, base: Any, copy: int, swing: float, limb: Any) -> None:
    joint, angle, z = complex(part.along * parent.length, part.across * parent.width), part.angle + swing, base.z
    limb.side = base.side if part.layout in (SINGLE, RING) else 1 - 2 * (copy & 1)
    if part.layout == ROWS:
        joint = complex(joint.real * (copy // 2 / (part.copies / 2 - 1) * 2 - 1), joint.imag)
    elif part.layout == RING:
        joint, angle, z = 0.6 * parent.width * turn(copy / part.copies), angle + copy / part.copies, z - 0.05
    limb.heading, limb.splay = base.heading * turn(angle), turn(limb.side * part.splay)
    reach = limb.splay * (part.sticks_out * part.length)
    limb.centre = base.centre + base.heading * joint + limb.heading * reach.real
    limb.z = z + limb.side * part.aside * parent.width + reach.imag


@inner
def _seen(point: complex, z: float, yaw: complex, pitch: complex) -> tuple[complex, float]:
    """A point's place in the picture, and its nearness."""
    level = complex(point.real, z) * yaw
    upright = complex(point.imag, level.imag) * pitch.conjugate()
    return complex(level.real, upright.real), upright.imag


@inner
def project(part: Any, limb: Any, yaw: complex, pitch: complex, shape: Any) -> float:
    """Give `shape` a limb's outline, and return its nearness. One that points at the viewer looks short and round."""
    centre, nearness = _seen(limb.centre, limb.z, yaw, pitch)
    axis, towards = _seen(limb.heading * limb.splay.real, limb.splay.imag, yaw, pitch)
    shortened = math.sqrt(axis.real * axis.real + axis.imag * axis.imag) + 1e-9
    side, end = part.length * shortened, part.width * towards
    place(shape, centre, axis * (1 / shortened), math.sqrt(side * side + end * end), part.width)
    shape.corner, shape.taper, shape.bend = part.corner, part.taper * shortened, part.bend * yaw.real
    return nearness


@inner
def nearest_first(shapes: np.ndarray, nearness: np.ndarray, out: np.ndarray) -> None:
    """Copy each shape to its rank. Among so few, counting the nearer ones is the quickest sort."""
    for i in range(len(shapes)):
        rank = 0
        for j in range(len(shapes)):
            rank += (nearness[j] > nearness[i]) | ((nearness[j] == nearness[i]) & (j < i))
        out[rank] = shapes[i]


@inner
def frame(shapes: np.ndarray, roll: complex, mirror: bool, middle: complex, extent: float) -> complex:
    """Mirror, turn, scale and move shapes until their box has this middle and longer side. Returns its two sides."""
    left = top = np.inf
    right = bottom = -np.inf
    for shape in shapes:
        if mirror:
            shape.centre, shape.axis, shape.bend = -shape.centre.conjugate(), -shape.axis.conjugate(), -shape.bend
        shape.centre, shape.axis = shape.centre * roll, shape.axis * roll
        long, short = shape.axis * shape.length, shape.axis * shape.width
        wide = math.sqrt(long.real * long.real + short.imag * short.imag)
        tall = math.sqrt(long.imag * long.imag + short.real * short.real)
        left, right = min(left, shape.centre.real - wide), max(right, shape.centre.real + wide)
        top, bottom = min(top, shape.centre.imag - tall), max(bottom, shape.centre.imag + tall)
    scale = extent / max(right - left, bottom - top)
    for shape in shapes:
        shape.centre = (shape.centre - complex(left + right, top + bottom) * 0.5) * scale + middle
        shape.length, shape.width = shape.length * scale, shape.width * scale
    return complex(right - left, bottom - top) * scale
