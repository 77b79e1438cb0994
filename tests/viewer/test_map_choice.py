"""A map that is selected, dropped or drawn in the window is the one that a league trains on."""

from pathlib import Path

import pygame
import pytest

import maps
from arena.cli.session_factories import build_session_factories
from arena.evolution.generation import get_map_rotation
from arena.viewer import playlists
from tests.viewer.user import make_live_run


@pytest.fixture
def league_user(open_window, working_directory):
    """A paused league that rotates maps, and is displaying a match on a map other than its own."""
    run = make_live_run(working_directory / "my.run", "population=16", "life=5", variant="showman")
    user = open_window(run, playlists.make_latest_playlist(run))
    user.wait_until(lambda: run.latest.number > 1, seconds=0)
    user.press_key("e")
    user.wait_until(lambda: run.tank_tick_rate == 0, seconds=0)
    user.press_key("end")
    while user.playback.is_loading or user.playback.replay.game_map == run.latest.game_map:
        user.playback.skip_item()
        user.wait_until(lambda: not user.playback.is_loading, seconds=0)
    return user


def apply_change(user, action):
    """Run `action`, wait until the run has applied it, and return the maps that it then trains on."""
    command_count = user.run_model.completed_commands
    action()
    user.wait_until(lambda: user.run_model.completed_commands > command_count, seconds=0)
    return get_map_rotation(user.run_model.latest.settings, user.run_model.latest.game_map)


def test_editor_shows_edited_map_and_league_trains_on_drawing(league_user):
    user = league_user
    user.click_button("Draw walls")
    for _ in range(3):
        user.wait_until(lambda: not user.playback.is_loading, seconds=0)
        assert user.playback.replay.game_map == user.controllers.run.game_map
        user.playback.skip_item()
    assert user.run_model.latest.settings.rotation
    user.run_frames(2, 0)
    (drawn,) = apply_change(user, lambda: user.drag_mouse(user.to_pixel((300, 50)), user.to_pixel((400, 50))))
    assert drawn.walls[-1] == ((300, 50), (400, 50))
    assert user.controllers.wall_editor.is_open


def test_editor_ignores_clicks_until_its_map_is_shown(league_user, monkeypatch):
    user = league_user
    monkeypatch.setattr(user.playback, "update", lambda seconds: None)
    user.click_button("Draw walls")
    user.drag_mouse(user.to_pixel((300, 50)), user.to_pixel((400, 50)))
    assert user.controllers.run.game_map == maps.load()


def test_editor_closes_when_other_matches_are_shown(league_user):
    league_user.click_button("Draw walls")
    league_user.click_button("Tour")
    assert not league_user.controllers.wall_editor.is_open


def test_dropped_map_is_trained_on_and_undo_restores_rotation(league_user, working_directory):
    user = league_user
    (working_directory / "mine.toml").write_text(maps.load("pillars").to_toml())
    trained = apply_change(user, lambda: user.post_event(pygame.DROPFILE, file=str(working_directory / "mine.toml")))
    assert trained == [maps.load(Path("mine.toml"))]
    assert len(apply_change(user, lambda: user.press_key("u"))) == 27


def test_selected_map_is_kept_when_variant_changes(league_user):
    user = league_user
    run = league_user.controllers.run
    assert apply_change(user, lambda: run.set_map(maps.load())) == [maps.load()]
    assert apply_change(user, lambda: run.apply_preset("teams")) == [maps.load()]


def test_other_sessions_train_on_named_map():
    with build_session_factories(1, map_source="maze").create_run("showman")._opener() as (evolution, _):
        assert get_map_rotation(evolution.generation.settings, evolution.generation.game_map) == [maps.load("maze")]
