"""Audit of numeric settings: each accepted value is the one in effect, and any other value is rejected."""

import itertools
from bisect import bisect
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest

import maps
from arena import Brain, Evolution, Settings, battle
from arena.brains import GenomeBatch
from arena.evolution import epochs, phases, recording
from arena.evolution.algorithms.league_fitness import get_training_constraints
from arena.evolution.algorithms.league_opponents import sample_opponents
from arena.evolution.algorithms.league_race import count_duels
from arena.evolution.operators.offspring import NO_PARENT, breed_children, generate_population
from arena.matches.schedule import SeedStream
from arena.settings import resolve_settings
from arena.settings.model import list_settings
from arena.world.config import build_world_config
from arena.world.constants import TICKS_PER_SECOND
from maps import InputError
from tests.scenes import IDLE, get_signal_history, replace_radar, run_scene

NUMERIC_SETTINGS = [setting for setting in list_settings() if setting.value_type in (int, float)]
FRACTIONS = (0, 0.25, 0.5, 0.75, 0.9, 1)  # of the allowed range
# Only a brain that reads a sensor pays its cost.
SOLO_SENSOR_READER = Brain.from_rules(
    *("-> forward aimRight", "heardLeft !heardRight -> veerLeft", "heardRight !heardLeft -> veerRight"),
    *("wallAhead -> spinRight", "leadLeft -> aimLeft", "leadAhead -> fire", "shellOnCourse -> back"),
)
TEAM_SENSOR_READER = Brain.from_rules("allyLeft -> fire", "callLeft -> fire", "allyInLine -> !fire")
# Assignments under which a short run is sensitive to the setting over its whole range.
PRECONDITIONS = {
    "hit_debit": ["life=60"],
    "parsimony": ["max_rules=8", "population=128", "selection=proportionate"],
}


def sample_values(setting):
    digit_count = 1 if setting.key == "reload_time" else 2  # it must be a whole number of ticks
    return [
        setting.value_type(round(setting.minimum + fraction * (setting.maximum - setting.minimum), digit_count))
        for fraction in FRACTIONS
    ]


def get_base_settings(setting):
    remedies = [dependency.hint for dependency in setting.dependencies]
    return resolve_settings(assignments=["population=16", "life=10", *remedies, *PRECONDITIONS.get(setting.key, ())])


def measure_round_seconds(time_limit):
    match = battle([IDLE] * 2, settings=Settings(time_limit=time_limit, economy="energy", fittings="chosen"))
    return match.stats["ticks"][0] / TICKS_PER_SECOND


def measure_lifetime(life):
    return battle([IDLE] * 3, settings=Settings(life=life, time_limit=600)).stats["ticks"][0] / TICKS_PER_SECOND


def create_generation(**changes):
    return phases.initialize_population(Settings(**changes), maps.Map(width=2400, height=2400), 1)


def measure_max_rule_count(max_rules):
    """Mutate brains that are one rule short of `max_rules`, and return the length of the longest descendant."""
    settings = Settings(max_rules=max_rules, mutation_rate=1, mutations=8, vocabulary="bits")
    genomes = generate_population(settings, 64, 1)
    genomes.headers["gene_count"] = max(max_rules - 1, 1)
    return breed_children(genomes, np.arange(64), np.full(64, NO_PARENT), settings, 1).headers["gene_count"].max()


def measure_team_size(team_size):
    generation = create_generation(team_size=team_size, population=1024, time_limit=1)
    return recording.record_generation_match(generation).teams.count(0) or 1


def measure_race_growth(race_growth):
    """Return the generations in which a race grows by its initial length."""
    generation = create_generation(selection="league", population=16, race_growth=race_growth)
    initial, later = (count_duels(replace(generation, number=number), 0) for number in (0, 2 * race_growth))
    return 2 * race_growth * initial / (later - initial)


def measure_penalty_start(penalty_start):
    settings = Settings(selection="league", penalty_start=penalty_start)
    style = settings.styles[0][1]
    return bisect(range(20_000), False, key=lambda number: bool(get_training_constraints(style, settings, number)))


def measure_archive_rate(archive_rate):
    """Return the fraction of opponents that come from an archive of empty brains."""
    generation = create_generation(selection="league", population=16, archive_rate=archive_rate, handicap_rate=0)
    generation = replace(generation, opponent_archive=GenomeBatch.from_brains([IDLE]))
    return (sample_opponents(generation, 4000, SeedStream(1)).headers["gene_count"] == 0).mean()


# Limits and sizes that a short run does not reach. Each function returns the value that is in effect.
PROBES = {
    "time_limit": measure_round_seconds,
    "life": measure_lifetime,
    "max_rules": measure_max_rule_count,
    "team_size": measure_team_size,
    "race_growth": measure_race_growth,
    "penalty_start": measure_penalty_start,
    "archive_rate": measure_archive_rate,
    "tanks": lambda count: len(
        recording.record_generation_match(create_generation(tanks=count, population=count, time_limit=1)).ranking
    ),
    "population": lambda size: create_generation(tanks=2, population=size, max_rules=1).population.size,
    "islands": lambda count: recording.count_recordable_matches(create_generation(islands=count, population=8 * count)),
    "migration": lambda interval: epochs._count_until_migration(create_generation(islands=2, migration=interval)),
    "radar_range": lambda cone_range: (
        run_scene(0, (IDLE, 50, 50, 0), radar_shape="fixed", radar_range=cone_range).to_replay().cones[0, 1, 1]
    ),
}


def run_evolution(settings):
    evolution = Evolution(
        settings, seed=1, threads=1, founders=[SOLO_SENSOR_READER, "rusher", "hunter", TEAM_SENSOR_READER]
    )
    metrics = [row.metrics for step in evolution.iter_steps(3) for row in step.statistics]
    return repr((evolution.generation.checksum, metrics))


@pytest.mark.parametrize("setting", NUMERIC_SETTINGS, ids=lambda setting: setting.key)
def test_setting_is_effective_over_its_whole_range(setting):
    values = sample_values(setting)
    if probe := PROBES.get(setting.key):
        assert list(map(probe, values)) == pytest.approx(values, abs=1 / TICKS_PER_SECOND)
        return
    base_settings = get_base_settings(setting)
    results = {value: run_evolution(base_settings.with_changes(**{setting.key: value})) for value in values}
    assert [pair for pair in itertools.combinations(values, 2) if results[pair[0]] == results[pair[1]]] == []


@pytest.mark.parametrize(
    "setting", [setting for setting in NUMERIC_SETTINGS if setting.value_type is float], ids=lambda setting: setting.key
)
def test_nearby_values_are_distinct_in_the_engine_or_rejected(setting):
    """Settings that are not in `WorldConfig` reach the kernels as floats."""
    base_settings = get_base_settings(setting)
    configs_by_value = {}
    for offset in 0, 1e-7, 1e-6, 2e-6, 4e-6, 1e-5, 1.2e-5, 0.01, 0.012, 0.04, 0.0401, 0.1, 1 / 30:
        with suppress(InputError):
            value = setting.minimum + offset
            configs_by_value[value] = build_world_config(base_settings.with_changes(**{setting.key: value})).tobytes()
    assert len(configs_by_value) >= 4
    if (
        build_world_config(base_settings.with_changes(**{setting.key: setting.maximum})).tobytes()
        == configs_by_value[setting.minimum]
    ):
        assert setting.group in ("Control", "Breeding", "League", "Style")
        return
    for first, second in itertools.combinations(configs_by_value, 2):
        assert configs_by_value[first] != configs_by_value[second] or first == pytest.approx(second, rel=0.002)


@pytest.mark.parametrize(("field", "cone_range"), [(60, 340), (60, 500), (180, 700), (6, 40)])
@pytest.mark.parametrize("radar_limit", ["capped", "charged"])
def test_fixed_cone_has_the_configured_field_and_range(field, cone_range, radar_limit):
    changes = {"radar_shape": "fixed", "radar_field": field, "radar_range": cone_range, "radar_limit": radar_limit}
    for distance, expected in (cone_range - 1, True), (cone_range + 1, False):
        scene = run_scene(1, (replace_radar(IDLE, 30, 100), 50, 300, 0), (IDLE, 50 + distance, 300, 0), **changes)
        assert (
            get_signal_history(scene, "tankAheadTurret")[0]
            == get_signal_history(scene, "tankAheadChassis")[0]
            == expected
        )
        assert scene.to_replay().cones.tolist() == [[[field, cone_range]] * 2] * 2  # the renderer draws these


def test_champion_keeps_a_fixed_cone_above_the_area_cap():
    radar = Evolution(Settings(population=8, life=5, radar_shape="fixed", radar_range=800)).champion().radar
    assert (radar.turret.field, radar.turret.range, radar.chassis.range, radar.capped) == (60, 800, 800, False)


@pytest.mark.parametrize("changes", [{}, {"team_size": 3}, {"islands": 3}, {"selection": "league"}])
@pytest.mark.parametrize("against", [(), ("hunter",)])
def test_arena_has_the_configured_tank_count_or_is_rejected(changes, against):
    accepted_counts = []
    for tank_count in 3, 6, 7, 9, 11, 12, 14, 27:
        with suppress(InputError):
            settings = Settings(tanks=tank_count, population=48, time_limit=1, **changes)
            generation = Evolution(settings, "open", threads=1, against=against).generation
            actual = (
                settings.player_count
                if settings.has_niches
                else len(recording.record_generation_match(generation).ranking)
            )
            assert actual == tank_count
            accepted_counts.append(tank_count)
    assert 6 in accepted_counts


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"tanks": 10, "team_size": 4}, "tanks must be a multiple of team_size=4 from 8 to 32, got 10"),
        ({"tanks": 12}, "tanks=12 with population=16 gives arenas of 8; set population=24"),
        ({"time_limit": 1.01}, "time_limit must be a multiple of 1/30 s, got 1.01; set time_limit=1"),
    ],
)
def test_rejected_change_names_the_value_and_the_remedy(changes, message):
    evolution = Evolution(Settings(population=16), threads=1)
    with pytest.raises(InputError, match=message):
        evolution.change_settings(evolution.generation.settings.with_changes(**changes), evolution.generation.game_map)
