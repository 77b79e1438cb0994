"""Studies: evolve under several sets of settings (arms) on the same seeds, and estimate each metric.

A sweep generates arms from the values of one setting. An assignment is the text KEY=VALUE that selects one value.
"""

import math
from collections import deque
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from arena.evolution.epochs import advance_to_generation
from arena.evolution.generation import Generation
from arena.evolution.hall_of_fame import select_champion
from arena.evolution.phases import initialize_population
from arena.evolution.recording import count_recordable_matches, record_generation_match
from arena.matches import Replay
from arena.matches.baselines import compute_group_win_rates, run_benchmark
from arena.matches.metrics import (
    BEHAVIOR_METRICS,
    BENCHMARK_METRICS,
    ENERGY_METRICS,
    SENSOR_USAGE_METRICS,
    TEAM_METRICS,
    MetricValues,
    get_applicable_metrics,
)
from arena.settings import VARIANTS, Settings, variant
from arena.settings.model import list_settings
from arena.world.config import build_world_config
from classifier.notation import suggest_spelling
from maps import Map
from maps.validation import InputError, normalize_key

STUDY_METRICS = BEHAVIOR_METRICS | BENCHMARK_METRICS | TEAM_METRICS | ENERGY_METRICS | SENSOR_USAGE_METRICS
_DEFAULT_MATCH_COUNT = 4096  # in each trial, so that small and large populations get the same amount of play


class Sweep(NamedTuple):
    key: str
    values: dict[str, Any]  # the parsed value of each assignment, such as "radar=both"

    @property
    def is_numeric(self) -> bool:
        """Whether every value is an int or a float."""
        return all(type(value) in (int, float) for value in self.values.values())

    @property
    def assignments(self) -> list[str]:
        """The assignments in axis order: numbers ascend, and keywords keep the order in which they were given."""
        return sorted(self.values, key=self.values.__getitem__) if self.is_numeric else list(self.values)

    @property
    def labels(self) -> list[str]:
        """The VALUE text of each of `assignments`."""
        return [assignment.partition("=")[2] for assignment in self.assignments]

    def find_position(self, settings: Settings) -> float | None:
        """Return the fractional index of `settings` on the axis, or None if it is off the axis or `key` is inactive."""
        if any(info.get_unmet_dependencies(settings) for info in list_settings() if info.key == self.key):
            return None
        value = getattr(settings, self.key)
        values = [self.values[assignment] for assignment in self.assignments]
        if self.is_numeric and values[0] <= value <= values[-1]:
            return float(np.interp(value, values, range(len(values))))
        return values.index(value) if value in values else None


def _split_sweep_options(options: Sequence[str]) -> dict[str, list[str]]:
    """Return the assignments in each of `options`, which have the form KEY=A,B,C, by normalized key."""
    if len(options) > 2:
        raise InputError(f"--sweep: expected at most 2 sweeps, got {len(options)}; fix the other settings with --set")
    setting_keys = [info.key for info in list_settings()]
    assignments = {}
    for option in options:
        raw_key, _, raw_values = option.partition("=")
        key = normalize_key(raw_key)
        values = [value.strip() for value in raw_values.split(",")]
        if not all(values):
            actual = "an empty value" if raw_values else "no values"
            raise InputError(f"--sweep {option}: expected KEY=A,B,C, as in --sweep radar=both,turret, got {actual}")
        if key not in setting_keys:
            raise InputError(
                f"--sweep {option}: unknown setting {raw_key[:40]!r}; {suggest_spelling(key, setting_keys)}"
            )
        if key in assignments:
            raise InputError(f"--sweep {option}: {key} is swept twice; list all its values in one --sweep")
        assignments[key] = [f"{raw_key}={value}" for value in values]
    return assignments


def parse_sweeps(options: Sequence[str], resolve_settings: Callable[[list[str]], Settings]) -> list[Sweep]:
    """Return a sweep for each KEY=A,B,C in `options`. `resolve_settings` validates a list of assignments.

    Each value is resolved together with the other sweep's first value, since it may be valid only with that.
    """
    assignments_by_key = _split_sweep_options(options)
    first_assignments = [assignments[0] for assignments in assignments_by_key.values()]
    sweeps = []
    for key, assignments in assignments_by_key.items():
        values: dict[str, Any] = {}
        for assignment in assignments:
            value = getattr(resolve_settings([*first_assignments, assignment]), key)
            if value in values.values():
                raise InputError(f"--sweep {assignment}: duplicate value for {key}; remove one")
            values[assignment] = value
        sweeps.append(Sweep(key, values))
    return sweeps


def locate_presets(x_sweep: Sweep, y_sweep: Sweep) -> dict[tuple[float, float], list[str]]:
    """Return the names of the presets that lie in the plane of `x_sweep` and `y_sweep`, by (x, y) position."""
    names_by_position: dict[tuple[float, float], list[str]] = {}
    for name in VARIANTS:
        x, y = x_sweep.find_position(variant(name)), y_sweep.find_position(variant(name))
        if x is not None and y is not None:
            names_by_position.setdefault((x, y), []).append(name)
    return names_by_position


def get_corner_assignments(x_sweep: Sweep, y_sweep: Sweep) -> list[list[tuple[str, str]]]:
    """Return the distinct corners of the plane of `x_sweep` and `y_sweep`, as rows of assignments, top row first."""
    x_ends, y_ends = (dict.fromkeys([sweep.assignments[0], sweep.assignments[-1]]) for sweep in (x_sweep, y_sweep))
    return [[(x, y) for x in x_ends] for y in reversed(y_ends)]


def format_arm_name(preset: str | None, *assignments: str) -> str:
    """Return the name of the arm that applies `assignments` to `preset`, such as "energy radar=both"."""
    return " ".join(filter(None, [preset, *assignments]))


class Estimate(NamedTuple):
    mean: float
    margin: float | None  # half the width of the 95% confidence interval; None for a sample of one

    def get_interval(self, format_spec: str) -> tuple[float, float]:
        """Return the confidence interval, clipped at 0, and at 1 if `format_spec` is a percentage."""
        margin = self.margin or 0
        return max(self.mean - margin, 0), min(self.mean + margin, 1 if format_spec.endswith("%") else math.inf)

    def format_mean(self, format_spec: str) -> str:
        """Return the mean and its clipped interval in `format_spec`, such as "40% (35–45%)"."""
        if self.margin is None:
            return format(self.mean, format_spec)
        low, high = self.get_interval(format_spec)
        return f"{self.mean:{format_spec}} ({format(low, format_spec).rstrip('%')}–{high:{format_spec}})"

    def format_difference(self, format_spec: str) -> str:
        """Return the signed mean and its interval in `format_spec`, such as "-10% (-40% to +20%)"."""
        signed = f"+z{format_spec}"
        if self.margin is None:
            return format(self.mean, signed)
        return f"{self.mean:{signed}} ({self.mean - self.margin:{signed}} to {self.mean + self.margin:{signed}})"


def estimate_mean(values: Iterable[float | None]) -> Estimate | None:
    """Return the mean of `values`, ignoring None, with Student's t interval; None if there is no value."""
    sample = [value for value in values if value is not None]
    if len(sample) < 2:
        return Estimate(sample[0], None) if sample else None
    # `stdtrit` is the quantile function of Student's t; 0.975 gives a two-sided 95% interval.
    margin = stdtrit(len(sample) - 1, 0.975) * np.std(sample, ddof=1) / math.sqrt(len(sample))
    return Estimate(float(np.mean(sample)), float(margin))


class TrialResult(NamedTuple):
    seed: int
    metrics: MetricValues
    last_generation: Generation


class StudyArm(NamedTuple):
    """The results of one set of settings."""

    metrics_by_seed: dict[int, MetricValues]
    replay: Replay | None  # a match from the median trial, if one was requested

    def estimate_metric(self, key: str) -> Estimate | None:
        """Return the mean of the metric `key` over the seeds where it is defined, or None if there are none."""
        return estimate_mean(values[key] for values in self.metrics_by_seed.values())

    def estimate_difference(self, baseline: StudyArm, key: str) -> Estimate | None:
        """Return this arm minus `baseline` in the metric `key`, paired over the seeds where both are defined."""
        pairs = ((values[key], baseline.metrics_by_seed[seed][key]) for seed, values in self.metrics_by_seed.items())
        return estimate_mean(own - other for own, other in pairs if own is not None and other is not None)


def _find_median_trial(trials: Sequence[TrialResult]) -> TrialResult:
    """Return the trial nearest the median of `trials`, by L1 distance over the standardized behavior metrics."""
    values = np.array([[trial.metrics[key] or 0 for key in BEHAVIOR_METRICS] for trial in trials])
    distances = abs(values - np.median(values, axis=0)) / (values.std(axis=0) + 1e-9)
    return trials[int(distances.sum(axis=1).argmin())]


def select_relevant_columns(arm_settings: Collection[Settings], arms: Collection[StudyArm]) -> list[str]:
    """Return the metric keys to print: those that apply to `arm_settings`, and others that are nonzero in `arms`.

    Sensor usage is relevant only if some arm has costs.
    """
    required = get_applicable_metrics(*arm_settings) | BENCHMARK_METRICS
    has_costs = any(build_world_config(settings).has_costs for settings in arm_settings)
    trials = [values for arm in arms for values in arm.metrics_by_seed.values()]
    return [
        key
        for key in STUDY_METRICS
        if key in required or ((has_costs or key not in SENSOR_USAGE_METRICS) and any(values[key] for values in trials))
    ]


def run_trial(settings: Settings, game_map: Map, seed: int, generation_count: int | None) -> TrialResult:
    """Evolve a random population from `seed` on one thread, and return its mean metrics over the last 10% of the run.

    A `generation_count` of None runs about `_DEFAULT_MATCH_COUNT` matches with `settings` on `game_map`.
    """
    generation = initialize_population(settings, game_map, seed)
    end = generation_count or max(_DEFAULT_MATCH_COUNT // count_recordable_matches(generation), 1)
    generation, statistics, _ = advance_to_generation(generation, end, 1)
    final_rows = [row for row in statistics if row.generation >= 0.9 * end] or statistics[-1:]
    win_rates = compute_group_win_rates(run_benchmark(select_champion(generation, 1).brain, 1))
    values: MetricValues = dict.fromkeys(STUDY_METRICS)
    for key, metric in STUDY_METRICS.items():
        if key in BENCHMARK_METRICS:
            values[key] = metric.compute_value(win_rates)
        elif settings.team_size > 1 or not metric.requires_teams:
            estimate = estimate_mean(row.metrics[key] for row in final_rows)
            values[key] = estimate.mean if estimate else None
    return TrialResult(seed, values, generation)


def run_study(
    settings_by_arm: Mapping[str, Settings],
    game_map: Map,
    seeds: Sequence[int],
    generation_count: int | None,
    executor: Executor,
    recorded_arms: Collection[str],
    on_trial_done: Callable[[], object] = lambda: None,
) -> dict[str, StudyArm]:
    """Run a trial on `executor` for each of `settings_by_arm` and each of `seeds`, and return the arms by name.

    To bound memory, a finished arm keeps only its metrics, and one replay if its name is in `recorded_arms`.
    """
    futures = deque(
        executor.submit(run_trial, settings, game_map, seed, generation_count)
        for settings in settings_by_arm.values()
        for seed in seeds
    )
    arms = {}
    for name in settings_by_arm:
        trials = []
        for _ in seeds:
            trials.append(futures.popleft().result())
            on_trial_done()
        replay = record_generation_match(_find_median_trial(trials).last_generation) if name in recorded_arms else None
        arms[name] = StudyArm({trial.seed: trial.metrics for trial in trials}, replay)
    return arms
