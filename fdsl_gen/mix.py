"""Several datasets as one."""

import bisect
import copy
import math
import numbers
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from fdsl_gen.dataset import UNKNOWN, Dataset, joined_columns
from fdsl_gen.errors import UsageError
from fdsl_gen.options import Option
from fdsl_gen.raster.jit import kernel
from fdsl_gen.raster.reduction import shrink
from fdsl_gen.subset import Subset

_SIZE = Option("size", int, None, "", 1, 2048)


class Mix(Dataset):
    """The images and classes of all its parts, one part after another. A class is named `PART/CLASS`.

    Without `shares` every image comes once. With them the mixture stays as long, and each part is thinned or repeated,
    class by class, until it fills its share. Held-out splits always have every image once.

    Images are scaled to the smallest part's size, or to `size`, and grey ones become RGB if any part is. If any part
    has masks, those of the others are 255, for unknown.
    """

    def __init__(
        self,
        parts: Sequence[Dataset],
        shares: Sequence[float] | None = None,
        *,
        size: int | None = None,
        transform: Any = None,
    ) -> None:
        self.parts, self.transform = list(parts), transform
        if not self.parts or not all(isinstance(part, Dataset) and len(part) for part in self.parts):
            raise UsageError("a mixture needs a list of datasets, none of them empty")
        if len(splits := sorted({part.split for part in self.parts})) > 1:
            raise UsageError(f"the parts of a mixture must be the same split, not {' and '.join(splits)}")
        self.shares = None if shares is None else _fractions(shares, len(self.parts))
        height, width = (_SIZE.checked(size),) * 2 if size is not None else min(part.shape[:2] for part in self.parts)
        if any(part.shape[0] * width != part.shape[1] * height for part in self.parts):
            raise UsageError("the parts of a mixture must have images of the same proportions")
        self._shape = height, width, max(part.shape[2] for part in self.parts)
        self.has_masks = any(part.has_masks for part in self.parts)
        self.masked_items = any(part.masked_items for part in self.parts)
        self.threadsafe = all(part.threadsafe for part in self.parts)
        self.in_memory = all(part.in_memory and part.shape[:2] == (height, width) for part in self.parts)
        self.block_bytes = max(part.block_bytes for part in self.parts)
        self.folders = tuple(folder for part in self.parts for folder in part.folders)
        self.credit = " ".join(dict.fromkeys(part.credit for part in self.parts if part.credit))
        self._first_labels = np.cumsum([0, *(len(part.classes) for part in self.parts)])
        self._arrange(splits[0], dict(enumerate(self.parts)))

    def _arrange(self, split: str, members: dict[int, Dataset]) -> None:
        """Lay out a split, given the parts that have it, by their numbers."""
        if self.shares and split == "train":
            total = sum(map(len, members.values()))
            members = {i: _resampled(data, max(round(total * self.shares[i]), 1)) for i, data in members.items()}
        self.split, self._members = split, list(members.items())
        self._starts = np.cumsum([0, *map(len, members.values())])

    def __len__(self) -> int:
        return int(self._starts[-1])

    @property
    def shape(self) -> tuple[int, int, int]:
        return self._shape

    @cached_property
    def classes(self) -> list[str]:
        names = [str(part.recipe.get("family", "part")) for part in self.parts]
        if len(set(names)) < len(names):
            names = [f"{name}-{number}" for number, name in enumerate(names, 1)]
        return [f"{name}/{own}" for name, part in zip(names, self.parts, strict=True) for own in part.classes]

    @property
    def recipe(self) -> dict[str, Any]:
        parts = [part.recipe for part in self.parts]
        return {"family": "mix", "revision": 2, "size": self.shape[0], "shares": self.shares, "parts": parts}

    def splits(self) -> dict[str, Dataset]:
        of_parts = [part.splits() for part in self.parts]
        found: dict[str, Dataset] = {}
        for name in dict.fromkeys(name for splits in of_parts for name in splits):
            found[name] = twin = copy.copy(self)
            if name != self.split:
                vars(twin).pop("targets", None)
                twin._arrange(name, {i: splits[name] for i, splits in enumerate(of_parts) if name in splits})
        return found

    def provenance(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        pieces = [
            (places, data.provenance(own) | {"part": np.full(len(own), number, np.int32)})
            for number, data, places, own in self._by_part(rows)
        ]
        return joined_columns([*self._columns, *pieces], len(rows))

    @cached_property
    def _columns(self) -> list[tuple[np.ndarray, dict[str, np.ndarray]]]:
        """Every part's provenance of no rows, so that any rows of the mixture have the same columns."""
        firsts = [part.provenance(np.zeros(1, np.int64)) for part in self.parts]
        return [(np.zeros(0, np.int64), {name: values[:0] for name, values in first.items()}) for first in firsts]

    def _by_part(self, rows: np.ndarray) -> Iterator[tuple[int, Dataset, np.ndarray, np.ndarray]]:
        """For each part among these rows: its number, its data, its places in `rows`, and its own rows."""
        owners = self._starts.searchsorted(rows, "right") - 1
        for i in np.bincount(owners).nonzero()[0].tolist():
            places = (owners == i).nonzero()[0]
            yield *self._members[i], places, rows[places] - self._starts[i]

    def _label(self, row: int) -> int:
        i = bisect.bisect_right(self._starts, row) - 1
        number, data = self._members[i]
        return int(self._first_labels[number] + data._label(row - int(self._starts[i])))

    def _labels(self, rows: np.ndarray) -> np.ndarray:
        labels = np.empty(len(rows), np.int64)
        for number, data, places, own in self._by_part(rows):
            labels[places] = self._first_labels[number] + data._labels(own)
        return labels

    def _read(self, rows: np.ndarray, out: np.ndarray) -> None:
        self._read_masked(rows, out, None)

    def _read_masked(self, rows: np.ndarray, out: np.ndarray, masks: np.ndarray | None) -> None:
        for _, data, places, own in self._by_part(rows):
            masked, done = masks is not None and data.has_masks, 0
            if masks is not None and not masked:
                masks[places] = UNKNOWN
            if len(own) == len(rows) and data.shape == self.shape:
                data._fill(own, out, masks if masked else None)
                return
            for block, images, *own_masks in data.blocks(own, masks=masked):
                there, done = places[done : done + len(block)], done + len(block)
                self._place(images, there, out)
                if masks is not None and masked:
                    masks[there] = _scaled(own_masks[0], self.shape[:2], blend=False)

    def _place(self, images: np.ndarray, places: np.ndarray, out: np.ndarray) -> None:
        images = _scaled(images, self.shape[:2], blend=True)
        if images.shape[3] == out.shape[3]:
            out[places] = images
        else:
            _grey_to_rgb(images.reshape(len(images), -1), places, out.reshape(len(out), -1))


def _fractions(shares: Sequence[float], count: int) -> list[float]:
    if len(shares) != count or not all(isinstance(share, numbers.Real) and 0 < share < math.inf for share in shares):
        raise UsageError(f"shares must be {count} numbers above 0, one for each part, not {shares!r}")
    return [round(float(share) / math.fsum(shares), 12) for share in shares]  # so that 3:1 and 0.75:0.25 are one recipe


def _resampled(data: Dataset, count: int) -> Dataset:
    """`count` rows: every image as often as that allows, and then the first images of each class once more."""
    if count == len(data):
        return data
    repeats, rest = divmod(count, len(data))
    by_class, sizes = np.argsort(data.targets, kind="stable"), np.bincount(data.targets)
    depth = (np.arange(len(data)) - np.repeat(sizes.cumsum() - sizes, sizes)) / np.repeat(sizes, sizes)
    times = np.full(len(data), repeats)
    times[by_class[np.argsort(depth, kind="stable")[:rest]]] += 1
    return Subset(data, np.repeat(np.arange(len(data)), times))


def _scaled(pictures: np.ndarray, size: tuple[int, int], blend: bool) -> np.ndarray:
    """Images or masks at another (height, width)."""
    if pictures.shape[1:3] == size:
        return pictures
    if blend and pictures.shape[1] > size[0]:
        shrink(pictures, smaller := np.empty((len(pictures), *size, pictures.shape[3]), np.uint8))
        return smaller
    from PIL import Image

    resample = Image.Resampling.BILINEAR if blend else Image.Resampling.NEAREST
    scaled = [np.asarray(Image.fromarray(picture.squeeze()).resize(size[::-1], resample)) for picture in pictures]
    return np.stack(scaled).reshape(len(pictures), *size, *pictures.shape[3:])


@kernel
def _grey_to_rgb(greys: np.ndarray, places: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(greys)):
        grey, rgb = greys[i], out[places[i]]
        for pixel in range(len(grey)):
            value = grey[pixel]
            rgb[3 * pixel], rgb[3 * pixel + 1], rgb[3 * pixel + 2] = value, value, value
