"""The signals through which a tank senses and acts, and how they are packed into a 32-bit status.

The first 32 signals each have their own status bit, and the rest are extended signals. A brain can use any 32 signals:
each extended signal that it uses is remapped onto a status bit that it does not use.
"""

from typing import Any, NamedTuple

from arena.settings.sensors import SENSORS
from classifier import Notation
from classifier.jit import inline

_status_names: list[str] = []


def _define_bit(name: str) -> int:
    """Assign the next status bit to `name`, and return its mask."""
    _status_names.append(name)
    return 1 << (len(_status_names) - 1)


FORWARD_LEFT = _define_bit("forwardLeftTread")
FORWARD_RIGHT = _define_bit("forwardRightTread")
REVERSE_LEFT = _define_bit("reverseLeftTread")
REVERSE_RIGHT = _define_bit("reverseRightTread")
TURN_TURRET_LEFT = _define_bit("turnTurretLeft")
TURN_TURRET_RIGHT = _define_bit("turnTurretRight")
FIRE = _define_bit("fire")
MEMORY_A = _define_bit("memoryA")
MEMORY_B = _define_bit("memoryB")
GUN_READY = _define_bit("gunReady")
WALL_LEFT = _define_bit("wallLeft")
WALL_AHEAD = _define_bit("wallAhead")
WALL_RIGHT = _define_bit("wallRight")
TANK_LEFT_CHASSIS = _define_bit("tankLeftChassis")
TANK_RIGHT_CHASSIS = _define_bit("tankRightChassis")
TANK_AHEAD_CHASSIS = _define_bit("tankAheadChassis")
TANK_LEFT_TURRET = _define_bit("tankLeftTurret")
TANK_RIGHT_TURRET = _define_bit("tankRightTurret")
TANK_AHEAD_TURRET = _define_bit("tankAheadTurret")
PROXIMITY_ALARM = _define_bit("proximityAlarm")
TRACKS_LEFT = _define_bit("tracksLeft")
TRACKS_RIGHT = _define_bit("tracksRight")
HIT_FRONT = _define_bit("hitFront")
HIT_LEFT = _define_bit("hitLeft")
HIT_RIGHT = _define_bit("hitRight")
HIT_BACK = _define_bit("hitBack")
BUMP_FRONT = _define_bit("bumpFront")
BUMP_BACK = _define_bit("bumpBack")
TURRET_OFF_LEFT = _define_bit("turretOffLeft")
TURRET_OFF_RIGHT = _define_bit("turretOffRight")
LOW_LIFE = _define_bit("lowLife")
COIN = _define_bit("coin")

STATUS_BIT_COUNT = len(_status_names)
STATUS_MASK = 2**STATUS_BIT_COUNT - 1
SIGNAL_NAMES = tuple(
    dict.fromkeys([*_status_names, *(name for sensor in SENSORS for name in sensor.signal_names + sensor.action_names)])
)
TREAD_MASK = FORWARD_LEFT | FORWARD_RIGHT | REVERSE_LEFT | REVERSE_RIGHT
TURRET_MASK = TURN_TURRET_LEFT | TURN_TURRET_RIGHT
#: The mask and value of each macro action, which sets all tread bits or all turret bits at once.
MACRO_ACTIONS = {
    "forward": (TREAD_MASK, FORWARD_LEFT | FORWARD_RIGHT),
    "back": (TREAD_MASK, REVERSE_LEFT | REVERSE_RIGHT),
    "halt": (TREAD_MASK, 0),
    "veerLeft": (TREAD_MASK, FORWARD_RIGHT),
    "veerRight": (TREAD_MASK, FORWARD_LEFT),
    "spinLeft": (TREAD_MASK, REVERSE_LEFT | FORWARD_RIGHT),
    "spinRight": (TREAD_MASK, FORWARD_LEFT | REVERSE_RIGHT),
    "backLeft": (TREAD_MASK, REVERSE_RIGHT),
    "backRight": (TREAD_MASK, REVERSE_LEFT),
    "aimLeft": (TURRET_MASK, TURN_TURRET_LEFT),
    "aimRight": (TURRET_MASK, TURN_TURRET_RIGHT),
    "holdAim": (TURRET_MASK, 0),
}
#: Suggestions for likely wrong names whose closest spelling would have a different meaning.
_HINTS = {
    "heardAhead": ["heardLeft heardRight"],
    "allyAhead": ["allyLeft allyRight"],
    "callAhead": ["callLeft callRight"],
    "tracksAhead": ["tracksLeft tracksRight"],
    "turnLeft": ["veerLeft", "spinLeft"],
    "turnRight": ["veerRight", "spinRight"],
    "reverse": ["back"],
    "backward": ["back"],
    "backwards": ["back"],
    "reverseLeft": ["backLeft"],
    "reverseRight": ["backRight"],
    "stop": ["halt"],
    "shoot": ["fire"],
}
NOTATION = Notation(SIGNAL_NAMES, width=63, macro_actions=MACRO_ACTIONS, hints=_HINTS)
#: The mask of each optional sensor's signals, which are contiguous bits.
SENSOR_SIGNALS = {sensor.key: NOTATION.parse_bits(" ".join(sensor.signal_names))[0] for sensor in SENSORS}

GUNSIGHT_MASK = sum(SENSOR_SIGNALS[sensor.key] for sensor in SENSORS if sensor.needs_turret_radar)
TEAM_SENSOR_MASK = sum(SENSOR_SIGNALS[sensor.key] for sensor in SENSORS if sensor.needs_teams)
CALL = 1 << SIGNAL_NAMES.index("call")  # the only extended action; it is never latched
# The action masks of the two modules that module crossover exchanges.
MOVEMENT_MODULE = TREAD_MASK | CALL
TURRET_MODULE = TURRET_MASK | FIRE

ACTUATOR_MASK = MEMORY_A - 1
MEMORY_MASK = MEMORY_A | MEMORY_B
STATUS_ACTIONS = ACTUATOR_MASK | MEMORY_MASK
ALL_ACTIONS = STATUS_ACTIONS | CALL
ALL_SENSES = 2 ** len(SIGNAL_NAMES) - 1 - ALL_ACTIONS
EXTENDED_SIGNALS = (ALL_SENSES | CALL) & ~STATUS_MASK
HIT_MASK = HIT_FRONT | HIT_LEFT | HIT_RIGHT | HIT_BACK
WHISKER_MASK = WALL_LEFT | WALL_AHEAD | WALL_RIGHT
CHASSIS_RADAR = TANK_LEFT_CHASSIS | TANK_RIGHT_CHASSIS | TANK_AHEAD_CHASSIS
TURRET_RADAR = TANK_LEFT_TURRET | TANK_RIGHT_TURRET | TANK_AHEAD_TURRET


class BitRemap(NamedTuple):
    """Maps the extended signals in `source_mask` onto the status bits in `target_mask`."""

    source_mask: int = 0
    target_mask: int = 0  # as many bits as `source_mask`, paired in ascending order


@inline
def _move_bits(word: Any, sources: int, targets: int) -> Any:
    """Return `word` (an integer or an array) with the nth bit of `sources` moved onto the nth bit of `targets`."""
    result = word & ~sources & ~targets
    while sources:
        source = sources & -sources  # the lowest set bit
        target = targets & -targets
        result = result | ((word & source) != 0) * target
        sources ^= source
        targets ^= target
    return result


@inline
def pack_status(signals: Any, source_mask: int, target_mask: int) -> Any:
    """Return the status for `signals` (scalar or array), given a `BitRemap`'s `source_mask` and `target_mask`."""
    return _move_bits(signals, source_mask, target_mask) & STATUS_MASK


@inline
def unpack_status(status: Any, source_mask: int, target_mask: int) -> Any:
    """Return the signals in `status`: the inverse of `pack_status` for the same `source_mask` and `target_mask`."""
    return _move_bits(status, target_mask, source_mask)


@inline
def compute_bit_remap(used_mask: int) -> tuple[int, int]:
    """Return the `BitRemap` fields for a brain that uses the signals in `used_mask`.

    Sense bits are preferred to action bits as targets. Signals for which no bit is free are omitted.
    """
    unassigned = used_mask & EXTENDED_SIGNALS
    free = STATUS_MASK & ~used_mask
    source_mask = target_mask = 0
    while unassigned and free:
        candidates = (free & ~STATUS_ACTIONS) or free
        source_mask |= unassigned & -unassigned  # the lowest set bit
        target_mask |= candidates & -candidates
        unassigned &= ~source_mask
        free &= ~target_mask
    return source_mask, target_mask
