"""The one interface: a dataset is a pure function from an index to a labelled image."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fdsl_gen.errors import UsageError


class Dataset(ABC):
    """One split of labelled images. It works in a torch `DataLoader` as it is."""

    split: str
    transform: Callable[[Any], Any] | None = None
    block_bytes = 4 << 20  # how many bytes of neighbouring images are best read in one call
    threadsafe = True  # whether `read` may run on several threads at once
    in_memory = False  # whether a read is so quick that handing it to a thread would cost more
    credit = ""  # whose data this is, if it is anybody's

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

    def blocks(self, rows: np.ndarray, multiple: int = 1) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Rows and their images, some `multiple` of rows at a time. Each block reuses the memory of the last."""
        step = max(self.block_bytes // (int(np.prod(self.shape)) * multiple), 1) * multiple
        buffer = np.empty((min(step, len(rows)), *self.shape), np.uint8)
        for start in range(0, len(rows), step):
            block = rows[start : start + step]
            yield block, self.read(block, buffer[: len(block)])

    def __getitem__(self, index: int) -> tuple[Any, int]:
        row, count = operator.index(index), len(self)
        if not -count <= row < count:
            raise IndexError(f"index {row} is outside a dataset of {count:,} images")
        images = np.empty((1, *self.shape), np.uint8)
        self._read(np.array([row := row % count]), images)
        return self._transformed(images[0]), self._label(row)

    def _label(self, row: int) -> int:
        return self._labels(np.array([row])).item()

    def __getitems__(self, indices: Sequence[int]) -> list[tuple[Any, int]]:
        """What a `DataLoader` calls, to read a whole batch at once."""
        return list(zip(map(self._transformed, self.read(indices)), self.labels(indices).tolist(), strict=True))

    def _transformed(self, image: np.ndarray) -> Any:
        if self.transform is None:
            return image
        from PIL import Image

        return self.transform(Image.fromarray(image if image.shape[2] == 3 else image[..., 0]).convert("RGB"))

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
