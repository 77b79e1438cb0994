"""Controllers for a run: changing its settings, map and population, and choosing which generation to display."""

import time
from collections.abc import Callable
from itertools import chain, count
from typing import Any

import maps
from arena.evolution import Generation
from arena.evolution.niche_standings import EliteResult, NicheStanding
from arena.evolution.phases import has_chosen_map
from arena.settings import Settings, resolve_settings
from arena.viewer import playlists
from arena.viewer.default_playlists import make_intro_playlist
from arena.viewer.playback import Playback
from arena.viewer.run_model import LiveRun, RunModel, require_run
from arena.viewer.widgets import Toasts
from maps import InputError, Map

_DEBOUNCE_SECONDS = 0.6  # edits at shorter intervals are merged into one change


class RunController:
    """Sends commands to a live run. Edits of single settings are debounced, so that a burst is one change."""

    def __init__(self, run_model: RunModel | None, playback: Playback, toasts: Toasts) -> None:
        self._run_model = run_model
        self._playback = playback
        self._toasts = toasts
        self._pending_config: tuple[Settings, Map] | None = None  # edited, but not yet sent to the run
        self._seconds_since_edit = 0.0

    def update(self, seconds: float) -> None:
        """Advance the debounce timer by `seconds`, and send the pending settings when it expires."""
        self._seconds_since_edit += seconds
        if self._seconds_since_edit > _DEBOUNCE_SECONDS:
            self.flush_settings()

    def flush_settings(self) -> None:
        """Send the pending settings to the run, if there are any."""
        if self._pending_config:
            self.require_live_run().apply_settings(*self._pending_config)
            self._pending_config = None

    @property
    def live_run(self) -> LiveRun:
        """The live run, with pending settings flushed so that the caller's command follows them."""
        self.flush_settings()
        return self.require_live_run()

    def require_live_run(self) -> LiveRun:
        """Return the run. Raises `InputError` if there is none or it is read-only."""
        if not isinstance(run := require_run(self._run_model), LiveRun):
            raise InputError("This run is open read-only. Open it with --resume to change it.")
        return run

    @property
    def settings(self) -> Settings:
        """The most recently requested settings."""
        settings, _ = self._requested_config
        return settings

    @property
    def game_map(self) -> Map:
        """The most recently requested map."""
        _, game_map = self._requested_config
        return game_map

    @property
    def _requested_config(self) -> tuple[Settings, Map]:
        """The most recently requested settings and map, which may not be in effect yet."""
        if self._pending_config:
            return self._pending_config
        if isinstance(self._run_model, LiveRun) and self._run_model.requested_config:
            return self._run_model.requested_config
        if current := (self._run_model and self._run_model.latest) or self._playback.replay:
            return current.settings, current.game_map
        raise InputError("The engine is still starting. Try again in a moment.")

    def set_setting(self, key: str, value: Any) -> None:
        """Set `key` to `value` after the debounce delay. Raises `InputError` at once if `value` is invalid."""
        settings, game_map = self._requested_config
        self.require_live_run()
        self._pending_config = settings.with_changes(**{key: value}), game_map
        self._seconds_since_edit = 0
        self._toasts.show_message(f"{key.replace('_', ' ')}: {str(value).lower()}")

    def cycle_setting(self, key: str) -> None:
        """Set the boolean or enumerated setting `key` to its next value."""
        choices = Settings.get_choices(key) or (False, True)
        self.set_setting(key, choices[(choices.index(getattr(self.settings, key)) + 1) % len(choices)])

    def apply_preset(self, name: str) -> None:
        """Replace all settings with the preset `name`, keeping a map that the user chose, and describe the effect."""
        old_settings, game_map = self._requested_config
        new_settings = resolve_settings(name)
        if has_chosen_map(old_settings, game_map):
            new_settings = new_settings.with_changes(rotation=False)
        self.live_run.apply_settings(new_settings, game_map)
        outcome = "the same tanks carry on. R starts again from random brains."
        if new_settings.population < old_settings.population:
            outcome = f"the fittest {new_settings.population:,} carry on, and the rest wait in reserve."
        if (new_settings.choose, new_settings.actions) != (old_settings.choose, old_settings.actions):
            outcome += " Their rules are now read another way, so expect them to play worse at first."
        if old_settings.wishes:
            outcome += " Your wishes are dropped."
        if new_settings.brain != old_settings.brain:
            outcome = f"starting again from random {new_settings.brain}."
        self._toasts.show_message(f"{name}: {outcome} U undoes it.")

    def set_map(self, game_map: Map | None) -> None:
        """Train on `game_map` only, which turns `rotation` off. Does nothing if `game_map` is None."""
        if game_map:
            self.live_run.apply_settings(self.settings.with_changes(rotation=False), game_map)

    def cycle_map(self) -> None:
        """Train on the next built-in map."""
        names = maps.BUILT_IN_MAPS
        name = self.game_map.name
        self.set_map(maps.load(names[(names.index(name) + 1) % len(names) if name in names else 0]))

    def restart_population(self) -> None:
        """Replace the population with random brains."""
        self.live_run.restart_population()
        self._toasts.show_message(
            "Starting again from random brains. The old tanks stay on the timeline, and U goes back to them."
        )

    def undo_change(self) -> None:
        """Restore the population and settings from before the last change."""
        self.live_run.undo_change()

    def restore_shown_checkpoint(self) -> None:
        """Continue evolution from the displayed checkpoint. Raises `InputError` unless it is an earlier one."""
        live_run = self.live_run
        checkpoint = live_run.find_checkpoint(self._playback.generation_number)
        if checkpoint is None or checkpoint is live_run.latest:
            raise InputError("No earlier checkpoint is selected. Click an earlier generation on the timeline first.")
        self.restore_checkpoint(checkpoint)

    def restore_checkpoint(self, checkpoint: Generation) -> None:
        """Continue evolution from `checkpoint`, under its settings."""
        self.live_run.restore_checkpoint(checkpoint)
        self._toasts.show_message(
            f"Carrying on from generation {checkpoint.number:,}, under its settings. U undoes it."
        )

    def toggle_evolution(self) -> None:
        """Pause or resume evolution."""
        self.live_run.is_paused = not self.live_run.is_paused


class RunNavigator:
    """Switches `playback` between the playlists that present a run."""

    def __init__(self, run_model: RunModel | None, playback: Playback, is_editing_walls: Callable[[], bool]) -> None:
        self._run_model = run_model
        self._playback = playback
        self._is_editing_walls = is_editing_walls
        self._large_battle_indices = count()
        self._latest_playlist: playlists.Playlist | None = None

    @property
    def _run(self) -> RunModel:
        return require_run(self._run_model)

    @property
    def is_showing_newest(self) -> bool:
        """Whether the playlist of `show_latest` is playing."""
        return self._playback.playlist is self._latest_playlist

    def show_intro(self) -> None:
        """Play the run's introduction, with the auto camera."""
        self._playback.set_playlist(make_intro_playlist(self._run))
        self._playback.reset_auto_camera()

    def show_latest(self) -> None:
        """Play matches of the latest generation, following the run as it evolves."""
        self._latest_playlist = playlists.make_latest_playlist(self._run, self._is_editing_walls)
        self._playback.set_playlist(self._latest_playlist)

    def refresh_latest(self) -> None:
        """Skip to the latest generation, unless another playlist is playing or playback is paused."""
        playback = self._playback
        latest = self._run.latest
        is_following = self.is_showing_newest and not playback.is_paused
        if is_following and latest and playback.generation_number < latest.number:
            self.show_latest()

    def show_generation(self, generation: Generation) -> None:
        """Play the matches of `generation`."""
        self._playback.set_playlist(playlists.make_checkpoint_playlist(generation))

    def show_adjacent_checkpoint(self, later: bool) -> None:
        """Play the next checkpoint if `later`, or else the previous one. After the last, follow the run."""
        shown_number = self._playback.generation_number
        candidates = [
            generation
            for generation in self._run.checkpoints
            if (generation.number > shown_number if later else generation.number < shown_number)
        ]
        if candidates:
            self.show_generation(candidates[0 if later else -1])
        elif later:
            self.show_latest()

    def show_comparison(self) -> None:
        """Play the displayed checkpoint against the latest generation; by default, the first checkpoint."""
        checkpoints = self._run.checkpoints
        if checkpoints and (latest := self._run.latest):
            early = self._run.find_checkpoint(self._playback.generation_number)
            if early is None or early is checkpoints[-1]:
                early = checkpoints[0]
            self._playback.set_playlist(playlists.make_comparison_playlist(early, latest))

    def show_elite(self, generation: Generation, standing: NicheStanding, elite: EliteResult) -> None:
        """Play one match of `elite`, from the niche `standing` of `generation`, and then follow the run."""
        item = playlists.make_elite_item(
            generation, elite.genome_index, f"{standing.name} no. {elite.rank}", time.time_ns()
        )
        self._playback.set_playlist(chain([item], playlists.make_latest_playlist(self._run)))

    def show_large_battle(self) -> None:
        """Play one large battle, and then resume the current playlist."""
        item = playlists.make_large_battle_item(
            self._run_model.latest if self._run_model else None, next(self._large_battle_indices)
        )
        self._playback.set_playlist(chain([item], self._playback.playlist))

    def show_style_examples(self) -> None:
        """Play the built-in example of each style, in one arena."""
        participants = playlists.load_style_participants()
        game_maps = [maps.load(name) for name in (maps.DEFAULT_MAP, "pillars", "rooms")]
        self._playback.set_playlist(
            playlists.make_free_for_all_playlist(
                participants, game_maps, resolve_settings("showman"), "The built-in cast"
            )
        )
