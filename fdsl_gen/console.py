"""What the three commands share: options made from dataclasses, the options of a build, and one-line errors."""

import os
import re
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NoReturn

import click

from fdsl_gen.cores import WORKERS
from fdsl_gen.dataset import Dataset
from fdsl_gen.errors import Error, UsageError
from fdsl_gen.options import Option
from fdsl_gen.progress import say, size_text
from fdsl_gen.store.build import write
from fdsl_gen.store.folder import PREVIEW, current, survey

SETTINGS = {"help_option_names": ["-h", "--help"], "max_content_width": 110}
PATH = click.Path(path_type=Path)


def run(command: click.Command) -> NoReturn:
    """Run a command. Exit with 0 when done, 1 when it failed, and 2 for wrong usage."""
    try:
        sys.exit(command.main(standalone_mode=False) or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        say(error.format_message())
        sys.exit(2)
    except click.ClickException as error:
        message, status = error.format_message(), 2
    except Error as error:
        message, status = str(error), 2 if isinstance(error, UsageError) else 1
    except (click.Abort, KeyboardInterrupt):
        message, status = "interrupted: run the same command again to go on", 1
    except MemoryError:
        message, status = "out of memory: try fewer --workers or a smaller job", 1
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else str(error)
        message = f"{error.filename}: {cause}" if error.filename else cause
        message, status = f"{message}: fix that, then run the same command again", 1
    say(f"error: {message}")
    sys.exit(status)


def click_options(options: Iterable[Option]) -> list[click.Parameter]:
    made: list[click.Parameter] = []
    for spec in options:
        flag = f"{spec.flag}/--no-{spec.flag[2:]}" if spec.kind is bool else spec.flag
        kind = click.Choice(spec.choices) if spec.choices else PATH if spec.kind is Path else spec.kind
        limits = f"  [{spec.limits}]" if spec.high is not None and spec.high < 2**31 else ""
        shown: Any = {"help": spec.help + limits, "show_default": spec.default is not None}
        made.append(click.Option([flag, spec.name], type=kind, default=spec.default, multiple=spec.listed, **shown))
    return made


def build_command(
    name: str, help: str, options: Iterable[Option], make: Callable[..., Dataset], default_out: str
) -> click.Command:
    """A command that passes its options to `make`, and writes the dataset that it gets."""

    def build(out: Path, workers: int | None, overwrite: bool, scheduler: str | None, part: Any, **values: Any) -> None:
        started = time.perf_counter()
        WORKERS.checked(workers)
        survey(out.expanduser(), overwrite)  # before `make`, which may download or search for minutes
        data = make(workers=workers, **values)
        # `write` can't do this itself: a formula defined in Python may have been edited under the same recipe.
        if overwrite and (old := current(out.expanduser())) and not old.complete and old.recipe == data.recipe:
            overwrite = False  # this is the same command again, after it was cut short: resume
        manifest = write(data, out, workers=workers, overwrite=overwrite, part=part, scheduler=scheduler, progress=True)
        seconds = time.perf_counter() - started
        if not manifest.complete:
            click.echo(f"{out}: this part is done after {seconds:.1f} s; the last part to end completes the dataset")
            return
        counts = " and ".join(f"{sum(s.count for s in shards):,} {split}" for split, shards in manifest.splits.items())
        size = size_text(sum(entry.bytes for entry in manifest.shards))
        classes = f"{len(manifest.classes):,} class" + "es" * (len(manifest.classes) != 1)
        click.echo(f"{out}: {counts} images of {classes}, {size}, in {seconds:.1f} s")
        click.echo(f"contact sheet: {out / PREVIEW}")

    parameters = [
        *click_options(options),
        click.Option(["--out"], type=PATH, default=default_out, show_default=True, help="Folder to write."),
        click.Option(["--overwrite"], is_flag=True, help="Start afresh, removing only files that this tool wrote."),
        *click_options([WORKERS]),
        click.Option(["--scheduler"], metavar="ADDRESS", help="Do the work on this Dask scheduler's workers."),
        click.Option(["--part"], metavar="I/N", callback=_part, help="Write only share I of N, counted from 0."),
    ]
    names = [str(parameter.name) for parameter in parameters] + ["help"]
    if taken := next((name for name in names if names.count(name) > 1), None):
        raise UsageError(f"the formula's parameter {taken} has the name of one of this command's options: rename it")
    return click.Command(name, context_settings=SETTINGS, callback=build, params=parameters, help=help)


def _part(context: click.Context, parameter: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"([0-9]+)/([0-9]+)", text)):
        raise click.BadParameter(f"{text!r} is not of the form I/N, such as 0/8")
    return int(match[1]), int(match[2])
