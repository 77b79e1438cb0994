"""The key bindings: each key's action and description, and the Keys tab that lists them."""

from collections.abc import Callable
from typing import NamedTuple

import pygame
from pygame import FRect

from arena.settings import VARIANTS
from arena.support.palette import AMBER, MUTED
from arena.viewer.controllers import SessionControllers
from arena.viewer.input import get_key_names
from arena.viewer.view import ViewState
from arena.viewer.widgets import Canvas

type KeyAction = Callable[[SessionControllers], object]


_MIN_ROW_HEIGHT = 15
_MAX_ROW_HEIGHT = 19
_HEADING_ROWS = 1.4  # the height of a group's heading


class KeyBinding(NamedTuple):
    """A row of the Keys tab, which may cover several keys."""

    label: str
    description: str
    actions: dict[str, KeyAction]  # by a name that `get_key_names` returns


def toggle_auto_camera(controllers: SessionControllers) -> None:
    """Toggle the auto camera of `controllers`. The window recognizes this action, since others turn that camera off."""
    controllers.playback.toggle_auto_camera()


def toggle_sound(controllers: SessionControllers) -> None:
    """Toggle the sound of `controllers`. The window recognizes this action, and allows it on the loading screen."""
    controllers.sound.toggle_mute()


def _bind_key(label: str, description: str, action: KeyAction) -> KeyBinding:
    return KeyBinding(label, description, {label.lower(): action})


def _make_overlay_action(name: str) -> KeyAction:
    return lambda app: app.view.toggle_overlay(name)


def _make_cycle_action(setting_key: str) -> KeyAction:
    return lambda app: app.run.cycle_setting(setting_key)


def _make_preset_action(name: str) -> KeyAction:
    return lambda app: app.run.apply_preset(name)


_STEP_ACTIONS: dict[str, KeyAction] = {",": lambda app: app.playback.step(-1), ".": lambda app: app.playback.step(1)}
_SPEED_ACTIONS: dict[str, KeyAction] = {
    **dict.fromkeys(["+", "=", "[+]"], lambda app: app.playback.change_speed(1)),
    **dict.fromkeys(["-", "[-]"], lambda app: app.playback.change_speed(-1)),
}
_CHECKPOINT_ACTIONS: dict[str, KeyAction] = {
    "[": lambda app: app.navigator.show_adjacent_checkpoint(False),
    "]": lambda app: app.navigator.show_adjacent_checkpoint(True),
}
_BREEDING_ACTIONS: dict[str, KeyAction] = {
    "page up": lambda app: app.breeding.rate_selected_tank(liked=True),
    "page down": lambda app: app.breeding.rate_selected_tank(liked=False),
    "\\": lambda app: app.favorites.add_selected_tank(),
}
_PRESET_ACTIONS = {str(number % 10): _make_preset_action(name) for number, name in enumerate(VARIANTS, 1)}

KEY_BINDINGS = {
    "Time": [
        _bind_key("Space", "Pause", lambda app: app.playback.toggle_pause()),
        KeyBinding(",  .", "A tick back, a tick on", _STEP_ACTIONS),
        KeyBinding("–  +", "Slower, faster, up to flat out", _SPEED_ACTIONS),
        _bind_key("N", "Next round", lambda app: app.playback.skip_item()),
        KeyBinding("[  ]", "An earlier or a later generation", _CHECKPOINT_ACTIONS),
        _bind_key("End", "Follow the newest generation", lambda app: app.navigator.show_latest()),
        _bind_key("T", "The tour, from generation 0", lambda app: app.navigator.show_intro()),
        _bind_key("V", "This generation against the newest", lambda app: app.navigator.show_comparison()),
        _bind_key("Y", "The cast, side by side", lambda app: app.navigator.show_style_examples()),
        _bind_key("F2", "32 against 32", lambda app: app.navigator.show_large_battle()),
    ],
    "View": [
        KeyBinding(
            "Click, Tab",
            "Inspect a tank; Esc deselects",
            {"tab": lambda app: app.view.select_next_tank(), "escape": SessionControllers.clear_selection},
        ),
        KeyBinding("Wheel, drag", "Zoom and pan; Home fits the map", {"home": lambda app: app.view.reset_camera()}),
        _bind_key("F", "Follow the tank", lambda app: app.view.toggle_follow()),
        _bind_key("D", "The director; any input takes over", toggle_auto_camera),
        _bind_key("S", "Mute the sound", toggle_sound),
        KeyBinding(
            "O  I  B",
            "Show radar, whiskers, BSP",
            {
                "o": _make_overlay_action("radar"),
                "i": _make_overlay_action("whiskers"),
                "b": _make_overlay_action("partition"),
            },
        ),
    ],
    "Play": [
        _bind_key("P", "Fight a duel with the tank", lambda app: app.launcher.duel_selected_tank()),
        KeyBinding(
            "Enter",
            "Take the tank's controls",
            dict.fromkeys(["return", "enter"], lambda app: app.launcher.control_selected_tank()),
        ),
    ],
    "Evolution": [
        KeyBinding("1–9, 0", "Variants", _PRESET_ACTIONS),
        KeyBinding(
            "X  G  C",
            "Change radar, economy, score",
            {"x": _make_cycle_action("radar"), "g": _make_cycle_action("economy"), "c": _make_cycle_action("score")},
        ),
        KeyBinding(
            "J  K",
            "Switch the alarm, the tracker",
            {"j": _make_cycle_action("alarm"), "k": _make_cycle_action("tracker")},
        ),
        _bind_key("M", "Next map", lambda app: app.run.cycle_map()),
        _bind_key("L", "Draw walls", lambda app: app.wall_editor.toggle_editor()),
        _bind_key("R", "Start again from random brains", lambda app: app.run.restart_population()),
        _bind_key("A", "Carry on from the generation on show", lambda app: app.run.restore_shown_checkpoint()),
        KeyBinding(
            "U, Ctrl+Z", "Undo the last change", dict.fromkeys(["u", "ctrl+z"], lambda app: app.undo_last_action())
        ),
        KeyBinding("PgUp  PgDn  \\", "More, fewer like this; keep it", _BREEDING_ACTIONS),
        _bind_key("E", "Pause evolution", lambda app: app.run.toggle_evolution()),
    ],
    "Files": [
        _bind_key("Ctrl+B", "Save the tank's brain", lambda app: app.saver.save_selected_brain()),
        _bind_key("Ctrl+S", "Save the map", lambda app: app.saver.save_map()),
        _bind_key("Ctrl+R", "Save the round as a replay", lambda app: app.saver.save_replay()),
        _bind_key("F12", "Save a screenshot", lambda app: app.saver.request_screenshot()),
        _bind_key(
            "H", "This list", lambda app: app.view.open_tab("Battle" if app.view.active_tab == "Keys" else "Keys")
        ),
        _bind_key("Q", "Quit; the run is saved", SessionControllers.close),
    ],
}
_ACTION_BY_KEY = {
    key: action for group in KEY_BINDINGS.values() for binding in group for key, action in binding.actions.items()
}
_REPEATING_KEYS = {*_STEP_ACTIONS, *_SPEED_ACTIONS}


def find_key_action(event: pygame.Event, is_repeat: bool = False) -> KeyAction | None:
    """Return the action bound to the key of `event`, if any. If `is_repeat`, only step and speed keys have one."""
    name = next((name for name in get_key_names(event) if name in _ACTION_BY_KEY), "")
    return None if is_repeat and name not in _REPEATING_KEYS else _ACTION_BY_KEY.get(name)


def draw_key_list(canvas: Canvas, rect: FRect, view: ViewState) -> None:
    """Draw the Keys tab in `rect`. Rows shrink to fit, and below `_MIN_ROW_HEIGHT` scroll by the offset in `view`."""
    row_count = sum(_HEADING_ROWS + len(bindings) for bindings in KEY_BINDINGS.values())
    row_height = min(max(rect.height / row_count, _MIN_ROW_HEIGHT), _MAX_ROW_HEIGHT)
    font_size = 13 if row_height >= 17 else 12
    view.update_scroll(canvas, rect, row_count * row_height)
    y = rect.y - view.scroll_offset + row_height / 2
    with canvas.clip_to(rect):
        for group, bindings in KEY_BINDINGS.items():
            y += (_HEADING_ROWS - 1) * row_height
            canvas.draw_text(group.upper(), rect.x, y, 11, MUTED, bold=True)
            for binding in bindings:
                y += row_height
                canvas.draw_text(binding.label, rect.x, y, font_size, AMBER, bold=True)
                canvas.draw_text(binding.description, rect.x + 100, y, font_size)
            y += row_height
