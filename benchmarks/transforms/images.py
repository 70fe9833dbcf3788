"""What transforms share. Images are float (n, 3, H, W) from 0 to 1, and every image draws its own amounts."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.training.outputs import Batch
from fdsl_gen.dataset import UNKNOWN

_LUMA = (0.299, 0.587, 0.114)


def between(low: float, high: float, like: Tensor, *shape: int) -> Tensor:
    """Uniform numbers, one set for each image."""
    return torch.rand(len(like), *(shape or (1, 1, 1)), device=like.device) * (high - low) + low


def some_rows(like: Tensor, chance: float, host: np.random.Generator) -> Tensor:
    """Each row with this chance, so that work is done on those alone. The host draws how many, and so never waits."""
    return torch.randperm(len(like), device=like.device)[: int(host.binomial(len(like), chance))]


def distort(images: Tensor, strength: float) -> Tensor:
    """A random affine map and a smooth warp, on black. At strength 1: 20 degrees, 25% in scale, 10% in place."""
    with torch.autocast(images.device.type, enabled=False):
        angle, sx, sy, shear, dx, dy = (between(-strength, strength, images, 6)).unbind(1)
        cos, sin, sx, sy = (angle * 0.35).cos(), (angle * 0.35).sin(), (sx * 0.25).exp(), (sy * 0.25).exp()
        matrix = torch.stack([cos * sx, (shear * 0.2 - sin) * sx, dx * 0.2, sin * sy, cos * sy, dy * 0.2], 1)
        grid = F.affine_grid(matrix.view(-1, 2, 3), list(images.shape), align_corners=False)
        warp = F.interpolate(
            between(-0.12, 0.12, images, 2, 4, 4) * strength, images.shape[2:], mode="bilinear", align_corners=True
        )
        return F.grid_sample(images.float(), grid + warp.permute(0, 2, 3, 1), align_corners=False)


def cut_out(images: Tensor, share: float) -> Tensor:
    """Black out one square in each image, with a side of this share of the image's."""
    places = (torch.arange(images.shape[2], device=images.device) + 0.5) / images.shape[2]
    rows, columns = ((places - between(0, 1, images, 2, 1)).abs() < share / 2).unbind(1)
    return images * ~(rows[:, None, :, None] & columns[:, None, None, :])


def blur(images: Tensor) -> Tensor:
    """The 3x3 binomial filter."""
    padded = F.pad(images, (1, 1, 1, 1), mode="replicate")
    across = padded[..., :-2] + 2 * padded[..., 1:-1] + padded[..., 2:]
    return (across[..., :-2, :] + 2 * across[..., 1:-1, :] + across[..., 2:, :]) / 16


def gradients(images: Tensor) -> tuple[Tensor, Tensor]:
    """Central differences along x and y. After `blur`, this is close to Sobel's operator."""
    padded = F.pad(images, (1, 1, 1, 1), mode="replicate")
    return padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2], padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]


def grey(images: Tensor) -> Tensor:
    """Brightness as Pillow weighs it, (n, 1, H, W)."""
    red, green, blue = images.split(1, 1)
    return (red * _LUMA[0]).add_(green, alpha=_LUMA[1]).add_(blue, alpha=_LUMA[2])


def affine_grid(matrices: Tensor, side: int) -> Tensor:
    """Where each pixel of a square comes from, under (n, 2, 3) matrices on coordinates from -1 to 1."""
    places = (torch.arange(side, device=matrices.device) * 2 + 1) / side - 1
    across, down, moved = matrices[:, None, None].unbind(-1)
    return across * places[:, None] + (down * places[:, None, None] + moved)


def moved_masks(masks: Tensor, grid: Tensor, padding: str = "zeros") -> Tensor:
    """Masks under the grid that moved their images. What comes from outside the frame is unknown."""
    return UNKNOWN - F.grid_sample((UNKNOWN - masks)[:, None].float(), grid, "nearest", padding, False)[:, 0].byte()


def resampled(batch: Batch, grid: Tensor, padding: str) -> Batch:
    """The batch with its images, and any masks, moved by a grid."""
    moved = {"image": F.grid_sample(batch["image"], grid, padding_mode=padding, align_corners=False)}
    if "mask" in batch:
        moved["mask"] = moved_masks(batch["mask"], grid, padding)
    return batch | moved


def unknown_masks(batch: Batch, where: Tensor) -> Batch:
    """The batch with its masks, if it has any, unknown at the places `where`, which broadcasts to (n, H, W)."""
    return batch | {"mask": batch["mask"].masked_fill(where, UNKNOWN)} if "mask" in batch else batch


def soft(labels: Tensor, classes: int) -> Tensor:
    """Labels as (n, classes) probabilities, whichever form they have."""
    if labels.is_floating_point():
        return labels
    return (labels[:, None] == torch.arange(classes, device=labels.device)).float()


def boxes(side: int, corners: Tensor, sizes: Tensor) -> Tensor:
    """(n, H, W), true inside boxes whose (n, 2) top left corners and sizes are given as (y, x)."""
    offsets = torch.arange(side, device=corners.device) - corners[..., None]
    rows, columns = ((offsets >= 0) & (offsets < sizes[..., None])).unbind(1)
    return rows[:, :, None] & columns[:, None, :]


def first_fit(sizes: Tensor, fits: Tensor, otherwise: float) -> Tensor:
    """Of each image's (n, tries, 2) sizes, the first that fits. That is rejection sampling with no loop."""
    first = fits.byte().argmax(1)[:, None, None].expand(-1, 1, 2)
    return torch.where(fits.any(1, keepdim=True), sizes.gather(1, first)[:, 0], otherwise)


def dirichlet(alpha: float, like: Tensor, count: int) -> Tensor:
    """(n, count) shares that add up to 1. With two, each is Beta(alpha, alpha)."""
    gammas = torch._standard_gamma(torch.full((len(like), count), alpha, device=like.device))
    return gammas / gammas.sum(1, keepdim=True)
