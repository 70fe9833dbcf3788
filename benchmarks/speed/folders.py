"""A shuffled epoch over a folder of JPEGs at 256 px, with the same cores on both sides. Times are for one image."""

import functools
import io
import itertools
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from PIL import Image
from sklearn.datasets import load_sample_images
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder
from torchvision.io import decode_image
from torchvision.transforms.v2 import functional

from benchmarks.data import cache
from benchmarks.data.files import image_folder
from benchmarks.speed.formulas import drain
from benchmarks.speed.timing import LASTING_FORKS, Bench, Row
from fdsl_gen import Batches, Dataset
from fdsl_gen.cores import worker_count

SIDE = 256
DISTINCT = 4  # pictures; the other files are copies, which neither side notices


def _write_photos(folder: Path, count: int, width: int, height: int, zoom: int) -> None:
    """Mosaics of scikit-learn's two photos at quality 90. A camera's pixels are softer, so they are enlarged."""
    photos = np.concatenate(load_sample_images().images)
    contents = []
    for number in range(DISTINCT):
        mosaic = np.tile(np.roll(photos, number * len(photos) // DISTINCT, 0), (2, 4, 1))
        picture = Image.fromarray(mosaic[: height // zoom, : width // zoom]).resize((width, height))
        picture.save(file := io.BytesIO(), "JPEG", quality=90)
        contents.append(file.getvalue())
        (folder / str(number)).mkdir(parents=True)
    for number in range(count):
        (folder / str(number % DISTINCT) / f"{number}.jpg").write_bytes(contents[number % DISTINCT])


def _whole(path: str) -> torch.Tensor:
    """torchvision's own decoder and its resize of bytes, which beat both Pillow's and OpenCV's."""
    return functional.resize(decode_image(path), [SIDE, SIDE])


def _reduced(path: str) -> torch.Tensor:
    """Pillow's draft mode, which we use too, and then torchvision's resize."""
    with Image.open(path) as image:
        image.draft("RGB", (SIDE, SIDE))
        return functional.resize(functional.pil_to_tensor(image), [SIDE, SIDE])


def _epoch(folder: Path, load: Callable[[str], torch.Tensor], batch: int) -> Callable[[], None]:
    loader = DataLoader(ImageFolder(folder, loader=load), batch, True, num_workers=worker_count(), **LASTING_FORKS)
    return functools.partial(drain, loader)


def _race(bench: Bench, name: str, folder: Path, count: int, batch: int) -> Iterator[Row]:
    caches = (bench.folder / "caches" / str(number) for number in itertools.count())
    opened: list[Dataset] = []

    def first() -> None:
        """From a cold cache: every file is hashed, checked, decoded and stored, and then the epoch is read."""
        with mock.patch.object(cache, "cache_folder", return_value=next(caches)):
            opened[:] = [image_folder(folder, SIDE)[0]]
        later()

    def later() -> None:
        drain(Batches(opened[0], batch))

    peers = _epoch(folder, _whole, batch), _epoch(folder, _reduced, batch)
    cold, warm, whole, reduced = bench.race(count, first, later, *peers, rounds=2)
    shutil.rmtree(bench.folder / "caches")
    yield Row(f"{name}, first epoch", cold, "`DataLoader` over `ImageFolder`, torchvision's decoder", whole)
    yield Row(f"{name}, first epoch", cold, "the same, with a loader that uses Pillow's draft mode", reduced)
    kept = f"{count * SIDE * SIDE * 3 / 2**30:.2f} GiB of pixels"
    yield Row(f"{name}, later epochs", warm, "the quicker of those two", min(whole, reduced), 10, kept)


def rows(bench: Bench) -> Iterator[Row]:
    for width, height, zoom, count, batch in (
        (bench.sized(4000, 600), bench.sized(3000, 600), 2, bench.sized(128, 4), 8),
        (500, 375, 1, bench.sized(5632, 4), 64),  # ImageNet's commonest size, and more pixels than 1 GiB
    ):
        _write_photos(folder := bench.folder / str(width), count, width, height, zoom)
        yield from _race(bench, f"{width} x {height} JPEGs", folder, count, batch)
