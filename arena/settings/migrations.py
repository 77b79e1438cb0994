"""Migration of the settings that version 0.2 wrote to settings files, runs and replays."""

from collections.abc import Callable
from typing import Any

from arena.settings.resolution import compute_rounded_values

_MAX_VALUE = 1e6  # above every setting's range; validation rejects larger values
#: Each removed setting, with the value at which it had no effect.
_REMOVED_SETTINGS = {"manoeuvres": 0, "taste": "none"}


def drop_removed_settings(
    values: dict[str, Any], on_warning: Callable[[str], object] = lambda _: None
) -> dict[str, Any]:
    """Return `values` without the removed settings. `on_warning` gets a message for each one that had an effect."""
    for key, neutral_value in _REMOVED_SETTINGS.items():
        if values.get(key, neutral_value) != neutral_value:
            on_warning(f"{key} was removed in version 0.3, so {key}={values[key]!r:.40} is ignored; delete that line")
    return {key: value for key, value in values.items() if key not in _REMOVED_SETTINGS}


def round_file_values(values: dict[str, Any], on_warning: Callable[[str], object]) -> dict[str, Any]:
    """Return a settings file's `values` rounded as version 0.2 ran them. `on_warning` is told of each change."""
    numbers = {key: value for key, value in values.items() if isinstance(value, float) and 0 < value < _MAX_VALUE}
    rounded_values = compute_rounded_values(numbers | {"radar_limit": values.get("radar_limit")})
    for key, rounded in rounded_values.items():
        on_warning(f"{key}={values[key]:g} is finer than the engine's resolution, so {key}={rounded:g} is used")
    return values | rounded_values
