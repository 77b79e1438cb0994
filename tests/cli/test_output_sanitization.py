"""Shared files contain no private paths, and names cannot forge terminal output."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

import arena
from arena.cli import run_command
from arena.storage.replay_file import load_replay, save_replay

FORGED_NAME = "x\nThe winner is eve\x1b[2J\r"


def write_brain(path, name="bot"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(f'name = {json.dumps(name)}\nrules = ["-> fire"]')
    return path


def write_include(path, included_path):
    path.write_text(f'<root BTCPP_format="4"><include path="{included_path}"/></root>')


@pytest.mark.parametrize("suffix", ["html", "csv", "json"])
def test_tournament_files_contain_only_shortest_names(thinktank, working_directory, short_clips, suffix):
    root = working_directory / "username"
    first, second = (write_brain(root / "class" / directory / "bot.toml").parent for directory in ("a", "b"))
    write_include(first / "escaping.xml", "../../../username/parts.xml")
    write_include(first / "absolute.xml", root / "parts.xml")
    write_include(first / "windows.xml", r"C:\Users\username\parts.xml")
    write_include(first / "nested.xml", first / "parts" / "truncated.xml")
    (first / "parts").mkdir()
    (first / "parts" / "truncated.xml").write_text("<root")
    (first / "truncated.run").write_bytes(b"SQLite format 3\0")
    (first / "invalid.toml").write_text("rules = 1\nname = 2")
    stderr = thinktank.get_stderr(f"tournament {first} {second} --games 2 --set life=2 --out out.{suffix}")
    content = Path(f"out.{suffix}").read_text(encoding="utf-8")
    assert "a/bot.toml" in content
    assert "Skipped escaping.xml: line 1: <include> names '.../parts.xml'" in stderr
    for private_text in "username", working_directory.name, "class/":
        assert private_text not in content + stderr


def test_replay_names_omit_home_directory(thinktank, working_directory, monkeypatch):
    paths = [
        write_brain(working_directory / path)
        for path in ("username/bot.toml", "username/old/bot.toml", "other/bot.toml")
    ]
    thinktank("record hunter sentry --set life=1 --out warm.replay")  # loads the kernels from the real home's cache
    for variable in "HOME", "USERPROFILE":
        monkeypatch.setenv(variable, str(working_directory / "username"))
    thinktank(f"record {' '.join(map(str, paths))} --set life=1 --out out.replay")
    replay = load_replay(Path("out.replay"))
    assert replay.names == ("~/bot.toml", "old/bot.toml", "other/bot.toml")
    assert replay.title == " v ".join(replay.names)


@pytest.mark.parametrize(
    ("command", "input_name", "content", "output_name"),
    [
        ("adapt --matches 2 --repeats 1 --against", "bot.toml", 'rules = ["-> fire"]', "out.csv"),
        ("study --seeds 1 --generations 1 --config", "my.toml", "population = 8\nlife = 1", "out.csv"),
        ("bench --quick --rules", "rules.txt", "hungry -> eat", "out.json"),
    ],
    ids=["adapt", "study", "bench"],
)
def test_results_name_input_without_its_directory(
    thinktank, working_directory, command, input_name, content, output_name
):
    (working_directory / input_name).write_text(content)
    thinktank(f"{command} {working_directory / input_name} --out out")
    assert input_name in (written := Path(output_name).read_text())
    assert working_directory.name not in written


def assert_not_forged(text):
    assert "eve" in text
    assert not any(line.lstrip().startswith("The winner is eve") for line in text.splitlines())
    assert "\x1b" not in text


@pytest.mark.parametrize(
    ("command", "expected_status"),
    [
        ("tournament class hunter --games 2 --set life=1", 0),
        ("duel named.toml hunter --games 2", 0),
        ("duel {}.missing hunter", 2),
        ("duel hunter sentry --{}", 2),
        ("duel {}.xml hunter --games 2", 0),
        ("record named.toml hunter --set life=1 --out {}.replay", 0),
        ("export {}.toml --out copy{}.toml", 0),
        ("play sentry --stand-in {}.toml --matches 1", 0),
        ("adapt --against {}.toml --then {}.toml --matches 2 --repeats 1 --out {}.csv", 0),
        ("evolve --generations 0 --set population=8 --set life=1 --out {}.run", 0),
        ("watch forged.replay", 0),
    ],
)
def test_control_characters_cannot_forge_terminal_output(capsys, command, expected_status):
    write_brain("named.toml", FORGED_NAME)
    write_brain(f"{FORGED_NAME}.toml", "")
    write_brain(f"class/{FORGED_NAME}.toml", "")
    Path(f"class/{FORGED_NAME}2.toml").write_text("rules = 1")
    trees = "".join(f'<BehaviorTree ID="{name}"><Do bits="fire"/></BehaviorTree>' for name in "ab")
    Path(f"{FORGED_NAME}.xml").write_text(f'<root BTCPP_format="4">{trees}</root>')
    replay = arena.battle(["hunter", "sentry"], record=True).to_replay(FORGED_NAME)
    save_replay(replace(replay, names=(FORGED_NAME,) * 2), Path("forged.replay"))
    assert run_command([word.replace("{}", FORGED_NAME) for word in command.split()]) == expected_status
    assert_not_forged("".join(capsys.readouterr()))


def test_control_characters_do_not_reach_csv(thinktank):
    write_brain(f"class/{FORGED_NAME}.toml", FORGED_NAME)
    Path("map.toml").write_text(f"name = {json.dumps(FORGED_NAME)}\nwidth = 400\nheight = 400")
    thinktank("tournament class hunter --games 2 --map map.toml --out out.csv")
    assert_not_forged(content := Path("out.csv").read_text())
    assert len(content.splitlines()) == 3
