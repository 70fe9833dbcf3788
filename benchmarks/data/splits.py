"""Parts of datasets, chosen class by class."""

from typing import Any

import numpy as np
import xxhash

from benchmarks.data.basic import digest
from fdsl_gen import Dataset, Error, Subset
from fdsl_gen.batches import shuffled


def _by_class(data: Dataset, *seed: int) -> list[np.ndarray]:
    """The rows of each class that has any, in a random order."""
    order = shuffled(len(data), *seed)
    order = order[np.argsort(data.targets[order], kind="stable")]
    return np.split(order, np.flatnonzero(np.diff(data.targets[order])) + 1)


def first_of_each_class(data: Dataset, count: int, seed: int = 0) -> np.ndarray:
    """Whether each row is among `count` of its class. Under one seed, smaller counts give subsets of larger ones."""
    chosen = np.zeros(len(data), bool)
    for rows in _by_class(data, seed):
        chosen[rows[:count]] = True
    return chosen


def held_out(data: Dataset, share: float) -> np.ndarray:
    """Whether each row is in a fixed share of its class. A class keeps at least one row, and gives one if it can."""
    held = np.zeros(len(data), bool)
    for rows in _by_class(data, 0):
        count = min(max(int(len(rows) * share + 1e-9), 1), len(rows) - 1)
        held[rows[len(rows) - count :]] = True
    return held


def part(data: Dataset, chosen: np.ndarray) -> Dataset:
    return data if chosen.all() else Subset(data, np.flatnonzero(chosen))


def cut(data: Dataset, share: float, what: str) -> tuple[Dataset, Dataset]:
    """The rest of each class, and the share that is held out. Copies of a file stay on one side."""
    held = held_out(data, share)
    if (hashes := getattr(data, "hashes", None)) is not None:
        held &= ~np.isin(hashes, hashes[~held])
    if not held.any():
        raise Error(f"{what} has too few different images to hold any out: a class needs at least two")
    return part(data, ~held), part(data, held)


class Unlabelled(Subset):
    """The images alone. They are ordered by their pixels and labelled by their place, so neither tells a class.

    All that is kept of the classes is `empty_classes`: those of the labelled domain that have no folder or image here.
    """

    def __init__(self, data: Dataset, empty_classes: tuple[str, ...] = ()) -> None:
        self.empty_classes = empty_classes
        blocks = data.blocks(np.arange(len(data)))
        hashes = np.array([xxhash.xxh3_64_intdigest(image.data) for _, images in blocks for image in images], np.uint64)
        order = np.argsort(hashes, kind="stable")
        super().__init__(data, order, np.arange(len(data)), ["unlabelled"])
        self._pixels = digest(hashes[order])

    @property
    def recipe(self) -> dict[str, Any]:
        return {"count": len(self), "pixels": self._pixels, "empty_classes": list(self.empty_classes)}


def with_classes(data: Dataset, classes: list[str], what: str) -> Dataset:
    """The same images, labelled by where their class's name stands in `classes`, which may have more."""
    if data.classes == classes:
        return data
    labels = {_plain(name): label for label, name in enumerate(classes)}
    exact = {name: label for label, name in enumerate(classes)}
    relabel = np.array([exact.get(name, labels.get(_plain(name), -1)) for name in data.classes])
    if unknown := [data.classes[label] for label in np.unique(data.targets) if relabel[label] < 0]:
        raise Error(
            f"the classes of {what} don't match: only the second has {', '.join(unknown[:10])}; "
            "give both the same class names"
        )
    return Subset(data, np.arange(len(data)), relabel[data.targets], classes)


def classes_without_images(data: Dataset, classes: list[str]) -> tuple[str, ...]:
    """Those of `classes` that `data` has no image of, in lower case. None, if it shares no name with them."""
    present = {_plain(data.classes[label]) for label in np.unique(data.targets)}
    empty = tuple(name.casefold() for name in classes if _plain(name) not in present)
    return empty if len(empty) < len(classes) else ()


def _plain(name: str) -> str:
    return name.casefold().replace("_", " ").replace("-", " ")
