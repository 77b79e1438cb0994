"""The kernel that steps a batch of environments: actions in, and observations, rewards and end flags out."""

from typing import NamedTuple

from arena.brains.batch import GenomeBatch
from arena.matches.battles import ACTION_SIGNALS
from arena.matches.stats import compute_survival_score
from arena.world.spawn import reset_match
from arena.world.state import World
from arena.world.step import is_match_over, is_terminated, step_world
from classifier.jit import BitArray, BoolArray, FloatArray, IndexArray, IntArray, SeedArray, cold, inline, kernel
from classifier.jit.rng import mix_seed
from classifier.jit.struct_batch import make_batch_accessor

WIN_REWARD = 5.0
SHARED_FIELDS = ("terrain", "config", "cancel_flag")  # fields of `World` that no match changes, so a batch shares them
COMMAND_STEP, COMMAND_OBSERVE, COMMAND_RESET, COMMAND_SKIP = range(4)
_NEXT_SEED_SALT = 2**40  # differs from every salt that a match mixes with its seed
_get_world = make_batch_accessor(SHARED_FIELDS)


class WorldBatch(NamedTuple):
    """Worlds at a fixed stride in memory, all with the same brain at each player index."""

    first_world: World
    stride_bytes: int
    genomes: GenomeBatch
    participants: IndexArray  # (tank_count,): rows of `genomes`
    action_repeat: int  # ticks per step
    agent_count: IntArray  # (1,): agents per world
    commands: IntArray  # (world_count,): the `COMMAND_*` for the next call
    seeds: SeedArray  # (world_count,): the seed of the next match


class StepBuffers(NamedTuple):
    """A step's inputs and outputs. Arrays from `player_indices` on have a row for each agent, in world-major order."""

    action_masks: BitArray  # (tank_count,): the action bits that do not hold remapped senses
    signal_indices: IndexArray  # (tank_count, observation_size): the signal in each column of an observation
    player_indices: IndexArray
    actions: BoolArray
    observations: FloatArray
    rewards: FloatArray
    terminated: BoolArray
    truncated: BoolArray


@cold
def _is_side_alive(world: World, player_index: int) -> bool:
    """Return whether the tank `player_index` or any of its allies is alive."""
    for other_index in range(world.state.player_count if world.state.team_count else 0):
        if world.tanks[other_index].alive and world.tanks[other_index].team == world.tanks[player_index].team:
            return True
    return bool(world.tanks[player_index].alive)


@cold
def _is_sole_winner(world: World, player_index: int) -> bool:
    """Return whether the tank `player_index` has a higher survival score than every enemy."""
    score = compute_survival_score(world.stats[player_index])
    for other_index in range(world.state.player_count):
        is_enemy = world.tanks[other_index].team != world.tanks[player_index].team
        if is_enemy and compute_survival_score(world.stats[other_index]) >= score:
            return False
    return True


@inline
def _step_agents(world: World, buffers: StepBuffers, first_row: int, agent_count: int, tick_count: int) -> bool:
    """Run `tick_count` ticks of `world` for the `agent_count` agents from `first_row` of `buffers`; fill their rows.

    With 0 ticks it only observes. Returns whether any of these agents' episodes ended.
    """
    previous_alive_count = world.state.alive_count
    for row in range(first_row, first_row + agent_count):
        player_index = buffers.player_indices[row]
        actions = 0
        for bit in range(buffers.actions.shape[1]):
            actions |= (buffers.actions[row, bit] != 0) * ACTION_SIGNALS[bit]
        world.tanks[player_index].is_external = True
        world.tanks[player_index].external_actions = actions & buffers.action_masks[player_index]
        # The reward is the change in hits minus wounds, so it starts at the negative of their present difference.
        buffers.rewards[row] = world.stats[player_index].wounds - world.stats[player_index].hits
    step_world(world, tick_count, tick_count > 0)
    is_over = is_match_over(world.state)
    any_ended = False
    for row in range(first_row, first_row + agent_count):
        player_index = buffers.player_indices[row]
        tank = world.tanks[player_index]
        stats = world.stats[player_index]
        signals = tank.signals * tank.alive
        signal_indices = buffers.signal_indices[player_index]
        observation = buffers.observations[row]
        for bit in range(len(observation)):
            observation[bit] = ((signals >> signal_indices[bit]) & 1) != 0
        has_won = is_over and _is_sole_winner(world, player_index)
        buffers.rewards[row] += stats.hits - stats.wounds + WIN_REWARD * has_won
        terminated = is_terminated(world.state) or (
            world.state.alive_count < previous_alive_count and not _is_side_alive(world, player_index)
        )
        buffers.terminated[row] = terminated
        buffers.truncated[row] = is_over and not terminated
        any_ended |= terminated or is_over
    return any_ended


@kernel
def step_worlds(batch: WorldBatch, buffers: StepBuffers) -> bool:
    """Execute each world's command in `batch`, with actions from and results to `buffers`.

    Each command then becomes `COMMAND_RESET` if an episode ended in that world, and otherwise `COMMAND_STEP`.
    Returns whether any episode ended.
    """
    agent_count = batch.agent_count[0]
    any_ended = False
    for index in range(len(batch.commands)):
        world = _get_world(batch.first_world, index * batch.stride_bytes)
        command = batch.commands[index]
        has_ended = False
        if command == COMMAND_RESET:
            reset_match(world, batch.genomes, batch.participants, batch.seeds[index])
            batch.seeds[index] = mix_seed(batch.seeds[index], _NEXT_SEED_SALT)
        if command != COMMAND_SKIP:
            tick_count = batch.action_repeat * (command == COMMAND_STEP)
            has_ended = _step_agents(world, buffers, index * agent_count, agent_count, tick_count)
        batch.commands[index] = COMMAND_RESET if has_ended else COMMAND_STEP
        any_ended |= has_ended
    return any_ended
