"""A league's rewards and behavior constraints. A lead of five hits is worth 1 in both."""

import math

import numpy as np

from arena.evolution.constraints import Constraint
from arena.matches.duels import compute_outcomes
from arena.matches.metrics import METRICS
from arena.settings import Settings
from arena.settings.behavior import Style
from arena.world.state import StatsArray
from classifier.jit import FloatArray

_STYLE_WEIGHT = 2.5
_STYLE_MARGIN = 0.06  # in units of `Metric.violation_scale`
# Training mostly rewards the lead in hits, which is far less noisy than the outcome.
_WIN_REWARD = 0.3
_HIT_REWARD = 0.2
_MAX_HIT_MARGIN = 6
_NO_HIT_PENALTY = 0.8  # or tanks would learn to wait


def get_champion_constraints(settings: Settings) -> list[Constraint]:
    """Return the constraints on a champion in self-play, weighted by `settings`."""
    return [
        Constraint("moving", 0.82, math.inf, settings.roaming),
        Constraint("ground", 12, math.inf, 0.3 * settings.roaming),
        Constraint("shots", 5, math.inf, 10),  # or an early champion would satisfy the others by never firing
        Constraint("blind", 0, 0.09, 0.6 * settings.marksmanship),
        Constraint("bumping", 0, 0.11, 0.6 * settings.smoothness),
        Constraint("reversals", 0, 2.4, 0.5 * settings.smoothness),
        Constraint("friendly", 0, 0.03, settings.marksmanship),
    ]


def get_default_constraints(settings: Settings) -> list[Constraint]:
    """Return the constraints on every niche whose style does not override them, weighted by `settings`."""
    return [
        Constraint("moving", 0.85, math.inf, settings.roaming),
        Constraint("ground", 18, math.inf, 2 * settings.roaming),  # prevents circling in place
        Constraint("blind", 0, 0.06, settings.marksmanship),
        Constraint("bumping", 0, 0.07, 0.5 * settings.smoothness),
        Constraint("reversals", 0, 2.3, 0.5 * settings.smoothness),
        Constraint("friendly", 0, 0.02, settings.marksmanship),
    ]


def get_style_constraints(style: Style) -> list[Constraint]:
    """Return a constraint for each bound of `style`."""
    return [Constraint(key, low, high, _STYLE_WEIGHT) for key, (low, high) in style.bounds.items()]


def get_niche_constraints(style: Style, settings: Settings) -> list[Constraint]:
    """Return the constraints of `style`, and the default constraints of `settings` that do not contradict them."""
    bounds = style.bounds
    defaults = {
        constraint.metric_key: constraint
        for constraint in get_default_constraints(settings)
        if constraint.metric_key not in bounds
    }
    if bounds.get("moving", (0, math.inf))[1] < 1:
        defaults.pop("ground", None)
    for key, other_key in ("tread_reversals", "turret_reversals"), ("turret_reversals", "tread_reversals"):
        if key in bounds and (combined := defaults.pop("reversals", None)) and other_key not in bounds:
            defaults[other_key] = combined._replace(metric_key=other_key)
    return [*defaults.values(), *get_style_constraints(style)]


def get_training_constraints(style: Style, settings: Settings, age: int) -> list[Constraint]:
    """Return the constraints on the niche of `style` after `age` generations, phased in from `settings.penalty_start`.

    Under constraints from the start, tanks would satisfy them by circling, and never learn to track or to dodge.
    The bounds of `style` are tightened, because selection settles on a soft bound rather than inside it.
    """
    start = settings.penalty_start
    progress = min((age + 1 - start) / (start + 1), 1)
    constraints = []
    for key, low, high, weight in get_niche_constraints(style, settings) if progress > 0 else []:
        margin = min(_STYLE_MARGIN * METRICS[key].violation_scale, (high - low) / 4) if key in style.bounds else 0
        constraints.append(Constraint(key, low + margin, high - margin, weight * progress))
    return constraints


def compute_duel_rewards(duels: StatsArray, settings: Settings) -> FloatArray:
    """Return the first side's reward, shape (...), in each of `duels`, shape (..., 2), played under `settings`."""
    stats = duels[..., 0]
    hit_margin = (settings.aggression * stats["hits"] - stats["wounds"]) / settings.team_size
    return np.asarray(
        _WIN_REWARD * (compute_outcomes(duels) > 0)
        + _HIT_REWARD * hit_margin.clip(-_MAX_HIT_MARGIN, _MAX_HIT_MARGIN)
        - _NO_HIT_PENALTY * (stats["hits"] == 0)
    )
