"""Transforms that make one image of several, and mix their labels alike."""

import torch
from torch import Tensor

from benchmarks.parts import Batch, Setup, Transform
from benchmarks.transforms.images import between, boxes, dirichlet, soft, unknown_masks
from fdsl_gen import option


class Mixup(Transform, name="mixup"):
    """Blends each image with another, as in "mixup: Beyond Empirical Risk Minimization"; or pastes a box of the other
    into it, as in "CutMix: Regularization Strategy to Train Strong Classifiers with Localizable Features".
    """

    place = 80

    alpha: float = option(0.8, "A blend keeps a share Beta(alpha, alpha) of the image.", 0.05)
    cut_alpha: float = option(1.0, "Likewise for CutMix, before the box is clipped to the frame.", 0.05)
    cut_chance: float = option(0.5, "That an image gets CutMix.", 0, 1)
    epochs: float = option(
        0.0,
        "Mixing keeps images from being learnt by heart, and otherwise slows learning. So a stage of e epochs, fewer "
        "than this, mixes only a share (e / epochs)^2 of them.",
        0,
    )

    def build(self, setup: Setup) -> None:
        stage, count = setup.stage, len(setup.train)
        passes = stage.steps * min(stage.batch / count, 1) if stage.steps else stage.epochs
        self._classes = len(setup.train.classes)
        self._share = min(passes / self.epochs, 1) ** 2 if self.epochs else 1

    def draw(self, like: Tensor) -> Tensor:
        """The share of its partner that each pixel takes, (n, H, W)."""
        side = like.shape[2]
        sizes = (dirichlet(self.cut_alpha, like, 2)[:, :1].sqrt() * side).floor().expand(-1, 2)
        inside = boxes(side, (between(0, 1, like, 2) * side).floor() - (sizes / 2).floor(), sizes)
        cut = between(0, 1, like, 1, 1) < self.cut_chance
        return torch.where(cut, inside, dirichlet(self.alpha, like, 2)[:, :1, None])

    def transform(self, batch: Batch, progress: float) -> Batch:
        images, labels = batch["image"], soft(batch["label"], self._classes)
        taken = self.draw(images)
        if self._share < 1:
            taken = taken * (between(0, 1, images, 1, 1) < self._share)
        if "mask" in batch:  # a pixel belongs to the image that shows more in it
            batch = batch | {"mask": torch.where(taken > 0.5, batch["mask"].roll(1, 0), batch["mask"])}
        labels = labels.lerp(labels.roll(1, 0), taken.mean((1, 2))[:, None])
        return batch | {"image": images.roll(1, 0).sub_(images).mul_(taken[:, None]).add_(images), "label": labels}


class Blend(Transform, name="blend"):
    """Replaces each image by a mean of several of its batch, with Dirichlet weights, as in "Procedural Image Programs
    for Representation Learning".
    """

    place = 10

    images: int = option(6, "Images in a blend.", 2, 64)
    alpha: float = option(1.0, "Of the Dirichlet distribution; less gives one image more weight.", 0.05)

    def build(self, setup: Setup) -> None:
        self._classes = len(setup.train.classes)

    def transform(self, batch: Batch, progress: float) -> Batch:
        images = batch["image"]
        count = min(self.images, len(images))
        partners = between(0, 1, images, len(images)).topk(count).indices
        weights = images.new_zeros(len(images), len(images)).scatter_(1, partners, dirichlet(self.alpha, images, count))
        pixels = images.permute(0, 2, 3, 1)  # as they lie in memory
        blended = (weights @ pixels.flatten(1)).view(pixels.shape).permute(0, 3, 1, 2)
        batch = unknown_masks(batch, images.new_ones((), dtype=torch.bool))
        return batch | {"image": blended, "label": weights @ soft(batch["label"], self._classes)}
