"""Every format gives the drawings that were put in, and names what is wrong with a bad file."""

import csv
import gzip
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from fdsl_gen import Error
from sketch_builder import read
from tests.support import ROOT, binary, scribbles

DRAWINGS = scribbles(6)
ROWS = [
    {"word": "cat", "countrycode": "NA", "recognized": i != 2, "key_id": str(2**62 + i), "drawing": d}
    for i, d in enumerate(DRAWINGS)
]
NDJSON = "".join(json.dumps(row) + "\n" for row in ROWS)
BINARY = binary(DRAWINGS, [2**62 + i for i in range(6)], [i != 2 for i in range(6)])


def table(separator=","):
    csv.writer(text := io.StringIO(), delimiter=separator).writerows([ROWS[0], *(row.values() for row in ROWS)])
    return text.getvalue()


def archive(**arrays):
    np.savez_compressed(content := io.BytesIO(), **arrays)
    return content.getvalue()


def array(values):
    np.save(content := io.BytesIO(), values)
    return content.getvalue()


def offsets(drawings):
    made = np.empty(len(drawings), object)
    for i, drawing in enumerate(drawings):
        rows = np.vstack([np.c_[xs, ys, np.arange(len(xs)) == len(xs) - 1] for xs, ys in drawing])
        made[i] = np.c_[np.diff(rows[:, :2], axis=0, prepend=0), rows[:, 2]].astype(np.int16)
    return made


def saved(name, content):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def lists(drawings):
    return [[stroke.tolist() for stroke in drawing] for drawing in drawings]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("cat.BIN", BINARY),
        ("cat.ndjson", NDJSON),
        ("cat.NDJSON", "\ufeff\n" + NDJSON.replace("\n", "\r\n \r\n")),
        ("cat.ndjson.txt", NDJSON.replace("\n", "\r").strip()),
        (
            "cat.jsonl",
            "\n".join(json.dumps(row | {"key_id": int(row["key_id"])}, separators=(",", ":")) for row in ROWS),
        ),
        ("cat.csv", table()),
        ("cat.CSV", "\ufeff" + table(";").replace("True", "TRUE").replace("drawing", "Drawing") + ";;;;\r\n\r\n"),
        ("cat.tsv", "My cats\n" + table("\t").replace("key_id", "Key Id")),
        ("cat.ndjson.gz", gzip.compress(NDJSON.encode())),
        ("cat.CSV.GZ", gzip.compress(table().encode())),
        ("cat.bin.gz", gzip.compress(BINARY)),
        ("unpacked by a browser.ndjson.gz", NDJSON),
    ],
    ids=range(12),
)
def test_files_as_people_save_them_give_the_same_drawings(name, content):
    found = read(saved(name, content))
    assert lists(found) == DRAWINGS and lists(found[[4, 1]]) == [DRAWINGS[4], DRAWINGS[1]]
    assert found.key_ids.tolist() == [2**62 + i for i in range(6)] and found.recognized.tolist() == [
        i != 2 for i in range(6)
    ]


@pytest.mark.parametrize("name", ["cat.npz", "renamed.npy"])
def test_sketch_rnn_files_give_train_then_valid_then_test(name):
    content = archive(test=offsets(DRAWINGS[5:]), train=offsets(DRAWINGS[:3]), valid=offsets(DRAWINGS[3:5]))
    assert lists(read(saved(name, content))) == DRAWINGS


@pytest.mark.parametrize("names", [("train", "val", "test"), ("Train", "validation", "more"), ("a", "b", "c")])
def test_every_array_of_drawings_is_read_whatever_its_name(names):
    parts = {name: offsets(DRAWINGS[2 * i : 2 * i + 2]) for i, name in enumerate(names)}
    content = archive(labels=np.arange(6), words=np.array(["cat"] * 6, object), **parts)
    assert lists(read(saved("cat.npz", content))) == DRAWINGS


def test_a_npy_file_holds_many_drawings_or_one():
    assert lists(read(saved("many.npy", array(offsets(DRAWINGS))))) == DRAWINGS
    assert lists(read(saved("one.npy", array(offsets(DRAWINGS)[0].astype(np.float32))))) == DRAWINGS[:1]


def test_a_gzip_file_is_unpacked_only_up_to_the_limit(monkeypatch):
    monkeypatch.setattr("sketch_builder.formats._MOST_UNPACKED", 100)
    with pytest.raises(Error, match="unpacks to over"):
        read(saved("a.ndjson.gz", gzip.compress(NDJSON.encode())))


def test_a_python_2_pickle_is_read():
    import zipfile

    array = b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R(K\x01%bcnumpy\ndtype\nU\x02%bK\x00K\x01\x87R(K\x03U\x01%bNNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb\x89%btb"  # noqa: E501
    inner = array % (b"K\x02K\x03\x86", b"i2", b"<", b"U\x0c" + np.array([[0, 0, 0], [-200, 0, 1]], "<i2").tobytes())
    np.lib.format.write_array_header_1_0(head := io.BytesIO(), {"descr": "|O", "fortran_order": False, "shape": (1,)})
    with zipfile.ZipFile("old.npz", "w") as file:
        file.writestr(
            "train.npy", head.getvalue() + b"\x80\x02" + array % (b"K\x01\x85", b"O8", b"|", b"]" + inner + b"a") + b"."
        )
    assert lists(read("old.npz")) == lists([[np.array([[255, 0], [0, 0]])]])


class Trap:
    def __reduce__(self):
        return os.mkdir, ("sprung",)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.bin", BINARY[:-1], "ends inside record 6"),
        ("a.bin", BINARY + bytes(170), "damaged at record 7"),
        ("a.bin", NDJSON, "damaged at record 1"),
        ("a.bin", "\n<!DOCTYPE html><title>404</title>", "HTML"),
        ("a.bin", "", "empty"),
        ("a.ndjson", "\n" + NDJSON[:-9], "line 7"),
        ("a.ndjson", NDJSON + '{"drawing": [[[1, 2], [3]]]}', "line 7: the drawing is not"),
        ("a.ndjson", NDJSON + '{"drawing": [[[1, null], [3, 4]]]}', "line 7: the drawing is not"),
        ("a.ndjson", NDJSON.encode("utf-16"), "not UTF-8"),
        ("a.csv", table()[:-20], "line 7"),
        ("a.csv", table().replace(str(2**62 + 1), "4.61169E+18"), "line 3: key_id"),
        ("a.csv", "x,y\n1,2\n", "no header"),
        ("a.npy", array(np.zeros((2, 784), np.uint8)), "no strokes"),
        ("a.npz", archive(train=offsets(DRAWINGS))[:-30], "damaged"),
        ("a.npz", archive(other=np.zeros(3)), "no strokes"),
        ("a.npz", archive(train=np.zeros((2, 4, 5))), "drawing 1 is not"),
        ("a.npz", archive(train=np.array([Trap()])), "asks for posix.mkdir"),
        ("a.npy", array(np.array([Trap()])), "asks for posix.mkdir"),
        ("a.npy", array(np.zeros((2, 28, 28), np.uint8)), "no strokes"),
        ("a.ndjson.gz", gzip.compress(NDJSON.encode())[:-20], "cut short"),
        ("a.png", "picture", "unknown ending"),
    ],
    ids=range(21),
)
def test_a_bad_file_is_named_with_its_record_or_line(name, content, message):
    with pytest.raises(Error, match=f"^{name}.*{message}"):
        read(saved(name, content))
    assert not Path("sprung").exists()


def test_one_official_record(real_data):
    from benchmarks.speed.scripts import struct_loop

    path = real_data / "quickdraw" / "one-official-record.bin"
    ((key, _, strokes),) = struct_loop(path)
    assert read(path).key_ids.tolist() == [key] and lists(read(path)) == [
        [list(map(list, stroke)) for stroke in strokes]
    ]


def test_fuzzed_files_parse_like_the_oracles_or_fail_cleanly_under_bounds_checks(tmp_path):
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1", "PYTHONPATH": str(ROOT)}
    done = subprocess.run(
        [sys.executable, "-m", "tests.sketch_builder.fuzz"], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-2000:]
    assert all(min(counts) > 20 for counts in json.loads(done.stdout).values())
