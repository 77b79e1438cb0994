"""Physical constants and table trigonometry. Distances are in units, times in ticks and angles in steps."""

import math

import numpy as np

from classifier.jit import inline

TICKS_PER_SECOND = 30
LIFE_PER_TICK = 100_000  # life is an integer, so that energy is conserved exactly
LIFE_PER_SECOND = LIFE_PER_TICK * TICKS_PER_SECOND

FULL_TURN = 1024  # angle steps in a circle
RADIANS_PER_STEP = math.tau / FULL_TURN

TANK_RADIUS = 14.0
FULL_MOTOR_LEVEL = 6.0  # a motor's level at full speed; in sixths, the default accelerations are exact integers
BRAKING_FACTOR = 1.5  # a tread's deceleration as a multiple of its acceleration
REVERSE_FACTOR = 0.6  # reverse speed as a fraction of the forward speed

SHELL_RADIUS = 2.0
HIT_DISTANCE = TANK_RADIUS + SHELL_RADIUS

WHISKER_LENGTH = 45.0
HIT_SIGNAL_TICKS = 15  # duration of a hit signal
WARNING_TICKS = 20  # the shell warner's lookahead to a shell's closest approach
COIN_TICKS = 15  # interval between redraws of a tank's noise bits
CALL_TICKS = 15  # duration of a radio call
FOCUS_TICKS = 60  # hits on one tank by two allies within this interval count as joint hits
SAFETY_RANGE = 500.0
SAFETY_SPREAD = 0.1  # growth of the half-width of the line of fire per unit of distance
ALARM_RANGE = 120.0  # the mean; noise varies it by ±50%
TRACK_CELL_SIZE = 16.0  # too small for two tanks to share, so tracks do not depend on update order
TRACK_TICKS = 150

# Rounding off the digits on which math libraries differ makes matches identical on every machine.
_SINES = np.array([round(math.sin(step * RADIANS_PER_STEP), 11) for step in range(FULL_TURN + FULL_TURN // 4)])


@inline
def get_direction(angle: int) -> tuple[float, float]:
    """Return the unit vector (cos, sin) of `angle`, in steps."""
    step = angle & (FULL_TURN - 1)
    return _SINES[step + FULL_TURN // 4], _SINES[step]


@inline
def wrap_angle(angle: int) -> int:
    """Return `angle` (in steps) wrapped into [-FULL_TURN / 2, FULL_TURN / 2). Positive is to the right."""
    return ((angle + FULL_TURN // 2) & (FULL_TURN - 1)) - FULL_TURN // 2


@inline
def interpolate_cosine(radians: float) -> float:
    """Return the cosine of the non-negative angle `radians`, interpolated linearly in the sine table."""
    steps = radians / RADIANS_PER_STEP
    before = get_direction(int(steps))[0]
    after = get_direction(int(steps) + 1)[0]
    return before + (after - before) * (steps - int(steps))
