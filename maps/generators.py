"""Seeded map generators. They use only `random()`, the one method whose sequence is stable across Python versions."""

import math
from collections.abc import Callable, Iterator
from itertools import pairwise, product
from random import Random

from maps.map import Map, Point

MAP_WIDTH, MAP_HEIGHT = 800, 600
_DOOR_WIDTH = 100
type WallPoints = tuple[Point, ...]


def _sample_int(rng: Random, low: float, high: float) -> int:
    return round(low + rng.random() * (high - low))


def generate_rooms(seed: int) -> Map:
    """Return the map for `seed` of four or six rooms, with a door in every wall."""
    rng = Random(seed)

    def split_at_door(start: int, stop: int) -> list[tuple[int, int]]:
        """Return the two spans of wall from `start` to `stop` around a random door, 20 units or more from each end."""
        left = _sample_int(rng, start + 20, stop - _DOOR_WIDTH - 20)
        return [(start, left), (left + _DOOR_WIDTH, stop)]

    xs = [0, _sample_int(rng, 300, 500), MAP_WIDTH]
    if rng.random() < 0.5:
        xs = [0, _sample_int(rng, 220, 310), _sample_int(rng, 490, 580), MAP_WIDTH]
    walls: list[WallPoints] = []
    for left, right in pairwise(xs):
        y = _sample_int(rng, 200, 400)
        walls += [((a, y), (b, y)) for a, b in split_at_door(left, right)]
        if left:
            walls += [((left, a), (left, b)) for a, b in split_at_door(0, y) + split_at_door(y, MAP_HEIGHT)]
    return Map(name=f"rooms:{seed}", width=MAP_WIDTH, height=MAP_HEIGHT, walls=tuple(walls))


def generate_maze(seed: int) -> Map:
    """Return the maze for `seed`, by randomized Kruskal's algorithm, with 15% of its walls removed to form loops."""
    rng = Random(seed)
    columns, rows = 5, 4
    cell_width, cell_height = MAP_WIDTH // columns, MAP_HEIGHT // rows
    regions = {cell: {cell} for cell in product(range(columns), range(rows))}
    edges = [((x, y), neighbor) for x, y in regions for neighbor in ((x + 1, y), (x, y + 1)) if neighbor in regions]
    walls: list[WallPoints] = []
    for cell, neighbor in sorted(edges, key=lambda _: rng.random()):
        if neighbor not in regions[cell]:
            merged = regions[cell] | regions[neighbor]
            regions.update(dict.fromkeys(merged, merged))
        elif rng.random() < 0.85:
            # The shared edge runs from the neighbor's top left corner to the cell's bottom right corner.
            start = neighbor[0] * cell_width, neighbor[1] * cell_height
            walls.append((start, ((cell[0] + 1) * cell_width, (cell[1] + 1) * cell_height)))
    return Map(name=f"maze:{seed}", width=MAP_WIDTH, height=MAP_HEIGHT, walls=tuple(walls))


def generate_scatter(seed: int) -> Map:
    """Return the map for `seed` of scattered, randomly rotated short walls, triangles and squares."""
    rng = Random(seed)
    walls: list[WallPoints] = []
    solids: list[WallPoints] = []
    for x, y in _sample_points(rng, _sample_int(rng, 7, 12)):
        vertex_count = _sample_int(rng, 1.5, 4.49)  # rounds to 2, 3 or 4, about equally often
        radius = _sample_int(rng, 30, 50)
        rotation = rng.random()  # in turns
        angles = (math.tau * (rotation + vertex / vertex_count) for vertex in range(vertex_count))
        shape = tuple((round(x + radius * math.cos(a)), round(y + radius * math.sin(a))) for a in angles)
        (walls if vertex_count == 2 else solids).append(shape)
    return Map(name=f"scatter:{seed}", width=MAP_WIDTH, height=MAP_HEIGHT, walls=tuple(walls), solids=tuple(solids))


def _sample_points(rng: Random, count: int) -> Iterator[Point]:
    """Yield up to `count` points that are more than 145 units apart, by rejection sampling."""
    points: list[Point] = []
    for _ in range(200):
        point = _sample_int(rng, 90, MAP_WIDTH - 90), _sample_int(rng, 90, MAP_HEIGHT - 90)
        if len(points) < count and all(math.dist(point, other) > 145 for other in points):
            points.append(point)
            yield point


GENERATORS: dict[str, Callable[[int], Map]] = {
    "rooms": generate_rooms,
    "maze": generate_maze,
    "scatter": generate_scatter,
}
