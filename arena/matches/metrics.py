"""The metric registry.

Each metric is defined once, in the group that says what its formula reads. Tables, charts, CSV columns and change
detection iterate over the groups. A metric in `STATISTIC_METRICS` is stored in runs, so a new one also needs an entry
in `STATISTICS_SCHEMA` and a migration.
"""

from collections.abc import Callable, Mapping
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np

from arena.brains.brain import HeaderArray
from arena.brains.signals import TEAM_SENSOR_MASK
from arena.settings import Settings
from arena.world.config import SENSOR_MASKS, build_world_config, compute_starting_life, get_usable_senses
from arena.world.constants import LIFE_PER_TICK, TICKS_PER_SECOND
from arena.world.state import STATS_DTYPE, StatsArray
from classifier.jit import FloatArray, IntArray, RecordArray

type MetricValues = dict[str, float | None]  # by metric key; None where the metric is undefined

_TICKS_PER_MINUTE = 60 * TICKS_PER_SECOND


class Metric(NamedTuple):
    """A ratio that describes tanks or a population. The thresholds are in the metric's own unit."""

    key: str  # its name in JSON, CSV, settings and stored runs
    label: str
    format_spec: str  # for `format`
    formula: Callable[[Any], tuple[Any, Any]]  # returns (numerator, denominator); undefined if the denominator is 0
    noise_floor: float | None = 0.03  # a smaller shift after a change to a run is not reported; None reports none
    violation_scale: float = 1  # a constraint that is violated by this much costs about its weight
    min_visible_difference: float = 0  # between two tanks, to a person who breeds interactively
    requires_teams: bool = False
    short_label: str = ""  # for a chart whose title names the group

    @property
    def is_fraction(self) -> bool:
        """Whether values lie from 0 to 1 and are shown as percentages."""
        return self.format_spec.endswith("%")

    def format_value(self, value: float | None) -> str:
        """Return `value` in the metric's format, or a dash for None."""
        return "–" if value is None else format(value, self.format_spec)

    def compute_value(self, source: Any) -> float | None:
        """Return the formula's ratio for `source`, the input of the metric's group, or None if it is undefined."""
        numerator, denominator = self.formula(source)
        return float(numerator / denominator) if denominator else None

    def compute_array(self, stats: StatsArray, undefined: float = 0) -> FloatArray:
        """Return the value for each record of `stats`, in its shape, with `undefined` where the denominator is 0."""
        numerator, denominator = self.formula(stats)
        return np.where(denominator, numerator / np.where(denominator, denominator, 1), undefined)


class PopulationSummary(NamedTuple):
    """The input of the formulas that describe a whole generation."""

    headers: HeaderArray  # (population,)
    totals: Mapping[str, int]  # each `TankStats` field, summed over the generation's matches
    settings: Settings
    mean_fitness: float
    best_fitness: float


def _index_by_key(*metrics: Metric) -> dict[str, Metric]:
    return {metric.key: metric for metric in metrics}


# These formulas read `TankStats` fields by name, from a mapping of totals or from an array of records.
BEHAVIOR_METRICS = _index_by_key(
    Metric("moving", "Moving", ".0%", lambda stats: (stats["moving"], stats["ticks"]),
           violation_scale=0.5, min_visible_difference=0.05),
    Metric("ground", "Cells a minute", ".1f",
           lambda stats: (stats["cells_visited"], stats["ticks"] / _TICKS_PER_MINUTE),
           noise_floor=1, violation_scale=25, min_visible_difference=4),
    Metric("shots", "Shots a minute", ".1f", lambda stats: (stats["shots"], stats["ticks"] / _TICKS_PER_MINUTE),
           noise_floor=1, violation_scale=40, min_visible_difference=8),
    Metric("blind", "Blind shots", ".0%", lambda stats: (stats["blind"], stats["shots"]), violation_scale=0.6),
    Metric("accuracy", "Accuracy", ".0%", lambda stats: (stats["hits"], stats["shots"]),
           violation_scale=0.5, min_visible_difference=0.15),
    Metric("range", "Firing range", ".0f", lambda stats: (stats["range_sum"], stats["shots"] - stats["blind"]),
           noise_floor=10, violation_scale=150, min_visible_difference=15),
    Metric("tread_reversals", "Tread flips/s", ".2f",
           lambda stats: (stats["tread_reversals"], stats["ticks"] / TICKS_PER_SECOND),
           noise_floor=0.1, violation_scale=2, min_visible_difference=0.4),
    Metric("turret_reversals", "Turret flips/s", ".2f",
           lambda stats: (stats["turret_reversals"], stats["ticks"] / TICKS_PER_SECOND),
           noise_floor=0.1, violation_scale=2),
    Metric("bumping", "Bumping", ".0%", lambda stats: (stats["bumping"], stats["ticks"]), violation_scale=0.4),
)  # fmt: skip
# `spacing_samples` is 0 for a tank without allies, which leaves all three undefined.
TEAM_METRICS = _index_by_key(
    Metric("spacing", "To nearest ally", ".0f", lambda stats: (stats["spacing"], stats["spacing_samples"]),
           noise_floor=10, requires_teams=True),
    Metric("focus", "Joint hits", ".0%",
           lambda stats: (stats["joint_hits"], stats["hits"] * (stats["spacing_samples"] > 0)), requires_teams=True),
    Metric("friendly", "Friendly hits", ".1%",
           lambda stats: (stats["friendly_hits"],
                          (stats["hits"] + stats["friendly_hits"]) * (stats["spacing_samples"] > 0)),
           violation_scale=0.15, requires_teams=True),
)  # fmt: skip
# Constraints can bound these, but no table lists them and no run stores them.
CONSTRAINT_ONLY_METRICS = _index_by_key(
    Metric("reversals", "Flips/s", ".2f",
           lambda stats: ((stats["tread_reversals"] + stats["turret_reversals"]) * TICKS_PER_SECOND, stats["ticks"]),
           violation_scale=3),
)  # fmt: skip
TANK_METRICS = BEHAVIOR_METRICS | TEAM_METRICS


def _define_genome_metric(key: str, label: str, format_spec: str, noise_floor: float, field: str = "") -> Metric:
    """Return the population's mean of the genome header's `field`, which defaults to `key`."""

    def compute_ratio(population: PopulationSummary) -> tuple[float, int]:
        return float(population.headers[field or key].sum()), len(population.headers)

    return Metric(key, label, format_spec, compute_ratio, noise_floor)


def _compute_free_energy_ratio(population: PopulationSummary) -> tuple[float, int]:
    """Return the fraction of the conserved energy that no tank held, assuming that no player slot was empty."""
    config = build_world_config(population.settings)
    ticks = population.totals["ticks"]
    if not (config.conserves_energy and ticks):
        return 0, 0
    starting_life = compute_starting_life(int(config.life), population.settings.side_count)
    energy_per_tank = (starting_life + int(config.free_energy)) / LIFE_PER_TICK
    return max(1 - population.totals["life_integral"] / (ticks * energy_per_tank), 0), 1


def _define_spending_metric(part: str, count_field: str, cost_field: str = "") -> Metric:
    """Return the seconds of life spent on `part` for each second lived, which is undefined in a world without costs.

    The `TankStats` field `count_field` counts units, each of which costs the `WorldConfig` field `cost_field`, or 1.
    """

    def compute_ratio(population: PopulationSummary) -> tuple[int, int]:
        config = build_world_config(population.settings)
        spent = population.totals[count_field] * (int(config[cost_field]) if cost_field else 1)
        return spent, (population.totals["ticks"] * LIFE_PER_TICK if config.has_costs else 0)

    return Metric(f"spent_{part}", f"Spent on {part}, s/s", ".2f", compute_ratio, short_label=part.capitalize())


def _define_sensor_usage_metric(sensor: str, signal_mask: int) -> Metric:
    """Return the fraction of genomes that read a usable signal in `signal_mask`, the signals of `sensor`."""

    def compute_ratio(population: PopulationSummary) -> tuple[Any, int]:
        read_masks = population.headers["input_mask"] & get_usable_senses(population.settings) & signal_mask
        return np.count_nonzero(read_masks), len(read_masks)

    name = sensor.replace("_", " ")
    return Metric(f"carries_{sensor}", f"Carries {name}", ".0%", compute_ratio, noise_floor=0.15,
                  requires_teams=bool(signal_mask & TEAM_SENSOR_MASK), short_label=name.capitalize())  # fmt: skip


# These formulas read a `PopulationSummary`.
GENOME_METRICS = _index_by_key(
    _define_genome_metric("rules", "Brain length", ".1f", noise_floor=2, field="gene_count"),
    _define_genome_metric("chassis_field", "Chassis radar's angle", ".0f", noise_floor=10),
    _define_genome_metric("chassis_range", "Chassis radar's reach", ".0f", noise_floor=40),
    _define_genome_metric("turret_field", "Turret radar's angle", ".0f", noise_floor=10),
    _define_genome_metric("turret_range", "Turret radar's reach", ".0f", noise_floor=40),
)
# Rounding removes the terms that only break ties. No shift is reported, since a change may redefine fitness.
FITNESS_METRICS = _index_by_key(
    Metric("fitness", "Mean fitness", ".2f", lambda population: (round(population.mean_fitness, 6), 1),
           noise_floor=None, short_label="mean"),
    Metric("best_fitness", "Best fitness", ".2f", lambda population: (round(population.best_fitness, 6), 1),
           noise_floor=None, short_label="best"),
)  # fmt: skip
SPENDING_METRICS = _index_by_key(
    _define_spending_metric("treads", "tread_ticks", "tread_cost"),
    _define_spending_metric("turret", "turret_ticks", "turn_cost"),
    _define_spending_metric("gun", "shots", "shot_cost"),
    _define_spending_metric("sensors", "sensor_cost"),
)
ENERGY_METRICS = _index_by_key(Metric("pool", "Free energy", ".0%", _compute_free_energy_ratio)) | SPENDING_METRICS
SENSOR_USAGE_METRICS = _index_by_key(*starmap(_define_sensor_usage_metric, SENSOR_MASKS.items()))
POPULATION_METRICS = GENOME_METRICS | FITNESS_METRICS | ENERGY_METRICS | SENSOR_USAGE_METRICS

# These formulas read a champion's `WinRate`, which is (wins, games), for each group of baselines.
BENCHMARK_METRICS = _index_by_key(
    Metric("strength", "Wins v bots", ".0%", lambda win_rates: win_rates["bots"]),
    Metric("masters", "Wins v masters", ".0%", lambda win_rates: win_rates["masters"]),
)

STATISTIC_METRICS = BEHAVIOR_METRICS | POPULATION_METRICS | TEAM_METRICS  # of each generation, in CSV column order
METRICS = STATISTIC_METRICS | CONSTRAINT_ONLY_METRICS | BENCHMARK_METRICS


def get_applicable_metrics(*settings: Settings) -> dict[str, Metric]:
    """Return the behavior metrics by key, and the team metrics too if any of `settings` has teams."""
    return TANK_METRICS if any(candidate.team_size > 1 for candidate in settings) else BEHAVIOR_METRICS


def _sum_fields(stats: Any) -> dict[str, int]:
    return {field: int(stats[field].sum()) for field in STATS_DTYPE.names or ()}


def compute_metrics(stats: Any, metrics: Mapping[str, Metric] = BEHAVIOR_METRICS) -> MetricValues:
    """Return each of `metrics` over the sum of `stats`, which is one `TankStats` record or an array of any shape."""
    totals = _sum_fields(stats)
    return {key: metric.compute_value(totals) for key, metric in metrics.items()}


def compute_generation_metrics(
    headers: HeaderArray, stats: Any, settings: Settings, mean_fitness: float, best_fitness: float
) -> MetricValues:
    """Return the `STATISTIC_METRICS` of a generation, from its genome `headers` and the `stats` of its matches."""
    population = PopulationSummary(headers, _sum_fields(stats), settings, mean_fitness, best_fitness)
    return {
        key: metric.compute_value(population.totals if key in TANK_METRICS else population)
        for key, metric in STATISTIC_METRICS.items()
    }


def build_metric_table(stats: StatsArray, **extra_columns: IntArray | FloatArray) -> RecordArray:
    """Return a row for each record of `stats` (n,): `extra_columns`, `TANK_METRICS`, hits, wounds and seconds.

    An undefined metric is 0.
    """
    columns = extra_columns | {key: metric.compute_array(stats) for key, metric in TANK_METRICS.items()}
    columns |= {"hits": stats["hits"], "wounds": stats["wounds"], "seconds": stats["ticks"] / TICKS_PER_SECOND}
    table = np.empty(len(stats), [(name, values.dtype) for name, values in columns.items()])
    for name, values in columns.items():
        table[name] = values
    return table
