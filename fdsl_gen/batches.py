"""A batch iterator for training loops. It needs no torch."""

import collections
import itertools
import os
from collections.abc import Generator, Iterator
from contextlib import closing
from typing import Any

import numpy as np

from fdsl_gen.cores import worker_count
from fdsl_gen.crews import Layers, Processes, Threads
from fdsl_gen.dataset import Dataset
from fdsl_gen.errors import UsageError
from fdsl_gen.forked import worth_forking

Batch = tuple[np.ndarray, ...]
_Order = tuple[np.ndarray, Layers]  # a batch's rows, and the buffers for them
_AHEAD = 2


def shuffled(count: int, *seed: int) -> np.ndarray:
    """A permutation of range(count). NumPy keeps `RandomState`'s stream the same in every release."""
    return np.random.RandomState(np.random.PCG64(seed)).permutation(count)


class Batches:
    """Batches of (uint8 images, int64 labels), read ahead on all cores into buffers that are used again.

    With `masks`, a batch is (images, labels, masks). Its pixels stay valid until `keep` more batches have been asked
    for: copy what must last longer. Each pass is the whole of the next epoch, in an order set by `seed` and `epoch`,
    however the last pass ended; only `load_state_dict` starts one in the middle. Ranks get equally many rows, so the
    last few of a shuffled epoch may be left out; with `even=False` every row comes exactly once, as testing needs.
    """

    def __init__(
        self,
        data: Dataset,
        batch_size: int,
        *,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
        rank: int = 0,
        world_size: int = 1,
        even: bool = True,
        workers: int | None = None,
        keep: int = 1,
        masks: bool = False,
    ) -> None:
        if batch_size < 1 or keep < 1 or seed < 0 or not 0 <= rank < world_size:
            raise UsageError("batch_size and keep must be positive, seed not negative, and rank below world_size")
        self.data, self.batch_size, self.shuffle, self.seed = data, batch_size, shuffle, seed
        self.rank, self.world_size, self.keep = rank, world_size, keep
        self.workers = worker_count(workers)
        self.epoch = self.position = 0
        self._count = len(data) // world_size if even else len(range(rank, len(data), world_size))
        self._count -= self._count % batch_size if drop_last else 0
        self._shapes = [(batch_size, *shape) for shape in data.layers(masks)]
        self._idle: dict[int, Threads | Processes] = {}  # by process id, as a forked copy can't use its parent's crew
        self._restored = False
        self._spare: list[Layers] = []

    def __len__(self) -> int:
        return -(-self._count // self.batch_size)

    def set_epoch(self, epoch: int) -> None:
        """Go to the start of an epoch. A restored position within that same epoch stays."""
        if epoch != self.epoch or not self._restored:
            self.epoch, self.position = epoch, 0

    def state_dict(self) -> dict[str, int]:
        """The place after the batch that was given last."""
        return {"epoch": self.epoch, "position": self.position}

    def load_state_dict(self, state: dict[str, int]) -> None:
        """Make the next pass start from this place."""
        if state["epoch"] < 0 or not 0 <= state["position"] <= len(self):
            raise UsageError(f"{state} is no place in epochs of {len(self):,} batches: was the batch size the same?")
        self.epoch, self.position, self._restored = state["epoch"], state["position"], True

    def rows(self, epoch: int) -> np.ndarray:
        """The rows that this rank gets in an epoch, in order."""
        order = shuffled(len(self.data), self.seed, epoch) if self.shuffle else np.arange(len(self.data))
        return np.ascontiguousarray(order[self.rank :: self.world_size][: self._count])

    def allocate(self, shape: tuple[int, ...]) -> np.ndarray:
        """A new buffer. Override this to read into pinned memory."""
        return np.empty(shape, np.uint8)

    def __iter__(self) -> Iterator[Batch]:
        if self.position and not self._restored:  # the last pass was cut short
            self.set_epoch(self.epoch + 1)
        epoch, first, size, self._restored = self.epoch, self.position, self.batch_size, False
        rows = self.rows(epoch)
        ahead = 0 if self.data.in_memory else _AHEAD
        ring, self._spare = self._spare, []
        ring += [[self.allocate(shape) for shape in self._shapes] for _ in range(len(ring), ahead + self.keep)]
        shares = (rows[start : start + size] for start in range(first * size, len(rows), size))
        batches = ((share, [layer[: len(share)] for layer in ring[i % len(ring)]]) for i, share in enumerate(shares))
        given = 0
        try:
            with closing(self._prefetched(batches) if ahead else self._direct(batches)) as filled:
                for share, (images, *masks) in filled:
                    given += 1
                    self.epoch, self.position = (epoch, first + given) if first + given < len(self) else (epoch + 1, 0)
                    yield images, self.data._labels(share), *masks
            if not given:
                self.set_epoch(epoch + 1)
        finally:
            turn = given % len(ring)
            self._spare = ring[turn:] + ring[:turn]

    def _direct(self, batches: Iterator[_Order]) -> Generator[_Order, None, None]:
        for rows, layers in batches:
            self.data._fill(rows, *layers)
            yield rows, layers

    def _prefetched(self, batches: Iterator[_Order]) -> Generator[_Order, None, None]:
        crew = self._idle.pop(os.getpid(), None) or self._new_crew()
        started = ((order, crew.start(*order)) for order in batches)
        try:
            pending = collections.deque(itertools.islice(started, _AHEAD))
            while pending:
                pending.extend(itertools.islice(started, 1))
                order, finish = pending.popleft()
                finish()
                yield order
        finally:
            if crew.rest():
                self._idle[os.getpid()] = crew

    def _new_crew(self) -> Threads | Processes:
        if self.data.threadsafe:
            return Threads(self.data, self.workers)
        if not worth_forking(self.workers):
            return Threads(self.data, 1)
        return Processes(self.data, min(self.workers, self.batch_size), self._shapes, _AHEAD + 1)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_spare": [], "_idle": {}}
