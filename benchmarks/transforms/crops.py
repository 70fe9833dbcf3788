"""The first step of every batch: bytes to floats, at the stage's `size` and `crop`, with its `shift` and `flip`."""

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.stage import Stage
from benchmarks.training.outputs import Batch


def training_view(batch: Batch, stage: Stage, crop: bool = True) -> Batch:
    """Images are cropped anywhere, and masks with them. Without `crop`, `image` stays whole for a term to crop."""
    layers = {"image": _resized(batch["image"], stage.size)}
    if "mask" in batch:
        layers["mask"] = _resized_masks(batch["mask"], stage.size)
    if crop:
        layers = dict(zip(layers, _random_windows(list(layers.values()), stage), strict=True))
    layers["image"] = _floats(layers["image"])
    if "unlabelled" in batch:
        layers["unlabelled"] = _floats(*_random_windows([_resized(batch["unlabelled"], stage.size)], stage))
    return batch | layers


def central_view(images: Tensor, stage: Stage) -> Tensor:
    """What tests and predictions see of uint8 (n, H, W, C) images."""
    return _floats(_centre(_resized(images, stage.size), stage))


def central_masks(masks: Tensor, stage: Stage) -> Tensor:
    return _centre(_resized_masks(masks, stage.size), stage)


def _resized(images: Tensor, size: int) -> Tensor:
    if images.shape[1:3] == (size, size):
        return images
    floats = images.permute(0, 3, 1, 2).float()
    return F.interpolate(floats, (size, size), mode="bilinear", antialias=images.shape[1] > size).permute(0, 2, 3, 1)


def _resized_masks(masks: Tensor, size: int) -> Tensor:
    if masks.shape[1:] == (size, size):
        return masks
    return F.interpolate(masks[:, None], (size, size), mode="nearest-exact")[:, 0]


def _centre(layer: Tensor, stage: Stage) -> Tensor:
    start = round((stage.size - stage.crop) / 2)  # rounded as torchvision does, so that timm's transform agrees
    return layer[:, start : start + stage.crop, start : start + stage.crop]


def _random_windows(layers: list[Tensor], stage: Stage) -> list[Tensor]:
    count, spare, device = len(layers[0]), stage.size - stage.crop, layers[0].device
    if not (spare or stage.shift or stage.flip):
        return layers
    corners = torch.randint(-stage.shift, spare + stage.shift + 1, (2, count, 1), device=device)
    ys, xs = (corners + torch.arange(stage.crop, device=device)).clamp(0, stage.size - 1)
    if stage.flip:
        xs = torch.where(torch.rand(count, 1, device=device) < 0.5, xs.flip(1), xs)
    return [
        layer[torch.arange(count, device=device)[:, None, None], ys[:, :, None], xs[:, None, :]] for layer in layers
    ]


def _floats(images: Tensor) -> Tensor:
    return (images.permute(0, 3, 1, 2) / 255).expand(-1, 3, -1, -1)
