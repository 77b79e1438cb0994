"""Step 3 of a tick: tread and turret movement, and collisions with walls and tanks.

A tank may close at most half of its gap to another tank's previous position. So tanks never overlap, regardless of
update order, and a tank slides along another as it does along a wall.
"""

import math
from typing import Any

import numpy as np

from arena.brains.signals import (
    BUMP_BACK,
    BUMP_FRONT,
    FIRE,
    FORWARD_LEFT,
    FORWARD_RIGHT,
    REVERSE_LEFT,
    REVERSE_RIGHT,
    TURN_TURRET_LEFT,
    TURN_TURRET_RIGHT,
)
from arena.bsp.grids import is_clear
from arena.bsp.queries import find_nearest_wall
from arena.world.config import WorldConfig
from arena.world.constants import (
    BRAKING_FACTOR,
    FULL_MOTOR_LEVEL,
    FULL_TURN,
    LIFE_PER_TICK,
    REVERSE_FACTOR,
    TANK_RADIUS,
    TRACK_CELL_SIZE,
    TRACK_TICKS,
    get_direction,
)
from arena.world.spatial_index import LANE_COUNT, load_offsets, query_range, rebuild_index
from arena.world.state import VISITED_GRID_SIZE, Tank, TankStats, World
from classifier.jit import inline, make_struct_dtype
from classifier.jit.intrinsics import iter_set_bits
from classifier.jit.simd import extract_lane

_CONTACT_MARGIN = 1e-6  # extra separation, so that rounding cannot leave a resolved contact touching
_MAX_PUSH_COUNT = 4  # a tank with contacts left after this many pushes does not move
_MIN_MOVING_FRACTION = 0.1  # of full speed; the threshold for the `moving` counter
_VISITED_CELL_SIZE = 100.0


class Drive:
    """The commanded direction (1, -1 or 0) of each tread and of the turret."""

    left: int
    right: int
    spin: int


def _decode_drive(bits: int) -> tuple[int, int, int]:
    left = bool(bits & FORWARD_LEFT) - bool(bits & REVERSE_LEFT)
    right = bool(bits & FORWARD_RIGHT) - bool(bits & REVERSE_RIGHT)
    spin = bool(bits & TURN_TURRET_RIGHT) - bool(bits & TURN_TURRET_LEFT)
    return left, right, spin


_DRIVES = np.array([_decode_drive(bits) for bits in range(FIRE)], make_struct_dtype(Drive))


@inline
def get_drive(signals: int) -> Any:
    """Return the `Drive` record for the tread and turret bits of `signals`."""
    return _DRIVES[signals & (FIRE - 1)]


@inline
def _signal_bump(tank: Tank, dx: float, dy: float) -> None:
    """Set the front or back bump signal of `tank` for a contact in the direction (`dx`, `dy`)."""
    cos, sin = get_direction(tank.heading)
    tank.bump_signals |= BUMP_FRONT if dx * cos + dy * sin >= 0 else BUMP_BACK


@inline
def _find_deepest_contact(world: World, tank: Tank, step_x: float, step_y: float) -> tuple[float, float, float, int]:
    """Return the deepest penetration if `tank` moved by (`step_x`, `step_y`), as (depth, nx, ny, other_index).

    The unit normal (nx, ny) points at the obstacle. `other_index` is its tank index, or -1 for a wall.
    """
    grid = world.tank_grid
    x, y = tank.x + step_x, tank.y + step_y
    max_depth = normal_x = normal_y = 0.0
    other_index = -1
    if tank.near_wall:
        distance, dx, dy = find_nearest_wall(world.terrain.tree, tank.entry_node, x, y, TANK_RADIUS)
        max_depth = TANK_RADIUS - distance
        normal_x, normal_y = dx / distance, dy / distance
    contact_range = 2 * TANK_RADIUS + 4 * world.config.speed  # tanks farther apart cannot touch within a tick
    first, end = query_range(grid, tank.x, contact_range)
    for block in range(first, end, LANE_COUNT):
        offsets_x, offsets_y = load_offsets(grid, block, tank.x, tank.y)
        squared_distances = offsets_x * offsets_x + offsets_y * offsets_y
        for lane in iter_set_bits((squared_distances < contact_range**2) & (squared_distances > 0)):
            distance = math.sqrt(extract_lane(squared_distances, lane))
            dx, dy = extract_lane(offsets_x, lane) / distance, extract_lane(offsets_y, lane) / distance
            depth = step_x * dx + step_y * dy - (distance / 2 - TANK_RADIUS)
            if depth > max_depth:
                max_depth = depth
                normal_x, normal_y = dx, dy
                other_index = grid.indices[block + lane]
    return max_depth, normal_x, normal_y, other_index


@inline
def _resolve_collisions(world: World, tank: Tank, step_x: float, step_y: float) -> tuple[float, float]:
    """Return the displacement (`step_x`, `step_y`) after pushing `tank` out of walls and tanks. Sets bump signals."""
    for _ in range(_MAX_PUSH_COUNT):
        depth, dx, dy, other_index = _find_deepest_contact(world, tank, step_x, step_y)
        if depth <= 0:
            return step_x, step_y
        _signal_bump(tank, dx, dy)
        tank.near_wall = 1  # the push invalidates the distance-field test
        if other_index >= 0:
            _signal_bump(world.tanks[other_index], -dx, -dy)
        step_x, step_y = step_x - dx * (depth + _CONTACT_MARGIN), step_y - dy * (depth + _CONTACT_MARGIN)
    return 0.0, 0.0


@inline
def _slew_motor(level: float, command: int, acceleration: float, deceleration: float) -> float:
    """Return a motor's `level` one tick later, under the direction `command` (1, -1, or 0 to stop).

    The level approaches 0 by at most `deceleration`, and leaves it by at most `acceleration`, which is no larger.
    """
    forward = level * command
    driven = command * min(min(forward + deceleration, max(forward, 0.0) + acceleration), FULL_MOTOR_LEVEL)
    return driven if command else level - min(max(level, -deceleration), deceleration)


@inline
def compute_tread_level(config: WorldConfig, level: float, command: int) -> float:
    """Return a tread's `level` after one tick of `command` (1, -1 or 0) under `config`."""
    return _slew_motor(level, command, config.tread_acceleration, BRAKING_FACTOR * config.tread_acceleration)


@inline
def compute_turret_level(config: WorldConfig, level: float, command: int) -> float:
    """Return a turret's `level` after one tick of `command` (1, -1 or 0) under `config`. It stops at once."""
    return _slew_motor(level, command, config.turret_acceleration, 2 * FULL_MOTOR_LEVEL)


@inline
def compute_chassis_turn(config: WorldConfig, left_level: float, right_level: float) -> float:
    """Return the angle steps that a chassis turns in one tick under `config`, at `left_level` and `right_level`."""
    return (left_level - right_level) * (config.turn_rate / (2 * FULL_MOTOR_LEVEL))


@inline
def compute_turret_turn(config: WorldConfig, level: float) -> float:
    """Return the angle steps that a turret turns in one tick under `config`, at the motor `level`."""
    return level * (config.turret_turn_rate / FULL_MOTOR_LEVEL)


@inline
def _get_fast_direction(level: float) -> int:
    """Return the sign of `level` if it is at least half speed, and otherwise 0."""
    return (level >= FULL_MOTOR_LEVEL / 2) - (level <= -FULL_MOTOR_LEVEL / 2)


@inline
def _count_reversals(tank: Tank, stats: TankStats) -> None:
    """Count in `stats` the motors of `tank` that have gone from half speed one way to half speed the other."""
    left, right = _get_fast_direction(tank.left_level), _get_fast_direction(tank.right_level)
    spin = _get_fast_direction(tank.turret_level)
    stats.tread_reversals += (left * tank.last_left < 0) | (right * tank.last_right < 0)
    stats.turret_reversals += spin * tank.last_spin < 0
    tank.last_left, tank.last_right = left or tank.last_left, right or tank.last_right
    tank.last_spin = spin or tank.last_spin


@inline
def _apply_motor_actions(world: World, tank: Tank, stats: TankStats) -> float:
    """Turn the chassis and turret of `tank`, update its costs and `stats`, and return its speed in units per tick."""
    drive = get_drive(tank.signals)
    left, right, spin = drive.left, drive.right, drive.spin
    tank.left_level = compute_tread_level(world.config, tank.left_level, left)
    tank.right_level = compute_tread_level(world.config, tank.right_level, right)
    tank.turret_level = compute_turret_level(world.config, tank.turret_level, spin)
    chassis_turn = tank.heading_remainder + compute_chassis_turn(world.config, tank.left_level, tank.right_level)
    turret_turn = tank.turret_remainder + compute_turret_turn(world.config, tank.turret_level)
    tank.heading += int(chassis_turn)
    tank.turret_angle += int(turret_turn)
    tank.heading_remainder = chassis_turn - int(chassis_turn)
    tank.turret_remainder = turret_turn - int(turret_turn)
    tank.pending_cost = tank.cost_per_tick
    if world.config.has_costs:
        tread_count = left * left + right * right
        is_turning = spin * spin
        tank.pending_cost += tread_count * world.config.tread_cost + is_turning * world.config.turn_cost
        stats.tread_ticks += tread_count
        stats.turret_ticks += is_turning
        stats.sensor_cost += tank.cost_per_tick - world.config.clock_cost
        stats.life_integral += tank.life // LIFE_PER_TICK
    _count_reversals(tank, stats)
    tread_sum = (tank.left_level + tank.right_level) * (1 / FULL_MOTOR_LEVEL)
    half_speed = world.config.speed / 2
    return tread_sum * (half_speed if tread_sum > 0 else half_speed * REVERSE_FACTOR)


@inline
def _lay_track(world: World, tank: Tank, x: float, y: float, is_reversing: bool) -> None:
    """Mark the track cell of `tank` if moving to (`x`, `y`) leaves it. Until then the tank can read the old track."""
    row, column = int(tank.y / TRACK_CELL_SIZE), int(tank.x / TRACK_CELL_SIZE)
    if row != int(y / TRACK_CELL_SIZE) or column != int(x / TRACK_CELL_SIZE):
        track = world.tracks[row, column]
        track.expiry_tick = world.state.track_tick_offset + world.state.tick + TRACK_TICKS
        track.angle = tank.heading + is_reversing * (FULL_TURN // 2)
        track.team = tank.team


@inline
def _mark_visited_cell(world: World, tank_index: int) -> None:
    """Mark the coverage cell under tank `tank_index`, and count it if this is the first visit."""
    tank = world.tanks[tank_index]
    row = int(tank.y * (1 / _VISITED_CELL_SIZE)) % VISITED_GRID_SIZE
    column = int(tank.x * (1 / _VISITED_CELL_SIZE)) % VISITED_GRID_SIZE
    world.stats[tank_index].cells_visited += (~world.visited_cells[tank_index, row] >> column) & 1
    world.visited_cells[tank_index, row] |= 1 << column


@inline
def move_tanks(world: World) -> None:
    """Turn and move every live tank in `world` according to its action signals, then rebuild `world.tank_grid`."""
    grid = world.tank_grid
    for index in range(world.state.alive_count):
        tank_index = grid.indices[index]
        tank = world.tanks[tank_index]
        tank.speed = _apply_motor_actions(world, tank, world.stats[tank_index])
        cos, sin = get_direction(tank.heading)
        tank.step_x, tank.step_y = cos * tank.speed, sin * tank.speed
        tank.near_wall = not is_clear(
            world.terrain.distance_field, tank.x + tank.step_x, tank.y + tank.step_y, TANK_RADIUS
        )
    for index in range(world.state.alive_count):
        tank_index = grid.indices[index]
        tank = world.tanks[tank_index]
        dx = dy = 0.0
        if tank.speed:
            dx, dy = _resolve_collisions(world, tank, tank.step_x, tank.step_y)
            if len(world.tracks):
                _lay_track(world, tank, tank.x + dx, tank.y + dy, tank.speed < 0)
            tank.x, tank.y = tank.x + dx, tank.y + dy
            world.stats[tank_index].moving += dx * dx + dy * dy > (_MIN_MOVING_FRACTION * world.config.speed) ** 2
        tank.moved_x, tank.moved_y = dx, dy
        _mark_visited_cell(world, tank_index)
    rebuild_index(grid, world.tanks, world.state.player_count)
