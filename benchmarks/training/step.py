"""What the loop and a loss term know of each other."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from benchmarks.suite import Stage
from benchmarks.training.machine import Machine
from benchmarks.training.models import Network, Output
from fdsl_gen import Dataset


@dataclass
class Setup:
    """What a term is built from."""

    network: Network
    stage: Stage
    machine: Machine
    train: Dataset  # a term may put another of the same length in its place
    unlabelled: Dataset | None = None

    @torch.no_grad()
    def probe(self) -> Output:
        """The pooled features and the map of one blank image, for their shapes."""
        self.network.eval()
        found = self.network.forward(
            torch.zeros(1, 3, self.stage.crop, self.stage.crop, device=self.machine.device), True
        )
        self.network.train()
        return found


@dataclass
class Step:
    """One batch. The two clean passes are made once, when a term first asks."""

    network: Network
    average: Network  # the weight average, or the network itself if there is none
    generator: torch.Generator
    number: int
    progress: float  # from 0 to 1 over the stage
    photos: Tensor  # the labelled images, whatever they show
    labels: Tensor
    sketches: Any  # the unlabelled images, or None
    rows: Any  # where those stand in their dataset
    tracked: bool = False  # whether a pass has updated batch norm's statistics

    @cached_property
    def source(self) -> Output:
        return self.run(self.photos, track=self.sketches is None)

    @cached_property
    def target(self) -> Output:
        return self.run(self.sketches, track=True)

    def run(self, images: Tensor, track: bool = False, pooled: bool = False) -> Output:
        """A training pass. All passes of a step share their dropout masks and noise, so they differ by input alone."""
        self.network.track_statistics(track)
        self.tracked |= track
        with self._same_noise():
            output = self.network(images, pooled)
        self.network.track_statistics(True)
        return output

    @contextmanager
    def _same_noise(self) -> Iterator[None]:
        state = self.generator.get_state()
        self.generator.manual_seed(self.generator.initial_seed() ^ 0x5EED)
        yield
        self.generator.set_state(state)


class Term(nn.Module):
    """One term of the loss. Its keywords are its settings in TOML, beside `weight`.

    Its parameters train with the network, except those under `critic`, which take turns with it.
    """

    needs_sketches: ClassVar[bool] = False
    carried: ClassVar[bool] = False  # whether its state passes on to the same term in the next stage
    chance_loss: float | None = None  # a stage that ends near this loss has stalled
    weight = 1.0
    critic: nn.Module

    def __init__(self, setup: Setup) -> None:
        super().__init__()

    def begin_epoch(self, setup: Setup, fresh: bool) -> None:
        """Called before an epoch's first batch is read; or, with `fresh` false, on resuming within one."""

    def prepare(self, step: Step) -> None:
        """Change the batch, before any pass."""

    def critic_loss(self, step: Step) -> Tensor | None:
        return None

    def loss(self, step: Step) -> Tensor | None:
        return None
