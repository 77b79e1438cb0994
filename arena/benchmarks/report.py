"""Benchmark results as text, JSON summaries and charts."""

from collections.abc import Sequence
from pathlib import Path
from textwrap import shorten
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator, StrMethodFormatter

from arena.benchmarks import matching
from arena.benchmarks.commands import SINGLE_THREAD_COMMAND, SINGLE_THREAD_TITLE
from arena.benchmarks.matching import UserRules
from arena.benchmarks.timing import PRODUCT_COLUMN, TimingTable
from arena.reports import plotting
from classifier import RuleSet

_MAX_LABEL_LENGTH = 44


def format_number(value: float) -> str:
    """Format `value` with at least three significant digits if it is 1 or more, else with two decimals."""
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def format_heading(table: TimingTable) -> str:
    """Return the title and unit of `table`."""
    return f"{table.title} ({table.unit}{'; results verified' if table.compared else ''})"


def tabulate_timings(table: TimingTable) -> tuple[list[str], list[list[object]]]:
    """Return the headings and rows of `table`. With baselines, the last column is our speedup over the fastest."""
    has_baselines = PRODUCT_COLUMN in table.columns and len(table.columns) > 1
    rows: list[list[object]] = []
    for row, values in table.rows.items():
        rows.append([row, *(format_number(values[column]) if column in values else "–" for column in table.columns)])
        if has_baselines:
            rows[-1].append(f"{min(_compute_speedups(values).values()):.2f}")
    return [table.across, *table.columns, *(["Best baseline / ours"] if has_baselines else [])], rows


def _compute_speedups(costs: dict[str, float]) -> dict[str, float]:
    """Return each baseline's time divided by Think Tank's, given `costs` by implementation."""
    return {name: cost / costs[PRODUCT_COLUMN] for name, cost in costs.items() if name != PRODUCT_COLUMN}


def summarize_user_rules(user_rules: UserRules, tables: Sequence[TimingTable]) -> dict[str, Any]:
    """Return the `rules` object of `--json`: facts about `user_rules`, and throughput and speedups from `tables`."""
    statuses = matching.make_status_batch(user_rules.rules, user_rules.statuses)
    rates = {}
    for operation, title in matching.OPERATION_TITLES.items():
        (costs,) = next(table for table in tables if table.title.startswith(title)).rows.values()
        rates[operation] = {
            "statuses_per_second": 1e9 / costs[PRODUCT_COLUMN],
            "times_as_fast_as": _compute_speedups(costs),
        }
    return {
        "file": Path(user_rules.source).name,
        "count": len(user_rules.rules),
        "bits": list(user_rules.bit_names),
        "statuses_given": 0 if user_rules.statuses is None else len(user_rules.statuses),
        "statuses_timed": len(statuses),
        "share_matched": float((RuleSet(user_rules.rules).first_match(statuses) >= 0).mean()),
        **rates,
    }


def _format_speedup(baseline_name: str, speedup: float) -> str:
    if speedup >= 1:
        return f"{format_number(speedup)}× as fast as {baseline_name}"
    return f"{format_number(1 / speedup)}× as slow as {baseline_name}"


def format_summary(summary: dict[str, Any]) -> list[str]:
    """Return the lines of text for a `summary` from `summarize_user_rules`."""
    lines = []
    for operation, title in matching.OPERATION_TITLES.items():
        speedups = ", ".join(
            _format_speedup(name, speedup) for name, speedup in summary[operation]["times_as_fast_as"].items()
        )
        rate = summary[operation]["statuses_per_second"]
        rate = f"{format_number(rate / 1e6)} million" if rate >= 1e6 else format_number(rate)
        lines.append(f"{title}: {rate} statuses a second; {speedups}.")
    given_count = summary["statuses_given"]
    timed_count = summary["statuses_timed"]
    rule_count = summary["count"]
    statuses = (
        f"{timed_count:,} statuses drawn from your {given_count:,}"
        if given_count
        else f"{timed_count:,} random statuses"
    )
    lines.append(
        f"That is {rule_count:,} {'rule' if rule_count == 1 else 'rules'} from {summary['file']} on one thread, "
        f"with {statuses}, of which {summary['share_matched']:.1%} match a rule."
    )
    if summary["bits"]:
        lines.append(f"The bits, lowest first: {' '.join(summary['bits'])}")
    return lines


def format_headline(tables: Sequence[TimingTable]) -> list[str]:
    """Return a line with the single-thread evolution rate, or no lines if `tables` lack it."""
    costs = (
        table.rows[SINGLE_THREAD_COMMAND][PRODUCT_COLUMN] for table in tables if table.title == SINGLE_THREAD_TITLE
    )
    return [f"One thread evolves {format_number(1000 / cost)} million tank-ticks a second." for cost in costs]


def _format_bar_label(table: TimingTable, row: int | str, column: str) -> str:
    """Return the label of a cell of `table`, omitting `row` or `column` if the table has only one."""
    label = column if len(table.rows) == 1 else str(row) if len(table.columns) == 1 else f"{row}: {column}"
    return shorten(label, _MAX_LABEL_LENGTH, placeholder="…")


def _draw_lines(axes: Axes, table: TimingTable, baseline_names: list[str]) -> None:
    """Plot each column of `table` over its numeric rows; `baseline_names` fixes the colors across charts."""
    for column in table.columns:
        points = {row: values[column] for row, values in table.rows.items() if column in values}
        color_index = (
            0 if column == PRODUCT_COLUMN else 1 + baseline_names.index(column) % (len(plotting.SERIES_COLORS) - 1)
        )
        axes.plot(list(points), list(points.values()), "o-", markersize=4, label=column, color=f"C{color_index}")
    axes.set(xscale="log", xlabel=table.across, ylabel=table.unit)
    axes.set_xticks(list(table.rows), [f"{row:,}" for row in table.rows])
    axes.xaxis.set_minor_locator(NullLocator())
    if len(table.columns) > 1:
        axes.set_yscale("log")
        low, high = axes.get_ylim()
        axes.set_ylim(low, high * (high / low) ** 0.25)  # leave space for the legend
        axes.legend(fontsize=7, ncols=3, loc="upper left")
    else:
        axes.set_ylim(0, 1.15 * max(points.values()))
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))


def _draw_bars(axes: Axes, table: TimingTable) -> None:
    """Draw a labeled horizontal bar for each cell of `table`, from the top down."""
    cells = [(row, column, value) for row, values in table.rows.items() for column, value in values.items()]
    lengths = [value for *_, value in cells]
    bars = axes.barh(
        range(len(cells)), lengths, tick_label=[_format_bar_label(table, row, column) for row, column, _ in cells]
    )
    axes.bar_label(bars, fmt=lambda length: f" {format_number(length)}", fontsize=8)
    axes.set(xlabel=table.unit, xlim=(0, 1.3 * max(lengths)))
    axes.locator_params("x", nbins=4)
    axes.tick_params("y", labelsize=7)
    axes.invert_yaxis()


def plot_timings(tables: Sequence[TimingTable]) -> bytes:
    """Return a PNG with one chart for each of `tables`."""
    product_tables = (table for table in tables if PRODUCT_COLUMN in table.columns)
    baseline_names = list(
        dict.fromkeys(column for table in product_tables for column in table.columns if column != PRODUCT_COLUMN)
    )
    with plotting.create_figure_grid(len(tables), 3, (5.8, 2.9)) as grid:
        for axes, table in zip(grid.axes, tables, strict=True):
            axes.set_title(table.title, fontsize=9)
            if len(table.rows) > 1 and all(isinstance(row, int) for row in table.rows):
                _draw_lines(axes, table, baseline_names)
            else:
                _draw_bars(axes, table)
    return grid.png
