"""A league's reproduction: screened offspring, and the effect of each setting."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from arena import Brain, Evolution
from arena.brains.trees import nodes
from arena.evolution.algorithms import league_breeding
from arena.evolution.algorithms.league_breeding import breed_offspring
from arena.evolution.operators.screening import compute_fingerprints
from arena.matches.schedule import SeedStream
from arena.settings.model import list_settings
from tests.evolution.leagues import make_pair_league, make_samples

CHANGED_VALUES = {
    "race_games": 3,
    "race_growth": 2,
    "training_life": 1,
    "penalty_start": 0,
    "archive_rate": 0,
    "handicap_rate": 1,
    "screening": False,
}
CHILD_NICHES = np.arange(40) % 2


@cache
def compute_checksum(**changes):
    return Evolution(make_pair_league(**changes), seed=1, threads=1).run(5).checksum


@pytest.mark.parametrize("key", [setting.key for setting in list_settings() if setting.group == "League"])
def test_each_league_setting_changes_the_run(key):
    assert compute_checksum(**{key: CHANGED_VALUES[key]}) != compute_checksum()


@pytest.mark.parametrize("changes", [{}, {"brain": "trees", "max_rules": 44}, {"team_size": 3, "tanks": 9}])
@pytest.mark.parametrize("screening", [True, False])
def test_offspring_differ_in_behavior_from_parents_and_siblings_only_with_screening(monkeypatch, changes, screening):
    samples = make_samples(200)
    monkeypatch.setattr(league_breeding, "_record_signals", lambda *_: (samples, 0))
    monkeypatch.setattr(league_breeding, "_MAX_SCREENING_ROUNDS", 50)  # the last round accepts duplicates
    generation = Evolution(make_pair_league(screening=screening, **changes), seed=1).generation
    children, _ = breed_offspring(generation, np.arange(4), CHILD_NICHES, SeedStream(1))
    assert children.headers["lineage_id"].tolist() == CHILD_NICHES.tolist()
    assert (children.headers["parent_index"] % 2).tolist() == CHILD_NICHES.tolist()
    parents = generation.population.take_rows(slice(4))
    fingerprints = np.append(compute_fingerprints(parents, samples), compute_fingerprints(children, samples))
    assert [len(set(fingerprints[niche::2])) == 22 for niche in range(2)] == [screening] * 2


@pytest.mark.parametrize(("number", "is_shared"), [(9, False), (10, True)])
def test_niches_exchange_genes_only_after_ten_generations(number, is_shared):
    founders = [Brain.from_rules("-> forward", "-> aimLeft"), Brain.from_rules("-> back", "-> aimRight")]
    generation = Evolution(make_pair_league(crossover_rate=1, screening=False), founders=founders).generation
    children, _ = breed_offspring(replace(generation, number=number), np.arange(2), CHILD_NICHES, SeedStream(1))
    rules = {rule for brain in children.to_brains()[::2] for rule in brain.format_genes()}
    assert rules == {rule for brain in founders[: 1 + is_shared] for rule in brain.format_genes()}


def test_screening_removes_no_gene_that_may_not_mutate():
    founder = Brain.from_rules("-> back", "-> forward fire")
    frozen = Evolution(make_pair_league(mutation_rate=0, crossover="none"), founders=[founder]).run(1)
    assert set(frozen.population.to_brains()) == {founder}
    settings = make_pair_league(brain="trees", mutable="timings", crossover="none")
    tuned = Evolution(settings, founders=[founder]).run(1).population
    assert (tuned.genes[..., nodes.TYPE_DEPTH] == founder.to_tree().genes[:, nodes.TYPE_DEPTH]).all()


@pytest.mark.parametrize("population", [8, 15, 16])
def test_every_niche_evolves_however_small(population):
    evolution = Evolution(make_pair_league(population=population, styles={}, life=4), seed=1)
    founders = set(evolution.population)
    last = evolution.run(2).population
    assert {
        niche
        for niche, brain in zip(last.headers["lineage_id"], last.to_brains(), strict=True)
        if brain not in founders
    } == set(range(8))
