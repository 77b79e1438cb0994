"""Keyboard input: layout-independent key names, and detection of auto-repeat."""

from string import ascii_lowercase, digits

import pygame

#: The name of the key at each scancode's position on a US keyboard.
KEY_BY_SCANCODE: dict[int, str] = {
    **{getattr(pygame, f"KSCAN_{name.upper()}"): name for name in (*ascii_lowercase, *digits)},
    **{getattr(pygame, f"KSCAN_{name.upper()}"): name for name in ("up", "down", "left", "right", "space", "escape")},
    **{pygame.KSCAN_COMMA: ",", pygame.KSCAN_PERIOD: ".", pygame.KSCAN_MINUS: "-", pygame.KSCAN_EQUALS: "="},
    **{pygame.KSCAN_LEFTBRACKET: "[", pygame.KSCAN_RIGHTBRACKET: "]", pygame.KSCAN_BACKSLASH: "\\"},
}


def get_physical_key(event: pygame.Event) -> str:
    """Return the name on a US keyboard of the key of `event`, or "" if it is not in `KEY_BY_SCANCODE`."""
    return KEY_BY_SCANCODE.get(getattr(event, "scancode", 0), "")


def get_key_names(event: pygame.Event) -> list[str]:
    """Return the names that `event` can match, by priority: the typed character, the key's label, its US position."""
    label = pygame.key.name(event.key)
    physical_key = get_physical_key(event)
    names = [label]
    # A Latin layout has every letter, so there a key matches by position only if neither name is a letter.
    is_ascii = 0 < event.key < 128
    if not is_ascii or not (label.isalpha() or physical_key.isalpha()):
        names.append(physical_key)
    if event.mod & (pygame.KMOD_CTRL | pygame.KMOD_META):
        return [f"ctrl+{name}" for name in names]
    return [getattr(event, "unicode", ""), *names]


class KeyRepeatDetector:
    """Detects auto-repeat, which pygame reports as another KEYDOWN event with no KEYUP in between."""

    def __init__(self) -> None:
        self._held_scancodes: set[int] = set()

    def is_repeat(self, event: pygame.Event) -> bool:
        """Return whether `event` repeats a held key. Call this for every event, so that releases are tracked."""
        scancode = getattr(event, "scancode", 0)
        if event.type == pygame.KEYUP:
            self._held_scancodes.discard(scancode)
        elif event.type == pygame.KEYDOWN and scancode:
            if scancode in self._held_scancodes:
                return True
            self._held_scancodes.add(scancode)
        return False
