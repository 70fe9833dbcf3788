"""Runs a network over a whole dataset."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmarks.suite import Stage
from benchmarks.training.feed import Feed
from benchmarks.training.machine import Machine
from benchmarks.training.models import Network
from benchmarks.training.views import view
from fdsl_gen import Dataset

_MOST_CONFUSED = 20  # classes, for a confusion matrix to be worth keeping


@torch.no_grad()
def outputs(function: Callable[[Tensor], Tensor], data: Dataset, stage: Stage, machine: Machine) -> Tensor:
    """`function` of every image's centre crop, in order, on every process. Each image is computed exactly once."""
    with machine.autocast():
        parts = [
            function(view(images, stage, False)).float() for images, _ in Feed(data, max(stage.batch, 128), machine)
        ]
        shape = (parts or [function(torch.zeros(1, 3, stage.crop, stage.crop, device=machine.device))])[0].shape[1:]
    everything = torch.zeros(len(data), *shape, device=machine.device)
    if parts:
        everything[machine.rank :: machine.world] = torch.cat(parts)
    return machine.total(everything)


def evaluate(network: Network, data: Dataset, stage: Stage, machine: Machine) -> dict[str, Any]:
    """Accuracy in percent: over all classes, and over just those that the test split has."""
    labels, classes = data.targets, len(data.classes)
    absent = torch.from_numpy(np.bincount(labels, minlength=classes) == 0).to(machine.device)

    def guesses(images: Tensor) -> Tensor:
        logits = network.forward(images).result  # not compiled: the last batch has another size
        return torch.stack([logits.argmax(1), logits.masked_fill(absent, -torch.inf).argmax(1)], 1)

    was_training = network.training
    network.eval()
    free, restricted = outputs(guesses, data, stage, machine).long().cpu().numpy().T
    network.train(was_training)
    found: dict[str, Any] = {"accuracy": 100 * float(np.mean(free == labels)), "tested": len(labels)}
    if absent.any():
        found["accuracy_among_present"] = 100 * float(np.mean(restricted == labels))
    if classes <= _MOST_CONFUSED:
        found["confusion"] = np.bincount(labels * classes + free, minlength=classes**2).reshape(classes, -1).tolist()
    return found
