"""The records and arrays of a world, which is allocated once and reused for many matches."""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from arena.brains.controllers import ControllerBuffers
from arena.brains.signals import ALL_SENSES
from arena.settings import Settings
from arena.settings.model import MAX_TEAMS
from arena.world.config import WorldConfig, build_world_config
from arena.world.constants import TRACK_CELL_SIZE
from arena.world.spatial_index import LANE_COUNT, PADDING_X, SpatialIndex
from arena.world.terrain import Terrain, get_terrain
from classifier.jit import BitArray, FloatArray, Index, IndexArray, IntArray, RecordArray, RngState, make_struct_dtype
from classifier.jit.simd import allocate_aligned
from maps import Map

IN_FLIGHT, HIT_WALL, HIT_TANK, HIT_SHELL = range(4)  # values of `collision_type`
VISITED_GRID_SIZE = 64  # cells on each side of the coverage grid, which wraps around on larger maps
NO_CACHED_INPUT = -1
_MAX_UNSORTED_TANKS = 24  # up to this count the spatial index has a single cell
STEADY_STATE_TICKS = 900  # the length of a match in which dead tanks respawn


class Tank:
    x: float
    y: float
    heading: int
    turret_angle: int  # relative to the heading
    left_level: float  # the signed speed of each motor, up to FULL_MOTOR_LEVEL
    right_level: float
    turret_level: float
    heading_remainder: float  # the fraction of an angle step that has been turned but not yet applied
    turret_remainder: float
    speed: float
    step_x: float  # the displacement that its treads request this tick
    step_y: float
    moved_x: float  # its actual displacement in the last tick
    moved_y: float
    near_wall: int  # whether that step may touch a wall
    entry_node: Index  # the BSP node at which its short-range queries start
    alive: int
    life: int
    signals: int
    sense_mask: int  # the senses to compute, because something reads them
    target_index: int  # the gunsight's target
    noise_bits: int  # random bits, redrawn with the coin
    cache_key_mask: int  # the signals on which its actions depend
    cached_input: int  # those signals when its brain was last evaluated
    cached_actions: int
    bump_signals: int
    reload_end: int
    hit_signal_end: Annotated[IntArray, (np.int64, 4)]  # front, left, right, back
    last_left: int  # the direction in which each motor last reached half speed, to count reversals
    last_right: int
    last_spin: int
    cost_per_tick: int
    pending_cost: int  # this tick's costs
    pending_hits: int  # this tick's hits on it
    pending_gain: int  # this tick's credit for its hits
    chassis_cosine: float  # of half the cone's field
    chassis_range: float
    turret_cosine: float
    turret_range: float
    spawn_tick: int
    tree_seed: int  # seeds a tree's random choices
    latch_mask: int  # the action bits that persist between ticks
    is_external: int  # a human or an agent supplies `external_actions`
    external_actions: int
    entity_id: int  # unique within a match, also across respawns at one index
    team: int
    call_end: int  # the tick at which its last call expires
    last_attacker: int  # the index of the last enemy that hit it
    focus_end: int  # until this tick, a hit by an ally of `last_attacker` is a joint hit


class TankStats:
    """One tank's counters for one match. Most fields count ticks or events."""

    ticks: int
    life: int  # at the end; zero or negative for a dead tank
    moving: int
    cells_visited: int
    shots: int
    blind: int  # shots with no visible enemy near the line of fire
    range_sum: int  # the distances to the targets of aimed shots, summed
    hits: int
    wounds: int  # hits taken
    tread_reversals: int
    turret_reversals: int
    bumping: int
    sighting_ticks: int  # counted only where a score needs it
    # Counted only if `config.has_costs`:
    tread_ticks: int  # each running tread counts
    turret_ticks: int
    sensor_cost: int  # life spent on sensors
    life_integral: int  # the sum over ticks of its life, in ticks
    # Counted only in team matches:
    team_ticks: int  # these two are the team's result minus the tank's own
    team_life: int
    friendly_hits: int
    joint_hits: int  # on a tank that an ally has just hit
    spacing: int  # the sum of periodic samples of the distance to the nearest ally
    spacing_samples: int


class Shell:
    x: float
    y: float
    dx: float  # a unit vector
    dy: float
    wall_distance: float  # remaining flight to the first wall
    step_length: float  # its flight in this tick
    collision_type: int
    victim: int
    alive: int
    owner: int  # tank index
    owner_id: int  # entity ID
    team: int
    shot_index: int


class Track:
    expiry_tick: int
    angle: Annotated[int, np.int32]
    team: Annotated[int, np.int32]


class MatchState:
    tick: int
    seed: int
    last_tick: int
    player_count: int
    team_count: int  # at the start; 0 in a free-for-all
    ignores_allies: int  # shells pass through allies
    min_sides: int  # the match terminates when fewer sides are alive
    alive_sides: int
    alive_count: int
    call_end: int  # the latest `call_end` of any tank
    start_life: int
    free_energy: int
    shell_count: int
    shot_count: int
    entity_count: int
    track_tick_offset: int  # added to tracks' timestamps, so that those of earlier matches have expired
    forced_sensor_mask: int  # senses that are computed whether or not a brain reads them
    sighting_mask: int  # senses that count toward `sighting_ticks`


class Pose:
    """One tank in one recorded frame: its state as it sensed, and the actions that it chose."""

    x: float
    y: float
    life: int
    status: Annotated[int, np.uint32]
    extended_signals: Annotated[int, np.uint32]  # signal bits 32 and up
    entity_id: Annotated[int, np.int32]
    heading: Annotated[int, np.int16]
    aim: Annotated[int, np.int16]
    alive: bool


class Shot:
    """One shell's recorded flight, from `tick` to `end_tick`."""

    tick: Annotated[int, np.int32]
    owner: Annotated[int, np.int16]
    angle: Annotated[int, np.int16]
    x: Annotated[float, np.float32]
    y: Annotated[float, np.float32]
    distance: Annotated[float, np.float32]
    end_tick: Annotated[int, np.int32]
    collision_type: Annotated[int, np.int16]
    victim: Annotated[int, np.int16]
    credit: Annotated[float, np.float32]  # seconds
    blind: Annotated[int, np.int32]


type StatsArray = RecordArray  # `TankStats` records
type TankArray = RecordArray  # `Tank` records
type ShellArray = RecordArray  # `Shell` records
type PoseArray = RecordArray  # `Pose` records
type ShotArray = RecordArray  # `Shot` records

TANK_DTYPE, STATS_DTYPE, SHELL_DTYPE, TRACK_DTYPE, MATCH_STATE_DTYPE, POSE_DTYPE, SHOT_DTYPE = map(
    make_struct_dtype, (Tank, TankStats, Shell, Track, MatchState, Pose, Shot)
)


class ShellArrays(NamedTuple):
    """The shells in flight as a structure of arrays, for the shell warner's SIMD loop."""

    x: FloatArray
    y: FloatArray
    dx: FloatArray  # units per tick
    dy: FloatArray
    immune_id: IndexArray  # the entity ID or the team that each cannot hit


class World(NamedTuple):
    terrain: Terrain
    config: WorldConfig
    state: MatchState
    rng: RngState
    teams: IndexArray  # by tank index; empty in a free-for-all
    tanks: TankArray
    stats: StatsArray
    controllers: ControllerBuffers
    visited_cells: BitArray  # (tank_count, VISITED_GRID_SIZE): one word for each row of the coverage grid
    tracks: RecordArray  # (rows, columns) of `Track`; empty if the tracker is disabled
    shells: ShellArray
    tank_grid: SpatialIndex  # its `indices` also list the live tanks
    shell_grid: SpatialIndex
    shell_arrays: ShellArrays
    poses: PoseArray  # (frame_count, tank_count); this and `shots` are empty unless the match is recorded
    shots: ShotArray
    cancel_flag: IntArray  # (1,): another thread sets it to cancel the match


def create_world(
    settings: Settings,
    game_map: Map,
    tank_count: int,
    capacity: int,
    recorded: bool = False,
    cancel_flag: IntArray | None = None,
    teams: IndexArray | None = None,
) -> World:
    """Allocate a world on `game_map` for up to `tank_count` tanks with brains of up to `capacity` genes.

    If `recorded`, it stores poses and shots. `teams` gives each tank's team, and defaults to what `settings` implies.
    See `World` for `cancel_flag`.
    """
    terrain = get_terrain(game_map, tank_count)
    config = build_world_config(settings)
    frame_count = max(int(config.time_limit), STEADY_STATE_TICKS) + 1 if recorded else 0
    # A shell flies at most the map's diagonal, and each tank fires at most once in `reload_ticks`.
    shell_capacity = tank_count * (int(terrain.diagonal / (config.shell_speed * config.reload_ticks)) + 2)
    track_shape = (
        (int(game_map.height / TRACK_CELL_SIZE) + 1, int(game_map.width / TRACK_CELL_SIZE) + 1)
        if settings.has_sensor("tracker")
        else (0, 0)
    )
    state: Any = allocate_aligned(1, (np.record, MATCH_STATE_DTYPE))[0]
    state.forced_sensor_mask = ALL_SENSES if recorded else 0
    teams = assign_teams(settings, tank_count) if teams is None else teams
    state.team_count = teams.max(initial=-1) + 1
    state.ignores_allies = state.team_count and not settings.friendly_fire
    return World(
        terrain=terrain,
        config=config,
        state=state,
        rng=allocate_aligned(1, np.int64),
        teams=np.array(teams, np.int64),
        tanks=allocate_aligned(tank_count, TANK_DTYPE),
        stats=allocate_aligned(tank_count, STATS_DTYPE),
        controllers=ControllerBuffers.create_empty(tank_count, capacity),
        visited_cells=allocate_aligned((tank_count, VISITED_GRID_SIZE), np.int64),
        tracks=np.zeros(track_shape, TRACK_DTYPE),
        shells=allocate_aligned(shell_capacity, SHELL_DTYPE),
        tank_grid=_create_spatial_index(tank_count, tank_count, game_map.width),
        shell_grid=_create_spatial_index(shell_capacity, tank_count, game_map.width),
        shell_arrays=ShellArrays(
            *(allocate_aligned(shell_capacity + LANE_COUNT, dtype) for dtype in (float, float, float, float, np.uint32))
        ),
        poses=np.empty((frame_count, tank_count), POSE_DTYPE),
        shots=np.empty(tank_count * math.ceil(frame_count / config.reload_ticks), SHOT_DTYPE),
        cancel_flag=np.zeros(1, np.int64) if cancel_flag is None else cancel_flag,
    )


def assign_teams(settings: Settings, tank_count: int) -> IndexArray:
    """Return the team of each of `tank_count` tanks under `settings`, round-robin; empty for a free-for-all."""
    team_count = min(max(math.ceil(tank_count / settings.team_size), 2), MAX_TEAMS)
    has_teams = settings.team_size > 1 and tank_count > team_count
    return np.arange(tank_count if has_teams else 0) % team_count


def _create_spatial_index(capacity: int, tank_count: int, width: float) -> SpatialIndex:
    """Allocate an index of `capacity` entries, with cells sized for `tank_count` tanks on a map of `width` units."""
    cell_count = tank_count // 4 if tank_count > _MAX_UNSORTED_TANKS else 1
    x, y = (allocate_aligned(capacity + 2 * LANE_COUNT, np.float64) for _ in range(2))
    x[:] = PADDING_X
    indices, teams = (allocate_aligned(capacity + LANE_COUNT, np.uint32) for _ in range(2))
    cells_per_unit = cell_count / width if cell_count > 1 else 0.0
    return SpatialIndex(x, y, indices, teams, allocate_aligned(cell_count + 1, np.int64), cells_per_unit)
