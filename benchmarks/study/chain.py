"""Runs a row's stages in turn, each from the weights of the last."""

import dataclasses
import functools
import re
from dataclasses import dataclass
from pathlib import Path

import msgspec
import torch

from benchmarks.data.roles import Data
from benchmarks.parts import Evaluator, create, terms_of
from benchmarks.results.types import Choice, Figures, Outcome, Training
from benchmarks.settings import changed
from benchmarks.stage import Stage
from benchmarks.study import judging, tuning
from benchmarks.study.plan import Planned, trains_classifier
from benchmarks.study.shelf import Shelf, stage_key
from benchmarks.training.curves import Curves
from benchmarks.training.inference import Frozen
from benchmarks.training.loop import train
from benchmarks.training.network import Network
from benchmarks.training.trainer import Trainer
from benchmarks.weights import files
from benchmarks.weights.description import Description, Lesson
from benchmarks.weights.export import readable_name
from benchmarks.weights.transplant import rescale, transplant
from fdsl_gen import Dataset
from fdsl_gen.store.manifest import fingerprint

_NOT_OF_CATEGORIES = {"instances", "val_instances", "size", "masks", "pixels"}


@dataclass(frozen=True)
class Start:
    """The weights that a stage starts from. With no path they are random, or timm's."""

    key: str
    description: Description | None
    path: Path | None = None
    data: Data | None = None  # of the stage before, if there is one


def run_row(planned: list[Planned], seeds: int, shelf: Shelf, title: str) -> list[list[Outcome]]:
    """For each seed, each stage's outcome, up to the first that diverges. The seeds share the choice of a rate."""
    runs: list[list[Outcome]] = []
    choices: dict[Planned, Choice | None] = {}
    for seed in range(seeds):
        first, runs = planned[0], [*runs, []]
        start = Start(
            first.checksum, first.origin, None if first.stage.weights in ("", "timm") else Path(first.stage.weights)
        )
        for number, item in enumerate(planned, 1):
            label = f"{title}, seed {seed}" + (f", stage {number} of {len(planned)}" if len(planned) > 1 else "")
            run = StageRun(item.stage, item.data(item.seed(seed)), item.seed(seed), start, shelf, label)
            if item not in choices:
                choices[item] = run.choice()
            outcome, start = run.outcome(choices[item], shared=number < len(planned))
            runs[-1].append(outcome)
            if outcome.diverged:
                break
    return runs


@dataclass
class StageRun:
    """One stage under one seed."""

    stage: Stage
    data: Data
    seed: int
    start: Start
    shelf: Shelf
    title: str

    @property
    def trains(self) -> bool:
        return bool(self.stage.steps or self.stage.epochs)

    def choice(self) -> Choice | None:
        if not (self.stage.grid and self.trains):
            return None
        choose = functools.partial(tuning.choose, self.stage, self.data, self._trainer, self.title)
        return self.shelf.remembered(Choice, self._key(), choose)

    def outcome(self, choice: Choice | None, shared: bool) -> tuple[Outcome, Start]:
        """Train, unless that has been done; then measure. `shared` stages may come from another run's folder."""
        chosen = {name: getattr(choice, name) for name in self.stage.grid} if choice else {}
        self.stage = stage = dataclasses.replace(self.stage, grid={}, **chosen)
        key, test = self._key(), self.data.test
        finished = self.shelf.finished(key, shared)
        description = finished or self._train(key, shared)
        assert description.training
        outcome = Outcome(
            **msgspec.structs.asdict(description.training),
            model=stage.model,
            size=stage.size,
            crop=stage.crop,
            classes=description.classes,
            seed=self.seed,
            weights=f"stages/{self.shelf.path(key).name}",
            carries=description.carries,
            tested=len(test or ()),
            chosen=choice,
        )
        if description.tested_on != fingerprint(self.data.recipes.get("test")):
            outcome.accuracies = []
        for figures in [] if outcome.diverged else self._measures(key):
            outcome.figures |= figures.percent
            outcome.hits |= figures.hits
            outcome.confusion = figures.confusion or outcome.confusion
        if "labels" in stage.terms and not stage.test:  # on another domain, chance is a result
            outcome.failure = outcome.failure or judging.stalled_accuracy(outcome, len(self.data.train.classes))
        if not finished and self.trains:
            score = f"{outcome.figures['accuracy']:.2f}%" if "accuracy" in outcome.figures else "done"
            waited = f"{outcome.data_wait:.1%} of it waiting for data"
            self.shelf.machine.say(f"{self.title}: {outcome.failure or score} after {outcome.seconds:.0f} s, {waited}")
        return outcome, Start(key, description, self.shelf.path(key), self.data)

    def _key(self) -> str:
        return stage_key(self.stage, self.data, self.seed, [self.start.key, self._keeps_classifier()])

    def _keeps_classifier(self) -> bool:
        """Only if the classes are the same. Two formulas number theirs alike, so their recipes must agree too."""
        before, classes = self.start.data, self.data.train.classes
        if before is None or before.train.classes != classes:
            return False
        recipes = [data.sources["train"].train.recipe for data in (before, self.data) if data.sources]
        defining = {fingerprint({k: v for k, v in recipe.items() if k not in _NOT_OF_CATEGORIES}) for recipe in recipes}
        return len(defining) <= 1 or not re.search(r"\d{5}$", classes[0])

    def _network(self, stage: Stage) -> Network:
        """The network as the stage starts it."""
        torch.manual_seed(self.seed)
        network = Network(stage, len(self.data.train.classes))
        if self.start.path and self.start.description:
            lengths = {name: float(parameter.detach().norm()) for name, parameter in network.named_parameters()}
            transplant(files.read(self.start.path)[0], network.body, self._keeps_classifier(), self.start.path)
            last = self.start.description.lessons[-1:]
            other_scale = any("contrastive" in lesson.losses or lesson.optimizer == "muon" for lesson in last)
            if other_scale if stage.rescale is None else stage.rescale:
                rescale(network, lengths, stage.crop)
        return network

    def _trainer(self, stage: Stage, images: Dataset) -> Trainer:
        data, before = self.data, self.start.description
        trainer = Trainer(
            self._network(stage), stage, self.shelf.machine, self.seed, images, data.unlabelled, data.examples
        )
        if self.start.data and before and before.carries and trainer.carried:
            trainer.carried.load_state_dict(files.read(self.shelf.terms_path(self.start.key))[0])
        return trainer

    def _train(self, key: str, shared: bool) -> Description:
        trainer, path = self._trainer(self.stage, self.data.train), self.shelf.path(key)
        path.parent.mkdir(parents=True, exist_ok=True)
        evaluator, last = create(Evaluator, self.stage.evaluators).get("accuracy"), []

        def accuracy() -> float:
            assert evaluator and self.data.test
            frozen = Frozen(trainer.average, self.stage, trainer.machine)
            last.append(evaluator.evaluate(frozen, self.data.train, self.data.test))
            return last[-1].percent["accuracy"]

        curves = functools.partial(Curves, self.shelf.out, f"{readable_name(self.title)}-{key[:6]}")
        log = train(trainer, self.title, path.with_suffix(".checkpoint"), accuracy if evaluator else None, curves)
        log.failure, log.hardware = log.failure or judging.stalled_loss(log, trainer.losses), trainer.machine.describe()
        description = self._description(log, list(trainer.losses), bool(trainer.carried))
        self.shelf.keep(key, trainer.average.body.state_dict(), trainer.carried.state_dict(), description, shared)
        if evaluator and last and not log.diverged:  # the curve's last point is the figure
            self.shelf.remembered(Figures, self._deciding("accuracy", evaluator, key), last.pop)
        return description

    def _description(self, log: Training, losses: list[str], carries: bool) -> Description:
        stage, data, before = self.stage, self.data, self.start.description or Description()
        lessons = [
            Lesson(
                source=Path(source.name).name or source.name,
                kind=source.kind,
                images=len(images),
                steps=log.steps,
                losses=losses,
                optimizer=stage.optimizer,
                recipe=images.recipe,
                identity=source.identity,
                test_share=data.test_share,
            )
            for role, source in data.sources.items()
            if role != "test" and log.steps and (images := getattr(data, role)) is not None
        ]
        seen = data.sources.get("test", data.sources.get("train"))
        return Description(
            model=stage.model,
            size=stage.size,
            crop=stage.crop,
            classes=fingerprint(data.train.classes),
            class_names=data.train.classes,
            classifies=bool(log.steps and trains_classifier(terms_of(stage)))
            or (self._keeps_classifier() and before.classifies),
            mean=stage.mean,
            std=stage.std,
            instance_norm=stage.instance_norm,
            reading=seen.reading if seen else before.reading,
            own_size=not seen or seen.kind != "formula" or ("size",) in stage.stated,
            lessons=before.lessons + lessons,
            outside=before.outside,
            training=log,
            tested_on=fingerprint(data.recipes.get("test")),
            carries=carries,
        )

    def _measures(self, key: str) -> list[Figures]:
        @functools.cache
        def frozen(when: str) -> Frozen:
            if when == "start":  # those weights see images as they were trained to
                stage = dataclasses.replace(
                    self.stage, rescale=False, **(self.start.description or Description()).viewing()
                )
                return Frozen(self._network(stage).on(self.shelf.machine.device), stage, self.shelf.machine)
            network = Network(dataclasses.replace(self.stage, weights=""), len(self.data.train.classes))
            transplant(files.read(self.shelf.path(key))[0], network.body, True, self.shelf.path(key))
            return Frozen(network.on(self.shelf.machine.device), self.stage, self.shelf.machine)

        def measure(name: str, evaluator: Evaluator) -> Figures:
            def work() -> Figures:
                assert self.data.test is not None
                return evaluator.evaluate(frozen(evaluator.when), self.data.train, self.data.test)

            return self.shelf.remembered(Figures, self._deciding(name, evaluator, key), work)

        return [measure(name, evaluator) for name, evaluator in create(Evaluator, self.stage.evaluators).items()]

    def _deciding(self, name: str, evaluator: Evaluator, key: str) -> list[object]:
        """All that decides an evaluator's figures."""
        stage = self.stage
        start = [self.start.key, self.seed, stage.model, stage.zero_init, stage.size, stage.crop]
        view = [stage.mean, stage.std, stage.instance_norm]
        return [name, changed(evaluator), key if evaluator.when == "end" else start + view, self.data.recipes]
