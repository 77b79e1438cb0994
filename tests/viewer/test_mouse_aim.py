"""The turret of a human player follows the mouse as closely as its motor allows."""

import numpy as np
import pygame
import pytest

from arena.settings.variants import INSTANT_MOTORS
from arena.viewer.player_match import PlayerMatch
from tests.scenes import IDLE, arrange_scene
from tests.viewer.user import SCANCODE_BY_KEY

BEARINGS = np.arange(-170, 171, 7.3)  # degrees


def measure_aim_errors(bearing, keys="", distance=1e6, tick_count=90, **changes):
    """Return the degrees by which the gun is short of the mouse in each frame, with `keys` held; negative is past it.

    The mouse is on a fixed world point, initially at `bearing` degrees and `distance` units from the tank.
    """
    battle = arrange_scene((IDLE, 300, 300, 0), **changes)
    match = PlayerMatch(battle, 0, battle.to_replay())
    target = 300 + 300j + distance * np.exp(1j * np.radians(bearing))
    match.aim_point = np.array([target.real, target.imag])
    for key in keys:
        match.handle_input(pygame.Event(pygame.KEYDOWN, key=ord(key), scancode=SCANCODE_BY_KEY[key], mod=0))
    match.advance_to(tick_count - 1)
    offsets = target - battle.frames.position[:, 0] @ (1, 1j)
    return np.sign(bearing) * np.angle(offsets * np.exp(-1j * battle.frames.aim[:, 0]), deg=True)


@pytest.mark.parametrize(
    ("changes", "tolerance"),
    [({}, 0.36), (INSTANT_MOTORS, 2.11), ({"turret_acceleration_time": 0.4}, 0.18), ({"turret_turn_rate": 720}, 2.36)],
)
def test_aim_settles_without_overshoot(changes, tolerance):
    """`tolerance` is half of the turret's first step from rest, plus one angle step if that is fractional."""
    for bearing in BEARINGS:
        errors = measure_aim_errors(bearing, **changes)
        assert errors.min() >= -tolerance
        assert (np.diff(errors) <= 0).all()
        assert errors[-20] == errors[-1] <= tolerance


def test_aim_arrives_within_a_third_of_a_second_of_an_instant_turret():
    for bearing in BEARINGS:
        instant_ticks = abs(bearing) / 126.5625 * 30
        assert np.argmax(measure_aim_errors(bearing) < 0.36) <= instant_ticks + 10


@pytest.mark.parametrize(("keys", "changes"), [("wd", {}), ("wa", {}), ("sd", {}), ("wd", INSTANT_MOTORS)])
def test_aim_stays_on_target_while_chassis_turns(keys, changes):
    """The turret has no constant speed below its full one, so it cancels the turn with a ripple of ±2.5 degrees."""
    for bearing in BEARINGS[abs(BEARINGS) < 100]:
        errors = measure_aim_errors(bearing, keys, **changes)
        assert errors.min() > -4
        assert abs(errors[-30:]).max() < 2.5


@pytest.mark.parametrize(("key", "sign"), [("d", 1), ("a", -1)])
def test_turret_brakes_early_when_chassis_spins_towards_target(key, sign):
    for bearing in BEARINGS[BEARINGS > 20]:
        errors = measure_aim_errors(sign * bearing, key)
        assert errors.min() > -0.36
        assert errors[-30] == pytest.approx(errors[-1], abs=0.01)
        assert abs(errors[-1]) < 4


def test_aim_follows_point_that_tank_drives_past():
    assert abs(measure_aim_errors(45, "w", distance=200)[25:]).max() < 2.5
