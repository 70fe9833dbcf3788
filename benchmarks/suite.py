"""Suites: TOML files of rows. A row is a chain of stages, and a stage is all the settings of one run of the loop."""

import difflib
import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field

from fdsl_gen import UsageError

SCALES = ("cpu", "gpu", "paper")
BUILT_IN = {path.stem: path for path in sorted(Path(__file__).with_name("suites").glob("*.toml"))}

Count = Annotated[int, Meta(ge=1)]
Natural = Annotated[int, Meta(ge=0)]
Positive = Annotated[float, Meta(gt=0)]
Share = Annotated[float, Meta(ge=0, lt=1)]


def require_known(name: str, known: Collection[str], kind: str) -> None:
    if name not in known:
        nearest = ", ".join(difflib.get_close_matches(name, known, 3, 0))
        raise UsageError(f"there is no {kind} named {name!r}" + f": the nearest are {nearest}" * bool(known))


class Stage(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """docs/training.md explains each setting."""

    model: str = "resnet50"
    weights: str = ""
    seed: Natural | None = None

    data: str = "target"
    formula: dict[str, Any] = field(default_factory=dict)
    stored: bool = False
    per_class: Natural = 0
    unlabelled: str = ""
    unlabelled_per_class: Natural | None = None
    test: str = ""

    size: Annotated[int, Meta(ge=8, le=2048)] = 256
    crop: Annotated[int, Meta(ge=8, le=2048)] = 224
    shift: Natural = 0
    flip: bool = False
    mean: tuple[float, float, float] = (0.485, 0.456, 0.406)
    std: tuple[Positive, Positive, Positive] = (0.229, 0.224, 0.225)
    instance_norm: bool = False

    epochs: Natural = 90
    steps: Natural = 0
    batch: Annotated[int, Meta(ge=2)] = 256
    unlabelled_batch: Annotated[int, Meta(ge=2)] = 64
    optimizer: Literal["sgd", "adamw"] = "sgd"
    lr: Positive = 0.01
    momentum: Share = 0.9
    weight_decay: Annotated[float, Meta(ge=0)] = 1e-4
    schedule: Literal["thirds", "cosine", "constant"] = "thirds"
    warmup: Share = 0.0
    average: Share = 0.0
    norm_momentum: Share = 0.1
    evaluations: Count = 10
    terms: dict[str, dict[str, Any]] = field(default_factory=lambda: {"labels": {}})

    def __post_init__(self) -> None:
        if self.crop > self.size:
            raise ValueError(f"crop ({self.crop}) must be at most size ({self.size})")


class Row(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    name: Annotated[str, Meta(min_length=1)]
    about: str = ""
    stages: Annotated[list[Stage], Meta(min_length=1)]
    published: dict[str, dict[str, float]] = field(default_factory=dict)  # by target, then by the paper's table
    sweep: tuple[str, str, int] | None = None  # the curve, the axis and the place on it


class Suite(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    name: str
    scale: str
    about: str = ""
    seeds: Count = 1
    target: str = "cifar10"
    rows: Annotated[list[Row], Meta(min_length=1)]

    def only(self, names: list[str]) -> "Suite":
        known = [row.name for row in self.rows]
        for name in names:
            require_known(name, known, f"row of {self.name}")
        return msgspec.structs.replace(self, rows=[self.rows[known.index(name)] for name in dict.fromkeys(names)])


def load_suite(name: str, scale: str, overrides: dict[str, Any] | None = None) -> Suite:
    """A built-in suite or a user's file at one scale. `overrides` apply to every stage."""
    return make_suite(Path(name).stem, _read(name), scale, overrides)


def make_suite(name: str, table: dict[str, Any], scale: str, overrides: dict[str, Any] | None = None) -> Suite:
    try:
        table = _at_scale(table, scale)
        templates = table.pop("stages", {})
        for parent in reversed(_listed(table.pop("extends", []))):
            inherited = _at_scale(_read(parent), scale)
            templates = _merged(inherited.pop("stages", {}), templates)
            table = {key: value for key, value in inherited.items() if key != "extends"} | table
        rows = [variant for row in table.get("rows", []) for variant in _swept(_at_scale(row, scale))]
        for row in rows:
            row["stages"] = [
                _stage(_merged(_expand(stage, templates, scale), overrides or {})) for stage in row["stages"]
            ]
        suite = msgspec.convert(table | {"name": name, "scale": scale, "rows": rows}, Suite)
        if len({row.name for row in suite.rows}) < len(rows):
            raise ValueError("two rows have the same name")
        return suite
    except KeyError as error:
        raise UsageError(f"{name}: a row has no {error}") from None
    except (ValueError, TypeError, AttributeError, RecursionError, msgspec.ValidationError) as error:
        raise UsageError(f"{name}: {error}".replace("`$.", "`")) from None


def _stage(settings: dict[str, Any]) -> Stage:
    for name in settings:
        require_known(name, Stage.__struct_fields__, "setting")
    return msgspec.convert(settings, Stage)


def _read(name: str) -> dict[str, Any]:
    try:
        return tomllib.loads(BUILT_IN.get(name, Path(name).expanduser()).read_text(encoding="utf-8-sig"))
    except OSError:
        raise UsageError(f"{name} is neither a readable file nor one of {', '.join(BUILT_IN)}") from None
    except ValueError as error:
        raise UsageError(f"{name} is not UTF-8 TOML: {error}") from None


def _listed(names: str | list[str]) -> list[str]:
    return [names] if isinstance(names, str) else names


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    return base | {
        key: _merged(base[key], value) if isinstance(value, dict) and isinstance(base.get(key), dict) else value
        for key, value in changes.items()
    }


def _at_scale(table: dict[str, Any], scale: str) -> dict[str, Any]:
    return _merged({key: value for key, value in table.items() if key not in SCALES}, table.get(scale, {}))


def _expand(stage: str | dict[str, Any], templates: dict[str, Any], scale: str) -> dict[str, Any]:
    """A stage's own settings over those of the templates that it uses, later ones winning."""
    own = _at_scale({"use": stage} if isinstance(stage, str) else stage, scale)
    settings: dict[str, Any] = {}
    for name in _listed(own.pop("use", [])):
        require_known(name, templates, "stage")
        settings = _merged(settings, _expand(templates[name], templates, scale))
    return _merged(settings, own)


def _swept(row: dict[str, Any]) -> list[dict[str, Any]]:
    """One row for each value in `vary`, which names parameters of the first stage's formula."""
    variants = []
    for axis, values in row.pop("vary", {}).items():
        for value in values:
            first = {"use": row["stages"][0]} if isinstance(row["stages"][0], str) else row["stages"][0]
            stages = [_merged(first, {"formula": {axis: value}}), *row["stages"][1:]]
            name, published = f"{row['name']}-{value}-{axis}", row.get("published", {}).get(f"{axis}-{value}", {})
            variants.append(
                row | {"name": name, "stages": stages, "published": published, "sweep": (row["name"], axis, value)}
            )
    return variants or [row]
