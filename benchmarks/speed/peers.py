"""The formulas as a careful user of other libraries would draw them. Geometry that they need comes ready-made."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import fdsl_gen
from fdsl_gen.raster.jit import kernel
from sketch_builder.rendering import import_cairo


class Tiling(NamedTuple):
    """One TileDB image: its two outlines as lists of points, and (x, y, mirrored, r, g, b) for each visible tile."""

    outlines: list[list[list[float]]]
    tiles: list[tuple[Any, ...]]


def tilings(
    data: fdsl_gen.TileDB, rows: np.ndarray, colours: Callable[[int, int, int], Any] | None = None
) -> list[Tiling]:
    """`colours(image, column, row)` gives a tile's RGB; by default they are random."""
    made, random = [], np.random.default_rng(0)
    for image, (ring, pitch) in enumerate(zip(*data.outlines(*np.divmod(rows, data.instances)), strict=True)):
        across, down, height = (
            np.abs(ring.real).max() + data.outline,
            np.abs(ring.imag).max() + data.outline,
            data.height,
        )
        places = [
            (column, row)
            for column in range(math.ceil(-across / pitch), math.ceil((data.size + across) / pitch))
            for row in range(
                math.ceil(-down / height - column % 2 / 2), math.ceil((data.size + down) / height - column % 2 / 2)
            )
        ]
        rgb = (
            [colours(image, *place) for place in places]
            if colours
            else random.integers(0, 256, (len(places), 3)).tolist()
        )
        tiles = [(j * float(pitch), (i + j % 2 / 2) * height, j % 2, *c) for (j, i), c in zip(places, rgb, strict=True)]
        made.append(Tiling([np.c_[sign * ring.real, ring.imag].tolist() for sign in (1, -1)], tiles))
    return made


def blend2d_painter(size: int) -> Callable[[Tiling], np.ndarray]:
    """Fills only, as BGRA: the binding can't stroke."""
    import blend2d

    image = blend2d.Image(size, size)
    context = blend2d.Context(image)

    def paint(tiling: Tiling) -> np.ndarray:
        paths = [blend2d.Path(), blend2d.Path()]
        for path, points in zip(paths, tiling.outlines, strict=True):
            path.move_to(*points[0])
            for x, y in points[1:]:
                path.line_to(x, y)
        at_x = at_y = 0.0
        for x, y, mirrored, r, g, b in tiling.tiles:
            context.translate(x - at_x, y - at_y)
            context.set_fill_style_rgba(r, g, b, 255)
            context.fill_path(paths[mirrored])
            at_x, at_y = x, y
        context.translate(-at_x, -at_y)
        return image.asarray()

    return paint


def cairo_painter(size: int, outline: float) -> Callable[[Tiling], Any]:
    """The same picture as ours, on an RGB24 surface. Each border is stroked only once."""
    cairo = import_cairo()
    surface = cairo.ImageSurface(cairo.FORMAT_RGB24, size, size)
    context = cairo.Context(surface)
    context.set_line_width(outline)
    context.set_line_join(cairo.LINE_JOIN_ROUND)
    context.set_line_cap(cairo.LINE_CAP_ROUND)

    def native(points: list[list[float]]) -> Any:
        """A path in cairo's own form, which is appended with no Python for each point."""
        context.identity_matrix()
        for x, y in points:
            context.line_to(x, y)
        path = cairo.ffi.gc(cairo.cairo.cairo_copy_path(context._pointer), cairo.cairo.cairo_path_destroy)
        context.new_path()
        return path

    def place(path: Any, x: float, y: float) -> None:
        context.identity_matrix()
        context.translate(x, y)
        cairo.cairo.cairo_append_path(context._pointer, path)

    def paint(tiling: Tiling) -> Any:
        wholes = [native(points) for points in tiling.outlines]
        halves = [native(points[: len(points) // 2 + 1]) for points in tiling.outlines]
        context.set_source_rgb(0, 0, 0)
        context.paint()
        context.set_operator(cairo.OPERATOR_ADD)  # so that neighbours' shares of a pixel add up to the whole
        for x, y, mirrored, r, g, b in tiling.tiles:
            place(wholes[mirrored], x, y)
            context.set_source_rgb(r / 255, g / 255, b / 255)
            context.fill()
        context.set_operator(cairo.OPERATOR_OVER)
        context.set_source_rgb(0, 0, 0)
        for x, y, mirrored, *_ in tiling.tiles if outline else ():
            place(halves[mirrored], x, y)
            context.stroke()
        surface.flush()
        return surface

    return paint


def _sized(data: Any, drawing: np.ndarray) -> np.ndarray:
    """Widen the lines of a large image, and reduce a small one, as the family does. Thick lines would take longer."""
    import cv2

    if (width := round(getattr(data, "line_width", 1))) > 1:
        drawing = cv2.dilate(drawing, np.ones((width, width), np.uint8))
    if len(drawing) > data.size:
        drawing = cv2.resize(drawing, (data.size, data.size), interpolation=cv2.INTER_AREA)
    return drawing


def _blend2d(data: fdsl_gen.TileDB, rows: np.ndarray) -> list[Callable[[], Any]]:
    paint = blend2d_painter(data.size)
    return [functools.partial(paint, tiling) for tiling in tilings(data, rows)]


def _fast_noise(data: fdsl_gen.PerlinNoiseDB, rows: np.ndarray) -> list[Callable[[], Any]]:
    from pyfastnoiselite.pyfastnoiselite import FastNoiseLite, NoiseType

    noise = FastNoiseLite()
    noise.noise_type, noise.frequency = NoiseType.NoiseType_Perlin, 1
    grid = ((np.mgrid[: data.size, : data.size][::-1].reshape(2, -1) + 0.5) / data.size).astype(np.float32)

    def draw(seed: int, cells: np.ndarray) -> np.ndarray:
        noise.seed = seed
        return (noise.gen_from_coords(grid * cells) * 127.5 + 127.5).astype(np.uint8)

    pairs = data.parameters(data.labels(rows)).astype(np.float32)
    return [functools.partial(draw, seed, cells[:, None]) for seed, cells in enumerate(pairs)]


def construction(controls: np.ndarray, divisions: int) -> list[np.ndarray]:
    """The polylines of BezierCurveDB, as (n, 2) arrays."""
    lines, t = [controls], (np.arange(1, divisions) / divisions)[:, None, None]
    level = controls[None]
    while level.shape[1] > 2:
        level = (1 - t) * level[:, :-1] + t * level[:, 1:]
        lines += list(level)
    return lines


def _opencv_bezier(data: fdsl_gen.BezierCurveDB, rows: np.ndarray) -> list[Callable[[], Any]]:
    import cv2

    def draw(lines: list[np.ndarray]) -> np.ndarray:
        return _sized(data, cv2.polylines(np.zeros((side, side), np.uint8), lines, False, (200,), 1, cv2.LINE_AA, 4))

    random, side = np.random.default_rng(0), data.drawn_size
    pairs = data.parameters(data.labels(rows)).astype(int)
    made = (construction(random.uniform(0, side, (count, 2)), divisions) for count, divisions in pairs)
    return [functools.partial(draw, [(line * 16).astype(np.int32) for line in lines]) for lines in made]


def _opencv_atoms(data: fdsl_gen.VisualAtom, rows: np.ndarray) -> list[Callable[[], Any]]:
    import cv2

    random, side = np.random.default_rng(0), data.drawn_size

    def draw(q: float, orbits: float, eta: float, r: float, sx: float, sy: float, n1: float, n2: float) -> np.ndarray:
        t = np.arange(q, dtype=np.float32) * np.float32(2 * np.pi / q)
        heading = np.c_[np.cos(t), np.sin(t)] * np.float32(side / 512)
        place, left, right = random.random((3, int(orbits), int(q), 2), np.float32)
        left = (2 * left - 1) * place
        noise = left + place * place * place * (place * (place * 6 - 15) + 10) * ((2 * right - 1) * (place - 1) - left)
        moves = heading * (eta * (1 - noise) + ((np.sin(n1 * t) + np.sin(n2 * t)) / 2)[:, None])
        start = random.random(2, np.float32) * side + heading * np.array([r * sx, r * sy], np.float32)
        image = np.zeros((side, side), np.uint8)
        for orbit, grey in zip(
            (start + moves.cumsum(0)).astype(np.int32), random.integers(0, 256, len(moves)).tolist(), strict=True
        ):
            cv2.polylines(image, [orbit], True, (grey,))
        return _sized(data, image)

    return [functools.partial(draw, *category) for category in data.parameters(data.labels(rows)).tolist()]


@kernel
def _chaos_game(system: np.ndarray, count: int, size: int, padding: int, state: int) -> np.ndarray:
    limits, points, image = np.cumsum(system[:, 6]) * 2**31, np.empty((2, count)), np.zeros((size, size), np.uint8)
    x = y = left = right = top = bottom = 0.0
    for i in range(count):
        state = state * 6364136223846793005 + 1442695040888963407
        m = 0
        for k in range(len(limits) - 1):
            m += (state >> 33) & (2**31 - 1) > limits[k]
        x, y = system[m, 0] * x + system[m, 1] * y + system[m, 4], system[m, 2] * x + system[m, 3] * y + system[m, 5]
        points[0, i], points[1, i] = x, y
        left, right, top, bottom = min(left, x), max(right, x), min(top, y), max(bottom, y)
    sx, sy = (size - 2 * padding - 1) / (right - left), (size - 2 * padding - 1) / (bottom - top)
    for i in range(count):
        state = state * 6364136223846793005 + 1442695040888963407
        mask = 1 + (((state >> 33) & (2**31 - 1)) * 511 >> 31)
        column, row = int((points[0, i] - left) * sx) + padding - 1, int((points[1, i] - top) * sy) + padding - 1
        for dy in range(3):
            for dx in range(3):
                image[row + dy, column + dx] = (mask >> (3 * dy + dx) & 1) * 127
    return image


def _single_orbit(data: fdsl_gen.FractalDB, rows: np.ndarray) -> list[Callable[[], Any]]:
    """Four neighbouring rows are one drawing and its three flips."""
    import cv2

    systems = {category: data.system(category) for category in data.labels(rows).tolist()}
    last: dict[str, Any] = {}

    def draw(row: int, flipped: bool) -> np.ndarray:
        if flipped:
            return cv2.flip(last["image"], row % 4 - 2)
        drawing = _chaos_game(systems[row // data.instances], data.points, data.drawn_size, data.padding, row)
        last["image"] = _sized(data, drawing)
        return last["image"]

    repeats = np.diff(rows // 4, prepend=-1) == 0
    return [functools.partial(draw, *pair) for pair in zip(rows.tolist(), repeats.tolist(), strict=True)]


def fastest(data: Any, rows: np.ndarray) -> tuple[str, list[Callable[[], Any]]]:
    """The name of the fastest peer for a formula, and one call for each of these images. It runs on one thread."""
    import cv2

    cv2.setNumThreads(1)
    name, make = _FASTEST[data.family]
    if data.family == "tiledb" and data.outline:
        name = "Blend2D, another picture: no outline"
    return name, make(data, rows)


_FASTEST: dict[str, tuple[str, Callable[[Any, np.ndarray], list[Callable[[], Any]]]]] = {
    "tiledb": ("Blend2D", _blend2d),
    "perlin": ("pyfastnoiselite", _fast_noise),
    "bezier": ("OpenCV polylines", _opencv_bezier),
    "fractal": ("single-orbit Numba, and flips", _single_orbit),
    "visualatom": ("NumPy and OpenCV", _opencv_atoms),
}
