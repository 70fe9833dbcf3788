"""The commands that build a dataset from a family, or from a mixture."""

import inspect
from pathlib import Path
from typing import Any

import click

from fdsl_gen import console
from fdsl_gen.dataset import Dataset
from fdsl_gen.errors import UsageError
from fdsl_gen.families import FAMILIES
from fdsl_gen.formula import Formula
from fdsl_gen.mix import Mix
from fdsl_gen.options import Option, options_of
from fdsl_gen.sources import find_family, installed_families, split_source
from fdsl_gen.store.reader import load

_AGAIN = "Running the same command again resumes or repairs the dataset."
_COMMON = {spec.name: spec for spec in options_of(Formula)}
_SHARES = Option("shares", str, None, "Each part's share of the training images, such as 3,1.  [default: all once]")


class Commands(click.Group):
    """A group in which any source is a command. Its code is imported only once it is named."""

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if command := super().get_command(ctx, cmd_name):
            return command
        parts = split_source(cmd_name)
        if len(parts) == 1 and (family := find_family(cmd_name)):
            return family_command(family)
        if "+" in cmd_name:  # even if a folder has this name, as the mixture's own may
            return _mixture_command(parts if len(parts) > 1 else cmd_name.split("+"))
        return None

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rows = [("FILE.py:Class", "A formula of your own; also module:Class."), ("A+B", "A mixture, as tiledb+perlin.")]
        rows += [(name, f"From {point.value}.") for name, point in installed_families().items() if name not in FAMILIES]
        with formatter.section("Other sources"):
            formatter.write_dl(rows)


def family_command(family: type[Formula]) -> click.Command:
    summary = inspect.cleandoc(family.__doc__ or "").partition("\n")[0]
    if summary.startswith(f"{family.__name__}("):  # what a dataclass has in place of a docstring
        summary = f"The formula {family.__name__}."

    def make(workers: int | None, **values: Any) -> Formula:
        return family(**values)

    name = _short_name(family)
    return console.build_command(name, f"{summary}\n\n{_AGAIN}", options_of(family), make, name)


def _short_name(family: type[Formula]) -> str:
    inherited = family.family in FAMILIES and FAMILIES[family.family] is not family
    return family.family if family.family and not inherited else family.__name__.lower()


def _mixture_command(sources: list[str]) -> click.Command:
    if len(set(sources)) < len(sources):
        raise UsageError("this mixture names a source twice, so two classes would share each image: name it once")
    parts: list[Any] = [find_family(source) or _folder(source) for source in sources]
    families = [part for part in parts if isinstance(part, type)]
    names = [_short_name(part) if isinstance(part, type) else part.folder.resolve().name for part in parts]
    smallest = min(
        part.shape[0] if isinstance(part, Dataset) else part.size or _COMMON["size"].default for part in parts
    )

    def make(workers: int | None, shares: str | None, size: int, **values: Any) -> Dataset:
        def made(family: type[Formula]) -> Formula:
            own = {
                spec.name: values[spec.name] for spec in options_of(family) if values.get(spec.name) not in (None, ())
            }
            return family(size=max(size, int(_COMMON["size"].low or 0)), **own)

        return Mix([made(part) if isinstance(part, type) else part for part in parts], _numbers(shares), size=size)

    options = [*_shared_options(families), _COMMON["size"]._replace(default=smallest, high=None), _SHARES]
    help = f"The classes of {' and '.join(names)} in one dataset. An option goes to each formula that has it."
    return console.build_command("+".join(names), f"{help}\n\n{_AGAIN}", options, make, "-".join(names))


def _folder(source: str) -> Any:
    if not source or not Path(source).expanduser().exists():
        raise UsageError(f"{source!r} is no family or folder: use {', '.join(FAMILIES)}, FILE.py:Class or a dataset")
    return load(source)


def _shared_options(families: list[type[Formula]]) -> list[Option]:
    """The options of all the families, with no default, so that each family keeps its own."""
    owners: dict[str, dict[str, Option]] = {}
    for family in families:
        for spec in options_of(family):
            owners.setdefault(spec.name, {})[_short_name(family)] = spec
    shared = []
    for name, specs in owners.items():
        first, *others = specs.values()
        if name == "shares" or any(spec.kind is not first.kind for spec in others):
            raise UsageError(f"{first.flag} would mean two things in this mixture: make it with fdsl_gen.Mix")
        defaults = ", ".join(f"{owner} {'its own' if s.default is None else s.default}" for owner, s in specs.items())
        help = f"{first.help.partition('  [default')[0]}  [default: {defaults}]"
        choices = tuple(dict.fromkeys(choice for spec in specs.values() for choice in spec.choices))
        shared.append(Option(name, first.kind, None, help, choices=choices, listed=first.listed))
    return [spec for spec in shared if spec.name != "size"]


def _numbers(shares: str | None) -> list[float] | None:
    try:
        return None if shares is None else [float(share) for share in shares.replace(":", ",").split(",")]
    except ValueError:
        raise UsageError(f"--shares must be one number for each part, such as 3,1, not {shares!r}") from None
