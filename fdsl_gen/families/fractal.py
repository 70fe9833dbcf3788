"""FractalDB, from "Pre-training without Natural Images"."""

import itertools
import math
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import xxhash

from fdsl_gen.errors import Error, UsageError
from fdsl_gen.families.supersampling import draw_reduced, settle_drawing, supersample_option
from fdsl_gen.formula import Formula, category_keys
from fdsl_gen.options import option
from fdsl_gen.raster.jit import kernel
from fdsl_gen.raster.random import integer, subkey, uniform

PUBLISHED_SIZE, PUBLISHED_POINTS, PUBLISHED_PADDING = 362, 200_000, 6
FEWEST_POINTS, MOST_POINTS = 1000, 10_000_000
SEARCH_POINTS, SEARCH_SIZE, SEARCH_PADDING, SEARCH_FILL = 100_000, 512, 6, 0.2
MOST_MAPS = 7
FACTORS = (0.2, 0.6, 1.4, 1.8)
WEIGHTS, DRAWS, FLIPS = 25, 10, 4
LEAST_FILL, SHRINK, MOST_SHRINKS = 0.01, 0.7, 12
GREY = 127


class FractalDB(Formula):
    """Attractors of random iterated function systems, drawn with random 3x3 patches.

    A category is 2 to 7 affine maps with a to f uniform in [-1, 1], each chosen with a probability proportional to
    |ad - bc|:

        x' = ax + by + e        y' = cx + dy + f

    It is accepted when 100,000 points of its orbit fill 20% of a 512 px image. 1,000 instances are 25 weights, times
    10 draws of masks, times 4 flips. A weight is the identity, or one of a to f multiplied by 0.2, 0.6, 1.4 or 1.8 in
    all maps. Each axis is scaled to the frame on its own, and each point pastes its own non-empty grey 3x3 mask.

    An image under 362 px is the 362 px picture, reduced. A larger one has as many points to a pixel.

    From the paper: all of the above. Ours: a search keyed by category, which runs in parallel; an order of instances
    that cycles through weights, flips and draws at once; sixteen orbits side by side, each after 32 settling steps;
    and moving a weight towards 1, by a factor of 0.7 at a time, while it diverges or fills under 1% of the image.
    """

    family = "fractal"
    channels = 1
    block_bytes = 32 << 20  # instances that are read together share their orbits
    added_options: ClassVar[dict[str, Any]] = {"supersample": 1.0}

    categories: int = option(None, "Number of categories.  [default: 1,000, or all in --ifs]", 1, 1_000_000)
    size: int = PUBLISHED_SIZE
    points: int = option(None, "Points.  [default: 200,000 x (drawn size / 362)^2]", FEWEST_POINTS, MOST_POINTS)
    padding: int = option(None, "Empty drawn pixels on each side.  [default: 6 x drawn size / 362]", 1, 512)
    supersample: float = supersample_option(PUBLISHED_SIZE)
    ifs: Path | None = option(None, "Folder or .tar.gz of category files, with a row a,b,c,d,e,f,p for each map.")
    search: str = option("keyed", "'official' repeats the authors' slower search.", choices=("keyed", "official"))

    def _settle(self) -> None:
        from fdsl_gen.families.ifs_files import read_systems

        self.drawn_size = settle_drawing(self, PUBLISHED_SIZE)
        scale = self.drawn_size / PUBLISHED_SIZE
        self._default("points", min(round(PUBLISHED_POINTS * scale * scale), MOST_POINTS))
        self._default("padding", round(PUBLISHED_PADDING * scale))
        if self.padding > self.drawn_size // 4:
            raise UsageError(f"padding must be at most a quarter of the drawn size, {self.drawn_size // 4}")
        if self.ifs and self.search == "official":
            raise UsageError("give either ifs or the official search, not both")
        files = read_systems(self.ifs.expanduser()) if self.ifs else []
        self._default("categories", len(files) or 1000)
        if files and self.categories > len(files):
            raise UsageError(f"{self.ifs} holds {len(files):,} categories, not {self.categories:,}")
        self._names = [path.stem for path, _ in files[: self.categories]]
        self._given = [system for _, system in files[: self.categories]]
        if self.search == "official":
            self._given = list(itertools.islice(official_search(), self.categories))
        self.category_width = 7 * max([MOST_MAPS, *map(len, self._given)])

    @cached_property
    def classes(self) -> list[str]:
        return self._names if len(set(self._names)) == self.categories else super().classes

    def _recorded(self, name: str) -> Any:
        """The files' numbers decide the pixels, not where they lie."""
        if name == "ifs" and self.ifs:
            return xxhash.xxh3_128_hexdigest(repr([system.tolist() for system in self._given] + self.classes).encode())
        return super()._recorded(name)

    def category(self, number: int, key: int) -> np.ndarray:
        system = self._given[number] if self._given else _keyed_search(key)
        return np.pad(system.ravel(), (0, self.category_width - system.size))

    def system(self, category: int) -> np.ndarray:
        """A category's maps, one row (a, b, c, d, e, f, p) each."""
        maps = self.parameters([category]).reshape(-1, 7)
        return maps[maps[:, 6] > 0]

    def render(self, categories: np.ndarray, instances: np.ndarray, keys: np.ndarray, out: np.ndarray) -> None:
        self.parameters(categories)
        varied = _variations(category_keys(self.seed, categories), instances)
        by_orbit = np.argsort(varied[2])
        draw_reduced(
            lambda rows, canvas: self._draw(categories[rows], varied[:, rows], canvas), self.drawn_size, out, by_orbit
        )

    def _draw(self, categories: np.ndarray, varied: np.ndarray, out: np.ndarray) -> None:
        from fdsl_gen.raster import chaos, patches

        weights, flips, orbit_keys, mask_keys = varied
        points, box, stamps = _scratch(self.points, self.drawn_size)
        order = np.lexsort((mask_keys, orbit_keys))
        for rows in np.split(order, np.flatnonzero(np.diff(orbit_keys[order])) + 1):
            first = rows[0]
            for system in _weighted(self.system(categories[first]), weights[first]):
                if drawn := chaos.play(system, orbit_keys[first], points, box):
                    patches.stamp(points, box, self.padding, stamps)
                    covered = patches.paste(stamps, mask_keys[rows], flips[rows], GREY, rows, out)
                    if covered / 2 >= LEAST_FILL * self.drawn_size**2:  # masks light half
                        break
            if not drawn:
                name = self.classes[categories[first]]
                raise Error(f"the orbit of category {name} diverges or collapses to a line: check its maps")


def _weighted(system: np.ndarray, weight: int) -> Iterator[np.ndarray]:
    """The system under a weight, then under ever milder ones, and at last as it is."""
    if weight:
        column = (weight - 1) % 6
        distance = FACTORS[((weight - 1) // 6 + column) % 4] - 1
        for _ in range(MOST_SHRINKS):
            changed = system.copy()
            changed[:, column] *= 1 + distance
            yield changed
            distance *= SHRINK
    yield system


@kernel
def _variations(keys: np.ndarray, instances: np.ndarray) -> np.ndarray:
    """Each image's weight, flip, orbit key and mask key. Held-out instances have orbits and masks of their own."""
    found = np.empty((4, len(keys)), np.int64)
    for i in range(len(keys)):
        held_out = instances[i] < 0
        k = -1 - instances[i] if held_out else instances[i]
        weight, flip = k % WEIGHTS, k % FLIPS  # coprime, so 100 instances hold every pair
        draw = (k // (WEIGHTS * FLIPS) + k // WEIGHTS % FLIPS) % DRAWS + k // (WEIGHTS * FLIPS * DRAWS) * DRAWS
        orbit_key = subkey(subkey(keys[i], -1 - held_out), weight)
        found[0, i], found[1, i], found[2, i], found[3, i] = weight, flip, orbit_key, subkey(orbit_key, draw)
    return found


def _scratch(points: int, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Room for an orbit, its box and its stamps."""
    return (
        np.empty((2, points + -points % 16), np.float32),
        np.empty(4, np.float32),
        np.empty((size + 2,) * 2, np.int32),
    )


@kernel
def _candidate(key: int, number: int) -> tuple[np.ndarray, int]:
    """Random maps, and the key of their trial orbit."""
    key = subkey(key, number)
    system, total = np.empty((integer(key, 0, 2, MOST_MAPS), 7)), 0.0
    for m in range(len(system)):
        for i in range(6):
            system[m, i] = uniform(key, 2 + 6 * m + i, -1, 1)
        system[m, 6] = abs(system[m, 0] * system[m, 3] - system[m, 1] * system[m, 2])
        total += system[m, 6]
    for m in range(len(system)):
        system[m, 6] /= total
    return system, subkey(key, 1)


def _keyed_search(key: int) -> np.ndarray:
    from fdsl_gen.raster import chaos, patches

    points, box, stamps = _scratch(SEARCH_POINTS, SEARCH_SIZE)
    number = 0
    while True:
        system, trial = _candidate(key, number)
        if chaos.play(system, trial, points, box):
            patches.stamp(points, box, SEARCH_PADDING, stamps)
            if np.count_nonzero(stamps) >= SEARCH_FILL * SEARCH_SIZE**2:
                return system
        number += 1


def official_search() -> Iterator[np.ndarray]:
    """The official categories, in order. Every candidate moves one random stream on, so this can't run in parallel."""
    from fdsl_gen.raster import chaos

    stream = np.random.RandomState(1)
    while True:
        maps = stream.uniform(-1, 1, (stream.randint(2, MOST_MAPS + 1), 6))
        areas = np.abs(maps[:, 0] * maps[:, 3] - maps[:, 1] * maps[:, 2])
        system = np.column_stack([maps, areas / math.fsum(areas)])
        if chaos.single_orbit_fill(system, stream.rand(SEARCH_POINTS), SEARCH_SIZE, SEARCH_PADDING) >= SEARCH_FILL:
            yield system
