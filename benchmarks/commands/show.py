"""`bench report`, `bench reference` and `bench speed`."""

from pathlib import Path

import click

from benchmarks.commands import shared
from benchmarks.commands.shared import FOLDER
from fdsl_gen.console import PATH


@click.command()
@click.argument("folder", type=PATH)
def report(folder: Path) -> None:
    """Print a run's table, and write its report again."""
    shared.need_extra()
    from benchmarks.results import store

    shared.show(store.read(folder), folder)


@click.command()
def reference() -> None:
    """Print every setting, term and evaluator, as Markdown."""
    shared.need_extra()
    from benchmarks.reference import page

    click.echo(page(), nl=False)


@click.command()
@click.argument("groups", nargs=-1)
@click.option("--brief", is_flag=True, help="Use small inputs: this checks that the rows run, and measures little.")
@click.option("--sketches", type=FOLDER, help="QuickDraw .bin files to take drawings from.  [default: scribbles]")
@click.option("--scratch", type=FOLDER, help="Where to write, up to 5 GB at a time.  [default: the temporary folder]")
def speed(groups: tuple[str, ...], brief: bool, sketches: Path | None, scratch: Path | None) -> None:
    """Time our paths beside their peers. docs/performance.md lists the GROUPS; all run by default."""
    from benchmarks.speed import measure

    for line in measure(list(groups), brief, sketches, scratch):
        click.echo(line)
