"""The first half of our own method, `edge-match`: learn from the edge maps of photos."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.parts import Batch, Transform
from benchmarks.transforms.images import between, blur, distort, gradients, unknown_masks
from fdsl_gen import option

_FOCUS = 1.5  # how strongly edges fade towards the frame: a sketch has no background


class Edges(Transform, name="edges"):
    """Replaces some photos of each batch by their distorted edge maps."""

    place = 40

    share: float = option(0.67, "Share of the batch that is replaced.", 1e-6, 1)
    strength: float = option(0.6, "Of the distortion.", 0)

    def transform(self, batch: Batch, progress: float) -> Batch:
        photos = batch["image"]
        count = math.ceil(self.share * len(photos))
        lines = distort(edge_maps(photos[:count]), self.strength)
        batch = unknown_masks(batch, torch.arange(len(photos), device=photos.device)[:, None, None] < count)
        return batch | {"image": torch.cat([lines.expand(-1, 3, -1, -1), photos[count:]])}


def edge_maps(photos: Tensor) -> Tensor:
    """White lines on black, (n, 1, H, W). Half are thin ridges as in Canny's detector, and half are soft bands.

    Each image gets a random blur and a random amount of ink, so that neither can tell its class.
    """
    once, half, side = blur(photos.contiguous()), len(photos) // 2, photos.shape[2]
    dx, dy = gradients(torch.cat([once[:half], torch.lerp(once[half:], blur(once[half:]), between(0, 1, once[half:]))]))
    xx, yy, xy = (dx * dx).sum(1, True), (dy * dy).sum(1, True), (dx * dy).sum(1, True)
    places = torch.linspace(-1, 1, side, device=photos.device) ** 4
    strength, fade = (xx + yy).sqrt(), (-_FOCUS * (places[:, None] + places)).exp()
    bands = strength[:half] * fade
    ridges = strength[half:] * fade * _is_ridge(strength[half:], xx[half:], yy[half:], xy[half:])
    soft = (bands / (_level(bands, 0.12, 0.33) + 1e-6) - 0.85) * 2
    thin = (blur((ridges > _level(ridges, 0.06, 0.18)).float()) - 0.12) * 2.6  # about as wide as the sketches' pen
    return torch.cat([soft, thin]).clamp(0, 1)


def _level(scores: Tensor, least: float, most: float) -> Tensor:
    """For each image, the score that a random share of its pixels, from `least` to `most`, exceeds."""
    pixels = scores.shape[2] * scores.shape[3]
    ranked = scores.flatten(1).topk(int(most * pixels) + 1).values
    return ranked.gather(1, (between(least, most, scores, 1) * pixels).long())[..., None, None]


def _is_ridge(strength: Tensor, xx: Tensor, yy: Tensor, xy: Tensor) -> Tensor:
    """Whether a pixel beats its two neighbours across the edge."""
    padded, side = F.pad(strength, (1, 1, 1, 1)), strength.shape[2]

    def beats(y: int, x: int) -> Tensor:
        ahead, behind = (padded[..., 1 + s * y :, 1 + s * x :][..., :side, :side] for s in (1, -1))
        return (strength >= ahead) & (strength > behind)

    straight = torch.where(xx > yy, beats(0, 1), beats(1, 0))
    return torch.where((xx - yy).abs() > 2 * xy.abs(), straight, torch.where(xy > 0, beats(1, 1), beats(1, -1)))
