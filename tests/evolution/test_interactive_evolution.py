"""Interactive evolution by preference weights, and ancestry."""

from dataclasses import replace

import numpy as np
import pytest

from arena import Brain, Settings, battle, load_brain
from arena.evolution import Evolution, recording
from arena.evolution.fitness import compute_preference_bonuses
from arena.experiments.ancestry import find_ancestors, get_lineage_name
from arena.experiments.interactive_evolution import compute_distinctive_traits, inject_brain, update_preferences
from arena.matches.metrics import compute_metrics
from arena.settings import resolve_settings
from arena.settings.behavior import PreferenceWeights
from arena.storage.run_reader import RunReader
from arena.storage.run_writer import RunWriter
from maps import InputError
from tests.scenes import replace_radar

ALGORITHMS = {"podium": {}, "steady": {"replacement": "steady"}, "league": {"selection": "league", "breeders": 0.3}}
SHOOTING_RULES = "-> forward aimRight", "wallAhead -> spinLeft", "tankLeftTurret -> aimLeft", "tankAheadTurret -> fire"
SHORT_RANGE, LONG_RANGE = (replace_radar(Brain.from_rules(*SHOOTING_RULES), *cone) for cone in ((120, 100), (30, 700)))
each_algorithm = pytest.mark.parametrize("algorithm", ALGORITHMS)


def make_settings(algorithm, **changes):
    return Settings(population=32, life=10, **ALGORITHMS[algorithm], **changes)


@pytest.fixture(scope="module")
def replay():
    return battle(["sentry", "hunter", "rusher", "patrol"], seed=1, record=True).to_replay()


def test_preference_bonus_matches_reference(replay):
    weights = PreferenceWeights(moving=-1, ground=2, shots=0.5, accuracy=-3, range=4, tread_reversals=1.5)
    midpoints = {"moving": 0.7, "ground": 25, "shots": 40, "accuracy": 0.4, "range": 200, "tread_reversals": 1.5}

    def compute_reference_bonus(row):
        return sum(
            (4 if trait == "range" else 1)
            * (
                -abs(weight) / 4
                if row[trait] is None
                else weight * (row[trait] / (row[trait] + midpoints[trait]) - 0.5)
            )
            for trait, weight in weights
        )

    expected = [compute_reference_bonus(compute_metrics(stats)) for stats in replay.stats]
    assert compute_preference_bonuses(replay.stats, Settings(wishes=weights)) == pytest.approx(expected)


def test_liking_stationary_tank_lowers_moving_weight_and_disliking_reverts_it(replay):
    liked = update_preferences(PreferenceWeights(), replay, 0, True)
    assert liked.moving < 0
    assert not update_preferences(liked, replay, 0, False)


@pytest.mark.parametrize("liked", [True, False])
@pytest.mark.parametrize(("name", "team_size"), [("hunter", 1), ("ranger", 1), ("hunter", 4)])
def test_choosing_an_identical_copy_is_rejected(name, team_size, liked):
    replay = battle(
        [name] * 8, seed=int(liked), record=True, settings=Settings(team_size=team_size, life=15)
    ).to_replay()
    for entity_id in range(liked, 8, 2):
        with pytest.raises(InputError, match="only by chance"):
            update_preferences(PreferenceWeights(), replay, entity_id, liked)


def test_copies_born_under_steady_replacement_have_no_distinctions():
    replay = recording.record_generation_match(
        Evolution(make_settings("steady", mutation_rate=0), founders=["hunter"], threads=1).generation
    )
    assert replay.genomes.size > len(replay.ranking)
    assert compute_distinctive_traits(replay, replay.genomes.size - 1) == compute_distinctive_traits(replay, 0) == {}


def test_single_tank_has_no_distinctions():
    assert compute_distinctive_traits(battle(["hunter"], record=True).to_replay(), 0) == {}


@pytest.mark.parametrize("seed", range(4))
def test_real_difference_is_found_among_copies(seed):
    replay = battle(["sentry", *["hunter"] * 7], seed=seed, record=True).to_replay()
    assert compute_distinctive_traits(replay, 0)["moving"] < -0.2
    harmless = Settings(hit_credit=0, hit_debit=0)  # so that the first tank lives to fire
    replay = battle([SHORT_RANGE, *[LONG_RANGE] * 7], seed=seed, record=True, settings=harmless).to_replay()
    assert compute_distinctive_traits(replay, 0)["range"] < 0


def test_outlier_in_one_round_does_not_displace_a_real_difference():
    replay = battle(["sentry", *["hunter"] * 7], seed=1, record=True).to_replay()
    stats = replay.stats.copy()
    stats["tread_reversals"][0] = stats["ticks"][0]
    traits = compute_distinctive_traits(replace(replay, stats=stats), 0)
    assert "tread_reversals" not in traits
    assert traits["moving"] < -0.2


@each_algorithm
def test_preference_weight_shifts_its_metric(algorithm):
    def measure_moving(weight):
        steps = Evolution(make_settings(algorithm, wishes={"moving": weight}), seed=1, threads=1).iter_steps(20)
        return [row for step in steps for row in step.statistics][-1].metrics["moving"]

    assert measure_moving(-5) < measure_moving(5) / 2


@each_algorithm
def test_run_with_preferences_resumes_identically_for_any_thread_count(algorithm, working_directory):
    def run_with_preferences(threads, on_start):
        evolution = Evolution(make_settings(algorithm), seed=3, threads=threads)
        on_start(evolution.generation)
        changed_settings = make_settings(algorithm, wishes={"range": -2, "moving": 1})
        steps = [
            *evolution.iter_steps(3),
            evolution.change_settings(changed_settings, evolution.generation.game_map),
            *evolution.iter_steps(5),
        ]
        steps += [
            evolution.begin_phase(inject_brain(evolution.generation, load_brain("hunter"))),
            *evolution.iter_steps(8),
        ]
        return evolution, steps

    with RunWriter(working_directory / "my.run") as writer:
        for step in run_with_preferences(1, writer.create_file)[1]:
            writer.add_step(step)
    resumed = Evolution(resume=RunReader(working_directory / "my.run").read_generation(), threads=1)
    assert resumed.run(12).checksum == run_with_preferences(3, lambda _: None)[0].run(12).checksum


def test_preference_weight_out_of_range_is_rejected(working_directory):
    (working_directory / "my.toml").write_text("[wishes]\nmoving = -11")
    with pytest.raises(InputError, match=r"my\.toml.*wishes\.moving"):
        resolve_settings(config=working_directory / "my.toml")


@each_algorithm
def test_ancestry_reaches_generation_0_across_change_and_undo(algorithm):
    evolution = Evolution(make_settings(algorithm, mutation_rate=0), seed=2, threads=1)
    first = evolution.generation
    steps = list(evolution.iter_steps(5))
    before = evolution.generation
    steps += [
        evolution.change_settings(before.settings.with_changes(life=9), before.game_map),
        *evolution.iter_steps(8),
    ]
    steps += [evolution.undo_change(before), *evolution.iter_steps(14)]
    checkpoints = list(
        {item.number: item for item in [first, *(item for step in steps for item in step.checkpoints)]}.values()
    )
    last = evolution.generation.population
    for index in range(0, last.size, 5):
        ancestors = find_ancestors(checkpoints, 14, last, index, 99)
        assert [ancestor.generation_number for ancestor in ancestors] == [13, 12, 11, 10, 9, 5, 4, 3, 2, 1, 0]
        assert all(
            ancestor.brain.format_genes() == last.get_brain(index).format_genes() for ancestor in ancestors
        )  # as nothing mutates
        assert (np.diff([ancestor.descendant_fraction for ancestor in ancestors]) >= 0).all()
    restored = next(checkpoint for checkpoint in checkpoints if checkpoint.number == 9).population
    assert [ancestor.generation_number for ancestor in find_ancestors(checkpoints, 9, restored, 3, 99)] == [
        5,
        4,
        3,
        2,
        1,
        0,
    ]


def test_initial_lineage_names_are_unique():
    assert len({get_lineage_name(lineage_id, Settings()) for lineage_id in range(6293)}) == 6293
