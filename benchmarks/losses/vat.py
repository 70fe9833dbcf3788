"""The smoothness terms of "A DIRT-T Approach to Unsupervised Domain Adaptation". p(x) is the softmax of the logits."""

import copy

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.parts import Batch, Loss, Outputs, Setup
from fdsl_gen import option

_AGAINST_UNDERFLOW = 256  # in fp16; only the gradient's direction is used


def divergence(fixed: Tensor, logits: Tensor) -> Tensor:
    """The mean of KL(fixed || softmax(logits)). No gradient reaches the probabilities `fixed`."""
    return F.kl_div(logits.log_softmax(1), fixed.detach(), reduction="batchmean")


class SourceVAT(Loss, name="source_vat"):
    """Virtual adversarial training: KL(p(x) || p(x + r)), for the r of a given length that makes it largest.

    r comes from the gradient at a random probe. Lengths are for images in [-1, 1].
    """

    passes = 1

    radius: float = option(3.5, "Length of r.", 0)
    method: str = option("power", "r takes the gradient's direction, or its signs.", choices=("power", "fgsm"))
    probe: float = option(0.5, "Length of the probe. The authors' 1e-6 would vanish in 16 bits.", 0)

    def loss(self, outputs: Outputs, batch: Batch, progress: float) -> Tensor:
        return self._worst_case(outputs, batch["image"], outputs.image.logits)

    def _worst_case(self, outputs: Outputs, images: Tensor, logits: Tensor) -> Tensor:
        def of_length(direction: Tensor, length: float) -> Tensor:
            return F.normalize(direction.flatten(1), eps=1e-30).view(images.shape) * (length / 2)

        clean = logits.softmax(1)
        nudge = of_length(torch.randn(images.shape, device=images.device), self.probe).requires_grad_()
        (slope,) = torch.autograd.grad(
            _AGAINST_UNDERFLOW * divergence(clean, outputs.run(images + nudge).logits), nudge
        )
        worst = of_length(slope if self.method == "power" else slope.sign(), self.radius).nan_to_num(0, 0, 0)
        return divergence(clean, outputs.run(images + worst).logits)


class TargetVAT(SourceVAT, name="target_vat"):
    """The same as `source_vat`, on the unlabelled images."""

    needs = ("unlabelled",)

    def loss(self, outputs: Outputs, batch: Batch, progress: float) -> Tensor:
        return self._worst_case(outputs, batch["unlabelled"], outputs.unlabelled.logits)


class Entropy(Loss, name="entropy"):
    """-sum p(x) log p(x) on the unlabelled images, which pushes decision boundaries away from them."""

    needs = ("unlabelled",)

    def loss(self, outputs: Outputs, batch: Batch, progress: float) -> Tensor:
        logs = outputs.unlabelled.logits.log_softmax(1)
        return -(logs.exp() * logs).sum(1).mean()


class Teacher(Loss, name="teacher"):
    """DIRT-T's anchor: KL(teacher(x) || p(x)) on the unlabelled images. The teacher is a copy of the weight average."""

    needs = ("unlabelled",)

    every: int = option(5000, "Steps between copies.", 1)

    def build(self, setup: Setup) -> None:
        self.teacher, self._setup = copy.deepcopy(setup.network).eval().requires_grad_(False), setup

    def begin_step(self, number: int) -> None:
        if number % self.every == 0:
            self.teacher.load_state_dict(self._setup.average.state_dict())

    def loss(self, outputs: Outputs, batch: Batch, progress: float) -> Tensor:
        return divergence(self.teacher(batch["unlabelled"]).logits.softmax(1), outputs.unlabelled.logits)
