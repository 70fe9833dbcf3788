"""Keeps the chosen drawings, and the tables that list them, out of memory until they are rendered."""

import mmap
import tempfile
import weakref
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import types

from fdsl_gen import Error
from fdsl_gen.raster.jit import kernel
from sketch_builder.drawings import Drawings

# A drawing's identity (the hash of its strokes, its key and its class's number), and where its record lies.
ROW = np.dtype([("hash", "<i8"), ("key", "<u8"), ("source", "<u2"), ("start", "<i8"), ("size", "<u4")])

# A mapping would count the whole file as the process's memory, and os.pread would take the GIL for each record.
_pread = types.ExternalFunction("pread", types.intp(types.intc, types.uintp, types.intp, types.int64))


class Spool:
    """Bytes in a nameless temporary file. One thread appends, and any may read."""

    def __init__(self, content: bytes = b"") -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.raw.close)  # with no flush, which on a full disk would fail once more
        self.append(np.frombuffer(content, np.uint8))

    def append(self, array: np.ndarray) -> int:
        """Returns where the array starts."""
        start = self._file.tell()
        try:
            self._file.write(array.view(np.uint8).data)
            self._file.flush()
        except OSError as error:
            error.filename = tempfile.gettempdir()
            raise
        return start

    def gather(self, starts: np.ndarray, borders: np.ndarray) -> np.ndarray:
        """One array, whose piece from `borders[i]` to `borders[i + 1]` is read from `starts[i]`."""
        data = np.empty(borders[-1], np.uint8)
        if not _read_pieces(self._file.fileno(), np.array(starts), borders, data):
            raise Error(f"the chosen drawings can't be read back from {tempfile.gettempdir()}: check that disk")
        return data

    def drawings(self, rows: np.ndarray) -> Drawings:
        borders = np.r_[0, np.cumsum(rows["size"], dtype=np.int64)]
        return Drawings.packed(self.gather(rows["start"], borders), borders)

    def table(self, rows: np.ndarray) -> "Table":
        return Table(self, self.append(rows), len(rows))

    def __reduce__(self) -> tuple[Any, ...]:
        with mmap.mmap(self._file.fileno(), 0) as content:
            return Spool, (content[:],)


@dataclass(frozen=True)
class Table:
    """An array of `ROW`s in a spool."""

    spool: Spool
    start: int
    count: int

    def take(self, numbers: np.ndarray) -> np.ndarray:
        borders = np.arange(len(numbers) + 1) * ROW.itemsize
        return self.spool.gather(self.start + numbers * ROW.itemsize, borders).view(ROW)

    def whole(self) -> np.ndarray:
        return self.take(np.arange(self.count))


@kernel
def _read_pieces(descriptor: int, starts: np.ndarray, borders: np.ndarray, data: np.ndarray) -> bool:
    """Pieces that follow each other in the file are read in one call."""
    first = 0
    for end in range(1, len(starts) + 1):
        size = borders[end] - borders[first]
        if end == len(starts) or starts[end] != starts[first] + size:
            target = np.uintp(data.ctypes.data) + np.uintp(borders[first])
            if _pread(np.intc(descriptor), target, size, starts[first]) != size:
                return False
            first = end
    return True
