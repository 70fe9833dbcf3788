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
from fdsl_gen.raster.jit import Deferred, inner, kernel
from fdsl_gen.raster.random import uniform
from fdsl_gen.raster.reduction import brighten

PUBLISHED_SIZE = 256
FULL = 256  # the coverage that one line gives a pixel when it runs through its middle

new_sheet, add_hairlines = Deferred("lines.new_sheet"), Deferred("lines.add_hairlines")
develop, develop_wide = Deferred("lines.develop"), Deferred("lines.develop_wide")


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
    coverage, plans = new_sheet(size)
    for image in range(len(out)):
        count, divisions = pairs[image]
        xs, ys, canvas = np.empty(count), np.empty(count), out[image].reshape(size, size)
        for i in range(count):
            point = control_point(keys[image], i, size)
            xs[i], ys[i] = point.real, point.imag
        add_hairlines(coverage, xs, ys, 1, FULL, plans)
        _construct(xs, ys, divisions, coverage, plans)
        if width is None:
            develop(coverage, greys, canvas)
        else:
            develop_wide(coverage, width, greys, canvas)
            if is_blank(canvas.ravel()):  # widening softens a faint line
                brighten(canvas.ravel(), canvas.ravel())


@kernel
def _construct(
    control_xs: np.ndarray, control_ys: np.ndarray, divisions: int, coverage: np.ndarray, plans: Any
) -> None:
    """A level holds its first point for every t, then its second, and so on. So one loop moves all t at once."""
    gap, count = divisions - 1, len(control_xs)
    room = np.empty((5, count * gap))
    ts, xs, ys, next_xs, next_ys = room[0], room[1], room[2], room[3], room[4]
    for i in range(count):
        for k in range(gap):
            ts[i * gap + k], xs[i * gap + k], ys[i * gap + k] = (k + 1) / divisions, control_xs[i], control_ys[i]
    for points in range(count - 1, 1, -1):
        _interpolate(xs, xs[gap:], ts, next_xs[: points * gap])
        _interpolate(ys, ys[gap:], ts, next_ys[: points * gap])
        xs, ys, next_xs, next_ys = next_xs, next_ys, xs, ys
        add_hairlines(coverage, xs[: points * gap], ys, gap, FULL, plans)


@inner
def _interpolate(starts: np.ndarray, ends: np.ndarray, ts: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] = starts[i] + ts[i] * (ends[i] - starts[i])
