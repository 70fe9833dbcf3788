"""How many cores there are to use, and a thread pool that stops promptly."""

import math
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from fdsl_gen.options import Option

T = TypeVar("T")
R = TypeVar("R")

WORKERS = Option("workers", int, None, "Cores to use.  [default: all that this process may use]", 1, 1024)


def worker_count(wanted: int | None = None) -> int:
    """`wanted`, checked; or else the cores that the affinity mask (Slurm) and the CPU quota (containers) allow."""
    if wanted is not None:
        return WORKERS.checked(wanted)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return min(cores, math.ceil(int(quota) / int(period)))
    except (OSError, ValueError):  # no quota
        return cores


def thread_map(function: Callable[[T], R], items: Iterable[T], workers: int | None = None) -> Iterator[R]:
    """Results in order. After a failure or Ctrl-C, items that haven't started never do."""
    pool = ThreadPoolExecutor(worker_count(workers))
    try:
        yield from pool.map(function, items)
    finally:
        pool.shutdown(cancel_futures=True)
