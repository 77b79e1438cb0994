"""Profile the window: `python -m arena.benchmarks.frames SECONDS LAUNCH_TIME COMMAND...` prints JSON timings."""

import json
import runpy
import sys
import time
from collections.abc import Callable

import numpy as np

from arena.viewer.window import Window
from classifier.jit.cache import is_compiling

_MIN_GENERATION = 2  # from which evolution counts as running


class FrameProfiler:
    """Records each startup stage's delay from the Unix time `launch_time`, then samples frames for `seconds`."""

    def __init__(self, seconds: float, launch_time: float) -> None:
        self._seconds = seconds
        self._launch_time = launch_time
        self._stages: dict[str, float] = {}
        self._frames: list[tuple[float, float]] = []  # start and end times in seconds

    def wrap_frame(self, run_frame: Callable[[Window, float], None]) -> Callable[[Window, float], None]:
        """Return `run_frame` wrapped so that each call is timed."""

        def run_timed_frame(window: Window, elapsed: float) -> None:
            start_time = time.perf_counter()
            run_frame(window, elapsed)
            self._record_frame(window, start_time, time.perf_counter())

        return run_timed_frame

    def _record_frame(self, window: Window, start_time: float, end_time: float) -> None:
        """Record one frame of `window`; when enough are sampled, print the results and close it."""
        controllers = window.controllers
        latest = controllers.run_model.latest if controllers.run_model else None
        reached = {
            "window": True,
            "battle": not window.loading_screen.is_prerecorded
            if window.loading_screen
            else controllers.playback.replay is not None,
            "evolving": latest is not None and latest.number >= _MIN_GENERATION,
        }
        for stage in filter(reached.get, reached):
            self._stages.setdefault(stage, time.time() - self._launch_time)
        if len(self._stages) < len(reached) or is_compiling():
            self._frames.clear()
            return
        self._frames.append((start_time, end_time))
        if start_time - self._frames[0][0] > self._seconds:
            print(json.dumps(self._summarize_frames()), flush=True)
            controllers.close()

    def _summarize_frames(self) -> dict[str, dict[str, float]]:
        """Return the seconds until each startup stage, and the rate and durations of the sampled frames."""
        start_time, end_time = np.array(self._frames).T
        median, percentile_99 = np.percentile(1000 * (end_time - start_time), [50, 99])
        rate = (len(start_time) - 1) / (start_time[-1] - start_time[0])
        return {
            "start": self._stages,
            "frames": {"a second": rate, "median ms": median, "99th percentile ms": percentile_99},
        }


if __name__ == "__main__":
    profiler = FrameProfiler(float(sys.argv.pop(1)), float(sys.argv.pop(1)))
    Window.run_frame = profiler.wrap_frame(Window.run_frame)  # type: ignore[method-assign, assignment]
    runpy.run_module("arena.cli")
