"""BezierCurveDB, a baseline of the TileDB paper."""

from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from fdsl_gen.errors import UsageError
from fdsl_gen.families.shells import shell_pair
from fdsl_gen.families.supersampling import draw_reduced, settle_drawing, supersample_option
from fdsl_gen.formula import Formula
from fdsl_gen.options import option
from fdsl_gen.raster.blank import is_blank
from fdsl_gen.raster.jit import inner, kernel
from fdsl_gen.raster.lines import FULL, add_hairline, develop, widen
from fdsl_gen.raster.random import uniform
from fdsl_gen.raster.reduction import brighten

PUBLISHED_SIZE = 256


class BezierCurveDB(Formula):
    """String art: the construction lines of a Bezier curve, light grey on black.

    A category is a pair (control points n, divisions m), each counted from 3. An instance draws the control points
    uniformly over the frame, and joins them. Then, for each t = 1/m ... (m - 1)/m, it draws every level of de
    Casteljau's construction as a polyline:

        P[level + 1][i] = (1 - t) P[level][i] + t P[level][i + 1]

    Lines are antialiased hairlines. A pixel that k of them cross has the grey 255 (1 - (1 - line_weight)^k). A size
    allows size^2 categories: more would put divisions less than a pixel apart.

    An image under 256 px is the 256 px picture, reduced. In a larger one the lines widen with the size. Where either
    would leave an image blank, it is brightened just enough.

    From the authors: the look, and the 1,024 categories. Ours: what a category is, numbering the pairs so that the
    first k^2 form the k by k grid, and the line weight.
    """

    family = "bezier"
    channels = 1
    category_width = 2
    added_options: ClassVar[dict[str, Any]] = {"supersample": 1.0, "line_width": 1.0}

    categories: int = 1024
    line_weight: float = option(0.33, "Opacity of one line. At 1, dense categories become solid blobs.", 0.1, 1)
    line_width: float = option(None, "Width of a line in drawn pixels.  [default: drawn size / 256, at least 1]", 1, 16)
    supersample: float = supersample_option(PUBLISHED_SIZE)

    def _settle(self) -> None:
        self.drawn_size = settle_drawing(self, PUBLISHED_SIZE)
        self._default("line_width", max(self.drawn_size / PUBLISHED_SIZE, 1.0))
        if self.categories > self.size**2:
            raise UsageError(
                f"{self.size} px can tell only {self.size**2:,} curve categories apart: ask for fewer, or a larger size"
            )

    def category(self, number: int, key: int) -> np.ndarray:
        return np.add(shell_pair(number), 3)

    def render(self, categories: np.ndarray, instances: np.ndarray, keys: np.ndarray, out: np.ndarray) -> None:
        pairs = self.parameters(categories).astype(np.int64)
        width = self.line_width if self.line_width > 1 else None
        draw_reduced(
            lambda rows, canvas: _render(pairs[rows], keys[rows], width, self._greys, canvas), self.drawn_size, out
        )

    @cached_property
    def _greys(self) -> np.ndarray:
        """The grey for each coverage: linear within a line's width, and compounding from line to line."""
        lines = np.cumprod(np.r_[1, np.full(60, 1 - self.line_weight)])
        whole, part = np.divmod(np.arange(60 * FULL), FULL)
        return (255.5 - 255 * lines[whole] * (1 - self.line_weight * part / FULL)).astype(np.uint8)


@inner
def control_point(key: int, number: int, size: int) -> complex:
    margin = 2**-10  # keeps rounding from leaving the frame
    return complex(uniform(key, 2 * number, margin, size - margin), uniform(key, 2 * number + 1, margin, size - margin))


@kernel
def _render(pairs: np.ndarray, keys: np.ndarray, width: float | None, greys: np.ndarray, out: np.ndarray) -> None:
    """`width` is None for hairlines, so that the code that widens them is compiled only when it is used."""
    size = out.shape[1]
    coverage = np.zeros((size + 2, size + 2), np.int32)
    for image in range(len(out)):
        count, divisions = pairs[image]
        controls, level = np.empty(count, np.complex128), np.empty(count, np.complex128)
        for i in range(count):
            controls[i] = control_point(keys[image], i, size)
        _construct(controls, divisions, level, coverage)
        if width is not None:
            widen(coverage, width)
        develop(coverage, greys, out[image].reshape(size, size))
        if width is not None and is_blank(out[image].ravel()):  # widening softens a faint line
            brighten(out[image].ravel(), out[image].ravel())


@inner
def _construct(controls: np.ndarray, divisions: int, level: np.ndarray, coverage: np.ndarray) -> None:
    for i in range(len(controls) - 1):
        add_hairline(coverage, controls[i], controls[i + 1])
    for division in range(1, divisions):
        t = division / divisions
        for i in range(len(controls)):
            level[i] = controls[i]
        for points in range(len(controls) - 1, 1, -1):
            for i in range(points):
                step = level[i + 1] - level[i]
                level[i] += complex(t * step.real, t * step.imag)
            for i in range(points - 1):
                add_hairline(coverage, level[i], level[i + 1])
