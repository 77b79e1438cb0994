"""Each niche's win rate and adherence to its style. These are for display, and never affect breeding."""

import math
from itertools import combinations
from typing import NamedTuple

import numpy as np

from arena.brains import GenomeBatch
from arena.evolution.generation import Generation, get_map_rotation
from arena.evolution.niches import record_league_match, select_elites
from arena.evolution.racing import EvaluationConfig, run_self_play
from arena.matches import Replay
from arena.matches.baselines import WinRate
from arena.matches.duels import compute_outcomes
from arena.matches.metrics import METRICS, Metric, MetricValues, compute_metrics
from arena.matches.runner import run_matches
from arena.matches.schedule import Schedule, derive_seeds
from arena.settings.behavior import Style
from arena.world.state import StatsArray

STYLE_MAP_AXES = ("range", "ground")  # the metrics on x and y
_ELITES_PER_NICHE = 3
_MAX_ELITE_COUNT = 24  # in total, except that every niche has at least one
_MAX_MAP_COUNT = 6
_SELF_PLAY_PAIR_COUNT = 24  # which `run_self_play` converts to three matches
#: The priority of metrics as a primary constraint. Bounds on the later ones often only relax the default constraints.
_PRIORITY = ("range", "accuracy", "shots", "tread_reversals", "turret_reversals", "reversals", "ground", "moving")


class PrimaryConstraint(NamedTuple):
    """The bound that best characterizes a style."""

    metric_key: str
    low: float
    high: float

    @classmethod
    def from_style(cls, style: Style) -> PrimaryConstraint | None:
        """Return an upper bound on `moving`, or else the bound of `style` first in `_PRIORITY`; None if it has none."""
        bounds = style.bounds
        _, max_moving = bounds.get("moving", (0, 1))
        is_stationary = max_moving < 1
        key = "moving" if is_stationary else next((key for key in (*_PRIORITY, *bounds) if key in bounds), None)
        return None if key is None else cls(key, *bounds[key])

    @property
    def metric(self) -> Metric:
        """The metric that is bounded."""
        return METRICS[self.metric_key]

    @property
    def bounds_text(self) -> str:
        """The bounds for display, such as "up to 20%"."""
        low, high = (f"{bound:.0%}" if self.metric.is_fraction else f"{bound:g}" for bound in (self.low, self.high))
        if self.high == math.inf:
            return "any" if self.low == -math.inf else f"{low} or more"
        return f"up to {high}" if self.low == -math.inf else f"{low} to {high}"

    def compute_value(self, stats: StatsArray) -> float | None:
        """Return the metric over the sum of `stats`, or None if it is undefined."""
        return compute_metrics(stats, {self.metric_key: self.metric})[self.metric_key]

    def is_satisfied(self, value: float | None) -> bool:
        """Return whether `value` is defined and within the bounds."""
        return value is not None and self.low <= value <= self.high


class EliteResult(NamedTuple):
    """One elite's win rate against the others, and its behavior in self-play."""

    genome_index: int  # in the population
    rank: int  # in its niche, from 1
    win_rate: WinRate
    metrics: MetricValues

    @property
    def style_map_position(self) -> tuple[float, float]:
        """Its values of `STYLE_MAP_AXES`, with 0 for an undefined one."""
        x, y = (self.metrics[key] or 0 for key in STYLE_MAP_AXES)
        return x, y


class NicheStanding(NamedTuple):
    """The results of one niche's elites."""

    niche_index: int
    name: str
    elites: list[EliteResult]
    primary_constraint: PrimaryConstraint | None
    constraint_value: float | None  # the metric of `primary_constraint`, over all the elites
    has_teams: bool = False  # if so, tanks have their team's color, and the niche has none

    @property
    def win_rate(self) -> WinRate:
        """The win rate of all its elites together."""
        return WinRate.from_sum(elite.win_rate for elite in self.elites)


def compute_niche_standings(generation: Generation, thread_count: int | None = None) -> list[NicheStanding]:
    """Return the niches of `generation` by descending win rate. All generations of a run play the same seeds."""
    settings = generation.settings
    elite_count = min(max(_MAX_ELITE_COUNT // len(settings.styles), 1), _ELITES_PER_NICHE)
    genome_indices = select_elites(generation.population.headers, elite_count)
    elites = generation.population.take_rows(genome_indices)
    evaluation = EvaluationConfig.from_generation(generation, thread_count)._replace(seed=generation.seed)
    win_rates = _measure_win_rates(elites, evaluation)
    stats = run_self_play(elites, evaluation, _SELF_PLAY_PAIR_COUNT)
    standings = []
    for niche_index, (name, style) in enumerate(settings.styles):
        members = np.flatnonzero(elites.headers["lineage_id"] == niche_index)
        if not len(members):
            continue
        results = [
            EliteResult(int(genome_indices[member]), rank, win_rates[member], compute_metrics(stats[member]))
            for rank, member in enumerate(members, 1)
        ]
        constraint = PrimaryConstraint.from_style(style)
        value = constraint.compute_value(stats[members]) if constraint else None
        standings.append(NicheStanding(niche_index, name, results, constraint, value, settings.team_size > 1))
    return sorted(standings, key=lambda standing: -standing.win_rate.fraction)


def _measure_win_rates(elites: GenomeBatch, evaluation: EvaluationConfig) -> list[WinRate]:
    """Run a match pair between every two `elites` of different niches or, with a single niche, between every two."""
    niches = elites.headers["lineage_id"]
    pairs = np.array([*combinations(range(elites.size), 2)] or [(0, 0)])
    is_cross_niche = niches[pairs[:, 0]] != niches[pairs[:, 1]]
    if is_cross_niche.any():
        pairs = pairs[is_cross_niche]
    seeds = derive_seeds(evaluation.seed, len(pairs))
    # Shuffle the pairs, then deal them to `map_count` evenly spaced maps. Each deal shares one seed.
    pairs = pairs[np.argsort(seeds)]
    rotation = get_map_rotation(evaluation.settings, evaluation.game_map)
    map_count = min(len(rotation), len(pairs), _MAX_MAP_COUNT)
    seed_indices, map_slots = np.divmod(np.arange(len(pairs))[:, None], map_count)
    schedule = Schedule.from_groups(pairs, 2, seeds[seed_indices], map_slots * len(rotation) // map_count)
    outcomes = compute_outcomes(run_matches(elites, schedule, evaluation.settings, rotation, evaluation.thread_count))
    is_winner = outcomes[..., None] == [1, -1]  # 1 is a win for the first side, and -1 for the second
    wins = np.bincount(schedule.participants[is_winner], minlength=elites.size)
    game_counts = 2 * np.bincount(pairs.ravel())
    return [WinRate(*row) for row in zip(wins.tolist(), game_counts.tolist(), strict=True)]


def record_elite_match(generation: Generation, genome_index: int, seed: int) -> Replay:
    """Record a match on `seed` between `genome_index` of `generation`, as player 0, and the elites of other niches."""
    side_count = generation.settings.side_count
    niches = generation.population.headers["lineage_id"]
    elites = select_elites(generation.population.headers, side_count)
    opponents = elites[niches[elites] != niches[genome_index]]
    sides = np.append(genome_index, np.resize(opponents if len(opponents) else elites, side_count - 1))
    return record_league_match(generation, sides, generation.game_map, seed)
