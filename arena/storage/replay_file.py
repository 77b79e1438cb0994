"""Replay files: .npz archives of recorded frames. They hold no seed, so they are independent of the physics."""

import json
from pathlib import Path

import numpy as np

from arena.brains.brain import MAX_CONE_RANGE
from arena.matches.replay import Frames, Replay, Role
from arena.settings.model import MAX_TANKS, MAX_TEAMS
from arena.storage import schema, serialization
from arena.storage.migrations import REPLAY_FORMAT, StoredReplay
from arena.storage.serialization import check_range, from_columns, genomes_from_arrays, genomes_to_arrays, to_columns
from arena.support.file_io import write_atomically
from arena.world.constants import LIFE_PER_SECOND
from arena.world.state import HIT_SHELL, POSE_DTYPE, SHOT_DTYPE, STATS_DTYPE
from maps import InputError
from maps.validation import read_bytes

_FORMAT_NAME = "Think Tank replay"
_MAX_FILE_BYTES = 200_000_000
# These pose fields, by stored name, change smoothly. Each is quantized to an invisible step and delta-encoded.
_QUANTIZATION_STEPS = {"x": 1 / 16, "y": 1 / 16, "life": LIFE_PER_SECOND / 300, "heading": 1, "aim": 1}
_STORED_ROLES = {Role[member]: stored for stored, member in schema.ROLE_SCHEMA.fields.items()}


def save_replay(replay: Replay, path: Path, overwrite: bool = False) -> None:
    """Write `replay` to `path` atomically. An existing file raises `InputError`, unless `overwrite` is set."""
    metadata = {
        "format": _FORMAT_NAME,
        "version": REPLAY_FORMAT.version,
        "title": replay.title,
        "names": replay.names,
        "teams": replay.teams,
        "roles": [_STORED_ROLES[role] for role in replay.roles],
        "map": schema.encode_map(replay.game_map),
        "settings": schema.encode_settings(replay.settings),
    }
    arrays = to_columns("poses", np.ascontiguousarray(replay.frames.poses.T), schema.POSE_SCHEMA)
    for field, step in _QUANTIZATION_STEPS.items():
        deltas = np.diff(np.rint(arrays[f"poses.{field}"] / step), prepend=0).astype(np.int64)
        # Store the deltas in the smallest signed integer type that holds them.
        arrays[f"poses.{field}"] = deltas.astype(np.min_scalar_type(-1 - int(abs(deltas).max())))
    arrays |= to_columns("shots", replay.frames.shots, schema.SHOT_SCHEMA)
    arrays |= to_columns("tallies", replay.stats, schema.STATS_SCHEMA)
    arrays |= genomes_to_arrays("cast", replay.genomes)
    if replay.parents:
        arrays |= genomes_to_arrays("parents", replay.parents)
    arrays |= {"cones": replay.cones, "ranking": replay.ranking, "colors": np.array(replay.colors)}
    arrays["about"] = np.frombuffer(json.dumps(metadata).encode(), np.uint8)
    write_atomically(path, serialization.pack_arrays(arrays, compression_level=7), overwrite)


def load_replay(path: Path) -> Replay:
    """Return the replay at `path`, which may be of any released format. An invalid file raises `InputError`."""
    content = read_bytes(path, _MAX_FILE_BYTES)
    if not content.startswith(b"PK"):  # the signature of a ZIP archive
        raise InputError(f"{path}: this is not a replay or a run; give a file that `record` or `evolve` wrote")
    with serialization.translate_errors(path):
        arrays = serialization.unpack_arrays(content)
        metadata = json.loads(arrays["about"].tobytes())
        REPLAY_FORMAT.apply_migrations(StoredReplay(metadata, arrays), metadata["version"], path)
        for field, step in _QUANTIZATION_STEPS.items():
            arrays[f"poses.{field}"] = arrays[f"poses.{field}"].cumsum(axis=1, dtype=np.int64) * step
        has_parents = any(key.startswith("parents.") for key in arrays)
        poses = from_columns(arrays, "poses", schema.POSE_SCHEMA, POSE_DTYPE, 2).T.copy()
        replay = Replay(
            title=str(metadata["title"]),
            game_map=schema.decode_map(metadata["map"], path),
            settings=schema.decode_settings(metadata["settings"], path),
            frames=Frames(poses, from_columns(arrays, "shots", schema.SHOT_SCHEMA, SHOT_DTYPE)),
            genomes=genomes_from_arrays(arrays, "cast"),
            names=tuple(map(str, metadata["names"])),
            colors=tuple(arrays["colors"].astype(int).ravel().tolist()),
            roles=tuple(Role[schema.ROLE_SCHEMA.fields[stored]] for stored in metadata["roles"]),
            cones=arrays["cones"].astype(float),
            stats=from_columns(arrays, "tallies", schema.STATS_SCHEMA, STATS_DTYPE),
            ranking=arrays["ranking"].astype(int),
            parents=genomes_from_arrays(arrays, "parents") if has_parents else None,
            teams=tuple(map(int, metadata["teams"])),
        )
        _check_shapes(replay)
        _check_values(replay)
    return replay


def _check_shapes(replay: Replay) -> None:
    """Raise `ValueError` unless the parts of `replay` agree on the numbers of entities and of players."""
    tick_count, player_count = replay.frames.poses.shape
    entity_count = replay.genomes.size
    check_range(tick_count, 1, np.inf, "the tick count")
    check_range(player_count, 1, MAX_TANKS, "the player count")
    expected_and_actual = {
        "the length of names": (entity_count, len(replay.names)),
        "the length of colors": (entity_count, len(replay.colors)),
        "the length of roles": (entity_count, len(replay.roles)),
        "the length of stats": (entity_count, len(replay.stats)),
        "the length of parents": (entity_count, replay.parents.size if replay.parents else entity_count),
        "the length of teams": (player_count, len(replay.teams) or player_count),
        "the shape of cones": ((entity_count, 2, 2), replay.cones.shape),
        "the sorted ranking": (list(range(player_count)), sorted(replay.ranking.tolist())),
    }
    for name, (expected, actual) in expected_and_actual.items():
        if actual != expected:
            raise ValueError(f"{name} must be {expected}, got {actual}")


def _check_values(replay: Replay) -> None:
    """Raise `ValueError` if an index or a coordinate in `replay` is out of range."""
    poses, shots = replay.frames.poses, replay.frames.shots
    tick_count, player_count = poses.shape
    width, height = replay.game_map.width, replay.game_map.height
    check_range(poses["x"], 0, width, "poses.x")
    check_range(poses["y"], 0, height, "poses.y")
    check_range(poses["entity_id"], 0, replay.genomes.size - 1, "poses.entity_id")
    check_range(replay.teams, 0, MAX_TEAMS - 1, "teams")
    check_range([index or 0 for index in replay.niche_indices], 0, len(replay.settings.styles) - 1, "niche_indices")
    check_range(replay.cones, 0, MAX_CONE_RANGE, "cones")
    check_range(shots["x"], 0, width, "shots.x")
    check_range(shots["y"], 0, height, "shots.y")
    check_range(shots["distance"], 0, width + height, "shots.distance")
    check_range(shots["tick"], 0, tick_count - 1, "shots.tick")
    check_range(shots["end_tick"], 0, tick_count - 1, "shots.end_tick")
    check_range(shots["owner"], 0, player_count - 1, "shots.owner")
    check_range(shots["victim"], -1, player_count - 1, "shots.victim")
    check_range(shots["collision_type"], 0, HIT_SHELL, "shots.collision_type")
