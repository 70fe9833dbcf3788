"""`bench compare`: does pre-training on a source help on a target?"""

import dataclasses
from pathlib import Path

import click

from benchmarks.commands import shared
from benchmarks.commands.single import pretraining, stated_settings
from benchmarks.suite import Row, Suite
from fdsl_gen import UsageError
from fdsl_gen.console import PATH

BASELINE = "scratch"
_ABOUT = "Each source is pre-trained at one budget, and compared with random weights by probe and by fine-tuning."
_PROBE_ONLY = {"epochs": 0, "grid": {}, "evaluators": {"accuracy": {"when": "never"}}}


@click.command()
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@click.option(
    "--target", "targets", metavar="NAME|DIR", multiple=True, required=True, help="Your folder, or a public dataset."
)
@click.option("--probe-only", is_flag=True, help="Skip the fine-tuning.")
@click.option("--seeds", type=click.IntRange(1, 100), default=3, show_default=True, help="Runs on the target.")
@shared.scale_option
@shared.testing_options
@shared.training_options
@click.option(
    "--set-finetune",
    "tuning_sets",
    metavar="KEY=VALUE",
    multiple=True,
    help="The same for the target's stage, such as per_class=20.",
)
@click.option("--out", type=PATH, default="runs/compare", show_default=True, help="Folder for results and weights.")
def compare(
    sources: tuple[str, ...],
    targets: tuple[str, ...],
    probe_only: bool,
    seeds: int,
    scale: str | None,
    validate: bool,
    test_share: float | None,
    sets: tuple[str, ...],
    tuning_sets: tuple[str, ...],
    folders: dict[str, Path],
    device: str | None,
    compiles: bool,
    out: Path,
) -> None:
    """Find out whether pre-training on each SOURCE helps on a target.

    A SOURCE is `best`, a family, FILE.py:Class, a folder, or several joined by +. --set changes the pre-training,
    which is kept in your cache folder for later comparisons.
    """
    if BASELINE in sources:
        raise UsageError(f"{BASELINE} is always compared: leave it out, or name a folder as ./{BASELINE}")
    with shared.started(device, compiles) as machine:
        from benchmarks.study.overrides import parsed, with_settings
        from benchmarks.study.run import Conditions, run_suite
        from sketch_builder.download import cache_folder

        scale, stated = scale or shared.default_scale(machine), stated_settings({"sets": sets})
        if "weights" in stated or "data" in stated:
            raise UsageError("--set can't change weights or data here: every source starts from random weights")
        rows = [
            Row(name=name, stages=[pretraining(name, scale, ["budget"], stated, "tuned-")])
            for name in dict.fromkeys(sources)
        ]
        rows = with_settings(Suite(name="compare", scale=scale, rows=rows), [stated], list(targets)).rows

        model = rows[0].stages[0].model
        use = ["finetune", "finetune-transformer"] if shared.is_transformer(model) else ["finetune"]
        suite = shared.suite_of(
            "compare", {BASELINE: [{"use": [*use, "probed"], "model": model}]}, scale, seeds, _ABOUT
        )
        (last,) = with_settings(suite, list(map(parsed, tuning_sets)), list(targets)).rows[0].stages
        if probe_only:
            last = last.stating(_PROBE_ONLY)
        rows = [Row(name=BASELINE, stages=[last]), *(Row(name=row.name, stages=[*row.stages, last]) for row in rows)]
        conditions = Conditions(
            targets=list(targets),
            folders=folders,
            validate=validate,
            test_share=test_share,
            baseline=BASELINE,
            shared=cache_folder() / "pretrained",
            complete=True,
        )
        if study := run_suite(dataclasses.replace(suite, rows=rows), out, machine, conditions):
            shared.show(study.stored, out)
            for folder in dict.fromkeys(name for row in study.ran for name in row.models if "-pretrained" in name):
                click.echo(f"pre-trained weights: {out / folder}")
            shared.fail_with_rows(study.ran)
