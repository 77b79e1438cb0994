"""Every setting changes a short run once its dependencies are met. New settings are covered automatically."""

from contextlib import suppress
from functools import cache

import pytest

from arena import Evolution
from arena.settings import resolve_settings
from arena.settings.model import list_settings
from maps import InputError

GENERATIONS = 6
# Without these, a short run has no brain long enough to be penalized, and no hit on an ally.
PRECONDITIONS = {"parsimony": ["max_rules=8"], "friendly_fire": ["population=128"]}


@cache
def run_evolution(settings):
    """Return the final checksum and the metrics of each generation of a short run."""
    evolution = Evolution(settings, seed=1, threads=1)
    metrics = [row.metrics for step in evolution.iter_steps(GENERATIONS) for row in step.statistics]
    return evolution.generation.checksum, metrics


def list_other_values(setting, current):
    if setting.value_type not in (int, float):
        return [value for value in setting.choices or (False, True) if value != current]
    larger = min(2 * current or (setting.minimum + setting.maximum) / 2, setting.maximum)
    return [setting.value_type(value) for value in (setting.minimum, larger) if value != current]


@pytest.mark.parametrize("setting", list_settings(), ids=lambda setting: setting.key)
def test_setting_changes_run(setting):
    base = resolve_settings(
        assignments=[
            "population=16",
            *PRECONDITIONS.get(setting.key, ()),
            *(dependency.hint for dependency in setting.dependencies),
        ]
    )
    assert not setting.get_unmet_dependencies(base), f"the remedies for what {setting.key} needs conflict"
    changed = {}
    for value in list_other_values(setting, getattr(base, setting.key)):
        with suppress(InputError):  # invalid with the other settings
            changed[value] = base.with_changes(**{setting.key: value})
    assert changed, f"no other value of {setting.key} fits a small run; add one to list_other_values"
    ineffective = [value for value, settings in changed.items() if run_evolution(settings) == run_evolution(base)]
    # Every choice must matter. A number may be a limit that a short run never reaches, so one value suffices.
    is_effective = len(ineffective) < len(changed) if setting.value_type in (int, float) else not ineffective
    assert is_effective, (
        f"{setting.key}={ineffective} changed nothing in {GENERATIONS} generations; use it, or declare its Dependency"
    )


def test_run_is_deterministic_for_equal_settings():
    settings = resolve_settings(assignments=["population=16"])
    assert run_evolution.__wrapped__(settings) == run_evolution.__wrapped__(settings)
