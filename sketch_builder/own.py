"""A user's own stroke files, with a folder or a file for each class."""

import collections
import itertools
import mimetypes
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fdsl_gen import Error, UsageError
from fdsl_gen.progress import progress_bar, say
from sketch_builder.catalogue import Classes, ClassMap, class_map, plain, unknown
from sketch_builder.drawings import KEY, Drawings
from sketch_builder.formats import has_strokes, suffix_of
from sketch_builder.formats.many import read_each
from sketch_builder.local import listed, quickdraw_class, walk

_SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_VALIDATION = ("val", "valid", "validation")  # the test split, where there is no other
_PER_FILE = 1 << 32  # a drawing's key is its file's number times this, plus its own place in the file, from 1


@dataclass(frozen=True)
class Part:
    """The files of one class, in one split if the folder has splits."""

    name: str
    split: str | None
    files: list[Path]


def holds_strokes(folder: str | Path) -> bool:
    """Whether a folder is a source for `select`, and not a folder of images or a stored dataset."""
    strokes = pictures = 0
    for path in walk(Path(folder).expanduser()):
        if has_strokes(path):
            if quickdraw_class(path):
                return True
            strokes += 1
        elif path.suffix == ".h5" or (mimetypes.guess_type(path.name)[0] or "").startswith("image/"):
            pictures += 1
    return strokes > pictures


def is_own(folder: Path, classes: Classes | None) -> bool:
    """Whether the folder, and not QuickDraw, names the classes: it does unless the files are named as QuickDraw's."""
    paths = list(walk(folder))
    try:
        wanted = {name for names in class_map("table1" if classes is None else classes).values() for name in names}
    except UsageError:
        wanted = set()
    if wanted and wanted <= set(map(quickdraw_class, paths)):
        return False
    named = [bool(quickdraw_class(path)) for path in paths if has_strokes(path)]
    return sum(named) < len(named) / 2 if wanted else not all(named)


def find_parts(folder: Path, tell: bool) -> list[Part]:
    """Each class's files. Wrapper folders are passed through, and folders named for splits are splits."""
    paths = list(walk(folder))
    places = {path: path.relative_to(folder).parts for path in paths if has_strokes(path)}
    while len({place[0] for place in places.values()}) == 1 and min(map(len, places.values())) > 2:
        places = {path: place[1:] for path, place in places.items()}
    splits = _splits(folder, {place[0] for place in places.values() if len(place) > 1})
    files = collections.defaultdict(list)
    for path, place in places.items():
        split = splits.get(place[0])
        if splits and not split:
            continue
        name, *deeper = place[1:] if split else place
        if deeper:
            files[name, split].append(path)
        elif suffix_of(path) != ".svg":
            files[name[: name.lower().rindex(suffix_of(path))], split].append(path)
    if not files:
        raise Error(f"{folder} has no class folders: put each SVG file in a folder named for its class")
    if tell and (unused := sorted(set(paths).difference(*files.values()))):
        say(f"{folder}: left out, as they hold no strokes or are in no class: {listed([p.name for p in unused], 3)}")
    return [Part(name, split, files[name, split]) for name, split in sorted(files)]


def _splits(folder: Path, names: set[str]) -> dict[str, str]:
    """The split that each folder stands for, or nothing if the folders are classes."""
    if not any(_SPLITS.get(name.lower()) == "train" for name in names):
        return {}
    splits = {name: _SPLITS[name.lower()] for name in names if name.lower() in _SPLITS}
    validation = {name: "test" for name in names if name.lower() in _VALIDATION}
    if others := sorted(names - splits.keys() - validation.keys()):
        if len(splits) + len(validation) == 1:
            return {}  # a class of trains
        raise Error(f"{folder} has {others[0]!r} beside folders named for splits: move it into one of them, or away")
    return splits if "test" in splits.values() else splits | validation


def own_class_map(classes: Classes | None, parts: list[Part], folder: Path) -> ClassMap:
    """Labels for the folder's classes: all of them, or those that `classes` names."""
    names = list(dict.fromkeys(part.name for part in parts))

    def resolve(name: str) -> str:
        if matches := [name] if name in names else [own for own in names if plain(own) == plain(name)]:
            return matches[0]
        raise unknown(str(folder), name, names)

    return class_map("all" if classes is None else classes, resolve, names)


def read_parts(parts: list[Part], workers: int | None, progress: bool) -> list[Drawings]:
    """Each part's drawings, with keys that say where they came from. Every unreadable file is named at once."""
    paths, found, problems = [path for part in parts for path in part.files], [], []
    results = enumerate(read_each(paths, workers))
    with progress_bar(len(paths), "file", progress, desc="reading") as bar:
        for part in parts:
            read_so_far = []
            for number, result in itertools.islice(results, len(part.files)):
                if isinstance(result, Error):
                    problems.append((paths[number], result))
                else:
                    read_so_far.append(_keyed(result, number))
                bar.update()
            found.append(Drawings.joined(read_so_far))
    if problems:
        others = [str(path) for path, _ in problems[1:]]
        raise Error(f"{problems[0][1]}. Also unreadable: {listed(others)}" if others else str(problems[0][1]))
    return found


def _keyed(drawings: Drawings, number: int) -> Drawings:
    keys = np.arange(1, len(drawings) + 1, dtype="<u8") + number * _PER_FILE
    drawings.data[drawings.starts[:, None] + np.arange(KEY, KEY + 8)] = keys.view(np.uint8).reshape(-1, 8)
    return drawings


def origins(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The number of each key's file, and the drawing's index in it."""
    return keys // _PER_FILE, keys % _PER_FILE - 1
