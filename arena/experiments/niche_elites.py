"""The best brain of each of a league's niches, named for the style that its measured behavior fits."""

import math
from itertools import combinations
from typing import NamedTuple

import numpy as np

from arena.brains import Brain, GenomeBatch
from arena.evolution.algorithms.league import select_niche_champion
from arena.evolution.algorithms.league_fitness import get_style_constraints
from arena.evolution.constraints import compute_penalties
from arena.evolution.epochs import advance_to_generation
from arena.evolution.generation import Generation, get_map_rotation
from arena.evolution.hall_of_fame import HallOfFame
from arena.evolution.phases import apply_settings_change, has_chosen_map
from arena.matches.metrics import METRICS, MetricValues, compute_metrics, get_applicable_metrics
from arena.matches.runner import run_matches
from arena.matches.schedule import Schedule, derive_seeds
from arena.matches.stats import sum_stats
from arena.settings import Settings
from arena.settings.behavior import Style
from arena.settings.variants import FREE_NICHES, LEAGUE_OVERRIDES
from arena.world.state import StatsArray

_GENERATION_COUNT = 80  # for a league that is created from a run without niches
_MATCH_COUNT = 200  # in which the elites play each other to be measured


class NicheElite(NamedTuple):
    brain: Brain
    metrics: MetricValues
    violated_metrics: list[str]  # the keys of the metrics that are undefined or outside the bounds of its style


def get_exported_niches(settings: Settings) -> dict[int, tuple[str, Style]]:
    """Return the name and style of each niche to export, by index: all but the `FREE_NICHES`, if there are others."""
    niches = dict(enumerate(settings.styles))
    styled = {
        index: (name, style) for index, (name, style) in niches.items() if name not in FREE_NICHES or style.bounds
    }
    return styled or niches


def export_niche_elites(
    generation: Generation, thread_count: int, generation_count: int | None = None
) -> list[NicheElite]:
    """Evolve `generation` for `generation_count` more generations, and return an elite for each exported niche.

    A population without niches first becomes a league; the default count is then `_GENERATION_COUNT`, and otherwise 0.
    """
    if not generation.settings.has_niches:
        population = max(LEAGUE_OVERRIDES["population"], generation.settings.player_count)
        changes = {"population": population, "islands": 1, "penalty_start": 0}
        settings = generation.settings.with_changes(**LEAGUE_OVERRIDES | changes)
        if has_chosen_map(generation.settings, generation.game_map):
            settings = settings.with_changes(rotation=False)
        generation = apply_settings_change(generation, settings, generation.game_map, thread_count)
        generation_count = generation_count or _GENERATION_COUNT
    generation = advance_to_generation(generation, generation.number + (generation_count or 0), thread_count).generation
    settings = generation.settings
    evaluation = HallOfFame().build_evaluation_config(generation, thread_count)
    niches = get_exported_niches(settings)
    brains = [select_niche_champion(generation, niche_index, evaluation) for niche_index in niches]
    settings = settings.model_copy(update={"styles": tuple(niches.values())})
    stats = _measure_elites(brains, generation, thread_count)
    metrics = get_applicable_metrics(settings)
    return [
        NicheElite(
            brains[index].with_name(name), compute_metrics(stats[index], metrics), _find_violations(stats[index], style)
        )
        for (name, style), index in zip(settings.styles, assign_styles(stats, settings), strict=True)
    ]


def _measure_elites(brains: list[Brain], generation: Generation, thread_count: int) -> StatsArray:
    """Return the summed stats (len(brains),) of matches among `brains`, on the maps of `generation`.

    Without teams all play at once, and a single brain plays itself. Teams play `side_count` at a time, as in the run.
    """
    settings = generation.settings
    game_maps = get_map_rotation(settings, generation.game_map)
    matches_per_map = math.ceil(_MATCH_COUNT / len(game_maps))
    if settings.team_size > 1:
        participants = np.add.outer(np.arange(max(matches_per_map, len(brains))), np.arange(settings.side_count))
    else:
        participants = np.tile(np.arange(max(len(brains), 2)), (matches_per_map, 1))
    participants %= len(brains)
    schedule = Schedule(
        participants, derive_seeds(generation.seed, len(participants)), np.arange(len(game_maps))[:, None]
    )
    stats = sum_stats(run_matches(GenomeBatch.from_brains(brains), schedule, settings, game_maps, thread_count), 0)
    return np.array([sum_stats(stats[participants == index], 0) for index in range(len(brains))], stats.dtype)


def _find_violations(stats: StatsArray, style: Style) -> list[str]:
    values = compute_metrics(stats, {key: METRICS[key] for key in style.bounds})
    return [
        key for key, (low, high) in style.bounds.items() if (value := values[key]) is None or not low <= value <= high
    ]


def assign_styles(stats: StatsArray, settings: Settings) -> list[int]:
    """Return an index into `stats` (style_count,) for each style in `settings`.

    Each brain starts with its own niche's style, and two swap whenever that lowers their total constraint penalty.
    """
    penalties = np.array([compute_penalties(stats, get_style_constraints(style)) for _, style in settings.styles])
    assignment = list(range(len(stats)))
    for _ in assignment:
        for first, second in combinations(range(len(assignment)), 2):
            pair = [assignment[first], assignment[second]]
            if penalties[[second, first], pair].sum() < penalties[[first, second], pair].sum():
                assignment[second], assignment[first] = pair
    return assignment
