"""Sessions, one for each tab of the toolbar. An inactive session keeps its state, and its run is suspended."""

from collections.abc import Callable
from typing import NamedTuple

from arena.settings import Settings
from arena.viewer.controllers import SessionControllers
from arena.viewer.default_playlists import make_intro_playlist, make_new_run_playlist
from arena.viewer.panels.breed import BreedPanel
from arena.viewer.panels.side_panel import SidePanel
from arena.viewer.playlists import Playlist
from arena.viewer.run_model import LiveRun, RunModel
from arena.viewer.sound import SoundPlayer
from arena.viewer.view import ArenaViewport

PRESET_BY_SESSION = {"Classic": "survival", "League": "showman", "Ecology": "ecology", "Teams": "teams"}
PLAY_SESSION = "Play"
USER_SESSION = "Yours"


class Session:
    """A playlist and an optional run, with their controllers, viewport and side panel."""

    def __init__(self, run_model: RunModel | None, playlist: Playlist, sound: SoundPlayer) -> None:
        self.run_model = run_model
        self.controllers = app = SessionControllers(run_model, playlist, sound)
        self.viewport = ArenaViewport(app.playback, app.view, app.wall_editor)
        breed_panel = BreedPanel(app.view, app.breeding, app.favorites)
        self.side_panel = SidePanel(run_model, app.view, app.navigator, app.run, app.launcher, app.saver, breed_panel)

    def set_suspended(self, is_suspended: bool) -> None:
        """Suspend evolution if `is_suspended`, which frees the CPU for the active session, or else resume it."""
        self.controllers.run.flush_settings()
        if isinstance(self.run_model, LiveRun):
            self.run_model.is_suspended = is_suspended

    def close(self) -> None:
        """Apply pending settings, cancel the background tasks, and wait until the run is saved."""
        app = self.controllers
        app.run.flush_settings()
        app.breeding.cancel_ratings()
        for component in self.side_panel, app.drop_handler, app.hot_reload, app.playback:
            component.close()
        if self.run_model:
            self.run_model.close()


class SessionFactories(NamedTuple):
    """Creates the contents of the sessions that the toolbar offers."""

    create_run: Callable[[str], LiveRun]  # takes a preset's name
    create_player_playlist: Callable[[], Playlist]
    initial_name: str = USER_SESSION  # of the session that the window opens with


def get_session_name(settings: Settings) -> str:
    """Return the key of `PRESET_BY_SESSION` that best describes a run with `settings`."""
    if settings.team_size > 1:
        return "Teams"
    return "League" if settings.has_niches else "Ecology" if settings.economy == "energy" else "Classic"


def make_default_playlist(name: str, run_model: RunModel) -> Playlist:
    """Return the playlist with which the session called `name` presents `run_model`."""
    if name == "Classic":
        return make_intro_playlist(run_model)
    return make_new_run_playlist(run_model, PRESET_BY_SESSION[name])


class SessionManager:
    """Holds the open sessions by name. Without `factories`, `initial_session` is the only one and there are no tabs."""

    def __init__(self, initial_session: Session, factories: SessionFactories | None) -> None:
        self._factories = factories
        self._name = factories.initial_name if factories else USER_SESSION
        self.sessions = {self._name: initial_session}
        self.session_names = [*PRESET_BY_SESSION, PLAY_SESSION] if factories else []
        if factories and self._name == USER_SESSION:
            self.session_names.append(USER_SESSION)

    @property
    def session(self) -> Session:
        """The active session."""
        return self.sessions[self._name]

    @property
    def active_name(self) -> str:
        """The tab to highlight, which is `PLAY_SESSION` during any human match."""
        return PLAY_SESSION if self.session.controllers.match_machine.player_match else self._name

    def open_session(self, name: str) -> None:
        """Activate the session called `name`, creating it and starting its run on first use."""
        assert self._factories
        app = self.session.controllers
        if name == PLAY_SESSION and name not in self.sessions:  # plays in the active session, so that Esc returns to it
            if not app.match_machine.player_match:
                app.playback.set_playlist(self._factories.create_player_playlist())
                app.toasts.show_message("Finding you an opponent…")
            return
        if app.match_machine.player_match and app.match_machine.previous_playlist:
            app.match_machine.exit_match()
        if name not in self.sessions:
            live_run = self._factories.create_run(PRESET_BY_SESSION[name])
            self.sessions[name] = Session(live_run, make_default_playlist(name, live_run), app.sound)
            live_run.start_thread()
        self.session.set_suspended(True)
        self._name = name
        self.session.set_suspended(False)
        self.session.controllers.playback.reset_auto_camera()
