"""The resolution of the settings that the engine stores as integers: ticks, and units of life."""

import math
from collections.abc import Mapping
from typing import Any

from arena.settings.sensors import SENSORS

#: For each setting, the number of integer steps in one unit of its value. `build_world_config` converts.
STEPS_PER_UNIT = {
    "time_limit": 30,
    "reload_time": 30,
    "move_cost": 50_000,
    **dict.fromkeys(("turn_cost", "radar_cost", *(f"{sensor.key}_cost" for sensor in SENSORS)), 100_000),
    **dict.fromkeys(("life", "hit_credit", "hit_debit", "free_energy", "shot_cost"), 3_000_000),
}
_RELATIVE_TOLERANCE = 0.001


def compute_rounded_values(values: Mapping[str, Any]) -> dict[str, float]:
    """Return the value that the engine would use, for each of `values` that it would round by more than 0.1%."""
    rounded_values = {}
    for key, step_count in STEPS_PER_UNIT.items():
        if key not in values or (key == "radar_cost" and values.get("radar_limit") == "charged"):  # then not rounded
            continue
        rounded = round(values[key] * step_count) / step_count
        if not math.isclose(rounded, values[key], rel_tol=_RELATIVE_TOLERANCE):
            rounded_values[key] = rounded
    return rounded_values
