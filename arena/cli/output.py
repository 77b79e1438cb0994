"""Terminal output. Results go to standard output, and everything else to standard error."""

import codecs
import io
import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.table import Table

if TYPE_CHECKING:
    from rich.progress import Progress

_ASCII_SUBSTITUTES = {"–": "-", "−": "-", "±": "+/-", "×": "x", "…": "..."}


def install_encoding_fallback() -> None:
    """Make the standard streams substitute ASCII for characters that their encoding lacks (Windows pipes)."""
    codecs.register_error("ascii_fallback", _substitute_ascii)
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="ascii_fallback")


def _substitute_ascii(error: UnicodeError) -> tuple[str, int]:
    """A codec error handler: return ASCII for the characters that `error` spans, and the index to resume at."""
    assert isinstance(error, UnicodeEncodeError)
    return "".join(
        _ASCII_SUBSTITUTES.get(character, "?") for character in error.object[error.start : error.end]
    ), error.end


def sanitize_text(text: str) -> str:
    """Return `text` with each non-printable character except newline replaced by a space."""
    return "".join(character if character.isprintable() or character == "\n" else " " for character in text)


def format_name(name: object) -> str:
    """Return `name`, such as a path, with control characters escaped so that it stays on one line."""
    from maps.validation import escape_control_characters  # importing it at the top would slow --help

    return escape_control_characters(name)


def log_message(text: str) -> None:
    """Print `text` to standard error as exactly one line."""
    print(sanitize_text(format_name(text)), file=sys.stderr)


@cache
def warn_once(text: str) -> None:
    """Log `text` at most once per command."""
    with suppress(OSError):  # a closed pipe must not abort the command
        log_message(f"thinktank: {text}")


def print_result(as_json: bool, result: Mapping[str, Any], text: str) -> None:
    """Print `result` if `as_json`, else `text`. Newlines are kept, so pass paths in `text` through `format_name`."""
    print(json.dumps(result) if as_json else sanitize_text(text), flush=True)


def create_progress_bar() -> Progress:
    """Return a progress display on standard error, to be used as a context manager."""
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    console = Console(stderr=True)
    return Progress(
        *columns, console=console, transient=console.is_terminal, refresh_per_second=4, redirect_stdout=False
    )


def format_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return `rows` under `headings` as plain text, with every column but the first right-aligned."""
    table = Table(box=None, pad_edge=False)
    for column, heading in enumerate(headings):
        table.add_column(format_name(heading), justify="right" if column else "left")
    for row in rows:
        table.add_row(*map(format_name, row))
    console = Console(width=1000, markup=False, emoji=False, color_system=None)
    with console.capture() as captured:
        console.print(table)
    return captured.get().rstrip()


def format_score(score: dict[str, int]) -> str:
    """Format the `score` counts, keyed by wins, draws and losses, as in "1 win, 0 draws, 2 losses"."""
    singular = {"wins": "win", "draws": "draw", "losses": "loss"}
    return ", ".join(f"{count} {singular[name] if count == 1 else name}" for name, count in score.items())
