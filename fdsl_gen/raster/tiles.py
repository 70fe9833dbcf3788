"""Paints a tiling of one shape.

The picture repeats every `height` rows, except for its colours. So the shapes are worked out once, for one band of
that height, as runs of pixels and blocks of shade. Each band of the image is then block copies and multiplications.

A ring is closed, runs clockwise on screen around its tile's centre, and shares its second half with the first halves
of its neighbours. Tile (0, 0) is centred on the top left corner. Lengths are in pixels.
"""

import math

import numpy as np

from fdsl_gen.raster import pen
from fdsl_gen.raster.borders import blend_borders, find_borders, new_blender, spread
from fdsl_gen.raster.instructions import all_equal, darken
from fdsl_gen.raster.jit import inner, kernel
from fdsl_gen.raster.lattice import MARGIN, Lattice, new_lattice, place, slot, visible_columns
from fdsl_gen.raster.random import subkey
from fdsl_gen.raster.runs import find_runs, new_tracer
from fdsl_gen.raster.simd import BLOCK, LANES, RAMP, copy_block, load, splat, store, where_less
from fdsl_gen.raster.spans import copy, fill


@inner
def colour(key: int, column: int, row: int) -> int:
    """A tile's colour, as 0xBBGGRR."""
    return subkey(subkey(key, column), row) & 0xFFFFFF


@kernel
def paint(
    rings: np.ndarray,
    pitches: np.ndarray,
    height: int,
    outline: float,
    blend: bool | None,
    keys: np.ndarray,
    out: np.ndarray,
) -> None:
    """Paint `out[i]` with copies of `rings[i]`, in columns `pitches[i]` apart.

    An outline of a pixel or more hides one of the two tiles in each border pixel. Under a thinner one, `blend` mixes
    them by area. It is True or None, so that the code for it is compiled only when it is used.
    """
    size = out.shape[1]
    tracer, field = new_tracer(height, size), pen.new_field(1, height if outline else 0, size)
    blocks, shades = np.empty((field.size // LANES + 1, 2), np.int32), np.empty(field.size, np.uint8)
    last_band = np.empty(height * size * 3 + BLOCK, np.uint8)  # blocks overshoot, so it can't be painted in place
    if blend is not None:
        blender = new_blender(rings, new_lattice(size, pitches.min(), height).columns, height, size)
    for i in range(len(out)):
        ring, lattice, image = rings[i], new_lattice(size, pitches[i], height), out[i].ravel()
        swatches = np.empty(((lattice.columns + 1) * lattice.rows, BLOCK // 8), np.int64)
        colours = np.empty(len(swatches), np.int64)
        _mix(keys[i], lattice, swatches, colours)
        runs, shaded = find_runs(ring, lattice, outline, tracer), 0
        if outline:
            _draw_outline(ring, lattice, outline, field)
            shaded = _shade(field, outline, size, blocks, shades)
        if blend is not None:
            pairs, corners = find_borders(ring, lattice, blender)
        for band, top in enumerate(range(0, size, height)):
            canvas = image[top * size * 3 :] if top + height < size else last_band
            _fill(runs, swatches[band:], canvas)
            if blend is not None:
                blend_borders(blender, pairs, corners, colours[band:], canvas)
            for b in range(shaded):
                darken(canvas, 3 * blocks[b, 1], shades, b * LANES)
        copy(last_band, image[top * size * 3 :])


@kernel
def number_tiles(rings: np.ndarray, pitches: np.ndarray, height: int, masks: np.ndarray) -> None:
    """Give each pixel the number of the tile at its centre. Tiles count from 1 as reading meets them, up to 255."""
    size = masks.shape[1]
    tracer = new_tracer(height, size)
    for i in range(len(masks)):
        lattice = new_lattice(size, pitches[i], height)
        runs, numbers, count = (
            find_runs(rings[i], lattice, 0.0, tracer),
            np.zeros((lattice.columns + 1) * lattice.rows, np.uint8),
            0,
        )
        for band, top in enumerate(range(0, size, height)):
            pixels = masks[i, top : top + height].ravel()
            for r in range(np.searchsorted(runs[:, 0], len(pixels))):
                tile, stop = runs[r, 1] + band, runs[r + 1, 0] if r + 1 < len(runs) else len(pixels)
                if not numbers[tile]:
                    numbers[tile] = count = min(count + 1, 255)
                fill(pixels[runs[r, 0] : stop], numbers[tile])


@inner
def _mix(key: int, lattice: Lattice, swatches: np.ndarray, colours: np.ndarray) -> None:
    """Fill each tile's block with its colour, over and over, and note that colour for blending."""
    for column in range(-MARGIN, len(swatches) // lattice.rows - MARGIN):
        for row in range(-MARGIN, lattice.rows - MARGIN):
            c, tile = colour(key, column, row), np.uint64(slot(column, row, lattice))
            colours[tile] = spread(c)
            words = (c | c << 24 | c << 48, c >> 16 | c << 8 | c << 32 | c << 56, c >> 8 | c << 16 | c << 40)
            for w in range(BLOCK // 8):
                swatches[tile, w] = words[w % 3]


@inner
def _fill(runs: np.ndarray, swatches: np.ndarray, canvas: np.ndarray) -> None:
    """A copy overshoots its run, and the next one paints over that."""
    for r in range(len(runs)):
        copy_block(canvas, 3 * runs[r, 0], swatches, runs[r, 1] * (BLOCK // 8))


@inner
def _draw_outline(ring: np.ndarray, lattice: Lattice, outline: float, field: np.ndarray) -> None:
    """Lower the band's field to the squared distance from the first half of each tile's ring."""
    height, reach = lattice.height, outline / 2 + 0.5
    first, stop = visible_columns(ring, lattice, reach)
    for leftmost in (first, first + 1):
        for s in range(len(ring) // 2):
            start, end = place(ring[s], leftmost, lattice).imag, place(ring[s + 1], leftmost, lattice).imag
            low, high = min(start, end) - reach, max(start, end) + reach
            for band in range(math.floor(low / height), math.floor(high / height) + 1):
                shift = complex(0, band * height)
                for column in range(leftmost, stop, 2):
                    p, q = place(ring[s], column, lattice), place(ring[s + 1], column, lattice)
                    pen.approach(field, p - shift, q - shift, reach)


@inner
def _shade(field: np.ndarray, outline: float, size: int, blocks: np.ndarray, shades: np.ndarray) -> int:
    """Note the light, of 255, that the outline leaves in each block of `LANES` pixels near it, and clear `field`.

    A block is listed as its place in the field and in the band. Returns how many there are.
    """
    _, height, stride = field.shape
    count = np.uint64(0)
    for y in range(height):
        for x in range(0, size, LANES):  # no branch: an entry is kept only if a line came near
            blocks[count, 0], blocks[count, 1] = y * stride + x, y * size + x
            count += np.uint64(not all_equal(field, y * stride + x, pen.FAR))
    for b in range(np.int64(count)):
        at = blocks[b, 0]
        light = 255.5 - pen.ink(load(field, at), outline, 1.0) * 255
        store(shades, b * LANES, where_less(load(RAMP, 0), size - np.uint32(at) % np.uint32(stride), light, 255))
        store(field, at, splat(pen.FAR))
    return np.int64(count)
