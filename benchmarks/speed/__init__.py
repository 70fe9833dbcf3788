"""`bench speed`: each of our paths beside its peer, in one run."""

import importlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from fdsl_gen import Error, UsageError
from fdsl_gen.progress import say

_WITHOUT_TORCH = {  # the module and the function of each group, imported when asked for
    "tiledb": "formulas.tiledb",
    "families": "formulas.families",
    "wide": "formulas.wide",
    "objects": "objects.rows",
    "sketches": "sketches.rendering",
    "avx2": "avx2.rows",
    "reading": "sketches.reading",
    "svg": "svg.rows",
    "build": "commands.tiledb",
    "commands": "commands.families",
    "sketch-build": "sketches.command",
    "scaling": "commands.scaling",
    "store": "store.rows",
}
GROUPS = _WITHOUT_TORCH | {
    "loading": "loading.rows",
    "own": "own.rows",
    "folders": "folders.rows",
    "training": "training.rows",
    "augmentation": "training.augmentation",
    "use": "use.rows",
}


def measure(groups: list[str], brief: bool, sketches: Path | None, scratch: Path | None) -> Iterator[str]:
    """The lines of a Markdown table, each as soon as it is measured."""
    from benchmarks.speed.timing import Bench

    if unknown := set(groups) - set(GROUPS):
        raise UsageError(f"there is no group {min(unknown)!r}: the groups are {', '.join(GROUPS)}")
    yield "| path | ours | peer | theirs | ratio | goal |\n|---|---|---|---|---|---|"
    for group in groups or GROUPS:
        module, function = GROUPS[group].split(".")
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            try:
                rows = getattr(importlib.import_module(f"benchmarks.speed.{module}"), function)
                yield from map(str, rows(Bench(Path(folder), brief, sketches)))
            except ModuleNotFoundError as error:
                extra = "peers" if group in _WITHOUT_TORCH else "bench,peers"
                message = f'{group} needs {error.name}: run pip install ".[{extra}]" in the project\'s folder'
                if groups:
                    raise Error(message) from None
                say(f"left out: {message}")
