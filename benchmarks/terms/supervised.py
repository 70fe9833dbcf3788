"""Cross-entropy against labels that are given, or that are made by turning the image."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.suite import Share
from benchmarks.training.step import Setup, Step, Term


class Labels(Term):
    """-log p(y | x) on the labelled images."""

    def __init__(self, setup: Setup, smoothing: Share = 0.0) -> None:
        super().__init__(setup)
        self.smoothing, self.chance_loss = smoothing, math.log(len(setup.train.classes))

    def loss(self, step: Step) -> Tensor:
        return F.cross_entropy(step.source.result, step.labels, label_smoothing=self.smoothing)


class Rotation(Term):
    """From "Unsupervised Representation Learning by Predicting Image Rotations", on both domains.

    -log q(k | x turned by k quarters), where q is a dense layer on the pooled features, (n, d) to (n, 4).
    """

    needs_sketches = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.head = nn.Linear(setup.probe().result.shape[1], 4)

    def loss(self, step: Step) -> Tensor:
        return (self._turned(step, step.photos) + self._turned(step, step.sketches)) / 2

    def _turned(self, step: Step, images: Tensor) -> Tensor:
        turned = [images[k::4].rot90(k, (2, 3)) for k in range(4)]
        turns = torch.cat([torch.full((len(part),), k, device=images.device) for k, part in enumerate(turned)])
        return F.cross_entropy(self.head(step.run(torch.cat(turned), pooled=True).result).float(), turns)
