"""The Tank tab: its signals, its rules or tree, and its explanation."""

import threading

import pygame

import arena
from arena.viewer import playlists, tasks
from arena.viewer.panels.tank import DEAD_GENES_BUTTON

RULES = "coin -> back", "-> forward aimRight", "leadLeft -> aimLeft", "leadAhead -> fire"


def test_selected_tank_is_explained_in_background_with_dead_rules_collapsed(open_window, drawn_texts, monkeypatch):
    threads = []
    explain = tasks.explain

    def record_thread(*args, **kwargs):
        threads.append(threading.current_thread())
        return explain(*args, **kwargs)

    monkeypatch.setattr(tasks, "explain", record_thread)
    replay = arena.battle([arena.Brain.from_rules(*RULES), "sentry"], record=True).to_replay()
    user = open_window(None, playlists.make_replay_playlist(replay))
    user.press_key("space")
    assert not threads
    user.click_at(user.to_pixel(user.playback.scene.position[0]))
    user.wait_until(lambda: DEAD_GENES_BUTTON in user.window.canvas.button_rects)
    drawn_texts.clear()
    user.run_frames()
    assert {"+ Show 1 dead rule", "leadAhead", "3  leadLeft -> aimLeft"} <= set(drawn_texts)
    assert not {"1  coin -> back", "heardLeft"} & set(drawn_texts)
    user.click_button(DEAD_GENES_BUTTON)
    assert {"1  coin -> back", "always overruled by rule 2"} <= set(drawn_texts)
    assert user.window.canvas.button_rects[DEAD_GENES_BUTTON].y < 400  # the rules get over half of the tab
    user.click_button("How it fights")
    assert any("leads the target with its gunsight" in text for text in drawn_texts)
    assert len(threads) == 1
    assert threads[0] is not threading.current_thread()


def test_tree_highlight_changes_with_playback_time(open_window):
    user = open_window(None, playlists.make_replay_playlist(arena.battle(["ranger"] * 2, record=True).to_replay()))
    user.press_key("space")
    user.press_key("tab")
    tree_rect = pygame.Rect(user.window.canvas.layout.side_panel.x, 450, 380, 300)
    images = set()
    for tick in range(0, 600, 30):
        user.playback.seek_to(tick)
        user.run_frames()
        images.add(pygame.image.tobytes(user.window.canvas.surface.subsurface(tree_rect), "RGB"))
    assert len(images) > 2
