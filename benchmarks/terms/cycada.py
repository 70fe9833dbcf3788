"""The pixel-level part of "CyCADA: Cycle-Consistent Adversarial Domain Adaptation"."""

import copy

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.suite import Count
from benchmarks.training.step import Setup, Step, Term


def _layer(before: int, after: int, kernel: int, stride: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(before, after, kernel, stride, 1), nn.GroupNorm(after, after), nn.LeakyReLU(0.2))


class Generator(nn.Module):
    """Image to image through residual blocks at half the resolution."""

    def __init__(self, width: int, blocks: int) -> None:
        super().__init__()
        self.down = _layer(3, width, 4, 2)
        self.blocks = nn.ModuleList(
            nn.Sequential(_layer(width, width, 3, 1), nn.Conv2d(width, width, 3, 1, 1)) for _ in range(blocks)
        )
        self.up = nn.Sequential(nn.Conv2d(width, 12, 3, 1, 1), nn.PixelShuffle(2))

    def forward(self, images: Tensor) -> Tensor:
        x = self.down((2 * images - 1).contiguous(memory_format=torch.channels_last))
        for block in self.blocks:
            x = x + block(x)
        return self.up(x).float().sigmoid()


def _patch_critic(width: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(3, width, 4, 2, 1),
        nn.LeakyReLU(0.2),
        _layer(width, 2 * width, 4, 2),
        nn.Conv2d(2 * width, 1, 3, 1, 1),
    )


class Translate(Term):
    """G turns photos into sketches and F turns them back. With C the classifier that the stage starts from:

        critics:     ((D(real) - 1)^2 + D(fake)^2) / 2, in each domain
        generators:  (D(fake) - 1)^2 + cycle |F(G(x)) - x| + semantic CE(C(G(x)), argmax C(x)), in both directions

    With `learn = false` the generators of the stage before stay fixed, and replace each photo by G of it.
    """

    needs_sketches = carried = True

    def __init__(
        self,
        setup: Setup,
        learn: bool = True,
        width: Count = 64,
        blocks: Count = 6,
        cycle: float = 1.0,
        semantic: float = 1.0,
    ) -> None:
        super().__init__(setup)
        self.learn, self.cycle, self.semantic = learn, cycle, semantic
        self.generators = nn.ModuleList(Generator(width, blocks) for _ in range(2))
        self.critic = nn.ModuleList(_patch_critic(width) for _ in range(2))
        self.judge = copy.deepcopy(setup.network).eval().requires_grad_(False)
        self.generators.requires_grad_(learn)
        self.critic.requires_grad_(learn)
        self._machine = setup.machine

    def prepare(self, step: Step) -> None:
        with self._machine.autocast():
            if self.learn:
                self._fakes = self.generators[0](step.photos), self.generators[1](step.sketches)
            else:
                step.photos = self.generators[0](step.photos)

    def _miss(self, domain: int, images: Tensor, wanted: float) -> Tensor:
        return (self.critic[domain](2 * images - 1).float() - wanted).square().mean()  # type: ignore[index]

    def critic_loss(self, step: Step) -> Tensor | None:
        if not self.learn:
            return None
        pairs = enumerate(zip((step.sketches, step.photos), self._fakes, strict=True))
        return torch.stack(
            [(self._miss(i, real, 1) + self._miss(i, fake.detach(), 0)) / 2 for i, (real, fake) in pairs]
        ).sum()

    def loss(self, step: Step) -> Tensor | None:
        if not self.learn:
            return None
        losses = []
        for i, (real, fake) in enumerate(zip((step.photos, step.sketches), self._fakes, strict=True)):
            cycle = 2 * F.l1_loss(self.generators[1 - i](fake), real)  # in the units of [-1, 1]
            semantic = F.cross_entropy(self.judge(fake).result, self.judge(real).result.argmax(1))
            losses.append(self._miss(i, fake, 1) + self.cycle * cycle + self.semantic * semantic)
        return losses[0] + losses[1]
