"""The first layer's filters, after each row's first stage."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import safetensors

from benchmarks.report.drawing import Plot, canvas, label
from benchmarks.report.rows import legend_name
from benchmarks.results.types import Entry

_ACROSS, _MOST_FILTERS = 8, 64  # of one sheet
_COLUMNS, _INCHES = 4, 1.5  # of sheets


def plots(rows: list[Entry], out: Path) -> Iterator[Plot]:
    sheets = {}
    for row in rows:
        first = row.runs[0][0]
        if first.steps and not first.diverged and (filters := _first_layer(out / first.weights)) is not None:
            several = len(row.stages) == 1 and any(r.name == row.name and r is not row for r in rows)
            sheets[f"{legend_name(row)} on {row.target}" if several else legend_name(row)] = _sheet(filters)
    if not sheets:
        return
    names = [label(name, 20) for name in sheets]
    heights = [0.9 * sheet.shape[0] / sheet.shape[1] for sheet in sheets.values()]
    pitch = max(heights) + 0.1 + 0.1 * max(name.count("\n") + 1 for name in names)
    width, height = min(len(sheets), _COLUMNS), pitch * math.ceil(len(sheets) / _COLUMNS)
    figure, axes = canvas(_INCHES * height, _INCHES * width)
    for number, (name, sheet, tall) in enumerate(zip(names, sheets.values(), heights, strict=True)):
        left, top = number % _COLUMNS + 0.05, number // _COLUMNS * pitch + pitch - max(heights)
        axes.imshow(sheet, extent=(left, left + 0.9, top + tall, top), interpolation="nearest")
        axes.text(left + 0.45, top - 0.03, name, ha="center", va="bottom", size=8)
    axes.set(xlim=(0, width), ylim=(height, 0))
    axes.set_axis_off()
    yield Plot("filters", "After each row's first stage. Each filter is stretched to full contrast.", figure)


def _first_layer(path: Path) -> np.ndarray | None:
    """(filters, 3, height, width). None if the weights have been deleted or damaged since."""
    try:
        with safetensors.safe_open(path, "np") as file:
            for name in file.keys():  # noqa: SIM118
                shape = file.get_slice(name).get_shape()
                if len(shape) == 4 and shape[1] == 3:
                    return file.get_tensor(name)[:_MOST_FILTERS]
    except (OSError, safetensors.SafetensorError):
        pass
    return None


def _sheet(filters: np.ndarray) -> np.ndarray:
    """The filters in lines, with white between them."""
    tiles = np.nan_to_num(filters.astype(float)).transpose(0, 2, 3, 1)
    tiles -= tiles.min((1, 2, 3), keepdims=True)
    tiles /= tiles.max((1, 2, 3), keepdims=True) + 1e-12
    tiles = np.pad(tiles, ((0, -len(tiles) % _ACROSS), (0, 1), (0, 1), (0, 0)), constant_values=1)
    lines = [np.hstack(list(tiles[start : start + _ACROSS])) for start in range(0, len(tiles), _ACROSS)]
    return (255 * np.vstack(lines)[:-1, :-1]).astype(np.uint8)
