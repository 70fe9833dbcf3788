"""Colours an attractor by how often its orbits visit each pixel. A system is as in `chaos.py`."""

from typing import Any

import numpy as np

from fdsl_gen.raster.jit import inner, kernel
from fdsl_gen.raster.random import bits32
from fdsl_gen.raster.simd import LANES, greater, lesser, load, splat, store, store_four_bytes, where_less

F = np.float32
DECK = 512  # cards, each with one map
ROW = DECK + LANES
GOLDEN = 0.6180339887498949
SETTLE, SURVEY = 64, 256  # steps that the orbits take to reach the attractor, and then to find its box
HUES = 256
WHOLE = 2**23  # more than a drawing's pixels
_WHOLE_BITS = np.uint64(F(WHOLE).view(np.uint32))
_STEPS = 64  # at a time


@inner
def _deal(system: np.ndarray, deck: np.ndarray) -> None:
    """Fill a deck in which each map is as frequent as its odds, with one row for each of a to f.

    Sixteen orbits then take sixteen neighbouring cards from one random place, so none has to look its map up.
    """
    limits = deck[6 * ROW :]
    for card in range(ROW):
        golden = card % DECK * GOLDEN + 0.5 / DECK
        limits[card] = golden - int(golden)
    for column in range(6):
        for card in range(0, ROW, LANES):
            value, limit = splat(system[0, column]), 0.0
            for m in range(1, len(system)):
                limit += system[m - 1, 6]
                value = where_less(load(limits, card), limit, value, system[m, column])
            store(deck, column * ROW + card, value)


@inner
def _step(deck: np.ndarray, card: int, x: Any, y: Any) -> tuple[Any, Any]:
    a, b, c, d = load(deck, card), load(deck, ROW + card), load(deck, 2 * ROW + card), load(deck, 3 * ROW + card)
    return a * x + (b * y + load(deck, 4 * ROW + card)), c * x + (d * y + load(deck, 5 * ROW + card))


@inner
def _axis(lows: Any, highs: Any, zoom: float, shift: float, size: int, scratch: np.ndarray) -> tuple[float, float]:
    """The factor and the offset that turn a coordinate into pixels."""
    store(scratch, 0, lows)
    store(scratch, LANES, highs)
    low, high = scratch[0], scratch[LANES]
    for lane in range(LANES):
        low, high = min(low, scratch[lane]), max(high, scratch[LANES + lane])
    factor = zoom * size / max(high - low, 1e-6)
    return F(factor), F(0.5 + size * (0.5 + shift) - factor * (low + high) / 2)


@kernel
def visits(system: np.ndarray, key: int, total: int, zoom: complex, shift: complex, counts: np.ndarray) -> None:
    """Count the visits of `total` points to each pixel of a square. `counts` has a margin of one, for those outside.

    The attractor's box is stretched to fill the square, scaled by `zoom` along each axis and moved by `shift`.
    Adding `WHOLE` to a float32 rounds it, and leaves the whole number in its lowest bits.
    """
    deck, cards, places = np.empty(7 * ROW, F), np.empty(_STEPS, np.uint32), np.empty(_STEPS * LANES, F)
    _deal(system, deck)
    x = y = left = right = top = bottom = splat(0)
    for step in range(-SURVEY - SETTLE, 0):
        x, y = _step(deck, bits32(key, step) % DECK, x, y)
        if step <= -SURVEY:
            left, right, top, bottom = x, x, y, y
        left, right, top, bottom = lesser(x, left), greater(x, right), lesser(y, top), greater(y, bottom)
    side, flat, bits = len(counts), counts.ravel(), places.view(np.uint32)
    across, x0 = _axis(left, right, zoom.real, shift.real, side - 2, places)
    down, y0 = _axis(top, bottom, zoom.imag, shift.imag, side - 2, places)
    for at in range(len(flat)):
        flat[at] = 0
    for done in range(0, total, len(places)):
        for step in range(_STEPS):
            cards[step] = bits32(key, done + step) % DECK
        for step in range(_STEPS):
            x, y = _step(deck, cards[step], x, y)
            row = lesser(greater(y * down + y0, 0), side - 1) + WHOLE - WHOLE
            store(places, step * LANES, lesser(greater(x * across + x0, 0), side - 1) + (row * side + WHOLE))
        for i in range(min(len(places), total - done)):
            flat[np.uint64(bits[i]) - _WHOLE_BITS] += 1


@inner
def _spectrum(start: float, span: float, saturation: float, value: float, out: np.ndarray) -> None:
    """Colours of one saturation and value, as red + 2^8 green + 2^16 blue. Hues are in turns."""
    first, step, full, cut = F(6 * start), F(6 * span / HUES), F(255 * value + 0.5), F(255 * value * saturation)
    for i in range(HUES):
        packed = np.int32(0)
        for shift, offset in ((0, F(5)), (8, F(3)), (16, F(1))):
            k = first + step * F(i) + offset
            k -= F(6) * F(np.int32(k * F(1 / 6)))
            packed |= np.int32(full - cut * max(min(k, F(4) - k, F(1)), F(0))) << shift
        out[i] = packed


@kernel
def colour(counts: np.ndarray, field: np.ndarray, figure: np.ndarray, ground: np.ndarray, out: np.ndarray) -> None:
    """Paint the visited pixels by their counts and the rest by the field, and reduce them by a whole factor.

    `figure` and `ground` are each a first hue, a span of hues, a saturation and a value.
    """
    side, size = len(counts) - 2, len(out)
    palette, entries, sums = np.empty(2 * HUES, np.int32), np.empty(side, np.uint32), np.zeros(3 * side, np.int32)
    colours, factor, most = np.empty(3 * side + 1, np.uint8), side // size, np.int32(1)
    _spectrum(ground[0], ground[1], ground[2], ground[3], palette)
    _spectrum(figure[0], figure[1], figure[2], figure[3], palette[HUES:])
    for y in range(side):
        most = max(most, _largest(counts[y + 1][1:-1]))
    for y in range(side):
        _choose(counts[y + 1][1:], field[y], F(HUES - 1) / F(most), entries)
        for x in range(side):
            store_four_bytes(colours, 3 * x, palette[entries[x]])  # the next pixel overwrites the fourth
        _reduce(colours, sums, factor, y % factor == factor - 1, out[y // factor].ravel())


@inner
def _largest(row: np.ndarray) -> int:
    most = np.int32(0)
    for x in range(len(row)):
        most = max(most, row[x])
    return most


@inner
def _choose(counts: np.ndarray, heights: np.ndarray, per_visit: float, entries: np.ndarray) -> None:
    """Each pixel's entry in the palette: the ground's hues come first, for heights from -2 to 2."""
    for x in range(len(entries)):
        height = max(min(np.int32(heights[x] * F(HUES / 4) + F(HUES / 2)), np.int32(HUES - 1)), np.int32(0))
        entries[x] = np.int32(F(counts[x]) * per_visit + F(HUES)) if counts[x] else height


@inner
def _reduce(colours: np.ndarray, sums: np.ndarray, factor: int, last: bool, line: np.ndarray) -> None:
    """Add a row to the sums of its columns. After a pixel's last row, write the means and start again."""
    if factor == 1:
        for byte in range(len(line)):
            line[byte] = colours[byte]
        return
    for byte in range(len(sums)):
        sums[byte] += colours[byte]
    if last:
        share = F(1 / (factor * factor))
        for x in range(len(line) // 3):
            red = green = blue = 0
            for at in range(3 * x * factor, 3 * (x + 1) * factor, 3):
                red, green, blue = red + sums[at], green + sums[at + 1], blue + sums[at + 2]
            for channel, total in enumerate((red, green, blue)):
                line[3 * x + channel] = np.int32(F(total) * share + F(0.5))
        for byte in range(len(sums)):
            sums[byte] = 0
