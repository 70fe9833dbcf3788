"""Accuracy against whatever a suite's `vary` changes."""

import json
import math
import statistics
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from benchmarks.report.drawing import Plot, canvas, label, legend_below, line_style
from benchmarks.report.facts import tested_on
from benchmarks.report.rows import by_target, legend_name
from benchmarks.results.types import Entry

_TITLES = {"accuracy": "accuracy", "probe": "linear probe", "knn": "nearest neighbours"}
_LEAST_GAP = 0.04  # between two values, as a share of the axis, for both to be told apart
_MOST_TICKS, _LETTERS_ACROSS = 16, 54


class Point(NamedTuple):
    curve: str
    value: Any
    data: str  # that it was tested on, which is not the target if no stage reads one
    figures: dict[str, list[float]]


def plots(rows: list[Entry]) -> Iterator[Plot]:
    for mine in by_target(rows).values():
        swept: dict[str, list[Point]] = {}
        for row in mine:
            if row.sweep:
                curve, axis, value = row.sweep
                swept.setdefault(axis, []).append(Point(curve, value, tested_on(row), row.figures))
        for axis, points in swept.items():
            data = dict.fromkeys(point.data for point in points)
            for measure in _measures(points):
                levels = [row for row in mine if not row.sweep and tested_on(row) in data and row.figures.get(measure)]
                yield _plot(", ".join(data), axis, measure, points, levels)


def _measures(points: list[Point]) -> list[str]:
    """Accuracy and the probe; and for a point with neither, whatever it has."""
    found: list[str] = []
    for point in points:
        names = [name for name, values in point.figures.items() if values]
        found += [name for name in ("accuracy", "probe") if name in names] or names
    return list(dict.fromkeys(found))


def _plot(target: str, axis: str, measure: str, points: list[Point], levels: list[Entry]) -> Plot:
    figure, axes = canvas(2.6)
    values = list({_text(point.value): point.value for point in points}.values())
    numeric = all(_is_number(value) for value in values)
    places, scale = _on_a_scale(axes, values) if numeric else (_evenly(axes, values), "")
    curves = list(dict.fromkeys(point.curve for point in points))
    handles: dict[str, Any] = {}
    for number, curve in enumerate(curves):
        aside = 0 if numeric else 0.5 * ((number + 0.5) / len(curves) - 0.5)
        line = sorted((places[_text(p.value)] + aside, p.figures.get(measure, [])) for p in points if p.curve == curve)
        if any(seeds for _, seeds in line):
            means = [statistics.mean(seeds) if seeds else math.nan for _, seeds in line]
            deviations = [statistics.stdev(seeds) if len(seeds) > 1 else math.nan for _, seeds in line]
            look = line_style(number) if numeric else line_style(number) | {"linestyle": "none"}
            handles[curve] = axes.errorbar([x for x, _ in line], means, deviations, marker="o", capsize=3, **look)
    for number, row in enumerate(levels, len(curves)):
        level = statistics.mean(row.figures[measure])
        handles[legend_name(row)] = axes.axhline(level, color=f"C{number}", linestyle="--", linewidth=1)
    title = _TITLES.get(measure, measure)
    axes.set(title=label(target, 50), xlabel=label(axis + scale, 50), ylabel=f"{title}, %")
    axes.grid()
    legend_below(figure, axes, handles)
    caption = f"{title.capitalize()} on {target} against {axis}. Bars are deviations over seeds."
    if not all(point.figures.get(measure) for point in points):
        caption += " Rows without this figure leave a gap."
    return Plot(f"sweep {axis} {measure} {target[-30:]}", caption, figure)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _on_a_scale(axes: Axes, values: list[float]) -> tuple[dict[str, float], str]:
    """Numbers on a linear or a log scale, whichever parts them better. If both crowd them, they are only in order."""
    values = sorted(values)
    scales = {"": np.array(values, float)}
    if values[0] > 0 and values[-1] >= 4 * values[0]:
        scales[" (log scale)"] = np.log(scales[""])
    gaps = {
        name: np.diff(places).min(initial=np.ptp(places)) / (np.ptp(places) or 1) for name, places in scales.items()
    }
    best = max(gaps, key=lambda name: gaps[name])
    if 0 < gaps[best] < min(_LEAST_GAP, 0.25 / len(values)):
        return _evenly(axes, values), " (not to scale)"
    margin = 0.06 * np.ptp(scales[best]) or 1
    axes.set_xlim(scales[best][0] - margin, scales[best][-1] + margin)
    return _ticked(axes, values, scales[best].tolist()), best


def _evenly(axes: Axes, values: list[Any]) -> dict[str, float]:
    axes.set_xlim(-0.5, len(values) - 0.5)
    return _ticked(axes, values, list(range(len(values))))


def _ticked(axes: Axes, values: list[Any], places: list[float]) -> dict[str, float]:
    """Each value's place, by its text. Labels that would touch are slanted, and of many numbers only some are shown."""
    step = math.ceil(len(values) / _MOST_TICKS) if all(map(_is_number, values)) else 1
    ticks, labels = places[::step], [label(_text(value), 18) for value in values[::step]]
    room = _LETTERS_ACROSS * min(np.diff(ticks), default=math.inf) / np.ptp(axes.get_xlim())
    if max(len(line) for text in labels for line in text.split("\n")) > room:
        axes.set_xticks(ticks, labels, rotation=45, ha="right", rotation_mode="anchor")
    else:
        axes.set_xticks(ticks, labels)
    return dict(zip(map(_text, values), places, strict=True))
