"""Measures the longest screen time without a visible shot. `python -m tests.viewer.shot_gaps` covers each session."""

import sys
import time
from pathlib import Path

from arena.evolution import Evolution
from arena.evolution.evolution import StepResult
from arena.settings import resolve_settings
from arena.viewer.playback import Playback
from arena.viewer.run_model import RunModel
from arena.viewer.session import PRESET_BY_SESSION, make_default_playlist
from arena.viewer.widgets import DESIGN_SIZE, Layout

_LAST_EVALUATED_GENERATION = 12  # only the introduction needs a champion
FRAME_SECONDS = 1 / 30
VIEW_SIZE = tuple(map(int, Layout.from_size(*DESIGN_SIZE).arena.size))
GENERATIONS_PER_SECOND = {"Classic": 2, "League": 0.5, "Ecology": 1, "Teams": 0.5}


class SteppedRun(RunModel):
    """A run that evolves only in `evolve_to`, on the calling thread."""

    def __init__(self, settings, seed):
        super().__init__(Path("scheduled.run"))
        self._evolution = Evolution(settings, seed=seed, threads=1)
        self._publish_step(StepResult(self._evolution.generation, [], [self._evolution.generation]))

    def _produce_generations(self):
        pass

    def evolve_to(self, number):
        while self.latest.number < number:
            self._publish_step(self._evolution.step(number))
            if self.latest.number <= _LAST_EVALUATED_GENERATION:
                self._evaluate_next_champion(self._evolution.hall_of_fame, 1)


def has_visible_shot(playback, start_time):
    shots = playback.replay.frames.shots
    shots = shots[(start_time <= shots["tick"]) & (shots["tick"] < playback.time)]
    camera = playback.camera_track.get_camera(playback.time, VIEW_SIZE)
    return camera.is_visible(camera.to_screen(playback.replay.frames.position[shots["tick"], shots["owner"]]), 0).any()


def simulate_playback(playlist, seconds, on_frame=lambda _: None):
    """Play `seconds` of `playlist`. Return the longest gap in seconds, and each item with its start time.

    A displayed result pauses the gap without resetting it. `on_frame` receives the whole seconds elapsed.
    """
    playback = Playback(playlist)
    gap = 0
    max_gap = 0
    items = []
    for frame in range(round(seconds / FRAME_SECONDS)):
        on_frame(int(frame * FRAME_SECONDS))
        replay = playback.replay
        start_time = playback.time
        playback.update(FRAME_SECONDS)
        while playback.is_loading:
            time.sleep(0.001)
            playback.update(0)
        if playback.replay is not replay:
            items.append((frame * FRAME_SECONDS, playback.item))
        elif playback.effective_speed <= 1.01 and has_visible_shot(playback, start_time):
            gap = 0  # a shot during a skip does not count
        elif not playback.is_result_visible:
            max_gap = max(max_gap, gap := gap + FRAME_SECONDS)
    playback.close()
    return max_gap, items


def simulate_session(name, seed, seconds=300, **changes):
    run = SteppedRun(resolve_settings(PRESET_BY_SESSION[name]).with_changes(**changes), seed)
    return simulate_playback(
        make_default_playlist(name, run), seconds, lambda now: run.evolve_to(int(now * GENERATIONS_PER_SECOND[name]))
    )


if __name__ == "__main__":
    for name in sys.argv[1:] or PRESET_BY_SESSION:
        max_gap, items = simulate_session(name, seed=1)
        print(
            f"{name}: {max_gap:.2f} s",
            *(f"  {start_time:5.1f}  {item.generation_number}  {item.caption}" for start_time, item in items),
            sep="\n",
        )
