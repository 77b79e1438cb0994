"""Convergence time of interactive evolution: `python -m arena.benchmarks.steering WARMUP_SECONDS SEED...`."""

import sys
from contextlib import suppress
from statistics import fmean

from arena.evolution import Evolution
from arena.evolution.recording import record_generation_match
from arena.experiments.interactive_evolution import update_preferences
from arena.matches.metrics import compute_metrics
from maps import InputError

_TANK_TICKS_PER_SECOND = 10_000_000  # approximately the window's evolution rate
_CLICK_COUNT = 5
_TIMEOUT_SECONDS = 20
_TARGET_RATIO = 2 / 3


def _evolve_until(run: Evolution, seconds: float) -> dict[str, float]:
    """Evolve `run` until `seconds` worth of tank-ticks in total; return mean metrics of the last four generations."""
    rows: list[dict[str, float | None]] = []
    while run.tank_ticks < seconds * _TANK_TICKS_PER_SECOND or not rows:
        rows += [row.metrics for step in run.iter_steps(run.generation.number + 4) for row in step.statistics]
    return {trait: fmean(row[trait] or 0 for row in rows[-4:]) for trait in ("moving", "range")}


def _select_lowest_tank(run: Evolution, trait: str, match_index: int) -> None:
    """Apply "more like this" to the tank with the lowest `trait` in match `match_index` of the current generation."""
    generation = run.generation
    replay = record_generation_match(generation, match_index)
    values = {
        entity_id: value
        for entity_id, stats in enumerate(replay.stats)
        if (value := compute_metrics(stats)[trait]) is not None
    }
    with suppress(InputError):  # a click on a tank with no significant difference changes nothing
        preferences = update_preferences(
            generation.settings.wishes, replay, min(values, key=values.__getitem__), liked=True
        )
        run.change_settings(generation.settings.with_changes(wishes=preferences), generation.game_map)


def _run_trial(warmup_seconds: float, seed: int) -> None:
    """Print how long interactive evolution takes to lower each trait, from `_CLICK_COUNT` ratings, one a second.

    The trait must reach `_TARGET_RATIO` of both its initial value and its value in an unrated control run.
    """
    initial = Evolution(seed=seed, threads=1)
    unsteered = [_evolve_until(initial, warmup_seconds)]
    control = Evolution(resume=initial.generation, threads=1)
    for trait in "moving", "range":
        run = Evolution(resume=initial.generation, threads=1)
        for second in range(1, _TIMEOUT_SECONDS + 1):
            if second <= _CLICK_COUNT:
                _select_lowest_tank(run, trait, second)
            if second == len(unsteered):
                unsteered.append(_evolve_until(control, second))
            value = _evolve_until(run, second)[trait]
            initial_value = unsteered[0][trait]
            control_value = unsteered[second][trait]
            if reached := value <= _TARGET_RATIO * min(initial_value, control_value):
                break
        outcome = f"reached by {second} s" if reached else "missed"
        print(
            f"seed {seed}, {trait}: {initial_value:.3g} to {value:.3g}, unsteered {control_value:.3g}; {outcome}",
            flush=True,
        )


if __name__ == "__main__":
    for seed_text in sys.argv[2:]:
        _run_trial(float(sys.argv[1]), int(seed_text))
