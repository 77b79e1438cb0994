"""Starting a human match, and its state machine: briefing, countdown, fight, pause and result."""

import time
from collections.abc import Callable
from dataclasses import replace
from itertools import chain
from typing import Any, Literal

import pygame

from arena.viewer import playlists
from arena.viewer.input import get_key_names
from arena.viewer.playback import Playback
from arena.viewer.player_match import PlayerMatch
from arena.viewer.playlists import Playlist, PlaylistItem
from arena.viewer.view import ViewState
from arena.viewer.widgets import Toasts
from arena.world.constants import TICKS_PER_SECOND
from maps import InputError

type MatchPhase = Literal["briefing", "countdown", "fight", "pause", "result"]
COUNTDOWN_STEPS = 3
COUNTDOWN_STEP_SECONDS = 0.7
_RESULT_DELAY_TICKS = 1.5 * TICKS_PER_SECOND  # lets the last explosion finish
_FAST_FORWARD_SPEED = 8
_MAX_FITTED_MAP_SIZE = 1600  # world units; on a larger map the camera follows the player
_IDLE_KEYS = {"q", "ctrl+r", "ctrl+b", "ctrl+s"}  # window key bindings that work while the match is idle
_GLOBAL_KEYS = {"f12"}


class MatchStateMachine:
    """Tracks the phase of `player_match`, which fills the window. Unlike `Playback`, it keeps a finished match."""

    def __init__(self, playback: Playback, view: ViewState, close_window: Callable[[], object]) -> None:
        self._playback = playback
        self._view = view
        self._close_window = close_window
        self.player_match: PlayerMatch | None = None
        self.countdown_seconds: float | None = None  # remaining; None during the briefing
        self.previous_playlist: Playlist | None = None  # resumed after the match
        self._saved_render_options = view.render_options

    @property
    def phase(self) -> MatchPhase:
        """The current phase of the match."""
        if self.countdown_seconds is None:
            return "briefing"
        if self.countdown_seconds > 0:
            return "countdown"
        if self.player_match and self.player_match.battle.is_over:
            return "result" if self._playback.time >= self._playback.last_tick + _RESULT_DELAY_TICKS else "fight"
        return "pause" if self._playback.is_paused else "fight"

    @property
    def is_idle(self) -> bool:
        """Whether the match is waiting for the player."""
        return self.phase not in ("countdown", "fight")

    @property
    def is_aiming(self) -> bool:
        """Whether the mouse controls the player's turret."""
        return self.player_match is not None and self.player_match.is_player_active and not self.is_idle

    def update(self, seconds: float) -> None:
        """Detect the start or the end of a human match, and advance its countdown by `seconds`."""
        playback = self._playback
        if playback.player_match and playback.player_match is not self.player_match:
            self._begin_match(playback.player_match)
        elif self.player_match and playback.replay and not self.player_match.owns_replay(playback.replay):
            self.player_match = None
            self._view.render_options = self._saved_render_options
            playback.is_paused = False
            self._view.reset_camera()
        if self.player_match is None:
            if not playback.is_loading:
                self.previous_playlist = playback.playlist
        elif self.countdown_seconds:
            self.countdown_seconds = max(self.countdown_seconds - seconds, 0)
            playback.is_paused = self.countdown_seconds > 0
            self.player_match.clear_buffered_input()  # the click that started the countdown must not fire
        elif self.player_match.battle.is_over:
            playback.is_paused = self.phase == "result"
            playback.speed = 1
            self.player_match.clear_buffered_input()  # no further tick will consume it

    def _begin_match(self, player_match: PlayerMatch) -> None:
        """Enter the briefing of `player_match`, hiding the sensor overlays until the series of matches ends."""
        view = self._view
        game_map = player_match.battle.game_map
        if self.player_match is None:
            self._saved_render_options = view.render_options
        self.player_match = player_match
        self.countdown_seconds = None
        view.render_options = replace(view.render_options, radar=False, whiskers=False, partition=False)
        view.reset_camera()
        view.is_following = max(game_map.width, game_map.height) > _MAX_FITTED_MAP_SIZE

    def confirm_phase(self) -> None:
        """Start the countdown, resume, fast-forward after the player's death, or go to the next match, by phase."""
        if self.phase == "briefing":
            self.countdown_seconds = COUNTDOWN_STEPS * COUNTDOWN_STEP_SECONDS
        elif self.phase == "pause":
            self._playback.is_paused = False
        elif self.phase == "result" and self.player_match and self.player_match.is_in_series:
            self.skip_match()
        elif self.phase == "result":
            self._repeat_match()
        elif self.player_match and not self.player_match.is_player_active:
            self._playback.speed = _FAST_FORWARD_SPEED

    def skip_match(self) -> None:
        """Go to the next playlist item, unless it is already loading."""
        if not self._playback.is_loading:
            self._playback.skip_item()

    def _repeat_match(self) -> None:
        """Play the current item again before the rest of the playlist, unless an item is already loading."""
        if not self._playback.is_loading:
            self._playback.set_playlist(chain([self._playback.item], self._playback.playlist))

    def exit_match(self) -> None:
        """Return to the previous playlist, or close the window if there is none."""
        if self.previous_playlist:
            self._playback.set_playlist(self.previous_playlist)
        else:
            self._close_window()

    def handle_event(self, event: pygame.Event, is_repeat: bool) -> bool:
        """Handle `event`, which is an auto-repeat if `is_repeat`, and return whether it was consumed.

        Most keys are consumed during a match, so that a wrong key cannot quit or change the run.
        """
        if self.player_match is None:
            return False
        if event.type == pygame.WINDOWFOCUSLOST and self.is_aiming:
            self._handle_escape()
        if self.player_match.handle_input(event):
            if self.phase in ("briefing", "pause") and not is_repeat:
                self.confirm_phase()
            return True
        if event.type != pygame.KEYDOWN:
            return event.type == pygame.MOUSEBUTTONDOWN
        key_names = set(get_key_names(event))
        is_idle = self.is_idle
        if is_repeat:
            return True
        if "escape" in key_names:
            self._handle_escape()
        elif key_names & {"return", "enter"}:
            self.confirm_phase()
        elif "n" in key_names and is_idle:
            self.skip_match()
        elif "backspace" in key_names and is_idle:
            self.exit_match()
        return not (key_names & _GLOBAL_KEYS or (is_idle and key_names & _IDLE_KEYS))

    def _handle_escape(self) -> None:
        """Cancel the countdown, toggle the pause, or leave a briefing or result if there is a playlist to resume."""
        if self.phase == "countdown":
            self.countdown_seconds = None
        elif self.phase in ("fight", "pause"):
            self._playback.toggle_pause()
        elif self.previous_playlist:
            self.exit_match()


class MatchLauncher:
    """Starts human matches from the displayed replay."""

    def __init__(self, playback: Playback, view: ViewState, toasts: Toasts) -> None:
        self._playback = playback
        self._view = view
        self._toasts = toasts

    def duel_selected_tank(self) -> None:
        """Start a human duel against the selected tank."""
        scene, tank_index = self._view.require_selection("which to play against")
        name = scene.get_label(tank_index)
        self.start_item(
            playlists.make_challenge_item(scene.replay, scene.get_entity_id(tank_index), name, time.time_ns())
        )

    def control_selected_tank(self) -> None:
        """Continue the displayed match with the human driving the selected tank."""
        scene, tank_index = self._view.require_selection("whose controls to take")
        self.start_item(playlists.make_takeover_item(scene.replay, scene.frame_index, tank_index, time.time_ns()))

    def start_item(self, item: PlaylistItem) -> None:
        """Play `item` and then resume the playlist. If creating it fails, display the error and keep the replay."""
        if self._playback.player_match:
            raise InputError("A human match is already in progress. Press N to abandon it.")
        current_replay = self._playback.replay

        def create_match_or_report() -> Any:
            try:
                return item.create_match()
            except InputError as error:
                self._toasts.show_message(str(error))
                return current_replay

        self._playback.set_playlist(
            chain([item._replace(create_match=create_match_or_report)], self._playback.playlist)
        )
