"""The binary format. It is also how drawings are held in memory, so reading it is only finding its records."""

from pathlib import Path
from typing import BinaryIO

import numpy as np

from fdsl_gen import Error
from fdsl_gen.raster.jit import kernel
from sketch_builder.drawings import HEADER, RECOGNIZED, STROKES, Drawings

_WHOLE, _CUT, _DAMAGED = range(3)


def read(path: Path, file: BinaryIO) -> Drawings:
    data = np.fromfile(file, np.uint8)
    borders = np.empty(len(data) // HEADER + 1, np.int64)  # pages that stay untouched cost nothing
    count, status = _scan(data, borders)
    if status != _WHOLE:
        problem = "ends inside" if status == _CUT else "is damaged at"
        raise Error(f"{path} {problem} record {count + 1:,}: download it again")
    return Drawings.packed(data, borders[: count + 1].copy())


@kernel
def _scan(data: np.ndarray, borders: np.ndarray) -> tuple[int, int]:
    count = at = borders[0] = 0
    while at < len(data):
        if at + HEADER > len(data):
            return count, _CUT
        strokes = data[at + STROKES] + 256 * data[at + STROKES + 1]
        if data[at + RECOGNIZED] > 1 or (strokes == 0 and not data[at : at + HEADER].any()):
            return count, _DAMAGED
        at += HEADER
        for _ in range(strokes):
            if at + 2 > len(data):
                return count, _CUT
            at += 2 + 2 * (data[np.uint64(at)] + 256 * data[np.uint64(at + 1)])
        if at > len(data):
            return count, _CUT
        count += 1
        borders[count] = at
    return count, _WHOLE
