"""The `Brain` interface: construction, validation and traces."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

from arena import Brain
from arena.brains import RuleBrain, TreeBrain
from arena.brains.brain import Cone, MatchingOptions, Radar
from arena.brains.signals import FIRE, GUN_READY, MEMORY_A, SENSOR_SIGNALS, pack_status
from maps import InputError


def test_brain_constructs_rule_brain_and_tree_is_its_sibling():
    brain = Brain("gunner", [[0, 0, FIRE, FIRE]])
    assert type(brain) is RuleBrain
    assert brain == Brain.from_rules("-> fire") == pickle.loads(pickle.dumps(brain))
    assert isinstance(brain.to_tree(), Brain)
    assert not isinstance(brain.to_tree(), RuleBrain)


@pytest.mark.parametrize("brain_class", [Brain, TreeBrain])
@pytest.mark.parametrize("genes", [None, "fire", [1, 2, 3], [[1, 2], [3]], [[0, 0, 0, -1]], [[0.5] * 4]])
def test_invalid_genes_raise_input_error(brain_class, genes):
    with pytest.raises(InputError, match=r"^bot: "):
        brain_class("bot", genes)


@pytest.mark.parametrize("field", ["radar", "matching", "bit_remap"])
def test_field_of_wrong_type_raises_input_error(field):
    with pytest.raises(InputError, match=f"^bot: {field} must be a .*, got str"):
        Brain("bot", [], **{field: "wide"})


def test_positional_arguments_raise_input_error_that_names_the_keywords():
    with pytest.raises(InputError, match=r"^Cone takes only keyword .* got 2 .* Cone\(field=\.\.\., range=\.\.\.\)$"):
        Cone(26, 510)


def test_cone_of_wrong_type_gets_remedy_in_syntax_of_its_source():
    with pytest.raises(InputError, match=r"^Radar: turret: must be a Cone or a dict, got \(26, 510\); pass Cone\("):
        Radar(turret=(26, 510))
    with pytest.raises(InputError, match=r"^bot\.toml: turret: should be a table"):
        Radar.from_mapping({"turret": [26, 510]}, "bot.toml")


@pytest.mark.parametrize(
    ("rule", "message"),
    [("gunRedy -> fire", "did you mean 'gunReady'"), ("fire", "exactly one '->'"), (["-> fire"], "got list")],
)
def test_invalid_rule_raises_input_error_with_its_number(rule, message):
    with pytest.raises(InputError, match=f"^brain: rule 2 .*{message}"):
        Brain.from_rules("-> forward", rule)


@pytest.mark.parametrize(
    ("choose", "fired", "actions"),
    [
        ("all", [[1, 0, 0], [1, 1, 0], [1, 1, 1]], [MEMORY_A, MEMORY_A | FIRE, FIRE]),
        ("first", [[1, 0, 0]] * 3, [MEMORY_A] * 3),
        ("specific", [[1, 0, 0], [0, 1, 0], [0, 0, 1]], [MEMORY_A, FIRE, 0]),
    ],
)
def test_rule_trace_and_actions_follow_conflict_resolution(choose, fired, actions):
    brain = Brain.from_rules("-> memoryA", "gunReady -> fire", "gunReady heardLeft -> !memoryA")
    brain = replace(brain, matching=MatchingOptions(choose=choose))
    observations = np.array([0, GUN_READY, GUN_READY | SENSOR_SIGNALS["microphone"]])
    trace = brain.compute_trace(pack_status(observations, *brain.bit_remap), 0, 30)
    assert trace.is_matched.tolist() == [[1, 0, 0], [1, 1, 0], [1, 1, 1]]
    assert (trace.results != 0).tolist() == fired
    assert brain.compute_actions(observations, 0, 30).tolist() == actions
    assert brain.to_tree().compute_actions(observations, 0, 30).tolist() == actions


def test_brain_without_rules_has_empty_trace_and_no_actions():
    statuses = np.array([0, GUN_READY])
    assert Brain.from_rules().compute_trace(statuses, 0, 30).results.shape == (2, 0)
    assert Brain.from_rules().compute_actions(statuses, 0, 30).tolist() == [0, 0]
