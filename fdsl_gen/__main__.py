"""`python -m fdsl_gen`."""

from fdsl_gen.cli import main

main()
