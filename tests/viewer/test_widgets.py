"""The shared widgets: buttons, sliders, scrolling lists and text entry."""

import pygame
import pytest
from pygame import FRect

from arena.support.palette import AMBER, WHITE, mix_colors
from arena.viewer.view import ViewState
from arena.viewer.widgets import DESIGN_SIZE, Canvas, TextInput


def test_active_button_stays_highlighted_after_click(user):
    def get_button_color(key):
        rect = user.window.canvas.to_pixel_rect(user.window.canvas.button_rects[key])
        return user.window.canvas.surface.get_at((rect.x + 4, rect.centery))[:3]

    user.click_button("Settings")
    for key in "page=Radar", "radar=both":
        user.click_button(key)
        assert get_button_color(key) == pytest.approx(mix_colors(AMBER, WHITE, 0.1), abs=5)  # smoothscale rounds down
        user.post_event(pygame.MOUSEMOTION, pos=(0, 0))
        assert get_button_color(key) == pytest.approx(AMBER, abs=5)


@pytest.mark.parametrize("x", [1.5, 2.5])
def test_line_between_pixels_is_one_pixel_wide(x):
    assert Canvas(pygame.Surface(DESIGN_SIZE)).to_pixel_rect(FRect(x, x, 1, 1)).size == (1, 1)


def test_slider_previews_value_during_drag_and_applies_it_on_release(user, drawn_texts):
    user.click_button("Settings")
    user.click_button("page=Energy")
    slider = user.window.canvas.slider_rects["shot_cost"]
    initial_value = user.controllers.run.settings.shot_cost
    beyond_minimum = slider.x - 200, slider.bottom + 50
    user.post_event(pygame.MOUSEBUTTONDOWN, pos=slider.center, button=pygame.BUTTON_LEFT)
    pressed_texts = set(drawn_texts)
    user.post_event(pygame.MOUSEMOTION, pos=beyond_minimum)
    assert any(text.startswith("0 ") for text in set(drawn_texts) - pressed_texts)
    assert user.controllers.run.settings.shot_cost == initial_value > 0
    user.post_event(pygame.MOUSEBUTTONUP, pos=beyond_minimum, button=pygame.BUTTON_LEFT)
    user.post_event(pygame.MOUSEMOTION, pos=slider.center)
    assert user.controllers.run.settings.shot_cost == 0


@pytest.mark.parametrize(
    ("row_count", "offset", "expected"), [(2, 80, [0, 1]), (9, 0, [0, 1, 2]), (9, 40, [1, 2, 3]), (9, 999, [6, 7, 8])]
)
def test_list_scrolls_by_whole_rows_and_stops_at_last(row_count, offset, expected):
    view = ViewState(None)
    view.scroll_offset = offset
    rows = view.layout_scrolled_rows(Canvas(pygame.Surface(DESIGN_SIZE)), FRect(0, 10, 200, 100), row_count, 30)
    assert list(rows) == expected
    assert [row.y for row in rows.values()] == [10, 40, 70][: len(expected)]


@pytest.mark.parametrize(
    ("typed", "expected"), [("ab\bc\r", ["ac"]), ("abcdef\r", ["abcd"]), (" a \r", ["a"]), (" \r", []), ("a\x1b", [])]
)
def test_text_input_submits_stripped_text_unless_empty_or_cancelled(typed, expected):
    submitted = []
    field = TextInput(4, submitted.append)
    events = [pygame.Event(pygame.KEYDOWN, key=ord(character), unicode=character) for character in typed]
    field.begin_editing()
    assert all(map(field.handle_event, events))
    assert submitted == expected
    assert not field.handle_event(events[0])
