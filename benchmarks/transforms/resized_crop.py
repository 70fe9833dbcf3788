"""The random resized crop of "Going Deeper with Convolutions"."""

import math

import torch
from torch import Tensor

from benchmarks.parts import Batch, Setup, Transform
from benchmarks.transforms.images import affine_grid, between, first_fit, resampled
from fdsl_gen import option

_TRIES = 10


class ResizedCrop(Transform, name="resized_crop"):
    """Cuts a box of random area and shape from the whole image, and scales it to the stage's `crop`."""

    place = 30
    crops = True

    least_area: float = option(0.08, "As a share of the image's; the greatest is 1.", 1e-3, 1)
    ratio: float = option(4 / 3, "Greatest ratio of the box's sides, either way.", 1, 10)

    def build(self, setup: Setup) -> None:
        self._side, self._flip = setup.stage.crop, setup.stage.flip

    def draw(self, like: Tensor) -> tuple[Tensor, Tensor]:
        """Each box's centre and half sides as (x, y), where the image runs from -1 to 1."""
        side = between(self.least_area, 1, like, _TRIES).sqrt()
        stretch = (between(-0.5, 0.5, like, _TRIES) * math.log(self.ratio)).exp()
        sizes = torch.stack([side * stretch, side / stretch], 2)
        halves = first_fit(sizes, sizes.amax(2) <= 1, 1)
        return between(-1, 1, like, 2) * (1 - halves), halves

    def transform(self, batch: Batch, progress: float) -> Batch:
        centres, halves = self.draw(batch["image"])
        if self._flip:
            halves[:, 0] *= torch.where(torch.rand_like(halves[:, 0]) < 0.5, -1, 1)
        matrices = torch.cat([halves.diag_embed(), centres[..., None]], 2)
        return resampled(batch, affine_grid(matrices, self._side), "border")
