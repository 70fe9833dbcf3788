"""Whether a job fits on the disk."""

import math
import shutil
from pathlib import Path

import numpy as np

from fdsl_gen.dataset import Dataset
from fdsl_gen.errors import Error
from fdsl_gen.progress import say, size_text

_SAMPLE_BYTES = 16 << 20


def sample(data: Dataset) -> tuple[np.ndarray, ...]:
    """Some images from all over the dataset, and their masks if it has any, to estimate its size by."""
    count = min(max(_SAMPLE_BYTES // math.prod(data.shape), 4), 64, len(data))
    if not count:
        raise Error("the dataset has no images, so there is nothing to write")
    rows = np.linspace(0, len(data) - 1, count, dtype=int)
    return data.read_masked(rows) if data.has_masks else (data.read(rows),)


def require_room(folder: Path, what: str, needed: float, way_out: str, tell: bool, freed: int = 0) -> None:
    """Refuse a job that needs more bytes than the folder's disk has, counting those that the job will free."""
    free = freed + shutil.disk_usage(next(path for path in (folder, *folder.absolute().parents) if path.exists())).free
    message = f"{what} need about {size_text(needed)}, and {size_text(free)} are free for {folder}"
    if needed > free:
        raise Error(f"{message}: make room, or {way_out}")
    if tell and needed:
        say(message)
