"""results.json, and the table that is made from it."""

import json
import statistics
from pathlib import Path
from typing import Any

from fdsl_gen import Error
from fdsl_gen.store.files import set_aside, staged

NAME = "results.json"
FORMAT_VERSION = 1


def read(out: Path, required: bool = True) -> dict[str, Any]:
    path = out / NAME
    if not path.exists():
        if required:
            raise Error(f"{out} has no {NAME}: give the --out folder of a run")
        return {}
    try:
        results = json.loads(path.read_bytes())
        if results["format_version"] > FORMAT_VERSION:
            raise Error(f"{path} is from a newer release: upgrade fdsl-toolkit")
        return results | {"rows": list(results["rows"])}
    except (ValueError, KeyError, TypeError):
        raise Error(f"{path} is damaged or not from this tool: move it away, or choose another --out") from None


def update(out: Path, head: dict[str, Any], entries: list[dict[str, Any]]) -> None:
    """Store these rows, beside earlier ones of the same study. Another study's results move to a numbered file."""
    old = read(out, required=False)
    if old and any(old.get(name) != head[name] for name in ("suite", "scale", "split")):
        set_aside(out / NAME)
        old = {}
    rows = {(row["name"], row["target"]): row for row in old.get("rows", [])}
    for entry in entries:
        if entry["status"] != "missing" or (entry["name"], entry["target"]) not in rows:
            rows[entry["name"], entry["target"]] = entry
    with staged(out / NAME) as path:
        path.write_text(json.dumps({"format_version": FORMAT_VERSION} | head | {"rows": list(rows.values())}, indent=1))


def spread(values: list[float]) -> str:
    """The mean, and the sample standard deviation if there are several."""
    if not values:
        return ""
    return f"{statistics.mean(values):.1f}" + (f" ± {statistics.stdev(values):.1f}" if len(values) > 1 else "")


def table(results: dict[str, Any]) -> list[list[str]]:
    """A header and one line for each row, without the columns that would be empty."""
    several = len({row["target"] for row in results["rows"]}) > 1
    lines = [
        [
            "row",
            "target",
            f"{results['split']} accuracy",
            "without absent classes",
            "published",
            "pre-training held-out",
            "minutes",
            "status",
        ]
    ]
    for row in results["rows"]:
        runs, stages = row.get("runs", []), row.get("stages", [])
        pretrained = len(stages) > 1 and not stages[0]["settings"]["test"] and "accuracy" in runs[0][0]
        published = [f"{v:g}" + (f" ({k})" if len(row["published"]) > 1 else "") for k, v in row["published"].items()]
        lines.append(
            [
                row["name"],
                row["target"] * several,
                spread(row["accuracy"]),
                spread(row.get("accuracy_among_present", [])),
                ", ".join(published),
                f"{runs[0][0]['accuracy']:.1f}" if pretrained else "",
                f"{sum(outcome['seconds'] for outcome in runs[0]) / 60:.1f}" if runs else "",
                {"done": "", "missing": "data missing", "failed": f"FAILED, {row['reason']}"}[row["status"]],
            ]
        )
    return [
        list(line) for line in zip(*(column for column in zip(*lines, strict=True) if any(column[1:])), strict=True)
    ]


def as_text(lines: list[list[str]]) -> str:
    """A Markdown table that also reads well in a terminal."""
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    ruled = [lines[0], ["-" * width for width in widths], *lines[1:]]
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in ruled)
