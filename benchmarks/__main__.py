"""`torchrun -m benchmarks run ...` starts here."""

from benchmarks.cli import main

main()
