"""What is in each file, before any is resized: a hash of its bytes, its size, and the range of deep pixels."""

import contextlib
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec
import numpy as np
import xxhash

from benchmarks.data import cache
from benchmarks.data.decoding import Reading, Scale, Unreadable, extremes, is_deep, opened
from fdsl_gen.cores import thread_map, worker_count
from fdsl_gen.progress import progress_bar

FACTS = np.dtype([("hash", "u8"), ("width", "u4"), ("height", "u4"), ("deep", "S1"), ("low", "f8"), ("high", "f8")])
SETTLED_NS = 2 * 10**9  # the coarsest clock of a file system: a file younger than this can change under one stamp


def content_of(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123  (a Path costs as much as reading a small file)
            return file.readall()
    except OSError as error:
        raise Unreadable(error.strerror) from None


def in_blocks(work: Callable[[range], None], count: int, doing: str) -> None:
    """Run `work` over range(count) on every core. A bar appears if that takes long."""
    step = min(max(count // (8 * worker_count()), 1), 64)
    blocks = [range(start, min(start + step, count)) for start in range(0, count, step)]
    with progress_bar(count, "image", desc=doing, delay=3, leave=False) as bar:
        for block, _ in zip(blocks, thread_map(work, blocks), strict=True):
            bar.update(len(block))


def survey(paths: Sequence[str]) -> np.ndarray:
    """The FACTS of each file. They are remembered until any file's stamps change."""
    facts = np.zeros(len(paths), FACTS)
    missed = []

    def look(rows: range) -> None:
        for row in rows:
            try:
                content = content_of(paths[row])
                facts["hash"][row] = hashed = xxhash.xxh3_64_intdigest(content)
                facts[row] = hashed, *_header(content)
            except Unreadable:  # it is named later, with those that fail further in
                missed.append(row)

    def fill(room: int, write: cache.Write) -> None:
        in_blocks(look, len(paths), "reading")
        if missed or room < len(paths):
            raise _NotKept
        write(0, facts)

    if (key := _stamps(paths)) is None:
        in_blocks(look, len(paths), "reading")
        return facts
    with contextlib.suppress(_NotKept):
        cache.entry(key, len(paths), FACTS.itemsize, fill).read(np.arange(len(paths)), facts)
    return facts


class _NotKept(Exception):
    """The survey is done, but is not one to remember."""


def _header(content: bytes) -> tuple[int, int, str, float, float]:
    with opened(content) as image:
        deep, (low, high) = (image.mode[0], extremes(image)) if is_deep(image) else ("", (0, 0))
        return *image.size, deep, low, high


def _stamps(paths: Sequence[str]) -> str | None:
    """A key that any write to a file changes, even one that restores its date. None if the stamps can't be trusted."""
    key, newest = xxhash.xxh3_128(f"{FACTS}{Path.cwd() if paths and paths[0][0] != '/' else ''}".encode()), 0
    try:
        for path, status in zip(paths, map(os.stat, paths), strict=True):
            key.update(f"{path!a} {status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}".encode())
            newest = max(newest, status.st_ctime_ns)
    except OSError:
        return None
    return key.hexdigest() if time.time_ns() - newest > SETTLED_NS else None


def settled(reading: Reading, facts: np.ndarray, size: int) -> Reading:
    """`reading`, with what it leaves open decided by these files."""

    def scale(kind: bytes) -> Scale | None:
        deep = facts[facts["deep"] == kind]
        return Scale.holding(deep["low"], deep["high"], kind == b"F") if len(deep) else None

    sides = np.union1d(facts["width"], facts["height"]).tolist()
    small = sides[0] if len(sides) == 1 and 0 < sides[0] < size and not reading.sketches else None
    return msgspec.structs.replace(
        reading,
        side=reading.side or small,
        integers=reading.integers or scale(b"I"),
        floats=reading.floats or scale(b"F"),
    )
