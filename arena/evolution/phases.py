"""The ways to begin a phase, a span of generations with constant settings and map.

A change always begins a new generation, so the outgoing one is stored unmodified.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

import maps
from arena.brains import Brain, GenomeBatch
from arena.evolution.algorithms import get_algorithm
from arena.evolution.generation import (
    EMPTY_BATCH,
    RANDOM_ANCESTOR,
    SEEDED_ANCESTOR,
    Generation,
    get_map_rotation,
    merge_opponent_archives,
)
from arena.evolution.operators.offspring import generate_population
from arena.evolution.racing import EvaluationConfig, rank_by_fitness
from arena.settings import DEFAULT_SETTINGS, Settings
from arena.settings.model import MAX_POPULATION, MAX_POPULATION_GENES, MAX_TEAMS
from arena.settings.variants import FIXED_OPPONENT_OVERRIDES
from arena.world.terrain import get_terrain
from maps import InputError, Map


def initialize_population(
    settings: Settings,
    game_map: Map,
    seed: int,
    founders: Sequence[Sequence[Brain]] = (),
    fixed_opponents: GenomeBatch = EMPTY_BATCH,
    thread_count: int | None = None,
    number: int = 0,
    sources: Sequence[Generation | None] = (),
) -> Generation:
    """Return generation `number` of a run from `seed`, made of the groups in `founders` or else of random brains.

    The groups share the population equally: a small one is repeated, and a large one contributes its fittest.
    `sources`, if given, holds for each group the generation whose population it is, or None. A source passes on its
    opponent archive, and whatever else the algorithm imports.
    """
    seed %= 2**63
    size = settings.population
    algorithm = get_algorithm(settings)
    if len(founders) > size:
        raise InputError(
            f"population must be at least the number of founders, got {size}; set population={len(founders)}"
        )
    groups = [[brain.to_tree() for brain in group] if settings.brain == "trees" else group for group in founders]
    gene_count = max((len(brain.genes) for group in groups for brain in group), default=0)
    _check_feasibility(settings, game_map, fixed_opponents, gene_count)
    if groups:
        evaluation = EvaluationConfig(
            settings, game_map, seed, fixed_opponents, thread_count, reward_function=algorithm.compute_duel_rewards
        )
        population = _interleave_founders(groups, sources or [None] * len(groups), evaluation)
    else:
        population = generate_population(settings, size, seed + (number << 32))
    population.headers["parent_index"] = np.arange(size)
    population.headers["ancestor_index"] = SEEDED_ANCESTOR if groups else RANDOM_ANCESTOR
    archive = merge_opponent_archives([source.opponent_archive for source in sources if source])
    generation = Generation(
        number, settings, game_map, seed, population, population, number, fixed_opponents, opponent_archive=archive
    )
    if number == 0:  # the caller checks a later generation against its predecessor
        check_arena_size(generation)
    return algorithm.start_phase(generation, None)


def _interleave_founders(
    groups: Sequence[Sequence[Brain]], sources: Sequence[Generation | None], evaluation: EvaluationConfig
) -> GenomeBatch:
    """Return a population whose genome `i` is from `groups[i % len(groups)]`, the fittest under `evaluation` first."""
    settings = evaluation.settings
    founders = GenomeBatch.from_brains([brain for group in groups for brain in group])
    indices = np.zeros(settings.population, int)
    offset = 0
    for group_index, (group, source) in enumerate(zip(groups, sources, strict=True)):
        rows = slice(offset, offset + len(group))
        slots = indices[group_index :: len(groups)]
        is_truncated = len(slots) < len(group)
        ranking = rank_by_fitness(founders.take_rows(rows), evaluation) if is_truncated else np.arange(len(group))
        ranking = get_algorithm(settings).import_founders(founders.headers[rows], ranking, settings, source)
        slots[:] = offset + np.resize(ranking, len(slots))
        offset = rows.stop
    return founders.take_rows(indices)


def restart_population(previous: Generation, settings: Settings, game_map: Map) -> Generation:
    """Return the generation after `previous`, with random brains, under `settings` on `game_map`."""
    number = previous.number + 1
    generation = initialize_population(settings, game_map, previous.seed, (), previous.fixed_opponents, number=number)
    check_arena_size(generation, previous)
    return replace(generation, undo_target=previous.number)


def apply_settings_change(
    previous: Generation, settings: Settings, game_map: Map, thread_count: int | None = None
) -> Generation:
    """Return the generation after `previous`, with the same genomes, under `settings` on `game_map`.

    A smaller population keeps the fittest and benches the rest. A larger one recalls benched genomes, then repeats.
    """
    if settings.brain != previous.settings.brain:
        raise InputError(
            f"brain must remain {previous.settings.brain}, got {settings.brain}; start a new run for {settings.brain}"
        )
    benched = previous.benched_genomes
    _check_feasibility(
        settings, game_map, previous.fixed_opponents, max(previous.population.capacity, benched.capacity)
    )
    size = settings.population
    order = np.arange(previous.population.size)
    if size < previous.population.size:
        algorithm = get_algorithm(previous.settings)
        ranking = rank_by_fitness(previous.population, algorithm.create_evaluation(previous, thread_count))
        order = algorithm.order_survivors(previous.population.headers, ranking)
    genomes = GenomeBatch.from_batches(previous.population.take_rows(order), benched)
    genomes.headers["ancestor_index"] = np.append(order, np.full(benched.size, SEEDED_ANCESTOR))
    genomes.set_matching_options(settings, previous.settings)
    population = genomes.take_rows(np.arange(size) % genomes.size)
    population.headers["parent_index"] = np.arange(size)
    max_genome_count = min(MAX_POPULATION, MAX_POPULATION_GENES // max(genomes.capacity, 1))
    generation = replace(
        previous,
        number=previous.number + 1,
        settings=settings,
        game_map=game_map,
        population=population,
        parents=population,
        phase_start=previous.number + 1,
        benched_genomes=genomes.take_rows(slice(size, max_genome_count)),
        undo_target=previous.number,
    )
    check_arena_size(generation, previous)
    return get_algorithm(settings).start_phase(generation, previous)


def restore_checkpoint(previous: Generation, checkpoint: Generation) -> Generation:
    """Return `checkpoint`, with its settings and map, renumbered as the generation after `previous`."""
    number = previous.number + 1
    population = checkpoint.population.take_rows(slice(None))
    population.headers["ancestor_index"] = RANDOM_ANCESTOR if checkpoint.is_random else SEEDED_ANCESTOR
    return replace(checkpoint, number=number, phase_start=number, population=population, undo_target=previous.number)


def has_chosen_map(settings: Settings, game_map: Map) -> bool:
    """Return whether the user chose to train only on `game_map`, which a preset's `rotation` must not override.

    A preset either rotates maps or uses the default map, so `settings` that do neither were chosen.
    """
    return not settings.rotation and (get_algorithm(settings).rotates_maps or game_map != maps.load())


def check_arena_size(generation: Generation, previous: Generation | None = None) -> None:
    """Raise InputError if an arena of `generation` would not hold `settings.tanks` tanks.

    The default of `tanks` adapts to `team_size` and `population`. A mismatch that `previous` already has is accepted,
    so that the other settings of a stored run can still be changed.
    """
    settings = generation.settings
    tanks = settings.tanks
    team_size = settings.team_size
    sizes = _get_arena_sizes(generation)
    has_opponents = generation.fixed_opponents.size > 0
    is_default = tanks == DEFAULT_SETTINGS.tanks or (has_opponents and tanks == FIXED_OPPONENT_OVERRIDES["tanks"])
    is_inherited = previous is not None and (previous.settings.tanks, _get_arena_sizes(previous)) == (tanks, sizes)
    if sizes == {tanks} or is_default or is_inherited:
        return
    if team_size > 1:
        raise InputError(
            f"tanks must be a multiple of team_size={team_size} from {2 * team_size} to {MAX_TEAMS * team_size}, "
            f"got {tanks}; set tanks={settings.player_count}"
        )
    multiple = (math.ceil(tanks / 2) if has_opponents else tanks) * settings.islands
    raise InputError(
        f"tanks={tanks} with population={settings.population} gives arenas of {min(sizes)}; "
        f"set population={math.ceil(settings.population / multiple) * multiple}, or another multiple of {multiple}"
    )


def _get_arena_sizes(generation: Generation) -> set[int]:
    return get_algorithm(generation.settings).get_arena_sizes(generation)


def _check_feasibility(settings: Settings, game_map: Map, fixed_opponents: GenomeBatch, gene_count: int) -> None:
    """Raise InputError unless `settings` can run on `game_map` with `fixed_opponents` and genomes of `gene_count`."""
    capacity = max(gene_count, fixed_opponents.capacity)
    if settings.population * capacity > MAX_POPULATION_GENES:
        raise InputError(
            f"population must be at most {MAX_POPULATION_GENES // capacity} with brains of {capacity} rules, "
            f"got {settings.population}"
        )
    if fixed_opponents.size and settings.replacement == "steady":
        raise InputError("against requires replacement=rounds, got replacement=steady; set replacement=rounds")
    for rotation_map in get_map_rotation(settings, game_map):
        get_terrain(rotation_map, settings.player_count)  # raises if the map cannot hold that many tanks
