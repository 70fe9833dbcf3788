"""Paints the scenes of `shapes.py` from front to back, on blocks of 4 x 4 pixels, so that little is painted twice.

Each helper reads its shape's numbers before its loop: the compiler can't tell that the loop's stores leave them alone.
"""

from typing import Any

import numpy as np

from fdsl_gen.raster.jit import inner, kernel
from fdsl_gen.raster.simd import (
    LANES,
    absolute,
    any_less,
    greater,
    lesser,
    load,
    splat,
    sqrt,
    store,
    store_square,
    where_less,
)

F = np.float32
BLOCK = 5 * LANES
CLEAR, RED, GREEN, BLUE, OWNER = range(0, BLOCK, LANES)  # a block of the canvas; CLEAR is the share still unpainted
ALONG, ACROSS, DEPTH, NOISE, WAVE = range(0, BLOCK, LANES)  # a block of the queue
BAND = 512  # blocks on the canvas: a band of the image that stays in the cache
QUEUE = 48  # blocks that are coloured together
HIDDEN = 1 / 256  # a block with no more than this left clear is finished
FINER, WEAKER, TURN = F(1.75), F(0.72), np.complex64(-0.4161 + 0.9093j)  # from one wave of the noise to the next
COLUMNS, ROWS = np.tile(np.arange(4, dtype=F), 4), np.repeat(np.arange(4, dtype=F), 4)


@kernel
def paint(shapes: np.ndarray, ends: np.ndarray, out: np.ndarray, masks: np.ndarray) -> None:
    """Fill `out`, and `masks` unless it is empty. A pixel's owner is the shape that leaves it less than half clear."""
    size, owned = out.shape[1], len(masks) > 0
    side = (size + 3) // 4
    rows = min(max(BAND // side, 1), side)
    canvas, queue = _aligned(rows * side * BLOCK), _aligned((QUEUE + side) * BLOCK)
    spots, unfinished = np.empty(QUEUE + side, np.int64), np.empty(rows * side, np.bool_)
    frame, boxes = np.empty(rows * side * LANES * 3, np.uint8), np.empty((len(shapes), 4), np.int32)
    for j in range(len(shapes)):
        boxes[j, 0], boxes[j, 1], boxes[j, 2], boxes[j, 3] = _box(shapes[j], size)
    for i in range(len(out)):
        for first in range(0, side, rows):
            band = first, min(first + rows, side)
            _clear(canvas, unfinished, owned)
            for j in range(ends[i - 1] if i else 0, ends[i]):
                box = boxes[j, 0], boxes[j, 1], max(boxes[j, 2], band[0]), min(boxes[j, 3], band[1])
                if box[2] < box[3]:
                    _lay(shapes[j], box, first, size, canvas, unfinished, queue, spots, owned)
            _develop(canvas, frame, out[i, 4 * band[0] : 4 * band[1]].ravel(), size, np.int64(3))
            if owned:
                _develop(canvas, frame, masks[i, 4 * band[0] : 4 * band[1]].ravel(), size, np.int64(1))


@kernel
def _aligned(count: int) -> np.ndarray:
    """Floats that start on a cache line."""
    spare = np.empty(count + LANES, np.float32)
    return spare[(64 - np.int64(spare.ctypes.data) % 64) // 4 :]


@inner
def _clear(canvas: np.ndarray, unfinished: np.ndarray, owned: bool) -> None:
    for block in range(len(unfinished)):
        unfinished[block] = True
        for plane, value in ((CLEAR, 1), (RED, 0), (GREEN, 0), (BLUE, 0)):
            store(canvas, block * BLOCK + plane, splat(value))
        if owned:
            store(canvas, block * BLOCK + OWNER, splat(-1))


@inner
def _margin(shape: Any, pixel: float) -> float:
    """How far outside its edge a shape can show."""
    return (pixel + shape.soft) * F(0.5) + shape.rough


@inner
def _box(shape: Any, size: int) -> tuple[int, int, int, int]:
    """The first column of blocks that a shape can reach and the one after the last, then the same for rows."""
    taper, skew, radius = abs(shape.taper), abs(shape.skew), np.sqrt(shape.corner)
    u = min(radius, (F(1) + skew) / (F(1) - taper * skew))
    v = min(radius, F(1) + taper * u) + abs(shape.bend) * u * u
    along, across, x, y = u * shape.length, v * shape.width, abs(shape.axis.real), abs(shape.axis.imag)
    margin = _margin(shape, F(1) / F(size))
    left, right = _span(shape.centre.real, along * x + across * y + margin, size)
    top, bottom = _span(shape.centre.imag, along * y + across * x + margin, size)
    return left, right, top, bottom


@inner
def _span(centre: float, half: float, size: int) -> tuple[int, int]:
    """The blocks that hold the pixels whose centres lie within `half` of `centre`."""
    first, last = int((centre - half) * F(size) + F(0.5)), int((centre + half) * F(size) + F(0.5))
    return max(first, 0) >> 2, (min(last, size) + 3) >> 2


@inner
def _lay(
    shape: Any,
    box: tuple[int, int, int, int],
    first_row: int,
    size: int,
    canvas: np.ndarray,
    unfinished: np.ndarray,
    queue: np.ndarray,
    spots: np.ndarray,
    owned: bool,
) -> None:
    """Queue the unfinished blocks in a shape's box, keep those that it touches, and colour them.

    The queue grows and shrinks without a branch, and lets each step run over many blocks that don't wait on each other.
    """
    (left, right, top, bottom), side, pixel, count = box, (size + 3) // 4, F(1) / F(size), 0
    for row in range(top, bottom):
        for column in range(left, right):
            block = (row - first_row) * side + column
            spots[np.uint64(count)] = block << 32 | row << 16 | column
            count += unfinished[np.uint64(block)]
        if count >= QUEUE or (count and row == bottom - 1):
            count = _keep_touched(shape, pixel, queue, spots[:count])
            if count:
                _add_noise(shape, pixel, queue, count)
                _add_pattern(shape, pixel, queue, count)
                _colour(shape, pixel, canvas, unfinished, queue, spots[:count], owned)
            count = 0


@inner
def _keep_touched(shape: Any, pixel: float, queue: np.ndarray, spots: np.ndarray) -> int:
    """Note each pixel's place in the shape's frame, and its depth inside the edge to first order.

    A spot comes as a block's number, row and column in one, and the numbers of the blocks that are kept take its place.
    """
    length, width, corner, cos, sin = shape.length, shape.width, shape.corner, shape.axis.real, shape.axis.imag
    per_length, per_width = F(1) / (length * length), F(1) / (width * width)  # of their squares
    lean, slant, bend = shape.skew * length / width, shape.taper * width / length, shape.bend * width * per_length
    per_end, per_side = F(1) / np.sqrt(F(1) + lean * lean), F(1) / np.sqrt(F(1) + slant * slant)
    xs, ys = (load(COLUMNS, 0) + 0.5) * pixel - shape.centre.real, (load(ROWS, 0) + 0.5) * pixel - shape.centre.imag
    first_along, first_across, margin, count = xs * cos + ys * sin, ys * cos - xs * sin, _margin(shape, pixel), 0
    for spot in spots:
        row, column = spot >> 16 & 0xFFFF, spot & 0xFFFF
        x, y = F(4 * column) * pixel, F(4 * row) * pixel
        along = first_along + (x * cos + y * sin)
        across = first_across + (y * cos - x * sin) - along * along * bend
        depth = lesser(
            (across * lean + length - absolute(along)) * per_end, (along * slant + width - absolute(across)) * per_side
        )
        if corner < 4:
            uu, vv = along * along * per_length, across * across * per_width
            depth = lesser((corner - uu - vv) / sqrt(uu * (F(4) * per_length) + vv * (F(4) * per_width)), depth)
        store(queue, count * BLOCK + ALONG, along)
        store(queue, count * BLOCK + ACROSS, across)
        store(queue, count * BLOCK + DEPTH, depth)
        spots[np.uint64(count)] = spot >> 32
        count += any_less(splat(-margin), depth)
    return count


@inner
def _wave(cycles: Any) -> Any:
    """Two parabolas that resemble a sine, from -1/16 to 1/16. Adding 1.5 x 2^23 rounds a float32 to a whole number."""
    part = cycles - ((cycles + 12582912) - 12582912)
    return part * (0.5 - absolute(part))


@inner
def _visible(frequency: float, blur: float) -> float:
    """How much is left of a wave under a blur of this width. Nothing is, of one that would alias."""
    return min(F(1), F(2.2) - F(4.4) * frequency * blur)


@inner
def _add_noise(shape: Any, pixel: float, queue: np.ndarray, count: int) -> None:
    for at in range(0, count * BLOCK, BLOCK):
        store(queue, at + NOISE, splat(0))
        store(queue, at + WAVE, splat(0))
    frequency, direction, phase, weight = shape.coat.coarse, TURN, shape.phase, F(8)
    stretch, blur = shape.coat.stretch, pixel + shape.soft * F(0.5)
    while frequency * blur < 0.5:
        per_along, per_across = direction.real * frequency * stretch, direction.imag * frequency
        amplitude = weight * _visible(frequency, blur)
        for at in range(0, count * BLOCK, BLOCK):
            noise = load(queue, at + NOISE)
            cycles = load(queue, at + ALONG) * per_along + load(queue, at + ACROSS) * per_across + phase
            wave = _wave(cycles + noise * 0.6 + load(queue, at + WAVE) * 3)
            store(queue, at + WAVE, wave)
            store(queue, at + NOISE, noise + wave * amplitude)
        frequency, direction, phase, weight = frequency * FINER, direction * TURN, phase * F(1.3), weight * WEAKER


@inner
def _add_pattern(shape: Any, pixel: float, queue: np.ndarray, count: int) -> None:
    """The pattern takes the place of the noise's last wave. No edge in it is thinner than the blur."""
    coat, blur = shape.coat, pixel + shape.soft
    if coat.tint[0] == 0 and coat.tint[1] == 0 and coat.tint[2] == 0:
        return
    x, y, warp, phase = coat.stripes.real, coat.stripes.imag, coat.warp, shape.phase
    frequency = np.sqrt(x * x + y * y)
    contrast = max(_visible(frequency, blur), F(0))
    gain = contrast * max(F(1), min(coat.sharp, F(0.3) / (frequency * blur)))
    first, second, bias = F(16) * gain, F(16) * gain * coat.cross, gain * coat.bias
    for at in range(0, count * BLOCK, BLOCK):
        along, across, bent = load(queue, at + ALONG), load(queue, at + ACROSS), load(queue, at + NOISE) * warp + phase
        pattern = _wave(along * x + across * y + bent) * first + bias
        if second:
            pattern = pattern + _wave(across * x - along * y - bent) * second
        store(queue, at + WAVE, lesser(greater(pattern, -contrast), contrast))


@inner
def _colour(
    shape: Any,
    pixel: float,
    canvas: np.ndarray,
    unfinished: np.ndarray,
    queue: np.ndarray,
    blocks: np.ndarray,
    owned: bool,
) -> None:
    coat, rough, opacity, owner = shape.coat, shape.rough, shape.opacity, shape.owner
    (red, green, blue), (red_tint, green_tint, blue_tint), grain = coat.colour, coat.tint, coat.grain
    lit_along, rim_along = shape.light.real / shape.length, shape.rim / (shape.length * shape.length)
    lit_across, rim_across = shape.light.imag / shape.width, shape.rim / (shape.width * shape.width)
    middle, per_blur, shaded = F(1) + shape.rim * F(0.5), opacity / (pixel + shape.soft), shape.light != 0
    for i, block in enumerate(blocks):
        at, spot = i * BLOCK, block * BLOCK
        noise, pattern, clear = load(queue, at + NOISE), load(queue, at + WAVE), load(canvas, spot + CLEAR)
        cover = (load(queue, at + DEPTH) + lesser(noise, 1) * rough) * per_blur + opacity * F(0.5)
        share = lesser(greater(cover, 0), opacity) * clear
        clear = clear - share
        store(canvas, spot + CLEAR, clear)
        unfinished[np.uint64(block)] = any_less(splat(HIDDEN), clear)
        if owned:
            before = load(canvas, spot + OWNER)
            store(canvas, spot + OWNER, where_less(before, 0, where_less(clear, 0.5, owner, -1), before))
        if shaded or rim_along:
            along, across = load(queue, at + ALONG), load(queue, at + ACROSS)
            shade = along * (lit_along - along * rim_along) + across * (lit_across - across * rim_across) + middle
            share = share * greater(shade, 0.2)
        noise = noise * grain
        store(canvas, spot + RED, load(canvas, spot + RED) + (pattern * red_tint + noise + red) * share)
        store(canvas, spot + GREEN, load(canvas, spot + GREEN) + (pattern * green_tint + noise + green) * share)
        store(canvas, spot + BLUE, load(canvas, spot + BLUE) + (pattern * blue_tint + noise + blue) * share)


@inner
def _byte(value: Any) -> Any:
    return lesser(greater(value * 255 + 0.5, 0), 255)


@kernel
def _develop(canvas: np.ndarray, frame: np.ndarray, out: np.ndarray, size: int, channels: int) -> None:
    """Write a band's colours, or else its owners, as bytes. Blocks that overhang the image pass through `frame`."""
    side, used = (size + 3) // 4, size * channels
    target, stride, lines = frame if size % 4 else out, 4 * side * channels, len(out) // used
    for row in range((lines + 3) // 4):
        for column in range(side):
            at, to = (row * side + column) * BLOCK, 4 * (row * stride + column * channels)
            if channels == 1:
                store_square(target, to, stride, (greater(load(canvas, at + OWNER), 0),))
            else:
                red, green, blue = load(canvas, at + RED), load(canvas, at + GREEN), load(canvas, at + BLUE)
                store_square(target, to, stride, (_byte(red), _byte(green), _byte(blue)))
    for row in range(lines if size % 4 else 0):
        source, line = frame[row * stride :], out[row * used :]
        for byte in range(used):
            line[byte] = source[byte]
