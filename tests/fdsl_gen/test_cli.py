import json
import subprocess
import sys

import pytest
from PIL import Image

from fdsl_gen import FAMILIES
from fdsl_gen.cli import main
from tests.support import ROOT


@pytest.mark.parametrize("family", FAMILIES)
def test_a_build_tells_its_size_first_and_every_tool_opens_it(call, tmp_path, family):
    status, out, err = call(main, family, "--categories", 2, "--instances", 3, "--val-instances", 1, "--size", 40)
    assert status == 0 and err.startswith("8 images need about") and "6 train and 2 val images" in out
    assert json.loads(call(main, "info", family, "--json")[1])["recipe"]["family"] == family
    assert "6 images" in call(main, "info", family)[1]
    assert call(main, "verify", family)[:2] == (0, f"{family} is whole\n")
    assert call(main, "preview", family, "--split", "val", "--out", "sheet.png")[0] == 0
    assert Image.open("sheet.png").height == Image.open(f"{family}/preview.png").height > 128
    assert call(main, "export", family, "--format", "imagefolder", "--out", "files")[0] == 0
    assert len(list(tmp_path.glob("files/*/*/*.png"))) == 8
    (tmp_path / family / "val-00000.h5").unlink()
    assert call(main, "verify", family)[:2] == (1, "val-00000.h5 is missing\n")


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("tiledb --categories 0", 2, "categories must be from 1"),
        ("tiledb --size -5", 2, "size must be from 32"),
        ("tiledb --size 99999", 2, "size must be from 32"),
        ("tiledb --size big", 2, "not a valid integer"),
        ("tiledb --outline nan", 2, "outline must be from"),
        ("tiledb --workers 0", 2, "workers must be from"),
        ("tiledb --categories 1000000", 2, "more than the limit"),
        ("tiledb --categories 180000 --size 384", 1, "are free"),
        ("tiledb --part 3/3", 2, "count from 0"),
        ("tiledb --part half", 2, "I/N"),
        ("fractal --ifs nowhere", 1, "doesn't exist"),
        ("info .", 1, "not a dataset"),
        ("verify nowhere", 1, "not a dataset"),
    ],
)
def test_bad_input_is_one_line_and_leaves_nothing(call, tmp_path, arguments, status, cause):
    found, out, err = call(main, *arguments.split())
    assert (found, out) == (status, "") and cause in err and err.count("\n") == 1
    assert not list(tmp_path.iterdir())


def test_an_overwrite_that_was_cut_short_resumes(call, small_shards):
    build = ("tiledb", "--categories", 4, "--instances", 5, "--size", 32)
    call(main, *build, "--part", "0/2")
    assert (
        "keeping 1 sound" in call(main, *build, "--overwrite")[2]
        and "keeping" not in call(main, *build, "--overwrite")[2]
    )


@pytest.mark.parametrize("package", ["fdsl_gen", "sketch_builder", "benchmarks"])
def test_help_imports_nothing_heavy(package):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", package, "--help"], capture_output=True, text=True, check=True
    )
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "Usage" in done.stdout and not imported & {"numba", "h5py", "torch", "pooch", "PIL"}


def test_the_gallery_page_is_up_to_date(call, tmp_path):
    assert call(main, "gallery")[0] == 0
    assert (tmp_path / "gallery" / "formulas.md").read_text() == (ROOT / "docs" / "formulas.md").read_text()
