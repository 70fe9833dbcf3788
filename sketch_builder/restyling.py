"""Brings a raster sketch to our look: tells its ink from its paper, finds its strokes, and draws them again."""

from typing import TYPE_CHECKING

import numpy as np

from fdsl_gen import UsageError
from sketch_builder import centre_lines
from sketch_builder.rendering import FRAME, Look

if TYPE_CHECKING:
    from PIL import Image

_SPAN = 255  # a drawing's larger side, in the units of FRAME and of the pen
_LARGEST = 1024  # pixels; a larger image is reduced first
_TRACED = (128, 384)  # the least and most pixels across a drawing while its strokes are found
_COARSE = 64  # pixels; tracing so small an image loses detail, so a wider pen is left as it is
_INKED = 0.35  # the share of full ink at which a pixel is part of a stroke
_DEPTHS = ((), (1,), (2,), (3,), (4,))  # what may follow an array's height and width

Box = tuple[float, float, float, float]  # left, top, right, bottom


def restyle(image: "Image.Image | np.ndarray", size: int = Look.size) -> np.ndarray:
    """A sketch as `render` would draw it: uint8 (size, size, 1), white on black, with our pen and our framing.

    `image` is a Pillow image, or a uint8 array of shape (H, W) or (H, W, C). One with no ink comes out black.
    """
    side = Look(size=size).size
    ink = _ink(_channels(image))
    if not ink.any():
        return np.zeros((side, side, 1), np.uint8)
    canvas, (left, top, right, bottom) = (ink, (0, 0, len(ink), len(ink))) if _has_our_look(ink) else _redrawn(ink)
    pixels = _overlaps(top, bottom, side, len(canvas)) @ canvas @ _overlaps(left, right, side, len(canvas)).T
    return (pixels[..., None] * 255 + 0.5).astype(np.uint8)


def _overlaps(start: float, stop: float, new: int, old: int) -> np.ndarray:
    """The share that each old pixel has in each new one. Pillow's box filter counts a pixel wholly or not at all."""
    covered = (np.linspace(start, stop, new + 1)[:, None] - np.arange(old)).clip(0, 1)
    return (np.diff(covered, axis=0) * new / (stop - start)).astype(np.float32)


def _channels(image: "Image.Image | np.ndarray") -> np.ndarray:
    """float32 (C, H, W). A clear ground is white under dark ink, and black under light ink."""
    from PIL import Image, ImageOps

    if isinstance(image, np.ndarray):
        if image.dtype != np.uint8 or not image.size or image.ndim < 2 or image.shape[2:] not in _DEPTHS:
            raise UsageError(f"a sketch must be uint8 (H, W) or (H, W, 1 to 4), not {image.dtype} {image.shape}")
        picture = Image.fromarray(image[..., 0] if image.shape[2:] == (1,) else image)
    else:
        picture = ImageOps.exif_transpose(image)
    if picture.mode.startswith(("I", "F")):
        picture = picture.convert("F")
    elif picture.has_transparency_data:
        picture = picture.convert("RGBA")
        grey, alpha = np.moveaxis(np.asarray(picture.convert("LA")), 2, 0)
        light = alpha.any() and np.average(grey, weights=alpha) > 127
        is_paper = np.mean(alpha > 127) > 0.5
        ground = Image.new("RGBA", picture.size, "black" if light != is_paper else "white")
        picture = Image.alpha_composite(ground, picture).convert("RGB")
    elif picture.mode != "L":
        picture = picture.convert("RGB")
    picture = picture.reduce(-(-max(picture.size) // _LARGEST))
    return np.stack([np.asarray(band) for band in picture.split()], dtype=np.float32)


def _ink(channels: np.ndarray) -> np.ndarray:
    """How far each pixel is from the paper's colour: 0 within the paper's grain, and 1 for a full stroke."""
    contrast, grain = zip(*map(_contrast, channels), strict=True)
    ink = np.maximum.reduce(contrast)
    marks = ink[ink > max(5 * max(grain), ink.max() / 4)]
    if not len(marks):
        return np.zeros_like(ink)
    full = np.quantile(marks, 0.98)
    floor = min(3 * max(grain), full / 2)
    return ((ink - floor) / (full - floor)).clip(0, 1).astype(np.float32)


def _contrast(channel: np.ndarray) -> tuple[np.ndarray, float]:
    """Each pixel's distance from the paper, and the deviation of the paper's grain.

    The paper is what most of the margin shows. If that is no flat tone, it is a quadratic surface, as under a lamp.
    """
    ys, xs = (np.linspace(0, n - 1, 32).round().astype(int) for n in channel.shape)
    samples = channel[ys[:, None], xs]
    margin = np.concatenate([samples[:3], samples[-3:], samples[3:-3, :3], samples[3:-3, -3:]], axis=None)
    tone = np.median(margin)
    if np.mean(margin == tone) > 0.5:
        return abs(channel - tone), 0.0
    down, across = (np.vander(np.linspace(-1, 1, n, dtype=np.float32), 3) for n in channel.shape)
    terms, errors = np.kron(down[ys], across[xs]), samples.ravel() - tone
    grain = 1.5 * np.median(abs(margin - tone))
    for _ in range(4):
        clean = abs(errors) <= 2.5 * grain
        surface = np.linalg.lstsq(terms[clean], samples.ravel()[clean])[0]
        errors = samples.ravel() - terms @ surface
        grain = max(1.5 * np.median(abs(errors[clean])), 1e-4 * np.ptp(samples))
    return abs(channel - down @ surface.reshape(3, 3) @ across.T), float(grain)


def _has_our_look(ink: np.ndarray) -> bool:
    """Whether a square image has our framing and about our pen. Touching strokes make a pen seem wider."""
    side = len(ink)
    if ink.shape != (side, side):
        return False
    left, top, right, bottom = _box(ink > _INKED)
    off_centre = max(abs(left + right - side), abs(top + bottom - side)) / 2
    off_span = abs(max(right - left, bottom - top) - side * (_SPAN + Look.line_width) / FRAME)
    framed = max(off_centre, off_span) < 1 + side / 50
    perimeter = np.hypot(np.diff(ink, axis=0)[:, 1:], np.diff(ink, axis=1)[1:]).sum()
    pen = 2 * ink.sum() / max(perimeter, 1) * FRAME / side / Look.line_width  # in widths of ours
    return bool(framed and 0.88 < pen < (2 if side <= _COARSE else 1.4))


def _redrawn(ink: np.ndarray) -> tuple[np.ndarray, Box]:
    """The strokes in our pen on a canvas of their own, and the square of it that frames them."""
    from PIL import Image

    left, top, right, bottom = _without_specks(ink > _INKED)
    drawing = Image.fromarray(ink).crop((left - 2, top - 2, right + 2, bottom + 2))
    scale = np.clip(max(drawing.size), *_TRACED) / max(drawing.size)
    width, height = (max(round(n * scale), 1) for n in drawing.size)
    traced = np.asarray(drawing.resize((width, height), Image.Resampling.BICUBIC))
    full = np.quantile(traced[traced > traced.max() / 4], 0.9)
    points = centre_lines.find(traced > _INKED * full)
    low, high = points.min(0), points.max(0)
    unit = max((high - low).max(), max(width, height) / 2) / _SPAN  # a lone dot has no extent of its own
    side = FRAME * unit
    corner = (low + high + 1 - side) / 2
    canvas = np.zeros((int(side) + 2, int(side) + 2), np.float32)
    centre_lines.draw(points - np.floor(corner).astype(int), Look.line_width * unit, canvas)
    y, x = corner % 1
    return canvas, (x, y, x + side, y + side)


def _box(mask: np.ndarray) -> Box:
    xs, ys = np.flatnonzero(mask.any(0)), np.flatnonzero(mask.any(1))
    return xs[0], ys[0], xs[-1] + 1, ys[-1] + 1


def _without_specks(mask: np.ndarray) -> Box:
    """The box around the ink, less outlying marks that lie far from the rest and hold under a hundredth of it."""
    counts = mask.sum(0), mask.sum(1)
    cores = [np.searchsorted(count.cumsum() / count.sum(), [0.01, 0.99]) for count in counts]
    far = max(last - first for first, last in cores) / 5 + 2

    def reach(count: np.ndarray, first: int, last: int) -> tuple[int, int]:
        inked = np.flatnonzero(count)
        runs = np.split(inked, np.flatnonzero(np.diff(inked) > far) + 1)
        kept = [run for run in runs if run[-1] >= first and run[0] <= last]
        return int(kept[0][0]), int(kept[-1][-1]) + 1

    (left, right), (top, bottom) = (reach(count, *core) for count, core in zip(counts, cores, strict=True))
    return left, top, right, bottom
