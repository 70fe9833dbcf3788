"""Turns strokes from any source into binary records: parses their JSON, and simplifies raw ones as Google does.

These kernels share a file because they are compiled into each other.
"""

import numpy as np

from fdsl_gen.raster.jit import inner, kernel
from sketch_builder.drawings import HEADER, KEY, RECOGNIZED, STROKES, Drawings

EPSILON = 2.0  # of Ramer-Douglas-Peucker, in a frame of 255
MOST = 0xFFFF  # strokes in a drawing, and points in a stroke
_LARGEST = 1e15
_OPEN, _CLOSE, _COMMA, _MINUS, _PLUS, _POINT, _ZERO, _E, _SPACE = b"[],-+.0e "


class BadDrawing(ValueError):
    """Drawing `args[0]` of a batch can't be packed."""

    expected = f"a list of strokes [xs, ys] with equally many numbers in both, and at most {MOST:,} of each"


def from_json(texts: list[bytes], keys: np.ndarray, recognized: np.ndarray, words: frozenset[str]) -> Drawings:
    """Drawings from the JSON text of their strokes."""
    text = np.frombuffer(b"\0".join([*texts, b""]), np.uint8)
    ends = np.cumsum(np.fromiter(map(len, texts), np.int64, len(texts)) + 1) - 1
    data, borders = np.empty(len(text) + HEADER * len(texts), np.uint8), np.zeros(len(texts) + 1, np.int64)
    done = _pack_json(text, ends, max(map(len, texts), default=0) // 2 + 1, data, borders)
    return _finished(data, borders, done, keys, recognized, words)


def from_offsets(rows: np.ndarray, counts: np.ndarray) -> Drawings:
    """Drawings from sketch-rnn's float64 rows (dx, dy, pen lifted), `counts[i]` for drawing i."""
    data, borders = np.empty(4 * len(rows) + HEADER * len(counts), np.uint8), np.zeros(len(counts) + 1, np.int64)
    done = _pack_offsets(rows, counts, counts.max(initial=0) + 1, data, borders)
    return _finished(data, borders, done, np.zeros(len(counts), "<u8"), np.ones(len(counts), bool), frozenset())


def from_points(points: np.ndarray, lengths: list[int], simplified: bool) -> Drawings:
    """One drawing from the complex points of all its strokes, of which stroke i has `lengths[i]`."""
    if not np.abs(points.view(float)).max() < _LARGEST:
        raise BadDrawing(0)
    data, axes = np.empty(HEADER + 2 * (len(points) + len(lengths)), np.uint8), np.stack([points.real, points.imag])
    end = _pack(axes, np.cumsum([0, *lengths]), len(lengths), simplified, np.empty(len(points), bool), data, 0)
    return _finished(data, np.array([0, end]), int(end > 0), np.zeros(1, "<u8"), np.ones(1, bool), frozenset())


def _finished(
    data: np.ndarray, borders: np.ndarray, done: int, keys: np.ndarray, recognized: np.ndarray, words: frozenset[str]
) -> Drawings:
    if done < len(keys):
        raise BadDrawing(done)
    data, starts = data[: borders[-1]].copy(), borders[:-1]
    data[starts[:, None] + np.arange(KEY, KEY + 8)] = keys.astype("<u8").view(np.uint8).reshape(-1, 8)
    data[starts + RECOGNIZED] = recognized
    return Drawings.packed(data, borders, words)


@kernel
def _pack_json(text: np.ndarray, ends: np.ndarray, room: int, data: np.ndarray, borders: np.ndarray) -> int:
    points, breaks, kept = np.empty((3, room)), np.zeros(room + 1, np.int64), np.empty(room, np.bool_)
    for i in range(len(ends)):
        strokes, simplified = _parse(text, ends[i - 1] + 1 if i else 0, ends[i], points, breaks)
        if strokes < 0:
            return i
        borders[i + 1] = _pack(points, breaks, strokes, simplified, kept, data, borders[i])
        if borders[i + 1] < 0:
            return i
    return len(ends)


@kernel
def _pack_offsets(rows: np.ndarray, counts: np.ndarray, room: int, data: np.ndarray, borders: np.ndarray) -> int:
    points, breaks, kept = np.empty((3, room)), np.zeros(room + 1, np.int64), np.ones(room, np.bool_)
    row = 0
    for i in range(len(counts)):
        x, y, strokes = 0.0, 0.0, 0
        for k in range(counts[i]):
            x, y = x + rows[row, 0], y + rows[row, 1]
            if not (abs(x) < _LARGEST and abs(y) < _LARGEST and rows[row, 2] in (0.0, 1.0)):
                return i
            points[0, k], points[1, k] = x, y
            if rows[row, 2] or k == counts[i] - 1:
                strokes += 1
                breaks[strokes] = k + 1
            row += 1
        _frame(points, counts[i])
        borders[i + 1] = _write(points, breaks, strokes, kept, data, borders[i])
        if borders[i + 1] < 0:
            return i
    return len(counts)


@inner
def _pack(
    points: np.ndarray, breaks: np.ndarray, strokes: int, simplified: bool, kept: np.ndarray, data: np.ndarray, at: int
) -> int:
    """Frame and thin a raw drawing, and `_write` it."""
    kept[: breaks[strokes]] = simplified
    if not simplified:
        _frame(points, breaks[strokes])
        for s in range(strokes):
            _thin(points, breaks[s], breaks[s + 1] - 1, kept)
    return _write(points, breaks, strokes, kept, data, at)


@inner
def _parse(text: np.ndarray, at: int, end: int, points: np.ndarray, breaks: np.ndarray) -> tuple[int, bool]:
    """Read one drawing's points. Returns its stroke count, or -1, and whether it is simplified already.

    `text[end]` is a zero byte, which no rule accepts, so nothing reads past it.
    """
    depth = strokes = axis = n = 0
    simplified, needs_comma, needs_value = True, False, False
    while at < end:
        byte = text[np.uint64(at)]
        if depth == 3 and not needs_comma and (_ZERO <= byte <= _ZERO + 9 or byte == _MINUS):
            value, at = _number(text, at)
            if not abs(value) < _LARGEST:
                return -1, False
            points[axis, np.uint64(n)] = value
            simplified &= (axis < 2) & (0 <= value <= 255) & (value == np.floor(value))
            n += 1
            needs_value = text[np.uint64(at)] == _COMMA
            needs_comma = not needs_value
            at += needs_value
            continue
        if byte == _OPEN and depth < 3 and not needs_comma and axis < 3:
            depth, n, needs_value = depth + 1, breaks[strokes], False
        elif byte == _CLOSE and depth > 0 and not needs_value:
            if depth == 3:
                if axis == 1 and n != breaks[strokes + 1]:
                    return -1, False
                if axis == 0:
                    breaks[strokes + 1] = n
                axis += 1
            elif depth == 2:
                if axis < 2:
                    return -1, False
                strokes, axis = strokes + (breaks[strokes + 1] > breaks[strokes]), 0
            depth, needs_comma = depth - 1, True
        elif byte == _COMMA and depth > 0 and needs_comma:
            needs_comma, needs_value = False, True
        elif not 0 < byte <= _SPACE:
            return -1, False
        at += 1
    return (strokes if depth == 0 and needs_comma else -1), simplified


@inner
def _digits(text: np.ndarray, at: int) -> tuple[float, int]:
    """The value of up to 18 digits, or NaN if there are none; and where they end."""
    start, whole = at, 0
    while _ZERO <= text[np.uint64(at)] <= _ZERO + 9 and at - start < 18:
        whole = whole * 10 + (text[np.uint64(at)] - _ZERO)
        at += 1
    return (float(whole) if at > start else np.nan), at


@inner
def _number(text: np.ndarray, at: int) -> tuple[float, int]:
    negative = text[np.uint64(at)] == _MINUS
    value, at = _digits(text, at + negative)
    if text[np.uint64(at)] == _POINT:
        fraction, after = _digits(text, at + 1)
        value += fraction / 10.0 ** (after - at - 1)
        at = after
        while _ZERO <= text[at] <= _ZERO + 9:
            at += 1
    if text[np.uint64(at)] | 0x20 == _E:
        sign = text[at + 1]
        exponent, at = _digits(text, at + 1 + (sign in (_MINUS, _PLUS)))
        power = 10.0 ** int(min(exponent, 300.0)) if exponent >= 0 else np.nan
        value = value / power if sign == _MINUS else value * power
    return -value if negative else value, at


@inner
def _frame(points: np.ndarray, count: int) -> None:
    """Move to the top left, and scale so that the larger side is 255."""
    left = top = np.inf
    side = 0.0
    for k in range(count):
        left, top = min(left, points[0, k]), min(top, points[1, k])
    for k in range(count):
        side = max(side, points[0, k] - left, points[1, k] - top)
    scale = 255 / side if side > 1e-100 else 0.0
    for k in range(count):
        points[0, k], points[1, k] = (points[0, k] - left) * scale, (points[1, k] - top) * scale


@inner
def _thin(points: np.ndarray, first: int, last: int, kept: np.ndarray) -> None:
    """Ramer-Douglas-Peucker. The marks in `kept` serve as its stack: the next one ends the stretch at hand."""
    kept[first] = kept[last] = True
    end = last
    while first < last:
        x0, y0 = points[0, first], points[1, first]
        dx, dy = points[0, end] - x0, points[1, end] - y0
        inverse, worst, farthest = 1 / max(dx * dx + dy * dy, 1e-12), EPSILON * EPSILON, first
        for k in range(first + 1, end):
            x, y = points[0, k] - x0, points[1, k] - y0
            along = min(max((x * dx + y * dy) * inverse, 0.0), 1.0)
            x, y = x - along * dx, y - along * dy
            distance = x * x + y * y
            if distance > worst:
                worst, farthest = distance, k
        if farthest > first:
            kept[farthest], end = True, farthest
        else:
            first, end = end, min(end + 1, last)
            while not kept[end]:
                end += 1


@inner
def _write(points: np.ndarray, breaks: np.ndarray, strokes: int, kept: np.ndarray, data: np.ndarray, at: int) -> int:
    """Append a record with an empty header. Returns its end, or -1 if it is too large for the format."""
    for k in range(at, at + STROKES):
        data[k] = 0
    data[at + STROKES], data[at + STROKES + 1] = strokes & 0xFF, strokes >> 8
    at += HEADER
    for s in range(strokes):
        n = 0
        for k in range(breaks[s], breaks[s + 1]):
            n += kept[k]
        if max(n, strokes) > MOST:
            return -1
        data[at], data[at + 1] = n & 0xFF, n >> 8
        at += 2
        for k in range(breaks[s], breaks[s + 1]):
            if kept[k]:
                data[at], data[at + n] = int(points[0, k] + 0.5), int(points[1, k] + 0.5)
                at += 1
        at += n
    return at
