"""`bench pretrain` and `bench finetune`: one stage alone."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from benchmarks.commands import shared
from benchmarks.data.formulas import families_of
from benchmarks.settings import Table, merged
from benchmarks.stage import Stage
from benchmarks.suite import SCALES
from fdsl_gen import FAMILIES, UsageError
from fdsl_gen.console import PATH
from fdsl_gen.sources import split_source
from fdsl_gen.store import manifest

if TYPE_CHECKING:
    from benchmarks.study.run import Conditions
    from benchmarks.training.machine import Machine
    from benchmarks.weights.description import Description

_stage_options = shared.together(
    click.option("--model", help="Any timm model, such as resnet50 or vit_tiny_patch16_224; or small, for 32 px."),
    click.option(
        "--scale", type=click.Choice(SCALES), default="paper", show_default=True, help="Source of the other defaults."
    ),
    click.option("--epochs", type=int, help="Passes over the data."),
    click.option("--steps", type=int, help="Updates, in place of --epochs."),
    click.option("--batch", type=int, help="Images in an update, over all processes."),
    click.option("--lr", type=float, help="Learning rate at its peak."),
    click.option("--size", type=int, help="Side that images are rendered at or resized to."),
    click.option("--crop", type=int, help="Side of the crop.  [default: 7/8 of a given --size]"),
    click.option("--seed", type=int, help="Seed of the weights and the order."),
    shared.training_options,
)


@click.command()
@click.argument("source", default="best")
@click.option("--recipe", type=click.Choice(["deit", "contrastive"]), help="[default: the TileDB paper's protocol]")
@_stage_options
@click.option("--categories", type=int, help="Categories, for a formula.")
@click.option("--instances", type=int, help="Instances of each, for a formula.")
@click.option("--out", type=PATH, default="runs/pretrain", show_default=True, help="Folder for results and weights.")
def pretrain(
    source: str,
    recipe: str | None,
    scale: str,
    out: Path,
    folders: dict[str, Path],
    device: str | None,
    compiles: bool,
    **given: Any,
) -> None:
    """Pre-train on SOURCE: a family, FILE.py:Class, a folder, or several joined by +. With none, on our best."""
    with shared.started(device, compiles) as machine:
        from benchmarks.study.run import Conditions

        formula = {name: value for name in ("categories", "instances") if (value := given.pop(name)) is not None}
        stated = stated_settings(given | {"formula": formula or None})
        more = [f"{recipe}-pretrain"] if recipe else []
        stage = pretraining(source, scale, more, stated)
        _run(
            "pretrain",
            stage,
            stated,
            scale,
            1,
            out,
            machine,
            Conditions(targets=[stage.data], folders=folders, need_test=False),
        )


@click.command()
@click.option(
    "--weights", type=PATH, help="A file or folder of weights, such as pretrain's --out.  [default: train from scratch]"
)
@click.option(
    "--target",
    metavar="NAME|DIR",
    default="cifar10",
    show_default=True,
    help="A folder, digits, places30; or cifar10, cifar100 or voc12, which are downloaded.",
)
@click.option("--recipe", type=click.Choice(["deit"]), help="[default: the TileDB paper's protocol]")
@_stage_options
@click.option("--per-class", type=int, help="Labelled images of each class, or 0 for all.")
@shared.seeds_option
@shared.testing_options
@click.option("--out", type=PATH, default="runs/finetune", show_default=True, help="Folder for results and weights.")
def finetune(
    weights: Path | None,
    target: str,
    recipe: str | None,
    scale: str,
    seeds: int | None,
    out: Path,
    folders: dict[str, Path],
    validate: bool,
    test_share: float | None,
    device: str | None,
    compiles: bool,
    **given: Any,
) -> None:
    """Fine-tune weights on a target, and test them.

    The model, size and crop default to those that made the weights. Where that size was only a formula's default,
    the size is the scale's.
    """
    with shared.started(device, compiles) as machine:
        from benchmarks.study.run import Conditions
        from benchmarks.weights import files
        from benchmarks.weights.description import Description

        stated, origin = stated_settings(given | {"weights": weights and str(weights)}), Description()
        if "seed" in stated and (seeds or 1) > 1:
            raise UsageError("--seed would make all --seeds alike: give one or the other")
        if stated.get("weights", "timm") not in ("", "timm"):
            path = files.located(Path(stated["weights"]))
            if path.resolve() in ((out / name).resolve() for name in (files.NAME, files.TIMM_NAME)):
                raise UsageError(f"the result would replace {path}: choose another --out")
            origin = files.read(path)[1]
        use = ["finetune"]
        if recipe:
            use.append(f"{recipe}-finetune")
        elif shared.is_transformer(stated.get("model", origin.model)):
            use.append("finetune-transformer")
        stage = _built(use, {}, scale)
        stage = dataclasses.replace(stage, **_inherited(origin, stage, stated))
        conditions = Conditions(targets=[target], folders=folders, validate=validate, test_share=test_share)
        _run("finetune", stage, stated, scale, seeds or 1, out, machine, conditions)


def stated_settings(given: dict[str, Any]) -> Table:
    """The settings that a command's options and `--set` give."""
    from benchmarks.study.overrides import parsed

    stated = {name: value for name, value in given.items() if value is not None and name != "sets"}
    if stated.get("steps") and "epochs" in stated:
        raise UsageError("give --epochs or --steps, not both")
    for text in given["sets"]:
        stated = merged(stated, parsed(text))
    if isinstance(stated.get("size"), int):
        stated.setdefault("crop", max(stated["size"] * 7 // 8, 8))
    return stated


def _built(use: list[str], own: Table, scale: str) -> Stage:
    """A stage from built-in ones. Nothing in it counts as stated, as the user has said none of it."""
    stage = shared.suite_of("bench", {"row": [{"use": use} | own]}, scale, 1).rows[0].stages[0]
    return dataclasses.replace(stage, stated=frozenset())


def pretraining(source: str, scale: str, more: list[str], stated: Table, prefix: str = "") -> Stage:
    """The stage that pre-trains on a source, before the `stated` settings. `more` are built-in stages to lay over it.

    A built-in family has a stage of its own, whose name is the family's after `prefix`.
    """
    from benchmarks.data.files import is_dataset

    if shared.is_transformer(str(stated.get("model", ""))) and "deit-pretrain" not in more:
        more = [*more, "pretrain-transformer"]
    if source == "best" or source in FAMILIES:
        return _built([prefix + source if source != "best" else source, *more], {}, scale)
    if families := families_of(source):
        stage = _built([prefix + "formula", *more], {"data": source}, scale)
        own = {part: _built([prefix + part], {}, scale).formula for part in families if part in FAMILIES}
        return dataclasses.replace(stage, formula={part: table for part, table in own.items() if table})
    folder = Path(source).expanduser()
    if len(split_source(source)) > 1 or not (folder.is_dir() and is_dataset(folder)):
        return _built([prefix + "natural", *more], {"data": source}, scale)
    stage, size = _built([prefix + "formula", *more], {"data": source}, scale), manifest.read(folder).shape[0]
    if prefix:  # a comparison gives every source the same view
        return stage
    return dataclasses.replace(stage, size=size, crop=max(min(224, size * 7 // 8), 8))  # stored images aren't resized


def _inherited(origin: "Description", stage: Stage, stated: Table) -> Table:
    """What fine-tuning takes over from its weights."""
    inherited: Table = {"model": origin.model or stage.model}
    if not origin.crop:
        return inherited
    crop = stated.get("crop", origin.crop)
    like = origin if origin.own_size else stage
    return inherited | ({"size": like.size * crop // like.crop, "crop": crop} if isinstance(crop, int) else {})


def _run(
    name: str,
    stage: Stage,
    stated: Table,
    scale: str,
    seeds: int,
    out: Path,
    machine: "Machine",
    conditions: "Conditions",
) -> None:
    """A suite of one row of one stage, whose first seed's weights are then copied to a plain name."""
    from benchmarks.study.overrides import with_settings
    from benchmarks.study.run import run_suite
    from benchmarks.suite import Row, Suite
    from benchmarks.weights import files
    from benchmarks.weights.export import export

    if not conditions.need_test:
        stage = dataclasses.replace(stage, data="target")
    suite = Suite(name=name, scale=scale, seeds=seeds, rows=[Row(name=name, stages=[stage])])
    suite = with_settings(suite, [stated], conditions.targets)
    if study := run_suite(suite, out, machine, dataclasses.replace(conditions, exports=False, complete=True)):
        shared.show(study.stored, out)
        if not (outcome := study.ran[0].runs[0][0]).diverged:
            export(out / outcome.weights, out, also_as=files.NAME)
            click.echo(f"weights: {out / files.NAME}")
        shared.fail_with_rows(study.ran)
