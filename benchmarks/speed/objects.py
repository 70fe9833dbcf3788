"""ObjectDB and its rivals, on one thread. The peers get their outlines and colours ready-made, and we don't."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from benchmarks.speed.formulas import calling, drain
from benchmarks.speed.timing import Bench, Row, duration
from fdsl_gen import ColourFractalDB, DeadLeavesDB, ObjectDB
from fdsl_gen.raster.jit import kernel

SIZES = (32, 224)
Calls = list[Callable[[], Any]]


class Outline(NamedTuple):
    """A shape in pixels: a disc (x, y, r), an upright box (x, y, width, height), or a polygon's points."""

    kind: str
    numbers: list[Any]
    rgb: list[int]


def outline(shape: Any, size: int) -> Outline:
    centre, length, width = complex(shape["centre"]) * size, float(shape["length"]) * size, float(shape["width"]) * size
    rgb = (shape["coat"]["colour"].clip(0, 1) * 255).astype(int).tolist()
    taper, skew, bend, corner = (float(shape[name]) for name in ("taper", "skew", "bend", "corner"))
    regular = taper == skew == bend == 0
    if regular and corner == 1 and length == width:
        return Outline("disc", [centre.real, centre.imag, length], rgb)
    if regular and corner > 4 and shape["axis"].imag == 0:
        return Outline("box", [centre.real - length, centre.imag - width, 2 * length, 2 * width], rgb)
    if corner > 4:
        su, sv = np.array([[1, -1, -1, 1], [1, 1, -1, -1]])
        u = su * (1 + skew * sv) / (1 - su * sv * skew * taper)
        v = sv * (1 + taper * u)
    else:
        rays = np.exp(2j * np.pi * np.linspace(0, 1, round(4 * size**0.3), endpoint=False))
        u, v = rays.real, rays.imag
        u, v = (u, v) / np.maximum(np.maximum(abs(u) - skew * v, abs(v) - taper * u), corner**-0.5)
    points = centre + shape["axis"] * (u * length + 1j * (v + bend * u * u) * width)
    return Outline("polygon", np.c_[points.real, points.imag].tolist(), rgb)


def outlines(data: ObjectDB | DeadLeavesDB, rows: np.ndarray) -> list[list[Outline]]:
    """Scenes like those of these rows, from back to front."""
    shapes, ends = data.scenes(data.labels(rows), rows)
    return [[outline(shape, data.size) for shape in scene[::-1]] for scene in np.split(shapes, ends[:-1])]


def _blend2d(size: int, scenes: list[list[Outline]]) -> Calls:
    """Flat colours: the binding has no patterns."""
    import blend2d

    image = blend2d.Image(size, size)
    context = blend2d.Context(image)

    def paint(scene: list[Outline]) -> np.ndarray:
        for kind, numbers, (red, green, blue) in scene:
            context.set_fill_style_rgba(red, green, blue, 255)
            if kind == "disc":
                context.fill_circle(*numbers)
            elif kind == "box":
                context.fill_rect(*numbers)
            else:
                path = blend2d.Path()
                path.move_to(*numbers[0])
                for x, y in numbers[1:]:
                    path.line_to(x, y)
                context.fill_path(path)
        return image.asarray()

    return [functools.partial(paint, scene) for scene in scenes]


def _opencv(size: int, scenes: list[list[Outline]]) -> Calls:
    """Flat colours and jagged edges, which is its fastest way."""
    import cv2

    cv2.setNumThreads(1)
    image = np.empty((size, size, 3), np.uint8)

    def stroke(kind: str, numbers: list[Any], rgb: list[int]) -> Callable[[], Any]:
        whole = np.round(numbers).astype(np.int32)
        if kind == "disc":
            return functools.partial(cv2.circle, image, whole[:2].tolist(), int(whole[2]), rgb, -1)
        if kind == "box":
            return functools.partial(cv2.rectangle, image, whole.tolist(), rgb, -1)
        return functools.partial(cv2.fillConvexPoly, image, whole, rgb)

    return [calling([stroke(*shape) for shape in scene]) for scene in scenes]


@kernel
def _single_orbit(system: np.ndarray, count: int, size: int, palettes: np.ndarray, state: int) -> np.ndarray:
    """One orbit, diamond-square noise in place, and ready-made palettes. `size` is a power of 2."""
    limits, points = np.cumsum(system[:, 6]) * 2**31, np.empty((2, count))
    x = y = left = right = top = bottom = 0.0
    for i in range(count):
        state = state * 6364136223846793005 + 1442695040888963407
        m = 0
        for k in range(len(limits) - 1):
            m += (state >> 33) & (2**31 - 1) > limits[k]
        x, y = system[m, 0] * x + system[m, 1] * y + system[m, 4], system[m, 2] * x + system[m, 3] * y + system[m, 5]
        points[0, i], points[1, i] = x, y
        left, right, top, bottom = min(left, x), max(right, x), min(top, y), max(bottom, y)
    counts, across, down = np.zeros((size, size), np.int32), (size - 1) / (right - left), (size - 1) / (bottom - top)
    for i in range(count):
        counts[int((points[1, i] - top) * down), int((points[0, i] - left) * across)] += 1
    field, half, amplitude, wrap = np.zeros((size, size), np.float32), size // 2, 2.0**-63, size - 1
    while half:
        for row, column, dy, dx in ((half, half, half, half), (0, half, 0, half), (half, 0, 0, half)):
            for i in range(row, size, 2 * half):
                for j in range(column, size, 2 * half):
                    state = state * 6364136223846793005 + 1442695040888963407
                    around = field[i + dy & wrap, j + dx & wrap] + field[i - dy & wrap, j - dx & wrap]
                    around += field[i + dx & wrap, j - dy & wrap] + field[i - dx & wrap, j + dy & wrap]
                    field[i, j] = around / 4 + state * amplitude
        half, amplitude = half // 2, amplitude * 0.6
    image, per_visit = np.empty((size, size, 3), np.uint8), 255 / counts.max()
    for i in range(size):
        for j in range(size):
            entry = 256 + int(counts[i, j] * per_visit) if counts[i, j] else int(field[i, j] * 64 + 128) & 255
            for channel in range(3):
                image[i, j, channel] = palettes[entry, channel]
    return image


def rows(bench: Bench) -> Iterator[Row]:
    def race(data: Any, chosen: np.ndarray, *peers: Calls) -> list[float]:
        return bench.race(len(chosen), lambda: drain(data.blocks(chosen)), *map(calling, peers))

    random = np.random.default_rng(0)
    for size in SIZES:
        objects, chosen = ObjectDB(size=size), random.integers(0, 1_000_000, bench.sized(200, 2))
        ours, theirs = race(objects, chosen, _blend2d(size, outlines(objects, chosen)))
        yield Row(f"ObjectDB, {size} px", ours, "Blend2D, another picture: no texture or light", theirs, 3)
    for size in SIZES:
        leaves, chosen = DeadLeavesDB(size=size, textured=False), random.integers(0, 1_000_000, bench.sized(40, 1))
        scenes = outlines(leaves, chosen)
        ours, *others = race(leaves, chosen, _blend2d(size, scenes), _opencv(size, scenes))
        theirs, name = min(zip(others, ("Blend2D", "OpenCV, jagged edges"), strict=True))
        textured = race(DeadLeavesDB(size=size), chosen)[0]
        yield Row(f"DeadLeavesDB, flat colours, {size} px", ours, name, theirs, 3, f"{duration(textured)} textured")
    fractals, chosen = ColourFractalDB(), random.integers(0, 1_000_000, bench.sized(100, 2))
    palettes = random.integers(0, 256, (512, 3), np.uint8)
    systems = [fractals.system(category) for category in fractals.labels(chosen)]
    calls: Calls = [
        functools.partial(_single_orbit, maps, fractals.points, fractals.size, palettes, 1) for maps in systems
    ]
    ours, theirs = race(fractals, chosen, calls)
    yield Row("ColourFractalDB", ours, "single-orbit Numba", theirs, 6)
