"""A run of format 1 returns its stored champions, and does not select them again."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np

from arena import load_brain, load_run
from arena.storage import serialization
from arena.storage.run_reader import RunReader
from arena.storage.run_writer import RunWriter

STORED_RUN = Path(__file__).parents[1] / "stored" / "format-1-eras.run"


def read_champion_genes(path):
    with closing(sqlite3.connect(path)) as database:
        rows = database.execute("SELECT generation, brain FROM champions").fetchall()
    return {number: serialization.unpack_arrays(content)["champion.genes"].tolist() for number, content in rows}


def test_resuming_keeps_the_stored_champions():
    path = Path(shutil.copy(STORED_RUN, "old.run"))
    expected, run = read_champion_genes(path), RunReader(path)
    with RunWriter(path) as writer:
        writer.reopen_file(run.read_hall_of_fame())
        path.unlink()  # forces a save in the current format
    assert len(expected) == 12
    assert read_champion_genes(path) == expected


def test_champion_of_a_generation_is_the_stored_one(thinktank):
    for number, expected in read_champion_genes(shutil.copy(STORED_RUN, "old.run")).items():
        assert np.array_equal(load_run("old.run").champion(number).genes, expected)
        thinktank(f"export old.run --generation {number} --out {number}.toml")
        assert load_brain(f"{number}.toml").format_genes() == load_run("old.run").champion(number).format_genes()
