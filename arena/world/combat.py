"""Step 4 of a tick: guns fire, and each shell's path is swept against the tanks' new positions."""

import math

from arena.brains.signals import FIRE
from arena.bsp.queries import ROOT_NODE, cast_ray
from arena.world.config import WorldConfig
from arena.world.constants import (
    FOCUS_TICKS,
    FULL_TURN,
    HIT_DISTANCE,
    HIT_SIGNAL_TICKS,
    LIFE_PER_SECOND,
    SHELL_RADIUS,
    get_direction,
)
from arena.world.sensors import intersect_cone
from arena.world.spatial_index import LANE_COUNT, get_team_mask, load_offsets, query_range, rebuild_index
from arena.world.state import HIT_SHELL, HIT_TANK, HIT_WALL, IN_FLIGHT, Shell, Tank, World
from arena.world.terrain import is_occluded
from classifier.jit import inline
from classifier.jit.intrinsics import iter_set_bits
from classifier.jit.simd import extract_lane, load_vector

_AIMED_COSINE = 0.93969262  # cos(20 degrees); a shot is blind if no visible enemy is within this angle of the barrel


@inline
def _find_target_distance(world: World, tank: Tank) -> float:
    """Return the distance to the nearest visible enemy within 20 degrees of the barrel of `tank`, or infinity."""
    min_distance = math.inf
    for block in range(0, world.state.alive_count, LANE_COUNT):
        dx, dy = load_offsets(world.tank_grid, block, tank.x, tank.y)
        inside, _ = intersect_cone(dx, dy, tank.heading + tank.turret_angle, _AIMED_COSINE, min_distance)
        for lane in iter_set_bits(inside & ~get_team_mask(world.tank_grid, block, tank.team)):
            x, y = extract_lane(dx, lane), extract_lane(dy, lane)
            if not is_occluded(world.terrain, tank.x, tank.y, x, y):
                min_distance = min(min_distance, math.sqrt(x * x + y * y))
    return min_distance


@inline
def _fire_shell(world: World, tank_index: int) -> None:
    """Create a shell for tank `tank_index`, start its reload, and count and record the shot."""
    state = world.state
    tank = world.tanks[tank_index]
    stats = world.stats[tank_index]
    shell = world.shells[state.shell_count]
    shell.x, shell.y = tank.x, tank.y
    shell.shot_index = state.shot_count
    shell.alive = 1
    shell.owner = tank_index
    shell.owner_id = tank.entity_id
    shell.team = tank.team
    shell.dx, shell.dy = get_direction(tank.heading + tank.turret_angle)
    max_distance = world.terrain.diagonal  # walls are static, so one ray cast covers the whole flight
    shell.wall_distance = max_distance * min(
        cast_ray(
            world.terrain.tree, ROOT_NODE, tank.x, tank.y, shell.dx * max_distance, shell.dy * max_distance, False
        ),
        1.0,
    )
    tank.reload_end = state.tick + world.config.reload_ticks
    tank.pending_cost += world.config.shot_cost
    target_distance = _find_target_distance(world, tank)
    stats.shots += 1
    if target_distance == math.inf:
        stats.blind += 1
    else:
        stats.range_sum += int(target_distance + 0.5)
    if len(world.shots):  # the match is recorded
        shot = world.shots[state.shot_count]
        shot.tick = state.tick
        shot.owner = tank_index
        shot.angle = (tank.heading + tank.turret_angle) & (FULL_TURN - 1)
        shot.x, shot.y = tank.x, tank.y
        shot.distance = shot.credit = 0
        shot.blind = target_distance == math.inf
    state.shell_count += 1
    state.shot_count += 1


@inline
def _sweep_shell(world: World, shell: Shell) -> None:
    """Set `step_length`, `collision_type` and `victim` of `shell` from the first wall or tank in this tick's path."""
    grid = world.tank_grid
    shell.step_length = min(shell.wall_distance, world.config.shell_speed)
    shell.victim = -1
    shell.collision_type = HIT_WALL if shell.wall_distance <= world.config.shell_speed else IN_FLIGHT
    first, end = query_range(grid, shell.x, world.config.shell_speed + HIT_DISTANCE)
    for block in range(first, end, LANE_COUNT):
        dx, dy = load_offsets(grid, block, shell.x, shell.y)
        # Each tank's offset along and across the shell's path. `overshoot` is its distance beyond either end of it.
        axial, lateral = dx * shell.dx + dy * shell.dy, dy * shell.dx - dx * shell.dy
        squared_half_chord = HIT_DISTANCE**2 - lateral * lateral
        overshoot = axial - min(max(axial, 0.0), shell.step_length)
        immune = (
            get_team_mask(grid, block, shell.team)
            if world.state.ignores_allies
            else load_vector(grid.indices, block, LANE_COUNT) == shell.owner
        )
        for lane in iter_set_bits((overshoot * overshoot <= squared_half_chord) & ~immune):
            tank_index = grid.indices[block + lane]
            flight = max(extract_lane(axial, lane) - math.sqrt(extract_lane(squared_half_chord, lane)), 0.0)
            x, y = shell.x + shell.dx * flight, shell.y + shell.dy * flight
            tank = world.tanks[tank_index]
            # A shell that grazes one side of a wall is within HIT_DISTANCE of a tank that touches the other side.
            if flight <= shell.step_length and not is_occluded(world.terrain, x, y, tank.x - x, tank.y - y):
                shell.step_length = flight
                shell.collision_type = HIT_TANK
                shell.victim = tank_index


@inline
def _shells_collide(world: World, shell: Shell, other: Shell) -> bool:
    """Return whether `shell` and `other` touch in this tick before anything else stops either."""
    x, y = other.x - shell.x, other.y - shell.y
    dx, dy = other.dx - shell.dx, other.dy - shell.dy
    # The distance that each shell flies until their closest approach, limited to this tick's paths.
    flight = min(max(-(x * dx + y * dy) / (dx * dx + dy * dy + 1e-300), 0.0), shell.step_length, other.step_length)
    x, y = x + dx * flight, y + dy * flight
    if x * x + y * y > (2 * SHELL_RADIUS) ** 2:
        return False
    return not is_occluded(world.terrain, shell.x + shell.dx * flight, shell.y + shell.dy * flight, x, y)


@inline
def _detect_shell_collisions(world: World) -> None:
    """Mark every pair of shells that collide in this tick as HIT_SHELL."""
    grid = world.shell_grid
    rebuild_index(grid, world.shells, world.state.shell_count)
    contact_range = 2 * (world.config.shell_speed + SHELL_RADIUS)
    for index in range(world.state.shell_count - 1):
        shell = world.shells[grid.indices[index]]
        for block in range(index + 1, query_range(grid, shell.x, contact_range)[1], LANE_COUNT):
            dx, dy = load_offsets(grid, block, shell.x, shell.y)
            for lane in iter_set_bits(dx * dx + dy * dy <= contact_range**2):
                other = world.shells[grid.indices[block + lane]]
                if _shells_collide(world, shell, other):
                    shell.collision_type = other.collision_type = HIT_SHELL


@inline
def _register_hit(world: World, shell: Shell) -> None:
    """Add a pending hit to the victim of `shell`, and start its hit signal on the side that was hit."""
    victim = world.tanks[shell.victim]
    cos, sin = get_direction(victim.heading)
    axial, lateral = shell.dx * cos + shell.dy * sin, shell.dy * cos - shell.dx * sin
    # The index into `hit_signal_end`: 0 for front, 1 for left, 2 for right and 3 for back.
    side = (0 if axial < 0 else 3) if abs(axial) >= abs(lateral) else (1 if lateral > 0 else 2)
    victim.hit_signal_end[side] = world.state.tick + 1 + HIT_SIGNAL_TICKS
    victim.pending_hits += 1
    world.stats[shell.victim].wounds += 1


@inline
def compute_hit_credit(config: WorldConfig, victim_life: int, hit_count: int) -> int:
    """Return the life that `config` awards for one of `hit_count` simultaneous hits on a tank with `victim_life`."""
    return min(config.hit_debit, victim_life // hit_count) if config.conserves_energy else config.hit_credit


@inline
def _credit_hit(world: World, shell: Shell) -> int:
    """Count the hit of `shell` for its owner, and return the life credited: 0 for a dead owner or an allied victim."""
    attacker = world.tanks[shell.owner]
    victim = world.tanks[shell.victim]
    if attacker.entity_id != shell.owner_id:  # the owner died, and another tank has respawned at its index
        return 0
    if victim.team == shell.team:
        world.stats[shell.owner].friendly_hits += 1
        return 0
    world.stats[shell.owner].hits += 1
    # A hit is joint if an ally hit the same victim within the last FOCUS_TICKS.
    is_joint = world.state.tick < victim.focus_end and victim.last_attacker != shell.owner
    world.stats[shell.owner].joint_hits += is_joint and world.tanks[victim.last_attacker].team == shell.team
    victim.last_attacker = shell.owner
    victim.focus_end = world.state.tick + FOCUS_TICKS
    credit = compute_hit_credit(world.config, victim.life, victim.pending_hits)
    attacker.pending_gain += credit * attacker.alive
    return int(credit * attacker.alive)


@inline
def _advance_shells(world: World) -> None:
    """Credit hits, update the recorded shots, move the shells still in flight, and remove the others."""
    kept_count = 0
    for index in range(world.state.shell_count):
        shell = world.shells[index]
        credit = _credit_hit(world, shell) if shell.collision_type == HIT_TANK else 0
        if len(world.shots):
            shot = world.shots[shell.shot_index]
            shot.end_tick = world.state.tick
            shot.collision_type = shell.collision_type
            shot.victim = shell.victim
            shot.distance += shell.step_length
            shot.credit = credit / LIFE_PER_SECOND
        if shell.collision_type == IN_FLIGHT:
            shell.x, shell.y = (
                shell.x + shell.dx * world.config.shell_speed,
                shell.y + shell.dy * world.config.shell_speed,
            )
            shell.wall_distance -= world.config.shell_speed
            if kept_count != index:
                world.shells[kept_count] = shell
            kept_count += 1
    world.state.shell_count = kept_count


@inline
def update_combat(world: World) -> None:
    """Fire the ready guns in `world`, and resolve one tick of flight for every shell. Life changes are left pending."""
    state = world.state
    for index in range(state.alive_count):
        tank_index = world.tank_grid.indices[index]
        if ((world.tanks[tank_index].signals & FIRE) != 0) & (state.tick >= world.tanks[tank_index].reload_end):
            _fire_shell(world, tank_index)
    for index in range(state.shell_count):
        _sweep_shell(world, world.shells[index])
    if state.shell_count > 1:
        _detect_shell_collisions(world)
    for index in range(state.shell_count):
        if world.shells[index].collision_type == HIT_TANK:
            _register_hit(world, world.shells[index])
    _advance_shells(world)
