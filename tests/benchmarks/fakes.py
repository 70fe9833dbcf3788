"""Tiny datasets in the official layouts."""

import hashlib
import pickle

import numpy as np
from PIL import Image

from benchmarks.data import public
from tests.benchmarks.conftest import write_images


def fake_cifar(root, kind, monkeypatch):
    """The official pickles, with torchvision's checksums changed to match."""
    (folder := root / kind.base_folder).mkdir(parents=True)

    def put(name, content):
        (folder / name).write_bytes(pickle.dumps(content))
        return hashlib.md5((folder / name).read_bytes()).hexdigest()

    batch = {"data": np.random.default_rng(0).integers(0, 256, (8, 3072), np.uint8), "labels": [0, 1] * 4}
    for listing in ("train_list", "test_list"):
        monkeypatch.setattr(kind, listing, [[name, put(name, batch)] for name, _ in getattr(kind, listing)])
    monkeypatch.setitem(kind.meta, "md5", put(kind.meta["filename"], {kind.meta["key"]: ["x", "y"]}))
    return root


def fake_voc(root):
    base = root / "VOCdevkit/VOC2012"
    for folder in ("JPEGImages", "Annotations", "ImageSets/Main"):
        (base / folder).mkdir(parents=True)
    box = "<bndbox><xmin>{}</xmin><ymin>1</ymin><xmax>{}</xmax><ymax>30</ymax></bndbox>"
    things = f"<object><name>cat</name><difficult>0</difficult>{box.format(1, 20)}</object>"
    things += f"<object><name>dog</name><difficult>1</difficult>{box.format(1, 40)}</object>"
    things += (
        f"<object><name>person</name><part><name>head</name>{box.format(1, 5)}</part>{box.format(21.0, 40)}</object>"
    )
    for split in ("train", "val"):
        (base / f"ImageSets/Main/{split}.txt").write_text(f"{split}1\n{split}2\n")
        for name in (f"{split}1", f"{split}2"):
            Image.fromarray(np.tile(np.repeat(np.uint8([0, 40, 215, 255]), 10), (30, 1))).save(
                base / f"JPEGImages/{name}.jpg"
            )
            (base / f"Annotations/{name}.xml").write_text(f"<annotation>{things}</annotation>")
    return root


def fake_places(root, images="data_256_standard"):
    names = sorted(["airfield", *public.PLACES_30])
    write_images(root / images, [f"{name[0]}/{name}" for name in names], 1, suffix="jpg")
    write_images(root, ["val_256"], len(names), suffix="jpg")
    (root / "categories_places365.txt").write_text("".join(f"/{n[0]}/{n} {i}\n" for i, n in enumerate(names)))
    (root / "places365_train_standard.txt").write_text("".join(f"/{n[0]}/{n}/0.jpg {i}\n" for i, n in enumerate(names)))
    (root / "places365_val.txt").write_text("".join(f"{i}.jpg {i}\n" for i in range(len(names))))
    return root
