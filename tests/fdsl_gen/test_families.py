"""What holds for every family in the registry."""

import dataclasses
import json
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
import xxhash

import fdsl_gen
from fdsl_gen import FAMILIES
from fdsl_gen.options import options_of
from tests.support import ROOT, everything, with_h5py

every_family = pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)

# By family and revision. A change to a family's pixels needs a new revision, never a new digest for an old one.
DIGESTS = {
    "tiledb 1": "24f72f28c9495675",
    "perlin 1": "f2ab056cde9858ea",
    "bezier 1": "81994aa5eb74337b",
    "fractal 1": "40756f5bde0bfb25",
    "visualatom 1": "8d459d45ce018d5a",
    "objects 1": "477d0a2d4e2dadb8",
    "leaves 1": "30f586fca5fa85d3",
    "colour-fractal 1": "d4a965331dcbd5cf",
    "tiledb 1, no outline": "7e9b580928aa0356",
    "bezier 1, reduced and enlarged": "d05f7935df86d5d3",
    "fractal 1, reduced and enlarged": "ebd1d2b68bb0a078",
    "visualatom 1, reduced and enlarged": "0a6d8e84b5b0e407",
}
# What keeps the published picture's marks at every size.
DRAWN_DIRECTLY = {
    "bezier": {"supersample": 1, "line_width": 1},
    "fractal": {"supersample": 1, "points": 200_000, "padding": 6},
    "visualatom": {"supersample": 1, "line_width": 1},
}


def digests():
    found = {}
    for name, family in FAMILIES.items():
        hashed = xxhash.xxh3_64()
        for settings in ({}, {"size": 33}, {"size": 101, "seed": 7, "split": "val", "val_instances": 1000}):
            data = family(**settings | DRAWN_DIRECTLY.get(name, {}))
            hashed.update(data.read(np.linspace(0, len(data) - 1, 12, dtype=int)).data)
        found[f"{name} {family.revision}"] = hashed.hexdigest()
    found["tiledb 1, no outline"] = xxhash.xxh3_64_hexdigest(fdsl_gen.TileDB(outline=0).read([5, 99999]).data)
    for name in DRAWN_DIRECTLY:
        images = [FAMILIES[name](size=size).read([5, 99999]).tobytes() for size in (33, 800)]
        found[f"{name} 1, reduced and enlarged"] = xxhash.xxh3_64_hexdigest(b"".join(images))
    return found


def test_pixels_match_their_digests():
    assert digests() == DIGESTS


def test_a_plain_cpu_with_bounds_checks_gives_the_same_pixels():
    plain = {"NUMBA_CPU_NAME": "generic", "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-FMA,-AVX2", "NUMBA_BOUNDSCHECK": "1"}
    script = "import json, tests.fdsl_gen.test_families as t; print(json.dumps(t.digests()))"
    printed = subprocess.check_output([sys.executable, "-c", script], env=os.environ | plain, cwd=ROOT)
    assert json.loads(printed) == DIGESTS


@every_family
def test_order_and_batching_do_not_change_pixels(family):
    data = family(categories=5, instances=30, size=48)
    order = np.random.default_rng(0).permutation(len(data))
    assert np.array_equal(data.read(order), everything(data)[order])
    assert all(np.array_equal(data[i][0], image) for i, image in zip(order[:9], data.read(order[:9]), strict=True))


@every_family
def test_smaller_datasets_are_subsets(family):
    small, large = (
        family(categories=3, instances=4, size=40),
        family(categories=9, instances=7, val_instances=2, size=40),
    )
    assert np.array_equal(everything(small), large.read([c * 7 + k for c in range(3) for k in range(4)]))


@every_family
def test_disk_equals_memory_for_any_workers(family, small_shards):
    data = family(categories=3, instances=7, val_instances=2, size=130)
    manifests = [fdsl_gen.write(data, str(workers), workers=workers) for workers in (1, 3)]
    assert manifests[0] == manifests[1]
    for name, split in data.splits().items():
        stored = fdsl_gen.load("1", name)
        assert np.array_equal(everything(stored), everything(split))
        assert np.array_equal(with_h5py("1", "images", name), everything(split))
        assert with_h5py("1", "labels", name).tolist() == stored.targets.tolist() == split.targets.tolist()


@every_family
@pytest.mark.parametrize("size", [32, 33, 100, 257])
def test_no_image_is_blank_and_none_repeats(family, size):
    data = family(categories=12, instances=30, val_instances=5, size=size)
    images = np.concatenate([everything(split) for split in data.splits().values()])
    assert images.shape == (12 * 35, size, size, family.channels)
    assert images.reshape(len(images), -1).std(1).min() >= 2
    assert len({image.tobytes() for image in images}) == len(images)


@every_family
def test_the_largest_size_renders(family):
    assert family(size=2048).read([12345]).std() >= 2


@every_family
def test_seeds_differ_and_pickles_do_not(family):
    data = family(categories=2, instances=2, size=32)
    assert not np.array_equal(everything(data), everything(dataclasses.replace(data, seed=1)))
    assert np.array_equal(everything(data), everything(pickle.loads(pickle.dumps(data))))


@every_family
def test_every_parameter_is_an_option_with_help_and_in_the_recipe(family):
    parameters = {field.name for field in dataclasses.fields(family)} - {"split", "transform"}
    assert {spec.name for spec in options_of(family) if spec.help} == parameters
    assert {*family().recipe, *family.added_options, "masks"} == parameters | {"family", "revision", "masks"}
    assert getattr(fdsl_gen, family.__name__) is family


@every_family
@pytest.mark.parametrize(
    "wrong",
    [
        {"size": 31},
        {"size": 64.0},
        {"categories": 0},
        {"instances": -1},
        {"seed": True},
        {"split": "val"},
        {"instances": 10**6},
    ],
)
def test_wrong_parameters_are_refused(family, wrong):
    with pytest.raises(fdsl_gen.UsageError):
        family(**wrong)


def test_published_sizes_are_the_defaults():
    sizes = {name: (len(family()), family().shape) for name, family in FAMILIES.items()}
    assert sizes == {
        "tiledb": (1_071_000, (256, 256, 3)),
        "perlin": (1_296_000, (256, 256, 1)),
        "bezier": (1_024_000, (256, 256, 1)),
        "fractal": (1_000_000, (362, 362, 1)),
        "visualatom": (1_000_000, (512, 512, 1)),
        "objects": (1_000_000, (256, 256, 3)),
        "leaves": (1_000_000, (256, 256, 3)),
        "colour-fractal": (1_000_000, (256, 256, 3)),
    }


def test_categories_that_a_size_cannot_tell_apart_are_refused():
    assert fdsl_gen.PerlinNoiseDB(size=32).categories == 256
    for family, count in ((fdsl_gen.PerlinNoiseDB, 257), (fdsl_gen.BezierCurveDB, 1025)):
        with pytest.raises(fdsl_gen.UsageError, match="can tell only"):
            family(size=32, categories=count)
