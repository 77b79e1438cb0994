"""A league's selection: shared matches, successive halving, phased penalties and the opponents."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest

from arena import Brain, Evolution, load_brain
from arena.brains import SCRIPTED_BASELINES, GenomeBatch
from arena.evolution.algorithms import get_algorithm, league, league_breeding, league_race
from arena.evolution.algorithms.league_fitness import get_niche_constraints, get_training_constraints
from arena.evolution.algorithms.league_opponents import sample_opponents
from arena.evolution.algorithms.league_race import count_duels, get_league_age
from arena.evolution.epochs import run_epoch
from arena.evolution.hall_of_fame import select_champion
from arena.evolution.niches import select_elites
from arena.evolution.phases import apply_settings_change, initialize_population, restart_population
from arena.experiments.interactive_evolution import inject_brain
from arena.matches.battles import battle
from arena.matches.runner import run_matches
from arena.matches.schedule import Schedule, SeedStream
from arena.settings import Settings
from tests.evolution.leagues import make_pair_league
from tests.scenes import DRIVER, IDLE, replace_radar

ARMED = replace_radar(Brain.from_rules("-> aimRight", "leadLeft -> aimLeft", "leadAhead -> holdAim fire"), 12, 750)


class MatchBatch(NamedTuple):
    genomes: GenomeBatch
    schedule: Schedule
    settings: Settings
    stats: np.ndarray

    @property
    def entrants(self):
        return self.schedule.participants[:, 0, 0]


@pytest.fixture
def record_batches(monkeypatch):
    """A function that runs a generation on one thread, and returns each batch of matches of its race and the result."""

    def run_generation(generation):
        batches = []

        def run_and_record(genomes, schedule, settings, *arguments):
            batches.append(
                MatchBatch(genomes, schedule, settings, run_matches(genomes, schedule, settings, *arguments))
            )
            return batches[-1].stats

        monkeypatch.setattr(league_race, "run_matches", run_and_record)
        return batches, run_epoch(generation, 1, 1)

    return run_generation


def collect_cones(brains):
    return {cone for brain in brains for cone in (brain.radar.chassis, brain.radar.turret)}


def run_league(generation_count, **changes):
    return Evolution(make_pair_league(**changes), seed=1, threads=1).run(generation_count)


def test_candidates_of_a_niche_share_opponents_maps_and_seeds(record_batches):
    generation = run_league(2, penalty_start=0)
    batches, _ = record_batches(generation)
    assert [batch.schedule.side_count for batch in batches] == [2, 2, 2, 8]
    seeds = []
    for batch in batches:
        schedule = batch.schedule
        shared = [schedule.seeds, schedule.map_indices]
        if schedule.side_count == 2:
            shared.append(schedule.participants[..., 1])
            assert shared[-1].min() >= generation.population.size
        niches = generation.population.headers["lineage_id"][batch.entrants]
        for niche in range(2):
            assert [len(np.unique(values[niches == niche], axis=0)) for values in shared] == [1] * len(shared)
            seeds += schedule.seeds[niches == niche][0].tolist()
    assert len(set(seeds)) == len(seeds) == 2 * (2 + 5 + 13 + 2)


def test_each_rung_has_a_third_of_the_offspring_and_all_parents(record_batches):
    generation = run_league(1, population=40, life=4)
    batches, result = record_batches(generation)
    niches = generation.population.headers["lineage_id"]
    assert [np.bincount(niches[batch.entrants]).tolist() for batch in batches] == [[3 + n] * 2 for n in (17, 6, 2)]
    assert [batch.schedule.shape[1] for batch in batches] == [2, 5, 13]
    first, second, third = (set(batch.entrants.tolist()) for batch in batches)
    assert first > second > third > set(range(6))
    headers = result.generation.population.headers
    assert set(headers["parent_index"].tolist()) == set(headers["parent_index"][:6].tolist()) < third


def test_race_finds_the_only_armed_genome_of_each_niche():
    founders = [IDLE] * 22 + [ARMED] * 2
    evolution = Evolution(make_pair_league(rotation=False, race_games=4), "open", founders=founders, against=[IDLE])
    assert evolution.run(1).population.to_brains()[:2] == [ARMED] * 2


def test_duel_count_grows_linearly_up_to_a_limit():
    generation = run_league(0, race_games=4, race_growth=10)
    assert [count_duels(generation, rung) for rung in range(3)] == [4, 10, 25]
    assert [count_duels(replace(generation, number=number), 0) for number in (5, 10, 150, 9000)] == [6, 8, 64, 64]


def test_teams_play_short_matches_and_start_with_solo_duels(record_batches):
    generation = run_league(0, team_size=2, population=8, time_limit=8, training_life=0.25)
    for number, team_sizes in (0, [1, 2, 2]), (100, [2, 2, 2]):
        batches, _ = record_batches(replace(generation, number=number))
        assert [batch.settings.team_size for batch in batches] == team_sizes
        assert {(batch.settings.life, batch.settings.time_limit) for batch in batches} == {(2.5, 2)}


def test_tank_ticks_include_the_matches_for_screening(record_batches, monkeypatch):
    generation = run_league(1, penalty_start=0)
    battles = []

    def record_battle(*arguments, **options):
        battles.append(battle(*arguments, **options))
        return battles[-1]

    monkeypatch.setattr(league_breeding, "battle", record_battle)
    batches, result = record_batches(generation)
    screening_ticks = sum(match.frames.alive.sum() for match in battles)
    assert result.tank_ticks - sum(batch.stats["ticks"].sum() for batch in batches) == screening_ticks > 0


@pytest.mark.parametrize(("age", "fraction"), [(0, 0), (8, 0), (9, 0.1), (13, 0.5), (18, 1), (500, 1)])
def test_penalties_phase_in_from_penalty_start(age, fraction):
    settings = make_pair_league(penalty_start=9)
    _, style = settings.styles[0]
    expected = {key: weight * fraction for key, _, _, weight in get_niche_constraints(style, settings) if fraction}
    assert {key: weight for key, _, _, weight in get_training_constraints(style, settings, age)} == expected


def test_fitness_includes_penalties_only_from_penalty_start():
    def list_best_fitness(penalty_start):
        settings = make_pair_league(penalty_start=penalty_start, mutation_rate=0, crossover="none", life=3)
        steps = Evolution(settings, founders=[DRIVER], threads=1).iter_steps(3)
        return [row.metrics["best_fitness"] for step in steps for row in step.statistics]

    penalized, unpenalized = list_best_fitness(2), list_best_fitness(40)
    assert penalized[:2] == unpenalized[:2]
    assert penalized[2] < unpenalized[2]


def test_league_age_survives_changes_and_transfer_but_not_restart():
    last = run_league(3)
    changed = apply_settings_change(last, last.settings.with_changes(life=9), last.game_map)
    restarted = restart_population(last, last.settings, last.game_map)
    transferred = initialize_population(last.settings, last.game_map, 0, [last.population.to_brains()], sources=[last])
    generations = last, changed, transferred, restarted, run_epoch(restarted, 1, 1).generation
    assert list(map(get_league_age, generations)) == [3, 4, 3, 0, 1]


def test_injected_brain_is_selected_whatever_the_offset_of_the_estimates():
    settings = make_pair_league(rotation=False, race_games=4, mutation_rate=0, crossover="none")
    generation = Evolution(settings, "open", founders=[IDLE], against=[IDLE]).run(1)
    generation.population.headers["fitness_estimate"] += 100
    assert run_epoch(inject_brain(generation, ARMED), 1, 1).generation.population.to_brains()[:2] == [ARMED] * 2


@pytest.mark.parametrize("islands", [1, 2])
def test_archive_holds_the_leaders_of_every_generation(islands):
    generation = run_league(0, islands=islands, life=4)
    leaders = []
    for _ in range(7):
        generation = run_epoch(generation, 100, 1).generation
        leaders += generation.population.take_rows(select_elites(generation.population.headers, 1)).to_brains()
    assert generation.opponent_archive.to_brains() == leaders
    assert generation.opponent_archive.headers["lineage_id"].tolist() == [0, 1] * 7


def test_full_archive_drops_a_random_quarter_and_keeps_its_order(monkeypatch):
    monkeypatch.setattr(league, "MAX_ARCHIVE_SIZE", 41)
    generation = run_league(0)
    archive = generation.population.take_rows(np.zeros(40, int))
    archive.headers["parent_index"] = np.arange(40)
    finished = get_algorithm(generation.settings).finish_epoch(replace(generation, opponent_archive=archive))
    kept = finished.opponent_archive.headers["parent_index"][:-2]
    assert (len(kept), (np.diff(kept) > 0).all(), kept[0] < 10, kept[-1] >= 30) == (30, True, True, True)


def test_opponents_are_archived_mirrored_and_handicapped_at_their_rates():
    present, past = (Brain.from_rules("-> veerLeft", f"shellNear -> {action}") for action in ("back", "fire"))
    generation = Evolution(make_pair_league(archive_rate=0.2, handicap_rate=0.4), founders=[present]).generation
    generation = replace(generation, opponent_archive=GenomeBatch.from_brains([past]))
    texts = [" ".join(brain.format_genes()) for brain in sample_opponents(generation, 1000, SeedStream(1)).to_brains()]
    fractions = [np.mean([word in text for text in texts]) for word in ("veerRight", "back", "fire")]
    assert fractions == pytest.approx([0.5, 0.8 * 0.6, 0.2 * 0.6], abs=0.04)


def test_fixed_opponents_are_the_only_opponents_and_are_not_varied(record_batches):
    opponents = [load_brain("hunter"), load_brain("spinner")]
    generation = Evolution(make_pair_league(handicap_rate=1), against=opponents, threads=1).run(1)
    batches, _ = record_batches(generation)
    played = [batch.genomes.take_rows(np.unique(batch.schedule.participants[..., 1])) for batch in batches]
    assert set(GenomeBatch.from_batches(*played).to_brains()) == set(opponents)
    assert get_algorithm(generation.settings).create_evaluation(generation, 1).opponents.to_brains() == opponents


def test_no_built_in_brain_takes_part_in_breeding_or_in_selecting_a_champion(record_batches, monkeypatch):
    """Every genome that plays has the radar cones of founders, since radar genes do not mutate here."""
    generation = run_league(0, radar_shape="fixed", penalty_start=0, life=4)
    founder_cones = collect_cones(generation.population.to_brains())
    played = []

    def record_genomes(genomes, *arguments):
        played.append(genomes)
        return run_matches(genomes, *arguments)

    for _ in range(3):
        batches, (generation, *_) = record_batches(generation)
        played += [batch.genomes for batch in batches]
    monkeypatch.setattr("arena.evolution.racing.run_matches", record_genomes)
    select_champion(generation, 1)
    assert len(played) == 3 * 4 + 3 * 2
    assert collect_cones(GenomeBatch.from_batches(*played).to_brains()) <= founder_cones
    assert not collect_cones(map(load_brain, SCRIPTED_BASELINES)) & founder_cones
