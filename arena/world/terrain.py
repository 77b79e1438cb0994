"""The data derived from a map for simulation: its BSP tree, distance field and spawn points."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from arena.bsp import Walls
from arena.bsp.build import BspTree
from arena.bsp.grids import (
    DISTANCE_STEPS_PER_UNIT,
    DistanceField,
    EntryNodeGrid,
    build_distance_field,
    build_entry_node_grid,
    iter_connected_regions,
)
from arena.bsp.queries import find_blocked_rays
from arena.world.constants import TANK_RADIUS, WHISKER_LENGTH
from classifier.jit import BoolArray, PointArray, inline
from maps import InputError, Map

_MAP_CACHE_SIZE = 32
_MAX_SPAWN_POINTS = 2**15
_PACKED_SPACING = 32  # units between packed spawn points


class Terrain(NamedTuple):
    tree: BspTree
    entry_grid: EntryNodeGrid
    distance_field: DistanceField
    spawn_points: PointArray  # spread over the largest open region
    packed_spawn_points: PointArray  # a lattice in that region, on which tanks do not overlap
    open_area: float  # of that region
    diagonal: float


@inline
def is_occluded(terrain: Terrain, x: float, y: float, dx: float, dy: float) -> bool:
    """Return whether a wall of `terrain` crosses the segment from (`x`, `y`) to (`x` + `dx`, `y` + `dy`)."""
    return find_blocked_rays(terrain.tree, terrain.entry_grid.global_entry_node, x, y, ((dx, dy),)) != 0


def get_terrain(game_map: Map, tank_count: int) -> Terrain:
    """Return the cached terrain of `game_map`, or raise `InputError` if `tank_count` tanks do not fit."""
    terrain = _build_terrain(game_map)
    if len(terrain.packed_spawn_points) < tank_count:
        raise InputError(
            f"map {game_map.name}: its largest open region has room "
            f"for {len(terrain.packed_spawn_points)} tanks, not {tank_count}; "
            f"enlarge it, widen its gaps to 40 units, or use fewer tanks"
        )
    return terrain


@lru_cache(maxsize=_MAP_CACHE_SIZE)
def get_walls(game_map: Map) -> Walls:
    """Return the cached `Walls` of `game_map`."""
    return Walls(game_map.segments)


@lru_cache(maxsize=_MAP_CACHE_SIZE)
def _build_terrain(game_map: Map) -> Terrain:
    """Return the wall queries' structures and the spawn points of `game_map`."""
    tree = get_walls(game_map).tree
    distance_field = build_distance_field(tree, game_map.width, game_map.height)
    cell_size = 1 / distance_field.cells_per_unit
    region = _find_largest_region(game_map, distance_field, cell_size)
    # Packed spawn points lie on a lattice of `pitch` cells, at the offset that puts the most in `region`.
    pitch = math.ceil(_PACKED_SPACING / cell_size)
    top, left = max(
        np.ndindex(pitch, pitch), key=lambda offset: np.count_nonzero(region[offset[0] :: pitch, offset[1] :: pitch])
    )
    lattice = np.zeros_like(region)
    lattice[top::pitch, left::pitch] = region[top::pitch, left::pitch]
    area = float(np.count_nonzero(region) * cell_size**2)
    tree, entry_grid = build_entry_node_grid(tree, game_map.width, game_map.height, WHISKER_LENGTH)
    diagonal = math.hypot(game_map.width, game_map.height)
    return Terrain(
        tree,
        entry_grid,
        distance_field,
        _get_cell_centers(region, cell_size),
        _get_cell_centers(lattice, cell_size),
        area,
        diagonal,
    )


def _find_largest_region(game_map: Map, distance_field: DistanceField, cell_size: float) -> BoolArray:
    """Return the mask of the `distance_field` cells in the largest connected region in which a tank can drive."""
    # With this clearance at two adjacent cell centers, a tank can drive from one to the other.
    is_open = distance_field.distance_steps > math.hypot(TANK_RADIUS, cell_size / 2) * DISTANCE_STEPS_PER_UNIT
    for region in iter_connected_regions(is_open):
        # The inside of a solid is also clear of walls, so test one cell of the region.
        row, column = divmod(int(region.argmax()), region.shape[1])
        if not game_map.is_solid((column + 0.5) * cell_size, (row + 0.5) * cell_size):
            return region
    return np.zeros_like(is_open)


def _get_cell_centers(cells: BoolArray, cell_size: float) -> PointArray:
    """Return the centers, in units, of the true `cells`, subsampled evenly to at most _MAX_SPAWN_POINTS."""
    indices = np.flatnonzero(cells)
    if len(indices) > _MAX_SPAWN_POINTS:
        indices = indices[np.arange(_MAX_SPAWN_POINTS) * len(indices) // _MAX_SPAWN_POINTS]
    rows, columns = np.divmod(indices, cells.shape[1])
    return np.asarray((np.column_stack([columns, rows]) + 0.5) * cell_size)
