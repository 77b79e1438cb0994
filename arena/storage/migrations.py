"""Migrations from every released format of runs and replays to the current one.

Any added, removed or renamed stored field, statistic or setting needs a step here, because `schema.py` accepts no
other names. All names here are stored names, and all values are those that the older release assumed: neither follows
the code. Format 2 allowed absent fields, and a run that version 0.2.0 resumed still holds records of format 1.
"""

import json
import math
import sqlite3
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from arena.settings.migrations import drop_removed_settings
from arena.settings.resolution import compute_rounded_values
from arena.storage.serialization import NamedArrays, pack_arrays, unpack_arrays
from arena.support.file_io import VersionedFormat

_FORMAT_1_SETTINGS = {"microphone": False, "gunsight": False, "shell_warner": False, "vocabulary": "bits"}
_RENAMED_HEADER_FIELDS = {"tree": "kind", "restless": "acts_at_random", "forebear": "ancestor"}
_ADDED_HEADER_FIELDS = ("extras", "slots", "reads", "merit", "games")
_ADDED_STATS_FIELDS = (
    *("treads", "turning", "upkeep", "held"),
    *("team_ticks", "team_life", "friendly_hits", "joint_hits", "spacing", "spacings"),
)
_ADDED_STATISTICS = dict.fromkeys((
    "pool", "spent_treads", "spent_turret", "spent_gun", "spent_sensors", "spacing", "focus", "friendly",
    "carries_chassis_radar", "carries_turret_radar", "carries_alarm", "carries_tracker", "carries_microphone",
    "carries_gunsight", "carries_shell_warner", "carries_beacon", "carries_safety", "carries_radio",
))  # fmt: skip
_ADDED_MAP_FIELDS = {"cell": 40}
_ADDED_SETTINGS = {
    "microphone_cost": 0.02,
    "gunsight_cost": 0.05,
    "shell_warner_cost": 0.03,
    "beacon": True,
    "beacon_cost": 0.01,
    "safety": True,
    "safety_cost": 0.01,
    "radio": True,
    "radio_cost": 0.01,
    "team_size": 1,
    "friendly_fire": True,
    "fittings": "standard",
    "styles": {},
    "wishes": dict.fromkeys(("moving", "ground", "shots", "accuracy", "range", "tread_reversals"), 0),
}


# Format 2 had instant motors and constant speeds. Its leagues continue under the algorithm of format 3.
_FORMAT_3_SETTINGS = {
    "acceleration_time": 0, "turret_acceleration_time": 0, "speed": 90, "turn_rate": 126.5625,
    "turret_turn_rate": 126.5625, "shell_speed": 360, "reload_time": 0.8, "race_games": 2, "race_growth": 130,
    "training_life": 0.5, "penalty_start": 40, "archive_rate": 0.6, "handicap_rate": 0.25, "screening": True,
}  # fmt: skip


class StoredReplay(NamedTuple):
    """The raw content of a replay file, which a migration edits in place."""

    metadata: dict[str, Any]
    arrays: NamedArrays


def _migrate_run_to_2(database: sqlite3.Connection) -> None:
    """Upgrade a run from format 1 to format 2, in place. It adds undo targets, and three disabled sensors.

    Champions are kept, but their win rates are cleared, because format 2 stores one for each opponent. The tables are
    recreated because SQLite before 3.37 cannot read STRICT tables.
    """
    tables = {
        "maps": ("id INTEGER PRIMARY KEY, map TEXT NOT NULL UNIQUE", "*"),
        "eras": (
            "since INTEGER PRIMARY KEY, seed INTEGER NOT NULL, settings TEXT NOT NULL, map INTEGER NOT NULL,"
            " undo_to INTEGER, reserve BLOB",
            "*, (SELECT max(generation) FROM checkpoints WHERE generation < eras.since), NULL",
        ),
        "statistics": ("generation INTEGER PRIMARY KEY, figures TEXT NOT NULL, families TEXT NOT NULL", "*"),
        "checkpoints": (
            "generation INTEGER PRIMARY KEY, since INTEGER NOT NULL, tanks BLOB NOT NULL, kept INTEGER NOT NULL",
            "*, generation = since OR generation IN (SELECT generation FROM champions)",
        ),
        "champions": ("generation INTEGER PRIMARY KEY, strength TEXT, brain BLOB NOT NULL", "generation, NULL, brain"),
    }
    for name, (columns, values) in tables.items():
        rows = database.execute(f"SELECT {values} FROM {name}").fetchall()
        database.executescript(f"DROP TABLE {name}; CREATE TABLE {name} ({columns})")
        for row in rows:
            database.execute(f"INSERT INTO {name} VALUES ({', '.join('?' * len(row))})", row)
    _update_column(database, "eras", "settings", lambda text: json.dumps(_FORMAT_1_SETTINGS | json.loads(text)))
    database.commit()


def _migrate_replay_to_2(replay: StoredReplay) -> None:
    """Upgrade a replay from format 1 to format 2, in place. It marks opponents, and adds three disabled sensors."""
    replay.metadata["settings"] = _FORMAT_1_SETTINGS | replay.metadata["settings"]
    replay.arrays["guests"] = np.array(replay.metadata["names"]) == "Opponent"


def _complete_run_fields(database: sqlite3.Connection) -> None:
    """Rename and add the fields of every record in `database`, in place."""
    _update_column(database, "checkpoints", "tanks", _complete_checkpoint)
    _update_column(database, "champions", "brain", _complete_genomes)
    _update_column(database, "eras", "reserve", _complete_genomes)
    _update_column(database, "eras", "settings", lambda text: _add_json_fields(text, _ADDED_SETTINGS))
    _update_column(database, "statistics", "figures", lambda text: _add_json_fields(text, _ADDED_STATISTICS))
    for map_id, text in database.execute("SELECT id, map FROM maps").fetchall():
        if (completed := _add_json_fields(text, _ADDED_MAP_FIELDS)) != text:  # it may now equal another row
            database.execute("INSERT OR IGNORE INTO maps (map) VALUES (?)", (completed,))
            database.execute(
                "UPDATE eras SET map = (SELECT id FROM maps WHERE map = ?) WHERE map = ?", (completed, map_id)
            )
            database.execute("DELETE FROM maps WHERE id = ?", (map_id,))
    database.commit()


def _complete_replay_fields(metadata: dict[str, Any], arrays: NamedArrays) -> None:
    """Rename and add the fields of a replay's metadata and arrays, in place."""
    metadata.setdefault("teams", [])
    metadata["map"] = _ADDED_MAP_FIELDS | metadata["map"]
    metadata["settings"] = _ADDED_SETTINGS | metadata["settings"]
    _complete_headers(arrays)
    arrays.setdefault("poses.extras", np.zeros(arrays["poses.status"].shape, int))
    for field in _ADDED_STATS_FIELDS:
        arrays.setdefault(f"tallies.{field}", np.zeros(arrays["tallies.ticks"].shape, int))


def _update_column(database: sqlite3.Connection, table: str, column: str, convert: Callable[[Any], object]) -> None:
    """Replace each non-null value in `column` of `table` with `convert(value)`, loading one row at a time."""
    for (row_id,) in database.execute(f"SELECT rowid FROM {table} WHERE {column} IS NOT NULL").fetchall():
        (value,) = database.execute(f"SELECT {column} FROM {table} WHERE rowid = ?", (row_id,)).fetchone()
        database.execute(f"UPDATE {table} SET {column} = ? WHERE rowid = ?", (convert(value), row_id))


def _add_json_fields(text: str, defaults: dict[str, Any]) -> str:
    """Return the JSON object `text` with the `defaults` that it lacks."""
    stored = dict(json.loads(text))
    absent = {key: value for key, value in defaults.items() if key not in stored}
    return json.dumps(stored | absent, separators=(",", ":")) if absent else text


def _complete_checkpoint(content: bytes) -> bytes:
    """Return the checkpoint `content` with complete headers and an opponent archive, stored as "veterans"."""
    return _complete_genomes(content, added_batch="veterans")


def _complete_genomes(content: bytes, added_batch: str | None = None) -> bytes:
    """Return the archive `content` with complete headers, and an empty batch named `added_batch` if it lacks one."""
    arrays = unpack_arrays(content)
    stored_names = set(arrays)
    _complete_headers(arrays)
    if added_batch and f"{added_batch}.genes" not in arrays:
        population = {key: values for key, values in arrays.items() if key.startswith("population.")}
        arrays |= {key.replace("population", added_batch, 1): values[:0] for key, values in population.items()}
    return content if arrays.keys() == stored_names else pack_arrays(arrays)


def _complete_headers(arrays: NamedArrays) -> None:
    """Rename and add the header fields of every batch of genomes in `arrays`, in place."""
    for batch in [key.removesuffix(".genes") for key in arrays if key.endswith(".genes")]:
        for old_name, new_name in _RENAMED_HEADER_FIELDS.items():
            if f"{batch}.{old_name}" in arrays:
                arrays[f"{batch}.{new_name}"] = arrays.pop(f"{batch}.{old_name}")
        for field in _ADDED_HEADER_FIELDS:
            arrays.setdefault(f"{batch}.{field}", np.zeros(arrays[f"{batch}.length"].shape, int))


def _compute_effective_settings(values: dict[str, Any]) -> dict[str, Any]:
    """Return the format-2 settings `values` with the keys of format 3, capped and rounded as its engine did."""
    values = _FORMAT_3_SETTINGS | drop_removed_settings(values) | compute_rounded_values(values)
    if values["radar_shape"] == "fixed" and values["radar_limit"] == "capped":
        max_range = math.sqrt(60_000 / (values["radar_field"] * (math.pi / 360)))  # the area cap of format 2
        values["radar_range"] = min(values["radar_range"], max_range)
    return values


def _migrate_run_to_3(database: sqlite3.Connection) -> None:
    """Upgrade a run from format 2 to 3, in place: add absent fields, and fix the settings of each phase ("era").

    The champions' win rates are cleared, to be measured again, because the masters and the standard world changed.
    """
    _complete_run_fields(database)
    database.execute("UPDATE champions SET strength = NULL")
    _update_column(database, "eras", "settings", lambda text: json.dumps(_compute_effective_settings(json.loads(text))))
    database.commit()


def _add_colors_and_roles(replay: StoredReplay) -> None:
    """Add the color and role of each tank, which format 2 inferred from its name and its `family` field."""
    names = replay.metadata["names"]
    settings = replay.metadata["settings"]
    style_names = [name for name, style in dict(settings["styles"]).items() if style is not False]
    is_league = settings["selection"] == "league" and settings["replacement"] == "rounds"
    # A league match names its tanks after their styles, except for at most one, such as a player's.
    has_niches = is_league and sum(name not in style_names for name in names) <= 1
    colors = replay.arrays["colors"] = replay.arrays["cast.family"].astype(np.int64)
    roles = replay.metadata["roles"] = []
    for entity_id, (name, is_non_breeding) in enumerate(zip(names, replay.arrays.pop("guests").ravel(), strict=True)):
        if is_non_breeding:
            roles.append("opponent" if name == "Opponent" else "filler")
        elif has_niches and name in style_names:
            roles.append("niche_member")
            colors[entity_id] = style_names.index(name)
        else:
            roles.append("population_member" if "parents.genes" in replay.arrays else "entrant")


def _migrate_replay_to_3(replay: StoredReplay) -> None:
    _complete_replay_fields(replay.metadata, replay.arrays)
    _add_colors_and_roles(replay)
    replay.metadata["settings"] = _compute_effective_settings(replay.metadata["settings"])


RUN_FORMAT = VersionedFormat([_migrate_run_to_2, _migrate_run_to_3])
REPLAY_FORMAT = VersionedFormat([_migrate_replay_to_2, _migrate_replay_to_3])
