"""Settings that shape behavior: a league's styles (bounds on metrics), and the user's preference weights."""

import math
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, model_validator

from classifier.notation import suggest_spelling
from maps.validation import StrictFloat, ValidatedModel, normalize_key

MAX_STYLES = 32
_FRACTION_METRICS = ("moving", "blind", "accuracy", "bumping")


class MetricBounds(ValidatedModel):
    """Inclusive bounds on one metric. None means unbounded."""

    min: StrictFloat | None = None
    max: StrictFloat | None = None

    @property
    def interval(self) -> tuple[float, float]:
        """(min, max), with infinities for missing bounds."""
        return -math.inf if self.min is None else self.min, math.inf if self.max is None else self.max

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        low, high = self.interval
        if low > high:
            raise ValueError(f"min must not be above max, got {self.min} and {self.max}; swap them")
        return self


class Style(ValidatedModel):
    """The soft constraints on the behavior metrics of one niche of a league."""

    moving: MetricBounds | None = None
    ground: MetricBounds | None = None
    shots: MetricBounds | None = None
    blind: MetricBounds | None = None
    accuracy: MetricBounds | None = None
    range: MetricBounds | None = None
    tread_reversals: MetricBounds | None = None
    turret_reversals: MetricBounds | None = None
    reversals: MetricBounds | None = None  # of treads and turret together
    bumping: MetricBounds | None = None

    @property
    def bounds(self) -> dict[str, tuple[float, float]]:
        """The (min, max) of each constrained metric, by key."""
        return {metric: bound.interval for metric, bound in self if bound}

    @model_validator(mode="after")
    def _check_fractions(self) -> Self:
        for metric in _FRACTION_METRICS:
            for limit in self.bounds.get(metric, ()):
                if 1 < limit < math.inf:
                    raise ValueError(f"{metric} must be a fraction from 0 to 1, got {limit:g}; write 0.3 for 30%")
        return self


_BUILT_IN_BOUNDS: dict[str, dict[str, Any]] = {
    "sniper": {"range": {"min": 310}, "ground": {"min": 20}},
    "brawler": {"range": {"max": 140}},
    "roamer": {"ground": {"min": 42}},
    "marksman": {"moving": {"min": 0.4, "max": 0.6}, "accuracy": {"min": 0.6}, "ground": {"min": 18}},
    "gunner": {"shots": {"min": 70}, "blind": {"max": 1}},
    "dancer": {"tread_reversals": {"min": 2.5, "max": 4}},
    "ambusher": {"moving": {"max": 0.2}},
    "circler": {"ground": {"max": 8}, "moving": {"min": 0.9}},
}
BUILT_IN_STYLES = tuple((name, Style(**bounds)) for name, bounds in _BUILT_IN_BOUNDS.items())


def _merge_with_built_in(overrides: Any) -> Any:
    """Return the built-in styles updated with the table `overrides`, in which `false` drops a built-in style."""
    if not isinstance(overrides, Mapping):
        raise ValueError(
            "should be tables in a settings file; write [styles.NAME], and under it moving = { max = 0.3 }"
        )
    styles = _BUILT_IN_BOUNDS | {normalize_key(name): bounds for name, bounds in overrides.items()}
    for name in styles:
        if not re.fullmatch(r"\w{1,24}", name):
            raise ValueError(f"{name[:40]!r} is not a valid style name; use up to 24 letters, digits and underscores")
        if styles[name] is False and name not in _BUILT_IN_BOUNDS:
            raise ValueError(f"there is no style {name!r} to drop; {suggest_spelling(name, _BUILT_IN_BOUNDS)}")
    styles = {name: bounds for name, bounds in styles.items() if bounds is not False}
    if not 1 <= len(styles) <= MAX_STYLES:
        raise ValueError(f"there must be 1 to {MAX_STYLES} styles, got {len(styles)}; add or drop some")
    return styles


def merge_styles(table: dict[str, Any], overrides: Any) -> Any:
    """Return the styles `table` of a run, with those that a file's `overrides` add, replace or drop.

    `overrides` is returned unchanged if it is not a mapping, so that validation reports it.
    """
    if not isinstance(overrides, Mapping):
        return overrides
    styles = table | {normalize_key(name): bounds for name, bounds in overrides.items()}
    # `False` drops a style. It is kept for a built-in one, which validation would otherwise add again.
    custom_names = table.keys() - _BUILT_IN_BOUNDS.keys()
    return {name: bounds for name, bounds in styles.items() if bounds is not False or name not in custom_names}


def _serialize_styles(styles: tuple[tuple[str, Style], ...]) -> dict[str, Any]:
    """Return the table that `_merge_with_built_in` converts back to `styles`."""
    return dict.fromkeys(_BUILT_IN_BOUNDS, False) | {
        name: style.model_dump(exclude_none=True) for name, style in styles
    }


if TYPE_CHECKING:
    type NamedStyles = tuple[tuple[str, Style], ...]
else:  # validated as a dict, so that errors name the style, and stored as pairs, so that settings are hashable
    NamedStyles = Annotated[
        dict[str, Style],
        BeforeValidator(_merge_with_built_in),
        AfterValidator(lambda table: tuple(table.items())),
        PlainSerializer(_serialize_styles),
    ]


MAX_PREFERENCE_WEIGHT = 10
_Weight = Annotated[StrictFloat, Field(ge=-MAX_PREFERENCE_WEIGHT, le=MAX_PREFERENCE_WEIGHT)]
#: The window's labels for a negative and a positive weight on each metric.
PREFERENCE_LABELS = {
    "moving": ("stiller", "busier"),
    "ground": ("roaming less", "roaming more"),
    "shots": ("firing less", "firing more"),
    "accuracy": ("wilder aim", "truer aim"),
    "range": ("closer in", "further off"),
    "tread_reversals": ("steadier", "weaving more"),
}


class PreferenceWeights(ValidatedModel):
    """The `[wishes]` of interactive evolution: a signed fitness weight for each metric, in clicks."""

    moving: _Weight = 0
    ground: _Weight = 0
    shots: _Weight = 0
    accuracy: _Weight = 0
    range: _Weight = 0
    tread_reversals: _Weight = 0

    def __bool__(self) -> bool:
        return any(weight for _, weight in self)

    def __str__(self) -> str:
        return "/".join(f"{metric}{weight:+g}" for metric, weight in self if weight) or "none"

    def describe_change(self, before: PreferenceWeights) -> str:
        """Return the labels of the two largest changes from `before`."""
        changes = {
            metric: weight - old for (metric, weight), (_, old) in zip(self, before, strict=True) if weight != old
        }
        largest = sorted(changes, key=lambda metric: -abs(changes[metric]))[:2]
        # Each metric has a pair of labels: for a decrease, then for an increase.
        return ", ".join(PREFERENCE_LABELS[metric][changes[metric] > 0] for metric in largest)
