"""Selection in a league: successive halving within each niche, under common random numbers.

All candidates of a niche play the same opponents, maps and spawns. Fitness is estimated relative to the niche's parents
on those matches, which cancels their difficulty, and an offspring's prior is its parent's estimate.
"""

import math
from typing import NamedTuple

import numpy as np

from arena.brains import GenomeBatch
from arena.evolution.algorithms import league_fitness
from arena.evolution.algorithms.league_opponents import sample_opponents
from arena.evolution.constraints import Constraint, compute_penalties
from arena.evolution.fitness import compute_preference_bonuses
from arena.evolution.generation import Generation, get_map_rotation
from arena.evolution.niches import rank_within_niches, select_elites
from arena.evolution.racing import count_self_play_tanks
from arena.matches.runner import run_matches
from arena.matches.schedule import Schedule, SeedStream
from arena.matches.stats import sum_stats
from arena.settings import Settings
from arena.world.state import STATS_DTYPE, StatsArray
from classifier.jit import FloatArray, IndexArray

_RUNG_COUNT = 3
_RUNG_GAME_RATIO = 2.5  # each rung has this many times the duels of the previous one
_PROMOTED_FRACTION = 1 / 3  # of a niche's offspring, per rung; its parents play every rung
_MIN_PROMOTED_COUNT = 2
_MAX_GAME_FACTOR = 16  # bounds the duration of a generation in a very long run
_PRIOR_WEIGHT = 2  # duels' worth of evidence that an offspring's inherited estimate has
_MUTATION_PESSIMISM = 0.1  # most mutations are harmful, so the prior is lower than the parent's estimate
_EVIDENCE_DECAY = 0.7  # per generation, because the opponents change
_GENE_PENALTY = 0.005  # at parsimony=1
_PREFERENCE_WEIGHT = 5  # large enough that a few of the user's choices outweigh the constraints
_SOLO_GENERATION_COUNT = 100  # until then a team's first rung is 1v1, which tests basic skills far more cheaply
_DUELS_PER_MELEE = 12  # in the last rung


class RaceResult(NamedTuple):
    """The outcome of one generation's race. Each array has shape (population,)."""

    ranking: IndexArray  # by the last rung reached, then by estimate
    estimates: FloatArray
    weights: FloatArray  # the duels' worth of evidence behind `estimates`
    observed_fitness: FloatArray  # mean reward less penalties, in this generation's duels alone
    stats: StatsArray  # summed over the matches played


def count_parents(settings: Settings, population_size: int) -> int:
    """Return how many genomes of each niche breed, in an island of `population_size`."""
    niche_size = population_size // len(settings.styles)
    return max(min(math.ceil(niche_size * settings.breeders), niche_size // 2), 1)


def get_league_age(generation: Generation) -> int:
    """Return for how many generations the league of `generation` has bred. Its number differs after a restart.

    Each generation archives one leader a niche, so a larger archive is from earlier phases or from the founders' run.
    """
    archived_count = generation.opponent_archive.size // len(generation.settings.styles)
    return generation.phase_age if archived_count <= generation.phase_age else max(archived_count, generation.number)


def count_duels(generation: Generation, rung: int) -> int:
    """Return the number of duels in `rung` of `generation`, which grows because later improvements are smaller."""
    settings = generation.settings
    factor = min(1 + generation.phase_age / settings.race_growth, _MAX_GAME_FACTOR)
    return round(settings.race_games * settings.rounds * factor * _RUNG_GAME_RATIO**rung)


def get_training_settings(settings: Settings) -> Settings:
    """Return `settings` with `life` and `time_limit` scaled by `training_life`."""
    scale = settings.training_life
    return settings.model_copy(update={"life": settings.life * scale, "time_limit": settings.time_limit * scale})


class NicheRace:
    """Plays the matches of `generation`, one island, on `thread_count` threads, drawing them with `stream`."""

    def __init__(self, generation: Generation, stream: SeedStream, thread_count: int) -> None:
        self.tank_ticks = 0
        self._generation = generation
        self._stream = stream
        self._thread_count = thread_count
        self._settings = get_training_settings(generation.settings)
        self._maps = get_map_rotation(generation.settings, generation.game_map)
        self._niches = generation.population.headers["lineage_id"]
        self._niche_count = len(generation.settings.styles)
        self._age = get_league_age(generation)
        self._constraints = [
            league_fitness.get_training_constraints(style, generation.settings, self._age)
            for _, style in generation.settings.styles
        ]
        self._style_constraints = [
            [constraint for constraint in constraints if constraint.metric_key in style.bounds]
            for constraints, (_, style) in zip(self._constraints, generation.settings.styles, strict=True)
        ]

    def run(self) -> RaceResult:
        """Race the population, and return the result without modifying it."""
        headers = self._generation.population.headers
        size = len(headers)
        is_evaluated = headers["sample_weight"] > 0
        parent_count = count_parents(self._settings, size)
        is_parent = is_evaluated & np.isin(np.arange(size), select_elites(headers, parent_count))
        priors = headers["fitness_estimate"] - np.where(is_evaluated, 0, _MUTATION_PESSIMISM)
        prior_weights = np.where(is_evaluated, headers["sample_weight"] * _EVIDENCE_DECAY, _PRIOR_WEIGHT)
        estimates, observed, rewards, duel_counts = np.zeros((4, size))
        stats = np.zeros(size, STATS_DTYPE)
        entrants = np.arange(size)
        for rung in range(_RUNG_COUNT):
            rung_rewards, rung_stats = self._play_rung(entrants, rung)
            stats[entrants] = _add_stats(stats[entrants], rung_stats)
            rewards[entrants] += rung_rewards
            duel_counts[entrants] += count_duels(self._generation, rung)
            observed[entrants] = (rewards / duel_counts)[entrants] - self._compute_penalties(entrants, stats[entrants])
            relative = observed - self._average_by_niche(observed - priors, np.flatnonzero(is_parent))[self._niches]
            posterior = (priors * prior_weights + relative * duel_counts) / (prior_weights + duel_counts)
            estimates[entrants] = posterior[entrants]
            # Offspring come first here, so that a rank within a niche is a rank among its offspring.
            ranks = rank_within_niches(self._niches, np.lexsort([-estimates, -duel_counts, is_parent]))
            offspring_count = size // self._niche_count - parent_count
            promoted_count = max(math.ceil(offspring_count * _PROMOTED_FRACTION ** (rung + 1)), _MIN_PROMOTED_COUNT)
            entrants = np.flatnonzero(is_parent | (ranks < promoted_count))
        return RaceResult(
            np.lexsort([-estimates, -duel_counts]), estimates, prior_weights + duel_counts, observed, stats
        )

    def play_duels(self, entrants: IndexArray, duel_count: int, settings: Settings | None = None) -> StatsArray:
        """Play `duel_count` duels, shared within each niche, for each of the genome indices `entrants` (n,).

        `settings` defaults to the training settings. Returns stats of shape (n, duel_count, 2), the entrant first.
        """
        population = self._generation.population
        shape = self._niche_count, duel_count
        opponents = sample_opponents(self._generation, math.prod(shape), self._stream)
        opponent_indices = population.size + np.arange(opponents.size).reshape(shape)
        niches = self._niches[entrants]
        pairs = np.stack(np.broadcast_arrays(entrants[:, None], opponent_indices[niches]), axis=-1)
        schedule = Schedule(pairs, *self._draw_spawns(niches, duel_count))
        return self._run_matches(GenomeBatch.from_batches(population, opponents), schedule, settings or self._settings)

    def _play_rung(self, entrants: IndexArray, rung: int) -> tuple[FloatArray, StatsArray]:
        """Return the total reward and the summed stats of each of `entrants` in `rung`."""
        settings = self._settings
        if rung == 0 and self._age < _SOLO_GENERATION_COUNT:
            settings = settings.model_copy(update={"team_size": 1})
        duels = self.play_duels(entrants, count_duels(self._generation, rung), settings)
        stats = sum_stats(duels[..., 0], 1)
        rewards = league_fitness.compute_duel_rewards(duels, settings).sum(axis=1)
        if rung == _RUNG_COUNT - 1 and settings.team_size == 1 and any(self._constraints):
            melee_stats = self._play_melees(entrants, math.ceil(duels.shape[1] / _DUELS_PER_MELEE))
            stats = _add_stats(stats, melee_stats)
            # A style is watched in crowds, so it must also hold in these matches alone. The cost is per duel.
            duel_count = sum(count_duels(self._generation, index) for index in range(_RUNG_COUNT))
            rewards -= duel_count * self._penalize_violations(entrants, melee_stats, self._style_constraints)
        return rewards, stats

    def _play_melees(self, entrants: IndexArray, match_count: int) -> StatsArray:
        """Return the summed stats of `match_count` matches among copies of each of `entrants`.

        They earn no reward. They expose to the constraints the collisions and blind shots that only a crowd provokes.
        """
        copies = np.repeat(entrants[:, None, None], count_self_play_tanks(self._settings), axis=2)
        schedule = Schedule(copies, *self._draw_spawns(self._niches[entrants], match_count))
        return sum_stats(self._run_matches(self._generation.population, schedule, self._settings), (1, 2))

    def _draw_spawns(self, niches: IndexArray, match_count: int) -> tuple[IndexArray, IndexArray]:
        """Return seeds and map indices of shape (len(niches), match_count), equal for equal entries of `niches`."""
        shape = self._niche_count, match_count
        return self._stream.draw_seeds(shape)[niches], self._stream.draw_indices(shape, len(self._maps))[niches]

    def _run_matches(self, genomes: GenomeBatch, schedule: Schedule, settings: Settings) -> StatsArray:
        stats = run_matches(genomes, schedule, settings, self._maps, self._thread_count)
        self.tank_ticks += int(stats["ticks"].sum())
        return stats

    def _compute_penalties(self, entrants: IndexArray, stats: StatsArray) -> FloatArray:
        """Return the penalty of each of `entrants` for its length and for the behavior in `stats`, less preferences."""
        gene_counts = self._generation.population.headers["gene_count"][entrants]
        penalties = self._penalize_violations(entrants, stats, self._constraints)
        penalties += _GENE_PENALTY * self._settings.parsimony * gene_counts
        if self._settings.wishes:
            penalties -= _PREFERENCE_WEIGHT * compute_preference_bonuses(stats, self._settings)
        return np.asarray(penalties)

    def _penalize_violations(
        self, entrants: IndexArray, stats: StatsArray, niche_constraints: list[list[Constraint]]
    ) -> FloatArray:
        """Return the penalty of each of `entrants`, whose behavior is `stats`, under its niche's constraints."""
        penalties = np.zeros(len(entrants))
        for niche, constraints in enumerate(niche_constraints):
            is_member = self._niches[entrants] == niche
            penalties[is_member] = compute_penalties(stats[is_member], constraints)
        return penalties

    def _average_by_niche(self, values: FloatArray, indices: IndexArray) -> FloatArray:
        """Return each niche's mean of `values[indices]`, or 0 for a niche without any."""
        niches = self._niches[indices]
        totals = np.bincount(niches, values[indices], self._niche_count)
        return np.asarray(totals / np.bincount(niches, minlength=self._niche_count).clip(1))


def _add_stats(first: StatsArray, second: StatsArray) -> StatsArray:
    return sum_stats(np.stack([first, second], dtype=STATS_DTYPE), 0)
