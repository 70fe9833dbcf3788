"""Blends the pixels where tiles meet, by exact area."""

import math
from typing import NamedTuple

import numpy as np

from fdsl_gen.raster.areas import FIELDS, add_areas, cut_into_rows
from fdsl_gen.raster.instructions import store_three
from fdsl_gen.raster.jit import inner, kernel
from fdsl_gen.raster.lattice import Lattice, bounds, slot, visible_columns
from fdsl_gen.raster.marks import new_marks, take_first

WHOLE = 4096  # a whole pixel's area, in the units that borders are blended in
MOST = 4  # even the smallest tiles meet at most four to a pixel
# A border pixel is a row of int32: its place in the band, its count of tiles, their slots, and their shares.
PIXEL, COUNT, SLOTS, SHARES, WIDTH = 0, 1, 2, 2 + MOST, 2 + 2 * MOST


class Blender(NamedTuple):
    """Room to work in."""

    pieces: np.ndarray
    steps: np.ndarray  # one tile's areas, as differences
    marks: np.ndarray
    numbers: np.ndarray  # for each pixel of the band, its place in `found` from 1, or 0
    found: np.ndarray
    borders: np.ndarray


@kernel
def new_blender(rings: np.ndarray, height: int, size: int) -> Blender:
    across, down = bounds(rings.ravel())
    rows, width = int(2 * down) + 4, int(2 * across) + 5
    pieces = np.empty((FIELDS, rings.shape[1] * rows))
    found, borders = np.empty((height * size + 2, WIDTH), np.int32), np.empty((height * size, WIDTH), np.int32)
    numbers = np.zeros(height * size, np.int32)
    return Blender(pieces, np.zeros((rows, width)), new_marks(rows, width), numbers, found, borders)


@kernel
def find_borders(ring: np.ndarray, lattice: Lattice, blender: Blender) -> tuple[np.ndarray, np.ndarray]:
    """The band's pixels that two tiles share, and those that more do."""
    (across, down), (first, stop), count = bounds(ring), visible_columns(ring, lattice, 0.0), 0
    for leftmost in (first, first + 1):
        top = math.floor((leftmost & 1) * lattice.height / 2 - down) - 1
        pieces = cut_into_rows(ring, leftmost, lattice, top, blender.pieces)
        for column in range(leftmost, stop, 2):
            left = math.floor(column * lattice.pitch - across) - 1
            add_areas(blender.pieces, pieces, column * lattice.pitch, left, blender.steps, blender.marks)
            count = _note_shares(column, left, top, lattice, blender, count)
    return _sort(blender.found[1 : count + 1], blender.numbers, blender.borders)


@inner
def _note_shares(column: int, left: int, top: int, lattice: Lattice, blender: Blender, count: int) -> int:
    """Note a tile's share of each pixel that it covers in part, and clear its steps. Returns the pixels' count."""
    _, steps, marks, numbers, found, _ = blender
    band, band_row = divmod(top, lattice.height)
    for y in range(len(steps)):
        area = 0.0
        for word in range(marks.shape[1]):
            bits, marks[y, word] = marks[y, word], 0
            while bits:
                x, bits = take_first(word, bits)
                area += steps[y, np.uint64(x)]
                steps[y, np.uint64(x)] = 0
                if abs(abs(area) - 0.5) < 0.5 - 0.5 / WHOLE and 0 <= left + x < lattice.size:
                    pixel, share = band_row * lattice.size + left + x, int(abs(area) * WHOLE + 0.5)
                    count = _add_share(pixel, slot(column, -band, lattice), share, numbers, found, count)
        band, band_row = (band + 1, 0) if band_row + 1 == lattice.height else (band, band_row + 1)
    return count


@inner
def _add_share(pixel: int, tile: int, share: int, numbers: np.ndarray, found: np.ndarray, count: int) -> int:
    """No branch asks whether the pixel is new: the next free row is always made ready, and kept only if it is."""
    for k in range(WIDTH):
        found[np.uint64(count + 1), k] = 0
    known = numbers[np.uint64(pixel)]
    at = np.uint64(known if known else count + 1)
    numbers[np.uint64(pixel)], found[at, PIXEL], tiles = at, pixel, found[at, COUNT]
    if tiles < MOST:
        found[at, COUNT], found[at, np.uint64(SLOTS + tiles)], found[at, np.uint64(SHARES + tiles)] = (
            tiles + 1,
            tile,
            share,
        )
    return count + (known == 0)


@kernel
def _sort(found: np.ndarray, numbers: np.ndarray, borders: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Move the pixels of two tiles to the front of `borders` and those of more behind, with shares that add up."""
    front, back = 0, len(found)
    for i in range(len(found)):
        count, total = found[i, COUNT], 0
        for k in range(MOST):
            total += found[i, SHARES + k]
        if total != WHOLE:
            for k in range(MOST):
                found[i, SHARES + k] = int(found[i, SHARES + k] * (WHOLE / total))
        to = np.uint64(back - 1 if count > 2 else front)
        front, back, numbers[found[i, PIXEL]] = front + (count == 2), back - (count > 2), 0
        for k in range(WIDTH):
            borders[to, k] = found[i, k]
    return borders[:front], borders[back : len(found)]


@inner
def blend_borders(borders: tuple[np.ndarray, np.ndarray], swatches: np.ndarray, canvas: np.ndarray) -> None:
    """Repaint each border pixel as the mean of its tiles by area."""
    _blend(borders[0], 2, swatches, canvas)
    _blend(borders[1], MOST, swatches, canvas)


@inner
def _blend(borders: np.ndarray, count: int, swatches: np.ndarray, canvas: np.ndarray) -> None:
    """A swatch's first word holds red in byte 0 and green in byte 4, so one multiplication serves both."""
    for i in range(len(borders)):
        red_green, blue = WHOLE // 2 * (1 + (1 << 32)), WHOLE // 2 << 16
        for k in range(count):
            word = swatches[np.uint32(borders[i, SLOTS + k]), 0]
            red_green += (word & 0xFF000000FF) * borders[i, SHARES + k]
            blue += (word & 0xFF0000) * borders[i, SHARES + k]
        store_three(
            canvas,
            3 * borders[i, PIXEL],
            (red_green >> 12 & 0xFF) | (red_green >> 36 & 0xFF00) | (blue >> 12 & 0xFF0000),
        )
