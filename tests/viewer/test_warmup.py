"""The loading screen, and compilation in worker processes."""

import os
import subprocess
import sys
import time
from itertools import repeat

import pygame
import pytest

from arena.viewer import default_playlists, warmup
from arena.viewer.window import Window
from classifier.jit import cache, kernel
from maps import InputError
from tests.viewer.user import make_live_run

ALL_GROUPS = [group for queue in warmup.COMPILE_QUEUES for group in queue]


@pytest.fixture
def pending_tasks(monkeypatch):
    """The set of unfinished compile tasks, which the test removes. The cache appears empty."""
    tasks = {group.compile_kernels for group in ALL_GROUPS}

    class FakeWorkerProcess:
        def __init__(self, queue):
            self.queue = queue

        @property
        def pending_tasks(self):
            return tasks.intersection(self.queue)

        def kill_process(self):
            tasks.clear()

    monkeypatch.setattr(warmup, "WorkerProcess", FakeWorkerProcess)
    monkeypatch.setattr(warmup, "is_cached", lambda _: False)
    return tasks


@pytest.fixture
def blocked_run(working_directory, monkeypatch):
    """A run whose first kernel is new to this process, as every kernel is with an empty cache."""
    monkeypatch.setattr(cache, "get_cache_directory", lambda: working_directory / "cache")
    monkeypatch.setattr("arena.viewer.run_model.is_compiling", lambda: False)  # another test may be compiling
    run = make_live_run(working_directory / "my.run", "population=16")
    new_kernel = kernel(lambda: 1)
    opener = run._opener
    run._opener = lambda: new_kernel() and opener()
    return run


def run_frames_until(window, condition, seconds=0.1):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        window.run_frame(seconds)
        time.sleep(0.03)


def test_loading_screen_plays_recording_then_new_matches_then_run(pending_tasks, blocked_run):
    window = Window(
        blocked_run, default_playlists.make_intro_playlist(blocked_run), (640, 400), kernel_groups=ALL_GROUPS
    )
    loading_screen = window.loading_screen
    try:
        blocked_run.start_thread()
        pygame.event.post(pygame.Event(pygame.DROPFILE, file="absent.toml"))
        window.run_frame(20)
        previous_time = loading_screen.time
        window.run_frame(20)
        assert loading_screen.is_prerecorded
        assert loading_screen.time < previous_time
        pending_tasks -= {group.compile_kernels for group in warmup.BATTLE_GROUPS}
        run_frames_until(window, lambda: not loading_screen.is_prerecorded)
        first = loading_screen.replay
        window.run_frame(35)
        run_frames_until(window, lambda: loading_screen.replay is not first)
        assert not loading_screen.is_prerecorded
        assert blocked_run.latest is None
        assert pygame.event.peek(pygame.DROPFILE)
        pending_tasks.clear()
        run_frames_until(window, lambda: window.controllers.playback.replay)
        assert window.loading_screen is None
        assert window.controllers.playback.item.generation_number == 0
    finally:
        window.close()


def test_quit_kills_workers_and_stops_blocked_run(pending_tasks, blocked_run, working_directory):
    window = Window(blocked_run, repeat(None), (640, 400), kernel_groups=ALL_GROUPS)
    pygame.event.post(pygame.Event(pygame.KEYDOWN, key=pygame.K_q, mod=0, unicode="q"))
    window.run()
    assert not pending_tasks
    assert blocked_run.is_finished
    assert not list(working_directory.rglob("*.nbi")) + list(working_directory.glob("my.run*"))


def test_input_error_is_raised_before_compilation_finishes(pending_tasks, working_directory):
    (working_directory / "my.run").write_text("precious")
    with pytest.raises(InputError, match="this file exists"):
        Window(make_live_run(working_directory / "my.run"), repeat(None), (640, 400), kernel_groups=ALL_GROUPS).run()


def test_no_groups_are_compiled_if_cache_is_unwritable(pending_tasks, monkeypatch):
    assert warmup.find_uncached_groups(ALL_GROUPS) == ALL_GROUPS
    monkeypatch.setattr(warmup, "can_cache", lambda: False)
    assert warmup.find_uncached_groups(ALL_GROUPS) == []


def test_each_compile_function_caches_its_group():
    for group in ALL_GROUPS:
        group.compile_kernels()
        assert warmup.find_uncached_groups([group]) == []


PLAY_RECORDING_SCRIPT = """
from arena.viewer.widgets import Canvas, pygame
from arena.viewer import loading_screen, warmup
from arena.viewer.sound import SoundPlayer
from classifier.jit.cache import call_on_compile
call_on_compile(lambda: print("compiled"))
pygame.font.init()
# The group is in no queue, so no process starts.
screen = loading_screen.LoadingScreen([warmup.KernelGroup(print, print)])
sound = SoundPlayer()
while screen.time < len(screen.replay.frames):
    screen.time += 30
    screen.draw(Canvas(pygame.Surface((320, 200))), sound)
print(len(warmup.find_uncached_groups(warmup.BATTLE_GROUPS)), len(screen.replay.hits) > 30)
"""


def test_recording_plays_with_empty_cache_without_compiling(working_directory):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(working_directory)}
    output = subprocess.check_output([sys.executable, "-c", PLAY_RECORDING_SCRIPT], env=environment, text=True)
    assert output.split() == ["3", "True"]
