"""Fixtures and settings for all tests."""

import json
import os

import pytest
from hypothesis import settings

os.environ["SDL_VIDEODRIVER"] = os.environ["SDL_AUDIODRIVER"] = "dummy"
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    """Run each test in an empty directory, which also contains the user's data directory."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("platformdirs.user_data_path", lambda name: tmp_path / "data")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    return tmp_path


@pytest.fixture
def short_clips(monkeypatch):
    """Make the videos in reports 160 pixels wide and one second long."""
    monkeypatch.setattr("arena.reports.pages._VIDEO_WIDTH", 160)
    for page in "run_report", "tournament_report":
        monkeypatch.setattr(f"arena.reports.{page}._CLIP_SECONDS", 1)


class CommandLine:
    """Runs `thinktank` commands in this process and asserts their exit status. A call returns standard output."""

    def __init__(self, capsys):
        self._capsys = capsys

    def _run_command(self, command, expected_status):
        from arena.cli import run_command

        assert run_command(command.split()) == expected_status, self._capsys.readouterr().err
        return self._capsys.readouterr()

    def __call__(self, command):
        return self._run_command(command, 0).out

    def get_stderr(self, command):
        return self._run_command(command, 0).err

    def get_json(self, command):
        return json.loads(self(f"{command} --json"))

    def get_error(self, command):
        captured = self._run_command(command, 2)
        assert captured.out == ""
        return captured.err


@pytest.fixture
def thinktank(capsys):
    return CommandLine(capsys)
