"""Test helpers that place tanks at exact positions and record a match."""

import math
from dataclasses import replace

from arena import Brain, Evolution, Settings
from arena.brains import Cone, Radar
from arena.brains.signals import NOTATION
from arena.matches import Battle
from arena.world.constants import FULL_TURN
from arena.world.step import reindex_tanks
from maps import Map

IDLE = Brain.from_rules()
DRIVER = Brain.from_rules("-> forwardLeftTread forwardRightTread")
GUNNER = Brain.from_rules("-> fire")
ONE_SHOT = Brain.from_rules("!memoryA -> fire memoryA")
SMALL = Settings(population=16)
BIT_FLIPS = {"vocabulary": "bits", "mutation_rate": 1, "mutations": 3}  # in every offspring


def run_small_evolution(generations=3, **changes):
    return Evolution(SMALL.with_changes(**changes), seed=1).run(generations)


def arrange_scene(*tanks, walls=(), **changes):
    """Return a recorded battle in which each of `tanks` is (brain, x, y, heading in degrees)."""
    game_map = Map(width=800, height=600, walls=walls)
    scene = Battle([brain for brain, *_ in tanks], game_map, 0, Settings(**changes), record=True)
    for tank_index, (_, x, y, heading) in enumerate(tanks):
        tank = scene.world.tanks[tank_index]
        tank["x"], tank["y"], tank["heading"] = x, y, round(heading / 360 * FULL_TURN)
    reindex_tanks(scene.world)
    return scene


def run_scene(ticks, *tanks, **options):
    scene = arrange_scene(*tanks, **options)
    scene.run_ticks(ticks)
    return scene


def get_signal_history(scene, name, tank_index=0):
    """Return, for each tick, whether tank `tank_index` had any of the status bits in `name`."""
    return (scene.frames.status[:, tank_index] & NOTATION.parse_bits(name)[0]) != 0


def replace_radar(brain, field, cone_range):
    cone = Cone(field=field, range=cone_range)
    return replace(brain, radar=Radar(chassis=cone, turret=cone, capped=False))


def measure_rotation(angles):
    """Return the rotation in degrees from the first of `angles` to the last; positive is to the right."""
    return math.degrees((angles[-1] - angles[0] + math.pi) % math.tau - math.pi)
