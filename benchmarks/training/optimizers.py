"""Optimisers, their groups of parameters, and the learning rate."""

import math
from typing import Any

import torch
from torch import nn

from benchmarks.stage import Stage
from benchmarks.training.models import classifier_prefixes
from benchmarks.training.muon import Muon


def rate(stage: Stage, step: int, steps: int) -> float:
    """The learning rate. 'thirds' is the TileDB paper's: times 0.1 at epochs 30 and 60 of 90."""
    factor = {"thirds": 0.1 ** (3 * step // steps), "cosine": (1 + math.cos(math.pi * step / steps)) / 2, "constant": 1}
    peak = stage.lr * stage.batch / stage.lr_batch if stage.lr_batch else stage.lr
    return peak * factor[stage.schedule] * min((step + 1) / max(stage.warmup * steps, 1), 1)


def groups_of(body: Any, heads: list[nn.Parameter], stage: Stage) -> list[dict[str, Any]]:
    """The parameters of a model and of the losses' heads, grouped by how they step."""
    groups = _by_decay_and_rate(body, heads, stage)
    if stage.optimizer != "muon":
        return groups
    classifier = classifier_prefixes(body)
    inner = {p for name, p in body.named_parameters() if p.dim() in (2, 4) and not name.startswith(classifier)}
    return [
        group | {"params": members, "orthogonal": orthogonal}
        for group in groups
        for orthogonal in (True, False)
        if (members := [p for p in group["params"] if (p in inner) == orthogonal])
    ]


def _by_decay_and_rate(body: Any, heads: list[nn.Parameter], stage: Stage) -> list[dict[str, Any]]:
    if stage.decay_norms and stage.layer_decay == 1:
        return [{"params": [*body.parameters(), *heads]}]
    from timm.optim import param_groups_layer_decay, param_groups_weight_decay

    exempt = body.no_weight_decay() if hasattr(body, "no_weight_decay") else ()
    if stage.layer_decay == 1:
        layers = param_groups_weight_decay(body, stage.weight_decay, no_weight_decay_list=exempt)
    else:
        layers = param_groups_layer_decay(body, stage.weight_decay, exempt, layer_decay=stage.layer_decay)
    layers += [{"params": [p], "weight_decay": stage.weight_decay if p.dim() > 1 else 0.0} for p in heads]
    merged: dict[tuple[float, float], list[nn.Parameter]] = {}
    for layer in layers:
        decay = stage.weight_decay if stage.decay_norms else layer["weight_decay"]
        merged.setdefault((decay, layer.get("lr_scale", 1.0)), []).extend(layer["params"])
    return [{"params": group, "weight_decay": decay, "lr_scale": scale} for (decay, scale), group in merged.items()]


def create(stage: Stage, groups: list[dict[str, Any]], device: torch.device) -> torch.optim.Optimizer:
    how: dict[str, Any] = {"fused": True} if device.type == "cuda" else {"foreach": True}
    if stage.optimizer == "sgd":  # not fused, as that would start its momentum from garbage after a skipped fp16 step
        return torch.optim.SGD(groups, stage.lr, stage.momentum, weight_decay=stage.weight_decay, foreach=True)
    if stage.optimizer == "muon":
        return Muon(groups, stage.lr, (stage.momentum, 0.999), weight_decay=stage.weight_decay, foreach=True)
    return torch.optim.AdamW(groups, stage.lr, (stage.momentum, 0.999), weight_decay=stage.weight_decay, **how)


def set_rate(optimizer: torch.optim.Optimizer, value: float) -> None:
    for group in optimizer.param_groups:
        group["lr"] = value * group.get("lr_scale", 1.0)


def parameters_of(optimizer: torch.optim.Optimizer) -> list[nn.Parameter]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]
