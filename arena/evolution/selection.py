"""Parent selection for the genetic algorithm. It is independent of the genes, so it serves every kind of brain."""

import math
from typing import NamedTuple

import numpy as np

from arena.brains import GenomeBatch
from arena.brains.brain import GeneArray
from arena.evolution.config import SELECTION_NAMES, BreedingConfig
from arena.evolution.operators.offspring import NO_PARENT, allocate_scratch, make_offspring
from classifier.jit import FloatArray, IndexArray, RngState, cold, inline
from classifier.jit.rng import create_rng, random_float, shuffle_array

_REPLACE_WORST, _TOURNAMENT, _RANK = map(SELECTION_NAMES.index, ("podium", "tournament", "rank"))
_TOURNAMENT_SIZE = 4


class SelectionBuffers(NamedTuple):
    """Preallocated state for `select_and_breed`. `order`, `fitness` and `cdf` have shape (population_size,)."""

    rng: RngState
    order: IndexArray  # population indices, as last shuffled or ranked
    fitness: FloatArray
    cdf: FloatArray  # cumulative selection weights, by rank
    scratch: GeneArray

    @classmethod
    def create_empty(cls, size: int, capacity: int) -> SelectionBuffers:
        """Return zeroed buffers for `size` genomes of at most `capacity` genes."""
        return cls(create_rng(0), np.zeros(size, np.int64), np.zeros(size), np.zeros(size), allocate_scratch(capacity))


@cold
def rank_by_score(rng: RngState, scores: FloatArray, order: IndexArray) -> None:
    """Fill `order` with the indices 0 to len(order) - 1 by descending `scores`. Ties are broken at random."""
    for index in range(len(order)):
        order[index] = index
    shuffle_array(rng, order)
    gap = len(order)
    while gap > 1:  # Shellsort, which allocates nothing
        gap = max(gap * 4 // 9, 1)
        for end in range(gap, len(order)):
            item = order[end]
            index = end
            while index >= gap and scores[order[index - gap]] < scores[item]:
                order[index] = order[index - gap]
                index -= gap
            order[index] = item


@inline
def _replace_worst(
    config: BreedingConfig, buffers: SelectionBuffers, genomes: GenomeBatch, source: int, target: int, group_size: int
) -> None:
    """Apply `selection=podium`: in each match's group the best has two offspring, the worst none, and the rest one."""
    order, fitness = buffers.order, buffers.fitness
    group_count = math.ceil(len(order) / group_size)
    for group in range(group_count):
        best = worst = order[group]
        for index in range(group, len(order), group_count):
            best = order[index] if fitness[order[index]] > fitness[best] else best
            worst = order[index] if fitness[order[index]] < fitness[worst] else worst
        for index in range(group, len(order), group_count):
            parent = best if order[index] == worst else order[index]
            child = target + order[index]
            make_offspring(buffers.rng, config, buffers.scratch, genomes, source + parent, NO_PARENT, child)
            genomes.headers[child].parent_index = parent


@inline
def _build_cdf(config: BreedingConfig, buffers: SelectionBuffers, cdf: FloatArray) -> None:
    """Rank the population in `buffers.order`, and fill `cdf` with the cumulative weights of the top len(cdf) ranks."""
    order, fitness = buffers.order, buffers.fitness
    rank_by_score(buffers.rng, fitness, order)
    total = 0.0
    for rank in range(len(cdf)):
        if config.selection == _TOURNAMENT:  # the probability that a tournament's winner has this rank or a better one
            total = 1 - ((len(cdf) - rank - 1) / len(cdf)) ** _TOURNAMENT_SIZE
        elif config.selection == _RANK:
            total += len(cdf) - rank
        else:
            # Proportionate: the weight is the fitness above the worst, kept positive so that ties can be sampled.
            total += fitness[order[rank]] - fitness[order[len(order) - 1]] + 1e-9
        cdf[rank] = total


@inline
def _sample_cdf(rng: RngState, cdf: FloatArray) -> int:
    """Return a random index, weighted by the increments of `cdf`, which need not be normalized."""
    threshold = random_float(rng) * cdf[len(cdf) - 1]
    low, high = 0, len(cdf) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if cdf[middle] <= threshold else (low, middle)
    return low


@inline
def select_and_breed(
    config: BreedingConfig, buffers: SelectionBuffers, genomes: GenomeBatch, source: int, target: int, group_size: int
) -> None:
    """Breed the generation that starts at row `source` of `genomes` into the rows from `target` on.

    Parents are selected on `buffers.fitness` by `config.selection`. `group_size` is the number of tanks in a match.
    """
    if config.selection == _REPLACE_WORST:
        _replace_worst(config, buffers, genomes, source, target, group_size)
        return
    rng, order = buffers.rng, buffers.order
    cdf = buffers.cdf[: math.ceil(len(order) * config.breeders)]
    _build_cdf(config, buffers, cdf)
    for child in range(target, target + len(order)):
        parent_a = order[_sample_cdf(rng, cdf)]
        parent_b = NO_PARENT
        if config.crossover and random_float(rng) < config.crossover_rate:
            parent_b = source + order[_sample_cdf(rng, cdf)]
        make_offspring(rng, config, buffers.scratch, genomes, source + parent_a, parent_b, child)
        genomes.headers[child].parent_index = parent_a
