"""Benchmarks that run in subprocesses: whole commands, single-thread throughput and the window."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import arena
from arena.benchmarks.engine import generate_pillar_map
from arena.benchmarks.timing import PRODUCT_COLUMN, TimingTable, measure_min_ns
from arena.brains import EVOLVED_BASELINES, SCRIPTED_BASELINES, STYLE_EXAMPLES, save_brain
from arena.viewer.session import PRESET_BY_SESSION
from maps import Map

_MELEE_BRAIN_COUNT = 1000
_IMPORT_STATEMENT = "import numba"
_DUEL_COMMAND = "duel hunter sentry --games 2"
_WINDOW_SECONDS = 5  # duration of frame sampling
_SLOW_WINDOW_SECONDS = 20
SINGLE_THREAD_TITLE = "One thread"
SINGLE_THREAD_COMMAND = "evolve --threads 1"


def run_python(directory: Path, *arguments: str, **variables: str) -> subprocess.CompletedProcess[str]:
    """Run this interpreter and package with `arguments` and environment `variables` in `directory`.

    Returns the completed process, or raises `ChildProcessError` if it fails.
    """
    path = os.pathsep.join(filter(None, [str(Path(arena.__file__).parents[1]), os.environ.get("PYTHONPATH")]))
    variables = {**os.environ, "PYTHONPATH": path, **variables}
    process = subprocess.run(
        [sys.executable, *arguments], cwd=directory, env=variables, capture_output=True, text=True, errors="replace"
    )
    if process.returncode:
        raise ChildProcessError(f"cannot time `python {' '.join(arguments)}`, which failed:\n{process.stderr[-2000:]}")
    return process


def _run_thinktank(directory: Path, command_line: str) -> subprocess.CompletedProcess[str]:
    return run_python(directory, "-m", "arena.cli", *command_line.split())


def _has_compiled(process: subprocess.CompletedProcess[str]) -> bool:
    """Return whether the finished `process` compiled kernels, going by the notice that it prints if so."""
    return "thinktank: compiling" in process.stderr


def run_json_command(directory: Path, command_line: str) -> Any:
    """Return the `--json` result of `command_line`, run in `directory`; repeat the run if it compiled kernels."""
    process = _run_thinktank(directory, f"{command_line} --json")
    return json.loads(
        (_run_thinktank(directory, f"{command_line} --json") if _has_compiled(process) else process).stdout
    )


def _measure_warm_seconds(directory: Path, command_line: str) -> float:
    """Return the duration of `command_line` in seconds. It runs once, or twice if the first run compiled kernels."""
    runs: list[subprocess.CompletedProcess[str]] = []
    measure_once = partial(
        measure_min_ns, lambda: runs.append(_run_thinktank(directory, command_line)), repeats=1, min_seconds=0
    )
    first_ns = measure_once()
    return (measure_once() if _has_compiled(runs[0]) else first_ns) / 1e9


def _prepare_default_commands(directory: Path) -> Iterator[tuple[str, str]]:
    """Yield (row label, command line) for the default suite, creating the input files in `directory` untimed."""
    for name in "duel.gif", "duel.mp4":
        yield f"record hunter sentry --out {name}", f"record hunter sentry --out {name} --force"
    run_json_command(directory, "evolve --seed 0 --seconds 2 --out short.run --force")
    yield "report, on a run of 2 s", "report short.run --out short.html --force"
    entrants = (*SCRIPTED_BASELINES, *EVOLVED_BASELINES, *STYLE_EXAMPLES)
    yield f"tournament of {len(entrants)} built-in brains, 100 games a pair", f"tournament {' '.join(entrants)}"


def _prepare_slow_commands(directory: Path) -> Iterator[tuple[str, str]]:
    """Yield (row label, command line) for --slow, creating the input files in `directory` untimed."""
    run_json_command(directory, "evolve --seed 0 --seconds 10 --out long.run --force")
    yield "report, on a run of 10 s", "report long.run --out long.html --force"
    yield "export --rules 8, from that run", "export long.run --out short.toml --rules 8 --force"
    run_json_command(directory, "evolve --variant showman --seed 0 --seconds 10 --out show.run --force")
    yield "cast, from a showman run of 10 s", "cast show.run --out cast --force"
    (directory / "entrants").mkdir()
    for seed in range(_MELEE_BRAIN_COUNT):
        save_brain(arena.random_brain(seed=seed), directory / "entrants" / f"{seed}.toml")
    yield (
        f"tournament of {_MELEE_BRAIN_COUNT:,} random brains, --melee --games 8",
        "tournament entrants --melee --games 8",
    )
    large_map = generate_pillar_map(500, 20, 20)
    (directory / "large.toml").write_text(large_map.to_toml())
    yield f"{_DUEL_COMMAND}, among {len(large_map.segments):,} walls", f"{_DUEL_COMMAND} --map large.toml"
    yield "study", "study --force"


def benchmark_commands(directory: Path, slow: bool) -> TimingTable:
    """Return the wall times of commands run in `directory`, including the longest ones if `slow`."""
    table = TimingTable("Whole commands", "command", "s")
    table.set_cell(
        f'python -c "{_IMPORT_STATEMENT}"',
        PRODUCT_COLUMN,
        measure_min_ns(partial(run_python, directory, "-c", _IMPORT_STATEMENT)) / 1e9,
    )
    for command_line in "--help", _DUEL_COMMAND:
        table.set_cell(
            command_line, PRODUCT_COLUMN, measure_min_ns(partial(_run_thinktank, directory, command_line)) / 1e9
        )
    for prepare_commands in (
        (_prepare_default_commands, _prepare_slow_commands) if slow else (_prepare_default_commands,)
    ):
        for row, command_line in prepare_commands(directory):
            table.set_cell(row, PRODUCT_COLUMN, _measure_warm_seconds(directory, command_line))
    return table


def benchmark_single_thread(directory: Path, game_map: Map, environment_ns: float | None) -> TimingTable:
    """Return ns per living agent's step on `game_map`, compared with MAgent2 if installed; run in `directory`.

    `environment_ns` is the same cost for `parallel_env`, if measured. `evolve` includes deciding, reproduction and
    saving, whereas MAgent2's agents act at random.
    """
    table = TimingTable(SINGLE_THREAD_TITLE, "interface", "ns an agent-step")
    (directory / "map.toml").write_text(game_map.to_toml(), "utf-8")
    run = run_json_command(
        directory, f"{SINGLE_THREAD_COMMAND} --seconds 4 --seed 0 --map map.toml --out timed.run --force"
    )
    table.set_cell(SINGLE_THREAD_COMMAND, PRODUCT_COLUMN, 1e9 * run["seconds"] / run["tank_ticks"])
    if find_spec("magent2"):  # a subprocess, because OpenMP reads its thread count only at startup
        stdout = run_python(directory, "-m", "arena.benchmarks.magent", OMP_NUM_THREADS="1").stdout
        magent_ns = json.loads(stdout.splitlines()[-1])
        table.set_cell(SINGLE_THREAD_COMMAND, "MAgent2", magent_ns["native"])
        if environment_ns:
            table.set_cell("PettingZoo", PRODUCT_COLUMN, environment_ns)
            table.set_cell("PettingZoo", "MAgent2", magent_ns["pettingzoo"])
    return table


def _profile_window(directory: Path, seconds: float, options: str = "", **variables: str) -> Any:
    """Run `watch` with `options` under `FrameProfiler` for `seconds` of frames, and return its measurements."""
    command_line = (
        f"-m arena.benchmarks.frames {seconds} {time.time()} watch --seed 0 --out watched.run --force {options}"
    )
    # With the dummy driver, audio is mixed but not played.
    process = run_python(directory, *command_line.split(), SDL_AUDIODRIVER="dummy", **variables)
    if not process.stdout.startswith("{"):
        raise ChildProcessError("the window was closed before it was timed; wait until it closes automatically")
    return json.loads(process.stdout.splitlines()[0])


def benchmark_window(directory: Path, slow: bool) -> Iterator[TimingTable]:
    """Yield startup and frame times of `watch`, run in `directory`; `slow` adds every session and a cold start."""
    startup_table = TimingTable("The window's start", "until", "s")
    frame_table = TimingTable("The window's frames", "show", "rate, and ms to draw one")
    seconds = _SLOW_WINDOW_SECONDS if slow else _WINDOW_SECONDS
    _profile_window(directory, 0)  # fills the kernel cache
    sessions = {"Classic": _profile_window(directory, seconds)}
    startups = {"": sessions["Classic"]}  # by the suffix of their row labels
    if slow:
        crowded_map = generate_pillar_map(775, 2, 2)
        (directory / "crowded.toml").write_text(crowded_map.to_toml())
        session_options = {
            name: f"--variant {variant}" for name, variant in PRESET_BY_SESSION.items() if name not in sessions
        }
        session_options[f"64 tanks, {len(crowded_map.segments):,} walls"] = "--set tanks=64 --map crowded.toml"
        sessions |= {name: _profile_window(directory, seconds, options) for name, options in session_options.items()}
        startups[", first-ever start"] = _profile_window(directory, 0, NUMBA_CACHE_DIR=str(directory / "empty cache"))
    for suffix, measurements in startups.items():
        for stage, elapsed in measurements["start"].items():
            startup_table.set_cell(stage + suffix, PRODUCT_COLUMN, elapsed)
    frame_table.rows |= {name: measurements["frames"] for name, measurements in sessions.items()}
    yield from (startup_table, frame_table)
