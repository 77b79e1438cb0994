"""Stateless visual effects: tracks, shells, explosions, energy transfers, decals and smoke."""

import math
from functools import lru_cache

import numpy as np
import pygame
from pygame import Surface, Vector2

from arena.rendering.appearance import get_tank_appearance, get_tank_color
from arena.rendering.scene import Camera, Scene, to_unit_vectors
from arena.rendering.sprites import (
    SCORCH_SHAPE_COUNT,
    SPRITE_SIZE,
    draw_aa_polygon,
    draw_glow,
    draw_soft_circle,
    render_scorch,
)
from arena.rendering.tanks import blit_rotated, get_sprite_size, render_wreck
from arena.support.palette import AMBER, FIRE, GREEN, GROUND, WHITE, Color, mix_colors
from arena.world.constants import RADIANS_PER_STEP, TRACK_TICKS
from arena.world.state import HIT_TANK, IN_FLIGHT

_TRACK_OFFSETS = np.array([[-12.5], [-8.5], [8.5], [12.5]])  # units from the center line to each tread's edges
_TRACK_INTERVAL_TICKS = 4
_TRACK_SHADE_COUNT = 8
_MUZZLE_OFFSET = 26.0  # units from a tank's center
_TRAIL_LENGTH = 60.0  # units
_FLASH_TICKS = 3.5
_FLASH_OUTLINE = ((0, 14), (25, 5), (65, 8), (180, 2), (-65, 8), (-25, 5))  # degrees and units from the muzzle
_SPARK_TICKS = 9
_EXPLOSION_TICKS = 26
_GOLDEN_ANGLE = 137.5  # degrees; spreads particles evenly
# Outermost first: the color, the relative radius, and the lifetime as a fraction of the explosion.
_FLAME_LAYERS = ((74, 62, 64), 1.15, 1.0), ((226, 78, 40), 1.0, 0.8), (FIRE, 0.78, 0.66), ((255, 238, 170), 0.52, 0.5)
_PARTICLE_FLIGHT_TICKS = 16  # for one energy particle to travel from the victim to the attacker
_PARTICLE_EMISSION_TICKS = 14  # from the first particle to the last
_PARTICLES_PER_SECOND = 6  # of transferred life
_MIN_PARTICLES, _MAX_PARTICLES = 8, 36
_PARTICLE_AMPLITUDE = 14.0  # units of lateral oscillation
_MAX_SCORCHES = 150  # this and the next two keep only the newest, because respawns make the total unbounded
_MAX_WRECKS = 64
_MAX_FIRES = 6
_SCORCH_RADIUS = 13  # units
_SCORCH_SETBACK = 7  # units before the point of impact
_BURN_TICKS = 150
_PUFF_TICKS = 42
_PUFF_COUNT = 6  # per smoke plume
_GUN_SMOKE_TICKS = 18
_SMOKING_LIFE_FRACTION = 1 / 4  # a tank with less life emits smoke
_SMOKE_COLOR = (164, 164, 170)


@lru_cache(maxsize=256)
def _get_track_shades(color: Color) -> list[Color]:
    """Return `_TRACK_SHADE_COUNT` faint blends of `color` into the ground, from the oldest track's to the newest's."""
    return [mix_colors(GROUND, color, 0.04 * shade + 0.03) for shade in range(_TRACK_SHADE_COUNT)]


def draw_tracks(surface: Surface, camera: Camera, scene: Scene) -> None:
    """Draw the tread marks of the last `TRACK_TICKS` of `scene`, fading with age."""
    if camera.zoom < 0.3:
        return
    first_tick = max(0, (scene.frame_index - TRACK_TICKS) // _TRACK_INTERVAL_TICKS * _TRACK_INTERVAL_TICKS)
    poses = scene.replay.frames.poses[first_tick : scene.frame_index + 1 : _TRACK_INTERVAL_TICKS]
    centers = camera.to_screen(np.stack([poses["x"], poses["y"]], axis=-1))
    normals = to_unit_vectors(poses["heading"] * RADIANS_PER_STEP + math.pi / 2) * camera.zoom
    marks = centers[:, :, None] + normals[:, :, None] * _TRACK_OFFSETS  # (samples, tanks, 4 tread edges, xy)
    is_moving = np.diff(centers, axis=0, append=np.inf).any(axis=-1)
    is_drawn = poses["alive"] & is_moving & camera.is_visible(centers, 0)
    sample_indices, _ = np.nonzero(is_drawn)
    remaining_ticks = (sample_indices - len(poses)) * _TRACK_INTERVAL_TICKS + TRACK_TICKS
    shades = (remaining_ticks / TRACK_TICKS * _TRACK_SHADE_COUNT).clip(0).astype(int).tolist()
    entity_ids = poses["entity_id"][is_drawn].tolist()
    colors = {entity_id: _get_track_shades(get_tank_color(scene.replay, entity_id)) for entity_id in set(entity_ids)}
    width = max(1, round(1.5 * camera.zoom))
    columns = marks[is_drawn].reshape(-1, 8).T.tolist()  # 8 long lists cost the garbage collector less than many short
    for entity_id, shade, *coordinates in zip(entity_ids, shades, *columns, strict=True):
        pygame.draw.line(surface, colors[entity_id][shade], coordinates[0:2], coordinates[2:4], width)
        pygame.draw.line(surface, colors[entity_id][shade], coordinates[4:6], coordinates[6:8], width)


def draw_shots(surface: Surface, camera: Camera, scene: Scene) -> None:
    """Draw the muzzle flashes, the shells in flight and the impact sparks of `scene`."""
    zoom = camera.sprite_zoom
    shots = scene.replay.frames.shots
    shots = shots[(shots["tick"] <= scene.time) & (scene.time < shots["end_tick"] + 1 + _SPARK_TICKS)]
    fields = ["tick", "owner", "x", "y", "angle", "distance", "collision_type"]
    for tick, owner, x, y, angle, distance, collision_type in shots[fields].tolist():
        origin = camera.project_point(x, y)
        direction = Vector2(camera.zoom, 0).rotate_rad(angle * RADIANS_PER_STEP)
        age = scene.time - tick
        impact_age = age - distance / scene.shell_speed
        if age < _FLASH_TICKS:
            muzzle = origin + direction * _MUZZLE_OFFSET
            _draw_flash(surface, muzzle, direction * zoom / camera.zoom, 1 - age / _FLASH_TICKS)
        if impact_age < 0 and (traveled := age * scene.shell_speed) > _MUZZLE_OFFSET:
            color = get_tank_color(scene.replay, int(scene.replay.frames.poses["entity_id"][tick, owner]))
            tail = origin + direction * max(_MUZZLE_OFFSET, traveled - _TRAIL_LENGTH)
            _draw_shell(surface, origin + direction * traveled, tail, zoom, color)
        elif 0 <= impact_age < _SPARK_TICKS and collision_type != IN_FLIGHT:
            radius, count = (32, 7) if collision_type == HIT_TANK else (12, 4)
            impact = origin + direction * distance
            _draw_sparks(surface, impact, radius * zoom, impact_age / _SPARK_TICKS, AMBER, range(tick, tick + count))


def _draw_flash(surface: Surface, muzzle: Vector2, direction: Vector2, intensity: float) -> None:
    """Draw a muzzle flash along `direction`, whose length is the zoom. It shrinks as `intensity` falls from 1."""
    draw_glow(surface, muzzle, 22 * direction.length(), AMBER, intensity)
    vertices = [muzzle + direction.rotate(angle) * length * (0.5 + intensity) for angle, length in _FLASH_OUTLINE]
    core_color, _, _ = _FLAME_LAYERS[-1]
    pygame.draw.polygon(surface, core_color, vertices)


def _draw_shell(surface: Surface, tip: Vector2, tail: Vector2, zoom: float, color: Color) -> None:
    """Draw a glowing shell at `tip`, with a trail in `color` that tapers to `tail`. Both are in pixels."""
    normal = (tip - tail).rotate(90) * 2.2 * zoom / max(tip.distance_to(tail), 1)
    draw_aa_polygon(surface, [tip + normal, tail, tip - normal], mix_colors(GROUND, color, 0.8))
    draw_glow(surface, tip, 13 * zoom, color, 0.8)
    pygame.draw.aacircle(surface, WHITE, tip, 2.6 * zoom)


def _draw_sparks(surface: Surface, center: Vector2, radius: float, age: float, color: Color, seeds: range) -> None:
    """Draw a glow and one spark for each of `seeds`, which reach `radius` pixels as `age` goes from 0 to 1."""
    draw_glow(surface, center, radius, FIRE, 1 - age)
    color = mix_colors(color, GROUND, round(age * age, 1))
    width = max(1, round(radius / 40))
    for seed in seeds:
        # The modulo gives each seed a repeatable pseudorandom range, from 0.5 to 1 of `radius`.
        offset = Vector2(radius * (0.5 + seed * 0.37 % 0.5) * math.sqrt(age), 0).rotate(seed * _GOLDEN_ANGLE)
        pygame.draw.aaline(surface, color, center + offset * (0.7 + 0.25 * age), center + offset, width)


def draw_explosions(surface: Surface, camera: Camera, scene: Scene) -> None:
    """Draw a shock wave, sparks and a fireball for each tank of `scene` that died in the last `_EXPLOSION_TICKS`."""
    zoom = camera.sprite_zoom
    last_alive_ticks = scene.replay.deaths[:, 0]
    ages = (scene.time - last_alive_ticks - 1) / _EXPLOSION_TICKS
    is_active = (ages >= 0) & (ages < 1)
    for (tick, index), age in zip(scene.replay.deaths[is_active].tolist(), ages[is_active].tolist(), strict=True):
        pose = scene.replay.frames.poses[tick, index]
        center = camera.project_point(float(pose["x"]), float(pose["y"]))
        color = get_tank_color(scene.replay, pose["entity_id"])
        if age < 0.5:
            radius = (16 + 80 * math.sqrt(age)) * zoom
            pygame.draw.aacircle(surface, mix_colors(color, GROUND, 2 * age), center, radius, max(1, round(1.5 * zoom)))
        seeds = range(tick + index, tick + index + 12)
        _draw_sparks(surface, center, 80 * zoom, age, color, seeds)
        _draw_fireball(surface, center, zoom, age, seeds[:7])
        draw_glow(surface, center, 50 * zoom, WHITE, 1 - 5 * age)


def _draw_fireball(surface: Surface, center: Vector2, zoom: float, age: float, seeds: range) -> None:
    """Draw a core and one puff for each of `seeds`, which disperse, grow and shrink as `age` goes from 0 to 1."""
    puffs = [(center, 17.0)]
    for seed in seeds:
        # The modulos give each seed a repeatable pseudorandom distance and radius.
        offset = Vector2((20 + seed * 7 % 17) * age**0.4 * zoom, 0).rotate(seed * _GOLDEN_ANGLE)
        puffs.append((center + offset, 9 + seed * 5 % 7))
    for color, relative_radius, lifetime in _FLAME_LAYERS:
        if age < lifetime:
            scale = math.sin(math.pi * math.sqrt(age / lifetime)) * relative_radius * zoom
            for position, radius in puffs:
                pygame.draw.aacircle(surface, color, position, radius * scale)


def draw_energy_transfers(surface: Surface, camera: Camera, scene: Scene) -> None:
    """Draw particles from the victim to the attacker for each recent hit in `scene` that transferred life."""
    if scene.replay.settings.economy == "time":  # the effect is only for the economies that have costs
        return
    hits = scene.replay.hits
    ages = scene.time - hits["end_tick"]
    is_active = (hits["credit"] > 0) & (ages > 0) & (ages < _PARTICLE_FLIGHT_TICKS + _PARTICLE_EMISSION_TICKS)
    for hit, age in zip(hits[is_active], ages[is_active].tolist(), strict=True):
        endpoints = []
        for index in hit["victim"], hit["owner"]:
            pose = scene.replay.frames.poses[hit["end_tick"], index]
            has_respawned = scene.get_entity_id(index) != pose["entity_id"]
            point = (pose["x"], pose["y"]) if has_respawned else scene.position[index]
            endpoints.append(Vector2(camera.to_screen(point).tolist()))
        count = min(max(round(float(hit["credit"]) * _PARTICLES_PER_SECOND), _MIN_PARTICLES), _MAX_PARTICLES)
        _draw_particles(surface, camera, endpoints[0], endpoints[1], age, count)


def _draw_particles(surface: Surface, camera: Camera, start: Vector2, end: Vector2, ticks: float, count: int) -> None:
    """Draw `count` particles, `ticks` after the hit, on a wavy path (unlike a shell's) from `start` to `end`."""
    distance = start.distance_to(end)
    normal = (end - start).rotate(90) * (_PARTICLE_AMPLITUDE * camera.zoom / max(distance, 1))
    intensity = min(0.15 + distance / camera.zoom / 700, 0.6)  # on a short path, the glows overlap
    for index in range(count):
        if 0 < (progress := (ticks - _PARTICLE_EMISSION_TICKS * index / count) / _PARTICLE_FLIGHT_TICKS) < 1:
            # Two sine periods that taper to 0 at both ends. Odd particles have the opposite phase.
            offset = math.sin(math.pi * progress) * math.sin(2 * math.tau * progress + math.pi * (index % 2))
            position = start.lerp(end, progress) + normal * offset
            draw_glow(surface, position, 13 * camera.sprite_zoom, GREEN, intensity)
            pygame.draw.aacircle(surface, GREEN, position, 1.6 * camera.sprite_zoom)
    if (arrived_fraction := (ticks - _PARTICLE_FLIGHT_TICKS) / _PARTICLE_EMISSION_TICKS) > 0:
        draw_glow(surface, end, 44 * camera.sprite_zoom, GREEN, 0.5 * math.sin(math.pi * arrived_fraction))


def _find_visible_wrecks(scene: Scene, camera: Camera, max_count: int) -> list[tuple[np.void, Vector2, float]]:
    """Return (last pose, screen position, ticks since death) for those of the newest `max_count` wrecks in view."""
    last_alive_ticks = scene.replay.deaths[:, 0]
    ticks, player_indices = scene.replay.deaths[last_alive_ticks + 1 <= scene.time][-max_count:].T
    poses = scene.replay.frames.poses[ticks, player_indices]
    centers = camera.to_screen(np.column_stack([poses["x"], poses["y"]]))
    return [
        (poses[index], Vector2(centers[index].tolist()), scene.time - int(ticks[index]) - 1)
        for index in np.flatnonzero(camera.is_visible(centers, SPRITE_SIZE * camera.sprite_zoom))
    ]


def draw_decals(surface: Surface, camera: Camera, scene: Scene) -> None:
    """Draw the scorch marks of past impacts in `scene`, and the craters and wrecks of dead tanks."""
    shots = scene.replay.frames.shots
    shots = shots[(shots["end_tick"] < scene.time) & (shots["collision_type"] != IN_FLIGHT)][-_MAX_SCORCHES:]
    offsets = to_unit_vectors(shots["angle"] * RADIANS_PER_STEP) * (shots["distance"][:, None] - _SCORCH_SETBACK)
    centers = camera.to_screen(np.column_stack([shots["x"], shots["y"]]) + offsets)
    radius = round(_SCORCH_RADIUS * camera.sprite_zoom)
    is_visible = camera.is_visible(centers, radius)
    scorches = zip(shots["tick"][is_visible].tolist(), (centers[is_visible] - radius).tolist(), strict=True)
    surface.set_clip(camera.get_map_rect(scene.replay.game_map))
    surface.fblits([(render_scorch(tick % SCORCH_SHAPE_COUNT, 2 * radius), corner) for tick, corner in scorches])
    wrecks = _find_visible_wrecks(scene, camera, _MAX_WRECKS)
    crater_size = 2 * round((36 if scene.is_low_detail else 50) * camera.sprite_zoom)
    for pose, center, _ in wrecks:
        crater = render_scorch(int(pose["entity_id"]) % SCORCH_SHAPE_COUNT, crater_size)
        surface.blit(crater, crater.get_rect(center=center))
    surface.set_clip(None)
    size, scale = get_sprite_size(camera)
    for pose, center, _ in wrecks:
        wreck = render_wreck(get_tank_appearance(scene.replay, int(pose["entity_id"])), size)
        blit_rotated(surface, wreck, center, pose["heading"] * RADIANS_PER_STEP, scale)


def draw_smoke(surface: Surface, camera: Camera, scene: Scene) -> None:
    """Draw the burning wrecks of `scene` and, except at low detail, the smoke of damaged tanks and of guns."""
    zoom = camera.sprite_zoom
    for _, center, age in _find_visible_wrecks(scene, camera, _MAX_FIRES):
        if (intensity := 1 - age / _BURN_TICKS) > 0:
            draw_glow(surface, center, 22 * zoom, FIRE, intensity * (0.85 + 0.15 * math.sin(age * 1.3)))
            _draw_plume(surface, center, zoom, age, min(2 * intensity, 1))
    if scene.is_low_detail:
        return
    for index in scene.get_alive_indices():
        if scene.get_life_fraction(index) < _SMOKING_LIFE_FRACTION:
            _draw_plume(surface, camera.project_point(*scene.position[index]), 0.65 * zoom, scene.time + 5 * index, 0.8)
    shots = scene.replay.frames.shots
    for shot in shots[(shots["tick"] <= scene.time) & (scene.time < shots["tick"] + _GUN_SMOKE_TICKS)]:
        age = (scene.time - int(shot["tick"])) / _GUN_SMOKE_TICKS
        offset = to_unit_vectors(shot["angle"] * RADIANS_PER_STEP) * (27 + 14 * math.sqrt(age))
        position = camera.to_screen(offset + np.array([shot["x"], shot["y"]])).tolist()
        draw_soft_circle(surface, position, (6 + 10 * age) * zoom, _SMOKE_COLOR, 0.5 * (1 - age))


def _draw_plume(surface: Surface, source: Vector2, zoom: float, ticks: float, density: float) -> None:
    """Draw smoke that has been rising from `source` for `ticks`. `density` (0 to 1) scales its opacity."""
    for index in range(_PUFF_COUNT):
        if (cycles := ticks / _PUFF_TICKS - index / _PUFF_COUNT) > 0:
            age = cycles % 1
            position = source + Vector2(20 + 10 * math.sin(2.4 * index), -52) * age * zoom
            opacity = 0.6 * density * min(5 * age, 1 - age)
            draw_soft_circle(surface, position, (8 + 16 * age) * zoom, _SMOKE_COLOR, opacity)
