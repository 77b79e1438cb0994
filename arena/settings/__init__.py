"""The settings model, and the variants that are presets of it."""

from arena.settings.model import DEFAULT_SETTINGS, Settings
from arena.settings.variants import VARIANTS, resolve_settings, variant

__all__ = ["DEFAULT_SETTINGS", "VARIANTS", "Settings", "resolve_settings", "variant"]
