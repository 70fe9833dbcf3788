"""Reads FractalDB category files: CSV with one row a,b,c,d,e,f,p for each map."""

import csv
import math
import re
import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePath

import numpy as np

from fdsl_gen.errors import Error

MOST_MAPS = 64
MOST_FILE_BYTES = 1 << 20
_COLUMNS = list("abcdefp")


def read_systems(source: Path) -> list[tuple[PurePath, np.ndarray]]:
    """Every .csv file in a folder, at any depth, or in a .tar.gz archive, in the order of the files' names."""
    if not source.exists():
        raise Error(f"{source} doesn't exist: --ifs takes a folder of category files")
    paths = sorted(source.rglob("*")) if source.is_dir() else [source]
    files = [(path, _head(path)) for path in paths if _is_category(path) and path.is_file()]
    files = files or [
        file for path in paths if path.name.lower().endswith((".tar.gz", ".tgz")) for file in _unpack(path)
    ]
    if not files:
        raise Error(f"{source} holds no .csv category files")
    files.sort(key=lambda file: re.sub("[0-9]+", lambda number: number[0].zfill(20), file[0].stem.casefold()))
    return [(path, _parse(path, content)) for path, content in files]


def _is_category(path: PurePath) -> bool:
    return path.suffix.lower() == ".csv" and not path.name.startswith(".") and ".ipynb_checkpoints" not in path.parts


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(MOST_FILE_BYTES + 1)


def _unpack(path: Path) -> Iterator[tuple[Path, bytes]]:
    try:
        with tarfile.open(path) as archive:
            for member in archive:
                if member.isfile() and _is_category(PurePath(member.name)) and (file := archive.extractfile(member)):
                    yield path / member.name, file.read(MOST_FILE_BYTES + 1)
    except (tarfile.TarError, EOFError, zlib.error):
        raise Error(f"{path} is damaged or not a .tar.gz archive: download it again") from None


def _parse(path: PurePath, content: bytes) -> np.ndarray:
    if len(content) > MOST_FILE_BYTES:
        raise Error(f"{path} is over 1 MB, so it is no category file")
    try:
        text = content.decode("utf-8-sig")
        separator = next((mark for mark in ";\t," if mark in text), " ")
        table = list(csv.reader(text.splitlines(), delimiter=separator, skipinitialspace=True))
    except (UnicodeDecodeError, csv.Error):
        raise Error(f"{path} is not UTF-8 text: save it as plain CSV") from None
    maps: list[list[float]] = []
    for number, row in enumerate(table, 1):
        cells = [cell.strip().lower() for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if not cells or (cells == _COLUMNS and not maps):
            continue
        try:
            values = [float(cell if separator == "," else cell.replace(",", ".")) for cell in cells]
        except ValueError:
            values = []
        if len(values) != 7 or not all(map(math.isfinite, values)) or values[6] < 0:
            raise Error(f"{path}, row {number}: expected seven numbers a,b,c,d,e,f,p with p >= 0, not {row!r:.80}")
        maps.append(values)
    if not 2 <= len(maps) <= MOST_MAPS:
        raise Error(f"{path} has {len(maps)} rows, and a category needs 2 to {MOST_MAPS} maps")
    system = np.array(maps)
    if abs((total := math.fsum(system[:, 6])) - 1) > 0.02:
        raise Error(f"{path}: the probabilities in the last column add up to {total:.3g}, not 1: is a row missing?")
    system[:, 6] /= total
    return system
