"""DeepCluster, from "Deep Clustering for Unsupervised Learning of Visual Features"."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.data.basic import Subset
from benchmarks.suite import Count
from benchmarks.training.evaluation import outputs
from benchmarks.training.step import Setup, Step, Term
from fdsl_gen import UsageError


class Clusters(Term):
    """-log q(cluster | x). Each epoch clusters the whitened features of the centre crops by k-means, samples evenly
    over the clusters, and starts the dense layer q afresh. The dataset's own labels are never read.

    The input stays RGB, where the original uses Sobel gradients, so that the weights fit a standard network.
    """

    rows: Tensor
    labels: Tensor

    def __init__(self, setup: Setup, k: Count = 1000, dimensions: Count = 256) -> None:
        super().__init__(setup)
        if k > len(setup.train):
            raise UsageError(f"term clusters: k is {k}, and there are only {len(setup.train)} images")
        self.k, self.dimensions, self.chance_loss = k, dimensions, math.log(k)
        self.head = nn.Linear(setup.probe().result.shape[1], k)
        self.images, zeros = setup.train, np.zeros(len(setup.train), np.int64)
        setup.train = self.sample = Subset(self.images, zeros, zeros)
        for name in ("rows", "labels"):
            self.register_buffer(name, torch.tensor(zeros))

    def begin_epoch(self, setup: Setup, fresh: bool) -> None:
        if fresh:
            setup.network.eval()
            features = outputs(lambda x: setup.network(x, True).result, self.images, setup.stage, setup.machine)
            setup.network.train()
            clusters = k_means(whiten(features.nan_to_num(0, 0, 0), self.dimensions), self.k)
            clusters = setup.machine.total(clusters * setup.machine.leads)  # all take the leader's
            self.rows = even_sample(clusters)
            self.labels = clusters[self.rows]
            self.head.reset_parameters()
        self.sample.rows, self.sample.targets = self.rows.cpu().numpy(), self.labels.cpu().numpy()

    def loss(self, step: Step) -> Tensor:
        return F.cross_entropy(self.head(step.run(step.photos, track=True, pooled=True).result).float(), step.labels)


def whiten(features: Tensor, dimensions: int) -> Tensor:
    """The main principal components at unit variance, each row then at unit length."""
    centred = features - features.mean(0)
    centred /= centred.abs().max().clamp(min=1e-30)
    variances, axes = torch.linalg.eigh((centred.T @ centred).double())
    scaled = axes[:, -dimensions:] / variances[-dimensions:].clamp(min=1e-6 * float(variances[-1]) + 1e-30).sqrt()
    return F.normalize(centred @ scaled.float())


def k_means(points: Tensor, k: int, rounds: int = 20) -> Tensor:
    """Lloyd's algorithm, on the device. An empty cluster keeps its centre."""
    centres = points[torch.randperm(len(points), device=points.device)[:k]]
    for _ in range(rounds):
        nearest = torch.cat(
            [(part @ centres.T - centres.square().sum(1) / 2).argmax(1) for part in points.split(16384)]
        )
        counts = nearest.bincount(minlength=k)[:, None]
        centres = torch.where(counts > 0, torch.zeros_like(centres).index_add_(0, nearest, points) / counts, centres)
    return nearest


def even_sample(clusters: Tensor) -> Tensor:
    """As many rows as there are, drawn so that every cluster is equally likely."""
    return torch.multinomial(1 / clusters.bincount()[clusters].double(), len(clusters), replacement=True)
