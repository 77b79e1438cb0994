"""Reading a run file: one SQLite database, which a writer may replace at any time."""

import json
import shutil
import sqlite3
import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from arena.brains import Brain
from arena.evolution import Generation
from arena.evolution.algorithms import get_algorithm
from arena.evolution.generation import EMPTY_BATCH, GenerationStats
from arena.evolution.hall_of_fame import Champion, HallOfFame, select_champion
from arena.matches.baselines import WinRate
from arena.matches.metrics import STATISTIC_METRICS
from arena.settings import Settings
from arena.storage import schema
from arena.storage.migrations import RUN_FORMAT
from arena.storage.serialization import check_range, translate_errors, unpack_genomes
from classifier.jit import RecordArray
from maps import InputError, Map

APPLICATION_ID = int.from_bytes(b"TANK")
_WRITE_VERSION_OFFSET = 18  # in an SQLite header; the byte is 2 if the database has a write-ahead log
TABLE_SCHEMAS = {
    "maps": "id INTEGER PRIMARY KEY, map TEXT NOT NULL UNIQUE",
    "eras": "since INTEGER PRIMARY KEY, seed INTEGER NOT NULL, settings TEXT NOT NULL, map INTEGER NOT NULL,"
    " undo_to INTEGER, reserve BLOB",
    "statistics": "generation INTEGER PRIMARY KEY, figures TEXT NOT NULL, families TEXT NOT NULL",
    "champions": "generation INTEGER PRIMARY KEY, strength TEXT, brain BLOB NOT NULL",
    "checkpoints": "generation INTEGER PRIMARY KEY, since INTEGER NOT NULL, tanks BLOB NOT NULL, kept INTEGER NOT NULL",
}


class Phase(NamedTuple):
    """A span of generations with constant settings and map."""

    start_generation: int
    seed: int
    settings: Settings
    game_map: Map
    label: str = ""  # describes the change that began the phase; only reports set it


def is_run_path(path: Path) -> bool:
    """Return whether `path` has a run's suffix or is an SQLite file, and so is not a brain or a replay."""
    if not path.is_file():
        return path.suffix.lower() == ".run"
    with path.open("rb") as file:
        return file.read(6) == b"SQLite" or path.suffix.lower() == ".run"


def open_temporary_database() -> sqlite3.Connection:
    """Return an empty database that stays in memory up to 100 MB, and is deleted when it is closed."""
    database = sqlite3.connect("", check_same_thread=False)
    database.execute("PRAGMA cache_size = -100000")  # KB
    return database


def load_snapshot(path: Path) -> sqlite3.Connection:
    """Return a private copy of the run at `path`, in the current format. Nothing in its directory is written."""
    if not path.is_file():
        raise InputError(f"{path}: no such run; start one with `thinktank evolve --out {path} --seconds 10`")
    database = open_temporary_database()
    try:
        with _get_readable_path(path) as readable_path, closing(sqlite3.connect(readable_path)) as stored:
            stored.execute("PRAGMA writable_schema = ON")  # lets SQLite before 3.37 read format 1's STRICT tables
            stored.backup(database)
        database.execute("PRAGMA writable_schema = ON")
        _validate_and_migrate(database, path)
    except sqlite3.Error as error:
        raise InputError(f"{path}: cannot be read as a run ({error}); give a complete run file") from None
    return database


@contextmanager
def _get_readable_path(path: Path) -> Iterator[Path]:
    """Yield `path`, or a temporary copy if it has a write-ahead log (format 1), as reading that writes beside it."""
    with path.open("rb") as file:
        has_log = file.read(_WRITE_VERSION_OFFSET + 1)[_WRITE_VERSION_OFFSET:] == b"\2"
    if not has_log:
        yield path
        return
    with TemporaryDirectory() as directory:
        shutil.copyfile(path, Path(directory, "run"))
        with suppress(FileNotFoundError):
            shutil.copyfile(f"{path.resolve()}-wal", Path(directory, "run-wal"))
        yield Path(directory, "run")


def _validate_and_migrate(database: sqlite3.Connection, path: Path) -> None:
    """Upgrade `database` to the current format, in place. Raises InputError, naming `path`, unless it is a run."""
    if database.execute("PRAGMA application_id").fetchall() != [(APPLICATION_ID,)]:
        raise InputError(f"{path}: this is not a Think Tank run; give a file that `evolve` or `watch` wrote")
    (version,) = database.execute("PRAGMA user_version").fetchone()
    objects = set(database.execute("SELECT type, name FROM sqlite_master WHERE type != 'index'"))
    expected_objects = {("table", name) for name in TABLE_SCHEMAS}
    with translate_errors(path):
        if version <= RUN_FORMAT.version:  # a newer format may have other tables, and is rejected for its version
            if objects != expected_objects:
                raise ValueError(f"missing or unexpected: {sorted(name for _, name in objects ^ expected_objects)}")
            if (result := database.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                raise ValueError(result)
        RUN_FORMAT.apply_migrations(database, version, path)
    database.execute(f"PRAGMA user_version = {RUN_FORMAT.version}")


class RunReader:
    """A snapshot of a run at the time of opening. Later saves do not affect it."""

    def __init__(self, path: Path, database: sqlite3.Connection | None = None) -> None:
        """Read the file at `path`, or take ownership of `database`, a private copy of that run."""
        self.path = path
        self._database = database or load_snapshot(path)
        self._lock = threading.Lock()  # a report reads from two threads
        weakref.finalize(self, self._database.close)

    def list_stored_generations(self) -> list[int]:
        """Return the numbers of the checkpoints and of the latest generation, ascending."""
        return [number for (number,) in self._fetch_rows("SELECT generation FROM checkpoints ORDER BY generation")]

    def read_generation(self, number: int | None = None) -> Generation:
        """Return the stored generation `number`, by default the latest. If it is not stored, raise `InputError`."""
        query = (
            "SELECT generation, since, tanks, undo_to, reserve FROM checkpoints LEFT JOIN eras USING (since)"
            " WHERE generation = ? OR ?1 IS NULL ORDER BY generation DESC LIMIT 1"
        )
        rows = self._fetch_rows(query, number) if abs(number or 0) < 2**63 else []  # SQLite's integer range
        if not rows:
            choices = ", ".join(map(str, self.list_stored_generations()))
            raise InputError(f"{self.path}: generation {number} is not stored; choose one of {choices}")
        with translate_errors(self.path):
            ((stored_number, phase_start, packed_genomes, undo_target, packed_benched),) = rows
            _, seed, settings, game_map, _ = self.read_phases(phase_start)[0]
            population, parents, opponents, archive = unpack_genomes(
                packed_genomes, "population", "parents", "rivals", "veterans"
            )
            (benched,) = unpack_genomes(packed_benched, "reserve") if packed_benched else [EMPTY_BATCH]
            check_range(population.headers["parent_index"], 0, parents.size - 1, "population.parent_index")
            check_range(population.size, settings.population, settings.population, "the population size")
            check_range(undo_target or 0, 0, phase_start, "undo_target")
            check_range(stored_number, phase_start, 2**62 - 1, "generation")
            get_algorithm(settings).check_population(population.headers, settings)
            if opponents.size and settings.replacement == "steady":
                raise ValueError('fixed opponents require replacement="rounds", got replacement="steady"')
            return Generation(
                stored_number,
                settings,
                game_map,
                seed,
                population,
                parents,
                phase_start,
                opponents,
                benched,
                undo_target,
                archive,
            )

    def read_phases(self, start_generation: int | None = None) -> list[Phase]:
        """Return all phases in order, or only the one that begins at `start_generation`."""
        query = "SELECT since, seed, settings, maps.map FROM eras JOIN maps ON id = eras.map"
        rows = self._fetch_rows(f"{query} WHERE since = ? OR ?1 IS NULL ORDER BY since", start_generation)
        with translate_errors(self.path):
            return [
                Phase(
                    start,
                    int(seed),
                    schema.decode_settings(json.loads(values), self.path),
                    schema.decode_map(json.loads(game_map), self.path),
                )
                for start, seed, values, game_map in rows
            ]

    def read_statistics(self, after: int = -1) -> list[GenerationStats]:
        """Return the stored statistics of the generations later than `after`, in order."""
        rows = self._fetch_rows("SELECT * FROM statistics WHERE generation > ? ORDER BY generation", after)
        with translate_errors(self.path):
            return [
                GenerationStats.from_stored(
                    number, schema.STATISTICS_SCHEMA.decode_record(json.loads(metrics)), json.loads(fractions)
                )
                for number, metrics, fractions in rows
            ]

    def list_checkpoints(self) -> list[int]:
        """Return the numbers of the generations that are stored permanently, ascending."""
        return [
            number
            for (number,) in self._fetch_rows("SELECT generation FROM checkpoints WHERE kept ORDER BY generation")
        ]

    def read_hall_of_fame(self, evaluated: Iterable[Champion] = ()) -> HallOfFame:
        """Return the run's hall of fame, including the champions in `evaluated`, which were not saved yet."""
        with translate_errors(self.path):
            hall_of_fame = HallOfFame(
                [*(_decode_champion(*row) for row in self._fetch_rows("SELECT * FROM champions")), *evaluated]
            )
        for number in self.list_checkpoints():
            hall_of_fame.add_checkpoint(number, partial(self.read_generation, number))
        return hall_of_fame

    def evaluate_champions(self, thread_count: int | None = None) -> list[Champion]:
        """Return the benchmarked champion of each stored generation, evaluating on `thread_count` threads."""
        hall_of_fame = self.read_hall_of_fame()
        hall_of_fame.add_checkpoint(self.list_stored_generations()[-1], self.read_generation)
        return hall_of_fame.evaluate_champions(thread_count)

    def get_champion(self, number: int, thread_count: int | None = None) -> Champion:
        """Return the champion of stored generation `number`. If none is stored, select it on `thread_count` threads."""
        generation = self.read_generation(number)
        return self.read_hall_of_fame().champions.get(number) or select_champion(generation, thread_count)

    def select_best(self, thread_count: int | None = None) -> Champion:
        """Return the champion of the whole run, selected on `thread_count` threads."""
        return self.read_hall_of_fame().select_best(self.read_generation(), thread_count)

    def _fetch_rows(self, query: str, *values: object) -> list[Any]:
        with self._lock, translate_errors(self.path):
            return self._database.execute(query, values).fetchall()


def _decode_champion(number: int, benchmark_json: str | None, packed_genome: bytes) -> Champion:
    """Return the champion in one row of the `champions` table. `benchmark_json` maps opponents to [wins, games]."""
    brain = unpack_genomes(packed_genome, "champion")[0].get_brain(0, f"champion of generation {number}")
    counts = dict(json.loads(benchmark_json or "{}"))
    benchmark = {str(name): WinRate(int(wins), int(games)) for name, (wins, games) in counts.items()}
    for wins, games in benchmark.values():
        check_range(games, 1, np.inf, "a champion's game count")
        check_range(wins, 0, games, "a champion's win count")
    return Champion(int(number), brain, benchmark or None)


class LoadedRun:
    """The result of `load_run`. `population`, `settings` and `map` are those of one stored generation."""

    def __init__(self, path: str | Path, generation: int | None = None) -> None:
        self._reader = RunReader(Path(path))
        self.generation = self._reader.read_generation(generation)
        self.settings = self.generation.settings.mark_explicit(())  # so that a `map=` overrides a stored `rotation`
        self.map = self.generation.game_map
        self.kept = self._reader.list_stored_generations()

    @cached_property
    def population(self) -> list[Brain]:
        """The brains of the loaded generation."""
        return self.generation.population.to_brains()

    @cached_property
    def statistics(self) -> RecordArray:
        """One record for each generation that has statistics. A metric of shots is NaN if there were none."""
        rows = [(row.generation, *map(row.metrics.get, STATISTIC_METRICS)) for row in self._reader.read_statistics()]
        return np.array(rows, [("generation", int), *((name, float) for name in STATISTIC_METRICS)])

    def champion(self, generation: int | None = None) -> Brain:
        """Return the best brain of the whole run, or of the stored `generation`."""
        return (self._reader.select_best() if generation is None else self._reader.get_champion(generation)).brain


def load_run(path: str | Path, generation: int | None = None) -> LoadedRun:
    """Open the run file at `path`, at the stored `generation`: by default the latest."""
    return LoadedRun(path, generation)
