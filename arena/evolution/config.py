"""The settings for fitness, selection and variation, as a record that kernels can read."""

from functools import lru_cache
from typing import Any

from arena.brains import signals
from arena.settings import Settings
from arena.world.config import build_world_config, get_usable_senses
from classifier.jit import make_record, make_struct_dtype

SCORE_NAMES = Settings.get_choices("score")
SELECTION_NAMES = Settings.get_choices("selection")
CROSSOVER_NAMES = Settings.get_choices("crossover")


class BreedingConfig:
    """A field with a setting's name holds that setting. A keyword is stored as its index among the choices."""

    score: int
    steady_state: int
    rounds: int
    selection: int
    breeders: float
    crossover: int
    crossover_rate: float
    mutation_rate: float
    mutations: int
    uses_macros: int  # mutation writes macro actions, not single bits
    timings_only: int
    last_subtree_only: int
    parsimony: float
    roaming: float
    marksmanship: float
    aggression: float
    smoothness: float
    has_preferences: int
    preference_moving: float
    preference_ground: float
    preference_shots: float
    preference_accuracy: float
    preference_range: float
    preference_tread_reversals: float
    reload_ticks: int
    max_rules: int
    conditions: int
    readable_mask: int  # the signals that new conditions may test; disabled sensors and momentary actions are always 0
    writable_mask: int  # the actions that new genes may set
    radar_evolves: int
    radar_capped: int


_CONFIG_DTYPE = make_struct_dtype(BreedingConfig)
_MODULE_MASKS = {"driving": signals.MOVEMENT_MODULE, "gunnery": signals.TURRET_MODULE}  # by value of `mutable`


@lru_cache(maxsize=64)
def build_breeding_config(settings: Settings) -> Any:
    """Return the `BreedingConfig` record for `settings`. It is cached, so callers must not modify it."""
    is_tree = settings.brain == "trees"
    sensor_mask = get_usable_senses(settings)
    action_mask = _MODULE_MASKS.get(settings.mutable, signals.ACTUATOR_MASK) if is_tree else signals.STATUS_ACTIONS
    call_mask = signals.CALL if sensor_mask & signals.SENSOR_SIGNALS["radio"] else 0
    persistent_mask = signals.STATUS_ACTIONS if settings.actions == "latched" else signals.MEMORY_MASK
    values = settings.model_dump() | {
        "score": SCORE_NAMES.index(settings.score),
        "selection": SELECTION_NAMES.index(settings.selection),
        "crossover": CROSSOVER_NAMES.index(settings.crossover),
        "reload_ticks": build_world_config(settings).reload_ticks,
        "has_preferences": bool(settings.wishes),
        **{f"preference_{metric}": weight for metric, weight in settings.wishes},
        "uses_macros": is_tree or settings.vocabulary == "words",
        "steady_state": settings.replacement == "steady",
        "timings_only": settings.mutable == "timings",
        "last_subtree_only": settings.mutable in _MODULE_MASKS,
        "readable_mask": sensor_mask | persistent_mask,
        "writable_mask": (action_mask & ~signals.CALL) | call_mask,
        "radar_evolves": settings.radar_shape == "evolved" and settings.radar != "none",
        "radar_capped": settings.radar_limit == "capped",
    }
    return make_record(_CONFIG_DTYPE, values)
