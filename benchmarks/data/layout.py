"""Which folders are splits and which are classes. A layout is understood or refused, never guessed."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.data.decoding import Box
from benchmarks.data.tree import Folder, is_dataset, walk
from fdsl_gen import Error

ONE_CLASS = "images"  # the class of images that are in no class folder

_ROLES = {
    "train": "train training trainval",
    "test": "test testing",
    "val": "val valid validation validate validating dev eval evaluation holdout",
    "unlabelled": "pred predict prediction predictions unlabeled unlabelled inference",
}
_ROLE_OF = {word: role for role, words in _ROLES.items() for word in words.split()}
_CONTAINERS = {"data", "dataset", "image", "images", "img", "imgs", "jpegimages"}
_FILLERS = _CONTAINERS | {"set", "sets", "split", "dir", "folder", "files"}
_PLACEHOLDERS = _FILLERS | {"unknown", "unsorted", "all", "none"}  # what the one folder in an unlabelled split is named
_OTHER_PICTURES = {".heic", ".heif", ".jxl", ".svg", ".eps", ".dcm", ".exr", ".dng", ".cr2", ".cr3", ".nef", ".arw"}
_WAY_OUT = "name the folder that you mean, or arrange it as train/CLASS/ and test/CLASS/"


class NoImages(Error):
    """A folder holds nothing to train on."""


class Split(NamedTuple):
    folder: str
    paths: list[str]
    labels: list[int]
    notes: list[str]  # what was left out, and why
    boxes: Sequence[Box] = ()  # the part of each file to use, if not all of it


class Layout(NamedTuple):
    classes: list[str]
    train: Split
    test: Split | None


def understand(root: Path, choose: Callable[[list[str]], list[str]] | None = None, adapting: bool = False) -> Layout:
    """The splits and classes under `root`. `choose` picks the classes to use from those that it has."""
    whole = walk(root)
    top = _unwrapped(whole, lambda name: False)
    for folder in (top, *top.folders.values()):
        if folder.others[".h5"] and is_dataset(Path(folder.path)):
            raise Error(f"{folder.path} is a dataset of shards: name that folder itself, or move it elsewhere")
    if not whole.count:
        others = f", only other files ({_counted(whole.every_other())})" if whole.every_other() else ""
        raise NoImages(f"{root} holds no images{others}: unpack or convert them, or name another folder")
    train, held_out = _splits(top)
    members = _classes(train)
    labelled = [split for folders in held_out if (split := _labelled(folders, members))]
    # A lone folder of an unknown name gives way to a split that has the classes.
    test = min(labelled, key=lambda split: len(split.filled) == 1 and not split.filled.keys() & members, default=None)
    tested = _matched(_classes(test), members) if test else {}

    classes = choose(list(members)) if choose else sorted({*members, *(name for name in tested if tested[name].count)})
    for name in classes:
        if not adapting and name in tested and tested[name].count and not (name in members and members[name].count):
            raise Error(
                f"{tested[name].path} holds test images of a class that has no training image: "
                f"add some to {Path(train.path, name)}, or remove the class from both splits"
            )
    training = _split(train, members, classes)
    training.notes.extend(_outside(whole, [train, test] if test else [train]))
    testing = _split(test, tested, classes) if test else None
    if not training.paths:
        raise NoImages(f"{train.path} holds no images of the classes {_listed(classes)}: name another folder")
    return Layout(classes, training, testing if testing and testing.paths else None)


def _words(name: str) -> list[str]:
    """`segTrain_2`, `seg-train` and `seg_trainset` all start with "seg" and "train"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(set|data|images)\b", r" \1", spaced))


def _roles(names: Iterable[str]) -> dict[str, str]:
    """The names that are those of splits. `seg_train` is one beside `seg_test`; `bullet_train` is none."""
    found = {}
    for name in names:
        words = _words(name)
        if roles := [_ROLE_OF[word] for word in words if word in _ROLE_OF]:
            found[name] = roles[0], tuple(word for word in words if word not in _ROLE_OF and word not in _FILLERS)
    partners = Counter(rest for _, rest in set(found.values()))
    return {name: role for name, (role, rest) in found.items() if not rest or partners[rest] > 1}


def _few_loose(folder: Folder) -> bool:
    """Whether the images beside the subfolders are mere strays, such as a preview."""
    loose, inside = len(folder.images), folder.count - len(folder.images)
    return loose < inside and loose <= max(3, inside // 20)


def _unwrapped(folder: Folder, is_class: Callable[[str], bool]) -> Folder:
    """Inside any folders that only wrap another, as an archive leaves them."""
    while len(folder.filled) == 1 and _few_loose(folder):
        ((name, inner),) = folder.filled.items()
        if is_class(name) or not _few_loose(inner):
            break
        if _roles([name]).get(name) in ("test", "val") and "train" in _roles(folder.folders).values():
            break
        folder = inner
    return folder


def _splits(top: Folder) -> tuple[Folder, list[list[Folder]]]:
    """The training folder; then the folders named as test splits, and those named as validation splits."""
    roles = _roles(top.filled)
    named = {role: [top.folders[name] for name in roles if roles[name] == role] for role in _ROLES}
    others = [name for name in top.filled if name not in roles]
    nested = any(_few_loose(top.folders[name]) for name in roles)
    # Among classes, a flat folder named "train" is a vehicle, and "valid" is the opposite of "invalid".
    if not roles or (others and not nested and {name.lower() for name in roles} in ({"train"}, {"valid"})):
        _refuse_other_meanings(top)
        return top, []
    if not named["train"] and (others or len(roles) > 1 or nested):
        raise Error(f"{top.path} has the split {_listed(roles)}, but no train/ with images: {_WAY_OUT}")
    if len(named["train"]) > 1:
        raise Error(f"{top.path} has several training splits ({_names(named['train'])}): keep one, or {_WAY_OUT}")
    if others and not (nested and len(roles) > 1):
        raise Error(f"in {top.path}, {_listed(roles)} beside {_listed(others)} may be splits or classes: {_WAY_OUT}")
    if not named["train"]:
        return top, []
    train = _unwrapped(named["train"][0], lambda name: False)
    _refuse_false_classes(train)
    return train, [named["test"], named["val"]]


def _refuse_false_classes(folder: Folder) -> None:
    """Subfolders that hold splits, or are named like images/ beside masks/, are not classes."""
    for inner in (folder, *folder.filled.values()):
        roles = _roles(inner.filled)
        if "train" in roles.values() and {"test", "val"} & set(roles.values()):
            raise Error(f"{inner.path} has splits of its own ({_listed(roles)}), where images should be: {_WAY_OUT}")
    for name in folder.filled:
        if name.lower() in _CONTAINERS and len(folder.filled) > 1:
            others = _listed(other for other in folder.filled if other != name)
            raise Error(f"in {folder.path}, {name} beside {others} may be a class or hold them all: {_WAY_OUT}")


def _refuse_other_meanings(top: Folder) -> None:
    """Subfolders with no train/ above them are classes, unless they look like splits, domains or kinds of file."""
    _refuse_false_classes(top)
    groups = [folder for folder in top.filled.values() if len(folder.filled) > 1 and _few_loose(folder)]
    uses = Counter(name.casefold() for group in (top, *groups) for name in group.filled)
    inner = [name for name in uses if uses[name] > 1]
    if len(groups) == 1 and len(top.filled) > 1 and groups[0].count > top.count / 2:  # a dataset beside a few samples
        inner = list(groups[0].filled)
    if len(inner) > 1:
        raise Error(f"in {top.path}, the classes may be {_listed(top.filled)}, or else {_listed(inner)}: {_WAY_OUT}")


def _classes(split: Folder) -> dict[str, Folder]:
    """Each class's folder. An empty one is a class, so that labels keep their numbers; one of other files is none."""
    if not split.filled:
        return {ONE_CLASS: split}
    if not _few_loose(split):
        raise Error(
            f"{split.path} has {len(split.images):,} images in no class, beside the folders {_listed(split.filled)}: "
            "move them into class folders, or out of it"
        )
    found = {}
    for name, folder in split.folders.items():
        others = set(folder.every_other()) - {"hidden"}
        if folder.count or not others:
            found[name] = folder
        elif pictures := others & _OTHER_PICTURES:
            raise Error(f"{folder.path} holds only {min(pictures)} images, which Pillow doesn't read: convert them")
    return found


def _labelled(folders: list[Folder], classes: dict[str, Folder]) -> Folder | None:
    """The one of these held-out folders whose images are sorted into classes, if any."""
    known = {name.casefold() for name in classes}

    def has_labels(folder: Folder) -> bool:
        if list(classes) == [ONE_CLASS]:
            return not folder.filled or list(folder.filled) == [ONE_CLASS]
        if len(folder.filled) == 1:
            (name,) = folder.filled
            return not (_roles([name]) and name.casefold() not in known) and name.lower() not in _PLACEHOLDERS
        return bool(folder.filled)

    inner = (_unwrapped(folder, lambda name: name.casefold() in known) for folder in folders)
    found = list(filter(has_labels, inner))
    if len(found) > 1:
        raise Error(f"{' and '.join(folder.path for folder in found)} could each be the test split: keep one of them")
    return found[0] if found else None


def _matched(tested: dict[str, Folder], classes: dict[str, Folder]) -> dict[str, Folder]:
    """The test folders under the training split's spelling of their names."""
    spelling = {name.casefold(): name for name in classes if name not in tested}
    return {name if name in classes else spelling.pop(name.casefold(), name): tested[name] for name in tested}


def _split(folder: Folder, members: dict[str, Folder], classes: list[str]) -> Split:
    images = [members[name].every_image() if name in members else [] for name in classes]
    labels = [label for label, paths in enumerate(images) for _ in paths]
    notes = []
    if others := folder.every_other():
        notes.append(f"left out as not images: {_counted(others)}")
    if folder.filled and folder.images:
        notes.append(f"left out as in no class folder: {_images(len(folder.images))}")
    if unused := sum(member.count > 0 for member in members.values()) - sum(map(bool, images)):
        notes.append(f"other classes left out: {unused:,}")
    if empty := [name for name, paths in zip(classes, images, strict=True) if not paths]:
        notes.append(f"no image of {_listed(empty)}")
    return Split(folder.path, list(itertools.chain.from_iterable(images)), labels, notes)


def _outside(folder: Folder, used: list[Folder]) -> list[str]:
    """A note for each place whose images are in neither split."""
    if any(folder is split for split in used):
        return []
    if not any(Path(split.path).is_relative_to(folder.path) for split in used):
        return [f"left out as an unlabelled or spare split: {_images(folder.count)} in {folder.path}"]
    notes = [f"left out as in no split: {_images(len(folder.images))} in {folder.path}"] if folder.images else []
    return notes + [note for inner in folder.filled.values() for note in _outside(inner, used)]


def describe(split: Split, classes: list[str]) -> str:
    """One line that says what was found."""
    counts = Counter(split.labels)
    each = _listed(f"{name} {counts[label]:,}" for label, name in enumerate(classes))
    kinds = f"{len(classes):,} classes ({each})" if len(classes) > 1 else "one class"
    return "; ".join([f"{split.folder}: {_images(len(split.paths))} in {kinds}", *split.notes])


def _images(count: int) -> str:
    return "1 image" if count == 1 else f"{count:,} images"


def _listed(names: Iterable[str], most: int = 10) -> str:
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def _names(folders: list[Folder]) -> str:
    return _listed(Path(folder.path).name for folder in folders)


def _counted(kinds: Counter[str]) -> str:
    return _listed(f"{count:,} {kind}" for kind, count in kinds.most_common())
