"""Datasets in memory, and parts of other datasets."""

from typing import Any

import numpy as np
import xxhash

from fdsl_gen import Dataset, Error
from fdsl_gen.batches import shuffled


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


class Subset(Labelled):
    """Some rows of a dataset, perhaps under other labels."""

    def __init__(self, whole: Dataset, rows: np.ndarray, labels: Any = None, classes: list[str] | None = None) -> None:
        labels = whole.labels(rows) if labels is None else labels
        recipe = {"of": whole.recipe, "count": len(rows), "rows": digest(rows, labels)}
        super().__init__(labels, classes or whole.classes, whole.shape, recipe)
        self.whole, self.rows, self.in_memory, self.threadsafe = whole, rows, whole.in_memory, whole.threadsafe

    def _read(self, rows: np.ndarray, out: np.ndarray) -> None:
        self.whole._read(self.rows[rows], out)


def digest(*arrays: Any) -> str:
    hashed = xxhash.xxh3_64()
    for array in arrays:
        hashed.update(np.ascontiguousarray(array).data)
    return hashed.hexdigest()


def _by_class(data: Dataset) -> list[np.ndarray]:
    """The rows of each class that has any, in one fixed random order."""
    order = shuffled(len(data), 0)
    order = order[np.argsort(data.targets[order], kind="stable")]
    return np.split(order, np.flatnonzero(np.diff(data.targets[order])) + 1)


def first_per_class(data: Dataset, count: int) -> Dataset:
    """Up to `count` images of each class. Smaller counts give subsets of larger ones."""
    return Subset(data, np.sort(np.concatenate([rows[:count] for rows in _by_class(data)])))


def cut_validation(data: Dataset) -> tuple[Dataset, Dataset]:
    """Nine tenths of each class for training, and one tenth for validation."""
    held = np.zeros(len(data), bool)
    for rows in _by_class(data):
        held[rows[len(rows) - max(len(rows) // 10, 1) :]] = True
    return Subset(data, np.flatnonzero(~held)), Subset(data, np.flatnonzero(held))


def without_labels(data: Dataset) -> Dataset:
    """The images alone. They are ordered by their pixels and labelled by their place, so neither tells a class."""
    blocks = data.blocks(np.arange(len(data)))
    hashes = np.array([xxhash.xxh3_64_intdigest(image.data) for _, images in blocks for image in images], np.uint64)
    order = np.argsort(hashes, kind="stable")
    blind = Subset(data, order, np.arange(len(data)), ["unlabelled"])
    blind._recipe = {"count": len(data), "pixels": digest(hashes[order])}
    return blind


def with_classes(data: Dataset, classes: list[str], what: str) -> Dataset:
    """The same images, labelled by where their class's name stands in `classes`."""
    if data.classes == classes:
        return data
    wanted, own = ([name.casefold() for name in names] for names in (classes, data.classes))
    if sorted(wanted) != sorted(own) or len(set(own)) < len(own):
        only = ", ".join(sorted(set(wanted) ^ set(own))[:10])
        raise Error(f"the classes of {what} don't match: only one side has {only}; give both the same class names")
    return Subset(data, np.arange(len(data)), np.array([wanted.index(name) for name in own])[data.targets], classes)
