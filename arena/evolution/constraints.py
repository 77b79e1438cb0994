"""Soft constraints on behavior metrics, and the penalty for violating them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from arena.matches.metrics import METRICS
from arena.world.state import StatsArray
from classifier.jit import FloatArray

_AIMED_SHOT_METRICS = ("range", "accuracy")  # undefined for a tank that fired no aimed shot
_UNDEFINED_VIOLATION = 0.4  # in units of `Metric.violation_scale`


class Constraint(NamedTuple):
    """Bounds on a metric. A violation of one `Metric.violation_scale` costs about `weight`."""

    metric_key: str
    low: float
    high: float
    weight: float


def compute_penalties(stats: StatsArray, constraints: Sequence[Constraint]) -> FloatArray:
    """Return the total penalty, shape (n,), of each of `stats`, shape (n,), under `constraints`.

    A penalty is concave but unbounded in the violation, so a tank far outside the bounds still gains by approaching.
    """
    penalties = np.zeros(len(stats))
    has_aimed = METRICS["range"].compute_array(stats) > 0
    for key, low, high, weight in constraints:
        values = METRICS[key].compute_array(stats)
        violations = np.maximum(np.maximum(low - values, values - high), 0) / METRICS[key].violation_scale
        if key in _AIMED_SHOT_METRICS:
            violations = np.where(has_aimed, violations, _UNDEFINED_VIOLATION)
        # The constants make the curve 0 at no violation, and about 1 at a violation of 1.
        penalties += weight * (np.sqrt(1 + 6 * violations) - 1) / 1.6
    return penalties
