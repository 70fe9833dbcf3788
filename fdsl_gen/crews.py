"""Workers that fill batches in the background. All of them share each batch, so the first comes soonest."""

import itertools
import math
import mmap
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager

import numpy as np

from fdsl_gen.dataset import Dataset
from fdsl_gen.errors import Error
from fdsl_gen.forked import forked_pool, with_job

Layers = list[np.ndarray]  # images, and perhaps their masks
Finish = Callable[[], None]  # waits until a batch is filled


class Threads:
    """For datasets that let go of the GIL. The threads last for one epoch."""

    def __init__(self, data: Dataset, workers: int) -> None:
        self._data, self._workers, self._pool = data, workers, ThreadPoolExecutor(workers)

    def start(self, rows: np.ndarray, layers: Layers) -> Finish:
        def finish() -> None:
            for piece in pieces:
                piece.result()

        cuts = _cuts(len(rows), self._workers)
        pieces = [self._pool.submit(self._data._fill, rows[cut], *(layer[cut] for layer in layers)) for cut in cuts]
        return finish

    def rest(self) -> bool:
        """Drop the batches that are not finished. Returns whether the crew can work again."""
        self._pool.shutdown(cancel_futures=True)
        return False


class Processes:
    """For a user's `draw`. The processes last as long as this object, and draw into memory that they share with it."""

    def __init__(self, data: Dataset, workers: int, shapes: list[tuple[int, ...]], at_once: int) -> None:
        self._data, self._workers, self._alive = data, workers, True
        self._slots = [[_shared(shape) for shape in shapes] for _ in range(at_once)]
        self._turns = itertools.cycle(range(at_once))
        self._busy: dict[int, list[Future[None]]] = {}
        source, rows = data._source(np.zeros(1, np.int64))
        source._fill(rows, *(layer[:1] for layer in self._slots[0]))  # loads the kernels once, not in every worker
        self._pool = forked_pool((source, self._slots), workers)

    def start(self, rows: np.ndarray, layers: Layers) -> Finish:
        def finish() -> None:
            with self._watching():
                for piece in self._busy[slot]:
                    piece.result()
            for layer, shared in zip(layers, self._slots[slot], strict=True):
                layer[:] = shared[: len(rows)]

        slot, (_, rows) = next(self._turns), self._data._source(rows)
        with self._watching():
            cuts = _cuts(len(rows), self._workers)
            self._busy[slot] = [self._pool.submit(with_job, _draw, slot, cut, rows[cut]) for cut in cuts]
        return finish

    def rest(self) -> bool:
        wait([piece for pieces in self._busy.values() for piece in pieces if not piece.cancel()])
        return self._alive

    @contextmanager
    def _watching(self) -> Iterator[None]:
        try:
            yield
        except BrokenExecutor:
            self._alive = False
            raise Error("a process that draws images died, perhaps for lack of memory: try fewer workers") from None


def _draw(job: tuple[Dataset, list[Layers]], slot: int, cut: slice, rows: np.ndarray) -> None:
    data, slots = job
    data._fill(rows, *(layer[cut] for layer in slots[slot]))


def _shared(shape: tuple[int, ...]) -> np.ndarray:
    """Memory with no name, so a container's small /dev/shm doesn't limit it, and a kill leaves nothing behind."""
    return np.frombuffer(mmap.mmap(-1, math.prod(shape)), np.uint8).reshape(shape)


def _cuts(count: int, workers: int) -> Iterator[slice]:
    step = -(-count // workers)
    return (slice(start, min(start + step, count)) for start in range(0, count, step))
