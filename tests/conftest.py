import os
import sys
from pathlib import Path

import hypothesis
import pytest

import fdsl_gen
from fdsl_gen.store import manifest

# The tests run side by side, where torch's threads would spin waiting for each other.
os.environ["OMP_NUM_THREADS"] = "1"
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def private_folders(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("FDSL_TEST_DATA"):
        pytest.skip("FDSL_TEST_DATA is not set")
    return Path(os.environ["FDSL_TEST_DATA"])


@pytest.fixture
def small_shards(monkeypatch):
    monkeypatch.setattr(manifest, "MOST_SHARD_IMAGES", 10)


@pytest.fixture(params=[32, 80], ids=["images share a chunk", "a chunk an image"])
def built(request, tmp_path, small_shards):
    """A formula of four shards and one held-out shard, and the folder that it is written to."""
    formula = fdsl_gen.TileDB(categories=4, instances=10, val_instances=2, size=request.param)
    fdsl_gen.write(formula, tmp_path / "data")
    return formula, tmp_path / "data"


@pytest.fixture
def call(monkeypatch, capsys):
    """Runs a command's `main` in this process, and returns its status, stdout and stderr."""

    def call(main, *arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["command", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return call
