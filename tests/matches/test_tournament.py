import csv
import json

import numpy as np
import pytest

from arena import Brain, Settings, load_brain, save_brain
from arena.matches import tournament


def test_round_robin_plays_each_seed_from_both_sides():
    schedule = tournament.schedule_round_robin(3, 4)
    players = np.take_along_axis(schedule.participants, schedule.player_order, 1)
    assert players[:4].tolist() == [[0, 1], [1, 0]] * 2
    assert (len(players), schedule.seed_indices.tolist()) == (12, [0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5])


def test_melees_put_every_entrant_at_every_player_index():
    schedule = tournament.schedule_melees(11, 16, 8, seed=1)
    players = np.take_along_axis(schedule.participants, schedule.player_order, 1)
    assert all(len(set(row)) == 8 for row in players.tolist())
    assert all(np.bincount(column, minlength=11).min() >= 2 for column in players.T)


@pytest.mark.parametrize("kind", ["", "--melee"])
def test_ratings_follow_results_for_any_thread_count(thinktank, kind):
    result, repeated = (
        thinktank.get_json(f"tournament spinner hunter patrol --games 60 --threads {n} {kind}") for n in (1, 3)
    )
    assert result == repeated
    assert [row["name"] for row in result["standings"]] == ["hunter", "patrol", "spinner"]
    assert [row["wins"] for row in result["standings"]] == np.sum(result["wins"], axis=1).tolist()
    assert all(row["wins"] + row["draws"] + row["losses"] == 120 for row in result["standings"])


def test_more_games_reduce_uncertainty(thinktank):
    few, many = (thinktank.get_json(f"tournament sentry patrol --games {games}")["standings"][0] for games in (4, 200))
    assert many["uncertainty"] < few["uncertainty"] / 2


def test_directories_runs_and_duplicate_names_enter_and_csv_is_escaped(thinktank, working_directory):
    (working_directory / "club").mkdir()
    save_brain(load_brain("sentry").with_name("=cmd()"), "club/a.toml")
    save_brain(load_brain("ranger"), "club/b.xml")
    thinktank.get_json("evolve --out club/my.run --generations 2 --set population=16")
    stderr = thinktank.get_stderr("tournament club ranger --games 4 --maps open maze --out table.csv")
    assert "are identified by file: ranger." in stderr
    with (working_directory / "table.csv").open() as file:
        files = {row["name"]: row["file"] for row in csv.DictReader(file)}
    assert files == {"'=cmd()": "a.toml", "b.xml": "b.xml", "my": "my.run", "ranger": ""}
    printed = thinktank.get_json("tournament sentry spinner --games 2 --out table.json")
    assert json.loads((working_directory / "table.json").read_text()) == printed
    assert "from 2 to" in thinktank.get_error("tournament sentry")


def test_duel_warns_when_run_was_trained_on_another_map(thinktank):
    thinktank.get_json("evolve --out my.run --generations 1 --set population=16 --map maze")
    assert "evolved on the map maze" in thinktank.get_stderr("duel my.run hunter --games 2")
    assert "evolved on" not in thinktank.get_stderr("duel my.run hunter --games 2 --map open")


def test_run_in_directory_does_not_select_settings(thinktank, working_directory):
    (working_directory / "club").mkdir()
    save_brain(load_brain("sniper"), "club/sniper.toml")
    thinktank.get_json("evolve --out club/my.run --generations 0 --set population=8 --set radar=none --set life=2")
    for command in "tournament club hunter --games 8", "play club --stand-in hunter --matches 8":
        assert thinktank.get_json(command) == thinktank.get_json(f"{command} --variant survival")
    assert "Playing under" not in thinktank.get_stderr("watch club")
    assert thinktank.get_json("tournament club/my.run hunter --games 2")["settings"]["radar"] == "none"


def test_outputs_record_settings(thinktank, working_directory, short_clips):
    command = "tournament sentry spinner --games 2 --seed 5 --maps open maze --set life=2 --set max_rules=32 --out out"
    for suffix in ".json", ".csv", ".html":
        thinktank(command + suffix)
    result = json.loads((working_directory / "out.json").read_text())
    assert Settings(**result["settings"]) == Settings(life=2)
    assert [result[key] for key in ("maps", "seed", "games", "melee", "rule_limit")] == [
        ["open", "maze"],
        5,
        2,
        False,
        32,
    ]
    row, _ = csv.DictReader((working_directory / "out.csv").read_text().splitlines())
    assert [row[key] for key in ("settings", "maps", "seed", "rule_limit")] == ["life=2.0", "open, maze", "5", "32"]
    page = (working_directory / "out.html").read_text(encoding="utf-8")
    assert all(text in page for text in ("Settings: life=2.0. Seed 5.", "at most 32 rules"))


def test_ignored_files_are_listed_as_skipped(thinktank, working_directory):
    for path in "amy.toml", "dan.toml.txt", "eve/bot.toml", "eve/.bot.toml", "fay/notes.txt", "gus/bot.toml", ".hidden":
        (working_directory / "club" / path).parent.mkdir(parents=True, exist_ok=True)
        (working_directory / "club" / path).write_text('rules = ["-> fire"]')
    stderr = thinktank.get_stderr("tournament club club/gus --games 1 --out out.json")
    skipped = [entry["file"] for entry in json.loads((working_directory / "out.json").read_text())["skipped"]]
    assert skipped == ["dan.toml.txt", "eve/bot.toml", "fay"]
    assert all(f"Skipped {name}: " in stderr for name in skipped)


@pytest.mark.parametrize("option", ["--set Max-Rules=4", "--config limit.toml"])
def test_given_max_rules_limits_entrants(thinktank, working_directory, option):
    (working_directory / "limit.toml").write_text("max_rules = 4")
    (working_directory / "club").mkdir()
    for rule_count in 3, 4, 5, 40:
        save_brain(Brain.from_rules(*["-> fire"] * rule_count, name=str(rule_count)), f"club/{rule_count}.toml")
    result = thinktank.get_json(f"tournament club --games 1 {option}")
    assert {row["name"] for row in result["standings"]} == {"3", "4"}
    assert "it has 5 rules, and max_rules is 4" in result["skipped"][-1]["reason"]
    assert "it has 5 rules" in thinktank.get_error(f"tournament club/3.toml club/5.toml {option}")
    assert len(thinktank.get_json("tournament club --games 1 --variant showman")["standings"]) == 4


def rate_entrants(schedule, scores):
    matrices = tournament.count_pairwise_results(schedule.participants.max() + 1, schedule.participants, scores)
    return tournament.compute_standings(schedule, scores, *matrices)


def test_round_robin_is_ranked_by_wins_plus_half_draws():
    schedule = tournament.schedule_round_robin(40, 6)
    rng = np.random.default_rng(0)
    standings = rate_entrants(schedule, rng.integers(0, 3 + schedule.participants // 10))
    points = [standing.wins + standing.draws / 2 for standing in standings]
    assert points == sorted(points, reverse=True)
    assert len(set(points)) == len({standing.rating for standing in standings})


def test_ten_to_one_odds_are_400_points_and_unbeaten_rating_is_finite():
    schedule = tournament.schedule_round_robin(2, 1100)
    best, worst = rate_entrants(schedule, (schedule.participants == (np.arange(1100) < 100)[:, None]).astype(int))
    assert best.rating - worst.rating == pytest.approx(400, abs=1)
    best, worst = rate_entrants(schedule, schedule.participants)
    assert -1000 < worst.rating_low < worst.rating_high < 1500 < best.rating_low < best.rating_high < 4000


@pytest.mark.parametrize("schedule", [tournament.schedule_round_robin(4, 20), tournament.schedule_melees(8, 16, 8, 0)])
def test_intervals_cover_true_rating_when_seed_decides_every_match(schedule):
    rng = np.random.default_rng(1)
    is_covered = []
    true_logits = np.linspace(-0.5, 0.5, schedule.participants.max() + 1)
    for _ in range(100):
        performances = true_logits + rng.gumbel(size=(schedule.seed_indices[-1] + 1, len(true_logits)))
        standings = rate_entrants(
            schedule, (1e6 * performances[schedule.seed_indices[:, None], schedule.participants]).astype(int)
        )
        is_covered += [
            standing.rating_low < 1500 + 400 * true_logits[standing.entrant_index] / np.log(10) < standing.rating_high
            for standing in standings
        ]
    assert 0.92 < np.mean(is_covered) < 0.995


@pytest.mark.parametrize("kind", ["", "--melee --set tanks=3"])
def test_entrant_order_does_not_change_results(thinktank, kind):
    orders = "hunter patrol ranger sentry", "sentry ranger hunter patrol"
    first, second = (thinktank.get_json(f"tournament {order} --games 6 {kind}") for order in orders)
    assert first == second


def test_large_tournament_omits_matrix_and_json_skips_table(thinktank, monkeypatch):
    command = f"tournament {'sentry ' * 13} --games 1 --set life=1"
    assert max(map(len, thinktank(command).splitlines())) < 80
    monkeypatch.delattr("arena.cli.output.format_table")
    assert len(thinktank.get_json(command)["wins"]) == 13
