"""Whitening and nearest neighbours, for rows of features."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

_MOST_SCORES = 1 << 26  # that are held at a time


def whitener(sample: Tensor, dimensions: int, power: float = 0.5) -> Callable[[Tensor], Tensor]:
    """A map to the sample's main principal components, each over its variance to this power, then to unit length."""
    mean = sample.mean(0)
    centred = sample - mean
    centred /= (scale := centred.abs().max().clamp(min=1e-30))
    variances, axes = torch.linalg.eigh((centred.T @ centred).cpu().double())
    kept = variances[-dimensions:].clamp(min=1e-6 * float(variances[-1]) + 1e-30)
    matrix = (axes[:, -dimensions:] / kept**power).float().to(sample.device)

    def whiten(rows: Tensor) -> Tensor:
        with torch.autocast(rows.device.type, enabled=False):
            return F.normalize((rows.float() - mean) / scale @ matrix)

    return whiten


def nearest(queries: Tensor, points: Tensor, count: int) -> Tensor:
    """For each query, the rows of its `count` nearest points by Euclidean distance, the nearest first."""
    halves, count = points.square().sum(1) / 2, min(count, len(points))
    blocks = queries.split(max(_MOST_SCORES // len(points), 1))
    return torch.cat([(block @ points.T).sub_(halves).topk(count).indices for block in blocks])


def nearest_others(points: Tensor, count: int) -> Tensor:
    """Each point's `count` nearest, itself apart."""
    return nearest(points, points, count + 1)[:, 1:]
