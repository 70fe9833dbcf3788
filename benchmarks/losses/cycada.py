"""The pixel-level part of "CyCADA: Cycle-Consistent Adversarial Domain Adaptation"."""

import copy

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.parts import Batch, Loss, Outputs, Setup, Transform
from fdsl_gen import option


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


class Translate(Transform, Loss, name="translate"):
    """CyCADA. G turns photos into sketches and F turns them back. With C the classifier that the stage starts from:

    critics:     ((D(real) - 1)^2 + D(fake)^2) / 2, in each domain
    generators:  (D(fake) - 1)^2 + cycle |F(G(x)) - x| + semantic CE(C(G(x)), argmax C(x)), in both directions
    """

    place = 35
    needs = ("unlabelled",)
    carried = True

    learn: bool = option(True, "If false, the generators of the stage before stay fixed, and G replaces each photo.")
    width: int = option(64, "Channels of the generators and critics.", 1)
    blocks: int = option(6, "Residual blocks of a generator.", 1)
    cycle: float = option(1.0, "Weight of the cycle loss.", 0)
    semantic: float = option(1.0, "Weight of the semantic loss.", 0)

    @property
    def is_loss(self) -> bool:
        return self.learn

    def build(self, setup: Setup) -> None:
        self.generators = nn.ModuleList(Generator(self.width, self.blocks) for _ in range(2)).requires_grad_(self.learn)
        self.critic = nn.ModuleList(_patch_critic(self.width) for _ in range(2)).requires_grad_(self.learn)
        self.judge = copy.deepcopy(setup.network).eval().requires_grad_(False)
        self._machine = setup.machine

    def transform(self, batch: Batch, progress: float) -> Batch:
        with self._machine.autocast():
            as_sketch = self.generators[0](batch["image"])
            if not self.learn:
                return batch | {"image": as_sketch}
            return batch | {"as_sketch": as_sketch, "as_photo": self.generators[1](batch["unlabelled"])}

    def _miss(self, domain: int, images: Tensor, wanted: float) -> Tensor:
        return (self.critic[domain](2 * images - 1).float() - wanted).square().mean()

    def critics(self) -> list[nn.Parameter]:
        return list(self.critic.parameters())

    def critic_loss(self, outputs: Outputs, batch: Batch) -> Tensor:
        sketches = self._miss(0, batch["unlabelled"], 1) + self._miss(0, batch["as_sketch"].detach(), 0)
        photos = self._miss(1, batch["image"], 1) + self._miss(1, batch["as_photo"].detach(), 0)
        return (sketches + photos) / 2

    def loss(self, outputs: Outputs, batch: Batch, progress: float) -> Tensor:
        forth = self._one_way(0, batch["image"], batch["as_sketch"])
        return forth + self._one_way(1, batch["unlabelled"], batch["as_photo"])

    def _one_way(self, domain: int, real: Tensor, fake: Tensor) -> Tensor:
        cycle = 2 * F.l1_loss(self.generators[1 - domain](fake), real)  # in the units of [-1, 1]
        semantic = F.cross_entropy(self.judge(fake).logits, self.judge(real).logits.argmax(1))
        return self._miss(domain, fake, 1) + self.cycle * cycle + self.semantic * semantic
