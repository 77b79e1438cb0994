"""Arithmetic on `TankStats` records: survival scores, ranks and sums."""

from typing import Any

import numpy as np
from numba import literal_unroll

from arena.world.constants import LIFE_PER_SECOND
from arena.world.state import STATS_DTYPE, StatsArray
from classifier.jit import IntArray, inline

_STATS_FIELDS = STATS_DTYPE.names or ()
_ZERO_STATS = np.zeros(1, STATS_DTYPE)


@inline
def compute_survival_score(stats: Any) -> Any:
    """Return the ticks that the tank's team lived, for `stats`, one `TankStats` record or an array of them.

    Final life, compressed to less than half a tick either way, breaks ties.
    """
    life = stats["life"] + stats["team_life"]
    return stats["ticks"] + stats["team_ticks"] + life / (abs(life) + 30 * LIFE_PER_SECOND) / 2


def compute_ranks(stats: StatsArray) -> IntArray:
    """Return the rank by survival score, from 1, of each record in one match's `stats` (n,). Ties share a rank."""
    sort_keys = -compute_survival_score(stats)
    return np.asarray(np.searchsorted(np.sort(sort_keys), sort_keys) + 1)


def sum_stats(stats: StatsArray, axis: int | tuple[int, ...]) -> StatsArray:
    """Return `stats` summed field by field along `axis`, which must not be negative."""
    # Every field is an int64, so the records can be viewed as a plain array with the fields on a last axis.
    counters = np.ascontiguousarray(stats)[..., None].view(np.int64)
    return np.ascontiguousarray(counters.sum(axis=axis)).view(STATS_DTYPE)[..., 0]


def merge_team_stats(stats: StatsArray) -> StatsArray:
    """Sum `stats` (..., team_size) over the allies on its last axis. The result has the team's survival score."""
    merged = sum_stats(stats, stats.ndim - 1)
    first_ally = stats[..., 0]
    # A team field is the team's result minus the record's own, so any ally's two fields add up to that result.
    for own_field, team_field in ("ticks", "team_ticks"), ("life", "team_life"):
        merged[team_field] = first_ally[own_field] + first_ally[team_field] - merged[own_field]
    return merged


@inline
def accumulate_stats(total: Any, stats: Any) -> None:
    """Add each field of the `TankStats` record `stats` to the record `total`."""
    for field in literal_unroll(_STATS_FIELDS):
        total[field] += stats[field]


@inline
def clear_stats(stats: StatsArray, index: int) -> None:
    """Set every field of `stats[index]` to 0."""
    stats[index] = _ZERO_STATS[0]
