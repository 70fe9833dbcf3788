"""A batch iterator for training loops. It needs no torch."""

import collections
from collections.abc import Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing

import numpy as np

from fdsl_gen.cores import worker_count
from fdsl_gen.dataset import Dataset
from fdsl_gen.errors import UsageError

Batch = tuple[np.ndarray, ...]
Layers = list[np.ndarray]  # images, and perhaps their masks


def shuffled(count: int, *seed: int) -> np.ndarray:
    """A permutation of range(count). NumPy keeps `RandomState`'s stream the same in every release."""
    return np.random.RandomState(np.random.PCG64(seed)).permutation(count)


class Batches:
    """Batches of (uint8 images, int64 labels), read ahead by threads into buffers that are used again.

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
        self.workers = worker_count(workers) if data.threadsafe else 1
        self.epoch = self.position = 0
        self._count = len(data) // world_size if even else len(range(rank, len(data), world_size))
        self._count -= self._count % batch_size if drop_last else 0
        self._shapes = data.layers(masks)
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
        # All workers share each batch, so memory doesn't grow with the cores, and the first batch comes soonest.
        ahead = 0 if self.data.in_memory else 2
        ring, self._spare = self._spare, []
        ring += [[self.allocate((size, *shape)) for shape in self._shapes] for _ in range(len(ring), ahead + self.keep)]
        shares = (rows[start : start + size] for start in range(first * size, len(rows), size))
        batches = ((share, [layer[: len(share)] for layer in ring[i % len(ring)]]) for i, share in enumerate(shares))
        given = 0
        try:
            with closing(self._prefetched(batches, ahead) if ahead else self._direct(batches)) as filled:
                for labels, (images, *masks) in filled:
                    given += 1
                    self.epoch, self.position = (epoch, first + given) if first + given < len(self) else (epoch + 1, 0)
                    yield images, labels, *masks
            if not given:
                self.set_epoch(epoch + 1)
        finally:
            turn = given % len(ring)
            self._spare = ring[turn:] + ring[:turn]

    def _direct(self, batches: Iterator[tuple[np.ndarray, Layers]]) -> Generator[tuple[np.ndarray, Layers]]:
        for rows, layers in batches:
            self.data._fill(rows, *layers)
            yield self.data._labels(rows), layers

    def _prefetched(
        self, batches: Iterator[tuple[np.ndarray, Layers]], ahead: int
    ) -> Generator[tuple[np.ndarray, Layers]]:
        def collect() -> tuple[np.ndarray, Layers]:
            layers, pieces = pending.popleft()
            return np.concatenate([piece.result() for piece in pieces]), layers

        def fill(rows: np.ndarray, *layers: np.ndarray) -> np.ndarray:
            self.data._fill(rows, *layers)
            return self.data._labels(rows)

        pending: collections.deque[tuple[Layers, list[Future[np.ndarray]]]] = collections.deque()
        pool = ThreadPoolExecutor(self.workers)
        try:
            for rows, layers in batches:
                step = -(-len(rows) // self.workers)
                cuts = [slice(start, start + step) for start in range(0, len(rows), step)]
                pending.append((layers, [pool.submit(fill, rows[cut], *(one[cut] for one in layers)) for cut in cuts]))
                if len(pending) > ahead:
                    yield collect()
            while pending:
                yield collect()
        finally:
            pool.shutdown(cancel_futures=True)
