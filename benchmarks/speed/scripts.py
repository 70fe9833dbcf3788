"""The scripts that people write today, as whole commands: `python -m benchmarks.speed.scripts NAME OUT ARGUMENT...`."""

import functools
import io
import multiprocessing
import os
import random
import struct
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import fdsl_gen
from benchmarks.speed import peers
from benchmarks.speed.rings import Rings
from sketch_builder.catalogue import TABLE_1
from sketch_builder.rendering import paint_with_cairo

PROCESSES = 2
PARTS = 10  # files or folders that a formula's script writes


def struct_loop(path: Path) -> Iterator[tuple[int, bool, list[tuple[Any, Any]]]]:
    """Each drawing's key, whether it was recognised, and its strokes as tuples of numbers."""
    data, at = path.read_bytes(), 0
    header, count = struct.Struct("<Q2sbIH").unpack_from, struct.Struct("<H").unpack_from
    while at < len(data):
        key, _, recognized, _, strokes = header(data, at)
        drawing, at = [], at + 17
        for _ in range(strokes):
            (n,) = count(data, at)
            both = struct.unpack_from(f"{2 * n}B", data, at + 2)
            drawing.append((both[:n], both[n:]))
            at += 2 + 2 * n
        yield key, recognized == 1, drawing


def cairo_recipe(drawings: list[Any], size: int) -> np.ndarray:
    """Google's recipe on lists of strokes, with one surface for all drawings."""
    paint_with_cairo(drawings, 16, out := np.empty((len(drawings), size, size, 1), np.uint8))
    return out


def _h5_file(
    path: Path, count: int, shape: tuple[int, ...], images: Iterator[np.ndarray], gzip: int | None, per_chunk: int = 1
) -> None:
    import h5py

    with h5py.File(path, "w") as file:
        stored = file.create_dataset("images", (count, *shape), "u1", chunks=(per_chunk, *shape), compression=gzip)
        start = 0
        for block in images:
            stored[start : start + len(block)] = block
            start += len(block)


def _rows_of(data: fdsl_gen.Formula, part: int) -> np.ndarray:
    return np.array_split(np.arange(len(data)), min(PARTS, data.categories))[part]


def _into_h5py(gzip: int | None, out: Path, part: int, family: str, categories: str, instances: str) -> None:
    import cv2

    make = functools.partial(fdsl_gen.TileDB, outline=0) if family == "tiledb" else fdsl_gen.FAMILIES[family]
    data = make(categories=int(categories), instances=int(instances))
    rows = _rows_of(data, part)

    def blocks() -> Iterator[np.ndarray]:
        for start in range(0, len(rows), 64):
            drawn = (call() for call in peers.fastest(data, rows[start : start + 64])[1])
            yield np.stack(
                [cv2.cvtColor(im, cv2.COLOR_BGRA2RGB) if family == "tiledb" else im.reshape(data.shape) for im in drawn]
            )

    _h5_file(out / f"{part}.h5", len(rows), data.shape, blocks(), gzip)


def _into_pngs(out: Path, part: int, family: str, categories: str, instances: str) -> None:
    from PIL import Image

    data = fdsl_gen.TileDB(categories=int(categories), instances=int(instances))
    paint = peers.cairo_painter(data.size, data.outline)
    (folder := out / str(part)).mkdir()
    for i, tiling in enumerate(peers.tilings(data, _rows_of(data, part))):
        image = Image.frombuffer("RGB", data.shape[:2], paint(tiling).get_data(), "raw", "BGRX", 0, 1)
        image.save(folder / f"{i}.png", compress_level=1)


def _rings_into_h5py(out: Path, part: int, categories: str, instances: str) -> None:
    data = Rings(categories=int(categories), instances=int(instances))
    rows = _rows_of(data, part).tolist()
    blocks = (np.stack([data.by_hand(row)[0] for row in rows[at : at + 64]]) for at in range(0, len(rows), 64))
    _h5_file(out / f"{part}.h5", len(rows), data.shape, blocks, 1)


def with_resvg(path: Path) -> np.ndarray:
    """The ink of an SVG file at 32 px. The binding gives only PNG files."""
    import resvg_py
    from PIL import Image

    png = resvg_py.svg_to_bytes(svg_path=str(path), width=32, height=32, skip_system_fonts=True)
    return np.asarray(Image.open(io.BytesIO(png)))[..., 3:]


def _svg_class(out: Path, number: int, source: str) -> None:
    images = np.stack([with_resvg(path) for path in Path(source, str(number)).iterdir()])
    _h5_file(out / f"{number}.h5", len(images), (32, 32, 1), iter([images]), 1, min(16, len(images)))


def _sketch_class(out: Path, number: int, source: str, train: str, test: str) -> None:
    name, names = [(name, names) for names in TABLE_1.values() for name in names][number]
    wanted = (int(train) + int(test)) // len(names)
    chosen: list[Any] = []
    drawings = (drawing for _, recognized, drawing in struct_loop(Path(source, f"{name}.bin")) if recognized)
    for seen, drawing in enumerate(drawings):  # reservoir sampling, so that the garbage collector has little to visit
        if seen < wanted:
            chosen.append(drawing)
        elif (slot := int(random.random() * (seen + 1))) < wanted:
            chosen[slot] = drawing
    _h5_file(out / f"{number}.h5", wanted, (32, 32, 1), iter([cairo_recipe(chosen, 32)]), 1, min(16, wanted))


def main(name: str, out: str, *arguments: str) -> None:
    scripts: dict[str, Callable[..., None]] = {
        "gzip": functools.partial(_into_h5py, 1),
        "plain": functools.partial(_into_h5py, None),
        "png": _into_pngs,
        "rings": _rings_into_h5py,
        "svg": _svg_class,
        "sketches": _sketch_class,
    }
    classes = {"sketches": sum(map(len, TABLE_1.values())), "svg": PARTS}
    count = classes.get(name) or min(PARTS, int(arguments[-2]))  # a formula's arguments end in categories and instances
    Path(out).mkdir()
    with multiprocessing.get_context("fork").Pool(PROCESSES) as pool:
        pool.starmap(scripts[name], [(Path(out), number, *arguments) for number in range(count)], 1)
    os.sync()  # our commands wait for the disk too


if __name__ == "__main__":
    main(*sys.argv[1:])
