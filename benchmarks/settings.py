"""Tables of settings. Stages, terms and evaluators all declare theirs with `fdsl_gen.option`, as formulas do."""

import difflib
from collections.abc import Collection
from typing import Any

from fdsl_gen import UsageError
from fdsl_gen.options import options_of

Table = dict[str, Any]


def require_known(name: str, known: Collection[str], kind: str) -> None:
    if name not in known:
        nearest = ", ".join(difflib.get_close_matches(name, known, 3, 0))
        raise UsageError(f"there is no {kind} named {name!r}" + (f": the nearest are {nearest}" if known else ""))


def names_of(kind: type) -> list[str]:
    return [spec.name for spec in options_of(kind)]


def made[T](kind: type[T], table: Table) -> T:
    """An instance with these settings, each one checked."""
    for name in table:
        require_known(name, names_of(kind), "setting")
    return kind(**table)


def values_of(settings: Any) -> Table:
    return {name: getattr(settings, name) for name in names_of(type(settings))}


def changed(settings: Any) -> Table:
    """The settings that aren't at their defaults."""
    specs = options_of(type(settings))  # type: ignore[arg-type]
    return {spec.name: value for spec in specs if (value := getattr(settings, spec.name)) != spec.default}


def merged(base: Table, changes: Table) -> Table:
    return base | {
        key: merged(base[key], value) if isinstance(value, dict) and isinstance(base.get(key), dict) else value
        for key, value in changes.items()
    }


def flattened(table: Table) -> dict[tuple[str, ...], Any]:
    """Each value under the path of names that leads to it. An empty table counts as a value."""
    flat: dict[tuple[str, ...], Any] = {}
    for name, value in table.items():
        inside = flattened(value) if isinstance(value, dict) and value else {(): value}
        flat |= {(name, *path): leaf for path, leaf in inside.items()}
    return flat


def nested(path: tuple[str, ...], value: Any) -> Table:
    return {path[0]: nested(path[1:], value) if path[1:] else value}
