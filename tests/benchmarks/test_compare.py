"""Frozen features against scikit-learn, the choice of a rate, and `bench compare`."""

import re
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import stats
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler, normalize

import fdsl_gen
from benchmarks.data.basic import Arrays
from benchmarks.evaluators.knn import NearestNeighbours
from benchmarks.evaluators.overlap import Overlap
from benchmarks.evaluators.probe import Probe
from benchmarks.results.paired import paired
from benchmarks.results.types import Figures
from benchmarks.stage import Stage
from benchmarks.training.inference import Frozen
from benchmarks.training.network import Output
from tests.benchmarks.conftest import CPU, SUITE, results, rows_of, suite_file, write_images

pytestmark = pytest.mark.usefixtures("no_report")

STRIPES = """
import numpy as np
import fdsl_gen

class Stripes(fdsl_gen.Formula):
    channels = 1
    categories: int = 4
    instances: int = 16
    pace: float = fdsl_gen.option(1.0, "Radians a pixel.", 0, 3)

    def draw(self, category, instance):
        y, x = np.mgrid[: self.size, : self.size] * self.pace
        phase = x * category.uniform(-1, 1) + y * category.uniform(-1, 1) + instance.uniform(0, 7)
        return (127 + 127 * np.sin(phase)).astype(np.uint8)
"""


class Pixels(torch.nn.Module):
    """Its features are the image's own first channel."""

    def forward(self, images):
        return Output(images, images[:, 0].flatten(1), images)


@pytest.fixture(scope="module")
def digits():
    bunch = load_digits()
    images = (bunch.images[..., None] * 15).astype(np.uint8)
    return [
        Arrays("", images[rows], bunch.target[rows], list("0123456789")) for rows in (slice(300), slice(1198, None))
    ]


def frozen(side=8):
    return Frozen(Pixels(), Stage(size=side, crop=side), CPU)


def features(data):
    return data.images.reshape(len(data), -1) / 255


@pytest.mark.parametrize("penalty", [0.3, 0.01])
def test_the_probe_is_scikit_learns_logistic_regression(digits, penalty):
    train, test = digits
    scaler = StandardScaler().fit(features(train))
    dead = scaler.var_ == 0
    peer = LogisticRegression(alpha=penalty * len(train), tol=1e-7, max_iter=2000).fit(
        scaler.transform(features(train)), train.targets
    )
    right = peer.predict(scaler.transform(features(test)) * ~dead) == test.targets
    assert Probe(penalties=(penalty,)).evaluate(frozen(), train, test).percent["probe"] == pytest.approx(
        100 * right.mean(), abs=0.2
    )


def test_the_probes_penalty_is_chosen_without_the_test_labels(digits):
    train, test = digits
    wrong = Arrays("", test.images, (test.targets + 1) % 10, test.classes)
    found = [Probe(penalties=(1e4, 0.01)).evaluate(frozen(), train, data).percent["probe"] for data in (test, wrong)]
    assert found == pytest.approx(
        [Probe(penalties=(0.01,)).evaluate(frozen(), train, data).percent["probe"] for data in (test, wrong)], abs=0.2
    )


def test_nearest_neighbours_are_scikit_learns(digits):
    train, test = digits
    points, queries = (normalize(features(data) - features(train).mean(0)) for data in digits)
    right = KNeighborsClassifier(20, weights="distance").fit(points, train.targets).predict(queries) == test.targets
    assert NearestNeighbours().evaluate(frozen(), train, test) == Figures.of("knn", right)


def test_overlap_is_whole_where_the_features_are_the_mask():
    class Silhouettes(fdsl_gen.Subset):
        def _read(self, rows, out):
            out[:] = 255 * (self.read_masked(rows)[1] > 0)[..., None]

    objects = fdsl_gen.ObjectDB(categories=4, instances=4, size=32, masks=True)
    clear, plain = (
        Overlap().evaluate(frozen(32), data, data).percent["overlap"]
        for data in (Silhouettes(objects, range(16)), objects)
    )
    assert clear == 100 and plain < 60


def test_one_seeds_interval_is_the_paired_t_interval():
    gains = np.random.default_rng(0).choice([-1, 0, 0, 1, 1], (1, 200))
    assert paired(gains)[1:] == pytest.approx(100 * np.array(stats.ttest_1samp(gains[0], 0).confidence_interval()))


def test_the_interval_covers_the_truth_when_both_seeds_and_images_vary():
    random = np.random.default_rng(0)

    def covers():
        gain = 0.05 + random.normal(0, 0.02, (3, 1)) + random.choice([-0.3, 0.3], 300)
        found = paired((random.random((3, 300)) < 0.5 + gain).astype(int) - (random.random((3, 300)) < 0.5))
        return found.low <= 5 <= found.high

    assert 0.94 < np.mean([covers() for _ in range(400)]) < 1


def test_the_grid_is_judged_on_training_images_at_the_cost_of_one_run(bench, target, monkeypatch):
    from benchmarks.training.trainer import Trainer

    steps, step = [], Trainer.step
    monkeypatch.setattr(Trainer, "step", lambda self, *arguments: steps.append(1) or step(self, *arguments))
    suite_file(SUITE.replace("lr = 0.05", "grid.lr = [1e-9, 0.05, 1e30]").replace("steps = 40", "steps = 60"))
    assert bench("run", "mine.toml", "--target", target, "--seeds", 2, "--out", "out")[0] == 0
    chosen = [run[0]["chosen"] for run in rows_of()[0]["runs"]]
    assert (
        len(steps) <= 3 * 60
        and chosen[0] == chosen[1]
        and chosen[0]["lr"] == 0.05
        and chosen[0]["trials"][2]["loss"] is None
    )
    (
        (target / "val/a").rename(target / "b"),
        (target / "val/b").rename(target / "val/a"),
        (target / "b").rename(target / "val/b"),
    )
    bench("run", "mine.toml", "--target", target, "--out", "swapped")
    assert rows_of("swapped")[0]["runs"][0][0]["chosen"]["trials"] == chosen[0]["trials"]


def test_compare_shares_its_pre_training_and_notices_an_edited_formula(bench, target, tmp_path):
    def compare(*more, out="out", folder=target):
        sets = ("--set", "model=tiny", "--set", "steps=40", "--set", "batch=16", "--set", "terms.augment.weight=0")
        tuning = ("--set-finetune", "per_class=6", "--set-finetune", "steps=8", "--set-finetune", "batch=8")
        _, printed, err = bench(
            "compare", "mine.py:Stripes", "--target", folder, "--seeds", 2, *sets, *tuning, *more, "--out", out
        )
        return printed, len(re.findall(r"stage 1 of 2: [^\r]* after", err))

    Path("mine.py").write_text(STRIPES)
    out, pretrainings = compare()
    assert pretrainings == 1 and list(results()) == ["scratch", "mine.py:Stripes"] and "accuracy minus scratch" in out
    assert "By linear probe on" in out and "is within the noise" in out and "Fine-tuned on" in out
    assert all(
        len(row[name]) == 2 and row["labelled"] == 18 for row in rows_of() for name in ("accuracy", "probe", "knn")
    )
    assert len({run[0]["weights"] for run in results()["scratch"]["runs"]}) == 2
    assert Path("out/weights/mine.py-Stripes-pretrained/model.safetensors").exists()

    other = write_images(tmp_path / "other", "xyz", 10)
    out, pretrainings = compare("--probe-only", out="elsewhere", folder=other)
    assert (
        pretrainings == 0 and "Fine-tuned" not in out and [row["accuracy"] for row in rows_of("elsewhere")] == [[], []]
    )
    Path("mine.py").write_text(STRIPES.replace("127 * np", "120 * np"))
    assert compare("--probe-only", out="elsewhere", folder=other)[1] == 1 and len(rows_of("elsewhere")) == 3


def test_vary_sweeps_a_users_formula(bench, target):
    Path("mine.py").write_text(STRIPES)
    rows = 'vary.pace = [0.5, 1.5]\nstages = [{ use = "small", data = "mine.py:Stripes" }, "small"]'
    suite_file(SUITE.replace("steps = 40", "steps = 2").replace('stages = ["small"]', rows))
    bench("run", "mine.toml", "--target", target, "--out", "out")
    assert [(row["sweep"][1:], row["stages"][0]["data"]["train"]["pace"]) for row in rows_of()] == [
        (["pace", v], v) for v in (0.5, 1.5)
    ]
