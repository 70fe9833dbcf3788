"""Coloured fractals, from "Improving Fractal Pre-training"."""

import math

import numpy as np

from fdsl_gen.errors import UsageError
from fdsl_gen.formula import Formula
from fdsl_gen.options import option
from fdsl_gen.raster.curves import turn
from fdsl_gen.raster.draws import chance
from fdsl_gen.raster.jit import inner, kernel
from fdsl_gen.raster.random import integer, subkey, uniform

PUBLISHED_SIZE, PUBLISHED_POINTS = 256, 100_000
SMALLEST_DRAWING, LARGEST_DRAWING = 128, 2048
MOST_MAPS = 4


class ColourFractalDB(Formula):
    """Attractors of iterated function systems that need no search, coloured by density, on coloured noise.

    A category is n = 2 to 4 affine maps, each chosen with a probability proportional to |det A|:

        x' = A x + b        A = rotation signs diag(s1, s2) rotation signs        1 >= s1 >= s2 >= 0

    The shifts b are uniform in [-1, 1], and the sum of s1 + 2 s2 over the maps is uniform in [(5 + n)/2, (6 + n)/2].

    An instance scales one map by 0.8 to 1.1, scales the window by 0.5 to 2, moves it by up to 0.2, and flips it. Hue
    follows the density of 100,000 points from a random start, with one saturation in [0.3, 1] and one value in
    [0.5, 1]. The ground is diamond-square noise, coloured in the same way.

    From the paper: all of the above, for its task with one fractal in an image. Ours: the ground's roughness and its
    duller colours; sixteen orbits side by side; as many points to a pixel at every size; and drawing an image under
    128 px larger, so that thin branches stay thin.
    """

    family = "colour-fractal"
    category_width = 7 * MOST_MAPS

    points: int = option(None, "Points.  [default: 100,000 x (drawn size / 256)^2]", 1000, 100_000_000)
    supersample: int = option(
        None, "Draw this many times larger, then reduce.  [default: 128 / size, rounded up]", 1, 64
    )

    def _settle(self) -> None:
        self._default("supersample", math.ceil(SMALLEST_DRAWING / self.size))
        self.drawn_size = self.size * self.supersample
        if self.drawn_size > LARGEST_DRAWING:
            raise UsageError(f"size times supersample must be at most {LARGEST_DRAWING:,}, not {self.drawn_size:,}")
        self._default("points", round(PUBLISHED_POINTS * self.drawn_size**2 / PUBLISHED_SIZE**2))

    def category(self, number: int, key: int) -> np.ndarray:
        return _draw_system(key).ravel()

    def system(self, category: int) -> np.ndarray:
        """A category's maps, one row (a, b, c, d, e, f, p) each, as in FractalDB."""
        maps = self.parameters([category]).reshape(-1, 7)
        return maps[maps[:, 6] > 0]

    def render(self, categories: np.ndarray, instances: np.ndarray, keys: np.ndarray, out: np.ndarray) -> None:
        from fdsl_gen.raster import density, terrain

        counts = np.empty((self.drawn_size + 2, self.drawn_size + 2), np.int32)
        for maps, key, image in zip(self.parameters(categories), keys.tolist(), out, strict=True):
            system, zoom, shift, roughness, figure, ground, (orbit_key, ground_key) = _vary(maps.reshape(-1, 7), key)
            density.visits(system, orbit_key, self.points, zoom, shift, counts)
            density.colour(
                counts, terrain.diamond_square(ground_key, roughness, self.drawn_size), figure, ground, image
            )


@inner
def _singular_values(key: int, total: float, later: int) -> tuple[float, float]:
    """One map's s1 and s2. Their s1 + 2 s2 leaves as much of `total` as the later maps can take: 0 to 3 each."""
    if later == 0:
        s2 = uniform(key, 0, max((total - 1) / 2, 0.0), total / 3)
        return total - 2 * s2, s2
    least = total - 3 * later
    s1 = uniform(key, 0, max(least / 3, 0.0), min(total, 1.0))
    return s1, uniform(key, 1, max((least - s1) / 2, 0.0), min((total - s1) / 2, s1))


@inner
def _sign(key: int, counter: int) -> float:
    return 1.0 if chance(key, counter, 0.5) else -1.0


@kernel
def _draw_system(key: int) -> np.ndarray:
    system, count = np.zeros((MOST_MAPS, 7)), integer(key, -1, 2, MOST_MAPS)
    total, areas = uniform(key, -2, (5 + count) / 2, (6 + count) / 2), 0.0
    for m in range(count):
        own = subkey(key, m)
        s1, s2 = _singular_values(own, total, count - 1 - m)
        total, areas = total - s1 - 2 * s2, areas + s1 * s2
        first, last = turn(uniform(own, 2, 0, 1)), turn(uniform(own, 3, 0, 1))
        for column, unit in enumerate((1 + 0j, 1j)):  # a column of A is where it sends a unit vector
            z = first * unit * _sign(own, 4 + column)
            z = last * complex(z.real * s1 * _sign(own, 6), z.imag * s2 * _sign(own, 7))
            system[m, column], system[m, 2 + column] = z.real, z.imag
        system[m, 4], system[m, 5], system[m, 6] = uniform(own, 8, -1, 1), uniform(own, 9, -1, 1), s1 * s2
    for m in range(count):
        system[m, 6] /= areas
    return system


@kernel
def _vary(
    maps: np.ndarray, key: int
) -> tuple[np.ndarray, complex, complex, float, np.ndarray, np.ndarray, tuple[int, int]]:
    """An instance's maps, its window's zoom and shift, the ground's roughness, both ranges of colour, and two keys."""
    count = 2 + (maps[2, 6] > 0) + (maps[3, 6] > 0)
    system, scaled = maps[:count].copy(), integer(key, 0, 0, count - 1)
    for column in range(6):
        system[scaled, column] *= uniform(key, 1, 0.8, 1.1)
    zoom = complex(_sign(key, 2) / uniform(key, 3, 0.5, 2), _sign(key, 4) / uniform(key, 5, 0.5, 2))
    shift = complex(uniform(key, 6, -0.2, 0.2), uniform(key, 7, -0.2, 0.2))
    figure = np.array([uniform(key, 8, 0, 1), 1.0, uniform(key, 9, 0.3, 1), uniform(key, 10, 0.5, 1)])
    hues = uniform(key, 11, 0, 1), uniform(key, 12, 0.25, 1)
    ground = np.array([*hues, uniform(key, 13, 0.1, 0.6), uniform(key, 14, 0.2, 0.6)])
    return system, zoom, shift, uniform(key, 15, 0.4, 0.8), figure, ground, (subkey(key, 16), subkey(key, 17))
