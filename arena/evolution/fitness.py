"""Fitness functions (the `score` setting), and the preference term of interactive evolution. Higher is better."""

import math
from collections.abc import Callable

import numpy as np

from arena.brains.signals import CHASSIS_RADAR, TURRET_RADAR
from arena.evolution.config import SCORE_NAMES, BreedingConfig, build_breeding_config
from arena.matches.duels import compute_outcomes
from arena.matches.stats import compute_survival_score
from arena.settings import Settings
from arena.world.constants import TICKS_PER_SECOND
from arena.world.state import StatsArray, TankStats
from classifier.jit import FloatArray, RecordArray, cold, inline, kernel
from maps import InputError

#: A user's fitness function. It takes one record of metrics for each tank, and returns one number for each.
type FitnessFunction = Callable[[RecordArray], object]

_SURVIVAL, _HIT_RATIO, _HIT_RATING, _STYLE, _MARGIN, _SCOUTING, _DEFENCE = map(
    SCORE_NAMES.index, ("survival", "hit-ratio", "hit-rating", "style", "margin", "scouting", "defence")
)
_PREFERENCE_SCALE = 4  # standard deviations of a match's scores, for one unit of preference bonus
_RANGE_WEIGHT = 4  # range varies little within a match, so it needs more weight than the other metrics
_NO_SAMPLE_PENALTY = 0.25  # for each unit of weight; without it, never firing would satisfy any preference about shots


@inline
def _compute_style_score(config: BreedingConfig, stats: TankStats) -> float:
    """Return a saturating hit margin, minus penalties for degenerate behavior. The unit is about one hit."""
    ticks = max(stats.ticks, 1)
    seconds = ticks / TICKS_PER_SECOND
    margin = config.aggression * stats.hits - stats.wounds
    # The tuned targets: moving on 80% of ticks, bumping on at most 3%, and at most 1.1 reversals a second.
    idle_penalty = max(0.8 - stats.moving / ticks, 0.0)
    coverage_penalty = 1 / (stats.cells_visited / seconds + 0.15)
    collision_penalty = max(stats.bumping / ticks - 0.03, 0.0)
    jitter_penalty = max((stats.tread_reversals + stats.turret_reversals) / seconds - 1.1, 0.0)
    return (
        5 * margin / (1 + abs(margin))
        - config.roaming * (10 * idle_penalty + 4 * coverage_penalty)
        - config.marksmanship * 0.2 * stats.blind
        - config.smoothness * (20 * collision_penalty + 1.5 * min(jitter_penalty, 4.0))
    )


@inline
def _compute_score(config: BreedingConfig, stats: TankStats) -> float:
    """Return the score that `config.score` selects, for one tank's `stats` in one match."""
    if config.score == _SURVIVAL:
        return float(compute_survival_score(stats))
    if config.score == _HIT_RATIO:
        return stats.hits / max(stats.shots, 1)
    if config.score == _HIT_RATING:
        return float(stats.hits)
    if config.score == _STYLE:
        return _compute_style_score(config, stats)
    if config.score == _MARGIN:
        return float(stats.hits - stats.wounds)
    if config.score == _SCOUTING:  # the fraction of ticks with an enemy on radar
        return stats.sighting_ticks / max(stats.ticks, 1)
    if config.score == _DEFENCE:  # the fraction of exchanged hits that the tank dealt, so that fleeing earns nothing
        return stats.hits / (1 + stats.hits + stats.wounds)
    return stats.hits / (1 + stats.ticks // config.reload_ticks)  # attack: hits for each shot that it had time to fire


@cold
def fill_scores(config: BreedingConfig, stats: StatsArray, scores: FloatArray) -> None:
    """Write to `scores` the score under `config` of each record of `stats`. Both have shape (tank_count,)."""
    for index in range(len(stats)):
        scores[index] = _compute_score(config, stats[index])


@kernel
def _fill_scores_kernel(config: BreedingConfig, stats: StatsArray, scores: FloatArray) -> None:
    """Python's entry point to `fill_scores`, with the same `config`, `stats` and `scores`."""
    fill_scores(config, stats, scores)


def compute_scores(stats: StatsArray, settings: Settings) -> FloatArray:
    """Return `settings.score` for each record of `stats`, in an array of the same shape."""
    scores = np.empty(stats.shape)
    _fill_scores_kernel(build_breeding_config(settings), stats.flatten(), scores.reshape(-1))
    return scores


def compute_duel_scores(duels: StatsArray, settings: Settings) -> FloatArray:
    """Return the first side's score under `settings` in each of `duels`, shape (..., 2). For survival, a win is 1."""
    if settings.score != "survival":
        return compute_scores(duels[..., 0], settings)
    # With economy=energy an idle tank outlasts any that fails to find it, so a win requires a hit.
    return np.asarray((compute_outcomes(duels) > 0) & ((duels[..., 0]["hits"] > 0) | (settings.economy != "energy")))


def get_sighting_mask(settings: Settings) -> int:
    """Return the signals that count towards `sighting_ticks`, or 0 if `settings.score` does not use them."""
    return CHASSIS_RADAR | TURRET_RADAR if settings.score == "scouting" else 0


def validate_fitness(values: object, tank_count: int) -> FloatArray:
    """Return a user's fitness `values` as an array of shape (`tank_count`,), or raise `InputError`."""
    try:
        fitness = np.array(values, float)
    except TypeError, ValueError:
        fitness = np.array(np.nan)
    if fitness.shape != (tank_count,) or not np.isfinite(fitness).all():
        raise InputError(f"score must give one finite number for each of {tank_count} tanks, got {str(values)[:60]}")
    return fitness


@inline
def _compute_preference_term(weight: float, numerator: float, denominator: float, midpoint: float) -> float:
    """Return weight * (rate / (rate + midpoint) - 0.5), where rate = numerator / denominator.

    It saturates at ±weight / 2, so no metric dominates. If `denominator` is 0, return -_NO_SAMPLE_PENALTY * |weight|.
    """
    if denominator <= 0:
        return -_NO_SAMPLE_PENALTY * abs(weight)
    return weight * (numerator / (numerator + midpoint * denominator) - 0.5)


@cold
def _compute_preference_bonus(config: BreedingConfig, stats: TankStats) -> float:
    """Return how well one tank's `stats` satisfy the preference weights in `config`."""
    seconds = stats.ticks / TICKS_PER_SECOND
    # Each term's arguments are a weight, a rate's numerator and denominator, and the rate that scores 0.
    targeted_shots = stats.shots - stats.blind
    return (
        _compute_preference_term(config.preference_moving, stats.moving, stats.ticks, 0.7)
        + _compute_preference_term(config.preference_ground, stats.cells_visited, seconds / 60, 25.0)
        + _compute_preference_term(config.preference_shots, stats.shots, seconds / 60, 40.0)
        + _compute_preference_term(config.preference_accuracy, stats.hits, stats.shots, 0.4)
        + _compute_preference_term(_RANGE_WEIGHT * config.preference_range, stats.range_sum, targeted_shots, 200.0)
        + _compute_preference_term(config.preference_tread_reversals, stats.tread_reversals, seconds, 1.5)
    )


@cold
def add_preference_bonus(config: BreedingConfig, stats: StatsArray, scores: FloatArray) -> None:
    """Add to one match's `scores` the bonuses that `config` gives to `stats`. Both have shape (tank_count,).

    The bonuses are centered, and scaled by the standard deviation of `scores`, because each score has its own unit.
    """
    tank_count = len(stats)
    mean_score = mean_bonus = variance = 0.0
    for index in range(tank_count):
        mean_score += scores[index] / tank_count
        mean_bonus += _compute_preference_bonus(config, stats[index]) / tank_count
    for index in range(tank_count):
        variance += (scores[index] - mean_score) ** 2 / tank_count
    deviation = math.sqrt(variance) if variance > 1e-12 else 1.0
    for index in range(tank_count):
        scores[index] += _PREFERENCE_SCALE * deviation * (_compute_preference_bonus(config, stats[index]) - mean_bonus)


@kernel
def _fill_preference_bonuses(config: BreedingConfig, stats: StatsArray, bonuses: FloatArray) -> None:
    """Write to `bonuses` the bonus under `config` of each record of `stats`. Both have shape (tank_count,)."""
    for index in range(len(stats)):
        bonuses[index] = _compute_preference_bonus(config, stats[index])


def compute_preference_bonuses(stats: StatsArray, settings: Settings) -> FloatArray:
    """Return the unscaled bonus under `settings.wishes` for each record of `stats`, shape (tank_count,)."""
    bonuses = np.zeros(len(stats))
    _fill_preference_bonuses(build_breeding_config(settings), stats, bonuses)
    return bonuses
