"""report.html: one file with no outside links."""

import base64
import json
from pathlib import Path

import jinja2
import msgspec

from benchmarks.report import figures
from benchmarks.results import store
from benchmarks.results.table import table
from fdsl_gen.store.files import staged

NAME = "report.html"
NEIGHBOURS = "neighbours.png"


def write_report(out: Path) -> Path:
    results = store.read(out)
    ran = [row for row in results.rows if row.runs]
    sections = {
        "Accuracy against dataset size": figures.sweeps(ran),
        "Learning curves": figures.curves(ran),
        "Confusion matrices": figures.confusions(ran),
        "Nearest neighbours": (out / NEIGHBOURS).read_bytes()
        if (out / NEIGHBOURS).exists() and figures.best_of_groups(ran)
        else None,
        "First-layer filters": figures.filters(ran, out),
    }
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)
    page = environment.get_template("page.html").render(
        results=results,
        table=table(results),
        differences=sorted({text for row in ran if row.published for text in row.differences}),
        pictures={title: base64.b64encode(png).decode() for title, png in sections.items() if png},
        pretty=lambda value: json.dumps(msgspec.to_builtins(value), indent=1),
    )
    with staged(out / NAME) as path:
        path.write_text(page, encoding="utf-8")
    return out / NAME
