"""The changes made to a run between its phases, and the shifts in its metrics that followed each one."""

import bisect
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from arena.evolution import Generation
from arena.evolution.generation import SEEDED_ANCESTOR, GenerationStats
from arena.matches.metrics import METRICS, STATISTIC_METRICS
from arena.settings.variants import diff_settings, find_variant_name

type ConvergenceStatus = Literal["settling", "settled", "drifting", "interrupted"]

_STATUS_TEMPLATES = {
    "settling": "Still settling after {}",
    "settled": "Settled within {}",
    "drifting": "Still drifting after {}",
    "interrupted": "Changed again after {}, unsettled",
}
_MAX_LABELED_SETTINGS = 2
_MAX_REPORTED_SHIFTS = 5
_SHIFT_THRESHOLD = 3  # the effect size above which a metric has shifted
_DRIFT_THRESHOLD = 1.5  # the effect size, between consecutive windows, above which it has not settled
# A row is the statistics of one sampled generation.
_CONVERGENCE_TEST_ROWS = (32, *(row_count << doublings for doublings in range(24) for row_count in (64, 96)))
_MAX_WINDOW_ROWS = 256  # a phase that has not settled after this many is drifting
_MIN_BASELINE_PHASE_ROWS = 4
_MAX_BASELINE_ROWS = 48
_MIN_ROWS_AFTER_CHANGE = 16


class RunChange(NamedTuple):
    number: int  # from 1
    label: str
    before: Generation  # the last of the old phase
    after: Generation  # the first of the new phase

    @property
    def replaces_population(self) -> bool:
        """Whether the new phase does not descend from the old one, as after an undo or a restart."""
        return self.after.is_random or bool(self.after.population.headers["ancestor_index"][0] == SEEDED_ANCESTOR)


class MetricShift(NamedTuple):
    metric_key: str
    before: float
    after: float
    effect_size: float  # abs(after - before) / noise

    @property
    def label(self) -> str:
        """The metric's display name."""
        return METRICS[self.metric_key].label

    @property
    def formatted_values(self) -> tuple[str, str]:
        """`before` and `after`, in the metric's format."""
        metric = METRICS[self.metric_key]
        return metric.format_value(self.before), metric.format_value(self.after)


class ChangeEffect(NamedTuple):
    convergence: ConvergenceStatus
    generation_count: int  # from the change to the last generation that was examined
    shifts: list[MetricShift] | None  # by descending effect size; None if there are too few rows to compare

    @property
    def status_text(self) -> str:
        """The convergence status as text, with the generation count."""
        noun = "generation" if self.generation_count == 1 else "generations"
        return _STATUS_TEMPLATES[self.convergence].format(f"{self.generation_count:,} {noun}")

    @property
    def empty_message(self) -> str:
        """The text to show when there are no `shifts`."""
        if self.shifts is None:
            return "There are too few generations on one side of this change to compare."
        return "No measure moved by more than it varies anyway."


def find_changes(checkpoints: Sequence[Generation]) -> list[RunChange]:
    """Return a change for each phase boundary in `checkpoints`, which need only hold the generations beside each."""
    boundaries = [(before, after) for before, after in pairwise(checkpoints) if before.phase_start != after.phase_start]
    return [RunChange(number, _label_change(*pair), *pair) for number, pair in enumerate(boundaries, 1)]


def _label_change(before: Generation, after: Generation) -> str:
    """Return a short label for the user's operation, inferred from the generations on either side of it."""
    differences = _describe_differences(before, after)
    is_seeded = after.population.headers["ancestor_index"] == SEEDED_ANCESTOR
    # Every change except an undo sets the undo target to the generation before it.
    if before.undo_target is not None and after.undo_target != before.number:
        operation = "undo"
    elif after.is_random:
        operation = "restart"
    elif is_seeded[0]:  # a restored checkpoint; injecting a favorite keeps row 0
        operation = "earlier tanks"
    elif not differences and is_seeded.any():
        operation = "a favourite joins"
    else:
        return differences or "a change"
    return f"{operation}: {differences}" if differences else operation


def _describe_differences(before: Generation, after: Generation) -> str:
    """Summarize how the settings and the map differ between `before` and `after`; empty if they do not."""
    differences = diff_settings(before.settings, after.settings)
    parts = [f"{key} {old.removesuffix('.0')} to {new.removesuffix('.0')}" for key, old, new in differences]
    if [key for key, _, _ in differences] == ["wishes"]:  # only the preference weights differ
        preferences = after.settings.wishes
        parts = [preferences.describe_change(before.settings.wishes) if preferences else "no wishes"]
    elif len(parts) > 1 and (variant_name := find_variant_name(after.settings)):
        parts = [variant_name]
    elif len(parts) > _MAX_LABELED_SETTINGS:
        parts = [f"{parts[0]} and {len(parts) - 1} more"]
    if after.game_map != before.game_map:
        parts.append("walls edited" if after.game_map.name == before.game_map.name else f"map {after.game_map.name}")
    return ", ".join(parts)


def compute_change_effect(
    change: RunChange, changes: Sequence[RunChange], statistics: Sequence[GenerationStats]
) -> ChangeEffect:
    """Compare the run's `statistics` before and after `change`, which is one of all its `changes`.

    A "settled" result stays the same until a metric shifts again. Any other describes the phase's latest rows.
    """

    def find_row(generation: int) -> int:
        return bisect.bisect_left(statistics, generation, key=lambda row: row.generation)

    # The baseline is the end of the latest phase that has enough rows. This skips, say, the phase between two undos.
    earlier_phases = [
        (find_row(past.before.phase_start), find_row(past.after.number)) for past in changes[: change.number]
    ]
    start, end = next(
        ((start, end) for start, end in earlier_phases[::-1] if end - start >= _MIN_BASELINE_PHASE_ROWS), (0, 0)
    )
    baseline = statistics[max((start + end) // 2, end - _MAX_BASELINE_ROWS) : end]

    is_latest = change.number >= len(changes)
    rows = statistics[
        find_row(change.after.number) : None if is_latest else find_row(changes[change.number].after.number)
    ]
    convergence: ConvergenceStatus = "settling" if is_latest else "interrupted"
    if settled_count := next((count for count in _CONVERGENCE_TEST_ROWS if _has_settled(rows, count)), None):
        convergence = "settled"
        rows = rows[:settled_count]
    elif len(rows) >= _MAX_WINDOW_ROWS:
        convergence = "drifting"
    generation_count = rows[-1].generation + 1 - change.after.number if rows else 0
    if len(baseline) < 2 or len(rows) < _MIN_ROWS_AFTER_CHANGE:
        return ChangeEffect(convergence, generation_count, None)
    latest = rows[max(len(rows) // 2, len(rows) - _MAX_WINDOW_ROWS // 2) :]
    shifts = _find_shifts(baseline, latest, _SHIFT_THRESHOLD)
    return ChangeEffect(convergence, generation_count, shifts[:_MAX_REPORTED_SHIFTS])


def _has_settled(rows: Sequence[GenerationStats], row_count: int) -> bool:
    """Return whether the last quarter of `rows[:row_count]` matches the preceding quarter and the latest `rows`."""
    if row_count > len(rows):
        return False
    window_size = min(row_count, _MAX_WINDOW_ROWS) // 4
    window = rows[row_count - window_size : row_count]
    previous = rows[row_count - 2 * window_size : row_count - window_size]
    latest = rows[-(min(len(rows), _MAX_WINDOW_ROWS) // 4) :]
    return not (_find_shifts(window, latest, _SHIFT_THRESHOLD) or _find_shifts(previous, window, _DRIFT_THRESHOLD))


def _find_shifts(
    before: Sequence[GenerationStats], after: Sequence[GenerationStats], threshold: float
) -> list[MetricShift]:
    """Return the shifts in mean from `before` to `after` whose effect size exceeds `threshold`, largest first.

    The noise is the pooled standard deviation of single rows, which are too autocorrelated for a standard error.
    """
    shifts = []
    for key, metric in STATISTIC_METRICS.items():
        if metric.noise_floor is None:
            continue
        old, new = ([value for row in rows if (value := row.metrics[key]) is not None] for rows in (before, after))
        if min(len(old), len(new)) >= 2:
            noise = max(float(np.sqrt((np.var(old) + np.var(new)) / 2)), metric.noise_floor / threshold)
            old_mean, new_mean = sum(old) / len(old), sum(new) / len(new)
            shifts.append(MetricShift(key, old_mean, new_mean, abs(new_mean - old_mean) / noise))
    return sorted((shift for shift in shifts if shift.effect_size > threshold), key=lambda shift: -shift.effect_size)
