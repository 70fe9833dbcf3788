"""Checks a row against its data. Everything that can go wrong before training does so here."""

import dataclasses
import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.data.public import Missing
from benchmarks.data.roles import Data, Roles
from benchmarks.parts import Evaluator, Loss, Term, create, terms_of
from benchmarks.settings import changed
from benchmarks.stage import IMAGENET_MEAN, IMAGENET_STD, Stage
from benchmarks.study.effects import effective, traits
from benchmarks.suite import Row
from benchmarks.training import models
from benchmarks.training.feed import check_batch
from benchmarks.training.machine import first_line
from benchmarks.weights import files
from benchmarks.weights.description import Description
from benchmarks.weights.transplant import transplant
from fdsl_gen import Error, UsageError


@dataclass(frozen=True, eq=False)
class Planned:
    """A stage whose settings are checked, and whose data is at hand."""

    stage: Stage  # its `terms` and `evaluators` are those that are on
    data: Callable[[int], Data]  # for a seed
    checksum: str = ""  # of the weights that it starts from, unless an earlier stage makes them
    origin: Description | None = None  # of those

    def seed(self, runs: int) -> int:
        """The stage's seed, given the run's."""
        return runs if self.stage.seed is None else self.stage.seed

    @property
    def first_data(self) -> Data:
        return self.data(self.seed(0))


def plan(row: Row, target: str, roles: Roles, need_test: bool = True) -> list[Planned]:
    try:
        stages = _settled(row, target)
        last = stages[-1]
        tested = roles.sources.open(last.data, last, _needs_masks(last)).identity if need_test and not last.test else ""
        planned: list[Planned] = []
        for stage in stages:
            planned.append(_planned(stage, planned[-1] if planned else None, roles, tested))
    except UsageError as error:
        raise UsageError(f"row {row.name}: {error}") from None
    _refuse_leak(planned[0], planned[-1].first_data)
    return planned


def _settled(row: Row, target: str) -> list[Stage]:
    """The stages with their target's name, and with only the terms that are on and have the images they need."""
    stages: list[Stage] = []
    for number, stage in enumerate(row.stages):
        traits(stage.model, stage.crop)
        if number and (stage.weights or stage.model != row.stages[0].model):
            raise UsageError("a later stage goes on from the one before, so it has the same model and no weights")
        names = {role: target for role in ("data", "unlabelled", "test") if getattr(stage, role) == "target"}
        stage = effective(dataclasses.replace(stage, **names), number == 0)  # type: ignore[arg-type]
        terms = terms_of(stage)
        if not any(term.is_loss for term in terms.values()):
            raise UsageError("a stage has no loss: give `labels` a weight above 0, or name another loss")
        needy = [name for name, term in terms.items() if "unlabelled" in term.needs]
        if needy and not stage.unlabelled:
            raise UsageError(f"the term {needy[0]} needs `unlabelled` data")
        if "examples" in terms and not stage.labelled_per_class:
            raise UsageError("the term examples needs `labelled_per_class`")
        if not needy or stage.unlabelled_per_class == 0:
            terms = {name: term for name, term in terms.items() if name not in needy}
            unlabelled = stage.unlabelled if stage.labelled_per_class else ""
            per_class = 0 if unlabelled else None
            stage = dataclasses.replace(
                stage, unlabelled=unlabelled, unlabelled_per_class=per_class, unlabelled_batch=Stage.unlabelled_batch
            )
        if any(term.is_loss for term in terms.values()):
            tables = {name: changed(term) for name, term in terms.items()}
            added: dict[str, dict[str, float]] = (
                {"examples": {}} if stage.labelled_per_class and "examples" not in stage.terms else {}
            )
            stages.append(dataclasses.replace(stage, terms=tables | added))
    if not stages:
        raise UsageError("there is nothing to train on without unlabelled images")
    return stages


def trains_classifier(terms: dict[str, Term]) -> bool:
    return any(isinstance(term, Loss) and term.is_loss and term.trains_classifier for term in terms.values())


def _evaluators(stage: Stage) -> dict[str, Evaluator]:
    implied: dict[str, dict[str, str]] = {"accuracy": {}} if trains_classifier(terms_of(stage)) else {}
    return {name: one for name, one in create(Evaluator, implied | stage.evaluators).items() if one.when != "never"}


def _needs_masks(stage: Stage) -> bool:
    parts: list[Term | Evaluator] = [*terms_of(stage).values(), *_evaluators(stage).values()]
    return any("mask" in part.needs for part in parts)


def _planned(stage: Stage, before: Planned | None, roles: Roles, tested: str) -> Planned:
    masks = _needs_masks(stage)
    checksum, origin = _starting_weights(stage)
    data = functools.cache(functools.partial(roles.data, stage, tested=tested, masks=masks))
    first = data(stage.seed or 0)
    _check_data(stage, first, masks, roles.sources.machine.world)
    # timm's weights bring their own normalisation, which a row then keeps.
    timms = origin if stage.weights == "timm" else before.origin if before and before.stage.weights == "timm" else None
    evaluators = {name: changed(one) for name, one in _evaluators(stage).items()} if first.test else {}
    stage = dataclasses.replace(
        stage,
        mean=stage.mean or (timms.mean if timms else IMAGENET_MEAN),
        std=stage.std or (timms.std if timms else IMAGENET_STD),
        evaluators=evaluators,
    )
    return Planned(stage, data if stage.per_class or stage.unlabelled else lambda seed: first, checksum, origin)


def _check_data(stage: Stage, data: Data, masks: bool, world: int) -> None:
    terms = terms_of(stage)
    if masks and not data.train.has_masks:
        raise UsageError(
            f"{stage.data} has no masks: use a family that has them, such as objects, or build it with --masks"
        )
    reads_labels = any(isinstance(term, Loss) and term.reads_labels for term in terms.values())
    if reads_labels and len(np.unique(data.train.targets)) < 2:
        raise Error(
            f"{stage.data} has only one class, so its labels teach nothing: give it a folder for each class, or "
            "pre-train without labels with --recipe contrastive"
        )
    if data.test is None and (idle := [path for path in stage.stated if path[0] in ("evaluators", "evaluations")]):
        raise UsageError(f"{'.'.join(idle[0])} can have no effect: {stage.data} has no test split")
    check_batch(data.train, stage.batch, world)
    if data.unlabelled is not None:
        check_batch(data.unlabelled, stage.unlabelled_batch, world)
    for term in terms.values():
        term.check(data.train)


def _starting_weights(stage: Stage) -> tuple[str, Description | None]:
    if not stage.weights:
        return "", None
    if stage.weights != "timm":
        state, description = files.read(Path(stage.weights))
        transplant(state, models.create(stage.model, 2, stage.crop), False, stage.weights)
        if not description.lessons:
            description.outside = [files.located(Path(stage.weights)).name]
        return files.checksum(state), description
    if not models.has_pretrained(stage.model):
        raise UsageError(f"timm has no pretrained weights for {stage.model}: set `weights` to a file, or leave it out")
    try:
        model = models.create(stage.model, 0, stage.crop, pretrained=True)
    except Exception as error:  # the hub's client has many kinds
        raise Missing(
            f"timm's weights for {stage.model} ({first_line(error)}): allow the download, or set `weights` to a file"
        ) from None
    mean, std = (tuple(model.pretrained_cfg[name]) for name in ("mean", "std"))
    state = {
        name: tensor
        for name, tensor in model.state_dict().items()
        if not name.startswith(models.classifier_prefixes(model))
    }
    return files.checksum(state), Description(mean=mean, std=std, outside=[f"timm's {stage.model}"])


def _refuse_leak(first: Planned, data: Data) -> None:
    """Weights that were trained on a whole folder have seen whatever is now held out of it."""
    for lesson in first.origin.lessons if first.origin and data.test_share else []:
        if lesson.identity == data.sources["train"].identity and (lesson.test_share or 0) < (data.test_share or 0):
            raise Error(
                f"{first.stage.weights} was trained on images of {lesson.source} that would now be test images: "
                "give the folder train/ and test/, and pre-train on that"
            )
