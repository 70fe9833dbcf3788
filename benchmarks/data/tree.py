"""The image files under a folder, and a count of all else that is there."""

import os
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.data.decoding import endings
from fdsl_gen import Error
from fdsl_gen.store import manifest

_HIDDEN = (".", "__MACOSX", "@eaDir", "$RECYCLE.BIN", "__masks__")  # what systems and exports leave beside images


@dataclass
class Folder:
    path: str
    images: list[str] = field(default_factory=list)  # those directly in it
    folders: dict[str, "Folder"] = field(default_factory=dict)
    others: Counter[str] = field(default_factory=Counter)  # what else is directly in it: an ending, or "hidden"
    count: int = 0  # of images, at any depth

    @property
    def filled(self) -> dict[str, "Folder"]:
        """The subfolders that hold images."""
        return {name: folder for name, folder in self.folders.items() if folder.count}

    def every_image(self) -> list[str]:
        return self.images + [path for folder in self.folders.values() for path in folder.every_image()]

    def every_other(self) -> Counter[str]:
        return sum((folder.every_other() for folder in self.folders.values()), self.others.copy())


def walk(path: str | Path, above: tuple[str, ...] = ()) -> Folder:
    """Links are followed, unless they lead back up. The order is that of the names, on every file system."""
    found, real = Folder(os.fspath(path)), os.path.realpath(path)
    if any(Path(parent).is_relative_to(real) for parent in above):
        return found
    try:
        entries = {unicodedata.normalize("NFC", entry.name): entry for entry in os.scandir(path)}
    except OSError as error:
        raise Error(f"{path} can't be listed ({error.strerror}): check its name and permissions") from None
    for name, entry in sorted(entries.items()):
        if name.startswith(_HIDDEN):
            found.others["hidden"] += 1
        elif entry.is_dir():
            found.folders[name] = walk(entry.path, (*above, real))
        elif (ending := name[name.rfind(".") :].lower() if "." in name else "no ending") in endings():
            found.images.append(entry.path)
        else:
            found.others[ending] += 1
    found.count = len(found.images) + sum(folder.count for folder in found.folders.values())
    return found


def image_paths(folder: str | Path) -> tuple[list[str], int]:
    """Every image under a folder, sorted, and how many other files there are."""
    found = walk(folder)
    return sorted(found.every_image()), found.every_other().total()


def is_dataset(folder: Path) -> bool:
    """Whether a folder holds our shards, whole or damaged. A manifest.json of the user's own doesn't count."""
    if (folder / "train").is_dir():
        return False
    path = folder / manifest.NAME
    if any(re.match(manifest.SHARD_NAME, shard.name) for shard in folder.glob("*.h5")):
        return path.exists() or not any(folder.glob("*/"))
    return path.is_file() and all(key in path.read_bytes() for key in (b'"format_version"', b'"recipe"', b'"splits"'))
