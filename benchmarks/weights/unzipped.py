"""Checkpoints from before torch 1.6, which are no zip files. Many published weights are, and torch reads them unsafely
or not at all.

Such a file is five pickles (a magic number, a version, the machine, the content and its storages' keys), and then each
storage's length and bytes.
"""

import collections
import pickle
import types
from pathlib import Path
from typing import Any, BinaryIO

import torch
from torch import Tensor

_MAGIC = 0x1950A86A20F9469CFC6C
_STORAGES = {
    "Double": torch.float64,
    "Float": torch.float32,
    "Half": torch.float16,
    "BFloat16": torch.bfloat16,
    "Long": torch.int64,
    "Int": torch.int32,
    "Short": torch.int16,
    "Char": torch.int8,
    "Byte": torch.uint8,
    "Bool": torch.bool,
}


class _PlainUnpickler(pickle.Unpickler):
    """Makes tensors, containers and a script's arguments, and nothing else."""

    def __init__(self, file: BinaryIO, room: int) -> None:
        super().__init__(file)
        self.storages: dict[str, Tensor] = {}
        self._room = room  # bytes that further storages may claim

    def find_class(self, module: str, name: str) -> Any:
        match module, name:
            case "collections", "OrderedDict":
                return collections.OrderedDict
            case "argparse", "Namespace":
                return types.SimpleNamespace
            case "torch._utils", "_rebuild_tensor" | "_rebuild_tensor_v2":
                return lambda storage, offset, size, stride, *_: torch.as_strided(storage, size, stride, offset)
            case "torch._utils", "_rebuild_parameter":
                return lambda tensor, *_: tensor
            case "torch" | "torch.cuda", _ if name.removesuffix("Storage") in _STORAGES:
                return _STORAGES[name.removesuffix("Storage")]
        raise pickle.UnpicklingError(f"GLOBAL {module}.{name}")  # as torch words it

    def persistent_load(self, pid: Any) -> Tensor:
        _, dtype, key, _, count, view = pid
        if key not in self.storages:
            self._room -= count * dtype.itemsize
            if self._room < 0:
                raise pickle.UnpicklingError("the storages are larger than the file")
            self.storages[key] = torch.empty(count, dtype=dtype)
        if view:
            raise pickle.UnpicklingError("a storage is a view, as only those from before torch 0.4 are")
        return self.storages[key]


def load(path: Path) -> Any:
    with path.open("rb") as file:
        readers = [_PlainUnpickler(file, path.stat().st_size) for _ in range(5)]
        magic, _, machine, content, keys = (reader.load() for reader in readers)
        storages = readers[3].storages
        if magic != _MAGIC or not machine["little_endian"] or sorted(keys) != sorted(storages):
            raise pickle.UnpicklingError("not a checkpoint")
        for storage in map(storages.__getitem__, keys):
            count = int.from_bytes(file.read(8), "little")
            if count != len(storage) or file.readinto(storage.view(torch.uint8).numpy().data) != storage.nbytes:
                raise pickle.UnpicklingError("a storage is cut short")
    return content
