"""The transfer study, on tiny files in each dataset's official layout."""

import json
import os
import subprocess
import sys
from pathlib import Path

import msgspec
import numpy as np
import pytest
import safetensors.torch
import timm
import torch
import torchvision
from benchmarks.terms import settle
from benchmarks.training.views import view

import fdsl_gen
from benchmarks import cli
from benchmarks.results import update
from benchmarks.study import run_suite
from benchmarks.suite import BUILT_IN, SCALES, Stage, load_suite
from benchmarks.training import weights
from benchmarks.training.loop import rate
from tests.benchmarks.conftest import TINY, write_images
from tests.benchmarks.fakes import fake_cifar, fake_places, fake_voc
from tests.support import flip_byte, run, start, wait_for

SUITE = """
seeds = 1
[stages.small]
model = "tiny"
size = 32
crop = 28
batch = 8
steps = 40
lr = 0.05
average = 0.9
evaluations = 2
[[rows]]
name = "<b>$\\\\oops$"
stages = ["small"]
"""


def results(out="out"):
    return {row["name"]: row for row in json.loads(Path(out, "results.json").read_text())["rows"]}


def suite_file(text=SUITE):
    Path("mine.toml").write_text(text)
    return "mine.toml"


def test_every_row_runs_end_to_end(tmp_path, target, monkeypatch):
    for split in ("train", "val"):
        write_images(tmp_path / "imagenet" / split, [f"n{i:08}" for i in range(101)], 1, (40, 50), "JPEG")
    folders = {"imagenet": tmp_path / "imagenet", "places365": fake_places(tmp_path / "places")}
    suite = load_suite("transfer", "cpu", TINY | {"formula": {"categories": 3, "instances": 8}})
    for row in suite.rows:
        row.stages[0].terms.get("clusters", {}).update(k=3)
    create = timm.create_model  # timm's hub is never asked
    monkeypatch.setattr(timm, "create_model", lambda name, pretrained, **options: create(name, False, **options))
    suite.rows[-1] = load_suite("transfer", "cpu", TINY | {"model": "test_resnet"}).rows[-1]
    found = run_suite(msgspec.structs.replace(suite, seeds=2), tmp_path / "out", [str(target)], folders)
    assert len(found["rows"]) == 12 and all(len(row["accuracy"]) == 2 for row in found["rows"])
    counts = {
        name: results()[name]["stages"][0]["data"]["train"]["count"]
        for name in ("places30", "places365", "imagenet100")
    }
    assert counts == {"places30": 30, "places365": 31, "imagenet100": 100}
    assert len({run[0]["weights"] for run in results()["tiledb"]["runs"]}) == 1


def test_every_target_runs_end_to_end(tmp_path, monkeypatch):
    folders = {"voc12": fake_voc(tmp_path / "voc"), "places365": fake_places(tmp_path / "places")}
    for name, kind in (("cifar10", torchvision.datasets.CIFAR10), ("cifar100", torchvision.datasets.CIFAR100)):
        folders[name] = fake_cifar(tmp_path / name, kind, monkeypatch)
    targets = ["cifar10", "cifar100", "places30", "voc12"]
    rows = run_suite(load_suite("transfer", "cpu", TINY).only(["scratch"]), tmp_path / "out", targets, folders)["rows"]
    assert [(row["runs"][0][0]["tested"], row["published"]["Table 2"]) for row in rows] == [
        (8, 87.6),
        (8, 62.7),
        (30, 70.7),
        (4, 58.9),
    ]


def test_missing_data_is_listed_before_training_and_never_replaced(bench, target):
    text = SUITE + '[[rows]]\nname = "big"\nstages = [{use = "small", data = "imagenet100"}, "small"]'
    status, out, err = bench("run", suite_file(text), "--target", target, "--out", "out")
    assert status == 0 and err.index("big: missing imagenet100: pass --data imagenet=DIR") < err.index("seed 0")
    assert results()["big"]["status"] == "missing" and "data missing" in out
    assert bench("run", "mine.toml", "--rows", "big", "--target", target)[0] == 1


def test_rows_are_reused_only_when_settings_and_data_match(bench, target):
    def trains(text=SUITE):
        status, _, err = bench("run", suite_file(text), "--target", target, "--out", "out")
        assert status == 0
        return "waiting for data" in err

    assert [trains(), trains(), trains(SUITE.replace("0.05", "0.04"))] == [True, False, True]
    (row,) = results().values()
    assert row["accuracy"] == [100] and row["runs"][0][0]["tested"] == 21
    flip_byte(Path("out", row["runs"][0][0]["weights"]), -9)
    assert trains(SUITE.replace("0.05", "0.04"))
    (target / "train/a/0.png").unlink()
    assert trains()
    page = Path("out/report.html").read_text()
    assert (
        "&lt;b&gt;" in page and "<b>" not in page and "http" not in page.replace("data:image", "").split("base64,")[0]
    )
    assert page.count("data:image/png") == 2 and bench("report", "out")[0] == 0


@pytest.mark.parametrize(("lr", "reason"), [("1e30", "diverged"), ("1e-9", "stalled")])
def test_a_diverged_or_stalled_row_is_marked_failed(bench, target, lr, reason):
    status, out, _ = bench("run", suite_file(SUITE.replace("0.05", lr)), "--target", target, "--out", "out")
    assert status == 1 and f"FAILED, {reason}" in out and [row["status"] for row in results().values()] == ["failed"]


def test_a_killed_run_resumes_to_the_same_weights(tmp_path, target):
    terms = "terms = { labels = {}, source_mixup = {}, clusters.k = 3 }\nflip = true\nsteps = 60"
    arguments = ("run", suite_file(SUITE.replace("steps = 40", terms)), "--target", target, "--out")
    training = start("benchmarks", *arguments, "out", env=os.environ | {"BENCH_CHECKPOINT_SECONDS": "0.03"})
    wait_for(lambda: list(tmp_path.glob("out/stages/*.checkpoint")))
    training.kill()
    training.communicate()
    assert 0 < weights.read_checkpoint(next(tmp_path.glob("out/stages/*.checkpoint")))["log"]["steps"] < 60
    found = []
    for out in ("out", "whole"):
        run("benchmarks", *arguments, out)
        state, notes = weights.read(*tmp_path.glob(f"{out}/stages/*"))
        found.append((weights.checksum(state), notes["losses"]))
    assert found[0] == found[1]


def test_two_processes_count_each_test_image_once(target):
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
    ]
    arguments = ["-m", "benchmarks", "run", suite_file(), "--target", target, "--out", "out"]
    done = subprocess.run(
        launch + arguments, capture_output=True, text=True, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    )
    assert done.returncode == 0 and done.stdout.count("report:") == 1, done.stderr
    (row,) = results().values()
    assert (
        row["runs"][0][0]["confusion"] == (7 * np.eye(3)).tolist() and row["runs"][0][0]["hardware"]["processes"] == 2
    )


@pytest.mark.parametrize(
    ("model", "source"), [("resnet50", "tiledb"), ("vit_tiny_patch16_224", "./shards"), ("resnet18", "target")]
)
def test_weights_load_into_plain_timm_and_torchvision_then_fine_tune(bench, target, model, source):
    fdsl_gen.write(fdsl_gen.PerlinNoiseDB(categories=3, instances=4, size=40), "shards")
    formula = ("--categories", 3, "--instances", 4) * (source == "tiledb")
    small = ("--steps", 1, "--batch", 4, "--lr", 1e-4)
    assert (
        "weights: pre"
        in bench("pretrain", source, "--model", model, "--size", 40, "--crop", 32, *formula, *small, "--out", "pre")[1]
    )
    state = safetensors.torch.load_file("pre/weights.safetensors")
    timm.create_model(model, num_classes=3, **({"img_size": 32} if "vit" in model else {})).load_state_dict(state)
    if "resnet" in model:
        torchvision.models.get_model(model, num_classes=3).load_state_dict(state)
    bench("finetune", "--weights", "pre/weights.safetensors", "--target", target, *small, "--out", "out")
    tuned = safetensors.torch.load_file("out/weights.safetensors")
    first = next(name for name in state if state[name].dim() == 4)
    assert torch.allclose(tuned[first], state[first], atol=0.01) and not torch.equal(tuned[first], state[first])


class Trap:
    def __reduce__(self):
        return os.mkdir, ("sprung",)


def test_published_pth_files_load_and_others_are_errors(bench, target):
    state = {f"module.{name}": value for name, value in torchvision.models.resnet18().state_dict().items()}
    torch.save(state, "good.pth", _use_new_zipfile_serialization=False)
    torch.save({"weight": Trap()}, "trap.pth")

    def finetune(file, model="resnet18"):
        return bench(
            "finetune",
            "--weights",
            file,
            "--model",
            model,
            "--target",
            target,
            "--size",
            40,
            "--steps",
            1,
            "--lr",
            1e-9,
        )

    assert "weights: runs" in finetune("good.pth")[1]
    assert torch.allclose(
        safetensors.torch.load_file("runs/finetune/weights.safetensors")["conv1.weight"], state["module.conv1.weight"]
    )
    for arguments, cause in (
        (["good.pth", "resnet34"], "keys differ"),
        (["none.pth"], "doesn't exist"),
        (["trap.pth"], "plain tensors"),
    ):
        assert cause in finetune(*arguments)[2]
    assert not Path("sprung").exists()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("lr =", "rate =", "no setting named 'rate'"),
        ('"tiny"', '"resnet5"', "nearest are resnet50"),
        ('["small"]', '["smal"]', "the nearest are small"),
        ("lr = 0.05", 'data = "tiledb"\nformula.categorys = 4', "the nearest are categories"),
        ("crop = 28", "crop = 64", "at most size"),
        ("lr = 0.05", "terms.vat = {}", "no term 'vat'"),
        ("lr = 0.05", "terms.domain = {}", "needs `unlabelled`"),
        ("lr = 0.05", "lr = ", "not UTF-8 TOML"),
    ],
)
def test_a_wrong_suite_is_one_line(bench, target, old, new, cause):
    status, _, err = bench("run", suite_file(SUITE.replace(old, new)), "--target", target)
    assert status == 2 and cause in err and err.count("\n") == 1


def test_without_the_extra_it_says_how_to_install(bench, monkeypatch):
    monkeypatch.setattr(cli.importlib.util, "find_spec", lambda name: None)
    assert 'pip install ".[bench]"' in bench("run")[2] and "edge-match" in bench("list")[1]


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("name", BUILT_IN)
def test_built_in_suites_are_sound(name, scale):
    for stage in (stage for row in load_suite(name, scale).rows for stage in row.stages):
        assert settle(stage.terms, True)
        assert stage.data not in fdsl_gen.FAMILIES or len(
            fdsl_gen.FAMILIES[stage.data](size=stage.size, **stage.formula)
        )


def test_the_paper_scale_is_the_papers_protocol():
    pre, fine = load_suite("transfer", "paper").only(["tiledb"]).rows[0].stages
    for stage, lr in ((pre, 0.1), (fine, 0.01)):
        assert (stage.model, stage.batch, stage.epochs, stage.steps, stage.size, stage.crop, stage.flip) == (
            "resnet50",
            256,
            90,
            0,
            256,
            224,
            False,
        )
        assert [rate(stage, step, 90) for step in (0, 29, 30, 59, 60)] == pytest.approx(
            [lr, lr, lr / 10, lr / 10, lr / 100]
        )
    assert len(load_suite("sweep", "paper").rows) == 1 + 2 * (9 + 7)


def test_quick_and_sweep_run(tmp_path, target):
    quick = run_suite(
        load_suite("quick", "cpu", TINY | {"formula": {"categories": 2, "instances": 8}}), tmp_path / "quick", [], {}
    )
    assert [row["runs"][0][-1]["tested"] for row in quick["rows"]] == [599, 599] and list(
        tmp_path.glob("quick/data/*/train-00000.h5")
    )
    sweep = load_suite("sweep", "cpu", TINY).only(["tiledb-16-categories", "fractal-16-categories"])
    run_suite(sweep, tmp_path / "out", [str(target)], {})
    assert "Accuracy against dataset size" in Path("out/report.html").read_text()


def test_random_crops_are_windows_of_the_image_and_the_test_crop_is_central():
    images = torch.arange(144, dtype=torch.uint8).view(1, 12, 12, 1).expand(400, -1, -1, -1)
    stage = Stage(size=12, crop=8, flip=True)
    windows = [images[0, y : y + 8, x : x + 8, 0] for y in range(5) for x in range(5)]
    seen = {tuple(crop.flatten().tolist()) for crop in (view(images, stage, True)[:, 2] * 255).round()}
    assert len(seen) > 45 and seen <= {
        tuple(w.flatten().tolist()) for window in windows for w in (window, window.flip(1))
    }
    assert torch.equal((view(images, stage, False)[0, 0] * 255).round().byte(), windows[12])


def test_another_studys_results_never_replace_an_earlier_file(tmp_path):
    (tmp_path / "results-2.json").write_text("kept")
    for suite in "abc":
        update(tmp_path, {"suite": suite, "scale": "cpu", "split": "test"}, [])
    assert (tmp_path / "results-2.json").read_text() == "kept"
    assert [json.loads((tmp_path / f"results{n}.json").read_text())["suite"] for n in ("-1", "-3", "")] == list("abc")


def test_a_users_formula_is_learnt_from_its_shards(bench):
    class Stripes(fdsl_gen.Formula):
        channels = 1

        def draw(self, category, instance):
            y, x = np.mgrid[: self.size, : self.size]
            phase = x * category.uniform(-1, 1) + y * category.uniform(-1, 1) + instance.uniform(0, 7)
            return (127 + 127 * np.sin(phase)).astype(np.uint8)

    fdsl_gen.write(Stripes(categories=4, instances=16, val_instances=8, size=32), "stripes")
    bench("pretrain", "./stripes", "--model", "tiny", "--batch", 16, "--steps", 90, "--out", "out")
    assert results()["pretrain"]["accuracy"][0] > 90


def test_other_weights_in_the_folder_are_set_aside_once(bench, target):
    Path("out").mkdir()
    Path("out/weights.safetensors").write_text("mine")
    for _ in range(2):
        bench("pretrain", target, "--model", "tiny", "--size", 32, "--steps", 2, "--batch", 4, "--out", "out")
    assert [path.read_text() for path in Path("out").glob("weights-*")] == ["mine"]
    assert (
        "weights: next" in bench("finetune", "--weights", "out", "--target", target, "--steps", 2, "--out", "next")[1]
    )
