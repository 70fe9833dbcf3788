"""results.json. Nothing that it has held is lost: rows that differ stay side by side."""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from benchmarks.results.types import Entry, Outcome, Results
from benchmarks.settings import Table
from fdsl_gen import Error
from fdsl_gen.store.files import set_aside, staged

NAME = "results.json"
FORMAT_VERSION = 1


def read(out: Path) -> Results:
    path = out / NAME
    if not path.exists():
        raise Error(f"{out} has no {NAME}: give the --out folder of a run")
    try:
        table = json.loads(path.read_bytes())
        if table["format_version"] > FORMAT_VERSION:
            raise Error(f"{path} is from a newer release: upgrade fdsl-toolkit")
        for row in table["rows"]:
            _collect_figures(row, Entry)
            for run in row.get("runs", []):
                for outcome in run:
                    _collect_figures(outcome, Outcome)
        return msgspec.convert(table, Results)
    except (ValueError, KeyError, TypeError, AttributeError, msgspec.ValidationError):
        raise Error(f"{path} is damaged or not from this tool: move it away, or choose another --out") from None


def existing(out: Path) -> Results | None:
    """The folder's results, if it has any. A results.json that isn't ours is refused."""
    return read(out) if (out / NAME).exists() else None


def _collect_figures(table: Table, kind: Any) -> None:
    table["figures"] = {name: table.pop(name) for name in list(table) if name not in kind.__struct_fields__}


def _write(out: Path, results: Results) -> None:
    table = msgspec.to_builtins(results)
    for row in table["rows"]:
        for record in (row, *(outcome for run in row["runs"] for outcome in run)):
            record.update(record.pop("figures"))
    with staged(out / NAME) as path:
        path.write_text(json.dumps(table, indent=1))


def update(out: Path, new: Results, current: dict[str, Table] | None = None) -> Results:
    """Store the rows of `new` beside earlier ones of the same study. Another study's move to a numbered file.

    `current` is what the suite now asks of each of its rows. Stored rows that it no longer asks for are marked.
    """
    with locked(out):
        old = existing(out)
        if old and (old.suite, old.scale, old.split) != (new.suite, new.scale, new.split):
            set_aside(out / NAME)
            old = None
        rows = old.rows if old else []
        for entry in new.rows:
            rows = _with(rows, entry)
        for number, row in enumerate(rows):
            row.earlier = _why_earlier(row, rows[number + 1 :], current)
        _write(out, results := msgspec.structs.replace(new, rows=rows))
    return results


def _with(rows: list[Entry], entry: Entry) -> list[Entry]:
    """The rows with this one after its namesakes. It replaces only a placeholder, or itself with no more seeds."""
    namesakes = [i for i, row in enumerate(rows) if (row.name, row.target) == (entry.name, entry.target)]
    if not namesakes:
        return [*rows, entry]
    if entry.status == "missing" and rows[namesakes[-1]].status != "missing":
        return rows
    replaced = [i for i in namesakes if rows[i].status == "missing" or rows[i].identity == entry.identity]
    entry = max([entry, *(rows[i] for i in replaced)], key=lambda row: len(row.runs))
    before = [row for i, row in enumerate(rows[: namesakes[-1] + 1]) if i not in replaced]
    return [*before, entry, *rows[namesakes[-1] + 1 :]]


def _why_earlier(row: Entry, later: list[Entry], current: dict[str, Table] | None) -> str:
    if current is not None and row.name not in current:
        return "no longer in the suite"
    if any((other.name, other.target) == (row.name, row.target) for other in later):
        return "an earlier run"
    if current is None or not row.asked:
        return ""
    now = current[row.name]
    changes = [
        f"{name} was {row.asked.get(name, 'its default')}"
        for name in row.asked | now
        if row.asked.get(name) != now.get(name)
    ]
    return f"an earlier run: {', '.join(changes)}" if changes else ""


@contextmanager
def locked(out: Path) -> Iterator[None]:
    """Keeps runs that share a folder from writing over each other's rows."""
    out.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(out, os.O_RDONLY)
    try:
        with suppress(OSError):  # some cluster file systems have no locks
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
