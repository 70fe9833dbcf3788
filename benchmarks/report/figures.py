"""The report's figures, as PNG files. Each is None where the rows have nothing to show."""

import io
import statistics
from contextlib import suppress
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from benchmarks.results.types import Entry
from fdsl_gen import Error

Rows = list[Entry]

GROUPS = ("photos only", "adapted", "supervised")
matplotlib.rcParams["text.parse_math"] = False  # a name with dollar signs stays text


def panels(count: int, width: float, height: float, columns: int = 3) -> tuple[Figure, list[Any]]:
    columns = min(count, columns)
    rows = -(-count // columns)
    figure = Figure((width * columns, height * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, i + 1) for i in range(count)]


def png(figure: Figure) -> bytes:
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=100)
    return buffer.getvalue()


def best_of_groups(rows: Rows) -> dict[str, Entry]:
    """The best photos-only, adapted and supervised rows."""
    members = {group: [row for row in rows if row.group == group and row.accuracy] for group in GROUPS}
    return {
        group: max(found, key=lambda row: statistics.mean(row.accuracy)) for group, found in members.items() if found
    }


def curves(rows: Rows) -> bytes | None:
    """The first seed of each row."""
    plots: dict[str, list[tuple[int, Any]]] = {}
    for i, row in enumerate(rows):
        run = row.runs[0]
        for title, outcome in (("first stage", run[0]), ("last stage", run[-1]))[len(run) == 1 :]:
            losses = [(step, sum(means.values())) for step, means in outcome.losses]
            for name, points in ((f"{title}: accuracy, %", outcome.accuracies), (f"{title}: sum of losses", losses)):
                if points:
                    plots.setdefault(name, []).append((i, points))
    if not plots:
        return None
    figure, axes = panels(len(plots), 5.6, 3.8, 2)
    handles, several = {}, len({row.target for row in rows}) > 1
    for ax, (title, lines) in zip(axes, sorted(plots.items()), strict=True):
        for i, points in lines:
            (handles[i],) = ax.plot(
                *zip(*points, strict=True),
                color=f"C{i % 10}",
                linestyle=("-", "--", ":", "-.")[i // 10 % 4],
                marker="." * (len(points) < 6),
            )
        ax.set(title=title, xlabel="step")
        ax.grid(alpha=0.3)
    names = [rows[i].name + f" on {rows[i].target}" * several for i in sorted(handles)]
    figure.legend([handles[i] for i in sorted(handles)], names, loc="outside lower center", ncols=5, frameon=False)
    return png(figure)


def sweeps(rows: Rows) -> bytes | None:
    swept: list[Any] = [row for row in rows if row.sweep and row.accuracy and isinstance(row.sweep[2], int | float)]
    plots = sorted({(row.target, row.sweep[1]) for row in swept})
    if not plots:
        return None
    figure, axes = panels(len(plots), 5.6, 3.8, 2)
    for ax, (target, axis) in zip(axes, plots, strict=True):
        mine = sorted((row for row in swept if (row.target, row.sweep[1]) == (target, axis)), key=lambda row: row.sweep)
        for curve in sorted({row.sweep[0] for row in mine}):
            line = [row for row in mine if row.sweep[0] == curve]
            means, deviations = zip(
                *((np.mean(r.accuracy), np.std(r.accuracy, ddof=len(r.accuracy) > 1)) for r in line),
                strict=True,
            )
            ax.errorbar([row.sweep[2] for row in line], means, deviations, marker="o", capsize=3, label=curve)
        for row in rows:
            if not row.sweep and row.target == target and row.accuracy:
                ax.axhline(np.mean(row.accuracy), color="grey", linestyle="--", label=row.name)
        ticks = sorted({row.sweep[2] for row in mine})
        ax.set(
            title=Path(target).name, xlabel=axis, ylabel="accuracy, %", xscale="log", xticks=ticks, xticklabels=ticks
        )
        ax.minorticks_off()
        ax.legend()
    return png(figure)


def confusions(rows: Rows) -> bytes | None:
    best = {group: row for group, row in best_of_groups(rows).items() if row.runs[0][-1].confusion}
    if not best:
        return None
    figure, axes = panels(len(best), 4.3, 4.3)
    for ax, (group, row) in zip(axes, best.items(), strict=True):
        counts = np.sum([run[-1].confusion for run in row.runs if run[-1].confusion], 0)
        present = np.flatnonzero(counts.sum(1))
        shares = 100 * counts[present] / counts[present].sum(1, keepdims=True)
        ax.imshow(shares, cmap="Blues", vmin=0, vmax=100)
        for (y, x), share in np.ndenumerate(shares):
            ax.text(x, y, f"{share:.0f}", ha="center", va="center", size=7, color="white" if share > 50 else "black")
        ax.set_xticks(range(len(counts)), row.classes, rotation=60, ha="right")
        ax.set_yticks(range(len(present)), [row.classes[label] for label in present])
        ax.set(title=f"{group}: {row.name}", xlabel="predicted", ylabel="true")
    return png(figure)


def filters(rows: Rows, out: Path) -> bytes | None:
    """The first layer after each row's first stage."""
    from torchvision.utils import make_grid

    from benchmarks.weights import files

    sheets = {}
    for row in rows:
        with suppress(Error):  # the weights may have been deleted since
            state = files.read(out / row.runs[0][0].weights)[0]
            if first := [t for t in state.values() if t.dim() == 4 and t.shape[1] == 3]:
                sheets[row.name] = make_grid(
                    first[0][:64].nan_to_num(), 8, 1, normalize=True, scale_each=True, pad_value=1
                )
    if not sheets:
        return None
    figure, axes = panels(len(sheets), 2.3, 1.9, 5)
    for ax, (name, sheet) in zip(axes, sheets.items(), strict=True):
        ax.imshow(sheet.permute(1, 2, 0).clamp(0, 1).numpy())
        ax.set_title(name, size=9)
        ax.axis("off")
    return png(figure)
