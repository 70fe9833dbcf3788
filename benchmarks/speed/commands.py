"""`fdsl-gen` as a whole command, start-up and disk included."""

import os
import shutil
from collections.abc import Iterator

import fdsl_gen
from benchmarks.speed.timing import Bench, Row, Run, run, seconds
from fdsl_gen.progress import size_text

SCRIPTS = "benchmarks.speed.scripts"


def timed(bench: Bench, package: str, *arguments: object, env: dict[str, str] | None = None) -> tuple[Run, int]:
    """Run a command whose output is OUT; then measure that, and delete it."""
    out = bench.folder / "out"
    result = run(package, *(out if argument == "OUT" else argument for argument in arguments), env=env)
    size = sum(path.stat().st_size for path in out.rglob("*") if path.is_file())
    shutil.rmtree(out)
    os.sync()
    return result, size


def _build(bench: Bench, family: str, categories: int, instances: int, *more: object) -> tuple[Run, int]:
    return timed(bench, "fdsl_gen", family, "--categories", categories, "--instances", instances, "--out", "OUT", *more)


def tiledb(bench: Bench) -> Iterator[Row]:
    shape = ("tiledb", bench.sized(80, 2), bench.sized(1071, 3))
    path = f"`fdsl-gen tiledb --categories {shape[1]}`, two cores"
    _build(bench, "tiledb", 1, 1)  # fills the cache of kernels
    turns = [[_build(bench, *shape, "--workers", workers)[0] for workers in (2, 1)] for _ in range(bench.sized(2, 1))]
    two, one = map(min, zip(*turns, strict=True))
    yield Row(path, two.seconds, "the same with one worker", one.seconds, 1.8, f"{two.megabytes:.0f} MB")
    yield Row(
        path,
        two.seconds,
        "Blend2D fills into h5py, gzip 1",
        timed(bench, SCRIPTS, "h5py", "OUT", *shape)[0].seconds,
        2.5,
    )
    yield Row(
        path, two.seconds, "cairo into PNG files, level 1", timed(bench, SCRIPTS, "png", "OUT", *shape)[0].seconds, 15
    )


def families(bench: Bench) -> Iterator[Row]:
    """Many categories with few instances; for FractalDB, whose instances share work, the reverse."""
    shapes = {"perlin": (1296, 12), "bezier": (1024, 10), "fractal": (10, 1000), "visualatom": (250, 24)}
    for family, shape in shapes.items():
        categories, instances = (2, 3) if bench.brief else shape
        _build(bench, family, 1, 1)
        ours, size = _build(bench, family, categories, instances, "--workers", 2)
        theirs = timed(bench, SCRIPTS, "h5py", "OUT", family, categories, instances)[0]
        path = f"`fdsl-gen {family}`, {categories:,} x {instances:,}, two cores"
        yield Row(path, ours.seconds, "its peer into h5py, gzip 1", theirs.seconds, note=size_text(size))


def scaling(bench: Bench) -> Iterator[Row]:
    """Start-up, and how time and memory grow."""
    rounds = range(bench.sized(5, 1))
    for package, name in (("fdsl_gen", "fdsl-gen"), ("sketch_builder", "sketch-build"), ("benchmarks", "bench")):
        yield Row(f"`{name} --help`", min(run(package, "--help").seconds for _ in rounds))
    yield Row("a build of 10 images", min(_build(bench, "tiledb", 2, 5)[0].seconds for _ in rounds))
    for family in () if bench.brief else fdsl_gen.FAMILIES:
        cold = os.environ | {"NUMBA_CACHE_DIR": str(bench.folder / f"cache-{family}")}
        first = timed(bench, "fdsl_gen", family, "--categories", 2, "--instances", 5, "--out", "OUT", env=cold)[0]
        yield Row(
            f"the first ever `fdsl-gen {family}`, which compiles", first.seconds, note=f"{first.megabytes:.0f} MB"
        )
    out = bench.folder / "large"
    for categories in (10,) if bench.brief else (10, 1000, 10_000, 21_000):
        built = run(
            "fdsl_gen",
            "tiledb",
            "--categories",
            categories,
            "--instances",
            100,
            "--size",
            32,
            "--out",
            out,
            "--overwrite",
        )
        yield Row(f"`fdsl-gen tiledb`, {categories:,} x 100, 32 px", built.seconds, note=f"{built.megabytes:.0f} MB")
    opening = min(seconds(lambda: fdsl_gen.load(out)[-1]) for _ in rounds)
    yield Row(f"`load` and a first image of those {categories * 100:,}", opening)
    for command in ("verify", "preview"):
        done = run("fdsl_gen", command, out)
        yield Row(f"`fdsl-gen {command}` of them", done.seconds, note=f"{done.megabytes:.0f} MB")
