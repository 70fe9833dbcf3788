"""Progress, which always goes to stderr."""

import sys
from typing import Any


def progress_bar(total: int, unit: str, shown: bool = True, **options: Any) -> Any:
    """A tqdm bar with the time left. In a log file it reports every ten seconds."""
    from tqdm import tqdm

    interval = 0.2 if sys.stderr.isatty() else 10
    options = {"unit_scale": total > 9999, "mininterval": interval, "smoothing": 0.05} | options
    return tqdm(total=total, unit=f" {unit}s" if len(unit) > 1 else unit, disable=not (shown and total), **options)


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def size_text(size: float) -> str:
    from tqdm import tqdm

    return tqdm.format_sizeof(size, "B")
