"""The manual's reference page, made from the declarations of the settings and the parts."""

import inspect
import json

from benchmarks.parts import Evaluator, Loss, Part, Term, Transform, registry
from benchmarks.stage import Stage
from fdsl_gen.options import options_of

_INTRODUCTION = """\
# Settings, terms and evaluators

To change any of these for one run, pass `--set`; to keep the change, write it in [a suite](suites.md).

```sh
bench pretrain tiledb --set lr=0.05 --set terms.augment.zoom=2 --set formula.outline=2
```

`bench reference > docs/reference.md` writes this page from the code. The defaults below are a bare stage's, which are
the TileDB paper's; each `--scale` lays its own over them. A formula's parameters are in [formulas.md](formulas.md).

## A stage
"""
_TERMS = """\
A stage switches a term on by naming it, as in `terms.mixup = {}`, and sets it as `terms.mixup.alpha = 0.4`. Every term
has a `weight`, which is 1 by default; 0 switches it off. Transforms run in this order, after the stage's crop and flip.
"""
_EVALUATORS = """\
`evaluators.probe = {}` switches one on. Each has `when`: it measures the weights that its stage ends with (`"end"`) or
starts from (`"start"`, the default of `probe` and `knn`), or nothing (`"never"`).
"""


def page() -> str:
    terms = registry(Term)
    sections = [_INTRODUCTION, _table(Stage), "## Transforms\n", _TERMS]
    sections += [
        _entry(name, term) for name, term in terms.items() if issubclass(term, Transform) and not issubclass(term, Loss)
    ]
    sections += ["## Losses\n", *(_entry(name, term) for name, term in terms.items() if issubclass(term, Loss))]
    sections += ["## Evaluators\n", _EVALUATORS, *(_entry(name, one) for name, one in registry(Evaluator).items())]
    return "\n".join(sections)


def _entry(name: str, part: type[Part]) -> str:
    needs = {"mask": "It needs data with masks.", "unlabelled": "It needs `unlabelled` images."}
    paragraphs = [
        f"### `{name}`",
        inspect.cleandoc(part.__doc__ or ""),
        *(needs[field] for field in getattr(part, "needs", ())),
    ]
    return "\n\n".join(filter(None, [*paragraphs, _table(part).rstrip()])) + "\n"


def _table(kind: type) -> str:
    lines = []
    for spec in options_of(kind):
        if kind is Stage or spec.name not in ("weight", "when"):
            meaning, _, note = spec.help.partition("  [default: ")
            value = round(spec.default, 4) if isinstance(spec.default, float) else spec.default
            choices = f" One of {', '.join(f'`{choice}`' for choice in spec.choices)}." if spec.choices else ""
            lines.append(f"| `{spec.name}` | {note.rstrip(']') or f'`{json.dumps(value)}`'} | {meaning}{choices} |")
    return "\n".join(["| setting | default | meaning |", "|---|---|---|", *lines]) + "\n" if lines else ""
