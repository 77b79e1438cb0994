"""The fitness functions, on hand-made stats."""

import numpy as np
import pytest

from arena.evolution.fitness import compute_scores
from arena.world.state import STATS_DTYPE
from tests.scenes import SMALL


def compute_score(changes, **counts):
    stats = np.zeros(1, STATS_DTYPE)
    defaults = {
        "ticks": 900,
        "moving": 850,
        "cells_visited": 12,
        "shots": 10,
        "hits": 3,
        "wounds": 2,
        "range_sum": 2000,
    }
    for field, count in (defaults | counts).items():
        stats[field] = count
    return compute_scores(stats, SMALL.with_changes(**{"score": "style"} | changes))[0]


@pytest.mark.parametrize(
    ("weight", "bad_counts"),
    [
        ("roaming", {"moving": 100}),
        ("roaming", {"cells_visited": 2}),
        ("marksmanship", {"blind": 5}),
        ("aggression", {"hits": 0}),
        ("smoothness", {"bumping": 300}),
        ("smoothness", {"turret_reversals": 200}),
    ],
)
def test_style_weight_penalizes_its_behavior(weight, bad_counts):
    assert compute_score({weight: 0}, **bad_counts) == compute_score({weight: 0})
    assert compute_score({}, **bad_counts) < compute_score({})


def test_stage_scores_have_expected_values():
    expected = {"margin": 1, "scouting": 0.5, "defence": 3 / 6, "attack": 3 / 38}
    assert {score: compute_score({"score": score}, sighting_ticks=450) for score in expected} == pytest.approx(expected)
