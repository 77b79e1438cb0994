"""The genetic algorithm: determinism, selection, fillers and recording."""

import tracemalloc
from collections import Counter

import numba
import numpy as np
import pytest

import maps
from arena import Brain, Evolution, Settings, load_brain
from arena.brains import GenomeBatch
from arena.brains.brain import MAX_CONE_AREA
from arena.evolution.algorithms import get_algorithm
from arena.evolution.algorithms.genetic import GeneticAlgorithm, GeneticEpoch
from arena.evolution.epochs import run_epoch
from arena.evolution.racing import EvaluationConfig, rank_by_fitness
from arena.evolution.recording import count_recordable_matches, record_generation_match
from arena.evolution.selection import rank_by_score
from arena.matches.baselines import compute_win_rate, run_benchmark
from arena.matches.metrics import compute_metrics
from arena.matches.stats import compute_ranks
from arena.settings import VARIANTS, resolve_settings
from tests.scenes import BIT_FLIPS, SMALL


def make_small_settings(preset):
    settings = resolve_settings(preset)
    changes = {"race_games": 1, "training_life": 0.1, "penalty_start": 5} if settings.has_niches else {}
    return settings.with_changes(population=min(settings.population, 28), **changes)


@pytest.mark.parametrize("preset", VARIANTS)
def test_result_is_independent_of_thread_count_and_step_size(preset):
    uninterrupted = Evolution(make_small_settings(preset), seed=5, threads=1).run(21)
    stepped = Evolution(make_small_settings(preset), seed=5, threads=3)
    for stop in range(1, 22):
        stepped.run(stop)
    assert stepped.generation.checksum == uninterrupted.checksum
    assert Evolution(make_small_settings(preset), seed=6).run(21).checksum != uninterrupted.checksum


def test_default_selection_replaces_first_loser_with_second_offspring_of_winner():
    evolution = Evolution(resolve_settings("original"), seed=2)
    for number in range(30):
        before = evolution.generation
        replay = record_generation_match(before)
        after = evolution.run(number + 1)
        offspring = Counter(before.population.get_brain(parent) for parent in after.population.headers["parent_index"])
        expected = Counter(
            replay.genomes.get_brain(player_index) for player_index in [replay.ranking[0], *replay.ranking[:-1]]
        )
        assert offspring == expected
        assert sorted(compute_ranks(replay.stats)) == compute_ranks(replay.stats)[replay.ranking].tolist()


def test_offspring_have_mutated_rules_and_radar_within_area_limit():
    generation = Evolution(SMALL.with_changes(population=256, **BIT_FLIPS), seed=1).run(12)
    parents = generation.population.headers["parent_index"]
    pairs = [
        (generation.population.get_brain(index), generation.parents.get_brain(parents[index])) for index in range(256)
    ]
    assert sum(child != parent for child, parent in pairs) >= 252  # mutations occasionally cancel out
    assert 60 < sum(child.radar != parent.radar for child, parent in pairs) < 130
    assert all(max(child.radar.chassis.area, child.radar.turret.area) <= MAX_CONE_AREA for child, _ in pairs)


@pytest.mark.parametrize("replacement", ["rounds", "steady"])
def test_recorded_matches_have_the_metrics_that_evolution_logs(replacement):
    generation = Evolution(SMALL.with_changes(replacement=replacement), seed=3).run(5)
    recorded_metrics = compute_metrics(
        np.concatenate([record_generation_match(generation, match_index).stats for match_index in range(2)])
    )
    assert recorded_metrics.items() <= run_epoch(generation, 1, thread_count=2).statistics[0].metrics.items()


def test_champion_beats_held_out_baselines_after_evolution():
    evolution = Evolution(seed=11)

    def measure_win_rate():
        return compute_win_rate(run_benchmark(evolution.champion())).fraction

    before = measure_win_rate()
    evolution.run(200)
    assert measure_win_rate() > max(0.5, before + 0.1)


@pytest.mark.parametrize("count", [1, 2, 9, 300])
def test_rank_by_score_sorts_and_breaks_ties_randomly(count):
    rank_kernel = numba.njit(lambda rng, scores, order: rank_by_score(rng, scores, order))
    scores = np.random.default_rng(count).integers(0, 4, count).astype(float)
    first_indices = set()
    for seed in range(40):
        order = np.empty(count, np.int64)
        rank_kernel(np.array([seed]), scores, order)
        assert sorted(order) == list(range(count))
        assert scores[order].tolist() == sorted(scores, reverse=True)
        first_indices.add(order[0])
    assert len(first_indices) >= min(10, (scores == scores.max()).sum())


@pytest.mark.parametrize("replacement", ["rounds", "steady"])
@pytest.mark.parametrize(("tanks", "population"), [(3, 16), (2, 7), (5, 13)])
def test_fillers_complete_every_arena(tanks, population, replacement):
    settings = Settings(tanks=tanks, population=population, replacement=replacement, time_limit=30)
    generation = Evolution(settings, seed=1).run(2)
    replays = [
        record_generation_match(generation, match_index) for match_index in range(count_recordable_matches(generation))
    ]
    assert {replay.frames.life[0].tolist() == [60 if tanks == 2 else 30] * tanks for replay in replays} == {True}
    assert sum((~replay.non_breeding[:tanks]).sum() for replay in replays) == population
    assert {
        replay.names[player_index] for replay in replays for player_index in np.flatnonzero(replay.non_breeding)
    } == {"Stand-in"}
    for replay in replays:
        entity_ids = replay.frames.poses["entity_id"]
        assert (replay.non_breeding[entity_ids] == replay.non_breeding[:tanks]).all()


@pytest.mark.parametrize(
    "changes", [{}, {"replacement": "steady"}, {"replacement": "steady", "life": 300}], ids=["rounds", "steady", "long"]
)
@pytest.mark.parametrize(("tanks", "population"), [(3, 16), (2, 7), (8, 9)])
def test_fillers_do_not_breed(tanks, population, changes):
    settings = Settings(tanks=tanks, population=population, **changes)
    for seed in range(12):
        epoch = GeneticEpoch(Evolution(settings, seed=seed).generation, 1)
        participants = epoch.workspace.matches.participants.copy()
        epoch.run(thread_count=1)
        parents = epoch.get_result([]).population.headers["parent_index"]
        for players in participants:
            members = players[players < 2 * population] % population
            assert set(parents[members]) <= set(members)
            assert len(set(parents[members])) < len(members) or len(members) == 1


def test_recording_allocates_only_for_spawned_tanks():
    settings = resolve_settings("hit-rating").with_changes(tanks=64, population=64, max_rules=1024, life=5)
    generation = Evolution(settings).generation
    tracemalloc.start()
    replay = record_generation_match(generation)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert replay.genomes.size == replay.frames.poses["entity_id"].max() + 1 > 4 * 64
    assert replay.genomes.headers["gene_count"].min() > 0
    assert peak < 60e6


def test_ranking_with_conserved_energy_prefers_hunter_to_longer_lived_idle_tank():
    settings = resolve_settings("ecology")
    brains = GenomeBatch.from_brains([Brain.from_rules(), load_brain("hunter")])
    opponents = GenomeBatch.from_brains([Brain.from_rules("-> forward fire", "wallAhead -> spinLeft")])
    assert rank_by_fitness(brains, EvaluationConfig(settings, maps.load("maze"), 1, opponents, 1)).tolist() == [1, 0]


@pytest.mark.parametrize("selection", Settings.get_choices("selection"))
def test_every_selection_has_an_algorithm_that_steady_replacement_overrides(selection):
    assert isinstance(get_algorithm(Settings(selection=selection)), GeneticAlgorithm) == (selection != "league")
    assert isinstance(get_algorithm(Settings(selection=selection, replacement="steady")), GeneticAlgorithm)
