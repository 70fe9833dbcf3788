"""The terms of "Virtual Mixup Training for Unsupervised Domain Adaptation". p(x) is the softmax of the logits."""

import torch
from torch import Tensor

from benchmarks.losses.vat import divergence
from benchmarks.parts import Batch, Loss, Outputs
from benchmarks.transforms.images import between, soft
from fdsl_gen import option


def _mix(values: Tensor, shares: Tensor) -> Tensor:
    """Batches are shuffled, so each row's neighbour is a random partner."""
    return torch.lerp(values.roll(1, 0), values, shares.view(-1, *[1] * (values.dim() - 1)))


class SourceMixup(Loss, name="source_mixup"):
    """KL(l y + (1 - l) y' || p(l x + (1 - l) x')) on the labelled images, with l uniform: Beta(1, 1)."""

    reads_labels = True
    passes = 1

    def loss(self, outputs: Outputs, batch: Batch, progress: float) -> Tensor:
        shares = between(0, 1, batch["image"])
        logits = outputs.run(_mix(batch["image"], shares)).logits
        return divergence(_mix(soft(batch["label"], logits.shape[1]), shares), logits)


class VirtualMixup(Loss, name="virtual_mixup"):
    """Mixup on the unlabelled images, with the network's own predictions for labels."""

    needs = ("unlabelled",)
    passes = 1

    mix: str = option(
        "logits",
        "The authors' code mixes the logits, and SketchTransfer's equation 4 the probabilities.",
        choices=("logits", "probabilities"),
    )

    def loss(self, outputs: Outputs, batch: Batch, progress: float) -> Tensor:
        shares, clean = between(0, 1, batch["unlabelled"]), outputs.unlabelled.logits
        wanted = _mix(clean, shares).softmax(1) if self.mix == "logits" else _mix(clean.softmax(1), shares)
        return divergence(wanted, outputs.run(_mix(batch["unlabelled"], shares)).logits)
