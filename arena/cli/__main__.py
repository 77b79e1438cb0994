"""Entry point for `python -m arena.cli`, which runs `thinktank` in a specific interpreter."""

from arena.cli import main

main()
