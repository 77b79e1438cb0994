"""The side panel: its row of tabs, dispatch to the active tab, and the Battle tab's list of tanks."""

import math

from pygame import FRect

from arena.rendering.appearance import TeamInfo, get_teams
from arena.rendering.scene import Scene
from arena.support.palette import BACKGROUND, FAINT, MUTED, PANEL, RAISED_PANEL, TEXT, WHITE, mix_colors
from arena.viewer.files import FileSaver
from arena.viewer.key_bindings import draw_key_list
from arena.viewer.panels.breed import BreedPanel
from arena.viewer.panels.energy import EnergyPanel
from arena.viewer.panels.league import LeaguePanel
from arena.viewer.panels.settings import SettingsPanel, draw_presets_panel
from arena.viewer.panels.tank import draw_tank_panel
from arena.viewer.play.controller import MatchLauncher
from arena.viewer.plots import TimeSeriesPlot, layout_battle_charts
from arena.viewer.run_control import RunController, RunNavigator
from arena.viewer.run_model import RunModel
from arena.viewer.tasks import ExplanationTask
from arena.viewer.view import ViewState
from arena.viewer.widgets import Canvas, format_count, split_rect, split_rect_by_labels, truncate_text
from classifier.jit import IntArray

_ROW_HEIGHT = 25
_MAX_ROW_COUNT = 8
_TANK_LIST_HEIGHT = _MAX_ROW_COUNT * _ROW_HEIGHT
_TEAM_ROW_HEIGHT = 20
_MAX_CELLS_PER_ROW = 16


class SidePanel:
    """The tabs at the right of the window, and the state that they keep between frames."""

    def __init__(
        self,
        run_model: RunModel | None,
        view: ViewState,
        navigator: RunNavigator,
        run: RunController,
        launcher: MatchLauncher,
        saver: FileSaver,
        breed_panel: BreedPanel,
    ) -> None:
        self._run_model = run_model
        self._view = view
        self._run = run
        self._launcher = launcher
        self._saver = saver
        self._breed_panel = breed_panel
        self._settings_panel = SettingsPanel(run)
        self._energy_panel = EnergyPanel(run_model, view)
        self._battle_plot = TimeSeriesPlot(layout_battle_charts, view.select_change, interval_seconds=0.15)
        self.league_panel = LeaguePanel(view, navigator)
        self.explanation_task = ExplanationTask()

    def close(self) -> None:
        """Stop the tabs' background tasks."""
        self.explanation_task.close()
        self.league_panel.standings_task.close()

    def draw(self, canvas: Canvas, scene: Scene | None) -> None:
        """Draw the row of tabs and the active tab. `scene` is None until the first replay has loaded."""
        view = self._view
        canvas.draw_tabs(split_rect_by_labels(canvas.layout.tabs, view.tabs), view.tabs, view.active_tab, view.open_tab)
        canvas.draw_rect(canvas.layout.side_panel, PANEL, 8)
        rect = canvas.layout.side_panel.inflate(-28, -24)
        if view.active_tab == "Keys":
            draw_key_list(canvas, rect, view)
        elif scene is None:
            canvas.draw_placeholder(f"{view.active_tab} opens with the first round.", rect, 14)
        elif view.active_tab == "Battle":
            _draw_tank_list(canvas, view, scene, rect)
            if self._run_model:
                top = rect.y + _TANK_LIST_HEIGHT + 12
                self._battle_plot.draw(canvas, self._run_model, rect.move_to(y=top, height=rect.bottom - top))
        elif view.active_tab == "League":
            latest = self._run_model.latest if self._run_model else None
            if latest and latest.settings.has_niches:  # the run's thread can change settings after the tabs are updated
                self.league_panel.draw(canvas, latest, rect)
        elif view.active_tab == "Energy":
            self._energy_panel.draw(canvas, scene, rect)
        elif view.active_tab == "Breed":
            self._breed_panel.draw(canvas, scene, rect)
        elif view.active_tab == "Tank":
            rect = self._breed_panel.draw_rating_footer(canvas, rect)
            draw_tank_panel(canvas, view, self._launcher, self._saver, self.explanation_task, scene, rect)
        elif view.active_tab == "Variants":
            draw_presets_panel(canvas, self._run, rect)
        else:
            self._settings_panel.draw(canvas, rect)


def _draw_tank_list(canvas: Canvas, view: ViewState, scene: Scene, rect: FRect) -> None:
    """List the tanks of `scene` by team or, without teams, the `_MAX_ROW_COUNT` that have the most life."""
    hit_counts = scene.count_hits()
    if teams := get_teams(scene.replay):
        height = _TANK_LIST_HEIGHT / len(teams)
        for row, team in enumerate(teams):
            _draw_team(canvas, view, scene, team, hit_counts, rect.move_to(y=rect.y + row * height, height=height))
        return
    player_indices = list(range(len(scene.poses)))
    if len(player_indices) > _MAX_ROW_COUNT:
        player_indices.sort(key=scene.get_life_seconds, reverse=True)
    for row, player_index in enumerate(player_indices[:_MAX_ROW_COUNT]):
        row_rect = rect.move_to(y=rect.y + row * _ROW_HEIGHT, height=_ROW_HEIGHT)
        _draw_tank_row(canvas, view, scene, player_index, hit_counts[player_index], row_rect)


def _draw_tank_row(
    canvas: Canvas, view: ViewState, scene: Scene, player_index: int, hit_count: int, rect: FRect
) -> None:
    """Draw a clickable row in `rect` with the name, remaining life and `hit_count` of tank `player_index`."""
    is_alive = scene.poses["alive"][player_index]
    color = scene.get_color(player_index)
    if view.add_tank_region(canvas, rect.inflate(12, 0), player_index) or player_index == view.selected_index:
        canvas.draw_rect(rect.inflate(12, 0), RAISED_PANEL)
    canvas.draw_circle(rect.x + 6, rect.centery, 5, color if is_alive else FAINT)
    canvas.draw_text(scene.get_label(player_index, 13), rect.x + 20, rect.centery, 13, TEXT if is_alive else FAINT)
    bar = FRect(rect.x + 122, rect.centery - 3, 130, 6)
    canvas.draw_progress_bar(bar, scene.get_life_fraction(player_index), color)
    life_text = f"{scene.get_life_seconds(player_index):.0f} s" if is_alive else "out"
    canvas.draw_text(life_text, bar.right + 42, rect.centery, 12, MUTED, anchor="midright")
    canvas.draw_text(format_count(hit_count, "hit"), rect.right, rect.centery, 12, MUTED, anchor="midright")


def _draw_team(
    canvas: Canvas, view: ViewState, scene: Scene, team: TeamInfo, hit_counts: IntArray, rect: FRect
) -> None:
    """Draw the totals of `team`, then a row for each tank or, if rows do not fit in `rect`, a grid of life gauges."""
    y = rect.y + _TEAM_ROW_HEIGHT / 2 - 1
    tank_count = len(team.player_indices)
    alive_text = f"{team.count_alive(scene.poses)} of {tank_count} left"
    hits_text = format_count(hit_counts[list(team.player_indices)].sum(), "hit")
    canvas.draw_text(truncate_text(team.title, 24), rect.x, y, 13, team.color, bold=True)
    canvas.draw_text(alive_text, rect.x + 294, y, 12, bold=True, anchor="midright")
    canvas.draw_text(hits_text, rect.right, y, 12, bold=True, anchor="midright")
    body = FRect(rect.x, rect.y + _TEAM_ROW_HEIGHT - 2, rect.width, rect.height - _TEAM_ROW_HEIGHT)
    if tank_count * _TEAM_ROW_HEIGHT <= body.height:
        for row, player_index in enumerate(team.player_indices):
            row_rect = body.move_to(y=body.y + row * _TEAM_ROW_HEIGHT, height=_TEAM_ROW_HEIGHT)
            _draw_tank_row(canvas, view, scene, player_index, hit_counts[player_index], row_rect)
        return
    row_count = min(math.ceil(tank_count / _MAX_CELLS_PER_ROW), max(int(body.height // 6), 1))
    column_count = math.ceil(tank_count / row_count)
    row_height = min(body.height / row_count, 34)
    gap = min(3, body.width / column_count / 4)
    columns = split_rect(body.move_to(y=body.y + 2, height=row_height * 0.85), column_count, gap)
    for index, player_index in enumerate(team.player_indices):
        cell = columns[index % column_count].move(0, index // column_count * row_height)
        is_highlighted = view.add_tank_region(canvas, cell, player_index) or player_index == view.selected_index
        color = mix_colors(team.color, WHITE, 0.6 if is_highlighted else 0)
        canvas.draw_rect(cell, BACKGROUND, 2)
        if scene.poses["alive"][player_index]:
            height = max(cell.height * min(scene.get_life_fraction(player_index), 1), 1)
            canvas.draw_rect(FRect(cell.x, cell.bottom - height, cell.width, height), color, 2)
