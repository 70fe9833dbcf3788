"""Checks a stored dataset against its manifest."""

import os
from pathlib import Path

import numpy as np

from fdsl_gen.cores import thread_map
from fdsl_gen.progress import progress_bar
from fdsl_gen.store import manifest as manifests
from fdsl_gen.store import shard
from fdsl_gen.store.reader import Stored


def verify(
    path: str | os.PathLike[str], *, pixels: bool = False, workers: int | None = None, progress: bool = False
) -> list[str]:
    """One line for each problem; none if the dataset is whole.

    Every byte of every shard is hashed. With `pixels`, images and masks are also inflated and checked.
    """
    folder = Path(path).expanduser()
    manifest = manifests.read(folder)

    def problem(entry: manifests.Shard) -> str:
        try:
            found = shard.examine(folder / entry.file, entry, manifest.recipe)
            if manifest.complete and (found != entry or (pixels and not _holds(folder, manifest, entry))):
                return f"{entry.file} is not the one that the manifest lists"
        except shard.BadShard as error:
            return f"{entry.file} {error.problem}"
        finally:
            bar.update()
        return ""

    with progress_bar(len(manifest.shards), "shard", progress) as bar:
        problems = list(filter(None, thread_map(problem, manifest.shards, workers)))
    return problems if manifest.complete else [*problems, "the build is incomplete"]


def _holds(folder: Path, manifest: manifests.Manifest, entry: manifests.Shard) -> bool:
    """Whether a shard's content has the digests of its entry."""
    data, rows = Stored(folder, manifest, entry.split), np.arange(entry.start, entry.start + entry.count)
    data.in_memory = False  # one shard is read, once
    hashes = shard.Digests(manifest.masks)
    for _, *layers in data.blocks(rows, masks=manifest.masks):
        hashes.update(layers)
    return hashes.finish(data.labels(rows)) == entry.digests
