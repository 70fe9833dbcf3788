"""report.html, which needs no other file, and the table and figures that it offers in report-files/."""

import base64
import json
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import jinja2
import msgspec

from benchmarks.report import classes, columns, curves, differences, drawing, facts, filters, latex, sweeps
from benchmarks.report.folder import FOLDER, NEIGHBOURS, free_stem, neighbours_among, publish
from benchmarks.report.rows import current
from benchmarks.results import store
from benchmarks.results.paired import CONFIDENCE, verdicts
from benchmarks.results.table import table
from benchmarks.results.types import Results

NAME = "report.html"


class Picture(NamedTuple):
    caption: str
    address: str  # the picture itself, as a data address
    files: list[str]


def write_report(out: Path) -> Path:
    with store.locked(out):
        results = store.read(out)
        rows = current(results.rows)
        files = {
            f"{FOLDER}/table.csv": _encoded(columns.spreadsheet(results)),
            f"{FOLDER}/table.tex": _encoded(latex.tabular(results)),
        }
        confusions = classes.confusions(results)
        with drawing.style(rows):
            plots = {
                "differences": differences.plots(results),
                "sweeps": sweeps.plots(rows),
                "classes": classes.accuracy_plots(confusions),
                "confusions": classes.matrix_plots(confusions),
                "curves": curves.plots(rows),
                "filters": filters.plots(rows, out),
            }
            pictures = {section: _pictures(found, files) for section, found in plots.items()}
        if png := neighbours_among(rows, out):
            vectors = [
                name for name in (f"{FOLDER}/neighbours.svg", f"{FOLDER}/neighbours.pdf") if (out / name).exists()
            ]
            caption = "Test sketches and their nearest neighbours, under several distances."
            pictures["neighbours"] = [Picture(caption, _address("png", png), [*vectors, NEIGHBOURS])]
        files[NAME] = _encoded(_page(results, pictures, confusions))
        linked = {name for section in pictures.values() for picture in section for name in picture.files}
        publish(out, files, keep_only=linked | files.keys())
    return out / NAME


def _pictures(plots: Iterable[drawing.Plot], files: dict[str, bytes]) -> list[Picture]:
    """Draws each plot, and adds its vector files to `files`."""
    pictures = []
    for plot in plots:
        stem = free_stem(plot.name, files)
        drawn = drawing.rendered(plot.figure, "svg", "pdf")
        named = {f"{stem}.{kind}": content for kind, content in drawn.items()}
        files.update(named)
        pictures.append(Picture(plot.caption, _address("svg+xml", drawn["svg"]), list(named)))
    return pictures


def _page(results: Results, pictures: dict[str, list[Picture]], confusions: list[classes.Confusion]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    return environment.get_template("page.html").render(
        results=results,
        verdicts=verdicts(results),
        confidence=f"{CONFIDENCE:.0%}",
        table=table(results),
        zip=zip,
        facts=facts,
        pictures=pictures,
        confusions=confusions,
        folder=FOLDER,
        pretty=lambda value: json.dumps(msgspec.to_builtins(value), indent=1, ensure_ascii=False),
    )


def _address(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _encoded(text: str) -> bytes:
    return text.encode(errors="replace")  # a name may come from a path that isn't UTF-8
