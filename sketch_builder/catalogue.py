"""QuickDraw's 345 classes, and maps from a dataset's classes to them."""

import collections
import difflib
import functools
import re
import tomllib
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fdsl_gen import UsageError

ClassMap = dict[str, list[str]]
Classes = str | Path | Sequence[str] | Mapping[str, Any]  # 'table1', 'all', names, a TOML file or a mapping

TABLE_1: ClassMap = {  # in the order of CIFAR-10's labels
    "airplane": ["airplane"],
    "automobile": ["car", "police car"],
    "bird": ["bird", "duck", "flamingo", "owl", "parrot", "penguin", "swan"],
    "cat": ["cat", "lion", "tiger"],
    "deer": [],
    "dog": ["dog"],
    "frog": ["frog"],
    "horse": ["horse"],
    "ship": ["cruise ship", "sailboat", "speedboat"],
    "truck": ["truck", "firetruck"],
}


class Official(NamedTuple):
    """A class and its binary file."""

    name: str
    size: int
    sha256: str


def plain(name: str) -> str:
    """A name without the differences of case and separators that people make."""
    return re.sub(r"[\W_]+", "", name.casefold())


@functools.cache
def catalogue() -> dict[str, Official]:
    """Every class, by its plain name."""
    rows = (line.split("\t") for line in Path(__file__).with_name("quickdraw.tsv").read_text().splitlines()[1:])
    return {plain(name): Official(name, int(size), sha256) for name, size, sha256 in rows}


def official(name: str) -> Official:
    if found := catalogue().get(plain(name)):
        return found
    raise unknown("QuickDraw", name, (entry.name for entry in catalogue().values()))


def unknown(owner: str, name: str, names: Iterable[str]) -> UsageError:
    by_plain = {plain(known): known for known in names}
    nearest = [by_plain[key] for key in difflib.get_close_matches(plain(name), by_plain, 3, 0.3)]
    hint = f": the nearest are {', '.join(nearest)}" if nearest else ""
    return UsageError(f"{owner} has no class {name!r}{hint}")


def class_map(
    classes: Classes, resolve: Callable[[str], str] = lambda name: official(name).name, every: Sequence[str] = ()
) -> ClassMap:
    """The source's classes behind each label. For a source other than QuickDraw, give its spelling and its classes."""
    if isinstance(classes, str | Path):
        classes = _from_text(str(classes), every or [entry.name for entry in catalogue().values()])
    if not isinstance(classes, Mapping):
        classes = {name: [name] for name in _once([resolve(name) for name in classes])}
    result = {}
    for label, given in classes.items():
        names = [given] if isinstance(given, str) else given
        if not label.strip() or not isinstance(names, list | tuple) or not all(isinstance(n, str) for n in names):
            raise UsageError(f'class {label!r} needs a list of classes, as in pet = ["cat", "dog"]')
        result[label] = [resolve(name) for name in names]
    if not _once([name for names in result.values() for name in names]):
        raise UsageError("--classes names no QuickDraw class, nor any of the source's")
    return result


def _once(names: list[str]) -> list[str]:
    if twice := [name for name, count in collections.Counter(names).items() if count > 1]:
        raise UsageError(f"the class {twice[0]!r} is listed twice, and a drawing can have only one label")
    return names


def _from_text(text: str, every: Sequence[str]) -> Sequence[str] | Mapping[str, Any]:
    if plain(text) in ("table1", "all"):
        return TABLE_1 if plain(text) == "table1" else every
    if not re.search(r"[./]", text):
        return [name.strip() for name in re.split(r"[,;\n]", text) if name.strip()]
    try:
        table = tomllib.loads(Path(text).expanduser().read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"the class file {text} can't be read: {error.strerror}") from None
    except ValueError as error:
        raise UsageError(f'{text} is not UTF-8 TOML with lines like pet = ["cat", "dog"]: {error}') from None
    return table["classes"] if list(table) == ["classes"] and isinstance(table["classes"], dict) else table
