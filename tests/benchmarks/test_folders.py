"""Image folders: their pixels, layouts, checks, identity and cache."""

import io
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
import numpy as np
import pytest
import torchvision.transforms.functional as TF
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms

import fdsl_gen
import sketch_builder
from benchmarks.data import cache, files, survey
from benchmarks.data.files import Reading, image_folder, image_paths, is_dataset, loose_images
from benchmarks.data.resizing import square
from sketch_builder.download import cache_folder
from tests.support import ROOT

RAMP = np.tile(np.linspace(0, 1, 32), (32, 1))
INK = np.eye(32, dtype=bool) | np.eye(32, k=1, dtype=bool)


def saved(path, image, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(path, **options)
    return str(path)


def pixels(data):
    return data.read(range(len(data))).astype(int)


def shown(path, size=32, **reading):
    return pixels(loose_images([path], size, Reading(**reading)))[0]


def noise(seed, shape=(8, 8, 3)):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def tree(text):
    """A folder `d` from words: `a/b` is a folder of two images, `a/b*5` of five, and `a/b.txt` is a file."""
    for number, word in enumerate(text.split()):
        name, _, count = word.partition("*")
        path = Path("d", name)
        (path.parent if path.suffix else path).mkdir(parents=True, exist_ok=True)
        if path.suffix:
            saved(path, noise(number), format="PNG")
        for i in range(0 if path.suffix else int(count or 2)):
            saved(path / f"{i}.png", noise([number, i]))
    return Path("d")


# Pixels


@pytest.mark.parametrize("ink", [0, 255])
@pytest.mark.parametrize("form", ["RGBA.png", "LA.png", "P.png", "P.gif", "RGBA.webp", "RGBA.tif", "key.png"])
def test_ink_on_a_clear_ground_is_visible(ink, form):
    flat, alpha = np.full(INK.shape, ink, np.uint8), INK.astype(np.uint8) * 255
    if form.startswith("P"):
        image, options = Image.fromarray(INK.astype(np.uint8)), {"transparency": 0}
        image.putpalette([ink] * 6)
    elif form.startswith("key"):
        image, options = np.where(INK, flat, 7).astype(np.uint8), {"transparency": 7}
    else:
        image, options = np.dstack([flat] * (1 if form.startswith("LA") else 3) + [alpha]), {"lossless": True}
    assert (shown(saved(form, image, **options)) == np.where(INK, ink, 255 - ink)[..., None]).all()


def test_half_clear_colours_are_blended_with_white():
    rgba = noise(0, (32, 32, 4))
    alpha = rgba[..., 3:] / 255
    assert np.abs(shown(saved("a.png", rgba)) - (rgba[..., :3] * alpha + 255 * (1 - alpha))).max() <= 1


@pytest.mark.parametrize(
    ("ending", "kind", "black", "white"),
    [
        ("png", "u2", 0, 65535),
        ("png", "u2", 0, 4095),
        ("png", "u2", 0, 255),
        ("png", "u2", 29000, 30000),
        ("pgm", "u2", 0, 65535),
        ("tif", ">u2", 0, 1023),
        ("tif", "i4", 0, 2**24 - 1),
        ("tif", "i4", -1000, 3000),
        ("tif", "f4", 0, 1),
        ("tif", "f4", 0, 255),
        ("tif", "f4", -1, 1),
        ("tif", "f4", 0, 1e-4),
    ],
)
def test_deep_pixels_share_one_scale_that_the_training_images_settle(ending, kind, black, white):
    for name, share in (("train/a", 1), ("train/b", 0.25), ("test/b", 0.25)):
        saved(f"d/{name}/0.{ending}", (black + (white - black) * share * RAMP).astype(kind))
    train, test = image_folder(Path("d"), 32)
    assert np.abs(pixels(train)[..., 0] - [255 * RAMP, 255 * RAMP / 4]).max() < 1.5
    stored = msgspec.json.decode(msgspec.json.encode(test.reading), type=Reading)
    assert (pixels(test)[0] == pixels(train)[1]).all() and (
        pixels(loose_images(test.paths, 32, stored)) == pixels(test)
    ).all()


def test_mixed_depths_all_stay_visible_and_in_order():
    for bits in (8, 12, 16):
        saved(f"d/{bits:02}.png", ((0.2 + 0.7 * RAMP) * 2**bits).astype("u2"))
    saved("d/floats.tif", np.where(INK, np.nan, RAMP).astype("f4"))
    images = pixels(image_folder(Path("d"), 32)[0]).reshape(4, -1)
    assert np.ptp(images, axis=1).min() > 32 and (np.diff(images[:3].mean(1)) > 0).all()


@pytest.mark.parametrize("ending", ["jpg", "png", "tif", "webp"])
def test_a_photo_is_turned_as_its_exif_says(ending):
    upright, exif = np.uint8(255 * RAMP), Image.Exif()
    exif[0x0112] = 6
    assert np.abs(shown(saved(f"a.{ending}", np.rot90(upright), exif=exif, quality=100))[..., 0] - upright).max() < 5


def test_a_colour_profile_is_applied_and_a_broken_one_ignored():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    profile = profile.replace("sRGB".encode("utf-16-be"), "mine".encode("utf-16-be"))
    swapped = profile.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")
    colours = noise(0, (32, 32, 3))
    assert np.abs(shown(saved("a.png", colours, icc_profile=swapped)) - colours[..., ::-1]).max() <= 2
    assert (shown(saved("b.png", colours, icc_profile=b"broken")) == colours).all()


@pytest.mark.parametrize("form", ["CMYK.jpg", "1.bmp", "P.png", "L.JFIF", "RGB.avif", "RGB.jp2", "RGB.tga", "LAB.tif"])
def test_every_mode_and_ending_is_read(form):
    picture = Image.fromarray(np.uint8(RAMP > 0.5) * 255).convert("RGB")
    saved(f"d/{form}", picture.convert(form.split(".")[0]))
    assert np.abs(pixels(image_folder(Path("d"), 32)[0])[0] - picture).mean() < 3


@given(st.integers(1, 90), st.integers(1, 90), st.integers(1, 40))
def test_resizing_is_pillows_bilinear(height, width, side):
    image, bilinear = Image.fromarray(noise(side, (height, width, 3))), Image.Resampling.BILINEAR
    assert np.abs(square(np.asarray(image), side, False).astype(int) - image.resize((side, side), bilinear)).max() <= 1
    central = TF.center_crop(TF.resize(image, side), [side, side])
    assert np.abs(square(np.asarray(image), side, True).astype(int) - central).max() <= 1


@pytest.mark.parametrize("ending", ["jpg", "png"])
def test_a_large_file_looks_as_it_does_when_decoded_whole(ending):
    path = saved(f"a.{ending}", Image.fromarray(noise(0)).resize((800, 600), Image.Resampling.BICUBIC))
    assert np.abs(shown(path) - Image.open(path).resize((32, 32), Image.Resampling.BILINEAR)).mean() < 3


def test_keep_aspect_takes_the_central_square():
    wide = np.pad(middle := noise(0, (32, 32, 3)), ((0, 0), (16, 16), (0, 0)))
    assert (shown(saved("a.png", wide), keep_aspect=True) == middle).all() and not shown("a.png")[:, :7].any()


def test_sketches_are_restyled_from_the_full_picture():
    drawing = np.kron(INK, np.ones((8, 8), np.uint8))
    path = saved("a.png", np.dstack([drawing * 0, drawing * 255]))
    assert np.array_equal(shown(path, sketches=True), sketch_builder.restyle(255 - 255 * drawing, 32))


def test_a_file_alone_gives_the_pixels_that_it_gave_in_testing(target):
    saved(target / "val/a/large.jpg", noise(0, (300, 200, 3)))
    train, test = image_folder(target, 64)
    assert train.shape == test.shape == (32, 32, 3)
    assert all(
        (pixels(loose_images([path], 64, test.reading)) == test[i][0]).all() for i, path in enumerate(test.paths)
    )


# Layouts


@pytest.mark.parametrize(
    ("text", "classes", "train", "test"),
    [
        ("a b", "a b", "", None),
        ("a b manifest.json cover.png notes/x.txt .git/c __MACOSX/a", "a b", "", None),
        ("x.png y.png", "images", "", None),
        ("bus train", "bus train", "", None),
        ("valid invalid", "invalid valid", "", None),
        ("bullet_train test_tube", "bullet_train test_tube", "", None),
        ("a/p a/q b/r b/s", "a b", "", None),
        ("a/images b/images", "a b", "", None),
        ("w/w/a w/w/b w/cover.png", "a b", "w/w", None),
        ("train/a train/b", "a b", "train", None),
        ("train/a train/b test", "a b", "train", None),
        ("train test", "images", "train", "test"),
        ("training/a training/b testing/a", "a b", "training", "testing"),
        ("training_set/a training_set/b test_set/b", "a b", "training_set", "test_set"),
        ("TrainData/a TrainData/b Valid/A", "a b", "TrainData", "Valid"),
        ("trainset/a trainset/b dev/a extra/c", "a b", "trainset", "dev"),
        (
            "x_train/x_train/a x_train/x_train/b x_test/x_test/a x_pred/x_pred",
            "a b",
            "x_train/x_train",
            "x_test/x_test",
        ),
        ("w/train/a w/train/b w/test/a w/val/b", "a b", "w/train", "w/test"),
        ("train/a train/b test/unknown val/a", "a b", "train", "val"),
        ("train/a train/b test/test1 val/a", "a b", "train", "val"),
        ("train/a train/b test/0 val/a", "a b", "train", "val"),
        ("train/a train/b test val/a", "a b", "train", "val"),
        ("train/bus train/train test/train", "bus train", "train", "test"),
        ("train/a/p train/a/q train/b/p train/b/q test/a/p test/a/q", "a b", "train", "test"),
        ("train/a train/b*0 train/c test/c test/d*0", "a b c", "train", "test"),
    ],
)
def test_layouts_that_are_understood(text, classes, train, test):
    found = image_folder(tree(text), 8)
    assert found[0].classes == classes.split() and (found[1] is None) == (test is None)
    for data, place in zip(filter(None, found), (train, test), strict=False):
        assert data.summary.startswith(f"{Path('d', place)}: ")
        for path, label in zip(data.paths, data.targets, strict=True):
            assert (
                classes == "images" or Path(path).relative_to(Path("d", place)).parts[0].lower() == data.classes[label]
            )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("notes.txt", "no images, only other files .1 .txt"),
        ("fold1/a fold1/b fold2/a fold2/b", "classes may be fold1, fold2, or else a, b"),
        ("a b copy/a copy/b", "or else a, b"),
        ("a/train a/test b/train b/test", "splits of its own"),
        ("set/train/a set/test/a figures", "splits of its own"),
        ("pets/a pets/b samples", "or else a, b"),
        ("train/images train/masks", "may be a class or hold them all"),
        ("images masks", "may be a class or hold them all"),
        ("train/a train/b other/a", "may be splits or classes"),
        ("a b test", "no train/"),
        ("val/a test/a", "no train/"),
        ("train/a*0 test/a test/b", "no train/"),
        ("train1/a train2/a test/a", "several training splits"),
        ("train/a train/b test1/a test2/a", "could each be the test split"),
        ("train/a train/b train*9", "9 images in no class"),
        ("train/a train/b/1.heic", "only .heic images"),
        ("train/a train/b test/c", "test/c holds test images of a class that has no training image"),
        ("train/a train/b test/a test/c", "test/c holds test images of a class that has no training image"),
        ("train/a train/b train/c*0 test/c", "test/c holds test images of a class that has no training image"),
    ],
)
def test_layouts_that_are_refused(text, cause):
    with pytest.raises(fdsl_gen.Error, match=cause):
        image_folder(tree(text), 8)


def test_adapting_allows_a_class_with_test_images_alone():
    train, test = image_folder(tree("train/a train/b*0 train/d test/b test/c"), 8, adapting=True)
    assert train.classes == test.classes == list("abcd")
    assert (train.targets.tolist(), test.targets.tolist()) == ([0, 0, 3, 3], [1, 1, 2, 2])


def test_the_summary_accounts_for_every_file():
    root = tree("train/a*3 train/b train/a/x.txt train/a/._0.png train/stray.png val/a test/unknown*4 cover.png")
    assert image_folder(root, 8)[0].summary.split("; ") == [
        "d/train: 5 images in 2 classes (a 3, b 2)",
        "left out as not images: 1 hidden, 1 .txt",
        "left out as in no class folder: 1 image",
        "left out as in no split: 1 image in d",
        "left out as an unlabelled or spare split: 4 images in d/test",
    ]
    shutil.copy("d/train/a/0.png", "d/val/a/9.png")
    assert image_folder(root, 8)[1].summary.endswith("copies of training images: 1")


def test_image_paths_follow_links_but_not_loops():
    tree("b a/deep*1 a/x.txt z.JPEG")
    Path("d/b/up").symlink_to("..")
    Path("d/c").symlink_to(Path(saved("elsewhere/0.png", noise(0))).parent.resolve())
    assert image_paths("./d") == (["./d/a/deep/0.png", "./d/b/0.png", "./d/b/1.png", "./d/c/0.png", "./d/z.JPEG"], 1)


def test_only_our_own_shards_are_a_dataset():
    fdsl_gen.write(fdsl_gen.TileDB(categories=2, instances=2, size=32), "outer/ours")
    with pytest.raises(fdsl_gen.Error, match="outer/ours is a dataset of shards"):
        image_folder(Path("outer"), 32)
    shutil.copytree("outer/ours", "damaged")
    Path("damaged/manifest.json").write_text("")
    shutil.copytree("outer/ours", "begun", ignore=shutil.ignore_patterns("*.h5"))
    (tree("a b") / "manifest.json").write_text('{"format_version": 2, "classes": ["a", "b"]}')
    assert [is_dataset(Path(name)) for name in ("outer/ours", "damaged", "begun", "d")] == [True, True, True, False]


# Checks


@pytest.mark.parametrize("gigabytes", ["1", "0", "0.00002"])
def test_all_unreadable_files_are_named_at_once(target, monkeypatch, gigabytes):
    monkeypatch.setenv("BENCH_CACHE_GB", gigabytes)
    Image.fromarray(noise(0, (200, 200, 3))).save(whole := io.BytesIO(), "JPEG")
    bad = {"train/a/empty.jpg": b"", "train/c/cut.jpg": whole.getvalue()[:-900], "val/b/page.png": b"<html>"}
    for name, content in bad.items():
        (target / name).write_bytes(content)
    (target / "val/c/link.png").symlink_to("nowhere")
    with pytest.raises(fdsl_gen.Error, match=r"^4 files") as error:
        image_folder(target, 32)
    assert all(name in str(error.value) for name in [*bad, "link.png"]) and "\n" not in str(error.value)


def test_very_many_unreadable_files_are_listed_in_a_file(target):
    for i in range(60):
        (target / f"train/a/{i}.jpg").touch()
    with pytest.raises(fdsl_gen.Error, match=r"^60 files") as error:
        image_folder(target, 32)
    listing = Path(str(error.value).split()[-2])
    assert len(listing.read_text().splitlines()) == 60
    listing.unlink()


@pytest.mark.parametrize("same", [True, False])
def test_constant_images_are_refused_but_may_be_predicted(same):
    paths = [saved(f"d/{i % 2}/{i}.png", noise(0) if same else Image.new("RGB", (8, 8), (i, 9, 0))) for i in range(20)]
    with pytest.raises(fdsl_gen.Error, match="constant"):
        image_folder(Path("d"), 8)
    assert len(pixels(loose_images(paths, 8, Reading()))) == 20
    saved("d/1/last.png", noise(1))
    assert len(image_folder(Path("d"), 8)[0]) == 21


# Identity and the cache


@pytest.fixture
def decoded(monkeypatch):
    """A list that grows with each file that is decoded. Files' stamps are trusted at once."""
    calls, decode = [], files.decode
    monkeypatch.setattr(files, "decode", lambda *arguments: calls.append(1) or decode(*arguments))
    monkeypatch.setattr(survey, "SETTLED_NS", -(10**9))
    return calls


def cached_bytes():
    return sum(path.stat().st_size for path in (cache_folder() / "images").iterdir() if path.is_file())


def test_a_copy_has_the_same_recipe_and_is_not_decoded_again(target, decoded):
    before = image_folder(target, 32)
    after = image_folder(shutil.copytree(target, Path("other/name"), copy_function=shutil.copy), 32)
    assert [data.recipe for data in before] == [data.recipe for data in after] and len(decoded) == 45
    assert (pixels(after[0]) == pixels(loose_images(before[0].paths, 32, Reading()))).all()
    assert image_folder(target, 32, reading=Reading(keep_aspect=True))[0].recipe != before[0].recipe


def test_a_change_that_keeps_the_size_and_date_is_seen(decoded):
    path = saved(tree("a b") / "b/z.bmp", noise(1))
    before, status = image_folder(Path("d"), 8)[0], Path(path).stat()
    while Path(path).stat().st_ctime_ns == status.st_ctime_ns:
        saved(path, noise(2))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    after = image_folder(Path("d"), 8)[0]
    assert after.recipe != before.recipe and (after[4][0] == noise(2)).all() and (before[4][0] == noise(1)).all()


def test_a_set_past_the_limit_is_read_partly_from_its_files(target, monkeypatch):
    monkeypatch.setenv("BENCH_CACHE_GB", "0.00005")
    monkeypatch.setattr(cache, "MOST_MAPPED_BYTES", 10_000)
    train, test = image_folder(target, 32)
    rows = np.random.default_rng(0).permutation(24)
    assert (train.read(rows) == loose_images(train.paths, 32, Reading()).read(rows)).all()
    assert 30_000 < cached_bytes() <= 50_000
    saved(test.paths[-1], noise(0))
    with pytest.raises(fdsl_gen.Error, match="changed during the run"):
        pixels(test)


def test_entries_are_evicted_oldest_first_and_never_while_in_use(monkeypatch):
    monkeypatch.setenv("BENCH_CACHE_GB", "0.000003")
    filled = []

    def entry(key):
        return cache.entry(key, 10, 100, lambda room, write: filled.append(key))

    held = entry("aa")
    for key in ("bb", "cc", "dd", "aa", "cc", "dd", "bb"):
        entry(key)
    assert filled == ["aa", "bb", "cc", "dd", "bb"] and cached_bytes() == 3000 and len(held) == 10


def test_of_several_readers_one_decodes(target, decoded):
    with ThreadPoolExecutor(4) as pool:  # each opens the locks for itself, as a process does
        seen = list(pool.map(lambda _: pixels(image_folder(target, 32)[0]), range(4)))
    assert len(decoded) == 45 and all((images == seen[0]).all() for images in seen)


def test_what_a_killed_process_wrote_is_never_read():
    script = "import os; from benchmarks.data import cache; cache.entry('aa', 4, 1, lambda *_: os._exit(9))"
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT).returncode == 9
    entry = cache.entry("aa", 4, 1, lambda room, write: write(0, np.uint8([5, 6, 7, 8])))
    entry.read(np.array([3, 0]), out := np.empty(2, np.uint8))
    assert out.tolist() == [8, 5] and cached_bytes() == 4


def test_a_cache_that_cannot_be_written_is_done_without(target, monkeypatch):
    Path("cache").write_text("a file, where the folder would be")
    train = image_folder(target, 32)[0]
    assert (pixels(train) == pixels(loose_images(train.paths, 32, Reading()))).all()
    monkeypatch.setenv("BENCH_CACHE_GB", "lots")
    with pytest.raises(fdsl_gen.UsageError, match="number of gigabytes"):
        image_folder(target, 32)
