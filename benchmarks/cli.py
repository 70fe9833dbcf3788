"""The `bench` command."""

import filecmp
import importlib.util
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import msgspec

import fdsl_gen
from benchmarks import results as records
from benchmarks.suite import BUILT_IN, SCALES, Suite, load_suite, make_suite
from fdsl_gen import Error, UsageError, console
from fdsl_gen.console import PATH
from fdsl_gen.store import manifest
from fdsl_gen.store.files import set_aside, staged

FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
WEIGHTS = "weights.safetensors"
_EXTRA = ("torch", "torchvision", "timm", "safetensors", "matplotlib", "sklearn", "jinja2")


@click.group(context_settings=console.SETTINGS)
def commands() -> None:
    """Run the studies of the TileDB and SketchTransfer papers, and compare speed with other tools."""


def _need_extra() -> None:
    if absent := [name for name in _EXTRA if not importlib.util.find_spec(name)]:
        raise Error(f'this needs {absent[0]}: run pip install ".[bench]" in the project\'s folder')


def _folders(context: click.Context, parameter: click.Parameter, pairs: tuple[str, ...]) -> dict[str, Path]:
    if wrong := [pair for pair in pairs if "=" not in pair]:
        raise click.BadParameter(f"{wrong[0]!r} is not of the form NAME=DIR")
    split = (pair.partition("=") for pair in pairs)
    return {name: FOLDER.convert(Path(path).expanduser(), parameter, context) for name, _, path in split}  # type: ignore[misc]


_data_option = click.option(
    "--data",
    "folders",
    metavar="NAME=DIR",
    multiple=True,
    callback=_folders,
    help="Local copy of a dataset, such as imagenet=DIR.",
)
_validate_option = click.option("--validate", is_flag=True, help="Test on a tenth of the training data, for tuning.")


def _study(
    suite: Suite, out: Path, targets: list[str], folders: dict[str, Path], **options: bool
) -> dict[str, Any] | None:
    from benchmarks.study import run_suite

    if results := run_suite(suite, out, targets, folders, **options):
        click.echo(f"{records.as_text(records.table(results))}\nreport: {out / 'report.html'}")
    return results


def _fail_with_rows(results: dict[str, Any] | None) -> None:
    if failed := [row["name"] for row in (results or {}).get("rows", []) if row["status"] == "failed"]:
        raise Error(f"these rows diverged or stalled: {', '.join(failed)}; try a lower rate or more steps")


@commands.command()
@click.argument("suite", default="quick")
@click.option("--scale", type=click.Choice(SCALES), help="Budget.  [default: gpu if there is one, else cpu]")
@click.option("--rows", metavar="A,B", help="Run only these rows.")
@click.option("--seeds", type=click.IntRange(1, 100), help="Runs of each row.  [default: the suite's]")
@click.option(
    "--target", "targets", metavar="NAME|DIR", multiple=True, help="cifar10, cifar100, places30, voc12 or a folder."
)
@click.option("--photos", type=FOLDER, help="Local CIFAR-10, or your own photos in train/<class>/.")
@click.option("--sketches", type=FOLDER, help="A folder that sketch-build wrote, or QuickDraw's files.")
@click.option(
    "--unlabelled-per-class", type=click.IntRange(0), help="Unlabelled sketches of each class.  [default: all]"
)
@_data_option
@_validate_option
@click.option("--out", type=PATH, help="Folder for results and weights.  [default: runs/SUITE-SCALE]")
def run(
    suite: str,
    scale: str | None,
    rows: str | None,
    seeds: int | None,
    targets: tuple[str, ...],
    unlabelled_per_class: int | None,
    folders: dict[str, Path],
    validate: bool,
    out: Path | None,
    **named: Path | None,
) -> None:
    """Run a suite: quick, transfer, sweep, sketchtransfer, or FILE.toml. The same command resumes it."""
    _need_extra()
    if scale is None:
        import torch

        scale = "gpu" if torch.cuda.is_available() else "cpu"
    chosen = load_suite(
        suite, scale, {} if unlabelled_per_class is None else {"unlabelled_per_class": unlabelled_per_class}
    )
    chosen = chosen.only([name.strip() for name in rows.split(",")]) if rows else chosen
    chosen = msgspec.structs.replace(chosen, seeds=seeds or chosen.seeds)
    folders |= {name: folder for name, folder in named.items() if folder}
    out = out or Path("runs", f"{chosen.name}-{scale}" + "-validation" * validate)
    _fail_with_rows(_study(chosen, out, list(targets), folders, validate=validate))


def _stage_options(command: Callable[..., None]) -> Callable[..., None]:
    options = [
        click.option("--model", help="Any timm model, such as resnet50 or vit_tiny_patch16_224; or small, for 32 px."),
        click.option(
            "--scale",
            type=click.Choice(SCALES),
            default="paper",
            show_default=True,
            help="Source of the other defaults.",
        ),
        click.option("--epochs", type=int, help="Passes over the data."),
        click.option("--steps", type=int, help="Updates, in place of --epochs."),
        click.option("--batch", type=int, help="Images in an update, over all processes."),
        click.option("--lr", type=float, help="Learning rate at the start."),
        click.option("--size", type=int, help="Side that images are rendered at or resized to."),
        click.option("--crop", type=int, help="Side of the crop.  [default: 7/8 of a given --size]"),
        click.option("--seed", type=int, help="Seed of the weights and the order."),
        _data_option,
    ]
    for option in reversed(options):
        command = option(command)
    return command


def _one_stage(
    name: str,
    template: str,
    scale: str,
    out: Path,
    target: str,
    folders: dict[str, Path],
    given: dict[str, Any],
    **options: bool,
) -> None:
    """A suite of one row of one stage, whose weights are then copied to a plain name."""
    stage = {key: value for key, value in given.items() if value is not None}
    if "size" in stage:
        stage.setdefault("crop", stage["size"] * 7 // 8)
    if "epochs" in stage:
        stage.setdefault("steps", 0)
    transformer = any(word in stage.get("model", "") for word in ("vit", "deit", "swin"))
    stage["use"] = [template] + [f"{name}-transformer"] * transformer
    table = {"extends": "transfer", "about": "", "seeds": 1, "rows": [{"name": name, "stages": [stage]}]}
    results = _study(make_suite(name, table, scale), out, [target], folders, **options)
    if results and not results["rows"][0]["reason"].startswith("diverged"):
        trained = out / results["rows"][0]["runs"][0][0]["weights"]
        if (out / WEIGHTS).exists() and not filecmp.cmp(trained, out / WEIGHTS, shallow=False):
            set_aside(out / WEIGHTS)
        with staged(out / WEIGHTS) as path:
            shutil.copyfile(trained, path)
        click.echo(f"weights: {out / WEIGHTS}")
    _fail_with_rows(results)


@commands.command()
@click.argument("source")
@_stage_options
@click.option("--categories", type=int, help="Categories, for a formula.")
@click.option("--instances", type=int, help="Instances of each, for a formula.")
@click.option("--out", type=PATH, default="runs/pretrain", show_default=True, help="Folder for results and weights.")
def pretrain(source: str, scale: str, out: Path, folders: dict[str, Path], **given: Any) -> None:
    """Pre-train on SOURCE: a formula's name (no disk), a folder of shards such as ./tiledb, or an image folder."""
    _need_extra()
    formula = {name: value for name in ("categories", "instances") if (value := given.pop(name)) is not None}
    template = source if source in fdsl_gen.FAMILIES else "natural"
    if formula and template == "natural":
        raise UsageError(f"--categories and --instances are for a formula, and {source} is none")
    if template == "natural" and (Path(source) / manifest.NAME).is_file():  # stored images aren't resized
        template, given["size"] = "pretrain", given["size"] or manifest.read(Path(source)).shape[0]
        given["crop"] = given["crop"] or min(224, given["size"] * 7 // 8)
    _one_stage(
        "pretrain", template, scale, out, source, folders, given | {"data": source, "formula": formula}, need_test=False
    )


@commands.command()
@click.option(
    "--weights", type=PATH, help="A .safetensors or .pth file, or pretrain's --out.  [default: train from scratch]"
)
@click.option(
    "--target",
    metavar="NAME|DIR",
    default="cifar10",
    show_default=True,
    help="A folder, digits, places30; or cifar10, cifar100 or voc12, which are downloaded.",
)
@_stage_options
@click.option("--per-class", type=int, help="Labelled images of each class, or 0 for all.")
@_validate_option
@click.option("--out", type=PATH, default="runs/finetune", show_default=True, help="Folder for results and weights.")
def finetune(
    weights: Path | None, target: str, scale: str, out: Path, folders: dict[str, Path], validate: bool, **given: Any
) -> None:
    """Fine-tune weights on a target, and test them. The model and sizes default to those that made the weights."""
    _need_extra()
    if weights:
        from benchmarks.training.weights import read

        weights = weights / WEIGHTS if weights.is_dir() else weights
        if weights.resolve() == (out / WEIGHTS).resolve():
            raise UsageError(f"the result would replace {weights}: choose another --out")
        notes = read(weights)[1]
        given["model"] = given["model"] or notes.get("model")
        if notes and not (given["size"] or given["crop"]):
            given["size"], given["crop"] = min(notes["size"], notes["crop"] * 8 // 7), notes["crop"]
    _one_stage(
        "finetune",
        "finetune",
        scale,
        out,
        target,
        folders,
        given | {"weights": weights and str(weights)},
        validate=validate,
    )


@commands.command("list")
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
            click.echo(f"  {row.name:28}{row.about}")


@commands.command()
@click.argument("folder", type=PATH)
def report(folder: Path) -> None:
    """Print a run's table, and write its report.html again."""
    _need_extra()
    from benchmarks.report import write_report

    click.echo(f"{records.as_text(records.table(records.read(folder)))}\nreport: {write_report(folder)}")


@commands.command()
@click.argument("groups", nargs=-1)
@click.option("--brief", is_flag=True, help="Use small inputs: this checks that the rows run, and measures little.")
@click.option("--sketches", type=FOLDER, help="QuickDraw .bin files to take drawings from.  [default: scribbles]")
@click.option("--scratch", type=FOLDER, help="Where to write, up to 5 GB at a time.  [default: the temporary folder]")
def speed(groups: tuple[str, ...], brief: bool, sketches: Path | None, scratch: Path | None) -> None:
    """Time our paths beside their peers. docs/performance.md lists the GROUPS; all run by default."""
    from benchmarks.speed import measure

    for line in measure(list(groups), brief, sketches, scratch):
        click.echo(line)


def main() -> None:
    console.run(commands)
