"""`fdsl-gen` as a whole command, start-up and disk included."""

import os
import shutil
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

import fdsl_gen
from benchmarks.speed.timing import Bench, Limit, Row, run, seconds
from fdsl_gen.progress import size_text

SCRIPTS = "benchmarks.speed.scripts"
Command = tuple[object, ...]  # a package and its arguments, of which "OUT" stands for a new folder


class Built(NamedTuple):
    seconds: float
    megabytes: float  # peak resident memory
    size: int  # bytes written


def timed(bench: Bench, command: Command, env: dict[str, str] | None = None) -> Built:
    """Run a command; then measure its output, and delete that."""
    out = bench.folder / "out"
    result = run(str(command[0]), *(out if argument == "OUT" else argument for argument in command[1:]), env=env)
    size = sum(path.stat().st_size for path in out.rglob("*") if path.is_file())
    shutil.rmtree(out)
    os.sync()
    return Built(*result, size)


def race_commands(bench: Bench, *commands: Command) -> list[Built]:
    """Each command's best of two runs. They take turns, so a first run that compiles or reads the disk is dropped."""
    turns = [[timed(bench, command) for command in commands] for _ in range(bench.sized(2, 1))]
    return [min(column) for column in zip(*turns, strict=True)]


def disk_limit(bench: Bench, size: int) -> Limit:
    """The time to write so many bytes from memory into one file, and to sync it."""
    block, path = np.random.default_rng(0).bytes(min(size, 4 << 20)), bench.folder / "plain"

    def write() -> None:
        with path.open("wb", buffering=0) as file:
            for start in range(0, size, len(block)):
                file.write(block[: size - start])
            os.fsync(file.fileno())

    times = []
    for _ in range(bench.sized(2, 1)):
        times.append(seconds(write))
        path.unlink()
        os.sync()
    return Limit("the disk's write rate", min(times))


def build(family: str, categories: int, instances: int, *more: object, workers: int = 2) -> Command:
    shape = ("--categories", categories, "--instances", instances)
    return "fdsl_gen", family, *shape, "--workers", workers, "--out", "OUT", *more


def against_script(bench: Bench, path: str, ours: Command, peer: str, script: Command, goal: float) -> Row:
    built, theirs = race_commands(bench, ours, (SCRIPTS, *script))
    peer = f"{peer}: {size_text(theirs.size)}"
    return Row(path, built.seconds, peer, theirs.seconds, goal, size_text(built.size), disk_limit(bench, built.size))


def tiledb(bench: Bench) -> Iterator[Row]:
    """The slower the peer, the fewer the categories, so that each gets as many rounds as we do."""
    many, some, few, instances = (1, 1, 1, 3) if bench.brief else (40, 10, 4, 1071)
    path = "`fdsl-gen tiledb --categories {}`".format
    two, one = race_commands(bench, build("tiledb", many, instances), build("tiledb", many, instances, workers=1))
    yield Row(
        path(many), two.seconds, "the same with one worker", one.seconds, 1.8, f"{two.megabytes:.0f} MB of memory"
    )
    yield Row(path(many), two.seconds, note=size_text(two.size), limit=disk_limit(bench, two.size))
    yield against_script(
        bench,
        path(f"{some} --outline 0"),
        build("tiledb", some, instances, "--outline", 0),
        "Blend2D into h5py, gzip 1",
        ("gzip", "OUT", "tiledb", some, instances),
        2.5,
    )
    ours, script = build("tiledb", few, instances), ("png", "OUT", "tiledb", few, instances)
    yield against_script(bench, path(few), ours, "cairo into PNG files, level 1", script, 15)


def families(bench: Bench) -> Iterator[Row]:
    """Many categories with few instances; for FractalDB, whose instances share work, the reverse."""
    shapes = {"perlin": (1296, 10), "bezier": (1024, 6), "fractal": (10, 1000), "visualatom": (250, 12)}
    for family, shape in ({"perlin": (2, 3)} if bench.brief else shapes).items():
        script, storage = ("plain", "not compressed") if family == "perlin" else ("gzip", "gzip 1")  # as we store them
        path, peer = f"`fdsl-gen {family}`, {shape[0]:,} x {shape[1]:,}", f"its peer into h5py, {storage}"
        yield against_script(bench, path, build(family, *shape), peer, (script, "OUT", family, *shape), 2)


def scaling(bench: Bench) -> Iterator[Row]:
    """Start-up, and how time and memory grow."""
    rounds = range(bench.sized(3, 1))
    for package, name in (("fdsl_gen", "fdsl-gen"), ("sketch_builder", "sketch-build"), ("benchmarks", "bench")):
        yield Row(f"`{name} --help`", min(run(package, "--help").seconds for _ in rounds))
    if not bench.brief:
        yield Row("a build of 10 images", race_commands(bench, build("tiledb", 2, 5))[0].seconds)
        for family in fdsl_gen.FAMILIES:
            cold = os.environ | {"NUMBA_CACHE_DIR": str(bench.folder / f"cache-{family}")}
            first, path = timed(bench, build(family, 2, 5), cold), f"the first ever `fdsl-gen {family}`"
            yield Row(f"{path}, which compiles", first.seconds, note=f"{first.megabytes:.0f} MB")
    out = bench.folder / "large"
    for categories in (2,) if bench.brief else (10, 1000, 10_000):
        shape = ("--categories", categories, "--instances", 100, "--size", 32)
        built = run("fdsl_gen", "tiledb", *shape, "--out", out, "--overwrite")
        yield Row(f"`fdsl-gen tiledb`, {categories:,} x 100, 32 px", built.seconds, note=f"{built.megabytes:.0f} MB")
    opening = min(seconds(lambda: fdsl_gen.load(out)[-1]) for _ in rounds)
    yield Row(f"`load` and a first image of those {categories * 100:,}", opening)
    for command in ("verify", "preview"):
        done = run("fdsl_gen", command, out)
        yield Row(f"`fdsl-gen {command}` of them", done.seconds, note=f"{done.megabytes:.0f} MB")
