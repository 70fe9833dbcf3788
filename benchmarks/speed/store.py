"""Reading, checking and exporting stored TileDB images of 256 px. Times are for one image."""

import io
import itertools
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

import fdsl_gen
from benchmarks.speed.formulas import drain
from benchmarks.speed.timing import Bench, Limit, Row
from fdsl_gen.cores import worker_count


def stored_tiles(bench: Bench, instances: int) -> fdsl_gen.Dataset:
    fdsl_gen.write(
        fdsl_gen.TileDB(categories=bench.sized(32, 2), instances=bench.sized(instances, 4)), bench.folder / "shards"
    )
    return fdsl_gen.load(bench.folder / "shards")


def pillow_folder(data: fdsl_gen.Dataset, folder: Path) -> list[Path]:
    """Pillow's default `save`, on every core."""
    paths = [folder / str(label) / f"{row}.png" for row, label in enumerate(data.targets)]
    for parent in {path.parent for path in paths}:
        parent.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(worker_count()) as pool:
        drain(pool.map(lambda row: Image.fromarray(data[row][0]).save(paths[row]), range(len(data))))
    return paths


def _pillow_tars(data: fdsl_gen.Dataset, folder: Path) -> None:
    import webdataset

    def write(rows: np.ndarray) -> None:
        with (folder / f"{rows[0]}.tar").open("wb") as file, webdataset.TarWriter(file) as tar:
            for row in rows:
                image, label = data[row]
                Image.fromarray(image).save(content := io.BytesIO(), "PNG", compress_level=1)
                tar.write({"__key__": str(row), "png": content.getvalue(), "cls": label})

    with ThreadPoolExecutor(worker_count()) as pool:
        drain(pool.map(write, np.array_split(np.arange(len(data)), min(worker_count(), len(data)))))


def _read_through(path: Path) -> None:
    block = bytearray(256 << 10)
    with path.open("rb", buffering=0) as file:
        while file.readinto(block):
            pass


def rows(bench: Bench) -> Iterator[Row]:
    data, numbers = stored_tiles(bench, 32), itertools.count()
    order, pngs = np.random.default_rng(0).permutation(len(data)), bench.folder / "pngs"

    def export(format: str) -> None:
        fdsl_gen.export(data, bench.folder / f"export-{next(numbers)}", format)

    ours, theirs = bench.race(len(data), lambda: export("imagefolder"), lambda: pillow_folder(data, pngs), rounds=2)
    sizes = [sum(path.stat().st_size for path in top.rglob("*.png")) for top in (bench.folder / "export-0", pngs)]
    yield Row(
        "PNG export, all cores", ours, "Pillow's default `save`", theirs, 3, f"files {sizes[0] / sizes[1] - 1:+.0%}"
    )
    paths = [pngs / str(data.targets[row]) / f"{row}.png" for row in order]
    ours, theirs = bench.race(
        len(data), lambda: drain(data.blocks(order)), lambda: drain(np.asarray(Image.open(p)) for p in paths), rounds=3
    )
    yield Row("stored shards, `read`, one thread", ours, "Pillow on its own PNG files", theirs, 4)
    shards = sorted((bench.folder / "shards").glob("*.h5"))
    with ThreadPoolExecutor(worker_count()) as pool:
        ours, theirs = bench.race(
            len(data), lambda: fdsl_gen.verify(bench.folder / "shards"), lambda: drain(pool.map(_read_through, shards))
        )
    yield Row("`verify`, all cores", ours, limit=Limit("the rate of reading the files from memory", theirs))
    ours, theirs = bench.race(
        len(data), lambda: export("webdataset"), lambda: _pillow_tars(data, bench.folder), rounds=2
    )
    yield Row("WebDataset export, all cores", ours, "`TarWriter` and Pillow, level 1", theirs)
    shutil.rmtree(pngs)
