"""The standings of a league's niches."""

import numpy as np
import pytest

from arena import Evolution, Settings, load_brain
from arena.evolution.niche_standings import PrimaryConstraint, compute_niche_standings, record_elite_match
from arena.matches.baselines import WinRate
from arena.settings.behavior import BUILT_IN_STYLES, Style
from tests.scenes import IDLE


def make_league(founders, population, **styles):
    styles = {name: False for name, _ in BUILT_IN_STYLES} | styles
    return Evolution(Settings(selection="league", population=population, styles=styles), founders=founders).generation


@pytest.fixture
def uneven_league():
    return make_league([IDLE, "hunter"], 8, sitter={"moving": {"max": 0.1}}, chaser={"range": {"min": 5000}})


def test_standings_are_sorted_by_win_rate_and_measure_primary_constraint(uneven_league):
    chaser, sitter = compute_niche_standings(uneven_league)
    assert [(niche.name, niche.niche_index, len(niche.elites)) for niche in (chaser, sitter)] == [
        ("chaser", 1, 3),
        ("sitter", 0, 3),
    ]
    assert (sitter.win_rate, chaser.win_rate.games) == (WinRate(0, 18), 18)
    assert chaser.win_rate.wins > 9
    assert (
        sitter.constraint_value,
        sitter.primary_constraint.is_satisfied(sitter.constraint_value),
        chaser.primary_constraint.is_satisfied(chaser.constraint_value),
    ) == (0, True, False)
    assert sitter.elites[0].style_map_position[0] == 0 < chaser.elites[0].style_map_position[0]


def test_elite_match_has_selected_genome_as_first_player(uneven_league):
    replay = record_elite_match(uneven_league, 5, seed=1)
    assert (replay.names[:2], replay.niche_indices[:2]) == (("chaser", "sitter"), (1, 0))
    assert np.array_equal(replay.genomes.get_brain(0).genes, load_brain("hunter").genes)


@pytest.mark.parametrize(("niche_count", "elite_count", "game_count"), [(1, 3, 12), (32, 1, 62)])
def test_elite_and_game_counts_are_bounded_for_any_niche_count(niche_count, elite_count, game_count):
    standings = compute_niche_standings(
        make_league(["hunter"], 96, **{f"free{number}": {} for number in range(niche_count)})
    )
    assert [(len(niche.elites), niche.win_rate.games, niche.primary_constraint) for niche in standings] == [
        (elite_count, game_count, None)
    ] * niche_count


@pytest.mark.parametrize(
    ("bounds", "expected_text"),
    [
        ({"ground": {"min": 15}, "range": {"min": 330}}, "Firing range: 330 or more"),
        ({"ground": {"max": 6}, "moving": {"min": 0.9}}, "Cells a minute: up to 6"),
        ({"ground": {"max": 6}, "moving": {"max": 0.2}}, "Moving: up to 20%"),
        ({"reversals": {"min": 2, "max": 3.5}}, "Flips/s: 2 to 3.5"),
    ],
)
def test_primary_constraint_is_bound_with_highest_priority(bounds, expected_text):
    constraint = PrimaryConstraint.from_style(Style(**bounds))
    assert f"{constraint.metric.label}: {constraint.bounds_text}" == expected_text


@pytest.mark.usefixtures("short_clips")
def test_league_report_has_standings_instead_of_lineage_chart(thinktank, working_directory):
    summary = thinktank("evolve --out my.run --variant showman --set population=24 --set life=5 --generations 2")
    assert "of duels against the masters: falcon" in summary
    thinktank("report my.run --out page.html")
    page = (working_directory / "page.html").read_text()
    assert all(f"<b>{name}</b>" in page for name, _ in BUILT_IN_STYLES)
    assert ("Map of styles" in page, "Strength against the masters" in page, "Families" in page) == (True, True, False)
