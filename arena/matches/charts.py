"""What a time-series chart of metrics shows, whether Matplotlib or pygame draws it."""

from typing import NamedTuple

from arena.matches.metrics import METRICS, SENSOR_USAGE_METRICS, SPENDING_METRICS
from arena.support.palette import AMBER, BLUE, ENERGY_COLORS, Color


class ChartSpec(NamedTuple):
    """A chart with one series for each of `metric_keys`, in the color at the same index."""

    title: str
    metric_keys: tuple[str, ...]
    colors: tuple[Color, ...]
    format_spec: str  # of the values, for `format`
    y_max: float | None = None  # the fixed top of the y axis; None fits it to the data
    min_y_span: float = 0  # of a y axis that is fitted to the data
    is_stacked: bool = False

    @classmethod
    def from_metric(
        cls, key: str, color: Color = AMBER, title: str = "", y_max: float | None = None, min_y_span: float = 0
    ) -> ChartSpec:
        """Return the chart of the metric `key` alone, in its format. `title` defaults to its label."""
        metric = METRICS[key]
        return cls(title or metric.label, (key,), (color,), metric.format_spec, y_max, min_y_span)

    @property
    def series_labels(self) -> list[str]:
        """The legend entry of each series."""
        return [METRICS[key].short_label or METRICS[key].label for key in self.metric_keys]


FITNESS_CHART = ChartSpec("The population's score", ("best_fitness", "fitness"), (AMBER, BLUE), ".2f")
FREE_ENERGY_CHART = ChartSpec.from_metric("pool", ENERGY_COLORS["pool"], "Energy in the free pool", y_max=1)
SPENDING_CHART = ChartSpec(
    "A tank's spending, stacked",
    tuple(SPENDING_METRICS),
    tuple(ENERGY_COLORS[key.removeprefix("spent_")] for key in SPENDING_METRICS),
    ".2f",
    is_stacked=True,
)


def get_sensor_charts(has_teams: bool) -> list[ChartSpec]:
    """Return a chart of each sensor's usage. Sensors that only teams can use are included if `has_teams`."""
    return [
        ChartSpec.from_metric(key, ENERGY_COLORS["sensors"], metric.short_label, y_max=1)
        for key, metric in SENSOR_USAGE_METRICS.items()
        if has_teams or not metric.requires_teams
    ]
