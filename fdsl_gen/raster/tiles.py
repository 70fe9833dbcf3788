"""Paints a tiling of one shape.

The picture repeats every `height` rows, except for its colours. So the shapes are worked out once, for one band of
that height, as runs of pixels and a shade. Each band of the image is then block copies and one multiplication.
"""

import math

import numpy as np

from fdsl_gen.raster import pen
from fdsl_gen.raster.borders import blend_borders, border_shares
from fdsl_gen.raster.jit import inner, kernel
from fdsl_gen.raster.lattice import MARGIN, bounds, place
from fdsl_gen.raster.random import subkey
from fdsl_gen.raster.simd import BLOCK, LANES, copy_block, load, load_word, store

RUN = BLOCK // 3  # pixels that one block copy paints
_SLAB_PIXELS = 8192  # so that what is painted stays in the first-level cache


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
    """Paint `out[i]` with copies of `rings[i]`, in columns `pitches[i]` apart. Lengths are in pixels.

    A ring is closed, runs clockwise on screen around its tile's centre, and shares its second half with the first
    halves of its neighbours. Tile (0, 0) is centred on the top left corner.

    An outline of a pixel or more hides one of the two tiles in each border pixel. Under a thinner one, `blend` mixes
    them by area. It is True or None, so that the code for it is compiled only when it is used.
    """
    size = out.shape[1]
    bands = -(-size // height)
    rows = bands + 2 * MARGIN  # a tile's slot is (column + MARGIN) * rows + row + MARGIN
    steps = np.zeros((height, size + 1), np.int32)
    field = pen.new_field(1, height, size)
    slab = min(max(_SLAB_PIXELS // size, 1), height) if blend is None else height  # rows painted at a time
    runs = np.empty((slab * size + 1, 2), np.int32)
    line = np.empty(field.shape[2], np.uint8)
    shade = np.empty((slab, size * 3), np.uint8)
    canvas = np.empty(slab * size * 3 + BLOCK, np.uint8)
    for i in range(len(out)):
        ring, pitch = rings[i], pitches[i]
        columns = int(size / pitch) + 2 * MARGIN + 1
        swatches = np.empty(((columns + 1) * rows, BLOCK // 8), np.int64)
        _mix(keys[i], rows, swatches)
        _trace(ring, pitch, columns, rows, outline, steps, field)
        if blend is not None:
            pixels, shares = border_shares(ring, pitch, columns, rows, height, size)
        for top in range(0, height, slab):
            bottom = min(top + slab, height)
            count = _collect_runs(steps[top:bottom], height > 2 * RUN, columns * rows - 1, runs)
            _shade(field[0, top:bottom], outline, line, shade)
            for band in range(bands):
                for r in range(count):  # a copy overshoots its run, and the next one paints over that
                    copy_block(canvas, runs[np.uint64(r), 0], swatches, (runs[np.uint64(r), 1] + band) * (BLOCK // 8))
                if blend is not None:
                    blend_borders(pixels, shares, swatches[band:], canvas)
                _darken(canvas, shade.ravel(), out[i, band * height + top : band * height + bottom].ravel())


@inner
def _mix(key: int, rows: int, swatches: np.ndarray) -> None:
    """Fill each tile's block with its colour, over and over."""
    for column in range(len(swatches) // rows):
        for row in range(rows):
            c = colour(key, column - MARGIN, row - MARGIN)
            words = (c | c << 24 | c << 48, c >> 16 | c << 8 | c << 32 | c << 56, c >> 8 | c << 16 | c << 40)
            for w in range(BLOCK // 8):
                swatches[column * rows + row, w] = words[w % 3]


@inner
def _trace(
    ring: np.ndarray, pitch: float, columns: int, rows: int, outline: float, steps: np.ndarray, field: np.ndarray
) -> None:
    """Walk one tile of each column, noting in `steps` where its slot starts and ends, and in `field` its outline."""
    height, size = steps.shape[0], steps.shape[1] - 1
    reach = outline / 2 + 0.5
    across = bounds(ring)[0] + reach
    for column in range(-MARGIN, columns - MARGIN):
        if not -across < column * pitch < size + across:
            continue
        for s in range(len(ring) - 1):
            p, q = place(ring[s], column, pitch, height), place(ring[s + 1], column, pitch, height)
            low, high = min(p.imag, q.imag), max(p.imag, q.imag)
            sign = 1 if (q.imag < p.imag) != (column & 1) else -1
            slope = (q.real - p.real) / (q.imag - p.imag)
            for y in range(math.ceil(low - 0.5), math.ceil(high - 0.5)):
                x = min(max(math.ceil(p.real + (y + 0.5 - p.imag) * slope - 0.5), 0), size)
                band = math.floor((y + 0.5) * (1 / height))
                steps[np.uint64(y - band * height), np.uint64(x)] += sign * ((column + MARGIN) * rows + MARGIN - band)
            if outline > 0 and s < len(ring) // 2:
                for band in range(math.floor((low - reach) / height), math.floor((high + reach) / height) + 1):
                    shift = complex(0, band * height)
                    pen.approach(field, p - shift, q - shift, reach, (0.5 + 0.5j,))


@inner
def _collect_runs(steps: np.ndarray, sparse: bool, last_slot: int, runs: np.ndarray) -> int:
    """List these rows' runs as (byte position, slot), none longer than `RUN`, and clear `steps`."""
    height, size = steps.shape[0], steps.shape[1] - 1
    count = 0
    for y in range(height):
        slot, words = 0, steps[y].view(np.uint8)
        for start in range(0, size, RUN):
            always, end = True, min(start + RUN, size)
            if sparse and start + RUN < size and not _any_step(words, 4 * start):
                end = start + 1
            for x in range(start, end):  # no branch: an entry is kept only where a run starts
                step = steps[y, np.uint64(x)]
                slot += step
                runs[np.uint64(count), 0], runs[np.uint64(count), 1] = (y * size + x) * 3, slot
                count += (step != 0) | always
                always = False
        for x in range(size + 1):
            steps[y, x] = 0
    for r in range(count):  # in a sliver where flattened edges cross, the sum is no tile's slot
        runs[r, 1] = min(max(runs[r, 1], 0), last_slot)
    return count


@inner
def _any_step(row: np.ndarray, at: int) -> bool:
    found = 0
    for word in range(0, 4 * RUN, 8):
        found |= load_word(row, at + word)
    return found != 0


@inner
def _shade(field: np.ndarray, outline: float, line: np.ndarray, shade: np.ndarray) -> None:
    """Turn distances into the light, of 255, that the outline leaves to each byte, and clear `field`."""
    for y in range(len(field)):
        for x in range(0, len(line), LANES):
            at = y * len(line) + x
            distance = load(field, at)
            store(line, x, 255.5 - pen.ink(distance, outline, 1.0) * 255)
            store(field, at, distance * 0 + pen.FAR)
        row = shade[y]
        for x in range(len(row) // 3):
            row[3 * x] = row[3 * x + 1] = row[3 * x + 2] = line[x]


@inner
def _darken(canvas: np.ndarray, shade: np.ndarray, out: np.ndarray) -> None:
    for b in range(len(out)):
        out[b] = np.uint16(np.uint16(canvas[b]) * np.uint16(shade[b]) + np.uint16(255)) >> 8
