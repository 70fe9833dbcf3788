"""Finds the sketches that look alike, for `self_training`. Nothing here is learned."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.training.geometry import whitener
from benchmarks.transforms.images import gradients

_CELLS, _DIRECTIONS, _COMPONENTS = 6, 8, 96
_SPAN = 0.89  # the share of an image's side that a drawing's longer side takes
_STRETCH = 0.4  # how far a drawing is stretched towards a square, from 0 to 1
_ROWS = 512  # that are compared with all the others at a time


def descriptors(images: Tensor, mirrored: bool) -> Tensor:
    """(n, views, d): each sketch's orientations, and if `mirrored` those of its mirror image."""
    with torch.autocast(images.device.type, enabled=False):
        grey = _stretched(images[:, :1].float())
        views = [grey, grey.flip(3)] if mirrored else [grey]
        return torch.stack([_orientations(view) for view in views], 1)


def neighbours(described: Tensor, count: int) -> Tensor:
    """Each sketch's `count` nearest others in any view, by the cosine of half-whitened principal components."""
    total, by_view = len(described), described.transpose(0, 1).flatten(0, 1)
    points = whitener(by_view, _COMPONENTS, 0.25)(by_view)

    def nearest(start: int) -> Tensor:
        rows = points[start : min(start + _ROWS, total)]
        cosines = (rows @ points.T).view(len(rows), -1, total).amax(1)
        cosines.diagonal(start).fill_(-2)  # a copy may tie with the sketch itself
        return cosines.topk(max(min(count, total - 1), 1)).indices

    return torch.cat([nearest(start) for start in range(0, total, _ROWS)])


def _stretched(grey: Tensor) -> Tensor:
    """People draw one thing flatter or taller, so some of that difference is taken out."""
    inked = grey[:, 0] > 0.3
    spans = torch.stack([inked.any(1).float().mean(1), inked.any(2).float().mean(1)], 1) / _SPAN
    grid = F.affine_grid(F.pad(torch.diag_embed(spans**_STRETCH), (0, 1)), list(grey.shape), align_corners=False)
    return F.grid_sample(grey, grid, align_corners=False)


def _orientations(grey: Tensor) -> Tensor:
    """Histograms of gradient orientation on a coarse grid of soft cells."""
    (dx, dy), side, device = gradients(grey), grey.shape[2], grey.device
    directions = torch.arange(_DIRECTIONS, device=device).view(-1, 1, 1) * (math.pi / _DIRECTIONS)
    along, energy = (dx * directions.cos() + dy * directions.sin()).square(), dx * dx + dy * dy + 1e-6
    votes = energy.sqrt() * (along / energy + 1e-3).square().square()
    places = (torch.arange(side, device=device) + 0.5) / side
    centres = torch.linspace(0.14, 0.86, _CELLS, device=device)
    cells = (-0.5 * ((places - centres[:, None]) * _CELLS / 0.44).square()).clamp(min=-20).exp()
    return (cells @ votes @ cells.T).flatten(1).sqrt()
