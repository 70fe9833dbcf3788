"""ObjectDB, and the painter that it shares with dead leaves."""

import numpy as np
import pytest

from fdsl_gen import ColourFractalDB, DeadLeavesDB, ObjectDB
from fdsl_gen.raster.figures import PART
from fdsl_gen.raster.shapes import SHAPE, SHARP_CORNER, paint_scenes


def painted(shapes, size):
    image, mask = np.empty((1, size, size, 3), np.uint8), np.empty((1, size, size), np.uint8)
    paint_scenes(lambda rows: (shapes, np.array([len(shapes)])), image, mask)
    return image[0], mask[0]


def flat_shapes(random, count):
    shapes = np.zeros(count, SHAPE)
    shapes["centre"] = random.uniform(-0.1, 1.1, (count, 2)) @ [1, 1j]
    shapes["axis"] = np.exp(2j * np.pi * random.random(count))
    shapes["length"], shapes["width"] = random.uniform(0.08, 0.3, (2, count))
    shapes["corner"] = random.choice([1, 1.4, SHARP_CORNER], count)
    shapes["taper"], shapes["skew"], shapes["bend"] = random.uniform(-0.4, 0.4, (3, count))
    shapes["opacity"], shapes["owner"] = 1, np.arange(count) + 1
    shapes["coat"]["colour"], shapes["coat"]["coarse"] = random.random((count, 3)), np.inf
    return shapes


def owners_by_definition(shapes, size):
    centres = (np.arange(size) + 0.5) / size
    owners = np.zeros((size, size), int)
    for shape in shapes[::-1]:
        own = (centres + 1j * centres[:, None] - shape["centre"]) / shape["axis"]
        u = own.real / shape["length"]
        v = own.imag / shape["width"] - shape["bend"] * u**2
        inside = (abs(u) <= 1 + shape["skew"] * v) & (abs(v) <= 1 + shape["taper"] * u)
        owners[inside & (u**2 + v**2 <= shape["corner"])] = shape["owner"]
    return owners


def reduced(images, factor):
    *batch, size, _, _ = images.shape
    return images.reshape(*batch, size // factor, factor, size // factor, factor, 3).mean((-4, -2))


@pytest.mark.parametrize("size", [32, 47, 150])
def test_painted_shapes_match_their_definition_sampled_finely(size):
    shapes = flat_shapes(np.random.default_rng(size), 12)
    image, mask = painted(shapes, size)
    colours = np.vstack([[0, 0, 0], shapes["coat"]["colour"]]) * 255
    errors = abs(image - reduced(colours[owners_by_definition(shapes, 6 * size)], 6))
    assert errors.mean() < 0.25 + 30 / size and errors.max() < 80  # rounding, and the pixels on edges
    assert (mask != owners_by_definition(shapes, size)).mean() < 0.6 / size


def test_light_shades_a_shape_by_its_formula():
    shape = flat_shapes(np.random.default_rng(0), 1)
    shape[["centre", "axis", "length", "width", "bend", "light", "rim"]] = 0.5 + 0.5j, 1j, 2, 1, 0, 0.6 - 0.2j, 0.3
    shape["coat"]["colour"] = 0.5
    y, x = (np.mgrid[:40, :40] + 0.5) / 40 - 0.5
    u, v = y / 2, -x
    shade = 1 + 0.6 * u - 0.2 * v - 0.3 * (u**2 + v**2 - 0.5)
    assert abs(painted(shape, 40)[0] - 127.5 * shade[..., None]).max() < 0.51


@pytest.mark.parametrize("family", [ObjectDB, DeadLeavesDB, ColourFractalDB])
def test_a_large_image_is_the_small_ones_scene_in_finer_detail(family):
    rows = np.arange(16) * 1001
    small, large = (family(size=size).read(rows).astype(float) for size in (32, 256))
    assert abs(reduced(large, 8) - small).mean() < abs(reduced(large, 8) - small[::-1]).mean() / 4
    spectrum = abs(np.fft.rfft(large * np.hanning(256)[:, None], axis=2)) ** 2
    assert spectrum[:, :, 32:].sum() > 0.03 * spectrum[:, :, 4:16].sum()


def test_masks_hold_only_the_categorys_parts_and_leave_the_images_alone():
    data, rows = ObjectDB(size=50, categories=40, instances=3, masks=True), np.arange(120)
    images, masks = data.read_masked(rows)
    assert np.array_equal(images, ObjectDB(size=50, categories=40, instances=3).read(rows))
    parts = (data.parameters(data.labels(rows)).view(PART)["copies"] > 0).sum(1)
    assert (masks.max((1, 2)) <= parts).all() and masks.any((1, 2)).all()
    assert 0.2 < (masks > 0).mean() < 0.5


def test_stray_shapes_change_the_ground_and_not_the_object():
    (bare, masks), (cluttered, same) = (
        ObjectDB(size=64, strays=strays, masks=True).read_masked(np.arange(30) * 999) for strays in (0, 50)
    )
    changed = abs(bare.astype(int) - cluttered).max(3) > 8
    assert np.array_equal(masks, same)
    assert changed[masks == 0].mean() > 0.3 and changed[masks > 0].mean() < 0.15


def test_instances_resemble_their_own_category_and_less_so_with_more_jitter():
    def recognised(jitter):
        data = ObjectDB(size=32, categories=20, instances=9, jitter=jitter, masks=True)
        masks = data.read_masked(np.arange(180))[1].reshape(20, 9, 32, 32)
        agreement = [
            (masks[:, :1, None, None] == known).mean((-2, -1)) for known in (masks[:, 1:], masks[:, 1:, :, ::-1])
        ]
        return (np.max(agreement, (0, 2, 4)).argmax(1) == np.arange(20)).mean()

    assert recognised(0) == 1 and recognised(0.5) > 0.7 > recognised(3)


def test_recolouring_loosens_the_tie_between_a_category_and_its_colour():
    def spread(recolour):
        data = ObjectDB(size=32, categories=20, instances=20, recolour=recolour, masks=True)
        images, masks = data.read_masked(np.arange(400))
        warmth = ((images[..., 0] - images[..., 2].astype(int)) * (masks > 0)).sum((1, 2)) / (masks > 0).sum((1, 2))
        return warmth.reshape(20, 20).std(1).mean()

    assert spread(1) > 1.3 * spread(0)
