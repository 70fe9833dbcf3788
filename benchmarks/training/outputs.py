"""What the network makes of one batch."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from benchmarks.training.network import Network, Output

Batch = dict[str, Tensor]


@dataclass
class Outputs:
    """Each field goes through the network once, when a loss first asks for it.

    Batch norm's statistics come from the domain that is tested: its unlabelled images, or else its labelled examples.
    """

    network: Network
    batch: Batch
    generator: torch.Generator
    left_to_a_loss: bool = False  # whether a loss tracks the statistics in a pass of its own
    tracked: bool = False  # whether a pass has updated batch norm's statistics

    @property
    def image(self) -> Output:
        return self._together[0]

    @property
    def beside(self) -> Output:
        return self._together[1]

    @cached_property
    def unlabelled(self) -> Output:
        return self.run(self.batch["unlabelled"], track=True)

    @cached_property
    def _together(self) -> list[Output]:
        images, track = self.batch["image"], "unlabelled" not in self.batch and not self.left_to_a_loss
        if "beside" not in self.batch:
            return [self.run(images, track)]
        both = self.run(torch.cat([images, self.batch["beside"]]), track)
        return [both.rows(slice(len(images))), both.rows(slice(len(images), None))]

    def run(self, images: Tensor, track: bool = False) -> Output:
        """One more pass. All passes of a step share their dropout masks and noise, so they differ by input alone."""
        self.network.track_statistics(track)
        self.tracked |= track
        state = self.generator.get_state()
        self.generator.manual_seed(self.generator.initial_seed() ^ 0x5EED)
        output = self.network(
            images.contiguous(memory_format=torch.channels_last)
        )  # one layout, for one compiled graph
        self.generator.set_state(state)
        return output

    def finish(self) -> None:
        """Make the pass that batch norm needs, if no loss did."""
        if not self.tracked and self.network.norms:
            with torch.no_grad():
                self.run(self.batch.get("unlabelled", self.batch["image"]), track=True)
