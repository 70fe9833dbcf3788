"""Learning curves, of each row's first seed."""

from collections.abc import Iterator
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from benchmarks.report.drawing import WIDTH, Plot, label, legend_below, line_style
from benchmarks.report.rows import legend_name
from benchmarks.results.types import Entry, Outcome

_MOST_LINES = 20  # in one figure


def plots(rows: list[Entry]) -> Iterator[Plot]:
    """A figure for each stage; and for each target, of a stage that reads one."""
    numbers = {name: number for number, name in enumerate(dict.fromkeys(map(legend_name, rows)))}
    several_targets = len({row.target for row in rows}) > 1
    last_title = "Last stage" if any(len(row.stages) > 1 for row in rows) else "Training"
    early: dict[str, dict[str, Outcome]] = {}  # by title, then by row
    last: dict[str, dict[str, Outcome]] = {}
    for row in rows:
        for number, (record, outcome) in enumerate(zip(row.stages, row.runs[0], strict=False), 1):
            stages, title = (early, f"Stage {number}") if number < len(row.stages) else (last, last_title)
            if several_targets and "target" in (record.settings[role] for role in ("data", "unlabelled", "test")):
                title += f" on {row.target}"
            if outcome.losses or outcome.accuracies:
                stages.setdefault(title, {})[legend_name(row)] = outcome
    for title, outcomes in (early | last).items():
        names = list(outcomes)
        for start in range(0, len(names), _MOST_LINES):
            shown = {name: outcomes[name] for name in names[start : start + _MOST_LINES]}
            yield Plot(f"curves {title}", f"{title}, for each row's first seed.", _figure(title, shown, numbers))


def _figure(title: str, outcomes: dict[str, Outcome], numbers: dict[str, int]) -> Figure:
    """Accuracy above loss. A row keeps its colour from one figure to the next."""
    accuracies = {name: outcome.accuracies for name, outcome in outcomes.items() if outcome.accuracies}
    losses = {
        name: [(step, sum(means.values())) for step, means in outcome.losses]
        for name, outcome in outcomes.items()
        if outcome.losses
    }
    panels = {name: lines for name, lines in (("accuracy, %", accuracies), ("sum of losses", losses)) if lines}
    figure = Figure((WIDTH, 1.7 * len(panels)))
    edges = {"left": 0, "right": 1, "bottom": 0, "top": 1, "hspace": 0.1}
    column = figure.subplots(len(panels), sharex=True, squeeze=False, gridspec_kw=edges)[:, 0]
    handles: dict[str, Any] = {}
    for axes, (measure, lines) in zip(column, panels.items(), strict=True):
        for name, points in lines.items():
            look = line_style(numbers[name]) | {"marker": "." if len(points) < 6 else "", "linewidth": 1.2}
            (handles[name],) = axes.plot(*zip(*points, strict=True), **look)
        axes.set_ylabel(measure)
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axes.grid()
    column[0].set_title(label(title, 50))
    column[-1].set(xlabel="step", xlim=(0, None))
    column[-1].xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True))
    legend_below(figure, column[-1], {name: handles[name] for name in outcomes})
    return figure
