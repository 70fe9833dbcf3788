"""The public datasets of the papers, in their official layouts. torchvision downloads and checks them."""

import socket
from collections.abc import Callable
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError, parse

import numpy as np
from torchvision import datasets

from benchmarks.data.basic import Arrays
from benchmarks.data.files import Files, image_folder, subfolders
from fdsl_gen import Dataset, Error
from fdsl_gen.batches import shuffled
from sketch_builder.download import cache_folder

Pair = tuple[Dataset, Dataset | None]  # for training, and for testing

PLACES_30 = """amphitheater beauty_salon boat_deck bowling_alley butchers_shop cliff creek escalator/indoor
flea_market/indoor florist_shop/indoor food_court grotto harbor heliport industrial_area kennel/outdoor
manufactured_home medina motel mountain park promenade restaurant_patio roof_garden server_room sky skyscraper tundra
valley volcano""".split()  # noqa: SIM905
VOC_CLASSES = """aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog horse motorbike person
pottedplant sheep sofa train tvmonitor""".split()  # noqa: SIM905


class Missing(Error):
    """Data that a row needs isn't here. The message says how to supply it."""


def _official(name: str, kind: Callable[..., Any], root: Path | None, holds: str, **options: Any) -> Any:
    """A torchvision dataset from the user's folder, or from the cache, where it is downloaded if need be."""
    try:
        try:
            return kind(root or cache_folder(), **options)
        except RuntimeError:
            if root:
                raise
            socket.setdefaulttimeout(30)
            return kind(cache_folder(), download=True, **options)
    except Exception as error:  # urllib, tarfile and torchvision each have their own
        where = f"{root} doesn't hold it whole" if root else f"the download failed ({error})"
        raise Missing(f"{name}: {where}; pass --data {name}=DIR, where DIR holds {holds}") from None


def cifar(name: str, root: Path | None, size: int) -> Pair:
    kind = datasets.CIFAR10 if name == "cifar10" else datasets.CIFAR100
    root = root.parent if root and root.name == kind.base_folder else root
    holds = f"{kind.base_folder}/, or train/ and test/ with a folder for each class"
    parts = (_official(name, kind, root, holds, train=train) for train in (True, False))
    train, test = (Arrays(name, part.data, part.targets, part.classes) for part in parts)
    return train, test


def voc(name: str, root: Path | None, size: int) -> Pair:
    """Each box that isn't marked difficult is one image."""

    def boxes(split: str) -> Files:
        rows: list[Any]
        found, rows = _official(name, datasets.VOCDetection, root, "VOCdevkit/VOC2012/", image_set=split), []
        for image, annotation in zip(found.images, found.annotations, strict=True):
            try:
                for thing in parse(annotation).findall("object"):
                    if thing.findtext("difficult", "0") == "0":
                        x0, y0, x1, y1 = (
                            int(float(thing.findtext(f"bndbox/{k}", ""))) for k in ("xmin", "ymin", "xmax", "ymax")
                        )
                        rows.append((image, VOC_CLASSES.index(thing.findtext("name", "")), (x0 - 1, y0 - 1, x1, y1)))
            except (ParseError, ValueError) as error:
                raise Error(f"{annotation} is not a VOC annotation ({error}): unpack the archive again") from None
        paths, labels, corners = ([row[i] for row in rows] for i in range(3))
        return Files(f"{name}/{split}", paths, labels, VOC_CLASSES, size, corners)

    return boxes("train"), boxes("val")


def places(name: str, root: Path | None, size: int) -> Pair:
    holds = "Places365-Standard: data_256_standard/, val_256/ and their file lists, or train/ and val/"
    if root is None:
        raise Missing(f"{name}: pass --data places365=DIR, where DIR holds {holds}")
    if (root / "train").is_dir():  # the "easy" layout spells escalator/indoor as escalator-indoor
        return _chosen(root, size, [place.replace("/", "-") for place in PLACES_30] if name == "places30" else None)

    def split(part: str) -> Files:
        found = _official("places365", datasets.Places365, root, holds, split=part, small=True)
        every = [place[3:] for place in found.classes]  # they are listed as /a/airfield
        classes = PLACES_30 if name == "places30" else every
        if absent := set(classes) - set(every):
            raise Missing(f"{name}: {root} has no class {min(absent)}")
        numbers = {every.index(place): label for label, place in enumerate(classes)}
        rows = [(path, numbers[label]) for path, label in found.imgs if label in numbers]
        return Files(f"{name}/{part}", [row[0] for row in rows], [row[1] for row in rows], classes, size)

    return split("train-standard"), split("val")


def imagenet(name: str, root: Path | None, size: int) -> Pair:
    """The paper's list of 100 classes isn't public, so ours are drawn with seed 0."""
    if root is None or not (root / "train").is_dir():
        raise Missing(f"{name}: pass --data imagenet=DIR, where DIR holds train/ and val/ with a folder for each class")
    classes = list(subfolders(root / "train"))
    if len(classes) < 100 and name == "imagenet100":
        raise Missing(f"{name}: {root} has {len(classes)} classes, and 100 are needed")
    return _chosen(
        root, size, [classes[i] for i in sorted(shuffled(len(classes), 0)[:100])] if name == "imagenet100" else None
    )


def _chosen(root: Path, size: int, classes: list[str] | None) -> Pair:
    if absent := set(classes or ()) - set(subfolders(root / "train")):
        raise Missing(f"{root / 'train'} has no class {min(absent)}")
    return image_folder(root, size, classes)


def digits(name: str, root: Path | None, size: int) -> Pair:
    """scikit-learn's 1,797 bundled digits. The last third is the test split."""
    from sklearn.datasets import load_digits

    bunch = load_digits()
    images, classes = (bunch.images[..., None] * (255 / 16)).round().astype(np.uint8), list("0123456789")
    train, test = (Arrays(name, images[part], bunch.target[part], classes) for part in (slice(1198), slice(1198, None)))
    return train, test


# Each name's loader, and the name that --data gives its folder under.
PUBLIC: dict[str, tuple[Callable[[str, Path | None, int], Pair], str]] = {
    "cifar10": (cifar, "cifar10"),
    "cifar100": (cifar, "cifar100"),
    "voc12": (voc, "voc12"),
    "places30": (places, "places365"),
    "places365": (places, "places365"),
    "imagenet100": (imagenet, "imagenet"),
    "imagenet": (imagenet, "imagenet"),
    "digits": (digits, "digits"),
}
