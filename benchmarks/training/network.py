"""A model behind its input normalisation, with the same outputs whatever its architecture."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from benchmarks.stage import IMAGENET_MEAN, IMAGENET_STD, Stage
from benchmarks.training import models


class Output(NamedTuple):
    logits: Tensor  # float32 (n, classes)
    features: Tensor  # (n, d), pooled
    map: Tensor  # (n, channels, height, width), before pooling

    def rows(self, which: slice) -> "Output":
        return Output(*(tensor[which] for tensor in self))


class Network(nn.Module):
    """Only `body` is ever saved as weights."""

    def __init__(self, stage: Stage, classes: int) -> None:
        super().__init__()
        self.body = models.create(stage.model, classes, stage.crop, stage.weights == "timm", stage.drop_path)
        self.instance_norm = stage.instance_norm
        self.mean = nn.Buffer(torch.tensor(stage.mean or IMAGENET_MEAN).view(1, 3, 1, 1), persistent=False)
        self.std = nn.Buffer(torch.tensor(stage.std or IMAGENET_STD).view(1, 3, 1, 1), persistent=False)
        self.norms = [module for module in self.modules() if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d)]
        for norm in self.norms:
            norm.momentum = stage.norm_momentum
            if not stage.zero_init and norm.affine and not norm.weight.any():
                nn.init.ones_(norm.weight)

    def forward(self, images: Tensor) -> Output:
        x = (images - self.mean) / self.std
        if self.instance_norm:
            x = x - x.mean((2, 3), keepdim=True)
            x = x * (x.square().mean((2, 3), keepdim=True) + 1e-5).rsqrt()
        x = x.contiguous(memory_format=torch.channels_last)
        if isinstance(self.body, models.PlainNet):
            logits, features, feature_map = self.body(x)
            return Output(logits.float(), features, feature_map)
        found = self.body.forward_features(x)
        logits, features = self.body.forward_head(found), self.body.forward_head(found, pre_logits=True)
        return Output(logits.float(), features.flatten(1), self._as_map(found))

    def _as_map(self, found: Any) -> Tensor:
        """timm's models give maps with channels first or last, rows of tokens, or several of those."""
        if isinstance(found, list | tuple):
            found = found[-1]
        if found.dim() == 3:
            side = math.isqrt(found.shape[1])
            return found[:, -side * side :].unflatten(1, (side, side)).permute(0, 3, 1, 2)
        return found.permute(0, 3, 1, 2) if getattr(self.body, "output_fmt", "") == "NHWC" else found

    def on(self, device: torch.device) -> "Network":
        return self.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def track_statistics(self, track: bool) -> None:
        """Whether a training pass updates batch norm's running statistics."""
        for norm in self.norms:
            norm.track_running_stats = track
