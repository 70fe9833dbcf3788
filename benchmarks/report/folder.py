"""The report's files in a run's folder. Only a file that is still as the report wrote it is replaced or removed."""

import itertools
import re
from collections.abc import Collection, Iterable
from pathlib import Path

import xxhash
from PIL import Image

from benchmarks.report.rows import best_of_groups
from benchmarks.results.types import Entry
from fdsl_gen.store.files import set_aside, staged
from fdsl_gen.store.manifest import fingerprint

FOLDER, NEIGHBOURS = "report-files", "neighbours.png"
_LEDGER = f"{FOLDER}/.checksums"


def free_stem(title: str, taken: Collection[str]) -> str:
    """A figure's path without its suffix, in letters that a link, LaTeX and any file system accept."""
    stem = f"{FOLDER}/" + "-".join(re.findall(r"[a-z0-9]+", title.lower()))[:80]
    stems = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    return next(stem for stem in stems if f"{stem}.svg" not in taken)


def publish(out: Path, files: dict[str, bytes], keep_only: Collection[str] | None = None) -> None:
    """Write `files`, setting aside whatever else has their names. With `keep_only`, our other files are removed."""
    (out / FOLDER).mkdir(exist_ok=True)
    listed = (out / _LEDGER).read_text(errors="replace").splitlines() if (out / _LEDGER).exists() else []
    present = {
        str(path.relative_to(out)) for folder in (out, out / FOLDER) for path in folder.iterdir() if path.is_file()
    }
    known = {line.partition(" ")[2] for line in listed} | files.keys()
    found = {name: _line(name, (out / name).read_bytes()) for name in present & known}
    ours = {name: line for name, line in found.items() if line in listed}
    lines = {name: _line(name, content) for name, content in files.items()}
    # Old and new are listed before any is written, so that a report which is cut short still knows its files.
    _write(out / _LEDGER, "\n".join(sorted({*ours.values(), *lines.values()})).encode())
    for name, content in files.items():
        if found.get(name) != lines[name]:
            if (out / name).exists() and name not in ours:
                set_aside(out / name)
            _write(out / name, content)
    if keep_only is not None:
        for name in ours.keys() - {*keep_only, NEIGHBOURS}:
            (out / name).unlink()


def _line(name: str, content: bytes) -> str:
    return f"{xxhash.xxh3_64_hexdigest(content)} {name}"


def _write(path: Path, content: bytes) -> None:
    with staged(path) as temporary:
        temporary.write_bytes(content)


def signatures(rows: Iterable[Entry]) -> list[str]:
    """What a picture that only a run can draw records of its rows."""
    return [fingerprint([row.name, row.identity]) for row in rows]


def neighbours_among(rows: list[Entry], out: Path) -> bytes | None:
    """The picture of nearest neighbours, if it shows only these rows. Version 1 gave neither of them an identity."""
    try:
        with Image.open(out / NEIGHBOURS) as image:
            shown = set(image.info.get("Description", "").split())
    except OSError:
        return None
    if shown:
        is_current = shown <= set(signatures(rows))
    else:
        is_current = bool(best_of_groups(rows)) and not any(row.identity for row in rows)
    return (out / NEIGHBOURS).read_bytes() if is_current else None
