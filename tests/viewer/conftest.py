"""Fixtures that open windows and record what they draw."""

from functools import partial

import pygame
import pytest

from arena.evolution import hall_of_fame
from arena.evolution.racing import Rungs
from arena.viewer.default_playlists import make_intro_playlist
from arena.viewer.widgets import Canvas
from arena.viewer.window import Window
from tests.viewer.user import User, make_live_run


@pytest.fixture(autouse=True)
def equal_thread_priority(monkeypatch):
    """Low-priority threads would starve while other tests keep the cores busy."""
    monkeypatch.setattr("os.setpriority", lambda *_: None, raising=False)


@pytest.fixture(autouse=True)
def brief_champion_evaluation(monkeypatch):
    """Full evaluation of champions would dominate the run time of these tests. tests/evolution covers it."""
    monkeypatch.setattr(Rungs, "THOROUGH", Rungs.BRIEF)
    monkeypatch.setattr(hall_of_fame, "run_benchmark", partial(hall_of_fame.run_benchmark, game_count=8))


@pytest.fixture
def drawn_texts(monkeypatch):
    """A list that receives the text of every call of `Canvas.draw_text`."""
    texts = []
    draw_text = Canvas.draw_text

    def record_text(canvas, text, *args, **kwargs):
        texts.append(text)
        return draw_text(canvas, text, *args, **kwargs)

    monkeypatch.setattr(Canvas, "draw_text", record_text)
    return texts


@pytest.fixture
def open_window():
    """A function that opens a window and returns its `User`. The windows close after the test."""
    windows = []

    def create_user(run_model, playlist=None, size=(1280, 800)):
        windows.append(Window(run_model, playlist or make_intro_playlist(run_model), size))
        pygame.event.clear()
        return User(windows[-1])

    yield create_user
    for window in windows:
        window.close()


@pytest.fixture
def user(open_window, working_directory):
    """The user of a window on a small run, which is paused after generation 20."""
    user = open_window(make_live_run(working_directory / "my.run", "population=16"))
    user.wait_until(lambda: user.run_model.latest.number > 20, seconds=0)
    user.press_key("e")
    user.wait_until(lambda: user.run_model.tank_tick_rate == 0, seconds=0)
    user.playback.seek_to(0)  # the auto camera starts at the first shot
    return user
