"""Detection of metric shifts and of convergence after a change, on synthetic statistics."""

from types import SimpleNamespace

import numpy as np
import pytest

from arena.evolution.generation import GenerationStats
from arena.experiments.changes import RunChange, compute_change_effect
from arena.matches.metrics import STATISTIC_METRICS


def make_change(generation, number=1, previous_phase_start=0):
    return RunChange(number, "", SimpleNamespace(phase_start=previous_phase_start), SimpleNamespace(number=generation))


def make_row(generation, **values):
    return GenerationStats(generation, dict.fromkeys(STATISTIC_METRICS) | values, [])


def compute_effect(row_count, next_change=None, **curves):
    """Each of `curves` maps the generations since a change at generation 100 to a metric's (mean, deviation)."""
    rng = np.random.default_rng(1)
    statistics = [
        make_row(generation, **{key: rng.normal(*curve(generation - 100)) for key, curve in curves.items()})
        for generation in range(100 + row_count)
    ]
    changes = [make_change(100), *([make_change(next_change, 2)] if next_change else [])]
    return compute_change_effect(changes[0], changes, statistics)


def make_step(before, after, deviation):
    return lambda age: (before if age < 0 else after, deviation)


def test_shifts_are_sorted_by_effect_size():
    effect = compute_effect(
        200, shots=make_step(40, 10, 5), pool=make_step(0.2, 0.5, 0.01), range=make_step(200, 230, 40)
    )
    assert [shift.metric_key for shift in effect.shifts] == ["pool", "shots"]
    assert (effect.shifts[0].before, effect.shifts[0].after) == pytest.approx((0.2, 0.5), abs=0.01)


def test_noise_small_steps_and_fitness_are_not_reported_as_shifts():
    curves = {"moving": make_step(0.5, 0.5, 0.1), "accuracy": make_step(0.5, 0.51, 0), "fitness": make_step(0, 99, 0)}
    effect = compute_effect(200, **curves)
    assert (effect.convergence, effect.shifts) == ("settled", [])


def test_effect_is_settled_only_after_drift_ends_and_is_then_constant():
    def ramp_down(age):
        return 0.9 - 0.01 * min(max(age, 0), 80), 0.01

    assert compute_effect(70, moving=ramp_down).convergence == "settling"
    assert compute_effect(200, next_change=170, moving=ramp_down).convergence == "interrupted"
    assert compute_effect(200, moving=ramp_down).convergence == "settled"
    assert compute_effect(200, moving=ramp_down) == compute_effect(400, moving=ramp_down)


def test_long_drift_is_tracked_until_it_ends():
    def ramp_up(age):
        return 200 + 5 * min(max(age, 0), 600), 1

    early, late, final = (compute_effect(row_count, range=ramp_up) for row_count in (300, 500, 800))
    assert [effect[:2] for effect in (early, late, final)] == [("drifting", 300), ("drifting", 500), ("settled", 768)]
    assert early.shifts[0].after < late.shifts[0].after < final.shifts[0].after == pytest.approx(3200, abs=1)


@pytest.mark.parametrize("row_count", [0, 3, 15])
def test_shifts_are_none_with_too_few_rows_after_change(row_count):
    assert compute_effect(row_count, moving=make_step(1, 0, 0)).shifts is None


def test_baseline_skips_phase_with_too_few_rows():
    rows = [make_row(generation, moving=float(generation > 50)) for generation in range(100)]
    changes = [make_change(50), make_change(52, 2, previous_phase_start=50)]
    assert [shift[:3] for shift in compute_change_effect(changes[1], changes, rows).shifts] == [("moving", 0, 1)]


def test_settled_status_is_revoked_when_metric_shifts_again():
    def drop_late(age):
        return 0.5 - 0.005 * min(max(age - 100, 0), 80), 0.01

    early, dropping, final = (compute_effect(row_count, accuracy=drop_late) for row_count in (90, 160, 400))
    assert (early[:2], dropping.convergence, final.convergence) == (("settled", 32), "settling", "settled")
    assert final.generation_count > 180 and final.shifts[0].after == pytest.approx(0.1, abs=0.03)
