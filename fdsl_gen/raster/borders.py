"""Blends the pixels where tiles meet, by exact area."""

import math
from typing import NamedTuple

import numpy as np

from fdsl_gen.raster.areas import FIELDS, add_areas, cut_into_rows
from fdsl_gen.raster.jit import inner, kernel
from fdsl_gen.raster.lattice import Lattice, bounds, slot, visible_columns
from fdsl_gen.raster.marks import new_marks, take_first

WHOLE = 4096  # a whole pixel's area, in the units that borders are blended in
_HALF = WHOLE // 2 * (1 + (1 << 20) + (1 << 40))  # rounds each channel of a sum

# A part is what one tile covers of one pixel. Parts count from 1, and `earlier` is the pixel's part before, or 0.
PART = np.dtype([("pixel", "u4"), ("slot", "u4"), ("share", "i4"), ("earlier", "u4")], align=True)
# A pair is a pixel of two tiles, the second of which has the rest of the area. Nearly all border pixels are pairs.
PAIR = np.dtype([("byte", "u4"), ("first", "u4"), ("second", "u4"), ("share", "i4")], align=True)


class Blender(NamedTuple):
    """Room to work in, and then the band's border pixels."""

    pieces: np.ndarray
    steps: np.ndarray  # one tile's areas, as differences
    marks: np.ndarray
    latest: np.ndarray  # for each pixel of the band, its last part, or 0
    parts: np.ndarray
    pairs: np.ndarray
    corners: np.ndarray  # the last part of each border pixel that is no pair


@kernel
def new_blender(rings: np.ndarray, most_columns: int, height: int, size: int) -> Blender:
    (across, down), cells = bounds(rings.ravel()), _most_cells(rings)
    rows, width, count = int(2 * down) + 4, int(2 * across) + 5, cells * most_columns + 2
    pieces, steps, marks = np.empty((FIELDS, cells)), np.zeros((rows, width)), new_marks(rows, width)
    parts, pairs, corners = np.empty(count, PART), np.empty(count, PAIR), np.empty(count, np.uint32)
    return Blender(pieces, steps, marks, np.zeros(height * size, np.uint32), parts, pairs, corners)


@inner
def _most_cells(rings: np.ndarray) -> int:
    """No ring passes through more pixels than this."""
    most = 0.0
    for ring in rings:
        cells = 0.0
        for s in range(len(ring) - 1):
            cells += abs(ring[s + 1].real - ring[s].real) + abs(ring[s + 1].imag - ring[s].imag) + 3
        most = max(most, cells)
    return math.ceil(most)


@inner
def find_borders(ring: np.ndarray, lattice: Lattice, blender: Blender) -> tuple[int, int]:
    """List the band's pairs and corners in the blender, and return their counts."""
    (across, down), (first, stop), end = bounds(ring), visible_columns(ring, lattice, 0.0), 1
    for leftmost in (first, first + 1):
        top = math.floor((leftmost & 1) * lattice.height / 2 - down) - 1
        pieces = cut_into_rows(ring, leftmost, lattice, top, blender.pieces)
        for column in range(leftmost, stop, 2):
            left = math.floor(column * lattice.pitch - across) - 1
            add_areas(blender.pieces, pieces, column * lattice.pitch, left, blender.steps, blender.marks)
            end = _list_parts(column, left, top, lattice, blender, end)
    return _pair_up(blender, end)


@inner
def _list_parts(column: int, left: int, top: int, lattice: Lattice, blender: Blender, end: int) -> int:
    """List a tile's parts from `end` on, clear its steps, and return the new end."""
    band, band_row = divmod(top, lattice.height)
    for y in range(len(blender.steps)):
        steps, marks, tile, area = blender.steps[y], blender.marks[y], slot(column, -band, lattice), 0.0
        for word in range(len(marks)):
            bits, marks[word] = marks[word], 0
            while bits:  # no branch: an entry is kept only if the pixel is in the frame, and neither empty nor full
                x, bits = take_first(word, bits)
                area, steps[np.uint64(x)] = area + steps[np.uint64(x)], 0
                part = blender.parts[np.uint64(end)]
                part.pixel, part.slot, part.share = (
                    band_row * lattice.size + left + x,
                    tile,
                    int(abs(area) * WHOLE + 0.5),
                )
                end += (abs(abs(area) - 0.5) < 0.5 - 0.5 / WHOLE) & (np.uint64(left + x) < np.uint64(lattice.size))
        band, band_row = (band + 1, 0) if band_row + 1 == lattice.height else (band, band_row + 1)
    return end


@inner
def _pair_up(blender: Blender, end: int) -> tuple[int, int]:
    parts, latest, pairs, corners = blender.parts, blender.latest, 0, 0
    parts[0].share, parts[0].earlier = 0, 0
    for i in range(1, end):
        parts[i].earlier, latest[parts[i].pixel] = latest[parts[i].pixel], i
    for i in range(1, end):
        part, pair = parts[i], blender.pairs[np.uint64(pairs)]
        other, shared = parts[part.earlier], (latest[part.pixel] == i) & (part.earlier > 0)
        pair.byte, pair.first, pair.second, pair.share = 3 * part.pixel, part.slot, other.slot, part.share
        is_pair = (other.earlier == 0) & (part.share + other.share == WHOLE)
        pairs += shared & is_pair
        if shared > is_pair:
            _add_up(parts, i)
            blender.corners[corners], corners = i, corners + 1
    for i in range(1, end):
        latest[parts[i].pixel] = 0
    return pairs, corners


@inner
def _add_up(parts: np.ndarray, last: int) -> None:
    """Scale a pixel's rounded shares to a whole."""
    at, total = last, 0
    while at:
        at, total = np.int64(parts[at].earlier), total + parts[at].share
    at = last
    while at:
        parts[at].share = int(parts[at].share * (WHOLE / total))
        at = np.int64(parts[at].earlier)


@inner
def spread(colour: int) -> int:
    """0xBBGGRR with its channels 20 bits apart, so that one multiplication weights all three."""
    return colour & 0xFF | (colour & 0xFF00) << 12 | (colour & 0xFF0000) << 24


@inner
def blend_borders(blender: Blender, pairs: int, corners: int, colours: np.ndarray, canvas: np.ndarray) -> None:
    """Repaint each border pixel as the mean of its tiles by area. `colours` holds each slot's, spread."""
    for i in range(pairs):
        pair = blender.pairs[i]
        first, second = colours[pair.first], colours[pair.second]
        _set(canvas, pair.byte, second * WHOLE + (first - second) * pair.share + _HALF)
    for i in range(corners):
        at, total = blender.corners[i], _HALF
        byte = 3 * blender.parts[at].pixel
        while at:
            part = blender.parts[at]
            at, total = part.earlier, total + colours[part.slot] * part.share
        _set(canvas, byte, total)


@inner
def _set(canvas: np.ndarray, byte: int, total: int) -> None:
    at = np.uint64(byte)
    canvas[at], canvas[at + np.uint64(1)], canvas[at + np.uint64(2)] = total >> 12, total >> 32, total >> 52
