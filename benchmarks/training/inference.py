"""Runs a frozen network over a whole dataset."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor

from benchmarks.stage import Stage
from benchmarks.training.feed import Feed
from benchmarks.training.machine import Machine
from benchmarks.training.network import Network, Output
from benchmarks.transforms.crops import central_view
from fdsl_gen import Dataset

_BATCH_PIXELS = 128 * 224 * 224
_MOST_IMAGES = 256


@torch.no_grad()
def over_images(function: Callable[[Tensor], Tensor], data: Dataset, stage: Stage, machine: Machine) -> Tensor:
    """`function` of every image's central crop, in order, on every process. Each image is computed exactly once."""
    batch = min(stage.micro_batch or max(_BATCH_PIXELS // stage.crop**2, 1), _MOST_IMAGES) * machine.world
    with machine.autocast():
        shape = function(torch.zeros(1, 3, stage.crop, stage.crop, device=machine.device)).shape[1:]
        everything = torch.zeros(len(data), *shape, device=machine.device)
        mine, done = everything[machine.rank :: machine.world], 0
        for images, _ in Feed(data, batch, machine):
            mine[done : done + len(images)] = function(central_view(images, stage))
            done += len(images)
    return machine.total(everything)


@dataclass
class Frozen:
    """A network that is looked at, and not changed."""

    network: Network
    stage: Stage
    machine: Machine
    _features: dict[Dataset, Tensor] = field(default_factory=dict)

    def over(self, data: Dataset, pick: Callable[[Output], Tensor]) -> Tensor:
        """What `pick` takes from the output of each image."""
        was_training = self.network.training
        self.network.eval()
        found = over_images(lambda images: pick(self.network.forward(images)), data, self.stage, self.machine)
        self.network.train(was_training)
        return found

    def features(self, data: Dataset) -> Tensor:
        """The pooled features, extracted once for all evaluators."""
        if data not in self._features:
            self._features[data] = self.over(data, lambda output: output.features).nan_to_num_(0, 0, 0)
        return self._features[data]
