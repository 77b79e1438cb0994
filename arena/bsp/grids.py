"""Uniform grids derived from the BSP tree, and connected-component labeling of a grid. Lengths are in map units.

The distance field bounds the distance to the nearest wall, so that most ticks skip the tree. The entry node grid gives
the node where a short query can start: an extra leaf of the nearby walls if they are few, or else the first node whose
split is nearby.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from arena.bsp.build import MAX_LEAF_WALLS, NO_WALL, WALLS_PER_BLOCK, BspTree, pack_wall_blocks
from arena.bsp.queries import ROOT_NODE, find_nearest_wall, find_walls_in_radius
from classifier.jit import BoolArray, IndexArray, IntArray, inline, kernel

DISTANCE_STEPS_PER_UNIT = 8
_MAX_STEPS = 255
_MAX_DISTANCE = _MAX_STEPS / DISTANCE_STEPS_PER_UNIT
_MAX_DISTANCE_CELLS = 2**25
_COARSE_FACTOR = 8  # cells per side of a coarse cell, which one query can prove to be far from every wall
_HALF_DIAGONAL = 0.71  # of a unit square, rounded up
_MIN_ENTRY_CELL_SIZE = 16
_MAX_ENTRY_CELLS = 2**16
_MAX_SCANNED_WALLS = 40  # a linear scan of this many is faster than a traversal with its branch mispredictions


class DistanceField(NamedTuple):
    distance_steps: IntArray  # (row, column) uint8: from the cell's center to the nearest wall, rounded down
    cells_per_unit: float
    cell_radius: float  # the maximum distance from a point to the center of its cell


class EntryNodeGrid(NamedTuple):
    entry_nodes: IndexArray  # (row, column)
    cells_per_unit: float
    global_entry_node: int  # for a query of any length


def build_distance_field(tree: BspTree, width: float, height: float) -> DistanceField:
    """Return the distance field of the walls in `tree`, over a map of `width` by `height`."""
    # Large maps get larger cells, which bounds the memory.
    cell_size = 4 if width * height < 4e6 else max(8, math.ceil(math.sqrt(width * height / _MAX_DISTANCE_CELLS)))
    rows, columns = math.ceil(height / cell_size), math.ceil(width / cell_size)
    # A coarse pass finds the blocks that are far from every wall (_MAX_STEPS), so that the fine pass skips them.
    coarse = np.zeros((math.ceil(rows / _COARSE_FACTOR), math.ceil(columns / _COARSE_FACTOR)), np.uint8)
    coarse_size = cell_size * _COARSE_FACTOR
    _fill_distances(tree, coarse_size, _MAX_DISTANCE + coarse_size * _HALF_DIAGONAL, coarse)
    coarse[coarse != _MAX_STEPS] = 0
    steps = coarse.repeat(_COARSE_FACTOR, 0)[:rows].repeat(_COARSE_FACTOR, 1)[:, :columns].copy()
    _fill_distances(tree, cell_size, _MAX_DISTANCE, steps)
    return DistanceField(steps, 1 / cell_size, cell_size * _HALF_DIAGONAL)


@kernel
def _fill_distances(tree: BspTree, cell_size: int, max_distance: float, steps: IntArray) -> None:
    """Write each cell's distance to the walls of `tree` to `steps` (row, column), where _MAX_STEPS is `max_distance`.

    Cells that already hold _MAX_STEPS are skipped.
    """
    scale = _MAX_STEPS / max_distance
    for row in range(steps.shape[0]):
        for column in range(steps.shape[1]):
            if steps[row, column] != _MAX_STEPS:
                x, y = (column + 0.5) * cell_size, (row + 0.5) * cell_size
                distance, _, _ = find_nearest_wall(tree, ROOT_NODE, x, y, max_distance)
                steps[row, column] = int(distance * scale) if distance < max_distance else _MAX_STEPS


@inline
def is_clear(field: DistanceField, x: float, y: float, radius: float) -> bool:
    """Return True if `field` proves that no wall is within `radius` of (`x`, `y`). False is inconclusive."""
    row, column = int(y * field.cells_per_unit), int(x * field.cells_per_unit)
    if x < 0 or y < 0 or row >= field.distance_steps.shape[0] or column >= field.distance_steps.shape[1]:
        return False
    return bool(field.distance_steps[row, column] > (radius + field.cell_radius) * DISTANCE_STEPS_PER_UNIT)


def build_entry_node_grid(tree: BspTree, width: float, height: float, radius: float) -> tuple[BspTree, EntryNodeGrid]:
    """Return `tree` with extra leaves, and the entry nodes for queries within `radius` on a `width` × `height` map."""
    cell_size = max(_MIN_ENTRY_CELL_SIZE, math.ceil(math.sqrt(width * height / _MAX_ENTRY_CELLS)))
    shape = int(height / cell_size) + 1, int(width / cell_size) + 1
    tree, entry_nodes = _add_entry_leaves(tree, shape, cell_size, radius + cell_size * _HALF_DIAGONAL, MAX_LEAF_WALLS)
    # A single cell with an infinite radius gives the entry node for queries of any length.
    tree, global_entry_node = _add_entry_leaves(tree, (1, 1), 0, math.inf, _MAX_SCANNED_WALLS)
    return tree, EntryNodeGrid(entry_nodes, 1 / cell_size, global_entry_node.item())


def _add_entry_leaves(
    tree: BspTree, shape: tuple[int, int], cell_size: int, radius: float, max_walls: int
) -> tuple[BspTree, IndexArray]:
    """Return the extended `tree`, and the entry nodes of a grid of `shape`.

    A cell's entry node is a new leaf if at most `max_walls` walls are within `radius` of its center.
    """
    entry_nodes = np.empty(shape, np.uint32)
    # One spare slot for each cell detects overflow: it stays NO_WALL only if the cell's walls fit in a leaf.
    nearby = np.full((*shape, max_walls + 1), NO_WALL)
    _query_cells(tree, cell_size, radius, entry_nodes, nearby)
    fits_leaf = nearby[..., -1] == NO_WALL
    # Cells with the same walls share a leaf.
    leaf_walls, leaf_indices = np.unique(nearby[fits_leaf], axis=0, return_inverse=True)
    entry_nodes[fits_leaf] = len(tree.nodes) + leaf_indices.ravel()
    leaf_blocks = leaf_walls[:, :-1].reshape(-1, max_walls // WALLS_PER_BLOCK, WALLS_PER_BLOCK)
    is_used = leaf_blocks[..., 0] != NO_WALL
    is_used[:, 0] = True  # testing an empty block is faster than an unpredictable branch
    leaves = np.zeros(len(leaf_blocks), tree.nodes.dtype)
    leaves["end_block"] = len(tree.wall_blocks) + is_used.sum(axis=1).cumsum()
    leaves["first_block"] = leaves["end_block"] - is_used.sum(axis=1)
    # Repack the existing blocks, followed by those of the new leaves.
    walls = tree.wall_blocks.transpose(0, 2, 1).reshape(-1, 4)
    indices = np.vstack([np.arange(len(walls)).reshape(-1, WALLS_PER_BLOCK), leaf_blocks[is_used]])
    nodes = np.concatenate([tree.nodes, leaves], dtype=leaves.dtype)
    return BspTree(nodes, pack_wall_blocks(walls, indices)), entry_nodes


@kernel
def _query_cells(tree: BspTree, cell_size: int, radius: float, entry_nodes: IndexArray, nearby: IndexArray) -> None:
    """Fill `entry_nodes` (row, column) and `nearby` (row, column, wall) by `find_walls_in_radius` at cell centers."""
    for row in range(entry_nodes.shape[0]):
        for column in range(entry_nodes.shape[1]):
            x, y = (column + 0.5) * cell_size, (row + 0.5) * cell_size
            entry_nodes[row, column] = find_walls_in_radius(tree, x, y, radius, nearby[row, column])


@inline
def get_entry_node(grid: EntryNodeGrid, x: float, y: float) -> int:
    """Return the node of `grid` where a short query from (`x`, `y`) can start. The point must be on the map."""
    return int(np.int64(grid.entry_nodes[np.uint32(y * grid.cells_per_unit), np.uint32(x * grid.cells_per_unit)]))


def iter_connected_regions(cells: BoolArray) -> Iterator[BoolArray]:
    """Yield a mask for each 4-connected region of true `cells` (row, column), largest first, then topmost first."""
    padded = np.pad(cells, 1)
    labels, sizes, queue = np.zeros((3, padded.size), np.int32)
    # Importing scipy.ndimage would take a fifth of the time of a short command.
    region_count = _label_regions(padded.ravel(), padded.shape[1], labels, sizes, queue)
    for region in np.argsort(-sizes[:region_count], kind="stable"):
        yield labels.reshape(padded.shape)[1:-1, 1:-1] == region + 1


@kernel
def _label_regions(unvisited: BoolArray, width: int, labels: IntArray, sizes: IntArray, queue: IndexArray) -> int:
    """Flood-fill `unvisited`, a flat grid of `width` columns with a false border, and return the number of regions.

    Region i gets the value i + 1 in `labels`, and its cell count in `sizes[i]`. `queue` is scratch space.
    """
    region_count = 0
    for seed_cell in range(len(unvisited)):
        if not unvisited[seed_cell]:
            continue
        queue[0] = seed_cell
        unvisited[seed_cell] = False
        head, tail = 0, 1
        while head < tail:
            cell = queue[head]
            head += 1
            labels[cell] = region_count + 1
            for neighbor in cell - 1, cell + 1, cell - width, cell + width:
                if unvisited[neighbor]:
                    unvisited[neighbor] = False
                    queue[tail] = neighbor
                    tail += 1
        sizes[region_count] = tail
        region_count += 1
    return region_count
