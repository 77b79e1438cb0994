"""The inputs of every drawing function: a camera, and a replay interpolated at one instant."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pygame

from arena.brains.brain import MAX_NAME_LENGTH
from arena.matches import Replay
from arena.rendering import appearance
from arena.support.palette import Color
from arena.world.constants import FULL_TURN, LIFE_PER_SECOND, RADIANS_PER_STEP, TICKS_PER_SECOND
from arena.world.state import PoseArray
from classifier.jit import BoolArray, FloatArray, IntArray, PointArray
from maps import Map

_MAX_MAGNIFICATION = 6.0  # relative to the zoom at which a built-in map fills the view
_MAX_DETAILED_TANKS = 16  # in a team match


@dataclass(frozen=True)
class Camera:
    """The transform between world units and screen pixels."""

    size: tuple[int, int]  # of the view, in pixels
    x: float  # the world point at the view's center
    y: float
    zoom: float  # pixels per unit

    @classmethod
    def fit_map(cls, game_map: Map, size: tuple[int, int]) -> Camera:
        """Return the camera that shows all of `game_map` in a view of `size` pixels."""
        zoom = 0.98 * min(size[0] / game_map.width, size[1] / game_map.height)
        return cls(size, game_map.width / 2, game_map.height / 2, zoom)

    @property
    def sprite_zoom(self) -> float:
        """Pixels per unit for sprites: `zoom`, with a lower bound that keeps them legible."""
        return max(self.zoom, self.size[1] / 1600)

    @property
    def text_size(self) -> int:
        """The font size of labels. It ignores `zoom`, because each new size loads a font and renders every label."""
        return max(round(self.size[1] / 44), 11)

    @cached_property
    def _origin(self) -> PointArray:
        return np.asarray(np.divide(self.size, 2) - np.multiply((self.x, self.y), self.zoom))

    def to_screen(self, points: Any) -> PointArray:
        """Return the pixel coordinates of the world `points` (..., 2)."""
        return np.asarray(np.multiply(points, self.zoom) + self._origin)

    def to_world(self, pixels: Any) -> PointArray:
        """Return the world coordinates of `pixels` (..., 2)."""
        return np.asarray((np.asarray(pixels) - np.divide(self.size, 2)) / self.zoom + (self.x, self.y))

    def project_point(self, x: float, y: float) -> pygame.Vector2:
        """Return the pixel coordinates of the world point (`x`, `y`), without allocating an array."""
        width, height = self.size
        return pygame.Vector2((x - self.x) * self.zoom + width / 2, (y - self.y) * self.zoom + height / 2)

    def project_rect(self, left: float, top: float, right: float, bottom: float) -> pygame.Rect:
        """Return the screen rectangle of the world rectangle from (`left`, `top`) to (`right`, `bottom`)."""
        x1, y1, x2, y2 = map(round, (*self.project_point(left, top), *self.project_point(right, bottom)))
        return pygame.Rect(x1, y1, x2 - x1, y2 - y1)

    def get_map_rect(self, game_map: Map) -> pygame.Rect:
        """Return the screen rectangle of `game_map`."""
        return self.project_rect(0, 0, game_map.width, game_map.height)

    def is_visible(self, pixels: PointArray, margin: float) -> BoolArray:
        """Return whether each of `pixels` (..., 2) is within `margin` pixels of the view."""
        return np.asarray(((pixels > -margin) & (pixels < np.add(self.size, margin))).all(axis=-1))

    def look_at(self, x: float, y: float, game_map: Map) -> Camera:
        """Return a copy centered on the world point (`x`, `y`), clamped to `game_map`."""
        return replace(self, x=min(max(x, 0), game_map.width), y=min(max(y, 0), game_map.height))

    def zoom_at(self, factor: float, pixel: tuple[float, float], game_map: Map) -> Camera:
        """Return a copy zoomed by `factor` about `pixel`, but no farther out than all of `game_map`."""
        fitted = Camera.fit_map(game_map, self.size)
        zoomed = replace(self, zoom=min(self.zoom * factor, _MAX_MAGNIFICATION * self.size[1] / 600))
        x, y = self.to_world(pixel) - zoomed.to_world(pixel) + (self.x, self.y)
        return fitted if zoomed.zoom <= fitted.zoom else zoomed.look_at(x, y, game_map)


@dataclass(frozen=True)
class Scene:
    """A replay at one instant, which may lie between two ticks. The arrays are indexed by player."""

    replay: Replay
    time: float  # in ticks
    poses: PoseArray  # of the frame at `frame_index`
    position: PointArray
    heading: FloatArray  # in radians
    aim: FloatArray  # in radians

    @classmethod
    def from_replay(cls, replay: Replay, time: float) -> Scene:
        """Return `replay` interpolated at `time` (in ticks). Poses are not interpolated across a respawn."""
        poses = replay.frames.poses
        frame_index = min(int(time), len(poses) - 1)
        start, end = poses[frame_index], poses[min(frame_index + 1, len(poses) - 1)]
        fraction = min(time - frame_index, 1) * (start["entity_id"] == end["entity_id"])

        def interpolate_angle(field: str) -> FloatArray:
            # The shortest signed rotation, in steps, so that an angle that wraps around does not spin backward.
            delta = (end[field] - start[field] + FULL_TURN // 2) % FULL_TURN - FULL_TURN // 2
            return np.asarray((start[field] + fraction * delta) * RADIANS_PER_STEP)

        position = np.column_stack([start[axis] + fraction * (end[axis] - start[axis]) for axis in "xy"])
        return cls(replay, time, start, position, interpolate_angle("heading"), interpolate_angle("aim"))

    @property
    def frame_index(self) -> int:
        """The index of the last replay frame at or before `time`."""
        return min(int(self.time), len(self.replay.frames) - 1)

    @property
    def shell_speed(self) -> float:
        """In units per tick."""
        return self.replay.settings.shell_speed / TICKS_PER_SECOND

    @property
    def is_low_detail(self) -> bool:
        """Whether the teams are so large that indicators on every tank would obscure them."""
        return len(self.replay.teams) > _MAX_DETAILED_TANKS

    def get_alive_indices(self) -> list[int]:
        """Return the player indices of the living tanks."""
        return [int(index) for index in np.flatnonzero(self.poses["alive"])]

    def get_detailed_indices(self, selected_index: int | None) -> list[int]:
        """Return the living players whose sensors are drawn: all, or at low detail only `selected_index`."""
        return [index for index in self.get_alive_indices() if index == selected_index or not self.is_low_detail]

    def get_entity_id(self, player_index: int) -> int:
        """Return the entity ID of the tank that is now at `player_index`."""
        return int(self.poses["entity_id"][player_index])

    def get_name(self, player_index: int) -> str:
        """Return the display name of the tank at `player_index`."""
        return self.replay.names[self.get_entity_id(player_index)]

    def get_label(self, player_index: int, max_length: int = MAX_NAME_LENGTH) -> str:
        """Return the name at `player_index`, numbered if it is a duplicate, in at most `max_length` characters."""
        name = self.get_name(player_index)
        number = appearance.number_duplicate_names(self.replay).get(self.get_entity_id(player_index))
        suffix = f" #{number}" if number else ""
        return (name if len(name + suffix) <= max_length else name[: max_length - len(suffix) - 1] + "…") + suffix

    def get_color(self, player_index: int) -> Color:
        """Return the accent color of the tank at `player_index`."""
        return appearance.get_tank_color(self.replay, self.get_entity_id(player_index))

    def get_appearance(self, player_index: int) -> appearance.TankAppearance:
        """Return the appearance of the tank at `player_index`."""
        return appearance.get_tank_appearance(self.replay, self.get_entity_id(player_index))

    def get_life_seconds(self, player_index: int) -> float:
        """Return the remaining life of the tank at `player_index`, in seconds."""
        return float(self.poses["life"][player_index] / LIFE_PER_SECOND)

    def get_life_fraction(self, player_index: int) -> float:
        """Return the life at `player_index` relative to the initial life, which is doubled in a two-sided match."""
        side_count = len(appearance.get_teams(self.replay)) or len(self.poses)
        return self.get_life_seconds(player_index) / (self.replay.settings.life * (2 if side_count == 2 else 1))

    def count_hits(self) -> IntArray:
        """Return each player's hits on enemies so far. A respawned tank starts from 0."""
        hits = self.replay.hits[self.replay.hits["end_tick"] < self.time]
        owners = hits["owner"]
        is_counted = self.replay.frames.poses["entity_id"][hits["tick"], owners] == self.poses["entity_id"][owners]
        if self.replay.teams:
            is_counted &= np.take(self.replay.teams, owners) != np.take(self.replay.teams, hits["victim"])
        return np.bincount(owners[is_counted], minlength=len(self.poses))

    def find_nearest_tank(self, point: PointArray, max_distance: float) -> int | None:
        """Return the index of the living player nearest to the world `point`, or None beyond `max_distance` units."""
        candidates = ((math.dist(self.position[index], point), index) for index in self.get_alive_indices())
        distance, player_index = min(candidates, default=(0, None))
        return player_index if distance <= max_distance else None


def to_unit_vectors(angles: FloatArray) -> PointArray:
    """Return (cos, sin) of `angles` in radians, with shape (*angles.shape, 2)."""
    # exp(ia) is cos(a) + i sin(a), and the float view splits it into those two parts.
    return np.exp(1j * np.asarray(angles, float)[..., None]).view(float)  # type: ignore[no-any-return]
