"""Importing Tiled maps: converting the objects and tiles of a document to the fields of a `Map`."""

import math
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from classifier.jit import BoolArray, PointArray
from maps import grids
from maps.map import Vertices, clip_polygon
from maps.tiled.document import MAX_TILES, TileChunk, TiledDocument, read_tiled_document
from maps.tiled.formats import Vector
from maps.tiled.objects import MapObject
from maps.validation import MAX_SEGMENTS, MAX_SIDE_LENGTH, TOO_MANY_WALLS_MESSAGE, InputError, check_side_lengths

_SQUARE = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])
_ANGLES = np.arange(32) * math.tau / 32  # a 32-gon is within 0.5% of its circle's radius
_CIRCLE = (np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]) + 1) / 2
_DECIMALS = 3  # rounding removes the digits in which sines differ between processors


class _Outline(NamedTuple):
    points: PointArray
    is_closed: bool


def parse_tiled_map(path: Path, cell_size: int | None = None, selector: str | None = None) -> dict[str, Any]:
    """Return the `Map` fields of the Tiled file `path`. A tile is `cell_size` units wide; by default a pixel is a unit.

    `selector` names the layers that contain the walls, separated by commas. By default they are the marked layers.
    """
    document = read_tiled_document(path, selector)
    tile_width, tile_height = document.tile_size
    cell_size = cell_size or tile_width
    if not document.is_infinite:
        rows = document.row_count, cell_size * tile_height / tile_width
        check_side_lengths(path, {"width": (document.column_count, cell_size), "height": rows})
    outlines = [_make_object_outline(item, offset) for item, offset in document.objects if item.has_outline]
    is_aligned = all(chunk.offset == (0, 0) for chunk in document.chunks)
    is_grid = is_aligned and tile_width == tile_height and cell_size <= grids.MAX_CELL_SIZE
    for chunk in () if is_grid else document.chunks:
        outlines += _iter_tile_run_outlines(path, chunk, document.tile_size)
    corner, size = _compute_bounds(document, outlines, document.chunks if is_grid else [])
    scale = cell_size / tile_width
    width, height = (size * document.tile_size * scale).round(6).tolist()
    if document.is_infinite and (math.prod(size.tolist()) > MAX_TILES or max(width, height) > MAX_SIDE_LENGTH):
        raise InputError(
            f"{path}: its walls span {size[0]:,} by {size[1]:,} tiles, over the limit of {MAX_TILES:,} tiles or "
            f"{MAX_SIDE_LENGTH:,} units per side; remove the most distant ones"
        )
    origin = corner * document.tile_size
    outlines = [_Outline((points - origin) * scale, is_closed) for points, is_closed in outlines]
    fields = {"width": width, "height": height} | _clip_outlines(outlines, width, height)
    if is_grid and document.chunks:
        fields |= {"cell": cell_size, "grid": grids.format_grid_rows(_rasterize_tiles(document.chunks, corner, size))}
    return fields


def _compute_bounds(document: TiledDocument, outlines: list[_Outline], chunks: list[TileChunk]) -> PointArray:
    """Return the map's top left corner and size, in tiles. An infinite map is fitted to `outlines` and `chunks`."""
    point_sets = [outline.points / document.tile_size for outline in outlines]
    point_sets += [chunk.tiles + offset for chunk in chunks for offset in (0, 1) if len(chunk.tiles)]
    if not document.is_infinite or not point_sets:
        return np.array([(0, 0), (document.column_count, document.row_count)])
    points = np.vstack(point_sets).round(6)  # so that rounding error in a rotation cannot add a row or a column
    corner = np.floor(points.min(0)).astype(int)
    return np.array([corner, np.maximum(np.ceil(points.max(0)).astype(int) - corner, 1)])


def _rasterize_tiles(chunks: list[TileChunk], corner: PointArray, size: PointArray) -> BoolArray:
    """Return the (row, column) mask of the tiles of `chunks` in the rectangle at `corner` of `size`, both in tiles."""
    tiles = np.vstack([chunk.tiles for chunk in chunks]) - corner
    columns, rows = tiles[((tiles >= 0) & (tiles < size)).all(1)].T
    solid = np.zeros(size[::-1], bool)
    solid[rows, columns] = True
    return solid


def _make_object_outline(map_object: MapObject, layer_offset: Vector) -> _Outline:
    """Return the rotated and translated outline of `map_object`, in pixels."""
    if map_object.points:
        points = np.array(map_object.points)
    elif map_object.shape == "capsule":
        points = _make_capsule(np.array(map_object.size))
    else:
        points = np.array(map_object.size) * (_CIRCLE if map_object.shape == "ellipse" else _SQUARE) + map_object.origin
    cos, sin = math.cos(math.radians(map_object.rotation)), math.sin(math.radians(map_object.rotation))
    rotated = points[:, :1] * (cos, sin) + points[:, 1:] * (-sin, cos)
    return _Outline(rotated + map_object.position + layer_offset, len(points) > 2 and map_object.shape != "polyline")


def _make_capsule(size: PointArray) -> PointArray:
    """Return the vertices of a rectangle of `size` whose two shorter sides are semicircles."""
    if size[0] < size[1]:
        return _make_capsule(size[::-1])[:, ::-1]
    width, diameter = size
    if width == diameter:
        return np.asarray(_CIRCLE * diameter)
    half_count = len(_CIRCLE) // 2
    circle = np.roll(_CIRCLE, half_count // 2, axis=0) * diameter  # clockwise from the top
    right_end = circle[: half_count + 1] + np.array((width - diameter, 0))
    return np.vstack([right_end, circle[half_count:], circle[:1]])


def _iter_tile_run_outlines(path: Path, chunk: TileChunk, tile_size: tuple[int, int]) -> Iterator[_Outline]:
    """Yield a rectangle in pixels for each horizontal run of tiles in `chunk`. Errors name `path`."""
    # A run ends wherever the next tile is not one column to the right in the same row.
    (breaks,) = (np.diff(chunk.tiles, axis=0) != (1, 0)).any(1).nonzero()
    if len(breaks) * len(_SQUARE) > MAX_SEGMENTS:
        raise InputError(f"{path}: {TOO_MANY_WALLS_MESSAGE}")
    for run in np.split(chunk.tiles, breaks + 1) if len(chunk.tiles) else ():
        yield _Outline((run[0] + _SQUARE * (len(run), 1)) * tile_size + np.array(chunk.offset), True)


def _clip_outlines(outlines: list[_Outline], width: float, height: float) -> dict[str, list[Vertices]]:
    """Return the `Map` fields "walls" and "solids": the open and closed `outlines`, clipped to `width` by `height`."""

    def clip_to_map(vertices: Vertices) -> Vertices:
        """Return `vertices` clipped to the map's four sides, rounded, and clamped against rounding error."""
        for half_plane in (1, 0, 0), (0, 1, 0), (-1, 0, -width), (0, -1, -height):
            vertices = clip_polygon(vertices, half_plane)
        return [(min(abs(round(x, _DECIMALS)), width), min(abs(round(y, _DECIMALS)), height)) for x, y in vertices]

    walls: list[Vertices] = []
    solids: list[Vertices] = []
    for points, is_closed in outlines:
        vertices = [(x, y) for x, y in points.round(_DECIMALS).tolist()]
        if points.min() >= 0 and (points <= (width, height)).all():
            (solids if is_closed else walls).append(clip_to_map(vertices))
        elif not is_closed:
            clipped_edges = (set(clip_to_map(list(edge))) for edge in pairwise(vertices))
            walls += [[min(edge), max(edge)] for edge in clipped_edges if len(edge) > 1]
        elif len(set(clipped := clip_to_map(vertices))) > 2:
            solids.append(clipped)
    return {"walls": walls, "solids": solids}
