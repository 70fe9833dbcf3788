"""Reads every format that holds strokes: QuickDraw's, sketch-rnn's and SVG."""

import contextlib
import gzip
import os
import re
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from fdsl_gen import Error
from sketch_builder.drawings import Drawings

SUFFIXES = (".bin", ".ndjson", ".jsonl", ".json", ".csv", ".tsv", ".npz", ".npy", ".svg")  # the quickest come first
_SIGN_OF_STROKES = re.compile(rb"(?i)\bdrawing\b|'descr': '\|O'|, 3\), }")  # a field, or a NumPy header
_MOST_UNPACKED = 4 << 30  # bytes of a gzip file; QuickDraw's largest class has about a quarter of that


def suffix_of(path: Path) -> str:
    """The ending that names the format, under any `.gz`. Browsers add `.txt` to text that they don't know."""
    suffix = Path(path.name.lower().removesuffix(".gz").removesuffix(".txt")).suffix
    return ".svg" if suffix == ".svgz" else suffix


def has_strokes(path: Path) -> bool:
    """Whether a file is meant to hold strokes. JSON, tables and arrays serve much else, so they get a look."""
    if suffix_of(path) not in (".json", ".csv", ".tsv", ".npy") or path.suffix.lower() == ".gz":
        return suffix_of(path) in SUFFIXES
    with path.open("rb") as file:
        return bool(_SIGN_OF_STROKES.search(file.read(4096)))


def read(path: str | os.PathLike[str]) -> Drawings:
    """Every drawing of a binary, ndjson, CSV, sketch-rnn or SVG file, in the file's order. It may be gzipped.

    All are put in the frame of Google's simplified drawings, so all formats look alike.
    """
    path = Path(path).expanduser()
    try:
        with _opened(path) as file:
            return _read(path, file)
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise Error(f"{path} is a gzip file that is cut short or damaged: download it again") from None
    except OSError as error:
        raise Error(f"{path} can't be read: {error.strerror}") from None


def _read(path: Path, file: BinaryIO) -> Drawings:
    from sketch_builder.formats import binary, sketchrnn, text

    head, suffix = os.pread(file.fileno(), 256, 0), suffix_of(path)
    if not head:
        raise Error(f"{path} is empty: download it again")
    if suffix == ".svg":
        from sketch_builder.formats import svg

        return svg.read(path, file)
    if head.lstrip(b"\xef\xbb\xbf \t\r\n").lower().startswith((b"<!doctype", b"<html", b"<?xml", b"<head", b"<body")):
        raise Error(f"{path} is an HTML or XML page, probably a server's error message: download it again")
    if suffix in (".npz", ".npy") or head.startswith(b"\x93NUMPY"):
        return sketchrnn.read(path, file)
    if suffix == ".bin":
        return binary.read(path, file)
    if suffix in SUFFIXES:
        return text.read(path, file, table=suffix in (".csv", ".tsv"))
    raise Error(f"{path} has an unknown ending: stroke files are .svg, .bin, .ndjson, .csv, .npz and .npy")


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    """The file, unpacked into a temporary one if it is gzip. Browsers may unpack a download and keep its name."""
    with path.open("rb") as file:
        if os.pread(file.fileno(), 3, 0) != b"\x1f\x8b\x08" or path.suffix.lower() == ".bin":  # a key may start so
            yield file
            return
        with gzip.open(file) as packed, tempfile.TemporaryFile() as unpacked:
            while block := packed.read(1 << 20):
                unpacked.write(block)
                if unpacked.tell() > _MOST_UNPACKED:
                    raise Error(f"{path} unpacks to over {_MOST_UNPACKED >> 30} GiB: unpack it yourself")
            unpacked.seek(0)
            yield unpacked
