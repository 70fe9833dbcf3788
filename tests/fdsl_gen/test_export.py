"""Exports, read back by the real libraries."""

import io
import json

import numpy as np
import pytest
import webdataset
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torchvision.datasets import ImageFolder

import sketch_builder
from fdsl_gen import Error, PerlinNoiseDB, export, load
from fdsl_gen.store import png
from fdsl_gen.store.export import class_folders
from tests.support import everything, flip_byte, quickdraw_folder


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("row_filter", png.FILTERS)
def test_pillow_reads_our_pngs(channels, row_filter):
    image = np.random.default_rng(0).integers(0, 256, (9, 13, channels), np.uint8)
    assert np.array_equal(Image.open(io.BytesIO(png.encode(image, row_filter))), image.squeeze())


def test_imagefolder_gives_our_pixels_and_labels(built):
    formula, folder = built
    assert export(load(folder), "out") == 48
    for name, split in formula.splits().items():
        theirs = ImageFolder(f"out/{name}")
        assert theirs.targets == split.targets.tolist() and np.array_equal(
            [image for image, _ in theirs], everything(split)
        )


def test_jpeg_is_close():
    export(data := PerlinNoiseDB(categories=2, instances=2, size=64), "out", encoding="jpeg")
    assert np.abs(np.array([image for image, _ in ImageFolder("out/train")], int) - everything(data)).mean() < 2


def test_labels_survive_unsorted_empty_and_hostile_class_names(tmp_path):
    source = quickdraw_folder(tmp_path / "source", ["cat", "dog", "owl"], 5)
    data = sketch_builder.select(
        {"zebra": "cat", "deer": [], "../../up": "dog", "/abs": "owl"}, source, train_per_class=2, test_per_class=0
    )
    export(data, "out")
    theirs = ImageFolder("out/train", allow_empty=True)
    assert theirs.targets == [0, 0, 2, 2, 3, 3] and {path.name for path in tmp_path.iterdir()} == {"source", "out"}
    assert all(
        np.array_equal(np.asarray(Image.open(path)), data[int(path[-13:-4])][0][..., 0]) for path, _ in theirs.samples
    )


@given(st.lists(st.text(max_size=80), min_size=1, max_size=12))
def test_class_folders_are_distinct_plain_and_in_label_order(names):
    folders = class_folders(names)
    assert folders == sorted(set(folders)) and len(folders) == len(names)
    assert not any("/" in name or "\0" in name or name.startswith(".") or len(name.encode()) > 255 for name in folders)


def test_webdataset_gives_every_sample_once_shuffled(tmp_path):
    export(data := PerlinNoiseDB(categories=6, instances=100, size=32), "out", "webdataset")
    tars = sorted(map(str, tmp_path.glob("out/train-*.tar")))
    keys, images, labels = zip(
        *webdataset.WebDataset(tars, shardshuffle=False).decode("l8").to_tuple("__key__", "png", "cls"), strict=True
    )
    rows = list(map(int, keys))
    assert len(tars) > 1 and sorted(rows) == list(range(600)) and len(set(labels[:30])) == 6
    assert np.array_equal(images, data.read(rows)[..., 0]) and list(labels) == data.labels(rows).tolist()
    assert json.loads((tmp_path / "out" / "export.json").read_text())["counts"] == {"train": 600}


@pytest.mark.parametrize("format", ["imagefolder", "webdataset"])
def test_an_export_cut_short_is_not_there_and_resumes(built, tmp_path, format):
    _, folder = built
    flip_byte(folder / "val-00000.h5", 5000)
    with pytest.raises(Error, match="val-00000"):
        export(load(folder), "out", format)
    assert not (tmp_path / "out").exists()
    flip_byte(folder / "val-00000.h5", 5000)
    assert export(load(folder), "out", format) == 48 and {path.name for path in tmp_path.iterdir()} == {"data", "out"}
    with pytest.raises(Error, match="already holds"):
        export(load(folder), "out", format, encoding="jpeg")
