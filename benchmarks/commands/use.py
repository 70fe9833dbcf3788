"""`bench evaluate` and `bench predict`: what trained weights are for."""

import sys
from pathlib import Path

import click

from benchmarks.commands import shared
from fdsl_gen import Error
from fdsl_gen.console import PATH

_model_options = shared.together(
    click.option("--weights", type=PATH, required=True, help="A file or folder of weights."),
    click.option("--model", help="Their architecture, if they don't say."),
    click.option("--as-is", is_flag=True, help="Don't redraw images as sketches, even for weights that expect that."),
    shared.device_option,
)


@click.command()
@_model_options
@click.option("--target", metavar="NAME|DIR", required=True, help="A folder or a public dataset.")
@click.option("--probe", is_flag=True, help="Add a linear probe and nearest neighbours, beside random weights'.")
@shared.test_share_option
@shared.data_option
@click.option("--out", type=PATH, default="runs/evaluate", show_default=True, help="Folder for the results.")
def evaluate(
    weights: Path,
    model: str | None,
    as_is: bool,
    device: str | None,
    target: str,
    probe: bool,
    test_share: float | None,
    folders: dict[str, Path],
    out: Path,
) -> None:
    """Test weights on a target: the accuracy, each class's, and the confusion matrix."""
    with shared.started(device) as machine:
        from benchmarks.use import evaluation
        from benchmarks.use.model import load

        done = evaluation.evaluate(load(weights, model, as_is, machine), target, folders, probe, test_share, out)
        if done:
            results, details = done
            click.echo(details, nl=False)
            shared.show(results, out)


@click.command()
@_model_options
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
def predict(weights: Path, model: str | None, as_is: bool, device: str | None, paths: tuple[str, ...]) -> None:
    """Classify images, SVG and stroke files, folders of them, or datasets. It prints CSV: path, class, probability."""
    with shared.started(device) as machine:
        from benchmarks.results.spreadsheet import as_csv
        from benchmarks.use.model import load
        from benchmarks.use.prediction import predict

        rows, failures = predict(load(weights, model, as_is, machine), list(paths))
        if machine.leads:
            sys.stdout.buffer.write(as_csv([("path", "class", "probability"), *rows]).encode(errors="surrogateescape"))
            sys.stdout.flush()
            for failure in failures[:-1]:
                machine.say(f"error: {failure}")
            if failures:
                raise Error(failures[-1])
