"""The metric registry."""

import numpy as np
import pytest

from arena.matches.metrics import METRICS, STATISTIC_METRICS, build_metric_table, compute_metrics
from arena.settings.behavior import PreferenceWeights, Style
from arena.world.constants import TICKS_PER_SECOND
from arena.world.state import STATS_DTYPE


def test_reversals_is_sum_of_tread_and_turret_reversals_per_second():
    stats = np.zeros(2, STATS_DTYPE)
    stats["ticks"] = 2 * TICKS_PER_SECOND, 8 * TICKS_PER_SECOND
    stats["tread_reversals"] = 3, 4
    stats["turret_reversals"] = 5, 0
    assert METRICS["reversals"].compute_array(stats).tolist() == [4, 0.5]
    assert compute_metrics(stats, {"reversals": METRICS["reversals"]}) == {"reversals": pytest.approx(1.2)}


def test_reversals_is_absent_from_public_keys():
    stats = np.zeros(1, STATS_DTYPE)
    assert "reversals" not in {*STATISTIC_METRICS, *compute_metrics(stats), *build_metric_table(stats).dtype.names}


def test_accuracy_without_shots_is_none_as_value_and_zero_in_table():
    stats = np.zeros(1, STATS_DTYPE)
    assert compute_metrics(stats)["accuracy"] is None
    assert build_metric_table(stats)["accuracy"].tolist() == [0]


def test_every_style_bound_and_preference_names_a_metric():
    assert Style.model_fields.keys() <= METRICS.keys()
    assert all(METRICS[key].min_visible_difference > 0 for key in PreferenceWeights.model_fields)
