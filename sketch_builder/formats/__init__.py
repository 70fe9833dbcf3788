"""Reads every QuickDraw format that holds strokes."""

import os
from pathlib import Path

from fdsl_gen import Error
from sketch_builder.drawings import Drawings

SUFFIXES = (".bin", ".ndjson", ".jsonl", ".json", ".csv", ".tsv", ".npz", ".npy")  # the quickest to read come first


def suffix_of(path: Path) -> str:
    """The ending that names the format. Browsers add `.txt` to text that they don't know."""
    return Path(path.name.lower().removesuffix(".txt")).suffix


def read(path: str | os.PathLike[str]) -> Drawings:
    """Every drawing of a binary, ndjson, CSV or sketch-rnn file, in the file's order.

    Raw and sketch-rnn drawings are put in the frame of Google's simplified ones, so all formats look alike.
    """
    from sketch_builder.formats import binary, sketchrnn, text

    file = Path(path).expanduser()
    try:
        with file.open("rb") as raw:
            head = raw.read(256)
    except OSError as error:
        raise Error(f"{file} can't be read: {error.strerror}") from None
    suffix = suffix_of(file)
    if not head:
        raise Error(f"{file} is empty: download it again")
    if head.lstrip(b"\xef\xbb\xbf \t\r\n").lower().startswith((b"<!doctype", b"<html", b"<?xml", b"<head", b"<body")):
        raise Error(f"{file} is an HTML or XML page, probably a server's error message: download it again")
    if head.startswith(b"\x93NUMPY"):
        raise Error(f"{file} is a NumPy bitmap file, which has no strokes: use the .bin or .ndjson file of its class")
    if suffix in (".npz", ".npy"):
        return sketchrnn.read(file)
    if suffix == ".bin":
        return binary.read(file)
    if suffix in SUFFIXES:
        return text.read(file, table=suffix in (".csv", ".tsv"))
    raise Error(f"{file} has an unknown ending: QuickDraw's stroke files are .bin, .ndjson, .csv and .npz")
