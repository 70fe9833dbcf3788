"""SVG files to images of 32 px. The files are like those of public sketch sets: 17 paths of ten curves each."""

import functools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import sketch_builder
from benchmarks.speed.commands import SCRIPTS, race_commands
from benchmarks.speed.formulas import drain
from benchmarks.speed.scripts import PARTS, with_resvg
from benchmarks.speed.timing import Bench, Row


def _document(random: np.random.Generator) -> str:
    paths = []
    for start in random.uniform(100, 700, (17, 2)).round(4):
        curves = (start + random.normal(0, 8, (30, 2)).cumsum(0)).round(4).reshape(10, 6)
        onward = " ".join("C" + " ".join(map(str, curve)) for curve in curves.tolist())
        paths.append(f'<path d="M{start[0]} {start[1]} {onward}"/>')
    return (
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 800 800">'
        f'<g fill="none" stroke="black" stroke-width="40" transform="scale(0.9)">{"".join(paths)}</g></svg>'
    )


def files(folder: Path, count: int) -> list[Path]:
    random, paths = np.random.default_rng(0), [folder / str(i % PARTS) / f"{i}.svg" for i in range(count)]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(_document(random))
    return paths


def _ours(path: Path) -> np.ndarray:
    return sketch_builder.render(sketch_builder.read(path), 32)


def rows(bench: Bench) -> Iterator[Row]:
    paths = files(bench.folder / "few", bench.sized(100, 2))
    runners = (functools.partial(lambda way: drain(map(way, paths)), way) for way in (_ours, with_resvg))
    ours, theirs = bench.race(len(paths), *runners, rounds=3)
    yield Row("`read` and `render` an SVG file, one thread", ours, "resvg, which gives no strokes", theirs)
    for count in (2 * PARTS,) if bench.brief else (300, 3000):
        files(source := bench.folder / f"source-{count}", count)
        build = ("sketch_builder", "--source", source, "--workers", 2, "--out", "OUT")
        built, peer = race_commands(bench, build, (SCRIPTS, "svg", "OUT", source))
        note = f"{built.megabytes:.0f} MB of memory"
        yield Row(f"`sketch-build`, {count:,} SVG files", built.seconds, "resvg into h5py", peer.seconds, note=note)
