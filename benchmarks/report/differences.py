"""Each row's paired difference from the baseline, with its interval."""

from collections.abc import Iterator

from matplotlib.lines import Line2D

from benchmarks.report.drawing import Plot, label, legend_below, named_lines
from benchmarks.report.rows import by_target, current, legend_name
from benchmarks.results.paired import CONFIDENCE, against_baseline
from benchmarks.results.types import Results

_MEASURES = {"probe": ("linear probe", "C0", "s"), "accuracy": ("fine-tuned", "C1", "o")}  # name, colour and marker


def plots(results: Results) -> Iterator[Plot]:
    for target, rows in by_target(current(results.rows)).items():
        found = {
            (legend_name(row), measure): difference
            for measure in _MEASURES
            for row in rows
            if (difference := against_baseline(results, row, measure))
        }
        if not found:
            continue
        names, measures = (list(dict.fromkeys(part)) for part in zip(*found, strict=True))
        figure, axes = named_lines(names, 0.5)
        axes.axvline(0, color="0.2", linewidth=1)
        handles = {}
        for (name, measure), difference in found.items():
            title, colour, marker = _MEASURES[measure]
            y = names.index(name) + 0.3 * (measures.index(measure) - (len(measures) - 1) / 2)
            axes.plot([difference.low, difference.high], [y, y], color=colour)
            axes.plot(difference.mean, y, marker, color=colour, mfc="white" if difference.within_noise else colour)
            handles[title] = Line2D([], [], color=colour, marker=marker)
        axes.set(title=label(target, 44), xlabel=label(f"accuracy minus {results.baseline}, in points", 50))
        legend_below(figure, axes, handles)
        caption = (
            f"Differences from {results.baseline} on {target}, with {CONFIDENCE:.0%} intervals. "
            "A hollow mark is within the noise."
        )
        yield Plot(f"differences {target[-40:]}", caption, figure)
