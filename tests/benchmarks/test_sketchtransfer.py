"""The adaptation study: no label leaks, every row runs, and each method solves a toy shift."""

import json
from pathlib import Path

import msgspec
import numpy as np
import pytest
from benchmarks.stages import plan, run_chain
from benchmarks.terms import settle

import fdsl_gen
import sketch_builder
from benchmarks.data import basic
from benchmarks.data.sources import Sources
from benchmarks.study import run_suite
from benchmarks.suite import Stage, load_suite
from benchmarks.training import weights
from tests.benchmarks.conftest import CPU, TINY, trained, write_images
from tests.support import everything, quickdraw_folder


@pytest.fixture
def folders(tmp_path):
    write_images(tmp_path / "photos/train", ["cat", "deer", "dog"], 8)
    source = quickdraw_folder(tmp_path / "source", ["cat", "dog"], 20)
    fdsl_gen.write(
        sketch_builder.select({"Dog": "dog", "cat": "cat", "deer": []}, source, train_per_class=12, test_per_class=6),
        "drawn",
    )
    return {"photos": tmp_path / "photos", "sketches": tmp_path / "drawn"}


def test_every_row_runs_and_the_report_has_both_analyses(folders):
    rows = run_suite(load_suite("sketchtransfer", "cpu", TINY), Path("out"), [], folders)["rows"]
    assert [row["published"].get("Table 2") for row in rows][:13] == [
        17.55,
        23.29,
        25.27,
        27.9,
        30.31,
        35.66,
        35.84,
        37.74,
        38.72,
        41.15,
        51.6,
        58.85,
        87.25,
    ]
    assert all(row["accuracy"] and row["accuracy_among_present"] for row in rows)
    assert np.sum(rows[1]["runs"][0][0]["confusion"], 1).tolist() == [6, 0, 6]  # in the photos' order of classes
    assert all(title in Path("out/report.html").read_text() for title in ("Confusion matrices", "Nearest neighbours"))


def test_only_the_supervised_row_can_see_labels_or_order(folders, monkeypatch):
    """After the subsets are chosen, the sketches' labels are permuted and their rows reordered."""

    def checksums(out, scramble):
        def choose(data, count):
            chosen = first_per_class(data, count)
            order, labels = (np.random.default_rng(seed).permutation(len(chosen)) for seed in (0, 1))
            found = (order, chosen.targets[labels]) if scramble else (slice(None), chosen.targets)
            return basic.Arrays("sketches", everything(chosen)[found[0]], found[1], data.classes)

        monkeypatch.setattr(basic, "first_per_class", choose)
        sources, found = Sources(out, CPU, folders), {}
        for row in load_suite("sketchtransfer", "cpu", TINY | {"unlabelled_per_class": 10}).rows:
            stages = [msgspec.structs.replace(stage, per_class=10 * (stage.data == "sketches")) for stage in row.stages]
            outcome = run_chain(plan(msgspec.structs.replace(row, stages=stages), "", sources), 0, out, CPU, "")[-1]
            found[row.name] = weights.checksum(weights.read(out / outcome["weights"])[0])
        return found

    first_per_class = basic.first_per_class
    plain, scrambled = checksums(Path("a"), False), checksums(Path("b"), True)
    assert [name for name in plain if plain[name] != scrambled[name]] == ["supervised"]


def test_with_no_unlabelled_sketches_a_row_is_its_photo_terms(folders):
    suite = load_suite("sketchtransfer", "cpu", TINY | {"unlabelled_per_class": 0})
    run_suite(suite.only(["dirt-t", "source-mixup-vat", "edge-match", "cycada"]), Path("out"), [], folders)
    rows = json.loads(Path("out/results.json").read_text())["rows"]
    assert rows[0]["runs"][0][-1]["weights"] == rows[1]["runs"][0][-1]["weights"] and {
        row["unlabelled"] for row in rows
    } == {0}


def test_classes_that_do_not_match_are_an_error(bench, folders):
    (folders["photos"] / "train/deer").rename(folders["photos"] / "train/elk")
    status, _, err = bench("run", "sketchtransfer", "--photos", folders["photos"], "--sketches", "drawn")
    assert status == 1 and "only one side has deer, elk" in err


def test_with_no_option_the_sketches_are_built(folders, monkeypatch):
    select = sketch_builder.select
    monkeypatch.setattr(
        sketch_builder,
        "select",
        lambda *arguments, **options: select("cat,dog", "source", train_per_class=4, test_per_class=2),
    )
    data = Sources(Path("out"), CPU, {}).data(Stage(data="sketches", size=32, crop=32), "")
    assert (len(data.train), len(data.test)) == (8, 4) and fdsl_gen.verify(*Path("out/data").iterdir()) == []


def bars(seed, low, high, noise):
    """Level or upright bars."""
    random = np.random.default_rng(seed)
    labels, images = np.arange(256) % 2, np.full((256, 16, 16, 3), float(low))
    for image, label in zip(images, labels, strict=True):
        image[random.integers(3, 12) :][:2, random.integers(1, 4) : -2] = high
        image[:] = image.transpose(1, 0, 2) if label else image
    images += random.normal(0, noise, images.shape)
    return basic.Arrays("bars", images.clip(0, 255).astype(np.uint8), labels, ["level", "upright"])


def toy(terms, **settings):
    active = settle({"labels": {}} | terms, True)
    unlabelled = "x" * any(
        name in active
        for name in ("domain", "entropy", "rotation", "virtual_mixup", "target_vat", "translate", "self_training")
    )
    base = {
        "model": "tiny",
        "size": 16,
        "crop": 16,
        "batch": 32,
        "unlabelled_batch": 32,
        "steps": 120,
        "optimizer": "adamw",
        "lr": 3e-3,
        "schedule": "cosine",
        "evaluations": 1,
        "test": "x",
    }
    return Stage(**base | settings, terms=active, unlabelled=unlabelled)


TARGET_VAT = {"target_vat": {"weight": 0.1, "radius": 0.05, "probe": 0.01}, "entropy": {"weight": 0.1}}
METHODS = {
    "instance norm": [toy({}, instance_norm=True)],
    "domain": [toy({"domain": {"weight": 0.1}})],
    "rotation": [toy({"rotation": {"weight": 0.1}})],
    "virtual mixup": [toy({"virtual_mixup": {}})],
    "target VAT": [toy(TARGET_VAT)],
    "source mixup": [toy({"source_mixup": {}}, instance_norm=True)],
    "source VAT": [toy({"source_vat": {"radius": 1.0}}, instance_norm=True)],
    "DIRT-T": [
        toy({}),
        toy(TARGET_VAT | {"labels": {"weight": 0}, "teacher": {"weight": 0.0001, "every": 20}}, lr=1e-4),
    ],
    "self-training": [toy({"self_training": {"cut": 0.0, "strength": 0.3}})],
}


@pytest.mark.parametrize("method", METHODS)
def test_each_method_solves_a_shift_of_contrast_that_defeats_plain_training(tmp_path, method):
    source, unlabelled, test = bars(0, 0, 255, 10), basic.without_labels(bars(1, 100, 106, 0.5)), bars(2, 100, 106, 0.5)
    assert trained(toy({}), source, unlabelled, test, tmp_path)["accuracy"] < 65
    assert trained(METHODS[method], source, unlabelled, test, tmp_path)["accuracy"] > 90


@pytest.mark.parametrize("term", ["entropy", "virtual_mixup", "source_mixup", "source_vat", "target_vat", "rotation"])
def test_a_term_lowers_its_own_loss(tmp_path, term):
    """Batch norm on the sketches is enough for the shift above, so this shows that each term's gradient counts too."""
    source, unlabelled = bars(0, 100, 140, 30), basic.without_labels(bars(1, 100, 120, 30))
    on, off = (
        trained(
            toy({term: {"weight": w}}, steps=200 if term == "source_mixup" else 50), source, unlabelled, None, tmp_path
        )
        for w in (3.0, 1e-9)
    )
    assert sum(means[term] for _, means in on["losses"][-20:]) < 0.98 * sum(
        means[term] for _, means in off["losses"][-20:]
    )


@pytest.mark.parametrize("method", ["edges", "cycada"])
def test_image_translation_solves_a_shift_of_polarity(tmp_path, method):
    source, unlabelled, test = bars(0, 230, 170, 3), basic.without_labels(bars(1, 0, 255, 0)), bars(2, 0, 255, 0)
    small = {"width": 8, "blocks": 1}
    stages = {
        "edges": [toy({"edges": {"share": 1.0}})],
        "cycada": [
            toy({}),
            toy({"labels": {"weight": 0}, "translate": small}, steps=200, momentum=0.5),
            toy({"translate": small | {"learn": False}}),
        ],
    }
    plain = trained(toy({}), source, unlabelled, test, tmp_path)["accuracy"]
    assert trained(stages[method], source, unlabelled, test, tmp_path)["accuracy"] > max(90, plain)
