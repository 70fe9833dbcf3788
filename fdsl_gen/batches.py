"""A batch iterator for training loops. It needs no torch."""

import collections
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from fdsl_gen.cores import worker_count
from fdsl_gen.dataset import Dataset
from fdsl_gen.errors import UsageError

Batch = tuple[np.ndarray, np.ndarray]


def shuffled(count: int, *seed: int) -> np.ndarray:
    """A permutation of range(count). NumPy keeps `RandomState`'s stream the same in every release."""
    return np.random.RandomState(np.random.PCG64(seed)).permutation(count)


class Batches:
    """Batches of (uint8 images, int64 labels), read ahead by threads into buffers that are used again.

    A batch's images stay valid until `keep` more batches have been asked for: copy what must last longer. Each pass
    is one epoch, in an order set by `seed` and `epoch`; a pass that ends moves on to the next epoch, and one that is
    cut short goes on where it stopped. Ranks get equally many rows, so the last few of a shuffled epoch may be left
    out; with `even=False` every row comes exactly once instead, as testing needs.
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
    ) -> None:
        if batch_size < 1 or keep < 1 or seed < 0 or not 0 <= rank < world_size:
            raise UsageError("batch_size and keep must be positive, seed not negative, and rank below world_size")
        self.data, self.batch_size, self.shuffle, self.seed = data, batch_size, shuffle, seed
        self.rank, self.world_size, self.keep = rank, world_size, keep
        self.workers = worker_count(workers) if data.threadsafe else 1
        self.epoch = self.position = 0
        self._count = len(data) // world_size if even else len(range(rank, len(data), world_size))
        self._count -= self._count % batch_size if drop_last else 0
        self._spare: list[np.ndarray] = []

    def __len__(self) -> int:
        return -(-self._count // self.batch_size)

    def set_epoch(self, epoch: int) -> None:
        """Go to the start of an epoch. A restored position within that same epoch stays."""
        if epoch != self.epoch:
            self.epoch, self.position = epoch, 0

    def state_dict(self) -> dict[str, int]:
        """Where the next batch comes from."""
        return {"epoch": self.epoch, "position": self.position}

    def load_state_dict(self, state: dict[str, int]) -> None:
        self.epoch, self.position = state["epoch"], state["position"]

    def rows(self, epoch: int) -> np.ndarray:
        """The rows that this rank gets in an epoch, in order."""
        order = shuffled(len(self.data), self.seed, epoch) if self.shuffle else np.arange(len(self.data))
        return np.ascontiguousarray(order[self.rank :: self.world_size][: self._count])

    def allocate(self, shape: tuple[int, ...]) -> np.ndarray:
        """A new buffer. Override this to read into pinned memory."""
        return np.empty(shape, np.uint8)

    def __iter__(self) -> Iterator[Batch]:
        rows = self.rows(self.epoch)
        starts = range(self.position * self.batch_size, len(rows), self.batch_size)
        # All threads share each batch, so memory doesn't grow with the cores, and the first batch comes soonest.
        ahead = 0 if self.data.in_memory else 2
        ring, self._spare = self._spare, []
        ring += [self.allocate((self.batch_size, *self.data.shape)) for _ in range(len(ring), ahead + self.keep)]
        batches = ((rows[start : start + self.batch_size], ring[i % len(ring)]) for i, start in enumerate(starts))
        for images, labels in self._prefetched(batches, ahead) if ahead else self._direct(batches):
            self.position += 1
            yield images, labels
        self.set_epoch(self.epoch + 1)
        turn = len(starts) % len(ring)
        self._spare = ring[turn:] + ring[:turn]

    def _direct(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        for rows, buffer in batches:
            self.data._read(rows, images := buffer[: len(rows)])
            yield images, self.data._labels(rows)

    def _prefetched(self, batches: Iterator[Batch], ahead: int) -> Iterator[Batch]:
        def collect() -> Batch:
            images, pieces = pending.popleft()
            return images, np.concatenate([piece.result() for piece in pieces])

        def fill(rows: np.ndarray, out: np.ndarray) -> np.ndarray:
            self.data._read(rows, out)
            return self.data._labels(rows)

        pending: collections.deque[tuple[np.ndarray, list[Future[np.ndarray]]]] = collections.deque()
        pool = ThreadPoolExecutor(self.workers)
        try:
            for rows, buffer in batches:
                images, step = buffer[: len(rows)], -(-len(rows) // self.workers)
                cuts = [slice(start, start + step) for start in range(0, len(rows), step)]
                pending.append((images, [pool.submit(fill, rows[cut], images[cut]) for cut in cuts]))
                if len(pending) > ahead:
                    yield collect()
            while pending:
                yield collect()
        finally:
            pool.shutdown(cancel_futures=True)
