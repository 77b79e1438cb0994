"""Composition of all layers into one image. Only `LiveRenderer.show_frame` needs a display."""

from dataclasses import dataclass

import numpy as np
import pygame
from pygame import Surface

from arena.matches import Replay
from arena.rendering import effects, hud, sensors, sprites, tanks, terrain
from arena.rendering.scene import Camera, Scene
from arena.rendering.text import render_outlined_text
from arena.support.palette import TEXT
from arena.world.constants import TICKS_PER_SECOND
from classifier.jit import PixelArray

_MAX_TITLE_LENGTH = 70


@dataclass(frozen=True)
class RenderOptions:
    radar: bool = True
    whiskers: bool = False
    partition: bool = False  # the split lines of the BSP tree
    names: bool = True
    scoreboard: bool = True  # only in team matches
    idle_cones: bool = True  # the outlines of radar cones without a contact
    static_camera: bool = False  # cache the wall tops as a layer, which is faster only if the camera never moves


DEFAULT_RENDER_OPTIONS = RenderOptions()


def draw_scene(
    surface: Surface,
    camera: Camera,
    scene: Scene,
    options: RenderOptions = DEFAULT_RENDER_OPTIONS,
    selected_index: int | None = None,
) -> None:
    """Draw the layers of `scene` that `options` enables on `surface`, highlighting the player at `selected_index`."""
    game_map = scene.replay.game_map
    surface.blit(terrain.render_background(game_map, camera, options.partition))
    if not scene.is_low_detail:
        effects.draw_tracks(surface, camera, scene)
    effects.draw_decals(surface, camera, scene)
    if scene.replay.teams:
        hud.draw_calls(surface, camera, scene)
    if options.radar:
        sensors.draw_radar_cones(surface, camera, scene, selected_index, options.idle_cones)
    if options.static_camera:
        surface.blit(terrain.render_wall_top_layer(game_map, camera))
    else:
        terrain.draw_wall_tops(surface, camera, game_map)
    if options.whiskers:
        sensors.draw_whiskers(surface, camera, scene)
    if scene.replay.teams and options.scoreboard:  # below the tanks, so that it hides none
        hud.draw_scoreboard(surface, scene)
    pixels = camera.to_screen(scene.position)
    is_visible = camera.is_visible(pixels, sprites.SPRITE_SIZE * camera.sprite_zoom)
    centers = {index: pygame.Vector2(*pixels[index]) for index in scene.get_alive_indices() if is_visible[index]}
    tanks.draw_tanks(surface, camera, scene, centers, selected_index)
    effects.draw_smoke(surface, camera, scene)
    if options.radar:
        surface.set_clip(camera.get_map_rect(game_map))
        sensors.draw_sensor_indicators(surface, camera, scene, selected_index)
        surface.set_clip(None)
    effects.draw_energy_transfers(surface, camera, scene)
    effects.draw_shots(surface, camera, scene)
    effects.draw_explosions(surface, camera, scene)
    hud.draw_labels(surface, camera, scene, centers, options.names)


def get_frame_size(replay: Replay, width: int) -> tuple[int, int]:
    """Return (`width`, height) in pixels, with the aspect ratio of `replay`'s map clamped to between 4:1 and 1:1."""
    return width, round(width * min(max(replay.game_map.height / replay.game_map.width, 0.25), 1))


def draw_frame(surface: Surface, replay: Replay, time: float, options: RenderOptions = DEFAULT_RENDER_OPTIONS) -> None:
    """Draw the whole map of `replay` at `time` (in ticks), and its title, on `surface`."""
    draw_scene(surface, Camera.fit_map(replay.game_map, surface.size), Scene.from_replay(replay, time), options)
    title = render_outlined_text(replay.title[:_MAX_TITLE_LENGTH], max(9, surface.width // 44), TEXT)
    scoreboard_height = surface.height / 30 if replay.teams else 0
    surface.blit(title, (surface.width / 40, surface.width / 50 + scoreboard_height))


def render_frame(replay: Replay, time: float, width: int) -> Surface:
    """Return a new image, `width` pixels wide, of `replay` at `time` (in ticks)."""
    surface = Surface(get_frame_size(replay, width), depth=32)
    draw_frame(surface, replay, time)
    return surface


class LiveRenderer:
    """Renders the latest tick of a match in progress, `width` pixels wide, to an array or to a plain window."""

    def __init__(self, width: int) -> None:
        self._width = width
        self._clock = pygame.Clock()
        self._window: pygame.Window | None = None

    def render_array(self, replay: Replay) -> PixelArray:
        """Return the last tick of `replay` as RGB pixels of shape (height, width, 3)."""
        return np.ascontiguousarray(pygame.surfarray.array3d(self._render_last_tick(replay)).swapaxes(0, 1))

    def show_frame(self, replay: Replay) -> None:
        """Show the last tick of `replay` in the window, opening it if necessary, and throttle to real time."""
        image = self._render_last_tick(replay)
        pygame.display.init()
        self._window = self._window or pygame.Window("Think Tank", image.size)
        pygame.event.pump()
        self._window.get_surface().blit(image)
        self._window.flip()
        self._clock.tick(TICKS_PER_SECOND)

    def close(self) -> None:
        """Destroy the window, if it is open."""
        if self._window:
            self._window.destroy()
            self._window = None

    def _render_last_tick(self, replay: Replay) -> Surface:
        # Just before the last frame, which has the final positions but no decision or sensor readings.
        return render_frame(replay, max(len(replay.frames) - 1.001, 0), self._width)
