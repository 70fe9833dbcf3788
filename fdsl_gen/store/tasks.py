"""The two things that a worker does to a shard, whether it is a thread, a process or a Dask worker."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fdsl_gen.dataset import Dataset
from fdsl_gen.errors import Error
from fdsl_gen.store import shard
from fdsl_gen.store.files import staged
from fdsl_gen.store.folder import check_owner
from fdsl_gen.store.manifest import Shard
from fdsl_gen.store.reader import ShardReader
from fdsl_gen.store.workers import Work


@dataclass(frozen=True)
class Job(Work):
    folder: Path
    splits: dict[str, Dataset]
    recipe: dict[str, Any]
    samples: int  # images that are rendered again from each shard found on disk
    processes: int = 1  # that share the drawing of each shard


Task = Callable[[Job, Shard], Shard | None]


def reuse(job: Job, entry: Shard) -> Shard | None:
    """The entry of a shard that is already there and sound, or else None."""
    data = job.splits[entry.split]
    with job.core:
        try:
            found = shard.examine(job.folder / entry.file, entry, job.recipe)
        except shard.BadShard:
            found = None
        if found:
            _compare(ShardReader(job.folder, found, data.layers(data.has_masks)), data, job.samples)
    job.advance(entry.count)
    return found


def _compare(reader: ShardReader, data: Dataset, samples: int) -> None:
    """Render some of a shard's rows again, and refuse to go on if they come out otherwise."""
    entry = reader.entry
    rows = np.unique(np.linspace(entry.start, entry.start + entry.count - 1, samples, dtype=int))
    for block, *layers in data.blocks(rows, masks=data.has_masks):
        for layer, fresh in enumerate(layers):
            found = (reader.chunk(row, layer) for row in block.tolist())
            stored = [pixels[row - first] for row, (first, pixels) in zip(block, found, strict=True)]
            if not np.array_equal(stored, fresh):
                raise Error(
                    f"{reader.path} holds other pixels than the formula gives now, so the formula has changed "
                    "or isn't repeatable: choose another folder, or overwrite this one"
                )


def make(job: Job, entry: Shard) -> Shard | None:
    """Write a shard."""
    path = job.folder / entry.file
    try:
        with staged(path, lambda: check_owner(job.folder, job.recipe)) as temporary, job.core:
            return shard.write(temporary, job.splits[entry.split], entry, job.advance, job.processes)
    except FileNotFoundError:  # a build that finished first, or took the folder over, removed the temporary file
        check_owner(job.folder, job.recipe)
        if not path.exists():
            raise
        return shard.examine(path, entry, job.recipe)
