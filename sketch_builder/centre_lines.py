"""Finds where the pen's centre went in a picture of strokes, and draws that with another pen."""

import numpy as np

from fdsl_gen.raster.jit import inner, kernel

_THICK = 3  # pixels of a pen's radius


def find(mask: np.ndarray) -> np.ndarray:
    """The (y, x) of the skeleton's pixels, and of those too deep in the ink for one stroke to explain: filled areas."""
    skeleton = np.pad(mask, 1)
    depth = _depth(skeleton)
    _thin(skeleton, np.argwhere(skeleton))
    radius = np.quantile(depth[skeleton], 0.4)
    if radius > _THICK:
        skeleton &= ~_spurs(skeleton & (depth > 0.8 * radius), radius)
    return np.argwhere(skeleton | (depth > radius + 0.9)) - 1


def _spurs(spine: np.ndarray, radius: float) -> np.ndarray:
    """The flanks of thick strokes, where a skeleton sends a branch to every corner and bump."""
    reach = int(1.5 * radius) + 1
    near = np.zeros(np.add(spine.shape, 2 * reach), np.float32)
    draw(np.argwhere(spine) + reach, 3 * radius, near)
    return (near[reach:-reach, reach:-reach] > 0) & ~spine


@kernel
def draw(points: np.ndarray, width: float, canvas: np.ndarray) -> None:
    """Stamp an antialiased disc on each point. The canvas has room for them."""
    reach = int(width / 2 + 0.5)
    offsets = np.arange(-reach, reach + 1)
    disc = np.minimum(width / 2 + 0.5 - np.hypot(offsets[:, None], offsets), 1).astype(np.float32)
    for y, x in points:
        for row in range(len(disc)):
            line = canvas[y - reach + row, x - reach :]
            for column in range(len(disc)):
                line[column] = max(line[column], disc[row, column])


@kernel
def _depth(mask: np.ndarray) -> np.ndarray:
    """Each pixel's chamfer distance from the paper: one sweep down, and one up. The mask's rim is paper."""
    depth = np.where(mask, np.float32(np.inf), np.float32(0))
    for step in (1, -1):
        view = depth[::step, ::step]
        for y in range(1, view.shape[0] - 1):
            for x in range(1, view.shape[1] - 1):
                if view[y, x]:
                    straight, slanted = min(view[y - 1, x], view[y, x - 1]), min(view[y - 1, x - 1], view[y - 1, x + 1])
                    view[y, x] = min(view[y, x], straight + 1, slanted + 1.4)
    return depth


@kernel
def _thin(mask: np.ndarray, points: np.ndarray) -> None:
    """Peel the mask down to lines one pixel wide, by "Parallel thinning with two-subiteration algorithms"."""
    count, idle, turn = len(points), 0, 1
    peeled = np.empty(count, np.bool_)
    while idle < 2:
        for i in range(count):
            peeled[i] = _is_spare(mask, points[i, 0], points[i, 1], turn)
        kept = 0
        for i in range(count):
            y, x = points[i, 0], points[i, 1]
            mask[y, x] = not peeled[i]
            points[kept, 0], points[kept, 1] = y, x
            kept += not peeled[i]
        idle = idle + 1 if kept == count else 0
        count, turn = kept, -turn


@inner
def _is_spare(mask: np.ndarray, y: int, x: int, turn: int) -> bool:
    """Whether a pixel is on the side being peeled, and neither ends a line nor holds two parts together."""
    n, e, s, w = mask[y - turn, x], mask[y, x + turn], mask[y + turn, x], mask[y, x - turn]
    ne, se = mask[y - turn, x + turn], mask[y + turn, x + turn]
    sw, nw = mask[y + turn, x - turn], mask[y - turn, x - turn]
    parts = (~n & (ne | e)) + (~e & (se | s)) + (~s & (sw | w)) + (~w & (nw | n))
    around = min((nw | n) + (ne | e) + (se | s) + (sw | w), (n | ne) + (e | se) + (s | sw) + (w | nw))
    return parts == 1 and 2 <= around <= 3 and not (s | sw | ~nw) & w
