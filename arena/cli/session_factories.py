"""Factories for the sessions that the window's toolbar can start."""

import secrets
from functools import partial

from arena.adaptation.ladder import Matchup
from arena.cli import output
from arena.cli.options import DEFAULT_RUN_OPTIONS, CommonOptions
from arena.cli.participants import create_opponent, get_opponent_state_path
from arena.cli.runs import open_run
from arena.storage.run_writer import make_run_path
from arena.viewer import playlists
from arena.viewer.run_model import LiveRun
from arena.viewer.session import USER_SESSION, SessionFactories


def build_session_factories(
    thread_count: int | None, initial_session: str = USER_SESSION, map_source: str | None = None
) -> SessionFactories:
    """Return factories for a window that opens on `initial_session`. New runs train on `map_source` (--map)."""
    return SessionFactories(
        partial(_create_live_run, thread_count, map_source),
        partial(_create_player_playlist, thread_count),
        initial_session,
    )


def _create_live_run(thread_count: int | None, map_source: str | None, variant: str) -> LiveRun:
    """Return an unstarted run of the preset `variant`, with a random seed and a new file in the data directory."""
    path = make_run_path(variant)
    options = CommonOptions(variant=variant, map=map_source, threads=thread_count)
    output.log_message(f"Saving {variant} to {path}")
    return LiveRun(path, partial(open_run, path, DEFAULT_RUN_OPTIONS, options, secrets.randbelow(10**6)))


def _create_player_playlist(thread_count: int | None) -> playlists.Playlist:
    """Return human duels against the built-in adaptive ladder, with default settings and a random seed."""
    options = CommonOptions(threads=thread_count)
    seed = secrets.randbelow(10**6)
    settings = options.resolve_settings()

    def create_matchup() -> Matchup:
        return Matchup(create_opponent([], "even", get_opponent_state_path(), seed, settings, options), [])

    return playlists.make_player_playlist(create_matchup, options.load_map(), seed, settings, [])
