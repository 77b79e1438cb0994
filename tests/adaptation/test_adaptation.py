"""Tactic chromosomes, the online GA and the difficulty ladder."""

import json
from pathlib import Path

import numpy as np
import pytest

import arena
import maps
from arena import Settings
from arena.adaptation.ladder import LEARNER_NAME, NOVICE_NAMES, AdaptiveLadder, OpponentState, rank_weakest_first
from arena.adaptation.online_ga import (
    LearningCurves,
    OnlineGA,
    compute_duel_fitness,
    decode_chromosome,
    generate_chromosomes,
    get_expressed_genes,
    get_gene_role,
    has_won,
    load_tactic_library,
)
from arena.brains import EVOLVED_BASELINES, SCRIPTED_BASELINES, STYLE_EXAMPLES
from tests.scenes import IDLE, replace_radar

LEVELS = ("easy", "even", "ruthless")
FORMAT_1_PATH = Path(__file__).parents[1] / "stored/format-1.json"


def write_opponent(*extra_rules):
    """Write opponent.toml: a brain that roams and leads its shots, with `extra_rules` appended."""
    brain = arena.Brain.from_rules(
        *("-> forward aimRight", "heardRight !shellNear -> veerRight", "wallRight -> veerLeft"),
        *("wallAhead -> spinLeft", "leadAhead -> holdAim fire", "leadLeft -> aimLeft", *extra_rules),
    )
    arena.save_brain(replace_radar(brain, 41, 407), "opponent.toml")


def make_learner(mutation):
    return OnlineGA(seed=1, mutation=mutation, population=tuple(generate_chromosomes(1, 4, 400)))


def tell_scores(learner, scores=(0.1, 0.2, 0.9, 0.3)):
    for score in scores:
        learner = learner.tell(score)
    return learner


def test_last_gene_of_each_role_is_expressed():
    assert get_expressed_genes(["trigger:spray", "cruise:straight", "trigger:sure"]) == (
        "cruise:straight",
        "trigger:sure",
    )


def test_tactics_of_one_role_decode_to_distinct_brains():
    assert all(
        len({decode_chromosome([gene]) for gene in genes}) == len(genes) for genes in load_tactic_library().values()
    )


def test_elite_is_kept_and_crossed_uniformly_with_each_other_member():
    learner = make_learner(mutation=0)
    best = learner.population[2]
    others = [learner.population[index] for index in (0, 1, 3)]
    elite, *children = tell_scores(learner).population
    assert elite == best
    for child, other in zip(np.array(children), np.array(others), strict=True):
        assert ((child == best) | (child == other)).all()
        assert 0.4 < (child == best)[other != best].mean() < 0.6


@pytest.mark.parametrize(("loss_count", "fraction"), [(0, 0), (2, 0), (3, 0.15), (4, 0.4)])
def test_mutation_rate_grows_with_losses_and_preserves_roles(loss_count, fraction):
    (genes,) = generate_chromosomes(2, 1, 1000)
    scores = [0.5] * loss_count + [0.6] * (4 - loss_count)
    elite, *children = tell_scores(OnlineGA(seed=1, mutation=0.05, population=(genes,) * 4), scores).population
    assert elite == genes
    assert (np.array(children) != genes).mean() == pytest.approx(fraction, abs=0.03)
    assert [*map(get_gene_role, children[0])] == [*map(get_gene_role, genes)]


def test_fitness_rewards_fast_win_and_slow_loss_and_timeout_is_loss():
    stats = arena.battle(["hunter", IDLE], "open", seed=1).stats
    fraction = stats["ticks"].max() / 3600
    assert [compute_duel_fitness(side, Settings()) for side in (stats, stats[::-1])] == [
        1 - fraction / 2,
        fraction / 2,
    ]
    short_settings = Settings(time_limit=20)
    timeout_stats = arena.battle(["hunter", IDLE], "open", seed=1, settings=short_settings.with_changes(life=300)).stats
    assert timeout_stats["life"][0] > timeout_stats["life"][1]
    assert (has_won(timeout_stats), compute_duel_fitness(timeout_stats, short_settings)) == (False, 0.5)


def test_equilibrium_point_is_first_match_of_streak():
    curves = LearningCurves(np.array([[1, 0, 1, 1, 1, 0], [0, 1, 1, 0, 1, 1]], bool), np.zeros((2, 6)))
    assert [curves.compute_equilibrium_point(streak) for streak in (1, 2, 3)] == [1.5, 2.5, 4.5]


def test_adapt_beats_control_without_selection(thinktank, working_directory):
    write_opponent()
    result = thinktank.get_json("adapt --against opponent.toml --matches 120 --repeats 12")
    assert result["late_win_rate"] > result["control_late_win_rate"] + 0.15
    assert 1 <= result["aep5"] <= result["aep10"] <= 120
    assert len((working_directory / "adapt.csv").read_text().splitlines()) == 1 + 2 * 120


@pytest.mark.parametrize("bot", SCRIPTED_BASELINES)
def test_even_difficulty_gives_each_baseline_about_half_the_wins(thinktank, bot):
    score = thinktank.get_json(f"play --stand-in {bot} --matches 40")
    assert 0.35 <= score["wins"] / (score["wins"] + score["losses"]) <= 0.65


def test_ranking_puts_weaker_brain_first():
    brains = [arena.load_brain("hunter"), IDLE]
    assert rank_weakest_first(brains, 4, 0, Settings(), maps.load("open")) == [1, 0]


def test_format_1_state_keeps_level_and_every_opponent_is_reachable():
    state = OpponentState.load(FORMAT_1_PATH)
    state = state.model_copy(update={"levels": {"even": 0.0}})
    opponent = AdaptiveLadder(state, "even", None, Settings(), maps.load())
    names_by_rung = {}
    assert opponent.format_description().startswith("chick, level 1 of")
    assert opponent.state == state
    win_stats = arena.battle(["hunter", IDLE], "open", seed=1).stats
    for stats in ([win_stats] * 8 + [win_stats[::-1]] * 8) * 8:
        names_by_rung[opponent.level_index] = opponent.get_brains()[0].name
        opponent.record_result(stats, Settings())
    names = list(dict.fromkeys(names_by_rung[rung] for rung in sorted(names_by_rung)))
    assert (names[:10], sorted(names[10:-1]), names[-1]) == (
        list(NOVICE_NAMES),
        sorted(STYLE_EXAMPLES + EVOLVED_BASELINES),
        LEARNER_NAME,
    )


def test_reloaded_state_resumes_at_same_level(working_directory):
    state = OpponentState.load(FORMAT_1_PATH)
    path = working_directory / "memory.json"
    opponent = AdaptiveLadder(state.model_copy(update={"levels": {}}), "even", path, Settings(), maps.load())
    opponent.record_result(arena.battle([IDLE, "hunter"], "open", seed=1).stats, Settings())
    assert (
        AdaptiveLadder(OpponentState.load(path), "even", path, Settings(), maps.load()).format_description()
        == opponent.format_description()
    )


def test_player_wins_decrease_with_difficulty(thinktank):
    wins = [thinktank.get_json(f"play --stand-in patrol --matches 60 --difficulty {level}")["wins"] for level in LEVELS]
    assert wins[0] > wins[1] > wins[2]


def test_state_persists_and_corrupt_file_is_left_unchanged(thinktank, working_directory):
    command = "play --stand-in hunter --difficulty ruthless --memory opponent.json --matches"
    path = working_directory / "opponent.json"
    thinktank(f"{command} 6")
    thinktank(f"{command} 7")
    stored = json.loads(path.read_text())
    assert (stored["learner"]["generation"], len(stored["learner"]["scores"])) == (3, 1)
    for text, message in [
        (path.read_text()[:500], "move it away"),
        (path.read_text().replace("aim:track", "aim:trak"), "did you mean 'aim:track'"),
        ('{"version": 99}', "upgrade"),
        ("[]", "move it away"),
    ]:
        path.write_text(text)
        assert message in thinktank.get_error(f"{command} 1")
        assert path.read_text() == text


def test_play_accepts_brains_and_runs(thinktank):
    thinktank.get_json("evolve --out my.run --generations 8 --set population=16")
    assert len(thinktank.get_json("play my.run --stand-in hunter --matches 5")["results"]) == 5
    assert thinktank.get_json("play spinner spinner --stand-in hunter --matches 9 --map open")["wins"] > 4
    assert "--stand-in" in thinktank.get_error("play")


def test_win_rate_drops_when_opponent_is_swapped(thinktank):
    write_opponent("heardLeft !heardRight -> veerLeft", "shellOnCourse -> back")
    result = thinktank.get_json("adapt --against spinner --then opponent.toml --matches 41 --repeats 4")
    assert result["early_win_rate"] > result["swapped_win_rate"] + 0.15
