"""One HDF5 shard: writing it, sealing it, and telling whether it is sound."""

import json
import math
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import numpy as np
import xxhash

from fdsl_gen.batches import Batches
from fdsl_gen.dataset import Dataset
from fdsl_gen.errors import Error, UsageError
from fdsl_gen.store import chunks
from fdsl_gen.store.manifest import FORMAT_VERSION, Shard
from fdsl_gen.subset import Subset

SEAL_BYTES = 16  # a shard ends in the XXH3-128 of all before, so it can be checked without a manifest
LAYERS = (("images", "chunks"), ("masks", "mask_chunks"))  # each array of pixels, and the table of its chunks
STANDARD = ("labels", *LAYERS[0], *LAYERS[1])  # every other array is provenance
_MANY_BYTES = 1 << 30
_READ_BYTES, _WRITE_BYTES = 1 << 19, 1 << 20


class BadShard(Error):
    """A shard is missing or damaged."""

    def __init__(self, path: Path, problem: str) -> None:
        super().__init__(path, problem)
        self.path, self.problem = path, problem

    def __str__(self) -> str:
        return f"{self.path} {self.problem}: run the build command again to repair it"


class Digests:
    """Hashes a shard's content as its blocks go by: the pixels and then the labels, and apart from them the masks."""

    def __init__(self, masks: bool) -> None:
        self._hashes = {name: xxhash.xxh3_128() for name in (("digest", "mask_digest") if masks else ("digest",))}

    def update(self, layers: list[np.ndarray]) -> None:
        for hashed, layer in zip(self._hashes.values(), layers, strict=True):
            hashed.update(layer.data)

    def finish(self, labels: np.ndarray) -> dict[str, str]:
        self._hashes["digest"].update(labels.astype("<i4").data)
        return {name: hashed.hexdigest() for name, hashed in self._hashes.items()}


def write(path: Path, data: Dataset, entry: Shard, advance: Callable[[int], None], processes: int = 1) -> Shard:
    """Write the entry's rows of `data`, calling `advance` with each number of images done."""
    import h5py

    rows = np.arange(entry.start, entry.start + entry.count)
    per_chunk = min(chunks.images_per_chunk(math.prod(data.shape)), len(rows))
    labels = data.labels(rows).astype("<i4")
    if not 0 <= labels.min() <= labels.max() < len(data.classes):
        raise UsageError(f"labels must be from 0 to {len(data.classes) - 1:,}: give the dataset a class for each label")
    hashes, many = Digests(data.has_masks), len(data) * math.prod(data.shape) >= _MANY_BYTES
    with _Sink(path, "x+") as sink, h5py.File(sink, "w", libver=("v110", "v110")) as file:
        layout = {"compression": "gzip", "compression_opts": 1, "track_times": False}
        stores = {
            table: file.create_dataset(name, (len(rows), *shape), "u1", chunks=(per_chunk, *shape), **layout).id
            for (name, table), shape in zip(LAYERS, data.layers(data.has_masks), strict=False)
        }
        encoders = [chunks.Encoder(per_chunk, many) for _ in stores]
        for block, *layers in _blocks(data, rows, per_chunk, processes):
            hashes.update(layers)
            for store, encoder, pixels in zip(stores.values(), encoders, layers, strict=True):
                first, corner = block[0] - entry.start, (0,) * (pixels.ndim - 1)
                for i, chunk in enumerate(encoder.encode(pixels)):
                    store.write_direct_chunk((first + i * per_chunk, *corner), chunk)
            sink.drain()
            advance(len(block))
        digests = hashes.finish(labels)
        tables = {table: _chunk_places(store) for table, store in stores.items()}
        for name, array in ({"labels": labels} | tables | data.provenance(rows)).items():
            file.create_dataset(name, data=array, chunks=array.shape, shuffle=True, **layout)
        file.attrs.update(format_version=FORMAT_VERSION, start=entry.start)
        for name, text in ({"recipe": json.dumps(data.recipe), "split": entry.split} | digests).items():
            file.attrs[name] = np.bytes_(text)  # fixed-length text lies in the header, which has a checksum
    with path.open("r+b") as raw:
        checksum = _hash(raw, path.stat().st_size)
        raw.write(seal := checksum.digest())
        checksum.update(seal)
        return msgspec.structs.replace(entry, bytes=raw.tell(), checksum=checksum.hexdigest(), **digests)


def _blocks(data: Dataset, rows: np.ndarray, per_chunk: int, processes: int) -> Iterator[tuple[np.ndarray, ...]]:
    """`data.blocks`, drawn by this thread or by several processes."""
    if processes == 1:
        yield from data.blocks(rows, per_chunk, data.has_masks)
        return
    step = per_chunk * processes * 4
    batches = Batches(Subset(data, rows), step, shuffle=False, workers=processes, masks=data.has_masks)
    for i, (images, _, *masks) in enumerate(batches):
        yield rows[i * step : (i + 1) * step], images, *masks


def _chunk_places(store: Any) -> np.ndarray:
    places: list[tuple[int, int]] = []
    store.chunk_iter(lambda chunk: places.append((chunk.byte_offset, chunk.size)))
    return np.array(places, "<u4")


@contextmanager
def opened(path: Path, raw: BinaryIO | None = None) -> Iterator[Any]:
    """The shard in h5py, with no file lock. Whatever HDF5 finds wrong with it becomes a `BadShard`."""
    import h5py

    try:
        with h5py.File(raw, "r") if raw else h5py.File(path, "r", locking=False) as file:
            yield file
    except FileNotFoundError:
        raise BadShard(path, "is missing") from None
    except (OSError, KeyError, ValueError, RuntimeError, OverflowError) as error:
        if isinstance(error, PermissionError):
            raise
        raise BadShard(path, "is damaged") from error


def digests_of(file: Any) -> dict[str, str]:
    """The digests that an open shard carries."""
    return {name: file.attrs[name].decode() for name in ("digest", "mask_digest") if name in file.attrs}


def recipe_of(path: Path) -> dict[str, Any] | None:
    """The recipe that a shard carries, or None for a damaged shard or any other file."""
    with suppress(BadShard), opened(path) as file:
        return json.loads(file.attrs["recipe"])
    return None


def examine(path: Path, entry: Shard, recipe: dict[str, Any]) -> Shard:
    """Read the whole file, and return its entry if it is sealed and holds these rows of this recipe."""
    try:
        with path.open("rb") as raw:
            size = os.fstat(raw.fileno()).st_size
            checksum = _hash(raw, size - SEAL_BYTES)
            if (seal := raw.read()) != checksum.digest():
                raise BadShard(path, "is damaged")
            checksum.update(seal)
            if checksum.hexdigest() == entry.checksum:
                return entry
            with opened(path, raw) as file:
                held = json.loads(file.attrs["recipe"]), file.attrs["split"].decode(), file.attrs["start"]
                if (*held, len(file["labels"])) != (recipe, entry.split, entry.start, entry.count):
                    raise BadShard(path, "belongs elsewhere")
                digests = digests_of(file)
    except FileNotFoundError:
        raise BadShard(path, "is missing") from None
    return msgspec.structs.replace(entry, bytes=size, checksum=checksum.hexdigest(), **digests)


def _hash(raw: Any, size: int) -> "xxhash.xxh3_128":
    checksum, buffer = xxhash.xxh3_128(), memoryview(bytearray(_READ_BYTES))
    for start in range(0, size, _READ_BYTES):
        checksum.update(buffer[: raw.readinto(buffer[: size - start])])
    return checksum


class _Sink:
    """The file that HDF5 writes to. HDF5 can't close a file after a failed write, so failures are kept from it."""

    def __init__(self, path: Path, mode: str) -> None:
        self._raw = path.open(mode + "b", buffering=_WRITE_BYTES)
        self._failure: OSError | None = None
        self.read, self.tell = self._raw.read, self._raw.tell
        self._seek, self.write, self.truncate, self.flush = map(self._guarded, ("seek", "write", "truncate", "flush"))

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> None:
        """HDF5 seeks before every write, and a seek empties the buffer even if it goes nowhere."""
        if (offset, whence) != (self.tell(), os.SEEK_SET):
            self._seek(offset, whence)

    def _guarded(self, name: str) -> Callable[..., None]:
        method = getattr(self._raw, name)

        def call(*args: Any) -> None:
            try:
                method(*args)
            except OSError as error:
                self._failure = error

        return call

    def drain(self) -> None:
        """Raise the failure that HDF5 wasn't told of."""
        if self._failure:
            raise self._failure

    def __enter__(self) -> "_Sink":
        return self

    def __exit__(self, *exception: object) -> None:
        self._raw.close()
        self.drain()
