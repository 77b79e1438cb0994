"""Visualization of the sensors: radar cones clipped by walls, whiskers, and indicators for the optional sensors."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pygame
from pygame import Surface, Vector2

from arena.brains.brain import MAX_CONE_RANGE
from arena.brains.signals import CHASSIS_RADAR, NOTATION, SENSOR_SIGNALS, TURRET_RADAR, WALL_LEFT
from arena.matches.replay import get_pose_signals
from arena.rendering.scene import Camera, Scene, to_unit_vectors
from arena.rendering.sprites import SPRITE_SIZE, draw_aa_polygon, render_warning_icon
from arena.rendering.tanks import blit_rotated, get_sprite_size
from arena.support.palette import AMBER, BLACK, BLUE, GROUND, MUTED, RED, WHITE, Color, mix_colors
from arena.world.constants import RADIANS_PER_STEP, WHISKER_LENGTH
from arena.world.sensors import compute_intercept_ticks
from arena.world.terrain import get_walls
from classifier.jit import IndexArray, PointArray

_RAY_OFFSETS = np.linspace(-0.5, 0.5, 81)  # the angles of a cone's rays, as fractions of its field
_IS_COARSE_RAY = np.arange(len(_RAY_OFFSETS)) % 5 == 0  # these are always vertices of the outline
_LEAD_AHEAD, _SHELL_ON_COURSE = (NOTATION.parse_bits(name)[0] for name in ("leadAhead", "shellOnCourse"))
_BEARINGS = {  # radians from the chassis, by the signals of a sensor that distinguishes left from right
    NOTATION.parse_bits(template.format(prefix))[0]: angle
    for prefix in ("heard", "ally", "call")
    for template, angle in (("{0}Left", -math.pi / 2), ("{0}Right", math.pi / 2), ("{0}Left {0}Right", 0.0))
}
_SOUND_ARCS = ((32, 1.0), (38, 0.8), (44, 0.6))  # radius (outside the selection ring) and intensity
_SOUND_ARC_ANGLES = np.linspace(-0.4, 0.4, 6).tolist()
_STROKE_WIDTH = 2  # units
_WARNING_SCALE = 0.8
_MIN_INDICATOR_ZOOM = 0.3
_CONE_TOLERANCE = 0.01  # relative to the range, and in radians, because replay files round positions


class _Cone(NamedTuple):
    center: complex
    direction: float  # in radians
    field_radians: float
    radius: float
    color: Color
    emphasis: float  # multiplies the brightness
    has_contact: bool


def _iter_cones(scene: Scene, camera: Camera, selected_index: int | None) -> Iterator[_Cone]:
    """Yield the radar cones that may reach into `camera`'s view, emphasizing those of `selected_index`."""
    is_near = camera.is_visible(camera.to_screen(scene.position), MAX_CONE_RANGE * camera.zoom)
    for index in filter(is_near.__getitem__, scene.get_detailed_indices(selected_index)):
        emphasis = 1 if selected_index is None else 1.45 if index == selected_index else 0.45
        center = complex(*scene.position[index].tolist())
        radars = (scene.heading[index], CHASSIS_RADAR, 0.7 * emphasis), (scene.aim[index], TURRET_RADAR, emphasis)
        shapes = scene.replay.cones[scene.get_entity_id(index)].tolist()
        for (direction, signals, weight), (field, radius) in zip(radars, shapes, strict=True):
            if radius:
                has_contact = bool(int(scene.poses["status"][index]) & signals)
                yield _Cone(center, direction, math.radians(field), radius, scene.get_color(index), weight, has_contact)


def draw_radar_cones(surface: Surface, camera: Camera, scene: Scene, selected_index: int | None, idle: bool) -> None:
    """Fill the cones of `scene` that have a contact and, if `idle`, outline the rest. `selected_index` is brighter."""
    cones = [cone for cone in _iter_cones(scene, camera, selected_index) if idle or cone.has_contact]
    if not cones:
        return
    # Each array is (cone_count, 1). Points and rays are complex numbers, x + iy.
    geometry = [(cone.center, cone.direction, cone.field_radians, cone.radius) for cone in cones]
    centers, directions, fields, radii = (np.array(column)[:, None] for column in zip(*geometry, strict=True))
    rays = radii * np.exp(1j * (directions + fields * _RAY_OFFSETS))
    if scene.replay.settings.radar_blocked:  # one batched call, because each call releases the GIL
        segments = np.stack(np.broadcast_arrays(centers, centers + rays), axis=-1).view(float).reshape(-1, 4)
        rays *= np.minimum(get_walls(scene.replay.game_map).first_hit(segments), 1).reshape(rays.shape)
    # The cost of a fill grows with the vertex count, so most vertices on a smooth part of the arc are omitted.
    is_vertex = np.ones((len(cones), 1 + len(_RAY_OFFSETS)), bool)
    is_corner = abs(np.diff(rays, 2)) > 0.1 + radii * (fields / rays.shape[1]) ** 2  # bends more than the arc does
    is_vertex[:, 2:-1] = _IS_COARSE_RAY[1:-1] | is_corner  # column 0 is the center
    outlines = camera.to_screen(np.hstack([centers, centers + rays])[..., None].view(float))
    bounds = np.hstack([outlines.min(axis=1) - 2, np.ptp(outlines, axis=1) + 5]).tolist()
    map_rect = camera.get_map_rect(scene.replay.game_map).clip(surface.get_rect())
    surface.set_clip(map_rect)
    for cone, outline, vertex_mask in zip(cones, outlines, is_vertex, strict=True):
        if not cone.has_contact:
            color = mix_colors(GROUND, cone.color, 0.24 * cone.emphasis)
            pygame.draw.aalines(surface, color, True, outline[vertex_mask].tolist())
    surface.set_clip(None)
    for cone, outline, vertex_mask, box in zip(cones, outlines, is_vertex, bounds, strict=True):
        if cone.has_contact and (rect := pygame.Rect(box).clip(map_rect)):
            _add_light(surface, rect, outline[vertex_mask], mix_colors(BLACK, cone.color, 0.14 * cone.emphasis))


def _add_light(surface: Surface, rect: pygame.Rect, outline: PointArray, color: Color) -> None:
    """Additively blend the polygon `outline` in `color`, with a brighter edge, into `rect` of `surface`."""
    light = Surface(rect.size)
    vertices = (outline - rect.topleft).tolist()
    pygame.draw.polygon(light, color, vertices)
    pygame.draw.aalines(light, [min(255, channel * 2) for channel in color], True, vertices)
    surface.blit(light, rect, special_flags=pygame.BLEND_RGB_ADD)


def draw_whiskers(surface: Surface, camera: Camera, scene: Scene) -> None:
    """Draw the three whiskers of each living tank in `scene`, in amber if they touch a wall."""
    offsets = to_unit_vectors(scene.heading[:, None] + np.radians([-45, 0, 45])) * WHISKER_LENGTH
    centers = camera.to_screen(scene.position).tolist()
    tips = camera.to_screen(scene.position[:, None] + offsets).tolist()
    for index in scene.get_alive_indices():
        for whisker_index, tip in enumerate(tips[index]):
            # The left, ahead and right wall signals are consecutive bits.
            color = AMBER if scene.poses["status"][index] & (WALL_LEFT << whisker_index) else MUTED
            pygame.draw.aaline(surface, color, centers[index], tip, max(1, round(camera.zoom)))
            pygame.draw.aacircle(surface, color, tip, 2 * camera.sprite_zoom)


def draw_sensor_indicators(surface: Surface, camera: Camera, scene: Scene, selected_index: int | None = None) -> None:
    """Draw the readings of the optional sensors in `scene`. At low detail, only those of `selected_index`."""
    indices = scene.get_detailed_indices(selected_index)
    carried = scene.replay.genomes.headers["source_mask"][scene.poses["entity_id"]]
    if camera.zoom < _MIN_INDICATOR_ZOOM or not carried[indices].any():
        return
    zoom = camera.sprite_zoom
    is_visible = camera.is_visible(camera.to_screen(scene.position), SPRITE_SIZE * zoom)
    signals = get_pose_signals(scene.poses)
    tanks = [(index, int(carried[index]), int(signals[index])) for index in indices if is_visible[index]]

    def get_readings(sensor: str) -> dict[int, int]:
        """Return the active signals of `sensor` by player index, for the tanks that carry it."""
        mask = SENSOR_SIGNALS[sensor]
        return {index: active & mask for index, inputs, active in tanks if inputs & mask and active & mask}

    for index, reading in get_readings("microphone").items():
        _draw_sound_arcs(surface, camera, scene, index, scene.heading[index] + _BEARINGS[reading])
    for sensor, distance, color in ("beacon", 28, BLUE), ("radio", 51, WHITE):
        for index, reading in get_readings(sensor).items():
            direction = Vector2(zoom, 0).rotate_rad(scene.heading[index] + _BEARINGS[reading])
            center = camera.project_point(*scene.position[index]) + direction * distance
            draw_aa_polygon(surface, [center + direction.rotate(angle) * 3.5 for angle in (0, 110, -110)], color)
    for index in get_readings("safety"):
        direction = Vector2(zoom, 0).rotate_rad(scene.aim[index])
        _draw_cross(surface, camera.project_point(*scene.position[index]) + direction * 35, direction)
    gunsight_readings = get_readings("gunsight")
    for index, point in compute_lead_points(scene, list(gunsight_readings)).items():
        color = mix_colors(scene.get_color(index), WHITE, 0.8 if gunsight_readings[index] & _LEAD_AHEAD else 0.15)
        _draw_reticle(surface, Vector2(camera.to_screen(point).tolist()), zoom, color)
    for index, reading in get_readings("shell_warner").items():
        size, scale = get_sprite_size(camera)
        center = camera.project_point(*scene.position[index]) + Vector2(29, -27) * zoom  # beside the life bar
        icon = render_warning_icon(RED if reading & _SHELL_ON_COURSE else AMBER, size)
        blit_rotated(surface, icon, center, 0, scale * _WARNING_SCALE)


def compute_lead_points(scene: Scene, player_indices: list[int]) -> dict[int, PointArray]:
    """Return the world point at which a shell would meet the gunsight's target, for `player_indices` that have one."""
    if not player_indices:
        return {}
    previous = scene.replay.frames.poses[max(scene.frame_index - 1, 0)]
    velocities = np.column_stack([scene.poses[axis] - previous[axis] for axis in "xy"])
    velocities[scene.poses["entity_id"] != previous["entity_id"]] = 0
    velocities[np.hypot(*velocities.T) >= scene.shell_speed] = 0  # only in a corrupt replay; no shell could intercept
    points = {}
    for index, target in _find_gunsight_targets(scene, np.array(player_indices)).items():
        x, y = scene.position[target] - scene.position[index]
        dx, dy = velocities[target]
        ticks = compute_intercept_ticks(x, y, dx, dy, scene.shell_speed)
        points[index] = scene.position[target] + velocities[target] * ticks
    return points


def _find_gunsight_targets(scene: Scene, indices: IndexArray) -> dict[int, int]:
    """Return the nearest enemy in the turret's cone for each player in `indices`. Replays do not record targets."""
    poses = scene.poses
    turret_cones = scene.replay.cones[poses["entity_id"][indices], 1]  # cone 0 is the chassis radar's
    fields, radii = turret_cones.T[..., None]
    positions = poses["x"] + 1j * poses["y"]
    # (len(indices), tank_count) complex offsets, rotated so that each observer's gun points along +x.
    offsets = (positions - positions[indices, None]) * np.exp(-1j * RADIANS_PER_STEP * poses["aim"][indices, None])
    excess = np.maximum(abs(np.angle(offsets)) - np.radians(fields / 2), abs(offsets) / radii.clip(1) - 1)
    is_in_cone = excess <= _CONE_TOLERANCE
    teams = np.array(scene.replay.teams or range(len(poses)))
    rows, targets = np.nonzero(is_in_cone & poses["alive"] & (teams != teams[indices, None]))
    if scene.replay.settings.radar_blocked:
        segments = np.column_stack([positions[indices[rows]], positions[targets]]).view(float)
        is_clear = get_walls(scene.replay.game_map).first_hit(segments) > 1
        rows, targets = rows[is_clear], targets[is_clear]
    # The last overwrites the others: the nearest in the exact cone or, if there is none, within the tolerance.
    order = np.lexsort((-abs(offsets[rows, targets]), excess[rows, targets] <= 0))
    return dict(zip(indices[rows[order]].tolist(), targets[order].tolist(), strict=True))


def _draw_sound_arcs(surface: Surface, camera: Camera, scene: Scene, player_index: int, angle: float) -> None:
    """Draw the microphone's arcs around the tank at `player_index`, toward `angle` (radians)."""
    center = camera.project_point(*scene.position[player_index])
    direction = Vector2(camera.sprite_zoom, 0).rotate_rad(angle)
    rays = [direction.rotate_rad(offset) for offset in _SOUND_ARC_ANGLES]
    color = mix_colors(scene.get_color(player_index), WHITE, 0.5)  # lighter than the tank's cones
    for radius, intensity in _SOUND_ARCS:
        outer, inner = ([center + ray * (radius + sign * _STROKE_WIDTH / 4) for ray in rays] for sign in (1, -1))
        draw_aa_polygon(surface, outer + inner[::-1], mix_colors(GROUND, color, intensity))


def _draw_cross(surface: Surface, center: Vector2, direction: Vector2) -> None:
    """Draw an amber X at `center`, aligned with `direction`, whose length is the zoom."""
    width = max(1, round(_STROKE_WIDTH * direction.length()))
    for offset in direction.rotate(45) * 5, direction.rotate(-45) * 5:
        pygame.draw.aaline(surface, AMBER, center - offset, center + offset, width)


def _draw_reticle(surface: Surface, center: Vector2, zoom: float, color: Color) -> None:
    width = max(1, round(_STROKE_WIDTH * zoom))
    pygame.draw.aacircle(surface, color, center, 8 * zoom, width)
    for angle in range(0, 360, 90):
        direction = Vector2(zoom, 0).rotate(angle)
        pygame.draw.aaline(surface, color, center + 4 * direction, center + 13 * direction, width)
