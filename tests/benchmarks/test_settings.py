"""Every setting takes effect or is refused, and no result is lost."""

import json
import shutil
from pathlib import Path

import pytest

from benchmarks.results import store
from benchmarks.results.types import Results
from benchmarks.stage import Stage
from benchmarks.study.overrides import parsed, with_settings
from benchmarks.suite import load_suite
from benchmarks.weights import files
from tests.benchmarks.conftest import SMALL, SUITE, results, rows_of, suite_file
from tests.support import ROOT

pytestmark = pytest.mark.usefixtures("no_report")
SHORT = SUITE.replace("steps = 40", "steps = 3")


def with_row(stages, more=""):
    return suite_file(SHORT.replace('stages = ["small"]', f"{more}\nstages = {stages}"))


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("rate = 1", "no setting named 'rate'"),
        ('model = "resnet5"', "nearest are resnet50"),
        ('data = "tiledb", formula.categorys = 4', "the nearest are categories"),
        ("crop = 64", "at most size"),
        ("lr = ", "not UTF-8 TOML"),
        ("lr = nan", "lr must be"),
        ("seed = 18446744073709551616", "seed must be"),
        ("mean = [0.5]", "three numbers"),
        ("terms.vat = {}", "no term 'vat'"),
        ("terms.augment = 1", "takes a table"),
        ("terms.augment.zom = 2", "the nearest are zoom"),
        ("terms.domain = {}", "needs `unlabelled`"),
        ("terms.labels.weight = 0", "has no loss"),
        ("terms.masks = {}", "has no masks"),
        ("terms.clusters.k = 99", "only 24 images"),
        ("terms.augment.weight = 0.5", "no loss, so its weight"),
        ("terms.mixup = { weight = 0, alpha = 2 }", "weight of mixup is 0"),
        ("formula.categories = 3", "is no formula"),
        ("stored = true", "is no formula"),
        ("shares = [1, 2]", "is no mixture"),
        ('unlabelled = "digits"', "no term of the stage"),
        ("labelled_per_class = 2", "no `unlabelled` images"),
        ("drop_path = 0.1", "no blocks to skip"),
        ("rescale = true", "neither an earlier stage"),
        ('model = "tiny-vit", norm_momentum = 0.5', "no batch norm"),
        ("shift = 2, terms.resized_crop = {}", "a term does the cropping"),
        ('weights = "timm"', "no pretrained weights"),
        ('model = "vit_tiny_patch16_224", size = 16, crop = 14', "can't take crops of 14 px"),
        ("grid = { lr = [1, 2], weight_decay = [1] }", "equally long"),
        ('grid.lr = ["high"]', "must be a number"),
    ],
)
def test_a_setting_that_is_wrong_or_idle_is_refused_in_one_line(bench, target, setting, cause):
    status, _, err = bench(
        "run",
        with_row(
            f'[{{ use = "small", {setting} }}, "small"]' if "data" in setting else f'[{{ use = "small", {setting} }}]'
        ),
        "--target",
        target,
        "--out",
        "out",
    )
    assert status == 2 and cause in err.splitlines()[-1] and not list(Path("out").glob("stages/*"))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("--set", "formula.outline=2"), "is no formula"),
        (("--set", "lr"), "KEY=VALUE"),
        (("--set", "learning_rate=1"), "no setting named"),
        (("--unlabelled-per-class", 3), "no term of the stage"),
        (("--data", "cifar=."), "no stage reads cifar"),
        (("--sketches", "."), "no stage reads sketches"),
        (("--test-share", 0.3), "has no test split"),
    ],
)
def test_an_idle_option_is_refused(bench, target, arguments, cause):
    status, _, err = bench("run", suite_file(), "--target", target, *arguments)
    assert status == 2 and cause in err.splitlines()[-1]


def test_idle_settings_that_are_inherited_change_nothing(bench, target):
    idle = 'formula.categories = 3\nunlabelled = "none"\ndrop_path = 0.2\nshares = [1]\nevaluations'
    for text in (SHORT, SHORT.replace("evaluations", idle)):
        bench("run", suite_file(text), "--target", target, "--out", "out")
    assert len(rows_of()) == 1 == len(list(Path("out/stages").glob("*.safetensors")))


def test_labels_is_on_unless_another_loss_is_named(bench, target):
    stages = '[{ use = "small", terms.clusters.k = 2 }, { use = "small", terms.augment = {} }]'
    bench("run", with_row(stages), "--target", target, "--out", "out")
    assert [list(outcome["losses"][0][1]) for outcome in rows_of()[0]["runs"][0]] == [["clusters"], ["labels"]]


@pytest.mark.parametrize(
    ("own", "steps"),
    [("epochs = 5", 15), ("epochs = 5, steps = 4", 4), ("steps = 4, epochs = 2", 6), ("steps = 4, cpu.epochs = 2", 6)],
)
def test_the_later_of_epochs_and_steps_wins(bench, target, own, steps):
    bench("run", with_row(f'[{{ use = "small", {own} }}]'), "--scale", "cpu", "--target", target, "--out", "out")
    assert rows_of()[0]["runs"][0][0]["steps"] == steps


def test_vary_takes_any_setting_and_value_and_a_formulas_parameter_wins():
    vary = "vary = { outline = [0.5], lr = [0.25], size = [64], flip = [true],"
    vary += ' terms.augment.zoom = [2], model = ["wide"] }'
    outline, lr, size, flip, zoom, model = (
        row.stages[0] for row in load_suite(with_row('[{ use = "small", data = "tiledb" }]', vary), "cpu").rows
    )
    assert (outline.formula, size.formula, size.size) == ({"outline": 0.5}, {"size": 64}, 32)
    assert (lr.lr, flip.flip, zoom.terms, model.model) == (0.25, True, {"augment": {"zoom": 2}}, "wide")


def test_varying_the_model_changes_it_for_the_whole_row():
    (row,) = load_suite(with_row('["small", "small"]', 'vary.model = ["wide"]'), "cpu").rows
    assert [stage.model for stage in row.stages] == ["wide", "wide"]


def test_varying_a_parameter_of_a_folder_is_refused(bench, target):
    status, _, err = bench("run", with_row('["small"]', "vary.categories = [2, 3]"), "--target", target)
    assert status == 2 and "is no formula" in err


def test_extends_is_transitive_and_a_later_suite_wins_at_every_scale():
    text = 'extends = "quick"\n[stages.finetune]\nlr = 0.5\n[[rows]]\nname = "a"\nstages = ["shards", "finetune"]'
    first, last = load_suite(suite_file(text), "cpu").rows[0].stages
    assert (first.stored, first.mean[0], last.lr, last.steps) == (True, 0.2, 0.5, 1500)
    with pytest.raises(ValueError, match="extends itself"):
        load_suite(suite_file('extends = "mine.toml"'), "cpu")


def test_a_stated_rate_or_decay_leaves_the_grid():
    stage = Stage(grid={"lr": [1, 1, 2], "weight_decay": [3, 4, 3]})
    assert [(one.lr, one.weight_decay) for one in stage.stating({"lr": 9}).candidates()] == [(9, 3), (9, 4)]
    assert stage.stating({"lr": 9, "weight_decay": 0}).grid == {}
    mixed = Stage(grid={"optimizer": ["muon", "sgd"], "lr": [1, 2], "weight_decay": [3, 4]})
    assert [(one.optimizer, one.lr, one.weight_decay) for one in mixed.stating({"lr": 9}).candidates()] == [
        ("sgd", 9, 4)
    ]
    assert mixed.stating({"optimizer": "adamw"}).grid == {}


def test_set_reaches_the_stages_that_it_applies_to():
    sets = ["formula.outline=2", "terms.augment.zoom=2", "per_class=7", "model=medium", "mean=[0, 0, 0]"]
    suite = with_settings(load_suite("transfer", "cpu").only(["tiledb", "perlin"]), list(map(parsed, sets)), [])
    (tiledb, target), (perlin, _) = (row.stages for row in suite.rows)
    assert (tiledb.formula["outline"], "outline" in perlin.formula, target.formula) == (2, False, {})
    assert perlin.terms["augment"] == {"zoom": 2}
    assert target.terms == {"mixup": {"epochs": 60}, "labels": {"smoothing": 0.1}}
    assert (tiledb.per_class, target.per_class) == (0, 7)
    assert {(stage.model, stage.mean) for stage in (tiledb, target, perlin)} == {("medium", (0, 0, 0))}


def test_a_loss_that_is_set_adds_to_the_labels(bench):
    arguments = (
        "--categories",
        3,
        "--instances",
        8,
        "--steps",
        2,
        "--set",
        "terms.masks={}",
        "--set",
        "evaluators.overlap={}",
    )
    bench("pretrain", "objects+perlin", *SMALL, *arguments, "--set", "shares=[3, 1]", "--out", "out")
    (row,) = rows_of()
    assert set(row["runs"][0][0]["losses"][0][1]) == {"labels", "masks"} and len(row["overlap"]) == 1
    assert row["classes"][2:4] == ["objects/00002", "perlin/00000"] and row["stages"][0]["data"]["train"]["shares"] == [
        0.75,
        0.25,
    ]


@pytest.mark.parametrize(
    ("second", "kept"),
    [('"tiledb", formula.instances = 9', True), ('"fractal"', False), ('"tiledb", formula.seed = 1', False)],
)
def test_the_classifier_stays_only_for_the_same_categories(bench, second, kept):
    text = SHORT.replace("lr = 0.05", 'formula = { categories = 2, instances = 8 }\ndata = "tiledb"')
    suite_file(text.replace('["small"]', f'["small", {{ use = "small", lr = 1e-12, seed = 5, data = {second} }}]'))
    bench("run", "mine.toml", "--out", "out")
    first, last = (files.read(Path("out", outcome["weights"]))[0]["fc.weight"] for outcome in rows_of()[0]["runs"][0])
    assert first.allclose(last) == kept


def test_runs_that_differ_stay_side_by_side_and_the_table_says_how(bench, target):
    def table(text, *more):
        return bench("run", suite_file(text), "--target", target, "--out", "out", *more)[1]

    two = SHORT + '[[rows]]\nname = "b"\nstages = [{ use = "small", flip = true }]'
    table(two, "--seeds", 2)
    table(two)
    assert [len(row["accuracy"]) for row in rows_of()] == [2, 2]
    assert "an earlier run: lr was 0.05" in table(two.replace("0.05", "0.04"), "--rows", "b").splitlines()[2]
    assert (
        "lr = 0.05; an earlier run" in (out := table(two.replace("0.05", "0.04"), "--rows", "b")) and "lr = 0.04" in out
    )
    assert table(SHORT).count("no longer in the suite") == 2
    (target / "train/a/0.png").unlink()
    assert "training images = 23" in table(SHORT) and len(rows_of()) == 4
    assert len({folder for row in rows_of() for folder in row["models"]}) == 4


def test_another_studys_results_never_replace_an_earlier_file(tmp_path):
    (tmp_path / "results-2.json").write_text("kept")
    for suite in "abc":
        store.update(tmp_path, Results(suite=suite, scale="cpu", split="test"))
    assert (tmp_path / "results-2.json").read_text() == "kept"
    assert [json.loads((tmp_path / f"results{n}.json").read_text())["suite"] for n in ("-1", "-3", "")] == list("abc")


def test_a_run_of_version_1_opens_whole_and_keeps_its_rows(bench):
    def holds(new, old):
        if isinstance(old, dict):
            return all(holds(new[key], value) for key, value in old.items())
        return len(new) == len(old) and all(map(holds, new, old)) if isinstance(old, list) else new == old

    shutil.copytree(ROOT / "tests/data/version-1-run", "out")
    released = results()["perlin"]
    assert "| perlin | 80.8" in bench("report", "out")[1]
    bench("run", "out/released.toml", "--scale", "cpu", "--set", "steps=2", "--out", "out")
    assert len(rows_of()) == 2 and holds(rows_of()[0], released)
