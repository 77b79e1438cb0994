"""The indicators of the optional sensors."""

import numpy as np
import pygame
import pytest
import shapely

from arena import Brain
from arena.rendering.scene import Scene
from arena.rendering.sensors import compute_lead_points, draw_sensor_indicators
from arena.settings.variants import INSTANT_MOTORS
from arena.support.palette import AMBER, RED
from tests.bsp.reference import to_geometries
from tests.rendering.helpers import IDENTITY_CAMERA, record_tanks
from tests.scenes import DRIVER, IDLE, ONE_SHOT
from tests.world.test_sensors import find_reference_intercept, record_baseline_match
from tests.world.test_step import CROWDED


def make_brain_reading(signal):
    return Brain.from_rules(f"{signal} -> memoryA")


def render_indicators(*tanks, **options):
    """Return the pixels (x, y, channel) of the sensor indicators on a black surface."""
    surface = pygame.Surface(IDENTITY_CAMERA.size)
    draw_sensor_indicators(surface, IDENTITY_CAMERA, Scene.from_replay(record_tanks(5, *tanks, **options), 4))
    return pygame.surfarray.array3d(surface)


def compute_centroid(pixels):
    return np.argwhere(pixels.any(axis=2)).mean(axis=0)


def test_absent_or_disabled_sensor_has_no_indicator():
    attacker = ONE_SHOT, 600, 300, 180
    assert not render_indicators((IDLE, 400, 300, 0), attacker).any()
    assert not render_indicators((make_brain_reading("heardLeft"), 400, 300, 0), attacker, microphone=False).any()


@pytest.mark.parametrize(
    ("enemy", "expected"), [((400, 100), (400, 263)), ((300, 500), (400, 337)), ((700, 320), (437, 300))]
)
def test_microphone_arcs_point_toward_the_sound(enemy, expected):
    assert compute_centroid(
        render_indicators((make_brain_reading("heardLeft"), 400, 300, 0), (IDLE, *enemy, 0))
    ) == pytest.approx(expected, abs=2)


@pytest.mark.parametrize(
    ("signal", "ally", "expected"),
    [
        ("allyLeft", (400, 100), (400, 272)),
        ("allyLeft", (400, 500), (400, 328)),
        ("allyInLine", (600, 300), (435, 300)),
    ],
)
def test_ally_indicators_point_toward_the_ally(signal, ally, expected):
    tanks = (make_brain_reading(signal), 400, 300, 0), (IDLE, 100, 100, 0), (IDLE, *ally, 0), (IDLE, 100, 500, 0)
    assert compute_centroid(render_indicators(*tanks, team_size=2, beacon=True, safety=True)) == pytest.approx(
        expected, abs=2
    )


@pytest.mark.parametrize(
    ("x", "speed", "shell_speed", "expected_y"), [(100, 90, 360, 377), (100, 90, 1800, 315), (200, 180, 240, 527)]
)
def test_reticle_leads_a_moving_target(x, speed, shell_speed, expected_y):
    target = DRIVER, 400, 300 - 4 * speed / 30, 90
    shooter = make_brain_reading("leadAhead"), x, 300, 0
    pixels = render_indicators(shooter, target, speed=speed, shell_speed=shell_speed, **INSTANT_MOTORS)
    assert compute_centroid(pixels) == pytest.approx((400, expected_y), abs=2)


@pytest.mark.parametrize(("y", "color"), [(300, RED), (350, AMBER)])
def test_warning_is_red_for_a_shell_that_will_hit(y, color):
    pixels = render_indicators((make_brain_reading("shellNear"), 400, 300, 0), (ONE_SHOT, 600, y, 180))
    assert (abs(pixels.astype(int) - color).max(axis=2) < 8).any()


def test_lead_points_match_the_reference_implementation():
    replay = record_baseline_match(CROWDED, 40)
    walls = shapely.union_all(to_geometries(replay.game_map.segments))
    for tick in range(0, 200, 20):
        scene = Scene.from_replay(replay, tick)
        leads = {index: find_reference_intercept(replay, walls, tick, index)[1] for index in scene.get_alive_indices()}
        expected = {index: point for index, point in leads.items() if point is not None}
        actual = compute_lead_points(scene, list(expected))
        assert np.allclose([actual[index] for index in expected], list(expected.values()))
