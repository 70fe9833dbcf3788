"""Dead leaves and coloured fractals, against what their papers state."""

import colorsys

import numpy as np
import pytest

from fdsl_gen import ColourFractalDB, DeadLeavesDB, UsageError
from fdsl_gen.families.leaves import radius
from fdsl_gen.raster import density
from fdsl_gen.raster.shapes import paint_scenes
from fdsl_gen.raster.terrain import diamond_square


def test_radii_follow_the_papers_density():
    radii, grid = np.array([radius(key) for key in range(20_000)]), np.linspace(0.03, 1, 100_000)
    expected = np.cumsum(grid**-3 - 1)
    found = np.searchsorted(np.sort(radii), grid) / len(radii)
    assert abs(found - expected / expected[-1]).max() < 0.012 and 0.03 <= radii.min() < radii.max() <= 1


def test_the_leaves_cover_the_frame_without_the_last_one():
    leaves, ends = DeadLeavesDB(least_area=1).scenes(np.arange(20), np.arange(20))
    leaves["owner"][ends - 1] = 1
    masks = np.empty((20, 64, 64), np.uint8)
    paint_scenes(lambda rows: (leaves, ends), np.empty((20, 64, 64, 3), np.uint8), masks)
    assert masks.mean() < 0.005


def test_whole_views_of_a_category_are_one_picture_or_its_mirror_image():
    greys = DeadLeavesDB(size=48, least_area=1, textured=False, instances=6).read(np.arange(12)).mean(3)
    both = np.concatenate([greys, greys[:, :, ::-1]]).reshape(24, -1)
    likeness = np.corrcoef(both)[0].reshape(2, 12).max(0)
    assert likeness[:6].min() > 0.9 and likeness[6:].max() < 0.4


def test_systems_have_the_papers_singular_values_and_odds():
    data, counts = ColourFractalDB(categories=300), set()
    for system in map(data.system, range(300)):
        n, matrices = len(system), system[:, :4].reshape(-1, 2, 2)
        singular, areas = np.linalg.svd(matrices, compute_uv=False), abs(np.linalg.det(matrices))
        assert singular.max() <= 1 + 1e-9 and (5 + n) / 2 <= (singular @ [1, 2]).sum() <= (6 + n) / 2
        assert np.allclose(system[:, 6], areas / areas.sum()) and abs(system[:, 4:6]).max() <= 1
        counts.add(n)
    assert counts == {2, 3, 4}


def test_visits_match_a_measure_that_is_known_exactly():
    """Four maps onto the quarters of a square give each cell the product of the odds on the way to it."""
    odds = np.array([[0.4, 0.1], [0.2, 0.3]])
    system = np.array([[0.5, 0, 0, 0.5, x, y, odds[y, x]] for y in (0, 1) for x in (0, 1)])
    counts = np.empty((10, 10), np.int32)
    density.visits(system, 3, 500_001, 1 + 1j, 0j, counts)
    assert counts.sum() == 500_001
    assert abs(counts[1:-1, 1:-1] / 500_001 - np.kron(np.kron(odds, odds), odds)).sum() < 0.05


@pytest.mark.parametrize("factor", [1, 3])
def test_hue_follows_density_and_the_ground_shows_elsewhere(factor):
    counts = np.random.default_rng(0).integers(0, 6, (14, 14), np.int32)
    figure, ground = np.array([0.8, 1, 0.7, 0.9]), np.array([0.1, 0.5, 0.3, 0.4])
    image = np.empty((12 // factor, 12 // factor, 3), np.uint8)
    density.colour(counts, np.zeros((12, 12), np.float32), figure, ground, image)
    colours = [colorsys.hsv_to_rgb((0.8 + visits / 5 * 255 / 256) % 1, 0.7, 0.9) for visits in range(1, 6)]
    expected = 255 * np.array([colorsys.hsv_to_rgb(0.35, 0.3, 0.4), *colours])[counts[1:-1, 1:-1]]
    assert abs(image - expected.reshape(len(image), factor, -1, factor, 3).mean((1, 3))).max() < 1.1


@pytest.mark.parametrize("size", [32, 100, 131])
def test_each_new_point_of_the_ground_lies_near_the_mean_of_its_four_neighbours(size):
    field = diamond_square(5, 0.6, size)[:size, :size].astype(float)
    amplitude = 0.6 ** np.ceil(np.log2(size - 3))
    middle, (y, x) = field[1:-1, 1:-1], np.mgrid[1 : size - 1, 1 : size - 1]
    diamonds = middle - (field[:-2, :-2] + field[:-2, 2:] + field[2:, :-2] + field[2:, 2:]) / 4
    squares = middle - (field[:-2, 1:-1] + field[2:, 1:-1] + field[1:-1, :-2] + field[1:-1, 2:]) / 4
    for moves in (diamonds[(y % 2 == 0) & (x % 2 == 0)], squares[(y + x) % 2 == 1]):
        assert abs(moves).max() < 1.001 * amplitude and moves.std() == pytest.approx(amplitude / 3**0.5, rel=0.1)


def test_too_large_a_drawing_is_refused():
    with pytest.raises(UsageError, match="at most 2,048"):
        ColourFractalDB(size=1024, supersample=3)
