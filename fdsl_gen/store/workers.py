"""Runs tasks on this machine's cores."""

import dataclasses
import multiprocessing
import threading
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, CancelledError, Executor, ThreadPoolExecutor, as_completed
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from fdsl_gen.errors import Error
from fdsl_gen.forked import forked_pool, with_job


@dataclasses.dataclass(frozen=True, kw_only=True)
class Work:
    """What every job gets from whoever runs it."""

    advance: Callable[[int], Any] = int  # told of each number of images done; may raise to stop the work
    core: AbstractContextManager[Any] = nullcontext()  # held while computing, and not while waiting for the disk


def run_locally[J: Work, T, R](
    task: Callable[[J, T], R], job: J, items: list[T], advance: Callable[[int], None], workers: int, threads: bool
) -> list[R]:
    """`task(job, item)` for each item, in order."""
    if not items:
        return []
    stop = threading.Event() if threads else multiprocessing.get_context("fork").Event()

    def step(count: int) -> None:
        if stop.is_set():
            raise CancelledError
        if threads:
            advance(count)

    pool: Executor
    if threads or workers == 1:
        # Twice the threads for the same cores: while one waits for its file to reach the disk, another computes.
        threads, pool = True, ThreadPoolExecutor(2 * workers)
        job = dataclasses.replace(job, advance=step, core=threading.Semaphore(workers))
    else:
        pool = forked_pool(dataclasses.replace(job, advance=step), min(workers, len(items)))
    try:
        futures = {
            pool.submit(task, job, item) if threads else pool.submit(with_job, task, item): item for item in items
        }
        for future in as_completed(futures):
            future.result()
            if not threads:
                advance(futures[future].count)  # type: ignore[attr-defined]
        return [future.result() for future in futures]
    except BrokenExecutor:
        raise Error("a worker process died, perhaps for lack of memory: run the command again to resume") from None
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
