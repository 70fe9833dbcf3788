"""A user's formula and a mixture, named on the command line."""

import os
import pickle
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from fdsl_gen import Batches, Error, Mix, PerlinNoiseDB, Subset, TileDB, load, write
from fdsl_gen.cli import main
from fdsl_gen.generators import generators
from fdsl_gen.sources import find_family, split_source
from tests.support import everything

BARS = """\
import numpy as np
import fdsl_gen

class Bars(fdsl_gen.Formula):
    "Upright bars."
    channels = 1
    categories: int = 3
    instances: int = 8
    size: int = 32
    widest: int = fdsl_gen.option(9, "Widest bar.", 4)

    def draw(self, category, instance):
        from shades.grey import GREY
        columns = (np.arange(self.size) + instance.integers(99)) % category.integers(3, self.widest) == 0
        return np.tile(columns * np.uint8(GREY), (self.size, 1))
"""
LEAVE_PID = "open(f'{os.getpid()}.pid', 'w').close()"


@pytest.fixture(autouse=True)
def mine(monkeypatch, private_folders):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("mine.py").write_text(BARS)
    Path("shades").mkdir()
    Path("shades/grey.py").write_text("GREY = 200\n")
    yield
    for name in ("shades", "shades.grey", "mine", "other"):
        sys.modules.pop(name, None)


def edit(path, old, new):
    """An edit that leaves the file's time as it was."""
    status = Path(path).stat()
    Path(path).write_text(Path(path).read_text().replace(old, new))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def before_returning(line):
    edit("mine.py", "        return", f"        {line}\n        return")
    edit("mine.py", "import numpy", "import os, numpy")


def other_pids():
    return {path.stem for path in Path().glob("*.pid")} - {str(os.getpid())}


def test_a_file_is_a_command_with_options_help_workers_and_resume(call, small_shards):
    assert all(text in call(main, "mine.py:Bars", "--help")[1] for text in ("Upright bars.", "--widest", "Widest bar."))
    assert call(main, "mine.py:Bars", "--widest", 20, "--part", "0/2")[0] == 0
    assert "keeping 2 sound" in call(main, "mine.py:Bars", "--widest", 20, "--workers", 2)[2]
    assert np.array_equal(everything(load("bars")), everything(runpy.run_path("mine.py")["Bars"](widest=20)))
    assert "widest must be from 4" in call(main, "mine.py:Bars", "--widest", 3)[2]


@pytest.mark.parametrize(("path", "old", "new"), [("mine.py", "99", "98"), ("shades/grey.py", "200", "100")])
def test_an_edit_is_seen_and_never_resumed(call, path, old, new):
    call(main, "mine.py:Bars")
    before = everything(load("bars"))
    edit(path, old, new)
    assert "code has changed" in call(main, "mine.py:Bars")[2]
    assert call(main, "mine.py:Bars", "--overwrite")[0] == 0 and not np.array_equal(everything(load("bars")), before)


def test_the_recipe_follows_content_and_not_place_name_or_line_ends():
    shutil.copytree("shades", "c++/shades")
    Path("c++/other.py").write_text(BARS, "utf-8-sig", newline="\r\n")
    recipes = [find_family(source)().recipe for source in ("mine.py:Bars", "c++/other.py:Bars", "mine:Bars")]
    assert recipes[0] == recipes[1] == recipes[2] and "mine" not in str(recipes)


def test_a_file_keeps_its_module_name_unless_a_library_has_it():
    for name in ("unique.py", "click.py"):
        shutil.copy("mine.py", name)
    assert find_family("unique.py:Bars").__module__ == "unique" and find_family("click.py:Bars")()[0][0].max() == 200
    assert hasattr(sys.modules["click"], "Command")


def test_a_file_in_a_package_may_import_its_neighbours():
    Path("shades/__init__.py").touch()
    Path("shades/bars.py").write_text(BARS.replace("shades.grey", ".grey"))
    before = find_family("shades/bars.py:Bars")()
    assert before[0][0].max() == 200
    edit("shades/grey.py", "200", "100")
    after = find_family("shades.bars:Bars")()
    assert after[0][0].max() == 100 and after.recipe != before.recipe


def test_a_dataset_begun_in_python_resumes_either_way_unless_any_pixel_changed(call, small_shards):
    find_family("mine.py:Bars")  # so that the script finds its neighbour
    write(plain := runpy.run_path("mine.py")["Bars"](), "bars", part=(0, 3))
    write(plain, "bars", part=(1, 3))
    assert "keeping 2 sound" in call(main, "mine.py:Bars")[2] and load("bars").recipe == plain.recipe
    edit("mine.py", "99", "98")
    assert "formula has changed" in call(main, "mine.py:Bars")[2]


def test_an_installed_family_is_listed_without_being_imported(call, monkeypatch):
    Path("plug-1.dist-info").mkdir()
    Path("plug-1.dist-info/METADATA").write_text("Name: plug\nVersion: 1\n")
    Path("plug-1.dist-info/entry_points.txt").write_text("[fdsl_gen.families]\nmy-bars = mine:Bars\nbad = gone:X\n")
    monkeypatch.syspath_prepend(Path.cwd())
    assert "my-bars" in call(main, "--help")[1] and call(main, "my-bars", "--out", "out")[0] == 0
    assert len(load("out")) == 24 and "no module gone" in call(main, "bad")[2]


@pytest.mark.parametrize(
    ("source", "old", "new", "cause"),
    [
        ("yours.py:Bars", "", "", "no file yours.py"),
        ("yours:Bars", "", "", "no module yours"),
        ("mine.py:Rings", "", "", "name one of mine.py:Bars"),
        ("mine.py:np", "", "", "no formula np"),
        ("mine.py", "", "", "needs a class"),
        ("mine.py:Bars", "channels = 1", "channels = = 1", "mine.py, line 6: SyntaxError"),
        ("mine.py:Bars", "import numpy", "import numpyy", "mine.py, line 1: ModuleNotFoundError"),
        ("mine.py:Bars", "channels = 1", "raise SystemExit(3)", "line 6: SystemExit"),
        ("mine.py:Bars", "(99)", "(0)", "mine.py, line 14: ValueError"),
        ("mine.py:Bars", "size: int", "size", "write size: int = 32"),
        ("mine.py:Bars", "widest", "workers", "rename it"),
        ("mine.py:Bars", "widest: int", "widest: list", "one of int, float"),
        ("tiledb+", "", "", "empty part"),
        ("tiledb+pearl", "", "", "'pearl' is no family"),
        ("tiledb+tiledb", "", "", "twice"),
        ("tiledb+perlin --shares 1", "", "", "2 numbers"),
        ("tiledb+perlin --shares half", "", "", "such as 3,1"),
    ],
)
def test_a_mistake_is_one_line_that_says_where(call, source, old, new, cause):
    edit("mine.py", old, new)
    status, _, err = call(main, *source.split(), "--out", "out")
    assert status in (1, 2) and cause in err and err.count("\n") == 1 and not Path("out").exists()


def test_other_names_are_no_family_and_paths_keep_their_plus_signs():
    for folder in ("c++", "a+b", "x:Y"):
        Path(folder).mkdir()
    shutil.copy("mine.py", "c++")
    assert [find_family(name) for name in ("shades", "./tiledb", "x:Y", "cifar10", "tiledb")] == [*[None] * 4, TileDB]
    assert split_source("tiledb+a+b+c++/mine.py:Bars+c++") == ["tiledb", "a+b", "c++/mine.py:Bars", "c++"]


def test_a_fresh_process_finds_the_formula_unless_it_was_edited():
    parcel = pickle.dumps(data := find_family("mine.py:Bars")(widest=30))
    script = "import pickle, sys; sys.stdout.buffer.write(pickle.load(sys.stdin.buffer)[5][0])"
    done = subprocess.run([sys.executable, "-c", script], input=parcel, capture_output=True, cwd="/", check=True)
    assert done.stdout == data[5][0].tobytes()
    edit("mine.py", "99", "98")
    with pytest.raises(Error, match="edited"):
        pickle.loads(parcel)


def test_a_mixture_command_gives_each_option_to_the_formulas_that_have_it(call):
    sizes = {"categories": 2, "instances": 4, "size": 40}
    options = [text for name, value in sizes.items() for text in (f"--{name}", value)]
    for _ in range(2):
        assert (
            call(main, "tiledb+perlin", *options, "--octaves", 2, "--shares", "3,1", "--out", "tiledb+perlin")[0] == 0
        )
    expected = Mix([TileDB(**sizes), PerlinNoiseDB(**sizes, octaves=2)], [3, 1])
    assert np.array_equal(everything(load("tiledb+perlin")), everything(expected))
    assert "share=0.25, family=perlin" in call(main, "info", "tiledb+perlin")[1]


def test_a_mixture_takes_stored_datasets_and_never_overwrites_them(call):
    write(TileDB(categories=1, instances=2, size=48), "tiles")
    assert call(main, "tiles+mine.py:Bars")[0] == 0 and load("tiles-bars").shape == (32, 32, 3)
    assert "its own contents" in call(main, "tiles+mine.py:Bars", "--out", "tiles", "--overwrite")[2]


def test_generators_are_numpys_own_for_the_same_keys():
    keys = np.r_[0, 1, -1, 2**32 - 1, 2**32, np.random.default_rng(0).integers(-(2**63), 2**63, 200)]
    for key, ours in zip(keys.tolist(), generators(keys), strict=True):
        theirs = np.random.default_rng(key % 2**64)
        assert ours.bit_generator.state == theirs.bit_generator.state
    for _ in range(2):
        assert ours.spawn(1)[0].random() == theirs.spawn(1)[0].random()
    assert pickle.loads(pickle.dumps(ours)).random() == theirs.random()


def test_batches_draw_in_the_same_processes_every_epoch_and_follow_a_subset():
    before_returning(LEAVE_PID)
    expected = everything(data := find_family("mine.py:Bars")())
    batches = Batches(some := Subset(data, range(12)), 5, workers=2)
    for epoch in range(6):
        some.rows = np.arange(12) + epoch
        for taken, (images, _) in zip(range(epoch % 3 + 1), batches, strict=False):
            assert np.array_equal(images, expected[batches.rows(epoch)[5 * taken :][:5] + epoch])
    assert 1 <= len(other_pids()) <= 2


def test_the_cores_share_a_dataset_of_one_shard():
    before_returning(LEAVE_PID)
    write(data := find_family("mine.py:Bars")(instances=111), "out", workers=2)
    assert np.array_equal(everything(load("out")), everything(data)) and other_pids()
    assert load("out").manifest.shards[0].digest == write(data, "alone", workers=1).shards[0].digest


@pytest.mark.parametrize(("fault", "cause"), [("1 / 0", "line 15: ZeroDivisionError"), ("os._exit(1)", "died")])
def test_a_failure_in_a_drawing_process_reaches_the_caller(fault, cause):
    before_returning(f"if os.getpid() != {os.getpid()}: {fault}")
    with pytest.raises(Error, match=cause):
        list(Batches(find_family("mine.py:Bars")(), 4, workers=2))
