"""Step 1 of a tick: the radar and all other sensors.

Every tank senses the same world state, and sensing is idempotent. An optional sensor is a `read_*` function, which
returns its signals starting at bit 0, and a branch in `_read_sensors`.
"""

import math

from arena.brains.signals import (
    COIN,
    GUN_READY,
    GUNSIGHT_MASK,
    HIT_FRONT,
    LOW_LIFE,
    SENSOR_SIGNALS,
    TANK_AHEAD_TURRET,
    TANK_LEFT_CHASSIS,
    TANK_LEFT_TURRET,
    TURRET_OFF_LEFT,
    TURRET_OFF_RIGHT,
    WALL_LEFT,
    WHISKER_MASK,
)
from arena.bsp.grids import get_entry_node
from arena.bsp.queries import find_blocked_rays
from arena.world.constants import (
    ALARM_RANGE,
    COIN_TICKS,
    FULL_TURN,
    HIT_DISTANCE,
    SAFETY_RANGE,
    SAFETY_SPREAD,
    TANK_RADIUS,
    TRACK_CELL_SIZE,
    WARNING_TICKS,
    WHISKER_LENGTH,
    get_direction,
    wrap_angle,
)
from arena.world.spatial_index import LANE_COUNT, get_team_mask, load_offsets, query_range
from arena.world.state import Tank, World
from arena.world.teams import ALLY, CALLER, ENEMY, find_nearest_side
from arena.world.terrain import is_occluded
from classifier.jit import inline
from classifier.jit.intrinsics import iter_set_bits
from classifier.jit.rng import mix_seed
from classifier.jit.simd import Vector, extract_lane, load_vector

NO_TARGET = -1
_LEFT, _RIGHT, _AHEAD = 1, 2, 4  # bits of a gunsight reading
_NEAR, _ON_COURSE = 1, 2  # bits of a shell warner reading
_ALARM = SENSOR_SIGNALS["alarm"]
_TRACKER = SENSOR_SIGNALS["tracker"]
_MICROPHONE = SENSOR_SIGNALS["microphone"]
_GUNSIGHT = SENSOR_SIGNALS["gunsight"]
_SHELL_WARNER = SENSOR_SIGNALS["shell_warner"]
_BEACON = SENSOR_SIGNALS["beacon"]
_SAFETY = SENSOR_SIGNALS["safety"]
_RADIO = SENSOR_SIGNALS["radio"]


@inline
def compute_intercept_ticks(x: float, y: float, dx: float, dy: float, shell_speed: float) -> float:
    """Return the flight time, in ticks, of a shell of `shell_speed` that intercepts a target with constant velocity.

    (`x`, `y`) is the target's offset from the gun, and (`dx`, `dy`) its velocity in units per tick.
    """
    # The positive root t of |(x, y) + t * (dx, dy)| = shell_speed * t.
    receding = x * dx + y * dy
    speed_margin = shell_speed**2 - dx * dx - dy * dy
    return (receding + math.sqrt(receding * receding + speed_margin * (x * x + y * y))) / speed_margin


@inline
def _compute_discriminant(x: Vector, y: Vector, dx: Vector, dy: Vector) -> Vector:
    """Return the discriminant of |(x, y) - t * (dx, dy)| = HIT_DISTANCE in t. It is negative for a miss."""
    closing = x * dx + y * dy
    return closing * closing - (dx * dx + dy * dy) * (x * x + y * y - HIT_DISTANCE**2)


@inline
def is_on_course(x: Vector, y: Vector, dx: Vector, dy: Vector) -> Vector:
    """Return whether a shell with relative velocity (`dx`, `dy`) will hit a tank at offset (`x`, `y`) from it.

    The arguments are scalars, or SIMD vectors for which the result is a lane mask.
    """
    return (x * dx + y * dy > 0) & (_compute_discriminant(x, y, dx, dy) >= 0)


@inline
def compute_impact_ticks(x: float, y: float, dx: float, dy: float) -> float:
    """Return the ticks until impact, for `x`, `y`, `dx` and `dy` for which `is_on_course` holds."""
    return max(x * dx + y * dy - math.sqrt(_compute_discriminant(x, y, dx, dy)), 0.0) / (dx * dx + dy * dy)


@inline
def read_internal_state(world: World, tank: Tank) -> int:
    """Return the gun, turret offset, low life, bump and hit signals of `tank`, at their status positions."""
    state = world.state
    turret = wrap_angle(tank.turret_angle)
    signals = tank.bump_signals | (GUN_READY * (state.tick >= tank.reload_end))
    signals |= LOW_LIFE * (3 * tank.life < state.start_life)
    tolerance = world.config.turret_turn_rate / 2
    signals |= (TURRET_OFF_LEFT * (turret < -tolerance)) | (TURRET_OFF_RIGHT * (turret > tolerance))
    # The four hit signals are consecutive bits: front, left, right and back.
    for side in range(4):
        signals |= (HIT_FRONT << side) * (state.tick < tank.hit_signal_end[side])
    return int(signals)


@inline
def _get_whisker_ray(angle: int) -> tuple[float, float]:
    cos, sin = get_direction(angle)
    return cos * WHISKER_LENGTH, sin * WHISKER_LENGTH


@inline
def read_whiskers(world: World, tank: Tank) -> int:
    """Return the wall signals of `tank`: whether short rays ahead and 45 degrees to each side hit a wall."""
    if not tank.sense_mask & WHISKER_MASK:
        return 0
    rays = (
        _get_whisker_ray(tank.heading - FULL_TURN // 8),
        _get_whisker_ray(tank.heading),
        _get_whisker_ray(tank.heading + FULL_TURN // 8),
    )
    # The three wall signals are consecutive bits, so multiplying shifts the rays' mask to WALL_LEFT.
    return (find_blocked_rays(world.terrain.tree, tank.entry_node, tank.x, tank.y, rays) * WALL_LEFT) & tank.sense_mask


@inline
def intersect_cone(dx: Vector, dy: Vector, angle: int, cosine: float, radius: float) -> tuple[int, Vector]:
    """Return the lane mask of the offsets (`dx`, `dy`) inside a cone, and each one's distance right of its axis.

    The cone points along `angle` (in steps), is `radius` units long, and `cosine` is that of half its field.
    """
    cos, sin = get_direction(angle)
    squared_distance = dx * dx + dy * dy
    axial = dx * cos + dy * sin
    inside = (squared_distance <= radius * radius) & (axial > 0) & (axial * axial >= squared_distance * cosine**2)
    return inside, dy * cos - dx * sin


@inline
def _encode_contact(inside: int, lateral: float, half_width: float) -> int:
    """Return left, right and ahead bits for a tank `lateral` units off a cone's axis, if bit 0 of `inside` is set."""
    # 1 is left and 2 is right. 4 is added for ahead, which is within `half_width` of the axis.
    return (inside & 1) * (1 + (lateral >= 0) + 4 * (abs(lateral) <= half_width))


@inline
def is_radar_blocked(world: World, tank: Tank, x: float, y: float) -> bool:
    """Return whether walls block radar in `world` and one lies between `tank` and the offset (`x`, `y`)."""
    return bool(world.config.radar_blocked and is_occluded(world.terrain, tank.x, tank.y, x, y))


@inline
def read_radar(world: World, tank: Tank) -> int:
    """Return the chassis and turret radar signals of `tank`, at their status positions.

    If the tank uses the gunsight, also set `tank.target_index` to the nearest enemy visible in the turret's cone.
    """
    grid = world.tank_grid
    aim = tank.heading + tank.turret_angle
    signals = 0
    tank.target_index = NO_TARGET
    min_squared_distance = math.inf if tank.sense_mask & GUNSIGHT_MASK else 0.0
    first, end = query_range(grid, tank.x, max(tank.chassis_range, tank.turret_range))
    for block in range(first, end, LANE_COUNT):
        dx, dy = load_offsets(grid, block, tank.x, tank.y)
        in_chassis_cone, chassis_lateral = intersect_cone(dx, dy, tank.heading, tank.chassis_cosine, tank.chassis_range)
        in_turret_cone, turret_lateral = intersect_cone(dx, dy, aim, tank.turret_cosine, tank.turret_range)
        for lane in iter_set_bits((in_chassis_cone | in_turret_cone) & ~get_team_mask(grid, block, tank.team)):
            chassis = _encode_contact(in_chassis_cone >> lane, extract_lane(chassis_lateral, lane), 2 * TANK_RADIUS)
            turret = _encode_contact(in_turret_cone >> lane, extract_lane(turret_lateral, lane), HIT_DISTANCE)
            # Multiplying shifts a contact's bits to its cone's signals. Only signals not yet set need a ray cast.
            new_signals = (chassis * TANK_LEFT_CHASSIS | turret * TANK_LEFT_TURRET) & tank.sense_mask & ~signals
            x, y = extract_lane(dx, lane), extract_lane(dy, lane)
            is_nearer = (in_turret_cone >> lane) & (x * x + y * y < min_squared_distance)
            if not new_signals | is_nearer or is_radar_blocked(world, tank, x, y):
                continue
            if is_nearer:
                tank.target_index = grid.indices[block + lane]
                min_squared_distance = x * x + y * y
            if new_signals & TANK_AHEAD_TURRET:  # a corner may still block the line of fire
                cos, sin = get_direction(aim)
                flight = x * cos + y * sin - math.sqrt(HIT_DISTANCE**2 - extract_lane(turret_lateral, lane) ** 2)
                new_signals ^= TANK_AHEAD_TURRET * is_radar_blocked(world, tank, cos * flight, sin * flight)
            signals |= new_signals
    return signals


@inline
def read_alarm(world: World, tank: Tank) -> int:
    """Return 1 if an enemy is within a noisy radius of `tank`, ignoring walls, else 0."""
    # Eight noise bits (bit 0 is the coin) scale the radius by 0.5 to 1.5.
    radius = ALARM_RANGE * (0.5 + ((tank.noise_bits >> 1) & 255) / 255)
    first, end = query_range(world.tank_grid, tank.x, radius)
    for block in range(first, end, LANE_COUNT):
        dx, dy = load_offsets(world.tank_grid, block, tank.x, tank.y)
        if (dx * dx + dy * dy <= radius * radius) & ~get_team_mask(world.tank_grid, block, tank.team):
            return 1
    return 0


@inline
def read_tracker(world: World, tank: Tank) -> int:
    """Return the direction of an enemy track under `tank`: 1 for left, 2 for right, 3 for ahead, 0 for no track."""
    track = world.tracks[int(tank.y / TRACK_CELL_SIZE), int(tank.x / TRACK_CELL_SIZE)]
    if track.expiry_tick <= world.state.track_tick_offset + world.state.tick or track.team == tank.team:
        return 0
    relative_angle = wrap_angle(track.angle - tank.heading)
    return (relative_angle <= FULL_TURN // 8) | ((relative_angle >= -FULL_TURN // 8) << 1)


@inline
def read_microphone(world: World, tank: Tank) -> int:
    """Return the side of `tank` on which the nearest enemy lies, encoded as by `find_nearest_side`."""
    return find_nearest_side(world, tank, ENEMY)


@inline
def read_gunsight(world: World, tank: Tank) -> int:
    """Return _LEFT or _RIGHT for the side of the barrel of `tank` on which the intercept point with its target lies.

    _AHEAD is added if a shell fired now would hit. The result is 0 if `read_radar` found no target.
    """
    if tank.target_index == NO_TARGET:
        return 0
    target = world.tanks[tank.target_index]
    cos, sin = get_direction(tank.heading + tank.turret_angle)
    x, y = target.x - tank.x, target.y - tank.y
    dx, dy = target.moved_x, target.moved_y
    ticks = compute_intercept_ticks(x, y, dx, dy, world.config.shell_speed)
    side = _LEFT if (y + dy * ticks) * cos - (x + dx * ticks) * sin < 0 else _RIGHT
    relative_dx, relative_dy = cos * world.config.shell_speed - dx, sin * world.config.shell_speed - dy
    if not is_on_course(x, y, relative_dx, relative_dy):
        return side
    flight = world.config.shell_speed * compute_impact_ticks(x, y, relative_dx, relative_dy)
    return side + _AHEAD * (not is_radar_blocked(world, tank, cos * flight, sin * flight))


@inline
def update_shell_arrays(world: World) -> None:
    """Copy the shells in flight into `world.shell_arrays`, once per tick for all tanks."""
    shells = world.shell_arrays
    for index in range(world.state.shell_count):
        shell = world.shells[index]
        shells.x[index], shells.y[index] = shell.x, shell.y
        shells.dx[index], shells.dy[index] = shell.dx * world.config.shell_speed, shell.dy * world.config.shell_speed
        shells.immune_id[index] = shell.team if world.state.ignores_allies else shell.owner_id


@inline
def read_shell_warner(world: World, tank: Tank) -> int:
    """Return _NEAR if a harmful shell makes its closest approach to `tank` within WARNING_TICKS, else 0.

    _ON_COURSE is added if such a shell will hit the tank at its current velocity.
    """
    shells = world.shell_arrays
    reading = 0
    immune_id = tank.team if world.state.ignores_allies else tank.entity_id
    for block in range(0, world.state.shell_count, LANE_COUNT):
        x, y = tank.x - load_vector(shells.x, block, LANE_COUNT), tank.y - load_vector(shells.y, block, LANE_COUNT)
        dx = load_vector(shells.dx, block, LANE_COUNT) - tank.moved_x
        dy = load_vector(shells.dy, block, LANE_COUNT) - tank.moved_y
        closing = x * dx + y * dy
        valid_lanes = (1 << min(world.state.shell_count - block, LANE_COUNT)) - 1
        # The closest approach is in closing / (dx² + dy²) ticks.
        near = valid_lanes & (closing > 0) & (closing <= WARNING_TICKS * (dx * dx + dy * dy))
        near &= load_vector(shells.immune_id, block, LANE_COUNT) != immune_id
        reading |= _NEAR * (near != 0)
        for lane in iter_set_bits(near & is_on_course(x, y, dx, dy)):
            ticks = compute_impact_ticks(
                extract_lane(x, lane), extract_lane(y, lane), extract_lane(dx, lane), extract_lane(dy, lane)
            )
            reading |= _ON_COURSE * (ticks * world.config.shell_speed <= world.shells[block + lane].wall_distance)
    return reading


@inline
def read_beacon(world: World, tank: Tank) -> int:
    """Return the side of `tank` on which the nearest ally lies, encoded as by `find_nearest_side`."""
    return find_nearest_side(world, tank, ALLY) if world.state.team_count else 0


@inline
def read_safety(world: World, tank: Tank) -> int:
    """Return 1 if a visible ally is in the line of fire of `tank`, widened with distance to allow for movement."""
    grid = world.tank_grid
    cos, sin = get_direction(tank.heading + tank.turret_angle)
    first, end = query_range(grid, tank.x, 2 * SAFETY_RANGE)
    for block in range(first, end if world.state.team_count else first, LANE_COUNT):
        dx, dy = load_offsets(grid, block, tank.x, tank.y)
        axial, lateral = dx * cos + dy * sin, dy * cos - dx * sin
        width = axial * SAFETY_SPREAD + HIT_DISTANCE
        in_line = (axial > 0) & (axial <= SAFETY_RANGE) & (lateral * lateral <= width * width)
        for lane in iter_set_bits(in_line & get_team_mask(grid, block, tank.team)):
            if not is_occluded(world.terrain, tank.x, tank.y, extract_lane(dx, lane), extract_lane(dy, lane)):
                return 1
    return 0


@inline
def read_radio(world: World, tank: Tank) -> int:
    """Return the side of `tank` on which the nearest calling ally lies, encoded as by `find_nearest_side`."""
    has_active_call = world.state.team_count != 0 and world.state.tick < world.state.call_end
    return find_nearest_side(world, tank, CALLER) if has_active_call else 0


@inline
def _shift_to_mask(reading: int, mask: int) -> int:
    """Shift `reading`, whose bits start at bit 0, to the lowest bit of `mask`."""
    return reading * (mask & -mask)


@inline
def _read_sensors(world: World, tank: Tank) -> int:
    """Return the signals of the radar and of each optional sensor that `tank.sense_mask` selects."""
    signals = read_radar(world, tank)
    if tank.sense_mask & _ALARM:
        signals |= _shift_to_mask(read_alarm(world, tank), _ALARM)
    if tank.sense_mask & _TRACKER:
        signals |= _shift_to_mask(read_tracker(world, tank), _TRACKER)
    if tank.sense_mask & _MICROPHONE:
        signals |= _shift_to_mask(read_microphone(world, tank), _MICROPHONE)
    if tank.sense_mask & _GUNSIGHT:
        signals |= _shift_to_mask(read_gunsight(world, tank), _GUNSIGHT)
    if tank.sense_mask & _SHELL_WARNER:
        signals |= _shift_to_mask(read_shell_warner(world, tank), _SHELL_WARNER)
    if tank.sense_mask & _BEACON:
        signals |= _shift_to_mask(read_beacon(world, tank), _BEACON)
    if tank.sense_mask & _SAFETY:
        signals |= _shift_to_mask(read_safety(world, tank), _SAFETY)
    if tank.sense_mask & _RADIO:
        signals |= _shift_to_mask(read_radio(world, tank), _RADIO)
    return signals


@inline
def update_sensors(world: World) -> None:
    """Recompute `signals` for every live tank in `world`, keeping only its latched action bits."""
    update_shell_arrays(world)
    # Branch-free work has its own loop, so that the CPU can pipeline several tanks.
    noise_seed = mix_seed(world.state.seed, world.state.tick // COIN_TICKS)
    for index in range(world.state.alive_count):
        tank = world.tanks[world.tank_grid.indices[index]]
        tank.entry_node = get_entry_node(world.terrain.entry_grid, tank.x, tank.y)
        tank.noise_bits = mix_seed(noise_seed, tank.entity_id)
        tank.signals = (tank.signals & tank.latch_mask) | read_internal_state(world, tank)
        tank.signals |= COIN * (tank.noise_bits & 1)
    for index in range(world.state.alive_count):
        tank = world.tanks[world.tank_grid.indices[index]]
        tank.signals |= read_whiskers(world, tank)
    for index in range(world.state.alive_count):
        tank = world.tanks[world.tank_grid.indices[index]]
        tank.signals |= _read_sensors(world, tank)
