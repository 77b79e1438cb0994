"""A study's results as JSON rows, CSV, and charts along one sweep or over the plane of two."""

import math
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from arena.experiments.study import (
    STUDY_METRICS,
    Estimate,
    StudyArm,
    Sweep,
    format_arm_name,
    get_corner_assignments,
    locate_presets,
)
from arena.matches.metrics import Metric, MetricValues
from arena.reports.plotting import TRACKS_LEGEND, FigureGrid, create_figure_grid, draw_tracks
from arena.support import palette
from arena.support.file_io import format_csv
from arena.support.palette import to_css_color

type ArmsByName = Mapping[str, StudyArm]

_CHART_WIDTH, _CHART_HEIGHT = 4.0, 3.7  # inches
_CHARACTERS_PER_INCH = 14
_MAX_MARKER_NAMES = 2  # more presets at one marker are listed in the caption
_CELL_TEXT_OFFSET = 0.25  # in cells: where there is a marker, the value moves up and the preset's name goes below


def tabulate_means(arms: ArmsByName) -> list[dict[str, Any]]:
    """Return a row for each of `arms`, with the mean of each metric and its 95% margin."""
    return [{"variant": name, **_tabulate_estimates(arm.estimate_metric, arms)} for name, arm in arms.items()]


def tabulate_differences(arms: ArmsByName, baseline: str) -> list[dict[str, Any]]:
    """Return a row for each of `arms` except `baseline`, with its paired difference from that arm in each metric."""
    return [
        {"variant": name, "baseline": baseline}
        | _tabulate_estimates(partial(arm.estimate_difference, arms[baseline]), arms)
        for name, arm in arms.items()
        if name != baseline
    ]


def tabulate_trials(arms: ArmsByName) -> dict[str, list[dict[str, Any]]]:
    """Return, for each of `arms` by name, a row of metrics for each seed."""
    keys = _select_metric_keys(arms)
    return {
        name: [{"seed": seed, **{key: values[key] for key in keys}} for seed, values in arm.metrics_by_seed.items()]
        for name, arm in arms.items()
    }


def format_study_csv(arms: ArmsByName) -> str:
    """Return CSV text with a row for each of `arms`: its means, and then the values of each seed."""
    keys = _select_metric_keys(arms)
    rows = [
        means | {f"{key}_seed{seed}": values[key] for key in keys for seed, values in arm.metrics_by_seed.items()}
        for means, arm in zip(tabulate_means(arms), arms.values(), strict=True)
    ]
    return format_csv(list(rows[0]), [list(row.values()) for row in rows])


def describe_missing_values(arms: ArmsByName, metric_keys: Sequence[str], baseline: str | None = None) -> list[str]:
    """Return a line for each of `metric_keys` whose means in `arms`, or differences from `baseline`, omit seeds."""
    lines = []
    for key in metric_keys:
        defined_seeds = {
            name: {seed for seed, values in arm.metrics_by_seed.items() if values[key] is not None}
            for name, arm in arms.items()
        }
        shortfalls = []
        for name, arm in arms.items():
            used_count = len(defined_seeds[name] & defined_seeds[baseline or name])  # a difference needs both values
            if name != baseline and 0 < used_count < len(arm.metrics_by_seed):
                shortfalls.append(f"{used_count} of {len(arm.metrics_by_seed)} for {name}")
        if shortfalls:
            label = STUDY_METRICS[key].label
            lines.append(f"{label}: seeds with no value are left out, which leaves {'; '.join(shortfalls)}.")
    return lines


def _select_metric_keys(arms: ArmsByName) -> list[str]:
    """Return the study's metric keys, without the team metrics unless some trial of `arms` measured ally spacing."""
    has_teams = any(values.get("spacing") for arm in arms.values() for values in arm.metrics_by_seed.values())
    return [key for key, metric in STUDY_METRICS.items() if has_teams or not metric.requires_teams]


def _tabulate_estimates(estimate: Callable[[str], Estimate | None], arms: ArmsByName) -> MetricValues:
    """Return the columns KEY and KEY_ci95 for each metric of `arms`, from `estimate(KEY)`."""
    row: MetricValues = {}
    for key in _select_metric_keys(arms):
        row[key], row[f"{key}_ci95"] = estimate(key) or (None, None)
    return row


def plot_sweep(arms: ArmsByName, presets: Sequence[str | None], sweep: Sweep, metric_keys: Sequence[str]) -> bytes:
    """Return a PNG of each of `metric_keys` along `sweep`, with a line through the `arms` of each of `presets`.

    The swept values are evenly spaced, as the cells of a heatmap are.
    """
    names_by_preset = {preset: [format_arm_name(preset, value) for value in sweep.assignments] for preset in presets}
    tracked_arms = {name: arms[name] for names in names_by_preset.values() for name in names}
    with _create_grid_with_tracks(len(metric_keys), tracked_arms, "Bars are 95% intervals.") as grid:
        for axes, key in zip(grid.axes, metric_keys, strict=True):
            metric = STUDY_METRICS[key]
            for index, (preset, names) in enumerate(names_by_preset.items()):
                x_offset = 0.06 * (index - (len(names_by_preset) - 1) / 2)  # keeps the error bars apart
                _draw_error_bars(axes, [arms[name] for name in names], metric, x_offset, preset)
            axes.set(title=metric.label, xlabel=sweep.key, xlim=(-0.5, len(sweep.assignments) - 0.5))
            axes.set_xticks(range(len(sweep.assignments)), sweep.labels)
            if metric.is_fraction:
                axes.yaxis.set_major_formatter(PercentFormatter(1))
                axes.set_ylim(-0.03, 1.03)
        if len(names_by_preset) > 1:
            grid.axes[0].legend()
    return grid.png


def plot_sweep_heatmaps(
    arms: ArmsByName, preset: str | None, x_sweep: Sweep, y_sweep: Sweep, metric_keys: Sequence[str]
) -> bytes:
    """Return a PNG with a heatmap of each of `metric_keys` over `x_sweep` and `y_sweep`, for the `arms` of `preset`."""
    cells = [[arms[format_arm_name(preset, x, y)] for x in x_sweep.assignments] for y in y_sweep.assignments]
    corners = get_corner_assignments(x_sweep, y_sweep)
    tracked_arms = {
        format_arm_name(None, *corner): arms[format_arm_name(preset, *corner)] for row in corners for corner in row
    }
    markers = locate_presets(x_sweep, y_sweep)
    notes = [f"Means of {len(cells[0][0].metrics_by_seed)} seeds{f' under {preset}' if preset else ''}."]
    if markers:
        notes.append("A diamond marks a preset's values of these two settings; its others may differ.")
    notes += [
        f"With {first}: {', '.join(rest)}." for first, *rest in markers.values() if len(rest) >= _MAX_MARKER_NAMES
    ]
    with _create_grid_with_tracks(len(metric_keys), tracked_arms, " ".join(notes), len(corners[0])) as grid:
        for axes, key in zip(grid.axes, metric_keys, strict=True):
            _draw_heatmap(axes, cells, STUDY_METRICS[key], markers)
            axes.set(title=STUDY_METRICS[key].label, xlabel=x_sweep.key, ylabel=y_sweep.key)
            axes.set_xticks(range(len(x_sweep.assignments)), x_sweep.labels)
            axes.set_yticks(range(len(y_sweep.assignments)), y_sweep.labels)
            for (x, y), names in markers.items():
                _draw_preset_marker(axes, x, y, names)
    return grid.png


@contextmanager
def _create_grid_with_tracks(
    chart_count: int, tracked_arms: ArmsByName, caption: str, track_columns: int = 0
) -> Iterator[FigureGrid]:
    """Yield `chart_count` empty axes, with the tracks of `tracked_arms` to their right (in a square by default)."""
    track_columns = track_columns or math.ceil(math.sqrt(len(tracked_arms)))
    track_rows = math.ceil(len(tracked_arms) / track_columns)
    chart_columns = math.ceil(chart_count / max(track_rows, math.ceil(math.sqrt(chart_count))))
    chart_rows = math.ceil(chart_count / chart_columns)
    width = _CHART_WIDTH * (chart_columns + track_columns)
    with create_figure_grid(1, 1, (width, _CHART_HEIGHT * max(chart_rows, track_rows))) as grid:
        grid.figure.clear()
        layout = grid.figure.add_gridspec(1, 2, width_ratios=[chart_columns, track_columns])
        chart_layout = layout[0].subgridspec(chart_rows, chart_columns)
        track_layout = layout[1].subgridspec(track_rows, track_columns)
        grid.axes = [grid.figure.add_subplot(chart_layout[index]) for index in range(chart_count)]
        for index, (title, arm) in enumerate(tracked_arms.items()):
            assert arm.replay is not None
            draw_tracks(grid.figure.add_subplot(track_layout[index], title=title), arm.replay)
        wrapped_caption = textwrap.fill(f"{caption} {TRACKS_LEGEND}", int(width * _CHARACTERS_PER_INCH))
        grid.figure.supxlabel(wrapped_caption, fontsize=9, color=to_css_color(palette.MUTED))
        yield grid


def _draw_error_bars(axes: Axes, arms: Sequence[StudyArm], metric: Metric, x_offset: float, label: str | None) -> None:
    """Plot the mean and confidence interval of `metric` for each of `arms`, at x = its index + `x_offset`."""
    estimates = [arm.estimate_metric(metric.key) for arm in arms]
    means, lows, highs = np.transpose(
        [
            (estimate.mean, *estimate.get_interval(metric.format_spec)) if estimate else (np.nan,) * 3
            for estimate in estimates
        ]
    )
    errors = abs(np.array([lows, highs]) - means)
    axes.errorbar(np.arange(len(arms)) + x_offset, means, errors, marker="o", capsize=3, label=label)


def _draw_heatmap(
    axes: Axes, cells: Sequence[Sequence[StudyArm]], metric: Metric, markers: Iterable[tuple[float, float]]
) -> None:
    """Draw the mean of `metric` in each of `cells`, indexed [y][x]. Text leaves space for the `markers` at (x, y)."""
    estimates = [[arm.estimate_metric(metric.key) for arm in row] for row in cells]
    means = np.array([[estimate.mean if estimate else np.nan for estimate in row] for row in estimates])
    max_value = 1 if metric.is_fraction else np.nan_to_num(means).max() or 1
    axes.imshow(means, "viridis", vmin=0, vmax=max_value, origin="lower", aspect="auto")
    axes.grid(False)
    font_size = min(9, 50 / max(means.shape))
    marked_cells = {(math.floor(x + 0.5), math.floor(y + 0.5)) for x, y in markers}
    for (y, x), mean in np.ndenumerate(means):
        color = to_css_color(palette.BLACK if mean > 0.6 * max_value else palette.WHITE)
        text = metric.format_value(None if np.isnan(mean) else mean)
        text_y = y + _CELL_TEXT_OFFSET if (x, y) in marked_cells else y
        axes.text(x, text_y, text, color=color, size=font_size, ha="center", va="center")


def _draw_preset_marker(axes: Axes, x: float, y: float, names: Sequence[str]) -> None:
    """Draw a diamond at (`x`, `y`), in heatmap cells, labeled with the `names` of the presets that lie there."""
    axes.plot(x, y, "D", color=to_css_color(palette.RED), markeredgecolor="white", markersize=5)
    label = ", ".join(names) if len(names) <= _MAX_MARKER_NAMES else f"{names[0]} +{len(names) - 1}"
    label_y = math.floor(y + 0.5) - _CELL_TEXT_OFFSET
    # A label that would cover the marker moves towards the center.
    label_x = x + math.copysign(0.6, np.mean(axes.get_xlim()) - x) if abs(label_y - y) < 0.2 else x
    box = {"facecolor": to_css_color(palette.BACKGROUND), "linewidth": 0, "pad": 1, "alpha": 0.8}
    arrow = {"arrowstyle": "-", "color": "white", "linewidth": 0.6, "shrinkA": 0}
    axes.annotate(label, (x, y), (label_x, label_y), size=7, ha="center", va="center", bbox=box, arrowprops=arrow)
