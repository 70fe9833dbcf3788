"""Where finished work is kept, under a hash of all that decides it, so that equal work is done once."""

import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from benchmarks.data.roles import Data
from benchmarks.settings import changed
from benchmarks.stage import Stage
from benchmarks.training.machine import Machine
from benchmarks.weights import files
from benchmarks.weights.description import Description
from fdsl_gen import Error
from fdsl_gen.store.files import staged
from fdsl_gen.store.manifest import fingerprint

REVISION = 2  # raised whenever the same settings would train differently, as when a default changes
# The data's recipes and the weights' checksum stand for the first of these; the last don't change the weights.
_NOT_IN_KEYS = {"data", "formula", "shares", "stored", "per_class", "keep_aspect", "restyle", "weights", "seed"}
_NOT_IN_KEYS |= {"unlabelled", "unlabelled_per_class", "labelled_per_class", "test", "evaluators", "evaluations"}


def stage_key(stage: Stage, data: Data, seed: int, start: object) -> str:
    """Only settings that aren't at their defaults count, so a new setting leaves finished stages as they are."""
    settings = {name: value for name, value in changed(stage).items() if name not in _NOT_IN_KEYS}
    if stage.steps:
        settings.pop("epochs", None)
    recipes = {role: recipe for role, recipe in data.recipes.items() if role != "test"}
    return fingerprint([REVISION, settings, seed, recipes, data.train.classes, start])


@dataclass(frozen=True)
class Shelf:
    out: Path
    machine: Machine
    shared: Path | None = None  # a folder where pre-training is also kept, for other runs

    def path(self, key: str) -> Path:
        return self.out / "stages" / f"{key}.safetensors"

    def terms_path(self, key: str) -> Path:
        return self.path(key).with_suffix(".terms.safetensors")

    def finished(self, key: str, shared: bool) -> Description | None:
        """A stage's description, if every process finds its files sound."""
        path = self.path(key)
        if shared and self.shared and self.machine.leads and not path.exists() and (self.shared / path.name).exists():
            _copy(self.shared / path.name, path)
        self.machine.wait()
        description = None
        if path.exists():
            try:
                found = files.read(path)[1]
                if found.carries:
                    files.read(self.terms_path(key))
                description = found if found.training else None
            except Error:
                self.machine.say(f"{path} is damaged: its stage runs again")
        return description if all(self.machine.everyones(description is not None)) else None

    def keep(self, key: str, state: files.State, terms: files.State, description: Description, shared: bool) -> None:
        path = self.path(key)
        if self.machine.leads:
            if description.carries:
                files.save(self.terms_path(key), terms, Description())
            files.save(path, state, description)
            if shared and self.shared:
                with suppress(OSError):  # a full or read-only cache costs only time, later
                    _copy(path, self.shared / path.name)
            for leftover in path.parent.glob(f"{key}.checkpoint*"):
                leftover.unlink(missing_ok=True)
        self.machine.wait()

    def remembered[T](self, kind: type[T], deciding: Any, work: Callable[[], T]) -> T:
        """A measurement: from its file if there is one, or else from `work`, in which every process takes part."""
        path, found = self.out / "stages" / "measured" / f"{fingerprint([REVISION, deciding])}", None
        with suppress(OSError, msgspec.DecodeError, ValueError):
            checksum, _, text = path.read_text().partition("\n")
            found = msgspec.json.decode(text, type=kind) if checksum == fingerprint(text) else None
        if all(self.machine.everyones(found is not None)) and found is not None:
            return found
        found = work()
        if self.machine.leads:
            path.parent.mkdir(parents=True, exist_ok=True)
            text = msgspec.json.encode(found).decode()
            with staged(path) as temporary:
                temporary.write_text(f"{fingerprint(text)}\n{text}")
        return found


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with staged(target) as temporary:
        shutil.copyfile(source, temporary)
