"""The static layers: the floor, the walls and the BSP split lines. Walls are oblique: a face shows below each top."""

import random
from functools import lru_cache
from itertools import islice

import numpy as np
import pygame
from pygame import Rect, Surface, Vector2

from arena.bsp.build import iter_split_lines
from arena.rendering.scene import Camera
from arena.rendering.sprites import draw_aa_polygon
from arena.support.palette import AMBER, BACKGROUND, BLUE, GROUND, SOLID, WALL, WHITE, Color, mix_colors
from arena.world.terrain import get_walls
from classifier.jit import BoolArray, FloatArray, IntArray, PointArray
from maps import Map

_WALL_WIDTH, _WALL_HEIGHT = 6.0, 7.0  # units
_WALL_TOP_OFFSET = 3.0  # units by which a top is drawn above its wall's segment
_WALL_FACE_COLOR = (78, 88, 114)
_END_CAP = np.exp(1j * np.radians([-90, -45, 0, 45, 90]))  # the vertices of a wall's rounded end
_MIN_OUTLINE_ZOOM = 0.3  # at this zoom or less, a wall is a plain line
_MAX_FOREGROUND_WALLS = 250  # wall tops that are redrawn on each frame; the rest are part of the background
_MAX_SPLIT_LINES = 600  # counted from the root of the BSP tree
_MAX_FLOOR_PIXELS = 2_000_000
_MAX_FLOOR_DENSITY = 2.0  # pixels per unit
_TILE_SIZE = 50  # units
_TILES_PER_SIDE = 12  # of the repeating floor pattern
_MOSS_COLOR = (58, 88, 62)
_SAND_COLOR = (96, 86, 72)
_SHADOW_COLOR = (146, 150, 172)  # multiplies the floor
_SHADOW_OFFSET = (11, 16)  # units
_SHADOW_DOWNSCALE = 3  # shadows are drawn at a lower resolution and enlarged, which blurs them


@lru_cache(maxsize=1)
def render_background(game_map: Map, camera: Camera, show_partition: bool) -> Surface:
    """Return the floor, solids and wall faces of `game_map` in `camera`'s view; if `show_partition`, the BSP too."""
    surface = _render_floor(game_map, camera)
    faces, tops, plain_segments = _get_visible_walls(game_map, camera)
    for vertices in faces.round().astype(int):
        pygame.draw.polygon(surface, _WALL_FACE_COLOR, vertices.tolist())
    if game_map.grid:
        _draw_solid_cells(surface, game_map, camera)
    for solid in game_map.solids:
        pygame.draw.polygon(surface, SOLID, (camera.to_screen(solid) - (0, _WALL_TOP_OFFSET * camera.zoom)).tolist())
    if show_partition:
        depths, lines = _get_split_lines(game_map)
        for depth in range(int(depths.max(initial=0)), -1, -1):
            color = mix_colors(mix_colors(AMBER, BLUE, min(depth / 4, 1)), GROUND, min(0.2 + depth * 0.05, 0.6))
            draw_segments(surface, camera, lines[depths == depth], color, camera.size[1] / 600 * (1 if depth else 2))
    for vertices in tops[_MAX_FOREGROUND_WALLS:]:
        draw_aa_polygon(surface, vertices.tolist(), WALL)
    draw_segments(surface, camera, plain_segments, WALL, 1)
    return surface


def draw_wall_tops(surface: Surface, camera: Camera, game_map: Map) -> None:
    """Draw the wall tops of `game_map` that the background omits, so that they cover tracks and scorch marks."""
    _, tops, _ = _get_visible_walls(game_map, camera)
    for vertices in tops[:_MAX_FOREGROUND_WALLS]:
        draw_aa_polygon(surface, vertices.tolist(), WALL)


@lru_cache(maxsize=1)
def render_wall_top_layer(game_map: Map, camera: Camera) -> Surface:
    """Return `draw_wall_tops` for `game_map` and `camera` as a run-length encoded layer, whose blit skips the gaps."""
    layer = Surface(camera.size, pygame.SRCALPHA)
    layer.fill((*WALL, 0))
    draw_wall_tops(layer, camera, game_map)
    layer.set_alpha(255, pygame.RLEACCEL)
    return layer


def draw_segments(surface: Surface, camera: Camera, segments: FloatArray, color: Color, width: float) -> None:
    """Draw `segments` (n, 4), in world units, as round-capped lines of `color`, about `width` pixels wide."""
    if not len(segments):
        return
    endpoints = camera.to_screen(segments.reshape(-1, 2, 2))
    endpoints = endpoints[_overlaps_view(camera, endpoints, width)].round()
    odd_width = int(width) | 1  # an odd width, centered on a pixel, has sharp edges
    for start, end in endpoints[(endpoints[:, 0] != endpoints[:, 1]).any(axis=1)].tolist():
        pygame.draw.aaline(surface, color, start, end, odd_width)
        if odd_width > 1:
            pygame.draw.aacircle(surface, color, start, odd_width // 2)
            pygame.draw.aacircle(surface, color, end, odd_width // 2)


def _overlaps_view(camera: Camera, endpoints: PointArray, margin: float) -> BoolArray:
    """Return whether the bounding box of each pair of `endpoints` (n, 2, 2) is within `margin` pixels of the view."""
    overlaps = (endpoints.max(axis=1) > -margin) & (endpoints.min(axis=1) < np.add(camera.size, margin))
    return np.asarray(overlaps.all(axis=1))


@lru_cache(maxsize=1)
def _get_visible_walls(game_map: Map, camera: Camera) -> tuple[PointArray, PointArray, FloatArray]:
    """Return the screen outlines (n, 10, 2) of the faces and of the tops, and the segments to draw as plain lines."""
    walls = game_map.segments
    if game_map.grid and camera.zoom * game_map.cell < 6:  # omit the grid's segments, which its cells already show
        shape_segment_count = sum(len(line) - 1 for line in game_map.walls) + sum(map(len, game_map.solids))
        walls = walls[len(walls) - shape_segment_count :]  # the grid's segments come first
    walls = walls[_overlaps_view(camera, camera.to_screen(walls.reshape(-1, 2, 2)), 2 * _WALL_WIDTH * camera.zoom)]
    outlined, plain = (walls, walls[:0]) if camera.zoom > _MIN_OUTLINE_ZOOM else (walls[:0], walls)
    # Points are complex, x + iy. A top is a capsule around its segment, and a face extends its lower half downward.
    endpoints = np.ascontiguousarray(outlined).view(complex)
    normals = np.exp(1j * np.angle(endpoints - endpoints[:, ::-1]))[..., None] * _END_CAP
    tops = endpoints[..., None] + normals * _WALL_WIDTH / 2 - 1j * _WALL_TOP_OFFSET
    faces = tops + 1j * _WALL_HEIGHT * (normals.imag > -0.01)
    outlines = camera.to_screen(np.array([faces, tops]).view(float).reshape(2, -1, 2 * len(_END_CAP), 2))
    return outlines[0], outlines[1], plain


@lru_cache(maxsize=1)
def _get_split_lines(game_map: Map) -> tuple[IntArray, FloatArray]:
    """Return the depths (n,) and segments (n, 4) of the split lines in the BSP tree of `game_map`."""
    walls = get_walls(game_map)
    lines = list(islice(iter_split_lines(walls.tree, walls.segments), _MAX_SPLIT_LINES))
    return np.array([depth for depth, _ in lines], int), np.array([segment for _, segment in lines]).reshape(-1, 4)


def _draw_solid_cells(surface: Surface, game_map: Map, camera: Camera) -> None:
    """Fill the solid grid cells of `game_map` in `camera`'s view, by scaling an image with one pixel for each cell."""
    size = game_map.cell
    left, top = np.maximum(camera.to_world((0, 0)) // size, 0).astype(int)
    right, bottom = (camera.to_world(camera.size) // size + 1).astype(int)
    image = pygame.surfarray.make_surface(game_map.solid_cells[top:bottom, left:right].T.astype(np.uint8))
    image.set_palette([GROUND, SOLID])
    image.set_colorkey(0)
    rect = camera.project_rect(left * size, top * size, (left + image.width) * size, (top + image.height) * size)
    surface.blit(pygame.transform.scale(image, rect.size), rect)


def _render_floor(game_map: Map, camera: Camera) -> Surface:
    """Return the floor in `camera`'s view, as a subsurface of a canvas that fits whole texels, which saves a copy."""
    texture = _render_floor_texture(game_map)
    density = np.divide(texture.size, (game_map.width, game_map.height))
    start, end = np.floor(camera.to_world((0, 0)) * density), np.ceil(camera.to_world(camera.size) * density)
    # `source` is the visible part of `texture`, and `target` its screen rectangle, which may exceed `view`.
    source = Rect(start.tolist(), (end - start).tolist()).clip(texture.get_rect())
    target = camera.project_rect(*(source.topleft / density), *(source.bottomright / density)) if source else Rect()
    view = Rect((0, 0), camera.size)
    bounds = view.union(target)
    canvas = Surface(bounds.size)
    if bounds != target:
        canvas.fill(BACKGROUND)
    if target:
        resize = pygame.transform.smoothscale if camera.zoom > 4 * density[0] else pygame.transform.scale
        resize(texture.subsurface(source), target.size, canvas.subsurface(target.move(-bounds.x, -bounds.y)))
    return canvas.subsurface(view.move(-bounds.x, -bounds.y))


@lru_cache(maxsize=2)
def _render_floor_texture(game_map: Map) -> Surface:
    """Return the whole floor of `game_map`: the repeating tile pattern, multiplied by the walls' shadows."""
    density = min(_MAX_FLOOR_DENSITY, (_MAX_FLOOR_PIXELS / (game_map.width * game_map.height)) ** 0.5)
    texture = Surface((max(1, round(game_map.width * density)), max(1, round(game_map.height * density))))
    side = max(round(_TILE_SIZE * _TILES_PER_SIDE * density), 128)
    pattern = pygame.transform.smoothscale(_render_tile_pattern(), (side, side))
    texture.fblits([(pattern, (x, y)) for x in range(0, texture.width, side) for y in range(0, texture.height, side)])
    shadows = Surface([length // _SHADOW_DOWNSCALE + 1 for length in texture.size])
    shadows.fill(WHITE)
    if density > 0.3:  # on a larger map they would be less than a pixel long
        endpoints = game_map.segments.reshape(-1, 2, 2)
        quads = np.concatenate([endpoints, endpoints[:, ::-1] + _SHADOW_OFFSET], axis=1) * density / _SHADOW_DOWNSCALE
        for vertices in quads.tolist():
            pygame.draw.polygon(shadows, _SHADOW_COLOR, vertices)
    texture.blit(pygame.transform.smoothscale(shadows, texture.size), special_flags=pygame.BLEND_RGB_MULT)
    return texture


@lru_cache(maxsize=1)
def _render_tile_pattern() -> Surface:
    """Return a seamless texture of stone tiles. It has flat colors and few specks, because noise enlarges a GIF."""
    rng = random.Random(1)
    size = round(_TILE_SIZE * _MAX_FLOOR_DENSITY)
    pattern = Surface((size * _TILES_PER_SIDE,) * 2)
    joint_color = mix_colors(GROUND, BACKGROUND, 0.3)
    pattern.fill(joint_color)
    for row, column in np.ndindex(_TILES_PER_SIDE, _TILES_PER_SIDE):
        color = mix_colors(GROUND, rng.choice([BACKGROUND, _SAND_COLOR, _MOSS_COLOR, GROUND]), rng.choice([0.07, 0.15]))
        left = column * size + row % 2 * size // 2
        for x in left, left - pattern.width:  # a tile that crosses the edge wraps around
            tile = Rect(x, row * size, size, size).inflate(-4, -4)
            pygame.draw.rect(pattern, mix_colors(color, WHITE, 0.035), tile, border_radius=7)
            pygame.draw.rect(pattern, color, (tile.x + 2, tile.y + 3, tile.w - 2, tile.h - 3), border_radius=7)
    for feature in ("crack", "moss", "moss", "sand", "sand") * 30:
        point = Vector2(rng.uniform(40, pattern.width - 40), rng.uniform(40, pattern.height - 40))
        if feature == "crack":
            step = Vector2(11, 0).rotate(rng.uniform(0, 360))
            crack = [point := point + step.rotate(rng.uniform(-55, 55)) for _ in range(6)]
            pygame.draw.lines(pattern, joint_color, False, crack, 2)
            continue
        if is_moss := feature == "moss":
            point.y = round(point.y / size) * size
        color = mix_colors(GROUND, _MOSS_COLOR if is_moss else _SAND_COLOR, 0.4)
        for _ in range(10 if is_moss else 3):
            speck = point + Vector2(rng.gauss(0, 11), rng.gauss(0, 4 if is_moss else 11))
            pygame.draw.circle(pattern, color, speck, rng.uniform(2, 4.5))
    return pattern
