"""Intron removal and pruning, in Python and through `export`."""

from dataclasses import replace

import numpy as np
import pytest

import arena
import maps
from arena import Brain, Settings, load_brain, save_brain
from arena.brains import SCRIPTED_BASELINES, GenomeBatch
from arena.evolution.algorithms.league import prune_to_size
from arena.evolution.pruning import build_standalone_evaluation, prune_genome, prune_without_loss, remove_introns
from arena.evolution.racing import EvaluationConfig
from arena.matches.baselines import compute_win_rate, run_benchmark

ESSENTIAL_RULES = ["-> forward aimRight", "wallAhead -> veerRight", "leadLeft -> aimLeft", "leadAhead -> fire"]


@pytest.fixture
def evaluation():
    return EvaluationConfig(
        Settings(), maps.load(), 1, GenomeBatch.from_brains([load_brain(name) for name in SCRIPTED_BASELINES]), None
    )


def test_pruning_removes_introns_and_completes_macro_actions(evaluation):
    padded = Brain.from_rules(
        "coin -> back",
        "-> forward aimRight memoryB",
        "wallAhead !proximityAlarm -> !forwardRightTread",
        "tracksLeft -> halt",
        *ESSENTIAL_RULES[2:],
    )
    pruned = prune_genome(padded, 4, evaluation)
    assert pruned.format_genes() == ESSENTIAL_RULES


def test_pruning_removes_cheapest_rules_first(evaluation):
    redundant = Brain.from_rules(
        *ESSENTIAL_RULES[:2],
        "hitBack coin -> veerLeft",
        "bumpBack -> spinLeft",
        *ESSENTIAL_RULES[2:],
        "lowLife -> fire",
    )
    assert (
        {ESSENTIAL_RULES[0], ESSENTIAL_RULES[3]}
        <= set(prune_genome(redundant, 4, evaluation).format_genes())
        <= set(redundant.format_genes())
    )


def test_brain_of_1024_rules_is_pruned_to_essential_rules(evaluation):
    brain = Brain.from_rules(*ESSENTIAL_RULES)
    assert (
        prune_genome(replace(brain, genes=np.tile(brain.genes, (256, 1))), 8, evaluation).format_genes()
        == ESSENTIAL_RULES
    )


@pytest.mark.parametrize("max_gene_count", [1, 12])
def test_pruned_tree_is_valid_and_within_limit(evaluation, max_gene_count):
    tree = Brain.from_rules(*ESSENTIAL_RULES, "tracksLeft -> halt").to_tree()
    pruned = prune_genome(tree, max_gene_count, evaluation)
    assert len(pruned.genes) <= max_gene_count
    assert max_gene_count == 1 or arena.duel(pruned, "sentry", 40).wins >= arena.duel(tree, "sentry", 40).wins - 6


def test_export_prunes_and_reports_win_rates(thinktank):
    thinktank.get_json("evolve --out my.run --generations 0 --from hunter --set population=8")
    result = thinktank.get_json("export my.run --out pruned.toml --rules 10")
    assert (result["rules_before"] > 10, result["rules"]) == (True, len(load_brain("pruned.toml").genes))
    assert result["rules"] <= 10
    assert result["strength_after"] > result["strength_before"] - 0.1 > 0.3


def test_export_prunes_brain_file(thinktank):
    save_brain(Brain.from_rules("coin -> back", *ESSENTIAL_RULES), "mine.toml")
    result = thinktank.get_json("export mine.toml --out pruned.toml --rules 4")
    assert result["rules"] == len(load_brain("pruned.toml").genes) <= 4 < result["rules_before"]
    assert result["strength_after"] > result["strength_before"] - 0.1
    thinktank("export hunter --out copy.toml")
    assert load_brain("copy.toml") == load_brain("hunter")
    assert "need a run" in thinktank.get_error("export hunter --out rejected.toml --prune")


def test_gene_that_own_opponents_never_trigger_is_not_an_intron():
    brain = Brain.from_rules("-> aimRight", "hitFront -> fire")
    unarmed = EvaluationConfig(Settings(), maps.load(), 1, GenomeBatch.from_brains([Brain.from_rules()]), None)
    assert remove_introns(brain, unarmed) == brain


def test_automatic_pruning_stops_before_win_rate_drops(evaluation, monkeypatch):
    monkeypatch.setattr("arena.evolution.algorithms.league._CHAMPION_RULE_COUNT", 1)
    brain = Brain.from_rules(*ESSENTIAL_RULES, "-> memoryB")
    shortened = prune_to_size(brain, evaluation)
    assert len(shortened.genes) < len(brain.genes)
    assert compute_win_rate(run_benchmark(shortened)).fraction > compute_win_rate(run_benchmark(brain)).fraction - 0.06


def test_champion_within_limit_keeps_its_strength(thinktank):
    thinktank.get_json("evolve --variant trees --set population=48 --set race_games=1 --generations 12 --out my.run")
    thinktank("export my.run --out champion.xml")
    result = thinktank.get_json("export my.run --out pruned.xml --prune")
    assert any("fire" in line for line in load_brain("champion.xml").format_genes())
    assert compute_win_rate(run_benchmark(load_brain("champion.xml"))).fraction == pytest.approx(
        result["strength_before"], abs=0.01
    )
    assert result["strength_after"] == pytest.approx(result["strength_before"], abs=0.01)


def test_export_compares_with_unpruned_champion(thinktank):
    save_brain(Brain.from_rules(*ESSENTIAL_RULES, *["-> memoryB"] * 6), "padded.toml")
    thinktank.get_json("evolve --variant showman --set population=16 --generations 0 --from padded.toml --out my.run")
    result = thinktank.get_json("export my.run --out pruned.toml --rules 8")
    assert result["rules_before"] == 10
    assert result["rules"] <= 4


def test_standalone_evaluation_of_baseline_excludes_baselines():
    assert not set(build_standalone_evaluation(load_brain("hunter"), 1).opponents.to_brains()) & set(
        map(load_brain, SCRIPTED_BASELINES)
    )


def test_rule_that_loses_its_last_action_is_removed():
    brain = Brain.from_rules("-> memoryA", "-> forward aimRight fire", "memoryA hitFront -> back")
    pruned = prune_without_loss(brain, 14, build_standalone_evaluation(brain))
    assert pruned.format_genes() == ["-> forward aimRight fire", "hitFront -> back"]
