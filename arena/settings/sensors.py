"""The optional sensors. An entry defines a sensor's switch, cost and signal names; `world.sensors` computes them."""

from typing import NamedTuple


class SensorSpec(NamedTuple):
    key: str
    signal_names: tuple[str, ...]
    default_cost: float
    enabled_by_default: bool
    description: str
    needs_turret_radar: bool = False
    needs_teams: bool = False
    action_names: tuple[str, ...] = ()


# Brains and replays store signals by bit index, so new sensors must be appended.
SENSORS = (
    SensorSpec("alarm", ("proximityAlarm",), 0.01, False, "Detects a nearby enemy, with noise, through walls."),
    SensorSpec(
        "tracker",
        ("tracksLeft", "tracksRight"),
        0.04,
        False,
        "Tanks leave fading tracks, and sense the direction of enemies' tracks.",
    ),
    SensorSpec(
        "microphone", ("heardLeft", "heardRight"), 0.02, True, "Senses the side of the nearest enemy, through walls."
    ),
    SensorSpec(
        "gunsight",
        ("leadLeft", "leadRight", "leadAhead"),
        0.05,
        True,
        "Senses where to aim to intercept a moving target.",
        needs_turret_radar=True,
    ),
    SensorSpec(
        "shell_warner",
        ("shellNear", "shellOnCourse"),
        0.03,
        True,
        "Detects a nearby shell, and whether it will hit.",
    ),
    SensorSpec(
        "beacon", ("allyLeft", "allyRight"), 0.01, True, "Senses the side of the nearest ally.", needs_teams=True
    ),
    SensorSpec("safety", ("allyInLine",), 0.01, True, "Detects an ally in the line of fire.", needs_teams=True),
    SensorSpec(
        "radio",
        ("callLeft", "callRight"),
        0.01,
        True,
        "Tanks can call, and allies sense the caller's side.",
        needs_teams=True,
        action_names=("call",),
    ),
)
