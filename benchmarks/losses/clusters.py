"""DeepCluster, from "Deep Clustering for Unsupervised Learning of Visual Features"."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.parts import Batch, Loss, Outputs, Setup, Transform
from benchmarks.training.geometry import nearest, whitener
from benchmarks.training.inference import Frozen
from benchmarks.training.network import Output
from fdsl_gen import Dataset, Subset, UsageError, option
from fdsl_gen.batches import shuffled

WHITENING_SAMPLE = 65_536  # images; the rest are whitened as they come, so their full features are never held


class Clusters(Transform, Loss, name="clusters"):
    """DeepCluster: -log q(cluster | x). Each epoch clusters the whitened features of the central crops by k-means,
    samples evenly over the clusters, and starts the dense layer q afresh. The dataset's own labels are never read.

    The input stays RGB, where the original uses Sobel gradients, so that the weights fit a standard network.
    """

    place = 0
    trains_classifier = False

    k: int = option(1000, "Clusters.", 1)
    dimensions: int = option(256, "Principal components that are clustered.", 1)

    def check(self, train: Dataset) -> None:
        if self.k > len(train):
            raise UsageError(f"term clusters: k is {self.k}, and there are only {len(train)} images")

    def build(self, setup: Setup) -> None:
        self.head = nn.Linear(setup.blank_output().features.shape[1], self.k)
        self.rows = nn.Buffer(torch.zeros(len(setup.train), dtype=torch.int64))
        self.labels = nn.Buffer(self.rows.clone())
        self._setup = setup

    def training_data(self, data: Dataset) -> Dataset:
        self._sample = Subset(data, np.zeros(len(data), np.int64))
        return self._sample

    def begin_epoch(self, fresh: bool) -> None:
        if fresh:
            clusters, machine = k_means(self._whitened(), self.k), self._setup.machine
            clusters = machine.total(clusters if machine.leads else torch.zeros_like(clusters))  # all take the leader's
            self.rows.copy_(even_sample(clusters.cpu()))
            self.labels.copy_(clusters[self.rows])
            self.head.reset_parameters()
        rows, train = self.rows.cpu().numpy().copy(), self._setup.train
        self._sample.rows, self._sample.targets = rows, train.labels(rows) * self.k + self.labels.cpu().numpy()

    def transform(self, batch: Batch, progress: float) -> Batch:
        """An image's cluster travels in its label, and leaves it here."""
        return batch | {"label": batch["label"] // self.k, "cluster": batch["label"] % self.k}

    def _whitened(self) -> Tensor:
        def finite(output: Output) -> Tensor:
            return output.features.nan_to_num(0, 0, 0)

        images, frozen = self._setup.train, Frozen(self._setup.network, self._setup.stage, self._setup.machine)
        features = frozen.over(Subset(images, np.sort(shuffled(len(images), 0)[:WHITENING_SAMPLE])), finite)
        whiten = whitener(features, self.dimensions)
        return (
            whiten(features) if len(features) == len(images) else frozen.over(images, lambda one: whiten(finite(one)))
        )

    def chance_loss(self) -> float:
        return math.log(self.k)

    def loss(self, outputs: Outputs, batch: Batch, progress: float) -> Tensor:
        return F.cross_entropy(self.head(outputs.image.features).float(), batch["cluster"])


def k_means(points: Tensor, k: int, rounds: int = 20) -> Tensor:
    """Lloyd's algorithm, on the device. An empty cluster keeps its centre."""
    centres = points[torch.randperm(len(points), device=points.device)[:k]]
    for _ in range(rounds):
        owners = nearest(points, centres, 1)[:, 0]
        counts = owners.bincount(minlength=k)[:, None]
        centres = torch.where(counts > 0, torch.zeros_like(centres).index_add_(0, owners, points) / counts, centres)
    return owners


def even_sample(clusters: Tensor) -> Tensor:
    """As many rows as there are, drawn so that every cluster is equally likely."""
    return torch.multinomial(1 / clusters.bincount()[clusters].double(), len(clusters), replacement=True)
