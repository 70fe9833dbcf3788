"""Families made of thin marks look like their published picture at every size."""

import cv2
import numpy as np
import pytest

from fdsl_gen import BezierCurveDB, FractalDB, UsageError, VisualAtom
from fdsl_gen.raster import lines
from tests.support import everything

thin_families = pytest.mark.parametrize("family", [BezierCurveDB, FractalDB, VisualAtom])
ROWS = np.array([30, 60, 100, 140, 300, 700]) * 1000 + 7


def reduced(images, size):
    return np.stack([cv2.resize(image.astype(float), (size, size), interpolation=cv2.INTER_AREA) for image in images])


@thin_families
@pytest.mark.parametrize("size", [32, 47, 224])
def test_a_small_image_is_the_published_one_reduced(family, size):
    assert np.abs(family(size=size).read(ROWS)[..., 0] - reduced(family().read(ROWS), size)).max() < 0.51


@thin_families
def test_a_large_image_reduces_to_nearly_the_published_one(family):
    large, published = reduced(family(size=1024).read(ROWS), 32), reduced(family().read(ROWS), 32)
    assert np.abs(large - published).sum() < 0.2 * published.sum()


@pytest.mark.parametrize(
    "data",
    [
        *(BezierCurveDB(size=size, line_weight=0.1, categories=1, instances=40) for size in (32, 100, 257, 384, 512)),
        BezierCurveDB(size=2048, line_weight=0.1, categories=1, instances=2),
        *(VisualAtom(size=size, max_orbits=1, categories=20, instances=2) for size in (32, 767)),
        *(FractalDB(size=size, points=1000, categories=1, instances=4) for size in (32, 1024)),
    ],
    ids=lambda data: f"{data.family} {data.size}",
)
def test_the_faintest_settings_give_no_blank_image(data):
    assert min(image.std() for image in everything(data)) >= 2


def test_a_brightened_image_is_still_the_same_picture():
    small, published = (
        everything(BezierCurveDB(size=s, line_weight=0.1, categories=1, instances=9)) for s in (32, 256)
    )
    for ours, theirs in zip(small, reduced(published, 32), strict=True):
        assert theirs.std() < 2 <= ours.std() < 3 and np.corrcoef(ours.ravel(), theirs.ravel())[0, 1] > 0.99


@pytest.mark.parametrize(("width", "shares"), [(1.5, [0.25, 1, 0.25]), (3, [1, 1, 1]), (4, [0.5, 1, 1, 1, 0.5])])
def test_widening_is_a_box_filter(width, shares):
    coverage, out = lines.new_sheet(70)[0], np.empty((70, 70), np.uint8)
    coverage[5:71, 40:71] = np.random.default_rng(0).integers(0, 50, (66, 31))
    box = np.outer(shares, shares) / width
    expected = cv2.filter2D(coverage[1:71, 1:71].astype(float), -1, box, borderType=cv2.BORDER_CONSTANT)
    lines.develop_wide(coverage, float(width), np.arange(256, dtype=np.uint8), out)
    assert np.abs(out - expected).max() < 0.51 and not coverage.any()


@thin_families
def test_the_recipe_records_what_followed_the_size(family):
    data = family(size=40, categories=2, instances=2)
    settings = {name: value for name, value in data.recipe.items() if name not in ("family", "revision")}
    assert settings["supersample"] == family().size / 40
    assert np.array_equal(everything(family(**settings)), everything(data))


@pytest.mark.parametrize("settings", [{"size": 2048, "supersample": 3}, {"size": 32, "supersample": 1.01}])
def test_a_supersample_that_is_too_large_or_does_nothing_is_refused(settings):
    with pytest.raises(UsageError, match="supersample"):
        VisualAtom(**settings)
