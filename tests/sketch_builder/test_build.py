"""Class maps, finding files, the properties of the splits, and the command."""

import collections
import json

import numpy as np
import pytest

import fdsl_gen
from fdsl_gen import Error
from sketch_builder import render, select, selection
from sketch_builder.catalogue import TABLE_1, class_map
from sketch_builder.cli import main
from sketch_builder.local import find_files
from tests.support import binary, everything, quickdraw_folder, scribbles, with_h5py

NAMES = [name for names in TABLE_1.values() for name in names]


@pytest.fixture
def source(tmp_path):
    return quickdraw_folder(tmp_path / "source", NAMES, 60)


def keys(data, split):
    part = data.splits()[split]
    return part.provenance(np.arange(len(part)))["key_id"].tolist()


def test_the_command_builds_table_1_under_cifars_labels(call, source):
    status, out, _ = call(main, "--source", source, "--train-per-class", 30, "--test-per-class", 14)
    assert status == 0 and "270 train and 126 test" in out and fdsl_gen.verify("sketches", pixels=True) == []
    data = fdsl_gen.load("sketches")
    assert data.classes[4] == "deer" and np.bincount(data.targets).tolist() == [30] * 4 + [0] + [30] * 5
    assert "CC BY 4.0" in data.credit and data.shape == (32, 32, 1)
    names = [name.decode() for name in with_h5py("sketches", "quickdraw_class")]
    assert [collections.Counter(names)[name] for name in TABLE_1["bird"]] == [5, 5, 4, 4, 4, 4, 4]
    for row, key in list(enumerate(keys(data, "train")))[::9]:
        file, place = divmod(key - 1, 10**6)
        assert names[row] == NAMES[file] and names[row] in TABLE_1[data.classes[data[row][1]]]
        assert np.array_equal(data[row][0], render(scribbles(60, file)[place:][:1])[0])


def test_splits_nest_and_follow_the_seed(source):
    small, large, other = (
        select("table1", source, train_per_class=n, test_per_class=9, seed=s) for n, s in ((10, 0), (33, 0), (10, 1))
    )
    assert keys(small, "test") == keys(large, "test") != keys(other, "test")
    assert set(keys(small, "train")) < set(keys(large, "train")) and not set(keys(large, "train")) & set(
        keys(large, "test")
    )


def test_the_stored_order_tells_nothing_of_the_labels(tmp_path):
    quickdraw_folder(tmp_path, ["cat", "dog"], 3000)
    (tmp_path / "cat.bin").write_bytes(binary(scribbles(400, 5), range(10**9, 10**9 + 400)))
    labels = select("cat,dog", tmp_path, train_per_class=400, test_per_class=0).targets
    assert (
        abs(np.corrcoef(labels, np.arange(800))[0, 1]) < 0.1 and abs(np.corrcoef(labels[1:], labels[:-1])[0, 1]) < 0.1
    )


def test_no_drawing_is_in_both_splits_by_key_or_by_strokes_within_or_across_files(tmp_path):
    cats, others = scribbles(200), scribbles(300, 1)
    (tmp_path / "cat.bin").write_bytes(binary(cats * 3 + others[:100], [*range(1, 601), *range(1, 101)]))
    (tmp_path / "dog.bin").write_bytes(binary(cats + others[100:], [*range(1001, 1201), *range(201, 401)]))
    data = select("cat,dog", tmp_path, train_per_class=50, test_per_class=120)
    train, test = ({image.tobytes() for image in everything(split)} for split in data.splits().values())
    assert not train & test and not set(keys(data, "train")) & set(keys(data, "test")) and len(data) == 100


def test_too_few_drawings_is_an_error_with_the_counts(tmp_path):
    (tmp_path / "cat.bin").write_bytes(
        binary([*scribbles(10), [], *scribbles(2)], recognized=[i % 2 == 0 for i in range(13)])
    )
    with pytest.raises(Error, match="cat has 6 of 7"):
        select("cat", tmp_path, train_per_class=5, test_per_class=2)
    assert len(select("cat", tmp_path, train_per_class=8, test_per_class=2, unrecognized=True)) == 8
    with pytest.raises(Error, match="cat has 10 of 11"):
        select("cat", tmp_path, train_per_class=9, test_per_class=2, unrecognized=True)


def test_format_and_order_of_a_file_do_not_change_the_dataset(source, tmp_path):
    lines = [json.dumps({"key_id": str(i + 1), "drawing": d, "word": "airplane"}) for i, d in enumerate(scribbles(60))]
    (tmp_path / "text").mkdir()
    (tmp_path / "text/airplane.ndjson").write_text("\n".join(reversed(lines)))
    a, b = (select("airplane", folder, train_per_class=20, test_per_class=5) for folder in (source, "text"))
    assert a.recipe == b.recipe and np.array_equal(everything(a), everything(b))
    (tmp_path / "text/airplane.ndjson").rename("text/dog.ndjson")
    with pytest.raises(Error, match="holds drawings of 'airplane'"):
        select("dog", "text")


def test_other_drawings_are_another_recipe(call, source):
    arguments = ("--classes", "cat", "--source", source, "--train-per-class", 5, "--test-per-class", 5)
    assert call(main, *arguments)[0] == call(main, *arguments)[0] == 0
    (source / "dog.bin").replace(source / "cat.bin")
    assert "another dataset (drawings" in call(main, *arguments)[2]


@pytest.mark.parametrize(
    "name",
    [
        "police car.bin",
        "full_simplified_police car.ndjson",
        "full%2Fbinary%2Fpolice%20car.bin",
        "police_car.csv",
        "Police Car.BIN",
        "sketchrnn_police car.full.npz",
        "police-car (1).ndjson.txt",
        "police car.ndjson.gz",
        "deep/er/PoliceCar.bin",
    ],
)
def test_files_are_found_under_the_names_that_people_give(tmp_path, name):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    for file in (name, "car.bin", "._police car.bin", "police car.npy"):
        (tmp_path / file).touch()
    assert find_files(tmp_path, ["police car", "car"]) == {"police car": tmp_path / name, "car": tmp_path / "car.bin"}


def test_linked_subfolders_are_followed_but_not_in_circles(source, tmp_path):
    (tmp_path / "top").mkdir()
    (tmp_path / "top/linked").symlink_to(source)
    (source / "back").symlink_to(tmp_path / "top")
    assert find_files(tmp_path / "top", ["dog"]) == {"dog": tmp_path / "top/linked/dog.bin"}


def test_missing_and_ambiguous_files_are_named(tmp_path):
    (tmp_path / "cat.bin").write_text("a")
    (tmp_path / "cat (1).bin").write_text("b")
    for names, message in ((["dog", "cat", "owl"], "no file for dog, owl"), (["cat"], "differ")):
        with pytest.raises(Error, match=message):
            find_files(tmp_path, names)


def test_class_maps(tmp_path):
    assert len(class_map("all")) == 345 and len(NAMES) == 21
    assert class_map("Police_Car, the eiffel tower,") == {
        "police car": ["police car"],
        "The Eiffel Tower": ["The Eiffel Tower"],
    }
    (tmp_path / "mine.TOML").write_bytes(
        b'\xef\xbb\xbf[classes]\r\npet = ["Cat", "dog"]\r\nnone = []\r\nbird = "owl"\r\n'
    )
    assert class_map("mine.TOML") == {"pet": ["cat", "dog"], "none": [], "bird": ["owl"]}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--classes polise-car", "nearest are police car"),
        ("--classes cat,Cat", "twice"),
        ("--classes no.toml", "can't be read"),
        ("--classes ,", "no QuickDraw class"),
        ("--size 15", "size must be"),
        ("--train-per-class 0 --test-per-class 0", "nothing to build"),
    ],
)
def test_wrong_usage_is_one_line(call, arguments, cause):
    status, _, err = call(main, "--source", ".", *arguments.split())
    assert status == 2 and cause in err and err.count("\n") == 1


def test_the_real_table_1(real_data):
    data = select("table1", real_data / "quickdraw/table1", train_per_class=3800, test_per_class=1000)
    train, test = ({image.tobytes() for image in everything(split)} for split in data.splits().values())
    assert (len(train), len(test)) == (34_200, 9000) and not train & test


def test_shuffling_in_pieces_gives_the_dataset_that_one_sort_gives(source, monkeypatch):
    whole = select("table1", source, train_per_class=40, test_per_class=9)
    monkeypatch.setattr(selection, "_MERGED_ROWS", 7)
    pieced = select("table1", source, train_per_class=40, test_per_class=9)
    assert pieced.recipe == whole.recipe and np.array_equal(everything(pieced), everything(whole))
    assert keys(pieced, "test") == keys(whole, "test")


def test_a_wrong_out_is_refused_before_any_source_is_read(call, source):
    status, _, err = call(main, "--source", "absent", "--out", source)
    assert status == 1 and "holds other files" in err
