import multiprocessing
import pickle

import numpy as np
import pytest

from fdsl_gen import Error, FractalDB
from fdsl_gen.families import fractal
from fdsl_gen.raster import chaos
from tests.support import everything

TRIANGLE = "0.5,0,0,0.5,0,0,0.25\n0.5,0,0,0.5,0.5,0,0.25\n0.5,0,0,0.5,0.25,0.5,0.5\n"


def from_text(folder, content, name="triangle.csv"):
    folder.mkdir()
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return FractalDB(ifs=folder, instances=30, size=64, points=5000)


def test_the_official_search_repeats_the_official_files(real_data):
    official = FractalDB(ifs=real_data / "fractaldb")
    assert official.categories == 1000 and official.classes[999] == "00999"
    searched = FractalDB(categories=100, search="official")
    assert np.abs(searched.parameters(np.arange(100)) - official.parameters(np.arange(100))).max() < 1e-14
    assert (official.read(np.arange(0, len(official), 997)) > 0).mean((1, 2, 3)).min() > 0.009


def test_found_categories_fill_a_fifth_of_the_image_on_a_plain_orbit():
    data, choices = FractalDB(), np.random.default_rng(0).random(100_000)
    systems = [data.system(category) for category in range(30)]
    assert np.median([chaos.single_orbit_fill(system, choices, 512, 6) for system in systems]) > 0.2
    for a, b, c, d, *_, p in (system.T for system in systems):
        assert 2 <= len(p) <= 7 and np.allclose(p, abs(a * d - b * c) / abs(a * d - b * c).sum())


def test_a_thousand_instances_are_25_weights_by_10_draws_by_4_flips():
    weights, flips, _, masks = fractal._variations(np.zeros(1000, int), np.arange(1000))
    assert len(set(zip(masks, flips, strict=True))) == 1000 and len(set(masks)) == 250
    assert len(set(weights[:25])) == 25 and len(set(masks[:100])) == 100
    factors = {tuple(next(fractal._weighted(np.ones((1, 7)), weight))[0].round(9)) for weight in range(25)}
    assert factors == {(1,) * 7} | {(1,) * i + (f,) + (1,) * (6 - i) for i in range(6) for f in (0.2, 0.6, 1.4, 1.8)}


def test_workers_do_not_repeat_the_search(monkeypatch):
    data = FractalDB(categories=3, size=32)
    worker = multiprocessing.get_context("fork").Process(target=data.read, args=([0, 1000],))
    worker.start()
    worker.join()
    spawned = pickle.dumps(FractalDB(categories=3, size=32))
    monkeypatch.setattr(fractal, "_keyed_search", None)
    assert np.array_equal(data.read([1, 1001]), pickle.loads(spawned).read([1, 1001]))


@pytest.mark.parametrize(
    "variant",
    [
        "\ufeff" + TRIANGLE.replace("\n", "\r\n"),
        TRIANGLE.replace(",", ";").replace(".", ","),
        TRIANGLE.replace(",", "\t"),
        TRIANGLE.replace(",", " "),
        "A, B, C, D, E, F, P\n\n" + TRIANGLE.replace("\n", ",\n,,,\n"),
    ],
)
def test_files_as_people_save_them_give_the_same_dataset(tmp_path, variant):
    clean, saved = from_text(tmp_path / "a", TRIANGLE), from_text(tmp_path / "b", variant, "triangle.CSV")
    assert clean.recipe == saved.recipe and np.array_equal(everything(clean), everything(saved))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TRIANGLE.replace("0.25,0.5,0.5", "0.25"), "triangle.csv, row 3"),
        (TRIANGLE.replace("0.5,0,0.25", "nan,0,0.25"), "triangle.csv, row 2"),
        (TRIANGLE[:44], "add up to 0.5"),
        ("", "0 rows"),
        (TRIANGLE.encode("utf-16"), "not UTF-8"),
        (TRIANGLE.replace("0.5,0,0,0.5", "3,0,0,3"), "triangle diverges"),
    ],
)
def test_a_malformed_file_is_named(tmp_path, content, message):
    with pytest.raises(Error, match=message):
        from_text(tmp_path / "a", content).read([0])
