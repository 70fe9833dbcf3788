"""The public datasets of the papers: in their official layouts, as image folders, or as our shards."""

import contextlib
import re
import socket
import tarfile
from collections.abc import Callable
from http.client import HTTPException
from pathlib import Path
from typing import Any, NamedTuple, Protocol
from xml.etree.ElementTree import ParseError, parse

import msgspec
import numpy as np

import fdsl_gen
from benchmarks.data.basic import Arrays
from benchmarks.data.cache import locked
from benchmarks.data.files import AS_GIVEN, BadFiles, Reading, checked, image_folder, is_dataset
from benchmarks.data.layout import Layout, NoImages, Split
from fdsl_gen import Dataset, Error, Subset
from fdsl_gen.batches import shuffled
from fdsl_gen.store.manifest import fingerprint
from sketch_builder.download import cache_folder

Pair = tuple[Dataset, Dataset | None]  # for training, and for testing
Choose = Callable[[list[str]], list[str]]  # picks the classes to use from those that are there

PLACES_30 = """amphitheater beauty_salon boat_deck bowling_alley butchers_shop cliff creek escalator/indoor
flea_market/indoor florist_shop/indoor food_court grotto harbor heliport industrial_area kennel/outdoor
manufactured_home medina motel mountain park promenade restaurant_patio roof_garden server_room sky skyscraper tundra
valley volcano""".split()  # noqa: SIM905
VOC_CLASSES = """aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog horse motorbike person
pottedplant sheep sofa train tvmonitor""".split()  # noqa: SIM905


class Missing(Error):
    """Data that a row needs isn't here. The message says how to supply it."""


class _Incomplete(Exception):
    """What an official layout lacks."""


class _Archive(NamedTuple):
    filename: str
    folder: str  # the one that it unpacks to


_ARCHIVES = {
    "cifar10": _Archive("cifar-10-python.tar.gz", "cifar-10-batches-py"),
    "cifar100": _Archive("cifar-100-python.tar.gz", "cifar-100-python"),
    "voc12": _Archive("VOCtrainval_11-May-2012.tar", "VOCdevkit/VOC2012"),
}


class _Small(Arrays):
    """Small squares in memory. Their reading brings other files to the same size."""

    def __init__(self, name: str, images: np.ndarray, labels: Any, classes: list[str], reading: Reading) -> None:
        super().__init__(name, images, labels, classes)
        self.reading = msgspec.structs.replace(reading, side=images.shape[1])


def _find(root: Path, *names: str) -> Path | None:
    """The first of these files or folders that is `root` itself, or is up to two folders below it."""
    if root.absolute().name in names:
        return root.absolute()
    shallow = [root, *(path for path in sorted(root.glob("*/")) if path.name not in ("train", "val", "test"))]
    deeper = sorted(root.glob("*/*/")) if len(shallow) == 2 else []
    return next((path for folder in shallow + deeper for name in names if (path := folder / name).exists()), None)


def _unofficial(name: str, root: Path | None, size: int, reading: Reading, holds: str, choose: Choose | None) -> Pair:
    """Our shards, or an image folder."""
    way_out = f"pass --data {PUBLIC[name][1]}=DIR, where DIR holds {holds}"
    if root is None:
        raise Missing(f"{name}: {way_out}")
    if not root.is_dir():
        raise Missing(f"{name}: {root} is not a folder; {way_out}")
    if is_dataset(root):
        return shards(root, choose)
    try:
        return image_folder(root, size, choose, reading=reading)
    except NoImages:
        raise Missing(f"{name}: {root} doesn't hold it; {way_out}") from None


def shards(folder: Path, choose: Choose | None = None) -> Pair:
    """The training and test splits of a dataset that this project wrote."""
    train = fdsl_gen.load(folder)
    splits = train.splits()
    test = splits.get("test", splits.get("val"))
    # A user's formula can change under one recipe, so the digests of the pixels stand in it too.
    train.recipe["pixels"] = fingerprint([entry.digest for entry in train.manifest.shards])
    if choose is None:
        return train, test
    numbers = {name: label for label, name in enumerate(choose(train.classes))}
    relabel = np.array([numbers.get(name, -1) for name in train.classes])

    def chosen(data: Dataset) -> Dataset:
        rows = np.flatnonzero(relabel[data.targets] >= 0)
        return Subset(data, rows, relabel[data.targets[rows]], list(numbers))

    return chosen(train), chosen(test) if test else None


def _official(name: str, root: Path | None, load: Callable[[Path], Pair]) -> Pair | None:
    """A dataset from the user's folder, or else unpacked into the cache. None if `root` has another layout."""
    archive = _ARCHIVES[name]
    way_out = f"pass --data {name}=DIR, where DIR holds {archive.folder}/ or {archive.filename}"
    own = _find(root, archive.filename) if root else None
    if root and (folder := _find(root, Path(archive.folder).name)):
        try:
            return load(folder)
        except (_Incomplete, BadFiles) as error:
            if not own:
                lack = error if isinstance(error, _Incomplete) else "some images are missing or cut short"
                raise Missing(f"{name}: {folder} is incomplete ({lack}); unpack {archive.filename} again") from None
    if root and not own:
        return None
    with locked(cache_folder() / f"{name}.lock"):  # of the processes under torchrun, the first does the work
        with contextlib.suppress(_Incomplete, BadFiles):
            return load(cache_folder() / archive.folder)
        try:
            _unpack(name, own)
            return load(cache_folder() / archive.folder)
        except (_Incomplete, OSError, RuntimeError, tarfile.TarError) as error:
            failed = f"unpacking {own}" if own else "the download"
            raise Missing(f"{name}: {failed} failed ({error}); {way_out}") from None


def _unpack(name: str, own: Path | None) -> None:
    """Into the cache, over whatever an interrupted run left there. The user's own archive is only read."""
    from torchvision.datasets import utils, voc

    filename = _ARCHIVES[name].filename
    if name == "voc12":
        url, md5 = voc.DATASET_YEAR_DICT["2012"]["url"], voc.DATASET_YEAR_DICT["2012"]["md5"]
    else:
        url, md5 = _cifar_class(name).url, _cifar_class(name).tgz_md5
    if own is None:
        before = socket.getdefaulttimeout()
        socket.setdefaulttimeout(30)
        try:
            utils.download_url(url, cache_folder(), filename, md5)
        except HTTPException as error:
            raise _Incomplete(repr(error)) from None
        finally:
            socket.setdefaulttimeout(before)
    elif not utils.check_integrity(own, md5):
        raise _Incomplete("its checksum is not the official one")
    utils.extract_archive(own or cache_folder() / filename, cache_folder())


def _cifar_class(name: str) -> Any:
    from torchvision import datasets

    return datasets.CIFAR10 if name == "cifar10" else datasets.CIFAR100


def cifar(name: str, root: Path | None, size: int, reading: Reading = AS_GIVEN) -> Pair:
    def load(folder: Path) -> Pair:
        try:  # torchvision unpickles only files that have the official checksums
            parts = [_cifar_class(name)(folder.parent, train) for train in (True, False)]
        except RuntimeError:
            raise _Incomplete("a batch is missing or damaged") from None
        train, test = (_Small(name, part.data, part.targets, part.classes, reading) for part in parts)
        return train, test

    holds = f"{_ARCHIVES[name].folder}/, or train/ and test/ with a folder for each class"
    return _official(name, root, load) or _unofficial(name, root, size, reading, holds, None)


def _lines(path: Path) -> list[list[str]]:
    """The words of each line of a file list."""
    try:
        return [words for line in path.read_text("utf-8-sig").splitlines() if (words := line.split())]
    except (OSError, ValueError):
        raise _Incomplete(f"{path.name} is missing or damaged") from None


def _voc_boxes(folder: Path, split: str) -> Split:
    """Each box that isn't marked difficult is one image."""
    paths, labels, boxes = [], [], []
    for image, *_ in _lines(folder / "ImageSets" / "Main" / f"{split}.txt"):
        if not (path := folder / "JPEGImages" / f"{image}.jpg").exists():
            raise _Incomplete(f"{path.name} is missing")
        try:
            for thing in parse(folder / "Annotations" / f"{image}.xml").findall("object"):
                if thing.findtext("difficult", "0") == "0":
                    corners = (thing.findtext(f"bndbox/{key}", "") for key in ("xmin", "ymin", "xmax", "ymax"))
                    left, top, right, bottom = (int(float(corner)) for corner in corners)
                    paths.append(str(path))
                    labels.append(VOC_CLASSES.index(thing.findtext("name", "")))
                    boxes.append((left - 1, top - 1, right, bottom))
        except (OSError, ParseError, ValueError):
            raise _Incomplete(f"{image}.xml is missing or damaged") from None
    if not paths:
        raise _Incomplete(f"{split}.txt is empty")
    return Split(f"{folder} ({split})", paths, labels, [], boxes)


def voc(name: str, root: Path | None, size: int, reading: Reading = AS_GIVEN) -> Pair:
    def load(folder: Path) -> Pair:
        return checked(Layout(VOC_CLASSES, _voc_boxes(folder, "train"), _voc_boxes(folder, "val")), size, reading)

    holds = "VOCdevkit/VOC2012/, or train/ and val/ with a folder for each class"
    return _official(name, root, load) or _unofficial(name, root, size, reading, holds, None)


def _thirty_places(classes: list[str]) -> list[str]:
    """The "easy" layout spells escalator/indoor as escalator-indoor. A folder of just 30 classes is taken as it is."""
    spelling = {re.sub(r"[-/ ]", "_", name.lower()): name for name in classes}
    absent = [place for place in PLACES_30 if place.replace("/", "_") not in spelling]
    if absent and len(classes) != len(PLACES_30):
        raise Missing(f"places30: the folder has no class {absent[0]}; pass --data places365=DIR with all of Places365")
    return classes if absent else [spelling[place.replace("/", "_")] for place in PLACES_30]


def _places_layout(root: Path, images: Path, choose: Choose | None) -> Layout:
    def needed(*names: str) -> Path:
        if found := _find(root, *names) or _find(images.parent, *names):
            return found
        raise _Incomplete(f"it has no {names[0]}")

    def split(folder: Path, listing: str) -> Split:
        rows = [(file, labels[number]) for file, number in _lines(needed(listing)) if number in labels]
        paths = [f"{folder}/{file.lstrip('/')}" for file, _ in rows]
        if absent := next((path for path in paths[:: len(paths) // 1000 + 1] if not Path(path).exists()), None):
            raise _Incomplete(f"{absent} is missing")
        return Split(str(folder), paths, [label for _, label in rows], [])

    numbers = {place[3:]: number for place, number in _lines(needed("categories_places365.txt"))}  # "/a/airfield 0"
    classes = choose(list(numbers)) if choose else list(numbers)
    labels = {numbers[place]: label for label, place in enumerate(classes)}
    train = split(images, "places365_train_standard.txt")
    return Layout(classes, train, split(needed("val_256", "val_large"), "places365_val.txt"))


def places(name: str, root: Path | None, size: int, reading: Reading = AS_GIVEN) -> Pair:
    holds = "Places365-Standard: data_256/, val_256/ and their file lists, or train/ and val/"
    choose = _thirty_places if name == "places30" else None
    # The archives unpack to the shorter names, and torchvision renames them.
    if root and (images := _find(root, "data_256", "data_256_standard", "data_large", "data_large_standard")):
        try:
            return checked(_places_layout(root, images, choose), size, reading)
        except (_Incomplete, ValueError) as error:
            cause = error if isinstance(error, _Incomplete) else "a file list is damaged"
            raise Missing(f"{name}: {root} is incomplete ({cause}); it must hold {holds}") from None
    return _unofficial(name, root, size, reading, holds, choose)


def _hundred_classes(classes: list[str]) -> list[str]:
    """The paper's list isn't public, so ours are drawn with seed 0."""
    if len(classes) < 100:
        raise Missing(f"imagenet100: the folder has {len(classes)} classes; pass --data imagenet=DIR with 100 or more")
    return [classes[i] for i in sorted(shuffled(len(classes), 0)[:100])]


def imagenet(name: str, root: Path | None, size: int, reading: Reading = AS_GIVEN) -> Pair:
    holds = "train/ and val/ with a folder for each class"
    return _unofficial(name, root, size, reading, holds, _hundred_classes if name == "imagenet100" else None)


def digits(name: str, root: Path | None, size: int, reading: Reading = AS_GIVEN) -> Pair:
    """scikit-learn's 1,797 bundled digits. The last third is the test split."""
    if root:
        return _unofficial(name, root, size, reading, "train/ and test/ with a folder for each class", None)
    from sklearn.datasets import load_digits

    bunch = load_digits()
    images, classes = (bunch.images[..., None] * (255 / 16)).round().astype(np.uint8), list("0123456789")
    parts = slice(1198), slice(1198, None)
    train, test = (_Small(name, images[part], bunch.target[part], classes, reading) for part in parts)
    return train, test


class Load(Protocol):
    def __call__(self, name: str, root: Path | None, size: int, reading: Reading = ...) -> Pair: ...


# Each name's loader, and the name that --data gives its folder under.
PUBLIC: dict[str, tuple[Load, str]] = {
    "cifar10": (cifar, "cifar10"),
    "cifar100": (cifar, "cifar100"),
    "voc12": (voc, "voc12"),
    "places30": (places, "places365"),
    "places365": (places, "places365"),
    "imagenet100": (imagenet, "imagenet"),
    "imagenet": (imagenet, "imagenet"),
    "digits": (digits, "digits"),
}
