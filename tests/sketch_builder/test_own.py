"""Folders of a user's own stroke files."""

import json
from pathlib import Path

import numpy as np
import pytest

import fdsl_gen
from fdsl_gen import Error
from sketch_builder import holds_strokes, read, render, select, to_svg
from sketch_builder.cli import main
from tests.support import binary, everything, scribbles


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)


def svgs(folder, count, seed):
    return {f"{folder}/{i}.svg": to_svg(drawing) for i, drawing in enumerate(scribbles(count, seed))}


def ndjson(count, seed):
    return "\n".join(json.dumps({"key_id": i + 1, "drawing": d}) for i, d in enumerate(scribbles(count, seed)))


def counts(data):
    return {
        name: np.bincount(part.targets, minlength=len(data.classes)).tolist() for name, part in data.splits().items()
    }


def test_the_command_uses_every_drawing_and_says_where_each_came_from(call):
    write(svgs("mine/cat", 10, 0) | {"mine/Größe 2/a.ndjson": ndjson(8, 1), "mine/Größe 2/deep/b.ndjson": ndjson(7, 2)})
    write({"mine/gizmo.bin": binary(scribbles(3, 3)), "mine/notes.json": "{}"})
    status, _, err = call(main, "--source", "mine")
    data = fdsl_gen.load("sketches")
    assert status == 0 and "notes.json" in err and data.classes == ["Größe 2", "cat", "gizmo"]
    assert counts(data) == {"train": [12, 8, 2], "test": [3, 2, 1]}
    assert "quick" not in Path("sketches/manifest.json").read_text().lower()
    origin = data.provenance(np.arange(len(data)))
    for row, (file, index) in enumerate(zip(origin["source_file"], origin["source_index"], strict=True)):
        assert file.decode().startswith(data.classes[data[row][1]])
        assert np.array_equal(data[row][0], render([read(Path("mine", file.decode()))[int(index)]])[0])
    assert call(main, "--source", "mine")[0] == 0
    fdsl_gen.export("sketches", "exported", "imagefolder")


def test_counts_and_classes_can_be_chosen():
    write(svgs("mine/cat", 10, 0) | svgs("mine/dog", 6, 1) | svgs("mine/sea-star", 5, 2))
    assert counts(select(source="mine", test_per_class=0)) == {"train": [10, 6, 5]}
    assert counts(select("Sea Star,cat", "mine", train_per_class=2)) == {"train": [2, 2], "test": [1, 2]}
    assert counts(select({"pet": ["cat", "dog"], "none": []}, "mine", test_per_class=4))["train"] == [12, 0]
    with pytest.raises(Error, match="mine has no class 'dig': the nearest are dog"):
        select("dig", "mine")
    with pytest.raises(Error, match="sea-star has 5 of 6"):
        select(source="mine", train_per_class=5, test_per_class=1)


@pytest.mark.parametrize("held_out", ["test", "Val"])
def test_given_splits_are_kept_inside_a_wrapper_and_share_no_drawing(held_out):
    write(svgs("top/set/train/a", 7, 0) | svgs("top/set/train/b", 4, 1))
    write(svgs(f"top/set/{held_out}/a", 2, 0) | svgs(f"top/set/{held_out}/b", 3, 2))
    data = select(source="top")
    train, test = ({image.tobytes() for image in everything(part)} for part in data.splits().values())
    assert data.classes == ["a", "b"] and counts(data) == {"train": [5, 4], "test": [2, 3]} and not train & test


def test_a_class_may_be_called_train():
    write(svgs("mine/train", 2, 0) | svgs("mine/tram", 2, 1))
    assert select(source="mine").classes == ["train", "tram"]


def test_svg_files_read_by_several_processes_give_the_same_dataset_and_errors():
    write(svgs("mine/a", 30, 0) | {"mine/a/15.ndjson": ndjson(3, 2)} | svgs("mine/b", 20, 1))
    one, two = (select(source="mine", workers=workers) for workers in (1, 2))
    rows = np.arange(len(one))
    assert one.recipe == two.recipe and np.array_equal(everything(one), everything(two))
    assert np.array_equal(one.provenance(rows)["source_file"], two.provenance(rows)["source_file"])
    write({"mine/a/20.svg": "<svg", "mine/b/7.svg": ""})
    with pytest.raises(Error, match=r"a/20\.svg is cut short.*b/7\.svg"):
        select(source="mine", workers=2)


def test_loose_and_unreadable_files_are_errors():
    write(svgs("loose", 2, 0) | svgs("mine/a", 2, 0) | {"mine/a/x.svg": "<svg", "mine/b/y.ndjson": "{"})
    with pytest.raises(Error, match="folder named for its class"):
        select(source="loose")
    with pytest.raises(Error, match=r"x\.svg.*y\.ndjson"):
        select(source="mine")


@pytest.mark.parametrize(
    ("files", "strokes"),
    [
        (["a/1.svg", "b/1.SVG", "cover.png"], True),
        (["cat.bin", "1.png", "2.png"], True),
        (["gizmo.ndjson.gz"], True),
        (["a/1.png", "b/1.jpg", "logo.svg"], False),
        (["a/1.png", "manifest.json", "labels.csv", "train.csv", "features.npy"], False),
        (["manifest.json", "train-00000.h5"], False),
    ],
)
def test_stroke_folders_are_told_from_others(files, strokes):
    write({f"folder/{name}": "x" for name in files})
    assert holds_strokes("folder") is strokes
