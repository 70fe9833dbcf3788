"""How many cores there are to use, and a thread pool that stops promptly."""

import math
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fdsl_gen.options import Option

WORKERS = Option("workers", int, None, "Cores to use.  [default: all that this process may use]", 1, 1024)
_MEMBERSHIP, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def worker_count(wanted: int | None = None) -> int:
    """`wanted`, checked; or else the cores that the affinity mask (Slurm) and the CPU quota (containers) allow."""
    if wanted is not None:
        return WORKERS.checked(wanted)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([cores, *_quotas()])


def _quotas() -> Iterator[int]:
    """The CPU quota, in cores, of this process's control group and of each group around it that has one."""
    for line in _read(_MEMBERSHIP).splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        # Version 2 has one tree, and names no controller. A container may see its own group as the tree's root.
        files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        for tree in (_GROUPS / controllers, _GROUPS / "cpu"):
            for group in (Path(path), *Path(path).parents):
                match " ".join(_read(tree / group.relative_to("/") / name) for name in files).split():
                    case [quota, period] if quota.isdecimal():
                        yield math.ceil(int(quota) / int(period))


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""


def thread_map[T, R](function: Callable[[T], R], items: Iterable[T], workers: int | None = None) -> Iterator[R]:
    """Results in order. After a failure or Ctrl-C, items that haven't started never do."""
    pool = ThreadPoolExecutor(worker_count(workers))
    try:
        yield from pool.map(function, items)
    finally:
        pool.shutdown(cancel_futures=True)
