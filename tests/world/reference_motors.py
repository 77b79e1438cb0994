"""A slow reference implementation of the motors, in exact fractions of full speed."""

from fractions import Fraction
from itertools import pairwise

from arena.brains import signals

MOTOR_BITS = (  # the positive and negative action of the left tread, the right tread and the turret
    (signals.FORWARD_LEFT, signals.REVERSE_LEFT),
    (signals.FORWARD_RIGHT, signals.REVERSE_RIGHT),
    (signals.TURN_TURRET_RIGHT, signals.TURN_TURRET_LEFT),
)


def simulate_motor(commands, seconds, stops_instantly):
    """Return the speed, from -1 to 1, after each of `commands`, for a motor that reaches full speed in `seconds`."""
    if not seconds:
        return commands
    rise = 1 / (30 * Fraction(str(seconds)))
    fall = 2 if stops_instantly else rise * Fraction(3, 2)
    speed = 0
    speeds = []
    for command in commands:
        if command == 0:
            speed = max(speed - fall, 0) if speed > 0 else min(speed + fall, 0)
        elif speed * command >= 0:
            speed = command * min(abs(speed) + rise, 1)
        else:
            speed = command * min(fall - abs(speed), rise)
        speeds.append(speed)
    return speeds


def simulate_motors(actions, settings):
    """Return the speeds of the left tread, the right tread and the turret after each of `actions` under `settings`."""
    left, right, turret = (
        [bool(bits & positive) - bool(bits & negative) for bits in actions] for positive, negative in MOTOR_BITS
    )
    return (
        simulate_motor(left, settings.acceleration_time, False),
        simulate_motor(right, settings.acceleration_time, False),
        simulate_motor(turret, settings.turret_acceleration_time, True),
    )


def find_reversal_ticks(speeds):
    """Return the indices at which `speeds` reaches half speed in the direction opposite to the last time it did."""
    fast = [(tick, speed > 0) for tick, speed in enumerate(speeds) if abs(speed) >= Fraction(1, 2)]
    return {tick for (_, previous), (tick, current) in pairwise(fast) if previous != current}
