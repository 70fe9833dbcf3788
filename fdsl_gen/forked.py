"""Worker processes, for a user's `draw`, which holds the GIL."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any

_inherited: Any = None  # in a worker, its job


def worth_forking(workers: int) -> bool:
    """Whether there is work for several processes, and this one may start them: a DataLoader's worker may not."""
    return workers > 1 and not multiprocessing.current_process().daemon


def forked_pool(job: object, workers: int) -> Executor:
    """A pool whose workers inherit `job`. Submit `with_job` to it.

    Fork, because a user's formula may live in a notebook or an unguarded script, where spawn can't find it.
    """
    from concurrent.futures import ProcessPoolExecutor

    return ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _start_worker, (job,))


def with_job[R](task: Callable[..., R], *arguments: Any) -> R:
    return task(_inherited, *arguments)


def _start_worker(job: object) -> None:
    global _inherited
    _inherited = job
    gc.freeze()  # freeing one of the parent's GPU tensors here would crash
    if torch := sys.modules.get("torch"):  # the threads of its pool weren't forked, and it would wait for them
        torch.set_num_threads(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_die_with_parent, daemon=True).start()


def _die_with_parent() -> None:
    multiprocessing.parent_process().join()  # type: ignore[union-attr]
    os._exit(1)
