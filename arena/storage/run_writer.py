"""Writing a run file during evolution.

The writer holds the whole run in a temporary database, and each save replaces the file atomically. So a reader, a copy
or a crash always finds a complete run, and a file that is deleted or truncated is restored by the next save.
"""

import hashlib
import json
import shutil
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Self

import filelock
import platformdirs

from arena.brains import GenomeBatch
from arena.evolution import Generation
from arena.evolution.evolution import StepResult
from arena.evolution.hall_of_fame import Champion, HallOfFame
from arena.storage import schema
from arena.storage.migrations import RUN_FORMAT
from arena.storage.run_reader import APPLICATION_ID, TABLE_SCHEMAS, RunReader, load_snapshot, open_temporary_database
from arena.storage.serialization import pack_genomes
from arena.support.file_io import check_writable, find_unused_path, retry_while_in_use
from maps import InputError

_SAVE_INTERVAL_SECONDS = 2.0
_MAX_SAVE_TIME_FRACTION = 0.05  # of wall-clock time; it lengthens the interval for a very large run
_BLOCK_BYTES = 4096  # SQLite's page size; a file is hashed in blocks so that a truncated one can be recognized


def get_data_directory(name: str) -> Path:
    """Return the subdirectory `name` of the user's data directory, creating it if necessary."""
    directory = platformdirs.user_data_path("thinktank") / name
    directory.mkdir(parents=True, exist_ok=True)
    return directory


def make_run_path(*labels: str) -> Path:
    """Return an unused path in the directory of runs, named with the current time and `labels`."""
    return find_unused_path(
        get_data_directory("runs"), "-".join([f"{datetime.now():%Y-%m-%d-%H%M%S}", *labels]), ".run"
    )


def find_latest_run() -> Path:
    """Return the most recently modified file in the directory of runs, or raise `InputError`."""
    runs = list(get_data_directory("runs").glob("*.run"))
    if not runs:
        raise InputError(f"{get_data_directory('runs')}: there is no run to resume; start one by leaving out --resume")
    return max(runs, key=lambda path: path.stat().st_mtime)


class RunWriter:
    """The exclusive writer of a run. Entering locks it, `create_file` or `reopen_file` follows, and exiting saves."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.hall_of_fame = HallOfFame()  # each champion is saved once it is evaluated
        self.on_warning: Callable[[str], object] = lambda _: None  # reports a blocked, restored or relocated save
        self._database: sqlite3.Connection | None = None
        self._unsaved_steps: list[StepResult] = []
        self._saved_champions: dict[int, Champion] = {}
        self._digests: list[bytes] | None = None  # of the blocks of the file as it was last saved
        self._is_file_stale = False  # the database has changes that the file lacks
        self._has_reported_block = False
        self._next_save_time = time.monotonic() + _SAVE_INTERVAL_SECONDS
        self._exit_stack = ExitStack()

    def __enter__(self) -> Self:
        check_writable(self.path, overwrite=True)
        self._acquire_lock()
        return self

    def __exit__(self, *_error: object) -> None:
        with self._exit_stack:
            self.save()

    def create_file(self, generation: Generation, overwrite: bool = False) -> None:
        """Create the file with `generation` as its first checkpoint. An existing file requires `overwrite`."""
        check_writable(self.path, overwrite)
        self._set_database(open_temporary_database()).executescript(
            f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {RUN_FORMAT.version};"
            + "".join(f"CREATE TABLE {name} ({columns});" for name, columns in TABLE_SCHEMAS.items())
        )
        self._unsaved_steps.append(StepResult(generation, [], [generation]))
        self._save_or_defer()

    def reopen_file(self, hall_of_fame: HallOfFame) -> None:
        """Continue the existing file, from which `hall_of_fame` was read."""
        self.hall_of_fame = hall_of_fame
        self._saved_champions = dict(hall_of_fame.champions)
        self._set_database(load_snapshot(self.path))

    def add_step(self, step: StepResult) -> None:
        """Queue the statistics and checkpoints of `step`, and save if the interval has elapsed."""
        self._unsaved_steps.append(step)
        self.save_if_due()

    def save_if_due(self) -> None:
        """Save if the interval since the previous save has elapsed."""
        if time.monotonic() > self._next_save_time:
            self._save_or_defer()

    def save(self) -> None:
        """Save now. If another program keeps the file open past the timeout, save under an unused name."""
        with self._translate_errors():
            try:
                retry_while_in_use(self._save_once)
            except PermissionError:
                self._switch_path("is read-only or open in another program")

    def take_snapshot(self) -> RunReader:
        """Return the run with every step added so far, even if the file could not be replaced yet."""
        assert self._database is not None
        self._save_or_defer()
        copy = open_temporary_database()
        self._database.backup(copy)
        return RunReader(self.path, copy)

    def _save_or_defer(self) -> None:
        """Save, or warn once and leave the changes for the next save if a reader has the file open (on Windows)."""
        with self._translate_errors():
            try:
                self._save_once()
            except PermissionError:
                if not self._has_reported_block:
                    self.on_warning(f"{self.path} is open in another program, so it will be saved when that closes it.")
                self._has_reported_block = True

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            remedy = "allow writing to its directory" if isinstance(error, PermissionError) else "free some disk space"
            raise InputError(
                f"{self.path}: cannot save ({error}); the last save is intact, so {remedy} and add --resume"
            ) from None

    def _save_once(self) -> None:
        """Write the queued changes to the database, and replace the file if it is stale or was modified externally."""
        if self._database is None:
            return
        start_time = time.monotonic()
        champions = dict(self.hall_of_fame.champions)
        self._next_save_time = start_time + _SAVE_INTERVAL_SECONDS
        new_champions = [
            champion for number, champion in champions.items() if champion is not self._saved_champions.get(number)
        ]
        try:
            if self._unsaved_steps or new_champions:
                self._is_file_stale = True
                with self._database:
                    _write_records(self._database, self._unsaved_steps, new_champions)
                self._unsaved_steps = []
                self._saved_champions = champions
            if self.path.is_dir() or _hash_blocks(self.path) != self._digests:
                self._recover_path()
            if self._is_file_stale:
                self._replace_file()
        finally:
            self._next_save_time = max(
                self._next_save_time, start_time + (time.monotonic() - start_time) / _MAX_SAVE_TIME_FRACTION
            )

    def _set_database(self, database: sqlite3.Connection) -> sqlite3.Connection:
        """Adopt and return `database`, which is closed on exit, and record the file's digests to detect changes."""
        self._database = self._exit_stack.enter_context(closing(database))
        self._digests = _hash_blocks(self.path)
        return database

    def _recover_path(self) -> None:
        """Prepare to overwrite a deleted or truncated file of this run. If another file has the path, switch paths."""
        self._is_file_stale = True
        self.path.parent.mkdir(parents=True, exist_ok=True)
        if _is_missing_or_truncated(self.path, self._digests or []):
            self._digests = _hash_blocks(self.path)
            self.on_warning(f"{self.path} was deleted or truncated while it was being written, so it is written again.")
        else:
            self._switch_path("was modified or replaced by another file")

    def _switch_path(self, reason: str) -> None:
        """Save under an unused name, now and from now on. `reason` says what happened to the previous path."""
        previous = self.path
        self.path = find_unused_path(self.path.parent, self.path.stem, self.path.suffix)
        self._digests = None
        self._acquire_lock()
        self._replace_file()
        self.on_warning(f"{previous} {reason}, so this run is saved in {self.path}.")

    def _replace_file(self) -> None:
        """Copy the database to a temporary file, and rename that over the run file."""
        assert self._database is not None
        temp_path = self._get_sidecar_path(".part")
        temp_path.unlink(missing_ok=True)
        try:
            with closing(sqlite3.connect(temp_path)) as copy:
                self._database.backup(copy)
                copy.execute("PRAGMA journal_mode = DELETE")  # format 1 may have come with a write-ahead log
            with suppress(OSError):
                shutil.copymode(self.path, temp_path)
            digests = _hash_blocks(temp_path)
            temp_path.replace(self._get_sidecar_path(""))
            self._digests = digests
            self._is_file_stale = False
        finally:
            temp_path.unlink(missing_ok=True)
        for suffix in "-wal", "-shm", "-journal":  # of a file in format 1; SQLite would replay them
            self._get_sidecar_path(suffix).unlink(missing_ok=True)

    def _acquire_lock(self) -> None:
        """Lock the run until exit, through a .lock file beside it. Raises InputError if another writer holds it."""
        lock_path = self._get_sidecar_path(".lock")
        try:
            self._exit_stack.enter_context(filelock.FileLock(lock_path, timeout=0, thread_local=False))
        except filelock.Timeout:
            raise InputError(
                f"{self.path}: another process is writing this run; stop it, or use another file"
            ) from None
        self._exit_stack.callback(_remove_lock_file, lock_path, lock_path.stat().st_ino)

    def _get_sidecar_path(self, suffix: str) -> Path:
        return Path(f"{self.path.resolve()}{suffix}")


def _remove_lock_file(lock_path: Path, inode: int) -> None:
    """Delete `lock_path` if it still has `inode`. The lock is still held, so that a waiter sees the deletion."""
    with suppress(OSError):  # Windows will not remove an open file
        if lock_path.stat().st_ino == inode:
            lock_path.unlink()


def _hash_blocks(path: Path) -> list[bytes] | None:
    """Return the digest of each block of the file, or None if it does not exist."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        return [hashlib.sha1(block).digest() for block in iter(partial(file.read, _BLOCK_BYTES), b"")]
    return None


def _is_missing_or_truncated(path: Path, saved_digests: list[bytes]) -> bool:
    """Whether `path` is missing, empty, or a truncated copy of the file whose blocks had `saved_digests`."""
    if path.is_dir():
        return False
    if not (digests := _hash_blocks(path)):
        return True
    whole_count = path.stat().st_size // _BLOCK_BYTES
    return 0 < whole_count < len(saved_digests) and digests[:whole_count] == saved_digests[:whole_count]


def _to_json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def _write_records(database: sqlite3.Connection, steps: list[StepResult], champions: list[Champion]) -> None:
    """Insert `champions` and the statistics and checkpoints of `steps`, and replace the stored latest generation."""
    for number, brain, benchmark in champions:
        counts = _to_json({name: [rate.wins, rate.games] for name, rate in benchmark.items()}) if benchmark else None
        row = number, counts, pack_genomes({"champion": GenomeBatch.from_brains([brain])})
        database.execute("REPLACE INTO champions VALUES (?, ?, ?)", row)
    for step in steps:
        for stats in step.statistics:
            metrics = _to_json(schema.STATISTICS_SCHEMA.encode_record(stats.metrics))
            values = stats.generation, metrics, _to_json(stats.lineage_fractions)
            database.execute("REPLACE INTO statistics VALUES (?, ?, ?)", values)
        for generation in step.checkpoints:
            _write_checkpoint(database, generation)
            database.execute("UPDATE checkpoints SET kept = 1 WHERE generation = ?", (generation.number,))
    if steps:
        database.execute("DELETE FROM checkpoints WHERE NOT kept AND generation < ?", (steps[-1].generation.number,))
        _write_checkpoint(database, steps[-1].generation)


def _write_checkpoint(database: sqlite3.Connection, generation: Generation) -> None:
    """Insert `generation` and its phase, unless they are stored. Generation numbers are never reused."""
    if not database.execute("SELECT 1 FROM eras WHERE since = ?", (generation.phase_start,)).fetchone():
        game_map = _to_json(schema.encode_map(generation.game_map))
        settings = _to_json(schema.encode_settings(generation.settings))
        benched = pack_genomes({"reserve": generation.benched_genomes}) if generation.benched_genomes.size else None
        phase = generation.phase_start, generation.seed, settings, generation.undo_target, benched
        database.execute("INSERT OR IGNORE INTO maps (map) VALUES (?)", (game_map,))
        database.execute("INSERT INTO eras SELECT ?, ?, ?, id, ?, ? FROM maps WHERE map = ?", (*phase, game_map))
    if not database.execute("SELECT 1 FROM checkpoints WHERE generation = ?", (generation.number,)).fetchone():
        genomes = pack_genomes(
            {
                "population": generation.population,
                "parents": generation.parents,
                "rivals": generation.fixed_opponents,
                "veterans": generation.opponent_archive,
            }
        )
        database.execute(
            "INSERT INTO checkpoints VALUES (?, ?, ?, 0)", (generation.number, generation.phase_start, genomes)
        )
