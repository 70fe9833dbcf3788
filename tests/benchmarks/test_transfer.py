"""The transfer study and its commands, on tiny files."""

import dataclasses
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import timm
import torchvision

import fdsl_gen
from benchmarks.commands import shared
from benchmarks.data.basic import Arrays
from benchmarks.data.formulas import families_of, formula
from benchmarks.data.public import PUBLIC
from benchmarks.parts import terms_of
from benchmarks.suite import BUILT_IN, SCALES, load_suite
from benchmarks.training.optimizers import rate
from benchmarks.weights import files
from sketch_builder.catalogue import TABLE_1
from tests.benchmarks.conftest import SMALL, SUITE, ran, results, rows_of, shrunk, suite_file, write_images
from tests.benchmarks.fakes import fake_cifar, fake_places, fake_voc
from tests.support import flip_byte, run, start, wait_for

pytestmark = pytest.mark.usefixtures("no_report")
FEW = {"categories": 3, "instances": 8}


def test_every_row_runs_end_to_end(tmp_path, target, monkeypatch):
    for split in ("train", "val"):
        write_images(tmp_path / "imagenet" / split, [f"n{i:08}" for i in range(101)], 1, (40, 50), "JPEG")
    folders = {"imagenet": tmp_path / "imagenet", "places365": fake_places(tmp_path / "places")}
    suite = shrunk("transfer", formula=FEW)
    create = timm.create_model  # timm's hub is never asked
    monkeypatch.setattr(timm, "create_model", lambda name, pretrained, **options: create(name, False, **options))
    suite.rows[-1] = shrunk("transfer", model="test_vit").rows[-1]
    rows = ran(dataclasses.replace(suite, seeds=2), targets=[str(target)], folders=folders)
    assert len(rows) == len(suite.rows)
    assert all(len(row[figure]) == 2 for row in rows_of() for figure in ("accuracy", "probe", "knn"))
    counts = [
        results()[name]["stages"][0]["data"]["train"]["count"] for name in ("places30", "places365", "imagenet100")
    ]
    assert counts == [30, 31, 100] and len({run[0]["weights"] for run in results()["tiledb"]["runs"]}) == 1
    assert results()["imagenet1k"]["stages"][0]["settings"]["std"] == [0.5] * 3  # the ViT's own
    assert "No natural image and no outside weights" in Path("out/weights/best-pretrained/README.md").read_text()
    assert "`target`" in Path("out/weights/best/README.md").read_text()
    assert "outside weights, which" in Path("out/weights/imagenet1k/README.md").read_text()


def test_every_target_runs_and_stand_ins_get_no_published_figure(tmp_path, monkeypatch):
    folders = {"voc12": fake_voc(tmp_path / "voc"), "places365": fake_places(tmp_path / "places")}
    for name, kind in (("cifar10", torchvision.datasets.CIFAR10), ("cifar100", torchvision.datasets.CIFAR100)):
        folders[name] = fake_cifar(tmp_path / name, kind, monkeypatch)
    rows = ran(
        shrunk("transfer").only(["scratch"]), targets=["cifar10", "cifar100", "places30", "voc12"], folders=folders
    )
    assert [(row.tested, row.published) for row in rows] == [(8, {}), (8, {}), (30, {}), (4, {})]


def test_the_papers_own_data_gets_its_figure(monkeypatch):
    pair = [Arrays("", np.zeros((n, 32, 32, 3), np.uint8), np.arange(n) % 10, list(TABLE_1)) for n in (50_000, 20)]
    monkeypatch.setitem(PUBLIC, "cifar10", (lambda *arguments: pair, "cifar10"))
    (row,) = ran(shrunk("transfer", per_class=2).only(["scratch"]))
    assert row.published == {"Table 2": 87.6} and row.differences == ["scale cpu", "20 training images, not 50,000"]


def test_missing_data_is_listed_before_training_and_never_replaced(bench, target):
    text = SUITE + '[[rows]]\nname = "big"\nstages = [{use = "small", data = "imagenet100"}, "small"]'
    status, out, err = bench("run", suite_file(text), "--target", target, "--out", "out")
    assert status == 0 and err.index("big: missing imagenet100: pass --data imagenet=DIR") < err.index("seed 0")
    assert results()["big"]["status"] == "missing" and "data missing" in out
    assert bench("run", "mine.toml", "--rows", "big", "--target", target)[0] == 1


def test_a_stage_is_reused_just_when_all_that_decides_its_weights_is_the_same(bench, target):
    def trains(text=SUITE, folder=target, out="out"):
        status, _, err = bench("run", suite_file(text), "--target", folder, "--out", out)
        assert status == 0
        return "waiting for data" in err

    assert [trains(), trains(), trains(SUITE.replace("0.05", "0.04"))] == [True, False, True]
    assert not trains(SUITE.replace("evaluations = 2", "evaluators.knn = {}\nclip = 0.0\nstored = true"))
    assert not trains(folder=shutil.copytree(target, "elsewhere"), out=shutil.copytree("out", "moved"))
    row = rows_of()[0]
    assert row["accuracy"] == [100] and row["tested"] == 21
    flip_byte(Path("out", row["runs"][0][0]["weights"]), -9)
    assert trains()
    (target / "val/a/0.png").unlink()
    assert not trains() and rows_of()[-1]["tested"] == 20
    (target / "train/a/0.png").unlink()
    assert trains()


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
    assert 0 < files.read_checkpoint(next(tmp_path.glob("out/stages/*.checkpoint")))["log"]["steps"] < 60
    found = []
    for out in ("out", "whole"):
        run("benchmarks", *arguments, out)
        state, description = files.read(*tmp_path.glob(f"{out}/stages/*.safetensors"))
        found.append((files.checksum(state), description.training.losses))
    assert found[0] == found[1]


CONTRASTIVE = """
[[rows]]
name = "others"
stages = [
    { use = "small", steps = 3, micro_batch = 2, terms = { contrastive = {}, resized_crop = {} } },
    { use = "small", steps = 3, unlabelled = "target", unlabelled_batch = 4, terms = { labels = {}, domain = {} } },
    { use = "small", grid.lr = [0.05, 0.1], evaluators.probe = {} },
]
"""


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
    arguments = ["-m", "benchmarks", "run", suite_file(SUITE + CONTRASTIVE), "--target", target, "--out", "out"]
    done = subprocess.run(
        launch + arguments, capture_output=True, text=True, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    )
    assert done.stdout.count("report:") == 1 and len(results()["others"]["runs"][0]) == 3, done.stderr
    row = rows_of()[0]
    assert (
        row["runs"][0][0]["confusion"] == (7 * np.eye(3)).tolist() and row["runs"][0][0]["hardware"]["processes"] == 2
    )


def test_without_the_extra_it_says_how_to_install(bench, monkeypatch):
    monkeypatch.setattr(shared.importlib.util, "find_spec", lambda name: None)
    assert 'pip install ".[bench]"' in bench("run")[2] and "edge-match" in bench("list")[1]


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("name", BUILT_IN)
def test_built_in_suites_are_sound(name, scale):
    for stage in (stage for row in load_suite(name, scale).rows for stage in row.stages):
        assert any(term.is_loss for term in terms_of(stage).values())
        assert all(len(formula(*part, stage.formula, stage.size, False)) for part in families_of(stage.data).items())


def test_the_paper_scale_is_the_papers_protocol():
    pre, fine = load_suite("transfer", "paper").only(["tiledb"]).rows[0].stages
    for stage, lr in ((pre, 0.1), (fine, 0.01)):
        protocol = stage.model, stage.batch, stage.epochs, stage.steps, stage.size, stage.crop, stage.flip, stage.grid
        assert protocol == ("resnet50", 256, 90, 0, 256, 224, False, {})
        assert [rate(stage, step, 90) for step in (0, 29, 30, 59, 60)] == pytest.approx(
            [lr, lr, lr / 10, lr / 10, lr / 100]
        )
    assert fine.keep_aspect and not pre.zero_init and len(load_suite("sweep", "paper").rows) == 1 + 2 * (9 + 7)


def test_deit_at_the_paper_scale_is_visualatoms_protocol():
    pre, fine = load_suite("recipes", "paper").only(["vit-visualatom"]).rows[0].stages
    assert (pre.optimizer, pre.lr, pre.weight_decay, pre.flip, pre.drop_path) == ("adamw", 1e-3, 0.05, False, 0.1)
    assert (fine.optimizer, fine.weight_decay, fine.flip, fine.epochs) == ("sgd", 1e-4, True, 1000)
    assert rate(fine.stating({"batch": 1024, "schedule": "constant"}), 9, 1000) == pytest.approx(0.02)
    assert list(terms_of(pre)) == ["resized_crop", "rand_augment", "erase", "mixup", "labels"]


@pytest.mark.parametrize("name", ["quick", "recipes"])
def test_the_small_suites_run(tmp_path, name):
    rows = ran(shrunk(name, formula=FEW), targets=["digits"])
    assert {row.tested for row in rows} == {599} and bool(list(tmp_path.glob("out/data/*/train-00000.h5"))) == (
        name == "quick"
    )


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


def test_a_folder_with_no_test_split_gets_one_that_nothing_trains_on(bench, tmp_path):
    write_images(tmp_path / "flat", "abc", 20)

    def finetune(*more):
        status, _, err = bench("finetune", "--target", "flat", *SMALL, "--steps", 30, "--out", "out", *more)
        row = rows_of()[-1]
        return status, row["labelled"], row["tested"], row["test_share"], row["stages"][0]["data"], err

    assert (plain := finetune())[:4] == (0, 48, 12, 0.2) and "60 images" in plain[5]
    assert finetune("--test-share", 0.5)[1:4] == (30, 30, 0.5)
    validated = finetune("--validate")
    assert validated[1:3] == (45, 3) and validated[4]["test"]["of"] == plain[4]["train"]

    assert bench("pretrain", "flat", *SMALL, "--steps", 30, "--out", "pre")[0] == 0
    assert rows_of("pre")[0]["labelled"] == 60
    assert "would now be test images" in finetune("--weights", "pre")[5]
    suite_file(SUITE.replace('["small"]', '[{ use = "small", data = "./flat" }, "small"]'))
    bench("run", "mine.toml", "--target", "flat", "--out", "both")
    assert [stage["data"]["train"]["count"] for stage in rows_of("both")[0]["stages"]] == [48, 48]


def test_one_class_is_no_task_but_serves_without_labels(bench, tmp_path):
    write_images(tmp_path / "one", "a", 12)
    status, _, err = bench("pretrain", "one", *SMALL, "--steps", 2)
    assert status == 1 and "only one class" in err and "--recipe contrastive" in err
    assert bench("pretrain", "one", *SMALL, "--steps", 2, "--recipe", "contrastive")[0] == 0


def test_curves_are_written_for_tensorboard_and_as_csv(bench, target):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    bench("finetune", "--target", target, *SMALL, "--steps", 30, "--out", "out")
    outcome, (table,) = rows_of()[0]["runs"][0][0], Path("out/curves").glob("*.csv")
    lines = [line.split(",") for line in table.read_text().splitlines()[1:]]
    assert [[int(step), float(value)] for step, name, value in lines if name == "accuracy"] == outcome["accuracies"]
    events = EventAccumulator(str(table.with_suffix(""))).Reload().Scalars("loss/labels")
    assert [event.value for event in events] == pytest.approx([means["labels"] for _, means in outcome["losses"]])
