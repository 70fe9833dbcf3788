"""Gives a stage its datasets: what it trains on with labels and without, and what it is tested on."""

import functools
from dataclasses import dataclass, field
from typing import Any

from benchmarks.data import splits
from benchmarks.data.public import Missing
from benchmarks.data.sources import Source, Sources
from benchmarks.stage import Stage
from fdsl_gen import Dataset, Error

TEST_SHARE, VALIDATION_SHARE = 0.2, 0.1


@dataclass(frozen=True, eq=False)
class Data:
    """All that a stage can see."""

    train: Dataset
    test: Dataset | None = None
    unlabelled: Dataset | None = None
    examples: Dataset | None = None  # images of the unlabelled domain that keep their labels
    sources: dict[str, Source] = field(default_factory=dict)  # by the same roles
    test_share: float | None = None  # if the test images were cut from the training folder
    notes: tuple[str, ...] = ()

    @functools.cached_property
    def recipes(self) -> dict[str, Any]:
        roles = {"train": self.train, "unlabelled": self.unlabelled, "examples": self.examples, "test": self.test}
        return {role: data.recipe for role, data in roles.items() if data is not None}


@dataclass
class Roles:
    sources: Sources
    validate: bool = False  # whether to test on a tenth of the training data, and leave the test split alone
    test_share: float = TEST_SHARE
    _cuts: dict[tuple[Source, bool], tuple[Dataset, Dataset | None]] = field(default_factory=dict)
    _blinded: dict[tuple[Dataset, tuple[str, ...]], Dataset] = field(default_factory=dict)

    def data(self, stage: Stage, seed: int, tested: str = "", masks: bool = False) -> Data:
        """Subsets are chosen here, by label. After that the unlabelled images have none.

        `tested` is the identity of the source that the row is tested on. If that has no test split, no stage sees
        the share that is held out of it.
        """
        own = self.sources.open(stage.data, stage, masks)
        sources, notes = {"train": own}, []
        cut = own.test is None and own.identity == tested
        train, test = self._splits(own, cut)
        if cut:
            notes.append(f"{self.test_share:.0%} held out for testing")
            self.sources.say_once(f"{own.name} has no test split, so {self.test_share:.0%} of each class is held out")
        if stage.per_class:
            train = splits.part(train, splits.first_of_each_class(train, stage.per_class, seed))
        unlabelled = examples = None
        if stage.unlabelled:
            sources["unlabelled"] = sources["examples"] = self.sources.open(stage.unlabelled, stage)
            pool = self._splits(sources["unlabelled"], sources["unlabelled"].identity == tested)[0]
            empty = splits.classes_without_images(pool, train.classes)
            if stage.labelled_per_class:
                known = splits.first_of_each_class(pool, stage.labelled_per_class, seed)
                if known.all():
                    raise Error(f"labelled_per_class leaves no image of {stage.unlabelled} unlabelled: lower it")
                examples = splits.with_classes(
                    splits.part(pool, known), train.classes, f"{own.name} and {stage.unlabelled}"
                )
                pool = splits.part(pool, ~known)
                notes.append(f"{stage.labelled_per_class} of each class labelled")
            unlabelled = self._unlabelled(pool, stage.unlabelled_per_class, seed, empty)
        if stage.test:
            sources["test"] = other = self.sources.open(stage.test, stage)
            if (test := self._splits(other, False)[1]) is None:
                if other.identity == own.identity:
                    raise Missing(
                        f"a test split of {stage.test}, as this row trains on their labels: add train/ and test/"
                    )
                adapted = stage.unlabelled == stage.test
                test = pool if adapted else other.train
                notes.append(f"{'adapted to and ' if adapted and unlabelled else ''}tested on all {len(test):,} images")
            test = splits.with_classes(test, train.classes, f"{own.name} and {stage.test}")
        if any(source.restyled for source in sources.values()):
            notes.append("sketches restyled")
        return Data(train, test, unlabelled, examples, sources, self.test_share if cut else None, tuple(notes))

    def _splits(self, source: Source, cut: bool) -> tuple[Dataset, Dataset | None]:
        if (source, cut) not in self._cuts:
            train, test = source.train, source.test
            if cut and test is None:
                train, test = splits.cut(train, self.test_share, source.name)
            if self.validate and source.kind != "formula":
                train, test = splits.cut(train, VALIDATION_SHARE, source.name)
            self._cuts[source, cut] = train, test
        return self._cuts[source, cut]

    def _unlabelled(self, pool: Dataset, per_class: int | None, seed: int, empty: tuple[str, ...]) -> Dataset | None:
        if per_class == 0:
            return None
        if per_class:
            pool = splits.part(pool, splits.first_of_each_class(pool, per_class, seed))
        if (pool, empty) not in self._blinded:
            self._blinded[pool, empty] = splits.Unlabelled(pool, empty)
        return self._blinded[pool, empty]
