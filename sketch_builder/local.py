"""Finds each class's file in a folder, under the names that browsers and people give them."""

import collections
import filecmp
import re
from pathlib import Path
from urllib.parse import unquote

from fdsl_gen import Error
from sketch_builder.catalogue import plain
from sketch_builder.formats import SUFFIXES, suffix_of

_PREFIX = re.compile(r"^((quickdraw|dataset|full|binary|simplified|raw|sketchrnn|numpy|bitmap|train)[\W_]+)+")
_ENDING = re.compile(r"( ?\([0-9]+\)|[ -]+copy( [0-9]+)?|\.[a-z]+)+$")


def find_files(folder: Path, names: list[str]) -> dict[str, Path]:
    """The file of each class, at any depth. Where a class has several formats, the quickest to read is taken."""
    if not folder.is_dir():
        raise Error(f"{folder} is not a folder: --source takes the folder that holds the QuickDraw files")
    found = collections.defaultdict(list)
    for path in sorted(folder.rglob("*")):
        if suffix_of(path) in SUFFIXES and not path.name.startswith(".") and path.is_file():
            found[plain(_PREFIX.sub("", _ENDING.sub("", unquote(path.name).lower())))].append(path)
    if missing := [name for name in names if plain(name) not in found]:
        listed = ", ".join(missing[:21]) + (f" and {len(missing) - 21} more" if len(missing) > 21 else "")
        raise Error(
            f"{folder} has no file for {listed}: add files named like '{missing[0]}.bin' or .ndjson, .csv, .npz"
        )
    return {name: _best(name, folder, found[plain(name)]) for name in names}


def _best(name: str, folder: Path, paths: list[Path]) -> Path:
    def cost(path: Path) -> tuple[bool, bool, int, int]:
        inside, suffix = path.relative_to(folder), suffix_of(path)
        raw = "raw" in re.split(r"[\W_]+", unquote(str(inside)).lower())
        return suffix == ".npy", raw, SUFFIXES.index(suffix), len(inside.parts)

    best, *others = sorted(paths, key=cost)
    for other in others:
        if cost(other) == cost(best) and not filecmp.cmp(best, other, shallow=False):
            raise Error(f"{best} and {other} differ, and both are named for {name!r}: move one away")
    return best
