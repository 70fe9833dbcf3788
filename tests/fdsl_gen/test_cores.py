"""CPU quotas, on copies of the trees that Linux shows."""

import os

import pytest

from fdsl_gen import cores


def version_1(group, quota):
    return {f"{group}/cpu.cfs_quota_us": quota, f"{group}/cpu.cfs_period_us": "100000"}


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "400000 100000"}, 4),
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "350000 100000", "cpu.max": "900000 100000"}, 4),
        ("0::/a", {"a/cpu.max": "max 100000", "b/cpu.max": "100000 100000"}, 64),
        ("3:cpuset:/x\n2:cpu,cpuacct:/docker/1f\n0::/", version_1("cpu,cpuacct", "400000"), 4),
        ("2:cpuacct,cpu:/job/step", version_1("cpu/job", "50000") | version_1("cpu/job/step", "-1"), 1),
        ("1:cpu:/", version_1("cpu", "-1"), 64),
        ("", {}, 64),
    ],
)
def test_the_tightest_quota_around_the_process_limits_its_workers(tmp_path, monkeypatch, membership, files, expected):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(cores, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(cores, "_GROUPS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(64), raising=False)
    assert cores.worker_count() == expected
