"""Macro-action mutation of rules, gene transfer and module crossover."""

import re

import numpy as np
import pytest

from arena import Brain, random_brain, variant
from arena.brains import GenomeBatch
from arena.brains.signals import FIRE, MACRO_ACTIONS, MEMORY_MASK, SIGNAL_NAMES, TREAD_MASK, TURRET_MASK
from arena.evolution.operators.offspring import NO_PARENT, breed_children, cross_modules
from tests.scenes import replace_radar

SETTINGS = variant("showman")


def make_children(parent_a, parent_b=None, count=400, **changes):
    parents = GenomeBatch.from_brains([parent_a, parent_b or parent_a])
    parents_b = np.full(count, 1 if parent_b else NO_PARENT)
    return breed_children(parents, np.zeros(count), parents_b, SETTINGS.with_changes(**changes), 1).to_brains()


def mirror_signals(signals):
    names = [name for index, name in enumerate(SIGNAL_NAMES) if signals >> index & 1]
    return sum(
        1 << SIGNAL_NAMES.index(re.sub("Left|Right", lambda side: "Left" if side[0] == "Right" else "Right", name))
        for name in names
    )


@pytest.mark.parametrize("max_rules", [1, 3, 24])
def test_mutation_writes_only_macro_actions_within_max_rules(max_rules):
    macro_actions = {(0, 0), *MACRO_ACTIONS.values()}
    for child in make_children(
        random_brain(1, SETTINGS.with_changes(max_rules=max_rules)), max_rules=max_rules, mutations=8
    ):
        assert len(child.genes) <= max_rules
        for _, _, mask, values in child.signal_genes.tolist():
            assert {(mask & part, values & part) for part in (TREAD_MASK, TURRET_MASK)} <= macro_actions


def test_mutation_adds_no_condition_on_disabled_sensor():
    def format_mutants(**changes):
        return " ".join(
            line for child in make_children(Brain.from_rules("-> forward"), **changes) for line in child.format_genes()
        )

    assert ("shellOnCourse" in format_mutants(), "shell" in format_mutants(shell_warner=False)) == (True, False)


def test_mutation_often_adds_mirrored_rule_pair():
    pairs = [
        child.signal_genes.tolist() for child in make_children(Brain.from_rules(), mutations=1) if len(child.genes) == 2
    ]
    assert len(pairs) > 40
    assert all(list(map(mirror_signals, first)) == second for first, second in pairs)


def test_gene_transfer_adds_missing_rule_and_its_mirror():
    pair = ["wallLeft -> veerRight", "wallRight -> veerLeft"]
    offspring = make_children(Brain.from_rules("-> forward"), Brain.from_rules("-> forward", *pair), mutation_rate=0)
    transferred = {tuple(line for line in child.format_genes() if line != "-> forward") for child in offspring}
    assert transferred - {()} == {tuple(pair), (pair[1],)}


def extract_module(brain, actions):
    rules = brain.signal_genes.tolist()
    for condition_mask, _, action_mask, _ in list(rules):
        actions |= condition_mask & MEMORY_MASK if action_mask & actions & ~MEMORY_MASK else 0
    return [
        [condition_mask, condition_value, action_mask & actions, action_value & actions]
        for condition_mask, condition_value, action_mask, action_value in rules
        if action_mask & actions
    ]


def test_module_crossover_joins_movement_and_turret_rules():
    brains = make_children(
        random_brain(2, SETTINGS), count=60, mutations=8, gunsight=False, microphone=False, shell_warner=False
    )
    offspring = cross_modules(GenomeBatch.from_brains(brains), np.arange(30), np.arange(30, 60), 8).to_brains()
    for child, movement_parent, turret_parent in zip(offspring, brains[:30], brains[30:], strict=True):
        assert (
            child.signal_genes.tolist()
            == (extract_module(movement_parent, TREAD_MASK) + extract_module(turret_parent, TURRET_MASK | FIRE))[:8]
        )


def test_module_keeps_its_sensors_memory_and_radar():
    dodger = replace_radar(Brain.from_rules("-> aimLeft", "shellOnCourse -> memoryA fire", "memoryA -> back"), 90, 200)
    shooter = replace_radar(Brain.from_rules("-> forward memoryB", "leadAhead -> halt fire"), 10, 600)
    child = cross_modules(GenomeBatch.from_brains([dodger, shooter]), np.array([0]), np.array([1]), 8).get_brain(0)
    assert child.format_genes() == ["shellOnCourse -> memoryA", "memoryA -> back", "leadAhead -> fire"]
    assert (child.radar.chassis.field, child.radar.turret.field) == (90, 10)
