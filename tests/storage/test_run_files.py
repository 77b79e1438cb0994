"""Run files and replays through the command line: resuming, interruption, corruption and outputs."""

import csv
import io
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from PIL import Image

import arena
from arena.brains import SCRIPTED_BASELINES
from arena.brains.brain import MatchingOptions
from arena.evolution import recording
from arena.settings import VARIANTS
from arena.storage import serialization
from arena.storage.replay_file import load_replay, save_replay
from arena.storage.run_reader import RunReader
from arena.storage.run_writer import RunWriter
from arena.support.file_io import format_csv

EVOLVE = "evolve --set population=16 --seed 3 --out"
PROGRAM = [sys.executable, "-c", "from arena.cli import main; main()"]


@pytest.fixture
def run(thinktank, working_directory):
    thinktank.get_json(f"{EVOLVE} my.run --generations 13")
    return working_directory / "my.run"


def execute_sql(path, statement, *values):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(statement, values)


@pytest.mark.parametrize("variant", VARIANTS)
def test_resumed_run_equals_uninterrupted_run(thinktank, working_directory, variant):
    uninterrupted = thinktank.get_json(f"{EVOLVE} uninterrupted.run --variant {variant} --generations 19")
    thinktank.get_json(f"{EVOLVE} parts.run --variant {variant} --generations 7")
    thinktank.get_json("evolve --out parts.run --resume --generations 12")
    resumed = thinktank.get_json(f"{EVOLVE} parts.run --variant {variant} --resume --generations 19")
    assert resumed["checksum"] == uninterrupted["checksum"]
    assert 0 < resumed["tank_ticks"] < uninterrupted["tank_ticks"]
    expected, actual = RunReader(working_directory / "uninterrupted.run"), RunReader(working_directory / "parts.run")
    assert (expected.read_statistics(), expected.list_stored_generations()) == (
        actual.read_statistics(),
        actual.list_stored_generations(),
    )


def test_checkpoints_and_statistics_are_log_spaced(thinktank, working_directory):
    thinktank.get_json("evolve --out long.run --variant original --generations 2100")
    run = RunReader(working_directory / "long.run")
    numbers = run.list_stored_generations()
    assert numbers[:9] + numbers[-3:] == [0, 1, 2, 3, 4, 6, 8, 12, 16, 1536, 2048, 2100]
    sampled = [row.generation for row in run.read_statistics()]
    assert (sampled[:128], sampled[-2:]) == (list(range(128)), [2048, 2080])
    assert [path.name for path in working_directory.iterdir()] == ["long.run"]


def test_settings_change_is_stored_as_phase(thinktank, run):
    thinktank.get_json("evolve --out my.run --resume --generations 15 --set radar=none --map maze")
    phases = [
        (phase.start_generation, phase.settings.radar, phase.settings.population, phase.game_map.name)
        for phase in RunReader(run).read_phases()
    ]
    assert phases == [(0, "both", 16, "outpost"), (14, "none", 16, "maze")]


def test_run_is_seeded_from_brains_or_another_run(thinktank, run, working_directory):
    thinktank.get_json(f"{EVOLVE} bots.run --generations 0 --from sentry --from hunter")
    population = RunReader(working_directory / "bots.run").read_generation().population
    assert [population.get_brain(index) for index in range(16)] == [
        arena.load_brain("sentry"),
        arena.load_brain("hunter"),
    ] * 8
    thinktank.get_json(f"{EVOLVE} seeded.run --generations 0 --from my.run")
    old, new = (
        RunReader(path).read_generation().population.flatten_genes() for path in (run, working_directory / "seeded.run")
    )
    assert np.array_equal(old, new)


@pytest.mark.parametrize(
    "line",
    [
        f"{EVOLVE} existing.run --generations 1",
        "export my.run --out existing.toml",
        "report my.run --out existing.csv",
        "record my.run --out existing.replay",
        "study survival --seeds 1 --generations 1 --out existing",
    ],
)
def test_overwriting_requires_force(thinktank, run, working_directory, line):
    existing_path = working_directory / next(
        (word for word in line.split() if word.startswith("existing.")), "existing.csv"
    )
    existing_path.write_text("mine")
    assert "--force" in thinktank.get_error(line)
    assert existing_path.read_text() == "mine"
    thinktank.get_json(f"{line} --force")
    assert existing_path.read_bytes() != b"mine"


def test_second_writer_is_rejected(thinktank, run):
    with RunWriter(run):
        for option in "--resume", "--force":
            assert "another process is writing" in thinktank.get_error(f"evolve --out my.run --generations 20 {option}")


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("signal_name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_growing_run_is_readable_and_survives_signal(thinktank, run, signal_name):
    command = [*PROGRAM, "evolve", "--out", run, "--resume", "--seconds", "120"]
    restore_sigint = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job ignores Ctrl-C
    with subprocess.Popen(command, stderr=subprocess.PIPE, preexec_fn=restore_sigint) as process:
        while (seen := RunReader(run).read_generation().number) == 13 and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(getattr(signal, signal_name))
        assert b"Traceback" not in process.communicate()[1]
    saved = RunReader(run).read_generation()
    assert saved.number >= seen > 13
    assert saved.checksum == arena.Evolution(saved.settings, seed=3).run(saved.number).checksum


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
def test_full_disk_preserves_last_save(run):
    limit = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (40_000,) * 2); {PROGRAM[2]}"
    command = [*PROGRAM[:2], limit, "evolve", "--out", run, "--resume", "--generations", "300"]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert (finished.returncode, "cannot save" in finished.stderr) == (2, True)
    assert RunReader(run).read_generation().number == 13


def corrupt_gene_count(path):
    with closing(sqlite3.connect(path)) as database:
        arrays = serialization.unpack_arrays(database.execute("SELECT tanks FROM checkpoints").fetchone()[0])
    execute_sql(
        path,
        "UPDATE checkpoints SET tanks = ?",
        serialization.pack_arrays(arrays | {"population.length": np.full(16, 10**6)}),
    )


@pytest.mark.parametrize(
    ("corrupt_file", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:20_000]), "corrupt"),
        (lambda path: path.write_text("unrelated text"), "complete run file"),
        (lambda path: path.write_text(""), "not a Think Tank run"),
        (lambda path: execute_sql(path, "PRAGMA application_id = 1"), "not a Think Tank run"),
        (lambda path: execute_sql(path, "PRAGMA user_version = 99"), "upgrade Think Tank"),
        (lambda path: execute_sql(path, "DROP TABLE maps"), "corrupt"),
        (lambda path: execute_sql(path, "UPDATE checkpoints SET tanks = x'00'"), "corrupt"),
        (corrupt_gene_count, "gene_count must be from 0 to"),
    ],
)
def test_corrupt_run_is_rejected_and_unmodified(thinktank, run, corrupt_file, message):
    corrupt_file(run)
    before = run.read_bytes()
    for line in "evolve --out my.run --resume --seconds 1", "export my.run --out a.toml", "watch my.run":
        assert message in thinktank.get_error(line)
    assert run.read_bytes() == before


@pytest.mark.parametrize("variant", ["survival", "energy"])
def test_replay_round_trips_within_size_limit(thinktank, working_directory, variant):
    thinktank.get_json(f"{EVOLVE} my.run --generations 5 --variant {variant}")
    assert thinktank.get_json("record my.run --generation 4 --arena 2 --out round.replay")["bytes"] < 200_000
    recorded, replay = (
        recording.record_generation_match(RunReader(working_directory / "my.run").read_generation(4), 1),
        load_replay(working_directory / "round.replay"),
    )
    assert abs(recorded.frames.position - replay.frames.position).max() <= 1 / 32
    for field in "alive", "status", "aim", "heading", "fired", "shots":
        assert np.array_equal(getattr(recorded.frames, field), getattr(replay.frames, field))
    assert (replay.game_map, replay.settings, replay.parents.get_brain(3)) == (
        recorded.game_map,
        recorded.settings,
        recorded.parents.get_brain(3),
    )
    assert "choose one of 0, 1, 2, 3, 4, 5" in thinktank.get_error("record my.run --generation 9 --out b.replay")


def test_longest_random_match_is_within_size_limit(working_directory):
    jittery = replace(arena.Brain.from_rules(), matching=MatchingOptions(unmatched="random"))
    generation = arena.Evolution(arena.Settings(life=300), founders=[jittery]).generation
    save_replay(recording.record_generation_match(generation), working_directory / "long.replay")
    assert len(load_replay(working_directory / "long.replay").frames) == 3601
    assert (working_directory / "long.replay").stat().st_size < 200_000


def test_corrupt_replay_is_rejected(thinktank, working_directory):
    thinktank(f"record {' '.join(SCRIPTED_BASELINES)} --out good.replay")
    good = (working_directory / "good.replay").read_bytes()
    arrays = serialization.unpack_arrays(good)
    newer = np.frombuffer(b'{"version": 9}', np.uint8)
    for content, message in [
        (good[:5000], "corrupt"),
        (b"hello", "not a replay"),
        (serialization.pack_arrays(arrays | {"about": newer}), "upgrade"),
        (
            serialization.pack_arrays(arrays | {"shots.owner": arrays["shots.owner"] + 5}),
            "shots.owner must be from 0 to",
        ),
    ]:
        (working_directory / "bad.replay").write_bytes(content)
        assert message in thinktank.get_error("watch bad.replay")


def test_gif_is_recorded_without_display(thinktank, working_directory):
    thinktank("record hunter rusher --out fight.replay")
    thinktank("record fight.replay --out fight.gif --seconds 2 --width 200")
    with Image.open(working_directory / "fight.gif") as gif:
        assert (gif.size, gif.n_frames) == ((200, 150), 40)


@pytest.mark.usefixtures("short_clips")
def test_report_is_self_contained_and_escapes_names(thinktank, working_directory):
    (working_directory / "map.toml").write_text('name = "<script>alert(1)</script>"\nwidth = 800\nheight = 600')
    thinktank.get_json(f"{EVOLVE} my.run --generations 5 --map map.toml")
    thinktank("report my.run --out page.html --csv metrics.csv")
    page = (working_directory / "page.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert page.count("src=") == page.count('src="data:image/png') + 2 >= 7
    assert page.count('src="data:video/mp4') == 2
    rows = list(csv.DictReader(io.StringIO((working_directory / "metrics.csv").read_text())))
    assert [float(row["moving"]) for row in rows[:-1]] == [
        row.metrics["moving"] for row in RunReader(working_directory / "my.run").read_statistics()
    ]


def test_csv_escapes_formula_prefixes():
    assert format_csv(["=1+1"], [[" @x"], [-2]]).split() == ["'=1+1", "'", "@x", "-2"]
