"""Reads a stored split. HDF5 is asked once for where a shard's chunks lie; after that a read is pread and inflate."""

import collections
import functools
import math
import os
import resource
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from fdsl_gen.dataset import PER_CATEGORY, Dataset, joined_columns
from fdsl_gen.errors import Error, UsageError
from fdsl_gen.store import chunks, shard
from fdsl_gen.store.manifest import Manifest, Shard, read_complete
from fdsl_gen.store.shard import BadShard

MOST_CACHED_BYTES = 512 << 20  # a split of small images up to this size stays in memory once read
_MOST_OPEN = min(resource.getrlimit(resource.RLIMIT_NOFILE)[0] % 2**63 // 4, 1024)
_open_files: collections.OrderedDict[int, "_OpenFile"] = collections.OrderedDict()  # by their readers' ids


def load(
    path: str | os.PathLike[str], split: str = "train", transform: Callable[..., Any] | None = None, masks: bool = False
) -> "Stored":
    """One split of a complete dataset that `fdsl-gen`, `sketch-build` or `write` made.

    With `masks`, an item is (image, label, mask), and `transform` takes an image and its mask and returns both.
    """
    folder = Path(path).expanduser()
    manifest = read_complete(folder)
    if split not in manifest.splits:
        raise Error(f"{folder} has no split {split!r}, only {', '.join(manifest.splits)}")
    present = {file.name for file in folder.iterdir()}
    for entry in manifest.splits[split]:
        if entry.file not in present:
            raise BadShard(folder / entry.file, "is missing")
    if masks and not manifest.masks:
        raise UsageError(f"{folder} has no masks: build it with --masks, if its family has them")
    return Stored(folder.absolute(), manifest, split, transform, masks)


class ShardReader:
    """One shard's labels and chunk tables, which stay in memory while its file comes and goes.

    Layer 0 is the images, and layer 1 the masks.
    """

    def __init__(self, folder: Path, entry: Shard, shapes: list[tuple[int, ...]]) -> None:
        self.path, self.entry, self._shapes = folder / entry.file, entry, shapes
        self._stamp: tuple[int, ...] = ()

    def __del__(self, forget: Callable[[int, None], object] = _open_files.pop) -> None:
        forget(id(self), None)

    def _open(self) -> "_OpenFile":
        """The shard's file. Past the limit, the one that has been open longest makes way."""
        if (file := _open_files.get(id(self))) is None:
            file = _OpenFile(self.path)
            self._index(file.descriptor)
            _open_files[id(self)] = file
            if len(_open_files) > _MOST_OPEN:
                _open_files.popitem(last=False)
        return file

    def _index(self, descriptor: int) -> None:
        """Read the tables, unless they came from this very file."""
        status = os.fstat(descriptor)
        if (stamp := (status.st_ino, status.st_size, status.st_mtime_ns)) == self._stamp:
            return
        with open(descriptor, "rb", closefd=False) as raw, shard.opened(self.path, raw) as file:
            if shard.digests_of(file) != self.entry.digests:
                raise BadShard(self.path, "is not the one that the manifest lists")
            self._labels, self.per_chunk = file["labels"][:], file["images"].chunks[0]
            self._places = [file[table][:] for _, table in shard.LAYERS[: len(self._shapes)]]
        self._stamp = stamp

    def labels(self) -> np.ndarray:
        if not self._stamp:
            self._open()
        return self._labels

    def chunk(self, row: int, layer: int) -> tuple[int, np.ndarray]:
        """The first row and the pixels of the chunk that holds `row`. Rows count from the start of the split."""
        file, shape = self._open(), self._shapes[layer]
        number = (row - self.entry.start) // self.per_chunk
        offset, size = self._places[layer][number].tolist()
        try:
            pixels = chunks.decode(os.pread(file.descriptor, size, offset), self.per_chunk * math.prod(shape))
        except (ValueError, OSError) as error:
            raise BadShard(self.path, f"is damaged at image {row:,}") from error
        first = number * self.per_chunk
        return self.entry.start + first, pixels.reshape(-1, *shape)[: self.entry.count - first]


class _OpenFile:
    """Closes when its last user lets go, so one thread can't close it under another. pread is safe across fork."""

    descriptor = -1

    def __init__(self, path: Path) -> None:
        try:
            self.descriptor = os.open(path, os.O_RDONLY)
        except FileNotFoundError:
            raise BadShard(path, "is missing") from None

    def __del__(self, close: Callable[[int], None] = os.close) -> None:
        if self.descriptor >= 0:
            close(self.descriptor)


class Stored(Dataset):
    """One split of a dataset on disk."""

    def __init__(
        self,
        folder: Path,
        manifest: Manifest,
        split: str,
        transform: Callable[..., Any] | None = None,
        masks: bool = False,
    ) -> None:
        self.folder, self.manifest, self.split, self.transform = folder, manifest, split, transform
        self.credit, self.has_masks, self.masked_items = manifest.credit, manifest.masks, masks
        self.folders = (folder,)
        entries, shapes = manifest.splits[split], self.layers(manifest.masks)
        self._shards = [ShardReader(folder, entry, shapes) for entry in entries]
        self._ends = np.array([entry.start + entry.count for entry in entries], np.int64)
        self._length = sum(entry.count for entry in entries)
        image_bytes = math.prod(manifest.shape)
        self.in_memory = chunks.images_per_chunk(image_bytes) > 1 and len(self) * image_bytes <= MOST_CACHED_BYTES
        cached = len(self) if self.in_memory else 0
        self._cache = [np.empty((cached, *shape), np.uint8) for shape in shapes]
        self._absent = [np.ones(cached, bool) for _ in shapes]

    def __reduce__(self) -> tuple[Any, ...]:
        return Stored, (self.folder, self.manifest, self.split, self.transform, self.masked_items)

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
        return {
            name: Stored(self.folder, self.manifest, name, masks=self.masked_items) for name in self.manifest.splits
        }

    def provenance(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """The stored arrays that have one value for each image."""
        rows = self._rows(rows)
        owners, pieces = self._owners(rows), []
        for number in np.unique(owners):
            reader, places = self._shards[number], np.flatnonzero(owners == number)
            with shard.opened(reader.path) as file:
                names = file.keys() - {*shard.STANDARD, *PER_CATEGORY}
                pieces.append((places, {name: file[name][:][rows[places] - reader.entry.start] for name in names}))
        return joined_columns(pieces, len(rows))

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

    def _read(self, rows: np.ndarray, out: np.ndarray, layer: int = 0) -> None:
        if self.in_memory:
            self._remember(rows[self._absent[layer][rows]], layer)
            self._cache[layer].take(rows, 0, out, "clip")
            return
        first, pixels = 0, out[:0]
        for i, (row, owner) in enumerate(zip(rows.tolist(), self._owners(rows).tolist(), strict=True)):
            if not first <= row < first + len(pixels):
                first, pixels = self._shards[owner].chunk(row, layer)
            out[i] = pixels[row - first]

    def _read_masked(self, rows: np.ndarray, out: np.ndarray, masks: np.ndarray) -> None:
        self._read(rows, out)
        self._read(rows, masks, layer=1)

    def _remember(self, rows: np.ndarray, layer: int) -> None:
        cache, absent = self._cache[layer], self._absent[layer]
        for row in rows.tolist():
            if absent[row]:
                first, pixels = self._shards[self._ends.searchsorted(row, "right")].chunk(row, layer)
                cache[first : first + len(pixels)] = pixels
                absent[first : first + len(pixels)] = False
