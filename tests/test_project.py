"""The shape of the code, and the examples in the manual."""

import ast
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.cli import main as bench
from sketch_builder.catalogue import TABLE_1
from tests.support import ROOT, quickdraw_folder

FORBIDDEN = {
    "fdsl_gen": r"(sketch_builder|benchmarks|torch|torchvision|timm)\b",
    "sketch_builder": r"(benchmarks|torch|torchvision|timm)\b",
    "fdsl_gen/raster": r"fdsl_gen(?!\.raster)",
    "fdsl_gen/store": r"fdsl_gen\.(families|formula)",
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
    done = subprocess.run(["bash", "-ec", script], env=os.environ | {"PATH": path}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stdout


def test_the_readmes_examples_run(tmp_path):
    quickdraw_folder(tmp_path / "quickdraw", [name for names in TABLE_1.values() for name in names], 200)
    # Two steps show that the trainer runs; they end at chance, which the command reports with status 1.
    script = re.sub(
        r"--steps [0-9]+(.*)", r"--steps 2\1 || test -f pre/weights.safetensors", examples("README.md", "sh")
    )
    Path("example.py").write_text(examples("README.md", "python"))
    assert "DATASET" in shell(script + "\npython example.py") and Path("drawn-png/train/pet").is_dir()


def test_the_python_manuals_examples_run(tmp_path):
    quickdraw_folder(tmp_path, ["cat", "dog"], 200)
    Path("example.py").write_text(examples("docs/python.md", "python"))
    assert "rings is whole" in shell("python example.py && python example.py && fdsl-gen verify rings")


def test_the_training_manuals_suite_runs(call):
    Path("mine.toml").write_text(examples("docs/training.md", "toml"))
    call(bench, "run", "mine.toml", "--scale", "cpu", "--out", "out")
    rows = json.loads(Path("out/results.json").read_text())["rows"]
    assert [(row["status"], len(row["stages"])) for row in rows] == [("done", 1), ("done", 2)]


def test_links_in_the_manual_lead_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / link).exists(), f"{page.name} links to {link}"
