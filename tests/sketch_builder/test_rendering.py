import numpy as np
import pytest
import shapely
import xxhash
from hypothesis import given
from hypothesis import strategies as st

from fdsl_gen import UsageError
from sketch_builder import read, render
from sketch_builder.rendering import from_lists
from tests.support import scribbles


def test_the_official_bitmaps(real_data):
    cats = read(real_data / "quickdraw/simplified/cat.ndjson")
    official = np.load(real_data / "quickdraw/numpy_bitmap/cat.npy").reshape(1000, 28, 28, 1)
    assert np.array_equal(render(cats, 28, renderer="cairo"), official)
    ours = render(cats, 28).astype(int)
    assert np.abs(ours - official).mean() <= 1.2 and ours.sum() == pytest.approx(official.sum(), rel=0.01)


def test_raw_drawings_render_close_to_their_simplified_twins(real_data):
    errors = []
    for path in (real_data / "quickdraw/raw").iterdir():
        raw, simplified = read(path), read(real_data / "quickdraw/simplified" / path.name)
        _, ours, theirs = np.intersect1d(raw.key_ids, simplified.key_ids, return_indices=True)
        errors += np.abs(render(raw[ours]).astype(int) - render(simplified[theirs])).mean((1, 2, 3)).tolist()
    assert len(errors) > 100 and np.mean(errors) < 2 and max(errors) < 8


@pytest.mark.parametrize(("size", "width"), [(16, 16), (33, 16), (57, 16), (100, 4), (224, 16), (64, 48), (1024, 16)])
def test_numba_agrees_with_cairo(size, width):
    ours, cairo = (
        render(scribbles(12), size, line_width=width, renderer=name).astype(int) for name in ("numba", "cairo")
    )
    assert np.abs(ours - cairo).mean() < 2 and ours.sum() == pytest.approx(cairo.sum(), rel=0.015)


def test_pixels_match_their_digest():
    drawings = [[[[0, 255, 30], [0, 90, 200]], [[77], [140]]], [[[-3.5, 410.25, 9], [2, 8, 300], [0, 1, 2]]]]
    assert xxhash.xxh3_64_hexdigest(render(drawings).tobytes() + render(drawings, 99).tobytes()) == "19b5b1da61448975"


@pytest.mark.parametrize("renderer", ["numba", "cairo"])
def test_dots_show_and_blank_drawings_are_reported(renderer):
    dots = [[[[5], [5]]], [[[5, 5], [5, 5]]], [[[700.5], [-3], [0]]]]
    assert render(dots, renderer=renderer).max((1, 2, 3)).min() > 100
    with pytest.warns(UserWarning, match="2 drawings rendered blank, the first at index 1"):
        render([dots[0], [], [[[], []]]], renderer=renderer)


def test_lists_arrays_and_polarity():
    drawings = scribbles(3)
    assert np.array_equal(render([[np.array(stroke) for stroke in drawing] for drawing in drawings]), render(drawings))
    assert np.array_equal(render(drawings, polarity="black-on-white"), 255 - render(drawings))
    assert render([]).shape == (0, 32, 32, 1)
    for wrong in (drawings[0], [[[[1, np.nan], [1, 2]]]], [object()], "cat"):
        with pytest.raises(UsageError, match="list of strokes"):
            render(wrong)


@given(st.integers(0, 10**6), st.floats(1e-3, 1e3))
def test_simplifying_frames_a_stroke_and_keeps_it_within_epsilon(seed, scale):
    points = np.random.default_rng(seed).normal(0, scale, (2, 200)).cumsum(1)
    (stroke,) = from_lists([[points]])[0]
    framed = (points - points.min(1, keepdims=True)) * 255 / np.ptp(points, axis=1).max()
    assert stroke.shape[1] < 200
    assert shapely.distance(shapely.points(framed.T), shapely.LineString(stroke.T)).max() <= 2 + 0.71
