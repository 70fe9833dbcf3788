"""Runs a suite, and keeps results.json up to date as each row ends."""

import importlib.metadata
import json
import platform
from pathlib import Path
from typing import Any

import msgspec

from benchmarks import results as records
from benchmarks.data.public import Missing
from benchmarks.data.sources import Sources
from benchmarks.stages import Planned, plan, run_chain
from benchmarks.suite import Row, Suite
from benchmarks.training.machine import Machine
from fdsl_gen import Error
from fdsl_gen.progress import say
from sketch_builder.catalogue import TABLE_1

_PACKAGES = ("fdsl-toolkit", "torch", "torchvision", "timm", "numba", "numpy")
_PAPER_COUNTS = {"cifar10": 50_000, "cifar100": 50_000, "voc12": 13_609, "places30": 149_254, "sketches": 90_000}


def run_suite(
    suite: Suite,
    out: Path,
    targets: list[str],
    folders: dict[str, Path],
    validate: bool = False,
    need_test: bool = True,
) -> dict[str, Any] | None:
    """Run every row whose data is here, for each target. Returns the results in the process that wrote them."""
    machine = Machine.start()
    head: dict[str, Any] = {
        "suite": suite.name,
        "about": suite.about,
        "scale": suite.scale,
        "split": "validation" if validate else "test",
    }
    head["versions"] = {"python": platform.python_version()} | {p: importlib.metadata.version(p) for p in _PACKAGES}
    records.read(out, required=False)  # refuses a results.json that isn't ours
    sources = Sources(out, machine, folders, validate)
    jobs, missing = [], []
    for target in targets or [suite.target]:
        for row in suite.rows:
            try:
                planned = plan(row, target, sources)
            except Missing as error:
                missing.append(_entry(row, target) | {"status": "missing", "reason": str(error)})
                continue
            if need_test and planned[-1].data.test is None:
                raise Error(
                    f"{target} has no test images: give it train/ and test/ (or val/) with a folder for each class, "
                    "or add --validate to hold out a tenth of its images"
                )
            jobs.append((row, target, planned))
    reasons = dict.fromkeys(entry["reason"] for entry in missing)
    lines = [
        f"{', '.join(e['name'] for e in missing if e['reason'] == reason)}: missing {reason}" for reason in reasons
    ]
    if not jobs:
        raise Missing("no row can run. " + "\n".join(lines))
    if lines and machine.leads:
        say("These rows are left out, because their data is missing:\n  " + "\n  ".join(lines))

    entries = []
    for row, target, planned in jobs:
        title = row.name + (f" on {target}" if len(targets) > 1 else "")
        runs = [run_chain(planned, seed, out, machine, f"{title}, seed {seed}") for seed in range(suite.seeds)]
        entries.append(_finished(row, target, planned, runs, suite.scale, validate))
        if machine.leads:
            records.update(out, head, entries + missing)
    if not machine.leads:
        return None
    from benchmarks.report import write_report
    from benchmarks.report.neighbours import write_neighbours

    write_neighbours(out, [(entry, job[2][-1]) for entry, job in zip(entries, jobs, strict=True)], machine)
    write_report(out)
    return head | {"rows": entries + missing}


def _entry(row: Row, target: str) -> dict[str, Any]:
    return {
        "name": row.name,
        "about": row.about,
        "target": target,
        "accuracy": [],
        "published": row.published.get(target, {}),
    }


def _finished(
    row: Row, target: str, planned: list[Planned], runs: list[list[dict[str, Any]]], scale: str, validate: bool
) -> dict[str, Any]:
    last, entry = planned[-1], _entry(row, target)
    classes, adapting = last.data.train.classes, bool(last.stage.test)
    kind = "cifar10" if not adapting and classes == list(TABLE_1) and last.data.train.shape[2] == 3 else target
    failures = [outcome["failure"] for run in runs for outcome in run if "failure" in outcome]
    ends = [
        run[-1] for run in runs if len(run) == len(planned) and not run[-1].get("failure", "").startswith("diverged")
    ]
    entry |= {"status": "failed" if failures else "done", "reason": failures[0] if failures else ""}
    for name in ("accuracy", "accuracy_among_present"):
        entry[name] = [end[name] for end in ends if name in end]
    unlabelled = max((len(item.data.unlabelled or ()) for item in planned), default=0)
    entry |= {"published": row.published.get(kind, {}), "labelled": len(last.data.train), "unlabelled": unlabelled}
    if adapting:
        entry["group"] = (
            "supervised" if last.stage.data == last.stage.test else "adapted" if unlabelled else "photos only"
        )
    count = (unlabelled or len(last.data.train)) if entry.get("group") != "photos only" else None
    differences = [f"scale {scale}"] * (scale != "paper") + ["validation split"] * validate
    differences += (
        [f"{count:,} training images, not {_PAPER_COUNTS[kind]:,}"]
        if count and count != _PAPER_COUNTS.get(kind, count)
        else []
    )
    entry |= {"differences": differences, "sweep": row.sweep, "classes": classes if len(classes) <= 100 else []}
    entry["stages"] = [{"settings": msgspec.to_builtins(item.stage), "data": item.data.recipes} for item in planned]
    return json.loads(json.dumps(entry | {"runs": runs}))
