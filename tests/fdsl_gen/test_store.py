"""Building, resuming, repairing and reading."""

import dataclasses
import errno
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import zlib

import numpy as np
import pytest
import xxhash
from hypothesis import given
from hypothesis import strategies as st

import fdsl_gen
from fdsl_gen import Error, TileDB, load, verify, write
from fdsl_gen.store import chunks, manifest, runs, shard
from tests.support import ROOT, digests, everything, flip_byte, run, start, wait_for, with_h5py

BUILD = ("tiledb", "--categories", 8, "--instances", 150, "--out", "out")  # 14 shards


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    write(TileDB(categories=8, instances=150), folder := tmp_path_factory.mktemp("reference"))
    return digests(folder)


def stamps(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.iterdir()}


@given(
    st.integers(1, 5), st.sampled_from([1, 700, 65_535, 65_536, 140_000]), st.sampled_from([2, 256]), st.integers(1, 3)
)
def test_chunks_are_plain_zlib(count, size, values, per_chunk):
    images = np.random.default_rng(size).integers(0, values, (count, size), np.uint8)
    assert b"".join(map(zlib.decompress, chunks.Encoder(per_chunk).encode(images)))[: images.size] == images.tobytes()


@given(
    st.integers(1, 70), st.sampled_from([2, 3, 16, 33, 171, 2048]), st.sampled_from([0, 0.02, 0.5, 1]), st.booleans()
)
def test_zlib_reads_our_own_deflate(height, width, changes, stripes):
    random = np.random.default_rng(height)
    colours = random.integers(0, 256, (height * width + 1, 3), np.uint8)
    image = colours[np.cumsum(random.random(height * width) < changes)].reshape(height, width, 3)
    if stripes:
        image[1::2] = image[:-1:2]
    image.ravel()[random.integers(image.size, size=3)] ^= 1
    assert zlib.decompress(runs.compress(image.ravel(), width)) == image.tobytes()


@pytest.mark.parametrize("size", [32, 256])
def test_a_large_build_is_no_larger_for_our_own_deflate_and_h5py_reads_it(monkeypatch, size):
    data = TileDB(categories=5, instances=4, size=size)
    usual = write(data, "usual").shards[0]
    monkeypatch.setattr(shard, "_MANY_BYTES", 0)
    ours = write(data, "ours").shards[0]
    assert np.array_equal(with_h5py("ours"), everything(data)) and verify("ours", pixels=True) == []
    assert ours.digest == usual.digest and ours.bytes <= usual.bytes * (1.05 if size == 32 else 0.99)


def test_the_manifest_holds_each_files_checksum_and_digest(built):
    _, folder = built
    entry = json.loads((folder / "manifest.json").read_text())["splits"]["val"][0]
    assert entry["checksum"] == xxhash.xxh3_128_hexdigest((folder / entry["file"]).read_bytes())
    pixels, labels = (with_h5py(folder, name, "val") for name in ("images", "labels"))
    assert entry["digest"] == xxhash.xxh3_128_hexdigest(pixels.tobytes() + labels.tobytes())
    assert with_h5py(folder, "category_parameters").shape == (4, 6)
    assert verify(folder, pixels=True) == []


@pytest.mark.skipif(not shutil.which("h5dump"), reason="needs HDF5's tools")
def test_h5dump_reads_a_shard(built):
    formula, folder = built
    subprocess.run(
        ["h5dump", "-d", "/images", "-b", "-o", "raw", folder / "train-00001.h5"], check=True, capture_output=True
    )
    assert np.array_equal(np.fromfile("raw", np.uint8), formula.read(range(10, 20)).ravel())


def test_shards_respect_their_limits():
    for data in (TileDB(), TileDB(size=32), TileDB(size=2048, categories=10), TileDB(categories=21_000)):
        counts = [entry.count for entry in manifest.plan(data).shards]
        assert sum(counts) == len(data) and max(counts) <= min(16_384, 2**30 // np.prod(data.shape))


def test_verify_names_bad_shards_and_a_build_repairs_just_those(built):
    formula, folder = built
    (folder / "train-00000.h5").unlink()
    flip_byte(folder / "train-00002.h5", 5000)
    shutil.copy(folder / "train-00001.h5", folder / "val-00000.h5")
    assert verify(folder) == [
        "train-00000.h5 is missing",
        "train-00002.h5 is damaged",
        "val-00000.h5 belongs elsewhere",
    ]
    before = stamps(folder)
    write(formula, folder)
    assert {name for name, stamp in stamps(folder).items() if before.get(name) == stamp} == {
        "train-00001.h5",
        "train-00003.h5",
    }
    assert verify(folder) == [] and np.array_equal(everything(load(folder)), everything(formula))


def test_a_changed_byte_never_gives_wrong_pixels_or_labels(built):
    formula, folder = built
    path, expected, caught = folder / "train-00001.h5", everything(formula), 0
    size = path.stat().st_size
    for position in [*range(0, 2000, 23), *range(size - 3000, size, 31), *range(2000, size, size // 40)]:
        flip_byte(path, position)
        try:
            data = load(folder)
            assert np.array_equal(everything(data), expected) and np.array_equal(data.targets, formula.targets)
        except Error as error:
            assert path.name in str(error)
            caught += 1
        assert verify(folder, workers=1) == [f"{path.name} is damaged"]
        flip_byte(path, position)
    assert caught > 40


def test_a_swapped_or_vanished_shard_is_named_when_read(built):
    _, folder = built
    data = load(folder)
    shutil.copy(folder / "train-00000.h5", folder / "train-00001.h5")
    (folder / "train-00003.h5").unlink()
    for row, name in ((10, "train-00001.h5"), (39, "train-00003.h5")):
        with pytest.raises(Error, match=name):
            data[row]
    with pytest.raises(Error, match=r"train-00003\.h5 is missing"):
        load(folder)


def test_a_damaged_manifest_is_refused_then_rebuilt(built):
    formula, folder = built
    path, before = folder / "manifest.json", stamps(folder)
    path.write_text(path.read_text().replace('"00003"', '"00004"'))
    with pytest.raises(Error, match="damaged"):
        load(folder)
    write(formula, folder)
    assert load(folder).classes == formula.classes and stamps(folder)["train-00000.h5"] == before["train-00000.h5"]


def test_a_newer_format_is_neither_read_nor_overwritten(built):
    formula, folder = built
    (folder / "manifest.json").write_text('{"format_version": 2}')
    for action in (lambda: load(folder), lambda: write(formula, folder, overwrite=True)):
        with pytest.raises(Error, match="format version 2"):
            action()


def test_a_version_1_dataset_still_opens_whole():
    folder = ROOT / "tests" / "data" / "version-1"
    assert verify(folder, pixels=True) == []
    for split, labels in (("train", [0, 0, 0, 1, 1, 1]), ("val", [0, 1])):
        data = load(folder, split)
        assert np.array_equal(everything(data), with_h5py(folder, "images", split)) and data.targets.tolist() == labels


def test_another_recipe_is_refused_and_overwrite_spares_other_files(built):
    formula, folder = built
    for name in ("notes.txt", "train-00099.h5", "draft.tmp"):
        (folder / name).write_text("mine")
    other = dataclasses.replace(formula, categories=1, val_instances=0)
    with pytest.raises(Error, match="categories is 4 there and 1 here"):
        write(other, folder)
    write(other, folder, overwrite=True)
    assert set(stamps(folder)) == {
        "manifest.json",
        "preview.png",
        "train-00000.h5",
        "notes.txt",
        "train-00099.h5",
        "draft.tmp",
    }


@pytest.mark.parametrize("name", ["notes.txt", "manifest.json", "train-00000.h5", "preview.png"])
def test_a_folder_of_other_files_is_refused(tmp_path, name):
    (tmp_path / name).write_text("{}")
    for overwrite in (False, name != "notes.txt"):
        with pytest.raises(Error, match=name):
            write(TileDB(categories=1, instances=1), tmp_path, overwrite=overwrite)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["{}"]


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_build_does_not_open_and_resumes(tmp_path, reference, stop):
    build = start("fdsl_gen", *BUILD)
    wait_for((tmp_path / "out" / "train-00001.h5").exists)
    build.send_signal(stop)
    assert "Traceback" not in build.communicate()[1] and build.returncode != 0
    with pytest.raises(Error, match="incomplete"):
        load("out")
    assert run("fdsl_gen", *BUILD).returncode == 0
    assert digests("out") == reference and not list(tmp_path.glob("out/*.tmp"))


def test_a_full_disk_is_one_line_and_resumes(tmp_path, reference):
    done = run("fdsl_gen", *BUILD, limits={resource.RLIMIT_FSIZE: 2_000_000})
    assert done.returncode == 1 and "File too large" in done.stderr.splitlines()[-1]
    assert set(stamps(tmp_path / "out")) == {"manifest.json"}
    assert run("fdsl_gen", *BUILD).returncode == 0 and digests("out") == reference


def test_twin_builds_into_one_folder_both_succeed(reference):
    builds = [start("fdsl_gen", *BUILD) for _ in range(3)]
    assert [(build.communicate()[1] * build.wait(), build.returncode) for build in builds] == [("", 0)] * 3
    assert digests("out") == reference and verify("out") == []


def test_a_build_whose_folder_is_taken_over_adds_nothing(tmp_path):
    loser = start("fdsl_gen", "tiledb", "--categories", 40, "--out", "out", "--workers", 1)
    wait_for((tmp_path / "out" / "train-00000.h5").exists)
    write(winner := TileDB(categories=2, instances=3, seed=1), "out", overwrite=True)
    assert "taken over" in loser.communicate()[1]
    assert verify("out") == [] and np.array_equal(everything(load("out")), everything(winner))
    assert set(stamps(tmp_path / "out")) == {"manifest.json", "preview.png", "train-00000.h5"}


def test_parts_complete_the_dataset_in_any_order_or_at_once(reference):
    data = TileDB(categories=8, instances=150)
    assert [write(data, "turns", part=(i, 3)).complete for i in (2, 0, 0, 1)] == [False, False, False, True]
    parts = [start("fdsl_gen", *BUILD, "--part", f"{i}/3") for i in range(3)]
    assert [part.communicate() and part.returncode for part in parts] == [0, 0, 0]
    assert digests("turns") == digests("out") == reference


def test_2000_shards_read_under_256_open_files_from_a_read_only_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(manifest, "MOST_SHARD_IMAGES", 1)
    monkeypatch.setattr(fdsl_gen.store.files, "sync", lambda path: None)
    write(fdsl_gen.PerlinNoiseDB(categories=20, instances=100, size=96), "many")
    (tmp_path / "many").chmod(0o555)
    before = stamps(tmp_path / "many")
    script = """
import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
import fdsl_gen
formula = fdsl_gen.PerlinNoiseDB(categories=20, instances=100, size=96)
for (a, x), (b, y) in zip(fdsl_gen.Batches(fdsl_gen.load("many"), 500), fdsl_gen.Batches(formula, 500), strict=True):
    assert (a == b).all() and (x == y).all()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert len(before) == 2002 and stamps(tmp_path / "many") == before


@pytest.mark.parametrize("number", [errno.EINVAL, errno.ENOTSUP, errno.EIO])
def test_a_file_system_may_refuse_to_sync_but_not_fail_to(monkeypatch, number):
    def refuse(descriptor):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(os, "fsync", refuse)
    if number == errno.EIO:
        with pytest.raises(OSError, match="Input/output"):
            write(TileDB(categories=1, instances=2, size=32), "out")
    else:
        assert write(TileDB(categories=1, instances=2, size=32), "out").complete and verify("out") == []


class Stripes(fdsl_gen.Formula):
    channels = 1
    categories: int = 3
    instances: int = 8
    size: int = 32
    contrast: int = fdsl_gen.option(200, "Grey of the stripes.", 0, 255)

    def draw(self, category, instance):
        period, shift = category.integers(3, 12), instance.integers(32)
        blank = instance.random() < 0.5
        return np.tile((np.arange(32) + shift) % period == 0, (32, 1)) * np.uint8(self.contrast * (not blank))


def test_a_users_formula_is_written_by_processes_and_its_blanks_are_redrawn(small_shards):
    write(Stripes(), "out", workers=2)
    assert (
        np.array_equal(everything(load("out")), everything(Stripes()))
        and everything(Stripes()).std((1, 2, 3)).min() > 2
    )
    with pytest.raises(Error, match="blank"):
        Stripes(contrast=1)[0]


def test_an_edited_formula_is_not_resumed(small_shards, monkeypatch):
    write(Stripes(), "out", part=(0, 2))
    original = Stripes.draw
    monkeypatch.setattr(Stripes, "draw", lambda *arguments: original(*arguments).T)
    with pytest.raises(Error, match="formula has changed"):
        write(Stripes(), "out")
