"""The domain adversary of "A DIRT-T Approach to Unsupervised Domain Adaptation"."""

import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.parts import Batch, Loss, Outputs, Setup


class DomainAdversary(Loss, name="domain"):
    """A critic D learns to tell the domains apart by the feature map f, and the encoder learns to have it wrong.

    critic: -(log D(f(photo)) + log(1 - D(f(sketch)))) / 2        encoder: the same, with the domains swapped
    """

    needs = ("unlabelled",)
    trains_classifier = False

    def build(self, setup: Setup) -> None:
        width = setup.blank_output().map.numel()
        self.critic = nn.Sequential(nn.Flatten(), nn.Linear(width, 100), nn.ReLU(), nn.Linear(100, 1))

    def _mistakes(self, real: Tensor, fake: Tensor) -> Tensor:
        return (F.softplus(-self.critic(real).float()).mean() + F.softplus(self.critic(fake).float()).mean()) / 2

    def critics(self) -> list[nn.Parameter]:
        return list(self.critic.parameters())

    def critic_loss(self, outputs: Outputs, batch: Batch) -> Tensor:
        return self._mistakes(outputs.image.map.detach(), outputs.unlabelled.map.detach())

    def loss(self, outputs: Outputs, batch: Batch, progress: float) -> Tensor:
        return self._mistakes(outputs.unlabelled.map, outputs.image.map)
