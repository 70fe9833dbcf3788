"""What makes other loaders give an export our labels and splits: its folders' names, and the files that describe it."""

import csv
import json
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from fdsl_gen.dataset import PER_CATEGORY, Dataset

MASKS = "__masks__"  # Hugging Face passes over such a name, and would take masks under any other for more images
CLASSES, PROVENANCE = "classes.txt", "provenance.csv"
# Hugging Face puts a file into every split that a word in its path names.
_SPLIT_WORD = re.compile(
    r"(?<![^-._ 0-9])(train|training|val|valid|validation|dev|test|testing|eval|evaluation)(?![^-._ 0-9])"
)
_TABLE_ROWS = 1 << 18


def class_folders(classes: list[str]) -> list[str]:
    """Folder names that stay inside their parent, name no split, and sort in label order for every loader."""
    names = [re.sub(r"[^\w .()+-]|^[. ]|[. ]$", "_", name)[:60] or "_" for name in classes]
    names = [_SPLIT_WORD.sub(r"\1(class)", name) for name in names]
    hidden = any(name.startswith("__") for name in names)
    distinct = len({str(_natural(name.casefold())) for name in names}) == len(names)
    if distinct and not hidden and names == sorted(names) == sorted(names, key=_natural):
        return names
    return [f"{label:0{len(str(len(names) - 1))}}_{name}" for label, name in enumerate(names)]


def _natural(name: str) -> list[int | str]:
    """How timm sorts names: numbers by their value, and letters whatever their case."""
    return [int(piece) if piece.isdecimal() else piece for piece in re.split(r"(\d+)", name.lower())]


def describe_folders(folder: Path, splits: list[str], classes: list[str], credit: str) -> None:
    """A class map for timm, and a dataset card for Hugging Face."""
    (folder / CLASSES).write_text("".join(f"{name}\n" for name in classes), "utf-8")
    label = {"name": "label", "dtype": {"class_label": {"names": classes}}}
    text = f"These give the dataset's own labels and splits:\n\n{advice('DIR')}\n\n{credit}"
    features = [{"name": "image", "dtype": "image"}, label]
    _write_card(folder, {split: f"{split}/*/*" for split in splits}, text, features=features, drop_labels=False)


def advice(folder: str) -> str:
    return (
        f"- torchvision: ImageFolder({f'{folder}/train'!r}, allow_empty=True)\n"
        f"- timm: --class-map {folder}/{CLASSES}, or class_map= in create_dataset\n"
        f"- Hugging Face: load_dataset({folder!r}), with the folder in place of 'imagefolder'"
    )


def describe_tars(folder: Path, tars: dict[str, dict[str, int]], credit: str) -> None:
    """Each split's files and their lengths for timm, and a dataset card for Hugging Face."""
    splits = {
        split: {"name": split, "num_samples": sum(own.values()), "filenames": [*own], "shard_lengths": [*own.values()]}
        for split, own in tars.items()
    }
    (folder / "_info.json").write_text(json.dumps({"splits": splits}, indent=1))
    text = f"WebDataset shards. `cls` is a position in the classes of export.json.\n\n{credit}"
    _write_card(folder, {split: f"{split}-*.tar" for split in tars}, text)


def _write_card(folder: Path, patterns: dict[str, str], text: str, **settings: object) -> None:
    """Hugging Face reads the splits and the loader's settings from the YAML at the top. JSON is YAML too."""
    files = [{"split": split, "path": pattern} for split, pattern in patterns.items()]
    configs = json.dumps([{"config_name": "default", "data_files": files} | settings], ensure_ascii=False)
    (folder / "README.md").write_text(f"---\nconfigs: {configs}\n---\n\n{text.strip()}\n", "utf-8")


def write_provenance(folder: Path, splits: dict[str, Dataset], file_of: Callable[[str, int, int], str]) -> None:
    """One line for each image: the file that `file_of(split, row, label)` says it is in, and where it came from."""
    firsts = [data.provenance(np.zeros(1, np.int64)) for data in splits.values() if len(data)]
    names = sorted({name for columns in firsts for name in columns}.difference(PER_CATEGORY))
    with (folder / PROVENANCE).open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["file", "split", "row", "label", *names])
        for split, data in splits.items():
            for start in range(0, len(data), _TABLE_ROWS):
                rows = np.arange(start, min(start + _TABLE_ROWS, len(data)))
                found = data.provenance(rows)
                columns = [_cells(found[name]) if name in found else [""] * len(rows) for name in names]
                for row, label, *cells in zip(rows.tolist(), data.labels(rows).tolist(), *columns, strict=True):
                    table.writerow([file_of(split, row, label), split, row, label, *cells])


def _cells(column: np.ndarray) -> list[object]:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if column.dtype.kind != "S":
        return column.tolist()
    texts = (value.decode(errors="replace") for value in column.tolist())
    return [f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text for text in texts]
