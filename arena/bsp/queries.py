"""Ray casts and proximity queries on the BSP tree, and `Walls`, its validating Python interface.

A query starts at `node_index`, which is ROOT_NODE or an entry node from `arena.bsp.grids`. Lengths are in map units.
"""

import math
import reprlib

import numpy as np
from numpy.typing import ArrayLike

from arena.bsp.build import MAX_BSP_DEPTH, NO_WALL, WALLS_PER_BLOCK, BspTree, build_bsp_tree
from classifier.jit import FloatArray, IndexArray, inline, kernel
from classifier.jit.intrinsics import find_lowest_bit, iter_set_bits, stack_alloc
from classifier.jit.simd import Vector, extract_lane, load_vector, masked_min
from maps.grids import SegmentArray
from maps.validation import MAX_SEGMENTS, InputError

ROOT_NODE = 0
_STACK_SIZE = MAX_BSP_DEPTH + 1
_MAX_COORDINATE = 1e7  # beyond this, rounding error exceeds the epsilon of the tree's splits


class Walls:
    """A BSP tree of the walls `segments`, an (n, 4) array of x1, y1, x2, y2. Invalid input raises InputError."""

    def __init__(self, segments: ArrayLike) -> None:
        self.segments = _to_segment_array(segments, "segments")
        if len(self.segments) > MAX_SEGMENTS:
            raise InputError(f"segments must have at most {MAX_SEGMENTS:,} rows, got {len(self.segments):,}")
        self.tree = build_bsp_tree(np.unique(self.segments, axis=0))

    def first_hit(self, rays: ArrayLike) -> FloatArray:
        """Return the fraction of each of `rays` (n, 4: x1, y1, x2, y2) before its first wall, or inf if it has none."""
        rays = _to_segment_array(rays, "rays")
        fractions = np.empty(len(rays))
        _trace_all(self.tree, rays, fractions)
        return fractions


def _to_segment_array(values: ArrayLike, name: str) -> SegmentArray:
    """Return `values` as a contiguous (n, 4) float64 array, or raise an InputError that names the parameter `name`."""
    try:
        segments = np.require(values, np.float64, ["C", "W"])
    except TypeError, ValueError, OverflowError:
        actual = reprlib.repr(values)
    else:
        if segments.shape != (0,) and segments.shape[1:] != (4,):
            actual = f"shape {segments.shape}"
        elif not abs(segments).max(initial=0) <= _MAX_COORDINATE:
            actual = f"the value {segments.flat[abs(segments).argmax()]:g}"
        else:
            return segments if len(segments) else segments.reshape(0, 4)
    raise InputError(f"{name} must be an (n, 4) array of finite numbers within ±{_MAX_COORDINATE:,.0f}, got {actual}")


@kernel
def _trace_all(tree: BspTree, rays: SegmentArray, fractions: FloatArray) -> None:
    """Write the result of `cast_ray` on `tree` for each of `rays` (n, 4) to `fractions` (n,)."""
    for ray in range(len(rays)):
        x, y = rays[ray, 0], rays[ray, 1]
        fractions[ray] = cast_ray(tree, ROOT_NODE, x, y, rays[ray, 2] - x, rays[ray, 3] - y, False)


@inline
def _load_endpoints(tree: BspTree, block: int, x: float, y: float) -> tuple[Vector, Vector, Vector, Vector]:
    """Return x1, y1, x2 and y2 of the walls in `block`, relative to (x, y)."""
    start = block * 4 * WALLS_PER_BLOCK
    x1 = load_vector(tree.wall_blocks, start, WALLS_PER_BLOCK)
    y1 = load_vector(tree.wall_blocks, start + WALLS_PER_BLOCK, WALLS_PER_BLOCK)
    x2 = load_vector(tree.wall_blocks, start + 2 * WALLS_PER_BLOCK, WALLS_PER_BLOCK)
    y2 = load_vector(tree.wall_blocks, start + 3 * WALLS_PER_BLOCK, WALLS_PER_BLOCK)
    return x1 - x, y1 - y, x2 - x, y2 - y


@inline
def _intersect_ray(walls: tuple[Vector, Vector, Vector, Vector], dx: float, dy: float) -> tuple[int, Vector, Vector]:
    """Return the mask of `walls` hit by the ray from the origin to (dx, dy), and the numerators and denominators of
    the hit fractions. A hit whose denominator is 0 means only that the wall is collinear with the ray.
    """
    x1, y1, x2, y2 = walls
    # Walls that share an endpoint compute the same side for it, so no ray passes between them.
    side1, side2 = dx * y1 - dy * x1, dx * y2 - dy * x2
    numerator, denominator = x1 * y2 - y1 * x2, side2 - side1
    # A hit has the endpoints on opposite sides of the ray, and numerator / denominator from 0 to 1.
    return (side1 * side2 <= 0) & (numerator * (numerator - denominator) <= 0), numerator, denominator


@inline
def _cast_in_block(tree: BspTree, block: int, x: float, y: float, dx: float, dy: float, any_hit: bool) -> float:
    """Return the result of `cast_ray` for only the walls in `block`."""
    x1, y1, x2, y2 = _load_endpoints(tree, block, x, y)
    hits, numerator, denominator = _intersect_ray((x1, y1, x2, y2), dx, dy)
    if not hits:
        return math.inf
    collinear = denominator == 0
    fraction = math.inf
    if any_hit and hits & ~collinear:
        return 0.0
    for lane in iter_set_bits(hits & ~collinear):
        fraction = min(fraction, abs(extract_lane(numerator, lane) / extract_lane(denominator, lane)))
    for lane in iter_set_bits(hits & collinear):
        wall = extract_lane(x1, lane), extract_lane(y1, lane), extract_lane(x2, lane), extract_lane(y2, lane)
        fraction = min(fraction, _cast_collinear(*wall, dx, dy))
    return fraction


@inline
def _cast_collinear(x1: float, y1: float, x2: float, y2: float, dx: float, dy: float) -> float:
    """Return the hit fraction, or inf, of the ray from the origin to (dx, dy) on the collinear wall x1, y1, x2, y2."""
    # The endpoints are on opposite sides of the origin, so the ray starts on the wall.
    if x1 * x2 + y1 * y2 <= 0:
        return 0.0
    fraction = min(x1 * dx + y1 * dy, x2 * dx + y2 * dy) / (dx * dx + dy * dy)
    return fraction if 0 <= fraction <= 1 else math.inf


@inline
def cast_ray(tree: BspTree, node_index: int, x: float, y: float, dx: float, dy: float, any_hit: bool) -> float:
    """Return the fraction of (`dx`, `dy`) from (`x`, `y`) to the first wall under `node_index` of `tree`, or inf.

    If `any_hit`, the search stops at any wall, and the result only tells whether there is one.
    """
    node_stack, exit_stack = stack_alloc(0, _STACK_SIZE), stack_alloc(0.0, _STACK_SIZE)
    depth = 0
    t_enter, t_exit = 0.0, 1.0  # the fractions between which the ray is in the current cell
    fraction = math.inf
    while True:
        node = tree.nodes[np.uint64(node_index)]
        if node.back_child:
            distance = node.normal_x * x + node.normal_y * y - node.offset
            slope = node.normal_x * dx + node.normal_y * dy
            in_front = distance + t_enter * slope >= 0
            node_index, far_child = (node_index + 1, node.back_child) if in_front else (node.back_child, node_index + 1)
            if in_front != (distance + t_exit * slope >= 0):
                node_stack[depth], exit_stack[depth] = far_child, t_exit
                depth += 1
                t_exit = -distance / slope
            continue
        for block in range(node.first_block, node.end_block):
            fraction = min(fraction, _cast_in_block(tree, block, x, y, dx, dy, any_hit))
            if any_hit and fraction <= 1:
                return fraction
        if (depth == 0) | (fraction <= t_exit):
            return fraction
        depth -= 1
        node_index = node_stack[depth]
        t_enter, t_exit = t_exit, exit_stack[depth]


@inline
def is_ray_blocked(tree: BspTree, node_index: int, x: float, y: float, dx: float, dy: float) -> bool:
    """Return whether the ray from (`x`, `y`) along (`dx`, `dy`) hits a wall under `node_index` of `tree`."""
    return cast_ray(tree, node_index, x, y, dx, dy, True) <= 1


@inline
def find_blocked_rays(tree: BspTree, node_index: int, x: float, y: float, rays: tuple[tuple[float, float], ...]) -> int:
    """Return a mask whose bit i is `is_ray_blocked` for `rays[i]`, a (dx, dy) from (`x`, `y`).

    If `node_index` is a leaf of `tree`, the rays share one pass over its walls.
    """
    node = tree.nodes[np.uint64(node_index)]
    blocked = 0
    needs_full_cast = np.int64(node.back_child)  # nonzero for an inner node or a collinear wall
    for block in range(node.first_block, node.end_block):
        walls = _load_endpoints(tree, block, x, y)
        for ray in range(len(rays)):
            hits, _, denominator = _intersect_ray(walls, rays[ray][0], rays[ray][1])
            blocked |= (hits != 0) << ray
            needs_full_cast |= hits & (denominator == 0)
        if len(rays) == 1 and blocked:
            break
    if needs_full_cast:
        blocked = 0
        for ray in range(len(rays)):
            blocked |= is_ray_blocked(tree, node_index, x, y, rays[ray][0], rays[ray][1]) << ray
    return blocked


@inline
def _compute_wall_offsets(tree: BspTree, block: int, x: float, y: float) -> tuple[Vector, Vector]:
    """Return the x and y offsets from (x, y) to the nearest point of each wall in `block`."""
    x1, y1, x2, y2 = _load_endpoints(tree, block, x, y)
    edge_x, edge_y = x2 - x1, y2 - y1
    # The nearest point's position along each wall, negated: 0 at (x1, y1) and -1 at (x2, y2).
    projection = min(max((x1 * edge_x + y1 * edge_y) / (edge_x * edge_x + edge_y * edge_y + 1e-300), -1.0), 0.0)
    return x1 - projection * edge_x, y1 - projection * edge_y


@inline
def find_nearest_wall(tree: BspTree, node_index: int, x: float, y: float, radius: float) -> tuple[float, float, float]:
    """Return (distance, dx, dy) from (`x`, `y`) to the nearest point of any wall under `node_index` of `tree`.

    Returns (`radius`, 0, 0) if no wall is closer than `radius`.
    """
    node_stack, squared_distance_stack = stack_alloc(0, _STACK_SIZE), stack_alloc(0.0, _STACK_SIZE)
    depth = 0
    min_squared = radius * radius
    dx, dy = 0.0, 0.0
    while True:
        node = tree.nodes[np.uint64(node_index)]
        if node.back_child:
            distance = node.normal_x * x + node.normal_y * y - node.offset
            in_front = distance >= 0
            node_index, far_child = (node_index + 1, node.back_child) if in_front else (node.back_child, node_index + 1)
            node_stack[depth], squared_distance_stack[depth] = far_child, distance * distance
            depth += distance * distance < min_squared  # push the far child only if it may hold a nearer wall
            continue
        for block in range(node.first_block, node.end_block):
            offsets_x, offsets_y = _compute_wall_offsets(tree, block, x, y)
            squared_distances = offsets_x * offsets_x + offsets_y * offsets_y
            closer = squared_distances < min_squared
            if closer != 0:
                min_squared = masked_min(squared_distances, closer)
                lane = find_lowest_bit(squared_distances == min_squared)
                dx, dy = extract_lane(offsets_x, lane), extract_lane(offsets_y, lane)
        while depth and squared_distance_stack[depth - 1] >= min_squared:
            depth -= 1
        if depth == 0:
            return math.sqrt(min_squared), dx, dy
        depth -= 1
        node_index = node_stack[depth]


@inline
def _is_same_wall(tree: BspTree, wall_a: int, wall_b: int) -> bool:
    """Return whether two flat wall indices have equal coordinates. A wall is stored once for each leaf that has it."""
    is_same = True
    for coordinate in range(4):
        value = tree.wall_blocks[wall_a // WALLS_PER_BLOCK, coordinate, wall_a % WALLS_PER_BLOCK]
        is_same &= value == tree.wall_blocks[wall_b // WALLS_PER_BLOCK, coordinate, wall_b % WALLS_PER_BLOCK]
    return is_same


@inline
def find_walls_in_radius(tree: BspTree, x: float, y: float, radius: float, out: IndexArray) -> int:
    """Write the distinct walls within `radius` of (`x`, `y`) to `out` until it is full, as block * width + lane.

    Returns the deepest node of `tree` whose cell contains the whole circle.
    """
    node_stack = stack_alloc(0, _STACK_SIZE)
    node_index = ROOT_NODE
    depth = count = 0
    entry_node = -1
    while True:
        node = tree.nodes[node_index]
        distance = node.normal_x * x + node.normal_y * y - node.offset  # 0 in a leaf
        if entry_node < 0 and abs(distance) <= radius:
            entry_node = node_index
        if node.back_child:
            front_child = node_index + 1
            node_index = front_child if distance >= 0 else node.back_child
            node_stack[depth] = node.back_child if distance >= 0 else front_child
            depth += abs(distance) <= radius
            continue
        for block in range(node.first_block, node.end_block):
            offsets_x, offsets_y = _compute_wall_offsets(tree, block, x, y)
            for lane in iter_set_bits(offsets_x * offsets_x + offsets_y * offsets_y <= radius * radius):
                out[count] = block * WALLS_PER_BLOCK + lane
                first_occurrence = 0
                while not _is_same_wall(tree, out[first_occurrence], out[count]):
                    first_occurrence += 1
                if first_occurrence < count:
                    out[count] = NO_WALL
                elif count + 1 == len(out):
                    return entry_node
                else:
                    count += 1
        if depth == 0:
            return entry_node
        depth -= 1
        node_index = node_stack[depth]
