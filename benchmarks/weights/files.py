"""Weights and checkpoints on disk. Both carry a checksum, and neither is ever unpickled freely."""

import argparse
import io
import json
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import safetensors
import safetensors.torch
import torch
import xxhash
from torch import Tensor

from benchmarks.weights import unzipped
from benchmarks.weights.description import Description
from fdsl_gen import Error
from fdsl_gen.progress import say
from fdsl_gen.store.files import staged

State = dict[str, Tensor]

NAME, TIMM_NAME = "weights.safetensors", "model.safetensors"
_STATE_KEYS = ("state_dict", "model", "model_state_dict", "model_state", "net", "state_dict_ema", "model_ema")


def checksum(state: State, notes: str = "") -> str:
    hashed = xxhash.xxh3_128(notes.encode())
    for name, tensor in sorted(state.items()):
        hashed.update(f"{name}{tensor.dtype}{tuple(tensor.shape)}".encode())
        hashed.update(tensor.flatten().view(torch.uint8).numpy().data)
    return hashed.hexdigest()


def save(path: Path, state: Mapping[str, Tensor], description: Description) -> None:
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in state.items()}
    text = json.dumps(msgspec.to_builtins(description))
    with staged(path) as temporary:
        temporary.write_bytes(
            safetensors.torch.save(plain, {"format": "pt", "notes": text, "checksum": checksum(plain, text)})
        )


def located(path: Path) -> Path:
    """The file itself, or the weights in a folder that `bench` or timm wrote."""
    path = path.expanduser()
    if path.is_dir():
        names = (NAME, TIMM_NAME, "pytorch_model.bin")
        if found := next((path / name for name in names if (path / name).is_file()), None):
            return found
        inside = ", ".join(str(file.parent) for file in sorted(path.glob(f"weights/*/{TIMM_NAME}"))[:12])
        raise Error(f"{path} holds no {NAME}: name " + (f"one of {inside}" if inside else "a file of weights"))
    if not path.is_file():
        raise Error(f"the weights file {path} doesn't exist")
    return path


def read(path: Path) -> tuple[State, Description]:
    """The tensors of a safetensors file or a torch checkpoint, and what it says of them."""
    path = located(path)
    try:
        if path.suffix.lower() != ".safetensors":
            if not zipfile.is_zipfile(path):
                return _published(unzipped.load(path))
            with torch.serialization.safe_globals([argparse.Namespace]):  # plain settings, which scripts save too
                return _published(torch.load(path, "cpu", weights_only=True))
        with safetensors.safe_open(path, "pt") as file:
            state, about = {name: file.get_tensor(name) for name in file.keys()}, file.metadata() or {}  # noqa: SIM118
        if not {"notes", "checksum"} & about.keys():
            config = path.with_name("config.json")  # as timm saves it
            model = json.loads(config.read_bytes()).get("architecture", "") if config.exists() else ""
            return _unwrapped(state), Description(model=model)
        if about["checksum"] != checksum(state, about["notes"]):
            raise ValueError
        return state, msgspec.convert(json.loads(about["notes"]), Description)
    except Exception as error:  # torch and safetensors raise nearly anything at damaged input
        if refused := re.search(r"GLOBAL (\S+)", str(error)):
            raise Error(
                f"{path} holds a pickled {refused[1]:.80}, and only plain tensors are loaded: save its state dict alone"
            ) from None
        raise Error(f"{path} is damaged, or holds no plain tensors: use .safetensors or a torch checkpoint") from None


def _published(content: dict[str, Any]) -> tuple[State, Description]:
    """Training scripts keep the tensors under one of a few keys, and timm's names the architecture."""
    model = content.get("arch") or getattr(content.get("args"), "model", "")
    state = next((content[key] for key in _STATE_KEYS if isinstance(content.get(key), dict)), content)
    return _unwrapped(state), Description(model=model if isinstance(model, str) else "")


def _unwrapped(state: State) -> State:
    """Without the prefixes that `DistributedDataParallel` and `torch.compile` add."""
    return {re.sub(r"^((module|_orig_mod)\.)+", "", name): tensor.contiguous() for name, tensor in state.items()}


def save_checkpoint(path: Path, content: dict[str, Any]) -> None:
    torch.save(content, buffer := io.BytesIO())
    with staged(path) as temporary, temporary.open("wb") as file:
        file.writelines([xxhash.xxh3_128_digest(buffer.getbuffer()), buffer.getbuffer()])


def read_checkpoint(path: Path) -> dict[str, Any] | None:
    """None if there is no sound checkpoint. The stage then starts again, and reaches the same result."""
    if not path.exists():
        return None
    content = path.read_bytes()
    if content[:16] != xxhash.xxh3_128_digest(content[16:]):
        say(f"{path} is damaged: its stage starts again")
        return None
    return torch.load(io.BytesIO(content[16:]), "cpu", weights_only=True)
