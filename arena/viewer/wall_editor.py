"""Editing a map's walls and solids with the mouse. All points are in world units."""

import math
from typing import NamedTuple

import numpy as np
import pygame

from arena.rendering.scene import Camera
from arena.rendering.terrain import draw_segments
from arena.support.palette import AMBER, WHITE
from arena.viewer.playback import Playback
from arena.viewer.run_control import RunController, RunNavigator
from classifier.jit import FloatArray, PointArray
from maps import Map
from maps.map import is_point_in_polygon

_GRID_STEP = 10  # world units
_HIT_RADIUS = 9  # pixels, in a viewport of `_DESIGN_HEIGHT`
_DESIGN_HEIGHT = 650  # pixels
_MAX_HANDLE_COUNT = 400


class DragHandle(NamedTuple):
    """The shape or vertex under the mouse, with its `vertices` and the mouse's `start_point` before the drag."""

    shape_kind: str  # "walls" or "solids"
    shape_index: int  # past the end for a new wall
    vertex_index: int | None  # None moves the whole shape
    vertices: PointArray
    start_point: PointArray


def _list_shapes(game_map: Map) -> list[tuple[str, int, PointArray]]:
    """Return the kind, index and (n, 2) vertices of every shape of `game_map`."""
    return [
        (kind, index, np.array(shape))
        for kind in ("walls", "solids")
        for index, shape in enumerate(getattr(game_map, kind))
    ]


def _get_edges(kind: str, points: PointArray) -> FloatArray:
    """Return the (n, 4) segments between `points`, which form a closed polygon if `kind` is "solids"."""
    edges = np.hstack([points, np.roll(points, -1, axis=0)])
    return edges if kind == "solids" else edges[:-1]


def _compute_distance(edges: FloatArray, point: PointArray) -> float:
    """Return the distance from `point` to the nearest of the (n, 4) segments `edges`."""
    start = edges[:, :2] - point
    direction = edges[:, 2:] - edges[:, :2]
    # The position along each segment that is nearest to `point`. The epsilon allows segments of zero length.
    fraction = np.clip(-(start * direction).sum(axis=1) / ((direction * direction).sum(axis=1) + 1e-12), 0, 1)
    return float(np.hypot(*(start + fraction[:, None] * direction).T).min())


class WallEditor:
    """The drag in progress and the undo history. Each edit returns a new map, or None if nothing changed."""

    def __init__(self) -> None:
        self._history: list[Map] = []
        self._handle: DragHandle | None = None
        self._dragged_vertices: PointArray | None = None

    def begin_drag(self, game_map: Map, camera: Camera, point: PointArray) -> None:
        """Grab the vertex or shape of `game_map` at `point`, or a new wall. `camera` scales the hit radius."""
        start = _snap_to_grid(game_map, point)
        # A new wall has zero length and an index past the end, and is dragged by its second vertex.
        self._handle = _find_handle(game_map, camera, point) or DragHandle(
            "walls", len(game_map.walls), 1, np.array([start, start]), point
        )
        self._dragged_vertices = self._handle.vertices

    def update_drag(self, game_map: Map, point: PointArray) -> None:
        """Move the dragged vertex or shape to follow `point`, on the grid and within `game_map`."""
        if handle := self._handle:
            self._dragged_vertices = handle.vertices.copy()
            if handle.vertex_index is None:
                shift = np.round((point - handle.start_point) / _GRID_STEP) * _GRID_STEP
                self._dragged_vertices += shift.clip(
                    -handle.vertices.min(axis=0), (game_map.width, game_map.height) - handle.vertices.max(axis=0)
                )
            elif math.dist(point, handle.start_point) > _GRID_STEP / 2:
                self._dragged_vertices[handle.vertex_index] = _snap_to_grid(game_map, point)

    def end_drag(self, game_map: Map) -> Map | None:
        """Finish the drag, and return `game_map` with its result."""
        handle = self._handle
        vertices = self._dragged_vertices
        self._handle = None
        self._dragged_vertices = None
        if handle is None or vertices is None or np.array_equal(vertices, handle.vertices):
            return None
        return self._replace_shape(game_map, handle, [vertices.tolist()])

    def delete_shape(self, game_map: Map, camera: Camera, point: PointArray) -> Map | None:
        """Return `game_map` without the shape at `point`. `camera` scales the hit radius."""
        handle = _find_handle(game_map, camera, point)
        return handle and self._replace_shape(game_map, handle, [])

    def undo_edit(self) -> Map | None:
        """Return the map from before the last edit."""
        return self._history.pop() if self._history else None

    def _replace_shape(self, game_map: Map, handle: DragHandle, shapes: list[object]) -> Map:
        """Push `game_map` on the history, and return it with the shape of `handle` replaced by `shapes`."""
        old_shapes = getattr(game_map, handle.shape_kind)
        edited = game_map.with_changes(
            **{handle.shape_kind: [*old_shapes[: handle.shape_index], *shapes, *old_shapes[handle.shape_index + 1 :]]},
            name="drawn",
        )
        self._history.append(game_map)
        return edited

    def draw(self, surface: pygame.Surface, camera: Camera, game_map: Map, mouse: PointArray) -> None:
        """Draw the vertices of `game_map` on `surface` through `camera`, and highlight the shape at `mouse`."""
        scale = camera.size[1] / _DESIGN_HEIGHT
        corners = camera.to_screen(np.vstack([np.empty((0, 2)), *(points for _, _, points in _list_shapes(game_map))]))
        for corner in corners[camera.is_visible(corners, 0)][:_MAX_HANDLE_COUNT].tolist():
            pygame.draw.aacircle(surface, WHITE, corner, 3.5 * scale)
        if handle := self._handle or _find_handle(game_map, camera, mouse):
            points = handle.vertices if self._dragged_vertices is None else self._dragged_vertices
            draw_segments(surface, camera, _get_edges(handle.shape_kind, points), AMBER, 4 * camera.sprite_zoom)


def _snap_to_grid(game_map: Map, point: PointArray) -> PointArray:
    return np.asarray((np.round(point / _GRID_STEP) * _GRID_STEP).clip(0, (game_map.width, game_map.height)))


def _find_handle(game_map: Map, camera: Camera, point: PointArray) -> DragHandle | None:
    """Return the handle of the topmost shape of `game_map` at `point`, if any. `camera` scales the hit radius."""
    radius = _HIT_RADIUS * camera.size[1] / _DESIGN_HEIGHT / camera.zoom
    for kind, index, points in reversed(_list_shapes(game_map)):
        if _compute_distance(_get_edges(kind, points), point) <= radius or (
            kind == "solids" and is_point_in_polygon(game_map.solids[index], *point)
        ):
            distances = np.hypot(*(points - point).T)
            return DragHandle(
                kind, index, int(distances.argmin()) if distances.min() <= radius else None, points, point
            )
    return None


class WallEditController:
    """Opens and closes the wall editor, and applies its edits to the run's map."""

    def __init__(self, run: RunController, navigator: RunNavigator, playback: Playback) -> None:
        self._run = run
        self._navigator = navigator
        self._editor = WallEditor()
        self._playback = playback
        self.is_open = False
        self._is_map_shown = False  # until the edited map is displayed, the editor is hidden and ignores clicks

    def update(self) -> None:
        """Close the editor if the user has switched to another playlist, which may be on another map."""
        self.is_open = self.is_open and self._navigator.is_showing_newest
        replay = self._playback.replay
        self._is_map_shown = self.is_open and (
            self._is_map_shown or (replay is not None and replay.game_map == self._run.game_map)
        )

    def toggle_editor(self) -> None:
        """Open or close the editor. Opening raises `InputError` if there is no live run to edit."""
        # Both properties are read only for the `InputError` that they raise if the run cannot be edited.
        self.is_open = not self.is_open and bool(self._run.live_run and self._run.game_map)
        if self.is_open:
            self._navigator.show_latest()

    def undo_edit(self) -> None:
        """Restore the map from before the last edit."""
        self._run.set_map(self._editor.undo_edit())

    def begin_drag(self, camera: Camera, point: PointArray) -> None:
        """Start a drag at `point`, as seen through `camera`."""
        if self._is_map_shown:
            self._editor.begin_drag(self._run.game_map, camera, point)

    def update_drag(self, point: PointArray) -> None:
        """Continue the drag to `point`."""
        self._editor.update_drag(self._run.game_map, point)

    def end_drag(self) -> None:
        """Finish the drag and apply it to the run."""
        self._run.set_map(self._editor.end_drag(self._run.game_map))

    def delete_shape(self, camera: Camera, point: PointArray) -> None:
        """Delete the shape at `point`, as seen through `camera`."""
        if self._is_map_shown:
            self._run.set_map(self._editor.delete_shape(self._run.game_map, camera, point))

    def draw(self, surface: pygame.Surface, camera: Camera, mouse: PointArray) -> None:
        """Draw the editor's handles on `surface` through `camera`, highlighting the shape at `mouse`."""
        if self._is_map_shown:
            self._editor.draw(surface, camera, self._run.game_map, mouse)
