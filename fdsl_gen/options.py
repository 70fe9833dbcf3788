"""A parameter is declared once, as a dataclass field. Its check, its command-line option and its help follow."""

import dataclasses
import functools
import numbers
import os
import sys
import typing
from pathlib import Path
from typing import Any, NamedTuple

from fdsl_gen.errors import UsageError

_ACCEPTED: dict[Any, tuple[Any, str]] = {
    int: (numbers.Integral, "a whole number"),
    float: (numbers.Real, "a number"),
    bool: (bool, "True or False"),
    str: (str, "text"),
    Path: ((str, os.PathLike), "a path"),
    dict: (dict, "a table"),
}


class Option(NamedTuple):
    name: str
    kind: Any
    default: Any
    help: str
    low: float | None = None
    high: float | None = None
    choices: tuple[str, ...] = ()
    listed: bool = False  # whether the value is a tuple of such items

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def limits(self) -> str:
        if self.low is None:
            return ", ".join(map(str, self.choices)) if self.high is None else f"any up to {self.high:,}"
        return f"{self.low:,} up" if self.high is None else f"{self.low:,} to {self.high:,}"

    def checked(self, value: Any) -> Any:
        """The value as a plain instance of its type, so that equal settings make equal recipes."""
        if value is None and self.default is None:
            return None
        if self.listed:
            if not isinstance(value, list | tuple):
                raise UsageError(f"{self.name} must be a list, not {value!r}")
            return tuple(map(self._replace(listed=False).checked, value))
        accepted, wanted = _ACCEPTED[self.kind]
        if not isinstance(value, accepted) or isinstance(value, bool) != (self.kind is bool):
            raise UsageError(f"{self.name} must be {wanted}, not {value!r}")
        if self.low is not None and not self.low <= value <= (sys.float_info.max if self.high is None else self.high):
            raise UsageError(f"{self.name} must be from {self.limits}, not {value}")
        if self.low is None and self.high is not None and not value <= self.high:
            raise UsageError(f"{self.name} must be at most {self.high:,}, not {value}")
        if self.choices and value not in self.choices:
            raise UsageError(f"{self.name} must be one of {self.limits}, not {value!r}")
        return self.kind(value)


def option(
    default: Any, help: str, low: float | None = None, high: float | None = None, choices: tuple[str, ...] = ()
) -> Any:
    """A dataclass field that users can set. A subclass may give it a new default by plain assignment."""
    metadata = {"option": (help, low, high, choices)}
    if isinstance(default, dict):
        return dataclasses.field(default_factory=default.copy, metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


@functools.cache
def options_of(cls: type) -> tuple[Option, ...]:
    """The fields of a dataclass that were declared with `option`, in it or in a parent."""
    declared = {}
    for parent in reversed(cls.__mro__):
        for field in vars(parent).get("__dataclass_fields__", {}).values():
            if "option" in field.metadata:
                declared[field.name] = field
    return tuple(_option(declared[field.name], field) for field in dataclasses.fields(cls) if field.name in declared)


def _option(declared: Any, field: Any) -> Option:
    """The declaration gives all but the default, which is the last subclass's."""
    origin = typing.get_origin(declared.type)
    kind = dict if origin is dict else _by_name((*typing.get_args(declared.type), declared.type)[0])
    if kind not in _ACCEPTED:
        kinds = ", ".join(known.__name__ for known in _ACCEPTED)
        raise UsageError(f"the option {field.name} must be declared as one of {kinds}, not {declared.type}")
    default = field.default_factory() if field.default is dataclasses.MISSING else field.default
    return Option(field.name, kind, default, *declared.metadata["option"])._replace(listed=origin is tuple)


def check_options(settings: object) -> None:
    """Check and normalise the options of a frozen dataclass, from its `__post_init__`."""
    for spec in options_of(type(settings)):  # type: ignore[arg-type]
        object.__setattr__(settings, spec.name, spec.checked(getattr(settings, spec.name)))


def _by_name(kind: Any) -> Any:
    """Annotations are text under `from __future__ import annotations`."""
    return {known.__name__: known for known in _ACCEPTED}.get(kind.split()[0]) if isinstance(kind, str) else kind
