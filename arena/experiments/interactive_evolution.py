"""Interactive evolution: preference weights from a user's likes and dislikes, and the injection of a chosen brain."""

import zlib
from dataclasses import replace

import numpy as np

from arena.brains import Brain, GenomeBatch
from arena.evolution import Generation
from arena.evolution.phases import apply_settings_change, initialize_population
from arena.matches import Replay
from arena.matches.metrics import BEHAVIOR_METRICS, compute_metrics
from arena.matches.runner import run_matches
from arena.matches.schedule import Schedule, derive_seeds
from arena.settings.behavior import MAX_PREFERENCE_WEIGHT, PreferenceWeights
from classifier.jit import FloatArray
from maps import InputError

_MIN_TRAIT_WEIGHT = 0.1  # as a fraction of one click
_TRIAL_COUNT = 96
_MAX_TRIAL_TANKS = 8  # with _MAX_TRIAL_SECONDS, this limits a click to 2.8 million tank-ticks
_MAX_TRIAL_SECONDS = 60
_MIN_Z_SCORE = 3  # p is about 0.001 for each trait, so under 0.01 for all six


def _measure_paired_differences(replay: Replay, entity_id: int) -> dict[str, FloatArray]:
    """Return, for each trait and each of `_TRIAL_COUNT` trials, the value of tank `entity_id` minus that of another.

    A trial plays one seed twice with tanks of `replay`, and the two compared tanks swap their starting positions.
    Tanks that behave identically therefore differ by exactly 0. An undefined value (no shots) contributes 0.
    """
    other_ids = np.delete(np.arange(replay.genomes.size), entity_id)
    tank_count = min(len(replay.ranking), _MAX_TRIAL_TANKS)
    shuffled = np.random.default_rng(0).permuted(np.tile(other_ids, (_TRIAL_COUNT, 1)), axis=1)
    participants = np.column_stack([np.full(_TRIAL_COUNT, entity_id), shuffled[:, : tank_count - 1]])
    swapped = participants[:, [1, 0, *range(2, tank_count)]]
    schedule = Schedule([participants, swapped], derive_seeds(0, _TRIAL_COUNT), is_per_tank=True)
    settings = replay.settings.with_changes(time_limit=min(replay.settings.time_limit, _MAX_TRIAL_SECONDS))
    stats = run_matches(replay.genomes, schedule, settings, [replay.game_map])
    differences = {}
    for key in PreferenceWeights.model_fields:
        values, swapped_values = BEHAVIOR_METRICS[key].compute_array(stats[..., :2], undefined=np.nan)
        # Tank `entity_id` is in column 0 of `values` and column 1 of `swapped_values`, hence the opposite signs.
        differences[key] = np.nan_to_num((values - swapped_values) * [1, -1]).mean(axis=1)
    return differences


def compute_distinctive_traits(replay: Replay, entity_id: int) -> dict[str, float]:
    """Return the metrics in which tank `entity_id` differs from the others of `replay`, as signed fractions of a click.

    One match cannot separate a difference from chance. A difference in `replay` counts only if paired trials reproduce
    its sign significantly, and only up to its mean size in those trials. The result is empty if none does.
    """
    if len(replay.ranking) < 2:
        return {}
    metrics_by_tank = [compute_metrics(stats) for stats in replay.stats]
    weights = {}
    for key, differences in _measure_paired_differences(replay, entity_id).items():
        if (own_value := metrics_by_tank[entity_id][key]) is None:
            continue
        values = np.array([metrics[key] for metrics in metrics_by_tank if metrics[key] is not None])
        observed = own_value - values.mean()
        # One-sided sign-flip test: without a real difference, the sum has mean 0 and this standard deviation.
        if np.sign(observed) * differences.sum() > _MIN_Z_SCORE * np.linalg.norm(differences):
            # The added term keeps a metric in which all tanks are nearly equal from dominating.
            spread = values.std() + BEHAVIOR_METRICS[key].min_visible_difference
            effect_size = float(min(observed, differences.mean(), key=abs) / spread)
            weights[key] = effect_size**3  # cubed, so that the largest effect takes most of the click
    total = sum(map(abs, weights.values()))
    return {key: weight / total for key, weight in weights.items() if abs(weight) > _MIN_TRAIT_WEIGHT * total + 1e-9}


def update_preferences(weights: PreferenceWeights, replay: Replay, entity_id: int, liked: bool) -> PreferenceWeights:
    """Return `weights` moved one click towards tank `entity_id` of `replay` if `liked`, and otherwise away from it."""
    steps = compute_distinctive_traits(replay, entity_id)
    if not steps:
        raise InputError(
            "That tank differs from the others in its match only by chance, so no weight changed. Pick another."
        )
    updated = {key: weight + (1 if liked else -1) * steps.get(key, 0) for key, weight in weights}
    limit = MAX_PREFERENCE_WEIGHT
    return PreferenceWeights(**{key: round(min(max(weight, -limit), limit), 2) for key, weight in updated.items()})


def compute_lineage_id(brain: Brain) -> int:
    """Return the lineage ID for injected copies of `brain`, which is a hash of its genes."""
    return zlib.crc32(brain.genes.tobytes())


def inject_brain(generation: Generation, brain: Brain, lineage_id: int | None = None) -> Generation:
    """Return the start of a new phase after `generation`, in which copies of `brain` replace half of every niche.

    Without niches the copies get `lineage_id`, which defaults to `compute_lineage_id(brain)`.
    """
    settings = generation.settings
    first = apply_settings_change(generation, settings, generation.game_map)
    copies = initialize_population(
        settings, generation.game_map, generation.seed, [[brain]], generation.fixed_opponents, number=first.number
    ).population
    lineage_id = compute_lineage_id(brain) if lineage_id is None else lineage_id
    copies.headers["lineage_id"] = first.population.headers["lineage_id"] if settings.has_niches else lineage_id
    # A league's estimates are relative to the niche, so a prior of 0 could eliminate a copy whatever its results.
    copies.headers["fitness_estimate"] = first.population.headers["fitness_estimate"]
    indices = np.arange(generation.population.size)
    is_replaced = indices // (len(settings.styles) if settings.has_niches else 1) % 2  # niches are interleaved
    rows = np.where(is_replaced, indices + len(indices), indices)
    population = GenomeBatch.from_batches(first.population, copies).take_rows(rows)
    return replace(first, population=population, parents=population)
