"""The adaptation study: no label leaks, every row runs, and anybody's sketches will do."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import fdsl_gen
import sketch_builder
from benchmarks.data import splits
from benchmarks.data.basic import Arrays
from benchmarks.data.roles import Roles
from benchmarks.data.sources import Sources
from benchmarks.report import write_report
from benchmarks.stage import Stage
from benchmarks.suite import load_suite
from benchmarks.weights import files
from tests.benchmarks.conftest import CPU, ran, results, shrunk, write_images
from tests.support import everything, quickdraw_folder, scribbles

SETS = [word for text in ("model=tiny", "steps=2", "batch=8", "unlabelled_batch=8") for word in ("--set", text)]


@pytest.fixture
def folders(tmp_path):
    write_images(tmp_path / "photos/train", ["cat", "deer", "dog"], 8)
    source = quickdraw_folder(tmp_path / "source", ["cat", "dog"], 20)
    classes = {"Dog": "dog", "cat": "cat", "deer": []}
    fdsl_gen.write(sketch_builder.select(classes, source, train_per_class=12, test_per_class=6), "drawn")
    return {"photos": tmp_path / "photos", "sketches": tmp_path / "drawn"}


def study(**more):
    return shrunk("sketchtransfer", formula={"categories": 3, "instances": 8}, **more)


def test_every_row_runs_and_the_report_has_both_analyses(folders):
    rows = ran(study(), folders=folders)
    assert all(row.accuracy and row.figures["accuracy_among_present"] for row in rows)
    assert not any(row.published for row in rows)  # these are not the paper's data
    assert np.sum(rows[1].runs[0][0].confusion, 1).tolist() == [6, 0, 6]  # in the photos' order of classes
    page = write_report(Path("out")).read_text()
    assert "Confusion matrices" in page and "Nearest neighbours" in page


def test_scale_paper_has_the_papers_figures_and_two_trials():
    suite = load_suite("sketchtransfer", "paper")
    published = [17.55, 23.29, 25.27, 27.9, 30.31, 35.66, 35.84, 37.74, 38.72, 41.15, 51.6, 58.85, 87.25]
    assert [row.published["sketches"]["Table 2"] for row in suite.rows[:13]] == published and suite.seeds == 2


def test_only_the_supervised_row_can_see_labels_or_order(folders, monkeypatch, no_report):
    """The training sketches' labels are permuted, and their rows reordered."""

    def checksums(out, scramble):
        def pair(self, name, size, reading):
            train, test = real(self, name, size, reading)
            if name != "sketches":
                return train, test
            order, labels = (np.random.default_rng(seed).permutation(len(train)) for seed in (0, 1))
            rows, targets = (order, train.targets[labels]) if scramble else (slice(None), train.targets)
            return Arrays("sketches", everything(train)[rows], targets, train.classes), test

        monkeypatch.setattr(Sources, "_pair", pair)
        rows = ran(study(), out, folders=folders, exports=False)
        return {row.name: files.checksum(files.read(Path(out, row.runs[0][-1].weights))[0]) for row in rows}

    real = Sources._pair
    plain, scrambled = checksums("a", False), checksums("b", True)
    assert [name for name in plain if plain[name] != scrambled[name]] == ["supervised"]


def test_with_no_unlabelled_sketches_a_row_is_its_photo_terms(folders, no_report):
    rows = ran(
        study(unlabelled_per_class=0).only(["dirt-t", "source-mixup-vat", "edge-match", "cycada"]), folders=folders
    )
    assert rows[0].runs[0][-1].weights == rows[1].runs[0][-1].weights and {row.unlabelled for row in rows} == {0}


def test_classes_that_do_not_match_are_an_error(bench, folders):
    (folders["photos"] / "train/dog").rename(folders["photos"] / "train/wolf")
    status, _, err = bench("run", "sketchtransfer", "--photos", folders["photos"], "--sketches", "drawn")
    assert status == 1 and "only the second has Dog" in err


def test_with_no_option_the_sketches_are_built(folders, monkeypatch):
    select = sketch_builder.select
    monkeypatch.setattr(
        sketch_builder, "select", lambda **options: select("cat,dog", "source", train_per_class=4, test_per_class=2)
    )
    data = Roles(Sources(Path("out"), CPU, {})).data(Stage(data="sketches", size=32, crop=32), 0)
    assert (len(data.train), len(data.test)) == (8, 4) and fdsl_gen.verify(*Path("out/data").iterdir()) == []


def write_sketches(folder, counts, svg=False):
    for seed, (name, count) in enumerate(counts.items()):
        (folder / name).mkdir(parents=True)
        for i, drawing in enumerate(scribbles(count, seed)):
            if svg:
                (folder / name / f"{i}.svg").write_text(sketch_builder.to_svg(drawing))
            else:
                image = sketch_builder.render([drawing], 128, line_width=3, polarity="black-on-white")[0, ..., 0]
                Image.fromarray(image).save(folder / name / f"{i}.png")
    return folder


@pytest.mark.parametrize("svg", [False, True], ids=["black on white", "svg"])
def test_two_plain_folders_are_adapted_to_and_tested_whole(bench, tmp_path, no_report, svg):
    write_images(tmp_path / "A", ["hut", "kite", "yak"], 6)
    write_sketches(tmp_path / "B", {"Hut": 20, "yak": 4}, svg)
    status, out, err = bench(
        "run",
        "sketchtransfer",
        "--photos",
        "A",
        "--sketches",
        "B",
        "--rows",
        "none,rotation,supervised",
        *SETS,
        "--out",
        "out",
    )
    row = results()["rotation"]
    assert "adapted to and tested on all 24 images" in out and "mean over classes" in out
    assert (row["labelled"], row["unlabelled"], row["tested"]) == (18, 24, 24) and row["class_mean"]
    assert results()["supervised"]["status"] == "missing"  # it would be tested on what it trained on
    assert files.read(Path("out/weights/rotation"))[1].reading.sketches and ("redrawn" in err) != svg
    status, out, _ = bench("predict", "--weights", "out/weights/rotation", "B/yak")
    assert status == 0 and len(out.splitlines()) == 5


def test_stored_sketches_of_another_look_are_redrawn(folders):
    def opened(**look):
        folder = Path(f"look-{len(look)}")
        fdsl_gen.write(sketch_builder.select("cat,dog", "source", train_per_class=8, test_per_class=0, **look), folder)
        return everything(Sources(Path(), CPU, {"sketches": folder}).open("sketches", Stage(size=32, crop=32)).train)

    ours, theirs = opened(), opened(size=224, line_width=3, polarity="black-on-white")
    assert np.corrcoef(ours.ravel(), theirs.ravel())[0, 1] > 0.9


def test_labelled_sketches_leave_the_pool_and_are_never_tested(tmp_path, folders):
    write_images(tmp_path / "A", ["hut", "yak"], 6)
    roles = Roles(Sources(Path(), CPU, {"sketches": write_sketches(tmp_path / "B", {"hut": 9, "yak": 5})}))
    stage = Stage(data="A", unlabelled="sketches", test="sketches", size=32, crop=32, labelled_per_class=2)
    data = roles.data(stage, 0)
    known, pool, test = (
        {image.tobytes() for image in everything(one)} for one in (data.examples, data.unlabelled, data.test)
    )
    assert data.examples.targets.tolist() == [0, 0, 1, 1] and len(pool) == 10 and pool == test and not known & pool
    assert roles.data(stage, 1).examples.recipe != data.examples.recipe
    assert len(roles.data(dataclasses.replace(stage, unlabelled_per_class=3), 0).unlabelled) == 6


def test_labelled_per_class_adds_a_loss_and_a_row_beside_the_last(bench, folders, no_report):
    arguments = (
        "run",
        "sketchtransfer",
        "--photos",
        "photos",
        "--sketches",
        "drawn",
        "--rows",
        "rotation",
        *SETS,
        "--out",
        "out",
    )
    bench(*arguments)
    status, out, _ = bench(*arguments, "--labelled-per-class", 3)
    assert status == 0 and "labelled_per_class = 0" in out and "labelled_per_class = 3" in out
    assert (
        "examples" in results()["rotation"]["runs"][0][0]["losses"][0][1] and results()["rotation"]["unlabelled"] == 18
    )


@pytest.mark.parametrize("unlabelled", [(), ("--unlabelled-per-class", 0)])
def test_edge_match_learns_from_labelled_sketches_only_in_its_second_stage(bench, folders, no_report, unlabelled):
    data = ("--photos", "photos", "--sketches", "drawn", "--labelled-per-class", 3, *unlabelled)
    bench("run", "sketchtransfer", "--rows", "edge-match", *data, *SETS, "--out", "out")
    assert ["examples" in stage["losses"][0][1] for stage in results()["edge-match"]["runs"][0]] == [False, True]


def test_unlabelled_images_have_one_order_whatever_theirs_was():
    images = np.random.default_rng(0).integers(0, 256, (9, 4, 4, 1), np.uint8)
    a, b = (splits.Unlabelled(Arrays("", rows, range(9), list("abcdefghi"))) for rows in (images, images[::-1]))
    assert np.array_equal(everything(a), everything(b)) and a.recipe == b.recipe
