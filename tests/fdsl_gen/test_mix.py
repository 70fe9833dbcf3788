"""Subsets and mixtures."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torchvision.datasets import ImageFolder

from fdsl_gen import Batches, Error, Mix, PerlinNoiseDB, Subset, TileDB, UsageError, export, load, verify, write
from fdsl_gen.raster.reduction import shrink
from tests.fdsl_gen.formulas import Squares, owners
from tests.support import everything

TILES = TileDB(categories=2, instances=9, val_instances=1, size=32)
NOISE = PerlinNoiseDB(categories=3, instances=4, size=32)


def test_a_subset_follows_its_rows_and_labels_when_they_are_replaced():
    some = Subset(TILES, [-1, 0, 9])
    assert np.array_equal(everything(some), TILES.read([17, 0, 9])) and some.targets.tolist() == [1, 0, 1]
    before = some.recipe
    some.rows, some.targets = np.array([4, 5]), np.array([1, 1])
    assert np.array_equal(everything(some), TILES.read([4, 5])) and some[0][1] == 1 and some.recipe != before
    write(Subset(TILES, [3, 12], [1, 0], ["b", "a"]), "out")
    assert (load("out").classes, load("out").provenance(np.arange(2))["instances"].tolist()) == (["b", "a"], [3, 3])
    with pytest.raises(Error, match="another dataset"):
        write(Subset(TILES, [3, 12], [1, 0], ["c", "a"]), "out")
    with pytest.raises(UsageError, match="one for each row"):
        Subset(TILES, [0, 1], [0])
    with pytest.raises(UsageError, match="a class for each label"):
        write(Subset(TILES, [0, 1], [0, 2]), "other")


@given(st.lists(st.integers(0, 29), min_size=1, max_size=40))
def test_a_mixture_is_its_parts_end_to_end_with_grey_made_rgb(rows):
    mix = Mix([TILES, NOISE])
    assert np.array_equal(mix.read(rows), np.concatenate([everything(TILES), everything(NOISE).repeat(3, 3)])[rows])
    assert (
        mix.labels(rows).tolist() == [mix[row][1] for row in rows] == [*np.r_[TILES.targets, NOISE.targets + 2][rows]]
    )


def test_classes_are_kept_apart_even_within_one_family():
    assert Mix([TILES, NOISE]).classes[1:3] == ["tiledb/00001", "perlin/00000"]
    assert len(set(Mix([NOISE, NOISE, Mix([NOISE, NOISE])]).classes)) == 12


@given(st.integers(1, 5), st.integers(1, 5))
def test_shares_are_kept_evenly_over_classes_and_images(tiles, noise):
    mix = Mix([TILES, NOISE], [tiles, noise])
    counts, origin = np.bincount(mix.targets), mix.provenance(np.arange(len(mix)))
    assert abs(counts[:2].sum() - 30 * tiles / (tiles + noise)) <= 0.5 and abs(len(mix) - 30) <= 1
    assert np.ptp(counts[:2]) <= 1 and np.ptp(counts[2:]) <= 1 and counts.all()
    assert np.ptp(np.unique((mix.targets * 100 + origin["instances"])[origin["part"] == 1], return_counts=True)[1]) <= 1
    assert np.array_equal(everything(mix.splits()["val"]), everything(TILES.splits()["val"]))


def test_a_mixture_builds_and_exports_with_its_splits(small_shards):
    write(mix := Mix([NOISE, TILES], [1, 2]), "out")
    assert verify("out", pixels=True) == [] and load("out", "val").targets.tolist() == [3, 4]
    assert np.array_equal(everything(load("out")), everything(mix))
    write(Mix([NOISE, TILES], [0.1, 0.2]), "out")
    with pytest.raises(Error, match="shares"):
        write(Mix([NOISE, TILES]), "out")
    export(mix, "files")
    assert ImageFolder("files/train").targets == mix.targets.tolist()


def test_larger_parts_are_scaled_and_parts_without_masks_are_unknown():
    large = Squares(masks=True, size=64)
    images, masks = (mix := Mix([large, NOISE])).read_masked([30, 2])
    assert np.array_equal(images[1], Image.fromarray(large[2][0]).reduce(2))
    assert (masks[0] == 255).all() and np.array_equal(masks[1], large[2][2][1::2, 1::2]) and len(mix[0]) == 3
    for images, labels, masks in Batches(Mix([NOISE, Squares(masks=True)]), 7, masks=True):
        assert np.array_equal(masks, np.where(labels[:, None, None] < 3, 255, owners(images)))


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(("height", "width", "rows", "columns"), [(7, 7, 3, 3), (10, 15, 4, 6), (33, 33, 32, 32)])
def test_shrinking_gives_each_pixel_the_mean_of_its_area(channels, height, width, rows, columns):
    images = np.random.default_rng(0).integers(0, 256, (2, height, width, channels), np.uint8)
    shrink(images, out := np.empty((2, rows, columns, channels), np.uint8))
    means = images.repeat(rows, 1).repeat(columns, 2).reshape(2, rows, height, columns, width, channels).mean((2, 4))
    assert abs(out - means).max() <= 0.5


@pytest.mark.parametrize("shares", [[1], [1, 0], [1, -1], [1, float("nan")], "12"])
def test_wrong_shares_are_refused(shares):
    with pytest.raises(UsageError, match="shares must be 2 numbers"):
        Mix([TILES, NOISE], shares)


def test_held_out_images_are_not_mixed_into_training_ones():
    with pytest.raises(UsageError, match="same split"):
        Mix([TILES.splits()["val"], NOISE])
