"""Stored names are independent of the names in the code, and a missing one is an error."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from arena.adaptation.ladder import OpponentState
from arena.storage import serialization
from arena.storage.migrations import RUN_FORMAT
from arena.storage.replay_file import load_replay, save_replay
from arena.storage.run_reader import RunReader
from arena.storage.run_writer import RunWriter
from arena.support.file_io import Schema
from maps import InputError

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture
def run_path(working_directory):
    """A run of the current format."""
    with RunWriter(working_directory / "my.run") as writer:
        writer.create_file(RunReader(STORED / "format-1.run").read_generation())
    with closing(sqlite3.connect(writer.path)) as database, database:
        metrics = json.dumps(RunReader(STORED / "format-1.run").read_statistics()[0].metrics)
        database.execute("INSERT INTO statistics VALUES (0, ?, '[]')", (metrics,))
    return writer.path


def test_renamed_field_keeps_its_stored_name():
    before = Schema("header", ["merit"], {"merit": "merit"})
    after = Schema("header", ["estimate"], {"merit": "estimate"})
    arrays = serialization.to_columns("cast", np.array([(2.5,)], [("merit", float)]), before)
    renamed = serialization.from_columns(arrays, "cast", after, np.dtype([("estimate", float)]))
    assert renamed["estimate"].tolist() == [2.5]
    assert list(serialization.to_columns("cast", renamed, after)) == ["cast.merit"]


@pytest.mark.parametrize("fields", [{"a": "a"}, {"a": "a", "b": "c"}, {"a": "a", "b": "b", "c": "b"}])
def test_schema_that_disagrees_with_the_code_is_rejected(fields):
    with pytest.raises(TypeError, match="header schema does not match the code"):
        Schema("header", ["a", "b"], fields)


@pytest.mark.parametrize("name", ["population.merit", "parents.family", "veterans.genes"])
def test_checkpoint_with_missing_array_is_rejected(run_path, name):
    with closing(sqlite3.connect(run_path)) as database, database:
        arrays = serialization.unpack_arrays(database.execute("SELECT tanks FROM checkpoints").fetchone()[0])
        del arrays[name]
        database.execute("UPDATE checkpoints SET tanks = ?", (serialization.pack_arrays(arrays),))
    with pytest.raises(InputError, match=name.partition(".")[2]):
        RunReader(run_path).read_generation()


@pytest.mark.parametrize(
    ("table", "column", "key"),
    [
        ("eras", "settings", "hit_debit"),
        ("eras", "settings", "wishes.ground"),
        ("maps", "map", "walls"),
        ("statistics", "figures", "blind"),
    ],
)
def test_json_record_with_missing_key_is_rejected(run_path, table, column, key):
    with closing(sqlite3.connect(run_path)) as database, database:
        database.execute(f"UPDATE {table} SET {column} = json_remove({column}, '$.{key}')")
    run = RunReader(run_path)
    with pytest.raises(InputError, match=f"lacks the field '{key.split('.')[-1]}'"):
        run.read_statistics() if table == "statistics" else run.read_generation()


@pytest.mark.parametrize("name", ["tallies.wounds", "poses.extras", "shots.blind", "cast.games"])
def test_replay_with_missing_or_unknown_array_is_rejected(working_directory, name):
    path = working_directory / "my.replay"
    save_replay(load_replay(STORED / "format-1.replay"), path)
    arrays = serialization.unpack_arrays(path.read_bytes())
    path.write_bytes(serialization.pack_arrays({key: values for key, values in arrays.items() if key != name}))
    with pytest.raises(InputError, match=f"lacks the field '{name.partition('.')[2]}'"):
        load_replay(path)
    path.write_bytes(serialization.pack_arrays(arrays | {f"{name}_renamed": arrays[name]}))
    with pytest.raises(InputError, match="unknown field"):
        load_replay(path)


def test_opponent_state_with_missing_key_is_rejected(working_directory):
    stored = json.loads((STORED / "format-1.json").read_text())
    del stored["learner"]["generation"]
    (working_directory / "memory.json").write_text(json.dumps(stored))
    with pytest.raises(InputError, match="lacks the field 'generation'"):
        OpponentState.load(working_directory / "memory.json")


def test_opponent_state_survives_a_round_trip(working_directory):
    memory = OpponentState.load(STORED / "format-2-memory.json")
    memory.save(working_directory / "memory.json")
    assert OpponentState.load(working_directory / "memory.json") == memory


def test_format_2_run_with_format_1_records_opens():
    """Version 0.2.0 resumed a run of format 1 without rewriting its records, and stored its map a second time."""
    expected = RunReader(STORED / "format-1-eras.run")
    path = Path(shutil.copy(STORED / "format-1-eras.run", "old.run"))
    with closing(sqlite3.connect(path)) as database, database:
        RUN_FORMAT.migrations[0](database)
        database.execute("PRAGMA user_version = 2")
        database.execute("INSERT INTO maps VALUES (99, ?)", (expected.read_generation().game_map.model_dump_json(),))
        database.execute("UPDATE eras SET map = 99 WHERE since = 9")
    run = RunReader(path)
    assert (run.read_phases(), run.read_statistics()) == (expected.read_phases(), expected.read_statistics())
    assert run.read_generation(8).checksum == expected.read_generation(8).checksum
