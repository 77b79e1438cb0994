"""Macro actions: names that set all tread bits or all turret bits."""

import numpy as np
import pytest

from arena import Brain
from arena.brains.signals import MACRO_ACTIONS, NOTATION
from classifier.notation import NotationError
from maps import InputError
from tests.brains.test_trees import load_tree_brain
from tests.scenes import measure_rotation, run_scene

ALL_MOTORS_RULE = (
    "-> forwardLeftTread forwardRightTread reverseLeftTread reverseRightTread turnTurretLeft turnTurretRight"
)
MOTIONS = {  # the signs of travel, chassis rotation and turret rotation; 1 is forward or right
    "forward": (1, 0, 0),
    "back": (-1, 0, 0),
    "halt": (0, 0, 0),
    "veerLeft": (1, -1, 0),
    "veerRight": (1, 1, 0),
    "spinLeft": (0, -1, 0),
    "spinRight": (0, 1, 0),
    "backLeft": (-1, 1, 0),
    "backRight": (-1, -1, 0),
    "aimLeft": (0, 0, -1),
    "aimRight": (0, 0, 1),
    "holdAim": (0, 0, 0),
}


@pytest.mark.parametrize("action", MACRO_ACTIONS)
def test_macro_action_overrides_earlier_rules_and_moves_tank(action):
    earlier = "-> turnTurretLeft" if "aim" in action.lower() else "-> forwardLeftTread"
    rules = [[f"-> {action}"], [ALL_MOTORS_RULE, f"-> {action}"], [earlier, f"-> {action}"]]
    for brain in *(Brain.from_rules(*lines) for lines in rules), load_tree_brain(f'<Do bits="{action}"/>'):
        frames = run_scene(5, (brain, 400, 300, 0)).frames
        motion = (
            frames.position[-1, 0, 0] - 400,
            measure_rotation(frames.heading[:, 0]),
            measure_rotation((frames.aim - frames.heading)[:, 0]),
        )
        assert tuple(np.sign(np.round(motion, 6))) == MOTIONS[action]
        assert action in brain.format_genes()[-1]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "wallRight -> !forwardLeftTread forwardRightTread !reverseLeftTread !reverseRightTread",
            "wallRight -> veerLeft",
        ),
        ("-> forwardLeftTread forwardRightTread", "-> forwardLeftTread forwardRightTread"),
        ("turnTurretLeft !turnTurretRight -> fire", "turnTurretLeft !turnTurretRight -> fire"),
        ("gunReady, !lowLife → fire,HOLDAIM , Back", "gunReady !lowLife -> back holdAim fire"),
        ("→forward forwardLeftTread,", "-> forward"),
    ],
)
def test_macro_action_is_formatted_only_on_exact_match(text, expected):
    assert Brain.from_rules(text).format_genes() == [expected]


def test_every_tread_and_turret_action_round_trips():
    rules = [(0, 0, mask, value) for mask in range(64) for value in range(64) if not value & ~mask]
    assert [NOTATION.parse_rule(NOTATION.format_rule(rule)) for rule in rules] == rules


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("-> forward back", "^'forward' and 'back' conflict"),
        ("-> back fire spinLeft", "^'back' and 'spinLeft' conflict"),
        ("-> aimLeft !turnTurretLeft", "^'aimLeft' and '!turnTurretLeft' conflict"),
        ("heardAhead -> fire", "did you mean 'heardLeft heardRight'"),
        ("-> turnleft", "did you mean 'veerLeft' or 'spinLeft'"),
        ("-> turnRight", "did you mean 'veerRight' or 'spinRight'"),
        ("-> reverse", "did you mean 'back'"),
        ("-> backward", "did you mean 'back'"),
        ("-> stop", "did you mean 'halt'"),
        ("-> shoot", "did you mean 'fire'"),
        ("turnLeft -> fire", "did you mean '(?!veer)"),
        ("-> !aimLeft", "cannot be turned off; use one of: aimRight, holdAim"),
        ("aimLeft -> fire", "is an action; as a condition, write it as 'turnTurretLeft !turnTurretRight'"),
        ("-> veerLft", "did you mean 'veerLeft'"),
        ("coin → fire -> back", "exactly one '->'"),
    ],
)
def test_invalid_macro_action_error_has_remedy(rule, message):
    with pytest.raises(NotationError, match=message):
        NOTATION.parse_rule(rule)


def test_macro_action_in_tree_condition_is_rejected():
    with pytest.raises(InputError, match=r"^tree.xml.*'halt' is an action"):
        load_tree_brain('<If bits="halt"/>')
