"""BezierCurveDB, a baseline of the TileDB paper."""

from functools import cached_property

import numpy as np

from fdsl_gen.errors import UsageError
from fdsl_gen.families.shells import shell_pair
from fdsl_gen.formula import Formula
from fdsl_gen.options import option
from fdsl_gen.raster.jit import inner, kernel
from fdsl_gen.raster.lines import FULL, add_hairline, develop
from fdsl_gen.raster.random import uniform


class BezierCurveDB(Formula):
    """String art: the construction lines of a Bezier curve, light grey on black.

    A category is a pair (control points n, divisions m), each counted from 3. An instance draws the control points
    uniformly over the frame, and joins them. Then, for each t = 1/m ... (m - 1)/m, it draws every level of de
    Casteljau's construction as a polyline:

        P[level + 1][i] = (1 - t) P[level][i] + t P[level][i + 1]

    Lines are antialiased hairlines. A pixel that k of them cross has the grey 255 (1 - (1 - line_weight)^k). A size
    allows size^2 categories: more would put divisions less than a pixel apart.

    From the authors: the look, and the 1,024 categories. Ours: what a category is, numbering the pairs so that the
    first k^2 form the k by k grid, and the line weight.
    """

    family = "bezier"
    channels = 1
    category_width = 2

    categories: int = 1024
    line_weight: float = option(0.33, "Opacity of one line. At 1, dense categories become solid blobs.", 0.1, 1)

    def _settle(self) -> None:
        if self.categories > self.size**2:
            raise UsageError(
                f"{self.size} px can tell only {self.size**2:,} curve categories apart: ask for fewer, or a larger size"
            )

    def category(self, number: int, key: int) -> np.ndarray:
        return np.add(shell_pair(number), 3)

    def render(self, categories: np.ndarray, instances: np.ndarray, keys: np.ndarray, out: np.ndarray) -> None:
        _render(self.parameters(categories).astype(np.int64), keys, self._greys, out)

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
def _render(pairs: np.ndarray, keys: np.ndarray, greys: np.ndarray, out: np.ndarray) -> None:
    size = out.shape[1]
    coverage = np.zeros((size + 2, size + 2), np.int32)
    for image in range(len(out)):
        count, divisions = pairs[image]
        controls, level = np.empty(count, np.complex128), np.empty(count, np.complex128)
        for i in range(count):
            controls[i] = control_point(keys[image], i, size)
        _construct(controls, divisions, level, coverage)
        develop(coverage, greys, out[image].reshape(size, size))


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
