"""Shuffled batches, with the same cores on both sides. Times are for one image."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import torch
import webdataset
from torch.utils import data as loaders
from torchvision import datasets, io

import fdsl_gen
from benchmarks.speed.formulas import drain
from benchmarks.speed.store import pillow_folder, stored_tiles
from benchmarks.speed.timing import LASTING_FORKS, Bench, Row
from fdsl_gen.cores import worker_count

BATCH = 64


class PlainH5py(loaders.Dataset[Any]):
    def __init__(self, folder: Path, names: tuple[str, ...] = ("images",)) -> None:
        self.paths, self.names, self.rows = sorted(folder.glob("*.h5")), names, []
        for number, path in enumerate(self.paths):
            with h5py.File(path) as file:
                self.rows += [(number, row, label) for row, label in enumerate(file["labels"][:].tolist())]

    @functools.cached_property
    def layers(self) -> list[list[Any]]:
        return [[h5py.File(path, rdcc_nbytes=0)[name] for name in self.names] for path in self.paths]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        number, row, label = self.rows[index]
        return *(layer[row] for layer in self.layers[number]), label


def _decode(sample: dict[str, Any]) -> tuple[torch.Tensor, int]:
    return io.decode_png(torch.frombuffer(bytearray(sample["png"]), dtype=torch.uint8)), int(sample["cls"])


def loader(data: Any, shuffle: bool = True) -> Any:
    return loaders.DataLoader(data, BATCH, shuffle, num_workers=worker_count(), **LASTING_FORKS)


def rows(bench: Bench) -> Iterator[Row]:
    stored = stored_tiles(bench, 64)
    formula = fdsl_gen.TileDB(categories=len(stored.classes), instances=len(stored) // len(stored.classes))
    pillow_folder(stored, bench.folder / "pngs")
    fdsl_gen.export(stored, bench.folder / "tars", "webdataset")
    tars = [str(path) for path in sorted((bench.folder / "tars").glob("*.tar"))]
    contestants = [
        fdsl_gen.Batches(stored, BATCH),
        loader(PlainH5py(bench.folder / "shards")),
        loader(
            webdataset.WebDataset(tars, shardshuffle=len(tars), empty_check=False).shuffle(1000).map(_decode), False
        ),
        fdsl_gen.Batches(formula, BATCH),
        loader(formula),
        loader(datasets.ImageFolder(bench.folder / "pngs", loader=io.decode_image)),
    ]
    ours, plain, tarred, rendered, loaded, folder = bench.race(
        len(stored), *(functools.partial(drain, c) for c in contestants), rounds=3
    )
    yield Row("stored shards, `Batches`", ours, "`DataLoader` over plain h5py", plain)
    yield Row("stored shards, `Batches`", ours, "WebDataset", tarred)
    yield Row("formula with no disk, `Batches`", rendered, "`DataLoader` over `ImageFolder`", folder, 8)
    yield Row("formula with no disk, `DataLoader`", loaded, "`DataLoader` over `ImageFolder`", folder)
    del contestants

    # Any grey 32 px images do here: after the first epoch, both sides only copy from memory.
    fdsl_gen.write(
        fdsl_gen.PerlinNoiseDB(size=32, categories=9, instances=bench.sized(10_000, 20)), bench.folder / "small"
    )
    small = fdsl_gen.load(bench.folder / "small")
    images, labels = torch.from_numpy(small.read(range(len(small)))), torch.from_numpy(small.targets)
    batches = fdsl_gen.Batches(small, BATCH)

    def selected() -> None:
        for chosen in torch.randperm(len(images)).split(BATCH):
            images.index_select(0, chosen), labels.index_select(0, chosen)

    ours, theirs = bench.race(len(small), lambda: drain(batches), selected)
    yield Row("32 px sketches, `Batches`", ours, "`randperm` and `index_select` on a tensor", theirs, 1)
