"""Chosen sketches as a dataset, which `fdsl_gen.write` stores like any other."""

import dataclasses
import functools
import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fdsl_gen import Dataset, Error, UsageError, option
from fdsl_gen.progress import say
from sketch_builder import own
from sketch_builder.catalogue import Classes, ClassMap, class_map
from sketch_builder.download import BASE_URL, fetch
from sketch_builder.drawings import Drawings
from sketch_builder.local import find_files, read_class
from sketch_builder.rendering import Look, import_cairo

if TYPE_CHECKING:
    from sketch_builder.selection import Share
    from sketch_builder.spool import Table

CREDIT = "The Quick, Draw! dataset, by Google and the game's players, under CC BY 4.0"
_PAPER = {"train_per_class": 10_000, "test_per_class": 2500}
_TESTED = 5  # one in so many of a user's own drawings


@dataclass(frozen=True, kw_only=True)
class Settings(Look):
    train_per_class: int | None = option(
        None, "Training sketches for each label.  [default: 10,000 of QuickDraw's, or the rest of yours]", 0, 10_000_000
    )
    test_per_class: int | None = option(
        None, "Test sketches for each label.  [default: 2,500 of QuickDraw's, or a fifth of yours]", 0, 10_000_000
    )
    seed: int = option(0, "Seed of the choice and the order.", 0, 2**63 - 1)
    unrecognized: bool = option(False, "Also use drawings that the game didn't recognise.")


@dataclass(eq=False, repr=False)
class Sketches(Dataset):
    """Drawings chosen from QuickDraw."""

    settings: Settings
    class_map: ClassMap
    tables: dict[str, "Table"]
    fingerprint: str  # of the chosen drawings
    split: str
    source_labels: np.ndarray  # the label of each share

    family = "quickdraw"
    revision = 1  # raised whenever the pixels or the choice change
    credit = CREDIT
    block_bytes = 1 << 19

    def __len__(self) -> int:
        return self.tables[self.split].count

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.settings.size, self.settings.size, 1

    @property
    def classes(self) -> list[str]:
        return list(self.class_map)

    @property
    def recipe(self) -> dict[str, Any]:
        classes = [[label, names] for label, names in self.class_map.items()]
        head = {"family": self.family, "revision": self.revision}
        return head | dataclasses.asdict(self.settings) | {"class_map": classes, "drawings": self.fingerprint}

    def splits(self) -> dict[str, Dataset]:
        return {name: dataclasses.replace(self, split=name) for name in self.tables}

    def provenance(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        chosen = self.tables[self.split].take(self._rows(rows))
        names = np.array([name for names in self.class_map.values() for name in names], "S")
        return {"key_id": chosen["key"], "quickdraw_class": names[chosen["source"]]}

    def _labels(self, rows: np.ndarray) -> np.ndarray:
        return self.source_labels[self.tables[self.split].take(rows)["source"]]

    def _read(self, rows: np.ndarray, out: np.ndarray) -> None:
        table = self.tables[self.split]
        drawings = table.spool.drawings(chosen := table.take(rows))
        if len(blank := self.settings.paint(drawings, out)):
            raise Error(f"the drawing with key {chosen['key'][blank[0]]} renders blank: raise --line-width or --size")


@dataclass(eq=False, repr=False)
class OwnSketches(Sketches):
    """Drawings chosen from a user's own files."""

    files: np.ndarray  # their paths inside the source, as UTF-8

    family = "strokes"
    credit = ""

    def provenance(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        numbers, places = own.origins(self.tables[self.split].take(self._rows(rows))["key"])
        return {"source_file": self.files[numbers], "source_index": places}


def select(
    classes: Classes | None = None,
    source: str | Path | None = None,
    *,
    base_url: str = BASE_URL,
    workers: int | None = None,
    progress: bool = False,
    **settings: Any,
) -> Sketches:
    """The dataset that `sketch-build` writes, from the files in `source` or else downloaded. See `Settings`.

    Without `classes`, it has Table 1's classes of QuickDraw, or all the classes of a folder of your own.
    """
    chosen, folder = Settings(**settings), None if source is None else Path(source).expanduser()
    if chosen.train_per_class == chosen.test_per_class == 0:
        raise UsageError("train_per_class and test_per_class are both 0: there is nothing to build")
    if chosen.renderer == "cairo":
        import_cairo()
    if folder is not None and own.is_own(folder, classes):
        return _from_own(classes, folder, chosen, workers, progress)
    return _from_quickdraw("table1" if classes is None else classes, folder, base_url, chosen, workers, progress)


def _from_quickdraw(
    classes: Classes, folder: Path | None, base_url: str, chosen: Settings, workers: int | None, progress: bool
) -> Sketches:
    from sketch_builder.selection import Share, equal_shares

    counts: dict[str, Any] = {
        key: n if getattr(chosen, key) is None else getattr(chosen, key) for key, n in _PAPER.items()
    }
    mapping = class_map(classes)
    wanted = [name for names in mapping.values() for name in names]
    files = fetch(wanted, base_url, progress) if folder is None else find_files(folder, wanted)
    shares = [
        [
            Share(name, functools.partial(read_class, files[name], name), train, test)
            for name, train, test in zip(names, *(equal_shares(n, len(names)) for n in counts.values()), strict=True)
        ]
        for names in mapping.values()
    ]
    return Sketches(*_chosen(dataclasses.replace(chosen, **counts), mapping, shares, workers, progress))


def _from_own(classes: Classes | None, folder: Path, chosen: Settings, workers: int | None, progress: bool) -> Sketches:
    found = own.find_parts(folder, progress)
    mapping = own.own_class_map(classes, found, folder)
    labelled = [[part for part in found if part.name in names] for names in mapping.values()]
    parts = [part for group in labelled for part in group]
    drawings = iter(own.read_parts(parts, workers, progress))
    shares = [_own_shares(group, [next(drawings) for _ in group], chosen, progress) for group in labelled]
    files = np.array([path.relative_to(folder).as_posix().encode(errors="replace") for p in parts for path in p.files])
    return OwnSketches(*_chosen(chosen, mapping, shares, workers, False), files)


def _own_shares(parts: list[own.Part], drawings: list[Drawings], chosen: Settings, tell: bool) -> list["Share"]:
    """One label's shares: the counts that were asked for, and otherwise all that there is."""
    from sketch_builder.selection import Share, distinct, equal_shares

    def asked(total: int | None, other_split: str) -> list[int | None]:
        counts = iter(equal_shares(total or 0, sum(part.split != other_split for part in parts)))
        if total and parts and all(part.split == other_split for part in parts):
            raise Error(f"{parts[0].name} is only in the {other_split} folder, so it can't give {total:,} to the other")
        if total is None:
            return [0 if part.split == other_split else None for part in parts]
        return [0 if part.split == other_split else next(counts) for part in parts]

    shares = []
    trains, tests = asked(chosen.train_per_class, "test"), asked(chosen.test_per_class, "train")
    for part, held, train, test in zip(parts, drawings, trains, tests, strict=True):
        count = distinct(held, chosen.unrecognized)
        if tell and count < len(held):
            say(f"{part.name}: left out {len(held) - count:,} drawings that are repeats, empty or unrecognised")
        if test is None:
            test = count if part.split == "test" else min(math.ceil(count / _TESTED), max(count - 1, 0))
        load = functools.partial(lambda drawings: drawings, held)
        shares.append(Share(part.name, load, count if train is None else train, test, exact=train is not None))
    return shares


def _chosen(
    chosen: Settings, mapping: ClassMap, shares: list[list["Share"]], workers: int | None, progress: bool
) -> tuple[Settings, ClassMap, dict[str, "Table"], str, str, np.ndarray]:
    """The fields of `Sketches`, from each label's shares."""
    from sketch_builder import selection

    wanted = [share for group in shares for share in group]
    if not (tables := selection.choose(wanted, chosen.seed, chosen.unrecognized, workers, progress)):
        raise Error("the source has no drawing to build from: those marked unrecognised need --unrecognized")
    labels = np.repeat(np.arange(len(shares)), list(map(len, shares)))
    return chosen, mapping, tables, selection.fingerprint(tables), next(iter(tables)), labels
