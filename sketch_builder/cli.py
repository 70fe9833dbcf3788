"""The `sketch-build` command."""

import functools
from pathlib import Path

from fdsl_gen import console
from fdsl_gen.options import Option, options_of
from sketch_builder.dataset import Settings, select
from sketch_builder.download import BASE_URL

_HELP = """Turn strokes into a dataset of sharded HDF5. With no options, build SketchTransfer's sketches.

Running the same command again resumes or repairs the dataset.
`fdsl-gen info`, `verify`, `preview` and `export` work on it.
"""
_INPUTS = (
    Option(
        "classes",
        str,
        None,
        "'table1', 'all', names with commas, or a TOML file.  [default: table1, or all of your own classes]",
    ),
    Option("source", Path, None, "QuickDraw's files, or class folders of SVG or stroke files.  [default: download]"),
    Option("base_url", str, BASE_URL, "Address of the folder that holds the .bin files."),
)

command = console.build_command(
    "sketch-build", _HELP, [*_INPUTS, *options_of(Settings)], functools.partial(select, progress=True), "sketches"
)


def main() -> None:
    console.run(command)
