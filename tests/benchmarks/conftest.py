import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from benchmarks.cli import main
from benchmarks.data.roles import Data
from benchmarks.parts import terms_of
from benchmarks.settings import changed
from benchmarks.study.chain import run_row
from benchmarks.study.plan import Planned
from benchmarks.study.run import Conditions, run_suite
from benchmarks.study.shelf import Shelf
from benchmarks.suite import load_suite
from benchmarks.training.machine import Machine

CPU = Machine(torch.device("cpu"))
TINY = {"model": "tiny", "size": 32, "crop": 32, "batch": 8, "unlabelled_batch": 8, "steps": 2, "evaluations": 1}
SMALL = ("--scale", "cpu", "--model", "tiny", "--batch", 8, "--lr", 0.05, "--set", "weight_decay=1e-4")


def write_images(folder, classes, count, size=(32, 32), suffix="png"):
    """Noise whose brightness tells the class."""
    random = np.random.default_rng(count)
    for label, name in enumerate(classes):
        (folder / name).mkdir(parents=True)
        for i in range(count):
            pixels = random.integers(0, 50, (*size, 3)) + 200 * label // len(classes)
            Image.fromarray(pixels.astype(np.uint8)).save(folder / name / f"{i}.{suffix}")
    return folder


@pytest.fixture
def target(tmp_path):
    write_images(tmp_path / "target/train", "abc", 8)
    write_images(tmp_path / "target/val", "abc", 7)
    return tmp_path / "target"


@pytest.fixture
def bench(call):
    return lambda *arguments: call(main, *arguments)


@pytest.fixture
def no_report(monkeypatch):
    """Drawing a report takes longer than these runs, and has tests of its own."""
    monkeypatch.setattr("benchmarks.report.write_report", lambda out: out / "report.html")
    monkeypatch.setattr("benchmarks.report.neighbours.write_neighbours", lambda *arguments: None)


def rows_of(out="out"):
    return json.loads(Path(out, "results.json").read_text())["rows"]


def results(out="out"):
    return {row["name"]: row for row in rows_of(out)}


def shrunk(name, scale="cpu", **more):
    """A built-in suite with every stage made tiny, and one seed."""

    def tiny(stage):
        terms = stage.terms | {"clusters": {"k": 3}} if "clusters" in stage.terms else stage.terms
        small = dataclasses.replace(stage, terms=terms, grid={}, per_class=0).stating(TINY | more)
        return dataclasses.replace(small, stated=frozenset())

    suite = load_suite(name, scale)
    rows = [dataclasses.replace(row, stages=list(map(tiny, row.stages))) for row in suite.rows]
    return dataclasses.replace(suite, rows=rows, seeds=1)


def ran(suite, out="out", machine=CPU, **conditions):
    return run_suite(suite, Path(out), machine, Conditions(**conditions)).ran


def trained(stage, train, unlabelled, test, folder, machine=CPU):
    """The outcome of a stage, or of the last of several, on data in memory."""

    def planned(stage):
        terms = {name: changed(term) for name, term in terms_of(stage).items()}
        data = Data(train, test, unlabelled if stage.unlabelled else None)
        return Planned(
            dataclasses.replace(stage, terms=terms, evaluators={"accuracy": {}} if test else {}), lambda seed: data
        )

    return run_row(list(map(planned, stage if isinstance(stage, list) else [stage])), 1, Shelf(folder, machine), "row")[
        0
    ][-1]


SUITE = """
seeds = 1
[stages.small]
model = "tiny"
size = 32
crop = 28
batch = 8
steps = 40
lr = 0.05
average = 0.9
evaluations = 2
[[rows]]
name = "<b>$\\\\oops$"
stages = ["small"]
"""


def suite_file(text=SUITE):
    Path("mine.toml").write_text(text)
    return "mine.toml"
