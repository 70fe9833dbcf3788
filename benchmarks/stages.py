"""Runs a row's stages in turn. A stage is stored under a hash of all that decides it, so equal stages run once."""

import math
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import torch

from benchmarks import terms
from benchmarks.data.public import Missing
from benchmarks.data.sources import Data, Sources
from benchmarks.suite import Row, Stage
from benchmarks.training import models, weights
from benchmarks.training.loop import Trainer, train
from benchmarks.training.machine import Machine
from benchmarks.training.step import Setup
from fdsl_gen import Error, UsageError
from fdsl_gen.progress import say
from fdsl_gen.store.manifest import fingerprint

REVISION = 1  # raised whenever the same settings would train differently
_CLEAR_OF_CHANCE = 0.05  # or else a small test set would fail a run that has learnt


@dataclass(frozen=True)
class Planned:
    """A stage whose settings are checked and whose data is at hand."""

    stage: Stage
    data: Data
    start: str = ""  # a checksum of the weights file that it starts from


def plan(row: Row, target: str, sources: Sources) -> list[Planned]:
    """Everything that can go wrong before training does so here."""
    planned: list[Planned] = []
    for given in row.stages:
        models.check_name(given.model)
        wanted = terms.settle(given.terms, with_sketches=True)
        if not wanted:
            raise UsageError(f"a stage of row {row.name} has no loss term")
        needy = [name for name in wanted if terms.TERMS[name].needs_sketches]
        if needy and not given.unlabelled:
            raise UsageError(f"row {row.name}: the term {needy[0]} needs `unlabelled` data")
        if planned and (given.weights or given.model != planned[-1].stage.model):
            raise UsageError(
                f"row {row.name}: a later stage goes on from the one before, so it has the same model and no weights"
            )
        active = terms.settle(given.terms, with_sketches=given.unlabelled_per_class != 0)
        stage = msgspec.structs.replace(given, terms=active)
        if not (needy and given.unlabelled_per_class != 0):
            stage = msgspec.structs.replace(stage, unlabelled="", unlabelled_per_class=None)
        if active:
            planned.append(Planned(stage, sources.data(stage, target), _starting_weights(stage)))
    if not planned:
        raise UsageError(f"row {row.name} has nothing to train on without unlabelled images")
    return planned


def _starting_weights(stage: Stage) -> str:
    if stage.weights == "timm":
        try:
            return weights.checksum(models.create(stage.model, 0, stage.crop, pretrained=True).state_dict())
        except Exception as error:  # the hub's client has many kinds
            cause = str(error).strip().partition("\n")[0][:100]
            raise Missing(
                f"timm's weights for {stage.model} ({cause}): allow the download, or set `weights` to a file"
            ) from None
    if not stage.weights:
        return ""
    state = weights.read(Path(stage.weights).expanduser())[0]
    weights.transplant(state, models.create(stage.model, 2, stage.crop), False, stage.weights)
    return weights.checksum(state)


def run_chain(planned: list[Planned], seed: int, out: Path, machine: Machine, title: str) -> list[dict[str, Any]]:
    """Each stage's outcome, up to the first that diverges."""
    outcomes: list[dict[str, Any]] = []
    for number, item in enumerate(planned, 1):
        own_seed = seed if item.stage.seed is None else item.stage.seed
        settings = msgspec.to_builtins(item.stage) | {"seed": own_seed, "weights": item.start}
        for name in ("data", "test", "unlabelled", "formula"):  # the recipes stand for these
            del settings[name]
        before = outcomes[-1] if outcomes else None
        key = fingerprint(
            [REVISION, settings, item.data.recipes, item.data.train.classes, before and before["weights"]]
        )
        path = out / "stages" / f"{key}.safetensors"
        if (outcome := _finished(path, machine)) is None:
            label = title + (f", stage {number} of {len(planned)}" if len(planned) > 1 else "")
            outcome = _run(item, own_seed, before, path, machine, label)
        outcomes.append(outcome)
        if outcome.get("failure", "").startswith("diverged"):
            break
    return outcomes


def _finished(path: Path, machine: Machine) -> dict[str, Any] | None:
    outcome = None
    if path.exists():
        try:
            notes = weights.read(path)[1]
            if notes["carries"]:
                weights.read(_carried(path))
            outcome = notes
        except (Error, KeyError):
            say(f"{path} is damaged: its stage runs again")
    everywhere = machine.total(torch.tensor(int(outcome is not None), device=machine.device)) == machine.world
    return outcome if everywhere else None


def _carried(path: Path) -> Path:
    return path.with_suffix(".terms.safetensors")


def _run(
    item: Planned, seed: int, before: dict[str, Any] | None, path: Path, machine: Machine, title: str
) -> dict[str, Any]:
    stage, data, classes = item.stage, item.data, item.data.train.classes
    torch.manual_seed(seed)
    network = models.Network(stage, len(classes))
    previous = path.parent.parent / before["weights"] if before else None
    if before and previous:
        weights.transplant(weights.read(previous)[0], network.body, before["classes"] == fingerprint(classes), previous)
    elif stage.weights not in ("", "timm"):
        weights.transplant(weights.read(Path(stage.weights).expanduser())[0], network.body, False, stage.weights)
    network.to(machine.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    setup = Setup(network, stage, machine, data.train, data.unlabelled)
    made = terms.build(setup)
    carried = torch.nn.ModuleDict({name: term for name, term in made.items() if term.carried})
    if before and previous and before["carries"] and carried:
        carried.load_state_dict(weights.read(_carried(previous))[0])
    trainer, checkpoint = Trainer(setup, made, seed), path.with_suffix(".checkpoint")
    path.parent.mkdir(parents=True, exist_ok=True)
    outcome = train(trainer, data, checkpoint, title)
    if "clusters" in made:  # its classifier was never trained
        outcome = {name: value for name, value in outcome.items() if name not in ("accuracy", "confusion")} | {
            "accuracies": []
        }
    if stall := _stall(outcome, trainer, data):
        outcome.setdefault("failure", stall)
    outcome |= {
        "model": stage.model,
        "size": stage.size,
        "crop": stage.crop,
        "classes": fingerprint(classes),
        "seed": seed,
    }
    outcome |= {"weights": f"stages/{path.name}", "carries": bool(carried), "hardware": machine.describe()}
    if machine.leads:
        if carried:
            weights.save(_carried(path), carried.state_dict(), {})
        weights.save(path, trainer.average.body.state_dict(), outcome)
        for leftover in path.parent.glob(f"{path.stem}.*"):
            with suppress(FileNotFoundError):
                if leftover.suffix != ".safetensors":
                    leftover.unlink()
        score = f"{outcome['accuracy']:.2f}%" if "accuracy" in outcome else "done"
        waited = f"{outcome['data_wait']:.1%} of it waiting for data"
        say(f"{title}: {outcome.get('failure', score)} after {outcome['seconds']:.0f} s, {waited}")
    machine.wait()
    return outcome


def _stall(outcome: dict[str, Any], trainer: Trainer, data: Data) -> str:
    """Why the stage counts as stuck at chance, if it does."""
    if not outcome["losses"]:
        return ""
    for name, term in trainer.terms.items():
        if term.chance_loss and min(means[name] for _, means in outcome["losses"][-3:]) > 0.98 * term.chance_loss:
            return "stalled: the loss stayed at chance"
    if "accuracy" in outcome and "labels" in trainer.terms and not trainer.stage.test:
        chance = 1 / len(data.train.classes)
        least = chance + min(2 * math.sqrt(chance * (1 - chance) / outcome["tested"]), _CLEAR_OF_CHANCE)
        if outcome["accuracy"] / 100 < least:
            return f"stalled: held-out accuracy is {outcome['accuracy']:.1f}%, and chance explains up to {least:.1%}"
    return ""
