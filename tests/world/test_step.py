"""Each step of the tick, checked against a reference implementation over whole recorded matches."""

import math
from itertools import permutations

import numpy as np
import pytest
import shapely

import arena
import maps
from arena.brains import SCRIPTED_BASELINES
from arena.brains.signals import SIGNAL_NAMES, STATUS_ACTIONS
from arena.world.state import HIT_TANK, HIT_WALL
from classifier import RuleSet
from maps import Map
from tests.bsp.reference import to_geometries
from tests.world.reference_motors import find_reversal_ticks, simulate_motors

CROWDED = Map(width=1400, height=700, walls=[[(700, 100), (700, 600)], [(200, 200), (400, 400)]])


@pytest.fixture(
    scope="module", params=[("outpost", 8), ("curves", 8), (CROWDED, 40)], ids=["outpost", "curves", "crowd"]
)
def replay(request):
    game_map, tanks = request.param
    return arena.battle(
        [SCRIPTED_BASELINES[tank_index % 5] for tank_index in range(tanks)], game_map, seed=4, record=True
    ).to_replay()


@pytest.fixture(scope="module")
def walls(replay):
    return shapely.union_all(to_geometries(replay.game_map.segments))


def make_ray(start, angle, length):
    return shapely.LineString([start, start + length * np.array([math.cos(angle), math.sin(angle)])])


def read_reference_senses(replay, walls, tick):
    frames, alive = replay.frames, np.flatnonzero(replay.frames.alive[tick])
    sensed = {tank_index: set() for tank_index in alive}
    for tank_index in alive:
        for name, turn in ("wallLeft", -45), ("wallAhead", 0), ("wallRight", 45):
            if walls.intersects(
                make_ray(frames.position[tick, tank_index], frames.heading[tick, tank_index] + math.radians(turn), 45)
            ):
                sensed[tank_index].add(name)
    for tank_index, other in permutations(alive, 2):
        position, other_position = frames.position[tick, [tank_index, other]]
        distance, bearing = math.dist(position, other_position), math.atan2(*(other_position - position)[::-1])
        for part, axis, (field, cone_range) in zip(
            ("Chassis", "Turret"), (frames.heading, frames.aim), replay.cones[tank_index], strict=True
        ):
            offset_angle = (bearing - axis[tick, tank_index] + math.pi) % math.tau - math.pi
            if (
                distance > cone_range
                or abs(offset_angle) > math.radians(field / 2)
                or walls.intersects(shapely.LineString([position, other_position]))
            ):
                continue
            sensed[tank_index].add(f"tank{'Left' if offset_angle < 0 else 'Right'}{part}")
            lateral = distance * abs(math.sin(offset_angle))
            if part == "Chassis" and lateral <= 28:
                sensed[tank_index].add("tankAheadChassis")
            if part == "Turret" and lateral <= 16:
                flight = distance * math.cos(offset_angle) - math.sqrt(16**2 - lateral**2)
                if not walls.intersects(make_ray(position, axis[tick, tank_index], flight)):
                    sensed[tank_index].add("tankAheadTurret")
    return sensed


def test_whiskers_and_radar_match_reference(replay, walls):
    for tick in range(0, len(replay.frames), 11):
        for tank_index, expected in read_reference_senses(replay, walls, tick).items():
            status = replay.frames.status[tick, tank_index]
            assert {SIGNAL_NAMES[bit] for bit in range(10, 19) if (status >> bit) & 1} == expected


def test_actions_match_rule_set(replay):
    for tank_index in range(5):
        ticks = np.flatnonzero(replay.frames.alive[:-1, tank_index])
        outputs = RuleSet(replay.genomes.get_brain(tank_index).genes).apply(
            replay.get_sensed_statuses(ticks[-1], tank_index)
        )
        assert np.array_equal(outputs & STATUS_ACTIONS, replay.frames.status[ticks, tank_index] & STATUS_ACTIONS)


def test_tanks_never_overlap_walls_or_each_other(replay, walls):
    frames = replay.frames
    assert shapely.distance(shapely.points(frames.position[frames.alive]), walls).min() >= 14 - 1e-9
    for position, alive in zip(frames.position, frames.alive, strict=True):
        gaps = np.hypot(*(position[alive][:, None] - position[alive]).T)
        assert (gaps < 28 - 1e-9).sum() == alive.sum()


def test_shell_stops_at_first_obstacle(replay, walls):
    frames = replay.frames
    assert len(replay.hits) > 10
    for shot in frames.shots:
        start, angle = frames.position[shot["tick"] + 1, shot["owner"]], frames.aim[shot["tick"] + 1, shot["owner"]]
        path = make_ray(start, angle, float(shot["distance"]) - 0.01)
        end = shapely.get_point(path, 1)
        assert not walls.intersects(path)
        if shot["collision_type"] == HIT_WALL:
            assert walls.distance(end) < 0.02
        if shot["collision_type"] == HIT_TANK:
            assert end.distance(shapely.Point(frames.position[shot["end_tick"] + 1, shot["victim"]])) < 16.02
        for step, tick in enumerate(range(shot["tick"], shot["end_tick"])):
            swept = make_ray(np.array(path.interpolate(12 * step).coords[0]), angle, 12)
            near = shapely.distance(swept, shapely.points(frames.position[tick + 1])) < 15.99
            for tank_index in np.flatnonzero(near & frames.alive[tick]):
                between = shapely.shortest_line(swept, shapely.Point(frames.position[tick + 1, tank_index]))
                assert tank_index == shot["owner"] or walls.distance(between) < 2


def test_stats_agree_with_recorded_frames(replay, walls):
    frames, stats = replay.frames, replay.stats
    steps = np.hypot(*np.diff(frames.position, axis=0).T).T
    assert stats["ticks"].tolist() == frames.alive[:-1].sum(axis=0).tolist()
    assert stats["moving"].tolist() == (steps > 0.3).sum(axis=0).tolist()
    assert stats["shots"].tolist() == frames.fired.sum(axis=0).tolist()
    for tank_index, tank_stats in enumerate(stats):
        assert tank_stats["cells_visited"] == len(np.unique(frames.position[1:, tank_index] // 100, axis=0))
        *_, turret = simulate_motors(frames.status[: tank_stats["ticks"], tank_index].tolist(), replay.settings)
        assert tank_stats["turret_reversals"] == len(find_reversal_ticks(turret))
    for shot in frames.shots:
        position, tank_index = frames.position[shot["tick"] + 1], shot["owner"]
        offset_angle = np.arctan2(*(position - position[tank_index]).T[::-1]) - frames.aim[shot["tick"] + 1, tank_index]
        near = set(
            np.flatnonzero((np.cos(offset_angle) >= math.cos(math.radians(20))) & frames.alive[shot["tick"]])
        ) - {tank_index}
        assert shot["blind"] == all(
            walls.intersects(shapely.LineString(position[[tank_index, other]])) for other in near
        )


@pytest.mark.parametrize("name", maps.BUILT_IN_MAPS)
def test_recording_never_alters_a_result(name):
    for seed in range(5):
        recorded, unrecorded = (
            arena.battle(SCRIPTED_BASELINES, name, seed, record=record).stats for record in (True, False)
        )
        assert np.array_equal(recorded, unrecorded)


def test_duel_swaps_sides_and_is_independent_of_thread_count():
    mirror = arena.duel("hunter", "hunter", games=60)
    assert mirror.wins == mirror.losses > 0
    serial, parallel = (arena.duel("hunter", "rusher", games=101, threads=threads) for threads in (1, 2))
    assert np.array_equal(serial.stats, parallel.stats)
    assert serial.wins + serial.draws + serial.losses == 101
