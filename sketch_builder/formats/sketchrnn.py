"""sketch-rnn's .npz and .npy files. Pickles are read into inert stand-ins, so they can't run or construct anything."""

import io
import pickle
import zipfile
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from fdsl_gen import Error
from sketch_builder.drawings import Drawings
from sketch_builder.formats.packing import BadDrawing, from_offsets

_PARTS = ("train", "val", "test")  # how the names of the arrays that come first begin
_WIDEST_ROW = 5  # of any format of strokes; wider arrays are bitmaps
_BLOCK = 4096  # drawings that are widened to float64 at a time


class _Forbidden(Exception):
    pass


class _Type:
    """Stands in for `numpy.dtype`."""

    def __init__(self, code: str, *flags: object) -> None:
        self.code = code

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.numbers = None if self.code.startswith("O") else np.dtype(str(state[1]) + self.code)


class _Array:
    """Stands in for `numpy.ndarray`: `value` is an array of numbers, or a list for an array of objects."""

    def __init__(self, *placeholder: object) -> None:
        self.value: Any = None

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, kind, fortran, self.value = state
        if kind.numbers is not None:
            content = self.value.encode("latin1") if isinstance(self.value, str) else self.value
            self.value = np.frombuffer(content, kind.numbers).reshape(shape, order="F" if fortran else "C")
        elif len(shape) > 1:  # NumPy stacks drawings of equal length
            self.value = np.array(self.value, np.float64).reshape(shape)


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in ("_reconstruct", "ndarray", "dtype"):
            return _Type if name == "dtype" else _Array
        if (module, name) == ("_codecs", "encode"):  # how protocol 2 spells bytes
            return lambda text, encoding: text
        raise _Forbidden(f"{module}.{name}")


def read(path: Path, file: BinaryIO) -> Drawings:
    try:
        drawings = _drawings(_array(file.read())) if _is_array(file) else _in_archive(file)
    except _Forbidden as error:
        raise Error(f"{path} was refused: its pickle asks for {error!s:.80}, and only arrays are allowed") from None
    except Exception as error:  # zipfile and pickle raise nearly anything at damaged input
        raise Error(f"{path} is damaged or not a sketch-rnn file ({error!s:.80}): download it again") from None
    if not drawings:
        raise Error(
            f"{path} has no strokes, which are rows of (dx, dy, pen lifted): for a class of QuickDraw's bitmaps, use "
            "its .bin or .ndjson file"
        )
    parts = []
    for start in range(0, len(drawings), _BLOCK):
        block = drawings[start : start + _BLOCK]
        try:
            for i, rows in enumerate(block):
                if not isinstance(rows, np.ndarray) or rows.shape[1:] != (3,) or rows.dtype.kind not in "iuf":
                    raise BadDrawing(i)
            rows = np.ascontiguousarray(np.concatenate(block, dtype=np.float64))
            parts.append(from_offsets(rows, np.array([len(drawing) for drawing in block])))
        except BadDrawing as error:
            raise Error(f"{path}: drawing {start + error.args[0] + 1:,} is not rows of (dx, dy, pen lifted)") from None
    return Drawings.joined(parts)


def _is_array(file: BinaryIO) -> bool:
    head = file.read(len(np.lib.format.MAGIC_PREFIX))
    file.seek(0)
    return head == np.lib.format.MAGIC_PREFIX


def _in_archive(file: BinaryIO) -> list[Any]:
    def place(name: str) -> int:
        return next((i for i, part in enumerate(_PARTS) if name.lower().startswith(part)), len(_PARTS))

    with zipfile.ZipFile(file) as archive:
        names = sorted((name for name in archive.namelist() if name.endswith(".npy")), key=place)
        return [drawing for name in names for drawing in _drawings(_array(archive.read(name)))]


def _array(content: bytes) -> Any:
    """An array of numbers, or a list for an array of objects."""
    file = io.BytesIO(content)
    old = np.lib.format.read_magic(file) == (1, 0)
    if (np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(file)[2].hasobject:
        return _Unpickler(file, encoding="latin1").load().value
    return np.load(io.BytesIO(content), allow_pickle=False)


def _drawings(array: Any) -> list[Any]:
    """The drawings in an array. One of labels, names or bitmaps has none."""
    if isinstance(array, list):
        items = [item.value if isinstance(item, _Array) else item for item in array]
        if all(isinstance(item, str | bytes | int | float) for item in items):
            return []
        return [np.array(item, np.float64) if isinstance(item, list) else item for item in items]
    if array.ndim == 2 and array.shape[1] == 3:
        return [array]
    return list(array) if array.ndim == 3 and array.shape[2] <= _WIDEST_ROW else []
