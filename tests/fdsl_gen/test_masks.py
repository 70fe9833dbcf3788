"""Masks, from a family through shards, batches and exports."""

import io
import tarfile

import h5py
import numpy as np
import pytest
from PIL import Image

from fdsl_gen import Batches, Error, Subset, TileDB, UsageError, export, load, verify, write
from fdsl_gen.cli import main
from tests.fdsl_gen.formulas import Squares, owners
from tests.support import digests, everything, flip_byte, with_h5py


@pytest.fixture(params=[32, 80], ids=["images share a chunk", "a chunk an image"])
def masked(request, small_shards):
    write(data := Squares(masks=True, size=request.param, val_instances=2), "data")
    return data


def test_a_mask_stays_with_its_image_when_a_blank_one_is_drawn_again():
    images, masks = Squares(masks=True).read_masked(range(24))
    assert np.array_equal(images, everything(Squares())) and np.array_equal(masks, owners(images))
    assert masks.any((1, 2)).all()


def test_shards_hold_masks_beside_the_same_images(masked, call):
    write(Squares(size=masked.size, val_instances=2), "plain")
    assert digests("data") == digests("plain") and "masks" not in load("plain").recipe
    assert np.array_equal(with_h5py("data", "masks"), owners(everything(masked)))
    assert verify("data", pixels=True) == [] and "owner" in call(main, "info", "data")[1]
    assert "owner" not in call(main, "info", "plain")[1]
    write(load("data"), "copy")
    assert np.array_equal(with_h5py("copy", "masks", "val"), with_h5py("data", "masks", "val"))


def test_items_and_batches_carry_masks_when_asked(masked):
    assert len(load("data")[0]) == 2 and len(next(iter(Batches(masked, 5)))) == 2
    for data in (masked, load("data", masks=True), Subset(load("data", masks=True), range(23, -1, -2))):
        for image, label, mask in (data[-1], *data.__getitems__([3, 1])):
            assert np.array_equal(mask, owners(image)) and mask.max() == label + 1
        for images, labels, masks in Batches(data, 5, masks=True):
            assert np.array_equal(masks, owners(images)) and np.array_equal(masks.max((1, 2)), labels + 1)


def test_a_transform_moves_an_image_and_its_mask_together():
    from torchvision.transforms import PILToTensor, v2

    image, _, mask = Squares(masks=True, transform=v2.Compose([v2.RandomCrop(24), v2.RandomHorizontalFlip(1)]))[9]
    assert np.array_equal(mask, owners(np.asarray(image))) and mask.size == (24, 24)
    with pytest.raises(UsageError, match="returns both"):
        Squares(masks=True, transform=PILToTensor())[0]


def test_masks_that_are_not_there_are_refused():
    write(plain := TileDB(categories=1, instances=2, size=32), "plain")
    for ask in (
        lambda: plain.read_masked([0]),
        lambda: Batches(plain, 2, masks=True),
        lambda: load("plain", masks=True),
    ):
        with pytest.raises(UsageError, match="no masks"):
            ask()


def test_a_damaged_mask_is_named_and_repaired(masked, tmp_path):
    with h5py.File(path := tmp_path / "data" / "train-00001.h5") as file:
        offset, size = file["mask_chunks"][0]
    flip_byte(path, offset + size // 2)
    assert verify("data") == ["train-00001.h5 is damaged"]
    with pytest.raises(Error, match="train-00001"):
        load("data").read_masked([8])
    write(masked, "data")
    assert np.array_equal(load("data").read_masked(range(24))[1], owners(everything(masked)))


def test_edited_masks_are_not_resumed(small_shards, monkeypatch):
    write(Squares(masks=True), "out", part=(0, 2))
    original = Squares.render_masked
    monkeypatch.setattr(Squares, "render_masked", lambda *given: (original(*given), given[-1].fill(1)))
    with pytest.raises(Error, match="formula has changed"):
        write(Squares(masks=True), "out")


def test_exports_keep_masks_exact_even_beside_jpegs(masked, tmp_path):
    expected = owners(everything(masked))
    export("data", "files", encoding="jpeg")
    found = {int(path.stem): Image.open(path) for path in tmp_path.glob("files/__masks__/train/*/*.png")}
    assert np.array_equal([found[row] for row in range(24)], expected)
    export("data", "tars", "webdataset", encoding="jpeg")
    with tarfile.open("tars/train-00000.tar") as tar:
        found = [Image.open(io.BytesIO(tar.extractfile(f"{row:09}.mask.png").read())) for row in range(24)]
    assert np.array_equal(found, expected)
