"""Every setting takes effect or is refused. One that a stage only inherits, and that can have no effect, is dropped."""

import dataclasses
import functools
from typing import NamedTuple

import torch

from benchmarks.data.formulas import families_of, parameters_of
from benchmarks.parts import Transform, terms_of
from benchmarks.settings import changed, flattened, require_known
from benchmarks.stage import Stage
from benchmarks.training.machine import first_line
from benchmarks.training.models import PLAIN
from benchmarks.training.network import Network
from fdsl_gen import Error, UsageError
from fdsl_gen.sources import split_source

Path = tuple[str, ...]


class Traits(NamedTuple):
    batch_norm: bool
    zeroed_scales: bool
    drop_path: bool


@functools.cache
def traits(model: str, crop: int) -> Traits:
    """What a model has. One that can't take images of this size is refused here, before any training."""

    def tried(drop_path: float) -> Network:
        network = Network(Stage(model=model, size=crop, crop=crop, drop_path=drop_path), 2)
        with torch.no_grad():
            if network.eval()(torch.zeros(2, 3, crop, crop)).logits.shape != (2, 2):
                raise ValueError("it gives no logits")
        return network

    try:
        try:
            network = tried(0 if model in PLAIN else 0.1)
        except UsageError:
            network = tried(0)
    except Error:
        raise
    except Exception as error:  # each architecture fails in its own way
        raise UsageError(
            f"{model} can't take crops of {crop} px ({first_line(error)}): choose another crop or model"
        ) from None
    zeroed = any(norm.affine and not norm.weight.any() for norm in network.norms)
    return Traits(bool(network.norms), zeroed, any(type(module).__name__ == "DropPath" for module in network.modules()))


def why_idle(path: Path, stage: Stage, first: bool) -> str:
    """Why a setting can have no effect on this stage, or nothing if it can. `first` is whether it starts its row."""
    name, terms = path[0], terms_of(stage)
    fresh = first and not stage.weights
    if name == "terms" and len(path) == 3:
        term = terms.get(path[1])
        if term is None and path[2] != "weight":
            return f"the weight of {path[1]} is 0"
        if term and path[2] == "weight" and not term.is_loss and term.weight != 1:
            return f"{path[1]} is no loss, so its weight is 1 or 0"
    if name in ("formula", "stored") and not families_of(stage.data):
        return f"{stage.data} is no formula"
    if name == "formula" and path[1:] and ".".join(path[1:]) not in parameters_of(stage.data):
        try:
            require_known(".".join(path[1:]), parameters_of(stage.data), f"parameter of {stage.data}")
        except UsageError as error:
            return str(error)
    if name == "shares" and len(split_source(stage.data)) == 1:
        return f"{stage.data} is no mixture"
    if name in ("keep_aspect", "restyle") and len(families_of(stage.data)) == len(split_source(stage.data)):
        return f"{stage.data} is a formula"
    if name == "labelled_per_class" and stage.unlabelled in ("", stage.data):
        return "the stage has no `unlabelled` images of another domain"
    if name in ("unlabelled", "unlabelled_per_class", "unlabelled_batch"):
        needed = any("unlabelled" in term.needs for term in terms.values())
        if not needed and not (name == "unlabelled" and stage.labelled_per_class and stage.unlabelled != stage.data):
            return "no term of the stage reads unlabelled images"
    if name == "shift" and any(isinstance(term, Transform) and term.crops for term in terms.values()):
        return "a term does the cropping"
    if name in ("mean", "std") and stage.instance_norm and (name,) in stage.stated:
        return "instance_norm undoes it"
    if name == "weights" and not first:
        return "a later stage goes on from the one before"
    if name in ("norm_momentum", "rescale") and not traits(stage.model, stage.crop).batch_norm:
        return f"{stage.model} has no batch norm"
    if name == "rescale" and (fresh or stage.weights == "timm"):
        return "the stage starts from neither an earlier stage nor a file"
    if name == "zero_init" and not (fresh and traits(stage.model, stage.crop).zeroed_scales):
        return "the stage doesn't start a residual network with batch norm from random weights"
    if name == "layer_decay" and stage.model in PLAIN:
        return "it is for timm's models, which name their layers"
    if name == "drop_path" and not traits(stage.model, stage.crop).drop_path:
        return f"{stage.model} has no blocks to skip"
    return ""


def effective(stage: Stage, first: bool) -> Stage:
    """The stage without what it inherits to no effect, so that none of that reaches its key or its record."""
    own = flattened(changed(stage))
    for path in sorted(own.keys() & stage.stated):
        if reason := why_idle(path, stage, first):
            raise UsageError(f"{'.'.join(path)} can have no effect: {reason}")
    idle = {path[0] for path in own if path[0] not in ("terms", "formula") and why_idle(path, stage, first)}
    formula = {
        name: value
        for name, value in stage.formula.items()
        if any(not why_idle(("formula", *path), stage, first) for path in flattened({name: value}))
    }
    return dataclasses.replace(stage, formula=formula, **{name: getattr(Stage, name) for name in idle})
