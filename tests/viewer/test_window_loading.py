"""The window during loading and compilation, at extreme sizes, and with inactive settings."""

import threading
from itertools import repeat

import pytest

import arena
from arena.viewer import playlists
from arena.viewer.view import TABS
from arena.viewer.window import Window
from classifier.jit import cache, kernel
from tests.viewer.user import make_live_run


@pytest.fixture
def replay_user(open_window):
    return open_window(
        None, playlists.make_replay_playlist(arena.battle(["hunter", "sentry"], record=True).to_replay())
    )


def test_loading_dialog_mentions_compilation_only_while_compiling(drawn_texts, monkeypatch):
    window = Window(None, repeat(None), (1280, 800))
    window._start_time -= 10
    for is_compiling in False, True:
        monkeypatch.setattr("arena.viewer.window.is_compiling", lambda is_compiling=is_compiling: is_compiling)
        window.run_frame(0)
        assert any("compiles once" in text for text in drawn_texts) == is_compiling
    window.close()


def test_only_keys_tab_lists_keys_before_first_replay(drawn_texts, working_directory):
    window = Window(make_live_run(working_directory / "my.run"), repeat(None), (1280, 800))
    for tab in TABS:
        drawn_texts.clear()
        window.controllers.view.open_tab(tab)
        window.run_frame(0)
        assert ("Next round" in drawn_texts) == (tab == "Keys") != (f"{tab} opens with the first round." in drawn_texts)
    window.close()


def test_replay_continues_with_toast_while_next_item_compiles(replay_user, drawn_texts, monkeypatch):
    replay = replay_user.playback.replay
    compiled = threading.Event()
    monkeypatch.setattr("arena.viewer.window.is_compiling", lambda: True)
    replay_user.playback.set_playlist(repeat(playlists.PlaylistItem(lambda: compiled.wait(60) and replay, "Next")))
    replay_user.run_frames(30)
    assert replay_user.playback.time >= 14
    assert any("compiles once" in text for text in drawn_texts)
    compiled.set()
    replay_user.wait_for_caption("Next")


def test_compilation_on_ui_thread_displays_toast_first(replay_user, drawn_texts, monkeypatch, working_directory):
    monkeypatch.setattr(cache, "get_cache_directory", lambda: working_directory)
    kernel(lambda: 1)()
    assert any("Compiling" in text for text in drawn_texts)


@pytest.mark.parametrize("size", [(40, 25), (1, 1), (2000, 3), (3, 1200)])
def test_window_draws_at_any_size(replay_user, size):
    replay_user.window.os_window.minimum_size = (1, 1)  # as under a tiling window manager
    replay_user.window.os_window.size = size
    replay_user.controllers.view.select_tank(0)
    for tab in TABS:
        replay_user.controllers.view.open_tab(tab)
        replay_user.controllers.toasts.show_message("A notice is wrapped to the width of the arena.")
        replay_user.click_at((0, 0))
    assert replay_user.window.os_window.get_surface().size == size


def test_settings_panel_names_unmet_dependency(user, drawn_texts):
    user.click_button("Settings")
    user.click_button("page=Style")
    assert "Only if score is style, or selection is league" in drawn_texts
    user.controllers.run.set_setting("score", "style")
    user.wait_until(lambda: user.controllers.run.settings.score == "style")
    drawn_texts.clear()
    user.run_frames()
    assert "Only if score is style, or selection is league" not in drawn_texts
