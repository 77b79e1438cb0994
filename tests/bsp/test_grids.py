"""The distance field, the entry node grid and connected regions."""

import numba
import numpy as np
import pytest
import shapely
from scipy import ndimage

import maps
from arena.bsp import Walls, grids
from arena.bsp.grids import get_entry_node, is_clear, iter_connected_regions
from arena.bsp.queries import ROOT_NODE, find_nearest_wall, is_ray_blocked
from arena.world.terrain import get_terrain
from tests.bsp.reference import compute_first_hits, make_random_rays, to_geometries


@pytest.mark.parametrize("density", [0, 0.3, 0.6, 1])
def test_regions_match_scipy_in_descending_size(density):
    cells = np.random.default_rng(0).random((17, 23)) < density
    labels, count = ndimage.label(cells)
    expected = sorted((labels == label + 1 for label in range(count)), key=lambda mask: -mask.sum())
    np.testing.assert_array_equal(list(iter_connected_regions(cells)), expected)


@numba.njit
def run_short_queries(tree, entry_grid, distance_field, x, y, dx, dy):
    start = get_entry_node(entry_grid, x, y)
    distances = find_nearest_wall(tree, start, x, y, 45.0)[0], find_nearest_wall(tree, ROOT_NODE, x, y, 45.0)[0]
    return distances, is_ray_blocked(tree, start, x, y, dx, dy), is_clear(distance_field, x, y, 14.0)


@pytest.mark.parametrize("name", [*maps.BUILT_IN_MAPS, "scatter:4"])
def test_queries_through_grids_agree_with_shapely(name):
    game_map = maps.load(name)
    terrain, rays = get_terrain(game_map, 8), make_random_rays(game_map, 1500)
    offsets = (rays[:, 2:] - rays[:, :2]) / np.hypot(*(rays[:, 2:] - rays[:, :2]).T)[:, None] * 45
    hits = np.isfinite(compute_first_hits(game_map.segments, np.hstack([rays[:, :2], rays[:, :2] + offsets])))
    wall_distances = shapely.distance(shapely.points(rays[:, :2]), shapely.union_all(to_geometries(game_map.segments)))
    for point, offset, hit, wall_distance in zip(rays[:, :2], offsets, hits, wall_distances, strict=True):
        distances, is_blocked, clear = run_short_queries(
            terrain.tree, terrain.entry_grid, terrain.distance_field, *point, *offset
        )
        assert distances == pytest.approx((min(wall_distance, 45),) * 2)
        assert is_blocked == hit
        assert wall_distance > 14 or not clear


def test_coarse_pass_does_not_change_distance_field():
    game_map = maps.load("scatter:3")
    tree = Walls(game_map.segments).tree
    steps = grids.build_distance_field(tree, game_map.width, game_map.height).distance_steps
    expected = np.zeros_like(steps)
    grids._fill_distances(tree, 4, 255 / 8, expected)
    assert np.array_equal(steps, expected)
