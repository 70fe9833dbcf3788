"""Turns the names in a stage into the datasets that it trains and is tested on."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import fdsl_gen
import sketch_builder
from benchmarks.data import basic
from benchmarks.data.files import image_folder
from benchmarks.data.public import PUBLIC, Missing, Pair
from benchmarks.suite import Stage, require_known
from benchmarks.training.machine import Machine
from fdsl_gen import Dataset, Error
from fdsl_gen.options import options_of
from fdsl_gen.store import manifest
from sketch_builder.formats import SUFFIXES, suffix_of


class Data(NamedTuple):
    """All that a stage can see."""

    train: Dataset
    unlabelled: Dataset | None
    test: Dataset | None

    @property
    def recipes(self) -> dict[str, Any]:
        return {role: data.recipe for role, data in self._asdict().items() if data is not None}


@dataclass
class Sources:
    out: Path  # datasets that are built go under here
    machine: Machine
    folders: dict[str, Path]  # what the user supplied, by name
    validate: bool = False  # whether to test on a tenth of the training data, and leave the test split alone
    _pairs: dict[str, Pair | Missing] = field(default_factory=dict)

    def data(self, stage: Stage, target: str) -> Data:
        """Subsets are chosen here, by label. After that the unlabelled images have none."""
        own = target if stage.data == "target" else stage.data
        train, test = self._split(own, stage)
        classes, unlabelled = train.classes, None
        if stage.test:
            test = self._split(stage.test, stage)[1]
            test = test and basic.with_classes(test, classes, f"{own} and {stage.test}")
        if stage.unlabelled and stage.unlabelled_per_class != 0:
            unlabelled = self._split(stage.unlabelled, stage)[0]
            if stage.unlabelled_per_class:
                unlabelled = basic.first_per_class(unlabelled, stage.unlabelled_per_class)
            unlabelled = basic.without_labels(unlabelled)
        return Data(basic.first_per_class(train, stage.per_class) if stage.per_class else train, unlabelled, test)

    def _split(self, name: str, stage: Stage) -> Pair:
        if name in fdsl_gen.FAMILIES:
            return self._formula(name, stage)
        if (key := json.dumps([name, stage.size])) not in self._pairs:
            try:
                pair = self._open(name, stage.size)
                self._pairs[key] = basic.cut_validation(pair[0]) if self.validate else pair
            except Missing as error:
                self._pairs[key] = error
        if isinstance(found := self._pairs[key], Missing):
            raise found
        return found

    def _formula(self, name: str, stage: Stage) -> Pair:
        if (key := json.dumps([name, stage.size, stage.formula, stage.stored])) not in self._pairs:
            family = fdsl_gen.FAMILIES[name]
            for given in stage.formula:
                require_known(given, [spec.name for spec in options_of(family)], f"parameter of {name}")
            defaults: dict[str, Any] = {"size": stage.size, "val_instances": 8}
            formula = family(**defaults | stage.formula)
            splits = formula.splits()
            self._pairs[key] = self._stored(formula) if stage.stored else (splits["train"], splits.get("val"))
        return self._pairs[key]  # type: ignore[return-value]

    def _open(self, name: str, size: int) -> Pair:
        if name == "photos" and name not in self.folders:
            name = "cifar10"
        if name == "sketches":
            return self._sketches(self.folders.get(name), size)
        if name in PUBLIC:
            load, parent = PUBLIC[name]
            if name in self.folders and (_is_dataset(self.folders[name]) or (self.folders[name] / "train").is_dir()):
                return _folder(self.folders[name], size)
            return load(name, self.folders.get(name, self.folders.get(parent)), size)
        folder = self.folders.get(name, Path(name).expanduser())
        if not folder.is_dir():
            known = ", ".join([*PUBLIC, *fdsl_gen.FAMILIES])
            raise Missing(
                f"{name}: no such folder, and it is none of {known}; check the name, or pass --data {name}=DIR"
            )
        if (folder / "cifar-10-batches-py").is_dir() or folder.name == "cifar-10-batches-py":
            return PUBLIC["cifar10"][0]("cifar10", folder, size)
        return _folder(folder, size)

    def _sketches(self, folder: Path | None, size: int) -> Pair:
        if folder and (_is_dataset(folder) or not any(suffix_of(path) in SUFFIXES[:2] for path in folder.rglob("*"))):
            return _folder(folder, size)
        try:
            return self._stored(sketch_builder.select("table1", folder, size=size, progress=self.machine.leads))
        except Error as error:
            raise Missing(f"sketches: {error}. Or build them with sketch-build, and pass --sketches DIR") from None

    def _stored(self, data: Dataset) -> Pair:
        folder = self.out / "data" / f"{data.recipe['family']}-{manifest.fingerprint(data.recipe)[:8]}"
        if self.machine.leads:
            fdsl_gen.write(data, folder, progress=True)
        self.machine.wait()
        return _folder(folder, 0)


def _is_dataset(folder: Path) -> bool:
    return (folder / manifest.NAME).exists() and not (folder / "train").is_dir()


def _folder(folder: Path, size: int) -> Pair:
    if not _is_dataset(folder):
        return image_folder(folder, size)
    train = fdsl_gen.load(folder)
    splits = train.splits()
    test = splits.get("test", splits.get("val"))
    # A user's formula can change under one recipe, so the digests of the pixels stand in it too.
    train.recipe["pixels"] = manifest.fingerprint([entry.digest for entry in train.manifest.shards])
    return train, test
