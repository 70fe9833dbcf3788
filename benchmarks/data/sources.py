"""Opens a source by its name: a public dataset, a folder, a formula, or a mixture of those."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import fdsl_gen
import sketch_builder
from benchmarks.data import formulas, sketches
from benchmarks.data.files import Files, Reading, image_folder, is_dataset
from benchmarks.data.public import PUBLIC, Missing, Pair, shards
from benchmarks.stage import Stage
from benchmarks.training.machine import Machine
from fdsl_gen import Dataset, Error
from fdsl_gen.sources import find_family, split_source
from fdsl_gen.store.manifest import fingerprint
from sketch_builder import own


@dataclass(frozen=True, eq=False)
class Source:
    name: str
    train: Dataset
    test: Dataset | None
    reading: Reading  # how a file becomes such an image
    kind: str  # "formula", "sketches", or "images", which may be natural ones
    restyled: bool = False

    @property
    def identity(self) -> str:
        """Of its training images, at whatever size they are read."""
        return self.train.recipe.get("files") or fingerprint(self.train.recipe)


@dataclass
class Sources:
    out: Path  # datasets that are built go under here
    machine: Machine
    folders: dict[str, Path]  # what the user supplied, by name
    reading: Reading | None = None  # of trained weights, in place of what a stage says
    _opened: dict[str, Source | Missing] = field(default_factory=dict)
    _said: set[str] = field(default_factory=set)

    def open(self, name: str, stage: Stage, masks: bool = False) -> Source:
        """Each source is opened once, and then says what was found in it."""
        reading = self.reading or Reading(stage.keep_aspect, sketches=stage.restyle or name == "sketches")
        drawn = [stage.formula, stage.shares, stage.stored, masks] if formulas.families_of(name) else stage.shares
        if (key := json.dumps([name, stage.size, repr(reading), drawn], default=str)) not in self._opened:
            try:
                self._opened[key] = self._source(name, stage, reading, masks)
            except Missing as error:
                self._opened[key] = error
        if isinstance(found := self._opened[key], Missing):
            raise found
        return found

    def say_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            self.machine.say(message)

    def _source(self, name: str, stage: Stage, reading: Reading, masks: bool) -> Source:
        names = [name] if name in self.folders else split_source(name)
        parts = [self._part(part, stage, reading, masks) for part in names]
        source = parts[0] if len(parts) == 1 else _mixture(name, parts, stage)
        if stage.stored and source.kind == "formula" and formulas.families_of(name):
            whole = (
                source.train if len(parts) == 1 else fdsl_gen.Mix([part.train for part in parts], stage.shares or None)
            )
            train, test = self._stored(whole)
            return replace(source, train=train, test=test)
        return source

    def _part(self, name: str, stage: Stage, reading: Reading, masks: bool) -> Source:
        if name not in self.folders and (family := find_family(name)):
            splits = formulas.formula(name, family, stage.formula, stage.size, masks).splits()
            return Source(name, splits["train"], splits.get("val"), Reading(), "formula")
        train, test = self._pair(name, stage.size, reading)
        for split, data in (("train", train), ("test", test)):
            if data is not None:
                found = f"{name} ({split}): {len(data):,} images in {len(data.classes):,} classes"
                self.say_once(data.summary if isinstance(data, Files) else found)
        if formulas.is_formula(train.recipe):
            return Source(name, train, test, Reading(), "formula")
        if sketches.has_our_look(train.recipe):
            return Source(name, train, test, Reading(sketches=True), "sketches")
        if not reading.sketches:
            kind = "sketches" if sketches.is_drawn(train.recipe) else "images"
            return Source(name, train, test, getattr(train, "reading", reading), kind)
        self.say_once(f"{name}: each sketch is redrawn white on black, centred, with one width of pen")
        if not isinstance(train, Files):  # files are redrawn as they are read
            train, test = sketches.restyled(train, stage.size), test and sketches.restyled(test, stage.size)
        return Source(name, train, test, getattr(train, "reading", reading), "sketches", restyled=True)

    def _pair(self, name: str, size: int, reading: Reading) -> Pair:
        if name == "photos" and name not in self.folders:
            name = "cifar10"
        if name == "sketches" and name not in self.folders:
            return self._drawn(None, size)
        if name in PUBLIC:
            load, parent = PUBLIC[name]
            return load(name, self.folders.get(name, self.folders.get(parent)), size, reading)
        folder = self.folders.get(name, Path(name).expanduser())
        if not folder.is_dir():
            known = ", ".join([*PUBLIC, *fdsl_gen.FAMILIES])
            raise Missing(
                f"{name}: no such folder, and it is none of {known}; check the name, or pass --data {name}=DIR"
            )
        if is_dataset(folder):
            return shards(folder)
        if (folder / "cifar-10-batches-py").is_dir() or folder.name == "cifar-10-batches-py":
            return PUBLIC["cifar10"][0]("cifar10", folder, size, reading)
        if reading.sketches and sketch_builder.holds_strokes(folder):
            return self._drawn(folder, size)
        return image_folder(folder, size, reading=reading, adapting=name == "sketches")

    def _drawn(self, folder: Path | None, size: int) -> Pair:
        try:
            unsplit = folder and own.is_own(folder, None) and not any(p.split for p in own.find_parts(folder, False))
            counts: dict[str, Any] = {"test_per_class": 0} if unsplit else {}
            return self._stored(sketch_builder.select(source=folder, size=size, progress=self.machine.leads, **counts))
        except Error as error:
            raise Missing(f"sketches: {error}. Or build them with sketch-build, and pass --sketches DIR") from None

    def _stored(self, data: Dataset) -> Pair:
        folder = self.out / "data" / f"{data.recipe['family']}-{fingerprint(data.recipe)[:8]}"
        if self.machine.leads:
            fdsl_gen.write(data, folder, progress=True)
        self.machine.wait()
        return shards(folder)


def _mixture(name: str, parts: list[Source], stage: Stage) -> Source:
    size = None if len({part.train.shape[0] for part in parts}) == 1 else stage.size
    train = fdsl_gen.Mix([part.train for part in parts], stage.shares or None, size=size)
    tests = [part.test for part in parts if part.test is not None]
    kinds = {part.kind for part in parts}
    kind = next(kind for kind in ("images", "sketches", "formula") if kind in kinds)
    if len(tests) < len(parts):
        return Source(name, train, None, Reading(stage.keep_aspect), kind)
    tests = [fdsl_gen.Subset(test, range(len(test))) for test in tests]
    for test in tests:  # one part's may be called "val", and another's "test"
        test.split = "val"
    return Source(name, train, fdsl_gen.Mix(tests, size=size), Reading(stage.keep_aspect), kind)
