"""SketchTransfer's Figure 5: each test sketch's nearest neighbours under several distances."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

from benchmarks.report import drawing
from benchmarks.report.folder import FOLDER, NEIGHBOURS, publish, signatures
from benchmarks.report.rows import best_of_groups
from benchmarks.results import store
from benchmarks.results.types import Entry
from benchmarks.study.plan import Planned
from benchmarks.training.geometry import nearest_others
from benchmarks.training.inference import over_images
from benchmarks.training.machine import Machine
from benchmarks.training.network import Network
from benchmarks.weights import files
from benchmarks.weights.transplant import transplant
from fdsl_gen import Subset
from fdsl_gen.batches import shuffled

_POOL, _SHOWN, _MOST_QUERIES = 5000, 5, 12
_INCHES = 2.3  # across one distance's sheet


def write_neighbours(out: Path, ran: list[tuple[Entry, Planned]], machine: Machine) -> None:
    best = best_of_groups([entry for entry, _ in ran])
    if not best:
        return
    machine = dataclasses.replace(machine, rank=0, world=1)
    plans = {group: next(item for entry, item in ran if entry is row) for group, row in best.items()}
    first = next(iter(plans.values()))
    assert first.first_data.test is not None
    pool = Subset(first.first_data.test, shuffled(len(first.first_data.test), 0)[:_POOL])

    def encoder(item: Planned, path: Path | None) -> Callable[[Tensor], Tensor]:
        torch.manual_seed(0)
        network = Network(item.stage, len(item.first_data.train.classes))
        if path:
            transplant(files.read(path)[0], network.body, True, path)
        network.on(machine.device).eval()
        return lambda images: network(images).map.flatten(1)

    spaces = {"pixels": (lambda images: images.flatten(1), first), "random encoder": (encoder(first, None), first)}
    for group, row in best.items():
        spaces[f"{group}: {row.name}"] = encoder(plans[group], out / row.runs[0][-1].weights), plans[group]
    queries = np.unique(pool.targets, return_index=True)[1][:_MOST_QUERIES]
    sheets = {}
    for title, (function, item) in spaces.items():
        found = nearest_others(over_images(function, pool, item.stage, machine), _SHOWN).cpu().numpy()
        lines = []
        for query in queries:
            rows = np.r_[query, found[query]]
            tint = np.where((pool.targets[rows] == pool.targets[query])[:, None], [1, 1, 1], [1, 0.45, 0.4])
            tint[0] = [0.5, 0.8, 1]
            lines.append(np.hstack(list(pool.read(rows) * tint[:, None, None] / 255)))
        same = np.mean(pool.targets[found[:, 0]] == pool.targets)
        sheets[f"{drawing.label(title, 32)}\nnearest is of its class: {same:.0%}"] = np.vstack(lines)
    with drawing.style(list(best.values())):
        drawn = drawing.rendered(_figure(sheets), "png", "svg", "pdf", description=" ".join(signatures(best.values())))
    with store.locked(out):
        publish(out, {NEIGHBOURS: drawn.pop("png")} | {f"{FOLDER}/neighbours.{kind}": drawn[kind] for kind in drawn})


def _figure(sheets: dict[str, np.ndarray]) -> Figure:
    height, width, _ = next(iter(sheets.values())).shape
    figure = Figure((_INCHES * len(sheets), 0.92 * _INCHES * height / width))
    for number, (title, sheet) in enumerate(sheets.items()):
        axes = figure.add_axes(((number + 0.04) / len(sheets), 0, 0.92 / len(sheets), 1))
        axes.imshow(sheet)
        axes.set_title(title, size=9)
        axes.set_axis_off()
    key = "Blue: the test sketch. White: a neighbour of its class. Red: a neighbour of another class."
    figure.text(0.5, -0.1 / figure.get_figheight(), key, ha="center", va="top")
    return figure
