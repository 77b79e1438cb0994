"""The controllers of one session, their update order, and the review of changes to a run."""

import math

from arena.experiments.changes import ChangeEffect, ConvergenceStatus, RunChange, compute_change_effect
from arena.viewer import playlists
from arena.viewer.breeding import BreedingController, FavoritesController
from arena.viewer.files import FileDropHandler, FileSaver
from arena.viewer.hot_reload import HotReloadSession
from arena.viewer.play.controller import MatchLauncher, MatchStateMachine
from arena.viewer.playback import Playback
from arena.viewer.playlists import Playlist
from arena.viewer.run_control import RunController, RunNavigator
from arena.viewer.run_model import LiveRun, RunModel
from arena.viewer.sound import SoundPlayer
from arena.viewer.view import ViewState
from arena.viewer.wall_editor import WallEditController
from arena.viewer.widgets import Toasts
from arena.world.config import build_world_config

_EFFECT_CACHE_SECONDS = 0.5


class SessionControllers:
    """Constructs and connects the controllers. Only the window and key bindings take it; panels take its parts."""

    def __init__(self, run_model: RunModel | None, playlist: Playlist, sound: SoundPlayer) -> None:
        self.run_model = run_model
        self.sound = sound
        self.playback = Playback(playlist)
        self.toasts = Toasts()
        self.view = ViewState(self.playback)
        self.navigator = RunNavigator(run_model, self.playback, lambda: self.wall_editor.is_open)
        self.launcher = MatchLauncher(self.playback, self.view, self.toasts)
        self.match_machine = MatchStateMachine(self.playback, self.view, self.close)
        self.run = RunController(run_model, self.playback, self.toasts)
        self.review = ChangeReview(run_model, self.playback, self.view, self.run, self.navigator) if run_model else None
        self.wall_editor: WallEditController = WallEditController(self.run, self.navigator, self.playback)
        self.hot_reload = HotReloadSession(self.playback, self.toasts)
        self.drop_handler = FileDropHandler(run_model, self.playback, self.run, self.hot_reload, self.toasts)
        self.saver = FileSaver(self.playback, self.view, self.run, self.toasts)
        self.breeding = BreedingController(run_model, self.playback, self.view, self.run, self.toasts)
        self.favorites = FavoritesController(self.breeding, self.run, self.launcher, self.saver, self.toasts)
        self.is_closing = False
        self._seen_command_count = 0

    def update(self, seconds: float) -> None:
        """Advance every controller by `seconds`, and keep the selection valid for the current replay."""
        self.run.update(seconds)
        self.drop_handler.update()
        self.hot_reload.update()
        self.breeding.update(seconds)
        if self.review and not self.breeding.is_debouncing:
            self.review.update(seconds)
        if self.run_model and not self.run_model.messages.empty():
            self.toasts.show_message(self.run_model.messages.get())
        if isinstance(self.run_model, LiveRun):
            self.run_model.is_unthrottled = self.playback.speed == math.inf and not self.playback.is_paused
            if self._seen_command_count != self.run_model.completed_commands and not self.breeding.is_debouncing:
                self._seen_command_count = self.run_model.completed_commands
                self.navigator.show_latest()
        latest = self.run_model.latest if self.run_model else None
        has_costs = any(build_world_config(item.settings).has_costs for item in (latest, self.playback.replay) if item)
        self.view.update_tabs(latest.settings if latest else None, has_costs)
        previous_match = self.playback.player_match
        previous_replay = self.playback.replay
        self.playback.update(seconds)
        self.match_machine.update(seconds)
        self.wall_editor.update()
        if self.playback.replay is not previous_replay:
            if self.view.active_tab == "Breed":  # or a rating would apply to an unrelated tank
                self.view.select_tank(None)
            if self.playback.item and self.playback.item.selected_index is not None:
                self.view.select_tank(self.playback.item.selected_index)
        if self.playback.player_match and self.playback.player_match is not previous_match:
            self.view.selected_index = self.playback.player_match.player_index
            self.wall_editor.is_open = False
            self.toasts.clear_message()
        if self.playback.replay and (self.view.selected_index or 0) >= len(self.playback.replay.ranking):
            self.view.select_tank(None)

    def undo_last_action(self) -> None:
        """Undo the last wall edit while the editor is open, and otherwise the last rating or change of the run."""
        if self.wall_editor.is_open:
            self.wall_editor.undo_edit()
        else:
            self.breeding.undo_change()

    def clear_selection(self) -> None:
        """Close the wall editor, and deselect the tank and the change."""
        self.wall_editor.is_open = False
        self.view.select_tank(None)
        self.view.select_change(None)

    def close(self) -> None:
        """Ask the window to close after this frame."""
        self.is_closing = True


class ChangeReview:
    """Selects the change whose effect is displayed, and implements the buttons of that overlay."""

    def __init__(
        self, run_model: RunModel, playback: Playback, view: ViewState, run: RunController, navigator: RunNavigator
    ) -> None:
        self._run_model = run_model
        self._playback = playback
        self._view = view
        self._run = run
        self._navigator = navigator
        self._effects: dict[int, ChangeEffect] = {}
        self._seen_change_count: int | None = None
        self._last_convergence: ConvergenceStatus | None = None  # of a change made in this window, until it settles
        self._cache_age_seconds = 0.0

    def update(self, seconds: float) -> None:
        """Advance by `seconds`. Select a new change once it has settled, or at once if its predecessor is selected."""
        if self._run_model.latest is None:
            return
        changes = self._run_model.changes
        self._cache_age_seconds += seconds
        if self._cache_age_seconds > _EFFECT_CACHE_SECONDS:
            self._effects = {}
            self._cache_age_seconds = 0
        # A change has been made since the last update. The count is None until the run's history has loaded.
        if self._seen_change_count is not None and self._seen_change_count < len(changes):
            self._last_convergence = "settling"
            if self._view.selected_change and self._view.selected_change.number == self._seen_change_count:
                self._view.select_change(changes[-1])
        self._seen_change_count = len(changes)
        # `_last_convergence` is None unless a new change is being tracked until it settles.
        if (
            self._last_convergence
            and (convergence := self.get_effect(changes[-1]).convergence) != self._last_convergence
        ):
            if self._last_convergence == "settling" and self._view.selected_change is None:
                self._view.select_change(changes[-1])
            self._last_convergence = None if convergence == "settled" else convergence
            self._navigator.refresh_latest()

    def get_effect(self, change: RunChange) -> ChangeEffect:
        """Return the effect of `change`, which is cached for `_EFFECT_CACHE_SECONDS`."""
        if change.number not in self._effects:
            self._effects[change.number] = compute_change_effect(
                change, self._run_model.changes, self._run_model.statistics
            )
        return self._effects[change.number]

    def show_comparison(self, change: RunChange) -> None:
        """Play the last generation before `change` against the last one that evolved under it."""
        later_changes = self._run_model.changes[change.number :]  # `number` counts from 1
        late = later_changes[0].before if later_changes else self._run_model.latest or change.after
        self._playback.set_playlist(playlists.make_comparison_playlist(change.before, late, change.number))

    @property
    def can_revert(self) -> bool:
        """Whether the run accepts commands."""
        return isinstance(self._run_model, LiveRun)

    def is_next_to_undo(self, change: RunChange) -> bool:
        """Return whether an undo would revert `change`."""
        return self._run_model.latest is not None and self._run_model.latest.undo_target == change.before.number

    def revert_change(self, change: RunChange) -> None:
        """Restore the population and settings from just before `change`."""
        if self.is_next_to_undo(change):
            self._run.undo_change()
        else:
            self._run.restore_checkpoint(change.before)
        self._view.select_change(None)
