"""The window's text agrees with what it draws, fits its space, and does not cover the arena."""

from itertools import repeat
from types import SimpleNamespace

import pygame
import pytest

import arena
from arena.cli.session_factories import build_session_factories
from arena.rendering.text import get_font
from arena.settings import resolve_settings
from arena.settings.model import list_settings
from arena.support.palette import BACKGROUND, DISTINCT_COLORS
from arena.viewer import playlists
from arena.viewer.panels.settings import SettingsPanel, _to_setting_value, describe_dependency, get_setting_page
from arena.viewer.view import ViewState
from arena.viewer.widgets import DESIGN_SIZE, Canvas
from arena.viewer.window import Window
from tests.viewer.user import User


def test_comparison_colors_match_caption(user):
    user.press_key("v")
    user.wait_for_caption("Blue is early, and yellow is late")
    blue, yellow = DISTINCT_COLORS[0], DISTINCT_COLORS[3]
    assert [user.playback.scene.get_appearance(index)[:2] for index in range(8)] == [(blue, blue), (yellow, yellow)] * 4


def test_banner_score_and_toast_do_not_overlap_arena(open_window, monkeypatch):
    monkeypatch.setattr("arena.viewer.window.is_compiling", lambda: False)
    monkeypatch.setattr("arena.viewer.view.draw_scene", lambda *_: None)
    replay = arena.battle(["sentry"] * 4, record=True, teams=[0, 1] * 2).to_replay()
    item = playlists.PlaylistItem(lambda: replay, "", banner=playlists.Banner("Title", "A line"))
    user = open_window(None, repeat(item))
    user.controllers.toasts.show_message("Wolfspur 120 is on the shelf, in the Breed tab.")
    user.run_frames(1, 1)
    assert (user.capture_arena() == BACKGROUND).all()
    assert not user.controllers.view.render_options.scoreboard


def test_play_session_clears_toast_and_keeps_tab_positions_when_match_is_ready():
    replay = arena.battle(["sentry"] * 2, record=True).to_replay()
    factories = build_session_factories(1)._replace(
        create_player_playlist=lambda: repeat(playlists.make_challenge_item(replay, 0, "sentry", 0))
    )
    window = Window(None, playlists.make_replay_playlist(replay), (1280, 800), factories)
    try:
        user = User(window)
        tab_rect = window.canvas.button_rects["Teams"]
        window.session_manager.open_session("Play")
        assert "Finding" in user.controllers.toasts.current_message
        user.wait_until(lambda: user.controllers.match_machine.player_match)
        assert (user.controllers.toasts.current_message, window.canvas.button_rects["Teams"]) == ("", tab_rect)
    finally:
        window.close()


@pytest.mark.parametrize(("variant", "expected_tab"), [("showman", "League"), ("teams", "Battle")])
def test_league_tab_is_offered_and_opens_only_without_teams(variant, expected_tab):
    view = ViewState(None)
    view.update_tabs(resolve_settings(variant), False)
    assert (view.active_tab, "League" in view.tabs) == (expected_tab, True)


@pytest.mark.parametrize("page", sorted(set(map(get_setting_page, list_settings()))))
@pytest.mark.parametrize("size", [DESIGN_SIZE, (1366, 768), (1152, 720), (700, 900), (640, 400)])
def test_settings_page_draws_nothing_outside_side_panel(page, size):
    panel = SettingsPanel(SimpleNamespace(settings=resolve_settings("ecology"), set_setting=print))
    panel._open_page(page)
    canvas = Canvas(pygame.Surface(size, pygame.SRCALPHA))
    panel.draw(canvas, canvas.layout.side_panel.inflate(-28, -24))
    assert canvas.to_pixel_rect(canvas.layout.side_panel).contains(canvas.surface.get_bounding_rect())


def test_dependency_descriptions_have_no_syntax_and_fit_panel():
    pygame.font.init()
    for text in {describe_dependency(dependency) for setting in list_settings() for dependency in setting.dependencies}:
        assert not set(text) & set("=/_>") and get_font(11).size(text)[0] <= 356, text


@pytest.mark.parametrize(
    "setting",
    [setting for setting in list_settings() if setting.group in ("Physics", "League") and setting.maximum],
    ids=lambda setting: setting.key,
)
def test_every_slider_position_gives_a_valid_value(setting):
    for value in {_to_setting_value(setting, step / 200) for step in range(201)}:
        assert getattr(arena.Settings(**{setting.key: value}), setting.key) == value
