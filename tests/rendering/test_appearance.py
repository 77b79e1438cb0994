"""The skins, colors, sprites and label numbers of tanks."""

from dataclasses import replace

import numpy as np
import pygame
import pytest

from arena import Brain
from arena.matches.replay import Frames
from arena.rendering.appearance import (
    RadarDish,
    Skin,
    TankAppearance,
    compute_skin,
    get_tank_appearance,
    get_tank_color,
    number_duplicate_names,
)
from arena.rendering.scene import Scene
from arena.rendering.tanks import render_tank_icon
from arena.settings.sensors import SENSORS
from arena.support.palette import BLUE, DISTINCT_COLORS, TEAM_COLORS
from tests.rendering.color_vision import compute_min_color_distance
from tests.rendering.helpers import record_tanks, to_bytes
from tests.scenes import IDLE


def record_idle_tanks(tank_count):
    return record_tanks(4, *((IDLE, 80 * index + 80, 300, 0) for index in range(tank_count)))


def test_mutant_skin_is_closer_to_its_parent_than_to_an_unrelated_skin():
    genomes = np.random.default_rng(0).integers(0, 2**32, (40, 16, 4), np.uint32)
    mutants = genomes.copy()
    mutants[:, 3, 1] ^= 4
    parents, children = (np.array([compute_skin(genes) for genes in batch]) for batch in (genomes, mutants))
    assert 0 < abs(parents - children).mean() < abs(parents - np.roll(parents, 1, axis=0)).mean() / 5


def test_appearance_has_the_sensors_and_cones_of_the_brain():
    brain = Brain.from_rules("heardLeft -> memoryA")
    scene = Scene.from_replay(record_tanks(2, (brain, 100, 300, 0), (IDLE, 400, 300, 0)), 0)
    assert [scene.get_appearance(index).sensors for index in (0, 1)] == [("microphone",), ()]
    expected_fields = [brain.radar.chassis.field, brain.radar.turret.field]
    assert [dish.field_degrees for dish in scene.get_appearance(0).dishes] == expected_fields


def test_each_sensor_and_cone_changes_the_icon():
    plain = TankAppearance(BLUE, BLUE)
    short, long = RadarDish(40, 0.2), RadarDish(40, 0.6)
    appearances = [plain, *(plain._replace(sensors=(sensor.key,)) for sensor in SENSORS)]
    appearances += [plain._replace(dishes=dishes) for dishes in [(short, short), (short, long), (long, short)]]
    assert len({to_bytes(render_tank_icon(appearance, 60)) for appearance in appearances}) == len(appearances)


@pytest.mark.parametrize(
    ("colors", "min_distance"),
    [(DISTINCT_COLORS[:8], 22), (DISTINCT_COLORS, 17), ([color for _, color in TEAM_COLORS], 15)],
)
def test_palette_is_distinguishable_with_color_blindness(colors, min_distance):
    assert compute_min_color_distance(colors) >= min_distance


def test_hull_color_follows_the_replay_and_not_the_genome():
    replay = replace(record_idle_tanks(2), colors=(5, 3))
    replay.genomes.headers["lineage_id"] = 77
    assert [get_tank_appearance(replay, index).hull_color for index in (0, 1)] == [
        DISTINCT_COLORS[5],
        DISTINCT_COLORS[3],
    ]


def test_accent_colors_are_distinct_and_inherited_on_respawn():
    replay = record_idle_tanks(8)
    poses = replay.frames.poses.copy()
    poses["entity_id"][2:, 5] = 8
    replay = replace(replay, frames=Frames(poses, replay.frames.shots), names=tuple("abcdefghi"), colors=(77,) * 9)
    assert {get_tank_color(replay, entity_id) for entity_id in range(8)} == set(DISTINCT_COLORS[:8])
    assert get_tank_color(replay, 8) == get_tank_color(replay, 5)


def test_hull_color_dominates_the_mean_color_of_an_icon():
    def compute_mean_color(hull_color, index):
        icon = render_tank_icon(
            TankAppearance(hull_color, DISTINCT_COLORS[index], Skin(index / 8), is_monochrome=False), 60
        )
        return pygame.transform.average_color(icon, consider_alpha=True)[:3]

    means = np.array([[compute_mean_color(color, index) for index in range(8)] for color in DISTINCT_COLORS[:4]], float)
    nearest = np.linalg.norm(means[:, :, None] - means.mean(axis=1), axis=-1).argmin(axis=-1)
    assert (range(4) == nearest.T).all()


@pytest.mark.parametrize(
    ("teams", "expected"), [((), {1: 1, 2: 2, 3: 3, 4: 4}), ((0, 1, 0, 1, 0, 1), {2: 2, 4: 3, 1: 1, 3: 2})]
)
def test_duplicate_names_are_numbered_by_name_or_by_position_in_the_team(teams, expected):
    assert number_duplicate_names(replace(record_idle_tanks(6), names=tuple("abbbbc"), teams=teams)) == expected
