"""Variants (named presets of settings), and the resolution of settings from presets, files and assignments."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from arena.settings.behavior import BUILT_IN_STYLES, merge_styles
from arena.settings.migrations import drop_removed_settings, round_file_values
from arena.settings.model import DEFAULT_SETTINGS, Settings, list_settings
from classifier.notation import suggest_spelling
from maps.validation import InputError, normalize_key, read_toml


class Preset(NamedTuple):
    description: str
    overrides: dict[str, Any]


PAY_PER_USE_SENSORS = ("microphone", "gunsight", "shell_warner")  # charged only to brains that read them
INSTANT_MOTORS = {"acceleration_time": 0, "turret_acceleration_time": 0}
# The original program had none of those sensors, no macro actions and no inertia.
_ORIGINAL: dict[str, Any] = dict.fromkeys(PAY_PER_USE_SENSORS, False) | {"vocabulary": "bits", "mutation_rate": 1}
_ORIGINAL |= INSTANT_MOTORS
_FIRST_ATTEMPT = _ORIGINAL | {
    "replacement": "steady",
    "choose": "first",
    "actions": "latched",
    "alarm": True,
    "tracker": True,
    "mutations": 2,
}

# Without a reward for roaming, tanks that keep losing converge on hiding, and never learn to win.
_ONLY_WINNING = {"score": "style", "roaming": 0.3, "marksmanship": 0, "smoothness": 0}

_ECOLOGY = {
    **{"economy": "energy", "replacement": "steady", "fittings": "chosen", "alarm": True, "tracker": True},
    # Shooting breaks even at 25% accuracy, which random tanks can reach before selection eliminates it.
    **{"life": 45, "hit_debit": 15, "shot_cost": 4, "move_cost": 0.3, "turn_cost": 0.1},
    # With a cheap shell warner, tanks converge on standing still and dodging.
    **{"shell_warner_cost": 1, "mutation_rate": 1, "mutations": 2},
}

LEAGUE_OVERRIDES: dict[str, Any] = {
    **{"selection": "league", "replacement": "rounds", "population": 240, "breeders": 0.15, "rotation": True},
    **{"vocabulary": "words", "crossover": "borrow", "crossover_rate": 0.35, "parsimony": 1},
    **{"mutation_rate": 1, "mutations": 1},
}
#: Niches without a style, which seek only to win. The styled niches borrow from them and train against them.
FREE_NICHES = ("free_1", "free_2", "free_3", "free_4")
_SHOWMAN = LEAGUE_OVERRIDES | {"max_rules": 14, "styles": {name: {} for name in FREE_NICHES}}

_TEAMS = {
    **{"team_size": 4, "population": 80, "life": 20, "max_rules": 18},
    "styles": {name: False for name, _ in BUILT_IN_STYLES}
    | {name: {} for name in ("wolves", "lions", "orcas", "ants")},
}

VARIANTS = {
    "survival": Preset("The last tank alive wins. Hunters appear, and never stop firing.", {}),
    "original": Preset(
        "One arena of eight, one rule at a time. Every round is evolution.",
        _ORIGINAL | {"population": 8, "choose": "first", "actions": "latched"},
    ),
    "energy": Preset("Actions cost energy, so tanks learn to sit still.", _FIRST_ATTEMPT | {"economy": "energy"}),
    "hit-ratio": Preset(
        "A miss is ruinous, so tanks fire at point-blank range.",
        # Approaching a target rarely evolves with choose=first, and a higher mutation count destroys it.
        _FIRST_ATTEMPT | {"score": "hit-ratio", "choose": "all", "mutations": 1},
    ),
    "hit-rating": Preset("Only hits count, so tanks fire at everything.", _FIRST_ATTEMPT | {"score": "hit-rating"}),
    "second-attempt": Preset(
        "With no matching rule a tank acts at random, and jitters.",
        # Few, specific rules leave some statuses unmatched; many general rules never do.
        _ORIGINAL | {"choose": "first", "unmatched": "random", "max_rules": 12, "conditions": 16, "mutations": 3},
    ),
    "showman": Preset("A league of eight lineages with a style each, and four without.", _SHOWMAN),
    "trees": Preset(
        "The league, with behaviour trees in place of rules. Click a tank to see its tree.",
        _SHOWMAN | {"brain": "trees", "max_rules": 44, "parsimony": 0.4},
    ),
    "ecology": Preset("Everything costs energy, and yet tanks roam and hunt for it.", _ECOLOGY),
    "teams": Preset("Red against blue, in squads of four that win or lose together.", LEAGUE_OVERRIDES | _TEAMS),
}

#: Defaults for training against fixed opponents. Explicit settings override them.
FIXED_OPPONENT_OVERRIDES: dict[str, Any] = _ONLY_WINNING | {
    "tanks": 2,
    "selection": "tournament",
    "replacement": "rounds",
}


def resolve_settings(
    preset: str | None = None,
    config: Path | None = None,
    assignments: Sequence[str] = (),
    base: Settings | None = None,
    defaults: dict[str, Any] | None = None,
    on_warning: Callable[[str], object] = lambda _: None,
) -> Settings:
    """Return the variant `preset` (or else `base`), overridden in turn by `defaults`, `config` and `assignments`.

    `config` is a TOML file, and `assignments` are KEY=VALUE strings. `on_warning` gets a message for each explicit
    setting that has no effect because of an unmet dependency.
    """
    file_values = drop_removed_settings(_normalize_keys(read_toml(config), config), on_warning) if config else {}
    file_values = round_file_values(file_values, on_warning)
    file_preset = file_values.pop("variant", None)
    if preset is not None or file_preset is not None:
        base = _load_preset(str(preset or file_preset), "--variant" if preset else f"{config}: variant")
    assigned = dict(map(_parse_assignment, assignments))
    sources = [name for name, changes in ((str(config), file_values), ("--set", assigned)) if changes]
    values = (base or Settings()).model_dump() | (defaults or {})
    if "styles" in file_values:
        file_values["styles"] = merge_styles(values["styles"], file_values["styles"])
    settings = Settings.from_mapping(values | file_values | assigned, " with ".join(sources))
    # A file may list every setting, as `thinktank settings` does, so only what it changes counts as explicit.
    explicit_keys = {*assigned, *(key for key in file_values if getattr(settings, key) != values[key])}
    for warning in _format_dependency_warnings(settings, explicit_keys):
        on_warning(warning)
    return settings


def _format_dependency_warnings(settings: Settings, keys: set[str]) -> Iterator[str]:
    """Yield a warning for each of `keys` that has an unmet dependency in `settings`."""
    for setting in list_settings():
        if setting.key in keys and (unmet := setting.get_unmet_dependencies(settings)):
            remedies = " ".join(f"--set {dependency.hint}" for dependency in unmet)
            yield f"{setting.key} does nothing without {', and '.join(map(str, unmet))}; add {remedies}"


def variant(name: str = "survival", **changes: Any) -> Settings:
    """Return the settings of the preset `name`, with `changes` applied."""
    return _load_preset(name, "variant").with_changes(**changes)


def _load_preset(name: str, source: str) -> Settings:
    """Return the settings of the preset `name`. `source` prefixes the error for an unknown name."""
    key = normalize_key(name).replace("_", "-")
    if key not in VARIANTS:
        raise InputError(f"{source}: there is no variant {name[:40]!r}; {suggest_spelling(key, VARIANTS)}")
    return Settings(**VARIANTS[key].overrides).mark_explicit(())


def _normalize_keys(table: dict[str, Any], config: Path) -> dict[str, Any]:
    """Return `table` with normalized keys. Keys that collide are reported as an error in the file `config`."""
    values = {}
    for key, value in table.items():
        if normalize_key(key) in values:
            raise InputError(f"{config}: {key!r} is given twice; remove one")
        values[normalize_key(key)] = value
    return values


def _parse_assignment(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--set {text}: no value is given; write KEY=VALUE, as in --set population=64")
    return normalize_key(key), value.strip()


@lru_cache(maxsize=16)
def find_variant_name(settings: Settings) -> str | None:
    """Return the name of the variant equal to `settings`, or None. Wishes and a disabled `rotation` are ignored."""
    settings = settings.model_copy(update={"wishes": DEFAULT_SETTINGS.wishes})
    candidates = settings, settings.model_copy(update={"rotation": True})
    return next((name for name, preset in VARIANTS.items() if Settings(**preset.overrides) in candidates), None)


def describe_settings(settings: Settings) -> str:
    """Return `settings` as text: a variant's name, if one fits, and the values that differ from it or the default."""
    if name := find_variant_name(settings):
        return ", ".join([name, *(f"{key}={after}" for key, _, after in diff_settings(variant(name), settings))])
    return ", ".join(f"{key}={after}" for key, _, after in diff_settings(DEFAULT_SETTINGS, settings))


def diff_settings(old: Settings, new: Settings) -> list[tuple[str, str, str]]:
    """Return (key, old value, new value), as text, for each setting that differs between `old` and `new`."""

    def format_value(value: Any) -> str:
        """Return `value` as text. The only tuple is `styles`, of (name, style) pairs, which is shown by its names."""
        return "/".join(name for name, _ in value) if isinstance(value, tuple) else str(value).lower()

    return [
        (key, format_value(before), format_value(getattr(new, key)))
        for key, before in old
        if before != getattr(new, key)
    ]
