"""From "Unsupervised Representation Learning by Predicting Image Rotations"."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.parts import Batch, Loss, Outputs, Setup


class Rotation(Loss, name="rotation"):
    """-log q(k | x turned by k quarters) in both domains, where q is a dense layer on the pooled features."""

    needs = ("unlabelled",)
    trains_classifier = False
    passes = 1

    def build(self, setup: Setup) -> None:
        self.head = nn.Linear(setup.blank_output().features.shape[1], 4)

    def loss(self, outputs: Outputs, batch: Batch, progress: float) -> Tensor:
        return (self._turned(outputs, batch["image"]) + self._turned(outputs, batch["unlabelled"])) / 2

    def _turned(self, outputs: Outputs, images: Tensor) -> Tensor:
        turned = [images[k::4].rot90(k, (2, 3)) for k in range(4)]
        turns = torch.cat([torch.full((len(part),), k, device=images.device) for k, part in enumerate(turned)])
        return F.cross_entropy(self.head(outputs.run(torch.cat(turned)).features).float(), turns)
