"""The network's own classifier on the test images."""

import numpy as np
import torch
from torch import Tensor

from benchmarks.parts import Evaluator
from benchmarks.results.types import Figures
from benchmarks.training.inference import Frozen
from benchmarks.training.network import Output
from fdsl_gen import Dataset

_MOST_CONFUSED = 20  # classes, for a confusion matrix to be kept in the results


class Accuracy(Evaluator, name="accuracy"):
    """The share of test images whose class gets the highest logit. Where classes are unequal it adds `class_mean`,
    the mean of each class's accuracy, and where some have no test image, the accuracy among the others.
    """

    def evaluate(self, frozen: Frozen, train: Dataset, test: Dataset) -> Figures:
        return self.with_guesses(frozen, test)[0]

    def with_guesses(self, frozen: Frozen, test: Dataset) -> tuple[Figures, np.ndarray]:
        labels, classes = test.targets, len(test.classes)
        counts = np.bincount(labels, minlength=classes)
        absent = torch.from_numpy(counts == 0).to(frozen.machine.device)

        def guesses(output: Output) -> Tensor:
            return torch.stack([output.logits.argmax(1), output.logits.masked_fill(absent, -torch.inf).argmax(1)], 1)

        free, restricted = frozen.over(test, guesses).long().cpu().numpy().T
        found = Figures.of("accuracy", free == labels)
        if not counts.all():
            found.percent["accuracy_among_present"] = 100 * float(np.mean(restricted == labels))
        if len(set(counts[counts > 0])) > 1:
            found.percent["class_mean"] = 100 * float(np.sum((free == labels) / counts[labels]) / np.sum(counts > 0))
        if classes <= _MOST_CONFUSED:
            found.confusion = confusion(labels, free, classes).tolist()
        return found, free


def confusion(labels: np.ndarray, guesses: np.ndarray, classes: int) -> np.ndarray:
    """How many images of each class (the row) got each guess (the column)."""
    return np.bincount(labels * classes + guesses, minlength=classes**2).reshape(classes, classes)
