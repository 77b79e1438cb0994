"""Movement, collisions and combat in hand-built scenes, including regressions known from similar simulators."""

import math

import numpy as np
import pytest

import arena
from arena import Brain
from arena.settings.variants import INSTANT_MOTORS
from arena.world.state import HIT_SHELL, HIT_TANK, HIT_WALL
from tests.scenes import (
    DRIVER,
    GUNNER,
    IDLE,
    ONE_SHOT,
    arrange_scene,
    get_signal_history,
    measure_rotation,
    replace_radar,
    run_scene,
)

DISTANT = (IDLE, 760, 560, 0)


@pytest.mark.parametrize(
    ("actions", "speed", "turn"),
    [
        ("forwardLeftTread forwardRightTread", 90, 0),
        ("reverseLeftTread reverseRightTread", 54, 0),
        ("forwardLeftTread", 45, 63.3),
        ("forwardRightTread", 45, -63.3),
        ("forwardLeftTread reverseRightTread", 0, 126.6),
        ("forwardLeftTread reverseLeftTread", 0, 0),
    ],
)
def test_tread_actions_give_expected_speed_and_turn_rate(actions, speed, turn):
    frames = run_scene(32, (Brain.from_rules(f"-> {actions}"), 400, 300, 0)).frames  # 2 ticks are below full speed
    assert np.hypot(*np.diff(frames.position[2:, 0], axis=0).T).sum() == pytest.approx(speed)
    assert (
        measure_rotation(frames.heading[2:, 0]) == measure_rotation(frames.aim[2:, 0]) == pytest.approx(turn, abs=0.1)
    )


def test_turret_turns_relative_to_chassis_and_signals_offset():
    scene = run_scene(30, (Brain.from_rules("-> turnTurretLeft"), 400, 300, 0), **INSTANT_MOTORS)
    assert (measure_rotation(scene.frames.aim[:, 0]), measure_rotation(scene.frames.heading[:, 0])) == pytest.approx(
        (-126.6, 0), abs=0.1
    )
    assert get_signal_history(scene, "turretOffLeft").tolist() == [False] + [True] * 30
    assert not get_signal_history(scene, "turretOffRight").any()


def test_gun_reloads_in_24_ticks():
    scene = run_scene(60, (GUNNER, 400, 300, 0))
    assert (
        np.flatnonzero(scene.frames.fired[:, 0]).tolist()
        == np.flatnonzero(get_signal_history(scene, "gunReady")).tolist()
        == [0, 24, 48]
    )


@pytest.mark.parametrize(("heading", "side"), [(180, "hitFront"), (0, "hitBack"), (90, "hitRight"), (270, "hitLeft")])
def test_hit_transfers_life_and_signals_its_side_for_15_ticks(heading, side):
    scene = run_scene(60, (ONE_SHOT, 100, 300, 0), (IDLE, 300, 300, heading), DISTANT)
    assert scene.frames.life[-1] == pytest.approx([31, 23, 28])
    assert (
        get_signal_history(scene, side, tank_index=1).sum()
        == get_signal_history(scene, "hitFront hitBack hitLeft hitRight", tank_index=1).sum()
        == 15
    )


@pytest.mark.parametrize("offset", np.linspace(0, 12, 13))
def test_grazing_shell_hits_at_any_phase_of_tick(offset):
    for lateral, hits in (15.99, 1), (16.01, 0):
        assert run_scene(40, (ONE_SHOT, 100, 300, 0), (IDLE, 300 + offset, 300 + lateral, 0)).stats["hits"][0] == hits


@pytest.mark.parametrize("offset", np.linspace(0, 12, 7))
@pytest.mark.parametrize("crossing", [False, True])
def test_colliding_shells_are_both_destroyed(offset, crossing):
    other = (ONE_SHOT, 300 + offset, 100 - offset, 90) if crossing else (ONE_SHOT, 500 + offset, 300, 180)
    assert run_scene(60, (ONE_SHOT, 100, 300, 0), other).frames.shots["collision_type"].tolist() == [HIT_SHELL] * 2


@pytest.mark.parametrize("heading", range(0, 360, 15))
@pytest.mark.parametrize("corner", [10, 45, 90, 150])
def test_tank_in_corner_stays_inside_and_can_reverse_out(heading, corner):
    half = math.radians(corner / 2)
    wedge_walls = [[(600 - 280 * math.cos(half), 300 + side * 280 * math.sin(half)), (600, 300)] for side in (-1, 1)]
    forward_then_reverse = Brain.from_rules(
        "!lowLife -> forwardLeftTread forwardRightTread", "lowLife -> reverseLeftTread reverseRightTread"
    )
    path = run_scene(630, (forward_then_reverse, 400, 300, heading), walls=wedge_walls).frames.position[:, 0]
    assert (path >= 14).all()
    assert (path <= (786, 586)).all()
    assert np.isinf(arena.Walls(np.reshape(wedge_walls, (2, 4))).first_hit(np.hstack([path[:-1], path[1:]]))).all()
    assert math.dist(path[-1], path[600]) > 14  # even when it reverses along the other wall


def test_tank_slides_along_wall_with_bump_and_whisker_signals():
    scene = run_scene(30, (DRIVER, 400, 20, -45), **INSTANT_MOTORS)
    assert scene.frames.position[-1, 0] == pytest.approx((400 + 90 * math.sqrt(0.5), 14), abs=1e-3)
    assert [
        get_signal_history(scene, bit)[-1] for bit in ("bumpFront", "bumpBack", "wallLeft", "wallAhead", "wallRight")
    ] == [
        1,
        0,
        1,
        1,
        0,
    ]


def test_tank_collision_is_symmetric():
    scene = run_scene(90, (DRIVER, 300, 300, 0), (DRIVER, 500, 300, 180))
    assert scene.frames.position[-1, :, 0] == pytest.approx([386, 414], abs=1e-3)
    assert get_signal_history(scene, "bumpFront", 0).tolist() == get_signal_history(scene, "bumpFront", 1).tolist()
    assert get_signal_history(run_scene(90, (DRIVER, 300, 300, 0), (IDLE, 400, 300, 0)), "bumpBack", 1)[-1]


def test_shell_is_swept_against_positions_after_movement():
    rammer = Brain.from_rules("-> forwardLeftTread forwardRightTread", "bumpFront -> fire")
    scene = run_scene(70, (rammer, 300, 300, 0), (IDLE, 400, 300, 0))
    shot = scene.frames.shots[-1]
    assert (shot["collision_type"], shot["end_tick"]) == (HIT_TANK, shot["tick"] + 1)
    assert shot["x"] + shot["distance"] == pytest.approx(400 - 16)


def test_clone_wins_are_uniform_over_tank_indices():
    wins = sum(arena.battle(["rusher"] * 8, seed=seed).places == 1 for seed in range(1600))
    assert ((wins - wins.mean()) ** 2 / wins.mean()).sum() < 24.3  # chi-squared with 7 degrees of freedom, p = 0.001


def test_simultaneous_kills_tie():
    scene = run_scene(None, (GUNNER, 300, 295, 0), (GUNNER, 500, 305, 180))
    assert scene.stats["hits"].min() > 5
    assert scene.places.tolist() == [1, 1]


def test_simultaneous_deaths_rank_by_final_life():
    scene = arrange_scene((IDLE, 100, 100, 0), (IDLE, 300, 300, 0), DISTANT)
    scene.world.tanks["life"][:2] = 10, 20
    scene.run_ticks()
    assert scene.places.tolist() == [3, 2, 1]


def test_wall_at_barrel_blocks_radar_and_shells():
    scene = run_scene(60, (GUNNER, 386, 300, 0), (IDLE, 414, 300, 0), walls=[[(400, 100), (400, 500)]])
    assert not get_signal_history(scene, "tankLeftTurret tankRightTurret tankAheadTurret tankAheadChassis").any()
    assert set(scene.frames.shots["collision_type"]) == {HIT_WALL}


def test_shell_grazing_wall_misses_tank_behind_it():
    scene = run_scene(60, (ONE_SHOT, 100, 299, 0), (IDLE, 400, 314, 0), walls=[[(300, 300), (500, 300)]])
    assert scene.stats["wounds"].tolist() == [0, 0]


@pytest.mark.parametrize("start", [-40, 320, 100])
def test_radar_signals_on_exact_tick_across_angle_wraparound(start):
    bearing = math.radians(start + 41)
    target = (IDLE, 400 + 200 * math.cos(bearing), 300 + 200 * math.sin(bearing), 0)
    scene = run_scene(20, (replace_radar(Brain.from_rules("-> turnTurretRight"), 20, 300), 400, 300, start), target)
    offset_angle = np.degrees((bearing - scene.frames.aim[:, 0] + math.pi) % math.tau - math.pi)
    assert (
        get_signal_history(scene, "tankRightTurret").tolist() == ((offset_angle >= 0) & (offset_angle <= 10)).tolist()
    )
    assert get_signal_history(scene, "tankLeftTurret").tolist() == ((offset_angle < 0) & (offset_angle >= -10)).tolist()
    assert get_signal_history(scene, "tankAheadTurret").sum() == 2


def test_dead_tank_is_removed_and_its_shell_continues():
    scene = arrange_scene((ONE_SHOT, 100, 300, 0), (IDLE, 300, 300, 0), (IDLE, 600, 300, 0), DISTANT)
    scene.world.tanks["life"][:2] = 1
    scene.run_ticks(60)
    assert scene.stats["wounds"].tolist() == [0, 0, 1, 0]
    assert scene.frames.life[-1, 0] == 0


def test_duel_doubles_starting_life():
    assert [len(arena.battle([IDLE] * tanks, record=True).frames) - 1 for tanks in (2, 3)] == [1800, 900]


def test_rules_read_input_status_and_cannot_write_senses():
    scene = run_scene(2, (Brain.from_rules("-> memoryA wallAhead", "memoryA -> memoryB"), 400, 300, 0))
    assert get_signal_history(scene, "memoryB").tolist() == [False, True, True]
    assert not get_signal_history(scene, "wallAhead").any()
