"""Files written by version 0.2.0 (commit 33d2214) load with the values that 0.2.0 read from them.

Each `tests/stored/format-2-*` file has an `.expected.json` file with those values. Neither is ever regenerated.
"""

import json
import shutil
from pathlib import Path

import pytest

from arena.evolution.evolution import StepResult
from arena.matches.baselines import run_benchmark
from arena.storage.replay_file import load_replay
from arena.storage.run_reader import RunReader
from arena.storage.run_writer import RunWriter
from tests.storage.stored_values import read_values

STORED_DIRECTORY = Path(__file__).parents[1] / "stored"
RUN_NAMES = [f"format-2-{name}.run" for name in ("league", "teams", "ecology", "trees", "opponents")]
REPLAY_NAMES = [f"format-2-{name}.replay" for name in ("teams", "ecology", "trees", "opponents")]
#: The checksum at generation 8 when version 0.2.0 resumes each run that is not a league.
RESUMED_CHECKSUMS = {
    "format-2-ecology.run": "da1adc456ca7fbcf",
    "format-2-trees.run": "b9deb0edfc502707",
    "format-2-opponents.run": "94e2e9a34d2bb633",
}


def load_expected_values(file_name):
    """Return the expected values, except those of the two removed settings, and the win rates of champions."""
    values = json.loads((STORED_DIRECTORY / f"{file_name}.expected.json").read_text(encoding="utf-8"))
    return {
        key: value
        for key, value in values.items()
        if key.split(".")[-1] not in ("manoeuvres", "taste") and not key.startswith("champions.strength")
    }


def copy_stored_file(file_name):
    return Path(shutil.copy(STORED_DIRECTORY / file_name, file_name))


@pytest.mark.parametrize("file_name", [*RUN_NAMES, *REPLAY_NAMES, "format-2-settings.toml", "format-2-memory.json"])
def test_loading_returns_every_stored_value_and_does_not_modify_the_file(file_name):
    path, expected = copy_stored_file(file_name), load_expected_values(file_name)
    actual = read_values(path)
    assert {key: actual.get(key, "<missing>") for key in expected} == expected
    assert path.read_bytes() == (STORED_DIRECTORY / file_name).read_bytes()


@pytest.mark.parametrize("file_name", RUN_NAMES)
def test_rewriting_a_run_in_the_current_format_preserves_every_stored_value(file_name):
    path, expected = copy_stored_file(file_name), load_expected_values(file_name)
    run = RunReader(path)
    checkpoints = [run.read_generation(number) for number in run.list_stored_generations()]
    rewritten_path = Path("rewritten.run")
    with RunWriter(rewritten_path) as writer:
        writer.create_file(checkpoints[0])
        writer.hall_of_fame = run.read_hall_of_fame()
        writer.add_step(StepResult(checkpoints[-1], run.read_statistics(), checkpoints))
    actual = read_values(rewritten_path)
    assert {key: actual.get(key, "<missing>") for key in expected} == expected


@pytest.mark.parametrize("file_name", RUN_NAMES)
def test_resuming_a_run_preserves_its_checkpoints_and_statistics(thinktank, file_name):
    path, expected = copy_stored_file(file_name), load_expected_values(file_name)
    assert thinktank.get_json(f"evolve --out {path} --resume --generations 6")["generations"] == 6
    actual = read_values(path)
    for key, values in expected.items():
        if key.startswith(("eras.", "checkpoints.", "statistics.", "champions.")):
            assert actual[key][: len(values)] == values, key


@pytest.mark.parametrize(("file_name", "expected_checksum"), RESUMED_CHECKSUMS.items())
def test_resuming_a_run_gives_the_checksum_of_version_0_2(thinktank, file_name, expected_checksum):
    result = thinktank.get_json(f"evolve --out {copy_stored_file(file_name)} --resume --generations 8")
    assert result["checksum"] == expected_checksum


def test_win_rates_of_champions_are_measured_again():
    """The stored ones are against other masters, under instant motors."""
    hall_of_fame = RunReader(copy_stored_file("format-2-league.run")).read_hall_of_fame()
    assert sorted(hall_of_fame.pending_generations) == sorted(hall_of_fame.champions) == list(range(6))
    champion = hall_of_fame.evaluate_champion(5, None)
    assert champion.benchmark == run_benchmark(champion.brain)


@pytest.mark.parametrize("file_name", [*RUN_NAMES, *REPLAY_NAMES, "format-1-eras.run", "format-1.replay"])
def test_stored_file_keeps_instant_motors_and_its_speeds(file_name):
    path = copy_stored_file(file_name)
    sources = RunReader(path).read_phases() if path.suffix == ".run" else [load_replay(path)]
    keys = "acceleration_time", "turret_acceleration_time", "speed", "turn_rate", "turret_turn_rate", "shell_speed"
    actual = {tuple(getattr(source.settings, key) for key in (*keys, "reload_time")) for source in sources}
    assert actual == {(0, 0, 90, 126.5625, 126.5625, 360, 0.8)}
