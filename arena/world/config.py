"""The world's settings as a record for kernels. They are run-time data, so changing one recompiles nothing."""

from functools import lru_cache
from typing import Annotated, Any

import numpy as np

from arena.brains.signals import (
    ALL_SENSES,
    CHASSIS_RADAR,
    GUNSIGHT_MASK,
    SENSOR_SIGNALS,
    STATUS_MASK,
    TEAM_SENSOR_MASK,
    TURRET_RADAR,
)
from arena.settings import Settings
from arena.world.constants import FULL_MOTOR_LEVEL, FULL_TURN, LIFE_PER_SECOND, LIFE_PER_TICK, TICKS_PER_SECOND
from classifier.jit import IntArray, inline, make_record, make_struct_dtype

#: The sensors that can cost life, each with the signals that need it. The gunsight needs the turret's cone.
SENSOR_MASKS = {
    "chassis_radar": CHASSIS_RADAR,
    "turret_radar": TURRET_RADAR | GUNSIGHT_MASK,
    **SENSOR_SIGNALS,
}


class WorldConfig:
    """Life is in integer units (see LIFE_PER_SECOND), times are in ticks, and costs are per tick or per shot."""

    life: int
    time_limit: int
    hit_credit: int
    hit_debit: int
    speed: float  # units per tick, like `shell_speed`
    shell_speed: float
    reload_ticks: int
    turn_rate: float  # angle steps per tick, like `turret_turn_rate`
    turret_turn_rate: float
    tread_acceleration: float  # motor levels per tick, like `turret_acceleration`
    turret_acceleration: float
    conserves_energy: int  # life that a tank loses goes to another tank or to the free energy
    free_energy: int  # initial amount for each tank
    harvest: float  # fraction of the free energy that is distributed on each tick
    has_costs: int
    clock_cost: int  # the unconditional cost of a tick
    sensor_costs: Annotated[IntArray, (np.int64, len(SENSOR_MASKS))]
    always_charged_mask: int  # the senses that a tank pays for even if its brain never reads them
    tread_cost: int
    turn_cost: int
    shot_cost: int
    area_cost: float  # for a cone of MAX_CONE_AREA
    sense_mask: int  # the enabled senses
    radar_capped: int
    radar_blocked: int
    fixed_field: float  # 0 where brains have their own cones
    fixed_range: float


_CONFIG_DTYPE = make_struct_dtype(WorldConfig)
_RADAR_SIGNALS = {
    "both": CHASSIS_RADAR | TURRET_RADAR,
    "chassis": CHASSIS_RADAR,
    "turret": TURRET_RADAR,
    "none": 0,
}


def get_enabled_senses(settings: Settings) -> int:
    """Return the mask of the sense signals whose sensors `settings` enables."""
    disabled = sum(signals for sensor, signals in SENSOR_SIGNALS.items() if not settings.has_sensor(sensor))
    unavailable = 0 if _RADAR_SIGNALS[settings.radar] & TURRET_RADAR else GUNSIGHT_MASK
    return int((ALL_SENSES & ~_RADAR_SIGNALS["both"] & ~disabled & ~unavailable) | _RADAR_SIGNALS[settings.radar])


def get_usable_senses(settings: Settings) -> int:
    """Return the enabled senses that can be set under `settings`, which excludes team sensors if there are no teams."""
    return get_enabled_senses(settings) & ~(TEAM_SENSOR_MASK if settings.team_size == 1 else 0)


@inline
def compute_starting_life[Life: (int, float)](life: Life, side_count: int) -> Life:
    """Return `life`, in any unit, doubled if `side_count` (the number of teams or unallied tanks) is 2."""
    return life * (2 if side_count == 2 else 1)


def _compute_acceleration(seconds: float) -> float:
    """Return the motor levels per tick that reach full speed in `seconds`. At 0, one tick reverses a motor."""
    return round(FULL_MOTOR_LEVEL / (seconds * TICKS_PER_SECOND), 9) if seconds else 2 * FULL_MOTOR_LEVEL


@lru_cache(maxsize=64)
def build_world_config(settings: Settings) -> Any:
    """Return the `WorldConfig` record for `settings`. It is cached, so callers must not modify it."""
    conserves_energy = settings.economy == "energy"
    charges_area = settings.radar_limit == "charged"
    cost_scale = 0 if settings.economy == "time" else LIFE_PER_TICK
    cone_cost = 0 if charges_area else settings.radar_cost
    costs = [cone_cost] * 2 + [getattr(settings, f"{key}_cost") for key in SENSOR_SIGNALS]
    values = {
        "life": round(settings.life * LIFE_PER_SECOND),
        "time_limit": round(settings.time_limit * TICKS_PER_SECOND),
        "hit_credit": round(settings.hit_credit * LIFE_PER_SECOND),
        "hit_debit": round(settings.hit_debit * LIFE_PER_SECOND),
        "speed": settings.speed / TICKS_PER_SECOND,
        "shell_speed": settings.shell_speed / TICKS_PER_SECOND,
        "reload_ticks": round(settings.reload_time * TICKS_PER_SECOND),
        "turn_rate": settings.turn_rate * FULL_TURN / (360 * TICKS_PER_SECOND),
        "turret_turn_rate": settings.turret_turn_rate * FULL_TURN / (360 * TICKS_PER_SECOND),
        "tread_acceleration": _compute_acceleration(settings.acceleration_time),
        "turret_acceleration": _compute_acceleration(settings.turret_acceleration_time),
        "conserves_energy": conserves_energy,
        "free_energy": round(settings.free_energy * LIFE_PER_SECOND) if conserves_energy else 0,
        "harvest": settings.harvest / TICKS_PER_SECOND if conserves_energy else 0,
        "has_costs": settings.economy != "time" or charges_area,
        "clock_cost": 0 if conserves_energy else LIFE_PER_TICK,
        "sensor_costs": [round(cost * cost_scale) for cost in costs],
        "always_charged_mask": STATUS_MASK if settings.fittings == "standard" else 0,
        "tread_cost": round(settings.move_cost / 2 * cost_scale),
        "turn_cost": round(settings.turn_cost * cost_scale),
        "shot_cost": round(settings.shot_cost * cost_scale * TICKS_PER_SECOND),
        "area_cost": settings.radar_cost * LIFE_PER_TICK if charges_area else 0,
        "sense_mask": get_enabled_senses(settings),
        "radar_capped": not charges_area and settings.radar_shape == "evolved",
        "radar_blocked": settings.radar_blocked,
        "fixed_field": settings.radar_field if settings.radar_shape == "fixed" else 0,
        "fixed_range": settings.radar_range,
    }
    return make_record(_CONFIG_DTYPE, values)
