"""The `bench` command."""

import click

from benchmarks.commands import compare, show, single, suites, use
from fdsl_gen import console


@click.group(context_settings=console.SETTINGS)
def commands() -> None:
    """Pre-train, compare, fine-tune and predict; run both papers' studies; and time our paths beside other tools."""


for _command in (
    *(single.pretrain, compare.compare, single.finetune, use.evaluate, use.predict),
    *(suites.run, suites.list_rows, show.report, show.reference, show.speed),
):
    commands.add_command(_command)


def main() -> None:
    console.run(commands)
