"""The three kinds of part that a stage is made of, and the registry that finds them by name.

    data -> transforms, in order -> network -> losses -> optimiser        and, when due, evaluators

A batch is a dict of named fields, all on the device:

    image        float (n, 3, H, W), from 0 to 1
    label        int64 (n,); or float (n, classes), once a transform has mixed labels
    mask         uint8 (n, H, W), where a term needs one: 0 is the ground, and 255 unknown
    unlabelled   float (m, 3, H, W), in stages that have such images
    row          int64 (m,), where those stand in their dataset
    beside       images that a term wants to share the pass of `image`, so that batch norm treats them alike
"""

import dataclasses
import functools
import importlib
import pkgutil
from dataclasses import dataclass, field
from typing import ClassVar, dataclass_transform

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.results.types import Figures
from benchmarks.settings import Table, made
from benchmarks.stage import Stage
from benchmarks.training.inference import Frozen
from benchmarks.training.machine import Machine
from benchmarks.training.network import Network, Output
from benchmarks.training.outputs import Batch as Batch
from benchmarks.training.outputs import Outputs as Outputs
from fdsl_gen import Dataset, UsageError, option
from fdsl_gen.options import check_options

_FOLDERS = ("transforms", "losses", "evaluators")
_REGISTRY: dict[str, type["Part"]] = {}


@dataclass
class Setup:
    """What a term is built from."""

    network: Network
    average: Network  # the weight average, or the network itself if there is none
    stage: Stage
    machine: Machine
    train: Dataset
    unlabelled: Dataset | None = None
    examples: Dataset | None = None  # the few images of the unlabelled domain that keep their labels
    host: np.random.Generator = field(default_factory=np.random.default_rng)  # for counts; seeded before each step

    @torch.no_grad()
    def blank_output(self) -> Output:
        """The output for one blank image, for its shapes."""
        self.network.eval()
        found = self.network.forward(torch.zeros(1, 3, self.stage.crop, self.stage.crop, device=self.machine.device))
        self.network.train()
        return found


@dataclass_transform(kw_only_default=True, eq_default=False)
class _Declared(nn.Module):
    """Makes each subclass a keyword-only dataclass, and registers those that are given a name."""

    def __init_subclass__(cls, name: str = "") -> None:
        dataclasses.dataclass(kw_only=True, eq=False, repr=False)(cls)
        if name:
            _REGISTRY[name] = cls  # type: ignore[assignment]


class Part(_Declared):
    """Its `option` fields are its settings in TOML, and its docstring is its entry in the manual."""

    def __post_init__(self) -> None:
        nn.Module.__init__(self)
        check_options(self)


class Term(Part):
    """A transform, a loss, or both."""

    place: ClassVar[int] = 50  # terms run in the order of their places
    needs: ClassVar[tuple[str, ...]] = ()  # of the fields `mask` and `unlabelled`
    carried: ClassVar[bool] = False  # whether its state passes on to the same term in the next stage

    weight: float = option(1.0, "The weight of a loss. 0 switches any term off.")

    def check(self, train: Dataset) -> None:
        """Refuse data that it can't work on. This is called before any stage trains."""

    def build(self, setup: Setup) -> None:
        """Make modules and buffers. They move to the device, and are kept in checkpoints."""

    def training_data(self, data: Dataset) -> Dataset:
        """What the batches are read from: `data`, or another dataset of its length."""
        return data

    def begin_epoch(self, fresh: bool) -> None:
        """Called before an epoch's first batch is read; or, with `fresh` false, on resuming within one."""

    def begin_step(self, number: int) -> None:
        """Called before each update."""

    @property
    def is_loss(self) -> bool:
        return isinstance(self, Loss)


class Transform(Term):
    """Batch to batch. It moves a mask with its image, or marks it unknown."""

    crops: ClassVar[bool] = False  # whether it takes whole images, and crops and flips them itself

    def transform(self, batch: Batch, progress: float) -> Batch:
        """A new batch. `progress` runs from 0 to 1 over the stage."""
        raise NotImplementedError


class Loss(Term):
    """Outputs and batch to a scalar. Its own parameters step with the network's, except those of its `critics`."""

    place = 100
    reads_labels: ClassVar[bool] = False
    trains_classifier: ClassVar[bool] = True
    tracks_statistics: ClassVar[bool] = False  # whether its own pass, of the tested domain, sets batch norm's
    passes: ClassVar[int] = 0  # through the network, beyond the shared ones: memory is set aside for them

    def loss(self, outputs: Outputs, batch: Batch, progress: float) -> Tensor:
        raise NotImplementedError

    def chance_loss(self) -> float | None:
        """A stage that ends near this loss has stalled."""
        return None

    def critics(self) -> list[nn.Parameter]:
        """The parameters that step first, on `critic_loss`."""
        return []

    def critic_loss(self, outputs: Outputs, batch: Batch) -> Tensor:
        raise NotImplementedError


class Evaluator(Part):
    """A frozen network and its stage's data to figures."""

    needs: ClassVar[tuple[str, ...]] = ()  # ("mask",) if it reads masks

    when: str = option("end", "Which weights of the stage it measures.", choices=("start", "end", "never"))

    def evaluate(self, frozen: Frozen, train: Dataset, test: Dataset) -> Figures:
        raise NotImplementedError


@functools.cache
def _import_parts() -> None:
    for folder in _FOLDERS:
        package = importlib.import_module(f"benchmarks.{folder}")
        for module in pkgutil.iter_modules(package.__path__):
            importlib.import_module(f"{package.__name__}.{module.name}")


def registry[P: Part](kind: type[P]) -> dict[str, type[P]]:
    """The parts of one kind by name, in the order in which they run."""
    _import_parts()
    found = [(name, part) for name, part in _REGISTRY.items() if issubclass(part, kind)]
    return dict(sorted(found, key=lambda pair: (getattr(pair[1], "place", 0), pair[1].__module__, pair[0])))


def create[P: Part](kind: type[P], tables: dict[str, Table]) -> dict[str, P]:
    """The named parts, with their settings checked."""
    known, word = registry(kind), kind.__name__.lower()
    if unknown := tables.keys() - known.keys():
        raise UsageError(f"there is no {word} {min(unknown)!r}: the {word}s are {', '.join(known)}")
    parts = {}
    for name in (name for name in known if name in tables):
        try:
            parts[name] = made(known[name], tables[name])
        except UsageError as error:
            raise UsageError(f"{word} {name}: {error}") from None
    return parts


def terms_of(stage: Stage) -> dict[str, Term]:
    """The terms that are on. `labels` is among them unless another loss is, or it is switched off."""
    on = {name: term for name, term in create(Term, stage.terms).items() if term.weight}
    if "labels" not in stage.terms and not any(term.is_loss for term in on.values()):
        return terms_of(dataclasses.replace(stage, terms=stage.terms | {"labels": {}}))
    return on
