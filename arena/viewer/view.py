"""What the user is looking at (camera, selection, overlays and tab), and the viewport that draws the arena."""

import math
from dataclasses import replace

import pygame
from pygame import FRect

from arena.experiments.changes import RunChange
from arena.rendering.renderer import RenderOptions, draw_scene
from arena.rendering.scene import Camera, Scene
from arena.settings import Settings
from arena.viewer.playback import Playback
from arena.viewer.wall_editor import WallEditController
from arena.viewer.widgets import NO_MOUSE, Canvas, Point
from arena.world.constants import TANK_RADIUS
from classifier.jit import PointArray
from maps import InputError

TABS = ("Battle", "Tank", "Breed", "Variants", "Settings", "Keys")  # always present
TANK_PAGES = ("Its brain", "How it fights")
_FOLLOW_ZOOM = 1.8  # relative to the zoom at which a built-in map fills the viewport
_DRAG_THRESHOLD = 5  # pixels that the mouse may move during a click


class ViewState:
    """The presentation state of one session. Nothing here affects the simulation."""

    def __init__(self, playback: Playback) -> None:
        self._playback = playback
        self.render_options = RenderOptions(scoreboard=False)  # the window draws the score in a separate bar
        self.camera: Camera | None = None  # None fits the whole map
        self.selected_index: int | None = None  # a player index
        self.is_following = False
        self.tank_page = TANK_PAGES[0]
        self.shows_dead_genes = False
        self.selected_change: RunChange | None = None  # the change whose effect is displayed
        self.tabs: tuple[str, ...] = TABS
        self.active_tab = TABS[0]
        self.scroll_offset = 0.0  # of the active tab, in layout units
        self._overview_tab = TABS[0]  # opens when the tank is deselected

    def update_tabs(self, settings: Settings | None, has_costs: bool) -> None:
        """Offer the League tab if `settings` select a league, and the Energy tab if the world `has_costs`.

        A new league of single tanks opens its tab, unless Settings is open. A league of teams stays on Battle.
        """
        has_niches = settings is not None and settings.has_niches
        opens_league = settings is not None and has_niches and settings.team_size == 1 and "League" not in self.tabs
        # An open Energy tab stays, to show the effect of removing the costs.
        optional_tabs = {"League": has_niches, "Energy": has_costs or self.active_tab == "Energy"}
        self.tabs = (TABS[0], *(tab for tab, is_offered in optional_tabs.items() if is_offered), *TABS[1:])
        if self._overview_tab not in self.tabs:  # the tab that opens when a tank is deselected
            self._overview_tab = TABS[0]
        if opens_league and self.active_tab != "Settings":
            self.open_tab("League")
        elif self.active_tab not in self.tabs:
            self.open_tab(TABS[0])

    def open_tab(self, tab: str) -> None:
        """Activate `tab`, scrolled to its top."""
        self.active_tab = tab
        self.scroll_offset = 0
        if tab in ("Battle", "League"):
            self._overview_tab = tab

    def update_scroll(self, canvas: Canvas, viewport: FRect, content_height: float) -> None:
        """Limit `scroll_offset` so that content of `content_height` still fills `viewport`, and draw the scroll bar."""
        self.scroll_offset = min(self.scroll_offset, max(content_height - viewport.height, 0))
        canvas.draw_scroll_bar(viewport, self.scroll_offset, content_height)

    def layout_scrolled_rows(self, canvas: Canvas, rect: FRect, row_count: int, row_height: int) -> dict[int, FRect]:
        """Scroll a list of `row_count` rows in `rect` by whole rows. Return the rectangle of each visible row index."""
        visible_count = min(int(rect.height // row_height), row_count)
        self.update_scroll(canvas, rect.move_to(height=visible_count * row_height), row_count * row_height)
        first_index = int(self.scroll_offset // row_height)
        first_row = rect.move_to(height=row_height)
        return {first_index + row: first_row.move(0, row * row_height) for row in range(visible_count)}

    def add_tank_region(self, canvas: Canvas, rect: FRect, player_index: int) -> bool:
        """Make a click in `rect` select `player_index`. Return whether `rect` is hovered."""
        return canvas.add_hit_region(rect, lambda _: self.select_tank(player_index))

    def select_tank(self, player_index: int | None) -> None:
        """Select `player_index` and open a tab that displays it. None deselects, and leaves the Tank tab."""
        self.selected_index = player_index
        if player_index is None:
            self.is_following = False
            if self.active_tab == "Tank":
                self.open_tab(self._overview_tab)
        elif self.active_tab not in ("Energy", "Breed"):
            self.open_tab("Tank")

    def select_next_tank(self) -> None:
        """Select the living tank with the next player index, wrapping around."""
        alive = self._playback.scene.get_alive_indices() if self._playback.scene else []
        following = [index for index in alive if self.selected_index is not None and index > self.selected_index]
        self.select_tank(next(iter(following + alive), None))

    def toggle_follow(self) -> None:
        """Start or stop the camera following the selected tank. With no selection, select a tank first."""
        if self.selected_index is None:
            self.select_next_tank()
        self.is_following = not self.is_following and self.selected_index is not None

    def select_change(self, change: RunChange | None) -> None:
        """Display the effect of `change`, or close that overlay if it is None."""
        self.selected_change = change

    def set_tank_page(self, page: str) -> None:
        """Open `page`, one of `TANK_PAGES`, scrolled to its top."""
        self.tank_page = page
        self.scroll_offset = 0

    def toggle_dead_genes(self) -> None:
        """Expand or collapse the Tank tab's genes that have no effect."""
        self.shows_dead_genes = not self.shows_dead_genes

    def reset_camera(self) -> None:
        """Fit the whole map, and stop following."""
        self.camera = None
        self.is_following = False

    def toggle_overlay(self, name: str) -> None:
        """Invert the boolean field `name` of `render_options`."""
        self.render_options = replace(self.render_options, **{name: not getattr(self.render_options, name)})

    def require_selection(self, purpose: str) -> tuple[Scene, int]:
        """Return the current scene and the selected player index, or raise an `InputError` that names `purpose`."""
        scene = self._playback.scene
        if scene is None or self.selected_index is None:
            raise InputError(f"Click a tank first, to say {purpose}.")
        return scene, self.selected_index


class ArenaViewport:
    """The arena's region of the window. `rect` (in pixels) and `camera` are those of the most recent frame."""

    def __init__(self, playback: Playback, view: ViewState, wall_editor: WallEditController) -> None:
        self._playback = playback
        self._view = view
        self._wall_editor = wall_editor
        self.rect = pygame.Rect()
        self.camera: Camera | None = None
        self._drag_anchor: Point | None = None  # the pixel of the press, and then of the latest pan
        self._is_panning = False

    def draw(self, surface: pygame.Surface, rect: pygame.Rect, scene: Scene, mouse: Point) -> None:
        """Draw `scene` in `rect` of `surface`. `mouse`, in pixels, aims a human's turret and the wall editor."""
        view = self._view
        game_map = scene.replay.game_map
        map_camera = Camera.fit_map(game_map, rect.size)
        if view.is_following and view.selected_index is not None:
            zoomed = view.camera or replace(map_camera, zoom=max(map_camera.zoom, _FOLLOW_ZOOM * rect.height / 600))
            x, y = scene.position[view.selected_index].tolist()
            view.camera = zoomed.look_at(x, y, game_map)
        self.rect = rect
        if camera_track := self._playback.camera_track:
            self.camera = camera_track.get_camera(scene.time, rect.size)
        else:
            self.camera = replace(view.camera, size=rect.size) if view.camera else map_camera
        target = surface.subsurface(rect)
        draw_scene(target, self.camera, scene, view.render_options, view.selected_index)
        if self._playback.player_match and mouse != NO_MOUSE:
            self._playback.player_match.aim_point = self.to_world(mouse)
        if self._wall_editor.is_open:
            self._wall_editor.draw(target, self.camera, self.to_world(mouse))

    def to_world(self, pixel: Point) -> PointArray:
        """Convert `pixel`, in window coordinates, to a world position of shape (2,)."""
        assert self.camera
        return self.camera.to_world((pixel[0] - self.rect.x, pixel[1] - self.rect.y))

    def handle_press(self, pixel: Point, button: int) -> None:
        """Pass a press of `button` at `pixel` to the open wall editor, or else begin a click or a pan."""
        if self.camera is None or not self.rect.collidepoint(pixel):
            return
        if self._wall_editor.is_open and button == pygame.BUTTON_LEFT:
            self._wall_editor.begin_drag(self.camera, self.to_world(pixel))
        elif self._wall_editor.is_open and button == pygame.BUTTON_RIGHT:
            self._wall_editor.delete_shape(self.camera, self.to_world(pixel))
        else:
            self._drag_anchor = pixel
            self._is_panning = False

    def handle_drag(self, pixel: Point) -> None:
        """Continue the wall editor's drag or the camera's pan, now that the mouse is at `pixel`."""
        replay = self._playback.replay
        if self.camera is None or replay is None:
            return
        if self._wall_editor.is_open:
            self._wall_editor.update_drag(self.to_world(pixel))
        if self._drag_anchor and (self._is_panning or math.dist(pixel, self._drag_anchor) > _DRAG_THRESHOLD):
            x, y = self.to_world(self._drag_anchor) - self.to_world(pixel) + (self.camera.x, self.camera.y)
            self.camera = self._view.camera = self.camera.look_at(x, y, replay.game_map)
            self._playback.disable_auto_camera()
            self._view.is_following = False
            self._drag_anchor = pixel
            self._is_panning = True

    def handle_release(self, pixel: Point) -> None:
        """End the current drag or, after a click, select the tank near `pixel` (or none)."""
        scene = self._playback.scene
        is_click = self._drag_anchor and not self._is_panning
        self._drag_anchor = None
        if self._wall_editor.is_open:
            self._wall_editor.end_drag()
        elif is_click and scene and self.camera:
            self._playback.disable_auto_camera()  # not on the press, which would move the camera during the click
            max_distance = 2 * TANK_RADIUS * self.camera.sprite_zoom / self.camera.zoom
            self._view.select_tank(scene.find_nearest_tank(self.to_world(pixel), max_distance))

    def handle_wheel(self, pixel: Point, notch_count: float) -> None:
        """Zoom in around `pixel` by `notch_count` steps, or out if that is negative."""
        if self.camera and (replay := self._playback.replay):
            anchor = pixel[0] - self.rect.x, pixel[1] - self.rect.y
            self.camera = self.camera.zoom_at(1.25**notch_count, anchor, replay.game_map)
            fits_map = self.camera == Camera.fit_map(replay.game_map, self.camera.size)
            self._view.camera = None if fits_map else self.camera
