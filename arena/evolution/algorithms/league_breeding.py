"""Reproduction in a league: one change for each offspring, screened so that no match is spent on a known behavior."""

import numpy as np

from arena.brains import GenomeBatch, signals
from arena.evolution.algorithms.league_race import get_league_age, get_training_settings
from arena.evolution.generation import Generation, get_map_rotation
from arena.evolution.operators.offspring import NO_PARENT, breed_children, cross_modules
from arena.evolution.operators.screening import compute_fingerprints
from arena.evolution.racing import count_self_play_tanks
from arena.matches.battles import battle
from arena.matches.schedule import SeedStream
from classifier.jit import BitArray, IndexArray, IntArray

_MODULE_CROSSOVER_RATE = 0.55  # fraction of crossovers that take the movement or turret module from any niche
_FOREIGN_DONOR_RATE = 0.7  # fraction of the other crossovers whose second parent is from any niche
_ISOLATED_GENERATION_COUNT = 10  # earlier, the first adequate turret module would fill every niche
_SAMPLE_MATCH_COUNT = 3
_SAMPLE_COUNT = 512
_MAX_SCREENING_ROUNDS = 6  # a niche that cannot produce enough new behaviors then takes duplicates


def breed_offspring(
    generation: Generation, parent_indices: IndexArray, child_niches: IndexArray, stream: SeedStream
) -> tuple[GenomeBatch, int]:
    """Return an unevaluated offspring for each of `child_niches`, and the tank-ticks that screening them took.

    `parent_indices`, into the population of `generation`, includes every niche and is ordered best first within each.
    Choices are drawn with `stream`.
    """
    settings = generation.settings
    if not settings.screening:
        return _vary_parents(generation, parent_indices, child_niches, stream), 0
    # Removing a gene is a mutation, so it is limited to where `settings` allow any gene to mutate.
    removes_inactive = settings.mutation_rate > 0 and (settings.brain != "trees" or settings.mutable == "all")
    parents = generation.population.take_rows(parent_indices)
    samples, tank_ticks = _record_signals(generation, parents, stream)
    known = set(
        zip(parents.headers["lineage_id"].tolist(), compute_fingerprints(parents, samples).tolist(), strict=True)
    )
    missing_counts = np.bincount(child_niches)
    accepted = []
    for screening_round in range(_MAX_SCREENING_ROUNDS):
        niches = np.repeat(np.arange(len(missing_counts)), 2 * missing_counts)
        if not len(niches):
            break
        candidates = _vary_parents(generation, parent_indices, niches, stream)
        fingerprints = compute_fingerprints(candidates, samples, removes_inactive)
        accepts_duplicates = screening_round == _MAX_SCREENING_ROUNDS - 1
        indices = []
        for index, key in enumerate(zip(niches.tolist(), fingerprints.tolist(), strict=True)):
            if missing_counts[key[0]] and (accepts_duplicates or key not in known):
                known.add(key)
                missing_counts[key[0]] -= 1
                indices.append(index)
        accepted.append(candidates.take_rows(np.array(indices, int)))
    children = GenomeBatch.from_batches(*accepted)
    by_niche = np.argsort(children.headers["lineage_id"], kind="stable")
    return children.take_rows(by_niche[np.argsort(np.argsort(child_niches, kind="stable"))]), tank_ticks


def _record_signals(generation: Generation, genomes: GenomeBatch, stream: SeedStream) -> tuple[BitArray, int]:
    """Return up to `_SAMPLE_COUNT` distinct inputs from matches among `genomes` of `generation`, and the tank-ticks.

    The bits that persist between ticks are random, since they depend on the brain that is screened.
    """
    settings = get_training_settings(generation.settings)
    rotation = get_map_rotation(settings, generation.game_map)
    readings = []
    for seed in stream.draw_seeds(_SAMPLE_MATCH_COUNT).tolist():
        brains = genomes.take_rows(stream.draw_indices(count_self_play_tanks(settings), genomes.size)).to_brains()
        frames = battle(brains, rotation[seed % len(rotation)], seed, record=True, settings=settings).frames
        readings.append(frames.signals[frames.alive] & signals.ALL_SENSES)
    distinct = np.unique(np.concatenate(readings))
    samples = distinct[np.argsort(stream.draw_seeds(len(distinct)))[:_SAMPLE_COUNT]]
    persistent_mask = signals.STATUS_ACTIONS if settings.actions == "latched" else signals.MEMORY_MASK
    return np.asarray(samples | (stream.draw_seeds(len(samples)) & persistent_mask)), sum(map(len, readings))


def _vary_parents(
    generation: Generation, parent_indices: IndexArray, niches: IndexArray, stream: SeedStream
) -> GenomeBatch:
    """Return an offspring for each of `niches`, by module crossover, by `settings.crossover`, or by mutation."""
    settings = generation.settings
    population = generation.population
    count = len(niches)
    parents = _sample_parents(population, parent_indices, niches, stream)
    mates = _sample_parents(population, parent_indices, niches, stream)
    donors = parent_indices[stream.draw_indices(count, len(parent_indices))]
    if get_league_age(generation) < _ISOLATED_GENERATION_COUNT:
        donors = mates
    is_crossed = stream.draw_flags(count, 0 if settings.crossover == "none" else settings.crossover_rate)
    is_modular = is_crossed & stream.draw_flags(count, _MODULE_CROSSOVER_RATE)
    is_modular &= population.headers["kind"][parents] == population.headers["kind"][donors]
    mates = np.where(stream.draw_flags(count, _FOREIGN_DONOR_RATE), donors, mates)
    modular, crossed, mutated = map(np.flatnonzero, (is_modular, is_crossed & ~is_modular, ~is_crossed))
    crossover_seed, mutation_seed = stream.draw_seeds(2).tolist()
    unmutated = settings.model_copy(update={"mutation_rate": 0})  # a transferred gene is best tested alone
    children = GenomeBatch.from_batches(
        _swap_modules(generation, parents[modular], donors[modular], stream),
        breed_children(population, parents[crossed], mates[crossed], unmutated, crossover_seed),
        breed_children(population, parents[mutated], np.full(len(mutated), NO_PARENT), settings, mutation_seed),
    ).take_rows(np.argsort(np.concatenate([modular, crossed, mutated])))
    children.headers["lineage_id"] = niches
    children.headers["sample_weight"] = 0
    return children


def _sample_parents(
    population: GenomeBatch, parent_indices: IndexArray, niches: IndexArray, stream: SeedStream
) -> IndexArray:
    """Return one of `parent_indices` for each of `niches`, from that niche, by binary tournament on their order."""
    parent_niches = population.headers["lineage_id"][parent_indices]
    counts: IntArray = np.bincount(parent_niches)
    ranks = stream.draw_indices((2, len(niches)), counts[niches]).min(axis=0)
    grouped = parent_indices[np.argsort(parent_niches, kind="stable")]
    return np.asarray(grouped[(counts.cumsum() - counts)[niches] + ranks])


def _swap_modules(generation: Generation, parents: IndexArray, donors: IndexArray, stream: SeedStream) -> GenomeBatch:
    """Return each of `parents` with a module, movement or turret, of its entry in `donors`."""
    population = generation.population
    keeps_movement = stream.draw_flags(len(parents), 0.5)
    movement_parents = np.where(keeps_movement, parents, donors)
    turret_parents = np.where(keeps_movement, donors, parents)
    children = cross_modules(population, movement_parents, turret_parents, generation.settings.max_rules)
    children.headers["parent_index"] = parents
    for field in "ancestor_index", "fitness_estimate":
        children.headers[field] = population.headers[field][parents]
    return children
