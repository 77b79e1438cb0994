"""Reference geometry, computed with Shapely."""

import numpy as np
import shapely


def to_geometries(segments):
    ends = np.asarray(segments, float).reshape(-1, 2, 2)
    return np.where((ends[:, 0] == ends[:, 1]).all(axis=1), shapely.points(ends[:, 0]), shapely.linestrings(ends))


def compute_first_hits(segments, rays):
    rays, walls = np.asarray(rays, float), to_geometries(segments)
    ray, wall = shapely.STRtree(walls).query(to_geometries(rays), "intersects")
    distances = shapely.distance(
        shapely.points(rays[ray, :2]), shapely.intersection(to_geometries(rays)[ray], walls[wall])
    )
    fractions = np.full(len(rays), np.inf)
    np.minimum.at(fractions, ray, distances / np.maximum(np.hypot(*(rays[ray, 2:] - rays[ray, :2]).T), 1e-300))
    return fractions


def make_random_rays(game_map, count, length_scale=900):
    rng = np.random.default_rng(0)
    starts = rng.random((count, 2)) * (game_map.width, game_map.height)
    return np.hstack([starts, starts + rng.normal(size=(count, 2)) * rng.random((count, 1)) * length_scale])
