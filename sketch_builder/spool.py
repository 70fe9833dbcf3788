"""Keeps the chosen drawings out of memory until they are rendered."""

import mmap
import tempfile
import weakref
from typing import Any

import numpy as np
from numba import types

from fdsl_gen import Error
from fdsl_gen.raster.jit import kernel
from sketch_builder.drawings import Drawings

# A mapping would count the whole file as the process's memory, and os.pread would take the GIL for each record.
_pread = types.ExternalFunction("pread", types.intp(types.intc, types.uintp, types.intp, types.int64))


class Spool:
    """Records in a nameless temporary file."""

    def __init__(self, content: bytes = b"") -> None:
        self.file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self.file.close)
        self.file.write(content)
        self.file.flush()

    def read(self, starts: np.ndarray, sizes: np.ndarray) -> Drawings:
        borders = np.r_[0, np.cumsum(sizes, dtype=np.int64)]
        data = np.empty(borders[-1], np.uint8)
        if not _read_records(self.file.fileno(), np.array(starts), borders, data):
            raise Error(f"the chosen drawings can't be read back from {tempfile.gettempdir()}: check that disk")
        return Drawings.packed(data, borders)

    def __reduce__(self) -> tuple[Any, ...]:
        with mmap.mmap(self.file.fileno(), 0) as content:
            return Spool, (content[:],)


@kernel
def _read_records(descriptor: int, starts: np.ndarray, borders: np.ndarray, data: np.ndarray) -> bool:
    for i in range(len(starts)):
        size = borders[i + 1] - borders[i]
        if _pread(np.intc(descriptor), np.uintp(data.ctypes.data) + np.uintp(borders[i]), size, starts[i]) != size:
            return False
    return True
