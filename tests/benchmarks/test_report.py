import base64
import csv
import json
import re
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from benchmarks.report import folder, latex, sweeps, write_report
from benchmarks.results import store
from benchmarks.results.paired import against_baseline, verdicts
from benchmarks.results.types import Choice, Entry, Figures, Outcome, Results, StageRecord, Trial
from benchmarks.settings import values_of
from benchmarks.stage import Stage

OUT = Path("out")
TESTED = 200
ODD_NAMES = [
    "$\\frac{ 50% & #1_a^b~",
    "<b>bold</b>",
    "=SUM(A1)",
    "猫 кошка Čech ß",
    "_a\x07b",
    '[*] -- `"|',
    "long/" * 60,
]


def stage(name, seed, shares, steps=0, **more):
    """An outcome that gets about these shares of the test images right."""
    random = np.random.default_rng([seed, len(name)])
    found = [Figures.of(figure, random.random(TESTED) < share) for figure, share in shares.items()]
    return Outcome(
        **{"model": "tiny", "size": 32, "crop": 28, "classes": "", "seed": seed, "steps": steps, "tested": TESTED},
        losses=[(step, {"labels": 9 / step}) for step in range(1, steps + 1, 10)],
        accuracies=[(steps, 50.0)] if steps and "accuracy" in shares else [],
        figures={name: value for one in found for name, value in one.percent.items()},
        hits={name: value for one in found for name, value in one.hits.items()},
        **more,
    )


def row(name, shares=None, *, source="", seeds=2, steps=0, batch=48, chosen=None, confusion=(), **more):
    shares = {"accuracy": 0.5} if shares is None else shares
    runs = [[stage(name, seed, shares, steps, chosen=chosen, confusion=list(confusion))] for seed in range(seeds)]
    stages = [StageRecord(values_of(Stage(batch=batch)), {"train": {"count": 1234}})]
    if source:
        runs = [[stage(name, 0, {}, 70), *run] for run in runs]
        stages.insert(0, StageRecord(values_of(Stage(data=source)), {"train": {"categories": 16, "instances": 2000}}))
    figures = {"accuracy": []} | {figure: [run[-1].figures[figure] for run in runs] for figure in shares}
    usual = {"target": "plants", "status": "done", "labelled": 1234, "tested": TESTED, "identity": f"{name}{batch}"}
    return Entry(name=name, figures=figures, stages=stages, runs=runs, **usual | more)


def report(*rows, suite="study", baseline=""):
    store.update(OUT, Results(suite=suite, scale="cpu", split="test", baseline=baseline, rows=list(rows)))
    return Page(write_report(OUT))


class Page(HTMLParser):
    """The text, tags and addresses of a report, and the lines of its tables."""

    def __init__(self, path):
        super().__init__()
        self.text, self.tags, self.links, self.pictures, self.lines = "", set(), [], [], []
        self.feed(path.read_text(encoding="utf-8"))
        self.lines = [" ".join(line.split()) for line in self.lines]

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name == "href"]
        self.pictures += [value for name, value in attributes if name == "src"]
        self.lines += [""] if tag in ("tr", "p", "h2") else []

    def handle_data(self, data):
        self.text += data
        if self.lines:
            self.lines[-1] += f" {data}"


def words(name):
    """The texts of a figure."""
    tree = ElementTree.parse(OUT / f"report-files/{name}.svg")
    return [node.text for node in tree.iter("{http://www.w3.org/2000/svg}text")]


def spreadsheet():
    with (OUT / "report-files/table.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_a_comparison_leads_with_its_verdicts_and_names_what_each_row_ran():
    chosen = Choice(0.03, 0.005, [Trial(0.03, 0.005, 1.25, 61.0), Trial(0.7, 0.002, None, 10.0)], 1.0)
    shared = {"steps": 1500, "chosen": chosen, "test_share": 0.2, "notes": ["20% held out for testing"]}
    page = report(
        row("scratch", {"accuracy": 0.4, "probe": 0.5}, **shared),
        row("mine.py:Rings", {"accuracy": 0.8, "probe": 0.5}, source="mine.py:Rings", **shared),
        baseline="scratch",
    )
    results = store.read(OUT)
    assert len(verdicts(results)) == 2
    assert all(page.text.index(sentence) < page.text.index("Results") for sentence in verdicts(results))
    assert {"mine.py:Rings", "linear probe", "fine-tuned"} <= set(words("differences-plants"))
    assert {
        "mine.py:Rings mine.py:Rings 16 categories of 2,000 images tiny 28 px 70 256 sgd 0.01, 0.0001 1 "
        "200 of plants 20% held out for testing",
        "plants 1,234 images tiny 28 px 1,500 48 sgd 0.03, 0.005 best of 2 trials 2",
        "sgd 0.03 0.005 1.250 61.0 chosen",
    } <= set(page.lines)
    assert "0.7 0.002 diverged 10.0" in " ".join(page.lines) and "published" not in page.text

    base, mine = spreadsheet()
    seeds, difference = results.rows[1].accuracy, against_baseline(results, results.rows[1], "accuracy")
    columns = ("mean", "deviation", "minus scratch", "minus scratch low", "minus scratch high")
    expected = [np.mean(seeds), np.std(seeds, ddof=1), *difference]
    assert [float(mine[f"accuracy {column}"]) for column in columns] == pytest.approx(expected, abs=1e-4)
    assert (mine["steps"], mine["stage 1 steps"], mine["lr"], mine["test share"]) == ("1500", "70", "0.03", "0.2")
    assert base["accuracy minus scratch"] == ""

    written = {str(path.relative_to(OUT)) for path in OUT.glob("report-files/[!.]*")}
    assert set(page.links) == written and not page.tags & {"script", "link", "iframe"}
    assert {base64.b64decode(address.removeprefix("data:image/svg+xml;base64,")) for address in page.pictures} == {
        path.read_bytes() for path in OUT.glob("*/*.svg")
    }
    for path in OUT.glob("*/*.svg"):
        assert path.with_suffix(".pdf").read_bytes().startswith(b"%PDF") and b"<image" not in path.read_bytes()


def test_an_earlier_row_is_marked_in_every_table_and_is_in_no_figure():
    rows = [row("scratch", steps=20), row("kept", steps=20), row("dropped", steps=20, sweep=("old", "size", 3))]
    store.update(OUT, Results(suite="study", scale="cpu", split="test", rows=rows))
    store.update(
        OUT, Results(suite="study", scale="cpu", split="test", baseline="scratch"), {"scratch": {}, "kept": {}}
    )
    page = Page(write_report(OUT))
    assert sum(line.startswith("dropped earlier") for line in page.lines) == 2
    assert [line["earlier"] for line in spreadsheet()] == ["", "", "no longer in the suite"]
    assert r"\textit{dropped (earlier)}" in (OUT / "report-files/table.tex").read_text()
    figures = {path.stem: words(path.stem) for path in OUT.glob("*/*.svg")}
    assert figures.keys() == {"differences-plants", "curves-training"}
    assert all("kept" in texts and "dropped" not in texts for texts in figures.values())


def test_a_paper_is_cited_only_for_the_rows_that_have_its_figure():
    page = report(row("cited", published={"Table 2": 87.6}, differences=["scale cpu"]), row("own"))
    assert [line.split()[0] for line in page.lines if "87.6" in line] == ["cited"]
    assert "Table 2" in page.text and "differs from the published ones: scale cpu" in page.text
    assert [line["published (Table 2)"] for line in spreadsheet()] == ["87.6", ""]


@pytest.mark.parametrize(
    ("values", "ticks", "scale"),
    [
        ([1000, 16, 128], ["16", "128", "1000"], "x (log scale)"),
        ([0.5, -1, 0], ["-1", "0", "0.5"], "x"),
        ([0, 1e-4, 0.1], ["0", "0.0001", "0.1"], "x (not to scale)"),
        ([7], ["7"], "x"),
        ([True, False], ["true", "false"], "x"),
        (["b", 2, "$a$"], ["b", "2", "$a$"], "x"),
        ([[1, 2], {"a": 1}], ["[1, 2]", '{"a": 1}'], "x"),
    ],
)
def test_a_sweep_puts_each_rows_mean_at_its_value(values, ticks, scale):
    rows = [row("n" * number, sweep=("mine", "x", value)) for number, value in enumerate(values, 1)]
    (plot,) = sweeps.plots(rows)
    (axes,) = plot.figure.axes
    labels = dict(zip(axes.get_xticks(), (text.get_text() for text in axes.get_xticklabels()), strict=True))
    assert (list(labels.values()), axes.get_xlabel()) == (ticks, scale) and list(labels) == sorted(labels)
    assert {labels[x]: y for x, y in axes.lines[0].get_xydata()} == {
        value if isinstance(value, str) else json.dumps(value): np.mean(one.accuracy)
        for value, one in zip(values, rows, strict=True)
    }


def test_rows_with_no_accuracy_no_steps_or_no_run_are_reported():
    diverged = row("diverged", {}, source="perlin", status="failed", reason="diverged at step 3")
    diverged.runs = [run[:1] for run in diverged.runs]
    diverged.runs[0][0].losses = [(1, {"labels": float("nan")})]
    page = report(
        *(row(f"probed-{size}", {"probe": 0.6}, source="tiledb", sweep=("probed", "size", size)) for size in (8, 16)),
        row("contrastive", {}, steps=30),
        diverged,
        Entry(name="absent", target="plants", status="missing", reason="imagenet"),
    )
    assert "linear probe, %" in words("sweep-size-probe-plants")
    assert "contrastive" in words("curves-last-stage") and "accuracy, %" not in words("curves-last-stage")
    assert {"plants 1,234 images tiny 28 px no training 2", "absent data missing"} <= set(page.lines)
    assert [line["status"] for line in spreadsheet()] == ["done", "done", "done", "failed", "missing"]


@pytest.mark.filterwarnings("error")
def test_odd_names_stay_text_in_the_page_figures_and_spreadsheet():
    page = report(row("scratch"), *(row(name, target="../<i>\udcff") for name in ODD_NAMES), baseline="scratch")
    assert all(name in page.text for name in ODD_NAMES) and "i" not in page.tags and "bold" not in page.lines
    assert [line["row"] for line in spreadsheet()[1:]] == [re.sub("^=", "'=", name) for name in ODD_NAMES]
    assert {*ODD_NAMES[:4], "_a b"} <= set(words("differences-i"))


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_latex_compiles_a_table_of_any_names():
    names = [*ODD_NAMES, "".join(map(chr, range(1, 0x250))), r"\input{absent}"]
    results = Results(suite="", scale="", split="test", baseline='[*] -- `"|', rows=[row(name) for name in names[:-2]])
    results.rows += [row(name[start : start + 60]) for name in names[-2:] for start in range(0, len(name), 60)]
    Path("table.tex").write_text(latex.tabular(results), encoding="utf-8")
    Path("paper.tex").write_text(r"\documentclass{article}\begin{document}\input{table}\end{document}")
    done = subprocess.run(["pdflatex", "-halt-on-error", "paper"], stdin=subprocess.DEVNULL, capture_output=True)
    assert done.returncode == 0, done.stdout[-1000:]


def test_latex_escapes_as_its_manual_says():
    assert latex.escaped("a_b & 5% ü\n$") == r"a\_b \& 5\% \"{u} \$"


@pytest.mark.parametrize("count", [3, 45])
def test_an_evaluation_shows_each_class_and_the_matrix(count):
    names = ["=cat", *(f"class {number}" for number in range(1, count))]
    counts = np.diag(np.full(count, 4))
    counts[0, :3] = 1, 0, 3
    entry = row("weights", seeds=1, classes=names, confusion=counts.tolist())
    entry.tested, entry.figures = int(counts.sum()), {"accuracy": [100 * int(counts.trace()) / int(counts.sum())]}
    page = report(entry, suite="evaluate")
    assert {"=cat 4 25.0 class 2", "class 1 4 100.0"} <= set(page.lines)
    assert {"=cat", "25.0"} <= set(words("classes-weights-on-plants"))
    assert ("75" if count == 3 else "% of the true class") in words("confusion-weights-on-plants")


def test_only_files_that_are_as_the_report_wrote_them_are_replaced_or_removed():
    (OUT / "report-files").mkdir(parents=True)
    own = {"report.html": "my page", "report-files/table.csv": "my table", "report-files/notes.svg": "my drawing"}
    for name, text in own.items():
        (OUT / name).write_text(text)
    report(row("a", steps=20))
    for name in ("table.tex", "curves-training.svg"):
        (OUT / "report-files" / name).write_text(f"my edit of {name}")
    report(row("a", batch=8))
    before = {path: path.read_bytes() for path in OUT.rglob("*.*")}
    assert {text.encode() for text in [*own.values(), "my edit of table.tex", "my edit of curves-training.svg"]} < set(
        before.values()
    )
    assert {path.name for path in before} == {
        *("results.json", "report.html", "report-1.html", ".checksums", "notes.svg", "curves-training.svg"),
        *("table.csv", "table-1.csv", "table.tex", "table-1.tex"),
    }
    write_report(OUT)
    assert {path: path.read_bytes() for path in OUT.rglob("*.*") if path.name != ".checksums"}.items() < before.items()


def test_neighbours_are_shown_only_while_their_rows_are_current():
    entry, about = row("none", group="photos only"), PngImagePlugin.PngInfo()
    about.add_text("Description", " ".join(folder.signatures([entry])))
    OUT.mkdir()
    Image.new("RGB", (4, 4)).save(OUT / "neighbours.png", pnginfo=about)
    assert "neighbours.png" in report(entry).links
    assert "neighbours.png" not in report(row("none", group="photos only", batch=8)).links


def test_the_run_of_version_1_is_reported_whole():
    shutil.copytree(Path(__file__).parents[1] / "data/version-1-run", OUT)
    page = Page(write_report(OUT))
    assert "perlin perlin 4 categories of 1,000 images tiny 28 px 150 32 sgd 0.1, 0.0001 1 599 of digits" in page.lines
    assert {path.stem for path in OUT.glob("*/*.pdf")} == {"curves-stage-1", "curves-last-stage", "filters"}
    assert [(line["accuracy mean"], line["test images"]) for line in spreadsheet()] == [("80.8013", "599")]
