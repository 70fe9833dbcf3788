"""A user's formula, mixtures and masks, at 64 px: an epoch in Python, and a whole command."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from PIL import Image
from torch.utils.data import ConcatDataset, Dataset

import fdsl_gen
from benchmarks.speed import rings
from benchmarks.speed.commands import against_script, build, race_commands
from benchmarks.speed.formulas import drain
from benchmarks.speed.loading import BATCH, PlainH5py, loader
from benchmarks.speed.timing import Bench, Row, duration

SIZE, INSTANCES = 64, 100


class _ByHand(Dataset[Any]):
    def __init__(self, item: Callable[[int], Any], count: int) -> None:
        self.item, self.count = item, count

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> Any:
        return self.item(index)


def _epochs(bench: Bench, count: int, *contestants: Any) -> list[float]:
    return bench.race(count, *(functools.partial(drain, contestant) for contestant in contestants), rounds=2)


def _formula(bench: Bench, categories: int, instances: int) -> Iterator[Row]:
    data = rings.Rings(categories=categories, instances=instances)
    name = f"a user's formula, {len(data):,} images"
    ours, theirs = _epochs(bench, len(data), fdsl_gen.Batches(data, BATCH), loader(_ByHand(data.by_hand, len(data))))
    yield Row(f"{name}, `Batches`", ours, "the same `draw` in a `DataLoader`", theirs)
    command, script = build(f"{rings.__file__}:Rings", categories, instances), ("rings", "OUT", categories, instances)
    yield against_script(bench, f"{name}, `fdsl-gen`", command, "the same `draw` into h5py, gzip 1", script, 2)


def _mixture(bench: Bench, categories: int, instances: int) -> Iterator[Row]:
    def shrunk(image: Image.Image) -> np.ndarray:
        return np.array(image.resize((SIZE, SIZE), Image.Resampling.BILINEAR))

    half, name = categories // 2, f"a mixture, {categories * instances:,} images"
    objects = fdsl_gen.ObjectDB(categories=half, instances=instances, size=SIZE)
    for what, size, transform in (("", SIZE, None), (", half of them from 256 px", 256, shrunk)):
        tiles = functools.partial(fdsl_gen.TileDB, categories=half, instances=instances, size=size)
        mix, joined = fdsl_gen.Mix([objects, tiles()]), ConcatDataset[Any]([objects, tiles(transform=transform)])  # type: ignore[list-item]
        ours, theirs = _epochs(bench, len(mix), fdsl_gen.Batches(mix, BATCH), loader(joined))
        yield Row(f"{name}{what}, `Batches`", ours, "our parts in a `ConcatDataset` and a `DataLoader`", theirs)
    commands = (build(family, half, instances, "--size", SIZE) for family in ("objects+tiledb", "objects", "tiledb"))
    mixed, *apart = race_commands(bench, *commands)
    note = f"{duration(sum(part.seconds for part in apart))} for its parts apart"
    yield Row(f"{name}, `fdsl-gen objects+tiledb`", mixed.seconds, note=note)


def _masks(bench: Bench, categories: int, instances: int) -> Iterator[Row]:
    data = fdsl_gen.ObjectDB(categories=categories, instances=instances, size=SIZE, masks=True)
    name, folder = f"masks, {len(data):,} images", bench.folder / f"masks-{categories}"
    masked, plain = _epochs(bench, len(data), *(fdsl_gen.Batches(data, BATCH, masks=masks) for masks in (True, False)))
    yield Row(f"{name}, `Batches` from the formula", masked, note=f"{duration(plain)} without masks")
    fdsl_gen.write(data, folder)
    stored = fdsl_gen.Batches(fdsl_gen.load(folder), BATCH, masks=True)
    ours, theirs = _epochs(bench, len(data), stored, loader(PlainH5py(folder, ("images", "masks"))))
    yield Row(f"{name}, `Batches` from shards", ours, "`DataLoader` over plain h5py", theirs)
    command = build("objects", categories, instances, "--size", SIZE)
    with_masks, without = race_commands(bench, (*command, "--masks"), command)
    note = f"{duration(without.seconds)} without masks"
    yield Row(f"{name}, `fdsl-gen objects --masks`", with_masks.seconds, note=note)


def rows(bench: Bench) -> Iterator[Row]:
    for job in (_formula, _mixture, _masks):
        for categories in (2,) if bench.brief else (50, 500):
            yield from job(bench, categories, bench.sized(INSTANCES, 2))
