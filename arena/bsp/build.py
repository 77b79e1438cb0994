"""Building the BSP tree.

Each node splits its convex cell with a line. A leaf lists the unclipped walls that intersect its cell, in blocks that
one SIMD instruction can test. The tree is built a level at a time, so that NumPy operates on long arrays.

A ray hits a convex cell in proportion to its perimeter, so the best split minimizes perimeter × wall count over its two
sides (the surface area heuristic). That separates empty space first, and keeps round pillars from degenerating the tree
into a list.

Ties are common, and the tree's shape decides which of two equidistant walls pushes a tank. So the build uses only
arithmetic that every processor rounds identically: + − × ÷ and sqrt, with sums in a fixed order, and neither matrix
products nor `hypot`.
"""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np

from classifier.jit import (
    BoolArray,
    FloatArray,
    Index,
    IndexArray,
    IntArray,
    PointArray,
    RecordArray,
    make_struct_dtype,
)
from classifier.jit.simd import FLOAT_LANES, allocate_aligned
from maps.grids import SegmentArray
from maps.map import HalfPlane, Vertices, clip_polygon

WALLS_PER_BLOCK = FLOAT_LANES
MAX_LEAF_WALLS = 16
NO_WALL = -1  # pads a leaf's last block; its coordinates are NaN, which fails every comparison
MAX_BSP_DEPTH = 48
_EPSILON = 1e-6  # a wall this close to a split is listed on both sides, so rounding never hides it from a ray
_SPLIT_OFFSETS = np.array([-1e-4, 1e-4])  # from a split to the wall that it derives from, which is thus on one side
_MAX_CANDIDATE_WALLS = 12  # sampled per cell to derive candidate splits
_MAX_COST_WALLS = 256  # sampled per cell to estimate the candidates' costs
_BATCH_SIZE = 32  # cells evaluated together: enough to amortize Python's overhead, few enough to stay in the CPU cache
_COS_45 = math.sqrt(0.5)
_FIXED_NORMALS = np.array([[1, 0, _COS_45, _COS_45], [0, 1, _COS_45, -_COS_45]])  # (x y, 4): the axes and diagonals

type WallFragments = FloatArray  # (x y, start end, fragment): walls clipped to their cells, grouped by cell
type SplitArray = FloatArray  # (3, ...): the x and y of each split's unit normal, and its offset


class BspNode:
    """A point is in front of the split if `normal · point >= offset`. A leaf has a range of wall blocks."""

    normal_x: float
    normal_y: float
    offset: float
    back_child: Index  # 0 in a leaf; the front child is always the next node
    first_block: Index
    end_block: Index


class BspTree(NamedTuple):
    nodes: RecordArray  # BspNode records in depth-first order
    wall_blocks: FloatArray  # (block, x1 y1 x2 y2, WALLS_PER_BLOCK)


@dataclass
class _BuildNode:
    cell: Vertices
    walls: IndexArray
    budget: float  # of wall references in the subtree; it bounds the duplication of long, crossing walls
    split: tuple[HalfPlane, _BuildNode, _BuildNode] | None = None  # with the front child and the back child


def build_bsp_tree(segments: SegmentArray) -> BspTree:
    """Return the BSP tree of the walls `segments` (n, 4)."""
    root = _BuildNode(_compute_root_cell(segments), walls=np.arange(len(segments)), budget=12 * len(segments))
    level = [root]
    fragments = segments.reshape(-1, 2, 2).T.copy()  # (x y, start end, wall)
    for _ in range(MAX_BSP_DEPTH):
        needs_split = [MAX_LEAF_WALLS < len(node.walls) < node.budget and len(node.cell) > 0 for node in level]
        if not any(needs_split):
            break
        fragments = fragments.compress(np.repeat(needs_split, [len(node.walls) for node in level]), axis=-1)
        level, fragments = _split_level(list(compress(level, needs_split)), fragments)
    return _flatten_tree(root, segments)


def pack_wall_blocks(segments: SegmentArray, wall_indices: IndexArray) -> FloatArray:
    """Return the `segments` at `wall_indices` (block_count, WALLS_PER_BLOCK) in the layout of `BspTree.wall_blocks`."""
    blocks = allocate_aligned((len(wall_indices), 4, WALLS_PER_BLOCK), np.float64)
    blocks[:] = np.vstack([segments, np.full(4, np.nan)])[wall_indices].transpose(0, 2, 1)
    return blocks


def iter_split_lines(tree: BspTree, segments: SegmentArray) -> Iterator[tuple[int, PointArray]]:
    """Yield the depth and the (2, 2) endpoints of each split of `tree`, built from `segments`, breadth first."""
    queue = deque([(0, 0, _compute_root_cell(segments))])
    while queue:
        node_index, depth, cell = queue.popleft()
        normal_x, normal_y, offset, back_child, _, _ = tree.nodes[node_index].item()
        if back_child:
            split = normal_x, normal_y, offset
            front_cell, back_cell = _split_cell(cell, split)
            vertices = np.array(front_cell).reshape(-1, 2)
            # The split's endpoints are the two vertices of the front cell that are nearest to it.
            yield depth, vertices[np.argsort(_compute_signed_distance(vertices.T, split))[:2]]
            queue += [(node_index + 1, depth + 1, front_cell), (back_child, depth + 1, back_cell)]


def _compute_root_cell(segments: SegmentArray) -> Vertices:
    """Return the corners of the bounding box of `segments`, with a margin of 1 unit."""
    points = segments.reshape(-1, 2) if len(segments) else np.zeros((1, 2))
    (left, top), (right, bottom) = (points.min(axis=0) - 1).tolist(), (points.max(axis=0) + 1).tolist()
    return [(left, top), (right, top), (right, bottom), (left, bottom)]


def _split_cell(cell: Vertices, split: HalfPlane) -> tuple[Vertices, Vertices]:
    """Return the parts of `cell` in front of and behind `split`."""
    return clip_polygon(cell, split), clip_polygon(cell, (-split[0], -split[1], -split[2]))


def _split_level(level: list[_BuildNode], fragments: WallFragments) -> tuple[list[_BuildNode], WallFragments]:
    """Split the nodes of `level` that benefit. Returns all front children, then all back ones, and their fragments."""
    counts = np.array([len(node.walls) for node in level])
    walls = np.concatenate([node.walls for node in level])
    splits = _select_splits([node.cell for node in level], fragments, counts)
    by_fragment = splits.repeat(counts, axis=1)
    kept, clipped = zip(_clip_fragments(fragments, by_fragment), _clip_fragments(fragments, -by_fragment), strict=True)
    # For the front and then the back: the walls that reach that side, split into one array for each node.
    walls_by_side = (np.split(walls[indices], indices.searchsorted(counts.cumsum()[:-1])) for indices in kept)
    fronts, backs = [], []
    for node, split, front_walls, back_walls in zip(level, splits.T.tolist(), *walls_by_side, strict=True):
        if total := len(front_walls) + len(back_walls):  # 0 if the split is NaN
            front_cell, back_cell = _split_cell(node.cell, split)
            fronts.append(_BuildNode(front_cell, front_walls, node.budget * len(front_walls) / total))
            backs.append(_BuildNode(back_cell, back_walls, node.budget * len(back_walls) / total))
            node.split = split, fronts[-1], backs[-1]
    return fronts + backs, np.concatenate(clipped, axis=-1)


def _flatten_tree(root: _BuildNode, segments: SegmentArray) -> BspTree:
    """Convert the linked nodes under `root`, whose walls index `segments`, to the arrays that kernels read."""
    # Each record is (normal_x, normal_y, offset, back_child, first_block, end_block).
    records: list[tuple[float, float, float, int, int, int]] = []
    leaf_walls: list[int] = []

    def append_subtree(node: _BuildNode) -> None:
        if node.split:
            split, front, back = node.split
            node_index = len(records)
            records.append((0, 0, 0, 0, 0, 0))  # a placeholder, until the back child's index is known
            append_subtree(front)
            records[node_index] = (*split, len(records), 0, 0)
            append_subtree(back)
        else:
            first_block = len(leaf_walls) // WALLS_PER_BLOCK
            leaf_walls.extend(node.walls.tolist() + [NO_WALL] * (-len(node.walls) % WALLS_PER_BLOCK))
            records.append((0, 0, 0, 0, first_block, len(leaf_walls) // WALLS_PER_BLOCK))

    append_subtree(root)
    wall_indices = np.array(leaf_walls, np.intp).reshape(-1, WALLS_PER_BLOCK)
    return BspTree(np.array(records, make_struct_dtype(BspNode)), pack_wall_blocks(segments, wall_indices))


def _select_splits(cells: list[Vertices], fragments: WallFragments, counts: IntArray) -> SplitArray:
    """Return the (3, len(cells)) best splits, NaN where none helps. Cell i has `counts[i]` of the `fragments`."""
    starts = counts.cumsum() - counts
    # `extents` is (cell, 8): the minima, then the maxima, of each cell's walls along the four fixed normals.
    spans = _project_points(fragments[:, :, None], _FIXED_NORMALS[..., None])
    extents = np.vstack([np.minimum.reduceat(spans.min(0), starts, 1), np.maximum.reduceat(spans.max(0), starts, 1)]).T
    splits = np.empty((3, len(cells)))
    for batch in np.split(np.argsort(counts), range(_BATCH_SIZE, len(counts), _BATCH_SIZE)):  # of similar counts
        candidate_walls, _ = _sample_fragments(fragments, starts[batch], counts[batch], _MAX_CANDIDATE_WALLS)
        cost_walls, is_valid = _sample_fragments(fragments, starts[batch], counts[batch], _MAX_COST_WALLS)
        candidates = _generate_candidates(candidate_walls, extents[batch])
        splits[:, batch] = _select_cheapest([cells[index] for index in batch], candidates, cost_walls, is_valid)
    return splits


def _sample_fragments(
    fragments: WallFragments, starts: IndexArray, counts: IntArray, max_count: int
) -> tuple[FloatArray, BoolArray]:
    """Take up to `max_count` evenly spaced `fragments` from each cell's range, given by `starts` and `counts`.

    Returns (x y, start end, cell, sample), padded by repeating a cell's last, and a (cell, sample) mask of non-padding.
    """
    strides = -(-counts[:, None] // max_count)  # ceiling division
    sizes = -(-counts[:, None] // strides)
    indices = np.arange(sizes.max())
    return fragments.take(starts[:, None] + np.minimum(indices, sizes - 1) * strides, axis=-1), indices < sizes


def _generate_candidates(sample: FloatArray, extents: FloatArray) -> SplitArray:
    """Return (3, cell, side of the line, line) splits: along the walls of `sample`, axis-aligned through their ends,
    and at `extents` (cell, 8), the minima and maxima of all of a cell's walls along _FIXED_NORMALS.
    """
    starts, ends = sample[:, 0], sample[:, 1]
    cell_count, wall_count = starts[0].shape
    directions = ends - starts + 1e-30  # so that a wall of length 0 causes no division by 0
    normals = np.array([directions[1], -directions[0]]) / _compute_lengths(directions)
    fixed_normals = np.hstack([np.tile(_FIXED_NORMALS[:, :2], wall_count), _FIXED_NORMALS, _FIXED_NORMALS])
    offsets = np.hstack([_project_points(starts, normals), ends.transpose(1, 2, 0).reshape(cell_count, -1), extents])
    candidates = np.empty((3, cell_count, len(_SPLIT_OFFSETS), offsets.shape[1]))
    candidates[:2, ..., :wall_count] = normals[:, :, None]
    candidates[:2, ..., wall_count:] = fixed_normals[:, None, None]
    candidates[2] = offsets[:, None] + _SPLIT_OFFSETS[:, None]
    return candidates


def _select_cheapest(cells: list[Vertices], splits: SplitArray, sample: FloatArray, is_valid: BoolArray) -> SplitArray:
    """Return each cell's cheapest of the candidate `splits` for the valid walls of `sample`; NaN if it saves < 3%."""
    by_wall = np.where(is_valid, sample, np.nan).swapaxes(-1, -2)
    starts, ends = _project_points(by_wall[..., None, None], splits[:, :, :1])  # a line's two splits share its normal
    # (cell, candidate): the number of walls that reach each side. Padding is NaN, so it counts on neither.
    front_counts = (np.maximum(starts, ends) - splits[2] > -_EPSILON).sum(0, np.int16).reshape(len(cells), -1)
    back_counts = (np.minimum(starts, ends) - splits[2] < _EPSILON).sum(0, np.int16).reshape(len(cells), -1)
    splits = splits.reshape(3, len(cells), -1)
    front_perimeters, back_perimeters, cell_perimeters = _compute_perimeters(cells, splits)
    # The surface area heuristic. An unsplit cell costs its perimeter times its wall count.
    costs = front_perimeters * front_counts + back_perimeters * back_counts
    is_beneficial = costs.min(1) < 0.97 * cell_perimeters[:, 0] * is_valid.sum(1)
    return np.where(is_beneficial, splits[:, np.arange(len(cells)), costs.argmin(1)], np.nan)


def _compute_perimeters(cells: list[Vertices], splits: SplitArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the perimeters in front of and behind each of `splits` (3, cell, candidate), and of the whole `cells`."""
    # Close each polygon and pad it to a common length, by repeating its first vertex: (x y, vertex, cell, 1).
    ring_length = max(map(len, cells)) + 1
    rings = np.array([cell + cell[:1] * (ring_length - len(cell)) for cell in cells]).T[..., None]
    edges = rings[:, 1:] - rings[:, :-1]
    distances = _compute_signed_distance(rings, splits)
    starts, ends = distances[:-1], distances[1:]
    # The fraction of each edge that is in front of each split.
    front_fractions = (np.maximum(starts, 0) + np.maximum(ends, 0)) / (abs(starts) + abs(ends) + 1e-30)
    lengths = _compute_lengths(edges)
    front, total = _sum_in_order(lengths * front_fractions), _sum_in_order(lengths)
    chord = _compute_lengths(_sum_in_order((edges * front_fractions).swapaxes(0, 1)))  # closes the edges in front
    return front + chord, total - front + chord, total


def _clip_fragments(fragments: WallFragments, splits: SplitArray) -> tuple[IndexArray, WallFragments]:
    """Return the indices of the `fragments` that extend in front of their `splits` (3, fragment), and those parts."""
    distances = _compute_signed_distance(fragments, splits) + _EPSILON
    (kept,) = (np.maximum(distances[0], distances[1]) > 0).nonzero()
    fragments, distances = fragments.take(kept, axis=-1), distances.take(kept, axis=-1)
    # An endpoint behind the split moves toward the other endpoint, by the fraction of the wall that is behind.
    overshoot = np.divide(distances, distances - distances[::-1], out=np.zeros(distances.shape), where=distances < 0)
    return kept, fragments + overshoot * (fragments[:, ::-1] - fragments)


def _compute_signed_distance(points: FloatArray, splits: HalfPlane | SplitArray) -> FloatArray:
    """Return the distance of `points` (2, ...) in front of `splits` (3, ...). The trailing axes are broadcast."""
    return _project_points(points, splits) - splits[2]


def _project_points(points: FloatArray, normals: HalfPlane | FloatArray) -> FloatArray:
    """Return the dot products of `points` and `normals`, whose first axis starts with x and y."""
    return points[0] * normals[0] + points[1] * normals[1]  # type: ignore[no-any-return]


def _compute_lengths(vectors: FloatArray) -> FloatArray:
    return np.sqrt(_project_points(vectors, vectors))


def _sum_in_order(values: FloatArray) -> FloatArray:
    """Sum `values` sequentially over the first axis. NumPy's `sum` guarantees no order."""
    return sum(values[1:], values[0])  # type: ignore[no-any-return]
