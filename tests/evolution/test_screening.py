"""Behavioral fingerprints and the removal of inactive genes, against a slow reference."""

from dataclasses import replace

import pytest

from arena import Brain
from arena.brains import Cone, GenomeBatch, signals
from arena.brains.brain import TREE_BRAIN, MatchingOptions
from arena.brains.trees import nodes
from arena.evolution.operators.screening import compute_fingerprints
from tests.brains.test_trees import load_tree_brain
from tests.evolution.leagues import make_genomes, make_league, make_samples

OPPOSED_PAIRS = [
    signals.NOTATION.parse_bits(names)[0]
    for names in (
        "forwardLeftTread reverseLeftTread",
        "forwardRightTread reverseRightTread",
        "turnTurretLeft turnTurretRight",
    )
]
CASES = {
    "rules": {},
    "first": {"choose": "first", "actions": "latched"},
    "specific": {"choose": "specific", "unmatched": "random"},
    "bits": {"vocabulary": "bits"},
    "team_rules": {"team_size": 2},
    "trees": {"brain": "trees", "max_rules": 44},
    "team_trees": {"brain": "trees", "max_rules": 44, "team_size": 2},
}


def apply_rules(rules, matching, sample):
    """Return `sample` after `rules` have fired, or None if the tank acts at random."""
    matched = [rule for rule in rules if sample & rule[0] == rule[1]]
    if not matched and matching.unmatched == "random":
        return None
    if matching.choose == "specific":
        matched.sort(key=lambda rule: -rule[0].bit_count())
    for _, _, mask, value in matched if matching.choose == "all" else matched[:1]:
        sample = sample & ~mask | value & mask
    return sample


def list_effective_actions(brain, samples):
    if brain.kind == TREE_BRAIN:
        outputs = brain.compute_actions(samples, 0, 30).tolist()
    else:
        rules = brain.signal_genes.tolist()
        outputs = [apply_rules(rules, brain.matching, sample) for sample in samples.tolist()]
    relevant_mask = signals.ALL_ACTIONS & ~(signals.MEMORY_MASK & ~brain.input_mask)
    actions = []
    for output, sample in zip(outputs, samples.tolist(), strict=True):
        if output is not None:
            output &= relevant_mask if sample & signals.GUN_READY else relevant_mask & ~signals.FIRE
            output -= sum(pair for pair in OPPOSED_PAIRS if output & pair == pair)
        actions.append(output)
    return tuple(actions)


def describe_behavior(brain, samples):
    chassis_cone = brain.radar.chassis if brain.input_mask & signals.CHASSIS_RADAR else None
    return brain.radar.turret, chassis_cone, list_effective_actions(brain, samples)


def remove_inactive_genes(brain, samples):
    expected = list_effective_actions(brain, samples)
    for index in reversed(range(len(brain.genes))):
        is_removable = nodes.get_depth(brain.genes, index) == 1 if brain.kind == TREE_BRAIN else len(brain.genes) > 1
        if is_removable and list_effective_actions(brain.remove_gene(index), samples) == expected:
            brain = brain.remove_gene(index)
    return brain


def list_first_occurrences(values):
    return [values.index(value) for value in values]


def screen_brain(brain):
    genomes = GenomeBatch.from_brains([brain])
    compute_fingerprints(genomes, make_samples(64), removes_inactive=True)
    return genomes.get_brain(0)


@pytest.mark.parametrize("case", CASES)
def test_fingerprints_and_removals_match_reference(case):
    genomes = make_genomes(make_league(**CASES[case]))
    samples = make_samples(
        24, signals.ALL_SENSES | (signals.STATUS_ACTIONS if case == "first" else signals.MEMORY_MASK)
    )
    originals = genomes.to_brains()
    fingerprints = compute_fingerprints(genomes, samples).tolist()
    assert genomes.to_brains() == originals
    fingerprints += compute_fingerprints(genomes, samples, removes_inactive=True).tolist()
    expected = [remove_inactive_genes(brain, samples) for brain in originals]
    assert genomes.to_brains() == expected != originals
    behaviors = [describe_behavior(brain, samples) for brain in originals + expected]
    assert list_first_occurrences(fingerprints) == list_first_occurrences(behaviors)
    assert 10 < len(set(behaviors)) < len(behaviors)


def test_fingerprint_depends_on_chassis_cone_only_if_it_is_read():
    def count_fingerprints(rule, cone_name):
        brain = Brain.from_rules(rule)
        changed = replace(brain, radar=brain.radar.model_copy(update={cone_name: Cone(field=30, range=100)}))
        return len(set(compute_fingerprints(GenomeBatch.from_brains([brain, changed]), make_samples(8))))

    assert count_fingerprints("-> fire", "chassis") == 1
    assert count_fingerprints("-> fire", "turret") == count_fingerprints("tankAheadChassis -> fire", "chassis") == 2


def test_overridden_and_ineffective_rules_are_removed_and_free_their_status_bits():
    brain = Brain.from_rules("shellNear -> back", "-> forward", "!gunReady -> fire", "wallAhead -> memoryB")
    assert screen_brain(brain) == Brain.from_rules("-> forward")
    assert screen_brain(Brain.from_rules("-> halt", "-> holdAim")) == Brain.from_rules("-> halt")


def test_rule_that_only_prevents_random_actions_is_kept():
    brain = replace(Brain.from_rules("wallAhead -> back", "-> halt"), matching=MatchingOptions(choose="first"))
    assert screen_brain(brain).format_genes() == ["wallAhead -> back"]
    brain = replace(brain, matching=MatchingOptions(choose="first", unmatched="random"))
    assert screen_brain(brain) == brain


def test_tree_whose_root_is_not_layers_is_unchanged():
    tree = load_tree_brain('<Fallback><Do bits="fire"/><Do bits="back"/></Fallback>')
    assert screen_brain(tree).format_genes() == tree.format_genes()
