"""Rendering, on one thread. Times are for one image."""

import collections
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from benchmarks.speed import peers
from benchmarks.speed.timing import Bench, Limit, Row, duration
from fdsl_gen import FAMILIES, Formula, FractalDB, TileDB

GOALS = {"perlin": 20, "bezier": 5, "visualatom": 8, "fractal": 4}
SIZES = (32, 100, 224, 512, 1024)
WIDE_GOALS = {"bezier": 5}
VARIANTS: list[tuple[str, dict[str, int]]] = [  # each family's defaults, and settings that make it another job
    ("tiledb", {}),
    ("tiledb", {"outline": 0}),
    ("perlin", {}),
    ("bezier", {}),
    ("bezier", {"supersample": 1, "line_width": 1}),
    ("fractal", {}),
    ("fractal", {"supersample": 1, "points": 200_000}),
    ("visualatom", {}),
]


def drain(items: Iterable[Any]) -> None:
    collections.deque(items, 0)


def calling(calls: Iterable[Callable[[], Any]]) -> Callable[[], None]:
    return lambda: drain(call() for call in calls)


def _random_rows(data: Formula, count: int) -> np.ndarray:
    return np.random.default_rng(data.size).integers(0, len(data), count)


def _memory_limit(bench: Bench, data: Formula, rows: np.ndarray) -> Limit:
    """The time to fill the block of memory that these images are rendered into, for one image."""
    block = next(data.blocks(rows))[1]
    return Limit("the memory's write rate", *bench.race(len(block), lambda: block.fill(1)))


def _against_fastest(bench: Bench, data: Formula, rows: np.ndarray, path: str, goal: float) -> Row:
    name, calls = peers.fastest(data, rows)
    ours, theirs = bench.race(len(rows), lambda: drain(data.blocks(rows)), calling(calls))
    return Row(path, ours, name, theirs, goal, limit=_memory_limit(bench, data, rows))


def tiledb(bench: Bench) -> Iterator[Row]:
    data = TileDB()
    rows = _random_rows(data, bench.sized(200, 2))
    paint, tilings = peers.cairo_painter(data.size, data.outline), peers.tilings(data, rows)
    ours, theirs = bench.race(len(rows), lambda: drain(data.blocks(rows)), lambda: drain(map(paint, tilings)), rounds=3)
    yield Row("TileDB", ours, "cairo, the same picture", theirs, 25)
    yield _against_fastest(bench, TileDB(outline=0), rows, "TileDB with `--outline 0`", 4)
    yield _against_fastest(bench, data, rows, "TileDB", 3)


def families(bench: Bench) -> Iterator[Row]:
    for name, goal in GOALS.items():
        data = FAMILIES[name]()
        rows = _random_rows(data, bench.sized(150, 2))
        yield _against_fastest(bench, data, rows, f"{type(data).__name__}, random order", goal)
    rows = np.arange(bench.sized(1000, 8)) + 500_000
    yield _against_fastest(bench, FractalDB(), rows, "FractalDB, stored order", GOALS["fractal"])


def wide(bench: Bench) -> Iterator[Row]:
    """Other sizes, in batches and one image at a time."""
    for name, settings in VARIANTS:
        path = " ".join([name, *(f"--{option.replace('_', '-')} {value}" for option, value in settings.items())])
        for size in (100,) if bench.brief else SIZES:
            data = FAMILIES[name](size=size, seed=8, **settings)  # type: ignore[arg-type]
            rows = _random_rows(data, bench.sized(40, 1))
            peer, calls = peers.fastest(data, rows)
            singles = [functools.partial(data.__getitem__, row) for row in rows.tolist()]
            runners = (lambda: drain(data.blocks(rows)), calling(singles), calling(calls))
            batched, single, theirs = bench.race(len(rows), *runners, rounds=3)
            goal = 3.5 if size == 1024 else WIDE_GOALS.get(name, 2)
            limit = _memory_limit(bench, data, rows)
            yield Row(f"`{path}`, {size:,} px", batched, peer, theirs, goal, f"{duration(single)} alone", limit)
