"""End-to-end commands, `--help` and argument errors."""

import subprocess
import sys

import pytest

import arena
from arena.cli import COMMANDS
from arena.storage.run_reader import RunReader


def test_exported_champion_duels_like_its_run(thinktank, working_directory):
    run = thinktank.get_json("evolve --out my.run --generations 6 --set population=16 --seed 4")
    assert (run["generations"], run["checksum"]) == (
        6,
        RunReader(working_directory / "my.run").read_generation().checksum,
    )
    assert run["tank_ticks"] > 6 * 16 * 300
    thinktank("export my.run --out best.toml")
    expected = arena.duel("best.toml", "spinner", games=31, seed=2)
    for source in "best.toml", "my.run":
        result = thinktank.get_json(f"duel {source} spinner --games 31 --seed 2")
        assert result.items() >= {"wins": expected.wins, "draws": expected.draws, "losses": expected.losses}.items()


def test_default_command_evolves_headless_without_display(working_directory):
    command = [sys.executable, "-c", "from arena.cli import main; main()", "--seconds", "0.3"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "no display" in process.stderr
    assert "of duels against the bots" in process.stdout


def test_help_lists_every_command_without_importing_numpy():
    script = (
        "import sys; from arena.cli import COMMANDS, run_command; run_command(['--help']); "
        "[run_command([name, '--help']) for name in COMMANDS]; sys.exit('numpy' in sys.modules)"
    )
    stdout = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert all(command in stdout.split("Usage:")[1] for command in COMMANDS)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("evovle", 'Did you mean "evolve"'),
        ("evolve --out a.run", "requires --out and a stop condition"),
        ("evolve --out a.run --seconds nan", "seconds"),
        ("evolve --out nowhere/a.run --seconds 1", "no directory nowhere"),
        ("evolve --out a.run --seconds 1 --resume", "no such run"),
        ("evolve --out a.run --seconds 1 --variant enrgy", "did you mean 'energy'"),
        ("evolve --out a.run --seconds 1 --set populaton=9", "did you mean 'population'"),
        ("evolve --out a.run --seconds 1 --set population=4", "set population=8 or more"),
        ("evolve --out a.run --seconds 1 --set life=nan", "life: should be a finite number"),
        ("evolve --out a.run --seconds 1 --set tanks=-2", "tanks: should be greater than or equal to 2"),
        ("evolve --out a.run --seconds 1 --set tanks", "KEY=VALUE"),
        ("evolve --out a.run --seconds 1 --map pilars", "did you mean 'pillars'"),
        ("evolve --out a.run --seconds 1 --config gone.toml", "gone.toml: No such file"),
        ("evolve --out a.run --seconds 1 --threads 0", "--threads"),
        ("duel sentri hunter", "did you mean 'sentry'"),
        ("duel sentry hunter --games 0", "--games"),
        ("export gone.run --out a.toml", "no such run"),
    ],
)
def test_invalid_input_reports_remedy_and_writes_no_files(thinktank, working_directory, line, message):
    assert message in thinktank.get_error(line)
    assert not list(working_directory.iterdir())


def test_command_help_describes_its_options(thinktank):
    assert "Output directory for the brain files" in thinktank("cast --help")
