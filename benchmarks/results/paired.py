"""How much better a row is than its baseline, and how sure that is."""

from typing import NamedTuple

import numpy as np

from benchmarks.results.types import Entry, Results

CONFIDENCE = 0.95


class Difference(NamedTuple):
    """In points."""

    mean: float
    low: float
    high: float

    @property
    def within_noise(self) -> bool:
        return self.low <= 0 <= self.high

    def __str__(self) -> str:
        return f"{self.mean:+.1f} [{self.low:+.1f}, {self.high:+.1f}]"


def paired(gains: np.ndarray) -> Difference:
    """From (seeds, images) differences of 1, 0 or -1. Both the seeds and the test images are samples, so

        variance = variance of the seeds' means / seeds + variance of the images' means / images

    The interval is Student's, with Satterthwaite's degrees of freedom. One seed gives the images' part alone.
    """
    from scipy.special import stdtrit

    samples = [means for means in (gains.mean(1), gains.mean(0)) if len(means) > 1]
    parts = np.array([means.var(ddof=1) / len(means) for means in samples])
    mean, half = 100 * float(gains.mean()), 0.0
    if parts.any():
        freedom = parts.sum() ** 2 / np.sum(parts**2 / [len(means) - 1 for means in samples])
        half = 100 * float(stdtrit(freedom, (1 + CONFIDENCE) / 2) * np.sqrt(parts.sum()))
    return Difference(mean, max(mean - half, -100), min(mean + half, 100))


def against_baseline(results: Results, row: Entry, figure: str) -> Difference | None:
    """The difference from the baseline row that had the same last stage and data, over the seeds that both have."""
    if row.name == results.baseline or not row.runs:
        return None
    for base in results.rows:
        if base.name == results.baseline and base.runs and _same_task(base, row):
            ends = [(ours[-1], theirs[-1]) for ours, theirs in zip(row.runs, base.runs, strict=False)]
            gains = [a.right(figure).astype(int) - b.right(figure) for a, b in ends if figure in a.hits.keys() & b.hits]
            return paired(np.array(gains)) if gains else None
    return None


def _same_task(a: Entry, b: Entry) -> bool:
    """`rescale` and `zero_init` follow from where the weights came from."""
    first, second = (row.stages[-1].settings | {"rescale": None, "zero_init": None} for row in (a, b))
    return a.stages[-1].data == b.stages[-1].data and first == second


def verdicts(results: Results) -> list[str]:
    """A plain sentence for each row and measure."""
    sentences = []
    for row in (row for row in results.rows if not row.earlier):
        for figure, measure in (("probe", "By linear probe"), ("accuracy", "Fine-tuned")):
            if (found := against_baseline(results, row, figure)) is None:
                continue
            subject, base = f"{measure} on {row.target}, {row.name}", results.baseline
            interval = f"{CONFIDENCE:.0%} interval {found.low:+.1f} to {found.high:+.1f}"
            if len(row.runs) == 1:
                interval += "; one seed, so it covers the test set's error alone"
            if row.status == "failed":
                interval += f"; but it {row.reason}"
            if found.within_noise:
                sentences.append(
                    f"{subject} can't be told from {base}: {found.mean:+.1f} points is within the noise ({interval})."
                )
            else:
                verb = "beats" if found.mean > 0 else "trails"
                sentences.append(f"{subject} {verb} {base} by {abs(found.mean):.1f} points ({interval}).")
    return sentences
