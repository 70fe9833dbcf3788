"""The options and steps that the training commands share."""

import importlib.util
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from benchmarks.settings import Table
from benchmarks.suite import SCALES, Suite, make_suite
from fdsl_gen import Error

if TYPE_CHECKING:
    from benchmarks.results.types import Entry, Results
    from benchmarks.training.machine import Machine

FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
_EXTRA = ("torch", "torchvision", "timm", "safetensors", "matplotlib", "sklearn", "jinja2", "tensorboard")

Decorator = Callable[[Callable[..., None]], Callable[..., None]]


def together(*options: Decorator) -> Decorator:
    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _folders(context: click.Context, parameter: click.Parameter, pairs: tuple[str, ...]) -> dict[str, Any]:
    if wrong := [pair for pair in pairs if "=" not in pair]:
        raise click.BadParameter(f"{wrong[0]!r} is not of the form NAME=DIR")
    split = (pair.partition("=") for pair in pairs)
    return {name: FOLDER.convert(Path(path).expanduser(), parameter, context) for name, _, path in split}


data_option = click.option(
    "--data",
    "folders",
    metavar="NAME=DIR",
    multiple=True,
    callback=_folders,
    help="Local copy of a dataset, such as imagenet=DIR.",
)
device_option = click.option(
    "--device", type=click.Choice(["cpu", "cuda", "mps"]), help="[default: a GPU if there is one]"
)
seeds_option = click.option("--seeds", type=click.IntRange(1, 100), help="Runs of each row.")
scale_option = click.option("--scale", type=click.Choice(SCALES), help="Budget.  [default: gpu with CUDA, else cpu]")
test_share_option = click.option(
    "--test-share",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    help="Share of each class to test on, if the target has no test split.  [default: 0.2]",
)
testing_options = together(
    click.option("--validate", is_flag=True, help="Test on a tenth of the training data, for tuning."),
    test_share_option,
)
training_options = together(
    click.option(
        "--set",
        "sets",
        metavar="KEY=VALUE",
        multiple=True,
        help="Any setting of a stage, as TOML: see `bench reference`.",
    ),
    data_option,
    device_option,
    click.option("--compile/--no-compile", "compiles", default=True, help="Whether long stages on CUDA are compiled."),
)


def need_extra() -> None:
    if absent := [name for name in _EXTRA if not importlib.util.find_spec(name)]:
        raise Error(f'this needs {absent[0]}: run pip install ".[bench]" in the project\'s folder')


@contextmanager
def started(device: str | None, compiles: bool = False) -> Iterator["Machine"]:
    need_extra()
    os.environ.setdefault("PYTORCH_ENABLE_MPS_FALLBACK", "1")  # Apple's GPU lacks a few operations
    from benchmarks.training.fitting import memory_errors_named
    from benchmarks.training.machine import Machine

    machine = Machine.start(device, compiles)
    with memory_errors_named():
        yield machine
    machine.stop()


def default_scale(machine: "Machine") -> str:
    return "gpu" if machine.cuda else "cpu"


def suite_of(name: str, rows: dict[str, list[Table]], scale: str, seeds: int, about: str = "") -> Suite:
    """A suite that a command makes from the built-in stages."""
    listed = [{"name": row, "stages": stages} for row, stages in rows.items()]
    return make_suite(name, {"extends": "recipes", "about": about, "seeds": seeds, "rows": listed}, scale)


def is_transformer(model: str) -> bool:
    return any(word in model for word in ("vit", "deit", "swin"))


def show(results: "Results", out: Path) -> None:
    from benchmarks.report import write_report
    from benchmarks.results.table import summary

    click.echo(summary(results))
    click.echo(f"report: {write_report(out)}")


def fail_with_rows(rows: list["Entry"]) -> None:
    if failed := dict.fromkeys(row.name for row in rows if row.status == "failed"):
        raise Error(f"these rows diverged or stalled: {', '.join(failed)}; try a lower rate or more steps")
