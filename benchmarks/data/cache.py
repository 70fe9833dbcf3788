"""A bounded cache on disk, which processes share. An entry appears whole or not at all, and never changes.

A process holds a shared lock on each entry that it uses or writes. Only entries that nobody holds are evicted, so the
bound is true of the disk, and what a killed process left is evicted like the rest.
"""

import contextlib
import fcntl
import math
import mmap
import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from fdsl_gen import UsageError
from sketch_builder.download import cache_folder

DEFAULT_GIGABYTES = 50
MOST_MAPPED_BYTES = 1 << 30  # a larger entry is read row by row, and so takes none of the process's memory

Write = Callable[[int, np.ndarray], None]  # takes the first row's number, and rows
Fill = Callable[[int, Write], None]  # takes the number of rows that there is room for


class Entry:
    """The first `len(entry)` rows of a table, in an open file."""

    def __init__(self, descriptor: int, row_bytes: int) -> None:
        weakref.finalize(self, os.close, descriptor)
        self._descriptor, self._row_bytes, self._map = descriptor, row_bytes, None
        self._count = os.fstat(descriptor).st_size // row_bytes

    def __len__(self) -> int:
        return self._count

    def write(self, start: int, rows: np.ndarray) -> None:
        left, offset = rows.reshape(-1).view(np.uint8).data, start * self._row_bytes
        while left:
            written = os.pwrite(self._descriptor, left, offset)
            left, offset = left[written:], offset + written

    def read(self, rows: np.ndarray, out: np.ndarray) -> None:
        flat = out.reshape(-1).view(np.uint8).reshape(len(rows), self._row_bytes)
        if self._count * self._row_bytes > MOST_MAPPED_BYTES:
            for row, target in zip(rows.tolist(), flat, strict=True):
                os.preadv(self._descriptor, [target.data], row * self._row_bytes)
        elif len(rows):
            self._map = self._map or mmap.mmap(self._descriptor, 0, access=mmap.ACCESS_READ)  # type: ignore[assignment]
            np.ndarray((self._count, self._row_bytes), np.uint8, self._map).take(rows, 0, flat, "clip")


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """One process at a time. A process that dies lets go."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def entry(key: str, count: int, row_bytes: int, fill: Fill) -> Entry:
    """The table with this key. If it isn't there, one process fills as many rows as fit, while the others wait."""
    folder, limit = cache_folder() / "images", _limit()
    if limit:
        # Under another limit, more rows of a table that doesn't fit may be kept.
        name = key if count * row_bytes <= limit // 2 else f"{key}-{limit}"
        with contextlib.suppress(OSError), locked(folder / "locks" / key[:2]):
            return _found(folder / name, row_bytes) or _made(folder / name, count, row_bytes, fill, limit)
    # With no cache to write to, a file with no name serves this process alone.
    with tempfile.TemporaryFile() as file:
        room = min(MOST_MAPPED_BYTES, shutil.disk_usage(tempfile.gettempdir()).free // 2)
        file.truncate(min(count, room // row_bytes) * row_bytes)
        private = Entry(os.dup(file.fileno()), row_bytes)
    fill(len(private), private.write)
    return private


def _limit() -> int:
    text = os.environ.get("BENCH_CACHE_GB") or DEFAULT_GIGABYTES
    with contextlib.suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return int(float(text) * 1e9)
    raise UsageError(f"BENCH_CACHE_GB is {text!r}: set it to a number of gigabytes, or to 0 for no cache")


def _held(path: Path, flags: int) -> int:
    descriptor = os.open(path, flags, 0o600)
    fcntl.flock(descriptor, fcntl.LOCK_SH)
    return descriptor


def _found(path: Path, row_bytes: int) -> Entry | None:
    with locked(path.parent / "locks" / "room"):
        if not path.exists():
            return None
        path.touch()
        return Entry(_held(path, os.O_RDONLY), row_bytes)


def _made(path: Path, count: int, row_bytes: int, fill: Fill, limit: int) -> Entry:
    partial = path.with_suffix(".part")
    try:
        with locked(path.parent / "locks" / "room"):
            partial.unlink(missing_ok=True)
            rows = min(count, _make_room(path.parent, count * row_bytes, limit) // row_bytes)
            descriptor = _held(partial, os.O_RDWR | os.O_CREAT)
            os.ftruncate(descriptor, rows * row_bytes)  # this claims the room
        made = Entry(descriptor, row_bytes)
        fill(rows, made.write)
        os.fsync(descriptor)
        with locked(path.parent / "locks" / "room"):
            partial.replace(path)
        return made
    finally:
        partial.unlink(missing_ok=True)


def _make_room(folder: Path, wanted: int, limit: int) -> int:
    """Evict the entries that were used longest ago, and return how many of the wanted bytes may be written."""
    entries = sorted(((path.stat(), path) for path in folder.iterdir() if path.is_file()), key=lambda e: e[0].st_mtime)
    used = sum(status.st_size for status, _ in entries)
    limit = min(limit, (shutil.disk_usage(folder).free + used) // 2)  # never more than half of what the disk can spare
    wanted = min(wanted, limit * 4 // 5)  # a huge training split leaves room for its test split
    for status, path in entries:
        if used + wanted > limit or path.suffix == ".part":
            with path.open("r+b") as file, contextlib.suppress(BlockingIOError):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                path.unlink()
                used -= status.st_size
    return max(min(wanted, limit - used), 0)
