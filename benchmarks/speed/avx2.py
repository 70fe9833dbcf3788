"""The rendering rows again, as a CPU without AVX-512 gives them. Only Numba is limited: other libraries are not."""

import os
import subprocess
import sys
from collections.abc import Iterator

from llvmlite.binding import get_host_cpu_features

from benchmarks.speed.timing import Bench
from fdsl_gen import Error
from fdsl_gen.progress import say

RENDERING = ["tiledb", "families", "sketches", "objects"]
ONLY_AVX2 = {"NUMBA_CPU_NAME": "x86-64-v3", "NUMBA_CPU_FEATURES": "+avx2"}


def rows(bench: Bench) -> Iterator[str]:
    """Numba reads its target once, so the groups run in a new process."""
    if not get_host_cpu_features().get("avx2"):
        say("left out: avx2 needs a CPU that has it")
        return
    command = [sys.executable, "-m", "benchmarks", "speed", *(["sketches", "--brief"] if bench.brief else RENDERING)]
    if bench.sketches:
        command += ["--sketches", str(bench.sketches)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | ONLY_AVX2)
    if done.returncode:
        raise Error(f"the rows with AVX2 only failed: {done.stderr.strip().splitlines()[-1]}")
    for line in done.stdout.splitlines()[2:]:
        yield line.replace("| ", "| AVX2 only: ", 1)
