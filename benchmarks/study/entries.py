"""A row's entry in the results."""

import json
from typing import Any

from benchmarks.data.roles import Data
from benchmarks.data.sources import Source
from benchmarks.parts import Evaluator, create, terms_of
from benchmarks.results.types import Entry, Outcome, StageRecord
from benchmarks.settings import Table, changed, flattened, values_of
from benchmarks.study.plan import Planned
from benchmarks.study.shelf import stage_key
from benchmarks.suite import Row
from fdsl_gen.store.manifest import fingerprint
from sketch_builder.catalogue import TABLE_1

# Classes and training images. Those of VOC and Places are a third party's counts, so 2% either way will do.
_PAPERS_DATA = {"cifar10": (10, 50_000), "cifar100": (100, 50_000), "voc12": (20, 13_609), "places30": (30, 149_254)}
_PAPERS_SKETCHES = 90_000
_MOST_NAMED_CLASSES = 100


def asked(row: Row) -> Table:
    """A row's settings as its suite gives them."""
    several = len(row.stages) > 1
    flat = {
        (f"stage {number}'s " if several else "") + ".".join(path): value
        for number, stage in enumerate(row.stages, 1)
        for path, value in flattened(changed(stage)).items()
    }
    return _plain(flat)


def missing(row: Row, target: str, reason: str) -> Entry:
    return Entry(name=row.name, about=row.about, target=target, status="missing", reason=reason, asked=asked(row))


def finished(
    row: Row, target: str, planned: list[Planned], runs: list[list[Outcome]], scale: str, validate: bool
) -> Entry:
    last, data = planned[-1].stage, planned[-1].first_data
    failures = [outcome.failure for run in runs for outcome in run if outcome.failure]
    entry = Entry(
        name=row.name,
        about=row.about,
        target=target,
        status="failed" if failures else "done",
        reason=failures[0] if failures else "",
        labelled=len(data.train),
        unlabelled=max(len(item.first_data.unlabelled or ()) for item in planned),
        tested=len(data.test or ()),
        test_share=data.test_share,
        notes=list(data.notes),
        sweep=_plain(row.sweep),
        classes=data.train.classes if len(data.train.classes) <= _MOST_NAMED_CLASSES else [],
        identity=fingerprint([_identity(item) for item in planned]),
        asked=asked(row),
        stages=[record(item) for item in planned],
        runs=runs,
    )
    for run in (run for run in runs if len(run) == len(planned)):
        for name, value in run[-1].figures.items():
            entry.figures.setdefault(name, []).append(value)
    if last.test:
        entry.group = "supervised" if last.data == last.test else "adapted" if entry.unlabelled else "photos only"
    if published := row.published.get(kind := _papers_data(data)):
        entry.published, entry.differences = published, _differences(entry, kind, scale, validate)
    return entry


def record(item: Planned) -> StageRecord:
    """Every setting, with the defaults filled in."""
    terms = {name: values_of(term) for name, term in terms_of(item.stage).items()}
    evaluators = {name: values_of(one) for name, one in create(Evaluator, item.stage.evaluators).items()}
    start = {"weights": item.checksum} if item.checksum else {}
    settings = values_of(item.stage) | {"terms": terms, "evaluators": evaluators}
    return StageRecord(_plain(settings), _plain(item.first_data.recipes | start))


def _identity(item: Planned) -> list[Any]:
    key = stage_key(item.stage, item.first_data, item.seed(0), item.checksum)
    return [key, item.stage.seed, item.first_data.recipes, item.stage.evaluators]


def _plain(value: Any) -> Any:
    """As it will be when it is read back."""
    return json.loads(json.dumps(value, default=str))


def _papers_data(data: Data) -> str:
    """The name of a paper's dataset, if that is what a stage has. A name alone, or a folder's, doesn't show it."""
    own = _which(data.sources["train"])
    if "test" not in data.sources:
        return own
    sketches = data.sources["test"].train.recipe
    is_table_1 = sketches.get("family") == "quickdraw" and dict(sketches["class_map"]) == TABLE_1
    return "sketches" if is_table_1 and (own == "cifar10" or data.sources["train"] is data.sources["test"]) else ""


def _which(source: Source) -> str:
    train = source.train
    like_cifar = [name.casefold() for name in train.classes] == list(TABLE_1) and train.shape == (32, 32, 3)
    name = "cifar10" if like_cifar else source.name
    classes, count = _PAPERS_DATA.get(name, (0, 0))
    return name if len(train.classes) == classes and abs(len(train) - count) <= 0.02 * count and source.test else ""


def _differences(entry: Entry, kind: str, scale: str, validate: bool) -> list[str]:
    found = [] if scale == "paper" else [f"scale {scale}"]
    if validate:
        found.append("validation split")
    count, theirs = entry.unlabelled or entry.labelled, _PAPERS_DATA.get(kind, (0, _PAPERS_SKETCHES))[1]
    if entry.group != "photos only" and count != theirs:
        found.append(f"{count:,} training images, not {theirs:,}")
    return found
