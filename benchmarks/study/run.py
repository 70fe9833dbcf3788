"""Runs a suite, and keeps results.json up to date as each row ends."""

import importlib.metadata
import itertools
import platform
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import msgspec

from benchmarks.data.public import PUBLIC, Missing
from benchmarks.data.roles import TEST_SHARE, Roles
from benchmarks.data.sources import Sources
from benchmarks.results import store
from benchmarks.results.types import Entry, Results
from benchmarks.study import entries
from benchmarks.study.chain import run_row
from benchmarks.study.plan import Planned, plan
from benchmarks.study.shelf import Shelf
from benchmarks.suite import Row, Suite
from benchmarks.training.machine import Machine
from benchmarks.weights import files
from benchmarks.weights.export import export, readable_name
from fdsl_gen import Error, UsageError
from fdsl_gen.sources import split_source
from fdsl_gen.store.manifest import fingerprint

_PACKAGES = ("fdsl-toolkit", "torch", "torchvision", "timm", "numba", "numpy")


@dataclass(frozen=True, kw_only=True)
class Conditions:
    """What a command adds to a suite."""

    targets: list[str] = field(default_factory=list)
    folders: dict[str, Path] = field(default_factory=dict)  # local copies of datasets, by name
    validate: bool = False
    test_share: float | None = None
    need_test: bool = True  # whether a last stage with no test split gets one
    whole: Suite | None = None  # the suite before rows were picked from it, if its file may be edited
    baseline: str = ""
    shared: Path | None = None  # a folder of pre-training that other runs use too
    complete: bool = False  # whether missing data is an error, and not a row left out
    exports: bool = True  # whether each row's weights get a folder under weights/


class Job(NamedTuple):
    row: Row
    target: str
    planned: list[Planned]


class Study(NamedTuple):
    ran: list[Entry]  # by this command
    stored: Results  # with the folder's earlier rows


def run_suite(suite: Suite, out: Path, machine: Machine, conditions: Conditions) -> Study | None:
    """Run every row whose data is here, for each target. Only the process that writes the results gets them."""
    store.existing(out)
    _refuse_unused(conditions.whole or suite, conditions)
    jobs, missing = _plan(suite, out, machine, conditions)
    head = heading(suite.name, suite.about, suite.scale, conditions.validate)
    head.baseline = conditions.baseline
    current = (
        {row.name: entries.asked(row) for row in (*conditions.whole.rows, *suite.rows)} if conditions.whole else None
    )
    shelf, ran = Shelf(out, machine, conditions.shared), []
    for row, target, planned in jobs:
        title = f"{row.name} on {target}" if len(conditions.targets) > 1 else row.name
        runs = run_row(planned, suite.seeds, shelf, title)
        ran.append(entry := entries.finished(row, target, planned, runs, suite.scale, conditions.validate))
        if machine.leads:
            if conditions.exports:
                entry.models = _exported(entry, out, title)
            stored = store.update(out, msgspec.structs.replace(head, rows=[entry, *missing]), current)
    if not machine.leads:
        return None
    from benchmarks.report.neighbours import write_neighbours

    write_neighbours(out, [(entry, job.planned[-1]) for entry, job in zip(ran, jobs, strict=True)], machine)
    return Study(ran + missing, stored)


def heading(name: str, about: str, scale: str, validate: bool = False) -> Results:
    versions = {"python": platform.python_version()} | {name: importlib.metadata.version(name) for name in _PACKAGES}
    return Results(suite=name, about=about, scale=scale, split="validation" if validate else "test", versions=versions)


def _refuse_unused(suite: Suite, conditions: Conditions) -> None:
    named = {name for row in suite.rows for stage in row.stages for name in (stage.data, stage.unlabelled, stage.test)}
    if conditions.targets and "target" not in named:
        raise UsageError(f"--target can have no effect: no stage of {suite.name} reads a target")
    named |= set(conditions.targets or [suite.target]) if "target" in named else set()
    named |= {part for name in named if name for part in split_source(name)}
    named |= {"cifar10"} if "photos" in named and "photos" not in conditions.folders else set()
    named |= {PUBLIC[name][1] for name in named if name in PUBLIC}
    if unused := conditions.folders.keys() - named:
        option = f"--{min(unused)}" if min(unused) in ("photos", "sketches") else f"--data {min(unused)}=DIR"
        raise UsageError(f"{option} can have no effect: no stage reads {min(unused)}; check the name, and --target")


def _plan(suite: Suite, out: Path, machine: Machine, conditions: Conditions) -> tuple[list[Job], list[Entry]]:
    roles = Roles(Sources(out, machine, conditions.folders), conditions.validate, conditions.test_share or TEST_SHARE)
    jobs, missing = [], []
    for target, row in itertools.product(dict.fromkeys(conditions.targets or [suite.target]), suite.rows):
        try:
            jobs.append(Job(row, target, plan(row, target, roles, conditions.need_test)))
        except Missing as error:
            if conditions.complete:
                raise
            missing.append(entries.missing(row, target, str(error)))
    reasons = dict.fromkeys(entry.reason for entry in missing)
    lines = [f"{', '.join(e.name for e in missing if e.reason == reason)}: missing {reason}" for reason in reasons]
    if not jobs:
        raise Missing("no row can run. " + "\n".join(lines))
    if conditions.test_share and not any(job.planned[-1].first_data.test_share for job in jobs):
        raise UsageError("--test-share can have no effect: it is for a --target that has no test split")
    if len(set(machine.everyones(fingerprint([item.first_data.recipes for job in jobs for item in job.planned])))) > 1:
        raise Error("the processes have different data: give every machine a copy of the same files")
    if lines:
        machine.say("These rows are left out, because their data is missing:\n  " + "\n  ".join(lines))
    return jobs, missing


def _exported(entry: Entry, out: Path, title: str) -> list[str]:
    """The first seed's weights under the row's name: its last stage's, and those of any pre-training before it."""
    run, folders = entry.runs[0], []
    chosen = {readable_name(title): run[-1]}
    if len(run) > 1 and not entry.stages[-2].settings["test"]:
        chosen[f"{readable_name(entry.name)}-pretrained"] = run[-2]
    for name, outcome in chosen.items():
        if outcome.steps and not outcome.diverged:
            names = (f"weights/{name}-{number}" if number > 1 else f"weights/{name}" for number in itertools.count(1))
            folders.append(
                next(name for name in names if _is_free(out / name / files.TIMM_NAME, out / outcome.weights))
            )
            export(out / outcome.weights, out / folders[-1])
    return folders


def _is_free(path: Path, weights: Path) -> bool:
    return not path.exists() or path.read_bytes() == weights.read_bytes()
