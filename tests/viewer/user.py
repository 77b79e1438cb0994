"""A simulated user, who drives a window with posted keyboard and mouse events."""

import time
from functools import partial

import pygame

from arena.cli.options import CommonOptions, RunOptions
from arena.cli.runs import open_run
from arena.viewer.input import KEY_BY_SCANCODE
from arena.viewer.run_model import LiveRun
from classifier.jit.cache import is_compiling

TIMEOUT_SECONDS = 60
SCANCODE_BY_KEY = {name: scancode for scancode, name in KEY_BY_SCANCODE.items()}


class User:
    def __init__(self, window):
        """Start the run of `window`, if it has one, and wait for the first replay."""
        self.window = window
        self.controllers = window.controllers
        self.playback = window.controllers.playback
        self.run_model = window.controllers.run_model
        if self.run_model:
            self.run_model.start_thread()
        self.wait_until(lambda: self.playback.replay, seconds=0)

    def run_frames(self, count=1, seconds=1 / 60):
        for _ in range(count):
            self.window.run_frame(seconds)

    def wait_until(self, condition, seconds=1 / 60):
        """Run frames of `seconds` each until `condition()` is true. Compilation restarts the timeout.

        Frames of zero or long duration are drawn at a low rate, which leaves the CPU to background threads.
        """
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not condition():
            if is_compiling():
                deadline = time.monotonic() + TIMEOUT_SECONDS
            assert time.monotonic() < deadline
            assert not (self.run_model and self.run_model.error)
            self.run_frames(1, seconds)
            time.sleep(0.002 if 0 < seconds < 0.25 else 0.03)

    def wait_for_caption(self, caption):
        self.wait_until(lambda: not self.playback.is_loading and caption in self.playback.item.caption)

    def post_event(self, event_type, **attributes):
        pygame.event.post(pygame.Event(event_type, attributes))
        self.run_frames(2, 0)

    def post_key(self, event_type, name, mod=0, physical_key=None):
        """Post a key event without running a frame. `physical_key` is the key's name on a US layout, if it differs."""
        key_code = ord(name) if len(name) == 1 else pygame.key.key_code(name)
        scancode = SCANCODE_BY_KEY.get(physical_key or name, 0)
        pygame.event.post(pygame.Event(event_type, key=key_code, scancode=scancode, mod=mod, unicode=""))

    def hold_key(self, name, mod=0, physical_key=None):
        self.post_key(pygame.KEYDOWN, name, mod, physical_key)
        self.run_frames(2, 0)

    def press_key(self, name, mod=0, physical_key=None):
        self.post_key(pygame.KEYDOWN, name, mod, physical_key)
        self.post_key(pygame.KEYUP, name, mod, physical_key)
        self.run_frames(2, 0)

    def press_command_key(self, name):
        """Press a key that sends a command to the run, and wait until the window has seen it complete."""
        command_count = self.run_model.completed_commands
        self.press_key(name)
        self.wait_until(lambda: self.run_model.completed_commands > command_count, seconds=0)
        self.run_frames()

    def start_match(self):
        self.press_key("return")
        self.wait_until(lambda: self.controllers.match_machine.phase == "fight", seconds=0.5)

    def drag_mouse(self, start, end, button=1):
        self.post_event(pygame.MOUSEMOTION, pos=tuple(start), button=button)
        self.post_event(pygame.MOUSEBUTTONDOWN, pos=tuple(start), button=button)
        self.post_event(pygame.MOUSEMOTION, pos=tuple(end), button=button)
        self.post_event(pygame.MOUSEBUTTONUP, pos=tuple(end), button=button)

    def click_at(self, pixel, button=1):
        self.drag_mouse(pixel, pixel, button)

    def click_button(self, key):
        """Click the button that has `key` in `Canvas.button_rects`."""
        canvas = self.window.canvas
        self.click_at(canvas.to_pixels(*canvas.button_rects[key].center))

    def to_pixel(self, world_point):
        return self.window.viewport.camera.to_screen(world_point) + self.window.viewport.rect.topleft

    def capture_arena(self):
        """Return the viewport's pixels, of shape (width, height, 3)."""
        return pygame.surfarray.array3d(self.window.canvas.surface.subsurface(self.window.viewport.rect))


def make_live_run(path, *overrides, variant=None, generations=None):
    """Return a seeded run, not yet started. Each of `overrides` is `KEY=VALUE`, as for `--set`."""
    options = CommonOptions(variant=variant, seed=2, set=list(overrides))
    return LiveRun(path, partial(open_run, path, RunOptions(), options), generations)
