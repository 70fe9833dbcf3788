"""A dense loss, for datasets that know each pixel's owner."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.parts import Batch, Loss, Outputs, Setup
from fdsl_gen import option
from fdsl_gen.dataset import UNKNOWN


class Masks(Loss, name="masks"):
    """-log q(owner | place), averaged over the known pixels. q is a 1x1 convolution on the feature map."""

    needs = ("mask",)
    trains_classifier = False

    parts: int = option(1, "Owners that are told apart, beside the ground. Higher ones count as the last.", 1, 254)

    def build(self, setup: Setup) -> None:
        self.head = nn.Conv2d(setup.blank_output().map.shape[1], self.parts + 1, 1)

    def loss(self, outputs: Outputs, batch: Batch, progress: float) -> Tensor:
        logs = self.head(outputs.image.map).float().log_softmax(1)
        shares = owner_shares(batch["mask"], self.parts, logs.shape[2])
        return -(shares * logs).sum() / shares.sum().clamp(min=1e-6)


def owner_shares(masks: Tensor, parts: int, side: int) -> Tensor:
    """The share of each cell of a map that the ground and each part own, (n, parts + 1, side, side)."""
    owners = torch.where(masks == UNKNOWN, masks, masks.clamp(max=parts))
    return F.adaptive_avg_pool2d(
        (owners[:, None] == torch.arange(parts + 1, device=masks.device)[:, None, None]).float(), side
    )
