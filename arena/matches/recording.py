"""Recording a match for display, and choosing among recorded matches."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from arena.brains import Brain
from arena.matches.battles import battle
from arena.matches.replay import Participant, Replay
from arena.settings import Settings
from arena.world.constants import TICKS_PER_SECOND
from maps import Map

_SAMPLE_TICKS = 2 * TICKS_PER_SECOND  # interval over which displacement and firing are sampled
_MIN_HIT_COUNT = 6  # per match
_MIN_TRAVEL_FRACTION = 1 / 6  # of full speed


def record_match(
    participants: Sequence[Participant | Brain],
    game_map: Map,
    seed: int,
    settings: Settings,
    title: str,
    teams: Sequence[object] | None = None,
) -> Replay:
    """Run one match on `game_map` with a tank for each of `participants`, and return its replay, named `title`.

    A bare `Brain` stands for `Participant(brain)`. `teams` has one label per tank; by default `settings` decides.
    """
    players = [Participant(player) if isinstance(player, Brain) else player for player in participants]
    match = battle([player.brain for player in players], game_map, seed, record=True, settings=settings, teams=teams)
    return match.to_replay(title, players)


def _compute_travel_fraction(replay: Replay) -> float:
    """Return the mean net displacement of living tanks, as a fraction of full speed. Jitter and circles add little."""
    poses = replay.frames.poses[::_SAMPLE_TICKS]
    survived = poses["alive"][1:] & (poses["entity_id"][1:] == poses["entity_id"][:-1])
    distances = np.linalg.norm(np.diff(replay.frames.position[::_SAMPLE_TICKS], axis=0), axis=-1)[survived]
    return float(distances.sum() / max(len(distances), 1) * TICKS_PER_SECOND / _SAMPLE_TICKS / replay.settings.speed)


def compute_interest(replay: Replay) -> float:
    """Return a score for the amount of action in `replay`. Hits dominate; shots and travel rank matches with few."""
    firing_interval_count = len(np.unique(replay.frames.shots["tick"] // _SAMPLE_TICKS))
    # Events for each sampling interval. Five extra intervals keep a very short match from scoring high.
    event_rate = (len(replay.hits) + 0.5 * firing_interval_count) / (len(replay.frames) / _SAMPLE_TICKS + 5)
    return event_rate * (1 + _compute_travel_fraction(replay) / _MIN_TRAVEL_FRACTION)


def is_low_interest(replay: Replay) -> bool:
    """Return whether `replay` has too few hits or too little movement to be shown unprompted."""
    return len(replay.hits) < _MIN_HIT_COUNT or _compute_travel_fraction(replay) < _MIN_TRAVEL_FRACTION


def pick_most_interesting(replays: Iterable[Replay], score: Callable[[Replay], float] = compute_interest) -> Replay:
    """Return the first of `replays` with the highest `score`."""
    return max(replays, key=score)
