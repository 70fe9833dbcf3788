"""`bench run` and `bench list`."""

import dataclasses
from pathlib import Path
from typing import Any

import click

from benchmarks.commands import shared
from benchmarks.commands.shared import FOLDER
from benchmarks.suite import BUILT_IN, SCALES, load_suite
from fdsl_gen.console import PATH


@click.command()
@click.argument("suite", default="quick")
@shared.scale_option
@click.option("--rows", metavar="A,B", help="Run only these rows.")
@shared.seeds_option
@click.option(
    "--target", "targets", metavar="NAME|DIR", multiple=True, help="cifar10, cifar100, places30, voc12 or a folder."
)
@click.option("--photos", type=FOLDER, help="Local CIFAR-10, or your own photos in a folder for each class.")
@click.option("--sketches", type=FOLDER, help="A folder that sketch-build wrote, or of stroke files or images.")
@click.option(
    "--unlabelled-per-class", type=click.IntRange(0), help="Unlabelled sketches of each class.  [default: all]"
)
@click.option("--labelled-per-class", type=click.IntRange(0), help="Sketches of each class that keep their label.")
@shared.testing_options
@shared.training_options
@click.option("--out", type=PATH, help="Folder for results and weights.  [default: runs/SUITE-SCALE]")
def run(
    suite: str,
    scale: str | None,
    rows: str | None,
    seeds: int | None,
    targets: tuple[str, ...],
    validate: bool,
    test_share: float | None,
    sets: tuple[str, ...],
    folders: dict[str, Path],
    device: str | None,
    compiles: bool,
    out: Path | None,
    **named: Any,
) -> None:
    """Run a suite: one that `bench list` shows, or FILE.toml. The same command resumes it."""
    with shared.started(device, compiles) as machine:
        from benchmarks.study.overrides import parsed, with_settings
        from benchmarks.study.run import Conditions, run_suite

        whole = load_suite(suite, scale or shared.default_scale(machine))
        chosen = whole.only([name.strip() for name in rows.split(",")]) if rows else whole
        limits = {
            name: named[name] for name in ("unlabelled_per_class", "labelled_per_class") if named[name] is not None
        }
        chosen = with_settings(chosen, [limits, *map(parsed, sets)], list(targets))
        conditions = Conditions(
            targets=list(targets),
            folders=folders | {name: named[name] for name in ("photos", "sketches") if named[name]},
            validate=validate,
            test_share=test_share,
            whole=whole,
        )
        out = out or Path("runs", f"{chosen.name}-{chosen.scale}" + ("-validation" if validate else ""))
        if study := run_suite(dataclasses.replace(chosen, seeds=seeds or chosen.seeds), out, machine, conditions):
            shared.show(study.stored, out)
            shared.fail_with_rows(study.ran)


@click.command("list")
@click.argument("suites", nargs=-1)
@click.option(
    "--scale", type=click.Choice(SCALES), default="paper", show_default=True, help="A sweep's rows depend on it."
)
def list_rows(suites: tuple[str, ...], scale: str) -> None:
    """List the suites and their rows."""
    for name in suites or BUILT_IN:
        suite = load_suite(name, scale)
        click.echo(f"{suite.name}: {suite.about}")
        for row in suite.rows:
            click.echo(f"  {row.name:27} {row.about}")
