"""Acceleration and the physics settings, checked against a reference implementation and at their bounds."""

import itertools

import numpy as np
import pytest
import shapely

import arena
from arena import Brain, Settings
from arena.brains import signals
from arena.matches import Battle, Policy
from arena.settings import VARIANTS
from arena.settings.model import list_settings
from arena.settings.variants import INSTANT_MOTORS
from arena.world.constants import FULL_TURN
from arena.world.state import HIT_TANK, HIT_WALL
from arena.world.step import reindex_tanks
from maps import InputError, Map
from tests.bsp.reference import to_geometries
from tests.scenes import DRIVER, GUNNER, IDLE, ONE_SHOT, arrange_scene, run_scene
from tests.world.reference_motors import find_reversal_ticks, simulate_motors

PHYSICS = {setting.key: setting for setting in list_settings() if setting.group == "Physics"}
MOTOR_SETTINGS = {
    "default": {},
    "instant": INSTANT_MOTORS,
    "fractional": {
        "acceleration_time": 0.37,
        "turret_acceleration_time": 0.13,
        "turn_rate": 50,
        "turret_turn_rate": 200,
    },
    "slowest": {"acceleration_time": 2, "turret_acceleration_time": 2, "turn_rate": 15, "turret_turn_rate": 15},
    "fastest": {"acceleration_time": 0.04, "turret_acceleration_time": 0.04, "turn_rate": 720, "speed": 180},
}
LARGE_MAP = Map(width=5000, height=5000)
RANDOM_DRIVER = Brain.from_rules(
    *("-> forward aimRight fire", "coin -> back aimLeft", "coin turretOffLeft -> spinLeft"),
    *("!coin turretOffRight -> veerRight", "gunReady -> spinRight holdAim"),
)
FORWARD = signals.FORWARD_LEFT | signals.FORWARD_RIGHT
REVERSE = signals.REVERSE_LEFT | signals.REVERSE_RIGHT


def drive_tank(actions, **changes):
    """Return a recorded battle in which an external driver applies each of `actions` for one tick."""
    scene = arrange_scene((IDLE, 400, 300, 0), **changes)
    for bits in actions:
        scene.set_external_actions(0, bits)
        scene.run_ticks(1)
    return scene


def measure_turns(angles):
    """Return the signed change, in steps, from each of `angles` to the next."""
    return (np.diff(angles.astype(int)) + FULL_TURN // 2) % FULL_TURN - FULL_TURN // 2


def make_random_policy():
    """Return a policy that holds random motor actions for 1 to 12 ticks each."""
    rng = np.random.default_rng(1)
    actions = iter(np.repeat(rng.integers(signals.FIRE, size=1000), rng.integers(1, 13, size=1000)))
    return lambda _: next(actions)


@pytest.mark.parametrize("changes", MOTOR_SETTINGS.values(), ids=MOTOR_SETTINGS)
@pytest.mark.parametrize("driver", ["rules", "tree", "policy"])
def test_motion_and_reversals_match_reference(driver, changes):
    settings = Settings(time_limit=20, **changes)
    match = Battle([RANDOM_DRIVER.to_tree() if driver == "tree" else RANDOM_DRIVER], LARGE_MAP, 1, settings, True)
    match.world.tanks["x"] = match.world.tanks["y"] = 2500
    reindex_tanks(match.world)
    match.run_with_policies({0: Policy(make_random_policy())} if driver == "policy" else {})
    frames, poses, stats = match.frames, match.frames.poses[:, 0], match.stats[0]
    assert (stats["ticks"], stats["bumping"]) == (600, 0)
    left, right, turret = speeds = simulate_motors(frames.status[:-1, 0].tolist(), settings)
    assert stats["tread_reversals"] == len(find_reversal_ticks(left) | find_reversal_ticks(right))
    assert stats["turret_reversals"] == len(find_reversal_ticks(turret))

    left, right, turret = np.array(speeds, float)
    distances = (left + right) / 2 * settings.speed / 30 * np.where(left + right < 0, 0.6, 1)
    steps = np.diff(frames.position[:, 0], axis=0) @ (1, 1j)
    assert steps == pytest.approx(distances * np.exp(1j * frames.heading[1:, 0]), abs=1e-6)
    for angles, degrees in (
        (poses["heading"], (left - right) / 2 * settings.turn_rate / 30),
        (poses["aim"].astype(int) - poses["heading"], turret * settings.turret_turn_rate / 30),
    ):
        assert len(set(degrees)) > 2
        error = measure_turns(angles).cumsum() - degrees.cumsum() * FULL_TURN / 360
        assert abs(error).max() < (1e-6 if changes in ({}, INSTANT_MOTORS) else 1 + 1e-6)  # angles are whole steps


def test_default_treads_gain_a_third_and_lose_half_of_full_speed_per_tick():
    path = drive_tank([FORWARD] * 4 + [0] * 2 + [FORWARD] * 3 + [REVERSE] * 5).frames.position[:, 0, 0]
    assert np.diff(path) == pytest.approx([1, 2, 3, 3, 1.5, 0, 1, 2, 3, 1.5, 0, -0.6, -1.2, -1.8])


def test_default_turret_gains_a_sixth_of_full_speed_per_tick_and_stops_instantly():
    right, left = signals.TURN_TURRET_RIGHT, signals.TURN_TURRET_LEFT
    aims = drive_tank([right] * 7 + [0] + [right] * 3 + [left] * 2).frames.poses["aim"][:, 0]
    assert measure_turns(aims).tolist() == [2, 4, 6, 8, 10, 12, 12, 0, 2, 4, 6, -2, -4]


@pytest.mark.parametrize(
    ("hold_ticks", "changes", "expected"),
    [(1, INSTANT_MOTORS, (9, 9)), (1, {}, (0, 0)), (2, {}, (0, 0)), (4, {}, (9, 9))],
)
def test_reversal_is_counted_only_if_motor_reaches_half_speed(hold_ticks, changes, expected):
    commands = [FORWARD | signals.TURN_TURRET_RIGHT, REVERSE | signals.TURN_TURRET_LEFT] * 5
    stats = drive_tank(np.repeat(commands, hold_ticks).tolist(), **changes).stats[0]
    assert (stats["tread_reversals"], stats["turret_reversals"]) == expected


@pytest.mark.parametrize("rate", [15, 17, 100, 720])
@pytest.mark.parametrize(("action", "sign"), [("spinRight", 1), ("spinLeft", -1), ("aimRight", 1), ("aimLeft", -1)])
def test_turn_rate_holds_when_it_is_not_a_whole_number_of_steps(rate, action, sign):
    key = "turn_rate" if action.startswith("spin") else "turret_turn_rate"
    scene = run_scene(300, (Brain.from_rules(f"-> {action}"), 400, 300, 0), **INSTANT_MOTORS, **{key: rate})
    degrees = measure_turns(scene.frames.poses["aim"][:, 0]).sum() * 360 / FULL_TURN
    assert degrees == pytest.approx(sign * 10 * rate, abs=360 / FULL_TURN)


@pytest.mark.parametrize(("shell_speed", "expected_tick"), [(240, 59), (360, 39), (1800, 7)])
def test_shell_flies_at_shell_speed(shell_speed, expected_tick):
    scene = run_scene(70, (ONE_SHOT, 100, 300, 0), (IDLE, 590, 300, 0), shell_speed=shell_speed)
    assert scene.to_replay().hits["end_tick"].tolist() == [expected_tick]


@pytest.mark.parametrize("reload_time", [0.1, 0.5, 10])
def test_gun_reloads_in_reload_time(reload_time):
    scene = run_scene(601, (GUNNER, 400, 300, 0), reload_time=reload_time)
    assert scene.frames.shots["tick"].tolist() == list(range(0, 601, round(30 * reload_time)))


@pytest.mark.parametrize("shell_speed", [240, 1800])
@pytest.mark.parametrize("speed", [15, 180])
def test_gunsight_and_warner_predict_hit_at_any_speeds(speed, shell_speed):
    sniper = Brain.from_rules("-> aimRight", "leadLeft -> aimLeft", "leadAhead memoryA -> fire", "-> memoryA")
    changes = {
        "speed": speed,
        "shell_speed": shell_speed,
        "radar_shape": "fixed",
        "radar_field": 180,
        "radar_range": 800,
    }
    scene = run_scene(85, (sniper, 250, 250, -30), (DRIVER, 400, 50, 90), **changes, **INSTANT_MOTORS)
    shot = scene.frames.shots[0]
    assert shot["collision_type"] == HIT_TANK
    assert scene.frames.signals[shot["end_tick"], 1] & signals.NOTATION.parse_bits("shellOnCourse")[0]


@pytest.mark.parametrize("key", PHYSICS)
def test_physics_setting_changes_match_at_both_bounds(key):
    values = PHYSICS[key].minimum, PHYSICS[key].default, PHYSICS[key].maximum
    matches = [arena.battle(["hunter"] * 4, seed=1, settings=Settings(**{key: value})) for value in values]
    assert len({match.stats.tobytes() for match in matches}) == 3


@pytest.mark.parametrize("key", INSTANT_MOTORS)
def test_acceleration_time_of_about_one_tick_is_rejected(key):
    with pytest.raises(InputError, match=f"{key} must be 0 or at least 0.04 s, got 0.03; set {key}=0"):
        Settings().with_changes(**{key: 0.03})


def test_only_original_variants_have_instant_motors():
    times = {name: tuple(getattr(arena.variant(name), key) for key in INSTANT_MOTORS) for name in VARIANTS}
    original_names = "original", "energy", "hit-ratio", "hit-rating", "second-attempt"
    assert times == dict.fromkeys(VARIANTS, (0.1, 0.2)) | dict.fromkeys(original_names, (0, 0))


@pytest.mark.parametrize("turn_rate", [PHYSICS["turn_rate"].minimum, PHYSICS["turn_rate"].maximum])
@pytest.mark.parametrize("acceleration_time", [0, PHYSICS["acceleration_time"].maximum])
def test_tanks_at_maximum_speed_never_cross_walls_or_each_other(acceleration_time, turn_rate):
    game_map = Map(width=500, height=400, walls=[[(100, 80), (400, 110), (100, 140)], [(250, 200), (250, 400)]])
    rammer = Brain.from_rules("-> forward", "bumpFront coin -> veerLeft")
    settings = Settings(
        speed=PHYSICS["speed"].maximum, acceleration_time=acceleration_time, turn_rate=turn_rate, life=15
    )
    match = arena.battle([rammer] * 24, game_map, 1, True, settings)
    position, walls = match.frames.position, shapely.union_all(to_geometries(game_map.segments))
    assert match.stats["bumping"].min() > 30
    assert shapely.distance(shapely.points(position), walls).min() >= 14 - 1e-9
    first, second = np.triu_indices(24, 1)
    assert np.linalg.norm(position[:, first] - position[:, second], axis=-1).min() >= 28 - 1e-9
    # A step this short cannot cross a wall or a tank, and leaves the gunsight an intercept.
    assert 5.9 < np.linalg.norm(np.diff(position, axis=0), axis=-1).max() < PHYSICS["shell_speed"].minimum / 30


@pytest.mark.parametrize("offset", np.linspace(0, 60, 7))
def test_shell_at_maximum_speed_hits_grazed_tank_and_stops_at_wall(offset):
    def fire_shell(lateral, walls=()):
        tanks = (ONE_SHOT, 100, 300, 0), (IDLE, 300 + offset, 300 + lateral, 0)
        return run_scene(20, *tanks, walls=walls, shell_speed=PHYSICS["shell_speed"].maximum).frames.shots[0]

    assert [fire_shell(lateral)["collision_type"] for lateral in (15.99, 16.01)] == [HIT_TANK, HIT_WALL]
    blocked = fire_shell(0, [[(283 + offset, 100), (283 + offset, 500)]])
    assert (blocked["collision_type"], blocked["distance"]) == (HIT_WALL, pytest.approx(183 + offset))


@pytest.mark.parametrize(
    ("shell_speed", "reload_time"),
    list(itertools.product(*((PHYSICS[key].minimum, PHYSICS[key].maximum) for key in ("shell_speed", "reload_time")))),
)
def test_buffers_hold_continuous_fire_along_the_diagonal(shell_speed, reload_time):
    changes = {"shell_speed": shell_speed, "reload_time": reload_time, "life": 300, "time_limit": 120}
    scene = run_scene(None, (GUNNER, 14, 14, 36.5), **changes)
    shots = scene.frames.shots
    assert shots["distance"][0] > 970
    assert scene.stats["shots"][0] == len(shots) == round(120 / reload_time)
    max_in_flight = (np.searchsorted(shots["tick"], shots["end_tick"], "right") - np.arange(len(shots))).max()
    assert len(scene.world.shells) - 2 <= max_in_flight <= len(scene.world.shells)
