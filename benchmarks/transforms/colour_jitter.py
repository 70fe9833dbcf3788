"""The colour changes of "A Simple Framework for Contrastive Learning of Visual Representations"."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.parts import Batch, Setup, Transform
from benchmarks.transforms.images import between, grey, some_rows
from fdsl_gen import option


class ColourJitter(Transform, name="colour_jitter"):
    """Scales brightness, contrast and saturation, turns the hue about the grey axis, and makes some images grey.

    Together that is one affine map of each image's colours, so it costs one pass and is clipped once.
    """

    place = 55

    chance: float = option(0.8, "That an image's colours are changed.", 0, 1)
    brightness: float = option(0.4, "Greatest change, as a share.", 0, 1)
    contrast: float = option(0.4, "Likewise.", 0, 1)
    saturation: float = option(0.4, "Likewise.", 0, 1)
    hue: float = option(0.1, "Greatest turn, as a share of the circle.", 0, 0.5)
    grey: float = option(0.2, "Chance that an image becomes grey.", 0, 1)

    def transform(self, batch: Batch, progress: float) -> Batch:
        x = batch["image"]
        changed = between(0, 1, x, 1, 1) < self.chance
        limits = self.brightness, self.contrast, self.saturation, 2 * math.pi * self.hue
        bright, contrast, saturation, angle = (between(-limit, limit, x, 1, 1) * changed for limit in limits)
        eye = torch.eye(3, device=x.device)
        luma = grey(eye[..., None, None]).view(1, 3).expand(3, 3)
        turn = angle.cos() * eye + (1 - angle.cos()) / 3 + angle.sin() * (eye.roll(1, 0) - eye.roll(1, 1)) / 3**0.5
        matrix = turn @ (luma + (1 + saturation) * (eye - luma)) * (1 + contrast) * (1 + bright)
        matrix = torch.where(between(0, 1, x, 1, 1) < self.grey, luma @ matrix, matrix)
        offset = grey(x.mean((2, 3), keepdim=True))[:, 0] * -contrast * (1 + bright)
        return batch | {"image": offset.baddbmm(matrix, x.flatten(2)).clamp_(0, 1).view(x.shape)}


class Blur(Transform, name="blur"):
    """Gaussian blur. Its deviations are for a crop of 224 px, and follow the crop's size."""

    place = 60

    chance: float = option(0.5, "That an image is blurred.", 0, 1)
    least: float = option(0.1, "Least deviation in pixels.", 0.01)
    most: float = option(2.0, "Greatest deviation.", 0.01)

    def build(self, setup: Setup) -> None:
        self._setup = setup

    def transform(self, batch: Batch, progress: float) -> Batch:
        images = batch["image"]
        if not len(rows := some_rows(images, self.chance, self._setup.host)):
            return batch
        scale = images.shape[2] / 224
        deviations = between(self.least * scale, self.most * scale, rows, 1)
        reach = min(math.ceil(2.5 * max(self.least, self.most) * scale), images.shape[2] - 1)
        return batch | {"image": images.index_copy(0, rows, blurred(images.index_select(0, rows), deviations, reach))}


def blurred(images: Tensor, deviations: Tensor, reach: int) -> Tensor:
    """Each image under its own (n, 1) deviation. All their channels become groups of one convolution."""
    exponents = -0.5 * (torch.arange(-reach, reach + 1, device=images.device) / deviations).square()
    taps = exponents.clamp(min=-30).softmax(1).repeat_interleave(3, 0)  # tinier weights would be slow denormals
    planes = F.pad(images.flatten(0, 1)[None], (reach,) * 4, mode="reflect")
    planes = F.conv2d(planes, taps[:, None, None, :], groups=len(taps))
    return F.conv2d(planes, taps[:, None, :, None], groups=len(taps)).reshape(images.shape)
