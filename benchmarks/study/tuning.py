"""Chooses a stage's rate and decay from its grid, for about the cost of one more run.

With n points, each is tried in a miniature of the stage: 1/n of its images and steps, so the same number of epochs,
with n times the decay, so that it forgets as much. The other training images judge it. The test split plays no part.
"""

import dataclasses
import math
import time
from collections.abc import Callable

import torch
import torch.nn.functional as F

from benchmarks.data import splits
from benchmarks.data.roles import Data
from benchmarks.results.types import Choice, Trial
from benchmarks.stage import Stage
from benchmarks.training.inference import Frozen
from benchmarks.training.loop import train
from benchmarks.training.trainer import Trainer
from fdsl_gen import Dataset, Subset
from fdsl_gen.batches import shuffled

_MOST_JUDGES = 4000  # images


def choose(stage: Stage, data: Data, trainer_for: Callable[[Stage, Dataset], Trainer], title: str) -> Choice:
    started, candidates, trials = time.perf_counter(), stage.candidates(), []
    count = len(candidates)
    held = splits.held_out(data.train, 1 - 1 / count)
    if count == 1 or not held.any():
        return Choice(candidates[0].lr, candidates[0].weight_decay, [], 0.0, candidates[0].optimizer)
    few, judges = splits.part(data.train, ~held), splits.part(data.train, held)
    judges = Subset(judges, shuffled(len(judges), 0)[:_MOST_JUDGES])
    for number, candidate in enumerate(candidates, 1):
        miniature = dataclasses.replace(
            candidate, steps=math.ceil(stage.steps / count), weight_decay=candidate.weight_decay * count
        )
        trainer = trainer_for(miniature, few)
        log = train(trainer, f"{title}, trying {number} of {count}")
        loss, accuracy = judged(Frozen(trainer.average, stage, trainer.machine), judges)
        sound = math.isfinite(loss) and not log.diverged
        trials.append(
            Trial(candidate.lr, candidate.weight_decay, loss if sound else None, accuracy, candidate.optimizer)
        )
    best = min(trials, key=lambda trial: math.inf if trial.loss is None else trial.loss)
    return Choice(best.lr, best.weight_decay, trials, time.perf_counter() - started, best.optimizer)


def judged(frozen: Frozen, judges: Dataset) -> tuple[float, float]:
    """The cross-entropy at its best temperature, which ranks as accuracy does with less noise; and the accuracy."""
    logits = frozen.over(judges, lambda output: output.logits)
    labels = torch.tensor(judges.targets, device=logits.device)
    loss = min(float(F.cross_entropy(logits * 2 ** (step / 8), labels)) for step in range(-24, 17))
    return loss, 100 * float((logits.argmax(1) == labels).float().mean())
