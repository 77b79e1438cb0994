"""Nearest-tank queries, spawning and results by team. In a free-for-all each tank's team is its entity ID."""

import math

from arena.world.constants import FULL_TURN, get_direction
from arena.world.spatial_index import LANE_COUNT, get_team_mask, load_offsets, query_range, rebuild_index
from arena.world.state import Tank, World
from classifier.jit import cold, inline
from classifier.jit.intrinsics import find_lowest_bit, iter_set_bits
from classifier.jit.rng import random_int
from classifier.jit.simd import extract_lane, masked_min

ENEMY, ALLY, CALLER = range(3)  # values of `relation`
_INITIAL_SEARCH_RADIUS = 256.0  # units; doubled until the nearest tank is certain
_AHEAD_TANGENT = 0.5  # the tangent of 27 degrees, within which a tank counts as both left and right


@inline
def find_nearest_offset(world: World, tank: Tank, relation: int) -> tuple[float, float]:
    """Return the offset from `tank` to the nearest ENEMY, ALLY or CALLER (`relation`), ignoring walls, or (0, 0)."""
    grid = world.tank_grid
    radius = _INITIAL_SEARCH_RADIUS
    min_squared_distance = math.inf
    nearest_x = nearest_y = 0.0
    while True:
        first, end = query_range(grid, tank.x, radius)
        for block in range(first, end, LANE_COUNT):
            dx, dy = load_offsets(grid, block, tank.x, tank.y)
            squared_distances = dx * dx + dy * dy
            allies = get_team_mask(grid, block, tank.team)
            nearer = (squared_distances < min_squared_distance) & (
                ~allies if relation == ENEMY else allies & (squared_distances > 0)
            )
            # For CALLER only, clear the lanes of the allies whose call has expired.
            for lane in iter_set_bits(nearer * (relation == CALLER)):
                nearer ^= (world.tanks[grid.indices[block + lane]].call_end <= world.state.tick) << lane
            if nearer != 0:
                min_squared_distance = masked_min(squared_distances, nearer)
                lane = find_lowest_bit(nearer & (squared_distances == min_squared_distance))
                nearest_x, nearest_y = extract_lane(dx, lane), extract_lane(dy, lane)
        if end - first == world.state.alive_count or min_squared_distance <= radius * radius:
            return nearest_x, nearest_y
        radius *= 2


@inline
def find_nearest_side(world: World, tank: Tank, relation: int) -> int:
    """Return the side of the chassis of `tank` on which the nearest tank with `relation` lies, ignoring walls.

    The result is 1 for left, 2 for right, 3 for roughly ahead, and 0 if there is no such tank.
    """
    x, y = find_nearest_offset(world, tank, relation)
    cos, sin = get_direction(tank.heading)
    lateral = y * cos - x * sin
    is_ahead = abs(lateral) <= _AHEAD_TANGENT * (x * cos + y * sin)
    return int((is_ahead | (lateral < 0)) + 2 * (is_ahead | (lateral >= 0))) if x or y else 0


@cold
def refresh_alive_index(world: World) -> None:
    """Rebuild `world.tank_grid` and recount `alive_sides`, after tanks have spawned, died or been moved."""
    state = world.state
    alive_teams = 0
    rebuild_index(world.tank_grid, world.tanks, state.player_count)
    # With teams, the live sides are the set bits of `alive_teams`. Without, each live tank is a side.
    for index in range(state.player_count if state.team_count else 0):
        alive_teams |= world.tanks[index].alive << world.tanks[index].team
    state.alive_sides = 0 if state.team_count else state.alive_count
    for _ in iter_set_bits(alive_teams):
        state.alive_sides += 1


@inline
def _compute_pseudo_angle(x: float, y: float) -> float:
    """Return a value from 0 to 4 that increases with the angle of (`x`, `y`). Unlike atan2, it is reproducible."""
    slope = x / (abs(x) + abs(y) + 1e-9)
    return 1 - slope if y >= 0 else 3 + slope


@cold
def group_team_spawns(world: World) -> None:
    """Permute the tanks' positions in `world` so that each team occupies one sector, starting at a random angle."""
    tanks = world.tanks
    tank_count = world.state.player_count
    center_x = center_y = 0.0
    for index in range(tank_count):
        center_x, center_y = center_x + tanks[index].x / tank_count, center_y + tanks[index].y / tank_count
    cos, sin = get_direction(random_int(world.rng, FULL_TURN))
    for tank in tanks[:tank_count]:
        x, y = tank.x - center_x, tank.y - center_y
        tank.speed = _compute_pseudo_angle(x * cos + y * sin, y * cos - x * sin)  # `speed` is scratch before tick 0
    for team in range(world.state.team_count):
        for tank in tanks[:tank_count]:
            # Selection sort: each tank of `team` takes the smallest angle that any later team holds.
            for other in tanks[: tank_count if tank.team == team else 0]:
                if other.team > team and other.speed < tank.speed:
                    tank.x, tank.y, other.x, other.y = other.x, other.y, tank.x, tank.y
                    tank.speed, other.speed = other.speed, tank.speed


@cold
def share_team_results(world: World) -> None:
    """Set `team_ticks` and `team_life` in `world.stats`.

    A team's survival time is that of its last tank, and its life is the sum over the tanks that survived that long.
    """
    tanks = world.tanks
    stats = world.stats
    for team in range(world.state.team_count):
        max_ticks = life = any_alive = 0
        for index in range(world.state.player_count):
            if tanks[index].team == team:
                max_ticks = max(max_ticks, stats[index].ticks)
                any_alive |= tanks[index].alive
        for index in range(world.state.player_count):
            if tanks[index].team == team and stats[index].ticks == max_ticks and tanks[index].alive == any_alive:
                life += stats[index].life
        for index in range(world.state.player_count):
            if tanks[index].team == team:
                stats[index].team_ticks = max_ticks - stats[index].ticks
                stats[index].team_life = life - stats[index].life
