"""Cross-entropy against labels that are given."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.parts import Batch, Loss, Outputs, Setup
from benchmarks.stage import NEARLY_ONE
from benchmarks.transforms.crops import training_view
from benchmarks.transforms.images import distort
from fdsl_gen import option


class Labels(Loss, name="labels"):
    """-log p(y | x) on the labelled images."""

    reads_labels = True

    smoothing: float = option(0.0, "Share of each label that is spread over all classes.", 0, NEARLY_ONE)

    def build(self, setup: Setup) -> None:
        self._classes = len(setup.train.classes)

    def chance_loss(self) -> float:
        return math.log(self._classes)

    def loss(self, outputs: Outputs, batch: Batch, progress: float) -> Tensor:
        return F.cross_entropy(outputs.image.logits, batch["label"], label_smoothing=self.smoothing)


class Examples(Loss, name="examples"):
    """-log p(y | x) on the few images of the other domain that `labelled_per_class` leaves a label. That setting
    switches this on.
    """

    passes = 1
    tracks_statistics = True

    batch: int = option(32, "Examples in an update, drawn with replacement.", 2)
    strength: float = option(0.7, "Of their distortion.", 0)

    def build(self, setup: Setup) -> None:
        assert setup.examples is not None
        self.images = nn.Buffer(torch.tensor(setup.examples.read(np.arange(len(setup.examples)))), persistent=False)
        self.labels = nn.Buffer(torch.tensor(setup.examples.targets), persistent=False)
        self._stage = setup.stage

    def loss(self, outputs: Outputs, batch: Batch, progress: float) -> Tensor:
        rows = torch.randint(len(self.labels), (self.batch,), device=self.labels.device)
        images = distort(training_view({"image": self.images[rows]}, self._stage)["image"], self.strength)
        return F.cross_entropy(outputs.run(images, track="unlabelled" not in batch).logits, self.labels[rows])
