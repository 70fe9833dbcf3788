"""TileDB, from "Formula-driven Supervised Learning with Recursive Tiling Patterns", section 3.2."""

import math
from typing import Any, ClassVar

import numpy as np

from fdsl_gen.errors import Error, UsageError
from fdsl_gen.formula import Formula
from fdsl_gen.options import option
from fdsl_gen.raster.curves import crosses_itself, cubic, turn
from fdsl_gen.raster.jit import inner, kernel
from fdsl_gen.raster.random import subkey, uniform

H = math.sqrt(3) / 2  # half the height of a hexagon of circumradius 1
U_STEPS, W_STEPS = 51, 21  # the paper's grid of corner moves
STRIDE = 181  # coprime to both grids' sizes, and the one that spreads their first 8 to 256 points most evenly
FINE = 64  # segments an edge when judging whether an outline crosses itself
MOST_DRAWS = 10_000
OVERHANG = 4  # most columns, or rows, that the frame's edges cut


class TileDB(Formula):
    """Tilings of the plane by one curved hexagon, in random colours.

    With h = sqrt(3)/2, an instance (u, w) puts the corners of a hexagon at

        v0 = (1 + u, w)    v1 = (1/2, h + w)    v2 = (-1/2, h - w)    v3 = -v0    v4 = -v1    v5 = -v2

    Edges a, b and c, from v0 to v3, are cubic Bezier curves. An edge from P to Q with angles (s, t) has the inner
    control points P + rotate(Q - P, s) and Q + rotate(P - Q, t). These six angles are the category. With the pitch
    p = 3/2 + u the other edges are copies, so the tiles fit by construction:

        f = a under (x, y) -> (p - x, y - h)    d = c under (x, y) -> (-p - x, y - h)    e = b moved by (0, -2h)

    The tile in column j and row i is centred at (j p, (2i + j mod 2) h), and mirrored when j is odd.

    From the paper: the construction, 1,000 categories, the 51 x 21 instances and the 256 px. Ours: the ranges of the
    angles and of u and w, the order of the instances, the tile height, the colours, the outline, and redrawing a
    category whose outline would cross itself. Held-out instances lie between the grid's points.
    """

    family = "tiledb"
    category_width = 6
    added_options: ClassVar[dict[str, Any]] = {"masks": False}

    instances: int = U_STEPS * W_STEPS
    max_angle: float = option(60.0, "Largest angle of a control point, either way, in degrees.", 1, 90)
    max_u: float = option(0.3, "Largest horizontal move of a corner, in circumradii.", 0, 0.45)
    max_w: float = option(0.25, "Largest vertical move of a corner, in circumradii.", 0, 0.45)
    tile_height: int | None = option(None, "Tile height in pixels.  [default: size / 8, at least 12]", 8, 2048)
    outline: float = option(1.0, "Width of the black outline in pixels. Training can stall without one.", 0, 64)
    masks: bool = option(False, "Also give each pixel the number of its tile, from 1.")

    def _settle(self) -> None:
        if self.height > self.size:
            raise UsageError(f"tile_height must be at most the size, {self.size}, not {self.height}")
        if self.outline > self.height / 4:
            raise UsageError(f"outline must be at most a quarter of the tile height, {self.height / 4}")
        least_pitch = (1.5 - self.max_u) * self.height / (2 * H)
        if self.masks and (self.size / least_pitch + OVERHANG) * (self.size / self.height + OVERHANG) > 255:
            raise UsageError(f"masks can number 255 tiles, and {self.height} px tiles may be more: raise tile_height")

    @property
    def height(self) -> int:
        """The tile height in use."""
        return self.tile_height or max(self.size // 8, 12)

    def category(self, number: int, key: int) -> np.ndarray:
        angles = np.empty(6)
        if not _draw_angles(key, self.max_angle, self.max_u, self.max_w, angles):
            raise Error("every tile crosses itself with these ranges: lower max_angle, max_u or max_w")
        return angles

    def outlines(self, categories: np.ndarray, instances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each image's tile as a closed polyline of complex points, and its pitch, in pixels."""
        segments = math.ceil(2.2 * math.sqrt(self.height))  # keeps the polyline near a tenth of a pixel from the curve
        angles = self.parameters(categories)
        return _outlines(angles, instances, self.max_u, self.max_w, self.height / (2 * H), segments)

    def render(self, categories: np.ndarray, instances: np.ndarray, keys: np.ndarray, out: np.ndarray) -> None:
        from fdsl_gen.raster import tiles

        rings, pitches = self.outlines(categories, instances)
        tiles.paint(rings, pitches, self.height, self.outline, self.outline < 1 or None, keys, out)

    def render_masked(
        self, categories: np.ndarray, instances: np.ndarray, keys: np.ndarray, out: np.ndarray, masks: np.ndarray
    ) -> None:
        """Tiles cover the plane, outlines included, so no pixel is ground."""
        from fdsl_gen.raster import tiles

        self.render(categories, instances, keys, out)
        tiles.number_tiles(*self.outlines(categories, instances), self.height, masks)


@inner
def corner_move(instance: int, max_u: float, max_w: float) -> tuple[float, float]:
    """An instance's (u, w). Training instances walk the grid's points, held-out ones the centres of its cells."""
    held_out = int(instance < 0)
    across, down = U_STEPS - held_out, W_STEPS - held_out
    i, j = divmod((abs(instance) * STRIDE + across * down // 2) % (across * down), down)
    return max_u * ((2 * i + held_out) / (U_STEPS - 1) - 1), max_w * ((2 * j + held_out) / (W_STEPS - 1) - 1)


@inner
def tile_outline(angles: np.ndarray, u: float, w: float, ring: np.ndarray) -> None:
    """Fill `ring` with edges a to f, as one closed polyline."""
    n = len(ring) // 6
    v0, v1, v2 = complex(1 + u, w), complex(0.5, H + w), complex(-0.5, H - w)
    corners, pitch = (v0, v1, v2, -v0), 1.5 + u
    for edge in range(3):
        p, q = corners[edge], corners[edge + 1]
        s, t = turn(angles[2 * edge] / 360), turn(angles[2 * edge + 1] / 360)
        cubic(p, p + (q - p) * s, q + (p - q) * t, q, ring[edge * n : (edge + 1) * n + 1])
    for i in range(1, n + 1):
        a, b, c = ring[i], ring[2 * n - i], ring[2 * n + i]
        ring[3 * n + i] = complex(-pitch - c.real, c.imag - H)  # d
        ring[4 * n + i] = complex(b.real, b.imag - 2 * H)  # e
        ring[5 * n + i] = complex(pitch - a.real, a.imag - H)  # f
    ring[6 * n] = v0


@kernel
def _draw_angles(key: int, max_angle: float, max_u: float, max_w: float, angles: np.ndarray) -> bool:
    """Draw angles until the outline is simple all round the border of the grid.

    Every point of the outline is affine in (u, w), so crossings spread inwards from the border. The border is
    widened by one step, as a margin for what lies between its points.
    """
    ring, boxes = np.empty(6 * FINE + 1, np.complex128), np.empty((48, 4))
    for draw in range(MOST_DRAWS):
        for i in range(6):
            angles[i] = uniform(subkey(key, draw), i, -max_angle, max_angle)
        for step in range(4 * 12):
            along, side = 1 - step // 4 / 6, 1 - (step & 2)  # the corners come first, as most failures show there
            x, y = (side * along, side * 1.0) if step & 1 else (side * 1.0, -side * along)
            tile_outline(angles, x * max_u * (1 + 2 / (U_STEPS - 1)), y * max_w * (1 + 2 / (W_STEPS - 1)), ring)
            if crosses_itself(ring, boxes):
                break
        else:
            return True
    return False


@kernel
def _outlines(
    angles: np.ndarray, instances: np.ndarray, max_u: float, max_w: float, scale: float, segments: int
) -> tuple[np.ndarray, np.ndarray]:
    rings, pitches = np.empty((len(angles), 6 * segments + 1), np.complex128), np.empty(len(angles))
    for i in range(len(angles)):
        u, w = corner_move(instances[i], max_u, max_w)
        tile_outline(angles[i], u, w, rings[i])
        for k in range(rings.shape[1]):
            rings[i, k] *= scale
        pitches[i] = (1.5 + u) * scale
    return rings, pitches
