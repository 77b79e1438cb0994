"""Saving never overwrites another file, and survives a reader that blocks the replace, as on Windows."""

import shutil
import sqlite3
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import pytest

from arena import Evolution
from arena.evolution.evolution import StepResult
from arena.storage.run_reader import RunReader
from arena.storage.run_writer import RunWriter
from arena.support import file_io
from arena.viewer.run_model import LiveRun
from maps import InputError

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture
def generation():
    return RunReader(STORED / "format-1.run").read_generation()


@pytest.fixture
def blocked_names(monkeypatch):
    """The names of the files that cannot be replaced. A save is due after every step."""
    names = set()
    original = Path.replace

    def replace_unless_blocked(source, target):
        if Path(target).name in names:
            raise PermissionError(13, "Access is denied")
        return original(source, target)

    monkeypatch.setattr(Path, "replace", replace_unless_blocked)
    monkeypatch.setattr("arena.support.file_io._IN_USE_TIMEOUT_SECONDS", 0.1)
    monkeypatch.setattr("arena.storage.run_writer._SAVE_INTERVAL_SECONDS", 0)
    monkeypatch.setattr("arena.storage.run_writer._MAX_SAVE_TIME_FRACTION", float("inf"))
    return names


def make_step(generation, number):
    later = replace(generation, number=number)
    return StepResult(later, [], [later])


def execute_sql(path, statement):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(statement)


def write_foreign_database(path):
    path.unlink()
    execute_sql(path, "CREATE TABLE addresses (name)")


@pytest.mark.parametrize(
    "write_other_file",
    [
        write_foreign_database,
        lambda path: execute_sql(path, "PRAGMA user_version = 99"),
        lambda path: path.write_bytes((STORED / "format-1-eras.run").read_bytes()[:9000]),
        lambda path: path.write_text("SQLite notes"),
    ],
    ids=["foreign database", "newer format", "another truncated run", "text"],
)
def test_other_file_at_the_run_path_is_not_overwritten(working_directory, generation, write_other_file):
    path = working_directory / "my.run"
    with RunWriter(path) as writer:
        writer.create_file(generation)
        write_other_file(path)
        expected = path.read_bytes()
    assert path.read_bytes() == expected
    assert RunReader(working_directory / "my-2.run").read_generation().checksum == generation.checksum


def test_directory_at_the_run_path_does_not_lose_the_run(working_directory, generation):
    with RunWriter(working_directory / "my.run") as writer:
        writer.create_file(generation)
        writer.path.unlink()
        writer.path.mkdir()
    assert RunReader(working_directory / "my-2.run").list_stored_generations() == [2]


def test_blocked_save_is_retried_when_next_due(working_directory, generation, blocked_names):
    path = working_directory / "my.run"
    messages = []
    with RunWriter(path) as writer:
        writer.on_warning = messages.append
        writer.create_file(generation)
        blocked_names.add("my.run")
        for number in 3, 4:
            writer.add_step(make_step(generation, number))
        assert (RunReader(path).list_stored_generations(), writer.take_snapshot().list_stored_generations()) == (
            [2],
            [2, 3, 4],
        )
        blocked_names.clear()
        writer.save_if_due()
        assert RunReader(path).list_stored_generations() == [2, 3, 4]
    assert [entry.name for entry in working_directory.iterdir()] == ["my.run"]
    assert ["open in another program" in message for message in messages] == [True]


def test_blocked_final_save_goes_to_a_reported_path(thinktank, working_directory, blocked_names):
    shutil.copy(STORED / "format-1.run", "my.run")
    blocked_names.add("my.run")
    messages = thinktank.get_stderr("evolve --out my.run --resume --generations 4 --json")
    assert "so this run is saved in my-2.run" in messages
    assert (
        RunReader(working_directory / "my.run").list_stored_generations(),
        RunReader(working_directory / "my-2.run").list_stored_generations(),
    ) == ([0, 1, 2], [0, 1, 2, 3, 4])


def test_final_save_that_fails_everywhere_raises(working_directory, generation, blocked_names):
    blocked_names.update(["my.run", "my-2.run"])
    (working_directory / "my.run").write_text("forced")
    with pytest.raises(InputError, match="cannot save"), RunWriter(working_directory / "my.run") as writer:
        writer.create_file(generation, overwrite=True)


def test_other_outputs_wait_for_a_reader(working_directory, blocked_names, monkeypatch):
    path = working_directory / "opponent.json"
    path.write_text("old")
    blocked_names.add(path.name)
    with pytest.raises(InputError, match="open in another program"):
        file_io.write_atomically(path, "new", overwrite=True)
    monkeypatch.setattr("time.sleep", lambda _: blocked_names.clear())
    file_io.write_atomically(path, "new", overwrite=True)
    assert path.read_text() == "new"


def test_blocked_final_save_of_a_window_is_reported_in_the_terminal(working_directory, generation, blocked_names):
    terminal_messages = []

    @contextmanager
    def open_run():
        with RunWriter(working_directory / "my.run") as writer:
            writer.on_warning = terminal_messages.append
            writer.create_file(generation)
            blocked_names.add("my.run")
            yield Evolution(resume=generation), writer

    live_run = LiveRun(working_directory / "my.run", open_run, generation_limit=3)
    live_run._produce_generations()
    assert (live_run.path.name, RunReader(live_run.path).read_generation().number) == ("my-2.run", 3)
    assert terminal_messages[-1].endswith(f"saved in {live_run.path}.")
