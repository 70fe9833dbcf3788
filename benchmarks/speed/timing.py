"""Clocks, and the row that they fill."""

import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from fdsl_gen import Error

NEAR_LIMIT = 2 / 3
LASTING_FORKS: dict[str, Any] = {"multiprocessing_context": "fork", "persistent_workers": True}  # a DataLoader's best

# A child's peak memory starts from that of the process that forks it, so a small one stands in between.
_LAUNCHER = """
import resource, subprocess, sys, time
started = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""


@dataclass(frozen=True)
class Bench:
    folder: Path
    brief: bool
    sketches: Path | None

    def sized(self, full: int, brief: int) -> int:
        return brief if self.brief else full

    def race(self, count: int, *runners: Callable[[], object], rounds: int = 5) -> list[float]:
        """Each runner's best seconds for one of `count` items. They take turns, after a round to warm up."""
        times = [[seconds(runner) for runner in runners] for _ in range(self.sized(1 + rounds, 1))]
        return [min(column) / count for column in zip(*times[-rounds:], strict=True)]


def seconds(runner: Callable[[], object]) -> float:
    started = time.perf_counter()
    runner()
    return time.perf_counter() - started


class Run(NamedTuple):
    seconds: float
    megabytes: float  # peak resident memory


def run(package: str, *arguments: object, env: dict[str, str] | None = None) -> Run:
    """A whole command in a new process, start-up included."""
    command = [sys.executable, "-S", "-c", _LAUNCHER, sys.executable, "-m", package, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=env)
    if done.returncode:
        raise Error(f"{package} failed: {done.stderr.strip().splitlines()[-1]}")
    elapsed, peak = map(float, done.stdout.split())
    return Run(elapsed, peak / (1e6 if sys.platform == "darwin" else 1e3))


def duration(time: float) -> str:
    unit, scale = next((pair for pair in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)) if time >= pair[1]), ("ns", 1e-9))
    return f"{time / scale:.3g} {unit}" if time / scale < 999 else f"{time / scale:.0f} {unit}"


class Limit(NamedTuple):
    """What the machine needs just to move a row's bytes."""

    name: str
    seconds: float


class Row(NamedTuple):
    path: str
    ours: float
    peer: str = ""
    theirs: float = 0
    goal: float = 2
    note: str = ""
    limit: Limit | None = None

    def __str__(self) -> str:
        ours = duration(self.ours) + (f", {self.note}" if self.note else "")
        theirs = duration(self.theirs) if self.peer else ""
        return "| " + " | ".join([self.path, ours, self.peer, theirs, *self._verdict()]) + " |"

    def _verdict(self) -> tuple[str, str]:
        """Near the machine's limit a ratio measures the machine, so the share of the limit takes its place."""
        if self.limit and (not self.peer or self.limit.seconds / self.ours >= NEAR_LIMIT):
            return f"{self.limit.seconds / self.ours:.0%} of {self.limit.name}", ""
        if not self.peer:
            return "", ""
        ratio = self.theirs / self.ours
        goal = f"{self.goal:g}x" if ratio >= self.goal else f"{self.goal:g}x, missed"
        return (f"{ratio:.1f}x" if ratio >= 2 else f"{ratio:.2f}x"), goal
