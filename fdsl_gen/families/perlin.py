"""PerlinNoiseDB, a baseline of the TileDB paper."""

import numpy as np

from fdsl_gen.errors import UsageError
from fdsl_gen.families.shells import shell_pair
from fdsl_gen.formula import Formula
from fdsl_gen.options import option

PUBLISHED_CATEGORIES = 1296


class PerlinNoiseDB(Formula):
    """Grey Perlin noise, with a frequency of its own along each axis.

    A category is a pair (cells along x, cells along y), each counted from 1. An instance draws a unit gradient g at
    each lattice point. At a pixel's centre, each corner of its cell contributes g . (centre - corner), and the four
    are blended with the weights

        fade(t) = 6t^5 - 15t^4 + 10t^3

    Each further octave has twice the cells and half the amplitude. A cell needs two pixels, so a size allows
    (size / 2)^2 categories, and octaves finer than that are left out.

    From the authors: the look, and the 1,296 categories. Ours: what a category is, numbering the pairs so that the
    first k^2 form the k by k grid, and stretching each image to the full grey range.
    """

    family = "perlin"
    channels = 1
    category_width = 2

    categories: int = option(None, "Number of categories.  [default: 1,296, or all that the size allows]", 1, 1_000_000)
    octaves: int = option(1, "Layers of noise.", 1, 10)

    def _settle(self) -> None:
        most = (self.size // 2) ** 2
        self._default("categories", min(PUBLISHED_CATEGORIES, most))
        if self.categories > most:
            raise UsageError(
                f"{self.size} px can tell only {most:,} noise categories apart, as a cell needs two pixels: "
                "ask for fewer, or a larger size"
            )

    def category(self, number: int, key: int) -> np.ndarray:
        return np.add(shell_pair(number), 1)

    def render(self, categories: np.ndarray, instances: np.ndarray, keys: np.ndarray, out: np.ndarray) -> None:
        from fdsl_gen.raster import noise

        noise.paint(self.parameters(categories), self.octaves, keys, out)
