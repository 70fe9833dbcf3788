"""The one interface: a dataset is a pure function from an index to a labelled image."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fdsl_gen.errors import UsageError

UNKNOWN = 255  # in a mask, a pixel whose owner isn't known; 0 is the ground
CODE = "source-code"  # in a recipe, a hash of the files that a command loaded a formula from
PER_CATEGORY = ("categories", "category_parameters")  # all other provenance has one value for each image


class Dataset(ABC):
    """One split of labelled images. It works in a torch `DataLoader` as it is."""

    split: str
    transform: Callable[..., Any] | None = None
    block_bytes = 4 << 20  # how many bytes of neighbouring images are best read in one call
    threadsafe = True  # whether `read` may run on several threads at once
    in_memory = False  # whether a read is so quick that handing it to a thread would cost more
    credit = ""  # whose data this is, if it is anybody's
    folders: tuple[Path, ...] = ()  # the stored datasets that it reads
    has_masks = False  # whether `read_masked` can tell each pixel's owner
    masked_items = False  # whether an item is (image, label, mask), and not (image, label)

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int, int]:
        """One image's height, width and channels."""

    @property
    @abstractmethod
    def classes(self) -> list[str]:
        """The name of each label."""

    @property
    @abstractmethod
    def recipe(self) -> dict[str, Any]:
        """All that decides the pixels, as JSON values."""

    @abstractmethod
    def splits(self) -> dict[str, "Dataset"]:
        """Every split that the recipe has, by name."""

    @abstractmethod
    def provenance(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Arrays that say where these rows came from. A shard stores them beside its images."""

    @abstractmethod
    def _labels(self, rows: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def _read(self, rows: np.ndarray, out: np.ndarray) -> None: ...

    def _read_masked(self, rows: np.ndarray, out: np.ndarray, masks: np.ndarray) -> None:
        """What a dataset with masks defines. `out` gets the same pixels as from `_read`."""
        raise NotImplementedError

    def _fill(self, rows: np.ndarray, out: np.ndarray, masks: np.ndarray | None = None) -> None:
        if masks is None:
            self._read(rows, out)
        else:
            self._read_masked(rows, out, masks)

    def _source(self, rows: np.ndarray) -> tuple["Dataset", np.ndarray]:
        """A dataset that never changes, and its rows that have these rows' pixels."""
        return self, rows

    def as_recorded(self, recipe: dict[str, Any]) -> "Dataset":
        """The dataset that the same arguments meant when a folder with this recipe was started: usually this one."""
        return self

    def layers(self, masks: bool = False) -> list[tuple[int, ...]]:
        """The shape of an image, followed by that of a mask if masks are wanted."""
        if masks and not self.has_masks:
            raise UsageError("this dataset has no masks: make it with masks=True or --masks, if its family has them")
        return [self.shape, self.shape[:2]] if masks else [self.shape]

    def read(self, indices: ArrayLike, out: np.ndarray | None = None) -> np.ndarray:
        """The images at these indices, as uint8 (n, H, W, C), in `out` if that is given."""
        rows = self._rows(indices)
        shape = (len(rows), *self.shape)
        if out is None:
            out = np.empty(shape, np.uint8)
        elif out.shape != shape or out.dtype != np.uint8 or not (out.flags.c_contiguous and out.flags.writeable):
            raise UsageError(f"out must be a writeable, C-contiguous uint8 array of shape {shape}")
        if len(rows):
            self._read(rows, out)
        return out

    def read_masked(self, indices: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """The images at these indices, and their masks as uint8 (n, H, W), where 0 is the ground."""
        rows = self._rows(indices)
        images, masks = (np.empty((len(rows), *shape), np.uint8) for shape in self.layers(masks=True))
        if len(rows):
            self._read_masked(rows, images, masks)
        return images, masks

    def labels(self, indices: ArrayLike) -> np.ndarray:
        """The labels at these indices, as int64."""
        return self._labels(self._rows(indices))

    @cached_property
    def targets(self) -> np.ndarray:
        """Every label, in order."""
        return self._labels(np.arange(len(self)))

    @property
    def class_to_idx(self) -> dict[str, int]:
        return {name: label for label, name in enumerate(self.classes)}

    def blocks(self, rows: np.ndarray, multiple: int = 1, masks: bool = False) -> Iterator[tuple[np.ndarray, ...]]:
        """Rows, their images and perhaps masks, a `multiple` of rows at a time. Each block reuses the last's memory."""
        step = max(self.block_bytes // (int(np.prod(self.shape)) * multiple), 1) * multiple
        buffers = [np.empty((min(step, len(rows)), *shape), np.uint8) for shape in self.layers(masks)]
        for start in range(0, len(rows), step):
            block = self._rows(rows[start : start + step])
            layers = [buffer[: len(block)] for buffer in buffers]
            self._fill(block, *layers)
            yield block, *layers

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        row, count = operator.index(index), len(self)
        if not -count <= row < count:
            raise IndexError(f"index {row} is outside a dataset of {count:,} images")
        rows, images = np.array([row := row % count]), np.empty((1, *self.shape), np.uint8)
        if self.masked_items:
            self._read_masked(rows, images, masks := np.empty(images.shape[:3], np.uint8))
            image, mask = self._transformed_together(images[0], masks[0])
            return image, self._label(row), mask
        self._read(rows, images)
        return self._transformed(images[0]), self._label(row)

    def _label(self, row: int) -> int:
        return self._labels(np.array([row])).item()

    def __getitems__(self, indices: Sequence[int]) -> list[tuple[Any, ...]]:
        """What a `DataLoader` calls, to read a whole batch at once."""
        labels = self.labels(indices).tolist()
        if self.masked_items:
            pairs = map(self._transformed_together, *self.read_masked(indices))
            return [(image, label, mask) for (image, mask), label in zip(pairs, labels, strict=True)]
        return list(zip(map(self._transformed, self.read(indices)), labels, strict=True))

    def _transformed(self, image: np.ndarray) -> Any:
        return image if self.transform is None else self.transform(_rgb(image))

    def _transformed_together(self, image: np.ndarray, mask: np.ndarray) -> tuple[Any, Any]:
        """The mask goes as a palette image, as in torchvision's VOC: Pillow never blends such pixels."""
        if self.transform is None:
            return image, mask
        from PIL import Image

        try:
            return self.transform(_rgb(image), Image.fromarray(mask).convert("P"))
        except TypeError as error:
            if "positional argument" not in str(error):
                raise
            raise UsageError("with masks, a transform takes (image, mask) and returns both, moved alike") from error

    def _rows(self, indices: ArrayLike) -> np.ndarray:
        rows = np.asarray(indices)
        if rows.ndim != 1 or (rows.size and rows.dtype.kind not in "iu"):
            raise UsageError("indices must be a flat sequence of whole numbers")
        if not rows.size:
            return np.empty(0, np.int64)
        low, high, count = int(rows.min()), int(rows.max()), len(self)
        if low < -count or high >= count:
            raise IndexError(f"index {high if high >= count else low} is outside a dataset of {count:,} images")
        rows = np.ascontiguousarray(rows, np.int64)
        return rows % count if low < 0 else rows


def joined_columns(pieces: list[tuple[np.ndarray, dict[str, np.ndarray]]], count: int) -> dict[str, np.ndarray]:
    """The provenance of `count` images, from that of the images at some places. What a piece lacks is 0 or empty."""
    joined = {}
    for name in sorted({name for _, columns in pieces for name in columns}.difference(PER_CATEGORY)):
        found = [(places, columns[name]) for places, columns in pieces if name in columns]
        joined[name] = np.zeros(count, np.result_type(*{values.dtype for _, values in found}))
        for places, values in found:
            joined[name][places] = values
    return joined


def _rgb(image: np.ndarray) -> Any:
    from PIL import Image

    return Image.fromarray(image if image.shape[2] == 3 else image[..., 0]).convert("RGB")
