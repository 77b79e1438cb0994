"""The full-window screen of a human's match: the HUD, the dialog of each phase, the ladder and the key hints."""

import math

import pygame
from pygame import FRect, Vector2

from arena.adaptation.ladder import Ladder
from arena.rendering.scene import Camera, Scene
from arena.rendering.tanks import render_tank_icon, render_wreck
from arena.rendering.text import render_outlined_text
from arena.support.palette import (
    AMBER,
    BACKGROUND,
    FAINT,
    GREEN,
    MUTED,
    RAISED_PANEL,
    RED,
    TEXT,
    WHITE,
    Color,
    mix_colors,
)
from arena.viewer.play.controller import COUNTDOWN_STEP_SECONDS, COUNTDOWN_STEPS, MatchStateMachine
from arena.viewer.player_match import PlayerMatch
from arena.viewer.view import ArenaViewport
from arena.viewer.widgets import (
    MARGIN,
    NO_MOUSE,
    TOAST_HEIGHT,
    Action,
    Canvas,
    draw_toast,
    format_count,
    split_rect,
    truncate_text,
)
from arena.world.constants import TANK_RADIUS, TICKS_PER_SECOND

_TOP_BAR_HEIGHT = 68
_SIDEBAR_WIDTH = 156
_DIALOG_WIDTH = 660
_KEY_SIZE = 36
_ARC_SEGMENT_COUNT = 48
_GAUGE_SWEEP = 110  # degrees; leaves gaps above and below the tank for its life bar and name
_AIM_DOT_DISTANCES = range(50, 150, 16)  # world units along the barrel
_FLASH_TICKS = 0.4 * TICKS_PER_SECOND
_MAX_LIFE_BAR_COUNT = 32  # for each side
_MAX_LEVEL_COUNT = 30
_MAX_ENEMY_COUNT = 7
_OUTCOME_LABELS = {1: ("Victory", GREEN), 0: ("A draw", TEXT), -1: ("Defeat", RED)}


def draw_match_screen(
    canvas: Canvas, viewport: ArenaViewport, machine: MatchStateMachine, scene: Scene, caption: str
) -> None:
    """Fill `canvas` with `scene`, drawn by `viewport`, and the HUD of the match in `machine`.

    `caption` appears in the briefing, and gives the score of a series.
    """
    match = machine.player_match
    assert match
    width, height = canvas.to_units(canvas.surface.size)
    arena = FRect(_SIDEBAR_WIDTH, _TOP_BAR_HEIGHT, width - 2 * _SIDEBAR_WIDTH, height - _TOP_BAR_HEIGHT - TOAST_HEIGHT)
    canvas.layout = canvas.layout._replace(arena=arena, toast=arena.move_to(y=arena.bottom, height=TOAST_HEIGHT))
    mouse = canvas.to_pixels(*canvas.mouse) if canvas.mouse[0] >= 0 else NO_MOUSE
    viewport.draw(canvas.surface, canvas.to_pixel_rect(arena), scene, mouse)
    if match.is_player_active and (camera := viewport.camera):
        position = (
            Vector2(canvas.to_units(camera.to_screen(scene.position[match.player_index]).tolist())) + arena.topleft
        )
        _draw_player_gauges(canvas, camera, match, scene, position, machine.is_aiming)
        if machine.countdown_seconds:
            _draw_countdown(canvas, machine.countdown_seconds, position)
    if not machine.is_idle:  # otherwise the session tabs occupy the top bar
        _draw_life_bars(canvas, FRect(arena.x + 10, 0, arena.width - 20, _TOP_BAR_HEIGHT), match, scene)
    sidebar = FRect(MARGIN, arena.y + 8, _SIDEBAR_WIDTH - 2 * MARGIN, arena.height - 16)
    if match.ladder:
        _draw_ladder(canvas, sidebar, match.ladder, match.level_index, is_finished=machine.phase == "result")
    else:
        _draw_enemy_list(canvas, sidebar, match, scene)
    _draw_key_hints(canvas, sidebar.move_to(right=width - MARGIN), match)
    if machine.phase == "briefing":
        _draw_briefing(canvas, machine, match, scene, caption)
    elif machine.phase == "pause":
        dialog = _draw_modal_dialog(canvas, 170)
        _draw_centered_text(canvas, dialog, 52, "Paused", 36, bold=True)
        _draw_dialog_buttons(canvas, dialog, machine, "Resume (Esc)", can_skip=match.is_in_series)
    elif machine.phase == "result":
        _draw_result(canvas, machine, match, scene)
    elif machine.phase == "fight" and scene.time < TICKS_PER_SECOND / 2:
        canvas.draw_image(render_outlined_text("Fight!", round(96 * canvas.scale), AMBER), *arena.center)
    elif not match.is_player_active and not match.battle.is_over:
        draw_toast(canvas, "You are out, and the round goes on. Enter hurries to its end.")


def _draw_player_gauges(
    canvas: Canvas, camera: Camera, match: PlayerMatch, scene: Scene, position: Vector2, is_aiming: bool
) -> None:
    """Draw life to the left of the player's tank at `position`, reload to the right, and the crosshair if `is_aiming`.

    The turret lags behind the crosshair, so a dotted line shows its actual direction.
    """
    life_fraction = scene.get_life_fraction(match.player_index)
    life_color = RED if life_fraction < 1 / 6 else AMBER if life_fraction < 1 / 3 else GREEN
    reload_color = WHITE if match.reload_fraction == 1 else AMBER
    zoom = camera.sprite_zoom / canvas.scale  # layout units for each world unit
    with canvas.clip_to(canvas.layout.arena.inflate(4 * MARGIN, 2 * MARGIN)):  # the arcs can extend past the walls
        for sign, fraction, color in (1, life_fraction, life_color), (-1, match.reload_fraction, reload_color):
            start_angle = 180 + sign * (180 - _GAUGE_SWEEP) / 2
            radius = (TANK_RADIUS + 22) * zoom
            _draw_arc_gauge(canvas, position, radius, 5, fraction, color, start_angle, sign * _GAUGE_SWEEP)
        for distance in _AIM_DOT_DISTANCES if is_aiming else ():
            x, y = position + Vector2(distance * zoom, 0).rotate_rad(scene.aim[match.player_index])
            canvas.draw_circle(x, y, 1.5, mix_colors(reload_color, FAINT, distance / _AIM_DOT_DISTANCES.stop))
        if flash := _compute_hit_flash(scene, "victim", match.player_index):
            canvas.draw_rect(canvas.layout.arena, mix_colors(BACKGROUND, RED, round(flash, 1)), 8, outline=12 * flash)
    if is_aiming:
        _draw_crosshair(
            canvas, match.reload_fraction, reload_color, _compute_hit_flash(scene, "owner", match.player_index)
        )


def _compute_hit_flash(scene: Scene, field: str, player_index: int) -> float:
    """Return 1 at a hit whose `field` ("owner" or "victim") is `player_index`, decaying to 0 in `_FLASH_TICKS`."""
    hits = scene.replay.hits
    ages = scene.time - hits["end_tick"][hits[field] == player_index]
    return 1 - float(ages[ages >= 0].min(initial=_FLASH_TICKS)) / _FLASH_TICKS


def _draw_crosshair(canvas: Canvas, reload_fraction: float, color: Color, hit_flash: float) -> None:
    """Draw a reload gauge at the mouse, with lines that rotate, lengthen and turn green while `hit_flash` > 0."""
    center = Vector2(canvas.mouse)
    _draw_arc_gauge(canvas, center, 14, 3, reload_fraction, color)
    canvas.draw_circle(center.x, center.y, 2, color)
    for angle in range(45 if hit_flash else 0, 360, 90):
        direction = Vector2(1, 0).rotate(angle)
        start, end = center + 15 * direction, center + (21 + 12 * hit_flash) * direction
        canvas.draw_line((start.x, start.y), (end.x, end.y), GREEN if hit_flash else color, 2)


def _draw_arc_gauge(
    canvas: Canvas,
    center: Vector2,
    radius: float,
    width: float,
    fraction: float,
    color: Color,
    start_angle: float = 0,
    sweep: float = 360,
) -> None:
    """Draw an arc with `fraction` of it in `color`. `start_angle` and `sweep` are degrees clockwise from the top."""
    for arc_fraction, arc_color in (1, FAINT), (min(fraction, 1), color):
        if arc_fraction > 0:
            step = sweep * arc_fraction / _ARC_SEGMENT_COUNT
            directions = [Vector2(0, -1).rotate(start_angle + step * index) for index in range(_ARC_SEGMENT_COUNT + 1)]
            offsets = [direction * radius for direction in directions]
            offsets += [direction * (radius - width) for direction in reversed(directions)]
            outline = [(center + offset) * canvas.scale for offset in offsets]
            pygame.draw.polygon(canvas.surface, arc_color, outline)
            pygame.draw.aalines(canvas.surface, arc_color, True, outline)


def _draw_life_bars(canvas: Canvas, rect: FRect, match: PlayerMatch, scene: Scene) -> None:
    """Draw a bar for each tank of both sides, which shrinks toward the center. Life lost to a hit flashes white."""
    ally_bar, enemy_bar = split_rect(rect.move_to(y=rect.y + 42, height=14), 2, gap=64)
    canvas.draw_text("vs", rect.centerx, ally_bar.centery - 2, 18, FAINT, bold=True, anchor="center")
    earlier_scene = Scene.from_replay(scene.replay, max(scene.time - _FLASH_TICKS, 0))
    # `outer` and `inner` are the `FRect` anchors at the bar's end away from, and towards, the center.
    for bar, player_indices, name, outer, inner in (
        (ally_bar, match.ally_indices, "Your squad" if len(match.ally_indices) > 1 else "You", "midleft", "midright"),
        (enemy_bar, match.enemy_indices, match.enemy_name, "midright", "midleft"),
    ):
        canvas.draw_text(truncate_text(name, 28), getattr(bar, outer)[0], rect.y + 24, 18, bold=True, anchor=outer)
        alive = [index for index in player_indices if scene.poses["alive"][index]]
        is_team = len(player_indices) > 1
        seconds = math.ceil(scene.get_life_seconds(alive[0])) if alive else 0
        status = f"{len(alive)} of {len(player_indices)} left" if is_team else f"{seconds} s of life"
        canvas.draw_text(status, getattr(bar, inner)[0], rect.y + 26, 13, MUTED, anchor=inner)
        cells = split_rect(bar, min(len(player_indices), _MAX_LIFE_BAR_COUNT), gap=3)
        for index, cell in zip(player_indices, cells, strict=False):
            canvas.draw_rect(cell, RAISED_PANEL, 4)
            flash_layers = [(earlier_scene, WHITE)] if _compute_hit_flash(scene, "victim", index) else []
            for layer_scene, color in *flash_layers, (scene, scene.get_color(index)):
                if layer_scene.poses["alive"][index]:
                    filled = cell.move_to(width=max(2, cell.width * min(layer_scene.get_life_fraction(index), 1)))
                    canvas.draw_rect(filled.move_to(**{inner: getattr(cell, inner)}), color, 4)
            if is_team and index == match.player_index:
                canvas.draw_rect(cell.inflate(4, 4), WHITE, 5, outline=1.5)


def _draw_countdown(canvas: Canvas, remaining_seconds: float, player_position: Vector2) -> None:
    """Draw a ring that contracts on `player_position`, and the remaining steps in the other half of the arena."""
    arena = canvas.layout.arena
    remaining_steps = remaining_seconds / COUNTDOWN_STEP_SECONDS
    with canvas.clip_to(arena):
        _draw_arc_gauge(canvas, player_position, 52 + 160 * (remaining_steps / COUNTDOWN_STEPS) ** 3, 2, 1, WHITE)
    x, y = arena.centerx, arena.centery + math.copysign(arena.height / 5, arena.centery - player_position.y)
    canvas.draw_circle(x, y, 72, BACKGROUND)
    _draw_arc_gauge(canvas, Vector2(x, y), 66, 6, remaining_steps % 1 or 1, AMBER)
    canvas.draw_text(str(math.ceil(remaining_steps)), x, y - 2, 80, bold=True, anchor="center")


def _draw_modal_dialog(canvas: Canvas, height: float) -> FRect:
    canvas.dim_rect(canvas.layout.arena, BACKGROUND, 140)
    return canvas.draw_dialog(_DIALOG_WIDTH, height)


def _draw_centered_text(
    canvas: Canvas, rect: FRect, y_offset: float, text: str, size: float, color: Color = TEXT, bold: bool = False
) -> None:
    canvas.draw_text(text, rect.centerx, rect.y + y_offset, size, color, bold=bold, anchor="center")


def _draw_dialog_buttons(
    canvas: Canvas, dialog: FRect, machine: MatchStateMachine, confirm_label: str, can_skip: bool = False
) -> None:
    """Draw buttons at the bottom of `dialog` that confirm the phase, skip the match if `can_skip`, and exit."""
    actions: dict[str, Action] = {confirm_label: machine.confirm_phase}
    if can_skip:
        actions["Give up (N)"] = machine.skip_match
    actions[f"{'Back to watching' if machine.previous_playlist else 'Quit'} (Backspace)"] = machine.exit_match
    row = FRect(0, 0, min(220 * len(actions), dialog.width - 24), 38)
    row.midbottom = dialog.centerx, dialog.bottom - 24
    canvas.draw_buttons(split_rect(row, len(actions), gap=8), actions, confirm_label)


def _draw_briefing(canvas: Canvas, machine: MatchStateMachine, match: PlayerMatch, scene: Scene, caption: str) -> None:
    """Draw the dialog before `match`, which introduces the enemy and the objective."""
    dialog = _draw_modal_dialog(canvas, 390)
    level_text = f"Level {match.level_index + 1} of {len(match.ladder.level_names)}  ·  " if match.ladder else ""
    _draw_centered_text(canvas, dialog, 30, truncate_text(level_text + caption, 80), 13, MUTED)
    enemy_indices = match.enemy_indices[:6]
    icon_size = 190 if len(enemy_indices) < 4 else 116
    for column, player_index in enumerate(enemy_indices):
        x = dialog.centerx + 0.86 * icon_size * (column - (len(enemy_indices) - 1) / 2)
        canvas.draw_tank(scene.get_appearance(player_index), x, dialog.y + 116, icon_size)
    _draw_centered_text(canvas, dialog, 202, truncate_text(match.enemy_name, 26), 38, bold=True)
    _draw_centered_text(canvas, dialog, 246, match.enemy_description, 15, AMBER)
    drain_text = "as you drive and fire" if scene.replay.settings.economy == "energy" else "all the time"
    objective = f"Life drains {drain_text}, and faster when you are hit. Outlast the other side."
    _draw_centered_text(canvas, dialog, 294, objective, 13, MUTED)
    _draw_dialog_buttons(canvas, dialog, machine, "Fight (Enter)")


def _draw_result(canvas: Canvas, machine: MatchStateMachine, match: PlayerMatch, scene: Scene) -> None:
    """Draw the dialog after `match`: its outcome, the player's statistics, and the next level of the ladder."""
    dialog = _draw_modal_dialog(canvas, 340)
    best_enemy_index = next(index for index in scene.replay.ranking.tolist() if index in match.enemy_indices)
    for index, x in (match.player_index, dialog.x + 100), (best_enemy_index, dialog.right - 100):
        is_enemy = index != match.player_index
        has_lost = match.outcome == (1 if is_enemy else -1)  # the outcome is 1 if the player won, and -1 if they lost
        render_icon = render_wreck if has_lost else render_tank_icon
        icon = render_icon(scene.get_appearance(index), round(140 * canvas.scale))
        canvas.draw_image(pygame.transform.flip(icon, is_enemy, False), x, dialog.y + 76)
    outcome_text, outcome_color = _OUTCOME_LABELS[match.outcome]
    _draw_centered_text(canvas, dialog, 60, outcome_text, 56, outcome_color, bold=True)
    _draw_centered_text(canvas, dialog, 108, f"against {truncate_text(match.enemy_name, 30)}", 15, MUTED)
    stats = match.battle.stats[match.player_index]
    texts = {
        f"{'hit' if stats['hits'] == 1 else 'hits'} from {format_count(stats['shots'], 'shot')}": str(stats["hits"]),
        f"{'hit' if stats['wounds'] == 1 else 'hits'} taken": str(stats["wounds"]),
        "survived": f"{stats['ticks'] / TICKS_PER_SECOND:.0f} s",
    }
    for column, (label, text) in zip(split_rect(dialog.inflate(-160, 0), len(texts)), texts.items(), strict=True):
        _draw_centered_text(canvas, column, 170, text, 28, bold=True)
        _draw_centered_text(canvas, column, 200, label, 13, MUTED)
    if ladder := match.ladder:
        level_change = ladder.level_index - match.level_index
        direction = "Up to" if level_change > 0 else "Down to" if level_change < 0 else "Still at"
        level_name = truncate_text(ladder.level_names[ladder.level_index], 26)
        level_text = f"{direction} level {ladder.level_index + 1} of {len(ladder.level_names)}: {level_name}"
        _draw_centered_text(canvas, dialog, 244, level_text, 16, AMBER, bold=True)
    _draw_dialog_buttons(canvas, dialog, machine, "Next match (Enter)" if match.is_in_series else "Again (Enter)")


def _draw_ladder(canvas: Canvas, rect: FRect, ladder: Ladder, played_index: int, is_finished: bool) -> None:
    """List the levels of `ladder`, hardest first. Highlight `played_index` or, once `is_finished`, the next level."""
    names = ladder.level_names
    active_index = ladder.level_index if is_finished else played_index
    first_index = max(min(active_index - _MAX_LEVEL_COUNT // 2, len(names) - _MAX_LEVEL_COUNT), 0)
    indices = range(first_index, min(first_index + _MAX_LEVEL_COUNT, len(names)))
    row_height = min((rect.height - 24) / len(indices), 40)
    canvas.draw_text("THE LADDER", rect.x + 8, rect.y + 8, 11, MUTED, bold=True)
    for row, index in enumerate(reversed(indices)):
        cell = rect.move_to(y=rect.y + 24 + row * row_height, height=row_height - 2)
        is_active = index == active_index
        if index in (active_index, played_index):
            canvas.draw_rect(cell, AMBER if is_active else RAISED_PANEL)
        color = BACKGROUND if is_active else GREEN if index < active_index else MUTED
        canvas.draw_text(str(index + 1), cell.x + 26, cell.centery, 11, color, anchor="midright")
        canvas.draw_text(truncate_text(names[index], 12), cell.x + 34, cell.centery, 13, color, bold=is_active)


def _draw_enemy_list(canvas: Canvas, rect: FRect, match: PlayerMatch, scene: Scene) -> None:
    _draw_centered_text(canvas, rect, 8, "AGAINST YOU", 11, MUTED, bold=True)
    for row, index in enumerate(match.enemy_indices[:_MAX_ENEMY_COUNT]):
        is_alive = scene.poses["alive"][index]
        canvas.draw_tank(scene.get_appearance(index) if is_alive else FAINT, rect.centerx, rect.y + 60 + 92 * row, 84)
        _draw_centered_text(canvas, rect, 98 + 92 * row, scene.get_label(index, 16), 13, TEXT if is_alive else FAINT)
    if (hidden_count := len(match.enemy_indices) - _MAX_ENEMY_COUNT) > 0:
        _draw_centered_text(canvas, rect, rect.height - 10, f"and {hidden_count:,} more", 12, MUTED)


def _draw_key_hints(canvas: Canvas, rect: FRect, match: PlayerMatch) -> None:
    """Draw the controls. A key is highlighted while its command is active, which identifies it on any layout."""

    def draw_key(label: str, y: float, command: str, column: int = 0, width: float = 3 * _KEY_SIZE + 8) -> None:
        """Draw a key at `y`, `column` keys from the center, pressed while `command` is active ("" never is)."""
        is_pressed = command in match.active_commands
        face = FRect(0, 0, width, _KEY_SIZE)
        face.center = rect.centerx + column * (_KEY_SIZE + 4), y + (2 if is_pressed else 0)
        canvas.draw_rect(face.move_to(centery=y + 3), mix_colors(BACKGROUND, RAISED_PANEL, 0.5))
        canvas.draw_rect(face, AMBER if is_pressed else RAISED_PANEL)
        canvas.draw_text(label, *face.center, 13, BACKGROUND if is_pressed else TEXT, bold=True, anchor="center")

    def draw_caption(text: str, key_y: float) -> None:
        canvas.draw_text(text, rect.centerx, key_y + _KEY_SIZE / 2 + 16, 12, MUTED, anchor="center")

    _draw_centered_text(canvas, rect, 8, "CONTROLS", 11, MUTED, bold=True)
    y = rect.y + 88
    draw_key("W", y - _KEY_SIZE - 6, "forward", width=_KEY_SIZE)
    for column, (label, command) in enumerate({"A": "left", "S": "reverse", "D": "right"}.items(), -1):
        draw_key(label, y, command, column, _KEY_SIZE)
    draw_caption("or the arrows drive", y)
    call_hints = [("Z", "call", "calls your allies")] if match.can_call else []
    hints = [("Mouse", "", "aims"), ("Click or Space", "fire", "fires"), *call_hints, ("Esc", "", "pauses")]
    for label, command, caption in hints:
        y += 84
        draw_key(label, y, command)
        draw_caption(caption, y)
    note = "Keys go by their place on a US keyboard."
    canvas.draw_text(note, rect.centerx, rect.bottom, 11, MUTED, anchor="midbottom", wrap=rect.width)
