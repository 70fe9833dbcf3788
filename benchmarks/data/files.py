"""Datasets of image files."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from benchmarks.data.basic import Labelled, digest
from fdsl_gen import Dataset, Error

Box = tuple[int, int, int, int]

_ENDINGS = (".png", ".jpg", ".jpeg", ".bmp", ".webp", ".tif", ".tiff", ".ppm", ".pgm", ".gif")
_MOST_KEPT_BYTES = 1 << 30  # a set up to this size is decoded only once


class Files(Labelled):
    """Files, or boxes in them, as RGB squares. Equal small squares keep their size, for the device to enlarge."""

    def __init__(
        self, name: str, paths: Sequence[str], labels: Any, classes: list[str], size: int, boxes: Sequence[Box] = ()
    ) -> None:
        if not paths:
            raise Error(f"{name} holds no images")
        self.paths, self.boxes = paths, boxes
        sizes = {self._decode(row).size for row in range(0, len(paths), -(-len(paths) // 64))}
        side = min(size, next(iter(sizes))[0]) if len(sizes) == 1 and len(set(*sizes)) == 1 else size
        stamps = [(status.st_size, status.st_mtime_ns) for status in map(os.stat, paths)]
        super().__init__(
            labels,
            classes,
            (side, side, 3),
            {"name": name, "count": len(paths), "files": digest(stamps, labels, np.array(boxes, int))},
        )
        kept = len(paths) if len(paths) * side * side * 3 <= _MOST_KEPT_BYTES else 0
        self._kept, self._known = np.empty((kept, *self.shape), np.uint8), np.zeros(len(paths), bool)

    def _decode(self, row: int, side: int = 0) -> Image.Image:
        try:
            with Image.open(self.paths[row]) as file:
                if side and not self.boxes:
                    file.draft("RGB", (side, side))
                image = file.crop(self.boxes[row]) if self.boxes else ImageOps.exif_transpose(file)
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8)) if image.mode == "I;16" else image
                return image.convert("RGB")
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            raise Error(f"{self.paths[row]} is not a readable image ({error}): replace or remove it") from None

    def _read(self, rows: np.ndarray, out: np.ndarray) -> None:
        known, side = self._known[rows], self.shape[0]
        out[known] = self._kept[rows[known]]
        for i in np.flatnonzero(~known):
            out[i] = self._decode(rows[i], side).resize((side, side), Image.Resampling.BILINEAR)
            if len(self._kept):
                self._kept[rows[i]], self._known[rows[i]] = out[i], True


def subfolders(folder: Path) -> dict[str, Path]:
    return {
        path.name: path
        for path in sorted(folder.iterdir())
        if path.is_dir() and not path.name.startswith((".", "__MACOSX"))
    }


def class_files(folder: Path, classes: list[str], size: int, only: bool = False) -> Files:
    """The images under `folder/<class>/`. A class that isn't in `classes` is an error, or with `only` is left out."""
    paths, labels = [], []
    numbers = {name.casefold(): i for i, name in enumerate(classes)} | {name: i for i, name in enumerate(classes)}
    for name, inside in subfolders(folder).items():
        if (label := numbers.get(name, numbers.get(name.casefold()))) is None:
            if only:
                continue
            raise Error(f"{inside} is a class that the training images lack: give both splits the same classes")
        for parent, children, files in os.walk(inside, followlinks=True):
            children[:] = sorted(child for child in children if not child.startswith("."))
            found = [f"{parent}/{file}" for file in sorted(files) if file.lower().endswith(_ENDINGS) and file[0] != "."]
            paths += found
            labels += [label] * len(found)
    return Files(f"{folder.parent.name}/{folder.name}", paths, labels, classes, size)


def image_folder(root: Path, size: int, classes: list[str] | None = None) -> tuple[Dataset, Dataset | None]:
    """`root/train` with `root/test` or `root/val`; or else `root` as a training set alone."""
    splits = {name.lower(): path for name, path in subfolders(root).items()}
    train = splits.get("train", root)
    test = next(
        (
            splits[name]
            for name in ("test", "val", "valid", "validation")
            if name in splits and subfolders(splits[name])
        ),
        None,
    )
    names, only = classes or list(subfolders(train)), classes is not None
    return class_files(train, names, size, only), class_files(
        test, names, size, only
    ) if test and train != root else None
