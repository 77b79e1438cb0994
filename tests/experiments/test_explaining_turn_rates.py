"""Explanations account for the turn rates of the chassis and the turret."""

import pytest

from arena import Brain, Settings
from arena.experiments.explaining import explain

OPPOSED_TURNS = Brain.from_rules(
    "-> aimRight", "tankLeftTurret -> spinRight aimLeft", "tankRightTurret -> spinLeft aimRight"
)


@pytest.mark.parametrize(("turret_turn_rate", "expected"), [(200, "gun towards"), (60, "gun away")])
def test_gun_turns_with_the_faster_of_turret_and_chassis(turret_turn_rate, expected):
    explanation = explain(OPPOSED_TURNS, Settings(turret_turn_rate=turret_turn_rate), ["open"], weighed=False)
    assert expected in explanation.summary
