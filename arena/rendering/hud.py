"""The head-up display: life bars, labels and life changes, and for teams the radio calls and the scoreboard."""

from functools import lru_cache

import numpy as np
import pygame
from pygame import Rect, Surface, Vector2

from arena.brains.signals import CALL
from arena.matches.replay import get_pose_signals
from arena.rendering.appearance import TeamInfo, get_teams, number_duplicate_names
from arena.rendering.scene import Camera, Scene
from arena.rendering.text import render_outlined_text, render_text
from arena.support.palette import AMBER, BACKGROUND, BLUE, FAINT, GREEN, GROUND, RED, WHITE, mix_colors

_MAX_LABEL_LENGTH = 20
_MAX_TEAM_NAME_LENGTH = 16
_LIFE_CHANGE_TICKS = 32  # display time of a life change
_RIPPLE_TICKS = 24  # display time of a call's ripple
_MIN_RIPPLE_RADIUS, _MAX_RIPPLE_RADIUS = 22, 64  # units
_RING_GAP = 7  # units between the two rings of a ripple


def draw_labels(surface: Surface, camera: Camera, scene: Scene, centers: dict[int, Vector2], show_names: bool) -> None:
    """Draw life bars, life changes and, if `show_names`, names, without overlaps. `centers` is by player, in pixels."""
    replay = scene.replay
    view = surface.get_rect()
    visible = {index: center for index, center in centers.items() if view.collidepoint(center)}
    occupied = [_draw_life_bar(surface, camera.sprite_zoom, scene, index, center) for index, center in visible.items()]
    min_name_zoom = 1.3 if scene.is_low_detail else 0 if replay.teams or replay.niche_indices else 0.45
    if show_names and camera.zoom >= min_name_zoom:
        team_numbers = number_duplicate_names(replay) if replay.teams else {}
        for index, center in visible.items():
            text = str(team_numbers.get(index) or scene.get_label(index, _MAX_LABEL_LENGTH))
            label = render_outlined_text(text, camera.text_size, mix_colors(scene.get_color(index), WHITE, 0.35))
            occupied.append(position_label(label.get_rect(), center, camera.sprite_zoom, view, occupied))
            surface.blit(label, occupied[-1])
    if camera.zoom > 0.3 and not scene.is_low_detail:
        for (index, _), (seconds, age) in get_recent_life_changes(scene).items():
            if view.collidepoint(center := camera.project_point(*scene.position[index])):
                occupied.append(_draw_life_change(surface, camera, center, seconds, age, occupied))


def get_recent_life_changes(scene: Scene) -> dict[tuple[int, bool], tuple[float, float]]:
    """Return {(player index, is gain): (total seconds, age of the newest in [0, 1))} for the recent hits in `scene`."""
    hits = scene.replay.hits
    ages = (scene.time - hits["tick"] - hits["distance"] / scene.shell_speed) / _LIFE_CHANGE_TICKS
    is_recent = (ages >= 0) & (ages < 1)
    changes: dict[tuple[int, bool], tuple[float, float]] = {}
    rows = hits[is_recent][["tick", "owner", "victim", "credit"]].tolist()
    for (tick, owner, victim, credit), age in zip(rows, ages[is_recent].tolist(), strict=True):
        for index, seconds in (victim, -scene.replay.settings.hit_debit), (owner, credit):
            if seconds and scene.get_entity_id(index) == scene.replay.frames.poses["entity_id"][tick, index]:
                total, min_age = changes.get((index, seconds > 0), (0, 1))
                changes[index, seconds > 0] = total + seconds, min(age, min_age)
    return changes


def _draw_life_change(
    surface: Surface, camera: Camera, center: Vector2, seconds: float, age: float, occupied: list[Rect]
) -> Rect:
    """Draw `seconds` above the tank at `center`, shifted inward until it clears `occupied`. Return its rectangle."""
    text = f"{round(seconds, 1):+g}".replace("-", "–")
    label = render_outlined_text(text, round(1.15 * camera.text_size), GREEN if seconds > 0 else RED).copy()
    label.set_alpha(round(255 * min(1, 4 * (1 - age))))
    view = surface.get_rect().inflate(-16, -16)
    rect = label.get_rect(midbottom=(center.x, center.y - (32 + 14 * age) * camera.sprite_zoom)).clamp(view)
    step = 2 if rect.centerx < view.centerx else -2
    obstacles = [_get_hull_rect(center, camera.sprite_zoom), *occupied]
    while rect.collidelist(obstacles) >= 0:
        rect.x += step
    return surface.blit(label, rect)


def _get_hull_rect(center: Vector2, zoom: float) -> Rect:
    """Return the approximate screen bounds of a tank's hull at `center`, for `zoom` pixels per unit."""
    return Rect(0, 0, 30 * zoom, 30 * zoom).move_to(center=center)


def position_label(label: Rect, center: Vector2, zoom: float, view: Rect, occupied: list[Rect]) -> Rect:
    """Return `label` moved below, above or beside the tank at `center`: inside `view` and clear of `occupied`."""
    x, y = center
    below = label.move_to(midtop=(x, y + 21 * zoom))
    above = label.move_to(midbottom=(x, y - 32 * zoom))
    lower = below.move(0, 7 * zoom), below.move(0, label.height)
    beside = label.move_to(midleft=(x + 24 * zoom, y)), label.move_to(midright=(x - 24 * zoom, y))
    candidates = [rect.clamp(view) for rect in (below, above, *lower, *beside)]
    obstacles = [_get_hull_rect(center, zoom), *occupied]
    return next((rect for rect in candidates if rect.collidelist(obstacles) < 0), candidates[0])


def _draw_life_bar(surface: Surface, zoom: float, scene: Scene, player_index: int, center: Vector2) -> Rect:
    """Draw the life bar of the tank at `player_index`, whose screen position is `center`. Return its rectangle."""
    fraction = scene.get_life_fraction(player_index)
    bar = Rect(center.x - 16 * zoom, center.y - 29 * zoom, 32 * zoom, max(2, 4 * zoom))
    if bar.top < 2:  # clamping would move it onto the tank
        bar.top = center.y + 22 * zoom
    bar.clamp_ip(surface.get_rect().inflate(-4, -4))
    border = pygame.draw.rect(surface, BACKGROUND, bar.inflate(2, 2), border_radius=bar.height)
    bar.width = max(1, round(bar.width * min(fraction, 1)))
    normal_color = BLUE if scene.replay.settings.economy == "energy" else GREEN
    color = RED if fraction < 1 / 6 else AMBER if fraction < 1 / 3 else normal_color
    if scene.replay.teams:  # a red bar would be mistaken for a team color
        color = mix_colors(scene.get_color(player_index), WHITE, 0.25)
    pygame.draw.rect(surface, color, bar, border_radius=bar.height)
    return border


def get_call_ripple_ages(scene: Scene) -> dict[int, float]:
    """Return the age in [0, 1) of each calling player's ripple in `scene`. A continuous call emits one per period."""
    ages = {}
    first_tick = max(scene.frame_index - 2 * _RIPPLE_TICKS, 0)
    is_calling = get_pose_signals(scene.replay.frames.poses[first_tick : scene.frame_index + 1]) & CALL != 0
    for player_index in np.flatnonzero(is_calling.any(axis=0) & scene.poses["alive"]).tolist():
        ticks = first_tick + np.flatnonzero(is_calling[:, player_index])
        # The offset of 7 ticks for each player keeps their ripples out of phase.
        periods = (ticks + 7 * player_index) // _RIPPLE_TICKS  # a period's first call starts a ripple: no state is kept
        if (age := (scene.time - ticks[np.searchsorted(periods, periods[-1])]) / _RIPPLE_TICKS) < 1:
            ages[player_index] = float(age)
    return ages


def draw_calls(surface: Surface, camera: Camera, scene: Scene) -> None:
    """Draw expanding rings on `surface` around each tank of `scene` that is calling by radio."""
    centers = camera.to_screen(scene.position).tolist()
    width = max(1, round(2 * camera.sprite_zoom))
    for index, age in get_call_ripple_ages(scene).items():
        for ring in range(1 if scene.is_low_detail else 2):
            radius = _MIN_RIPPLE_RADIUS + (_MAX_RIPPLE_RADIUS - _MIN_RIPPLE_RADIUS) * age - ring * _RING_GAP
            color = mix_colors(GROUND, scene.get_color(index), round((1 - age) / (1 + ring), 1))
            pygame.draw.aacircle(surface, color, centers[index], radius * camera.sprite_zoom, width)


def draw_scoreboard(surface: Surface, scene: Scene) -> None:
    """Draw the scoreboard of `scene` at the top center of `surface`."""
    font_size = max(9, round(surface.height / 46))
    scoreboard = render_scoreboard(scene, font_size)
    surface.blit(scoreboard, scoreboard.get_rect(midtop=(surface.width / 2, font_size * 0.15)))


def render_scoreboard(scene: Scene, font_size: int) -> Surface:
    """Return an image of the name and number of living tanks of each team in `scene`, at `font_size`."""
    teams = get_teams(scene.replay)
    return _render_team_counts(teams, tuple(team.count_alive(scene.poses) for team in teams), font_size)


@lru_cache(maxsize=4)
def _render_team_counts(teams: tuple[TeamInfo, ...], alive_counts: tuple[int, ...], font_size: int) -> Surface:
    """Two `teams` are laid out as "hunter 3 – 2 sentry"; more are listed by their color names."""
    parts = []
    for team, count in zip(teams, alive_counts, strict=True):
        name = team.brain_name[:_MAX_TEAM_NAME_LENGTH] if len(teams) == 2 and team.brain_name else team.name
        score = render_text(str(count), round(font_size * 1.25), WHITE if count else FAINT, True)
        parts += [render_text(name, font_size, team.color, True), score]
    if len(teams) == 2:
        second_name, second_score = parts[2:]
        parts[2:] = render_text("–", font_size, FAINT, True), second_score, second_name
    gap = round(font_size * 0.7)
    image = Surface((sum(part.width + gap for part in parts) + 2 * gap, 2 * font_size), pygame.SRCALPHA)
    pygame.draw.rect(image, (*BACKGROUND, 235), image.get_rect(), border_radius=font_size)
    x = 1.5 * gap
    for part in parts:
        x = image.blit(part, part.get_rect(midleft=(x, font_size))).right + gap
    return image
