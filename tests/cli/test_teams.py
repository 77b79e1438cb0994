"""Teams on the command line."""

import re
from pathlib import Path

import pytest

import arena
from arena.cli import run_command
from arena.storage.replay_file import load_replay
from tests.test_docs import find_code_blocks

TEAM_METRIC_KEYS = {"spacing", "focus", "friendly"}


@pytest.fixture(scope="module")
def team_run(tmp_path_factory):
    path = tmp_path_factory.mktemp("teams") / "teams.run"
    assert (
        run_command(f"evolve --variant teams --set population=16 --set life=5 --generations 1 --out {path}".split())
        == 0
    )
    return path


@pytest.fixture
def pack_brain():
    Path("pack.toml").write_text(dict(find_code_blocks("guides/teams.md"))["toml"])
    return arena.load_brain("pack.toml")


def test_documented_team_commands_run_without_warnings(thinktank, pack_brain):
    for line in next(code for language, code in find_code_blocks("guides/teams.md") if language == "sh").splitlines():
        assert "lacks" not in thinktank.get_stderr(line.removeprefix("thinktank "))
    replay = load_replay(Path("three.replay"))
    assert set(zip(replay.names, replay.teams, strict=True)) == {("pack", 0), ("hunter", 1), ("patrol", 2)}


def test_team_duel_matches_python_api_and_tournament(thinktank):
    expected = arena.duel("hunter", "patrol", 10, settings=arena.Settings(team_size=3))
    result = thinktank.get_json("duel hunter patrol --games 10 --team-size 3 --chart duel.png")
    assert (result["wins"], result["draws"], result["losses"]) == (expected.wins, expected.draws, expected.losses)
    assert [set(side) for side in result["teamwork"]] == [TEAM_METRIC_KEYS] * 2
    standings = thinktank.get_json("tournament hunter patrol --games 10 --team-size 3 --map outpost")["standings"]
    assert {row["name"]: row["wins"] for row in standings} == {"hunter": expected.wins, "patrol": expected.losses}


@pytest.mark.parametrize(("option", "team_size"), [("", 4), ("--team-size 20", 20), ("--team-size 1", None)])
def test_team_size_option_overrides_stored_setting(thinktank, team_run, option, team_size):
    assert thinktank.get_json(f"duel {team_run} hunter --games 2 {option}").get("team_size") == team_size


@pytest.mark.parametrize("variant", ["original", "ecology"])
def test_team_size_works_with_steady_state_variants(thinktank, variant):
    assert "teams of 6" in thinktank(f"duel hunter patrol --games 2 --team-size 6 --variant {variant}")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"record {'hunter ' * 9} --team-size 2 --out a.replay", "allows 8 teams, got 9"),
        ("duel hunter patrol --team-size 400", "has room for"),
        ("tournament hunter patrol sentry --melee --team-size 300", "has room for"),
        ("duel hunter patrol --team-size 0", "team-size"),
    ],
)
def test_oversized_teams_are_rejected(thinktank, line, message):
    assert message in thinktank.get_error(line)


@pytest.mark.parametrize("as_tree", [False, True])
def test_explain_reports_radio_calls(thinktank, as_tree):
    brain = arena.Brain.from_rules(
        "-> forward", "tankAheadChassis -> call", "callLeft -> spinLeft", "allyInLine -> aimLeft", "call -> fire"
    )
    arena.save_brain(brain.to_tree() if as_tree else brain, path := "caller.xml" if as_tree else "caller.toml")
    result = thinktank.get_json(f"explain {path} --set life=5 --map open")
    annotated_rows = [row for row in result["rules"] if row["notes"]]
    assert min(row["number"] for row in annotated_rows) > len(result["rules"]) - (3 if as_tree else 1)
    assert any("call is a momentary action" in note["text"] for row in annotated_rows for note in row["notes"])
    assert result["team_size"] == 4
    assert re.search(r"calls \d+% of the time", result["summary"])
    assert "nobody hears the call" in thinktank(f"explain {path} --set life=2 --map open --set radio=false")


def test_team_run_supports_record_cast_and_export(thinktank, team_run):
    thinktank(f"record {team_run} --out round.replay")
    assert load_replay(Path("round.replay")).teams == (0, 1) * 4
    assert "--team-size" in thinktank.get_error(f"record {team_run} --team-size 2 --out other.replay")
    assert all(metrics["spacing"] > 0 for metrics in thinktank.get_json(f"cast {team_run} --out cast")["cast"].values())
    assert thinktank.get_json(f"export {team_run} --out best.toml")["rules"] == len(arena.load_brain("best.toml").genes)


@pytest.mark.parametrize("team_size", [1, 2])
def test_study_reports_team_metrics_only_for_teams(thinktank, team_size):
    overrides = f"--set team_size={team_size} --set replacement=rounds --set population=16"
    text = thinktank(f"study energy {overrides} --seeds 1 --generations 2 --out s")
    columns = set(Path("s.csv").read_text().splitlines()[0].split(","))
    assert (
        {name in columns for name in (*TEAM_METRIC_KEYS, "carries_radio")} == {"Joint hits" in text} == {team_size > 1}
    )
