"""VisualAtom, from "Visual Atoms: Pre-training Vision Transformers with Sinusoidal Waves"."""

from typing import Any, ClassVar

import numpy as np

from fdsl_gen.families.supersampling import draw_reduced, settle_drawing, supersample_option
from fdsl_gen.formula import Formula
from fdsl_gen.options import option
from fdsl_gen.raster.curves import turn
from fdsl_gen.raster.jit import Deferred, inner, kernel
from fdsl_gen.raster.random import integer, subkey, uniform
from fdsl_gen.raster.wiggle import noise_1d

PUBLISHED_SIZE = 512
LEAST_LENGTH = 200  # of all of a category's orbits together; less can't be told from a blank image at 2,048 px

new_pen, paint_loop = Deferred("loops.new_pen"), Deferred("loops.paint_loop")


class VisualAtom(Formula):
    """Nested, noisy orbits around a point, shaped by two sine waves.

    A category has q vertices, K orbits, a step eta (2 to 6), a start radius r (0 to 50), stretches sx and sy (1 to 2)
    and whole frequencies n1 and n2, different unless both are 0. Vertex i, at the angle t = 2 pi i / q, starts at the
    centre plus (r sx cos t, r sy sin t). Each orbit moves it on from the last:

        wave = (sin(n1 t) + sin(n2 t)) / 2
        x += cos t (eta (1 - noise) + wave)        y += sin t (eta (1 - noise') + wave)

    Each noise value is one-dimensional Perlin noise at a new random place. An orbit is a closed polyline of its own
    random grey, not antialiased. An instance draws the centre, the noise and the greys. Lengths are for 512 px, and
    scale with the size.

    An image under 512 px is the 512 px picture, reduced, and brightened just enough if that would leave it blank. In
    a larger one the lines widen with the size.

    From the paper: all of the above. Ours: the random numbers, and redrawing a category whose orbits are together
    under 200 px long, as its images would be blank.
    """

    family = "visualatom"
    channels = 1
    category_width = 8
    added_options: ClassVar[dict[str, Any]] = {"supersample": 1.0, "line_width": 1}

    size: int = PUBLISHED_SIZE
    max_vertices: int = option(1000, "Most vertices of an orbit; the fewest are 200.", 200, 10_000)
    max_orbits: int = option(200, "Most orbits.", 1, 1000)
    max_frequency: int = option(20, "Highest frequency of a wave.", 0, 100)
    line_width: int = option(None, "Width of an orbit in drawn pixels.  [default: drawn size / 512, rounded]", 1, 16)
    supersample: float = supersample_option(PUBLISHED_SIZE)

    def _settle(self) -> None:
        self.drawn_size = settle_drawing(self, PUBLISHED_SIZE)
        self._default("line_width", max(round(self.drawn_size / PUBLISHED_SIZE), 1))

    def category(self, number: int, key: int) -> tuple[float, ...]:
        return _draw_category(key, self.max_vertices, self.max_orbits, self.max_frequency)

    def render(self, categories: np.ndarray, instances: np.ndarray, keys: np.ndarray, out: np.ndarray) -> None:
        atoms = self.parameters(categories)
        draw_reduced(
            lambda rows, canvas: _render(atoms[rows], keys[rows], self.line_width, canvas), self.drawn_size, out
        )


@kernel
def _draw_category(key: int, max_vertices: int, max_orbits: int, max_frequency: int) -> tuple[float, ...]:
    while True:
        q, orbits = integer(key, 0, 200, max_vertices), integer(key, 1, 1, max_orbits)
        eta, r, sx, sy = uniform(key, 2, 2, 6), uniform(key, 3, 0, 50), uniform(key, 4, 1, 2), uniform(key, 5, 1, 2)
        n1, n2 = integer(key, 6, 0, max_frequency), integer(key, 7, 0, max_frequency)
        if (n1 != n2 or n1 == 0) and 2 * np.pi * orbits * (r + eta * (orbits + 1) / 2) >= LEAST_LENGTH:
            return float(q), float(orbits), eta, r, sx, sy, float(n1), float(n2)
        key = subkey(key, 8)


@kernel
def _render(categories: np.ndarray, keys: np.ndarray, width: int, out: np.ndarray) -> None:
    size = out.shape[1]
    scale, pen = size / PUBLISHED_SIZE, new_pen(size, int(categories[:, 0].max()))
    for image in range(len(out)):
        key, canvas = keys[image], out[image].reshape(size, size)
        q, orbits, eta, r, sx, sy, n1, n2 = categories[image]
        count = int(q)
        circle = np.empty(count, np.complex128)
        for i in range(count):
            circle[i] = turn(i / q)
        # Rows are x and y. The loop over the vertices of one row vectorises.
        place, heading = np.empty((2, count), np.float32), np.empty((2, count), np.float32)
        stride, pixels = np.empty(count, np.float32), np.empty((2, count + 1), np.int32)
        for i in range(count):
            heading[0, i], heading[1, i] = circle[i].real * scale, circle[i].imag * scale
            place[0, i] = uniform(key, 0, 0, size) + r * sx * heading[0, i]
            place[1, i] = uniform(key, 1, 0, size) + r * sy * heading[1, i]
            stride[i] = eta + (circle[int(n1) * i % count].imag + circle[int(n2) * i % count].imag) / 2
        _clear(canvas.ravel())
        for orbit in range(int(orbits)):
            orbit_key = subkey(key, 2 + orbit)
            for axis in range(2):
                _move(place[axis], heading[axis], stride, np.float32(eta), subkey(orbit_key, axis), pixels[axis])
            paint_loop(canvas, pixels[0], pixels[1], width, integer(orbit_key, 2, 0, 255), pen)


@inner
def _move(place: np.ndarray, heading: np.ndarray, stride: np.ndarray, eta: Any, key: int, pixels: np.ndarray) -> None:
    for i in range(len(place)):
        place[i] += heading[i] * (stride[i] - eta * noise_1d(key, i))
        pixels[i] = np.int32(np.floor(place[i]))
    pixels[-1] = pixels[0]


@inner
def _clear(pixels: np.ndarray) -> None:
    for i in range(len(pixels)):
        pixels[i] = 0
