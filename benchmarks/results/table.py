"""The table of a run."""

import json
import statistics
from collections.abc import Callable
from typing import Any

from benchmarks.results.paired import against_baseline, verdicts
from benchmarks.results.types import Entry, Results
from benchmarks.settings import flattened
from fdsl_gen.store.manifest import fingerprint

_TITLES = {
    "class_mean": "mean over classes",
    "accuracy_among_present": "without absent classes",
    "probe": "probe",
    "random_probe": "probe, random weights",
    "knn": "neighbours",
    "random_knn": "neighbours, random weights",
}


def spread(values: list[float]) -> str:
    """The mean, and the sample standard deviation if there are several."""
    if not values:
        return ""
    return f"{statistics.mean(values):.1f}" + (f" ± {statistics.stdev(values):.1f}" if len(values) > 1 else "")


def table(results: Results) -> list[list[str]]:
    """A header and one line for each row, without the columns that would be empty."""
    rows = results.rows
    columns = {"row": [row.name for row in rows]}

    def add(title: str, cell: Callable[[Entry], object]) -> None:
        if any(cells := [str(cell(row) or "") for row in rows]):
            columns[title] = cells

    def add_figure(name: str, title: str) -> None:
        add(title, lambda row: spread(row.figures.get(name, [])))
        if results.baseline and name in ("accuracy", "probe"):
            add(f"{name} minus {results.baseline}", lambda row: against_baseline(results, row, name))

    if len({row.target for row in rows}) > 1:
        add("target", lambda row: row.target)
    titles = {"accuracy": f"{results.split} accuracy"} | _TITLES
    for name, title in (titles | {name: name for row in rows for name in row.figures if name not in titles}).items():
        add_figure(name, title)
    add("published", _published)
    add("pre-training held-out", _held_out)
    add("chosen rate, decay", _chosen)
    if len({len(row.runs) for row in rows if row.runs}) > 1:
        add("seeds", lambda row: len(row.runs))
    add("minutes", lambda row: row.runs and f"{minutes(row):.1f}")
    add("differs in", lambda row: "; ".join(filter(None, [_difference(row, rows), row.earlier])))
    add("protocol", lambda row: "; ".join(row.notes))
    add("status", lambda row: {"done": "", "missing": "data missing", "failed": f"FAILED, {row.reason}"}[row.status])
    return [list(columns), *map(list, zip(*columns.values(), strict=True))]


def minutes(row: Entry) -> float:
    """Of one seed, with its search for a rate."""
    return sum(outcome.seconds + (outcome.chosen.seconds if outcome.chosen else 0) for outcome in row.runs[0]) / 60


def _published(row: Entry) -> str:
    several = len(row.published) > 1
    return ", ".join(f"{value:g} ({source})" if several else f"{value:g}" for source, value in row.published.items())


def _held_out(row: Entry) -> str:
    if len(row.stages) < 2 or row.stages[0].settings["test"] or "accuracy" not in row.runs[0][0].figures:
        return ""
    return f"{row.runs[0][0].figures['accuracy']:.1f}"


def _chosen(row: Entry) -> str:
    choice = row.runs[0][-1].chosen if row.runs else None
    return f"{choice.optimizer} {choice.lr:g}, {choice.weight_decay:g}" if choice else ""


def _difference(row: Entry, rows: list[Entry]) -> str:
    """This row's side of whatever tells it from the others of its name."""
    facts = [_facts(other) for other in rows if (other.name, other.target) == (row.name, row.target) and other.stages]
    own, shown = _facts(row), {}
    for (stage, name), value in own.items():
        # A term or a dataset may be there or not. A plain setting that a row lacks came after its release.
        others = [other.get((stage, name), None if "." in name else value) for other in facts]
        if any(other != value for other in others):
            shown[f"{name} = {value if isinstance(value, str) else json.dumps(value)}"] = name
    settings = [text for text, name in shown.items() if not name.startswith("content.")]
    return ", ".join(settings or [text.removeprefix("content.") for text in shown])


def _facts(row: Entry) -> dict[tuple[int, str], Any]:
    """Its settings and data by name. Stages count from the last, which all rows have."""
    facts: dict[tuple[int, str], Any] = {(0, "stages"): len(row.stages), (0, "test_share"): row.test_share}
    for number, stage in enumerate(reversed(row.stages)):
        content = {role: fingerprint(recipe)[:6] for role, recipe in stage.data.items()}
        for path, value in flattened(
            stage.settings | {"content": {f"{role} data": v for role, v in content.items()}}
        ).items():
            facts[number, ".".join(path)] = value
    return facts | {(0, "content.training images"): row.labelled}


def as_text(lines: list[list[str]]) -> str:
    """A Markdown table that also reads well in a terminal."""
    lines = [[" ".join(cell.split()).replace("|", "\\|") for cell in line] for line in lines]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    ruled = [lines[0], ["-" * width for width in widths], *lines[1:]]
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in ruled)


def summary(results: Results) -> str:
    """What a command prints."""
    return "\n".join([as_text(table(results)), *verdicts(results)])
