"""The microphone, gunsight and shell warner: reference implementations, switches and costs."""

import math
from collections import Counter

import numpy as np
import pytest
import shapely
from scipy.optimize import brentq, minimize_scalar

import arena
from arena import Brain
from arena.brains import SCRIPTED_BASELINES
from arena.brains.signals import EXTENDED_SIGNALS, SENSOR_SIGNALS, SIGNAL_NAMES
from arena.matches import Battle
from arena.world.constants import LIFE_PER_SECOND, RADIANS_PER_STEP
from maps import Map
from tests.bsp.reference import to_geometries
from tests.scenes import DRIVER, IDLE, ONE_SHOT, run_scene
from tests.world.test_step import CROWDED, make_ray

SPARSE = Map(width=5000, height=1500)  # the nearest tank is often several grid cells away
SENSORS = {"microphone": "heardLeft", "gunsight": "leadAhead", "shell_warner": "shellNear"}
SAMPLE_TIMES = np.arange(0, 80, 0.005)  # in ticks


def record_baseline_match(game_map, tanks, **changes):
    brains = [SCRIPTED_BASELINES[tank_index % 5] for tank_index in range(tanks)]
    return arena.battle(brains, game_map, 4, True, arena.Settings(**changes)).to_replay()


@pytest.fixture(
    scope="module",
    params=[("outpost", 8, True), ("curves", 8, False), (CROWDED, 40, True), (SPARSE, 40, True)],
    ids=["outpost", "through walls", "crowd", "sparse crowd"],
)
def replay(request):
    game_map, tanks, blocked = request.param
    return record_baseline_match(game_map, tanks, radar_blocked=blocked)


def compute_bearing(offset, axis):
    return (math.atan2(offset[1], offset[0]) - axis + math.pi) % math.tau - math.pi


def get_velocity(frames, tick, tank_index):
    return frames.position[tick, tank_index] - frames.position[max(tick - 1, 0), tank_index]


def sort_others_by_distance(frames, tick, tank_index):
    others = set(np.flatnonzero(frames.alive[tick])) - {tank_index}
    return sorted(others, key=lambda other: math.dist(*frames.position[tick, [tank_index, other]]))


def compute_shell_velocity(angle):
    return 12 * np.array([math.cos(angle), math.sin(angle)])


def would_hit(start, angle, target, target_motion, walls):
    """Advance a shell and its target in small time steps, and return whether they touch before a wall intervenes."""
    gaps = start - target + SAMPLE_TIMES[:, None] * (compute_shell_velocity(angle) - target_motion)
    touching = SAMPLE_TIMES[np.hypot(*gaps.T) <= 16]
    return len(touching) > 0 and not walls.intersects(make_ray(start, angle, 12 * touching[0]))


def read_reference_microphone(replay, walls, tick, tank_index):
    frames = replay.frames
    nearest = sort_others_by_distance(frames, tick, tank_index)[0]
    offset_angle = compute_bearing(
        frames.position[tick, nearest] - frames.position[tick, tank_index], frames.heading[tick, tank_index]
    )
    if abs(math.degrees(offset_angle)) <= 26.565:
        return {"heardLeft", "heardRight"}
    return {"heardLeft" if offset_angle < 0 else "heardRight"}


def find_reference_intercept(replay, walls, tick, tank_index):
    """Return the gunsight's target index and intercept point, or (None, None)."""
    frames, (field, cone_range) = replay.frames, replay.cones[tank_index, 1]
    position = frames.position[tick, tank_index]

    def is_seen(other):
        other_position = frames.position[tick, other]
        if math.dist(position, other_position) > cone_range or abs(
            compute_bearing(other_position - position, frames.aim[tick, tank_index])
        ) > math.radians(field / 2):
            return False
        return not (replay.settings.radar_blocked and walls.intersects(shapely.LineString([position, other_position])))

    target = next(filter(is_seen, sort_others_by_distance(frames, tick, tank_index)), None)
    if target is None:
        return None, None
    other_position, step = frames.position[tick, target], get_velocity(frames, tick, target)
    return target, other_position + step * brentq(
        lambda time: math.dist(position, other_position + step * time) - 12 * time, 0, 200
    )


def read_reference_gunsight(replay, walls, tick, tank_index):
    frames, (target, intercept) = replay.frames, find_reference_intercept(replay, walls, tick, tank_index)
    if target is None:
        return set()
    position, aim = frames.position[tick, tank_index], frames.aim[tick, tank_index]
    known_walls = walls if replay.settings.radar_blocked else shapely.Point()
    ahead = would_hit(position, aim, frames.position[tick, target], get_velocity(frames, tick, target), known_walls)
    return {"leadLeft" if compute_bearing(intercept - position, aim) < 0 else "leadRight"} | (
        {"leadAhead"} if ahead else set()
    )


def find_closest_approach_time(gap, relative_velocity):
    return minimize_scalar(lambda time: np.sum((gap + relative_velocity * time) ** 2)).x


def read_reference_shell_warner(replay, walls, tick, tank_index):
    frames, shots, sensed = replay.frames, replay.frames.shots, set()
    position, step = frames.position[tick, tank_index], get_velocity(frames, tick, tank_index)
    for shot in shots[(shots["tick"] < tick) & (tick <= shots["end_tick"]) & (shots["owner"] != tank_index)]:
        angle = shot["angle"] * RADIANS_PER_STEP
        shell = frames.position[shot["tick"] + 1, shot["owner"]] + compute_shell_velocity(angle) * (tick - shot["tick"])
        if 0 < find_closest_approach_time(shell - position, compute_shell_velocity(angle) - step) <= 20:
            sensed |= (
                {"shellNear", "shellOnCourse"} if would_hit(shell, angle, position, step, walls) else {"shellNear"}
            )
    return sensed


def sample_live_tanks(replay, count=700):
    """Return `count` evenly spaced (tick, tank index) pairs at which the tank is alive."""
    alive = np.argwhere(replay.frames.alive[:-1])
    return alive[np.linspace(0, len(alive) - 1, count).astype(int)].tolist()


@pytest.mark.parametrize(
    ("sensor", "reference", "reading_count"),
    [
        ("microphone", read_reference_microphone, 3),
        ("gunsight", read_reference_gunsight, 5),
        ("shell_warner", read_reference_shell_warner, 3),
    ],
)
def test_sensor_matches_reference(replay, sensor, reference, reading_count):
    walls, counts = shapely.union_all(to_geometries(replay.game_map.segments)), Counter()
    for tick, tank_index in sample_live_tanks(replay):
        signals = int(replay.frames.signals[tick, tank_index]) & SENSOR_SIGNALS[sensor]
        assert {name for bit, name in enumerate(SIGNAL_NAMES) if (signals >> bit) & 1} == reference(
            replay, walls, tick, tank_index
        )
        counts[signals] += 1
    assert len(counts) == reading_count


def test_lone_tank_senses_neither_itself_nor_its_shell():
    assert not (run_scene(20, (ONE_SHOT, 100, 300, 0)).frames.signals & EXTENDED_SIGNALS).any()


@pytest.mark.parametrize("sensor", SENSORS)
def test_disabling_sensor_clears_only_its_signals(sensor):
    on, offset_angle = (
        record_baseline_match("outpost", 8, **{sensor: value}).frames.signals for value in (True, False)
    )
    assert (on & SENSOR_SIGNALS[sensor]).any()
    assert np.array_equal(offset_angle, on & ~SENSOR_SIGNALS[sensor])


@pytest.mark.parametrize("radar", ["chassis", "none"])
def test_gunsight_requires_turret_radar(radar):
    assert not (record_baseline_match("open", 8, radar=radar).frames.signals & SENSOR_SIGNALS["gunsight"]).any()


@pytest.mark.parametrize("economy", ["time", "taxed", "energy"])
@pytest.mark.parametrize("sensor", SENSORS)
def test_sensor_cost_applies_only_to_brains_that_read_it(sensor, economy):
    reader = Brain.from_rules(f"{SENSORS[sensor]} -> memoryA")

    def measure_life(**changes):
        tanks = (reader, 100, 100, 0), (reader.to_tree(), 100, 300, 0), (IDLE, 100, 500, 0)
        return run_scene(30, *tanks, economy=economy, harvest=0, **changes).stats["life"] / LIFE_PER_SECOND

    cost = measure_life(**{sensor: False, f"{sensor}_cost": 0.5}) - measure_life(**{f"{sensor}_cost": 0.5})
    assert cost.tolist() == ([0, 0, 0] if economy == "time" else [0.5, 0.5, 0])


@pytest.mark.parametrize("full_status", [False, True])
def test_unread_sensor_is_not_computed(full_status):
    listener = Brain.from_rules("heardLeft -> fire")
    match = Battle([listener, DRIVER], SPARSE, 0, arena.Settings(), record=False, full_status=full_status)
    match.run_ticks(1)
    assert ((match.world.tanks["signals"] & EXTENDED_SIGNALS) != 0).tolist() == [True, False]


@pytest.mark.parametrize("variant", ["survival", "original", "energy", "hit-ratio", "hit-rating", "second-attempt"])
def test_original_variants_disable_added_sensors(variant):
    assert {arena.variant(variant).has_sensor(sensor) for sensor in SENSORS} == {variant == "survival"}
