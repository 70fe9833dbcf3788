"""The public datasets, in every layout that a user may give."""

import hashlib
import shutil
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from torchvision import datasets

import fdsl_gen
from benchmarks.data import public
from benchmarks.data.files import Reading
from sketch_builder.download import cache_folder
from tests.benchmarks.conftest import write_images
from tests.benchmarks.fakes import fake_cifar, fake_places, fake_voc
from tests.support import ROOT, serving

VOC = datasets.voc.DATASET_YEAR_DICT["2012"]


def load(name, root, **options):
    return public.PUBLIC[name][0](name, root and Path(root), 32, **options)


def packed(folder, archive):
    """Packs a folder as its makers do, and returns the checksum."""
    with tarfile.open(archive, "w:gz" if archive.endswith(".gz") else "w") as tar:
        tar.add(folder, folder.name)
    return hashlib.md5(Path(archive).read_bytes()).hexdigest()


@pytest.mark.parametrize(("name", "kind"), [("cifar10", datasets.CIFAR10), ("cifar100", datasets.CIFAR100)])
def test_cifar_is_what_torchvision_reads_from_any_level_or_its_archive(tmp_path, monkeypatch, name, kind):
    root = fake_cifar(tmp_path / "outer/inner", kind, monkeypatch)
    Path("zipped").mkdir()
    monkeypatch.setattr(kind, "tgz_md5", packed(root / kind.base_folder, f"zipped/{kind.filename}"))
    for given in (root, root.parent, root / kind.base_folder, "zipped"):
        assert np.array_equal(load(name, given)[1].read(range(8)), kind(root, train=False).data)
    assert [path.name for path in Path("zipped").iterdir()] == [kind.filename]
    (root / kind.base_folder / kind.meta["filename"]).unlink()
    with pytest.raises(public.Missing, match="incomplete"):
        load(name, root)


def test_a_cold_cache_is_downloaded_once_however_many_ask(tmp_path, monkeypatch):
    kind = datasets.CIFAR10
    folder = fake_cifar(tmp_path / "made", kind, monkeypatch) / kind.base_folder
    monkeypatch.setattr(kind, "tgz_md5", packed(folder, "cifar.tar.gz"))
    with serving({"cifar": Path("cifar.tar.gz").read_bytes()}, ["page"] * 2) as (address, requests):
        monkeypatch.setattr(kind, "url", f"{address}/cifar")
        with pytest.raises(public.Missing, match="--data cifar10=DIR"):
            load("cifar10", None)
        alone = len(requests)
        with ThreadPoolExecutor(4) as pool:  # each opens the lock for itself, as a process does
            assert list(pool.map(lambda _: len(load("cifar10", None)[0]), range(4))) == [40] * 4
        assert len(requests) == 2 * alone


def test_voc_is_its_boxes_that_are_not_difficult(tmp_path):
    root = fake_voc(tmp_path / "voc")
    for given in (root, root / "VOCdevkit", root / "VOCdevkit/VOC2012"):
        boxes = load("voc12", given)[0]
        seen = [(boxes.classes[label], round(image.mean() / 255)) for image, label in boxes]
        assert seen == [("cat", 0), ("person", 1)] * 2


@pytest.mark.parametrize("place", ["cache", "own"])
@pytest.mark.parametrize("lost", ["JPEGImages/val2.jpg", "Annotations/train1.xml", "ImageSets/Main/val.txt"])
@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_bytes(b"")], ids=["missing", "cut"])
def test_half_extracted_voc_is_unpacked_again(tmp_path, monkeypatch, place, lost, harm):
    root = fake_voc(cache_folder() if place == "cache" else tmp_path / "voc")
    whole = load("voc12", root)[1].recipe
    monkeypatch.setitem(VOC, "url", (tmp_path / "never-asked").as_uri())
    monkeypatch.setitem(VOC, "md5", packed(root / "VOCdevkit", str(root / VOC["filename"])))
    harm(root / "VOCdevkit/VOC2012" / lost)
    assert load("voc12", None if place == "cache" else root)[1].recipe == whole
    if place == "own":
        (root / VOC["filename"]).unlink()
        with pytest.raises(public.Missing, match="unpack VOCtrainval"):
            load("voc12", root)


@pytest.mark.parametrize("images", ["data_256", "data_256_standard"])
def test_places_is_read_as_unpacked_by_hand_or_by_torchvision(tmp_path, images):
    root = fake_places(tmp_path / "places", images)
    assert [len(data) for data in load("places365", root)] == [31, 31]
    train, test = load("places30", root / images)
    assert train.classes == public.PLACES_30 and test.targets.tolist() == list(range(30))
    assert all(f"/{name}/" in train.paths[label] for label, name in enumerate(train.classes))
    shutil.rmtree(root / images / "v")
    with pytest.raises(public.Missing, match="incomplete"):
        load("places30", root)


def test_the_subsets_take_their_classes_from_any_folder(tmp_path):
    places = ["airfield", *(name.replace("/", "-") for name in public.PLACES_30)]
    for split in ("train", "val"):
        write_images(tmp_path / "easy/places365_standard" / split, places, 1, (8, 8))
        write_images(tmp_path / "imagenet" / split, [f"n{i:03}" for i in range(103)], 1, (8, 8), "JPEG")
    assert [data.classes for data in load("places30", "easy")] == [places[1:]] * 2
    train, test = load("imagenet100", "imagenet", reading=Reading(keep_aspect=True))
    assert (len(train), len(test), len(load("imagenet", "imagenet")[0])) == (100, 100, 103) and test.reading.keep_aspect
    assert load("imagenet100", "imagenet/train")[0].classes == train.classes
    with pytest.raises(public.Missing, match="has 31 classes"):
        load("imagenet100", "easy")
    with pytest.raises(public.Missing, match="no class amphitheater"):
        load("places30", "imagenet")


def test_the_subsets_take_their_classes_from_shards():
    formula = fdsl_gen.TileDB(categories=102, instances=2, val_instances=1, size=32)
    fdsl_gen.write(formula, "shards")
    train, test = load("imagenet100", "shards")
    rows = [row for row, label in enumerate(formula.targets) if formula.classes[label] in train.classes]
    assert len(test) == 100 and np.array_equal(train.read(range(200)), formula.read(rows))
    assert [train.classes[label] for label in train.targets] == [formula.classes[i] for i in formula.labels(rows)]


@pytest.mark.parametrize("name", public.PUBLIC)
def test_a_folder_without_the_data_is_missing_and_says_what_to_pass(name):
    Path("empty").mkdir()
    for root in ("empty", "nowhere"):
        with pytest.raises(public.Missing, match=f"--data {public.PUBLIC[name][1]}=DIR"):
            load(name, root)


def test_image_folders_need_no_torch(target):
    script = (
        "import sys, pathlib; from benchmarks.data import public;"
        "public.cifar('cifar10', pathlib.Path(sys.argv[1]), 32); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, target], cwd=ROOT, check=True)
