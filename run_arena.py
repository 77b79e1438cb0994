"""Run Think Tank from a checkout; equivalent to `thinktank`."""

from arena.cli import main

if __name__ == "__main__":
    main()
