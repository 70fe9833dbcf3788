"""Some rows of a dataset."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fdsl_gen.dataset import Dataset
from fdsl_gen.errors import UsageError
from fdsl_gen.store.manifest import digest, fingerprint


class Subset(Dataset):
    """Some rows of one split, in any order and perhaps under other labels. `rows` and `targets` may be replaced."""

    def __init__(
        self, whole: Dataset, rows: ArrayLike, labels: ArrayLike | None = None, classes: list[str] | None = None
    ) -> None:
        self.whole, self.rows, self._classes = whole, whole._rows(rows), classes
        self.split, self.transform, self.credit = whole.split, whole.transform, whole.credit
        self.in_memory, self.threadsafe, self.block_bytes = whole.in_memory, whole.threadsafe, whole.block_bytes
        self.has_masks, self.masked_items, self.folders = whole.has_masks, whole.masked_items, whole.folders
        targets = whole._labels(self.rows) if labels is None else np.asarray(labels)
        if targets.shape != self.rows.shape or (targets.size and targets.dtype.kind not in "iu"):
            raise UsageError(f"labels must be {len(self.rows):,} whole numbers, one for each row")
        self.targets = targets.astype(np.int64)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.whole.shape

    @property
    def classes(self) -> list[str]:
        return self._classes or self.whole.classes

    @property
    def recipe(self) -> dict[str, Any]:
        chosen = {"split": self.split, "count": len(self), "rows": digest(self.rows, self.targets)}
        renamed = {"classes": fingerprint(self._classes)} if self._classes else {}
        return {"family": "subset", "of": self.whole.recipe} | chosen | renamed

    def splits(self) -> dict[str, Dataset]:
        return {self.split: self}

    def provenance(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        return self.whole.provenance(self.rows[rows])

    def _source(self, rows: np.ndarray) -> tuple[Dataset, np.ndarray]:
        return self.whole._source(self.rows[rows]) if type(self)._read is Subset._read else (self, rows)

    def _labels(self, rows: np.ndarray) -> np.ndarray:
        return self.targets[rows]

    def _read(self, rows: np.ndarray, out: np.ndarray) -> None:
        self.whole._read(self.rows[rows], out)

    def _read_masked(self, rows: np.ndarray, out: np.ndarray, masks: np.ndarray) -> None:
        self.whole._read_masked(self.rows[rows], out, masks)
