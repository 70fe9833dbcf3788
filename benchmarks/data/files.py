"""Datasets of image files."""

import math
import tempfile
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import PIL
import xxhash

from benchmarks.data import cache
from benchmarks.data.basic import Labelled, digest
from benchmarks.data.decoding import Reading, Unreadable, decode
from benchmarks.data.layout import ONE_CLASS, Layout, Split, describe, understand
from benchmarks.data.survey import content_of, in_blocks, settled, survey
from benchmarks.data.tree import image_paths, is_dataset
from fdsl_gen import Dataset, Error
from fdsl_gen.batches import shuffled
from fdsl_gen.store.manifest import fingerprint

__all__ = ["Reading", "checked", "image_folder", "image_paths", "is_dataset", "loose_images"]

REVISION = 2  # raise it when a file gives other pixels than before
MOST_NAMED = 50  # unreadable files in a message; more are listed in a file
AS_GIVEN = Reading()


class BadFiles(Error):
    """Some files give no pixels."""


class Files(Labelled):
    """Image files, or boxes in them, decoded when they are read."""

    def __init__(self, split: Split, classes: list[str], size: int, reading: Reading) -> None:
        super().__init__(split.labels, classes, reading.shape(size), {})
        self.paths, self.boxes, self.size, self.reading = split.paths, split.boxes, size, reading
        self.summary = describe(split, classes)

    @cached_property
    def hashes(self) -> np.ndarray:
        """Of each file's bytes."""
        return survey(self.paths)["hash"]

    @cached_property
    def recipe(self) -> dict[str, Any]:
        files = digest(self.hashes, self.targets, np.array(self.boxes, np.int64))
        return {"count": len(self), "files": files, "reading": msgspec.to_builtins(self.reading), "revision": REVISION}

    def _content(self, row: int) -> bytes:
        return content_of(self.paths[row])

    def _decoded(self, row: int) -> np.ndarray:
        return decode(self._content(row), self.size, self.reading, self.boxes[row] if self.boxes else None)

    def _read(self, rows: np.ndarray, out: np.ndarray) -> None:
        for row, image in zip(rows.tolist(), out, strict=True):
            try:
                image[:] = self._decoded(row)
            except Unreadable as error:
                raise _bad_files({self.paths[row]: str(error)}) from None


class CheckedFiles(Files):
    """Files that have all been decoded once. As many as fit are then read from the cache, keyed by their content."""

    def __init__(self, split: Split, classes: list[str], size: int, reading: Reading, hashes: np.ndarray) -> None:
        super().__init__(split, classes, size, reading)
        self.hashes = hashes
        self.failures: dict[str, str] = {}
        key = fingerprint([self.recipe, self.shape, PIL.__version__])
        try:
            self._kept = cache.entry(key, len(self), math.prod(self.shape), self._decode_all)
        except Unreadable:  # the caller names these together with the other split's
            return

    def _content(self, row: int) -> bytes:
        content = super()._content(row)
        if xxhash.xxh3_64_intdigest(content) != self.hashes[row]:
            raise Error(f"{self.paths[row]} changed during the run: leave the images alone, and run the command again")
        return content

    def _decode_all(self, room: int, write: cache.Write) -> None:
        def work(rows: range) -> None:
            images = np.empty((len(rows), *self.shape), np.uint8)
            for row, image in zip(rows, images, strict=True):
                try:
                    if row < room:
                        image[:] = self._decoded(row)
                    else:  # only to check it, for which the smallest size is the quickest
                        decode(self._content(row), 1, AS_GIVEN)
                except Unreadable as error:
                    self.failures[self.paths[row]] = str(error)
            write(rows.start, images[: max(room - rows.start, 0)])

        in_blocks(work, len(self), "decoding")
        if self.failures:
            raise Unreadable

    def _read(self, rows: np.ndarray, out: np.ndarray) -> None:
        kept = rows < len(self._kept)
        if kept.all():
            self._kept.read(rows, out)
            return
        for i in range(len(rows)):
            read = self._kept.read if kept[i] else super()._read
            read(rows[i : i + 1], out[i : i + 1])


def _bad_files(failures: dict[str, str]) -> BadFiles:
    named = [f"{path} ({failures[path]})" for path in sorted(failures)]
    if len(named) == 1:
        ((path, cause),) = failures.items()
        return BadFiles(f"{path} is not a readable image ({cause}): replace or remove it")
    if len(named) > MOST_NAMED:
        with tempfile.NamedTemporaryFile("wb", prefix="unreadable-", suffix=".txt", delete=False) as file:
            file.write("".join(f"{line}\n" for line in named).encode(errors="surrogateescape"))
        named = [*named[:3], f"and the others that {file.name} lists"]
    return BadFiles(f"{len(failures):,} files are not readable images, so replace or remove them: {', '.join(named)}")


def _refuse_constant(data: Dataset, folder: str) -> None:
    """This stops at the first images that show a picture and differ, which is nearly always at once."""
    first, pictured, differing = data.read([0])[0], False, len(data) == 1
    for rows in np.array_split(shuffled(len(data), 0), 1 + len(data) // 16):
        images = data.read(rows)
        pictured |= bool((images != images[:, :1, :1]).any())
        differing |= bool((images != first).any())
        if pictured and differing:
            return
    cause = "the same picture" if pictured else "one flat colour"
    raise Error(f"the images in {folder} are constant, as each is {cause}: check how they were saved")


def checked(layout: Layout, size: int, reading: Reading) -> tuple[Files, Files | None]:
    """The splits of a layout, once every file has proved readable. The training images alone settle the reading."""
    splits = [layout.train, layout.test] if layout.test else [layout.train]
    facts = [survey(split.paths) for split in splits]
    reading = settled(reading, facts[0], size)
    sets = [
        CheckedFiles(split, layout.classes, size, reading, found["hash"].copy())
        for split, found in zip(splits, facts, strict=True)
    ]
    if failures := {path: cause for data in sets for path, cause in data.failures.items()}:
        raise _bad_files(failures)
    for data, split in zip(sets, splits, strict=True):
        _refuse_constant(data, split.folder)
    if not layout.test:
        return sets[0], None
    train, test = sets
    if copies := np.isin(test.hashes, train.hashes).sum():
        test.summary += f"; copies of training images: {copies:,}"
    return train, test


def image_folder(
    root: Path,
    size: int,
    classes: Sequence[str] | Callable[[list[str]], list[str]] | None = None,
    *,
    reading: Reading = AS_GIVEN,
    adapting: bool = False,
) -> tuple[Files, Files | None]:
    """The training images under `root`, and its test images if it has any.

    `classes` names the only classes to use, or picks them from those found. With `adapting`, a class may have test
    images and no training image.
    """
    choose = classes if classes is None or callable(classes) else lambda found: list(classes)
    return checked(understand(root, choose, adapting), size, reading)


def loose_images(paths: list[str], size: int, reading: Reading) -> Files:
    """These files as one class, in this order. None is opened until it is read."""
    return Files(Split("files", paths, [0] * len(paths), []), [ONE_CLASS], size, reading)
