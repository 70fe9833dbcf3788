"""The text formats: simplified and raw ndjson, and Kaggle's CSV. Files are streamed, a block of lines at a time."""

import csv
import io
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, TextIO

import msgspec
import numpy as np

from fdsl_gen import Error
from sketch_builder.catalogue import plain
from sketch_builder.drawings import Drawings
from sketch_builder.formats.packing import BadDrawing, from_json

_BLOCK_CHARACTERS, _BLOCK_ROWS = 1 << 20, 512
_TRUTH: dict[Any, bool] = {True: True, False: False, "true": True, "false": False, "1": True, "0": False, "": True}


class _Row(msgspec.Struct, gc=False):
    drawing: msgspec.Raw  # the strokes stay text, for a kernel to parse with no Python object per number
    key_id: str | int | None = None
    recognized: bool | int | str = True
    word: str = ""


_Block = tuple[list[int], list[_Row]]  # line numbers, and what those lines hold


def read(path: Path, file: BinaryIO, table: bool) -> Drawings:
    try:
        with io.TextIOWrapper(file, "utf-8-sig") as lines:
            return Drawings.joined([_pack(path, *block) for block in (_csv if table else _ndjson)(path, lines)])
    except UnicodeDecodeError:
        raise Error(f"{path} is damaged or not UTF-8 text: download it again, or save it as UTF-8") from None


def _ndjson(path: Path, file: TextIO) -> Iterator[_Block]:
    decode, done = msgspec.json.Decoder(_Row).decode, 0
    while lines := file.readlines(_BLOCK_CHARACTERS):
        numbers, rows = [], []
        for number, line in enumerate(lines, done + 1):
            if not line.isspace():
                try:
                    rows.append(decode(line))
                except (msgspec.DecodeError, RecursionError) as error:
                    raise Error(f"{path}, line {number:,} is cut short or not a QuickDraw record ({error})") from None
                numbers.append(number)
        done += len(lines)
        yield numbers, rows


def _csv(path: Path, file: TextIO) -> Iterator[_Block]:
    csv.field_size_limit(max(csv.field_size_limit(), 1 << 26))
    for skipped, line in enumerate(itertools.islice(file, 100), 1):  # noqa: B007
        separator = max(",;\t|", key=line.count)
        names = [plain(name) for name in line.split(separator)]
        if "drawing" in names:
            break
    else:
        raise Error(f"{path} has no header with a 'drawing' column, so it is not a QuickDraw CSV file")
    reader = csv.reader(file, delimiter=separator, strict=True, skipinitialspace=True)
    columns = [names.index(name) if name in names else -1 for name in map(plain, _Row.__struct_fields__)]
    needed = max(i for i, name in enumerate(names) if name) + 1

    def rows() -> Iterator[tuple[int, _Row]]:
        try:
            for cells in reader:
                if any(map(str.strip, cells)):
                    if len(cells) < needed:
                        raise csv.Error(f"it has {len(cells)} of {needed} columns")
                    cells.append("")  # what a missing column reads as
                    drawing, key, recognized, word = (cells[column] for column in columns)
                    yield skipped + reader.line_num, _Row(msgspec.Raw(drawing), key, recognized, word)
        except csv.Error as error:
            raise Error(f"{path}, line {skipped + reader.line_num:,} is cut short or damaged ({error})") from None

    numbered = rows()
    while block := list(itertools.islice(numbered, _BLOCK_ROWS)):
        yield [number for number, _ in block], [row for _, row in block]


def _pack(path: Path, numbers: list[int], rows: list[_Row]) -> Drawings:
    keys, recognized = [], []
    for number, row in zip(numbers, rows, strict=True):
        try:
            keys.append(key := int(row.key_id or 0))
            recognized.append(
                _TRUTH[row.recognized.strip().lower() if isinstance(row.recognized, str) else row.recognized]
            )
            if not 0 <= key < 2**64:
                raise ValueError
        except ValueError:
            problem = f"key_id {row.key_id!r:.40} is not a whole number: a spreadsheet may have rounded it"
            raise Error(f"{path}, line {number:,}: {problem}") from None
        except KeyError:
            raise Error(f"{path}, line {number:,}: recognized is {row.recognized!r:.40}, not true or false") from None
    words = frozenset(row.word for row in rows) - {""}
    try:
        return from_json([row.drawing for row in rows], np.array(keys, "<u8"), np.array(recognized, bool), words)  # type: ignore[misc]
    except BadDrawing as error:
        raise Error(f"{path}, line {numbers[error.args[0]]:,}: the drawing is not {error.expected}") from None
