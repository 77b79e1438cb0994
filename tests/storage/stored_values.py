"""Read a stored file into a flat {key: JSON value} dictionary, with one key for each stored field.

The keys are those of `tests/stored/*.expected.json` and never change. After renaming an attribute, change the
expression that reads it here; after renaming a field of a NumPy record, add it to `FORMAT_2_FIELD_NAMES`.
"""

import hashlib
import json

import numpy as np

from arena.adaptation.ladder import OpponentState
from arena.brains import GenomeBatch
from arena.settings import resolve_settings
from arena.storage.replay_file import load_replay
from arena.storage.run_reader import RunReader

#: For each record type, {field name in the code: field name in format 2}, where they differ.
FORMAT_2_FIELD_NAMES = {
    "header": {
        "gene_count": "length",
        "source_mask": "extras",
        "target_mask": "slots",
        "input_mask": "reads",
        "lineage_id": "family",
        "parent_index": "parent",
        "ancestor_index": "ancestor",
        "fitness_estimate": "merit",
        "sample_weight": "games",
    },
    "tallies": {
        "cells_visited": "cells",
        "range_sum": "aimed_range",
        "sighting_ticks": "sighting",
        "tread_ticks": "treads",
        "turret_ticks": "turning",
        "sensor_cost": "upkeep",
        "life_integral": "held",
        "spacing_samples": "spacings",
    },
    "poses": {"extended_signals": "extras", "entity_id": "serial"},
    "shots": {"collision_type": "fate"},
}


def read_values(path):
    readers = {".run": _read_run, ".replay": _read_replay, ".toml": _read_settings, ".json": _read_opponent_state}
    return json.loads(json.dumps(_flatten_keys(readers[path.suffix](path))))


def _flatten_keys(values, prefix=""):
    flattened = {}
    for key, value in values.items():
        if isinstance(value, dict) and value:
            flattened |= _flatten_keys(value, f"{prefix}{key}.")
        else:
            flattened[f"{prefix}{key}"] = value
    return flattened


def _summarize_array(array):
    """Return [shape, non-zero count, digest]. The digest covers every value and its index, but not the dtype."""
    array = np.asarray(array)
    values = [int(value) if value == int(value) else value for value in array.ravel().tolist()]
    return [array.shape, int(np.count_nonzero(array)), hashlib.sha256(repr(values).encode()).hexdigest()[:12]]


def _summarize_records(records, record_type):
    field_names = FORMAT_2_FIELD_NAMES[record_type]
    return {field_names.get(field, field): _summarize_array(records[field]) for field in records.dtype.names}


def _summarize_batches(batches):
    sizes = [batch.size for batch in batches]
    if not any(sizes):
        return {"sizes": sizes}
    headers = np.concatenate([batch.headers for batch in batches])
    genes = np.concatenate([batch.flatten_genes() for batch in batches])
    return {"sizes": sizes, "genes": _summarize_array(genes)} | _summarize_records(headers, "header")


def _dump_settings(settings):
    """The order of the styles is recorded separately, because it defines the lineage indices."""
    return settings.model_dump() | {"style_order": [name for name, _ in settings.styles]}


def _dump_map(game_map):
    return game_map.model_dump() | {"segments": _summarize_array(game_map.segments)}


def _transpose_rows(rows):
    """Convert a list of nested dictionaries to {flattened key: [value in each row]}."""
    rows = [_flatten_keys(row) for row in rows]
    return {key: [row.get(key) for row in rows] for keys in rows for key in keys}


def _read_run(path):
    run = RunReader(path)
    generations = [run.read_generation(number) for number in run.list_stored_generations()]
    champions = [champion for _, champion in sorted(run.read_hall_of_fame().champions.items())]
    return {
        "milestones": run.list_checkpoints(),
        "eras": _transpose_rows(
            {
                "since": phase.start_generation,
                "seed": phase.seed,
                "settings": _dump_settings(phase.settings),
                "map": _dump_map(phase.game_map),
            }
            for phase in run.read_phases()
        ),
        "checkpoints": _transpose_rows(
            {
                "generation": generation.number,
                "since": generation.phase_start,
                "seed": generation.seed,
                "undo_to": generation.undo_target,
                "checksum": generation.checksum,
                "map_name": generation.game_map.name,
                "population_size": generation.settings.population,
            }
            for generation in generations
        ),
        "population": _summarize_batches([generation.population for generation in generations]),
        "parents": _summarize_batches([generation.parents for generation in generations]),
        "rivals": _summarize_batches([generation.fixed_opponents for generation in generations]),
        "veterans": _summarize_batches([generation.opponent_archive for generation in generations]),
        "reserve": _summarize_batches([generation.benched_genomes for generation in generations]),
        "statistics": _transpose_rows(
            {"generation": row.generation, "figures": row.metrics, "families": row.lineage_fractions}
            for row in run.read_statistics()
        ),
        "champions": _transpose_rows(
            {"generation": champion.generation, "strength": champion.benchmark} for champion in champions
        ),
        "champion_brains": _summarize_batches([GenomeBatch.from_brains([champion.brain]) for champion in champions]),
    }


def _read_replay(path):
    replay = load_replay(path)
    return {
        "title": replay.title,
        "names": replay.names,
        "teams": replay.teams,
        "ranking": replay.ranking.tolist(),
        "guests": _summarize_array(replay.non_breeding),
        "cones": _summarize_array(replay.cones),
        "settings": _dump_settings(replay.settings),
        "map": _dump_map(replay.game_map),
        "poses": _summarize_records(replay.frames.poses, "poses"),
        "shots": _summarize_records(replay.frames.shots, "shots"),
        "tallies": _summarize_records(replay.stats, "tallies"),
        "cast": _summarize_batches([replay.genomes]),
        "parents": _summarize_batches([replay.parents] if replay.parents else []),
    }


def _read_settings(path):
    return _dump_settings(resolve_settings(config=path))


def _read_opponent_state(path):
    state = OpponentState.load(path)
    return {
        "ladder": state.ladder,
        "levels": state.levels,
        "matches": state.matches,
        "learner": {
            "seed": state.learner.seed,
            "mutation": state.learner.mutation,
            "population": state.learner.population,
            "scores": state.learner.scores,
            "generation": state.learner.generation,
        },
    }
