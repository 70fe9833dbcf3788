"""Rendering, on one thread. Times are for one image."""

import collections
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from benchmarks.speed import peers
from benchmarks.speed.timing import Bench, Row
from fdsl_gen import FAMILIES, Formula, FractalDB, TileDB

GOALS = {"perlin": 20, "bezier": 3, "visualatom": 3, "fractal": 4}


def drain(items: Iterable[Any]) -> None:
    collections.deque(items, 0)


def calling(calls: Iterable[Callable[[], Any]]) -> Callable[[], None]:
    return lambda: drain(call() for call in calls)


def _random_rows(data: Formula, count: int) -> np.ndarray:
    return np.random.default_rng(data.size).integers(0, len(data), count)


def _against_fastest(bench: Bench, data: Formula, rows: np.ndarray, path: str, goal: float) -> Row:
    name, make = peers.FASTEST[data.family]
    ours, theirs = bench.race(len(rows), lambda: drain(data.blocks(rows)), calling(make(data, rows)))
    return Row(path, ours, name, theirs, goal)


def tiledb(bench: Bench) -> Iterator[Row]:
    data = TileDB()
    rows = _random_rows(data, bench.sized(400, 4))
    yield _against_fastest(bench, data, rows, "TileDB with outline, random order", 3)
    paint, tilings = peers.cairo_painter(data.size, data.outline), peers.tilings(data, rows)
    ours, theirs = bench.race(len(rows), lambda: drain(data.blocks(rows)), lambda: drain(map(paint, tilings)), rounds=3)
    yield Row("TileDB with outline, random order", ours, "cairo, the same picture", theirs, 25)
    yield _against_fastest(bench, TileDB(outline=0), rows, "TileDB with `--outline 0`", 2)


def families(bench: Bench) -> Iterator[Row]:
    for name, goal in GOALS.items():
        data = FAMILIES[name]()
        yield _against_fastest(
            bench, data, _random_rows(data, bench.sized(200, 4)), f"{type(data).__name__}, random order", goal
        )
    rows = np.arange(bench.sized(1000, 4)) + 500_500
    yield _against_fastest(bench, FractalDB(), rows, "FractalDB, stored order", 12)


def wide(bench: Bench) -> Iterator[Row]:
    """Sizes that nothing was tuned to, in batches and one image at a time."""
    for name, family in FAMILIES.items():
        for size in (100,) if bench.brief else (32, 100, 224, 512, 1024):
            data, (peer, make) = family(size=size, seed=8), peers.FASTEST[name]
            rows = _random_rows(data, bench.sized(48, 2))
            singles = [functools.partial(data.__getitem__, row) for row in rows.tolist()]
            runners = (lambda: drain(data.blocks(rows)), calling(singles), calling(make(data, rows)))
            batched, single, theirs = bench.race(len(rows), *runners, rounds=4)
            yield Row(f"{name}, {size} px, in batches", batched, peer, theirs)
            yield Row(f"{name}, {size} px, one at a time", single, peer, theirs)
