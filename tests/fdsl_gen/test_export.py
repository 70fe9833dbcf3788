"""Exports, read back by the real libraries."""

import csv
import io
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import timm.data
import webdataset
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torchvision.datasets import ImageFolder

import sketch_builder
from fdsl_gen import Error, Mix, PerlinNoiseDB, Subset, TileDB, UsageError, export, load, write
from fdsl_gen.store import png
from fdsl_gen.store.labelling import class_folders
from tests.support import everything, flip_byte, quickdraw_folder


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("row_filter", png.FILTERS)
def test_pillow_reads_our_pngs(channels, row_filter):
    image = np.random.default_rng(0).integers(0, 256, (9, 13, channels), np.uint8)
    assert np.array_equal(Image.open(io.BytesIO(png.encode(image, row_filter))), image.squeeze())


def test_a_png_has_the_same_bytes_on_every_thread():
    """ISA-L's output can depend on the address of the stack: plainly called, it differs on one thread in fifty."""
    images, threads = TileDB(categories=6, instances=10, size=128).read(np.arange(60))[:, :2], 300
    all_alive = threading.Barrier(threads)

    def files(_):
        all_alive.wait()
        return tuple(map(png.encode, images))

    with ThreadPoolExecutor(threads) as pool:
        assert len(set(pool.map(files, range(threads)))) == 1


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


@pytest.mark.parametrize("names", [["10", "9", "a"], ["B", "a", "c"], ["01", "1", "2"], ["ant", "bee", "train"]])
def test_timm_numbers_classes_as_we_do(names):
    export(data := Subset(PerlinNoiseDB(categories=3, instances=2, size=32), range(6), classes=names), "out")
    assert [label for _, label in timm.data.create_dataset("", "out", "train")] == data.targets.tolist()


def test_no_class_folder_has_a_word_that_hugging_face_takes_for_a_split():
    names = ["constraint", "steam train", "test_2", "train"]
    assert class_folders(names) == ["constraint", "steam train(class)", "test(class)_2", "train(class)"]


def test_an_export_with_an_empty_class_says_what_gives_our_labels(capsys):
    from huggingface_hub import DatasetCard

    export(Subset(PerlinNoiseDB(categories=3, instances=1, size=32), [0, 2]), "out")
    assert "classes.txt" in capsys.readouterr().err
    assert [label for _, label in timm.data.create_dataset("", "out", "train", class_map="out/classes.txt")] == [0, 2]
    label = DatasetCard.load("out/README.md").data["configs"][0]["features"][1]
    assert label["dtype"]["class_label"]["names"] == ["00000", "00001", "00002"]


@pytest.mark.parametrize("format", ["imagefolder", "webdataset"])
def test_a_table_leads_from_each_file_to_its_drawing(tmp_path, format, small_shards):
    source = quickdraw_folder(tmp_path / "source", ["cat", "dog"], 12)
    sketches = sketch_builder.select("cat,dog", source, train_per_class=6, test_per_class=2)
    write(Mix([PerlinNoiseDB(categories=3, instances=5, size=32), sketches]), "data")
    export("data", "out", format)
    lines = list(csv.DictReader((tmp_path / "out" / "provenance.csv").read_text().splitlines()))
    keys = [key for split in sketches.splits().values() for key in split.provenance(np.arange(len(split)))["key_id"]]
    assert [int(line["key_id"]) for line in lines] == [0] * 15 + keys
    assert all(line["quickdraw_class"] == ["cat", "dog"][int(line["label"]) - 3] for line in lines[15:])
    for line in lines:
        path = tmp_path / "out" / line["file"]
        assert f"{int(line['row']):09}.png".encode() in path.name.encode() + path.read_bytes()


def test_tars_can_be_counted_so_that_every_rank_gets_samples(tmp_path):
    export(data := PerlinNoiseDB(categories=6, instances=10, val_instances=1, size=32), "out", "webdataset", tars=8)
    lengths = [len(list(webdataset.WebDataset(str(tar), shardshuffle=False))) for tar in tmp_path.glob("out/train-*")]
    assert sorted(lengths) == [7] * 4 + [8] * 4
    assert sorted(label for _, label in timm.data.create_dataset("wds/", "out", "val", batch_size=1)) == [*range(6)]
    for wrong in ({"format": "webdataset", "tars": 61}, {"format": "webdataset", "tars": 0}, {"tars": 2}):
        with pytest.raises(UsageError, match="tars"):
            export(data, "other", **wrong)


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
