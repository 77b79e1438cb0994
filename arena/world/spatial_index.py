"""The broad phase: a uniform grid on x over tanks or shells, as a structure of arrays for SIMD queries."""

import math
from typing import NamedTuple

from classifier.jit import FloatArray, IndexArray, RecordArray, inline
from classifier.jit.simd import FLOAT_LANES, Vector, load_vector, store_vector

LANE_COUNT = FLOAT_LANES
PADDING_X = math.nan  # fails every comparison, so lanes past the last entry never match


class SpatialIndex(NamedTuple):
    """A snapshot of positions, sorted by cell. It does not follow its members until `rebuild_index` is called."""

    x: FloatArray  # followed by at least LANE_COUNT values of PADDING_X
    y: FloatArray
    indices: IndexArray  # of each entry in the array of members
    team: IndexArray
    cell_starts: IndexArray  # the first entry of each cell, then the entry count
    cells_per_unit: float  # 0 for a single cell, which needs no sorting


@inline
def _get_cell(grid: SpatialIndex, x: float) -> int:
    """Return the index of the cell that contains `x`, clamped. `cell_starts` has one entry more than the cells."""
    return min(max(int(x * grid.cells_per_unit), 0), len(grid.cell_starts) - 2)


@inline
def _store_entry(grid: SpatialIndex, index: int, members: RecordArray, member_index: int) -> None:
    grid.x[index], grid.y[index] = members[member_index].x, members[member_index].y
    grid.indices[index] = member_index
    grid.team[index] = members[member_index].team


@inline
def _sort_into_cells(grid: SpatialIndex, members: RecordArray, member_count: int) -> None:
    """Counting-sort the live records of `members[:member_count]` into `grid`."""
    starts = grid.cell_starts
    for cell in range(len(starts)):
        starts[cell] = 0
    for member_index in range(member_count):
        starts[_get_cell(grid, members[member_index].x)] += members[member_index].alive
    for cell in range(1, len(starts)):
        starts[cell] += starts[cell - 1]
    for member_index in range(member_count):
        if members[member_index].alive:
            cell = _get_cell(grid, members[member_index].x)
            starts[cell] -= 1
            _store_entry(grid, starts[cell], members, member_index)


@inline
def rebuild_index(grid: SpatialIndex, members: RecordArray, member_count: int) -> None:
    """Refill `grid` with the live records of `members[:member_count]`, which are tanks or shells."""
    if grid.cells_per_unit:  # 0 means a single cell, which needs no sorting
        _sort_into_cells(grid, members, member_count)
    else:
        index = 0
        for member_index in range(member_count):
            _store_entry(grid, index, members, member_index)
            index += members[member_index].alive
        grid.cell_starts[1] = index
    # Copy the NaN padding from the array's end to just after the last entry, so that spare lanes never match.
    padding = load_vector(grid.x, len(grid.x) - LANE_COUNT, LANE_COUNT)
    store_vector(grid.x, count_entries(grid), padding)


@inline
def count_entries(grid: SpatialIndex) -> int:
    """Return the number of entries in `grid`."""
    return int(grid.cell_starts[len(grid.cell_starts) - 1])


@inline
def query_range(grid: SpatialIndex, x: float, radius: float) -> tuple[int, int]:
    """Return (first, end), a range of entries of `grid` that includes all within `radius` units of `x`."""
    if grid.cells_per_unit:
        return grid.cell_starts[_get_cell(grid, x - radius)], grid.cell_starts[_get_cell(grid, x + radius) + 1]
    return 0, grid.cell_starts[1]  # the grid has a single cell


@inline
def load_offsets(grid: SpatialIndex, block: int, x: float, y: float) -> tuple[Vector, Vector]:
    """Return the (dx, dy) vectors from (`x`, `y`) to the LANE_COUNT entries of `grid` that start at `block`."""
    return load_vector(grid.x, block, LANE_COUNT) - x, load_vector(grid.y, block, LANE_COUNT) - y


@inline
def get_team_mask(grid: SpatialIndex, block: int, team: int) -> int:
    """Return one bit for each of the LANE_COUNT entries of `grid` from `block`, set if the entry is in `team`."""
    return int(load_vector(grid.team, block, LANE_COUNT) == team)
