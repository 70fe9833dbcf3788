"""The table as CSV, with each number in a column of its own."""

import json
import statistics

from benchmarks.report import facts
from benchmarks.results.paired import against_baseline
from benchmarks.results.spreadsheet import as_csv
from benchmarks.results.table import minutes, table
from benchmarks.results.types import Entry, Results

Cells = dict[str, object]


def spreadsheet(results: Results) -> str:
    """Figures are percent, and differences are points. A column that no row fills is left out."""
    header, *lines = table(results)
    figures = dict.fromkeys(name for row in results.rows for name in row.figures)
    rows: list[list[Cells]] = [
        [
            {"row": row.name, "target": row.target, "status": row.status, "earlier": row.earlier},
            _sweep(row),
            *(_figure(results, row, name) for name in figures),
            {f"published ({source})": value for source, value in row.published.items()},
            _budget(results, row),
            {"differs in": dict(zip(header, line, strict=True)).get("differs in"), "reason": row.reason},
        ]
        for row, line in zip(results.rows, lines, strict=True)
    ]
    groups = zip(*rows, strict=True)
    columns = dict.fromkeys(
        name for group in groups for cells in group for name in cells if cells[name] not in (None, "")
    )
    merged = [{name: value for cells in row for name, value in cells.items()} for row in rows]
    return as_csv([list(columns), *([cells.get(name) for name in columns] for cells in merged)])


def _sweep(row: Entry) -> Cells:
    if not row.sweep:
        return {}
    _, axis, value = row.sweep
    return {
        "varied": axis,
        "value": value if type(value) in (int, float, str) else json.dumps(value, ensure_ascii=False),
    }


def _figure(results: Results, row: Entry, name: str) -> Cells:
    values, cells = row.figures.get(name, []), {}
    if values:
        cells[f"{name} mean"] = statistics.mean(values)
    if len(values) > 1:
        cells[f"{name} deviation"] = statistics.stdev(values)
    if difference := against_baseline(results, row, name):
        title = f"{name} minus {results.baseline}"
        cells |= {title: difference.mean, f"{title} low": difference.low, f"{title} high": difference.high}
    return {column: round(value, 4) for column, value in cells.items()}


def _budget(results: Results, row: Entry) -> Cells:
    """The last stage's columns have plain names, and those of the stages before it are numbered."""
    if not row.runs:
        return {}
    cells: Cells = {"seeds": len(row.runs), "split": results.split, "test images": row.tested or row.runs[0][-1].tested}
    cells |= {"test share": row.test_share, "training images": row.labelled or None}
    for number, stage in enumerate(facts.stages(row), 1):
        own: Cells = {"data": stage.data, "model": stage.outcome.model, "steps": stage.outcome.steps}
        if stage.outcome.steps:
            own |= {
                "batch": stage.batch,
                "optimizer": stage.optimizer,
                "lr": stage.lr,
                "weight decay": stage.weight_decay,
            }
        if number < len(row.stages):
            own = {f"stage {number} {name}": value for name, value in own.items()}
            own[f"stage {number} accuracy"] = stage.outcome.figures.get("accuracy")
        cells |= own
    return cells | {"minutes": round(minutes(row), 2), "protocol": "; ".join(row.notes)}
