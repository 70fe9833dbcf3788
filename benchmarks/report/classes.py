"""Each class's accuracy, and what it is mistaken for."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from matplotlib.colors import PowerNorm

from benchmarks.report.drawing import Plot, canvas, label, named_lines
from benchmarks.report.rows import best_of_groups, current
from benchmarks.results.types import Results

_MOST_BARS, _MOST_NUMBERED, _MOST_NAMED = 30, 20, 40  # classes


class ClassFigures(NamedTuple):
    name: str
    images: int
    accuracy: float
    mistaken_for: str


class Confusion(NamedTuple):
    title: str
    classes: list[str]
    counts: np.ndarray  # by true class, then by predicted class
    by_class: bool  # whether each class's accuracy is shown too

    def figures(self) -> list[ClassFigures]:
        """Of the classes that have test images."""
        totals, right = self.counts.sum(1), self.counts.diagonal()
        wrong = self.counts - np.diag(right)
        return [
            ClassFigures(
                self.classes[i],
                int(totals[i]),
                100 * right[i] / totals[i],
                self.classes[wrong[i].argmax()] if wrong[i].any() else "",
            )
            for i in np.flatnonzero(totals)
        ]


def confusions(results: Results) -> list[Confusion]:
    """Of every row of `bench evaluate`; otherwise of the best row in each group of an adaptation study."""
    rows, evaluates = current(results.rows), results.suite == "evaluate"
    if evaluates:
        shown = {f"{row.name} on {row.target}": row for row in rows if row.accuracy}
    else:
        shown = {f"{group}: {row.name}": row for group, row in best_of_groups(rows).items()}
    found = []
    for title, row in shown.items():
        matrices = [
            np.array(run[-1].confusion) for run in row.runs if len(run) == len(row.stages) and run[-1].confusion
        ]
        if matrices:
            found.append(Confusion(title, row.classes, np.sum(matrices, 0), evaluates))
    return found


def accuracy_plots(found: list[Confusion]) -> Iterator[Plot]:
    for confusion in (confusion for confusion in found if confusion.by_class):
        every = sorted(confusion.figures(), key=lambda one: one.accuracy)
        shown = every[:_MOST_BARS]
        figure, axes = named_lines([_one_line(one.name) for one in shown], 0.22)
        bars = axes.barh(range(len(shown)), [one.accuracy for one in shown], 0.7)
        axes.bar_label(bars, fmt="%.1f", padding=3, size=8)
        axes.set(title=label(confusion.title, 44), xlabel="accuracy, %", xlim=(0, 100))
        which = "each class" if shown == every else f"the {len(shown)} hardest of {len(every):,} classes"
        yield Plot(f"classes {confusion.title[-60:]}", f"Accuracy of {which} ({confusion.title}).", figure)


def matrix_plots(found: list[Confusion]) -> Iterator[Plot]:
    for title, classes, counts, _ in found:
        present = np.flatnonzero(counts.sum(1))
        shares = 100 * counts[present] / counts[present].sum(1, keepdims=True)
        side = float(np.clip(0.24 * len(classes), 3.4, 5.6))
        figure, axes = canvas(side * len(present) / len(classes), side)
        if len(classes) <= _MOST_NUMBERED:
            axes.pcolormesh(
                np.arange(len(classes) + 1) - 0.5,
                np.arange(len(present) + 1) - 0.5,
                shares,
                cmap="Blues",
                clim=(0, 100),
            )
            for y, x in np.argwhere(shares > 0.5):
                ink = "white" if shares[y, x] > 50 else "black"
                axes.text(x, y, f"{shares[y, x]:.0f}", ha="center", va="center", size=7, color=ink, in_layout=False)
        else:
            image = axes.imshow(shares, "Blues", PowerNorm(0.5, 0, 100), interpolation="nearest", aspect="auto")
            figure.colorbar(image, figure.add_axes((1.03, 0, 0.03, 1)), label="% of the true class")
        axes.set(title=label(title, 44), ylim=(len(present) - 0.5, -0.5), xlabel="predicted", ylabel="true")
        if len(classes) <= _MOST_NAMED:
            names = [_one_line(name) for name in classes]
            slant = {"rotation": 60, "ha": "right", "rotation_mode": "anchor"} if max(map(len, names)) > 2 else {}
            axes.set_xticks(range(len(classes)), names, **slant)  # type: ignore[arg-type]
            axes.set_yticks(range(len(present)), [names[i] for i in present])
        else:
            axes.set(xticks=[], yticks=[], xlabel="predicted, in the order of the classes", ylabel="true, likewise")
        yield Plot(f"confusion {title[-60:]}", f"Percent of each true class that got each guess ({title}).", figure)


def _one_line(name: str) -> str:
    return label(name if len(name) <= 24 else f"{name[:12]}…{name[-11:]}")
