"""A run's hall of fame: the champion of each checkpoint, and the selection of the best of the whole run."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from arena.brains import Brain, GenomeBatch
from arena.evolution.algorithms import get_algorithm
from arena.evolution.fitness import FitnessFunction
from arena.evolution.generation import Generation
from arena.evolution.racing import EvaluationConfig, Rungs, select_best
from arena.matches.baselines import BenchmarkResult, WinRate, is_complete, run_benchmark

_MIN_OPPONENT_COUNT = 16  # from the latest population, in the final


class Champion(NamedTuple):
    """The best brain of a generation by the run's own fitness, in which the baselines take no part."""

    generation: int
    brain: Brain
    benchmark: BenchmarkResult | None = None  # None until it has played the baselines

    @property
    def win_rate(self) -> WinRate:
        """The win rate against all baselines together."""
        return WinRate.from_sum((self.benchmark or {}).values())


def select_champion(
    generation: Generation, thread_count: int | None = None, fitness_function: FitnessFunction | None = None
) -> Champion:
    """Return the champion of `generation` by `fitness_function`, or if None by its algorithm's own rewards."""
    algorithm = get_algorithm(generation.settings)
    evaluation = algorithm.create_evaluation(generation, thread_count, fitness_function)
    return Champion(generation.number, algorithm.select_champion(generation, evaluation))


class HallOfFame:
    """Champions by generation number. They are selected and benchmarked lazily, which never changes a result."""

    def __init__(self, champions: Iterable[Champion] = ()) -> None:
        self.champions = {champion.generation: champion for champion in champions}
        self.fitness_function: FitnessFunction | None = None  # the run's custom fitness, if any
        self._loaders: dict[int, Callable[[], Generation]] = {}  # of the checkpoints that have no champion yet

    def add_checkpoint(self, number: int, load_generation: Callable[[], Generation]) -> None:
        """Register generation `number`. `load_generation` is called when its champion is first needed."""
        if number not in self.champions:
            self._loaders[number] = load_generation

    @property
    def pending_generations(self) -> list[int]:
        """The numbers of the checkpoints that lack a champion or its benchmark, ascending."""
        incomplete = (number for number, champion in self.champions.items() if not is_complete(champion.benchmark))
        return sorted([*self._loaders, *incomplete])

    def evaluate_champion(self, number: int, thread_count: int | None) -> Champion:
        """Return the champion of checkpoint `number`, selecting and benchmarking it if necessary."""
        champion = self._get_or_select(number, thread_count)
        if not is_complete(champion.benchmark):
            self.champions[number] = champion._replace(benchmark=run_benchmark(champion.brain, thread_count))
        return self.champions[number]

    def evaluate_champions(self, thread_count: int | None, first_number: int = 0) -> list[Champion]:
        """Return the benchmarked champion of each checkpoint from generation `first_number` on, in order."""
        return [
            self.evaluate_champion(number, thread_count) for number in self._list_numbers() if number >= first_number
        ]

    def get_strongest(self) -> Champion | None:
        """Return the earliest champion with the highest `win_rate`, or None if none has been benchmarked."""
        benchmarked = [champion for champion in self.champions.values() if is_complete(champion.benchmark)]
        return max(benchmarked, key=lambda champion: (champion.win_rate.fraction, -champion.generation), default=None)

    def select_best(self, latest: Generation, thread_count: int | None) -> Champion:
        """Return the champion of the whole run up to `latest`: `select_winner`, then `shorten_winner`."""
        winner = self.select_winner(latest, thread_count)
        brain = self.shorten_winner(winner.brain, latest, thread_count)
        return winner if brain is winner.brain else Champion(winner.generation, brain)

    def select_winner(self, latest: Generation, thread_count: int | None) -> Champion:
        """Return the unpruned best of the past champions and the finalists of `latest`, under its settings."""
        evaluation = self.build_evaluation_config(latest, thread_count)
        finalists = get_algorithm(latest.settings).select_finalists(latest, evaluation)
        candidates = self._list_past(latest, thread_count) + [Champion(latest.number, brain) for brain in finalists]
        return candidates[select_best([candidate.brain for candidate in candidates], evaluation, Rungs.FINAL)]

    def shorten_winner(self, brain: Brain, latest: Generation, thread_count: int | None) -> Brain:
        """Return `brain` as the algorithm of `latest` prunes it, or the same object if it does not prune."""
        return get_algorithm(latest.settings).prune_champion(brain, self.build_evaluation_config(latest, thread_count))

    def build_evaluation_config(self, latest: Generation, thread_count: int | None) -> EvaluationConfig:
        """Return the evaluation of the final: its algorithm's opponents, or past champions and part of `latest`."""
        evaluation = get_algorithm(latest.settings).create_evaluation(latest, thread_count, self.fitness_function)
        if evaluation.opponents.size:
            return evaluation
        past = GenomeBatch.from_brains([champion.brain for champion in self._list_past(latest, thread_count)])
        indices = np.linspace(0, latest.population.size - 1, max(past.size, _MIN_OPPONENT_COUNT)).astype(int)
        return evaluation._replace(opponents=GenomeBatch.from_batches(past, latest.population.take_rows(indices)))

    def _list_numbers(self) -> list[int]:
        """Return the generation numbers of all checkpoints, with or without a champion yet, ascending."""
        return sorted({*self.champions, *self._loaders})

    def _list_past(self, latest: Generation, thread_count: int | None) -> list[Champion]:
        """Return the champion of each checkpoint before `latest`, selecting any that is missing."""
        return [self._get_or_select(number, thread_count) for number in self._list_numbers() if number < latest.number]

    def _get_or_select(self, number: int, thread_count: int | None) -> Champion:
        """Return the champion of checkpoint `number`. The first call loads that generation and selects it."""
        if number in self._loaders:
            self.champions[number] = select_champion(self._loaders[number](), thread_count, self.fitness_function)
            del self._loaders[number]
        return self.champions[number]
