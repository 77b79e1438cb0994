"""The opponents that a league trains against, which all descend from its own random founders."""

import numpy as np

from arena.brains import GenomeBatch
from arena.brains.signals import SENSOR_SIGNALS
from arena.evolution.generation import Generation
from arena.evolution.niches import select_elites
from arena.evolution.operators.handicaps import vary_opponents
from arena.matches.schedule import SeedStream

_MIRROR_RATE = 0.5  # or every niche would specialize against its opponents' handedness
# The probability that a handicapped opponent lacks each sensor. Without such opponents, tanks lose the ability to beat
# one that neither dodges nor leads its shots.
_SENSOR_LOSS_RATES = {"shell_warner": 1, "gunsight": 0.5, "microphone": 0.5}


def sample_opponents(generation: Generation, count: int, stream: SeedStream) -> GenomeBatch:
    """Return `count` opponents for `generation`, drawn with `stream`: its fixed opponents, if it has any.

    Otherwise each is a niche's leader, present or archived, possibly mirrored or handicapped.
    """
    if generation.fixed_opponents.size:
        return generation.fixed_opponents.take_rows(stream.draw_indices(count, generation.fixed_opponents.size))
    settings = generation.settings
    archive = generation.opponent_archive
    leaders = select_elites(generation.population.headers, 1)
    is_archived = stream.draw_flags(count, settings.archive_rate if archive.size else 0)
    archived_count = int(is_archived.sum())
    opponents = GenomeBatch.from_batches(
        archive.take_rows(stream.draw_indices(archived_count, max(archive.size, 1))),
        generation.population.take_rows(leaders[stream.draw_indices(count - archived_count, len(leaders))]),
    ).take_rows(np.argsort(stream.draw_seeds(count)))
    lost_signals = sum(
        SENSOR_SIGNALS[sensor] * stream.draw_flags(count, rate) for sensor, rate in _SENSOR_LOSS_RATES.items()
    )
    is_handicapped = stream.draw_flags(count, settings.handicap_rate)
    vary_opponents(opponents, stream.draw_flags(count, _MIRROR_RATE), np.where(is_handicapped, lost_signals, 0))
    return opponents
