"""A linear classifier on frozen features."""

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.data.splits import held_out
from benchmarks.parts import Evaluator
from benchmarks.results.types import Figures
from benchmarks.training.inference import Frozen
from fdsl_gen import Dataset, option

_HELD_OUT = 0.2
_WORTH_A_GPU = 1e8  # multiplications in a step; with fewer, L-BFGS spends its time waiting for the device


class Probe(Evaluator, name="probe"):
    """Logistic regression on the standardised pooled features of the training images:

        mean of -log softmax(W x + b)[y]  +  penalty |W|^2 / 2

    The penalty is chosen on a fifth of the training images, and the classifier is then fitted to all of them.
    """

    when: str = "start"
    penalties: tuple[float, ...] = option((1.0, 0.1, 0.03, 0.01, 3e-3, 1e-3, 1e-4), "Those to choose from.", 1e-12)

    def evaluate(self, frozen: Frozen, train: Dataset, test: Dataset) -> Figures:
        features, classes = frozen.features(train), len(train.classes)
        if features.numel() * classes < _WORTH_A_GPU:
            features = features.cpu()
        labels = torch.tensor(train.targets, device=features.device)
        mean, deviation = features.mean(0), features.std(0, correction=0)
        deviation = torch.where(deviation > 1e-6 * deviation.max(), deviation, torch.inf)  # dead features drop out

        def standard(rows: Tensor) -> Tensor:
            return F.pad((rows - mean) / deviation, (0, 1), value=1)

        points, held = standard(features), torch.from_numpy(held_out(train, _HELD_OUT)).to(features.device)
        fitted, tried = features.new_zeros(points.shape[1], classes), []
        for penalty in sorted(self.penalties, reverse=True):  # each fit starts from the last
            fitted = fit(points[~held], labels[~held], penalty, fitted)
            tried.append(
                (float(F.cross_entropy(points[held] @ fitted, labels[held], reduction="sum")), -penalty, fitted)
            )
        _, penalty, fitted = min(tried, key=lambda trial: trial[:2])
        guesses = (standard(frozen.features(test).to(features.device)) @ fit(points, labels, -penalty, fitted)).argmax(
            1
        )
        return Figures.of("probe", guesses.cpu().numpy() == test.targets)


def fit(points: Tensor, labels: Tensor, penalty: float, start: Tensor) -> Tensor:
    """The (d, classes) weights, by L-BFGS. The points' last column is 1, and its weights, the biases, are free."""
    weights, rows = start.clone(), torch.arange(len(points), device=points.device)
    optimizer = torch.optim.LBFGS(
        [weights],
        max_iter=300,
        tolerance_grad=1e-4,
        tolerance_change=1e-7,
        history_size=10,
        line_search_fn="strong_wolfe",
    )

    def objective() -> Tensor:
        logs = (points @ weights).log_softmax(1)
        errors = logs.exp()
        errors[rows, labels] -= 1
        weights.grad = points.T @ errors / len(points)
        weights.grad[:-1] += penalty * weights[:-1]
        return F.nll_loss(logs, labels) + penalty / 2 * weights[:-1].square().sum()

    optimizer.step(objective)
    return weights
