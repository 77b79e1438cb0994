"""The full-window screen that plays while kernels first compile, and the dialog that precedes the first replay."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path

from pygame import FRect

from arena.matches import Replay
from arena.rendering.renderer import DEFAULT_RENDER_OPTIONS, draw_scene
from arena.rendering.scene import Scene
from arena.storage.replay_file import load_replay
from arena.support.palette import AMBER, BACKGROUND, MUTED, RAISED_PANEL, get_lineage_color
from arena.viewer.auto_camera import CameraTrack
from arena.viewer.default_playlists import record_builtin_match
from arena.viewer.overlays import draw_banner
from arena.viewer.playlists import Banner
from arena.viewer.sound import SoundPlayer
from arena.viewer.tasks import LatestTask
from arena.viewer.warmup import BATTLE_GROUPS, CompilerPool, KernelGroup
from arena.viewer.widgets import MARGIN, Canvas, split_rect
from arena.world.constants import TICKS_PER_SECOND
from classifier.jit.cache import can_cache

LOADING_REPLAY_PATH = Path(__file__).with_name("loading_screen.replay")
_PRERECORDED_BANNER = Banner("A recording", "Built-in tanks, filmed earlier")
_COMPUTED_BANNER = Banner("The built-in cast", "This battle was computed just now")
_PRERECORDED_OPTIONS = replace(DEFAULT_RENDER_OPTIONS, radar=False)  # clipping radar cones to walls needs a kernel
_FOOTER_HEIGHT = 44
_TYPICAL_COMPILE_SECONDS = 18  # the dialog's progress bar reaches 90% in this time


class LoadingScreen:
    """Plays a stored replay while `compiler_pool` works, and new matches as soon as their kernels are compiled."""

    def __init__(self, kernel_groups: Sequence[KernelGroup]) -> None:
        """Start to compile `kernel_groups` in the background."""
        self.compiler_pool = CompilerPool(kernel_groups)
        self._record_task = LatestTask[Replay]("loading_screen", self.compiler_pool.allow_current_thread)
        self._match_numbers = count()
        self._start_replay(load_replay(LOADING_REPLAY_PATH), is_prerecorded=True)

    def _start_replay(self, replay: Replay, is_prerecorded: bool) -> None:
        self.replay = replay
        self.is_prerecorded = is_prerecorded
        self._camera_track = CameraTrack.from_replay(replay)
        self._elapsed_seconds = 0.0
        self.time = float(self._camera_track.replay_times[0])  # in ticks

    def update(self, seconds: float) -> None:
        """Advance the replay by `seconds`. Replace it with a new match when possible, and otherwise loop it."""
        self._elapsed_seconds += seconds
        self.time = self._camera_track.advance_time(self.time, seconds)
        is_finished = self.time > len(self.replay.frames) + TICKS_PER_SECOND  # allows for the last explosion
        can_simulate = set(BATTLE_GROUPS).isdisjoint(self.compiler_pool.pending_groups)
        if replay := self._record_task.poll():
            self._start_replay(replay, is_prerecorded=False)
        elif can_simulate and not self._record_task.is_pending and (is_finished or self.is_prerecorded):
            self._record_task.submit(partial(record_builtin_match, "showman", next(self._match_numbers)))
        elif is_finished and not can_simulate:
            self._start_replay(self.replay, is_prerecorded=True)

    def draw(self, canvas: Canvas, sound: SoundPlayer) -> None:
        """Fill `canvas` with the replay and the progress of compilation, and play the replay's events on `sound`."""
        width, height = canvas.to_units(canvas.surface.size)
        canvas.layout = canvas.layout._replace(arena=FRect(0, 0, width, height - _FOOTER_HEIGHT))
        canvas.surface.fill(BACKGROUND)
        target = canvas.surface.subsurface(canvas.to_pixel_rect(canvas.layout.arena))
        camera = self._camera_track.get_camera(self.time, target.size)
        options = _PRERECORDED_OPTIONS if self.is_prerecorded else DEFAULT_RENDER_OPTIONS
        draw_scene(target, camera, Scene.from_replay(self.replay, self.time), options)
        draw_banner(canvas, _PRERECORDED_BANNER if self.is_prerecorded else _COMPUTED_BANNER, self._elapsed_seconds)
        self._draw_progress(canvas, FRect(MARGIN, height - _FOOTER_HEIGHT, width - 2 * MARGIN, _FOOTER_HEIGHT))
        sound.play_events(self.replay, self.time, camera)

    def _draw_progress(self, canvas: Canvas, rect: FRect) -> None:
        """Draw a bar with one segment for each kernel group, lit once compiled, and the status and key hints."""
        group_count = len(self.compiler_pool.groups)
        done_count = group_count - len(self.compiler_pool.pending_groups)
        for index, cell in enumerate(split_rect(FRect(rect.x, rect.centery - 3, 160, 6), group_count)):
            canvas.draw_rect(cell, AMBER if index < done_count else RAISED_PANEL, 3)
        status = f"Compiling the engine, this once: {done_count} of {group_count} parts are ready"
        canvas.draw_text(status, rect.x + 176, rect.centery)
        canvas.draw_text("S mutes, Q quits", rect.right, rect.centery, 13, MUTED, anchor="midright")

    def close(self) -> None:
        """Stop the compiler processes, and cancel the next match."""
        self._record_task.cancel()
        self.compiler_pool.close()


def get_compile_message() -> str:
    """Return the text that is displayed while a kernel compiles, which says whether the result will be cached."""
    return "Compiling; each part compiles once" if can_cache() else "Compiling, as the cache cannot be written"


def draw_loading_dialog(canvas: Canvas, start_time: float, is_compiling: bool) -> None:
    """Draw a dialog whose progress bar approaches its end as time passes from `start_time`, a monotonic time."""
    elapsed_seconds = time.monotonic() - start_time
    fraction = 1 - 0.1 ** (elapsed_seconds / _TYPICAL_COMPILE_SECONDS)
    rect = canvas.draw_dialog(480, 190)
    bar = FRect(rect.x + 50, rect.y + 120, rect.width - 100, 6)
    canvas.draw_text("Think Tank", rect.centerx, rect.y + 40, 26, bold=True, anchor="center")
    canvas.draw_progress_bar(bar, fraction, AMBER, RAISED_PANEL)
    canvas.draw_tank(get_lineage_color(0), bar.x + bar.width * fraction, bar.y - 22, 56)
    status = f"{get_compile_message()}: {elapsed_seconds:.0f} s" if is_compiling else "Starting"
    canvas.draw_text(status, rect.centerx, rect.y + 154, 13, MUTED, anchor="center")
