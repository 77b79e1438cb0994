"""Selecting the best of some brains by successive halving (Jamieson and Talwalkar, 2016), with common random numbers.

Candidates are compared by a run's own fitness. The baselines take no part, so they remain a held-out benchmark.
A match pair is two duels on one seed, with the sides swapped.
"""

import math
import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from arena.brains import Brain, GenomeBatch
from arena.evolution.constraints import Constraint, compute_penalties
from arena.evolution.fitness import FitnessFunction, compute_duel_scores, get_sighting_mask, validate_fitness
from arena.evolution.generation import Generation, get_map_rotation
from arena.matches.metrics import build_metric_table
from arena.matches.runner import run_matches
from arena.matches.schedule import Schedule, derive_seeds
from arena.matches.stats import sum_stats
from arena.settings import Settings
from arena.world.state import STATS_DTYPE, StatsArray
from classifier.jit import FloatArray, IndexArray
from maps import Map

#: For each rung: the number of candidates that remain, and the number of match pairs that each plays.
type RungSchedule = tuple[tuple[int, int], ...]

_ALL = sys.maxsize
_MAX_MAP_COUNT = 12  # in one rung
_MAX_SELF_PLAY_TANKS = 8  # unless two teams need more
_PAIRS_PER_SELF_PLAY_MATCH = 8


class Rungs:
    """Every rung schedule, by purpose."""

    RANKING = ((_ALL, 2), (32, 4), (8, 16), (3, 32))  # orders a whole population
    BRIEF = ((32, 1), (8, 4), (2, 8))  # the champion of an early checkpoint
    THOROUGH = ((128, 1), (32, 4), (8, 16), (3, 32))  # the champion of a later one
    FINAL = ((_ALL, 12), (8, 40), (3, 100))  # the champion of a run, among those of its checkpoints
    LEAGUE_FINALISTS = ((48, 16), (12, 48))  # the finalists from a league's latest generation
    NICHE = ((8, 24), (3, 64))  # the champion of one niche
    GENE_REMOVAL = ((_ALL, 16), (6, 48), (3, 96))  # pruning: the gene whose removal costs least
    CONDITION_REMOVAL = ((_ALL, 24), (4, 96), (2, 192))  # pruning: likewise for a condition
    STAGE_FINAL = ((4, 100),)  # the champions of the stages of a staged tree


class EvaluationConfig(NamedTuple):
    """How candidates are compared: by their mean reward in duels with `opponents`, less penalties in self-play."""

    settings: Settings
    game_map: Map
    seed: int
    opponents: GenomeBatch  # if empty, the candidates themselves
    thread_count: int | None
    fitness_function: FitnessFunction | None = None  # the user's, which overrides `reward_function`
    constraints: Sequence[Constraint] = ()  # on a candidate's behavior in self-play
    reward_function: Callable[[StatsArray, Settings], FloatArray] = compute_duel_scores  # (..., side) to (...)

    @classmethod
    def from_generation(cls, generation: Generation, thread_count: int | None) -> EvaluationConfig:
        """Return the matches for `generation`, rewarded by `settings.score`. See also `Algorithm.create_evaluation`."""
        seed = int(derive_seeds(generation.seed, 1, generation.number)[0])
        return cls(generation.settings, generation.game_map, seed, generation.fixed_opponents, thread_count)

    def with_next_seed(self) -> EvaluationConfig:
        """Return a copy with an independent seed."""
        stream_id = 3  # distinct from the streams of opponents, matches, maps and self-play
        (next_seed,) = derive_seeds(self.seed, 1, stream_id)
        return self._replace(seed=int(next_seed))


def select_best(candidates: Sequence[Brain], evaluation: EvaluationConfig, rungs: RungSchedule) -> int:
    """Return the index of the best of `candidates`, by successive halving over `rungs` under `evaluation`."""
    return int(run_successive_halving(GenomeBatch.from_brains(candidates), evaluation, rungs)[0])


def rank_by_fitness(candidates: GenomeBatch, evaluation: EvaluationConfig) -> IndexArray:
    """Return the indices of all `candidates`, best first under `evaluation`. Every candidate plays."""
    return run_successive_halving(candidates, evaluation, Rungs.RANKING)


def run_successive_halving(candidates: GenomeBatch, evaluation: EvaluationConfig, rungs: RungSchedule) -> IndexArray:
    """Return the indices of `candidates`, ordered by the last of `rungs` reached and then by score under `evaluation`.

    If the first rung is smaller than `candidates`, it takes a random sample.
    """
    ranking = np.argsort(derive_seeds(evaluation.seed, candidates.size))  # a seeded shuffle
    total_rewards = np.zeros(candidates.size)
    self_play_stats = np.zeros(candidates.size, STATS_DTYPE)
    duel_count = 0
    if not evaluation.opponents.size:
        evaluation = evaluation._replace(opponents=candidates)
    for survivor_count, pair_count in rungs:
        evaluation = evaluation.with_next_seed()
        indices = ranking[:survivor_count]
        survivors = candidates.take_rows(indices)
        rewards = _compute_rewards(run_evaluation_duels(survivors, evaluation, pair_count), evaluation)
        total_rewards[indices] += rewards.reshape(len(indices), -1).sum(axis=1)
        duel_count += 2 * pair_count
        if evaluation.constraints:
            stats = [self_play_stats[indices], run_self_play(survivors, evaluation, pair_count)]
            self_play_stats[indices] = sum_stats(np.stack(stats, dtype=STATS_DTYPE), 0)
        penalties = compute_penalties(self_play_stats[indices], evaluation.constraints)
        scores = total_rewards[indices] / duel_count - penalties
        ranking[:survivor_count] = indices[np.argsort(-scores, kind="stable")]
    return ranking


def run_evaluation_duels(candidates: GenomeBatch, evaluation: EvaluationConfig, pair_count: int) -> StatsArray:
    """Run `pair_count` match pairs for each of `candidates`, all against the same opponents, seeds and maps.

    These are sampled from `evaluation`. Returns stats of shape (candidate, 2 * pair_count, side), the candidate first.
    """
    settings, game_map, seed, opponents, thread_count, *_ = evaluation
    rotation = get_map_rotation(settings, game_map)
    # Sorting derived seeds is a seeded shuffle. The last argument of `derive_seeds` selects an independent stream.
    opponent_indices = np.resize(np.argsort(derive_seeds(seed, opponents.size, 0)), pair_count)
    genomes = GenomeBatch.from_batches(candidates, opponents.take_rows(opponent_indices))
    map_indices = np.argsort(derive_seeds(seed, len(rotation), 2))[: min(pair_count, _MAX_MAP_COUNT)]
    order = np.argsort(np.arange(pair_count) % len(map_indices), kind="stable")  # groups the opponents by map
    seeds = derive_seeds(seed, pair_count, 1)[order, None]
    schedule = Schedule.cross(
        np.arange(candidates.size), candidates.size + order, 2, seeds, map_indices[order % len(map_indices), None]
    )
    stats = run_matches(genomes, schedule, settings, rotation, thread_count, get_sighting_mask(settings))
    return stats.reshape(candidates.size, -1, 2)


def count_self_play_tanks(settings: Settings) -> int:
    """Return the number of tanks in a match that measures behavior under `settings`."""
    return min(settings.player_count, max(_MAX_SELF_PLAY_TANKS, 2 * settings.team_size))


def run_self_play(candidates: GenomeBatch, evaluation: EvaluationConfig, pair_count: int) -> StatsArray:
    """Run matches among copies of each of `candidates`, one per `_PAIRS_PER_SELF_PLAY_MATCH` of `pair_count`.

    Returns each candidate's stats, summed over its copies and matches.
    """
    settings = evaluation.settings
    rotation = get_map_rotation(settings, evaluation.game_map)
    seeds = derive_seeds(evaluation.seed, math.ceil(pair_count / _PAIRS_PER_SELF_PLAY_MATCH), 4)
    schedule = Schedule.self_play(candidates.size, count_self_play_tanks(settings), seeds, seeds % len(rotation))
    return sum_stats(run_matches(candidates, schedule, settings, rotation, evaluation.thread_count), (1, 2))


def _compute_rewards(duels: StatsArray, evaluation: EvaluationConfig) -> FloatArray:
    """Return the first side's reward in each of `duels`, (..., side), by the user's fitness function if any."""
    if evaluation.fitness_function is None:
        return evaluation.reward_function(duels, evaluation.settings)
    stats = duels[..., 0].ravel()
    return validate_fitness(evaluation.fitness_function(build_metric_table(stats)), len(stats))
