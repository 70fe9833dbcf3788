"""Batches on the device."""

import itertools
import time
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from benchmarks.training.machine import Machine
from fdsl_gen import Batches, Dataset, Error, UsageError


class _Pinned(Batches):
    def allocate(self, shape: tuple[int, ...]) -> np.ndarray:
        return torch.empty(shape, dtype=torch.uint8, pin_memory=True).numpy()


def check_batch(data: Dataset, batch: int, world: int) -> None:
    """Refuse training batches that the processes can't share."""
    if len(data) < 2 * world:
        raise Error(f"{len(data)} training images are too few: each process needs two")
    if batch % world or batch < 2 * world:
        raise UsageError(f"a batch of {batch} can't be shared evenly by {world} processes: choose another")


class Feed:
    """This process's share of each batch. `waited` is the time that the loop has spent waiting for it."""

    def __init__(
        self, data: Dataset, batch: int, machine: Machine, seed: int | None = None, masks: bool = False
    ) -> None:
        """With a seed, shuffled full batches for training. Without, every row once, for testing."""
        training = seed is not None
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
            masks=masks,
        )
        self._stream = torch.cuda.Stream() if machine.cuda else None

    def __len__(self) -> int:
        return len(self.batches)

    def __iter__(self) -> Iterator[list[Tensor]]:
        """uint8 images (n, H, W, C), labels, and masks if they were asked for."""
        started = time.perf_counter()
        for arrays in self.batches:
            self.waited += time.perf_counter() - started
            yield self._moved([torch.from_numpy(array) for array in arrays])
            started = time.perf_counter()

    def endless(self, step: int) -> Iterator[list[Tensor]]:
        """The batches from this step on, epoch after epoch."""
        self.batches.load_state_dict({"epoch": step // len(self), "position": step % len(self)})
        return itertools.chain.from_iterable(itertools.repeat(self))

    def _moved(self, tensors: list[Tensor]) -> list[Tensor]:
        """On CUDA, copy on a stream of its own, while the GPU is still busy with the last step."""
        if self._stream is None:
            return [tensor.to(self.machine.device) for tensor in tensors]
        with torch.cuda.stream(self._stream):
            tensors = [tensor.to(self.machine.device, non_blocking=True) for tensor in tensors]
        self._stream.synchronize()  # their buffers may be refilled from now on
        for tensor in tensors:
            tensor.record_stream(torch.cuda.current_stream())
        return tensors
