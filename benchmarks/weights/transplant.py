"""Puts stored tensors into a model."""

import contextlib
import copy
import sys
from typing import Any

import torch
from torch import Tensor, nn

from benchmarks.training.models import classifier_prefixes
from benchmarks.training.network import Network
from benchmarks.weights.files import State
from fdsl_gen import Error


def transplant(state: State, body: Any, keep_classifier: bool, origin: object) -> None:
    """Load every key. Only the classifier may stay as it is."""
    skipped = () if keep_classifier else classifier_prefixes(body)
    own = {name: tensor for name, tensor in body.state_dict().items() if not name.startswith(skipped)}

    def misfits(given: State) -> list[str]:
        names = (name for name in own.keys() | given.keys() if not name.startswith(skipped))
        wrong = (name for name in names if name not in own or name not in given or own[name].shape != given[name].shape)
        return [name for name in wrong if not name.endswith("num_batches_tracked")]

    # Each of timm's architectures knows its published key names, and how to resample its position embeddings.
    if (wrong := misfits(state)) and (
        adapt := getattr(sys.modules[type(body).__module__], "checkpoint_filter_fn", None)
    ):
        with contextlib.suppress(Exception):  # another architecture's keys can break it in any way
            wrong = misfits(state := adapt(dict(state), body))
    if wrong:
        raise Error(f"{origin} doesn't fit the model: {len(wrong)} keys differ, such as {min(wrong)}; name its model")
    body.load_state_dict({name: state[name] for name in own.keys() & state.keys()}, strict=False)


def convolutions_before_norms(network: Network, side: int) -> dict[str, str]:
    """The name of each convolution whose output goes straight into a batch norm, and that norm's."""
    traced, made, pairs = copy.deepcopy(network).eval(), {}, {}

    def watch(name: str, module: nn.Module) -> None:
        def note(module: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
            if isinstance(module, nn.Conv2d):
                made[output] = name
            elif inputs[0] in made:
                pairs[made[inputs[0]]] = name

        module.register_forward_hook(note)

    for name, module in traced.named_modules():
        if isinstance(module, nn.BatchNorm2d) or (type(module) is nn.Conv2d and module.bias is None):
            watch(name, module)
    with torch.no_grad():
        traced(torch.zeros(1, 3, side, side))
    return pairs


@torch.no_grad()
def rescale(network: Network, lengths: dict[str, float], side: int) -> None:
    """Give those convolutions these lengths. Their norms' statistics follow, so the outputs stay as they are.

    Under batch norm the size of a step is the rate over the squared length, so weights that pre-training left long
    would hardly move.
    """
    for name, norm_name in convolutions_before_norms(network, side).items():
        weight, norm = network.get_parameter(f"{name}.weight"), network.get_submodule(norm_name)
        assert isinstance(norm, nn.BatchNorm2d) and norm.running_mean is not None and norm.running_var is not None
        factor = lengths[f"{name}.weight"] / float(weight.norm().clamp(min=1e-12))
        weight.mul_(factor)
        norm.running_mean *= factor
        norm.running_var *= factor**2
