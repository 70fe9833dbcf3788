"""From "Random Erasing Data Augmentation"."""

import math

import torch
from torch import Tensor

from benchmarks.parts import Batch, Setup, Transform
from benchmarks.transforms.images import between, boxes, first_fit, some_rows, unknown_masks
from fdsl_gen import option

_TRIES, _AREAS, _RATIO = 10, (0.02, 1 / 3), 1 / 0.3


class Erase(Transform, name="erase"):
    """Fills a box in some images with noise, which is standard normal once the network has normalised it."""

    place = 70

    chance: float = option(0.25, "That an image gets a box.", 0, 1)

    def build(self, setup: Setup) -> None:
        self._setup = setup

    def draw(self, like: Tensor) -> Tensor:
        """Each image's box, as (n, H, W)."""
        side = like.shape[2]
        root = between(*_AREAS, like, _TRIES).sqrt() * side
        stretch = (between(-0.5, 0.5, like, _TRIES) * math.log(_RATIO)).exp()
        sizes = torch.stack([root * stretch, root / stretch], 2).round()
        sizes = first_fit(sizes, sizes.amax(2) < side, 0)
        return boxes(side, (between(0, 1, like, 2) * (side - sizes + 1)).floor(), sizes)

    def transform(self, batch: Batch, progress: float) -> Batch:
        images, network = batch["image"], self._setup.network
        rows = some_rows(images, self.chance, self._setup.host)
        chosen = images.index_select(0, rows)
        inside = self.draw(chosen)
        noise = torch.randn(chosen.shape, device=images.device).mul_(network.std).add_(network.mean)
        batch = unknown_masks(batch, inside.new_zeros(len(images), *inside.shape[1:]).index_copy_(0, rows, inside))
        return batch | {"image": images.index_copy(0, rows, torch.where(inside[:, None], noise, chosen))}
