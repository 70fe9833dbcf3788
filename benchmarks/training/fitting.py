"""Fits a stage to its device: how many passes a batch needs, and whether to compile."""

import logging
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from benchmarks.stage import Stage
from benchmarks.training.machine import Machine, first_line
from benchmarks.training.network import Network
from fdsl_gen import Error

_USABLE = 0.7  # of the memory; the rest is for workspaces, gradients of activations, and the driver
_COPIES = 5  # of the weights: themselves, their gradients, two moments and an average
_WORTH_COMPILING = 4e13  # bytes of activations over a stage: about four minutes on an H100


def activation_bytes(network: Network, side: int, machine: Machine) -> float:
    """What the backward pass keeps for one image: the difference between a batch of four and one of two."""

    def kept(count: int) -> int:
        storages = {}

        def note(tensor: Tensor) -> None:
            storages[id(tensor.untyped_storage())] = tensor.untyped_storage()

        with torch.autograd.graph.saved_tensors_hooks(note, lambda nothing: nothing), machine.autocast():
            network.forward(torch.zeros(count, 3, side, side, device=machine.device))
        return sum(storage.nbytes() for storage in storages.values())

    network.track_statistics(False)
    return (kept(4) - kept(2)) / 2


def pieces_needed(network: Network, stage: Stage, machine: Machine, images: int, image_bytes: float) -> int:
    """Into how many passes this process cuts its `images` of each batch, where each costs `image_bytes`."""
    weights = sum(parameter.nbytes for parameter in network.parameters())
    room = min(machine.everyones(machine.memory)) * _USABLE - _COPIES * weights
    most = stage.micro_batch or max(room / max(image_bytes, 1), 2)
    return min(max(math.ceil(images / math.floor(min(most, images))), 1), max(images // 2, 1))


def compile_if_worthwhile(network: Network, shape: tuple[int, ...], work: float, machine: Machine) -> None:
    """Compile for batches of this shape, if the stage's `work`, in bytes of activations, will pay for it."""
    if not machine.compiles or work < _WORTH_COMPILING:
        return
    machine.say("compiling the network, which takes about a minute; --no-compile skips this")
    torch.compiler.reset()  # or else the graphs of earlier stages use up the limit
    logging.getLogger("torch._inductor").setLevel(logging.ERROR)
    before = {name: tensor.clone() for name, tensor in network.state_dict().items()}
    try:
        network.compile(dynamic=False)
        network.track_statistics(True)
        with warnings.catch_warnings(action="ignore"):
            with machine.autocast():
                output = network(torch.rand(shape, device=machine.device).contiguous(memory_format=torch.channels_last))
            output.logits.sum().backward()
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # Dynamo, Inductor, Triton and the C compiler each have their own
        network._compiled_call_impl = None
        machine.say(f"going on without compiling, which doesn't work here: {first_line(error)}")
    network.load_state_dict(before)
    network.zero_grad()


@contextmanager
def memory_errors_named() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if not any(words in str(error) for words in ("out of memory", "can't allocate memory")):
            raise
        raise Error(
            "the device ran out of memory: stop other jobs on it, or keep the batch and make smaller passes with "
            "--set micro_batch=32"
        ) from None
