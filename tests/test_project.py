"""The shape of the code, and the examples in the manual."""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks import parts, transforms
from benchmarks.cli import main as bench
from tests.benchmarks.conftest import write_images
from tests.support import ROOT, quickdraw_folder

FORBIDDEN = {
    "fdsl_gen": r"(sketch_builder|benchmarks|torch|torchvision|timm)\b",
    "sketch_builder": r"(benchmarks|torch|torchvision|timm)\b",
    "fdsl_gen/raster": r"fdsl_gen(?!\.raster)",
    "fdsl_gen/store": r"fdsl_gen\.(families|formula)",
    **dict.fromkeys(
        (f"benchmarks/{folder}" for folder in ("transforms", "losses", "evaluators", "training", "data", "weights")),
        r"benchmarks\.(speed|study|report|commands)",
    ),
    "benchmarks/study": r"benchmarks\.(speed|commands)",
}


@pytest.mark.parametrize("folder", FORBIDDEN)
def test_imports_run_one_way(folder):
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            names = (
                [alias.name for alias in node.names] if isinstance(node, ast.Import) else [getattr(node, "module", "")]
            )
            assert not any(re.match(FORBIDDEN[folder], name) for name in names), f"{path} imports {names}"


def examples(page, language):
    """The code blocks that follow the comment <!-- tested -->."""
    found = re.findall(rf"<!-- tested -->\n```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert found
    return "\n".join(found)


def shell(script):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    as_a_user = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"} | {"PATH": path}
    done = subprocess.run(["bash", "-ec", script], env=as_a_user, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stdout


def test_the_readmes_example_runs(tmp_path):
    """As it is written, but with a tiny network and few steps."""
    Path("mine.py").write_text(examples("README.md", "python"))
    shutil.copy(write_images(tmp_path / "flowers", ["daisy", "rose"], 20, (40, 50), "jpg") / "rose/0.jpg", "new.jpg")
    shorter = """
    bench() {
        case $1 in
            compare) command bench "$@" --seeds 1 --set model=tiny --set steps=150 --set batch=32 \\
                --set formula.categories=4 --set terms.augment.weight=0 --set-finetune steps=40 ;;
            finetune) command bench "$@" --steps 40 ;;
            *) command bench "$@" ;;
        esac
    }
    """
    printed = shell(shorter + examples("README.md", "sh"))
    assert "Fine-tuned on flowers, mine.py:Rings" in printed and "new.jpg,rose," in printed


def test_a_shard_needs_no_plug_in(built):
    assert "DATASET" in shell("h5dump -H -d /images data/train-00000.h5 && h5dump -d /labels data/train-00000.h5")


def test_the_guides_new_transform_works_as_one_file(call, monkeypatch):
    Path("parts").mkdir()
    Path("parts/noise.py").write_text(examples("docs/extending.md", "python"))
    monkeypatch.setattr(parts, "_REGISTRY", dict(parts.registry(parts.Part)))
    monkeypatch.setattr(transforms, "__path__", [*transforms.__path__, str(Path("parts").absolute())])
    parts._import_parts.cache_clear()
    small = ("--model", "tiny", "--size", 32, "--steps", 2, "--batch", 4, "--out", "out")
    call(bench, "pretrain", "perlin", *small, "--set", "terms.noise.deviation=0.1")
    (row,) = json.loads(Path("out/results.json").read_text())["rows"]
    assert row["stages"][0]["settings"]["terms"]["noise"] == {"weight": 1, "deviation": 0.1}
    assert "Adds Gaussian noise." in call(bench, "reference")[1]


def test_the_reference_is_up_to_date(call):
    assert call(bench, "reference")[1] == (ROOT / "docs/reference.md").read_text(), "run bench reference"


def test_the_python_manuals_examples_run(tmp_path):
    quickdraw_folder(tmp_path, ["cat", "dog"], 200)
    Path("example.py").write_text(examples("docs/python.md", "python"))
    assert "rings is whole" in shell("python example.py && python example.py && fdsl-gen verify rings")


def test_the_manuals_suite_runs(call):
    Path("mine.toml").write_text(examples("docs/suites.md", "toml"))
    call(bench, "run", "mine.toml", "--scale", "cpu", "--out", "out")
    rows = json.loads(Path("out/results.json").read_text())["rows"]
    assert [(row["status"], len(row["stages"])) for row in rows] == [("done", 1), ("done", 2)]


def test_links_in_the_manual_lead_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / link).exists(), f"{page.name} links to {link}"
