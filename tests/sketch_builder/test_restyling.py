import io

import numpy as np
import pytest
from PIL import Image, ImageDraw

from fdsl_gen import UsageError
from sketch_builder import render, restyle


def doodle(seed):
    """A ring that spans the frame, and a few strokes inside it."""
    rng = np.random.default_rng(seed)
    turn, squash = np.linspace(0, 2 * np.pi, 25), rng.uniform(0.5, 1)
    ring = [127.5 * (1 + np.cos(turn)), 127.5 * squash * (1 + np.sin(turn))]
    inside = [rng.uniform(30, 225, (2, 3)) * [[1], [squash]] for _ in range(2)]
    return [np.round(stroke).astype(int) for stroke in [ring, *inside]]


def by_pillow(strokes, mode="L", paper="white", ink="black", width=2, page=(224, 224), corner=(12, 12), scale=0.78):
    image = Image.new(mode, page, paper)
    for stroke in strokes:
        ImageDraw.Draw(image).line((stroke.T * scale + corner).ravel().tolist(), ink, width, "curve")
    return image


def photographed(strokes):
    """Grey paper under a lamp, with grain, a speck and JPEG's noise."""
    pixels = np.array(by_pillow(strokes, width=3, page=(600, 400), corner=(350, 20)), float)
    pixels[380:382, 10:12] = 0
    pixels = (pixels * 0.55 + 70) * np.linspace(0.7, 1.05, 600) + np.random.default_rng(0).normal(0, 5, pixels.shape)
    file = io.BytesIO()
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(file, "JPEG", quality=60)
    return Image.open(file)


def turned(strokes):
    image = by_pillow(strokes).rotate(90)
    image.getexif()[0x0112] = 6
    return image


STYLES = {
    "hairline": lambda s: by_pillow(s, width=1),
    "thick": lambda s: by_pillow(s, width=16, page=(260, 260), corner=(30, 30)),
    "light on dark": lambda s: by_pillow(s, paper=40, ink=200),
    "yellow": lambda s: by_pillow(s, "RGB", ink="yellow"),
    "black on clear": lambda s: by_pillow(s, "RGBA", (0, 0, 0, 0)),
    "white on clear": lambda s: by_pillow(s, "RGBA", (255, 255, 255, 0), "white"),
    "16 bits": lambda s: Image.fromarray(np.asarray(by_pillow(s)).astype(np.uint16) * 200 + 300),
    "bilevel": lambda s: by_pillow(s, "1"),
    "large and off centre": lambda s: by_pillow(s, page=(3000, 1500), corner=(1700, 100), scale=4),
    "cropped to the ink": lambda s: by_pillow(s, page=(256, s[0][1].max() + 1), corner=(0, 0), scale=1),
    "array": lambda s: np.asarray(by_pillow(s, "RGB")),
    "photographed": photographed,
    "turned by EXIF": turned,
}


@pytest.mark.parametrize("style", STYLES)
def test_any_style_comes_out_as_the_strokes_render(style):
    for seed in range(3):
        found, wanted = restyle(STYLES[style](doodle(seed))), render([doodle(seed)])[0]
        assert (found.shape, found.dtype) == (wanted.shape, np.uint8)
        assert np.abs(found.astype(int) - wanted).mean() < 8
        assert found.sum() / wanted.sum() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("size", [28, 32, 128])
@pytest.mark.parametrize("polarity", ["white-on-black", "black-on-white"])
def test_our_own_look_is_left_as_it_is(size, polarity):
    drawings = [doodle(seed) for seed in range(5)]
    found = [restyle(image, size) for image in render(drawings, size, polarity=polarity)]
    assert np.array_equal(found, render(drawings, size))


def test_a_thin_pen_in_a_small_image_is_widened():
    found = restyle(render([doodle(0)], line_width=5)[0])
    assert found.sum() / render([doodle(0)]).sum() == pytest.approx(1, abs=0.15)


def test_blank_paper_gives_no_ink():
    grain = np.random.default_rng(0).normal(180, 4, (90, 70)).astype(np.uint8)
    assert not any(restyle(image).any() for image in (grain, Image.new("RGBA", (9, 9)), Image.new("L", (1, 1), 7)))


def test_noise_and_slivers_of_any_shape_give_an_image():
    rng = np.random.default_rng(0)
    for _ in range(200):
        shape = rng.choice([1, 2, 3, 5, 32, 150], 2)
        pixels = (rng.random(shape) < rng.choice([0.001, 0.05, 0.5])) * rng.integers(0, 256, shape)
        assert restyle(pixels.astype(np.uint8), 16).shape == (16, 16, 1)


@pytest.mark.parametrize("array", [np.zeros((8, 8)), np.zeros((3, 8, 8), np.uint8), np.zeros((0, 8), np.uint8)])
def test_other_arrays_are_refused(array):
    with pytest.raises(UsageError, match="must be uint8"):
        restyle(array)
