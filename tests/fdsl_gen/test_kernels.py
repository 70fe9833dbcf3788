"""Each kernel against a short, plain oracle."""

import itertools

import cairocffi as cairo
import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.speed.peers import construction
from fdsl_gen import BezierCurveDB, PerlinNoiseDB, VisualAtom
from fdsl_gen.families.bezier import control_point
from fdsl_gen.families.shells import shell_pair
from fdsl_gen.raster import chaos, noise, patches
from fdsl_gen.raster.blank import blank_rows
from fdsl_gen.raster.curves import turn
from fdsl_gen.raster.random import bits32, integer, subkey, uniform
from fdsl_gen.raster.wiggle import noise_1d


def rendered(data, category, key):
    data.render(np.array([category]), np.array([0]), np.array([key]), out := np.empty((1, *data.shape), np.uint8))
    return out[0, ..., 0].astype(int)


def test_subkey_is_splitmix64():
    assert [subkey(1234567, i) % 2**64 for i in range(2)] == [6457827717110365317, 3203168211198807973]


def test_random_numbers_are_even_and_unrelated():
    draws = np.array([[uniform(5, i, 0, 1), bits32(5, i) / 2**32, bits32(6, i) / 2**32] for i in range(20_000)])
    assert all(np.ptp(np.histogram(column, 10, (0, 1))[0]) < 250 for column in draws.T)
    assert np.abs(np.corrcoef(np.c_[draws[1:], draws[:-1]].T) - np.eye(6)).max() < 0.03
    assert {integer(5, i, 2, 7) for i in range(200)} == set(range(2, 8))


@given(st.floats(-50, 50))
def test_turn_is_the_complex_exponential(turns):
    assert abs(turn(turns) - np.exp(2j * np.pi * turns)) < 1e-12


def test_blank_means_a_deviation_under_two():
    random = np.random.default_rng(0)
    images = random.normal(90, random.uniform(1.8, 2.2, (200, 1, 1, 1)), (200, 50, 50, 1)).astype(np.uint8)
    assert blank_rows(images).tolist() == np.flatnonzero(images.reshape(200, -1).std(1) < 2).tolist()


def test_shells_make_square_grids():
    assert all({shell_pair(n) for n in range(k * k)} == set(np.ndindex(k, k)) for k in range(1, 12))


@pytest.mark.parametrize(("size", "category", "octaves"), [(32, 255, 1), (33, 0, 1), (100, 77, 3), (256, 1290, 1)])
def test_perlin_agrees_with_the_textbook(size, category, octaves):
    data, total = PerlinNoiseDB(size=size, octaves=octaves), 0
    for octave in range(octaves):
        across, down = (data.parameters([category])[0] * 2**octave).astype(int)
        lattice = np.array(
            [[noise.gradient(subkey(9, octave), j, i) for j in range(across + 1)] for i in range(down + 1)]
        )
        (i, dy), (j, dx) = (
            np.divmod((axis + 0.5) * n / size, 1)
            for axis, n in zip(np.mgrid[:size, :size], (down, across), strict=True)
        )
        for a, b in np.ndindex(2, 2):
            g = lattice[i.astype(int) + a, j.astype(int) + b]
            wy, wx = (6 * t**5 - 15 * t**4 + 10 * t**3 for t in (1 - abs(dy - a), 1 - abs(dx - b)))
            total = total + wx * wy * (g.real * (dx - b) + g.imag * (dy - a)) / 2**octave
    assert np.abs(rendered(data, category, 9) - (total - total.min()) / np.ptp(total) * 255).max() < 0.51


@pytest.mark.parametrize(("size", "category"), [(256, 0), (256, 40), (256, 700), (57, 20)])
def test_bezier_agrees_with_cairo(size, category):
    data = BezierCurveDB(size=size, supersample=1)
    count, divisions = data.parameters([category])[0].astype(int)
    controls = np.array([control_point(3, i, size) for i in range(count)])
    surface = cairo.ImageSurface(cairo.FORMAT_ARGB32, size, size)
    context = cairo.Context(surface)
    context.set_line_width(1)
    context.set_source_rgba(1, 1, 1, data.line_weight)
    for line in construction(np.c_[controls.real, controls.imag], divisions):
        for p, q in itertools.pairwise(line):
            context.move_to(*p)
            context.line_to(*q)
            context.stroke()
    theirs, ours = np.frombuffer(surface.get_data(), np.uint8)[::4].reshape(size, size), rendered(data, category, 3)
    assert np.abs(ours - theirs)[theirs > 0].mean() < 15  # Wu's method spreads a slanted line less widely
    assert ours.sum() == pytest.approx(theirs.sum(), rel=0.03)


@pytest.mark.parametrize(("size", "category"), [(512, 0), (512, 1), (512, 2), (99, 3)])
def test_visualatom_agrees_with_numpy_and_opencv(size, category):
    data, key, margin = VisualAtom(size=size, max_orbits=25, supersample=1), 11, 400
    q, orbits, eta, r, sx, sy, n1, n2 = data.parameters([category])[0]
    t = 2 * np.pi * np.arange(q) / q
    heading = np.c_[np.cos(t), np.sin(t)] * size / 512
    points = [uniform(key, axis, 0, size) for axis in (0, 1)] + r * heading * [sx, sy]
    canvas = np.zeros((size + 2 * margin,) * 2, np.uint8)  # OpenCV moves a line's ends when it clips
    for orbit in range(int(orbits)):
        own = subkey(key, 2 + orbit)
        wiggle = np.array([[noise_1d(subkey(own, axis), i) for axis in (0, 1)] for i in range(int(q))])
        points = points + heading * (eta * (1 - wiggle) + (np.sin(n1 * t) + np.sin(n2 * t))[:, None] / 2)
        cv2.polylines(canvas, [np.floor(points).astype(np.int32) + margin], True, (integer(own, 2, 0, 255),))
    theirs, ours = canvas[margin:-margin, margin:-margin], rendered(data, category, key)
    assert (ours != theirs).sum() < 0.3 * (theirs > 0).sum()  # lines break ties between two pixels differently
    assert ours.sum() == pytest.approx(theirs.sum(), rel=0.02)
    assert (cv2.dilate(theirs, np.ones((3, 3)))[1:-1, 1:-1] > 0)[ours[1:-1, 1:-1] > 0].all()


def test_one_dimensional_noise_is_centred_and_small():
    values = np.array([noise_1d(1, i) for i in range(20_000)])
    assert abs(values.mean()) < 0.005 and 0.1 < values.std() < 0.3 and np.abs(values).max() <= 0.5


@pytest.mark.parametrize("map_count", [3, 8, 11])
def test_the_chaos_game_agrees_with_pasting_point_by_point(map_count):
    random = np.random.default_rng(map_count)
    system = np.c_[random.uniform(-0.6, 0.6, (map_count, 6)), random.dirichlet(np.ones(map_count))]
    count, size, maps, x, y, orbit = (
        4096,
        70,
        system.astype(np.float32),
        np.zeros(16, np.float32),
        np.zeros(16, np.float32),
        [],
    )
    for start in [*range(-1024, -1024 + 16 * chaos.SETTLE, 16), *range(0, count, 16)]:
        a, b, c, d, e, f, _ = maps[
            np.searchsorted(np.cumsum(system[:, 6]), [chaos.choice(5, start + i) for i in range(16)])
        ].T
        x, y = a * x + b * y + e, c * x + d * y + f
        orbit.append(np.c_[x, y].astype(float))
    points = np.concatenate(orbit[chaos.SETTLE :])
    expected = np.zeros((size, size), np.uint8)
    for number, (column, row) in enumerate(
        ((points - points.min(0)) / np.ptp(points, axis=0) * 57.99994 + 6).astype(int), 1
    ):
        expected[row - 1 : row + 2, column - 1 : column + 2] = (patches.mask(8, number) >> np.arange(9) & 1).reshape(
            3, 3
        ) * 127

    stamps, out = np.empty((size + 2,) * 2, np.int32), np.empty((4, size, size, 1), np.uint8)
    played, box = np.empty((2, count), np.float32), np.empty(4, np.float32)
    assert chaos.play(system, 5, played, box)
    patches.stamp(played, box, 6, stamps)
    patches.paste(stamps, np.full(4, 8), np.arange(4), 127, np.arange(4), out)
    for image, flipped in zip(
        out[..., 0], (expected, expected[:, ::-1], expected[::-1], expected[::-1, ::-1]), strict=True
    ):
        assert (image != flipped).mean() < 0.003
    assert {int(patches.mask(8, n)) for n in range(10_000)} == set(range(1, 512))


@given(st.lists(st.floats(width=32) | st.floats(-2, 2), min_size=12, max_size=12))
def test_wild_systems_stay_inside_the_image(numbers):
    guarded = np.full((3, 34, 34), -7, np.int32)
    points, box = np.empty((2, 1008), np.float32), np.empty(4, np.float32)
    if drawn := chaos.play(np.c_[np.reshape(numbers, (2, 6)), [0.5, 0.5]], 1, points, box):
        patches.stamp(points, box, 1, guarded[1])
    assert (guarded[::2] == -7).all() and (guarded[1] > 0).sum() == (guarded[1, 2:-2, 2:-2] > 0).sum() >= drawn
