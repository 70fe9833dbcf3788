"""TileDB against the formulas written out plainly, shapely's exact areas, and cairo."""

import numpy as np
import pytest
import shapely

from benchmarks.speed import peers
from fdsl_gen import Error, TileDB
from fdsl_gen.families.tiledb import corner_move, tile_outline
from fdsl_gen.raster import tiles

H = np.sqrt(3) / 2


def plain_outline(angles, u, w, segments=64):
    v = [1 + u + 1j * w, 0.5 + 1j * (H + w), -0.5 + 1j * (H - w), -1 - u - 1j * w]
    t, turns, pitch = np.linspace(0, 1, segments + 1), np.exp(1j * np.radians(angles)), 1.5 + u
    a, b, c = (
        (1 - t) ** 3 * p + 3 * (1 - t) ** 2 * t * (p + (q - p) * s) + 3 * (1 - t) * t**2 * (q + (p - q) * e) + t**3 * q
        for p, q, s, e in zip(v, v[1:], turns[::2], turns[1::2], strict=False)
    )
    d, e, f = -pitch - c.conj() - 1j * H, (b - 2j * H)[::-1], pitch - a.conj() - 1j * H
    return np.concatenate([a, *(edge[1:] for edge in (b, c, d, e, f))])


def polygon(ring):
    return shapely.Polygon(np.c_[ring.real, ring.imag][:-1])


def painted(data, rows):
    """Our images under keys 0, 1 and so on, and the same tilings for a peer."""
    out = np.empty((len(rows), *data.shape), np.uint8)
    data.render(*np.divmod(rows, data.instances), np.arange(len(rows)), out)
    return out, peers.tilings(data, rows, lambda key, j, i: list(tiles.colour(key, j, i).to_bytes(3, "little")))


def test_instances_walk_the_whole_grid_and_held_out_ones_lie_between():
    moves = np.array([corner_move(k, 0.3, 0.25) for k in range(1071)])
    assert len(np.unique(moves, axis=0)) == 1071
    assert np.allclose(np.unique(moves[:, 0]), np.linspace(-0.3, 0.3, 51))
    assert np.allclose(np.unique(moves[:, 1]), np.linspace(-0.25, 0.25, 21))
    assert np.histogram2d(*moves[:16].T, 3, [(-0.3, 0.3), (-0.25, 0.25)])[0].min() >= 1
    held = np.array([corner_move(-k, 0.3, 0.25) for k in range(1, 1001)])
    assert np.allclose((held + np.array([0.3, 0.25])) / [0.012, 0.025] % 1, 0.5)


def test_outlines_follow_the_formulas_never_cross_and_fill_their_cell_at_every_instance():
    ring = np.empty(385, complex)
    for angles in TileDB().parameters(np.arange(12)):
        for instance in range(-50, 1071):
            u, w = corner_move(instance, 0.3, 0.25)
            tile_outline(angles, u, w, ring)
            assert np.abs(ring - plain_outline(angles, u, w)).max() < 1e-9
            tile = polygon(ring)
            assert tile.is_valid
            assert tile.area == pytest.approx((1.5 + u) * 2 * H)


def test_no_category_crosses_itself_at_the_corners_of_the_grid():
    for angles in TileDB().parameters(np.arange(1000)):
        assert all(polygon(plain_outline(angles, u, w)).is_valid for u in (-0.3, 0.3) for w in (-0.25, 0.25))


def test_neighbours_leave_no_gap_and_no_overlap():
    data = TileDB(size=64, tile_height=24)
    frame = shapely.box(0, 0, 64, 64)
    for tiling in peers.tilings(data, np.arange(0, len(data), 9973)):
        pieces = [shapely.Polygon(np.add(tiling.outlines[m], (x, y))) & frame for x, y, m, *_ in tiling.tiles]
        assert sum(piece.area for piece in pieces) == pytest.approx(64**2)
        assert shapely.union_all(pieces, grid_size=1e-7).area == pytest.approx(64**2)


@pytest.mark.parametrize("size", [32, 45])
def test_without_an_outline_pixels_are_the_exact_area_blend(size):
    images, tilings = painted(TileDB(size=size, outline=0, tile_height=size // 3), np.arange(5) * 200_003)
    y, x = np.mgrid[:size, :size]
    pixels = shapely.box(x, y, x + 1, y + 1)
    for image, tiling in zip(images, tilings, strict=True):
        exact = np.zeros(image.shape)
        for x, y, mirrored, *colour in tiling.tiles:
            tile = shapely.Polygon(np.add(tiling.outlines[mirrored], (x, y)))
            exact += shapely.area(shapely.intersection(pixels, tile))[..., None] * colour
        assert np.abs(image - exact).max() < 1


@pytest.mark.parametrize(
    ("size", "outline"), [(32, 1), (33, 1), (100, 0.5), (255, 1), (256, 1), (256, 3), (1023, 1), (2048, 1)]
)
def test_images_agree_with_cairo(size, outline):
    images, tilings = painted(TileDB(size=size, outline=outline), np.arange(2 if size > 500 else 20) * 50_021)
    for image, tiling in zip(images, tilings, strict=True):
        surface = peers.cairo_painter(size, outline)(tiling)
        error = np.abs(
            image - np.frombuffer(surface.get_data(), np.uint8).reshape(size, size, 4)[..., 2::-1].astype(int)
        )
        assert error.mean() < 40 / max(size // 8, 12)  # errors lie along the borders, whose share is 1 / tile height
        assert error.max() < 110


def test_the_flattening_stays_close_to_the_curves():
    data = TileDB()
    for category, ring in enumerate(data.outlines(np.arange(30), np.zeros(30, int))[0]):
        fine = plain_outline(data.parameters([category])[0], 0, 0) * 16 / H
        assert polygon(ring).exterior.hausdorff_distance(polygon(fine).exterior) < 0.25


def test_extreme_ranges_render_or_are_refused():
    data = TileDB(categories=30, instances=40, size=32, tile_height=8, max_angle=90, max_u=0.45, max_w=0.45, outline=0)
    assert data.read(np.arange(len(data))).std() > 30
    with pytest.raises(Error, match="quarter"):
        TileDB(outline=9)


@pytest.mark.parametrize("size", [32, 103, 256])
def test_a_mask_numbers_the_tile_at_each_pixels_centre(size):
    data, rows = TileDB(size=size, masks=True), np.arange(3) * 200_003
    out, masks = np.empty((3, *data.shape), np.uint8), np.empty((3, size, size), np.uint8)
    data.render_masked(*np.divmod(rows, data.instances), np.arange(3), out, masks)
    images, tilings = painted(TileDB(size=size), rows)
    assert np.array_equal(out, images)
    for mask, tiling in zip(masks, tilings, strict=True):
        y, x = np.mgrid[:size, :size] + 0.5
        polygons = [shapely.Polygon(np.add(tiling.outlines[m], (left, top))) for left, top, m, *_ in tiling.tiles]
        numbers = [np.unique(mask[shapely.contains_xy(tile, x, y)]) for tile in polygons]
        assert max(map(len, numbers)) == 1 and sorted(np.concatenate(numbers)) == list(range(1, mask.max() + 1))


def test_more_tiles_than_a_mask_can_number_are_refused():
    with pytest.raises(Error, match="raise tile_height"):
        TileDB(tile_height=12, masks=True)
