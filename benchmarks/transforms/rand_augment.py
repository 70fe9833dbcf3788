"""RandAugment, from "RandAugment: Practical automated data augmentation with a reduced search space", with the
operations and amounts of timm's `rand-m9-mstd0.5-inc1`.

An operation takes images and each one's level, (n, 1, 1, 1) from 0 to 1.
"""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.parts import Batch, Setup, Transform
from benchmarks.stage import IMAGENET_MEAN
from benchmarks.transforms.images import affine_grid, grey, moved_masks
from fdsl_gen import option


def _either_way(level: Tensor) -> Tensor:
    return torch.where(torch.rand_like(level) < 0.5, -level, level)


def _bytes(x: Tensor) -> Tensor:
    return (x * 255).add_(0.5).floor_()


def auto_contrast(x: Tensor, level: Tensor) -> Tensor:
    low, high = x.amin((2, 3), keepdim=True), x.amax((2, 3), keepdim=True)
    spread = high > low
    return (x - low * spread).div_(torch.where(spread, high - low, 1))


def equalize(x: Tensor, level: Tensor) -> Tensor:
    """As Pillow does it: the brightest level's pixels aren't shared out."""
    levels = _bytes(x).long().flatten(2)
    counts = x.new_zeros(*levels.shape[:2], 256).scatter_add_(2, levels, x.new_ones(1, 1, 1).expand(levels.shape))
    step = ((levels.shape[2] - counts.gather(2, levels.amax(2, keepdim=True))) / 255).floor()
    spread = ((counts.cumsum(2) - counts + (step / 2).floor()) / step).floor().clamp(max=255)
    table = torch.where(step > 0, spread, torch.arange(256, device=x.device))
    return (table / 255).gather(2, levels).view(x.shape)


def invert(x: Tensor, level: Tensor) -> Tensor:
    return 1 - x


def posterize(x: Tensor, level: Tensor) -> Tensor:
    step = 2 ** (4 + (4 * level).floor())
    return _bytes(x).div_(step).floor_().mul_(step / 255)


def solarize(x: Tensor, level: Tensor) -> Tensor:
    return torch.where(x > (255.5 - (256 * level).floor()) / 255, 1 - x, x)


def solarize_add(x: Tensor, level: Tensor) -> Tensor:
    return x.addcmul((x < 0.5).float(), (110 * level).floor() / 255)


def _enhanced(plain: Callable[[Tensor], Tensor]) -> Callable[[Tensor, Tensor], Tensor]:
    """An operation that moves an image towards, or away from, a plainer version of itself."""
    return lambda x, level: x.lerp(plain(x), _either_way(0.9 * level)).clamp_(0, 1)


def _smooth(x: Tensor) -> Tensor:
    """Pillow's 3x3 filter, which leaves the border alone."""
    across, smooth = x[..., :-2] + x[..., 1:-1] + x[..., 2:], x.clone()
    smooth[..., 1:-1, 1:-1].mul_(4).add_(across[..., :-2, :]).add_(across[..., 1:-1, :]).add_(across[..., 2:, :]).div_(
        13
    )
    return smooth


def _matrices(*entries: Tensor | float) -> Tensor:
    like = next(entry for entry in entries if isinstance(entry, Tensor))
    return torch.stack([entry + torch.zeros_like(like) for entry in entries], -1).view(-1, 2, 3)


def _turn(angle: Tensor) -> Tensor:
    return _matrices(angle.cos(), -angle.sin(), 0, angle.sin(), angle.cos(), 0)


COLOURS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "auto_contrast": auto_contrast,
    "equalize": equalize,
    "invert": invert,
    "posterize": posterize,
    "solarize": solarize,
    "solarize_add": solarize_add,
    "colour": _enhanced(grey),
    "contrast": _enhanced(lambda x: grey(x.mean((2, 3), keepdim=True))),
    "brightness": _enhanced(lambda x: x.new_zeros(())),
    "sharpness": _enhanced(_smooth),
}
# From a signed level to a matrix on coordinates from -1 to 1. Shears leave the top left corner where it is.
MOVES: dict[str, Callable[[Tensor], Tensor]] = {
    "rotate": lambda level: _turn(level * math.radians(30)),
    "shear_x": lambda level: _matrices(1, 0.3 * level, 0.3 * level, 0, 1, 0),
    "shear_y": lambda level: _matrices(1, 0, 0, 0.3 * level, 1, 0.3 * level),
    "translate_x": lambda level: _matrices(1, 0, 0.9 * level, 0, 1, 0),
    "translate_y": lambda level: _matrices(1, 0, 0, 0, 1, 0.9 * level),
}


class RandAugment(Transform, name="rand_augment"):
    """In each of `layers` rounds, half of the images get one of fifteen operations, each at a level of its own."""

    place = 50

    layers: int = option(2, "Rounds.", 1, 16)
    magnitude: float = option(9.0, "Mean level, out of 10.", 0, 10)
    deviation: float = option(0.5, "Of the level.", 0, 10)

    def build(self, setup: Setup) -> None:
        self._setup = setup
        self.fill = torch.nn.Buffer(torch.tensor(setup.stage.mean or IMAGENET_MEAN).view(3, 1, 1), persistent=False)

    def transform(self, batch: Batch, progress: float) -> Batch:
        batch = batch | {name: batch[name].clone() for name in ("image", "mask") if name in batch}
        images, names = batch["image"], [*COLOURS, *MOVES]
        for _ in range(self.layers):
            # Only how many images get each operation is drawn on the host, so that it never waits for the device.
            counts = self._setup.host.multinomial(len(images), [0.5 / len(names)] * len(names) + [0.5]).tolist()
            levels = (torch.randn_like(images[:, :1, :1, :1]) * self.deviation + self.magnitude).clamp(0, 10) / 10
            groups = torch.randperm(len(images), device=images.device).split(counts)
            for name, rows, level in zip(names, groups, levels.split(counts), strict=False):
                if len(rows) and name in COLOURS:
                    images.index_copy_(0, rows, COLOURS[name](images.index_select(0, rows), level))
                elif len(rows):
                    self.move(batch, rows, MOVES[name](_either_way(level)))
        return batch

    def move(self, batch: Batch, rows: Tensor, matrices: Tensor) -> None:
        images = batch["image"]
        grid = affine_grid(matrices, images.shape[2])
        moved = F.grid_sample(images.index_select(0, rows).sub_(self.fill), grid, align_corners=False)
        images.index_copy_(0, rows, moved.add_(self.fill).clamp_(0, 1))
        if "mask" in batch:
            batch["mask"].index_copy_(0, rows, moved_masks(batch["mask"].index_select(0, rows), grid))
