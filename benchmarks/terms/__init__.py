"""Loss terms, by the names that a stage's `terms` table uses."""

import inspect
from typing import Any

import msgspec

from benchmarks.terms import augment, cycada, deepcluster, edge_match, supervised, vada
from benchmarks.training.step import Setup, Term
from fdsl_gen import UsageError

TERMS: dict[str, type[Term]] = {  # terms run in this order, so those that change the batch come first
    "translate": cycada.Translate,
    "edges": edge_match.Edges,
    "augment": augment.Augment,
    "labels": supervised.Labels,
    "rotation": supervised.Rotation,
    "clusters": deepcluster.Clusters,
    "domain": vada.DomainAdversary,
    "source_mixup": vada.SourceMixup,
    "virtual_mixup": vada.VirtualMixup,
    "source_vat": vada.SourceVAT,
    "target_vat": vada.TargetVAT,
    "entropy": vada.Entropy,
    "teacher": vada.Teacher,
    "self_training": edge_match.SelfTraining,
}


def settle(terms: dict[str, dict[str, Any]], with_sketches: bool) -> dict[str, dict[str, Any]]:
    """The terms that are on, with every setting checked and filled in. Weight 0 switches one off."""
    if unknown := terms.keys() - TERMS.keys():
        raise UsageError(f"there is no term {min(unknown)!r}: the terms are {', '.join(TERMS)}")
    settled = {}
    for name in (name for name in TERMS if name in terms):
        keywords = list(inspect.signature(TERMS[name]).parameters.values())[1:]
        fields = [("weight", float, 1.0), *((p.name, p.annotation, p.default) for p in keywords)]
        try:
            values = msgspec.convert(terms[name], msgspec.defstruct(name, fields, forbid_unknown_fields=True))
        except msgspec.ValidationError as error:
            raise UsageError(f"term {name}: {error}") from None
        if values.weight and (with_sketches or not TERMS[name].needs_sketches):  # type: ignore[attr-defined]
            settled[name] = msgspec.to_builtins(values)
    return settled


def build(setup: Setup) -> dict[str, Term]:
    made = {}
    for name, settings in setup.stage.terms.items():
        made[name] = TERMS[name](setup, **{key: value for key, value in settings.items() if key != "weight"})
        made[name].weight = settings["weight"]
    return made
