"""Folders that version 0.1.0 started, when no default followed the size."""

import shutil
from pathlib import Path

import pytest

from fdsl_gen import Error, FractalDB, load, verify, write
from fdsl_gen.cli import main
from tests.support import ROOT, digests

SIZES = ("--categories", 2, "--instances", 2, "--val-instances", 1)


def released(name):
    return Path(shutil.copytree(ROOT / "tests" / "data" / "released-sizes" / name, "out"))


@pytest.mark.parametrize("lost", [["train-00000.h5"], ["val-00000.h5", "manifest.json"]])
@pytest.mark.parametrize("name", ["fractal-32", "bezier-32", "bezier-300", "visualatom-32"])
def test_the_original_command_repairs_a_released_dataset(call, name, lost):
    recipe, before, (family, size) = load(released(name)).recipe, digests("out"), name.split("-")
    for file in lost:
        Path("out", file).unlink()
    assert call(main, family, *SIZES, "--size", size, "--out", "out")[0] == 0
    assert (load("out").recipe, digests("out"), verify("out", pixels=True)) == (recipe, before, [])


def test_only_defaults_are_adopted_and_overwrite_gives_todays():
    settings = {"categories": 2, "instances": 2, "val_instances": 1, "size": 32}
    recipe = load(released("fractal-32")).recipe
    assert write(FractalDB(**settings), "out").recipe == recipe != FractalDB(**settings).recipe
    for stated in ({"points": 5000}, {"supersample": 2}, {"categories": None}):
        with pytest.raises(Error, match="another dataset"):
            write(FractalDB(**settings | stated), "out")
    assert write(FractalDB(**settings), "out", overwrite=True).recipe == FractalDB(**settings).recipe
    write(FractalDB(**settings, points=5000, padding=6, supersample=1), "chosen")
    with pytest.raises(Error, match="another dataset"):
        write(FractalDB(**settings), "chosen")
