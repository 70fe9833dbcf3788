"""Trained weights on a target: their own classifier, and what their frozen features are worth."""

import dataclasses
from pathlib import Path

import numpy as np
import torch

from benchmarks.data import splits
from benchmarks.data.roles import TEST_SHARE, Data, Roles
from benchmarks.data.sources import Sources
from benchmarks.evaluators.accuracy import Accuracy, confusion
from benchmarks.evaluators.knn import NearestNeighbours
from benchmarks.evaluators.probe import Probe
from benchmarks.results import store
from benchmarks.results.spreadsheet import as_csv
from benchmarks.results.table import as_text
from benchmarks.results.types import Entry, Outcome, Results, StageRecord
from benchmarks.settings import values_of
from benchmarks.study.run import heading
from benchmarks.training.inference import Frozen
from benchmarks.training.network import Network
from benchmarks.use.model import Model
from fdsl_gen import Dataset, Error, UsageError
from fdsl_gen.store.files import set_aside, staged
from fdsl_gen.store.manifest import fingerprint

_MOST_PRINTED, _MOST_CONFUSED = 30, 1000  # classes


def evaluate(
    model: Model, target: str, folders: dict[str, Path], probe: bool, test_share: float | None, out: Path
) -> tuple[Results, str] | None:
    """The stored results and the text on each class, in the process that wrote them."""
    store.existing(out)
    description, frozen, machine = model.description, model.frozen, model.frozen.machine
    data, named = _data(model, target, folders, probe, test_share, out), None
    assert data.test is not None
    try:
        if not description.classifies:
            raise Error(f"{model.name} has no trained classifier")
        named = splits.with_classes(data.test, description.class_names, f"{model.name} and {target}")
    except Error as error:
        if not probe:
            raise Error(f"{error}, or measure its features with --probe") from None
    outcome = Outcome(
        model=description.model,
        size=description.size,
        crop=description.crop,
        classes=description.classes,
        seed=0,
        tested=len(data.test),
        hardware=machine.describe(),
    )
    if named is not None:
        figures, guesses = Accuracy().with_guesses(frozen, named)
        outcome.figures, outcome.hits = figures.percent, figures.hits
        if len(named.classes) <= _MOST_CONFUSED:
            outcome.confusion = confusion(named.targets, guesses, len(named.classes)).tolist()
    if probe:
        torch.manual_seed(0)
        random = Frozen(Network(frozen.stage, 2).on(machine.device), frozen.stage, machine)
        for prefix, network in (("", frozen), ("random_", random)):
            for evaluator in (Probe(), NearestNeighbours()):
                found = evaluator.evaluate(network, data.train, data.test).percent
                outcome.figures |= {prefix + name: value for name, value in found.items()}
    if not machine.leads:
        return None
    results = heading("evaluate", "Stored weights on a target.", "the weights' own")
    recipes = data.recipes | {"weights": model.checksum}
    entry = Entry(
        name=model.name,
        target=target,
        status="done",
        figures={"accuracy": []} | {name: [value] for name, value in outcome.figures.items()},
        labelled=len(data.train) if probe else 0,
        tested=len(data.test),
        test_share=data.test_share,
        notes=list(data.notes),
        classes=(named or data.test).classes,
        identity=fingerprint([recipes, probe]),
        stages=[StageRecord(values_of(frozen.stage) | {"probe": probe}, recipes)],
        runs=[[outcome]],
    )
    results.rows = [entry]
    results = store.update(out, results)
    return results, "" if named is None else _by_class(named, guesses, outcome.confusion, out)


def _data(
    model: Model, target: str, folders: dict[str, Path], probe: bool, test_share: float | None, out: Path
) -> Data:
    """A folder with no test split is cut as it was for the weights' training, or for a probe. Otherwise all of it is
    tested.
    """
    description, frozen = model.description, model.frozen
    reading = description.reading
    stage = dataclasses.replace(frozen.stage, data=target, keep_aspect=reading.keep_aspect, restyle=reading.sketches)
    sources = Sources(out, frozen.machine, folders, None if probe else reading)
    source = sources.open(target, stage)
    if source.test is not None:
        if test_share:
            raise UsageError(f"--test-share can have no effect: {target} has a test split")
        return Roles(sources).data(stage, 0)
    shares = [lesson.test_share or 0 for lesson in description.lessons if lesson.identity == source.identity]
    held = min(shares, default=None)
    if held and test_share and test_share > held:
        raise UsageError(f"{model.name} was trained on all but {held:.0%} of {target}: leave --test-share out")
    if probe or held or test_share:
        data = Roles(sources, test_share=test_share or held or TEST_SHARE).data(stage, 0, source.identity)
    else:
        data = Data(source.train, source.train, notes=(f"tested on all {len(source.train):,} images",))
    return (
        dataclasses.replace(data, notes=(*data.notes, "the weights were trained on these images"))
        if held == 0
        else data
    )


def _by_class(data: Dataset, guesses: np.ndarray, matrix: list[list[int]], out: Path) -> str:
    """Writes classes.csv and confusion.csv, and returns what there is room to print."""
    names, counts = data.classes, np.bincount(data.targets, minlength=len(data.classes))
    right = np.bincount(data.targets[guesses == data.targets], minlength=len(names))
    present = np.flatnonzero(counts).tolist()
    rows = [
        [names[label], int(counts[label]), round(100 * float(right[label] / counts[label]), 1)] for label in present
    ]
    tables: dict[str, list[list[object]]] = {"classes.csv": [["class", "images", "accuracy"], *rows]}
    if matrix:
        tables["confusion.csv"] = [
            ["true class, by predicted class", *names],
            *([names[i], *matrix[i]] for i in present),
        ]
    for name, table in tables.items():
        content = as_csv(table).encode(errors="surrogateescape")
        if (out / name).exists() and (out / name).read_bytes() != content:
            set_aside(out / name)
        with staged(out / name) as path:
            path.write_bytes(content)
    printed = (
        as_text([list(map(str, row)) for row in tables["classes.csv"]]) + "\n" if len(rows) <= _MOST_PRINTED else ""
    )
    return f"{printed}by class: {', '.join(str(out / name) for name in tables)}\n"
