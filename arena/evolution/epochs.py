"""Advancing a generation by an epoch: splitting it into islands, evolving each, and merging the results.

The result is a pure function of the generation, however the generations are divided into epochs.
"""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

import maps
from arena.brains import GenomeBatch
from arena.evolution.algorithms import get_algorithm
from arena.evolution.algorithms.protocol import EpochResult
from arena.evolution.fitness import FitnessFunction, validate_fitness
from arena.evolution.generation import (
    EMPTY_BATCH,
    Generation,
    GenerationStats,
    get_island_boundaries,
    get_sampling_stride,
    split_islands,
)
from arena.evolution.phases import initialize_population
from arena.matches.metrics import build_metric_table
from arena.parallel.cancellation import wait_for_result
from arena.parallel.executors import is_remote
from arena.settings import Settings
from classifier.jit import RecordArray
from maps import InputError

_MIGRANT_FRACTION = 1 / 16  # of an island
_STATISTICS_PER_DOUBLING = 64  # generations logged per doubling of the phase's age
_MAX_EPOCH_GENOMES = 2**14  # generations times population size, which bounds the memory of an epoch's log


class AdvanceResult(NamedTuple):
    """The generation that was reached, with the sampled statistics and the work of those before it."""

    generation: Generation
    statistics: list[GenerationStats]
    tank_ticks: int


def run_epoch(
    generation: Generation,
    max_count: int,
    thread_count: int,
    executor: Executor | None = None,
    fitness_function: FitnessFunction | None = None,
) -> AdvanceResult:
    """Advance `generation` by `max_count` generations, or to the next checkpoint or migration if that is sooner.

    Islands run on `executor`, or else in turn on `thread_count` threads. A `fitness_function` replaces the algorithm's
    own fitness, and always runs in this process.
    """
    max_count = min(max_count, get_algorithm(generation.settings).max_epoch_length)
    count = min(max_count, generation.count_until_checkpoint(), _count_until_migration(generation) or max_count)
    if fitness_function:
        epoch = AskTellEpoch(generation, count)
        for _ in range(count):
            epoch.tell(validate_fitness(fitness_function(epoch.ask(thread_count)), generation.population.size))
        return epoch.get_result()
    islands = _prepare_islands(generation)
    logged_steps = _list_logged_steps(generation, count)
    if executor and (len(islands) > 1 or is_remote(executor)):
        futures = [executor.submit(_run_island, island, count, logged_steps, 1) for island in islands]
        results = [wait_for_result(future) for future in futures]
    else:
        results = [_run_island(island, count, logged_steps, thread_count) for island in islands]
    return _finish_epoch(generation, count, results)


def advance_to_generation(generation: Generation, number: int, thread_count: int) -> AdvanceResult:
    """Run epochs on `thread_count` threads from `generation` until generation `number`."""
    statistics = []
    tank_ticks = 0
    max_count = max(_MAX_EPOCH_GENOMES // generation.population.size, 1)
    while generation.number < number:
        result = run_epoch(generation, min(number - generation.number, max_count), thread_count)
        generation = result.generation
        statistics += result.statistics
        tank_ticks += result.tank_ticks
    return AdvanceResult(generation, statistics, tank_ticks)


class AskTellEpoch:
    """An epoch of `count` generations of every island of `generation`, whose caller supplies the fitness."""

    def __init__(self, generation: Generation, count: int) -> None:
        self._generation = generation
        self._count = count
        algorithm = get_algorithm(generation.settings)
        self._epochs = [algorithm.start_epoch(island, count) for island in _prepare_islands(generation)]

    def ask(self, thread_count: int) -> RecordArray:
        """Evaluate the current generation on `thread_count` threads, and return a row of metrics for each genome."""
        return build_metric_table(np.concatenate([epoch.evaluate_population(thread_count) for epoch in self._epochs]))

    def tell(self, fitness: object | None) -> None:
        """Breed the evaluated generation by `fitness`, a number per genome, or if None by the algorithm's own."""
        if fitness is None:
            for epoch in self._epochs:
                epoch.breed_population()
            return
        check_custom_fitness_allowed(self._generation.settings)
        size = self._generation.population.size
        parts = np.split(validate_fitness(fitness, size), get_island_boundaries(size, len(self._epochs))[1:-1])
        for epoch, island_fitness in zip(self._epochs, parts, strict=True):
            epoch.breed_population(island_fitness)

    def get_result(self) -> AdvanceResult:
        """Return the result, once every generation has been told."""
        logged_steps = _list_logged_steps(self._generation, self._count)
        return _finish_epoch(self._generation, self._count, [epoch.get_result(logged_steps) for epoch in self._epochs])


def check_custom_fitness_allowed(settings: Settings) -> None:
    """Raise InputError if `settings` breeds during matches, before a custom fitness could be known."""
    if settings.replacement == "steady":
        raise InputError('score requires replacement="rounds", got replacement="steady"; set replacement="rounds"')


def warm_up_kernels(settings: Settings) -> None:
    """Compile or load the kernels of the algorithm of `settings`, so that time limits and timings exclude that."""
    _run_warm_up_epoch(
        Settings(population=8, time_limit=1, selection=settings.selection, replacement=settings.replacement)
    )


@cache
def _run_warm_up_epoch(settings: Settings) -> None:
    run_epoch(initialize_population(settings, maps.load(), 0), 1, 1)


def _prepare_islands(generation: Generation) -> list[Generation]:
    """Split `generation`, without the genomes that an epoch does not need. A checkpoint restarts the ancestry."""
    if generation.is_checkpoint:
        generation = replace(generation, population=generation.population.take_rows(slice(None)))
        generation.population.headers["ancestor_index"] = np.arange(generation.population.size)
    return split_islands(replace(generation, parents=EMPTY_BATCH, benched_genomes=EMPTY_BATCH))


def _run_island(island: Generation, count: int, logged_steps: list[int], thread_count: int) -> EpochResult:
    epoch = get_algorithm(island.settings).start_epoch(island, count)
    epoch.run(thread_count)
    return epoch.get_result(logged_steps)


def _count_until_migration(generation: Generation) -> int | None:
    """Return the number of generations until the islands next exchange genomes, or None with a single island."""
    settings = generation.settings
    return settings.migration - generation.phase_age % settings.migration if settings.islands > 1 else None


def _list_logged_steps(generation: Generation, count: int) -> list[int]:
    """Return the steps, of the `count` that start at `generation`, whose statistics are stored."""
    ages = enumerate(range(generation.phase_age, generation.phase_age + count))
    return [step for step, age in ages if age % get_sampling_stride(age, _STATISTICS_PER_DOUBLING) == 0]


def _merge_islands(results: Sequence[EpochResult], should_migrate: bool) -> EpochResult:
    """Concatenate the islands' `results`. If `should_migrate`, each one's first genomes move on, in a ring."""
    if len(results) == 1:
        return results[0]
    populations, parents, headers, total_stats, fitness, tank_ticks = zip(*results, strict=True)
    population = GenomeBatch.from_batches(*populations)
    boundaries = get_island_boundaries(population.size, len(results))
    # Convert each parent index from its island's numbering to the merged population's.
    population.headers["parent_index"] += np.repeat(boundaries[:-1], np.diff(boundaries))
    indices = np.arange(population.size)
    if should_migrate:
        # (island, migrant): the indices of each island's first genomes. `boundaries[1]` is the first island's size.
        migrants = np.add.outer(boundaries[:-1], np.arange(max(int(boundaries[1] * _MIGRANT_FRACTION), 1)))
        indices[migrants] = np.roll(migrants, 1, axis=0)
    logs = np.hstack(headers), np.hstack(total_stats), np.hstack(fitness)
    return EpochResult(population.take_rows(indices), GenomeBatch.from_batches(*parents), *logs, sum(tank_ticks))


def _finish_epoch(start: Generation, count: int, results: list[EpochResult]) -> AdvanceResult:
    """Build the generation `count` after `start`, and the epoch's statistics, from the islands' `results`."""
    merged = _merge_islands(results, should_migrate=count == _count_until_migration(start))
    # Each step's `fitness` has a row for each island: its mean and its maximum.
    logs = zip(_list_logged_steps(start, count), merged.headers, merged.total_stats, merged.fitness, strict=True)
    statistics = [
        GenerationStats.from_population(
            start.number + step, start.settings, headers, stats, float(fitness[:, 0].mean()), float(fitness[:, 1].max())
        )
        for step, headers, stats, fitness in logs
    ]
    end = replace(start, number=start.number + count, population=merged.population, parents=merged.parents)
    return AdvanceResult(get_algorithm(end.settings).finish_epoch(end), statistics, merged.tank_ticks)
