"""Reading, rendering and building sketches."""

import csv
import json
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import sketch_builder
from benchmarks.speed.commands import SCRIPTS, race_commands, timed
from benchmarks.speed.formulas import drain
from benchmarks.speed.scripts import cairo_recipe, struct_loop
from benchmarks.speed.timing import Bench, Row
from fdsl_gen.progress import size_text
from sketch_builder.catalogue import TABLE_1, catalogue, official

NAMES = [name for names in TABLE_1.values() for name in names]


def _drawings(bench: Bench, name: str) -> list[Any]:
    """Real drawings if there are any; or else scribbles with as many strokes and points."""
    if bench.sketches:
        return [[stroke.tolist() for stroke in d] for d in sketch_builder.read(bench.sketches / f"{name}.bin")[:5000]]
    random = np.random.default_rng(official(name).size)

    def stroke() -> Any:
        walk = random.normal(0, 20, (2, random.integers(2, 14))).cumsum(1) + random.uniform(50, 200, (2, 1))
        return walk.clip(0, 255).astype(int).tolist()

    return [[stroke() for _ in range(random.integers(3, 13))] for _ in range(bench.sized(1000, 40))]


def _write_binary(path: Path, drawings: list[Any], size: int) -> int:
    """At least `size` bytes: the drawings over and over, each time shifted a little. Returns how many that is."""
    content, is_point, starts = bytearray(), bytearray(), []
    for drawing in drawings:
        starts.append(len(content))
        content += struct.pack("<Q2sbIH", 0, b"ZZ", 1, 0, len(drawing))
        is_point += bytes(17)
        for xs, ys in drawing:
            content += struct.pack("<H", len(xs)) + bytes(xs) + bytes(ys)
            is_point += bytes(2) + b"\1" * len(xs) + b"\2" * len(ys)
    original, axis, copies = (
        np.frombuffer(content, np.uint8),
        np.frombuffer(is_point, np.uint8),
        max(-(-size // len(content)), 1),
    )
    with path.open("wb") as file:
        for copy in range(copies):
            shifted = np.minimum(original + np.array([0, copy % 16, copy // 16], np.int16)[axis], 255).astype(np.uint8)
            keys = np.random.default_rng([copy, *path.name.encode()]).integers(0, 256, (len(starts), 8))
            shifted[np.add.outer(starts, range(8))] = keys
            file.write(shifted.data)
    return copies * len(drawings)


def _as_raw(drawing: Any) -> Any:
    """Five fractional points for each one, with times."""
    strokes = []
    for stroke in drawing:
        places = np.arange(5 * len(stroke[0]) - 4) / 5
        xs, ys = (np.interp(places, range(len(axis)), axis) * 1.7 + 100 for axis in stroke)
        strokes.append([xs.round(3).tolist(), ys.round(3).tolist(), (places * 85).astype(int).tolist()])
    return strokes


def _as_offsets(drawing: Any) -> np.ndarray:
    rows = np.vstack([np.c_[xs, ys, np.arange(len(xs)) == len(xs) - 1] for xs, ys in drawing])
    return np.c_[np.diff(rows[:, :2], axis=0, prepend=0), rows[:, 2]].astype(np.int16)


def _json_loop(path: Path) -> Iterator[Any]:
    with path.open() as file:
        for row in csv.DictReader(file) if path.suffix == ".csv" else map(json.loads, file):
            strokes = json.loads(row["drawing"]) if path.suffix == ".csv" else row["drawing"]
            yield [np.array(stroke[:2], np.float32) for stroke in strokes]


def _numpy_loop(path: Path) -> Iterator[Any]:
    for rows in np.load(path, allow_pickle=True)["train"]:  # the file that was made just now
        yield np.split(rows[:, :2].cumsum(0), np.flatnonzero(rows[:-1, 2]) + 1)


def rendering(bench: Bench) -> Iterator[Row]:
    drawings, binary = _drawings(bench, "cat")[:1000], bench.folder / "cat.bin"
    _write_binary(binary, drawings, 0)
    packed = sketch_builder.read(binary)
    for size, goal in ((32, 20), (224, 4)):
        ours, theirs = bench.race(
            len(drawings), lambda: sketch_builder.render(packed, size), lambda: cairo_recipe(drawings, size), rounds=3
        )
        yield Row(f"a sketch at {size} px", ours, "the official cairo recipe", theirs, goal)


def reading(bench: Bench) -> Iterator[Row]:
    """Binary records need no decoding until they are drawn, so that row runs up to the images."""
    drawings, binary = _drawings(bench, "cat"), bench.folder / "cat.bin"
    ours, theirs = bench.race(
        _write_binary(binary, drawings, 0),
        lambda: sketch_builder.render(sketch_builder.read(binary), 32),
        lambda: cairo_recipe([strokes for _, _, strokes in struct_loop(binary)], 32),
        rounds=3,
    )
    yield Row("read binary and render at 32 px, a drawing", ours, "a `struct` loop and cairo", theirs, 12)

    rows = [
        {
            "word": "cat",
            "countrycode": "ZZ",
            "timestamp": "2017-03-01 12:00:00.0 UTC",
            "recognized": True,
            "key_id": str(5 * 10**15 + i),
            "drawing": drawing,
        }
        for i, drawing in enumerate(drawings)
    ]
    simplified, raw, table, archive = (bench.folder / name for name in ("a.ndjson", "b.ndjson", "c.csv", "d.npz"))
    simplified.write_text("".join(json.dumps(row, separators=(",", ":")) + "\n" for row in rows))
    raw.write_text(
        "".join(json.dumps(row | {"drawing": _as_raw(row["drawing"])}, separators=(",", ":")) + "\n" for row in rows)
    )
    with table.open("w", newline="") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    np.savez(archive, train=np.array([_as_offsets(drawing) for drawing in drawings], object))
    for name, path, loop, peer, goal in (
        ("simplified ndjson", simplified, _json_loop, "`json.loads` and NumPy", 4),
        ("and simplify raw ndjson", raw, _json_loop, "`json.loads` and NumPy, not simplifying", 2),
        ("Kaggle CSV", table, _json_loop, "`csv`, `json.loads` and NumPy", 2),
        ("sketch-rnn .npz", archive, _numpy_loop, "`np.load` with pickles, and `np.split`", 2),
    ):
        ours, theirs = bench.race(len(rows), lambda: sketch_builder.read(path), lambda: drain(loop(path)))
        yield Row(f"read {name}, a drawing", ours, peer, theirs, goal)


def command(bench: Bench) -> Iterator[Row]:
    (source := bench.folder / "source").mkdir()
    for name in NAMES:
        _write_binary(source / f"{name}.bin", _drawings(bench, name), bench.sized(official(name).size, 0))
    train, test = bench.sized(10_000, 14), bench.sized(2500, 7)
    counts = ("--train-per-class", train, "--test-per-class", test)
    build = ("sketch_builder", "--source", source, *counts, "--workers", 2, "--out", "OUT")
    ours, theirs = race_commands(bench, build, (SCRIPTS, "sketches", "OUT", source, train, test))
    peer = f"`struct`, cairo and h5py: {size_text(theirs.size)}"
    note = f"{size_text(ours.size)}, {ours.megabytes:.0f} MB of memory"
    yield Row("`sketch-build`, the paper's size", ours.seconds, peer, theirs.seconds, 8, note)
    if bench.brief:
        return
    for i, entry in enumerate(catalogue().values()):
        if entry.name not in NAMES:
            (source / f"{entry.name}.bin").symlink_to(source / f"{NAMES[i % len(NAMES)]}.bin")
    built = timed(bench, (*build, "--classes", "all"))
    note = f"{size_text(built.size)}, {built.megabytes:.0f} MB of memory"
    yield Row("`sketch-build --classes all`, 4.3 million sketches", built.seconds, note=note)
