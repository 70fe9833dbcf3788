"""Finds each class's file in a folder, under the names that browsers and people give them."""

import collections
import filecmp
import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from fdsl_gen import Error
from sketch_builder.catalogue import catalogue, plain
from sketch_builder.drawings import Drawings
from sketch_builder.formats import SUFFIXES, read, suffix_of

_PREFIX = re.compile(r"^((quickdraw|dataset|full|binary|simplified|raw|sketchrnn|numpy|bitmap|train)[\W_]+)+")
_ENDING = re.compile(r"( ?\([0-9]+\)|[ -]+copy( [0-9]+)?|\.[a-z]+)+$")


def walk(folder: Path, above: tuple[str, ...] = ()) -> Iterator[Path]:
    """The files at any depth, in order, less hidden ones. Links are followed, unless they lead back up."""
    if not folder.is_dir():
        raise Error(f"{folder} is not a folder: --source takes the folder that holds the stroke files")
    if (real := os.path.realpath(folder)) in above:
        return
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name.startswith(".") or entry.name == "lost+found":
            continue
        if entry.is_dir():
            yield from walk(Path(entry), (*above, real))
        elif entry.is_file():
            yield Path(entry)


def quickdraw_class(path: Path) -> str | None:
    """The class that a file in one of QuickDraw's formats is named for."""
    if suffix_of(path) not in SUFFIXES or suffix_of(path) == ".svg":
        return None
    entry = catalogue().get(plain(_PREFIX.sub("", _ENDING.sub("", unquote(path.name).lower()))))
    return entry.name if entry else None


def listed(names: list[str], most: int = 21) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def find_files(folder: Path, names: list[str]) -> dict[str, Path]:
    """The file of each class, at any depth. Where a class has several formats, the quickest to read is taken."""
    found = collections.defaultdict(list)
    for path in walk(folder):
        found[quickdraw_class(path)].append(path)
    if missing := [name for name in names if name not in found]:
        raise Error(
            f"{folder} has no file for {listed(missing)}: add files named like '{missing[0]}.bin' or .ndjson, .csv, "
            ".npz, or name other classes with --classes"
        )
    return {name: _best(name, folder, found[name]) for name in names}


def read_class(path: Path, name: str) -> Drawings:
    drawings = read(path)
    if others := sorted(word for word in drawings.words if plain(word) != plain(name) and plain(word) in catalogue()):
        raise Error(f"{path} is named for {name!r}, but holds drawings of {others[0]!r}: keep one class in each file")
    return drawings


def _best(name: str, folder: Path, paths: list[Path]) -> Path:
    def cost(path: Path) -> tuple[bool, bool, int, bool, int]:
        inside, suffix = path.relative_to(folder), suffix_of(path)
        raw = "raw" in re.split(r"[\W_]+", unquote(str(inside)).lower())
        return suffix == ".npy", raw, SUFFIXES.index(suffix), path.suffix.lower() == ".gz", len(inside.parts)

    best, *others = sorted(paths, key=cost)
    for other in others:
        if cost(other) == cost(best) and not filecmp.cmp(best, other, shallow=False):
            raise Error(f"{best} and {other} differ, and both are named for {name!r}: move one away")
    return best
