"""Mutation and crossover of trees."""

from contextlib import chdir
from tempfile import TemporaryDirectory

import numpy as np
import pytest

import arena
from arena.brains import GenomeBatch
from arena.brains.signals import MACRO_ACTIONS, MEMORY_MASK, TREAD_MASK, TURRET_MASK
from arena.brains.trees import nodes
from arena.evolution.operators.offspring import breed_children, combine_modules, generate_population
from arena.settings import Settings
from tests.brains.test_trees import load_tree_brain

TREES = arena.variant("trees", population=16)
with TemporaryDirectory() as scratch, chdir(scratch):  # `tree` writes a file
    DODGER = load_tree_brain(
        '<Layers><Do bits="forward aimLeft"/><Sequence><If bits="shellOnCourse"/><Do bits="back" msec="400"/>'
        '</Sequence><Sequence><If bits="tankAheadTurret"/><Do bits="fire"/></Sequence></Layers>'
    )
    SNIPER = load_tree_brain(
        '<Layers><Do bits="halt aimRight"/><Sequence><If bits="leadAhead"/><Do bits="fire"/></Sequence></Layers>'
    )


def breed_descendants(genomes, settings, generation_count):
    rng = np.random.default_rng(1)
    for seed in range(generation_count):
        genomes = breed_children(genomes, *rng.integers(genomes.size, size=(2, 48)), settings, seed)
    return genomes.to_brains()  # raises if any tree is malformed


@pytest.mark.parametrize("max_rules", [1, 2, 4, 13, 44])
@pytest.mark.parametrize("crossover", Settings.get_choices("crossover")[1:])
def test_descendants_are_valid_trees_of_macro_actions(max_rules, crossover):
    settings = TREES.with_changes(max_rules=max_rules, crossover=crossover)
    for brain in breed_descendants(generate_population(settings, 16, 1), settings, 40):
        assert len(brain.genes) <= max_rules
        assert not brain.input_mask & MEMORY_MASK
        for mask, value in brain.signal_genes[
            brain.genes[:, nodes.TYPE_DEPTH] % nodes.DEPTH_STRIDE == nodes.DO, nodes.MASK :
        ]:
            assert all(
                (part, value & part) in MACRO_ACTIONS.values() for part in (TREAD_MASK, TURRET_MASK) if mask & part
            )


@pytest.mark.parametrize("mutable", Settings.get_choices("mutable"))
@pytest.mark.parametrize("crossover", ["uniform", "subtree", "borrow"])
def test_hand_written_trees_produce_new_descendants(mutable, crossover):
    parents = [
        arena.load_brain("ranger"),
        load_tree_brain('<Do bits="fire"/>'),
        load_tree_brain('<SubTree ID="scan"/>'),
        DODGER,
    ]
    settings = TREES.with_changes(max_rules=80, mutable=mutable, crossover=crossover)
    assert set(breed_descendants(GenomeBatch.from_brains(parents), settings, 6)) - set(parents)


def test_module_crossover_joins_movement_and_turret_layers():
    child = combine_modules(DODGER, SNIPER)
    assert [line.strip() for line in child.format_genes()] == [
        *("Layers", "Do forward", "Sequence", "If shellOnCourse", "Do back 400 ms"),
        *("Do aimRight", "Sequence", "If leadAhead", "Do fire"),
    ]
