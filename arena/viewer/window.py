"""The viewer's window: its event loop, the routing of input, and the composition of each frame."""

import gc
import math
import os
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import pygame

from arena.parallel.executors import resolve_thread_count
from arena.rendering.scene import Scene
from arena.rendering.tanks import render_tank_icon
from arena.support.palette import BACKGROUND, PANEL, get_lineage_color
from arena.viewer import overlays, toolbars
from arena.viewer.controllers import SessionControllers
from arena.viewer.input import KeyRepeatDetector
from arena.viewer.key_bindings import find_key_action, toggle_auto_camera, toggle_sound
from arena.viewer.loading_screen import LoadingScreen, draw_loading_dialog, get_compile_message
from arena.viewer.panels.side_panel import SidePanel
from arena.viewer.play.controller import COUNTDOWN_STEP_SECONDS
from arena.viewer.play.screen import draw_match_screen
from arena.viewer.playlists import Playlist
from arena.viewer.run_model import RunModel
from arena.viewer.session import Session, SessionFactories, SessionManager
from arena.viewer.sound import SoundPlayer
from arena.viewer.view import ArenaViewport
from arena.viewer.warmup import KernelGroup, find_uncached_groups
from arena.viewer.widgets import DESIGN_SIZE, NO_MOUSE, Action, Canvas, HitRegion, draw_toast
from classifier.jit.cache import call_on_compile, is_compiling
from maps import InputError

_FRAME_RATE = 60
_LOADING_FRAME_RATE = _FRAME_RATE if resolve_thread_count() > 2 else 30  # the two compiler processes need a core each
_MAX_FRAME_SECONDS = 0.1  # limits the time step after a stall
_IDLE_DELAY_SECONDS = 0.5  # without input, after which a paused window lowers its frame rate
_IDLE_FRAME_SECONDS = 0.25
_MAX_AUDIBLE_SPEED = 2.5  # multiple of real time
_MIN_SIZE = (640, 400)  # pixels
_MAX_SCREEN_FRACTION = 0.9  # leaves space for a title bar and a task bar
_COMPILE_TOAST_SECONDS = 0.5  # keeps the toast visible between consecutive kernels
_SCROLL_STEP = 40  # layout units for each notch of the wheel
_QUIT_EVENTS = (pygame.QUIT, pygame.WINDOWCLOSE)
_EDITOR_HELP = "Drag to draw a wall, or to move a wall or a corner. Right-click deletes, Ctrl+Z undoes, Ctrl+S saves."


def has_display() -> bool:
    """Return whether there is a real display. Without one, SDL silently selects an offscreen driver."""
    with suppress(pygame.error):
        pygame.display.init()
        return pygame.display.get_driver() not in ("offscreen", "dummy")
    return False


def compute_default_size() -> tuple[int, int]:
    """Return the initial window size: `DESIGN_SIZE`, scaled down on a small screen and up on a large one."""
    width, height = pygame.display.get_desktop_sizes()[0]
    full_screen_scale = min(width / DESIGN_SIZE[0], height / DESIGN_SIZE[1])
    scale = min(_MAX_SCREEN_FRACTION * full_screen_scale, max(1, 0.7 * full_screen_scale))
    return max(round(DESIGN_SIZE[0] * scale), 1), max(round(DESIGN_SIZE[1] * scale), 1)


class Window:
    """The application window. `canvas` is the most recent frame, whose hit regions receive the mouse."""

    def __init__(
        self,
        run_model: RunModel | None,
        playlist: Playlist,
        size: tuple[int, int] | None = None,
        session_factories: SessionFactories | None = None,
        kernel_groups: Sequence[KernelGroup] = (),
    ) -> None:
        """Open a window of `size` that plays `playlist` and displays `run_model`, if given.

        `session_factories` enables the toolbar's session tabs. A loading screen is displayed until all of
        `kernel_groups` are compiled.
        """
        uncached_groups = find_uncached_groups(kernel_groups)
        self.loading_screen = LoadingScreen(uncached_groups) if uncached_groups else None
        pygame.display.init()
        if pygame.display.get_driver() == "x11":  # there, shared memory is faster than an OpenGL framebuffer
            os.environ.setdefault("SDL_FRAMEBUFFER_ACCELERATION", "0")
        pygame.font.init()
        pygame.key.set_repeat(400, 60)
        self.os_window = pygame.Window(
            "Think Tank", size or compute_default_size(), resizable=True, allow_high_dpi=True
        )
        self.os_window.minimum_size = _MIN_SIZE
        self.os_window.set_icon(render_tank_icon(get_lineage_color(0), 64))
        self.sound = SoundPlayer()
        self.session_manager = SessionManager(Session(run_model, playlist, self.sound), session_factories)
        self.canvas = Canvas(self._get_surface())
        self._mouse = NO_MOUSE  # pixels
        self._pressed_region: HitRegion | None = None
        self._key_repeats = KeyRepeatDetector()
        self._start_time = time.monotonic()
        self._last_event_time = self._start_time
        self._last_compile_time = -math.inf
        self._remove_compile_listener = call_on_compile(partial(self._show_compile_toast, threading.current_thread()))

    @property
    def controllers(self) -> SessionControllers:
        """The controllers of the active session."""
        return self.session_manager.session.controllers

    @property
    def viewport(self) -> ArenaViewport:
        """The viewport of the active session."""
        return self.session_manager.session.viewport

    @property
    def side_panel(self) -> SidePanel:
        """The side panel of the active session."""
        return self.session_manager.session.side_panel

    @property
    def _run_models(self) -> list[RunModel]:
        return [session.run_model for session in self.session_manager.sessions.values() if session.run_model]

    def run(self) -> None:
        """Run frames until the window is closed or a run finishes. Then close, and re-raise any error of a run."""
        clock = pygame.Clock()
        switch_interval = sys.getswitchinterval()
        sys.setswitchinterval(0.0002)  # so that no other thread holds the GIL for much of a frame
        gc.set_threshold(20_000)  # above a frame's temporary allocations, because a collection takes a whole frame
        if self.controllers.run_model:
            self.controllers.run_model.start_thread()
        try:
            while not self.controllers.is_closing and not any(run_model.is_finished for run_model in self._run_models):
                seconds = clock.tick(_LOADING_FRAME_RATE if self.loading_screen else _FRAME_RATE) / 1000
                self.run_frame(min(seconds, _MAX_FRAME_SECONDS))
                self._sleep_if_idle()
        finally:
            sys.setswitchinterval(switch_interval)
            self.close()
        for run_model in self._run_models:
            if run_model.error:
                raise run_model.error

    def close(self) -> None:
        """Destroy the window and close every session, which saves its run."""
        self._remove_compile_listener()
        self.sound.close()
        self.os_window.destroy()
        active_session = self.session_manager.session
        for session in sorted(self.session_manager.sessions.values(), key=lambda session: session is active_session):
            session.close()  # the active run is saved last, so that it is the one to be resumed
        if self.loading_screen:  # last, or a run that is blocked on it would start to compile
            self.loading_screen.close()

    def run_frame(self, seconds: float) -> None:
        """Handle pending events, advance by `seconds`, and draw and present one frame."""
        if self.loading_screen and not self.loading_screen.compiler_pool.pending_groups:
            self.loading_screen.close()
            self.loading_screen = None
            self._start_time = time.monotonic()
        if self.loading_screen:
            self._run_loading_frame(self.loading_screen, seconds)
            return
        for event in pygame.event.get():
            self._last_event_time = time.monotonic()
            self._call_with_error_toast(partial(self._handle_event, event))
        self.controllers.update(seconds)
        shows_cursor = not self.controllers.match_machine.is_aiming  # otherwise the crosshair replaces it
        if pygame.mouse.get_visible() != shows_cursor:
            pygame.mouse.set_visible(shows_cursor)
        if is_compiling():
            self._last_compile_time = time.monotonic()
        self.canvas = Canvas(self._get_surface(), self._mouse, self._pressed_region)
        self._draw_frame(self.canvas)
        if self.controllers.saver.is_screenshot_pending:
            self._call_with_error_toast(partial(self.controllers.saver.save_screenshot, self.canvas.surface))
        self._present_frame(self.canvas)
        self._play_sounds()

    def _run_loading_frame(self, loading_screen: LoadingScreen, seconds: float) -> None:
        """Advance `loading_screen` by `seconds` and draw it. The only commands are quit and mute."""
        for event in pygame.event.get(exclude=pygame.DROPFILE):  # a dropped file stays queued for the session
            is_repeat = self._key_repeats.is_repeat(event)
            action = find_key_action(event, is_repeat) if event.type == pygame.KEYDOWN else None
            if action is SessionControllers.close or event.type in _QUIT_EVENTS:
                self.controllers.close()
            elif action is toggle_sound:
                self.sound.toggle_mute()
        loading_screen.update(seconds)
        self.canvas = Canvas(self._get_surface())
        loading_screen.draw(self.canvas, self.sound)
        self._present_frame(self.canvas)

    def _play_sounds(self) -> None:
        """Play the countdown of a human match, and the replay's events unless playback is too fast for them."""
        playback = self.controllers.playback
        match_machine = self.controllers.match_machine
        if match_machine.player_match and match_machine.countdown_seconds is not None:
            self.sound.play_countdown(math.ceil(match_machine.countdown_seconds / COUNTDOWN_STEP_SECONDS))
        if playback.replay and self.viewport.camera and playback.effective_speed <= _MAX_AUDIBLE_SPEED:
            self.sound.play_events(playback.replay, playback.time, self.viewport.camera)

    def _get_surface(self) -> pygame.Surface:
        """Return the window's surface, or an offscreen one of at least `_MIN_SIZE` if the window is smaller.

        Window managers may ignore the minimum size, and fonts cannot be rendered far below it.
        """
        surface = self.os_window.get_surface()
        size = max(surface.width, _MIN_SIZE[0]), max(surface.height, _MIN_SIZE[1])
        return surface if size == surface.size else pygame.Surface(size)

    def _present_frame(self, canvas: Canvas) -> None:
        """Display `canvas`, or its top left corner if it is larger than the window."""
        if (surface := self.os_window.get_surface()).size != canvas.surface.size:
            surface.blit(canvas.surface)
        self.os_window.flip()

    def _show_compile_toast(self, ui_thread: threading.Thread) -> None:
        """Display a toast before a kernel compiles on `ui_thread`, which cannot draw frames meanwhile."""
        if threading.current_thread() is ui_thread:
            canvas = Canvas(self._get_surface())
            draw_toast(canvas, get_compile_message(), at_top=True)
            self._present_frame(canvas)

    def _sleep_if_idle(self) -> None:
        """If nothing is animating, sleep until the next event, for at most `_IDLE_FRAME_SECONDS`."""
        playback = self.controllers.playback
        is_animating = not playback.is_paused or playback.is_loading or self.controllers.match_machine.countdown_seconds
        if not is_animating and time.monotonic() - self._last_event_time > _IDLE_DELAY_SECONDS:
            deadline = time.monotonic() + _IDLE_FRAME_SECONDS
            while time.monotonic() < deadline and not pygame.event.peek():
                time.sleep(0.01)

    def _call_with_error_toast(self, action: Action) -> None:
        try:
            action()
        except (InputError, OSError) as error:
            self.controllers.toasts.show_message(str(error))

    def _handle_event(self, event: pygame.Event) -> None:
        """Offer `event` to the text input, then to a human's match, then to the key bindings or the mouse handlers."""
        controllers = self.controllers
        if hasattr(event, "pos"):  # in points, which are several pixels on a high-DPI display
            pixel_ratio = max(self.os_window.get_surface().width, 1) / max(self.os_window.size[0], 1)
            self._mouse = event.pos[0] * pixel_ratio, event.pos[1] * pixel_ratio
        is_repeat = self._key_repeats.is_repeat(event)
        if controllers.favorites.name_input.handle_event(event):
            return
        is_press = event.type == pygame.MOUSEBUTTONDOWN
        region = self.canvas.find_hit_region(self.canvas.to_units(self._mouse)) if is_press else None
        if event.type in _QUIT_EVENTS:
            controllers.close()
        elif not region and controllers.match_machine.handle_event(event, is_repeat):
            return
        elif event.type == pygame.KEYDOWN and (action := find_key_action(event, is_repeat)):
            if action not in (toggle_auto_camera, toggle_sound):
                controllers.playback.disable_auto_camera()
            action(controllers)
        elif event.type == pygame.DROPFILE:
            controllers.drop_handler.enqueue_file(event.file)
        elif is_press and event.button <= pygame.BUTTON_RIGHT:  # higher numbers are the wheel and side buttons
            self._handle_press(region, event.button)
        elif event.type == pygame.MOUSEMOTION:
            self._handle_motion()
        elif event.type == pygame.MOUSEBUTTONUP and event.button <= pygame.BUTTON_RIGHT:
            self._handle_release()
        elif event.type == pygame.MOUSEWHEEL and self.viewport.rect.collidepoint(self._mouse):
            controllers.playback.disable_auto_camera()
            self.viewport.handle_wheel(self._mouse, event.y)
        elif event.type == pygame.MOUSEWHEEL:
            controllers.view.scroll_offset = max(0, controllers.view.scroll_offset - _SCROLL_STEP * event.y)

    def _handle_press(self, region: HitRegion | None, button: int) -> None:
        """Send a press of `button` to `region`, or to the viewport if the mouse is over no region."""
        self._pressed_region = region
        if region is None:
            self.viewport.handle_press(self._mouse, button)
            return
        point = self.canvas.to_units(self._mouse)
        if not self.canvas.layout.toolbar.collidepoint(point):
            self.controllers.playback.disable_auto_camera()
        if region.on_press:
            region.on_press(point)

    def _handle_motion(self) -> None:
        if self._pressed_region and self._pressed_region.on_drag:
            self._pressed_region.on_drag(self.canvas.to_units(self._mouse))
        else:
            self.viewport.handle_drag(self._mouse)

    def _handle_release(self) -> None:
        region = self._pressed_region
        self._pressed_region = None
        self.viewport.handle_release(self._mouse)
        if region and region.on_release:
            region.on_release(self.canvas.to_units(self._mouse))

    def _draw_frame(self, canvas: Canvas) -> None:
        """Draw the screen of a human's match if one is in progress, and otherwise the toolbars, panel and arena."""
        controllers = self.controllers
        playback = controllers.playback
        scene = playback.scene
        shows_compile_toast = time.monotonic() - self._last_compile_time < _COMPILE_TOAST_SECONDS
        canvas.surface.fill(BACKGROUND)
        if controllers.match_machine.player_match and scene and playback.item:
            draw_match_screen(canvas, self.viewport, controllers.match_machine, scene, playback.item.caption)
            if controllers.match_machine.is_idle:
                toolbars.draw_session_tabs(canvas, self.session_manager)
            if message := controllers.toasts.current_message:
                draw_toast(canvas, message)
            return
        toolbars.draw_toolbar(canvas, self.session_manager, controllers)
        if scene or controllers.run_model:
            toolbars.draw_header(canvas, controllers.run_model, playback)
            canvas.draw_rect(canvas.layout.footer, PANEL, 8)
            toolbars.draw_playback_bar(canvas, playback)
            if controllers.run_model:
                toolbars.draw_timeline(canvas, controllers.run_model, controllers)
            self.side_panel.draw(canvas, scene)
        else:  # the panels have no content yet, so the dialog is centered in the window
            canvas.layout = canvas.layout._replace(arena=pygame.FRect((0, 0), canvas.to_units(canvas.surface.size)))
        if scene:
            self._draw_arena(canvas, scene, shows_compile_toast)
        else:
            draw_loading_dialog(canvas, self._start_time, shows_compile_toast)

    def _draw_arena(self, canvas: Canvas, scene: Scene, shows_compile_toast: bool) -> None:
        """Draw `scene` with its overlays. Those that shrink the arena are drawn first."""
        controllers = self.controllers
        playback = controllers.playback
        is_editing = controllers.wall_editor.is_open
        change = controllers.view.selected_change
        if controllers.hot_reload.has_overlay:
            overlays.draw_hot_reload_status(canvas, controllers.hot_reload)
        elif controllers.review and change and not (is_editing or playback.player_match):
            overlays.draw_change_effect(canvas, change, controllers.review, controllers.view)
        if scene.replay.teams:
            toolbars.draw_score_bar(canvas, scene)
        self.viewport.draw(canvas.surface, canvas.to_pixel_rect(canvas.layout.arena), scene, self._mouse)
        if (item := playback.item) and item.banner and (playback.is_auto_camera_on or item.generation_number is None):
            overlays.draw_banner(canvas, item.banner, playback.elapsed_seconds)
        if shows_compile_toast:
            draw_toast(canvas, get_compile_message(), at_top=True)
        elif playback.is_result_visible and not is_editing:
            draw_result = overlays.draw_team_result if scene.replay.teams else overlays.draw_match_result
            draw_result(canvas, scene)
        if message := controllers.toasts.current_message or (_EDITOR_HELP if is_editing else ""):
            draw_toast(canvas, message)
