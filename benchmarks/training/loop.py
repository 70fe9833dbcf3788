"""The one training loop."""

import copy
import itertools
import math
import os
import time
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from benchmarks.data.sources import Data
from benchmarks.suite import Stage
from benchmarks.training import weights
from benchmarks.training.evaluation import evaluate
from benchmarks.training.feed import Feed
from benchmarks.training.step import Setup, Step, Term
from benchmarks.training.views import view
from fdsl_gen.progress import progress_bar
from fdsl_gen.store.manifest import fingerprint

CHECKPOINT_SECONDS = float(os.environ.get("BENCH_CHECKPOINT_SECONDS", 60))
_CURVE_POINTS = 50


def rate(stage: Stage, step: int, steps: int) -> float:
    """The learning rate. 'thirds' is the TileDB paper's: times 0.1 at epochs 30 and 60 of 90."""
    factor = {"thirds": 0.1 ** (3 * step // steps), "cosine": (1 + math.cos(math.pi * step / steps)) / 2, "constant": 1}
    return stage.lr * factor[stage.schedule] * min((step + 1) / max(stage.warmup * steps, 1), 1)


def _optimizer(stage: Stage, parameters: list[nn.Parameter]) -> torch.optim.Optimizer:
    if stage.optimizer == "sgd":
        return torch.optim.SGD(parameters, stage.lr, stage.momentum, weight_decay=stage.weight_decay, foreach=True)
    return torch.optim.AdamW(
        parameters, stage.lr, (stage.momentum, 0.999), weight_decay=stage.weight_decay, foreach=True
    )


def _floats(module: nn.Module) -> list[Tensor]:
    return [tensor for tensor in module.state_dict().values() if tensor.is_floating_point()]


class Trainer:
    """A network, its loss terms and their optimisers. Its random numbers depend on the seed and the step alone."""

    def __init__(self, setup: Setup, terms: dict[str, Term], seed: int) -> None:
        self.setup, self.terms, self.seed = setup, terms, seed
        self.stage, self.machine, self.network = setup.stage, setup.machine, setup.network
        self.average = copy.deepcopy(self.network).eval().requires_grad_(False) if self.stage.average else self.network
        self.modules = nn.ModuleDict({"network": self.network, "average": self.average, "terms": nn.ModuleDict(terms)})
        self.modules.to(self.machine.device)
        self._averaged = _floats(self.average), _floats(self.network)
        trainable = {name: p for name, p in self.modules.named_parameters() if p.requires_grad}
        critics = [p for name, p in trainable.items() if ".critic." in name]
        phases = {"critic_loss": critics, "loss": [p for name, p in trainable.items() if ".critic." not in name]}
        self.optimizers = {phase: _optimizer(self.stage, group) for phase, group in phases.items() if group}
        # VAT and its like make passes of too many kinds to compile.
        if self.machine.cuda and terms.keys() <= {"augment", "labels"}:
            self.network.compile()

    def reseed(self, *place: object) -> None:
        self.machine.generator.manual_seed(int(fingerprint([self.seed, *place]), 16))

    def step(
        self, number: int, steps: int, batch: tuple[Tensor, Tensor], unlabelled: tuple[Tensor, Tensor] | None = None
    ) -> dict[str, Tensor]:
        """One update of the critics, if any, then one of everything else. Returns each term's loss."""
        self.reseed(number, self.machine.rank)
        photos = view(batch[0], self.stage, True)
        sketches, rows = (view(unlabelled[0], self.stage, True), unlabelled[1]) if unlabelled else (None, None)
        step = Step(
            self.network, self.average, self.machine.generator, number, number / steps, photos, batch[1], sketches, rows
        )
        for term in self.terms.values():
            term.prepare(step)
        for phase, optimizer in self.optimizers.items():
            with self.machine.autocast():
                found = {name: getattr(term, phase)(step) for name, term in self.terms.items()}
            losses = {name: loss for name, loss in found.items() if loss is not None}
            group = optimizer.param_groups[0]
            group["lr"] = rate(self.stage, number, steps)
            if losses:
                total: Any = sum(
                    loss * (self.terms[name].weight if phase == "loss" else 1) for name, loss in losses.items()
                )
                optimizer.zero_grad()
                total.backward(inputs=group["params"])
                self.machine.average(parameter.grad for parameter in group["params"])
                optimizer.step()
        if not step.tracked:  # no term needed the clean pass, but batch norm does
            with torch.no_grad(), self.machine.autocast():
                step.run(photos if sketches is None else sketches, track=True)
        if self.average is not self.network:
            torch._foreach_lerp_(*self._averaged, 1 - min(self.stage.average, (number + 1) / (number + 10)))
        return {name: loss.detach() for name, loss in losses.items()}

    def state(self) -> dict[str, Any]:
        return {"modules": self.modules.state_dict()} | {k: o.state_dict() for k, o in self.optimizers.items()}

    def restore(self, state: dict[str, Any]) -> None:
        self.modules.load_state_dict(state["modules"])
        for phase, optimizer in self.optimizers.items():
            optimizer.load_state_dict(state[phase])


def train(trainer: Trainer, data: Data, checkpoint: Path, title: str) -> dict[str, Any]:
    """Run a stage to its end, from its checkpoint if it has one. Returns its curves, times and last evaluation."""
    stage, machine, setup = trainer.stage, trainer.machine, trainer.setup
    feeds = [Feed(setup.train, stage.batch, machine, 2 * trainer.seed)]
    if data.unlabelled is not None:
        feeds.append(Feed(data.unlabelled, stage.unlabelled_batch, machine, 2 * trainer.seed + 1))
    steps = stage.steps or stage.epochs * len(feeds[0])
    log: dict[str, Any] = {"steps": 0, "losses": [], "accuracies": [], "seconds": 0.0, "waited": 0.0, "testing": 0.0}
    sums: dict[str, Any] = {}
    if saved := weights.read_checkpoint(checkpoint):
        trainer.restore(saved)
        log, sums = saved["log"], {name: value.to(machine.device) for name, value in saved["sums"].items()}
    setup.train.read([0])  # loads or compiles its kernels before the clock starts
    machine.wait()
    first, streams = log["steps"], [feed.endless(log["steps"]) for feed in feeds]
    started = saved_at = time.perf_counter()
    earlier_seconds, earlier_waits = log["seconds"], log["waited"]

    def due(number: int, times: int) -> bool:
        return (number + 1) * times // steps > number * times // steps

    def note_times() -> None:
        log["seconds"] = earlier_seconds + time.perf_counter() - started
        log["waited"] = earlier_waits + sum(feed.waited for feed in feeds)

    with progress_bar(steps, "step", machine.leads, desc=title, initial=first, leave=False) as bar:
        for number in range(first, steps):
            if (fresh := number % len(feeds[0]) == 0) or number == first:
                trainer.reseed("epoch", number)
                for term in trainer.terms.values():
                    term.begin_epoch(setup, fresh)
            for name, loss in trainer.step(number, steps, *map(next, streams)).items():
                sums[name] = sums.get(name, 0) + loss.float()
            log["steps"] = number + 1
            if due(number, _CURVE_POINTS):  # only here does the loop wait for the device
                machine.average(sums.values())
                span = number + 1 - (log["losses"][-1][0] if log["losses"] else 0)
                means, sums = {name: value.item() / span for name, value in sums.items()}, {}
                if not all(map(math.isfinite, itertools.chain(means.values(), [_size(trainer.network)]))):
                    log["failure"] = f"diverged by step {number + 1}"
                    break
                log["losses"].append([number + 1, means])
                bar.set_postfix(loss=f"{sum(means.values()):.3f}", refresh=False)
            if due(number, stage.evaluations) and data.test is not None:
                began = time.perf_counter()
                machine.average(trainer.modules.buffers())
                log |= evaluate(trainer.average, data.test, stage, machine)
                log["accuracies"].append([number + 1, log["accuracy"]])
                log["testing"] += time.perf_counter() - began
            if machine.leads and time.perf_counter() - saved_at > CHECKPOINT_SECONDS:
                note_times()
                weights.save_checkpoint(checkpoint, trainer.state() | {"log": log, "sums": sums})
                saved_at = time.perf_counter()
            bar.update()
    if not steps and data.test is not None:
        log |= evaluate(trainer.average, data.test, stage, machine)
    note_times()
    log["data_wait"] = log.pop("waited") / max(log["seconds"] - log.pop("testing"), 1e-9)
    return log


def _size(network: nn.Module) -> float:
    return float(torch.stack(torch._foreach_norm([p.detach() for p in network.parameters()])).sum())
