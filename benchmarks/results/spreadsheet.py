"""CSV in which users' text stays text when a spreadsheet opens it."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


def starts_a_formula(text: str) -> bool:
    return bool(_FORMULA.match(text))


def as_csv(rows: Iterable[Sequence[object]]) -> str:
    """Text that would start a formula gets an apostrophe before it. Numbers stay numbers."""
    writer = csv.writer(buffer := io.StringIO(), lineterminator="\n")
    quoting = csv.writer(buffer, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    for row in rows:
        cells = [f"'{cell}" if isinstance(cell, str) and starts_a_formula(cell) else cell for cell in row]
        # Where the separator is a semicolon or a tab, a bare one would start a cell of its own.
        splits = any(isinstance(cell, str) and re.search(r"[;\t\r]", cell) for cell in cells)
        (quoting if splits else writer).writerow(cells)
    return buffer.getvalue()
