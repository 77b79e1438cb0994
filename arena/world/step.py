"""The tick loop that runs every match, with step 2 (choosing actions) and step 5 (applying life changes)."""

import math

from arena.brains.batch import GenomeBatch
from arena.brains.controllers import evaluate_controller, is_memoizable
from arena.brains.signals import (
    ACTUATOR_MASK,
    CALL,
    SENSOR_SIGNALS,
    STATUS_ACTIONS,
    STATUS_BIT_COUNT,
    pack_status,
    unpack_status,
)
from arena.world.combat import update_combat
from arena.world.config import WorldConfig
from arena.world.constants import CALL_TICKS, FULL_TURN
from arena.world.movement import move_tanks
from arena.world.sensors import update_sensors
from arena.world.spawn import reset_match
from arena.world.state import NO_CACHED_INPUT, MatchState, World
from arena.world.teams import ALLY, find_nearest_offset, refresh_alive_index, share_team_results
from classifier.jit import IndexArray, cold, inline, kernel, subroutine
from classifier.jit.intrinsics import atomic_load
from classifier.jit.rng import mix_seed

_RADIO = SENSOR_SIGNALS["radio"]
_SPACING_SAMPLE_TICKS = 30


@inline
def step_world(world: World, tick_count: int, has_sensed: bool) -> None:
    """Advance `world` by `tick_count` ticks, or until the match is over or cancelled.

    On return the tanks have sensed the next tick, so a following call can pass `has_sensed` to skip that step.
    """
    end_tick = world.state.tick + tick_count
    while True:
        if not has_sensed:
            update_sensors(world)  # step 1
        if world.state.tick >= end_tick or is_match_over(world.state) or is_cancelled(world):
            break
        choose_actions(world)  # step 2
        _record_poses(world)
        move_tanks(world)  # step 3
        update_combat(world)  # step 4
        apply_life_changes(world)  # step 5
        world.state.tick += 1
        has_sensed = False
    _record_poses(world)
    share_team_results(world)


@subroutine
def run_ticks(world: World, tick_count: int) -> None:
    """Advance `world` by up to `tick_count` ticks. Callers share this one compiled copy of `step_world`."""
    step_world(world, tick_count, False)


@inline
def run_to_end(world: World) -> None:
    """Advance `world` until the match is over or cancelled."""
    run_ticks(world, world.state.last_tick)


@kernel
def start_match(world: World, genomes: GenomeBatch, participants: IndexArray, seed: int) -> None:
    """Start a match in `world` from `seed`, with one tank for each index into `genomes` in `participants`."""
    reset_match(world, genomes, participants, seed)


@kernel
def advance_match(world: World, tick_count: int) -> None:
    """Advance `world` by up to `tick_count` ticks: the entry point to `run_ticks` from Python."""
    run_ticks(world, tick_count)


@kernel
def reindex_tanks(world: World) -> None:
    """Rebuild the spatial index of `world` after Python code has moved tanks."""
    refresh_alive_index(world)


@inline
def is_cancelled(world: World) -> bool:
    """Return whether another thread has set `world.cancel_flag`."""
    return bool(atomic_load(world.cancel_flag, 0))


@inline
def is_terminated(state: MatchState) -> bool:
    """Return whether too few sides are alive in `state` for the match to continue."""
    return bool(state.alive_sides < state.min_sides)


@inline
def is_match_over(state: MatchState) -> bool:
    """Return whether the match in `state` has terminated or reached its time limit."""
    return is_terminated(state) or bool(state.tick >= state.last_tick)


@inline
def choose_actions(world: World) -> None:
    """Write the actions of every live tank in `world` into its `signals`, from its brain or `external_actions`."""
    for index in range(world.state.alive_count):
        tank_index = world.tank_grid.indices[index]
        tank = world.tanks[tank_index]
        actions = tank.external_actions if tank.is_external else _get_memoized_actions(world, tank_index)
        tank.signals = (tank.signals & ~STATUS_ACTIONS) | (actions & STATUS_ACTIONS)
        tank.bump_signals = 0
        if actions & CALL and world.config.sense_mask & _RADIO:
            tank.signals |= CALL
            tank.call_end = world.state.call_end = world.state.tick + 1 + CALL_TICKS


@inline
def _get_memoized_actions(world: World, tank_index: int) -> int:
    """Return the actions of tank `tank_index`. On most ticks its inputs are unchanged, so the last result is reused."""
    tank = world.tanks[tank_index]
    cache_key = tank.signals & tank.cache_key_mask
    if cache_key != tank.cached_input:
        tank.cached_actions = _evaluate_brain(world, tank_index)
        tank.cached_input = cache_key if is_memoizable(world.controllers.headers[tank_index]) else NO_CACHED_INPUT
    return int(tank.cached_actions)


@inline
def _evaluate_brain(world: World, tank_index: int) -> int:
    """Evaluate the brain of tank `tank_index` on its signals. Only the action bits of the result are meaningful."""
    tank = world.tanks[tank_index]
    header = world.controllers.headers[tank_index]
    status = pack_status(tank.signals, header.source_mask, header.target_mask)
    age = world.state.tick - tank.spawn_tick
    status, has_match = evaluate_controller(world.controllers, tank_index, status, age, tank.tree_seed)
    # A remapped bit holds an extended signal, so restore the signal that it displaced.
    actions = (status & ~header.target_mask) | (tank.signals & header.target_mask)
    if header.source_mask & CALL:
        actions |= unpack_status(status, header.source_mask, header.target_mask) & CALL
    if header.acts_at_random and not has_match:
        random_bits = mix_seed(mix_seed(~world.state.seed, world.state.tick), tank.entity_id)
        return int((actions & ~ACTUATOR_MASK) | (random_bits & ACTUATOR_MASK))
    return int(actions)


@inline
def compute_harvest(config: WorldConfig, free_energy: int, player_count: int) -> int:
    """Return the life that `config` gives each live tank in one tick, from `free_energy` shared by `player_count`."""
    return int(free_energy * config.harvest / player_count) if config.conserves_energy else 0


@inline
def apply_life_changes(world: World) -> None:
    """Apply the pending gains, costs and hits of all tanks in `world` at once. Tanks with no life left die."""
    state = world.state
    alive_count = state.alive_count
    harvest = compute_harvest(world.config, state.free_energy, state.player_count)
    released_life = 0
    for index in range(alive_count):
        tank_index = world.tank_grid.indices[index]
        tank = world.tanks[tank_index]
        stats = world.stats[tank_index]
        old_life = tank.life
        stats.life = old_life + tank.pending_gain - tank.pending_cost - tank.pending_hits * world.config.hit_debit
        tank.pending_gain = tank.pending_hits = 0
        if stats.life > 0:
            tank.life = stats.life = stats.life + harvest
        else:
            tank.life = tank.alive = 0
            state.alive_count -= 1
        released_life += old_life - tank.life
        stats.ticks += 1
        stats.bumping += tank.bump_signals != 0
        stats.sighting_ticks += (tank.signals & state.sighting_mask) != 0
    state.free_energy += released_life * world.config.conserves_energy
    if state.alive_count < alive_count:
        refresh_alive_index(world)
    if state.team_count and state.tick % _SPACING_SAMPLE_TICKS == 0:
        _sample_spacing(world)


@cold
def _sample_spacing(world: World) -> None:
    """Add each live tank's distance to its nearest ally to its `spacing` counters."""
    for tank_index in world.tank_grid.indices[: world.state.alive_count]:
        x, y = find_nearest_offset(world, world.tanks[tank_index], ALLY)
        world.stats[tank_index].spacing += int(math.sqrt(x * x + y * y) + 0.5)
        world.stats[tank_index].spacing_samples += x != 0 or y != 0


@inline
def _record_poses(world: World) -> None:
    """Store every tank's pose for the current tick, if the match is recorded."""
    if len(world.poses):
        for tank_index in range(world.state.player_count):
            tank = world.tanks[tank_index]
            pose = world.poses[world.state.tick, tank_index]
            pose.x, pose.y = tank.x, tank.y
            pose.life = tank.life
            pose.alive = tank.alive
            pose.entity_id = tank.entity_id
            pose.heading = tank.heading & (FULL_TURN - 1)
            pose.aim = (tank.heading + tank.turret_angle) & (FULL_TURN - 1)
            pose.status = tank.signals * tank.alive
            pose.extended_signals = (tank.signals >> STATUS_BIT_COUNT) * tank.alive
