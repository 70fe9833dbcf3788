"""Whether a stage has stalled at chance."""

import math

from benchmarks.parts import Loss
from benchmarks.results.types import Outcome, Training

_CLEAR_OF_CHANCE = 0.05  # or else a small test set would fail a run that has learnt
_LEAST_TESTED = 20  # images; fewer can show nothing


def stalled_loss(log: Training, losses: dict[str, Loss]) -> str:
    for name, term in losses.items():
        if (
            log.losses
            and (chance := term.chance_loss())
            and min(means[name] for _, means in log.losses[-3:]) > 0.98 * chance
        ):
            return "stalled: the loss stayed at chance"
    return ""


def stalled_accuracy(outcome: Outcome, classes: int) -> str:
    if not outcome.steps or outcome.tested < _LEAST_TESTED or (accuracy := outcome.figures.get("accuracy")) is None:
        return ""
    chance = 1 / classes
    least = chance + min(2 * math.sqrt(chance * (1 - chance) / outcome.tested), _CLEAR_OF_CHANCE)
    if accuracy / 100 < least:
        return f"stalled: held-out accuracy is {accuracy:.1f}%, and chance explains up to {least:.1%}"
    return ""
