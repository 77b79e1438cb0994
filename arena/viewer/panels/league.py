"""The League tab: the standings of the niches, and a scatter plot of their elites' behavior (the style map)."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import pygame
from pygame import FRect

from arena.evolution import Generation
from arena.evolution.niche_standings import STYLE_MAP_AXES, EliteResult, NicheStanding
from arena.matches.metrics import METRICS
from arena.rendering.text import render_text
from arena.support import palette
from arena.viewer.run_control import RunNavigator
from arena.viewer.tasks import StandingsTask
from arena.viewer.view import ViewState
from arena.viewer.widgets import Canvas, Point, truncate_text

_HEADING_HEIGHT = 42
_ROW_HEIGHT = 30
_MAX_ROW_COUNT = 12
_MIN_TICK_STEPS = (100, 10)  # on the x and y axes, in the units of `STYLE_MAP_AXES`
_MIN_TICK_INTERVALS = 4
_MAX_TICK_INTERVALS = 7
_HOVER_RADIUS = 12


class _ScatterPoint(NamedTuple):
    standing: NicheStanding
    elite: EliteResult
    position: Point  # in layout units


class LeaguePanel:
    """The League tab. `standings_task` plays the matches behind its standings in the background."""

    def __init__(self, view: ViewState, navigator: RunNavigator) -> None:
        self._view = view
        self._navigator = navigator
        self._is_point_hovered = False
        self.standings_task = StandingsTask()

    def draw(self, canvas: Canvas, latest: Generation, rect: FRect) -> None:
        """Request the standings of `latest`, and draw the most recent that are complete in `rect`."""
        if not self._is_point_hovered:  # so that a point does not move just before it is clicked
            self.standings_task.request_standings(latest)
        if not self.standings_task.snapshot:
            canvas.draw_placeholder("The lineages' leaders are playing one another…", rect)
            return
        generation, standings = self.standings_task.snapshot
        show_elite = partial(self._navigator.show_elite, generation)
        canvas.draw_text("Standings", rect.x, rect.y + 8, 14, bold=True)
        canvas.draw_text(
            f"generation {generation.number:,}", rect.right, rect.y + 8, 11, palette.MUTED, anchor="midright"
        )
        for heading, x in ("LINEAGE", 0), ("DUELS WON", 116), ("ITS STYLE", 216):
            canvas.draw_text(heading, rect.x + x, rect.y + 31, 10, palette.MUTED, bold=True)
        row_count = min(len(standings), _MAX_ROW_COUNT)
        table = FRect(rect.x - 6, rect.y + _HEADING_HEIGHT, rect.width + 12, row_count * _ROW_HEIGHT)
        rows = self._view.layout_scrolled_rows(canvas, table, len(standings), _ROW_HEIGHT)
        hovered = None
        for index, row in rows.items():
            standing = standings[index]
            if canvas.add_click_region(row, partial(show_elite, standing, standing.elites[0])):
                canvas.draw_rect(row, palette.RAISED_PANEL)
                hovered = standing
            _draw_standing(canvas, standing, row)
        if len(rows) < len(standings):
            range_text = f"{min(rows) + 1}–{max(rows) + 1} of {len(standings)}; the wheel scrolls"
            canvas.draw_text(range_text, rect.x + 84, rect.y + 9, 11, palette.MUTED)
        map_rect = rect.move_to(y=table.bottom + 10, height=rect.bottom - table.bottom - 10)
        self._is_point_hovered = _draw_style_map(canvas, standings, hovered, show_elite, map_rect)


def _draw_standing(canvas: Canvas, standing: NicheStanding, rect: FRect) -> None:
    """Draw the name and win rate of `standing`, and its primary constraint or, if it has none, its style metrics."""
    color = palette.get_niche_color(standing.niche_index)
    y = rect.centery
    if standing.has_teams:  # no tank icon, because its tanks have their team's color
        canvas.draw_circle(rect.x + 18, y, 7, color)
    else:
        canvas.draw_tank(color, rect.x + 18, y, 36)
    canvas.draw_text(truncate_text(standing.name, 10), rect.x + 40, y, 13, color, bold=True)
    canvas.draw_progress_bar(FRect(rect.x + 122, y - 3, 52, 6), standing.win_rate.fraction, color)
    canvas.draw_text(f"{standing.win_rate.fraction:.0%}", rect.x + 210, y, 12, bold=True, anchor="midright")
    if constraint := standing.primary_constraint:
        canvas.draw_text(constraint.metric.label, rect.x + 222, y - 7, 11)
        canvas.draw_text(constraint.bounds_text, rect.x + 222, y + 7, 10, palette.MUTED)
        value_text = constraint.metric.format_value(standing.constraint_value)
        value_color = palette.GREEN if constraint.is_satisfied(standing.constraint_value) else palette.AMBER
        canvas.draw_text(value_text, rect.right - 6, y, 13, value_color, bold=True, anchor="midright")
        return
    for key, line_y in zip(STYLE_MAP_AXES, (y - 7, y + 7), strict=True):
        canvas.draw_text(METRICS[key].label, rect.x + 222, line_y, 11, palette.MUTED)
        value_text = METRICS[key].format_value(standing.elites[0].metrics[key])
        canvas.draw_text(value_text, rect.right - 6, line_y, 11, anchor="midright")


def _draw_style_map(
    canvas: Canvas,
    standings: Sequence[NicheStanding],
    highlighted: NicheStanding | None,
    on_select: Callable[[NicheStanding, EliteResult], object],
    rect: FRect,
) -> bool:
    """Plot each elite of `standings` by `STYLE_MAP_AXES`; a click calls `on_select`. Return whether one is hovered."""
    canvas.draw_text("Map of styles", rect.x, rect.y + 10, 14, bold=True)
    canvas.draw_text("click a tank to call it up", rect.right, rect.y + 10, 11, palette.MUTED, anchor="midright")
    plot_rect = FRect(rect.x + 36, rect.y + 28, rect.width - 36, rect.height - 60)
    data_rect = plot_rect.inflate(-20, -20)
    elites = [(standing, elite) for standing in standings for elite in standing.elites]
    x_ticks, y_ticks = (
        _compute_ticks(max(elite.style_map_position[axis] for _, elite in elites), min_step)
        for axis, min_step in enumerate(_MIN_TICK_STEPS)
    )

    def to_position(x: float, y: float) -> Point:
        return data_rect.x + data_rect.width * x / x_ticks[-1], data_rect.bottom - data_rect.height * y / y_ticks[-1]

    _draw_axes(
        canvas, plot_rect, {x: to_position(x, 0)[0] for x in x_ticks}, {y: to_position(0, y)[1] for y in y_ticks}
    )
    points = [_ScatterPoint(standing, elite, to_position(*elite.style_map_position)) for standing, elite in elites]

    def find_point(mouse: Point) -> _ScatterPoint | None:
        nearest = min(points, key=lambda point: math.dist(point.position, mouse))
        return nearest if math.dist(nearest.position, mouse) <= _HOVER_RADIUS else None

    canvas.add_hit_region(
        plot_rect, lambda mouse: (point := find_point(mouse)) and on_select(point.standing, point.elite)
    )
    hovered = find_point(canvas.mouse)
    _draw_points(canvas, points, hovered.standing if hovered else highlighted, plot_rect)
    if hovered:
        _draw_tooltip(canvas, hovered, rect)
    return hovered is not None


def _compute_ticks(max_value: float, min_step: int) -> range:
    """Return axis ticks from 0 to at least `max_value`, a multiple of `min_step` apart."""
    step = min_step * max(math.ceil(max_value / min_step / _MAX_TICK_INTERVALS), 1)
    return range(0, max(math.ceil(max_value / step), _MIN_TICK_INTERVALS) * step + 1, step)


def _draw_axes(canvas: Canvas, rect: FRect, x_by_tick: dict[int, float], y_by_tick: dict[int, float]) -> None:
    """Draw the style map's grid and labels in `rect`. The dicts map each tick's value to its screen coordinate."""
    canvas.draw_rect(rect, palette.BACKGROUND)
    for tick, x in x_by_tick.items():
        canvas.draw_rect(rect.move_to(x=x, width=1), palette.GRID, 0)
        canvas.draw_text(str(tick), x, rect.bottom + 9, 10, palette.MUTED, anchor="center")
    for tick, y in y_by_tick.items():
        canvas.draw_rect(rect.move_to(y=y, height=1), palette.GRID, 0)
        canvas.draw_text(str(tick), rect.x - 4, y, 10, palette.MUTED, anchor="midright")
    x_label, y_label = (METRICS[key].label for key in STYLE_MAP_AXES)
    canvas.draw_text(x_label, rect.centerx, rect.bottom + 25, 11, palette.MUTED, bold=True, anchor="center")
    rotated_label = pygame.transform.rotate(
        render_text(y_label, round(11 * canvas.scale), palette.MUTED, bold=True), 90
    )
    canvas.draw_image(rotated_label, rect.x - 31, rect.centery)


def _draw_points(
    canvas: Canvas, points: Sequence[_ScatterPoint], highlighted: NicheStanding | None, bounds: FRect
) -> None:
    """Draw `points`, dimming those outside `highlighted`. A niche's best is larger, and labeled if there is space."""
    occupied = [FRect(0, 0, 10, 10).move_to(center=point.position) for point in points]
    back_to_front = sorted(points, key=lambda point: (point.standing is highlighted, -point.elite.rank))
    for standing, elite, position in back_to_front:
        is_dimmed = highlighted and standing is not highlighted
        color = palette.mix_colors(
            palette.get_niche_color(standing.niche_index), palette.BACKGROUND, 0.65 if is_dimmed else 0
        )
        radius = 7 if elite.rank == 1 else 4.5
        canvas.draw_circle(*position, radius + 1, palette.BACKGROUND)
        canvas.draw_circle(*position, radius, color)
        if elite.rank == 1:
            label = render_text(truncate_text(standing.name, 12), round(11 * canvas.scale), color, bold=True)
            if label_rect := _find_label_rect(position, canvas.to_units(label.size), occupied, bounds):
                occupied.append(canvas.draw_image(label, *label_rect.center))


def _find_label_rect(position: Point, size: Point, occupied: Sequence[FRect], bounds: FRect) -> FRect | None:
    """Return a rectangle of `size` next to `position` that is inside `bounds` and clear of `occupied`, if any."""
    x, y = position
    anchors = {"midleft": (x + 10, y), "midright": (x - 10, y)}
    anchors |= {"bottomleft": (x, y - 7), "bottomright": (x, y - 7), "topleft": (x, y + 7), "topright": (x, y + 7)}
    candidates = (FRect((0, 0), size).move_to(**{anchor: point}) for anchor, point in anchors.items())
    return next((rect for rect in candidates if bounds.contains(rect) and rect.collidelist(occupied) < 0), None)


def _draw_tooltip(canvas: Canvas, point: _ScatterPoint, bounds: FRect) -> None:
    """Highlight `point`, and draw its elite's metrics above it, or below if they would leave `bounds`."""
    standing, elite, (x, y) = point
    color = palette.get_niche_color(standing.niche_index)
    canvas.draw_circle(x, y, 9, palette.WHITE)
    canvas.draw_circle(x, y, 7, color)
    values = {"Duels won": f"{elite.win_rate.fraction:.0%}"}
    for key in (*STYLE_MAP_AXES, "moving", "shots"):
        values[METRICS[key].label] = METRICS[key].format_value(elite.metrics[key])
    rect = FRect(0, 0, 156, 32 + 16 * len(values)).move_to(midbottom=(x, y - 14))
    if rect.y <= bounds.y:
        rect.y = y + 14
    rect.clamp_ip(bounds)
    canvas.draw_rect(rect, palette.RAISED_PANEL)
    canvas.draw_rect(rect, palette.FAINT, outline=1)
    title = f"{truncate_text(standing.name, 12)} no. {elite.rank}"
    canvas.draw_text(title, rect.x + 10, rect.y + 15, 12, color, bold=True)
    for row, (label, text) in enumerate(values.items()):
        canvas.draw_text(label, rect.x + 10, rect.y + 34 + 16 * row, 11, palette.MUTED)
        canvas.draw_text(text, rect.right - 10, rect.y + 34 + 16 * row, 11, bold=True, anchor="midright")
