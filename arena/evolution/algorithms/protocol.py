"""The interface between a run and its algorithm, and the lookup of an algorithm from the settings."""

import sys
from abc import abstractmethod
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from arena.brains import Brain, GenomeBatch
from arena.brains.brain import HeaderArray
from arena.evolution.fitness import FitnessFunction, compute_duel_scores
from arena.evolution.generation import Generation
from arena.evolution.racing import EvaluationConfig, Rungs, RungSchedule, run_successive_halving
from arena.matches.replay import Replay
from arena.settings import Settings
from arena.world.state import StatsArray
from classifier.jit import FloatArray, IndexArray

_FINALIST_COUNT = 3  # from the latest generation


class EpochResult(NamedTuple):
    """The population after an epoch, and the logs of the steps that were requested."""

    population: GenomeBatch
    parents: GenomeBatch
    headers: HeaderArray  # (step, genome)
    total_stats: StatsArray  # (step, island)
    fitness: FloatArray  # (step, island, 2): mean and maximum
    tank_ticks: int


class Epoch(Protocol):
    """Consecutive generations of one island. A step is the index of a generation within the epoch."""

    def evaluate_population(self, thread_count: int) -> StatsArray:
        """Run the current step's matches on `thread_count` threads. Return each genome's stats, summed over them."""

    def breed_population(self, fitness: FloatArray | None = None) -> None:
        """Breed the evaluated step by `fitness`, one value per genome, or if None by the algorithm's own fitness."""

    def run(self, thread_count: int) -> None:
        """Do every remaining step on `thread_count` threads, as evaluating and breeding each in turn would."""

    def get_result(self, logged_steps: list[int]) -> EpochResult:
        """Return the final population, with the logs of `logged_steps`."""


class Algorithm(Protocol):
    """Everything that differs between algorithms. A subclass inherits defaults for an unstructured population.

    An instance is stateless. State that outlives an epoch belongs in `Generation`, so that it is stored and resumed.
    """

    rotates_maps: bool = False  # whether its presets set `rotation`
    max_epoch_length: int = sys.maxsize  # in generations
    thorough_from_generation: int = 48  # earlier checkpoints are many and seldom hold the best, so they race briefly

    @abstractmethod
    def start_epoch(self, island: Generation, generation_count: int) -> Epoch:
        """Return an epoch of `generation_count` generations that starts from `island`, which it must not modify."""

    def finish_epoch(self, generation: Generation) -> Generation:
        """Return `generation`, whose islands have just been merged, with the algorithm's persistent state updated.

        Epochs end at every checkpoint and at timing-dependent other generations, so update only at checkpoints,
        unless `max_epoch_length` is 1.
        """
        return generation

    @abstractmethod
    def count_recordable_matches(self, generation: Generation) -> int:
        """Return the number of matches of `generation` that `record_match` can record."""

    @abstractmethod
    def record_match(self, generation: Generation, match_index: int) -> Replay:
        """Return a replay of match `match_index` of `generation`."""

    # The structure of the population.

    def get_arena_sizes(self, generation: Generation) -> set[int]:
        """Return the player counts of the matches of `generation`."""
        return {generation.settings.player_count}

    def check_population(self, headers: HeaderArray, settings: Settings) -> None:
        """Raise ValueError if the stored population `headers` is invalid under `settings`."""

    def order_survivors(self, headers: HeaderArray, ranking: IndexArray) -> IndexArray:
        """Return `ranking`, indices into `headers` by descending fitness, in the order of priority for survival."""
        return ranking

    def import_founders(
        self, headers: HeaderArray, ranking: IndexArray, settings: Settings, source: Generation | None
    ) -> IndexArray:
        """Adapt a group of founders, `headers`, to `settings` in place, and return `ranking` in order of priority.

        `source` is the generation whose population they are, if any.
        """
        return ranking

    def start_phase(self, generation: Generation, previous: Generation | None) -> Generation:
        """Return `generation`, the first of a phase, ready to evolve; its arrays may be modified in place.

        `previous` is the generation whose genomes it continues, or None if they are random or founders.
        """
        return generation

    # The selection of champions.

    def compute_duel_rewards(self, duels: StatsArray, settings: Settings) -> FloatArray:
        """Return the first side's reward, shape (...), in each of `duels`, shape (..., 2), played under `settings`."""
        return compute_duel_scores(duels, settings)

    def create_evaluation(
        self, generation: Generation, thread_count: int | None, fitness_function: FitnessFunction | None = None
    ) -> EvaluationConfig:
        """Return how to compare genomes of `generation`: by `fitness_function`, or else by the algorithm's rewards."""
        evaluation = EvaluationConfig.from_generation(generation, thread_count)
        return evaluation._replace(fitness_function=fitness_function, reward_function=self.compute_duel_rewards)

    def select_candidates(self, generation: Generation, count: int) -> IndexArray:
        """Return the indices of the genomes of `generation` that may enter a race whose first rung holds `count`."""
        return np.arange(generation.population.size)

    def rank_candidates(
        self, generation: Generation, evaluation: EvaluationConfig, rungs: RungSchedule, count: int
    ) -> list[Brain]:
        """Return the best `count` brains of `generation`, best first, by a race over `rungs` under `evaluation`."""
        first_rung_size, _ = rungs[0]
        candidates = self.select_candidates(generation, first_rung_size)
        ranking = candidates[run_successive_halving(generation.population.take_rows(candidates), evaluation, rungs)]
        return [generation.export_champion(index) for index in ranking[:count]]

    def select_champion(self, generation: Generation, evaluation: EvaluationConfig) -> Brain:
        """Return the best brain of `generation` under `evaluation`."""
        rungs = Rungs.THOROUGH if generation.number >= self.thorough_from_generation else Rungs.BRIEF
        return self.rank_candidates(generation, evaluation, rungs, 1)[0]

    def select_finalists(self, latest: Generation, evaluation: EvaluationConfig) -> list[Brain]:
        """Return the brains of `latest` that compete under `evaluation` with past champions to be the run's."""
        return self.rank_candidates(latest, evaluation, Rungs.THOROUGH, _FINALIST_COUNT)

    def prune_champion(self, brain: Brain, evaluation: EvaluationConfig) -> Brain:
        """Return `brain`, the winner of the final under `evaluation`, as the run delivers it."""
        return brain


_ALGORITHMS: dict[str, Algorithm] = {}


def register_algorithm[A: Algorithm](*names: str) -> Callable[[type[A]], type[A]]:
    """Return a class decorator that makes its class the algorithm for each `Settings.algorithm_name` in `names`."""

    def register_class(algorithm_class: type[A]) -> type[A]:
        _ALGORITHMS.update(dict.fromkeys(names, algorithm_class()))
        return algorithm_class

    return register_class


def get_algorithm(settings: Settings) -> Algorithm:
    """Return the algorithm that `settings` selects."""
    return _ALGORITHMS[settings.algorithm_name]
