"""Mirrored and handicapped opponents, against a reference that transforms the signals instead of the genes."""

import re

import numpy as np
import pytest

from arena import Brain
from arena.brains import GenomeBatch
from arena.brains.signals import GUNSIGHT_MASK, SENSOR_SIGNALS, SIGNAL_NAMES
from arena.evolution.operators.handicaps import vary_opponents
from tests.evolution.leagues import make_genomes, make_league, make_samples

MIRROR_NAMES = {
    name: re.sub("Left|Right", lambda side: "Right" if side[0] == "Left" else "Left", name) for name in SIGNAL_NAMES
}
RADAR_SUBSTITUTES = {"leadLeft": "tankLeftTurret", "leadRight": "tankRightTurret", "leadAhead": "tankAheadTurret"}


def copy_signals(words, sources):
    """Return `words`, with each signal that is a key of `sources` replaced by the signal that is its value."""
    return sum((words >> SIGNAL_NAMES.index(sources.get(name, name)) & 1) << i for i, name in enumerate(SIGNAL_NAMES))


def compute_reference_actions(brain, samples, is_mirrored, disabled_mask):
    samples = samples & ~disabled_mask
    if disabled_mask & GUNSIGHT_MASK:
        samples = copy_signals(samples, RADAR_SUBSTITUTES)
    mirror_names = MIRROR_NAMES if is_mirrored else {}
    return copy_signals(brain.compute_actions(copy_signals(samples, mirror_names), 0, 30), mirror_names)


def has_both_sights(brain):
    """Return whether a condition tests both a gunsight signal and its substitute, which become a single bit."""
    conditions = [set(re.findall(r"\w+", line)) for line in brain.format_genes()]
    return any(set(pair) <= names for pair in RADAR_SUBSTITUTES.items() for names in conditions)


def vary_brain(brain, is_mirrored, disabled_mask):
    genomes = GenomeBatch.from_brains([brain])
    vary_opponents(genomes, np.array([is_mirrored]), np.array([disabled_mask]))
    return genomes.get_brain(0)


@pytest.mark.parametrize("changes", [{}, {"choose": "first"}, {"team_size": 2}, {"brain": "trees", "max_rules": 44}])
def test_varied_opponents_act_as_reference(changes):
    brains = [brain for brain in make_genomes(make_league(**changes), 64).to_brains() if not has_both_sights(brain)]
    rng = np.random.default_rng(1)
    is_mirrored = rng.random(len(brains)) < 0.5
    sensor_masks = [SENSOR_SIGNALS[key] for key in ("shell_warner", "gunsight", "microphone")]
    disabled_masks = rng.integers(2, size=(len(brains), 3)) @ sensor_masks
    genomes = GenomeBatch.from_brains(brains)
    vary_opponents(genomes, is_mirrored, disabled_masks)
    samples = make_samples(200)
    for brain, varied, *variation in zip(brains, genomes.to_brains(), is_mirrored, disabled_masks, strict=True):
        expected = compute_reference_actions(brain, samples, *variation)
        assert varied.compute_actions(samples, 0, 30).tolist() == expected.tolist()
        assert (varied.input_mask & variation[1], varied.radar) == (0, brain.radar)
    assert sum(brain != varied for brain, varied in zip(brains, genomes.to_brains(), strict=True)) > 20


def test_rules_lose_disabled_conditions_and_aim_by_radar():
    brain = Brain.from_rules("shellOnCourse -> back", "!shellNear wallLeft -> veerRight", "leadLeft -> aimLeft")
    expected = Brain.from_rules("wallRight -> veerLeft", "tankRightTurret -> aimRight")
    assert vary_brain(brain, True, SENSOR_SIGNALS["shell_warner"] | GUNSIGHT_MASK) == expected


def test_tree_condition_on_disabled_signal_always_fails():
    tree = Brain.from_rules("-> forward", "shellOnCourse -> back").to_tree()
    assert vary_brain(tree, False, 0) == tree
    assert vary_brain(tree, False, SENSOR_SIGNALS["shell_warner"]).format_genes() == [
        line.replace("If shellOnCourse", "AlwaysFailure") for line in tree.format_genes()
    ]
