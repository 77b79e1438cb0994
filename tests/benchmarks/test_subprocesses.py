"""Benchmarks that run subprocesses. The processes are faked, and the real parser validates their command lines."""

import json
import subprocess
import time
from importlib.util import find_spec
from itertools import islice
from types import SimpleNamespace

import pytest

import maps
from arena.benchmarks import commands, engine, frames, report
from arena.benchmarks.timing import PRODUCT_COLUMN
from arena.cli import build_app

WINDOW_TIMINGS = {"start": {"window": 1.0}, "frames": {"a second": 60.0}}


@pytest.fixture
def process_log(monkeypatch):
    """A process takes 2 s, or 30 s if it is the first of its command, which has to compile."""
    lines = []
    app = build_app()
    now = [0]

    def run_fake_python(working_directory, *arguments, **variables):
        line = arguments[{"arena.cli": 2, "arena.benchmarks.frames": 4}.get(arguments[1], len(arguments)) :]
        if line and line not in [known for known, _ in lines]:
            app.parse_args(line, exit_on_error=False)
        cold = line[:1] not in [known[:1] for known, _ in lines]
        lines.append((line, variables))
        now[0] += (30 if cold else 2) * 10**9
        result = {
            "seconds": 30 if cold else 2,
            "tank_ticks": 10**7,
            "native": 900,
            "pettingzoo": 8000,
            **WINDOW_TIMINGS,
        }
        return subprocess.CompletedProcess(arguments, 0, json.dumps(result), "thinktank: compiling" if cold else "")

    monkeypatch.setattr(commands, "run_python", run_fake_python)
    monkeypatch.setattr(time, "perf_counter_ns", lambda: now[0])
    return lines


def test_run_python_reports_subprocess_failure(working_directory):
    with pytest.raises(ChildProcessError, match="nonsense"):
        commands.run_python(working_directory, "-m", "arena.cli", "nonsense")


@pytest.mark.parametrize(("slow", "row_count"), [(False, 7), (True, 13)])
def test_command_timings_exclude_compilation(process_log, working_directory, monkeypatch, slow, row_count):
    monkeypatch.setattr(commands, "_MELEE_BRAIN_COUNT", 2)
    monkeypatch.setattr(commands, "generate_pillar_map", lambda *_: engine.generate_pillar_map(15))
    assert list(commands.benchmark_commands(working_directory, slow).rows.values()) == [{PRODUCT_COLUMN: 2}] * row_count


@pytest.mark.parametrize("installed", [False, True])
def test_single_thread_table_includes_magent_if_installed(process_log, working_directory, monkeypatch, installed):
    monkeypatch.setattr(commands, "find_spec", lambda name: installed)
    table = commands.benchmark_single_thread(working_directory, maps.load(), 1000)
    assert report.format_headline([table]) == ["One thread evolves 5.00 million tank-ticks a second."]
    expected_rows = [["evolve --threads 1", "200", "900", "4.50"], ["PettingZoo", "1,000", "8,000", "8.00"]]
    assert report.tabulate_timings(table)[1] == (expected_rows if installed else [expected_rows[0][:2]])
    assert process_log[-1][1] == ({"OMP_NUM_THREADS": "1"} if installed else {})


@pytest.mark.skipif(not find_spec("magent2"), reason="MAgent2 is optional")
def test_magent_steps_yield_alive_counts():
    from arena.benchmarks import magent

    assert list(islice(magent._step_native(), 2)) == [1000, 1000]
    assert list(islice(magent._step_pettingzoo(), 2)) == [12, 12]


def test_slow_window_benchmark_covers_sessions_large_map_and_cold_start(process_log, working_directory):
    startup_table, frame_table = commands.benchmark_window(working_directory, slow=True)
    assert list(frame_table.rows) == ["Classic", "League", "Ecology", "Teams", "64 tanks, 3,104 walls"]
    assert list(startup_table.rows) == ["window", "window, first-ever start"]
    assert ["NUMBA_CACHE_DIR" in variables for _, variables in process_log] == [False] * 6 + [True]


def test_profiler_samples_frames_after_evolution_starts(monkeypatch, capsys):
    now = [100.0]
    closed = []
    monkeypatch.setattr(frames, "time", SimpleNamespace(time=lambda: now[0], perf_counter=lambda: now[0]))
    playback = SimpleNamespace(replay=None)
    run_model = SimpleNamespace(latest=None)
    controllers = SimpleNamespace(playback=playback, run_model=run_model, close=lambda: closed.append(1))
    window = SimpleNamespace(controllers=controllers, loading_screen=SimpleNamespace(is_prerecorded=True))
    run_frame = frames.FrameProfiler(0.99, launch_time=99).wrap_frame(
        lambda _, seconds: now.append(now.pop() + seconds)
    )
    run_frame(window, 1)
    window.loading_screen.is_prerecorded = False
    run_frame(window, 1)
    window.loading_screen = None
    playback.replay = "replay"
    run_model.latest = SimpleNamespace(number=2)
    while not closed:
        run_frame(window, 0.005)
        now[0] += 0.015
    result = json.loads(capsys.readouterr().out)
    assert result["start"] == pytest.approx({"window": 2, "battle": 3, "evolving": 3.005})
    assert result["frames"] == pytest.approx({"a second": 50, "median ms": 5, "99th percentile ms": 5})
