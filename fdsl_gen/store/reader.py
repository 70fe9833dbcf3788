"""Reads a stored split. HDF5 is asked once for where a shard's chunks lie; after that a read is pread and inflate."""

import functools
import math
import os
import resource
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from fdsl_gen.dataset import Dataset
from fdsl_gen.errors import Error
from fdsl_gen.store import chunks, shard
from fdsl_gen.store.manifest import Manifest, Shard, read_complete
from fdsl_gen.store.shard import BadShard

MOST_CACHED_BYTES = 512 << 20  # a split of small images up to this size stays in memory once read
_MOST_OPEN = min(resource.getrlimit(resource.RLIMIT_NOFILE)[0] % 2**63 // 4, 1024)


def load(path: str | os.PathLike[str], split: str = "train", transform: Callable[[Any], Any] | None = None) -> "Stored":
    """One split of a complete dataset that `fdsl-gen`, `sketch-build` or `write` made."""
    folder = Path(path).expanduser()
    manifest = read_complete(folder)
    if split not in manifest.splits:
        raise Error(f"{folder} has no split {split!r}, only {', '.join(manifest.splits)}")
    present = {file.name for file in folder.iterdir()}
    for entry in manifest.splits[split]:
        if entry.file not in present:
            raise BadShard(folder / entry.file, "is missing")
    return Stored(folder.absolute(), manifest, split, transform)


class ShardReader:
    """One shard's labels and chunk table, which stay in memory while its file comes and goes."""

    def __init__(self, folder: Path, entry: Shard, shape: tuple[int, int, int]) -> None:
        self.path, self.entry, self._shape = folder / entry.file, entry, shape
        self._stamp: tuple[int, ...] = ()

    def index(self, descriptor: int) -> None:
        """Read the tables, unless they came from this very file."""
        status = os.fstat(descriptor)
        if (stamp := (status.st_ino, status.st_size, status.st_mtime_ns)) == self._stamp:
            return
        with open(descriptor, "rb", closefd=False) as raw, shard.opened(self.path, raw) as file:
            if file.attrs["digest"].decode() != self.entry.digest:
                raise BadShard(self.path, "is not the one that the manifest lists")
            self._labels, self._places, self.per_chunk = file["labels"][:], file["chunks"][:], file["images"].chunks[0]
        self._stamp = stamp

    def labels(self) -> np.ndarray:
        if not self._stamp:
            _open(self)
        return self._labels

    def chunk(self, row: int) -> tuple[int, np.ndarray]:
        """The first row and the images of the chunk that holds `row`. Rows count from the start of the split."""
        file = _open(self)
        number = (row - self.entry.start) // self.per_chunk
        offset, size = self._places[number].tolist()
        try:
            pixels = chunks.decode(os.pread(file.descriptor, size, offset), self.per_chunk * math.prod(self._shape))
        except (ValueError, OSError) as error:
            raise BadShard(self.path, f"is damaged at image {row:,}") from error
        first = number * self.per_chunk
        return self.entry.start + first, pixels.reshape(-1, *self._shape)[: self.entry.count - first]


class _OpenFile:
    """Closes when its last user lets go, so one thread can't close it under another. pread is safe across fork."""

    descriptor = -1

    def __init__(self, reader: ShardReader) -> None:
        try:
            self.descriptor = os.open(reader.path, os.O_RDONLY)
        except FileNotFoundError:
            raise BadShard(reader.path, "is missing") from None
        reader.index(self.descriptor)

    def __del__(self, close: Callable[[int], None] = os.close) -> None:
        if self.descriptor >= 0:
            close(self.descriptor)


_open = functools.lru_cache(_MOST_OPEN)(_OpenFile)


class Stored(Dataset):
    """One split of a dataset on disk."""

    def __init__(
        self, folder: Path, manifest: Manifest, split: str, transform: Callable[[Any], Any] | None = None
    ) -> None:
        self.folder, self.manifest, self.split, self.transform = folder, manifest, split, transform
        self.credit = manifest.credit
        entries = manifest.splits[split]
        self._shards = [ShardReader(folder, entry, manifest.shape) for entry in entries]
        self._ends = np.array([entry.start + entry.count for entry in entries], np.int64)
        self._length = sum(entry.count for entry in entries)
        image_bytes = math.prod(manifest.shape)
        self.in_memory = chunks.images_per_chunk(image_bytes) > 1 and len(self) * image_bytes <= MOST_CACHED_BYTES
        cached = len(self) if self.in_memory else 0
        self._cache, self._absent = np.empty((cached, *self.shape), np.uint8), np.ones(cached, bool)

    def __reduce__(self) -> tuple[Any, ...]:
        return Stored, (self.folder, self.manifest, self.split, self.transform)

    def __repr__(self) -> str:
        return f"load({str(self.folder)!r}, split={self.split!r})"

    def __len__(self) -> int:
        return self._length

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.manifest.shape

    @property
    def classes(self) -> list[str]:
        return self.manifest.classes

    @property
    def recipe(self) -> dict[str, Any]:
        return self.manifest.recipe

    def splits(self) -> dict[str, Dataset]:
        return {name: Stored(self.folder, self.manifest, name) for name in self.manifest.splits}

    def provenance(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """The stored arrays that have one value for each image."""
        rows = self._rows(rows)
        owners, found = self._owners(rows), {}  # type: ignore[var-annotated]
        for number in np.unique(owners):
            reader, mine = self._shards[number], owners == number
            with shard.opened(reader.path) as file:
                for name in file.keys() - {*shard.STANDARD, "categories", "category_parameters"}:
                    column = found.setdefault(name, np.empty(len(rows), file[name].dtype))
                    column[mine] = file[name][:][rows[mine] - reader.entry.start]
        return dict(sorted(found.items()))

    @functools.cached_property
    def targets(self) -> np.ndarray:
        return np.concatenate([np.empty(0, np.int64), *(reader.labels() for reader in self._shards)])

    def _owners(self, rows: np.ndarray) -> np.ndarray:
        return self._ends.searchsorted(rows, "right")

    def _labels(self, rows: np.ndarray) -> np.ndarray:
        if self.in_memory or "targets" in vars(self):
            return self.targets[rows]
        readers = map(self._shards.__getitem__, self._owners(rows).tolist())
        pairs = zip(readers, rows.tolist(), strict=True)
        return np.array([reader.labels()[row - reader.entry.start] for reader, row in pairs], np.int64)

    def _read(self, rows: np.ndarray, out: np.ndarray) -> None:
        if self.in_memory:
            self._remember(rows[self._absent[rows]])
            self._cache.take(rows, 0, out, "clip")
            return
        first, images = 0, out[:0]
        for i, (row, owner) in enumerate(zip(rows.tolist(), self._owners(rows).tolist(), strict=True)):
            if not first <= row < first + len(images):
                first, images = self._shards[owner].chunk(row)
            out[i] = images[row - first]

    def _remember(self, rows: np.ndarray) -> None:
        for row in rows.tolist():
            if self._absent[row]:
                first, images = self._shards[self._ends.searchsorted(row, "right")].chunk(row)
                self._cache[first : first + len(images)] = images
                self._absent[first : first + len(images)] = False
