"""File input and output: saving under unused names, and opening files that are dropped on the window."""

import re
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pygame

import maps
from arena.brains import Brain, save_brain
from arena.settings import DEFAULT_SETTINGS
from arena.storage.brain_sources import expand_brain_source, is_brain_file
from arena.storage.replay_file import load_replay, save_replay
from arena.storage.run_reader import is_run_path
from arena.storage.run_writer import get_data_directory
from arena.support.file_io import find_unused_path, write_atomically
from arena.viewer import playlists
from arena.viewer.default_playlists import make_intro_playlist
from arena.viewer.hot_reload import HotReloadSession, MatchSetup, add_default_opponent
from arena.viewer.playback import Playback
from arena.viewer.run_control import RunController
from arena.viewer.run_model import LiveRun, RunModel, StoredRun
from arena.viewer.tasks import LatestTask
from arena.viewer.view import ViewState
from arena.viewer.widgets import Toasts
from maps import InputError, Map
from maps.validation import read_text

type OpenAction = Callable[[], None]  # called on the UI thread


class FileSaver:
    """Saves files to the user's data directory, never overwriting one."""

    def __init__(self, playback: Playback, view: ViewState, run: RunController, toasts: Toasts) -> None:
        self._playback = playback
        self._view = view
        self._run = run
        self._toasts = toasts
        self.is_screenshot_pending = False

    def save_selected_brain(self) -> None:
        """Save the selected tank's brain. Raises `InputError` if no tank is selected."""
        scene, tank_index = self._view.require_selection("whose brain to save")
        self.save_brain_copy(
            scene.replay.genomes.get_brain(scene.get_entity_id(tank_index), scene.get_name(tank_index))
        )

    def save_brain_copy(self, brain: Brain) -> None:
        """Save `brain` as a new file."""
        self._save_file("brain", brain.suffix, lambda path: save_brain(brain, path))

    def save_map(self) -> None:
        """Save the run's map, named after its new file."""
        game_map = self._run.game_map
        self._save_file(
            "map", ".toml", lambda path: write_atomically(path, game_map.with_changes(name=path.stem).to_toml())
        )

    def save_replay(self) -> None:
        """Save the current replay, if there is one."""
        if replay := self._playback.replay:
            self._save_file("replay", ".replay", lambda path: save_replay(replay, path))

    def request_screenshot(self) -> None:
        """Have the window call `save_screenshot` after it draws the next frame."""
        self.is_screenshot_pending = True

    def save_screenshot(self, surface: pygame.Surface) -> None:
        """Save `surface` as a PNG file."""
        self.is_screenshot_pending = False
        self._save_file("screenshot", ".png", lambda path: pygame.image.save(surface, path))

    def _save_file(self, kind: str, suffix: str, write: Callable[[Path], object]) -> None:
        """Call `write` with an unused path, named for `kind` and ending in `suffix`, and report that path."""
        path = find_unused_path(get_data_directory(f"{kind}s"), kind, suffix)
        write(path)
        print(f"Saved {path}", file=sys.stderr)
        self._toasts.show_message(f"Saved {path}")


def _is_brain_source(path: Path) -> bool:
    """Return whether `path` is a brain file or a directory. A TOML file is a brain, not a map, if it has rules."""
    if path.suffix.lower() == ".toml" and path.is_file():
        return re.search(r"""(?im)^[ \t]*["']?rules?["']?\s*=""", read_text(path)) is not None
    return path.is_dir() or is_brain_file(path)


class FileDropHandler:
    """Reads dropped files in the background, and opens them only if all of them are valid."""

    def __init__(
        self,
        run_model: RunModel | None,
        playback: Playback,
        run: RunController,
        hot_reload: HotReloadSession,
        toasts: Toasts,
    ) -> None:
        self._run_model = run_model
        self._playback = playback
        self._run = run
        self._hot_reload = hot_reload
        self._toasts = toasts
        self._queued_paths: list[Path] = []
        self._read_task = LatestTask[list[OpenAction]]("file_drop", initializer=None)

    def enqueue_file(self, file: str) -> None:
        """Queue the path `file` for the next update."""
        self._queued_paths.append(Path(file))

    def update(self) -> None:
        """Open the files that have been read, or display their error, and start reading the queued ones."""
        try:
            for action in self._read_task.poll() or ():
                action()
        except (InputError, OSError) as error:
            self._toasts.show_message(str(error))
        if self._queued_paths and not self._read_task.is_pending:
            self._read_task.submit(partial(self._read_files, self._queued_paths))
            self._queued_paths = []

    def close(self) -> None:
        """Cancel the pending read."""
        self._read_task.cancel()

    def _read_files(self, paths: list[Path]) -> list[OpenAction]:
        """Read `paths` and return the actions that open them. Brains are first, so a map in `paths` applies to them."""
        brain_paths = [path for path in paths if _is_brain_source(path)]
        files = [file for path in brain_paths for file in expand_brain_source(str(path))]
        actions = [self._read_file(path) for path in paths if path not in brain_paths]
        if files:
            setup = MatchSetup.from_sources(add_default_opponent(files), DEFAULT_SETTINGS, maps.load(), 0, {})
            actions.insert(0, partial(self._open_brains, setup, len(files) == 1))
        return actions

    def _read_file(self, path: Path) -> OpenAction:
        """Read the run, map or replay at `path`, and return the action that opens it."""
        if is_run_path(path):
            run = StoredRun(path)
            run.load_snapshot()
            return partial(self._start_playlist, path, _make_dropped_run_playlist(run))
        if path.suffix.lower() in maps.MAP_SUFFIXES:
            return partial(self._open_map, path, maps.load(path))
        if path.suffix.lower() in (".replay", ".npz"):
            return partial(self._start_playlist, path, playlists.make_replay_playlist(load_replay(path)))
        raise InputError(f"{path.name}: expected a run, brain, map or replay file, got suffix {path.suffix!r}")

    def _start_playlist(self, path: Path, playlist: playlists.Playlist) -> None:
        self._playback.set_playlist(playlist)
        self._playback.is_paused = False
        self._show_toast(f"Showing {path.name}.")

    def _open_brains(self, dropped: MatchSetup, is_single: bool) -> None:
        """Start a hot-reload match of `dropped`. If `is_single`, its first brain joins an active match instead."""
        setup = self._hot_reload.match_setup
        if is_single and setup and self._hot_reload.is_active:
            name = dropped.sources[0]
            known_file = next(
                (file for file in setup.brain_files if Path(file).resolve() == Path(name).resolve()), None
            )
            if not known_file:
                setup = setup.with_added_brain(name, dropped.brains[name])
            self._hot_reload.replace_setup(setup, known_file or (name if is_brain_file(name) else None))
        else:
            self._hot_reload.open_setup(dropped)
        self._show_toast("On the workbench.")

    def _open_map(self, path: Path, game_map: Map) -> None:
        """Apply `game_map`, read from `path`, to the hot-reload match, else the live run, else the displayed tanks."""
        if self._hot_reload.match_setup and self._hot_reload.is_active:
            self._hot_reload.replace_setup(self._hot_reload.match_setup.with_map(game_map))
        elif isinstance(self._run_model, LiveRun):
            self._run.set_map(game_map)
            self._toasts.show_message(f"The same tanks carry on in {path.name}. U undoes it.")
        elif scene := self._playback.scene:
            replay = scene.replay
            participants = [replay.get_participant(entity_id) for entity_id in scene.poses["entity_id"].tolist()]
            self._start_playlist(
                path, playlists.make_free_for_all_playlist(participants, [game_map], replay.settings, replay.title)
            )
        else:
            raise InputError(f"{path.name}: no match has loaded yet to apply the map to. Try again in a moment.")

    def _show_toast(self, message: str) -> None:
        """Display `message`, adding how to return to the live run if there is one."""
        if isinstance(self._run_model, LiveRun):
            message += " Your run goes on; its timeline leads back to it."
        self._toasts.show_message(message)


def _make_dropped_run_playlist(run: StoredRun) -> playlists.Playlist:
    """Yield the intro of `run` without generation numbers, which would refer to the session's own timeline."""
    for item in make_intro_playlist(run):
        yield item and item._replace(caption=f"{run.path.name}: {item.caption}", generation_number=None)
