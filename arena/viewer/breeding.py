"""Interactive evolution: rating tanks, tracing their ancestry, and managing favorite brains."""

import time
from bisect import bisect_right
from collections import deque
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

from arena.brains import Brain
from arena.evolution import Generation
from arena.evolution.generation import GenerationStats
from arena.experiments.ancestry import Ancestor, find_ancestors, get_lineage_name
from arena.experiments.interactive_evolution import compute_lineage_id, update_preferences
from arena.matches import Replay
from arena.matches.recording import record_match
from arena.matches.replay import Participant
from arena.settings.behavior import PreferenceWeights
from arena.storage.favorites import FavoritesStore, parse_lineage_id
from arena.viewer import playlists
from arena.viewer.files import FileSaver
from arena.viewer.play.controller import MatchLauncher
from arena.viewer.playback import Playback
from arena.viewer.run_control import RunController
from arena.viewer.run_model import LiveRun, RunModel
from arena.viewer.tasks import LatestTask
from arena.viewer.view import ViewState
from arena.viewer.widgets import TextInput, Toasts
from maps import InputError

MAX_FAVORITE_NAME_LENGTH = 24
_MAX_BATTLE_SIZE = 8
_DEBOUNCE_SECONDS = 3  # the match stays on screen this long after a rating, in case another follows


class _Rating(NamedTuple):
    replay: Replay
    entity_id: int
    liked: bool
    description: str


class BreedingController:
    """Turns ratings of tanks into preference weights, and looks up the lineage of a tank."""

    def __init__(
        self, run_model: RunModel | None, playback: Playback, view: ViewState, run: RunController, toasts: Toasts
    ) -> None:
        self._run_model = run_model
        self._playback = playback
        self._view = view
        self._run = run
        self._toasts = toasts
        self._debounce_seconds = 0.0
        self._ratings = deque[_Rating]()  # each builds on the result of the one before, so they run in order
        self._rating_task = LatestTask[tuple[PreferenceWeights, PreferenceWeights]]("rating")  # old and new weights

    def update(self, seconds: float) -> None:
        """Advance the debounce timer by `seconds`, apply a finished rating, and start the trials of the next."""
        self._debounce_seconds -= seconds
        try:
            # If the weights changed during the trials, the rating stays queued and is recomputed.
            if result := self._rating_task.poll():
                old_weights, new_weights = result
                if old_weights == self.preferences:
                    self._apply_rating(self._ratings[0], old_weights, new_weights)
                    self._ratings.popleft()
        except InputError as error:
            self._ratings.popleft()
            self._toasts.show_message(str(error))
        if self._ratings and not self._rating_task.is_pending:
            weights = self.preferences
            replay, entity_id, liked, _ = self._ratings[0]
            self._rating_task.submit(lambda: (weights, update_preferences(weights, replay, entity_id, liked)))

    def _apply_rating(self, rating: _Rating, old_weights: PreferenceWeights, new_weights: PreferenceWeights) -> None:
        """Send `new_weights` to the run as its "wishes" setting, and report how `rating` changed `old_weights`."""
        self._run.set_setting("wishes", new_weights)
        self._debounce_seconds = _DEBOUNCE_SECONDS
        outcome = "that wish is as strong as it can be."
        if new_weights != old_weights:
            outcome = f"{new_weights.describe_change(old_weights)}. U undoes it."
        self._toasts.show_message(f"{rating.description}: {outcome}")

    def cancel_ratings(self) -> None:
        """Discard the ratings that have not been applied yet."""
        self._rating_task.cancel()
        self._ratings.clear()

    @property
    def is_debouncing(self) -> bool:
        """Whether a rating is pending or recent, so that the current match must stay on screen."""
        return bool(self._ratings) or self._debounce_seconds > 0

    @property
    def is_live(self) -> bool:
        """Whether the session has a run that accepts commands."""
        return isinstance(self._run_model, LiveRun)

    @property
    def latest(self) -> Generation | None:
        """The run's latest generation, if any."""
        return self._run_model.latest if self._run_model else None

    @property
    def preferences(self) -> PreferenceWeights:
        """The most recently requested preference weights."""
        return self._run.settings.wishes

    def get_before_after_statistics(self) -> tuple[GenerationStats, GenerationStats] | None:
        """Return the statistics from just before preferences were set, and the latest. None if either is missing."""
        latest = self.latest
        if not (self._run_model and self.preferences and latest and (rows := self._run_model.statistics)):
            return None
        changes = self._run_model.changes
        # The latest row describes a population that has since been replaced.
        if any(change.replaces_population for change in changes if change.after.number > rows[-1].generation):
            return None
        earlier_changes = (
            change
            for change in reversed(changes)
            if not change.before.settings.wishes and not change.replaces_population
        )
        # The last generation before the most recent change from no preferences ("wishes") to some.
        baseline = next((change.before for change in earlier_changes if change.after.settings.wishes), None)
        if not latest.settings.wishes:  # the preferences are not in effect yet
            baseline = latest
        index = max(bisect_right(rows, baseline.number if baseline else 0, key=lambda row: row.generation) - 1, 0)
        if baseline and rows[index].generation < baseline.phase_start:
            index = min(index + 1, len(rows) - 1)  # the previous row describes an earlier phase's population
        return rows[index], rows[-1]

    def rate_selected_tank(self, liked: bool) -> None:
        """Queue background trials that move the preferences towards the selected tank if `liked`, or else away."""
        scene, tank_index = self._view.require_selection(f"which to breed {'more' if liked else 'fewer'} of")
        self._run.require_live_run()
        description = f"{'More' if liked else 'Fewer'} like {scene.get_label(tank_index, 20)}"
        self._ratings.append(_Rating(scene.replay, scene.get_entity_id(tank_index), liked, description))
        self._toasts.show_message(f"{description}…")

    def clear_preferences(self) -> None:
        """Discard pending ratings and reset every preference weight to 0."""
        self.cancel_ratings()
        self._run.set_setting("wishes", PreferenceWeights())
        self._toasts.show_message("No more wishes: the same tanks carry on, by the score alone. U undoes it.")

    def undo_change(self) -> None:
        """Discard the pending ratings or, if there are none, undo the run's last change."""
        if self._ratings:
            self.cancel_ratings()
            self._toasts.show_message("Undone.")
        else:
            self._run.undo_change()

    def get_lineage_id(self, replay: Replay, entity_id: int) -> int | None:
        """Return the lineage of tank `entity_id` of `replay`, or None if it is not in the run's population."""
        is_member = (
            self._playback.item
            and self._playback.item.generation_number is not None
            and not replay.non_breeding[entity_id]
        )
        return int(replay.genomes.headers["lineage_id"][entity_id]) if is_member else None

    def get_selected_brain(self) -> tuple[Brain, int]:
        """Return the selected tank's brain, named for its lineage and generation if it has them, and its color."""
        scene, tank_index = self._view.require_selection("which to keep")
        replay = scene.replay
        entity_id = scene.get_entity_id(tank_index)
        name = scene.get_name(tank_index)
        if (lineage_id := self.get_lineage_id(replay, entity_id)) is not None:
            name = f"{get_lineage_name(lineage_id, replay.settings)} {self._playback.generation_number}"
        return replay.genomes.get_brain(entity_id, name), replay.colors[entity_id]

    def get_ancestry(self, replay: Replay, entity_id: int, max_count: int) -> list[Ancestor]:
        """Return tank `entity_id` of `replay` and then its ancestors: at most `max_count`, and none outside a run."""
        if self._run_model is None or (lineage_id := self.get_lineage_id(replay, entity_id)) is None:
            return []
        number = int(self._playback.generation_number)
        descendant = Ancestor(number, lineage_id, replay.settings, replay.genomes.get_brain(entity_id), 0)
        return [
            descendant,
            *find_ancestors(self._run_model.checkpoints, number, replay.genomes, entity_id, max_count - 1),
        ]


class FavoritesController:
    """Adds, renames, plays, exports, injects and removes favorite brains, each identified by its file's path."""

    def __init__(
        self,
        breeding: BreedingController,
        run: RunController,
        launcher: MatchLauncher,
        saver: FileSaver,
        toasts: Toasts,
    ) -> None:
        self._breeding = breeding
        self._run = run
        self._launcher = launcher
        self._saver = saver
        self._toasts = toasts
        self.selected_path: Path | None = None
        self.name_input = TextInput(MAX_FAVORITE_NAME_LENGTH, self._rename_selected)
        self.is_confirming_removal = False  # removal requires a second click

    @cached_property
    def _store(self) -> FavoritesStore:
        store = FavoritesStore()
        if store.load_errors:
            self._toasts.show_message(store.load_errors[0])
        return store

    @property
    def brains(self) -> dict[Path, Brain]:
        """The favorites, newest first. Empty if the store cannot be opened; `add_selected_tank` reports the error."""
        try:
            return dict(reversed(self._store.brains.items()))
        except OSError:
            return {}

    def get_lineage_id(self, path: Path) -> int:
        """Return the lineage of the favorite at `path`, which determines its color in the list and the arena."""
        return (
            compute_lineage_id(self._store.brains[path])
            if (lineage_id := parse_lineage_id(path)) is None
            else lineage_id
        )

    def add_selected_tank(self) -> None:
        """Store the selected tank's brain as a favorite, and select it."""
        brain, lineage_id = self._breeding.get_selected_brain()
        self.select_favorite(self._store.add_brain(brain, lineage_id))
        self._toasts.show_message(f"{brain.name} is on the shelf, in the Breed tab.")

    def select_favorite(self, path: Path | None) -> None:
        """Select the favorite at `path`, or none, cancelling any rename or removal in progress."""
        self.selected_path = path
        self.name_input.cancel_editing()
        self.is_confirming_removal = False

    def _rename_selected(self, name: str) -> None:
        if self.selected_path:
            self._store.rename_brain(self.selected_path, name)

    def start_duel(self, path: Path) -> None:
        """Start a human match against the favorite at `path`."""
        game_map = self._run.game_map
        settings = self._run.settings.with_changes(team_size=1)
        seed = time.time_ns()
        opponent = Participant(self._store.brains[path], color=self.get_lineage_id(path))
        self._launcher.start_item(
            playlists.make_duel_item(opponent, game_map, settings, seed, "A duel with a favourite")
        )

    def show_battle(self) -> None:
        """Play a match among the newest favorites. Raises `InputError` if there are fewer than 2."""
        paths = list(self.brains)[:_MAX_BATTLE_SIZE]
        if len(paths) < 2:
            raise InputError(f"A battle requires at least 2 favourites, got {len(paths)}. Keep another tank first.")
        game_map = self._run.game_map
        settings = self._run.settings.with_changes(team_size=1)
        seed = time.time_ns()
        participants = [Participant(self._store.brains[path], color=self.get_lineage_id(path)) for path in paths]
        record = partial(record_match, participants, game_map, seed, settings, "The shelf")
        self._launcher.start_item(playlists.PlaylistItem(record, "Your favourites"))

    def export_brain(self, brain: Brain) -> None:
        """Save `brain` as a new file."""
        self._saver.save_brain_copy(brain)

    def inject_favorite(self, path: Path) -> None:
        """Replace half of the population with copies of the favorite at `path`."""
        brain = self._store.brains[path]
        self._run.live_run.inject_favorite(brain, self.get_lineage_id(path))
        self._toasts.show_message(f"Copies of {brain.name} take half the population's places. U undoes it.")

    def remove_favorite(self, path: Path) -> None:
        """Ask for confirmation on the first call, and delete the favorite at `path` on the second."""
        if self.is_confirming_removal:
            self._store.remove_brain(path)
            self.select_favorite(None)
        else:
            self.is_confirming_removal = True
