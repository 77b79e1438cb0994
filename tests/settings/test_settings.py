"""Each setting has its documented effect."""

from dataclasses import replace

import numpy as np
import pytest

import arena
from arena import Brain, Evolution, Settings
from arena.brains import SCRIPTED_BASELINES
from arena.brains.brain import MatchingOptions
from arena.evolution import recording
from arena.evolution.algorithms.genetic import GeneticEpoch
from arena.experiments.study import estimate_mean
from arena.matches import Battle
from arena.settings import resolve_settings
from arena.world.constants import LIFE_PER_SECOND
from maps import load
from tests.scenes import (
    BIT_FLIPS,
    DRIVER,
    GUNNER,
    IDLE,
    ONE_SHOT,
    SMALL,
    get_signal_history,
    replace_radar,
    run_scene,
    run_small_evolution,
)

DISTANT = (IDLE, 760, 560, 0)


def measure_drain_rate(brain, **changes):
    """Seconds of life that a tank loses in its first 24 ticks, for each second."""
    life = run_scene(24, (brain, 300, 300, 0), **changes).frames.life[:, 0]
    return (life[0] - life[-1]) / 0.8


def test_tanks_and_population_set_match_sizes():
    generation = run_small_evolution(tanks=5, population=13)
    assert generation.population.size == 13
    assert [
        len(recording.record_generation_match(generation, match_index).ranking)
        for match_index in range(recording.count_recordable_matches(generation))
    ] == [5, 5, 5]


def test_life_and_time_limit_bound_match_length():
    for changes, ticks in ({"life": 4}, 120), ({"time_limit": 2}, 60):
        assert arena.battle([IDLE] * 3, settings=Settings(**changes)).stats["ticks"].tolist() == [ticks] * 3


def test_hit_credit_and_debit_change_life():
    scene = run_scene(30, (ONE_SHOT, 100, 300, 0), (IDLE, 300, 300, 0), DISTANT, hit_credit=1, hit_debit=10)
    assert scene.frames.life[-1] == pytest.approx([30, 19, 29])


@pytest.mark.parametrize(
    ("brain", "cost", "switch", "expected"),
    [
        (DRIVER, "move_cost", {}, 2),
        (Brain.from_rules("-> turnTurretLeft"), "turn_cost", {}, 2),
        (GUNNER, "shot_cost", {}, 2 / 0.8),
        (IDLE, "radar_cost", {}, 4),
        (IDLE, "radar_cost", {"radar": "turret"}, 2),
        (IDLE, "alarm_cost", {"alarm": True}, 2),
        (IDLE, "alarm_cost", {}, 0),
        (IDLE, "tracker_cost", {"tracker": True}, 2),
    ],
)
def test_costs_apply_when_taxed_and_replace_the_clock_under_energy(brain, cost, switch, expected):
    free = {key: 0 for key in Settings.model_fields if key.endswith("_cost")} | {"harvest": 0}
    drain_rates = [
        measure_drain_rate(brain, economy=economy, **free | {cost: 2} | switch)
        for economy in ("time", "taxed", "energy")
    ]
    assert drain_rates == pytest.approx([1, 1 + expected, expected])


def test_harvest_distributes_fraction_of_free_energy():
    life = run_scene(1, (IDLE, 300, 300, 0), economy="energy", radar="none", free_energy=60, harvest=0.5).frames.life
    assert life[1, 0] - life[0, 0] == pytest.approx(60 * 0.5 / 30)


def test_energy_transfer_is_limited_to_target_life():
    changes = {"economy": "energy", "radar": "none", "harvest": 0, "shot_cost": 0}
    for life, expected in (30, [35, 25, 30]), (2, [4, 0, 2]):
        scene = run_scene(30, (ONE_SHOT, 100, 300, 0), (IDLE, 300, 300, 0), DISTANT, life=life, **changes)
        assert scene.frames.life[-1].tolist() == expected


def test_energy_is_conserved_exactly_on_every_tick():
    settings = resolve_settings("energy").with_changes(shot_cost=0.7, move_cost=0.3)
    scene = Battle([arena.load_brain(bot) for bot in SCRIPTED_BASELINES * 2], load("open"), 1, settings, record=False)
    while not scene.is_over:
        scene.run_ticks(1)
        assert scene.world.tanks["life"].sum() + scene.world.state.free_energy == 10 * 40 * LIFE_PER_SECOND
        assert scene.world.state.free_energy >= 0
    assert scene.world.state.alive_count < 8


def test_energy_is_conserved_across_respawns():
    generation = Evolution(resolve_settings("energy").with_changes(population=8), seed=1).generation
    world = GeneticEpoch(generation, 1).run_single_match(0)
    assert world.state.entity_count > 10
    assert world.tanks["life"].sum() + world.state.free_energy == 8 * 40 * LIFE_PER_SECOND


def test_idle_match_ends_at_time_limit():
    idle = arena.battle([IDLE] * 8, settings=resolve_settings("energy"))
    assert (idle.is_over, idle.world.state.alive_count, idle.world.state.tick) == (True, 8, 3600)


def detect_with_cones(brain=IDLE, distance=100, lateral=0, **options):
    scene = run_scene(1, (brain, 50, 300, 0), (IDLE, 50 + distance, 300 + lateral, 0), **options)
    return tuple(
        bool(get_signal_history(scene, f"tankLeft{part} tankRight{part}")[0]) for part in ("Chassis", "Turret")
    )


def test_radar_setting_selects_cones():
    assert [detect_with_cones(radar=radar) for radar in ("both", "chassis", "turret", "none")] == [
        (1, 1),
        (1, 0),
        (0, 1),
        (0, 0),
    ]


def test_fixed_radar_overrides_the_brain_and_does_not_evolve():
    fixed = {"radar_shape": "fixed", "radar_field": 10, "radar_range": 600}
    assert (
        detect_with_cones(distance=500),
        detect_with_cones(distance=500, **fixed),
        detect_with_cones(distance=601, **fixed),
    ) == ((0, 0), (1, 1), (0, 0))
    assert (detect_with_cones(lateral=20), detect_with_cones(lateral=20, **fixed)) == ((1, 1), (0, 0))
    founders, later = (
        set(run_small_evolution(generation_count, **fixed).population.headers["turret_range"])
        for generation_count in (0, 20)
    )
    assert later <= founders


def test_radar_is_capped_or_else_charged_by_area():
    wide = replace_radar(IDLE, 180, 600)
    assert (detect_with_cones(wide, 500), detect_with_cones(wide, 500, radar_limit="charged")) == ((0, 0), (1, 1))
    assert measure_drain_rate(wide, radar_limit="charged") == pytest.approx(
        1 + 0.1 * 2 * wide.radar.turret.area / 60_000, rel=1e-4
    )


def test_radar_blocked_controls_occlusion():
    walls = [[(100, 0), (100, 600)]]
    assert (detect_with_cones(walls=walls), detect_with_cones(walls=walls, radar_blocked=False)) == ((0, 0), (1, 1))


def test_alarm_ignores_walls_and_is_noisy_at_range_limit():
    def measure_alarm_rate(distance, alarm=True):
        scene = run_scene(
            900, (IDLE, 70, 300, 0), (IDLE, 70 + distance, 300, 0), walls=[[(100, 0), (100, 600)]], alarm=alarm
        )
        return get_signal_history(scene, "proximityAlarm").mean()

    assert (measure_alarm_rate(55), measure_alarm_rate(55, alarm=False), measure_alarm_rate(190)) == (1, 0, 0)
    assert 0.3 < measure_alarm_rate(120) < 0.7


@pytest.mark.parametrize(("heading", "expected"), [(90, [0, 1]), (270, [1, 0])])
def test_tracker_signals_direction_until_tracks_expire(heading, expected):
    def read_tracks(start, **changes):
        scene = run_scene(260, (DRIVER, start, 296, 0), (DRIVER, 696, 300 + (heading - 180) * 0.4, heading), **changes)
        return [get_signal_history(scene, bit).any() for bit in ("tracksLeft", "tracksRight")]

    assert (read_tracks(500, tracker=True), read_tracks(500), read_tracks(20, tracker=True)) == (
        expected,
        [0, 0],
        [0, 0],
    )


def test_tracks_that_lead_ahead_set_both_bits():
    scene = run_scene(60, (DRIVER, 100, 296, 0), (DRIVER, 200, 296, 0), tracker=True)
    assert [
        get_signal_history(scene, bit, tank_index)[-1] for tank_index in (0, 1) for bit in ("tracksLeft", "tracksRight")
    ] == [
        1,
        1,
        0,
        0,
    ]


def record_actions(*rules, **matching):
    scene = run_scene(60, (replace(Brain.from_rules(*rules), matching=MatchingOptions(**matching)), 400, 300, 0))
    return scene.frames.status[:-1, 0] & 0x7F


def test_matching_options_change_actions():
    rules = "-> forwardLeftTread", "!lowLife -> forwardRightTread"
    assert [record_actions(*rules, choose=choose)[0] for choose in ("all", "first", "specific")] == [3, 1, 2]
    once = "!memoryA -> memoryA turnTurretLeft"
    assert [np.count_nonzero(record_actions(once, actions=actions)) for actions in ("momentary", "latched")] == [1, 60]
    assert len(set(record_actions("lowLife -> fire", unmatched="random"))) > 30
    assert set(record_actions("lowLife -> fire")) == set(record_actions("-> memoryA", unmatched="random")) == {0}


def test_control_settings_rewrite_the_population_but_no_loaded_brain():
    matching = {"choose": "specific", "actions": "latched", "unmatched": "random"}
    assert run_small_evolution(**matching).population.get_brain(0).matching == MatchingOptions(**matching)
    plain, changed = (
        arena.duel("hunter", "patrol", 6, settings=settings).stats for settings in (Settings(), Settings(**matching))
    )
    assert np.array_equal(plain, changed)


@pytest.mark.parametrize("score", ["survival", "hit-ratio", "hit-rating"])
def test_each_score_ranks_by_its_own_metric(score):
    generation = Evolution(
        SMALL.with_changes(score=score), founders=[arena.load_brain(bot) for bot in SCRIPTED_BASELINES]
    ).generation
    replay = recording.record_generation_match(generation)
    ranked = replay.stats[replay.ranking]
    metrics = {
        "survival": ranked["ticks"],
        "hit-ratio": ranked["hits"] / ranked["shots"].clip(1),
        "hit-rating": ranked["hits"],
    }
    assert [name for name, values in metrics.items() if (np.diff(values) <= 0).all()] == [score]


def test_steady_state_replaces_dead_tank_with_child_of_best():
    settings = SMALL.with_changes(replacement="steady", score="hit-rating")
    replay = recording.record_generation_match(
        Evolution(settings, founders=[arena.load_brain(bot) for bot in SCRIPTED_BASELINES]).generation
    )
    assert replay.frames.alive.all()
    assert len(replay.frames) == 901
    frame, tank_index = replay.deaths[0]
    hits = np.bincount(replay.hits["owner"][replay.hits["end_tick"] <= frame], minlength=8)
    child = replay.frames.poses["entity_id"][frame + 1, tank_index]
    assert replay.parents.get_brain(child) in [
        replay.genomes.get_brain(best) for best in np.flatnonzero(hits == hits.max())
    ]
    assert replay.genomes.get_brain(child) != replay.parents.get_brain(child)


def test_steady_state_replaces_lowest_scorer_if_none_died():
    settings = Settings(population=8, replacement="steady", life=300)
    before, after = (Evolution(settings, seed=2).run(generation_count) for generation_count in (0, 1))
    (changed,) = [
        index for index in range(8) if before.population.get_brain(index) != after.population.get_brain(index)
    ]
    replay = recording.record_generation_match(before)
    assert before.population.get_brain(changed) == replay.genomes.get_brain(replay.ranking[-1])
    assert after.parents.get_brain(after.population.headers["parent_index"][changed]) == replay.genomes.get_brain(
        replay.ranking[0]
    )


def test_mutations_max_rules_and_conditions_bound_mutation():
    def count_new_rules(mutations):
        child, parent = (
            set(
                map(
                    bytes,
                    run_small_evolution(
                        generation_count, **BIT_FLIPS | {"mutations": mutations}
                    ).population.flatten_genes(),
                )
            )
            for generation_count in (1, 0)
        )
        return len(child - parent)

    assert count_new_rules(1) <= 16 < 60 < count_new_rules(20)
    assert run_small_evolution(30, max_rules=5).population.headers["gene_count"].max() == 5
    assert [
        np.bitwise_count(
            run_small_evolution(0, conditions=max_conditions, **BIT_FLIPS).population.flatten_genes()[:, 0]
        ).max()
        for max_conditions in (2, 5)
    ] == [
        2,
        5,
    ]


def test_settings_change_keeps_population_and_restart_resets_it():
    evolution = Evolution(SMALL, seed=1)
    before = evolution.run(5).population.flatten_genes()
    assert np.array_equal(
        evolution.change_settings(SMALL.with_changes(radar="none"), load("maze")).generation.population.flatten_genes(),
        before,
    )
    assert evolution.restart_population().generation.is_random


def test_confidence_interval_uses_t_distribution():
    assert estimate_mean([1, 2, None, 3]) == pytest.approx((2, 2.484), abs=1e-3)
    assert (estimate_mean([5]), estimate_mean([None])) == ((5, None), None)


def test_study_sweeps_setting_and_writes_csv_and_png(thinktank, working_directory):
    line = "study --sweep radar=both,none --seeds 2 --generations 3 --set population=16"
    means = thinktank.get_json(line)["means"]
    assert [row["variant"] for row in means] == ["radar=both", "radar=none"]
    assert (working_directory / "study.csv").read_text().splitlines()[1].startswith(f"radar=both,{means[0]['moving']},")
    assert (working_directory / "study.png").read_bytes().startswith(b"\x89PNG")
    assert "study-2.csv" in thinktank(line)


def test_settings_command_output_is_valid_config(thinktank, working_directory):
    (working_directory / "mine.toml").write_text(thinktank("settings --variant energy --set Radar-Limit=CHARGED"))
    assert resolve_settings(config=working_directory / "mine.toml") == resolve_settings("energy").with_changes(
        radar_limit="charged"
    )
