"""Suites: TOML files of rows. A row is a chain of stages, each of which starts from the weights of the last."""

import dataclasses
import functools
import json
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from benchmarks.data.formulas import parameters_of
from benchmarks.settings import Table, flattened, made, merged, names_of, nested, require_known
from benchmarks.stage import Stage, layered
from fdsl_gen import UsageError

SCALES = ("cpu", "gpu", "paper")
BUILT_IN = {path.stem: path for path in sorted(Path(__file__).with_name("suites").glob("*.toml"))}

Published = dict[str, dict[str, float]]  # by target, then by the paper's table
Templates = dict[str, list[Table]]  # each name's definitions, from the suite extended first to the one that is run


@dataclass(frozen=True, kw_only=True)
class Row:
    name: str
    stages: list[Stage]
    about: str = ""
    published: Published = field(default_factory=dict)
    sweep: tuple[str, str, Any] | None = None  # the curve, the axis and the place on it


@dataclass(frozen=True, kw_only=True)
class Suite:
    name: str
    scale: str
    rows: list[Row]
    about: str = ""
    seeds: int = 1
    target: str = "cifar10"

    def only(self, names: list[str]) -> "Suite":
        known = {row.name: row for row in self.rows}
        for name in names:
            require_known(name, known, f"row of {self.name}")
        return dataclasses.replace(self, rows=[known[name] for name in dict.fromkeys(names)])


class _WrittenRow(Struct, kw_only=True, forbid_unknown_fields=True):
    name: Annotated[str, Meta(min_length=1)]
    stages: Annotated[list[str | Table], Meta(min_length=1)]
    about: str = ""
    published: Table = {}
    vary: Table = {}


class _WrittenSuite(Struct, kw_only=True, forbid_unknown_fields=True):
    rows: Annotated[list[Table], Meta(min_length=1)]
    about: str = ""
    seeds: Annotated[int, Meta(ge=1, le=100)] = 1
    target: str = "cifar10"


def load_suite(name: str, scale: str) -> Suite:
    """A built-in suite or a user's file, at one scale."""
    return make_suite(Path(name).stem, _read(name), scale)


def make_suite(name: str, table: Table, scale: str) -> Suite:
    try:
        table, templates = _extended(table, scale, ())
        written = msgspec.convert(table, _WrittenSuite)
        rows = [
            row
            for given in written.rows
            for row in _rows(msgspec.convert(_at_scale(given, scale), _WrittenRow), templates, scale)
        ]
        if len({row.name for row in rows}) < len(rows):
            raise UsageError("two rows have the same name")
    except (ValueError, msgspec.ValidationError) as error:
        raise UsageError(f"{name}: {error}".replace("`$.", "`")) from None
    return Suite(name=name, scale=scale, rows=rows, about=written.about, seeds=written.seeds, target=written.target)


def _read(name: str) -> Table:
    try:
        return tomllib.loads(BUILT_IN.get(name, Path(name).expanduser()).read_text(encoding="utf-8-sig"))
    except OSError:
        raise UsageError(f"{name} is neither a readable file nor one of {', '.join(BUILT_IN)}") from None
    except ValueError as error:
        raise UsageError(f"{name} is not UTF-8 TOML: {error}") from None


def _listed(names: Any) -> list[str]:
    return [names] if isinstance(names, str) else msgspec.convert(names, list[str])


def _at_scale(table: Table, scale: str) -> Table:
    general = {key: value for key, value in table.items() if key not in SCALES}
    return merged(general, msgspec.convert(table.get(scale, {}), Table))


def _extended(table: Table, scale: str, children: tuple[str, ...]) -> tuple[Table, Templates]:
    """A suite's own keys over those of the suites that it extends, and the named stages of them all."""
    own = _at_scale(table, scale)
    inherited: Table = {}
    templates: Templates = {}
    for parent in _listed(own.pop("extends", [])):
        if parent in children:
            raise UsageError(f"{parent} extends itself")
        keys, named = _extended(_read(parent), scale, (*children, parent))
        inherited |= keys
        for name, definitions in named.items():
            templates[name] = templates.get(name, []) + [
                one for one in definitions if one not in templates.get(name, [])
            ]
    for name, definition in msgspec.convert(own.pop("stages", {}), dict[str, Table]).items():
        templates.setdefault(name, []).append(definition)
    return inherited | own, templates


def _layers(definitions: list[Table], templates: Templates, scale: str, users: tuple[str, ...] = ()) -> list[Table]:
    """The tables that make up a stage, in the order in which they apply: those that it uses, and then its own."""
    own = []
    for definition in definitions:
        own.append({key: value for key, value in definition.items() if key not in SCALES})
        own.append(msgspec.convert(definition.get(scale, {}), Table).copy())
    uses = [layer.pop("use") for layer in own if "use" in layer]
    used = []
    for name in _listed(uses[-1]) if uses else []:
        require_known(name, templates, "stage")
        if name in users:
            raise UsageError(f"the stage {name} uses itself")
        used += _layers(templates[name], templates, scale, (*users, name))
    return used + own


def _stage(written: str | Table, templates: Templates, scale: str) -> Stage:
    layers = _layers([{"use": written} if isinstance(written, str) else written], templates, scale)
    stage = made(Stage, functools.reduce(layered, layers, {}))
    return dataclasses.replace(stage, stated=frozenset(flattened(merged(*layers[-2:]))))


def _rows(written: _WrittenRow, templates: Templates, scale: str) -> list[Row]:
    """The row; or, with `vary`, one for each value of each setting or parameter of its first stage."""
    first, *rest = (_stage(stage, templates, scale) for stage in written.stages)
    if not written.vary:
        published = msgspec.convert(written.published, Published)
        return [Row(name=written.name, about=written.about, stages=[first, *rest], published=published)]
    rows = []
    for path, values in flattened(written.vary).items():
        axis, path = ".".join(path), tuple(".".join(path).split("."))
        if not isinstance(values, list) or not values:
            raise UsageError(f"vary.{axis} must be a list of values")
        if axis in parameters_of(first.data) or path[0] not in names_of(Stage):
            path = ("formula", *path)
        for value in values:
            text = value if isinstance(value, str) else json.dumps(value, separators=(",", ":"), default=str)
            change = nested(path, value)
            later = [stage.stating(change) if axis == "model" else stage for stage in rest]  # a row has one model
            row = Row(
                name=f"{written.name}-{text}-{axis}",
                about=written.about,
                stages=[first.stating(change), *later],
                published=msgspec.convert(written.published.get(f"{axis}-{text}", {}), Published),
                sweep=(written.name, axis, value),
            )
            rows.append(row)
    return rows
