"""The terms of "A DIRT-T Approach to Unsupervised Domain Adaptation" and "Virtual Mixup Training for Unsupervised
Domain Adaptation". Logits are (n, classes), and p(x) is their softmax."""

import copy
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.suite import Count
from benchmarks.training.step import Setup, Step, Term
from benchmarks.training.views import between


def divergence(fixed: Tensor, logits: Tensor) -> Tensor:
    """The mean of KL(fixed || softmax(logits)). No gradient reaches the probabilities `fixed`."""
    return F.kl_div(logits.log_softmax(1), fixed.detach(), reduction="batchmean")


class DomainAdversary(Term):
    """A critic D learns to tell the domains apart by the 8x8 map f, and the encoder learns to have it wrong.

    critic: -(log D(f(photo)) + log(1 - D(f(sketch)))) / 2        encoder: the same, with the domains swapped
    """

    needs_sketches = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.critic = nn.Sequential(
            nn.Flatten(), nn.Linear(setup.probe().map.numel(), 100), nn.ReLU(), nn.Linear(100, 1)
        )

    def _mistakes(self, real: Tensor, fake: Tensor) -> Tensor:
        return (F.softplus(-self.critic(real).float()).mean() + F.softplus(self.critic(fake).float()).mean()) / 2

    def critic_loss(self, step: Step) -> Tensor:
        return self._mistakes(step.source.map.detach(), step.target.map.detach())

    def loss(self, step: Step) -> Tensor:
        return self._mistakes(step.target.map, step.source.map)


def _mix(values: Tensor, shares: Tensor) -> Tensor:
    """Batches are shuffled, so each row's neighbour is a random partner."""
    return torch.lerp(values.roll(1, 0), values, shares.view(-1, *[1] * (values.dim() - 1)))


class SourceMixup(Term):
    """KL(l y + (1 - l) y' || p(l x + (1 - l) x')) on the labelled images, with l uniform: Beta(1, 1)."""

    def loss(self, step: Step) -> Tensor:
        shares = between(0, 1, step.photos)
        logits = step.run(_mix(step.photos, shares)).result
        return divergence(_mix(F.one_hot(step.labels, logits.shape[1]).float(), shares), logits)


class VirtualMixup(Term):
    """Mixup on the sketches, with the network's own predictions for labels.

    The authors' code mixes the logits, and SketchTransfer's equation 4 the probabilities.
    """

    needs_sketches = True

    def __init__(self, setup: Setup, mix: Literal["logits", "probabilities"] = "logits") -> None:
        super().__init__(setup)
        self.mix = mix

    def loss(self, step: Step) -> Tensor:
        shares, clean = between(0, 1, step.sketches), step.target.result
        wanted = _mix(clean, shares).softmax(1) if self.mix == "logits" else _mix(clean.softmax(1), shares)
        return divergence(wanted, step.run(_mix(step.sketches, shares)).result)


class SourceVAT(Term):
    """Virtual adversarial training: KL(p(x) || p(x + r)), for the r of length `radius` that makes it largest.

    r comes from the gradient at a random probe: its direction ("power"), or its signs ("fgsm"), at the same length.
    Lengths are for images in [-1, 1]. The reference's probe of 1e-6 would vanish in bf16, so ours is larger.
    """

    def __init__(
        self, setup: Setup, radius: float = 3.5, method: Literal["power", "fgsm"] = "power", probe: float = 0.5
    ) -> None:
        super().__init__(setup)
        self.radius, self.method, self.probe = radius, method, probe

    def loss(self, step: Step) -> Tensor:
        return self._worst_case(step, step.photos, step.source.result)

    def _worst_case(self, step: Step, images: Tensor, logits: Tensor) -> Tensor:
        def of_length(direction: Tensor, length: float) -> Tensor:
            return F.normalize(direction.flatten(1), eps=1e-30).view(images.shape) * (length / 2)

        clean = logits.softmax(1)
        nudge = of_length(torch.randn(images.shape, device=images.device), self.probe).requires_grad_()
        (slope,) = torch.autograd.grad(divergence(clean, step.run(images + nudge).result), nudge)
        worst = of_length(slope if self.method == "power" else slope.sign(), self.radius)
        return divergence(clean, step.run(images + worst).result)


class TargetVAT(SourceVAT):
    """The same, on the sketches."""

    needs_sketches = True

    def loss(self, step: Step) -> Tensor:
        return self._worst_case(step, step.sketches, step.target.result)


class Entropy(Term):
    """-sum p(x) log p(x) on the sketches, which pushes decision boundaries away from them."""

    needs_sketches = True

    def loss(self, step: Step) -> Tensor:
        logs = step.target.result.log_softmax(1)
        return -(logs.exp() * logs).sum(1).mean()


class Teacher(Term):
    """DIRT-T's anchor: KL(teacher(x) || p(x)) on the sketches, with the weight average copied `every` steps."""

    needs_sketches = True

    def __init__(self, setup: Setup, every: Count = 5000) -> None:
        super().__init__(setup)
        self.every, self.teacher = every, copy.deepcopy(setup.network).eval().requires_grad_(False)

    def prepare(self, step: Step) -> None:
        if step.number % self.every == 0:
            self.teacher.load_state_dict(step.average.state_dict())

    def loss(self, step: Step) -> Tensor:
        return divergence(self.teacher(step.sketches).result.softmax(1), step.target.result)
