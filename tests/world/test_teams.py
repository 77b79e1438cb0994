"""Teams: their sensors against reference implementations, friendly fire, and shared results."""

import math
from collections import Counter

import numpy as np
import pytest
import shapely

import arena
from arena import Brain, Settings
from arena.brains.signals import CALL, CHASSIS_RADAR, NOTATION, SENSOR_SIGNALS, TURRET_RADAR
from arena.matches.metrics import TEAM_METRICS, compute_metrics
from arena.storage.replay_file import load_replay, save_replay
from maps import InputError
from tests.bsp.reference import to_geometries
from tests.scenes import GUNNER, IDLE, ONE_SHOT, run_scene
from tests.world.test_sensors import SPARSE, compute_bearing, sort_others_by_distance

CALLER = Brain.from_rules("-> forward aimRight", "wallAhead -> spinLeft", "tankAheadTurret -> call fire")
DISTANT = (IDLE, 700, 550, 0), (IDLE, 100, 550, 0)


@pytest.fixture(scope="module", params=[("outpost", 8, 4), (SPARSE, 42, 14)], ids=["outpost", "sparse crowd"])
def replay(request):
    game_map, tanks, size = request.param
    return arena.battle([CALLER] * tanks, game_map, 4, True, Settings(team_size=size, life=10)).to_replay()


def encode_nearest_side(frames, tick, tank_index, others):
    if not others:
        return 0
    offset_angle = math.degrees(
        compute_bearing(
            frames.position[tick, others[0]] - frames.position[tick, tank_index], frames.heading[tick, tank_index]
        )
    )
    return 3 if abs(offset_angle) <= 26.565 else 1 if offset_angle < 0 else 2


def read_reference_sensors(replay, walls, tick, tank_index):
    frames, others = replay.frames, sort_others_by_distance(replay.frames, tick, tank_index)
    allies = [other for other in others if replay.teams[other] == replay.teams[tank_index]]
    callers = [ally for ally in allies if (frames.signals[max(tick - 15, 0) : tick, ally] & CALL).any()]

    def is_in_line(ally):
        ends = frames.position[tick, [tank_index, ally]]
        offset_angle, gap = compute_bearing(ends[1] - ends[0], frames.aim[tick, tank_index]), math.dist(*ends)
        axial, lateral = gap * math.cos(offset_angle), gap * math.sin(offset_angle)
        return (
            0 < axial <= 500
            and abs(lateral) <= 16 + axial / 10
            and not shapely.intersects(walls, shapely.LineString(ends)).any()
        )

    return {
        "microphone": encode_nearest_side(frames, tick, tank_index, [other for other in others if other not in allies]),
        "beacon": encode_nearest_side(frames, tick, tank_index, allies),
        "radio": encode_nearest_side(frames, tick, tank_index, callers),
        "safety": int(any(map(is_in_line, allies))),
    }


def test_team_sensors_match_reference(replay):
    walls, counts = to_geometries(replay.game_map.segments), Counter()
    for tick, tank_index in np.argwhere(replay.frames.alive)[:: len(replay.teams) * 2 + 1]:
        for sensor, expected in read_reference_sensors(replay, walls, tick, tank_index).items():
            signals = SENSOR_SIGNALS[sensor]
            assert (replay.frames.signals[tick, tank_index] & signals) // (signals & -signals) == expected, (
                sensor,
                tick,
                tank_index,
            )
            counts[sensor] += expected != 0
    assert min(counts.values()) > 3


def test_radar_and_alarm_ignore_allies():
    enemy_senses = CHASSIS_RADAR | TURRET_RADAR | SENSOR_SIGNALS["gunsight"] | SENSOR_SIGNALS["alarm"]
    for size, sensed in (1, True), (2, False):
        scene = run_scene(
            1, (IDLE, 100, 100, 0), DISTANT[0], (IDLE, 150, 100, 0), DISTANT[1], team_size=size, alarm=True
        )
        assert bool(scene.frames.signals[0, 0] & enemy_senses) == sensed


@pytest.mark.parametrize("friendly_fire", [True, False])
def test_friendly_fire_follows_setting_and_gives_no_credit(friendly_fire):
    line = (ONE_SHOT, 100, 100, 0), (IDLE, 400, 100, 0), (IDLE, 250, 100, 0), DISTANT[0]
    scene = run_scene(40, *line, team_size=2, friendly_fire=friendly_fire)
    assert scene.stats["wounds"].tolist() == [0, not friendly_fire, friendly_fire, 0]
    assert (scene.stats["friendly_hits"][0], scene.stats["hits"][0]) == (friendly_fire, not friendly_fire)
    assert (scene.stats["life"][0] > scene.stats["life"][3]) != friendly_fire
    assert bool((scene.frames.signals[:, 2] & NOTATION.parse_bits("shellNear")[0]).any()) == friendly_fire


def test_match_ends_with_one_team_left_and_dead_allies_win():
    line = (GUNNER, 100, 100, 0), (IDLE, 300, 100, 0), (IDLE, 200, 100, 0), (IDLE, 400, 100, 0)
    scene = run_scene(None, *line, team_size=2, life=5)
    assert scene.world.tanks["alive"].tolist() == [1, 0, 0, 0]
    assert scene.world.state.tick == scene.stats["ticks"][3]
    assert scene.places.tolist() == [1, 3, 1, 3]


def test_team_metrics_have_expected_values():
    tanks = (GUNNER, 100, 100, 0), (IDLE, 300, 100, 0), (GUNNER, 300, 250, -90), DISTANT[0]
    metrics = compute_metrics(run_scene(60, *tanks, team_size=2).stats[::2], TEAM_METRICS)
    assert metrics == {"spacing": 250, "focus": 4 / 5, "friendly": 0}
    assert set(compute_metrics(run_scene(60, *tanks).stats, TEAM_METRICS).values()) == {None}


def test_wins_are_uniform_over_teams():
    wins = sum(  # a tie counts for each of its teams
        arena.battle(["hunter"] * 6, seed=seed, settings=Settings(life=10), teams="aabbcc").places[::2] == 1
        for seed in range(600)
    )
    assert wins.sum() >= 600
    assert np.ptp(wins) < 60


def test_team_spawn_regions_are_disjoint():
    start = arena.battle([IDLE] * 16, "open", record=True, settings=Settings(team_size=8, life=1)).frames.position[0]
    assert not shapely.MultiPoint(start[::2]).convex_hull.intersects(shapely.MultiPoint(start[1::2]).convex_hull)


def test_team_duel_is_identical_for_brain_and_equivalent_function():
    settings = Settings(team_size=3, life=8)
    by_brain = arena.duel(GUNNER, "hunter", 4, settings=settings)
    by_function = arena.duel(lambda _: 64, "hunter", 4, settings=settings)
    assert np.array_equal(by_brain.stats, by_function.stats)
    assert by_brain.losses >= 3


def test_teams_round_trip_through_replay(replay, tmp_path):
    save_replay(replay, tmp_path / "teams.replay")
    assert load_replay(tmp_path / "teams.replay").teams == replay.teams


@pytest.mark.parametrize("teams", ["aa", "aaa", "ab"])
def test_invalid_team_labels_are_rejected(teams):
    with pytest.raises(InputError, match="a label for each of the 3 tanks"):
        arena.battle([IDLE] * 3, teams=teams)
