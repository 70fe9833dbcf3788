"""Which rows the figures show."""

import statistics

from benchmarks.results.types import Entry

_GROUPS = ("photos only", "adapted", "supervised")


def current(rows: list[Entry]) -> list[Entry]:
    """An earlier row stays in the tables, and is never drawn."""
    return [row for row in rows if row.runs and not row.earlier]


def by_target(rows: list[Entry]) -> dict[str, list[Entry]]:
    return {target: [row for row in rows if row.target == target] for target in dict.fromkeys(r.target for r in rows)}


def best_of_groups(rows: list[Entry]) -> dict[str, Entry]:
    """The best photos-only, adapted and supervised rows."""
    members = {group: [row for row in rows if row.group == group and row.accuracy] for group in _GROUPS}
    return {
        group: max(found, key=lambda row: statistics.mean(row.accuracy)) for group, found in members.items() if found
    }


def legend_name(row: Entry) -> str:
    return f"{row.name} (failed)" if row.status == "failed" else row.name
