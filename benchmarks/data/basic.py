"""Datasets whose labels are at hand."""

from typing import Any

import numpy as np
import xxhash

from fdsl_gen import Dataset


class Labelled(Dataset):
    """A lone split with its labels at hand."""

    split = "train"

    def __init__(self, labels: Any, classes: list[str], shape: Any, recipe: dict[str, Any]) -> None:
        self.targets, self._classes, self._shape, self._recipe = np.asarray(labels, np.int64), classes, shape, recipe

    def __len__(self) -> int:
        return len(self.targets)

    @property
    def shape(self) -> tuple[int, int, int]:
        return self._shape

    @property
    def classes(self) -> list[str]:
        return self._classes

    @property
    def recipe(self) -> dict[str, Any]:
        return self._recipe

    def splits(self) -> dict[str, Dataset]:
        return {self.split: self}

    def provenance(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        return {}

    def _labels(self, rows: np.ndarray) -> np.ndarray:
        return self.targets[rows]


class Arrays(Labelled):
    in_memory = True

    def __init__(self, name: str, images: np.ndarray, labels: Any, classes: list[str]) -> None:
        self.images = np.ascontiguousarray(images)
        super().__init__(labels, classes, images.shape[1:], {"name": name, "pixels": digest(self.images, labels)})

    def _read(self, rows: np.ndarray, out: np.ndarray) -> None:
        self.images.take(rows, 0, out, "clip")


def digest(*arrays: Any) -> str:
    hashed = xxhash.xxh3_64()
    for array in arrays:
        hashed.update(np.ascontiguousarray(array).data)
    return hashed.hexdigest()
