"""The Python API: settings, runs, brains, evaluation and custom fitness."""

import numpy as np
import pytest

import arena
from arena import Evolution
from arena.brains import SCRIPTED_BASELINES
from arena.evolution.recording import count_recordable_matches, record_generation_match
from arena.matches.metrics import BEHAVIOR_METRICS, compute_metrics
from arena.settings import resolve_settings
from classifier import RuleSet
from maps import InputError
from tests.scenes import BIT_FLIPS, IDLE, SMALL


def test_dir_lists_public_names_that_all_resolve():
    assert {"variant", "load_run", "random_brain", "mutate", "evaluate", "Evolution"} <= set(dir(arena))
    assert all(getattr(arena, name) for name in dir(arena))


def test_variant_applies_changes_and_suggests_spelling():
    assert arena.variant("Hit_Ratio", population=128) == resolve_settings("hit-ratio").with_changes(population=128)
    for name, changes, suggestion in ("enrgy", {}, "'energy'"), ("energy", {"lyfe": 1}, "'life'"):
        with pytest.raises(InputError, match=f"did you mean {suggestion}"):
            arena.variant(name, **changes)


@pytest.mark.parametrize("variant", ["survival", "trees", "original"])
def test_random_brain_and_mutate_are_determined_by_seed(variant):
    settings = arena.variant(variant)
    brain = arena.random_brain(1, settings)
    assert brain == Evolution(settings, seed=1).population[0] != arena.random_brain(2, settings)
    mutants = [arena.mutate(brain, seed, settings) for seed in range(30)]
    assert (brain not in mutants, mutants[3]) == (True, arena.mutate(brain, 3, settings))
    assert len(set(mutants)) > 25
    assert {(type(mutant), mutant.matching) for mutant in mutants} == {(type(brain), brain.matching)}


def test_evaluate_equals_sum_of_duels():
    brains = ["sniper", IDLE, "ranger"]
    opponents = ["hunter", "spinner"]
    for brain, row in zip(brains, arena.evaluate(brains, opponents, games=7, map="rooms", seed=4), strict=True):
        duels = [arena.duel(brain, other, 7, "rooms", 4) for other in opponents]
        expected = {name: sum(getattr(duel, name) for duel in duels) for name in ("wins", "draws", "losses")}
        expected |= compute_metrics(np.concatenate([duel.stats[:, 0] for duel in duels]))
        assert {name: row[name] for name in expected} == {name: value or 0 for name, value in expected.items()}
    assert len(arena.evaluate([])) == 0


@pytest.mark.parametrize("changes", [{}, {"rounds": 2, "tanks": 3}, {"islands": 2, "migration": 2}, {"rotation": True}])
def test_ask_and_tell_matches_run(changes):
    fused, stepped = (Evolution(SMALL.with_changes(**changes), seed=2) for _ in range(2))
    for _ in range(7):
        stepped.ask()
        stepped.tell()
    assert (stepped.generation.checksum, stepped.tank_ticks) == (fused.run(7).checksum, fused.tank_ticks)


def test_ask_returns_rows_in_population_order():
    evolution = Evolution(SMALL.with_changes(tanks=3, rounds=2, **BIT_FLIPS), seed=2)
    evolution.run(1)
    replays = [
        record_generation_match(evolution.generation, match_index)
        for match_index in range(count_recordable_matches(evolution.generation))
    ]
    players = [
        (replay.genomes.get_brain(player_index), replay.stats[player_index])
        for replay in replays
        for player_index in np.flatnonzero(~replay.non_breeding)
    ]
    for brain, row in zip(evolution.population, evolution.ask(), strict=True):
        own_stats = np.array([stats for other, stats in players if other == brain])
        assert (len(own_stats), row["seconds"], row["hits"]) == (
            2,
            own_stats["ticks"].sum() / 30,
            own_stats["hits"].sum(),
        )
        assert [row[name] for name in BEHAVIOR_METRICS] == [value or 0 for value in compute_metrics(own_stats).values()]


def test_custom_score_drives_breeding_and_champion_selection():
    def compute_fitness(tanks):
        return tanks["ground"] - tanks["shots"]

    evolution = Evolution(arena.Settings(population=64), score=compute_fitness)
    stepped = Evolution(arena.Settings(population=64))
    for _ in range(3):
        stepped.tell(compute_fitness(stepped.ask()))
    assert evolution.run(3).checksum == stepped.generation.checksum
    evolution.run(40)
    (row,) = arena.evaluate([evolution.champion()], SCRIPTED_BASELINES, games=4)
    assert (row["shots"] < 1, row["ground"] > 15) == (True, True)


@pytest.mark.parametrize(
    "score", [lambda _: 1, lambda _: None, lambda tanks: tanks["hits"] * np.nan, lambda tanks: tanks]
)
def test_invalid_fitness_is_rejected_without_advancing(score):
    evolution = Evolution(SMALL, score=score)
    with pytest.raises(InputError, match="one finite number for each of 16"):
        evolution.run(1)
    assert evolution.generation.number == 0


def test_custom_fitness_requires_rounds_and_tell_requires_ask():
    with pytest.raises(InputError, match="replacement"):
        Evolution(arena.variant("energy"), score=lambda tanks: tanks["hits"])
    with pytest.raises(InputError, match="call ask first"):
        Evolution(SMALL).tell()


def test_load_run_matches_evolution_with_same_seed(thinktank):
    thinktank.get_json("evolve --out my.run --generations 5 --set population=16 --seed 3")
    thinktank("export my.run --out best.toml")
    run = arena.load_run("my.run")
    repeated = Evolution(SMALL, seed=3)
    repeated.run(5)
    assert (run.settings, run.population) == (SMALL, repeated.population)
    assert run.champion() == arena.load_brain("best.toml") == repeated.champion()
    assert run.statistics["generation"].tolist() == [0, 1, 2, 3, 4]
    assert run.statistics["rules"][0] == np.mean([len(brain.genes) for brain in Evolution(SMALL, seed=3).population])
    assert arena.load_run("my.run", 0).population == Evolution(SMALL, seed=3).population


def test_policy_function_plays_like_equivalent_rules():
    hunter = arena.load_brain("hunter")
    rules = RuleSet(hunter.genes)
    as_number = arena.Policy(lambda status: rules.apply([status])[0], body=hunter)
    as_bits = arena.Policy(lambda status: (rules.apply([status]) >> np.arange(9)) & 1, body="hunter")
    assert np.array_equal(arena.duel("patrol", as_number, 3).stats, arena.duel("patrol", hunter, 3).stats)
    assert np.array_equal(
        arena.battle([as_bits, *SCRIPTED_BASELINES]).stats, arena.battle([hunter, *SCRIPTED_BASELINES]).stats
    )
    assert arena.battle([lambda _: 0b11, IDLE]).stats["moving"].tolist()[0] > 0
    with pytest.raises(InputError, match="must return an integer"):
        arena.battle([lambda _: None, IDLE])


def test_champion_after_tell_has_highest_given_fitness():
    evolution = Evolution(SMALL, seed=np.int64(3))
    fifth = evolution.population[5]
    evolution.tell(np.arange(len(evolution.ask())) == 5)
    assert evolution.champion() == fifth


@pytest.mark.parametrize(
    ("call", "expected_text"),
    [
        (lambda: Evolution("survival"), "Settings"),
        (lambda: Evolution(score="margin"), "score must be a function"),
        (lambda: arena.mutate(IDLE, None), "seed"),
        (lambda: arena.duel(IDLE, IDLE, settings="energy"), "Settings"),
        (lambda: arena.evaluate([abs]), "a Brain"),
    ],
)
def test_argument_of_wrong_type_raises_input_error(call, expected_text):
    with pytest.raises(InputError, match=expected_text):
        call()
