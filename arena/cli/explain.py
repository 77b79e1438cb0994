"""The `explain` command: a brain's behavior and per-rule statistics as text."""

import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING

from arena.cli.options import DEFAULT_OPTIONS, CommonOptions

if TYPE_CHECKING:
    from arena.experiments.explaining import Explanation, GeneReport

_LINE_WIDTH = 100
_MAX_INDENT = 40  # columns
_MAX_ROWS = 100  # a longer table omits dead rules


def explain(brain: str, /, *, options: CommonOptions = DEFAULT_OPTIONS) -> None:
    """Describe a brain's behavior, measure each rule's contribution, and list the rules that have no effect.

    Args:
        brain: Built-in brain (sentry, spinner, rusher, patrol, hunter...), brain file, or run (uses its champion).
    """
    from arena.cli import output
    from arena.cli.participants import load_participants
    from arena.experiments import explaining
    from arena.experiments.explaining.tracing import ROLLOUT_MAPS

    game_maps = ROLLOUT_MAPS if options.map is None else [options.load_map()]
    (subject,), settings = load_participants([brain], options)
    explanation = explaining.explain(subject, settings, game_maps, options.seed or 0, options.threads)
    output.print_result(options.json, explanation.as_json(), "\n".join(_format_explanation(explanation)))


def _format_explanation(explanation: Explanation) -> Iterator[str]:
    """Yield the report's lines: title, behavior summary, table of rules and legend."""
    noun = explanation.brain.gene_name
    gene_count = len(explanation.rules)
    dead_count = sum(row.dead for row in explanation.rules)
    title = f"{explanation.brain.name}: {gene_count:,} {noun if gene_count == 1 else f'{noun}s'}"
    yield from _wrap_text(f"{title}, {dead_count:,} dead" if dead_count else title)
    yield ""
    for sentence in explanation.sentences:
        yield from _wrap_text(sentence, "  ", "    ")
    yield ""
    if explanation.rules:
        number_width = len(str(gene_count))
        visible_rows = [row for row in explanation.rules if gene_count <= _MAX_ROWS or not row.dead]
        yield _format_columns("#".rjust(number_width), "Fires", "Last word", "Matters") + noun.capitalize()
        for row in visible_rows:
            yield from _format_row(row, number_width)
        if len(visible_rows) < gene_count:
            yield f"The {dead_count:,} dead {noun}s are left out; --json has them all."
        yield ""
    for line in explanation.legend:
        yield from _wrap_text(line, "", "  ")


def _format_row(row: GeneReport, number_width: int) -> Iterator[str]:
    """Yield the table lines of one gene and its notes; `number_width` is the width of the first column."""
    text = row.text.lstrip()
    indent = min(len(row.text) - len(text), _MAX_INDENT)
    prefix = _format_columns(str(row.number).rjust(number_width), *row.formatted_metrics) + " " * indent
    yield from _wrap_text(text, prefix, " " * (len(prefix) + 4))
    for note in row.notes:
        yield from _wrap_text(note.text, " " * len(prefix) + "  ^ ", " " * (len(prefix) + 4))


def _format_columns(number: str, fire_rate: str, final_write_rate: str, win_loss: str) -> str:
    return f"{number}  {fire_rate:>5}  {final_write_rate:>9}  {win_loss:>7}  "


def _wrap_text(text: str, initial_indent: str = "", subsequent_indent: str = "") -> list[str]:
    return textwrap.wrap(
        text, _LINE_WIDTH, initial_indent=initial_indent, subsequent_indent=subsequent_indent, break_on_hyphens=False
    )
