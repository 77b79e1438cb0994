"""A brain can use any 32 signals, and its behavior does not depend on which status bits hold them."""

from dataclasses import replace
from pathlib import Path
from random import Random

import numpy as np
import pytest

import arena
from arena import Brain, Settings, load_brain, save_brain
from arena.brains import GenomeBatch
from arena.brains.brain import MatchingOptions
from arena.brains.signals import (
    ALL_SENSES,
    CALL,
    EXTENDED_SIGNALS,
    MEMORY_MASK,
    NOTATION,
    SIGNAL_NAMES,
    STATUS_ACTIONS,
    TEAM_SENSOR_MASK,
)
from arena.evolution.operators.offspring import breed_children
from arena.settings.variants import INSTANT_MOTORS
from arena.storage.replay_file import load_replay, save_replay
from maps import InputError

SOLO_SIGNAL_NAMES = SIGNAL_NAMES[:39]  # the signals that work without a team
SOLO_EXTENDED_SIGNALS = EXTENDED_SIGNALS & ~TEAM_SENSOR_MASK & ~CALL
GUNSIGHT_BRAIN = Brain.from_rules(
    "-> forward aimRight",
    "wallAhead -> veerRight",
    "!heardRight gunReady -> veerLeft",
    "leadLeft -> aimLeft",
    "leadAhead -> fire",
    "shellOnCourse -> back",
)


def make_rules_using(names, seed=0):
    """Return random rules that read every signal in `names` and set every action among them."""
    rng, actions = Random(seed), [name for name in names if name in SIGNAL_NAMES[:9]]

    def sample_bits(choices, count):
        return " ".join(rng.choice(["", "!"]) + name for name in rng.sample(choices, count))

    rules = [f"{name} {sample_bits(sorted(set(names) - {name}), 1)} -> {sample_bits(actions, 3)}" for name in names]
    return [f"-> {' '.join(name for name in actions if 'reverse' not in name)}", *rules]


def make_full_brain(unused, actions="momentary"):
    """Return a brain that uses exactly 32 signals, with seven extended signals remapped onto the `unused` bits."""
    brain = Brain.from_rules(*make_rules_using([name for name in SOLO_SIGNAL_NAMES if name not in unused]))
    return replace(brain, matching=MatchingOptions(actions=actions))


UNUSED_SENSES = SIGNAL_NAMES[19:26]
UNUSED_ACTIONS = ("reverseLeftTread", "turnTurretLeft", "memoryB", *SIGNAL_NAMES[19:23])


def assert_actions_follow_rules(brain, rules):
    """Evaluate the unpacked `rules` on the signals of a recorded battle, and compare with the actions of `brain`."""
    brains = [brain, "hunter", "spinner", "rusher", "patrol"]
    frames = arena.battle(brains, "pillars", seed=2, record=True, settings=arena.Settings(**INSTANT_MOTORS)).frames
    trajectory, retained = frames.signals[:-1, 0][frames.alive[:-1, 0]].tolist(), 0
    for signals in trajectory:
        observation, actions = (signals & ALL_SENSES) | retained, retained
        for condition_mask, condition_value, action_mask, action_value in rules:
            if observation & condition_mask == condition_value:
                actions = (actions & ~action_mask) | action_value
        assert signals & STATUS_ACTIONS == actions
        retained = actions & (STATUS_ACTIONS if brain.matching.actions == "latched" else MEMORY_MASK)
    assert np.bitwise_or.reduce(trajectory) & EXTENDED_SIGNALS == SOLO_EXTENDED_SIGNALS


@pytest.mark.parametrize("unused", [UNUSED_SENSES, UNUSED_ACTIONS], ids=["senses", "actions"])
@pytest.mark.parametrize("kind", ["momentary", "latched", "tree"])
def test_brain_with_32_signals_follows_its_rules(unused, kind):
    brain = make_full_brain(unused).to_tree() if kind == "tree" else make_full_brain(unused, kind)
    assert (brain.bit_remap.source_mask, brain.bit_remap.target_mask) == (
        SOLO_EXTENDED_SIGNALS,
        NOTATION.parse_bits(" ".join(unused))[0],
    )
    assert_actions_follow_rules(
        brain, NOTATION.parse_all(make_rules_using([name for name in SOLO_SIGNAL_NAMES if name not in unused])).tolist()
    )


def test_brain_with_33_signals_is_rejected_with_count_and_path():
    Path("greedy.toml").write_text(f"rules = {make_rules_using(SIGNAL_NAMES[:33])}")
    Path("greedy.xml").write_text(
        f'<root BTCPP_format="4"><BehaviorTree ID="Main">'
        f'<If bits="{" ".join(SIGNAL_NAMES[:33])}"/></BehaviorTree></root>'
    )
    for name in "greedy.toml", "greedy.xml":
        with pytest.raises(InputError, match=f"^{name}: .* at most 32 .* got 33; leave out 1$"):
            load_brain(name)


def test_remap_is_empty_without_extended_signals():
    hunter = load_brain("hunter")
    assert hunter.bit_remap == (0, 0)
    assert np.array_equal(hunter.signal_genes, hunter.genes)


@pytest.mark.parametrize("as_tree", [False, True])
@pytest.mark.parametrize("rules", [GUNSIGHT_BRAIN, make_full_brain(UNUSED_ACTIONS)], ids=["small", "full"])
def test_remap_round_trips_through_files_and_replays(rules, as_tree):
    brain = rules.to_tree() if as_tree else rules
    save_brain(brain, f"wired{brain.suffix}")
    replay = arena.battle([brain, "hunter"], seed=1, record=True).to_replay()
    save_replay(replay, Path("round.replay"))
    loaded = load_replay(Path("round.replay"))
    for copy in load_brain(f"wired{brain.suffix}"), loaded.genomes.get_brain(0):
        assert (copy, copy.format_genes()) == (brain, brain.format_genes())
    assert np.array_equal(loaded.frames.signals, replay.frames.signals)
    assert np.array_equal(loaded.get_sensed_statuses(100, 0), replay.get_sensed_statuses(100, 0))


def test_remap_affects_equality_and_checksum():
    brain, other = Brain.from_rules("heardLeft -> fire"), Brain.from_rules("shellNear -> fire")
    assert np.array_equal(brain.genes, other.genes)
    assert brain != other
    assert GenomeBatch.from_brains([brain]).compute_checksum() != GenomeBatch.from_brains([other]).compute_checksum()


def get_gene_texts(brain):
    return {line.strip() for line in brain.format_genes()}


@pytest.mark.parametrize("kind", ["rules", "trees"])
@pytest.mark.parametrize("crossover", ["single-point", "two-point", "uniform", "subtree"])
def test_crossover_of_different_remaps_preserves_gene_meaning(kind, crossover):
    parent_b = Brain.from_rules("shellNear -> halt", "wallLeft !leadRight -> spinLeft", "heardLeft -> holdAim")
    parents = [brain.to_tree() if kind == "trees" else brain for brain in (GUNSIGHT_BRAIN, parent_b)]
    settings = Settings(brain=kind, selection="tournament", crossover=crossover, mutation_rate=0)
    children = breed_children(GenomeBatch.from_brains(parents), np.zeros(60), np.ones(60), settings, seed=1).to_brains()
    texts_a, texts_b = map(get_gene_texts, parents)
    assert all(get_gene_texts(child) <= texts_a | texts_b for child in children)
    assert all(child == child.with_signal_genes(child.signal_genes) for child in children)
    assert any(get_gene_texts(child) - texts_a and get_gene_texts(child) - texts_b for child in children)


@pytest.mark.parametrize("kind", ["rules", "trees"])
def test_mutation_that_changes_remap_preserves_other_genes(kind):
    parent = GUNSIGHT_BRAIN.to_tree() if kind == "trees" else GUNSIGHT_BRAIN
    children = [arena.mutate(parent, seed, Settings(brain=kind, mutations=1)) for seed in range(200)]
    remapped = [
        child for child in children if child.bit_remap != parent.bit_remap and len(child.genes) >= len(parent.genes)
    ]
    assert len(remapped) > 10
    assert all(len(get_gene_texts(parent) - get_gene_texts(child)) <= 1 for child in remapped)


def test_mutants_of_full_brain_stay_within_32_signals():
    for seed in range(60):
        child = arena.mutate(make_full_brain(UNUSED_SENSES), seed)
        assert Brain.from_rules(*child.format_genes()).format_genes() == child.format_genes()
