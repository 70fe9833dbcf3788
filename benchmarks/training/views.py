"""Crops, flips and distortions of whole batches, on the device. Images are float (n, 3, H, W) from 0 to 1."""

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.suite import Stage


def view(images: Tensor, stage: Stage, random: bool) -> Tensor:
    """uint8 (n, H, W, C) resized to the stage's size, then cropped: anywhere and flipped, or else in the centre."""
    if images.shape[1] != stage.size:
        floats = images.permute(0, 3, 1, 2).float()
        images = F.interpolate(floats, stage.size, mode="bilinear", antialias=images.shape[1] > stage.size).permute(
            0, 2, 3, 1
        )
    count, spare, device = len(images), stage.size - stage.crop, images.device
    if random and (spare or stage.shift or stage.flip):
        corners = torch.randint(-stage.shift, spare + stage.shift + 1, (2, count, 1), device=device)
        ys, xs = (corners + torch.arange(stage.crop, device=device)).clamp(0, stage.size - 1)
        if stage.flip:
            xs = torch.where(torch.rand(count, 1, device=device) < 0.5, xs.flip(1), xs)
        images = images[torch.arange(count, device=device)[:, None, None], ys[:, :, None], xs[:, None, :]]
    else:
        images = images[:, spare // 2 :, spare // 2 :][:, : stage.crop, : stage.crop]
    return (images.permute(0, 3, 1, 2) / 255).expand(-1, 3, -1, -1)


def between(low: float, high: float, like: Tensor, *shape: int) -> Tensor:
    """Uniform numbers, one set for each image."""
    return torch.rand(len(like), *(shape or (1, 1, 1)), device=like.device) * (high - low) + low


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
