"""From "A Simple Framework for Contrastive Learning of Visual Representations"."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.parts import Batch, Loss, Outputs, Setup, Transform
from fdsl_gen import option

_OTHER_DOMAIN = ("unlabelled", "row")


class Contrastive(Transform, Loss, name="contrastive"):
    """Makes two views of each image, which the later transforms change apart, and has each find the other:

        -log (exp(z . z' / t) / sum of exp(z . other / t))

    z is a view's projected features at unit length, and the others are all other views, in all processes.
    """

    place = 20
    trains_classifier = False
    passes = 1

    temperature: float = option(0.2, "t.", 1e-3)
    dimensions: int = option(128, "Of z.", 2)

    def build(self, setup: Setup) -> None:
        width = setup.blank_output().features.shape[1]
        hidden = max(width, 512)
        self.head = nn.Sequential(
            nn.Linear(width, hidden, bias=False), nn.BatchNorm1d(hidden), nn.ReLU(), nn.Linear(hidden, self.dimensions)
        )
        self._machine = setup.machine

    def transform(self, batch: Batch, progress: float) -> Batch:
        return batch | {name: torch.cat([field, field]) for name, field in batch.items() if name not in _OTHER_DOMAIN}

    def loss(self, outputs: Outputs, batch: Batch, progress: float) -> Tensor:
        views = F.normalize(self.head(outputs.image.features).float())
        with torch.autocast(views.device.type, enabled=False):
            scores = views @ self._machine.gather(views).T / self.temperature
        own = torch.arange(len(views), device=views.device) + self._machine.rank * len(views)
        return F.cross_entropy(scores.scatter(1, own[:, None], -torch.inf), own.roll(len(views) // 2))
