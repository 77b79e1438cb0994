"""Evolved genomes survive settings changes, seeding, export, and deletion or truncation of the run file."""

import csv
import shutil
import sqlite3
import threading
from collections import Counter
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import arena
from arena import Evolution, Settings, load_brain, save_brain
from arena.brains import EVOLVED_BASELINES, SCRIPTED_BASELINES, TreeBrain
from arena.brains.brain import MatchingOptions
from arena.evolution.hall_of_fame import Champion, HallOfFame
from arena.matches.baselines import WinRate, compute_win_rate, run_benchmark
from arena.reports.run_report import render_run_report
from arena.settings import resolve_settings
from arena.storage.run_reader import RunReader
from arena.storage.run_writer import RunWriter
from maps import InputError
from tests.scenes import GUNNER, IDLE, SMALL

EVOLVE = "evolve --set population=16 --seed 3 --out"
RESUME = "evolve --out my.run --resume"


@pytest.fixture
def run(thinktank, working_directory):
    thinktank.get_json(f"{EVOLVE} my.run --generations 13")
    return working_directory / "my.run"


def list_brains(generation):
    return generation.population.to_brains()


def test_shrinking_population_keeps_fittest_and_growing_restores_rest():
    weak = [replace(IDLE, genes=[[0, 0, 1 << 7, 1 << 7]] * count) for count in range(30)]
    evolution = Evolution(Settings(population=32), founders=[*weak, "hunter", "rusher"])
    before = evolution.generation
    game_map = before.game_map
    step = evolution.change_settings(Settings(population=2, tanks=2), game_map)
    assert set(list_brains(step.generation)) == {load_brain("hunter"), load_brain("rusher")}
    assert [checkpoint.number for checkpoint in step.checkpoints] == [0, 1]
    evolution.change_settings(resolve_settings("original"), game_map)
    assert Counter(list_brains(evolution.change_settings(before.settings, game_map).generation)) == Counter(
        list_brains(before)
    )


def test_settings_change_stores_previous_generation_and_supports_undo(thinktank, run):
    original = RunReader(run).read_generation()
    stderr = thinktank.get_stderr(f"{RESUME} --variant original --generations 20 --json")
    assert "population from 16 to 8" in stderr
    thinktank.get_json(f"{RESUME} --set population=16 --generations 21")
    assert len({brain.genes.tobytes() for brain in list_brains(RunReader(run).read_generation())}) > 12
    assert list_brains(RunReader(run).read_generation(13)) == list_brains(original)
    for number, population in (22, 8), (23, 16):
        thinktank.get_json(f"{RESUME} --undo --generations {number}")
        assert RunReader(run).read_generation().settings.population == population
    assert (RunReader(run).read_generation().checksum, RunReader(run).read_generation().settings) == (
        original.checksum,
        original.settings,
    )
    assert "no change to undo" in thinktank.get_error(f"{RESUME} --undo --generations 30")


def test_run_resumes_from_any_checkpoint(thinktank, run):
    early = RunReader(run).read_generation(4).checksum
    assert thinktank.get_json(f"{RESUME} --from-generation 4 --generations 14")["checksum"] == early
    assert (
        thinktank.get_json(f"{EVOLVE} seeded.run --from my.run --from-generation 4 --generations 0")["checksum"]
        == early
    )
    before = run.read_bytes()
    assert "choose one of" in thinktank.get_error(f"{RESUME} --from-generation 5 --generations 20")
    assert run.read_bytes() == before


def test_seed_sources_get_equal_shares_and_keep_matching_options(thinktank, run):
    first = replace(load_brain("sentry"), matching=MatchingOptions(choose="first"))
    save_brain(first, "first.toml")
    stderr = thinktank.get_stderr(
        f"{EVOLVE} seeded.run --from my.run --from hunter --from first.toml --generations 0 --json"
    )
    counts = Counter(list_brains(RunReader(Path("seeded.run")).read_generation()))
    assert (counts.pop(load_brain("hunter")), counts.pop(first), "choose=first" in stderr) == (5, 5, True)
    assert set(counts) <= set(list_brains(RunReader(run).read_generation()))
    thinktank.get_json("evolve --out seeded.run --resume --set life=20 --generations 1")
    assert first in list_brains(RunReader(Path("seeded.run")).read_generation())


@pytest.mark.parametrize("choose", ["all", "first", "specific"])
def test_rule_brain_seeds_tree_run_as_equivalent_tree(choose):
    rules = replace(load_brain("hunter"), matching=MatchingOptions(choose=choose))
    (tree,) = set(
        list_brains(Evolution(resolve_settings("trees").with_changes(population=12), founders=[rules]).generation)
    )
    assert isinstance(tree, TreeBrain)
    assert np.array_equal(arena.duel(tree, "rusher", 6).stats, arena.duel(rules, "rusher", 6).stats)
    with pytest.raises(InputError, match="keep brain=rules"):
        replace(rules, matching=MatchingOptions(actions="latched")).to_tree()


def test_champion_is_best_of_run_under_current_score():
    hall_of_fame = HallOfFame(
        [Champion(0, load_brain("hunter")), Champion(1, GUNNER), Champion(2, load_brain("sentry"))]
    )
    newest = replace(Evolution(SMALL, founders=[IDLE]).generation, number=9)
    assert hall_of_fame.select_best(newest, None).generation == 0
    assert (
        hall_of_fame.select_best(
            replace(newest, settings=SMALL.with_changes(score="hit-ratio", life=300)), None
        ).generation
        != 1
    )
    assert (
        hall_of_fame.select_best(
            replace(newest, settings=SMALL.with_changes(score="hit-ratio", radar="none")), None
        ).generation
        < 2
    )


def test_export_considers_generations_before_restart(thinktank, working_directory):
    evolution = Evolution(SMALL, founders=["hunter"])
    with RunWriter(working_directory / "my.run") as writer:
        writer.create_file(evolution.generation)
        writer.add_step(evolution.restart_population())
    assert thinktank.get_json("export my.run --out best.toml")["generation"] == 0
    assert load_brain("best.toml") == load_brain("hunter")


def test_champion_of_fixed_radar_run_has_fixed_cone():
    champion = Evolution(SMALL.with_changes(radar_shape="fixed", radar_field=20, radar_range=500)).champion()
    assert (champion.radar.turret.field, champion.radar.turret.range) == (20, 500)


def test_reported_win_rate_matches_exported_champion(thinktank, run):
    thinktank("report my.run --csv metrics.csv")
    with Path("metrics.csv").open() as file:
        (row,) = [row for row in csv.DictReader(file) if row["generation"] == "12"]
    thinktank("export my.run --generation 12 --out twelve.toml")
    measured = np.mean([arena.duel("twelve.toml", name, 300, seed=7).wins / 300 for name in SCRIPTED_BASELINES])
    assert float(row["strength_low"]) < measured < float(row["strength_high"]) < float(row["strength_low"]) + 0.12
    masters = compute_win_rate(run_benchmark(load_brain("twelve.toml")), EVOLVED_BASELINES)
    assert [float(row[f"masters{part}"]) for part in ("", "_low", "_high")] == [
        masters.fraction,
        *masters.confidence_interval,
    ]
    assert masters.games == 360


def test_benchmark_without_evolved_baselines_is_repeated():
    hall_of_fame = HallOfFame([Champion(3, load_brain("hunter"), dict.fromkeys(SCRIPTED_BASELINES, WinRate(0, 60)))])
    assert hall_of_fame.pending_generations == [3]
    strength = hall_of_fame.evaluate_champion(3, None).benchmark
    assert (tuple(strength), hall_of_fame.pending_generations) == (SCRIPTED_BASELINES + EVOLVED_BASELINES, [])
    assert compute_win_rate(strength).wins > 100


def test_benchmark_uses_default_world_with_required_sensors(thinktank):
    idle = Evolution(resolve_settings("energy").with_changes(population=8), founders=[IDLE])
    assert compute_win_rate(idle.hall_of_fame.evaluate_champion(0, None).benchmark).fraction < 0.05
    plain = arena.Brain.from_rules("-> forwardLeftTread forwardRightTread turnTurretLeft")
    alarmed = arena.Brain.from_rules(*plain.format_genes(), "proximityAlarm -> fire")
    assert compute_win_rate(run_benchmark(alarmed)).wins > compute_win_rate(run_benchmark(plain)).wins
    assert WinRate(8, 10).confidence_interval == pytest.approx((0.490, 0.943), abs=1e-3)


def test_single_run_sets_world_and_missing_sensor_is_reported(thinktank):
    save_brain(arena.Brain.from_rules("-> forwardLeftTread turnTurretLeft", "proximityAlarm -> fire"), "ear.toml")
    flags = "--set alarm=true --set radar=none"
    thinktank.get_json(f"{EVOLVE} my.run --generations 0 --from ear.toml {flags}")
    for command in "duel", "tournament":
        assert "ear.toml reads proximityAlarm, which this world lacks; add --set alarm=true" in thinktank.get_stderr(
            f"{command} ear.toml spinner --games 2"
        )
    assert thinktank.get_json("duel my.run sentry") == thinktank.get_json(f"duel ear.toml sentry {flags}")
    assert thinktank.get_json("duel my.run sentry --variant survival") == thinktank.get_json("duel ear.toml sentry")


def test_single_run_enables_sensors_that_its_champion_does_not_read(thinktank):
    save_brain(arena.Brain.from_rules("-> aimRight", "leadAhead -> fire", "heardLeft -> veerLeft"), "sight.toml")
    save_brain(arena.Brain.from_rules("heardLeft -> forward"), "ear.toml")
    thinktank.get_json(f"{EVOLVE} my.run --generations 0 --from ear.toml --set microphone=false --set gunsight=false")
    stderr = thinktank.get_stderr("duel sight.toml my.run --games 2")
    assert ("reads heardLeft" in stderr, "reads leadAhead" in stderr) == (True, False)
    assert "reads leadAhead" in thinktank.get_stderr("duel sight.toml my.run --games 2 --set gunsight=false")
    assert "reads leadAhead" not in thinktank.get_stderr("play my.run --stand-in sight.toml --matches 1")


def test_duplicate_names_are_replaced_by_paths(thinktank, working_directory):
    (working_directory / "old").mkdir()
    for path in "a.toml", "b.toml", "old/a.toml":
        save_brain(IDLE.with_name("duplicate"), path)
    assert thinktank("duel a.toml b.toml --games 2").startswith("a.toml against b.toml:")
    assert thinktank("duel a.toml old/a.toml --games 2").startswith("a.toml against old/a.toml:")
    assert thinktank("duel a.toml a.toml --games 2").startswith("duplicate against duplicate:")


@pytest.mark.parametrize(
    "damage_file",
    [
        Path.unlink,
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.read_bytes()[:9000]),
        lambda path: shutil.rmtree(path.parent),
    ],
)
def test_deleted_or_truncated_run_is_restored_by_writer(working_directory, damage_file):
    (working_directory / "runs").mkdir()
    evolution = Evolution(SMALL)
    path = working_directory / "runs" / "my.run"
    with RunWriter(path) as writer:
        writer.create_file(evolution.generation)
        for step in evolution.iter_steps(5):
            writer.add_step(step)
        writer.save()
        damage_file(path)
    assert (RunReader(path).list_stored_generations(), RunReader(path).read_generation().checksum) == (
        [0, 1, 2, 3, 4, 5],
        step.generation.checksum,
    )


def test_file_written_at_run_path_is_not_overwritten(working_directory):
    with RunWriter(working_directory / "my.run") as writer:
        writer.create_file(Evolution(SMALL).generation)
        (working_directory / "my.run").write_text("unrelated text")
    assert (
        (working_directory / "my.run").read_text(),
        RunReader(working_directory / "my-2.run").list_stored_generations(),
    ) == (
        "unrelated text",
        [0],
    )


@pytest.mark.usefixtures("short_clips")
def test_report_reads_one_snapshot_of_growing_run(thinktank, run):
    opened = RunReader(run)
    thinktank.get_json(f"{RESUME} --generations 15")
    assert "run of 13 generations" in render_run_report(opened, opened.evaluate_champions().copy)


def test_reading_needs_no_uri_and_writes_nothing_beside_a_copy_of_a_live_run(working_directory, monkeypatch):
    shutil.copy(Path(__file__).parents[1] / "stored" / "format-1.run", "old.run")
    with closing(sqlite3.connect("old.run")) as database:
        database.execute("PRAGMA journal_mode = WAL")
    monkeypatch.delattr("pathlib.PurePath.as_uri")
    assert RunReader(working_directory / "old.run").read_generation().number == 2
    assert [path.name for path in working_directory.iterdir()] == ["old.run"]


def test_concurrent_writers_never_share_the_lock(working_directory):
    holders = set()
    holder_counts = []

    def contend_for_lock(name):
        for _ in range(150):
            with suppress(InputError), RunWriter(working_directory / "my.run"):
                holders.add(name)
                threading.Event().wait(0.0002)
                holder_counts.append(len(holders))
                holders.remove(name)

    threads = [threading.Thread(target=contend_for_lock, args=(name,)) for name in range(4)]
    for step in "start", "join":
        for thread in threads:
            getattr(thread, step)()
    assert set(holder_counts) == {1}
