"""Chosen sketches as a dataset, which `fdsl_gen.write` stores like any other."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fdsl_gen import Dataset, Error, UsageError, option
from sketch_builder.catalogue import ClassMap, class_map
from sketch_builder.download import BASE_URL, fetch
from sketch_builder.local import find_files
from sketch_builder.rendering import Look, import_cairo

if TYPE_CHECKING:
    from sketch_builder.spool import Table

CREDIT = "The Quick, Draw! dataset, by Google and the game's players, under CC BY 4.0"


@dataclass(frozen=True, kw_only=True)
class Settings(Look):
    train_per_class: int = option(10_000, "Training sketches for each label.", 0, 10_000_000)
    test_per_class: int = option(2500, "Test sketches for each label.", 0, 10_000_000)
    seed: int = option(0, "Seed of the choice and the order.", 0, 2**63 - 1)
    unrecognized: bool = option(False, "Also use drawings that the game didn't recognise.")


@dataclass(eq=False, repr=False)
class Sketches(Dataset):
    settings: Settings
    class_map: ClassMap
    tables: dict[str, "Table"]
    fingerprint: str  # of the chosen drawings
    split: str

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
        head = {"family": "quickdraw", "revision": self.revision}
        return head | dataclasses.asdict(self.settings) | {"class_map": classes, "drawings": self.fingerprint}

    def splits(self) -> dict[str, Dataset]:
        return {name: dataclasses.replace(self, split=name) for name in self.tables}

    def provenance(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        chosen = self.tables[self.split].take(self._rows(rows))
        names = np.array([name for names in self.class_map.values() for name in names], "S")
        return {"key_id": chosen["key"], "quickdraw_class": names[chosen["source"]]}

    def _labels(self, rows: np.ndarray) -> np.ndarray:
        labels = np.repeat(np.arange(len(self.class_map)), [len(names) for names in self.class_map.values()])
        return labels[self.tables[self.split].take(rows)["source"]]

    def _read(self, rows: np.ndarray, out: np.ndarray) -> None:
        table = self.tables[self.split]
        drawings = table.spool.drawings(chosen := table.take(rows))
        if len(blank := self.settings.paint(drawings, out)):
            raise Error(f"the drawing with key {chosen['key'][blank[0]]} renders blank: raise --line-width or --size")


def select(
    classes: str | Path | Sequence[str] | Mapping[str, Any] = "table1",
    source: str | Path | None = None,
    *,
    base_url: str = BASE_URL,
    workers: int | None = None,
    progress: bool = False,
    **settings: Any,
) -> Sketches:
    """The dataset that `sketch-build` writes, from the files in `source` or else downloaded. See `Settings`."""
    from sketch_builder import selection

    chosen, mapping = Settings(**settings), class_map(classes)
    if not chosen.train_per_class + chosen.test_per_class:
        raise UsageError("train_per_class and test_per_class are both 0: there is nothing to build")
    if chosen.renderer == "cairo":
        import_cairo()
    wanted = selection.shares(mapping, chosen.train_per_class, chosen.test_per_class)
    names = [share.name for share in wanted]
    files = fetch(names, base_url, progress) if source is None else find_files(Path(source).expanduser(), names)
    tables = selection.choose(wanted, files, chosen.seed, chosen.unrecognized, workers, progress)
    return Sketches(chosen, mapping, tables, selection.fingerprint(tables), next(iter(tables)))
