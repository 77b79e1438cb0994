"""The league: niches, styles, constraints and the export of niche champions."""

import math
import shutil
from pathlib import Path

import numpy as np
import pytest

import arena
from arena import Evolution
from arena.brains import EVOLVED_BASELINES, SCRIPTED_BASELINES, STYLE_EXAMPLES
from arena.evolution.algorithms.league_fitness import get_niche_constraints
from arena.evolution.constraints import Constraint, compute_penalties
from arena.evolution.niches import assign_niches, select_elites
from arena.experiments.niche_elites import assign_styles, get_exported_niches
from arena.settings import resolve_settings
from arena.settings.behavior import Style
from arena.world.state import STATS_DTYPE
from tests.evolution.leagues import NO_STYLES, TWO_STYLES, make_league
from tests.scenes import DRIVER, IDLE

SMALL_LEAGUE = "--variant showman --set population=48 --set life=6 --seed 3"


def make_stats(*rows):
    defaults = {"ticks": 3600, "moving": 3600, "cells_visited": 50, "shots": 10, "hits": 3, "range_sum": 2000}
    return np.array([tuple((defaults | row).get(field, 0) for field in STATS_DTYPE.names) for row in rows], STATS_DTYPE)


@pytest.mark.parametrize(
    "options", ["", "--islands 2 --set migration=2", "--set brain=trees", "--set team_size=2", "--against sentry"]
)
def test_result_is_independent_of_thread_count_and_resuming(thinktank, options):
    command = f"evolve {SMALL_LEAGUE} --set selection=league --set penalty_start=2 --set race_games=1 {options}"
    uninterrupted = thinktank.get_json(f"{command} --out whole.run --generations 7 --threads 1")
    thinktank.get_json(f"{command} --out parts.run --generations 5 --threads 2")
    assert (
        thinktank.get_json("evolve --out parts.run --resume --generations 7")["checksum"] == uninterrupted["checksum"]
    )


@pytest.mark.parametrize("changes", [{}, {"population": 8}, {"population": 43}, {"brain": "trees"}, {"max_rules": 1}])
def test_niches_stay_equal_in_size_and_elites_are_archived(changes):
    last = Evolution(make_league(**changes), seed=1).run(4)
    sizes = np.bincount(last.population.headers["lineage_id"])
    assert (len(sizes), np.ptp(sizes) <= 1, last.opponent_archive.size) == (8, True, 8 * 4)
    assert last.population.headers["gene_count"].max() <= last.settings.max_rules


def test_each_niche_converges_to_its_style():
    styles = NO_STYLES | {"sitter": {"moving": {"max": 0.05}}, "runner": {"moving": {"min": 0.95}}}
    last = Evolution(make_league(styles=styles, penalty_start=0), seed=1).run(20).population
    sitter, runner = arena.evaluate([last.get_brain(index) for index in select_elites(last.headers, 1)], ["sentry"], 6)[
        "moving"
    ]
    assert sitter < 0.2 < 0.8 < runner


def test_stored_league_of_format_2_continues_under_the_current_algorithm(thinktank):
    shutil.copy(Path(__file__).parents[1] / "stored" / "format-2-league.run", "old.run")
    stored = arena.load_run("old.run").generation
    thinktank.get_json(f"evolve --out old.run --resume --generations {stored.number + 2}")
    resumed = arena.load_run("old.run").generation
    assert resumed.checksum == Evolution(resume=stored, threads=1).run(resumed.number).checksum != stored.checksum
    assert resumed.opponent_archive.size == stored.opponent_archive.size + 2 * len(stored.settings.styles)


def test_custom_score_selects_within_each_niche():
    evolution = Evolution(
        make_league(mutation_rate=0, crossover="none"),
        seed=1,
        founders=[IDLE, IDLE, DRIVER],
        score=lambda rows: rows["moving"],
    )
    last = evolution.run(6).population
    assert (set(last.headers["gene_count"].tolist()), len(set(last.headers["lineage_id"].tolist()))) == ({1}, 8)


@pytest.mark.parametrize("changes", [{}, {"population": 43}, {"rounds": 2}, {"team_size": 2, "population": 43}])
def test_custom_score_gets_equal_game_count_for_every_tank(changes):
    rows = Evolution(make_league(time_limit=4, **changes), founders=[IDLE]).ask()
    duel_count = 5 * changes.get("rounds", 1)
    assert set(rows["seconds"].tolist()) == {2 * duel_count * changes.get("team_size", 1)}


def test_told_fitness_selects_any_tank_of_uneven_niche():
    evolution = Evolution(make_league(team_size=2, population=43, time_limit=2))
    evolution.tell(np.arange(len(evolution.ask())))
    assert evolution.generation.population.headers["parent_index"][:8].tolist() == [40, 41, 42, 35, 36, 37, 38, 39]


@pytest.mark.parametrize("changes", [{}, {"population": 43, "rounds": 2}, {"team_size": 2}])
def test_ask_and_tell_without_fitness_matches_run(changes):
    stepped = Evolution(make_league(**changes), seed=2)
    for _ in range(3):
        stepped.ask()
        stepped.tell()
    assert stepped.generation.checksum == Evolution(make_league(**changes), seed=2).run(3).checksum


def test_other_niches_keep_members_when_style_is_removed():
    headers = Evolution(make_league()).generation.population.headers.copy()
    before = headers["lineage_id"].copy()
    assign_niches(headers, make_league(styles={"sniper": False}), make_league())
    assert (headers["lineage_id"][before > 0] == before[before > 0] - 1).all()
    assert set(headers["lineage_id"].tolist()) == set(range(7))


def test_select_elites_interleaves_best_of_each_niche():
    headers = Evolution(make_league(population=43)).generation.population.headers.copy()
    headers["fitness_estimate"] = np.random.default_rng(1).random(43)
    headers["sample_weight"] = 1
    rankings = [
        sorted(np.flatnonzero(headers["lineage_id"] == niche), key=lambda index: -headers["fitness_estimate"][index])
        for niche in range(8)
    ]
    assert select_elites(headers, 3).tolist() == [best[rank] for rank in range(3) for best in rankings]


def test_penalty_is_zero_within_bounds_and_increases_with_violation():
    penalties = compute_penalties(
        make_stats(*({"moving": ticks} for ticks in (0, 1800, 2700, 3600))), [Constraint("moving", 0, 0.5, 1)]
    )
    assert 0 == penalties[0] == penalties[1] < penalties[2] < penalties[3]


def test_style_overrides_contradicting_default_constraints():
    def get_bounds(**style):
        return {key: (low, high) for key, low, high, _ in get_niche_constraints(Style(**style), make_league())}

    sitter = get_bounds(moving={"max": 0.2})
    dancer = get_bounds(tread_reversals={"min": 2})
    assert (sitter["moving"], "ground" in sitter) == ((-math.inf, 0.2), False)
    assert ("reversals" in dancer, dancer["turret_reversals"]) == (False, get_bounds()["reversals"])


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        ("[styles.lurker]\nmoving = { max = 30 }", "0.3 for 30%"),
        ("[styles.lurker]\nrange = { min = 300, max = 100 }", "swap them"),
        ("[styles.lurker]\nspeed = { max = 1 }", "styles.lurker"),
        ('[styles."../up"]\nrange = { max = 1 }', "letters, digits"),
        ("[styles]\ncirclr = false", "did you mean 'circler'"),
        ("styles = 3", "[styles.NAME]"),
    ],
)
def test_invalid_style_error_names_file_and_remedy(thinktank, working_directory, text, remedy):
    (working_directory / "my.toml").write_text(text)
    error = thinktank.get_error("evolve --variant showman --config my.toml --out my.run --generations 1")
    assert "my.toml" in error
    assert remedy in error


def test_config_file_modifies_styles_of_base_settings(working_directory):
    (working_directory / "my.toml").write_text("[styles]\nLurker = false\nsniper = false\nzed = {}")
    base = make_league(styles={"circler": False, "lurker": {}, "hermit": {}})
    assert [name for name, _ in resolve_settings(config=working_directory / "my.toml", base=base).styles] == [
        *STYLE_EXAMPLES[1:-1],
        "hermit",
        "zed",
    ]


def test_champion_constraints_penalize_zero_shots():
    unarmed = arena.Brain.from_rules("-> veerRight")
    armed = arena.Brain.from_rules("-> veerRight fire")
    assert "fire" in Evolution(make_league(), founders=[unarmed, armed]).champion().format_genes()[0]


def test_assign_styles_matches_each_style_to_best_fitting_tank():
    styles = NO_STYLES | {"far": {"range": {"min": 300}}, "near": {"range": {"max": 100}}, "any": {}}
    assert assign_styles(make_stats({"range_sum": 900}, {}, {"range_sum": 4000}), make_league(styles=styles)) == [
        2,
        0,
        1,
    ]


def test_cast_writes_one_brain_per_style_and_flags_violations(thinktank, working_directory):
    dropped = "\n".join(f"{name} = false" for name in NO_STYLES)
    (working_directory / "my.toml").write_text(
        f"[styles]\n{dropped}\nhermit = {{ range = {{ min = 5000 }} }}\nplain = {{}}"
    )
    thinktank.get_json(f"evolve {SMALL_LEAGUE} --config my.toml --out my.run --generations 1 --from patrol")
    output = thinktank("cast my.run --out brains")
    assert (output.split()[:2], "free_1" in output, "* Outside the bounds" in output) == (
        ["hermit", "plain"],
        False,
        True,
    )
    assert sorted(path.stem for path in (working_directory / "brains").iterdir()) == ["hermit", "plain"]
    assert "2 brains" in thinktank("watch brains")
    assert "--force" in thinktank.get_error("cast my.run --out brains")


@pytest.mark.parametrize(
    ("styles", "expected_indices"),
    [
        (TWO_STYLES | {"free_1": {}}, [0, 1]),
        (NO_STYLES | {"free_1": {}, "free_2": {"range": {"min": 100}}}, [1]),
        (NO_STYLES | {"free_1": {}, "free_2": {}}, [0, 1]),
    ],
)
def test_free_niches_are_exported_only_with_bounds_or_without_other_niches(styles, expected_indices):
    assert list(get_exported_niches(make_league(styles=styles))) == expected_indices


def test_cast_converts_genetic_run_to_league(thinktank):
    thinktank.get_json("evolve --out my.run --generations 1 --set population=8 --set life=3 --from spinner")
    assert tuple(thinktank.get_json("cast my.run --out brains --generations 1")["cast"]) == STYLE_EXAMPLES


@pytest.mark.parametrize("name", [*STYLE_EXAMPLES, *EVOLVED_BASELINES])
def test_evolved_built_in_brain_is_short_and_beats_baselines_on_unseen_map(name):
    assert len(arena.load_brain(name).genes) <= 14
    (row,) = arena.evaluate([name], SCRIPTED_BASELINES, 40, "scatter:77")
    assert row["wins"] > max(3 * row["losses"], 0.4 * 200)
