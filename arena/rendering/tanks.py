"""The sprites of a tank's hull, turret and wreck, which face +x, and the drawing of living tanks."""

import colorsys
import math
from functools import lru_cache

import pygame
from pygame import Surface, Vector2

from arena.rendering.appearance import RadarDish, TankAppearance
from arena.rendering.scene import Camera, Scene
from arena.rendering.sprites import SPRITE_SIZE, SpriteCanvas, draw_soft_circle, trim_sprite
from arena.support.palette import AMBER, BACKGROUND, BLACK, BLUE, GREEN, RED, WHITE, Color, mix_colors
from arena.world.constants import TANK_RADIUS

_TREAD_FRAME_COUNT = 3
_DRAW_SCALE = 1.25  # tanks are drawn larger than their collision radius
_SPRITE_SIZES = (30, 54, 120, 240)  # pixels; `rotozoom` stays smooth down to about half size
_RECOIL_TICKS = 9
_RECOIL_DISTANCE = 4.5  # units
_SKIN_HUE_WEIGHT = 0.25  # in the pattern's color; more would mask the hull color
_TREAD_COLOR = (36, 41, 52)
_WRECK_COLOR = (112, 102, 96)
_SILVER = (226, 232, 240)
_CIRCLE_SIDE_COUNT = 20
_SENSOR_MARKERS = {  # color, side count and positions on the hull; the gunsight is drawn on the turret instead
    "alarm": (RED, _CIRCLE_SIDE_COUNT, ((-11, -11),)),
    "tracker": (GREEN, 3, ((14.5, -5.5), (14.5, 5.5))),
    "microphone": (_SILVER, _CIRCLE_SIDE_COUNT, ((0, -13), (0, 13))),
    "shell_warner": (AMBER, 3, ((10.5, -11.5), (10.5, 11.5))),
    "beacon": (BLUE, 4, ((-11, 11),)),
    "safety": ((170, 120, 255), 6, ((5.4, 11.5),)),
    "radio": ((255, 150, 220), 5, ((-5.6, -11.5),)),
}


def _compute_pattern_color(tank: TankAppearance) -> Color:
    """Return a color much darker or lighter than the hull of `tank`, so that color-blind users see the pattern."""
    red, green, blue = (round(255 * channel) for channel in colorsys.hsv_to_rgb(tank.skin.hue, 0.8, 1))
    tint = mix_colors(tank.hull_color, (red, green, blue), 0 if tank.is_monochrome else _SKIN_HUE_WEIGHT)
    if tank.skin.lightness < 0.5:
        return mix_colors(tint, BACKGROUND, 0.85 - 0.5 * tank.skin.lightness)
    return mix_colors(tint, WHITE, 0.25 + 0.55 * tank.skin.lightness)


@lru_cache(maxsize=32)
def _render_deck(tank: TankAppearance) -> Surface:
    """Return the hull of `tank` without its treads, at the supersampled resolution."""
    # `plate` is a white mask of the hull, which clips `pattern`, the skin's bands and stripe. `canvas` is the result.
    canvas, plate, pattern = (SpriteCanvas() for _ in range(3))
    nose_x, nose_y = 11.5 - 5 * tank.skin.nose_taper, 7 - 4.5 * tank.skin.nose_taper
    canvas.draw_mirrored(BACKGROUND, (-13.2, -8), (-11.4, -9.9), (nose_x + 0.4, -9.9), (14.4, -nose_y - 0.4))
    plate.draw_mirrored(WHITE, (-12.4, -7.7), (-11, -9.1), (nose_x, -9.1), (13.6, -nose_y))
    pattern.surface.fill(mix_colors(tank.hull_color, BACKGROUND, 0.18))
    color = _compute_pattern_color(tank)
    slant = 12 * (tank.skin.band_slant - 0.5)
    band_width = 1.8 + 2.4 * tank.skin.band_width
    for band_index in range(-3, 4):
        x = 9 + band_index * (6 + 4 * tank.skin.band_spacing)
        pattern.draw_mirrored(color, (x, 0), (x - slant, -10), (x - slant + band_width, -10), (x + band_width, 0))
    if (stripe_width := 10 * (tank.skin.stripe_width - 0.5)) > 0:
        pattern.draw_rect(color, -14, -stripe_width / 2, 28, stripe_width)
    plate.surface.blit(pattern.surface, special_flags=pygame.BLEND_RGB_MULT)
    canvas.surface.blit(plate.surface)
    chassis_dish, _ = tank.dishes
    _draw_dish(canvas, chassis_dish, -14.5)
    for color, side_count, positions in filter(None, map(_SENSOR_MARKERS.get, tank.sensors)):
        for x, y in positions:
            canvas.draw_ngon(BACKGROUND, x, y, 2.6, side_count)
            canvas.draw_ngon(color, x, y, 1.8, side_count)
    return canvas.surface


def _draw_dish(canvas: SpriteCanvas, dish: RadarDish, base_x: float) -> None:
    """Draw `dish` at `base_x`, facing +x. Its size shows the radar's range, and its curvature the field of view."""
    if not dish.range_fraction:
        return
    half_width = 1.5 + 7 * math.sqrt(dish.range_fraction)
    depth = 0.5 + 4 * dish.field_degrees / 180
    for color, border in (BACKGROUND, 0.7), (_SILVER, 0):
        curve = [(base_x + depth * (step / 4) ** 2, -(half_width + border) * step / 4) for step in range(5)]
        rear_edge = [(x - 1.4 - border, y) for x, y in curve]
        canvas.draw_mirrored(color, *rear_edge, *((x + border, y) for x, y in reversed(curve)))


@lru_cache(maxsize=512)
def render_hull(tank: TankAppearance, tread_frame: int, size: int) -> Surface:
    """Return the hull of `tank` at animation frame `tread_frame`, trimmed from a sprite of `size` pixels."""
    canvas = SpriteCanvas()
    for top in -13.4, 7.4:
        canvas.draw_rect(BACKGROUND, -13.6, top - 0.6, 27.2, 7.2, 2.6)
        canvas.draw_rect(mix_colors(_TREAD_COLOR, tank.hull_color, 0.3), -13, top, 26, 6, 2)
        for link_index in range(6):
            x = -12.6 + (link_index + tread_frame / _TREAD_FRAME_COUNT) * 4
            canvas.draw_rect(tank.hull_color, x, top + 0.3, 2.4, 5.4, 0.5)
    canvas.surface.blit(_render_deck(tank))
    return trim_sprite(canvas.to_sprite(size))


@lru_cache(maxsize=256)
def render_turret(tank: TankAppearance, size: int) -> Surface:
    """Return the turret and gun of `tank`, trimmed from a sprite of `size` pixels."""
    canvas = SpriteCanvas()
    front_y = 2.2 + 2.6 * tank.skin.turret_width
    canvas.draw_rect(BACKGROUND, 0, -2.2, 19, 4.4, 0.8)
    canvas.draw_rect(BACKGROUND, 15.5, -2.9, 5.2, 5.8, 1.2)
    canvas.draw_rect(mix_colors(tank.accent_color, WHITE, 0.1), 0, -1.4, 18, 2.8)
    canvas.draw_rect(mix_colors(tank.accent_color, WHITE, 0.3), 16.2, -2.2, 3.8, 4.4, 0.8)
    canvas.draw_mirrored(BACKGROUND, (-7, -3.8), (-4.2, -6.8), (2, -6.8), (7.2, -front_y - 0.6))
    canvas.draw_mirrored(tank.hull_color, (-6, -3.4), (-3.8, -5.8), (1.7, -5.8), (6.2, -front_y))
    canvas.draw_circle(_compute_pattern_color(tank), 1.5, 0, 2.4)
    _, turret_dish = tank.dishes
    _draw_dish(canvas, turret_dish, -5)
    if "gunsight" in tank.sensors:
        canvas.draw_rect(BACKGROUND, 3, -6, 9.4, 3.6, 1)
        canvas.draw_rect(_SILVER, 3.7, -5.3, 6, 2.2, 0.6)
        canvas.draw_circle(RED, 10.6, -4.2, 1.2)
    return trim_sprite(canvas.to_sprite(size))


@lru_cache(maxsize=128)
def render_wreck(tank: TankAppearance, size: int) -> Surface:
    """Return `tank` darkened and with a displaced turret, trimmed from a sprite of `size` pixels."""
    image = _stack_centered(size, render_hull(tank, 0, size))
    pygame.draw.aacircle(image, BACKGROUND, image.get_rect().center, size / 9)
    turret = pygame.transform.rotozoom(render_turret(tank, size), 130, 0.9)
    image.blit(turret, turret.get_rect(center=(0.62 * size, 0.66 * size)))
    image = pygame.transform.grayscale(image)
    image.fill(mix_colors(_WRECK_COLOR, tank.hull_color, 0.16), special_flags=pygame.BLEND_RGB_MULT)
    image.fill((14, 13, 12), special_flags=pygame.BLEND_RGB_ADD)
    return trim_sprite(image)


@lru_cache(maxsize=128)
def render_tank_icon(tank: TankAppearance | Color, size: int) -> Surface:
    """Return a `size` × `size` image of `tank`. A color stands for the default appearance in that color."""
    appearance = tank if isinstance(tank, TankAppearance) else TankAppearance(tank, tank)
    return _stack_centered(size, render_hull(appearance, 0, size), render_turret(appearance, size))


def _stack_centered(size: int, *layers: Surface) -> Surface:
    image = Surface((size, size), pygame.SRCALPHA)
    image.fblits([(layer, layer.get_rect(center=image.get_rect().center)) for layer in layers])
    return image


def get_sprite_size(camera: Camera) -> tuple[int, float]:
    """Return the sprite size in pixels for `camera`, and the scale to blit it at. Few sizes keep the caches small."""
    screen_size = SPRITE_SIZE * _DRAW_SCALE * camera.sprite_zoom
    size = next((size for size in _SPRITE_SIZES if screen_size < 1.1 * size), _SPRITE_SIZES[-1])
    return size, screen_size / size


def blit_rotated(surface: Surface, sprite: Surface, center: Vector2, angle: float, scale: float) -> None:
    """Draw `sprite` on `surface` at `center`, rotated clockwise by `angle` radians and multiplied by `scale`."""
    rotated = pygame.transform.rotozoom(sprite, -math.degrees(angle), scale)
    surface.blit(rotated, rotated.get_rect(center=center))


def compute_recoil_offsets(scene: Scene) -> dict[int, float]:
    """Return the gun's backward displacement in units, by player index, for the tanks of `scene` that just fired."""
    shots = scene.replay.frames.shots
    ages = (scene.time - shots["tick"]) / _RECOIL_TICKS
    is_recent = (ages >= 0) & (ages < 1)
    offsets = _RECOIL_DISTANCE * (1 - ages[is_recent]) ** 2
    return dict(zip(shots["owner"][is_recent].tolist(), offsets.tolist(), strict=True))


def draw_tanks(
    surface: Surface, camera: Camera, scene: Scene, centers: dict[int, Vector2], selected_index: int | None
) -> None:
    """Draw a tank and its shadow at each of `centers` (by player, in pixels), and a ring around `selected_index`."""
    zoom = camera.sprite_zoom
    size, scale = get_sprite_size(camera)
    recoil_offsets = compute_recoil_offsets(scene)
    for center in centers.values():
        draw_soft_circle(surface, (center.x + 4 * zoom, center.y + 5 * zoom), 27 * zoom, BLACK, 0.8)
    for index, center in centers.items():
        if index == selected_index:
            pygame.draw.aacircle(surface, WHITE, center, (TANK_RADIUS + 12) * zoom, max(1, round(1.5 * zoom)))
        tank = scene.get_appearance(index)
        # Deriving the frame from the pose animates the treads only while the tank moves or turns.
        tread_frame = int(scene.position[index].sum() / 2 + scene.heading[index] * 6) % _TREAD_FRAME_COUNT
        recoil = Vector2(-recoil_offsets.get(index, 0) * zoom, 0).rotate_rad(scene.aim[index])
        blit_rotated(surface, render_hull(tank, tread_frame, size), center + recoil / 3, scene.heading[index], scale)
        blit_rotated(surface, render_turret(tank, size), center + recoil, scene.aim[index], scale)
