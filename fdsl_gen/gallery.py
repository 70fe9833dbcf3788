"""The gallery page, made from the families' own docstrings, options and pixels."""

import inspect
from pathlib import Path

import numpy as np
from PIL import Image

from fdsl_gen.families import FAMILIES
from fdsl_gen.formula import Formula
from fdsl_gen.options import options_of

_INTRODUCTION = """\
# The formulas

`fdsl-gen gallery --out docs` writes this page from the code. Each picture shows five categories, with two instances
of each. Each parameter is an option of the command and a keyword of the Python class.

These hold for every family:

- An image depends only on the parameters, the seed, its category and its instance. Fewer categories or instances give
  a subset of a larger dataset, and the first instances are a fair sample of all of them.
- No image is blank. One whose pixels have a standard deviation under 2 of 255 is drawn again under its next key.
- A dataset has at most 200 million images.

No code was published for TileDB, PerlinNoiseDB or BezierCurveDB. What a section calls *ours* is a reconstruction.
"""


def write_gallery(folder: Path) -> Path:
    (folder / "images").mkdir(parents=True, exist_ok=True)
    sections = [_INTRODUCTION]
    for name, family in FAMILIES.items():
        _picture(family()).save(folder / "images" / f"{name}.png", optimize=True)
        sections += [f"## {family.__name__}\n", f"`fdsl-gen {name}`\n", f"![{family.__name__}](images/{name}.png)\n"]
        sections += [inspect.cleandoc(family.__doc__ or "") + "\n", _table(family)]
    page = folder / "formulas.md"
    page.write_text("\n".join(sections), encoding="utf-8")
    return page


def _picture(data: Formula) -> Image.Image:
    categories = (data.categories * np.array([0.005, 0.05, 0.2, 0.45, 0.9])).astype(int)
    rows = [
        np.pad(data.read(categories * data.instances + k), ((0, 0), (2, 2), (2, 2), (0, 0)), constant_values=255)
        for k in (0, 1)
    ]
    picture = Image.fromarray(np.vstack([np.hstack(list(row)) for row in rows]).squeeze())
    picture.thumbnail((1300, 520), Image.Resampling.BOX)
    return picture


def _table(family: type[Formula]) -> str:
    lines = ["| option | default | range | meaning |", "|---|---|---|---|"]
    for spec in options_of(family):
        meaning, _, note = spec.help.partition("  [default: ")
        default = note.rstrip("]") if spec.default is None else spec.default
        lines.append(f"| `{spec.flag}` | {default} | {'from 0' if spec.name == 'seed' else spec.limits} | {meaning} |")
    return "\n".join(lines) + "\n"
