"""The genetic algorithm's kernels: assigning, running and breeding generations in preallocated arrays.

A match is one round of one arena. A step is the index of a generation within the epoch.
"""

import math
from typing import NamedTuple

import numpy as np

from arena.brains import GenomeBatch
from arena.brains.batch import copy_genome
from arena.brains.brain import HEADER_DTYPE, GeneArray, HeaderArray
from arena.brains.controllers import compute_input_mask
from arena.evolution.config import BreedingConfig, build_breeding_config
from arena.evolution.fitness import add_preference_bonus, fill_scores
from arena.evolution.generation import Generation
from arena.evolution.operators.offspring import NO_PARENT, make_offspring
from arena.evolution.selection import SelectionBuffers, rank_by_score, select_and_breed
from arena.matches.stats import accumulate_stats, clear_stats
from arena.world.spawn import choose_spawn_point, reset_match, spawn_tank
from arena.world.state import STATS_DTYPE, STEADY_STATE_TICKS, StatsArray, World
from arena.world.step import is_terminated, run_to_end
from arena.world.teams import refresh_alive_index
from classifier.jit import FloatArray, IndexArray, IntArray, cold, inline
from classifier.jit.rng import mix_seed, random_int, shuffle_array

_TIE_BREAK = 1e-10  # fitness lost per rank in a match, which preserves the ranking's random order of equal scores


class PopulationBuffer(NamedTuple):
    """A double-buffered population: while one half of `genomes` plays, the other receives its offspring.

    Non-breeding genomes follow the halves: fixed opponents, for every second player, then fillers, for spare slots.
    """

    genomes: GenomeBatch
    size: int  # of one generation
    opponent_count: int


class MatchBuffers(NamedTuple):
    """The matches of one generation. Arrays have shape (match, player) unless noted."""

    participants: IndexArray  # into `PopulationBuffer.genomes`
    stats: StatsArray
    scores: FloatArray
    rankings: IndexArray  # player indices, best first
    total_stats: StatsArray  # (match,): the sum over breeding players


class EpochLog(NamedTuple):
    """The data for the statistics of each step."""

    headers: HeaderArray  # (step, genome)
    total_stats: StatsArray  # (step,)
    fitness: FloatArray  # (step, 2): mean and maximum


class EntityLog(NamedTuple):
    """The tanks of a recorded match, by entity ID, up to the log's capacity, which is 0 when not recording."""

    genomes: GenomeBatch
    parent_ids: IntArray  # entity IDs; set only for tanks born during the match
    stats: StatsArray


class Workspace(NamedTuple):
    """All the state of one island's epoch."""

    config: BreedingConfig
    seed: int
    first_generation: int  # the generation number of step 0
    population: PopulationBuffer
    matches: MatchBuffers
    selection: SelectionBuffers
    log: EpochLog
    entities: EntityLog


def create_workspace(island: Generation, generation_count: int, entity_capacity: int) -> Workspace:
    """Allocate for `generation_count` generations from `island`, and for recording `entity_capacity` tanks."""
    settings = island.settings
    population = island.population
    shape = island.schedule_shape
    fillers = GenomeBatch.create_empty(island.filler_count * settings.rounds, 0)
    genomes = GenomeBatch.from_batches(
        population, population, island.fixed_opponents, fillers, capacity=settings.max_rules
    )
    return Workspace(
        build_breeding_config(settings),
        island.seed,
        island.number,
        PopulationBuffer(genomes, population.size, island.fixed_opponents.size),
        MatchBuffers(
            participants=np.zeros(shape, np.int64),
            stats=np.zeros(shape, STATS_DTYPE),
            scores=np.zeros(shape),
            rankings=np.zeros(shape, np.int64),
            total_stats=np.zeros(shape[0], STATS_DTYPE),
        ),
        SelectionBuffers.create_empty(population.size, genomes.capacity),
        EpochLog(
            headers=np.zeros((generation_count, population.size), HEADER_DTYPE),
            total_stats=np.zeros(generation_count, STATS_DTYPE),
            fitness=np.zeros((generation_count, 2)),
        ),
        EntityLog(
            genomes=GenomeBatch.create_empty(entity_capacity, genomes.capacity),
            parent_ids=np.zeros(entity_capacity, np.int64),
            stats=np.zeros(entity_capacity, STATS_DTYPE),
        ),
    )


@inline
def get_buffer_offsets(population: PopulationBuffer, step: int) -> tuple[int, int]:
    """Return the first rows in `population.genomes` of the generation of `step` and of the next."""
    return step % 2 * population.size, (step + 1) % 2 * population.size


@inline
def is_non_breeding(population: PopulationBuffer, genome_index: int) -> bool:
    """Return whether row `genome_index` of `population.genomes` is a fixed opponent or a filler."""
    return genome_index >= 2 * population.size


@inline
def _assign_round(
    population: PopulationBuffer, selection: SelectionBuffers, participants: IndexArray, round_index: int, offset: int
) -> None:
    """Shuffle the generation at row `offset` into `participants`, shape (arena, player).

    So that no tank has an easier match, spare slots go to fillers: copies of genomes that play in other arenas.
    """
    arena_count, player_count = participants.shape
    stride = 2 if population.opponent_count else 1  # fixed opponents take every second player index
    slot_count = arena_count * ((player_count + stride - 1) // stride)
    shuffle_array(selection.rng, selection.order)
    for slot in range(slot_count):
        players = participants[slot % arena_count]
        player_index = slot // arena_count * stride
        players[player_index] = offset + selection.order[slot % population.size]
        if slot >= population.size:
            # The genome rows are two population buffers, the fixed opponents, then each round's fillers.
            filler = population.size + population.opponent_count + round_index * (slot_count - population.size) + slot
            copy_genome(population.genomes, players[player_index], population.genomes, filler)
            players[player_index] = filler
        if population.opponent_count and player_index + 1 < player_count:
            players[player_index + 1] = 2 * population.size + random_int(selection.rng, population.opponent_count)


@cold
def assign_matches(workspace: Workspace, step: int) -> None:
    """Log the headers of `step`, and shuffle its genomes into `workspace.matches.participants` once per round."""
    population = workspace.population
    genomes = population.genomes
    participants = workspace.matches.participants
    is_steady_state = workspace.config.steady_state
    current_offset, next_offset = get_buffer_offsets(population, step)
    workspace.selection.rng[0] = mix_seed(workspace.seed, workspace.first_generation + step)
    for index in range(population.size):
        workspace.selection.order[index] = index
        header = genomes.headers[current_offset + index]
        header.input_mask = compute_input_mask(header, genomes.genes[current_offset + index])
        workspace.log.headers[step, index] = header
        if is_steady_state:  # offspring overwrite the players' rows, so the matches use the next generation's half
            copy_genome(genomes, current_offset + index, genomes, next_offset + index)
            genomes.headers[next_offset + index].parent_index = index
    offset = next_offset if is_steady_state else current_offset
    arena_count = len(participants) // workspace.config.rounds
    for round_index in range(workspace.config.rounds):
        arenas = participants[round_index * arena_count : (round_index + 1) * arena_count]
        _assign_round(population, workspace.selection, arenas, round_index, offset)
    for match_index in range(len(participants)):
        clear_stats(workspace.matches.total_stats, match_index)


@inline
def _rank_players(world: World, workspace: Workspace, match_index: int) -> None:
    """Store the scores and the ranking of match `match_index` in `workspace`, from the current `world.stats`."""
    scores = workspace.matches.scores[match_index]
    fill_scores(workspace.config, world.stats, scores)
    if workspace.config.has_preferences:
        add_preference_bonus(workspace.config, world.stats, scores)
    rank_by_score(world.rng, scores, workspace.matches.rankings[match_index])


@inline
def _store_stats(world: World, workspace: Workspace, match_index: int, player_index: int) -> None:
    """Copy one tank's stats to the match, to its total if the tank breeds, and to the entity log if it has room."""
    matches = workspace.matches
    matches.stats[match_index, player_index] = world.stats[player_index]
    if not is_non_breeding(workspace.population, matches.participants[match_index, player_index]):
        accumulate_stats(matches.total_stats[match_index], world.stats[player_index])
    if world.tanks[player_index].entity_id < len(workspace.entities.stats):
        workspace.entities.stats[world.tanks[player_index].entity_id] = world.stats[player_index]


@inline
def _find_breeder_rank(workspace: Workspace, match_index: int, rank: int, increment: int) -> int:
    """Return the first rank, from `rank` in steps of `increment`, of a breeding player. Every match has one."""
    matches = workspace.matches
    while is_non_breeding(workspace.population, matches.participants[match_index, matches.rankings[match_index, rank]]):
        rank += increment
    return rank


@cold
def _replace_dead_tanks(world: World, workspace: Workspace, scratch: GeneArray, match_index: int) -> None:
    """Steady-state replacement: respawn each dead tank as an offspring of the best breeding player."""
    state = world.state
    genomes = workspace.population.genomes
    players = workspace.matches.participants[match_index]
    ranking = workspace.matches.rankings[match_index]
    _rank_players(world, workspace, match_index)
    best_rank = _find_breeder_rank(workspace, match_index, 0, 1)
    best_index = ranking[best_rank]
    for offset in range(state.player_count - 1, -1, -1):  # the best may be dead too, so it is replaced last
        player_index = ranking[(best_rank + offset) % state.player_count]
        if world.tanks[player_index].alive:
            continue
        _store_stats(world, workspace, match_index, player_index)
        child = players[player_index]
        make_offspring(world.rng, workspace.config, scratch, genomes, players[best_index], NO_PARENT, child)
        if state.entity_count < len(workspace.entities.parent_ids):
            copy_genome(genomes, child, workspace.entities.genomes, state.entity_count)
            workspace.entities.parent_ids[state.entity_count] = world.tanks[best_index].entity_id
        life = state.start_life
        if world.config.conserves_energy:
            life = min(life, state.free_energy)
            state.free_energy -= life
        spawn_tank(world, player_index, genomes, child, life)
        choose_spawn_point(world, player_index)
    refresh_alive_index(world)


@inline
def run_assigned_match(world: World, workspace: Workspace, scratch: GeneArray, step: int, match_index: int) -> None:
    """Run match `match_index` of `step` in `world`, and store its stats, scores and ranking in `workspace.matches`.

    Steady-state replacement also breeds during the match, with `scratch` from `allocate_scratch`.
    """
    state = world.state
    genomes = workspace.population.genomes
    is_steady_state = workspace.config.steady_state
    players = workspace.matches.participants[match_index]
    ranking = workspace.matches.rankings[match_index]
    seed = mix_seed(mix_seed(~workspace.seed, workspace.first_generation + step), match_index)
    reset_match(world, genomes, players, seed)
    if is_steady_state:
        state.last_tick = STEADY_STATE_TICKS
        state.min_sides = state.player_count  # so `run_to_end` returns at every death
    run_to_end(world)
    while is_steady_state and is_terminated(state):
        _replace_dead_tanks(world, workspace, scratch, match_index)
        run_to_end(world)
    _rank_players(world, workspace, match_index)
    for player_index in range(state.player_count):
        _store_stats(world, workspace, match_index, player_index)
    if is_steady_state and state.entity_count == state.player_count:  # no tank died, so replace the worst
        best = players[ranking[_find_breeder_rank(workspace, match_index, 0, 1)]]
        worst = players[ranking[_find_breeder_rank(workspace, match_index, state.player_count - 1, -1)]]
        if best != worst:
            make_offspring(world.rng, workspace.config, scratch, genomes, best, NO_PARENT, worst)


@cold
def compute_fitness(workspace: Workspace) -> None:
    """Set `workspace.selection.fitness` to each genome's mean score over the rounds."""
    matches = workspace.matches
    fitness = workspace.selection.fitness
    for index in range(len(fitness)):
        fitness[index] = 0
    for match_index in range(len(matches.participants)):
        for rank in range(matches.participants.shape[1]):
            player_index = matches.rankings[match_index, rank]
            genome_index = matches.participants[match_index, player_index]
            if not is_non_breeding(workspace.population, genome_index):
                term = matches.scores[match_index, player_index] / workspace.config.rounds - rank * _TIE_BREAK
                # The modulo maps a row in either half of the double buffer to its index in the population.
                fitness[genome_index % len(fitness)] += term


@inline
def _log_and_apply_parsimony(workspace: Workspace, step: int) -> None:
    """Log the stats and fitness of `step`, then subtract a size penalty that scales with the deviation of fitness."""
    config = workspace.config
    fitness = workspace.selection.fitness
    size = workspace.population.size
    for match_index in range(len(workspace.matches.total_stats)):
        accumulate_stats(workspace.log.total_stats[step], workspace.matches.total_stats[match_index])
    total = square_total = 0.0
    maximum = -math.inf
    for index in range(size):
        total += fitness[index]
        square_total += fitness[index] ** 2
        maximum = max(maximum, fitness[index])
    workspace.log.fitness[step, 0] = total / size
    workspace.log.fitness[step, 1] = maximum
    deviation = math.sqrt(max(square_total / size - (total / size) ** 2, 0.0))
    gene_penalty = config.parsimony * deviation / config.max_rules
    for index in range(size):  # the first max_rules / 2 genes are free, or tied scores would select for empty genomes
        fitness[index] -= gene_penalty * max(workspace.log.headers[step, index].gene_count - config.max_rules / 2, 0.0)


@cold
def breed_generation(workspace: Workspace, step: int) -> None:
    """Breed the generation after `step` by the fitness in `workspace`; assign its matches unless the epoch ends."""
    _log_and_apply_parsimony(workspace, step)
    if not workspace.config.steady_state:
        current_offset, next_offset = get_buffer_offsets(workspace.population, step)
        genomes = workspace.population.genomes
        player_count = workspace.matches.participants.shape[1]
        select_and_breed(workspace.config, workspace.selection, genomes, current_offset, next_offset, player_count)
    if step + 1 < len(workspace.log.total_stats):
        assign_matches(workspace, step + 1)
