"""Batches on the device."""

import itertools
import time
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from benchmarks.training.machine import Machine
from fdsl_gen import Batches, Dataset, Error


class _Pinned(Batches):
    def allocate(self, shape: tuple[int, ...]) -> np.ndarray:
        return torch.empty(shape, dtype=torch.uint8, pin_memory=True).numpy()


class Feed:
    """This process's share of each batch. `waited` is the time that the loop has spent waiting for it."""

    def __init__(self, data: Dataset, batch: int, machine: Machine, seed: int | None = None) -> None:
        """With a seed, shuffled full batches for training. Without, every row once, for testing."""
        training = seed is not None
        if training and len(data) < 2 * machine.world:
            raise Error(f"{len(data)} training images are too few: each process needs two")
        if training and (batch % machine.world or batch < 2 * machine.world):
            raise Error(f"a batch of {batch} can't be shared evenly by {machine.world} processes: choose another")
        self.machine, self.waited = machine, 0.0
        self.batches = (_Pinned if machine.cuda else Batches)(
            data,
            max(min(batch, len(data)) // machine.world, 1),
            shuffle=training,
            seed=seed or 0,
            drop_last=training,
            even=training,
            rank=machine.rank,
            world_size=machine.world,
            workers=machine.readers,
            keep=2,
        )
        self._stream = torch.cuda.Stream() if machine.cuda else None

    def __len__(self) -> int:
        return len(self.batches)

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        started = time.perf_counter()
        for images, labels in self.batches:
            self.waited += time.perf_counter() - started
            yield self._moved(torch.from_numpy(images), torch.from_numpy(labels))
            started = time.perf_counter()

    def endless(self, step: int) -> Iterator[tuple[Tensor, Tensor]]:
        """The batches from this step on, epoch after epoch."""
        self.batches.epoch, self.batches.position = divmod(step, len(self))
        return itertools.chain.from_iterable(itertools.repeat(self))

    def _moved(self, images: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Copy on a stream of its own, while the GPU is still busy with the last step."""
        if self._stream is None:
            return images, labels
        self._stream.synchronize()  # the last copy has left its buffer, which is about to be refilled
        with torch.cuda.stream(self._stream):
            images, labels = (t.to(self.machine.device, non_blocking=True) for t in (images, labels.pin_memory()))
        torch.cuda.current_stream().wait_stream(self._stream)
        for tensor in (images, labels):
            tensor.record_stream(torch.cuda.current_stream())
        return images, labels
