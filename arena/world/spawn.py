"""Spawning tanks, at the start of a match or to replace a dead tank."""

import math

import numpy as np

from arena.brains.batch import GenomeBatch
from arena.brains.brain import HALF_RADIANS_PER_DEGREE, MAX_CONE_AREA, compute_max_range
from arena.brains.controllers import compute_input_mask, load_controller
from arena.brains.signals import CHASSIS_RADAR, GUNSIGHT_MASK, MEMORY_MASK, STATUS_ACTIONS, TURRET_RADAR
from arena.world.config import SENSOR_MASKS, WorldConfig, compute_starting_life
from arena.world.constants import FULL_TURN, TANK_RADIUS, TICKS_PER_SECOND, TRACK_TICKS, interpolate_cosine
from arena.world.state import NO_CACHED_INPUT, STATS_DTYPE, TANK_DTYPE, World
from arena.world.teams import group_team_spawns, refresh_alive_index
from classifier.jit import IndexArray, cold, inline
from classifier.jit.rng import random_int

_TARGET_SPAWN_DISTANCE = 150.0  # units
_MAX_SPAWN_ATTEMPTS = 32
_SENSOR_MASKS = np.array(list(SENSOR_MASKS.values()))
_ZERO_TANK = np.zeros(1, TANK_DTYPE)
_ZERO_STATS = np.zeros(1, STATS_DTYPE)


@inline
def get_effective_cone(config: WorldConfig, signals: int, field: float, cone_range: float) -> tuple[float, float]:
    """Return the (field, range) that `config` allows a cone with `field` degrees and `cone_range` units.

    The range is 0 if the cone's `signals` are disabled.
    """
    if config.fixed_field:
        field, cone_range = config.fixed_field, config.fixed_range
    if config.radar_capped:
        cone_range = min(cone_range, compute_max_range(field))
    return field, cone_range if config.sense_mask & signals else 0.0


@inline
def compute_sensor_cost(config: WorldConfig, sensor_index: int, input_mask: int, area: float) -> int:
    """Return the life per tick that entry `sensor_index` of SENSOR_MASKS costs a brain that reads `input_mask`.

    The first two entries are cones, for which `config` may charge by `area`, in square units.
    """
    is_charged = (input_mask | config.always_charged_mask) & config.sense_mask & _SENSOR_MASKS[sensor_index]
    area_cost = int(config.area_cost * area / MAX_CONE_AREA) if sensor_index < 2 else 0
    return int(config.sensor_costs[sensor_index] + area_cost if is_charged else 0)


@cold
def spawn_tank(world: World, tank_index: int, genomes: GenomeBatch, genome_index: int, life: int) -> None:
    """Replace tank `tank_index` with a new one that has `life` and the brain `genomes[genome_index]`.

    It inherits the position and reload timer of the tank that it replaces. Its statistics start at zero.
    """
    config = world.config
    header = genomes.headers[genome_index]
    tank = world.tanks[tank_index]
    x, y = tank.x, tank.y
    reload_end = tank.reload_end
    world.tanks[tank_index] = _ZERO_TANK[0]
    world.stats[tank_index] = _ZERO_STATS[0]
    tank.x, tank.y = x, y
    tank.reload_end = reload_end
    tank.heading = random_int(world.rng, FULL_TURN)
    tank.alive = 1
    tank.life = life
    tank.entity_id = world.state.entity_count
    tank.team = world.teams[tank_index] if world.state.team_count else tank.entity_id
    world.state.entity_count += 1
    world.state.alive_count += 1
    for row in range(world.visited_cells.shape[1]):
        world.visited_cells[tank_index, row] = 0

    chassis_field, tank.chassis_range = get_effective_cone(
        config, CHASSIS_RADAR, header.chassis_field, header.chassis_range
    )
    turret_field, tank.turret_range = get_effective_cone(config, TURRET_RADAR, header.turret_field, header.turret_range)
    tank.chassis_cosine = interpolate_cosine(chassis_field * HALF_RADIANS_PER_DEGREE)
    tank.turret_cosine = interpolate_cosine(turret_field * HALF_RADIANS_PER_DEGREE)

    tank.latch_mask = STATUS_ACTIONS if header.latched else MEMORY_MASK
    tank.spawn_tick = world.state.tick
    tank.tree_seed = tank.heading  # replays store the heading, so they can recover the seed
    world.controllers.headers[tank_index] = header
    load_controller(world.controllers, tank_index, genomes.genes[genome_index, : header.gene_count], TICKS_PER_SECOND)
    input_mask = compute_input_mask(header, genomes.genes[genome_index])
    tank.cache_key_mask = input_mask | STATUS_ACTIONS
    tank.cached_input = NO_CACHED_INPUT
    areas = chassis_field * tank.chassis_range**2, turret_field * tank.turret_range**2
    tank.cost_per_tick = config.clock_cost
    for sensor_index in range(len(_SENSOR_MASKS)):
        # The first two sensors are the cones. The cost of any other ignores the area.
        area = areas[min(sensor_index, 1)] * HALF_RADIANS_PER_DEGREE
        tank.cost_per_tick += compute_sensor_cost(config, sensor_index, input_mask, area)
    input_mask |= world.state.forced_sensor_mask | world.state.sighting_mask
    tank.sense_mask = input_mask & config.sense_mask
    tank.chassis_range *= (input_mask & CHASSIS_RADAR) != 0  # a range of 0 skips a cone that nothing reads
    tank.turret_range *= (tank.sense_mask & (TURRET_RADAR | GUNSIGHT_MASK)) != 0


@cold
def choose_spawn_point(world: World, tank_index: int) -> bool:
    """Move tank `tank_index` of `world` to a random spawn point, preferably far from the other tanks.

    Returns False, and leaves the tank unmoved, if every sampled point overlapped another tank.
    """
    points = world.terrain.spawn_points
    tank = world.tanks[tank_index]
    target_gap = min(_TARGET_SPAWN_DISTANCE**2, world.terrain.open_area / world.state.player_count / 2)
    best_gap = (2 * TANK_RADIUS + 1) ** 2  # gaps are squared distances
    found = False
    for _ in range(_MAX_SPAWN_ATTEMPTS):
        point_index = random_int(world.rng, len(points))
        x, y = points[point_index, 0], points[point_index, 1]
        gap = math.inf
        for other in range(world.state.player_count):
            if other != tank_index:
                gap = min(gap, (world.tanks[other].x - x) ** 2 + (world.tanks[other].y - y) ** 2)
        if gap > best_gap:
            tank.x, tank.y = x, y
            best_gap = gap
            found = True
            if gap >= target_gap:
                break
    return found


@cold
def reset_match(world: World, genomes: GenomeBatch, participants: IndexArray, seed: int) -> None:
    """Start a match in `world` from `seed`, with one tank for each index into `genomes` in `participants`."""
    state = world.state
    tanks = world.tanks
    tank_count = len(participants)
    state.track_tick_offset += state.tick + TRACK_TICKS
    state.tick = state.alive_count = state.shell_count = state.shot_count = state.entity_count = state.call_end = 0
    state.seed = world.rng[0] = seed
    state.player_count = tank_count
    state.last_tick = world.config.time_limit
    state.min_sides = min(2, tank_count)
    state.start_life = compute_starting_life(world.config.life, state.team_count or tank_count)
    state.free_energy = world.config.free_energy * tank_count
    for tank_index in range(tank_count):
        tanks[tank_index].x = tanks[tank_index].y = -1e9  # far from every spawn point until it is placed
        tanks[tank_index].reload_end = 0
        spawn_tank(world, tank_index, genomes, participants[tank_index], state.start_life)

    all_placed = True
    for tank_index in range(tank_count):
        all_placed = all_placed and choose_spawn_point(world, tank_index)
    if not all_placed:
        points = world.terrain.packed_spawn_points
        for tank_index in range(tank_count):
            point_index = tank_index * len(points) // tank_count
            tanks[tank_index].x, tanks[tank_index].y = points[point_index, 0], points[point_index, 1]
    for tank_index in range(1, tank_count):  # shuffle, because earlier tanks had more points to choose from
        tank, other = tanks[tank_index], tanks[random_int(world.rng, tank_index + 1)]
        tank.x, tank.y, other.x, other.y = other.x, other.y, tank.x, tank.y
    if state.team_count:
        group_team_spawns(world)
    refresh_alive_index(world)
