"""Trained weights, ready to see images as their tests did."""

from dataclasses import dataclass
from pathlib import Path

import msgspec

from benchmarks.results import store
from benchmarks.stage import IMAGENET_MEAN, IMAGENET_STD, Stage
from benchmarks.training import models
from benchmarks.training.inference import Frozen
from benchmarks.training.machine import Machine
from benchmarks.training.network import Network
from benchmarks.weights import files
from benchmarks.weights.description import Description
from benchmarks.weights.transplant import transplant
from fdsl_gen import UsageError


@dataclass(frozen=True)
class Model:
    name: str  # its path, as given
    description: Description
    frozen: Frozen
    checksum: str


def load(path: Path, model: str | None, as_is: bool, machine: Machine) -> Model:
    file = files.located(path)
    state, description = files.read(file)
    if not (description.model or model):
        raise UsageError(f"{path} doesn't say what model it is: name it with --model")
    description.model = model or description.model
    if not description.mean:
        _complete(description, file, state, machine)
    if as_is:
        description.reading = msgspec.structs.replace(description.reading, sketches=False)
    network = Network(description.stage(), len(description.class_names))
    transplant(state, network.body, description.classifies, path)
    frozen = Frozen(network.on(machine.device), description.stage(), machine)
    return Model(str(path), description, frozen, files.checksum(state))


def _complete(description: Description, file: Path, state: files.State, machine: Machine) -> None:
    """Weights of version 1 keep the rest in their run's results.json. For others it can only be assumed."""
    body = models.create(description.model, 2, description.crop or Stage.crop)
    heads = [tensor for name, tensor in state.items() if name.startswith(models.classifier_prefixes(body))]
    description.classifies = bool(heads)
    description.class_names = [str(label) for label in range(len(heads[0]) if heads else 2)]
    if description.weights and _complete_from_results(description, file):
        return
    own = {} if description.crop or description.model in models.PLAIN else body.pretrained_cfg
    description.mean, description.std = tuple(own.get("mean", IMAGENET_MEAN)), tuple(own.get("std", IMAGENET_STD))
    if not description.crop:
        description.crop = own.get("input_size", (3, 32, 32))[-1]
        description.size = int(description.crop / own.get("crop_pct", 1))
    machine.say(
        f"{file} doesn't say how it was trained, so its classes are numbered, and images are taken at "
        f"{description.crop} px with mean {list(description.mean)} and deviation {list(description.std)}"
    )


def _complete_from_results(description: Description, file: Path) -> bool:
    results = store.existing(file.parent.parent if file.parent.name == "stages" else file.parent)
    for row in results.rows if results else []:
        for run in row.runs:
            for outcome, stage in zip(run, row.stages, strict=False):
                if outcome.weights == description.weights:
                    description.mean, description.std = (tuple(stage.settings[name]) for name in ("mean", "std"))
                    description.instance_norm = stage.settings["instance_norm"]
                    if outcome is run[-1] and row.classes:
                        description.class_names = row.classes
                    return True
    return False
