"""Nearest neighbours on frozen features."""

import torch
import torch.nn.functional as F

from benchmarks.parts import Evaluator
from benchmarks.results.types import Figures
from benchmarks.training.geometry import nearest
from benchmarks.training.inference import Frozen
from fdsl_gen import Dataset, option


class NearestNeighbours(Evaluator, name="knn"):
    """The `k` training images nearest by the cosine of their centred pooled features vote, each with the weight
    1 / distance.
    """

    when: str = "start"
    k: int = option(20, "Neighbours.", 1)

    def evaluate(self, frozen: Frozen, train: Dataset, test: Dataset) -> Figures:
        mean = frozen.features(train).mean(0)
        points, queries = (F.normalize(frozen.features(data) - mean, eps=1e-30) for data in (train, test))
        labels = torch.tensor(train.targets, device=points.device)
        votes = points.new_zeros(len(queries), len(train.classes))
        for rows in nearest(queries, points, self.k).T:
            votes.scatter_add_(
                1, labels[rows, None], 1 / (points[rows] - queries).norm(dim=1, keepdim=True).clamp(min=1e-12)
            )
        return Figures.of("knn", votes.argmax(1).cpu().numpy() == test.targets)
