"""The device that this process trains on, and its place among the processes of `torchrun`."""

import ctypes
import datetime
import os
import platform
import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

from benchmarks.results.types import Hardware
from fdsl_gen import Error, UsageError
from fdsl_gen.cores import worker_count
from fdsl_gen.progress import say

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
_PRECISIONS = {torch.float32: "fp32", torch.bfloat16: "bf16", torch.float16: "fp16"}


@dataclass(frozen=True)
class Machine:
    device: torch.device
    precision: torch.dtype = torch.float32
    memory: float = float("inf")  # bytes, for this process
    compiles: bool = False  # whether long stages may be compiled
    rank: int = 0
    world: int = 1

    @classmethod
    def start(cls, device: str | None = None, compiles: bool = True) -> "Machine":
        """The named kind of device, or else the best one here."""
        kind = device or default_device()
        rank, world = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
        if kind == "mps" and world > 1:
            raise UsageError("torchrun can't share Apple's GPU: run one process, or pass --device cpu")
        chosen, precision, memory = {"cuda": _cuda, "mps": _mps, "cpu": _cpu}[kind]()
        if world > 1 and not dist.is_initialized():
            dist.init_process_group("nccl" if kind == "cuda" else "gloo", timeout=datetime.timedelta(hours=2))
        return cls(chosen, precision, memory, compiles and kind == "cuda", rank, world)

    def stop(self) -> None:
        if self.world > 1:
            dist.destroy_process_group()

    @property
    def leads(self) -> bool:
        """Whether this is the one process that prints and writes."""
        return self.rank == 0

    def say(self, message: str) -> None:
        if self.leads:
            say(message)

    @property
    def cuda(self) -> bool:
        return self.device.type == "cuda"

    @property
    def generator(self) -> torch.Generator:
        if self.device.type == "mps":
            return torch.mps._get_default_mps_generator()
        return torch.cuda.default_generators[self.device.index] if self.cuda else torch.default_generator

    @property
    def readers(self) -> int:
        """Threads that read data for this process."""
        return max(worker_count() // _neighbours(), 1)

    def autocast(self) -> Any:
        return torch.autocast(self.device.type, self.precision, self.precision != torch.float32, cache_enabled=False)

    def wait(self) -> None:
        if self.world > 1:
            dist.barrier(device_ids=[self.device.index] if self.cuda else None)

    def total(self, tensor: torch.Tensor) -> torch.Tensor:
        """The sum over all processes, in place."""
        if self.world > 1:
            dist.all_reduce(tensor)
        return tensor

    def gather(self, tensor: torch.Tensor) -> torch.Tensor:
        """Every process's tensor, one after another. Gradients flow back to where each came from."""
        return _Gather.apply(tensor, self) if self.world > 1 else tensor

    def everyones(self, value: Any) -> list[Any]:
        """Every process's value."""
        values = [value] * self.world
        if self.world > 1:
            dist.all_gather_object(values, value)
        return values

    def average(self, tensors: Iterable[torch.Tensor | None]) -> None:
        """Replace each float tensor by its mean over all processes, in one message."""
        floats = [t for t in tensors if t is not None and t.is_floating_point()] if self.world > 1 else []
        if floats:
            means = (
                self.total(torch.cat([t.flatten() for t in floats])).div_(self.world).split([t.numel() for t in floats])
            )
            torch._foreach_copy_(floats, [mean.view(t.shape) for t, mean in zip(floats, means, strict=True)])

    def describe(self) -> Hardware:
        name = torch.cuda.get_device_name(self.device) if self.cuda else _cpu_fact("model name") or platform.machine()
        name = "Apple GPU" if self.device.type == "mps" else name
        return Hardware(name, self.world, torch.get_num_threads(), _PRECISIONS[self.precision])


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, tensor: torch.Tensor, machine: Machine) -> torch.Tensor:
        context.machine, slots = machine, tensor.new_zeros(machine.world, *tensor.shape)
        slots[machine.rank] = tensor
        return machine.total(slots).flatten(0, 1)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:  # type: ignore[override]
        machine = context.machine
        return machine.total(gradient.contiguous().clone()).chunk(machine.world)[machine.rank], None


def default_device() -> str:
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() and "WORLD_SIZE" not in os.environ else "cpu"


def _cuda() -> tuple[torch.device, torch.dtype, float]:
    if not torch.cuda.is_available():
        raise Error("torch finds no CUDA device: check the driver and that torch is a CUDA build, or pass --device cpu")
    device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
    if device.index >= torch.cuda.device_count():
        raise UsageError(f"there are more processes than GPUs: set --nproc-per-node to {torch.cuda.device_count()}")
    with warnings.catch_warnings(action="ignore"):  # torch's own page on the cause below
        torch.cuda.set_device(device)
        card = torch.cuda.get_device_properties(device)
        try:
            torch.ones(1, device=device).item()
        except RuntimeError as error:
            raise Error(
                f"torch {torch.__version__} can't drive the {card.name}, of capability {card.major}.{card.minor} "
                f"({first_line(error)}): install a build of torch that supports it, or pass --device cpu"
            ) from None
    torch.backends.cudnn.benchmark = True
    return device, torch.bfloat16 if card.major >= 8 else torch.float16, card.total_memory


def _mps() -> tuple[torch.device, torch.dtype, float]:
    if not torch.backends.mps.is_available():
        raise Error("torch finds no Apple GPU: pass --device cpu, or leave --device out")
    precision = torch.bfloat16 if torch.backends.mps.is_macos_or_newer(14, 0) else torch.float16
    return torch.device("mps"), precision, torch.mps.recommended_max_memory()


def _cpu() -> tuple[torch.device, torch.dtype, float]:
    torch.set_num_threads(min(torch.get_num_threads(), worker_count()))
    if platform.libc_ver()[0] == "glibc":  # or else each step gives its activations back, and faults them in
        ctypes.CDLL(None).mallopt(_M_MMAP_MAX, 0)
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 1 << 30)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / _neighbours()
    return torch.device("cpu"), torch.bfloat16 if "_bf16" in _cpu_fact("flags") else torch.float32, memory


def _neighbours() -> int:
    """How many processes share this machine."""
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1))


def _cpu_fact(name: str) -> str:
    info = Path("/proc/cpuinfo")
    found = re.search(rf"^{name}\s*: (.*)", info.read_text(), re.MULTILINE) if info.exists() else None
    return found[1] if found else ""


def first_line(error: BaseException) -> str:
    """Enough of a library's message to name the cause."""
    return (str(error).strip().partition("\n")[0] or type(error).__name__)[:160]
