"""Builds on a real Dask scheduler with two worker processes, on loopback."""

import os
import signal

import pytest
from distributed import Client, LocalCluster

import fdsl_gen
from fdsl_gen.store import cluster as ours
from tests.support import digests, quickdraw_folder, run, start, wait_for


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster,
        Client(cluster) as client,
    ):
        yield client


def test_sketches_build_on_the_cluster(client, tmp_path):
    source = quickdraw_folder(tmp_path / "source", ["cat"], 30)
    arguments = ("--classes", "cat", "--source", source, "--train-per-class", 20, "--test-per-class", 5)
    assert run("sketch_builder", *arguments, "--out", "there", "--scheduler", client.scheduler.address).returncode == 0
    assert run("sketch_builder", *arguments, "--out", "here").returncode == 0 and digests("there") == digests("here")


def test_another_revision_is_a_clear_error(client, monkeypatch):
    monkeypatch.setattr(fdsl_gen.TileDB, "revision", 99)
    with pytest.raises(fdsl_gen.Error, match="has revision 1 of tiledb, and this machine has revision 99"):
        fdsl_gen.write(fdsl_gen.TileDB(categories=1, instances=1), "out", scheduler=client.scheduler.address)


@pytest.mark.skipif(not os.path.exists("/proc/self/cwd"), reason="needs Linux")  # noqa: PTH110
def test_a_folder_that_is_not_shared_is_a_clear_error(client):
    with pytest.raises(fdsl_gen.Error, match="doesn't share"):  # this path leads elsewhere in each process
        fdsl_gen.write(
            fdsl_gen.TileDB(categories=1, instances=1), "/proc/self/cwd/out", scheduler=client.scheduler.address
        )


def test_no_scheduler_is_a_clear_error(monkeypatch, tmp_path):
    monkeypatch.setattr(ours, "CONNECT_SECONDS", 0.3)
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as closed:
        address = closed.scheduler_address
    with pytest.raises(fdsl_gen.Error, match="no Dask scheduler"):
        fdsl_gen.write(fdsl_gen.TileDB(categories=1, instances=1), "out", scheduler=address)
    assert not (tmp_path / "out").exists()


def test_killing_a_worker_mid_build_gives_the_same_pixels(client, tmp_path):
    victim = next(iter(client.run(os.getpid).values()))
    build = start("fdsl_gen", "tiledb", "--categories", 4, "--out", "there", "--scheduler", client.scheduler.address)
    wait_for(lambda: len(list(tmp_path.glob("there/*.h5"))) >= 3)
    os.kill(victim, signal.SIGKILL)
    assert not fdsl_gen.store.manifest.read(tmp_path / "there").complete
    errors = build.communicate()[1]
    assert build.returncode == 0 and "Traceback" not in errors, errors
    fdsl_gen.write(fdsl_gen.TileDB(categories=4), "here")
    assert digests("there") == digests("here") and fdsl_gen.verify("there") == []
