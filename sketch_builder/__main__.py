"""`python -m sketch_builder`."""

from sketch_builder.cli import main

main()
