"""Weights and checkpoints on disk. Both carry a checksum, and neither is ever unpickled freely."""

import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
import xxhash
from torch import Tensor

from fdsl_gen import Error
from fdsl_gen.progress import say
from fdsl_gen.store.files import staged

State = dict[str, Tensor]


def checksum(state: State, notes: str = "") -> str:
    hashed = xxhash.xxh3_128(notes.encode())
    for name, tensor in sorted(state.items()):
        hashed.update(f"{name}{tensor.dtype}{tuple(tensor.shape)}".encode())
        hashed.update(tensor.flatten().view(torch.uint8).numpy().data)
    return hashed.hexdigest()


def save(path: Path, state: Mapping[str, Tensor], notes: dict[str, Any]) -> None:
    plain, text = {name: tensor.detach().cpu().contiguous() for name, tensor in state.items()}, json.dumps(notes)
    with staged(path) as temporary:
        temporary.write_bytes(
            safetensors.torch.save(plain, {"format": "pt", "notes": text, "checksum": checksum(plain, text)})
        )


def read(path: Path) -> tuple[State, dict[str, Any]]:
    """The tensors of a safetensors or .pth file, and the notes that `save` stored."""
    if not path.is_file():
        raise Error(f"the weights file {path} doesn't exist")
    try:
        if path.suffix.lower() != ".safetensors":
            return _published(torch.load(path, "cpu", weights_only=True)), {}
        with safetensors.safe_open(path, "pt") as file:
            state, about = {name: file.get_tensor(name) for name in file.keys()}, file.metadata() or {}  # noqa: SIM118
        if {"notes", "checksum"} & set(about) and about["checksum"] != checksum(state, about["notes"]):
            raise ValueError
        return state, json.loads(about.get("notes", "{}"))
    except Exception:  # torch and safetensors raise nearly anything at damaged input
        raise Error(f"{path} is damaged, or holds more than plain tensors: use .safetensors or a bare .pth") from None


def _published(content: Any) -> State:
    content = content.get("state_dict", content.get("model", content))
    return {name.removeprefix("module."): tensor.contiguous() for name, tensor in content.items()}


def transplant(state: State, body: Any, keep_head: bool, origin: object) -> None:
    """Load every key. Only the classifier may stay as it is."""
    classifier = body.get_classifier()
    heads = classifier if isinstance(classifier, tuple) else (classifier,)
    skipped = tuple(
        f"{name}." for name, module in body.named_modules() if not keep_head and any(module is h for h in heads)
    )
    own = {name: tensor for name, tensor in body.state_dict().items() if not name.startswith(skipped)}
    given = {name: tensor for name, tensor in state.items() if not name.startswith(skipped)}
    wrong = [name for name in own.keys() ^ given.keys() if not name.endswith("num_batches_tracked")]
    wrong += [name for name in own.keys() & given.keys() if own[name].shape != given[name].shape]
    if wrong:
        raise Error(f"{origin} doesn't fit the model: {len(wrong)} keys differ, such as {min(wrong)}; name its model")
    body.load_state_dict(given, strict=False)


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
