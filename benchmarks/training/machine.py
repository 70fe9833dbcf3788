"""The device that this process trains on, and its place among the processes of `torchrun`."""

import ctypes
import datetime
import os
import platform
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

from fdsl_gen.cores import worker_count

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def _cpu_fact(name: str) -> str:
    info = Path("/proc/cpuinfo")
    found = re.search(rf"^{name}\s*: (.*)", info.read_text(), re.MULTILINE) if info.exists() else None
    return found[1] if found else ""


@dataclass(frozen=True)
class Machine:
    device: torch.device
    bf16: bool = False
    rank: int = 0
    world: int = 1

    @classmethod
    def start(cls) -> "Machine":
        rank, world = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
        if torch.cuda.is_available():
            device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
            torch.cuda.set_device(device)
            torch.backends.cudnn.benchmark = True
            bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            device, bf16 = torch.device("cpu"), "_bf16" in _cpu_fact("flags")
            torch.set_num_threads(min(torch.get_num_threads(), worker_count()))
            if platform.libc_ver()[0] == "glibc":  # or else each step gives its activations back, and faults them in
                ctypes.CDLL(None).mallopt(_M_MMAP_MAX, 0)
                ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 1 << 30)
        if world > 1 and not dist.is_initialized():
            dist.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=datetime.timedelta(hours=2))
        return cls(device, bf16, rank, world)

    @property
    def leads(self) -> bool:
        """Whether this is the one process that prints and writes."""
        return self.rank == 0

    @property
    def cuda(self) -> bool:
        return self.device.type == "cuda"

    @property
    def generator(self) -> torch.Generator:
        return torch.cuda.default_generators[self.device.index] if self.cuda else torch.default_generator

    @property
    def readers(self) -> int:
        """Threads that read data for this process."""
        return max(worker_count() // int(os.environ.get("LOCAL_WORLD_SIZE", 1)), 1)

    def autocast(self) -> Any:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16, cache_enabled=False)

    def wait(self) -> None:
        if self.world > 1:
            dist.barrier()

    def total(self, tensor: torch.Tensor) -> torch.Tensor:
        """The sum over all processes, in place."""
        if self.world > 1:
            dist.all_reduce(tensor)
        return tensor

    def gather(self, tensor: torch.Tensor) -> torch.Tensor:
        """Every process's tensor, one after another."""
        slots = tensor.new_zeros(self.world, *tensor.shape)
        slots[self.rank] = tensor
        return self.total(slots).flatten(0, 1)

    def average(self, tensors: Iterable[torch.Tensor | None]) -> None:
        """Replace each float tensor by its mean over all processes, in one message."""
        floats = [t for t in tensors if t is not None and t.is_floating_point()] if self.world > 1 else []
        if floats:
            means = (
                self.total(torch.cat([t.flatten() for t in floats])).div_(self.world).split([t.numel() for t in floats])
            )
            torch._foreach_copy_(floats, [mean.view(t.shape) for t, mean in zip(floats, means, strict=True)])

    def describe(self) -> dict[str, Any]:
        name = torch.cuda.get_device_name(self.device) if self.cuda else _cpu_fact("model name") or platform.machine()
        precision = "bf16" if self.bf16 else "fp32"
        return {"device": name, "processes": self.world, "threads": torch.get_num_threads(), "precision": precision}
