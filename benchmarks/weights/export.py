"""A folder that others can use: the weights, timm's configuration, and a model card."""

import json
import re
from pathlib import Path
from typing import Any

from benchmarks.training import models
from benchmarks.weights import files
from benchmarks.weights.description import Description
from fdsl_gen.store.files import set_aside, staged

CONFIG, CARD = "config.json", "README.md"
_KINDS = {"formula": "images made by a formula", "sketches": "sketches", "images": "images from files"}


def export(weights: Path, folder: Path, also_as: str = "") -> None:
    """Copy a stage's weights into a folder. Different files that are already there get numbered names."""
    content, description = weights.read_bytes(), files.read(weights)[1]
    wanted = {files.TIMM_NAME: content, CARD: card(description).encode(), CONFIG: None}
    if in_timm(description):
        wanted[CONFIG] = json.dumps(timm_config(description), indent=1).encode()
    if also_as:
        wanted[also_as] = content
        twins = folder / also_as, folder / files.TIMM_NAME
        if all(map(Path.is_file, twins)) and twins[0].read_bytes() == twins[1].read_bytes() != content:
            twins[1].unlink()  # one copy of the earlier weights is kept
    folder.mkdir(parents=True, exist_ok=True)
    for name, body in wanted.items():
        path = folder / name
        if path.exists() and path.read_bytes() != body:
            set_aside(path)
        if body is not None and not path.exists():
            with staged(path) as temporary:
                temporary.write_bytes(body)


def readable_name(text: str) -> str:
    """A file name that stays inside its folder."""
    return re.sub(r"[^\w.+=-]+", "-", text).strip(".-")[-80:].lstrip(".-") or "row"


def in_timm(description: Description) -> bool:
    """Whether timm alone can make the model and its input."""
    return description.model not in models.PLAIN and not description.instance_norm


def timm_config(description: Description) -> dict[str, Any]:
    """What `timm.create_model("local-dir:DIR")` reads. timm's transform then sees an image as our tests do."""
    import torch

    with torch.device("meta"):
        model = models.create(description.model, len(description.class_names), description.crop)
    size, crop = description.size, description.crop
    own = {name: model.pretrained_cfg.get(name) for name in ("first_conv", "classifier", "fixed_input_size")}
    seen = {
        "input_size": [3, crop, crop],
        "crop_pct": 1.0 if crop == size else crop / (size + 0.01),  # timm rounds crop / crop_pct down
        "crop_mode": "center" if description.reading.keep_aspect else "squash",
        "interpolation": "bilinear",
        "mean": description.mean,
        "std": description.std,
    }
    return {
        "architecture": model.pretrained_cfg["architecture"],
        "num_classes": len(description.class_names),
        "label_names": description.class_names,
        "model_args": model.arguments,
        "pretrained_cfg": {name: value for name, value in own.items() if value is not None} | seen,
    }


def card(description: Description) -> str:
    names, reading = description.class_names, description.reading
    shown = ", ".join(map(_code, names[:30])) + (", ..." if len(names) > 30 else "")
    lines = [f"# {description.model}", "", _origin(description), "", "## Training", ""]
    for lesson in description.lessons:
        data = f"{_code(lesson.source)}, {lesson.images:,} {_KINDS[lesson.kind]}"
        lines.append(f"1. {data}: {lesson.steps:,} steps with {', '.join(lesson.losses)}.")
    resized = "scaled, keeping its proportions, to" if reading.keep_aspect else "resized to"
    lines += ["", "## Input and output", ""]
    if reading.sketches:
        lines.append(
            "- A raster sketch is first brought to one look by `sketch_builder.restyle`: white lines on black."
        )
    lines.append(f"- An RGB image is {resized} {description.size} px, and its central {description.crop} px are taken.")
    lines.append(
        f"- Values from 0 to 1 are normalised with mean {list(description.mean)} and deviation {list(description.std)}."
    )
    if description.instance_norm:
        lines.append("- Each channel is then normalised by its own mean and deviation.")
    trained = (
        f"It tells {len(names):,} classes apart: {shown}." if description.classifies else "Its classifier is untrained."
    )
    lines += [f"- {trained}", "", "## Use", "", "```sh", "bench finetune --weights DIR --target TARGET"]
    lines += ["bench predict --weights DIR IMAGE...", "```"] if description.classifies else ["```"]
    if in_timm(description):
        lines += ["", "```python", 'model = timm.create_model("local-dir:DIR", pretrained=True).eval()']
        lines += ["transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))", "```"]
    return "\n".join(lines) + "\n"


def _origin(description: Description) -> str:
    sources = list(dict.fromkeys(_code(lesson.source) for lesson in description.lessons if lesson.kind == "images"))
    if not sources and not description.outside:
        return "No natural image and no outside weights went into these weights."
    images = f"Images that may be natural ones went into these weights: {', '.join(sources)}." if sources else ""
    if not description.outside:
        return f"{images} No outside weights went in."
    outside = ", ".join(map(_code, description.outside))
    return f"{images} They started from outside weights, which may have seen natural images: {outside}.".strip()


def _code(text: str) -> str:
    """Users' text, which Markdown then shows as it is."""
    return "`" + " ".join(text.replace("`", "'").split()) + "`"
