"""The window's time-series charts of a run: their generation axis, rendering, cache and change markers."""

import time
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
import pygame
from pygame import FRect, Surface

from arena.evolution.generation import GenerationStats
from arena.experiments.changes import RunChange
from arena.matches.baselines import WinRate
from arena.matches.charts import FREE_ENERGY_CHART, SPENDING_CHART, ChartSpec, get_sensor_charts
from arena.matches.metrics import METRICS, SENSOR_USAGE_METRICS
from arena.rendering.text import get_font
from arena.support.palette import (
    AMBER,
    BACKGROUND,
    BLUE,
    FAINT,
    GREEN,
    MUTED,
    RAISED_PANEL,
    RED,
    TEXT,
    Color,
    get_lineage_color,
    mix_colors,
)
from arena.viewer.run_model import RunModel
from arena.viewer.widgets import Canvas, Point, split_rect, truncate_text

type ChartLayout = Callable[[RunModel, FRect], dict[ChartSpec, FRect]]  # selects charts and positions them in a rect

_SAMPLE_COUNT = 96
_SMOOTHING_WINDOW = 8  # most generations that one sample averages
_MARKER_ROW_HEIGHT = 22
_AXIS_LABEL_HEIGHT = 12
_HEADING_HEIGHT = 26
_LEGEND_HEIGHT = 18
_BADGE_RADIUS = 8

_BASELINE_GROUP_BY_CHART = {
    ChartSpec.from_metric("strength", GREEN, "Wins against the bots", y_max=1): "bots",
    ChartSpec.from_metric("masters", RED, "Wins against the masters", y_max=1): "masters",
}
_BEHAVIOR_CHARTS = (
    ChartSpec.from_metric("accuracy", AMBER, min_y_span=0.23),
    ChartSpec.from_metric("moving", BLUE, "Time moving", y_max=1),
)
_TEAM_CHARTS = (
    ChartSpec.from_metric("spacing", BLUE, "Distance to the nearest ally", min_y_span=100),
    ChartSpec.from_metric("focus", AMBER, min_y_span=0.23),
    ChartSpec.from_metric("friendly", RED, min_y_span=0.1),
)
_LINEAGE_CHART = ChartSpec("Families", (), (), ".0%")  # its series are the run's lineages, not metrics


def layout_battle_charts(run_model: RunModel, rect: FRect) -> dict[ChartSpec, FRect]:
    """Return the Battle tab's charts for the latest settings of `run_model`, in equal rows of `rect`."""
    settings = run_model.latest.settings if run_model.latest else None
    has_teams = settings and settings.team_size > 1
    charts = [*_BASELINE_GROUP_BY_CHART, *(_TEAM_CHARTS if has_teams else _BEHAVIOR_CHARTS)]
    if not (has_teams or (settings and settings.has_niches)):  # the sizes of niches never change
        charts.append(_LINEAGE_CHART)
    row_height = rect.height / len(charts)
    first_row = rect.move_to(y=rect.y + 24, height=row_height - 30)
    return {chart: first_row.move(0, row * row_height) for row, chart in enumerate(charts)}


def layout_energy_charts(run_model: RunModel, rect: FRect) -> dict[ChartSpec, FRect]:
    """Return the Energy tab's charts in `rect`: free energy if `run_model` ever conserved it, spending, and sensors."""
    has_free_energy = any(checkpoint.settings.economy == "energy" for checkpoint in run_model.checkpoints)
    sensor_charts = get_sensor_charts(any(checkpoint.settings.team_size > 1 for checkpoint in run_model.checkpoints))
    plot_height = rect.height - (3 if has_free_energy else 2) * _HEADING_HEIGHT - _LEGEND_HEIGHT
    rects = {}
    y = rect.y + _HEADING_HEIGHT
    if has_free_energy:
        rects[FREE_ENERGY_CHART] = rect.move_to(y=y, height=0.17 * plot_height)
        y = rects[FREE_ENERGY_CHART].bottom + _HEADING_HEIGHT
    rects[SPENDING_CHART] = rect.move_to(y=y + _LEGEND_HEIGHT, height=0.27 * plot_height)
    y = rects[SPENDING_CHART].bottom + _HEADING_HEIGHT
    row_height = (rect.bottom - y) / len(sensor_charts)
    first_row = rect.move_to(y=y, height=row_height - 3)
    return rects | {chart: first_row.move(0, row * row_height) for row, chart in enumerate(sensor_charts)}


class _RenderedChart(NamedTuple):
    image: Surface
    summary: str = ""  # the latest value, formatted
    latest_values: Sequence[float | None] = ()  # of each series of a stacked chart


class TimeSeriesPlot:
    """A column of charts on one generation axis, with a marker at each change to the run.

    Images are cached, and only the oldest is rendered again in each interval, so that no frame renders them all.
    """

    def __init__(
        self, layout_charts: ChartLayout, on_select_change: Callable[[RunChange], object], interval_seconds: float
    ) -> None:
        self._layout_charts = layout_charts
        self._on_select_change = on_select_change
        self._interval_seconds = interval_seconds
        self._cache: dict[ChartSpec, _RenderedChart] = {}  # oldest first
        self._last_eviction_time = 0.0
        self._checkpoint_count = 0

    def draw(self, canvas: Canvas, run_model: RunModel, rect: FRect) -> None:
        """Draw the charts of `run_model` in `rect`, with their labels and change markers."""
        if self._checkpoint_count != len(run_model.checkpoints):  # the axis has shifted, and the markers with it
            self._checkpoint_count = len(run_model.checkpoints)
            self._cache.clear()
        elif self._cache and time.monotonic() - self._last_eviction_time > self._interval_seconds:
            del self._cache[next(iter(self._cache))]
            self._last_eviction_time = time.monotonic()
        marker_row = rect.move_to(height=_MARKER_ROW_HEIGHT if run_model.changes else 0)
        body = rect.move_to(y=marker_row.bottom, height=rect.height - marker_row.height - _AXIS_LABEL_HEIGHT)
        chart_rects = self._layout_charts(run_model, body)
        for chart, chart_rect in chart_rects.items():
            size = canvas.to_pixel_rect(chart_rect).size
            if chart not in self._cache or self._cache[chart].image.size != size:
                self._cache[chart] = _render_chart(run_model, chart, size, canvas.scale)
            canvas.draw_image(self._cache[chart].image, *chart_rect.topleft, anchor="topleft")
            _draw_chart_labels(canvas, chart, self._cache[chart], chart_rect)
        if run_model.latest:
            canvas.draw_text("generation 0", rect.x, rect.bottom - 6, 11, MUTED)
            canvas.draw_text(f"{run_model.latest.number:,}", rect.right, rect.bottom - 6, 11, MUTED, anchor="midright")
        if run_model.changes:
            self._draw_change_markers(canvas, run_model, marker_row, list(chart_rects.values()))

    def _draw_change_markers(
        self, canvas: Canvas, run_model: RunModel, marker_row: FRect, chart_rects: Sequence[FRect]
    ) -> None:
        """Draw a line through `chart_rects` at each change, below its number and label in `marker_row`."""
        changes = run_model.changes
        axis = _GenerationAxis(run_model, marker_row.width)
        xs = [marker_row.x + axis.to_x(change.after.number) for change in changes]

        def find_nearest(point: Point) -> int:
            return min(range(len(xs)), key=lambda index: abs(xs[index] - point[0]))

        bounds = marker_row.unionall(chart_rects)
        is_hovered = canvas.add_hit_region(bounds, lambda point: self._on_select_change(changes[find_nearest(point)]))
        hovered_index = find_nearest(canvas.mouse) if is_hovered else None
        free_right = marker_row.right + _BADGE_RADIUS  # where badges would overlap, the newest is drawn
        for index, x in reversed(list(enumerate(xs))):
            for rect in chart_rects:
                canvas.draw_rect(rect.move_to(x=x - 0.5, width=1), AMBER if index == hovered_index else MUTED, 0)
            if x + _BADGE_RADIUS <= free_right:
                draw_change_badge(canvas, changes[index], x, marker_row.centery, FAINT)
                left = x + _BADGE_RADIUS + 3
                canvas.draw_text(_fit_label(changes[index].label, free_right - left - 2), left, marker_row.centery, 10)
                free_right = x - _BADGE_RADIUS
        if hovered_index is not None:
            _draw_change_tooltip(canvas, changes[hovered_index], xs[hovered_index], marker_row)


def draw_change_badge(canvas: Canvas, change: RunChange, x: float, y: float, color: Color = AMBER) -> None:
    """Draw the number of `change` in a disc of `color` around (`x`, `y`)."""
    canvas.draw_circle(x, y, _BADGE_RADIUS, color)
    canvas.draw_text(str(change.number), x, y, 10, BACKGROUND if color == AMBER else TEXT, bold=True, anchor="center")


def _fit_label(label: str, max_width: float) -> str:
    """Return `label` if it fits in `max_width`, or else its first word if that fits, or else ""."""
    return next((text for text in (label, label.split()[0].rstrip(":")) if get_font(10).size(text)[0] <= max_width), "")


def _draw_change_tooltip(canvas: Canvas, change: RunChange, x: float, marker_row: FRect) -> None:
    text = f"{truncate_text(change.label, 40)} · click to compare"
    rect = FRect(0, 0, get_font(11).size(text)[0] + 16, 20).move_to(midbottom=(x, marker_row.y))
    rect.clamp_ip(marker_row.move_to(y=rect.y, height=rect.height))
    canvas.draw_rect(rect, RAISED_PANEL)
    canvas.draw_text(text, *rect.center, 11, anchor="center")
    draw_change_badge(canvas, change, x, marker_row.centery)


def _is_sensor_chart(chart: ChartSpec) -> bool:
    """Return whether `chart` shows a sensor's usage. Those are too small for a heading, and are labeled inside."""
    return any(key in SENSOR_USAGE_METRICS for key in chart.metric_keys)


def _draw_chart_labels(canvas: Canvas, chart: ChartSpec, rendered: _RenderedChart, rect: FRect) -> None:
    """Draw the title and latest value of `chart`, whose image is at `rect`, and its legend if it is stacked."""
    heading_y = rect.y - 11 - (_LEGEND_HEIGHT if chart.is_stacked else 0)
    if _is_sensor_chart(chart):
        if chart.metric_keys[0] == next(iter(SENSOR_USAGE_METRICS)):
            canvas.draw_text("Brains that read each sensor", rect.x, heading_y, 12, MUTED, bold=True)
        canvas.draw_text(chart.title, rect.x + 6, rect.centery, 11)
        canvas.draw_text(rendered.summary, rect.right - 6, rect.centery, 11, bold=True, anchor="midright")
        return
    canvas.draw_text(chart.title, rect.x, heading_y, 12, MUTED, bold=True)
    canvas.draw_text(rendered.summary, rect.right, heading_y, 12, bold=True, anchor="midright")
    if chart.is_stacked:
        cells = split_rect(rect.move_to(y=rect.y - _LEGEND_HEIGHT - 2, height=_LEGEND_HEIGHT), len(chart.colors))
        for index, (label, cell) in enumerate(zip(chart.series_labels, cells, strict=True)):
            text = f"{label} {rendered.latest_values[index]:{chart.format_spec}}" if rendered.latest_values else label
            canvas.draw_circle(cell.x + 4, cell.centery, 3.5, chart.colors[index])
            canvas.draw_text(text, cell.x + 12, cell.centery, 11, MUTED)


class _GenerationAxis:
    """A piecewise linear map from generation numbers to x in [0, `width`], with checkpoints evenly spaced."""

    def __init__(self, run_model: RunModel, width: float) -> None:
        self._statistics = run_model.statistics
        numbers = [checkpoint.number for checkpoint in run_model.checkpoints]
        latest_number = self._statistics[-1].generation if self._statistics else 0
        # The generation numbers that are evenly spaced on the axis: the checkpoints, and any later generation.
        self._knots = numbers if numbers and latest_number <= numbers[-1] else [*numbers, latest_number]
        self._knot_xs = np.linspace(0, width, len(self._knots))
        self.is_empty = len(numbers) < 2 or not self._statistics
        self.sample_xs: list[float] = np.linspace(0, width, _SAMPLE_COUNT).tolist()

    def to_x(self, generation_number: int) -> float:
        """Return the x coordinate of `generation_number`."""
        return float(np.interp(generation_number, self._knots, self._knot_xs))

    def sample_statistics(self) -> list[GenerationStats]:
        """Return the most recent statistics at each of `sample_xs`."""
        return [self._statistics[end - 1] for end in self._find_sample_ends()]

    def sample_metric(self, key: str) -> list[float | None]:
        """Return the moving average of the metric `key` at each of `sample_xs`, or None where it is undefined."""
        samples = []
        for start, end in pairwise([0, *self._find_sample_ends()]):
            # The rows since the previous sample: at least 1, and at most `_SMOOTHING_WINDOW`.
            rows = self._statistics[max(min(start, end - 1), end - _SMOOTHING_WINDOW) : end]
            values = [value for row in rows if (value := row.metrics[key]) is not None]
            samples.append(sum(values) / len(values) if values else None)
        return samples

    def _find_sample_ends(self) -> list[int]:
        """Return, for each of `sample_xs`, the number of rows of statistics up to it (at least 1)."""
        numbers = np.interp(self.sample_xs, self._knot_xs, self._knots).tolist()
        return [max(bisect_right(self._statistics, number, key=lambda row: row.generation), 1) for number in numbers]


def _render_chart(run_model: RunModel, chart: ChartSpec, size: tuple[int, int], scale: float) -> _RenderedChart:
    """Render `chart` without labels, at `size` pixels and `scale` pixels for each layout unit."""
    image = Surface(size)
    image.fill(BACKGROUND)
    axis = _GenerationAxis(run_model, image.width)
    if axis.is_empty:
        return _RenderedChart(image)
    if chart == _LINEAGE_CHART:
        return _render_lineages(image, axis.sample_statistics())
    if chart.is_stacked:
        return _render_stacked_areas(image, axis, chart)
    (key,), (color,) = chart.metric_keys, chart.colors
    if group := _BASELINE_GROUP_BY_CHART.get(chart):
        win_rates = {number: rates[group] for number, rates in sorted(run_model.win_rates.items())}
        _draw_win_rates(image, {axis.to_x(number): rate for number, rate in win_rates.items()}, color, scale)
        latest_number = run_model.checkpoints[-1].number
        return _RenderedChart(image, f"gen {latest_number:,}: {win_rates.get(latest_number, 'measuring')}")
    values = axis.sample_metric(key)
    if _is_sensor_chart(chart):  # a bright line would strike through the labels
        _fill_area(image, axis.sample_xs, values, mix_colors(BACKGROUND, color, 0.45))
    else:
        y_max = chart.y_max or max([chart.min_y_span, *(1.15 * value for value in values if value)])
        _draw_series(image, zip(axis.sample_xs, values, strict=True), color, y_max, scale)
    return _RenderedChart(image, METRICS[key].format_value(values[-1]))


def _to_image_y(image: Surface, fraction: float, scale: float) -> float:
    """Map `fraction` of the y axis to a row of `image`, with a top margin for the line's width."""
    return image.height - 1 - fraction * (image.height - 1 - 2 * scale)


def _draw_series(
    image: Surface, samples: Iterable[tuple[float, float | None]], color: Color, y_max: float, scale: float
) -> None:
    """Draw a filled line through `samples` of (x, value) on an axis from 0 to `y_max`, with a gap at each None."""
    bottom = image.height - 1
    for is_gap, segment in groupby(samples, key=lambda sample: sample[1] is None):
        if is_gap:
            continue
        points = [(x, _to_image_y(image, (value or 0) / y_max, scale)) for x, value in segment]
        outline = [(points[0][0], bottom), *points, (points[-1][0], bottom)]
        pygame.draw.polygon(image, mix_colors(BACKGROUND, color, 0.16), outline)
        for start, end in pairwise(points):
            pygame.draw.aaline(image, color, start, end, max(1, round(1.5 * scale)))


def _draw_win_rates(image: Surface, win_rate_by_x: Mapping[float, WinRate], color: Color, scale: float) -> None:
    """Draw a line through `win_rate_by_x`, with an error bar for each confidence interval."""
    if len(win_rate_by_x) < 2:
        return
    _draw_series(image, ((x, win_rate.fraction) for x, win_rate in win_rate_by_x.items()), color, 1, scale)
    for x, win_rate in win_rate_by_x.items():
        low, high = (_to_image_y(image, bound, scale) for bound in win_rate.confidence_interval)
        pygame.draw.line(image, color, (x, low), (x, high), max(1, round(scale)))


def _fill_area(image: Surface, xs: Sequence[float], fractions: Sequence[float | None], color: Color) -> None:
    """Fill `image` from the bottom up to `fractions` of its height at `xs`. None counts as 0."""
    edge = [(x, image.height * (1 - (fraction or 0))) for x, fraction in zip(xs, fractions, strict=True)]
    pygame.draw.polygon(image, color, [(0, image.height), *edge, image.size])
    pygame.draw.aalines(image, color, False, edge)


def _render_stacked_areas(image: Surface, axis: _GenerationAxis, chart: ChartSpec) -> _RenderedChart:
    """Draw the series of `chart`, in seconds of life per second, stacked on `image`. The summary is their total."""
    series = [axis.sample_metric(key) for key in chart.metric_keys]
    totals = np.nan_to_num(np.array(series, float).cumsum(axis=0))  # (series, samples)
    fractions = totals / (1.1 * totals.max() or 1)
    for color, row in reversed(list(zip(chart.colors, fractions.tolist(), strict=True))):
        _fill_area(image, axis.sample_xs, row, mix_colors(BACKGROUND, color, 0.85))
    latest_values = [values[-1] for values in series]
    if None in latest_values:
        return _RenderedChart(image)
    return _RenderedChart(image, f"{totals[-1, -1]:{chart.format_spec}} s/s", latest_values)


def _render_lineages(image: Surface, statistics: Sequence[GenerationStats]) -> _RenderedChart:
    """Draw a column on `image` for each of `statistics`, divided by the lineages' fractions of the population."""
    image.fill(RAISED_PANEL)
    width = image.width / len(statistics)
    for column, row in enumerate(statistics):
        top = float(image.height)
        for lineage_id, fraction in sorted(row.lineage_fractions):
            top -= fraction * image.height
            image.fill(
                _get_dim_lineage_color(lineage_id), (column * width, top, width + 1, fraction * image.height + 1)
            )
    latest_fractions = [fraction for _, fraction in statistics[-1].lineage_fractions]  # largest first
    return _RenderedChart(image, f"largest {latest_fractions[0]:.0%}" if latest_fractions else "")


@lru_cache(maxsize=1024)
def _get_dim_lineage_color(lineage_id: int) -> Color:
    return mix_colors(get_lineage_color(lineage_id), BACKGROUND, 0.25)
