"""Each setting for selection, crossover, mutation and islands has its documented effect."""

import numpy as np
import pytest

import arena
from arena import Brain, Evolution
from arena.evolution import epochs, recording
from arena.evolution.algorithms.genetic import GeneticEpoch
from arena.evolution.generation import split_islands
from tests.scenes import BIT_FLIPS, SMALL, run_small_evolution


def breed_one_generation(founders=(), **changes):
    """Return the fitness of generation 0, and generation 1."""
    first = Evolution(SMALL.with_changes(**changes), seed=1, founders=founders).generation
    epoch = GeneticEpoch(first, 1)
    epoch.evaluate_population(thread_count=2)
    return epoch.workspace.selection.fitness, epochs.run_epoch(first, 1, thread_count=2).generation


@pytest.mark.parametrize("selection", ["tournament", "rank", "proportionate"])
@pytest.mark.parametrize("breeders", [1, 0.5])
def test_selection_samples_parents_with_expected_weights(selection, breeders):
    fitness, offspring = breed_one_generation(population=800, selection=selection, breeders=breeders)
    ranked = np.sort(fitness)[::-1]
    count = int(800 * breeders)
    weights = {
        "tournament": -np.diff((1 - np.arange(count + 1) / count) ** 4),
        "rank": np.arange(count, 0, -1),
        "proportionate": ranked[:count] - ranked[-1],
    }[selection]
    parent_ranks, ranks = (
        np.searchsorted(-ranked, -values) for values in (fitness[offspring.population.headers["parent_index"]], ranked)
    )
    assert parent_ranks.max() < count
    assert parent_ranks.mean() == pytest.approx(np.average(ranks[:count], weights=weights), rel=0.1)


def count_parent_switches(crossover, rate=1):
    """Return the distinct numbers of crossover points in the children."""
    parents = [Brain.from_rules(*[f"-> {bit}"] * 10) for bit in ("memoryA", "memoryB")]
    options = {"selection": "rank", "crossover": crossover, "crossover_rate": rate, "mutation_rate": 0}
    _, offspring = breed_one_generation(parents, population=160, **options)
    return set(np.count_nonzero(np.diff(offspring.population.genes[:, :10, 2]), axis=1).tolist())


def test_crossover_has_expected_number_of_cut_points():
    assert count_parent_switches("none") == count_parent_switches("uniform", rate=0) == {0}
    assert count_parent_switches("single-point") == {0, 1}
    assert count_parent_switches("two-point") == count_parent_switches("subtree") == {0, 1, 2}
    assert max(count_parent_switches("uniform")) > 4


def test_rounds_multiplies_match_count():
    assert [recording.count_recordable_matches(run_small_evolution(1, rounds=rounds)) for rounds in (1, 3)] == [2, 6]


def test_rotation_changes_map_each_generation():
    generations = [run_small_evolution(number, rotation=True) for number in (0, 9, 10)]
    assert [recording.record_generation_match(generation).game_map.name[:4] for generation in generations] == [
        "outp",
        "room",
        "scat",
    ]
    assert generations[1].checksum != run_small_evolution(9).checksum


def test_islands_are_isolated_until_migration():
    def count_migrants(number):
        second = split_islands(run_small_evolution(number, population=64, islands=2, migration=3))[1]
        return int((second.population.headers["lineage_id"] < 32).sum())

    assert (count_migrants(2), count_migrants(3)) == (0, 2)


def test_parsimony_reduces_gene_count():
    unpenalized, penalized = (
        run_small_evolution(300, parsimony=parsimony, **BIT_FLIPS).population.headers["gene_count"].mean()
        for parsimony in (0, 10)
    )
    assert 8 < penalized < 18 < unpenalized


def test_mutable_timings_changes_only_durations():
    settings = SMALL.with_changes(brain="trees", mutable="timings", max_rules=64)
    ranger = arena.load_brain("ranger")
    tuned = Evolution(settings, founders=[ranger]).run(3).population.get_brain(0)
    assert (tuned.genes != ranger.genes).any(axis=0).tolist() == [False, True, False, False]
    assert (run_small_evolution(1, brain="trees").population.headers["kind"].all(), tuned.radar) == (True, ranger.radar)
