"""A stage's `formula` table, for a source that may be a mixture."""

from typing import Any

from benchmarks.settings import Table, names_of
from fdsl_gen import Formula
from fdsl_gen.sources import find_family, split_source

HELD_OUT = 8  # instances of each category


def families_of(source: str) -> dict[str, type[Formula]]:
    """The parts of a source that are formulas, by their names as typed."""
    return {part: family for part in split_source(source) if (family := find_family(part))}


def parameters_of(source: str) -> set[str]:
    """What a `formula` table can set: `NAME` in every part that has it, and `PART.NAME` in one."""
    families = families_of(source).items()
    return {key for part, family in families for name in names_of(family) for key in (name, f"{part}.{name}")}


def formula(part: str, family: type[Formula], table: Table, size: int, masks: bool) -> Formula:
    """One part with the parameters that it has. Its size is the stage's, or the least that a formula allows."""
    own = table | table[part] if isinstance(table.get(part), dict) else table
    given: dict[str, Any] = (
        {"size": max(size, 32), "val_instances": HELD_OUT} | ({"masks": True} if masks else {}) | own
    )
    return family(**{name: value for name, value in given.items() if name in names_of(family)})


def is_formula(recipe: Table) -> bool:
    """Whether a recipe is that of computed images alone, wherever they are stored."""
    if "of" in recipe:
        return is_formula(recipe["of"])
    if recipe.get("family") == "mix":
        return all(map(is_formula, recipe["parts"]))
    return {"categories", "instances"} <= recipe.keys()
