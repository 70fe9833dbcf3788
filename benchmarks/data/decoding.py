"""From an image file to the pixels that a viewer shows. Pillow does the decoding."""

import contextlib
import functools
import io
import warnings
from collections.abc import Iterator

import msgspec
import numpy as np
from PIL import Image, ImageCms, ImageFile, ImageOps

import sketch_builder
from benchmarks.data.resizing import square

Box = tuple[int, int, int, int]

# Pillow knows these by name, but can't decode them, or would run another program on the file.
_NOT_DECODED = {"BUFR", "EPS", "GRIB", "HDF5", "IPTC", "MPEG", "WMF"}
_PALE = 176  # ink whose channels all reach this level is lost on white

warnings.filterwarnings("ignore", module=r"PIL\.")  # odd metadata and large photos are no fault


class Unreadable(Exception):
    """Why a file gives no pixels."""


class Scale(msgspec.Struct, frozen=True):
    """The values of deep pixels that are shown as black and as white."""

    black: float
    white: float
    logarithmic: bool = False

    @classmethod
    def holding(cls, lows: np.ndarray, highs: np.ndarray, floats: bool) -> "Scale":
        """One scale for files with these least and greatest values."""
        low, high = float(lows.min()), float(highs.max())
        bits = max(int(high).bit_length(), 8)
        white = 1.0 if floats and high <= 1 else 2.0 ** (bits + bits % 2) - 1  # cameras give 8, 10, 12, 14 or 16 bits
        black = 0.0
        if low < 0 or 0 < high - low < white / 8:
            black, white = low, (high if high > low else 0.0)
        # If a tenth of the pictures would be all but black, no straight scale suits the folder.
        peaks = highs[highs > lows]
        dim = float(np.quantile(peaks, 0.1, method="lower")) if len(peaks) else white
        return cls(dim / 16, white, True) if low >= 0 and dim < white / 12 else cls(black, white)

    def shown(self, values: np.ndarray) -> np.ndarray:
        values = np.nan_to_num(values.astype(np.float64), nan=self.black).clip(self.black, self.white)
        if self.logarithmic:
            share = np.log(values / self.black) / np.log(self.white / self.black)
        else:
            share = (values - self.black) / (self.white - self.black)
        return (share * 255).round().astype(np.uint8)


class Reading(msgspec.Struct, frozen=True):
    """All that decides how a file becomes pixels. The training images settle the fields that start as None."""

    keep_aspect: bool = False  # take the central square, instead of squashing the picture
    sketches: bool = False  # redraw each picture in the look of our sketches
    side: int | None = None  # equal small squares keep their size, for the device to enlarge
    integers: Scale | None = None  # of 16- and 32-bit pixels; with none, a file is scaled by its own values
    floats: Scale | None = None

    def shape(self, size: int) -> tuple[int, int, int]:
        side = min(size, self.side or size)
        return (size, size, 1) if self.sketches else (side, side, 3)


@functools.cache
def _formats() -> list[str]:
    Image.preinit()  # the common ones register first, and so are tried first
    Image.init()
    return sorted((name for name in Image.ID if name not in _NOT_DECODED), key=lambda name: name not in ("JPEG", "PNG"))


@functools.cache
def endings() -> frozenset[str]:
    """The endings, in lower case, of the files that count as images."""
    formats = {*_formats(), "MPO"}  # the JPEG reader opens MPO
    return frozenset(ending for ending, name in Image.registered_extensions().items() if name in formats)


@contextlib.contextmanager
def opened(content: bytes) -> Iterator[ImageFile.ImageFile]:
    """The image in a file's bytes. Whatever goes wrong in decoding it is raised as `Unreadable`."""
    try:
        yield Image.open(io.BytesIO(content), formats=_formats())
    except Image.UnidentifiedImageError:
        raise Unreadable("not an image that Pillow reads" if content else "empty") from None
    except Image.DecompressionBombError:
        raise Unreadable("over the limit of 178 megapixels") from None
    except Exception as error:  # each of Pillow's decoders has errors of its own
        raise Unreadable(str(error) or type(error).__name__) from None


def is_deep(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def extremes(image: Image.Image) -> tuple[float, float]:
    """The least and greatest finite values of a deep image."""
    values = np.asarray(image)
    values = values[np.isfinite(values)]
    return (float(values.min()), float(values.max())) if values.size else (0, 0)


def decode(content: bytes, size: int, reading: Reading, box: Box | None = None) -> np.ndarray:
    """A file, or a box in it, as uint8 of `reading.shape(size)`."""
    side = reading.shape(size)[0]
    with opened(content) as file:
        if not (box or reading.sketches):
            file.draft(None, (side, side))  # a JPEG decodes straight to a half, a quarter or an eighth
        file.decodermaxblock = len(content)  # in one piece, so that the GIL is taken back only once
        file.load()
        profile = file.info.get("icc_profile")
        image = _opaque(_eight_bits(file.crop(box) if box else _upright(file), reading))
        if not reading.sketches and (factor := min(image.size) // (4 * side)) > 1:
            image = image.reduce(factor)  # what follows then costs little, however large the file
        pixels = np.asarray(_in_srgb(image, profile))
    if reading.sketches:
        return sketch_builder.restyle(pixels, size)
    return pixels if pixels.shape[:2] == (side, side) else square(pixels, side, reading.keep_aspect)


def _upright(image: Image.Image) -> Image.Image:
    with contextlib.suppress(Exception):  # a viewer shows a photo whose EXIF is damaged
        ImageOps.exif_transpose(image, in_place=True)
    return image


def _eight_bits(image: Image.Image, reading: Reading) -> Image.Image:
    if not is_deep(image):
        return image
    floats = image.mode == "F"
    scale = reading.floats if floats else reading.integers
    if scale is None:
        low, high = extremes(image)
        scale = Scale.holding(np.array([low]), np.array([high]), floats)
    values = np.asarray(image)
    grey = Image.fromarray(scale.shown(values))
    if "transparency" in image.info:
        grey.putalpha(Image.fromarray(values != image.info["transparency"]))
    return grey


def _opaque(image: Image.Image) -> Image.Image:
    """On a white ground, or on a black one if nearly all the ink is pale."""
    if not image.has_transparency_data:
        return image if image.mode in ("L", "RGB", "CMYK") else image.convert("RGB")
    image = image.convert("RGBA")
    red, green, blue, alpha = map(np.asarray, image.split())
    if alpha.min() == 255:
        return image.convert("RGB")
    ink = np.minimum(np.minimum(red, green), blue)[alpha > 0.75 * alpha.max()]
    ground = Image.new("RGB", image.size, "black" if ink.size and np.mean(ink >= _PALE) > 0.98 else "white")
    ground.paste(image, mask=image)
    return ground


def _in_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    if profile and (transform := _transform(profile, image.mode)):
        return transform.apply(image)
    return image if image.mode == "RGB" else image.convert("RGB")


@functools.lru_cache(64)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """From a colour profile to sRGB. None if it is sRGB already, or is broken, which a viewer ignores."""
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if ImageCms.getProfileDescription(source).startswith("sRGB"):
            return None
        # Without its cache of the last pixel, a transform may be shared by threads.
        return ImageCms.buildTransform(
            source, ImageCms.createProfile("sRGB"), mode, "RGB", flags=ImageCms.Flags.NOCACHE
        )
    except (OSError, TypeError, ImageCms.PyCMSError):
        return None
