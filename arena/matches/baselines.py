"""The strength benchmark: win rates in duels against the built-in baselines, under the default settings and map."""

import math
from collections.abc import Iterable
from typing import NamedTuple, TypeGuard

import maps
from arena.brains import EVOLVED_BASELINES, SCRIPTED_BASELINES, Brain, GenomeBatch, load_brain
from arena.brains.signals import ALL_SENSES, NOTATION, SENSOR_SIGNALS
from arena.matches.duels import compute_outcomes
from arena.matches.runner import run_matches
from arena.matches.schedule import Schedule, derive_seeds
from arena.settings import DEFAULT_SETTINGS, Settings
from arena.settings.variants import PAY_PER_USE_SENSORS
from arena.world.config import get_enabled_senses

GAMES_PER_BASELINE = 60  # gives a group's win rate a 95% interval of at most ±6 percentage points
BASELINE_GROUPS = {"bots": SCRIPTED_BASELINES, "masters": EVOLVED_BASELINES}
_BASELINES = (*SCRIPTED_BASELINES, *EVOLVED_BASELINES)
_ALL_SENSORS_ENABLED = {"radar": "both"} | dict.fromkeys(SENSOR_SIGNALS, True)  # values by setting key
_Z_95 = 1.96  # half-width of a 95% interval, in standard deviations


class WinRate(NamedTuple):
    wins: int
    games: int

    @classmethod
    def from_sum(cls, win_rates: Iterable[WinRate]) -> WinRate:
        """Return the total wins and games of `win_rates`, which must not be empty."""
        return cls(*map(sum, zip(*win_rates, strict=True)))

    @property
    def fraction(self) -> float:
        """The fraction of games won, 0 to 1."""
        return self.wins / self.games

    @property
    def confidence_interval(self) -> tuple[float, float]:
        """The 95% Wilson score interval of `fraction`."""
        spread = _Z_95 * math.sqrt(self.wins * (1 - self.fraction) + _Z_95**2 / 4)
        low, high = ((self.wins + _Z_95**2 / 2 + sign * spread) / (self.games + _Z_95**2) for sign in (-1, 1))
        return max(low, 0), min(high, 1)

    def __str__(self) -> str:
        low, high = self.confidence_interval
        return f"{self.fraction:.0%} ({low * 100:.0f}–{high:.0%})"


type BenchmarkResult = dict[str, WinRate]  # by baseline name


def run_benchmark(
    brain: Brain, thread_count: int | None = None, game_count: int = GAMES_PER_BASELINE
) -> BenchmarkResult:
    """Return the win rate of `brain` in `game_count` duels against each baseline, run on `thread_count` threads."""
    genomes = GenomeBatch.from_brains([brain, *map(load_brain, _BASELINES)])
    # Each match has its own seed, because the confidence interval assumes independent samples.
    seeds = derive_seeds(0, len(_BASELINES) * game_count).reshape(-1, game_count)
    schedule = Schedule([[[0, opponent]] for opponent in range(1, genomes.size)], seeds)
    stats = run_matches(genomes, schedule, get_benchmark_settings(brain), [maps.load()], thread_count)
    win_counts = (compute_outcomes(stats) > 0).sum(axis=1).tolist()
    return {name: WinRate(wins, game_count) for name, wins in zip(_BASELINES, win_counts, strict=True)}


def compute_win_rate(result: BenchmarkResult, group: Iterable[str] = SCRIPTED_BASELINES) -> WinRate:
    """Return the combined win rate in `result` against the baselines named in `group`."""
    return WinRate.from_sum(result[name] for name in group)


def compute_group_win_rates(result: BenchmarkResult) -> dict[str, WinRate]:
    """Return the combined win rate in `result` for each key of `BASELINE_GROUPS`."""
    return {name: compute_win_rate(result, group) for name, group in BASELINE_GROUPS.items()}


def describe_benchmark(result: BenchmarkResult) -> str:
    """Return `result` as a phrase that gives the win rate against each group of baselines."""
    return " and ".join(f"{rate} against the {name}" for name, rate in compute_group_win_rates(result).items())


def is_complete(result: BenchmarkResult | None) -> TypeGuard[BenchmarkResult]:
    """Return whether `result` covers every baseline. One that was stored before a baseline was added does not."""
    return result is not None and result.keys() >= set(_BASELINES)


class MissingSensor(NamedTuple):
    """Signals that a brain reads but the settings disable, with the setting that enables them."""

    signal_names: str
    setting_key: str
    setting_value: object


def find_missing_sensors(brain: Brain, settings: Settings) -> list[MissingSensor]:
    """Return an entry for each value in `settings` that disables signals which `brain` reads."""
    missing_sensors = []
    for key, enabled_value in _ALL_SENSORS_ENABLED.items():
        # Enable every other sensor, so that any signal that is still disabled is due to `key`.
        isolated = settings.model_copy(update=_ALL_SENSORS_ENABLED | {key: getattr(settings, key)})
        if mask := brain.input_mask & ALL_SENSES & ~get_enabled_senses(isolated):
            missing_sensors.append(MissingSensor(NOTATION.format_bits(mask, mask), key, enabled_value))
    return missing_sensors


def enable_unused_sensors(settings: Settings, input_mask: int) -> Settings:
    """Return `settings` with each pay-per-use sensor enabled that has no signal in `input_mask`.

    Opponents can then use those sensors, and a brain that reads only `input_mask` behaves and pays as before.
    """
    return settings.with_changes(**{key: True for key in PAY_PER_USE_SENSORS if not input_mask & SENSOR_SIGNALS[key]})


def get_benchmark_settings(brain: Brain) -> Settings:
    """Return the default settings, with every sensor enabled that `brain` reads."""
    missing_sensors = find_missing_sensors(brain, DEFAULT_SETTINGS)
    return DEFAULT_SETTINGS.with_changes(**{sensor.setting_key: sensor.setting_value for sensor in missing_sensors})
