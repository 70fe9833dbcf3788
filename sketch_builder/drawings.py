"""Drawings in memory. Whatever their source, they are held as the records of QuickDraw's binary format."""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

KEY, RECOGNIZED, STROKES, HEADER = 0, 10, 15, 17  # where a record's fields start, and where its strokes do


@dataclass(frozen=True, eq=False, repr=False)
class Drawings:
    """A sequence of drawings. Each is a list of strokes, and a stroke is a uint8 (2, n) array of xs and ys.

    A slice, a list of indices or a mask gives another `Drawings`. Kernels trust the records, so get them from `read`.
    """

    data: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    words: frozenset[str] = frozenset()  # the classes that the file itself names

    @classmethod
    def packed(cls, data: np.ndarray, borders: np.ndarray, words: frozenset[str] = frozenset()) -> "Drawings":
        return cls(data, borders[:-1], borders[1:], words)

    @classmethod
    def joined(cls, parts: Sequence["Drawings"]) -> "Drawings":
        """Packed parts, one after another."""
        sizes = np.concatenate([[0], *(part.ends - part.starts for part in parts)])
        data = np.concatenate([np.empty(0, np.uint8), *(part.data for part in parts)])
        return cls.packed(data, np.cumsum(sizes), frozenset().union(*(part.words for part in parts)))

    @property
    def key_ids(self) -> np.ndarray:
        """Each drawing's key, or 0 where its file has none."""
        return self.data[self.starts[:, None] + np.arange(KEY, KEY + 8)].view("<u8").ravel()

    @property
    def recognized(self) -> np.ndarray:
        """Whether the game recognised each drawing; true where its file doesn't say."""
        return self.data[self.starts + RECOGNIZED] == 1

    def __len__(self) -> int:
        return len(self.starts)

    def __repr__(self) -> str:
        return f"<{len(self):,} drawings>"

    def __iter__(self) -> Iterator[list[np.ndarray]]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice) or np.ndim(index):
            return Drawings(self.data, self.starts[index].copy(), self.ends[index].copy(), self.words)
        strokes, at = [], self.starts[operator.index(index)] + HEADER
        while at < self.ends[index]:
            n = int.from_bytes(self.data[at : at + 2], "little")
            strokes.append(self.data[at + 2 : at + 2 + 2 * n].reshape(2, n).copy())
            at += 2 + 2 * n
        return strokes
