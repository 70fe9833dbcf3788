"""That every row of `bench speed` runs. Nothing here depends on a time."""

import pytest

from benchmarks.speed import GROUPS
from benchmarks.speed.timing import Limit, Row


@pytest.mark.parametrize("group", GROUPS)
def test_each_group_prints_its_rows(bench, group):
    status, out, err = bench("speed", group, "--brief")
    lines = out.splitlines()
    assert status == 0 and len(lines) > 2 and all(line.count("|") == 7 for line in lines), err


def test_a_row_gives_the_ratio_and_owns_up_to_a_miss():
    assert str(Row("a", 2e-6, "b", 5e-6, 3)) == "| a | 2 µs | b | 5 µs | 2.5x | 3x, missed |"


def test_the_machines_limit_replaces_the_ratio_only_near_it():
    assert str(Row("a", 2, "b", 8, limit=Limit("the disk", 1.5))) == "| a | 2 s | b | 8 s | 75% of the disk |  |"
    assert str(Row("a", 2, "b", 8, limit=Limit("the disk", 1))) == "| a | 2 s | b | 8 s | 4.0x | 2x |"
