"""The bars around the arena: the toolbar, the header, the teams' score, and the footer's playback bar and timeline."""

import math
from bisect import bisect_right
from functools import partial

import numpy as np
from pygame import FRect

from arena.matches import Replay
from arena.rendering.hud import render_scoreboard
from arena.rendering.scene import Scene
from arena.settings.variants import find_variant_name
from arena.support.palette import AMBER, BLUE, FAINT, GREEN, MUTED, PANEL, RED, TEXT, mix_colors
from arena.viewer.controllers import SessionControllers
from arena.viewer.playback import Playback
from arena.viewer.playlists import PlaylistItem
from arena.viewer.run_control import RunNavigator
from arena.viewer.run_model import LiveRun, RunModel
from arena.viewer.session import SessionManager
from arena.viewer.widgets import Action, Canvas, Point, split_rect, truncate_text
from arena.world.constants import TICKS_PER_SECOND

_SESSION_TAB_WIDTH = 82
_SCORE_BAR_HEIGHT = 26
_MAX_CHECKPOINT_WIDTH = 26


def draw_toolbar(canvas: Canvas, session_manager: SessionManager, controllers: SessionControllers) -> None:
    """Draw the tabs of `session_manager`, and the buttons for demo matches, the auto camera and the sound."""
    draw_session_tabs(canvas, session_manager)
    actions = {
        "The cast": controllers.navigator.show_style_examples,
        "32 v 32": controllers.navigator.show_large_battle,
        "Director": controllers.playback.toggle_auto_camera,
        "Sound" if controllers.sound.is_audible else "Muted": controllers.sound.toggle_mute,
    }
    rect = canvas.layout.toolbar.inflate(0, -6).move_to(width=296).move_to(right=canvas.layout.toolbar.right)
    active_label = "Director" if controllers.playback.is_auto_camera_on else None
    canvas.draw_buttons(split_rect(rect, len(actions)), actions, active_label)


def draw_session_tabs(canvas: Canvas, session_manager: SessionManager) -> None:
    """Draw a tab for each session that `session_manager` offers, at the left of the toolbar."""
    if names := session_manager.session_names:
        cells = split_rect(canvas.layout.toolbar.move_to(width=_SESSION_TAB_WIDTH * len(names)), len(names))
        canvas.draw_tabs(cells, names, session_manager.active_name, session_manager.open_session)


def draw_header(canvas: Canvas, run_model: RunModel | None, playback: Playback) -> None:
    """Draw the title, caption, preset and map of the item in `playback`, and the status of `run_model`."""
    rect = canvas.layout.header.inflate(-16, 0)
    replay = playback.replay
    canvas.draw_text(truncate_text(replay.title, 48) if replay else "Think Tank", rect.x, rect.y + 16, 20, bold=True)
    canvas.draw_text(playback.item.caption if playback.item else "Warming up", rect.x, rect.y + 38, 13, AMBER)
    if replay:
        preset_name = find_variant_name(replay.settings) or "your own variant"
        world_text = f"{preset_name} on {truncate_text(replay.game_map.name, 15)}"
        canvas.draw_text(world_text, rect.right, rect.y + 18, anchor="midright")
    if run_model and run_model.latest:
        status = _describe_run_status(run_model, run_model.latest.number)
        canvas.draw_text(status, rect.right, rect.y + 38, 12, MUTED, anchor="midright")


def _describe_run_status(run_model: RunModel, generation_number: int) -> str:
    if not isinstance(run_model, LiveRun):
        return f"{truncate_text(run_model.path.name, 30)} has {generation_number:,} generations"
    if run_model.is_paused:
        return f"evolution paused at generation {generation_number:,}"
    if run_model.is_lockstep and not run_model.is_unthrottled:
        return "evolving at the speed you watch"
    return f"evolving generation {generation_number:,}"


def draw_score_bar(canvas: Canvas, scene: Scene) -> None:
    """Draw the teams' score in `scene` at the top of `canvas.layout.arena`, which shrinks by that height."""
    arena = canvas.layout.arena
    remainder = arena.move_to(y=arena.y + _SCORE_BAR_HEIGHT, height=arena.height - _SCORE_BAR_HEIGHT)
    canvas.layout = canvas.layout._replace(arena=remainder)
    scoreboard = render_scoreboard(scene, round(15 * canvas.scale))
    canvas.draw_image(scoreboard, arena.centerx, arena.y + _SCORE_BAR_HEIGHT / 2)


def draw_playback_bar(canvas: Canvas, playback: Playback) -> None:
    """Draw the footer's upper row: the pause, step and speed buttons of `playback`, and its scrubber."""
    rect = canvas.layout.get_footer_button_rect(0)
    actions: dict[str, Action] = {
        "Play" if playback.is_paused else "Pause": playback.toggle_pause,
        "Step": partial(playback.step, 1),
        "–": partial(playback.change_speed, -1),
        "+": partial(playback.change_speed, 1),
    }
    cells = [rect.move_to(x=rect.x + left, width=width) for left, width in ((0, 64), (68, 56), (136, 30), (238, 30))]
    canvas.draw_buttons(cells, actions, active_label="Play")
    is_time_warped = playback.is_auto_camera_on and not math.isclose(playback.effective_speed, playback.speed)
    if is_time_warped:
        speed_text = "skipping" if playback.effective_speed > playback.speed else "slow"
    else:
        speed_text = "flat out" if playback.speed == math.inf else f"{playback.speed:g}×"
    speed_color = AMBER if is_time_warped else TEXT
    canvas.draw_text(speed_text, rect.x + 202, rect.centery, 13, speed_color, bold=True, anchor="center")
    if playback.replay:
        track = rect.move_to(x=rect.right + 20, width=canvas.layout.footer.right - rect.right - 92)
        _draw_scrubber(canvas, playback, playback.replay, track)


def _draw_scrubber(canvas: Canvas, playback: Playback, replay: Replay, rect: FRect) -> None:
    """Draw a slider that seeks `playback`, with the hits of `replay` marked above it and the deaths below."""
    tick_count = max(playback.last_tick, 1)
    for ticks, color, marker in (
        (replay.hits["end_tick"], AMBER, FRect(rect.x, rect.centery - 11, 1, 6)),
        (replay.deaths[:, 0], RED, FRect(rect.x, rect.centery + 5, 2, 8)),
    ):
        for x in np.unique(ticks * rect.width // tick_count // 2 * 2).tolist():  # at most one marker in 2 units
            canvas.draw_rect(marker.move(x, 0), color, 0)
    tick = min(playback.time, tick_count)
    canvas.draw_slider(rect, "time", tick / tick_count, lambda fraction: playback.seek_to(fraction * tick_count), True)
    canvas.draw_text(f"{tick / TICKS_PER_SECOND:.1f} s", rect.right + 62, rect.centery, 12, MUTED, anchor="midright")


def draw_timeline(canvas: Canvas, run_model: RunModel, controllers: SessionControllers) -> None:
    """Draw the footer's lower row: the checkpoints of `run_model`, between the buttons that navigate and edit it."""
    navigator = controllers.navigator
    wall_editor = controllers.wall_editor
    item = controllers.playback.item
    left = canvas.layout.get_footer_button_rect(1)
    actions: dict[str, Action] = {
        "Tour": navigator.show_intro,
        "Early v late": navigator.show_comparison,
        "Draw walls": wall_editor.toggle_editor,
    }
    canvas.draw_buttons(split_rect(left, len(actions)), actions, "Draw walls" if wall_editor.is_open else None)
    actions = {}
    if isinstance(run_model, LiveRun):
        is_pinned = item and item.is_pinned
        actions = (
            {"Carry on": controllers.run.restore_shown_checkpoint}
            if is_pinned
            else {"Undo": controllers.undo_last_action}
        )
    actions["Newest"] = navigator.show_latest
    right = left.move_to(width=68 * len(actions)).move_to(right=canvas.layout.footer.right - 10)
    canvas.draw_buttons(split_rect(right, len(actions)), actions)
    _draw_checkpoints(
        canvas, run_model, item, navigator, left.move_to(x=left.right + 20, width=right.x - left.right - 30)
    )


def _draw_checkpoints(
    canvas: Canvas, run_model: RunModel, item: PlaylistItem | None, navigator: RunNavigator, rect: FRect
) -> None:
    """Draw a clickable bar for each checkpoint, and highlight the one that `item` belongs to.

    A bar's dim part is the champion's win rate against the scripted baselines, and its bright part against the evolved.
    """
    checkpoints = run_model.checkpoints
    if not checkpoints:
        return
    bar_width = min(rect.width / len(checkpoints), _MAX_CHECKPOINT_WIDTH)

    def get_index(point: Point) -> int:
        return min(max(int((point[0] - rect.x) / bar_width), 0), len(checkpoints) - 1)

    bounds = FRect(rect.x, rect.y - 4, bar_width * len(checkpoints), rect.height + 10)
    is_hovered = canvas.add_hit_region(bounds, lambda point: navigator.show_generation(checkpoints[get_index(point)]))
    hovered_index = get_index(canvas.mouse) if is_hovered else None
    active_index = None
    if item and item.generation_number is not None:
        active_index = bisect_right(checkpoints, item.generation_number, key=lambda checkpoint: checkpoint.number) - 1
    min_label_x = rect.x - 1
    for index, checkpoint in enumerate(checkpoints):
        x = rect.x + index * bar_width
        win_rates = run_model.win_rates.get(checkpoint.number, {})
        color = AMBER if index == active_index else TEXT if index == hovered_index else GREEN if win_rates else FAINT
        for group, bar_color in ("bots", mix_colors(color, PANEL, 0.55)), ("masters", color):
            height = 2 + 16 * (win_rates[group].fraction if win_rates else 0)
            canvas.draw_rect(FRect(x, rect.y + 18 - height, max(bar_width - 3, 1), height), bar_color, 1)
        if checkpoint.number == checkpoint.phase_start > 0:  # marks a change to the run
            canvas.draw_rect(FRect(x - 2, rect.y - 4, 1, 22), BLUE, 0)
        if index == hovered_index:
            results = ", ".join(f"{win_rate} v {group}" for group, win_rate in win_rates.items())
            tooltip = f"{checkpoint.number:,}: " + (f"its champion wins {results}" if results else "not measured yet")
            canvas.draw_text(tooltip, min(x, rect.right - 380), rect.y + 27, 10)
        elif not is_hovered and min_label_x < x < rect.right - 24:
            min_label_x = canvas.draw_text(f"{checkpoint.number:,}", x, rect.y + 27, 10, MUTED).right + 14
