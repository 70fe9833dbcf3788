"""Reads many stroke files. An SVG document is walked in Python, which holds the GIL, so it goes to other processes."""

from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor
from pathlib import Path

from fdsl_gen import Error
from fdsl_gen.cores import worker_count
from fdsl_gen.forked import forked_pool, worth_forking
from sketch_builder.drawings import Drawings
from sketch_builder.formats import read, suffix_of

_PER_TASK = 16  # files; fewer than this would take less time than a process takes to start


def read_each(paths: Sequence[Path], workers: int | None = None) -> Iterator[Drawings | Error]:
    """Each file's drawings, or what is wrong with it, in order."""
    svgs = [path for path in paths if suffix_of(path) == ".svg"]
    parsed = _in_processes(svgs, min(worker_count(workers), len(svgs) // _PER_TASK))
    for path in paths:
        yield next(parsed) if suffix_of(path) == ".svg" else _attempt(path)


def _in_processes(paths: list[Path], workers: int) -> Iterator[Drawings | Error]:
    if not worth_forking(workers):
        yield from map(_attempt, paths)
        return
    yield _attempt(paths[0])  # loads the kernels once, not in every worker
    pool = forked_pool(None, workers)
    try:
        yield from pool.map(_attempt, paths[1:], chunksize=_PER_TASK)
    except BrokenExecutor:
        raise Error("a process that reads SVG files died, perhaps for lack of memory: try fewer workers") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _attempt(path: Path) -> Drawings | Error:
    try:
        return read(path)
    except Error as error:
        return error
