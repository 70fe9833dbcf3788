"""Colours an attractor by how often its orbits visit each pixel. A system is as in `chaos.py`."""

import numpy as np

from fdsl_gen.raster.jit import inner, kernel
from fdsl_gen.raster.random import bits32
from fdsl_gen.raster.simd import LANES, greater, lesser, load, splat, store, where_less

F = np.float32
DECK = 512  # cards, each with one map
ROW = DECK + LANES
GOLDEN = 0.6180339887498949
SETTLE, SURVEY = 64, 256  # steps that the orbits take to reach the attractor, and then to find its box
HUES = 256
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
def _advance(deck: np.ndarray, key: int, first: int, cards: np.ndarray, points: np.ndarray) -> None:
    """Take `_STEPS` more steps from the last sixteen of `points`, which are (2, n), and replace them all."""
    for step in range(_STEPS):
        cards[step] = bits32(key, first + step) % DECK
    count = _STEPS * LANES
    x, y = load(points, count - LANES), load(points, 2 * count - LANES)
    for step in range(_STEPS):
        at = cards[step]
        a, b, c, d = load(deck, at), load(deck, ROW + at), load(deck, 2 * ROW + at), load(deck, 3 * ROW + at)
        x, y = a * x + (b * y + load(deck, 4 * ROW + at)), c * x + (d * y + load(deck, 5 * ROW + at))
        store(points, step * LANES, x)
        store(points, count + step * LANES, y)


@kernel
def visits(system: np.ndarray, key: int, total: int, zoom: complex, shift: complex, counts: np.ndarray) -> None:
    """Count the visits of `total` points to each pixel of a square. `counts` has a margin of one, for those outside.

    The attractor's box is stretched to fill the square, scaled by `zoom` along each axis and moved by `shift`.
    """
    deck, points = np.empty(7 * ROW, F), np.zeros((2, _STEPS * LANES), F)
    cards, places, box = np.empty(_STEPS, np.int32), np.empty(_STEPS * LANES, np.uint32), np.empty((4, LANES), F)
    _deal(system, deck)
    _advance(deck, key, -SURVEY - SETTLE, cards, points)
    left = top = splat(np.inf)
    right = bottom = splat(-np.inf)
    for step in range(-SURVEY, 0, _STEPS):
        _advance(deck, key, step, cards, points)
        for at in range(0, len(places), LANES):
            x, y = load(points, at), load(points, len(places) + at)
            left, right, top, bottom = lesser(x, left), greater(x, right), lesser(y, top), greater(y, bottom)
    for row, lanes in enumerate((left, right, top, bottom)):
        store(box, row * LANES, lanes)
    side, flat, xs, ys = np.int32(len(counts)), counts.ravel(), points[0], points[1]
    across, x0 = _axis(box[0], box[1], zoom.real, shift.real, side - 2)
    down, y0 = _axis(box[2], box[3], zoom.imag, shift.imag, side - 2)
    for at in range(len(flat)):
        flat[at] = 0
    for done in range(0, total, len(places)):
        _advance(deck, key, done // LANES, cards, points)
        for i in range(len(places)):
            places[i] = _pixel(ys[i] * down + y0, side) * side + _pixel(xs[i] * across + x0, side)
        for i in range(min(len(places), total - done)):
            flat[places[i]] += 1


@inner
def _axis(lows: np.ndarray, highs: np.ndarray, zoom: float, shift: float, size: int) -> tuple[float, float]:
    """The factor and the offset that turn a coordinate into pixels."""
    low, high = lows[0], highs[0]
    for lane in range(LANES):
        low, high = min(low, lows[lane]), max(high, highs[lane])
    factor = zoom * size / max(high - low, 1e-6)
    return F(factor), F(1 + size * (0.5 + shift) - factor * (low + high) / 2)


@inner
def _pixel(place: float, side: int) -> int:
    place = place if place > 0 else F(0)  # NaN too
    return np.int32(place if place < F(side - 1) else F(side - 1))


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
    palette, entries, sums = np.empty(2 * HUES, np.int32), np.empty(side, np.uint32), np.zeros((3, side), np.int32)
    colours, factor, most = np.empty(side, np.int32), side // size, np.int32(1)
    _spectrum(ground[0], ground[1], ground[2], ground[3], palette)
    _spectrum(figure[0], figure[1], figure[2], figure[3], palette[HUES:])
    for y in range(side):
        row = counts[y + 1][1:]
        for x in range(side):
            most = max(most, row[x])
    per_visit = F(HUES - 1) / F(most)
    for y in range(side):
        row, heights, line = counts[y + 1][1:], field[y], out[y // factor].ravel()
        for x in range(side):
            height = _pixel(heights[x] * F(HUES / 4) + F(HUES / 2), HUES)
            entries[x] = np.int32(F(row[x]) * per_visit + F(HUES)) if row[x] else height
        for x in range(side):
            colours[x] = palette[entries[x]]
        if factor == 1:
            for x in range(side):
                line[3 * x], line[3 * x + 1], line[3 * x + 2] = colours[x], colours[x] >> 8, colours[x] >> 16
        else:
            _average(colours, sums, factor, y % factor == factor - 1, line)


@inner
def _average(colours: np.ndarray, sums: np.ndarray, factor: int, last: bool, line: np.ndarray) -> None:
    """Add a row to the sums of its columns. After a pixel's last row, write the means and start again."""
    share = F(1 / (factor * factor))
    for channel in range(3):
        total = sums[channel]
        for x in range(len(colours)):
            total[x] += np.int32(colours[x] >> 8 * channel) & 255
        for x in range(len(line) // 3 if last else 0):
            whole = 0
            for at in range(x * factor, (x + 1) * factor):
                whole, total[np.uint64(at)] = whole + total[np.uint64(at)], 0
            line[3 * x + channel] = np.int32(F(whole) * share + F(0.5))
