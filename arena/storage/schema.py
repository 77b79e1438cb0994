"""The stored name of every field in runs and replays.

Each schema maps the names in the file, which only a migration may change, to the fields in the code. A schema that
disagrees with its record raises TypeError on import.
"""

from typing import Any

from arena.brains.brain import HEADER_DTYPE
from arena.matches.metrics import STATISTIC_METRICS
from arena.matches.replay import Role
from arena.settings import Settings
from arena.settings.behavior import MetricBounds, PreferenceWeights, Style
from arena.support.file_io import Schema
from arena.world.state import POSE_DTYPE, SHOT_DTYPE, STATS_DTYPE
from maps import Map


def _map_fields(stored_names: str, /, **renamed_fields: str) -> dict[str, str]:
    """Map each of the space-separated `stored_names` to the field of that name, or to its `renamed_fields` entry."""
    return {name: name for name in stored_names.split()} | renamed_fields


HEADER_SCHEMA = Schema(
    "brain header",
    HEADER_DTYPE.names,
    _map_fields(
        "length kind choose latched acts_at_random chassis_field chassis_range turret_field turret_range extras "
        "slots reads family parent ancestor merit games",
        length="gene_count",
        extras="source_mask",
        slots="target_mask",
        reads="input_mask",
        family="lineage_id",
        parent="parent_index",
        ancestor="ancestor_index",
        merit="fitness_estimate",
        games="sample_weight",
    ),
)
STATS_SCHEMA = Schema(
    "tank stats",
    STATS_DTYPE.names,
    _map_fields(
        "ticks life moving cells shots blind aimed_range hits wounds tread_reversals turret_reversals bumping "
        "sighting treads turning upkeep held team_ticks team_life friendly_hits joint_hits spacing spacings",
        cells="cells_visited",
        aimed_range="range_sum",
        sighting="sighting_ticks",
        treads="tread_ticks",
        turning="turret_ticks",
        upkeep="sensor_cost",
        held="life_integral",
        spacings="spacing_samples",
    ),
)
POSE_SCHEMA = Schema(
    "pose",
    POSE_DTYPE.names,
    _map_fields("x y life status extras serial heading aim alive", extras="extended_signals", serial="entity_id"),
)
SHOT_SCHEMA = Schema(
    "shot",
    SHOT_DTYPE.names,
    _map_fields("tick owner angle x y distance end_tick fate victim credit blind", fate="collision_type"),
)
ROLE_SCHEMA = Schema(
    "role",
    Role.__members__,
    {
        "entrant": "ENTRANT",
        "population_member": "POPULATION_MEMBER",
        "niche_member": "NICHE_MEMBER",
        "opponent": "OPPONENT",
        "filler": "FILLER",
    },
)
STATISTICS_SCHEMA = Schema(
    "statistics",
    STATISTIC_METRICS,
    _map_fields(
        "moving ground shots blind accuracy range tread_reversals turret_reversals bumping rules chassis_field "
        "chassis_range turret_field turret_range fitness best_fitness pool spent_treads spent_turret spent_gun "
        "spent_sensors carries_chassis_radar carries_turret_radar carries_alarm carries_tracker carries_microphone "
        "carries_gunsight carries_shell_warner carries_beacon carries_safety carries_radio spacing focus friendly"
    ),
)
MAP_SCHEMA = Schema(
    "map",
    Map.model_fields,
    _map_fields("name width height walls solids grid cell"),
)
SETTINGS_SCHEMA = Schema(
    "settings",
    Settings.model_fields,
    {
        "alarm": "alarm",
        "alarm_cost": "alarm_cost",
        "tracker": "tracker",
        "tracker_cost": "tracker_cost",
        "microphone": "microphone",
        "microphone_cost": "microphone_cost",
        "gunsight": "gunsight",
        "gunsight_cost": "gunsight_cost",
        "shell_warner": "shell_warner",
        "shell_warner_cost": "shell_warner_cost",
        "beacon": "beacon",
        "beacon_cost": "beacon_cost",
        "safety": "safety",
        "safety_cost": "safety_cost",
        "radio": "radio",
        "radio_cost": "radio_cost",
        "tanks": "tanks",
        "team_size": "team_size",
        "friendly_fire": "friendly_fire",
        "life": "life",
        "time_limit": "time_limit",
        "hit_credit": "hit_credit",
        "hit_debit": "hit_debit",
        "acceleration_time": "acceleration_time",
        "turret_acceleration_time": "turret_acceleration_time",
        "speed": "speed",
        "turn_rate": "turn_rate",
        "turret_turn_rate": "turret_turn_rate",
        "shell_speed": "shell_speed",
        "reload_time": "reload_time",
        "economy": "economy",
        "free_energy": "free_energy",
        "harvest": "harvest",
        "move_cost": "move_cost",
        "turn_cost": "turn_cost",
        "shot_cost": "shot_cost",
        "fittings": "fittings",
        "radar": "radar",
        "radar_shape": "radar_shape",
        "radar_field": "radar_field",
        "radar_range": "radar_range",
        "radar_limit": "radar_limit",
        "radar_blocked": "radar_blocked",
        "radar_cost": "radar_cost",
        "brain": "brain",
        "choose": "choose",
        "actions": "actions",
        "unmatched": "unmatched",
        "vocabulary": "vocabulary",
        "conditions": "conditions",
        "max_rules": "max_rules",
        "score": "score",
        "replacement": "replacement",
        "population": "population",
        "rounds": "rounds",
        "rotation": "rotation",
        "islands": "islands",
        "migration": "migration",
        "selection": "selection",
        "breeders": "breeders",
        "crossover": "crossover",
        "crossover_rate": "crossover_rate",
        "mutation_rate": "mutation_rate",
        "mutations": "mutations",
        "mutable": "mutable",
        "parsimony": "parsimony",
        "race_games": "race_games",
        "race_growth": "race_growth",
        "training_life": "training_life",
        "penalty_start": "penalty_start",
        "archive_rate": "archive_rate",
        "handicap_rate": "handicap_rate",
        "screening": "screening",
        "roaming": "roaming",
        "marksmanship": "marksmanship",
        "aggression": "aggression",
        "smoothness": "smoothness",
        "styles": "styles",
        "wishes": "wishes",
    },
)
PREFERENCES_SCHEMA = Schema(
    "wishes",
    PreferenceWeights.model_fields,
    _map_fields("moving ground shots accuracy range tread_reversals"),
)
STYLE_SCHEMA = Schema(
    "style",
    Style.model_fields,
    _map_fields("moving ground shots blind accuracy range tread_reversals turret_reversals reversals bumping"),
    is_sparse=True,
)
BOUND_SCHEMA = Schema("bound", MetricBounds.model_fields, {"min": "min", "max": "max"}, is_sparse=True)


def encode_map(game_map: Map) -> dict[str, Any]:
    """Return `game_map` as a JSON object with stored names."""
    return MAP_SCHEMA.encode_record(game_map.model_dump())


def decode_map(stored: Any, source: object) -> Map:
    """Return the validated map for the JSON object `stored`. Errors name the file `source`."""
    return Map.from_mapping(MAP_SCHEMA.decode_record(stored), source)


def encode_settings(settings: Settings) -> dict[str, Any]:
    """Return `settings` as a JSON object with stored names, in its nested tables too."""
    stored = SETTINGS_SCHEMA.encode_record(settings.model_dump())
    styles = {name: _encode_style(style) for name, style in stored["styles"].items()}
    return stored | {"styles": styles, "wishes": PREFERENCES_SCHEMA.encode_record(stored["wishes"])}


def decode_settings(stored: Any, source: object) -> Settings:
    """Return the validated settings for the JSON object `stored`. Errors name the file `source`."""
    values = SETTINGS_SCHEMA.decode_record(stored)
    styles = {name: _decode_style(style) for name, style in dict(stored["styles"]).items()}
    tables = {"styles": styles, "wishes": PREFERENCES_SCHEMA.decode_record(stored["wishes"])}
    return Settings.from_mapping(values | {SETTINGS_SCHEMA.fields[key]: table for key, table in tables.items()}, source)


def _encode_style(style: Any) -> Any:
    """Return `style`, {metric: {"min" or "max": value}}, with the keys used in files. False (disabled) is kept."""
    if style is False:
        return False
    return {key: BOUND_SCHEMA.encode_record(bound) for key, bound in STYLE_SCHEMA.encode_record(style).items()}


def _decode_style(stored: Any) -> Any:
    """Return the table of bounds `stored` with the code's names. False, a disabled built-in style, is unchanged."""
    if stored is False:
        return False
    return {field: BOUND_SCHEMA.decode_record(bound) for field, bound in STYLE_SCHEMA.decode_record(stored).items()}
