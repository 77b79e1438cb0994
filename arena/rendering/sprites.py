"""Drawing primitives: a supersampled canvas for sprites, and glows, soft circles and scorch marks."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pygame
from pygame import Surface
from pygame.typing import Point

from arena.support.palette import BACKGROUND, BLACK, Color, mix_colors
from classifier.jit import FloatArray

SPRITE_SIZE = 48  # width and height, in world units
SCORCH_SHAPE_COUNT = 3
_CANVAS_SCALE = 5  # pixels per unit before downsampling
_INTENSITY_LEVELS = 12  # glow intensity and opacity are quantized, which bounds the caches
_SCORCH_COLOR = (12, 10, 10)
_UNIT_GRID = np.add.outer(np.linspace(-1, 1, 128), np.linspace(-1j, 1j, 128))  # x + iy of each pixel of a texture


class SpriteCanvas:
    """A supersampled surface whose coordinates are world units from its center."""

    def __init__(self) -> None:
        self.surface = Surface((SPRITE_SIZE * _CANVAS_SCALE,) * 2, pygame.SRCALPHA)
        self.surface.fill((*BACKGROUND, 0))

    def _to_pixel(self, x: float, y: float) -> tuple[float, float]:
        return (x + SPRITE_SIZE / 2) * _CANVAS_SCALE, (y + SPRITE_SIZE / 2) * _CANVAS_SCALE

    def draw_rect(self, color: Color, x: float, y: float, width: float, height: float, radius: float = 0) -> None:
        """Fill a rectangle whose top left is (`x`, `y`) and whose corners are rounded by `radius`."""
        rect = (*self._to_pixel(x, y), width * _CANVAS_SCALE, height * _CANVAS_SCALE)
        pygame.draw.rect(self.surface, color, rect, border_radius=round(radius * _CANVAS_SCALE))

    def draw_mirrored(self, color: Color, *half_outline: tuple[float, float]) -> None:
        """Fill the polygon formed by `half_outline` and its reflection in the x axis."""
        vertices = [*half_outline, *((x, -y) for x, y in reversed(half_outline))]
        pygame.draw.polygon(self.surface, color, [self._to_pixel(*vertex) for vertex in vertices])

    def draw_circle(self, color: Color, x: float, y: float, radius: float) -> None:
        """Fill a circle of `radius` at (`x`, `y`)."""
        pygame.draw.circle(self.surface, color, self._to_pixel(x, y), radius * _CANVAS_SCALE)

    def draw_ngon(self, color: Color, x: float, y: float, radius: float, side_count: int) -> None:
        """Fill a regular polygon at (`x`, `y`) that points along +x, with about the area of a circle of `radius`."""
        offset = pygame.Vector2(radius / math.sqrt(math.cos(math.pi / side_count)) * _CANVAS_SCALE, 0)
        vertices = [offset.rotate(360 * index / side_count) + self._to_pixel(x, y) for index in range(side_count)]
        pygame.draw.polygon(self.surface, color, vertices)

    def to_sprite(self, size: int) -> Surface:
        """Return the canvas downsampled to `size` × `size` pixels, which antialiases it."""
        return pygame.transform.smoothscale(self.surface, (size, size))


def trim_sprite(sprite: Surface) -> Surface:
    """Return `sprite` without its transparent margins, which slow down rotation. The center is preserved."""
    bounds = sprite.get_bounding_rect()
    x, y = min(bounds.left, sprite.width - bounds.right), min(bounds.top, sprite.height - bounds.bottom)
    return sprite.subsurface(sprite.get_rect().inflate(-2 * max(x - 2, 0), -2 * max(y - 2, 0)))


@lru_cache(maxsize=16)
def render_warning_icon(color: Color, size: int) -> Surface:
    """Return a warning triangle in `color`, at the scale of a sprite of `size` pixels."""
    canvas = SpriteCanvas()
    canvas.draw_mirrored(BACKGROUND, (-6.4, -8.2), (8, 0))
    canvas.draw_mirrored(color, (-5.4, -6.5), (6, 0))
    canvas.draw_rect(BACKGROUND, -1.8, -0.8, 4.4, 1.6, 0.6)
    canvas.draw_circle(BACKGROUND, -3.5, 0, 0.95)
    return trim_sprite(pygame.transform.rotate(canvas.to_sprite(size), 90))


def draw_aa_polygon(surface: Surface, vertices: Sequence[Point], color: Color) -> None:
    """Fill a polygon with antialiased edges at subpixel `vertices`, so that it moves smoothly with the camera."""
    pygame.draw.polygon(surface, color, [(vertex[0] + 0.5, vertex[1] + 0.5) for vertex in vertices])
    pygame.draw.aalines(surface, color, True, vertices)


def draw_glow(surface: Surface, center: Point, radius: float, color: Color, intensity: float) -> None:
    """Additively blend a radial light of `radius` pixels at `center`. `intensity` is clamped to [0, 1]."""
    if (level := min(round(intensity * _INTENSITY_LEVELS), _INTENSITY_LEVELS)) > 0:
        glow = pygame.transform.scale(_render_glow_texture(color, level), (max(2, round(2 * radius)),) * 2)
        surface.blit(glow, glow.get_rect(center=center), special_flags=pygame.BLEND_RGB_ADD)


@lru_cache(maxsize=256)
def _render_glow_texture(color: Color, level: int) -> Surface:
    """Return a radial glow in `color` on black, at a brightness of `level` out of `_INTENSITY_LEVELS`."""
    texture = Surface(_UNIT_GRID.shape)
    texture.fill(mix_colors(BLACK, color, level / _INTENSITY_LEVELS))
    texture.blit(_render_glow_falloff(), special_flags=pygame.BLEND_RGB_MULT)
    return texture


@lru_cache(maxsize=1)
def _render_glow_falloff() -> Surface:
    """Return a grayscale texture that fades quadratically from white at the center to black at the edge."""
    intensity = np.clip(1 - abs(_UNIT_GRID), 0, 1) ** 2
    return pygame.surfarray.make_surface(np.dstack([intensity * 255] * 3).astype(np.uint8))


def draw_soft_circle(surface: Surface, center: Point, radius: float, color: Color, opacity: float) -> None:
    """Blend a circle of `radius` pixels that fades from `opacity` (0 to 1) at `center` to 0 at its edge."""
    if level := round(opacity * _INTENSITY_LEVELS):
        pixel_radius = max(1, round(radius))
        circle = _render_soft_circle(color, pixel_radius)
        circle.set_alpha(level * 255 // _INTENSITY_LEVELS)
        surface.blit(circle, (center[0] - pixel_radius, center[1] - pixel_radius))


@lru_cache(maxsize=128)
def _render_soft_circle(color: Color, radius: int) -> Surface:
    return pygame.transform.scale(_render_soft_circle_texture(color), (2 * radius, 2 * radius))


@lru_cache(maxsize=8)
def _render_soft_circle_texture(color: Color) -> Surface:
    """Return a disc in `color` that fades from opaque at the center to transparent at the edge."""
    return _render_alpha_mask(color, np.clip(1 - abs(_UNIT_GRID) ** 2, 0, 1) ** 1.5)


@lru_cache(maxsize=32)
def render_scorch(shape_index: int, size: int) -> Surface:
    """Return the scorch mark with `shape_index` (below `SCORCH_SHAPE_COUNT`), `size` pixels wide."""
    return pygame.transform.scale(_render_scorch_texture(shape_index), (size, size))


@lru_cache(maxsize=SCORCH_SHAPE_COUNT)
def _render_scorch_texture(shape_index: int) -> Surface:
    """Return a dark, star-shaped mark that fades outward. `shape_index` seeds the lengths of its rays."""
    ray_lengths = np.random.default_rng(shape_index).uniform(0.62, 1, 26)
    ray_angles = np.linspace(0, math.tau, len(ray_lengths), endpoint=False)
    radii = np.interp(np.angle(_UNIT_GRID), ray_angles, ray_lengths, period=math.tau)
    return _render_alpha_mask(_SCORCH_COLOR, 0.42 * np.clip(1.7 * (1 - abs(_UNIT_GRID) / radii), 0, 1))


def _render_alpha_mask(color: Color, opacities: FloatArray) -> Surface:
    mask = Surface(opacities.shape, pygame.SRCALPHA)
    mask.fill(color)
    pygame.surfarray.pixels_alpha(mask)[:] = opacities * 255
    return mask
