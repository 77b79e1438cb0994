"""The options that `--help` lists and the keys that `--json` prints match the files in `snapshots`.

After an intended change, run `UPDATE_SNAPSHOTS=1 pytest tests/cli/test_interface_snapshots.py` and review the diff.
A removed or changed line breaks users' scripts, and needs an upgrade step in CHANGELOG.md.
"""

import os
import re
import shutil
from pathlib import Path

import pytest

from arena.cli import COMMANDS, build_app

SNAPSHOT_DIRECTORY = Path(__file__).parent / "snapshots"
STORED_DIRECTORY = Path(__file__).parents[1] / "stored"
INPUT_FILES = {
    "league.run": "format-2-league.run",
    "trees.run": "format-2-trees.run",
    "teams.replay": "format-2-teams.replay",
}
#: For each command, arguments that between them produce every shape of its JSON output.
JSON_ARGUMENTS = {
    "watch": ["--out new.run --generations 1 --set population=8", "trees.run", "teams.replay", "hunter sentry"],
    "evolve": ["--out new.run --generations 1 --set population=8"],
    "export": ["hunter --out hunter.toml", "trees.run --out tree.xml --generation 2 --rules 8 --prune"],
    "explain": ["hunter --map open --set life=5", "trees.run --map open --set life=5"],
    "duel": ["hunter sentry --games 2", "hunter sentry --games 2 --team-size 2"],
    "tournament": ["hunter sentry entrants --games 2", "hunter sentry patrol --games 2 --melee"],
    "study": ["survival original --seeds 2 --generations 1 --set population=8"],
    "adapt": ["--against sentry --then hunter --matches 8 --repeats 1 --genes 4"],
    "play": ["sentry --stand-in hunter --matches 1"],
    "cast": ["league.run --out cast"],
    "stage": ["--against sentry --out tree.xml --generations 1 --set population=8 --set life=5"],
    "report": ["trees.run --out statistics.csv"],
    "record": ["hunter sentry --out duel.replay"],
    "bench": ["--quick --brain hunter", "--rules hunter"],
    "settings": ["--variant survival"],
}
#: Objects whose keys depend on the installed packages or on the run, and are recorded as `*`.
DYNAMIC_KEY_PATHS = re.compile(r"left_out|tables\[]\.rows(\.\*)?|rules\.\w+\.times_as_fast_as|cast")


def assert_matches_snapshot(file_name, lines):
    path = SNAPSHOT_DIRECTORY / file_name
    if os.environ.get("UPDATE_SNAPSHOTS") == "1":
        path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    expected = path.read_text(encoding="utf-8").splitlines()
    assert lines == expected, f"{file_name} differs; if the change is intended, run this test with UPDATE_SNAPSHOTS=1"


def collect_key_paths(value, path=""):
    """Return the dotted path of every key in a JSON value, with `[]` for the items of an array."""
    key_paths = set()
    if isinstance(value, list):
        for item in value:
            key_paths |= collect_key_paths(item, f"{path}[]")
    elif isinstance(value, dict):
        for key, item in value.items():
            key_path = f"{path}.{'*' if DYNAMIC_KEY_PATHS.fullmatch(path) else key}".removeprefix(".")
            key_paths |= {key_path} | collect_key_paths(item, key_path)
    return {key_path for key_path in key_paths if not key_path.endswith("*")}


def format_argument(argument):
    field = argument.field_info
    parts = [*argument.names, "flag" if argument.is_flag() else "value"]
    if field.is_positional:
        parts.append("positional")
    if argument.token_count()[1]:
        parts.append("repeatable")
    if argument.required:
        parts.append("required")
    elif field.default is not field.empty:
        parts.append(f"default={field.default!r}")
    if choices := argument.get_choices():
        parts.append(f"choices={','.join(choices)}")
    return " ".join(parts)


def test_command_names_match_the_snapshot():
    assert_matches_snapshot("commands.txt", list(build_app()))


@pytest.mark.parametrize("command", COMMANDS)
def test_help_options_match_the_snapshot(thinktank, monkeypatch, command):
    monkeypatch.setenv("COLUMNS", "200")
    app = build_app()
    collection = app[command].assemble_argument_collection(default_parameter=app.default_parameter)
    arguments = [argument for argument in collection if argument.show]
    assert_matches_snapshot(f"{command}.options.txt", [format_argument(argument) for argument in arguments])
    help_words = thinktank(f"{command} --help").split()
    assert [name for argument in arguments for name in argument.names if name not in help_words] == []


@pytest.mark.parametrize("command", COMMANDS)
def test_json_keys_match_the_snapshot(thinktank, command):
    for file_name, stored_name in INPUT_FILES.items():
        shutil.copy(STORED_DIRECTORY / stored_name, file_name)
    Path("entrants").mkdir()
    Path("entrants/invalid.toml").write_text("not TOML")
    thinktank("export patrol --out entrants/valid.toml")
    lines = []
    for arguments in JSON_ARGUMENTS[command]:
        lines += [f"# {command} {arguments}", *sorted(collect_key_paths(thinktank.get_json(f"{command} {arguments}")))]
    assert_matches_snapshot(f"{command}.json-keys.txt", lines)
