"""Background tasks, which keep slow computation off the UI thread."""

import math
import os
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

from arena.brains import Brain
from arena.evolution import Generation
from arena.evolution.niche_standings import NicheStanding, compute_niche_standings
from arena.experiments.explaining import Explanation, explain
from arena.parallel.cancellation import cancel_when
from arena.settings import Settings

_STANDINGS_INTERVAL_SECONDS = 3  # idle time between two computations, which leaves most of the CPU to evolution


def lower_thread_priority() -> None:
    """Lower the priority of this thread and of the threads that it starts. Only Linux has per-thread priorities."""
    if sys.platform == "linux":
        os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), max(10, os.getpriority(os.PRIO_PROCESS, 0)))


class LatestTask[T]:
    """Runs functions on one background thread, and delivers only the result of the last one submitted."""

    def __init__(self, thread_name: str, initializer: Callable[[], object] | None = lower_thread_priority) -> None:
        """The thread starts at the first `submit`, and first calls `initializer`."""
        self._executor = ThreadPoolExecutor(1, thread_name, initializer)
        self._future: Future[T | None] | None = None
        self._cancelled = threading.Event()

    @property
    def is_pending(self) -> bool:
        """Whether a submitted function has been neither cancelled nor collected by `poll`."""
        return self._future is not None

    def submit(self, function: Callable[[], T]) -> None:
        """Cancel the pending function, if any, and schedule `function`, which must not return None."""
        self.cancel()
        cancelled = self._cancelled = threading.Event()

        def run_function() -> T | None:
            with cancel_when(cancelled.is_set):
                return function()
            return None

        self._future = self._executor.submit(run_function)

    def poll(self) -> T | None:
        """Return the finished function's result, or raise its exception, exactly once. Otherwise return None."""
        future = self._future
        if future is None or not future.done():
            return None
        self._future = None
        return future.result()

    def cancel(self) -> None:
        """Discard the pending function without blocking. If it is running, it stops at its next cancellation check."""
        self._cancelled.set()
        if self._future:
            self._future.cancel()
        self._future = None


class ExplanationTask:
    """Computes the explanation of the most recently requested brain."""

    def __init__(self) -> None:
        self._task = LatestTask[Explanation]("explanation")
        self._request: tuple[Brain, Settings] | None = None
        self._explanation: Explanation | None = None

    def request_explanation(self, brain: Brain, settings: Settings) -> Explanation | None:
        """Return the explanation of `brain` under `settings`, or None while it is being computed."""
        if self._request != (brain, settings):
            self._request = brain, settings
            self._explanation = None
            self._task.submit(partial(explain, brain, settings, weighed=False))
        self._explanation = self._task.poll() or self._explanation
        return self._explanation

    def close(self) -> None:
        """Cancel the pending computation."""
        self._task.cancel()


class StandingsSnapshot(NamedTuple):
    generation: Generation
    standings: list[NicheStanding]


class StandingsTask:
    """Computes a league's standings on request. `snapshot` is the most recent result."""

    def __init__(self) -> None:
        self.snapshot: StandingsSnapshot | None = None
        self._task = LatestTask[StandingsSnapshot]("standings")
        self._next_start_time = -math.inf

    def request_standings(self, generation: Generation) -> None:
        """Call every frame to bring `snapshot` up to `generation`. A snapshot of another phase is discarded."""
        if snapshot := self._task.poll():
            self.snapshot = snapshot
            self._next_start_time = time.monotonic() + _STANDINGS_INTERVAL_SECONDS
        if self.snapshot and self.snapshot.generation.phase_start != generation.phase_start:
            self.snapshot = None
        is_stale = not self.snapshot or (
            self.snapshot.generation is not generation and time.monotonic() > self._next_start_time
        )
        if is_stale and not self._task.is_pending:
            self._task.submit(
                lambda: StandingsSnapshot(generation, compute_niche_standings(generation, thread_count=1))
            )

    def close(self) -> None:
        """Cancel the pending computation."""
        self._task.cancel()
