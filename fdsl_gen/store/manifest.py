"""manifest.json: a dataset's recipe, its shards, and whether it is complete."""

import itertools
import json
import math
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
import xxhash

from fdsl_gen.dataset import Dataset
from fdsl_gen.errors import Error, UsageError

FORMAT_VERSION = 1
NAME = "manifest.json"
SHARD_NAME = r"^[a-z]+-[0-9]{5}\.h5$"

MOST_SHARD_IMAGES = 16_384
MOST_SHARD_BYTES = 1 << 30
MOST_SHARDS = 100_000
_SPREAD, _SMALL_SHARD_BYTES = 64, 16 << 20  # a modest dataset is cut finer, so that many cores can share it


class BadManifest(Error):
    """There is no manifest, or it isn't what this tool wrote."""


class Shard(msgspec.Struct, frozen=True, omit_defaults=True):
    """One file's entry. The fields with defaults are known once it is written."""

    file: Annotated[str, msgspec.Meta(pattern=SHARD_NAME)]
    start: int
    count: int
    bytes: int = 0
    checksum: str = ""
    digest: str = ""
    mask_digest: str = ""

    @property
    def split(self) -> str:
        return self.file.partition("-")[0]

    @property
    def digests(self) -> dict[str, str]:
        return {"digest": self.digest} | ({"mask_digest": self.mask_digest} if self.mask_digest else {})


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    complete: bool = False
    recipe: dict[str, Any]
    shape: tuple[int, int, int]
    masks: bool = False
    credit: str
    classes: list[str]
    splits: dict[str, list[Shard]]

    @property
    def shards(self) -> list[Shard]:
        return list(itertools.chain.from_iterable(self.splits.values()))

    def encode(self) -> bytes:
        fields = msgspec.to_builtins(self)
        if not self.masks:
            del fields["masks"]
        return json.dumps(fields | {"checksum": fingerprint(fields)}, indent=1).encode() + b"\n"


def fingerprint(value: Any) -> str:
    """A hash of JSON values that ignores layout and the order of keys."""
    return xxhash.xxh3_64_hexdigest(json.dumps(value, sort_keys=True, separators=(",", ":")).encode())


def digest(*arrays: Any) -> str:
    """A hash of arrays' bytes."""
    hashed = xxhash.xxh3_64()
    for array in arrays:
        hashed.update(np.ascontiguousarray(array).data)
    return hashed.hexdigest()


def plan(data: Dataset) -> Manifest:
    """The manifest of an unfinished build. Its shard borders depend on the recipe alone."""
    image_bytes = math.prod(data.shape)
    most = min(MOST_SHARD_IMAGES, MOST_SHARD_BYTES // image_bytes)
    splits = {}
    for name, split in data.splits().items():
        rows = len(split)
        count = max(-(-rows // most), min(_SPREAD, rows * image_bytes // _SMALL_SHARD_BYTES, rows))
        if count > MOST_SHARDS:
            raise UsageError(f"this needs {count:,} shards, and the limit is {MOST_SHARDS:,}: ask for fewer images")
        borders = itertools.pairwise(rows * i // max(count, 1) for i in range(count + 1))
        splits[name] = [Shard(f"{name}-{i:05}.h5", start, end - start) for i, (start, end) in enumerate(borders)]
    return Manifest(
        recipe=data.recipe,
        shape=data.shape,
        masks=data.has_masks,
        credit=data.credit,
        classes=data.classes,
        splits=splits,
    )


def read(folder: Path) -> Manifest:
    """A folder's manifest, complete or not."""
    path = folder / NAME
    if not path.is_file():
        cause = "it is a file: name its folder" if folder.is_file() else "no such folder"
        raise BadManifest(f"{folder} is not a dataset: " + (f"it has no {NAME}" if folder.is_dir() else cause))
    try:
        fields = json.loads(path.read_bytes())
        if fields["format_version"] > FORMAT_VERSION:
            raise Error(
                f"{folder} has format version {fields['format_version']}, "
                f"and this release reads up to {FORMAT_VERSION}: upgrade fdsl-toolkit"
            )
        if fields.pop("checksum") == fingerprint(fields):
            return msgspec.convert(fields, Manifest)
    except (ValueError, KeyError, TypeError, msgspec.ValidationError):
        pass
    raise BadManifest(f"{path} is damaged or not from this tool: if it is a dataset's, run its build command again")


def read_complete(folder: Path) -> Manifest:
    manifest = read(folder)
    if not manifest.complete:
        raise Error(f"{folder} is incomplete: run the command that started it again to finish it")
    return manifest


def unfinished(manifest: Manifest) -> Manifest:
    return msgspec.structs.replace(manifest, complete=False)


class _Head(msgspec.Struct):
    recipe: dict[str, Any]


def read_recipe(folder: Path) -> dict[str, Any] | None:
    """The recipe alone, which is quick enough to ask for once a shard. None if there is no manifest to read."""
    try:
        return msgspec.json.decode((folder / NAME).read_bytes(), type=_Head).recipe
    except (FileNotFoundError, msgspec.DecodeError):
        return None
