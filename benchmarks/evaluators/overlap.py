"""How well a frozen feature map tells the object from the ground."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.losses.masks import owner_shares
from benchmarks.parts import Evaluator
from benchmarks.results.types import Figures
from benchmarks.training.inference import Frozen
from benchmarks.transforms.crops import central_masks
from fdsl_gen import Dataset, Subset, option
from fdsl_gen.batches import shuffled


class Overlap(Evaluator, name="overlap"):
    """Ridge regression from each cell of the feature map to the object's share of it, fitted on training images. The
    figure is the intersection over union of the cells that it calls object, and those that mostly are.
    """

    needs = ("mask",)

    images: int = option(1000, "The most images of each split that it reads.", 1)

    def evaluate(self, frozen: Frozen, train: Dataset, test: Dataset) -> Figures:
        cells, shares = self._cells(frozen, train)
        gram = cells.T @ cells
        weights = torch.linalg.solve(gram + 1e-4 * gram.diagonal().mean() * torch.eye(len(gram)), cells.T @ shares)
        cells, shares = self._cells(frozen, test)
        called, true = cells @ weights > 0.5, shares > 0.5
        return Figures({"overlap": 100 * float((called & true).sum() / (called | true).sum().clamp(min=1))})

    def _cells(self, frozen: Frozen, data: Dataset) -> tuple[Tensor, Tensor]:
        """The features of each cell that has known pixels, with a 1 after them; and the object's share of it."""
        sample = Subset(data, shuffled(len(data), 0)[: self.images])
        maps = frozen.over(sample, lambda output: output.map).cpu()
        masks = central_masks(torch.from_numpy(sample.read_masked(np.arange(len(sample)))[1]), frozen.stage)
        ground, thing = owner_shares(masks, 1, maps.shape[2]).transpose(0, 1).flatten(1)
        known = ground + thing > 0
        return F.pad(maps.permute(0, 2, 3, 1).flatten(0, 2)[known], (0, 1), value=1), (thing / (ground + thing))[known]
