"""A stage's curves as it trains: a CSV file, and events for TensorBoard."""

import csv
from pathlib import Path

from benchmarks.results.types import Training
from fdsl_gen.store.files import staged

FOLDER = "curves"


class Curves:
    def __init__(self, out: Path, name: str, first_step: int) -> None:
        """What an interrupted run wrote after `first_step` is replaced."""
        from torch.utils.tensorboard import SummaryWriter

        self.path, self._written = out / FOLDER / f"{name}.csv", first_step
        self._events = SummaryWriter(out / FOLDER / name, purge_step=first_step + 1)

    def update(self, log: Training) -> None:
        points = [(step, f"loss/{name}", mean) for step, means in log.losses for name, mean in means.items()]
        points = sorted(points + [(step, "accuracy", accuracy) for step, accuracy in log.accuracies])
        for step, name, value in points:
            if step > self._written:
                self._events.add_scalar(name, value, step)
        self._events.flush()
        self._written = log.steps
        with staged(self.path) as temporary, temporary.open("w", newline="") as file:
            csv.writer(file).writerows([("step", "name", "value"), *points])

    def close(self) -> None:
        self._events.close()
