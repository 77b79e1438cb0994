"""A run's report, as one self-contained HTML page with charts, and its statistics as CSV."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection
from matplotlib.patches import Wedge
from matplotlib.ticker import PercentFormatter

from arena.brains import SCRIPTED_BASELINES, load_brain
from arena.evolution import Generation
from arena.evolution.generation import GenerationStats
from arena.evolution.hall_of_fame import Champion, HallOfFame
from arena.evolution.niche_standings import STYLE_MAP_AXES, NicheStanding, compute_niche_standings
from arena.evolution.recording import record_generation_match
from arena.experiments.changes import RunChange, compute_change_effect, find_changes
from arena.experiments.explaining import Explanation, explain
from arena.matches.baselines import (
    BASELINE_GROUPS,
    GAMES_PER_BASELINE,
    BenchmarkResult,
    compute_group_win_rates,
    compute_win_rate,
    describe_benchmark,
    enable_unused_sensors,
    run_benchmark,
)
from arena.matches.charts import FITNESS_CHART, FREE_ENERGY_CHART, SPENDING_CHART, ChartSpec, get_sensor_charts
from arena.matches.duels import DuelResult, duel
from arena.matches.metrics import BENCHMARK_METRICS, METRICS, STATISTIC_METRICS, get_applicable_metrics
from arena.matches.replay import get_effective_cones
from arena.parallel.cancellation import wait_for_result
from arena.parallel.executors import open_executor
from arena.reports import charts, pages, plotting
from arena.settings.variants import describe_settings, diff_settings
from arena.storage.run_reader import Phase, RunReader
from arena.support import palette
from arena.support.file_io import format_csv
from arena.support.palette import get_lineage_color, get_niche_color, to_css_color

type AxisFormatter = Callable[[Axes, str], None]  # sets a chart's title, and draws its x axis and change markers
type ChampionGetter = Callable[[], Sequence[Champion]]  # blocks until the run's champions are evaluated

_CLIP_SECONDS = 8
_MAX_PLOTTED_LINEAGES = 300
_MAX_PLOTTED_CONES = 64
_MAX_LEGEND_ROWS = 16
_CHARACTERS_PER_INCH = 13  # of a chart's width, including its margins


def format_statistics_csv(run: RunReader, champions: Sequence[Champion]) -> str:
    """Return CSV text with a row for each generation of `run`: its statistics, and the win rates of its `champions`."""
    rows: defaultdict[int, dict[str, float | None]] = defaultdict(dict)
    for row in run.read_statistics():
        rows[row.generation] |= row.metrics
    win_rate_columns = [f"{key}{suffix}" for key in BENCHMARK_METRICS for suffix in ("", "_low", "_high")]
    for champion in champions:
        if champion.benchmark:
            win_rates = compute_group_win_rates(champion.benchmark).values()
            values = [value for rate in win_rates for value in (rate.fraction, *rate.confidence_interval)]
            rows[champion.generation].update(zip(win_rate_columns, values, strict=True))
    columns = [*STATISTIC_METRICS, *win_rate_columns]
    return format_csv(["generation", *columns], ([number, *map(rows[number].get, columns)] for number in sorted(rows)))


class _ChampionEvaluation(NamedTuple):
    """The parts of a report that require more matches."""

    champion: Champion
    explanation: Explanation
    benchmark: BenchmarkResult
    standings: Sequence[NicheStanding]
    duels: DuelResult  # against the scripted baselines, with the run's own settings and map
    position_samples: charts.PositionSamples


def _evaluate_champion(
    get_champions: ChampionGetter, last: Generation, thread_count: int | None
) -> _ChampionEvaluation:
    """Select the run's champion, then explain and benchmark it, and play its duels in the world of `last`."""
    champion = HallOfFame(get_champions()).select_best(last, thread_count)
    brain = champion.brain
    baselines = [load_brain(name) for name in SCRIPTED_BASELINES]
    duel_stats = [
        duel(brain, baseline, GAMES_PER_BASELINE, last.game_map, 0, last.settings, thread_count).stats
        for baseline in baselines
    ]
    return _ChampionEvaluation(
        champion,
        explain(brain, enable_unused_sensors(last.settings, brain.input_mask), threads=thread_count),
        run_benchmark(brain, thread_count),
        compute_niche_standings(last, thread_count) if last.settings.has_niches else [],
        DuelResult(np.vstack(duel_stats), last.settings.team_size),
        charts.sample_positions(brain, baselines, last.game_map, last.settings, 0),
    )


def render_run_report(run: RunReader, get_champions: ChampionGetter, thread_count: int | None = None) -> str:
    """Return the HTML report of `run`. The calling thread draws while `thread_count` threads evaluate the champion."""
    changes = load_changes(run)
    statistics = run.read_statistics()
    labels = {change.after.phase_start: f"{change.number} {change.label}" for change in changes}
    phases = [phase._replace(label=labels.get(phase.start_generation, "")) for phase in run.read_phases()]
    stored = run.list_stored_generations()
    samples = [run.read_generation(number) for number in sorted({stored[0], stored[len(stored) // 2], stored[-1]})]
    last = samples[-1]
    with open_executor(1) as executor:
        future = executor.submit(_evaluate_champion, get_champions, last, thread_count)
        replays = [record_generation_match(sample) for sample in samples]
        first_and_last = replays[:1] + replays[1:][-1:]  # a single replay appears only once
        clips = [pages.encode_clip(replay, "One of its rounds", _CLIP_SECONDS) for replay in first_and_last]
        format_axes = partial(_format_generation_axis, phases, statistics[-1].generation if statistics else 1)
        fitness_image = _plot_fitness(statistics, phases, format_axes)
        behavior_metrics = get_applicable_metrics(*(phase.settings for phase in phases))
        behavior_charts = [ChartSpec.from_metric(key) for key in behavior_metrics]
        history_images = {"Behaviour": _plot_time_series(behavior_charts, statistics, format_axes, 3, (4, 2.1))}
        history_images |= plot_energy_charts(statistics, partial(_format_generation_axis, phases, last.number))
        if not all(phase.settings.has_niches for phase in phases):  # niches have constant sizes
            history_images["Families"] = _plot_lineages(statistics, format_axes)
        history_images["Radar shapes"] = _plot_radar_cones(samples)
        history_images["Tracks, early and late"] = plotting.plot_tracks([(replay.title, replay) for replay in replays])
        images = {
            f"Strength against the {group}": _plot_win_rates(get_champions(), phases, group)
            for group in BASELINE_GROUPS
        }
        evaluation = wait_for_result(future)
    if evaluation.standings:
        images = {"Map of styles": _plot_style_map(evaluation.standings)} | images
    images["Fitness"] = fitness_image
    images["The champion's duels with the bots, in its own world"] = charts.plot_duel_summary(
        "the champion", evaluation.duels, evaluation.position_samples, last.game_map
    )
    return pages.render_page(
        "run_report.html",
        name=run.path.name,
        generation_count=last.number,
        seed=samples[0].seed,
        phases=[
            (phase, describe_settings(phase.settings), _describe_differences(previous, phase))
            for previous, phase in pairwise([phases[0], *phases])
        ],
        changes=[(change, compute_change_effect(change, changes, statistics)) for change in changes],
        champion_generation=evaluation.champion.generation,
        games_per_baseline=GAMES_PER_BASELINE,
        benchmark_summary=describe_benchmark(evaluation.benchmark),
        win_rate_groups=[{name: evaluation.benchmark[name] for name in group} for group in BASELINE_GROUPS.values()],
        standings=[(to_css_color(get_niche_color(row.niche_index)), row) for row in evaluation.standings],
        clips=clips,
        images=images | history_images,
        explanation=evaluation.explanation,
    )


def load_changes(run: RunReader) -> list[RunChange]:
    """Return the changes made to `run`. Only the stored generations on either side of a phase boundary are read."""
    phase_starts = {phase.start_generation for phase in run.read_phases()}
    # Keep each generation that starts a phase or precedes such a start. The -1 gives the last one a successor.
    pairs = pairwise([*run.list_stored_generations(), -1])
    return find_changes(
        [run.read_generation(number) for number, successor in pairs if phase_starts & {number, successor}]
    )


def _describe_differences(before: Phase, after: Phase) -> str:
    """List the settings that differ, including those reset to their defaults, which `describe_settings` omits."""
    return ", ".join(f"{key} {old} to {new}" for key, old, new in diff_settings(before.settings, after.settings))


def _format_generation_axis(phases: Sequence[Phase], last_generation: int, axes: Axes, title: str) -> None:
    """Give `axes` a logarithmic x scale that restarts at each of `phases`, since metrics move most after a change."""
    phases = [phase for phase in phases if phase.start_generation <= last_generation]
    starts = [phase.start_generation for phase in phases]
    axis_end = max(last_generation, starts[-1] + 1)
    ages = 2 ** np.arange(0, 62, 0.5) - 1  # generations since a phase's start: from 0, two for each doubling
    knots_by_phase = [start + ages[ages < end - start] for start, end in pairwise([*starts, axis_end])]
    knots = np.append(np.concatenate(knots_by_phase), axis_end)  # generations that are evenly spaced on the axis
    positions = np.arange(len(knots))
    to_generation = partial(np.interp, xp=positions, fp=knots)
    axes.set_title(title)
    axes.set_xscale("function", functions=(partial(np.interp, xp=knots, fp=positions), to_generation))
    axes.set_xlim(knots[0], knots[-1])
    ticks = np.unique(to_generation(np.linspace(0, positions[-1], 6)).round())
    axes.set_xticks(ticks, [f"{tick:,.0f}" for tick in ticks])
    _draw_change_markers(axes, phases[1:])


def _draw_change_markers(axes: Axes, phases: Sequence[Phase]) -> None:
    """Draw a line at the start of each of `phases`, with its label or number if it fits. Later ones have priority."""
    width_in_characters = axes.get_position().width * axes.figure.bbox.width / axes.figure.dpi * _CHARACTERS_PER_INCH
    data_to_axes = axes.transData + axes.transAxes.inverted()
    box = {"facecolor": to_css_color(palette.RAISED_PANEL), "linewidth": 0, "boxstyle": "round,pad=0.2", "alpha": 0.85}
    right_limit = 1.0
    for phase in reversed(phases):
        axes.axvline(phase.start_generation, color=to_css_color(palette.TEXT), linewidth=0.8, linestyle=":")
        x = float(data_to_axes.transform((phase.start_generation, 0))[0])
        candidates = phase.label, phase.label.partition(" ")[0]
        if label := next((text for text in candidates if len(text) + 1 <= (right_limit - x) * width_in_characters), ""):
            axes.text(x, 0.97, label, transform=axes.transAxes, va="top", fontsize=8, bbox=box, in_layout=False)
            right_limit = x


def _plot_time_series(
    charts: Sequence[ChartSpec],
    statistics: Sequence[GenerationStats],
    format_axes: AxisFormatter,
    max_columns: int,
    axes_size: tuple[float, float],
    y_min: float | None = 0,
) -> bytes:
    """Return a PNG of `charts` over the generations in `statistics`. A `y_min` of None fits the axis to the data."""
    generations = [row.generation for row in statistics]
    with plotting.create_figure_grid(len(charts), max_columns, axes_size) as grid:
        for axes, chart in zip(grid.axes, charts, strict=True):
            series = np.array([[row.metrics[key] for row in statistics] for key in chart.metric_keys], float)
            colors = [to_css_color(color) for color in chart.colors]
            if chart.is_stacked:
                artists = plotting.draw_stacked_areas(axes, generations, series, colors, alpha=0.85)
                axes.set_xlabel("generation")
            else:
                axes.set_prop_cycle(color=colors)
                artists = axes.plot(generations, series.T, linewidth=1.1)
            if chart.y_max:
                axes.fill_between(generations, series[0], color=colors[0], alpha=0.2, linewidth=0)
            format_axes(axes, chart.title)
            axes.set_ylim(y_min, 1.03 * chart.y_max if chart.y_max else None)
            if chart.format_spec.endswith("%"):
                axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=int(chart.format_spec[1:-1])))
            if len(series) > 1:
                axes.legend(
                    artists, chart.series_labels, loc="center left", bbox_to_anchor=(1, 0.5), reverse=chart.is_stacked
                )
    return grid.png


def _plot_fitness(statistics: Sequence[GenerationStats], phases: Sequence[Phase], format_axes: AxisFormatter) -> bytes:
    """Return a PNG of the fitness in `statistics`, titled with the fitness functions that `phases` used."""
    score_names = dict.fromkeys("merit" if phase.settings.has_niches else phase.settings.score for phase in phases)
    chart = FITNESS_CHART._replace(title=f"{FITNESS_CHART.title}: {' then '.join(score_names)}")
    return _plot_time_series([chart], statistics, format_axes, 1, (12, 2.8), y_min=None)


def plot_energy_charts(statistics: Sequence[GenerationStats], format_axes: AxisFormatter) -> dict[str, bytes]:
    """Return PNGs of the energy and sensor metrics in `statistics`, by title. A run that never had costs has none."""
    energy_charts = [
        chart
        for chart in (
            FREE_ENERGY_CHART._replace(title="Energy in the free pool; the tanks hold the rest"),
            SPENDING_CHART._replace(title="What a tank spends, in seconds for each second that it lives"),
        )
        if any(row.metrics[chart.metric_keys[0]] is not None for row in statistics)
    ]
    if not energy_charts:
        return {}
    # Only teams have "spacing", the distance to the nearest ally.
    sensor_charts = get_sensor_charts(has_teams=any(row.metrics["spacing"] for row in statistics))
    sensor_image = _plot_time_series(sensor_charts, statistics, format_axes, 4, (3, 1.9))
    energy_image = _plot_time_series(energy_charts, statistics, format_axes, 1, (12, 2.6))
    return {"Energy": energy_image, "Sensors: the share of brains that read each": sensor_image}


def _plot_win_rates(champions: Sequence[Champion], phases: Sequence[Phase], group: str) -> bytes:
    """Return a PNG of the win rates of `champions` against each baseline in `group`, and against all of them."""
    benchmarks = {champion.generation: champion.benchmark for champion in champions if champion.benchmark}
    generations = list(benchmarks)
    totals = [compute_win_rate(benchmark, BASELINE_GROUPS[group]) for benchmark in benchmarks.values()]
    with plotting.create_figure_grid(1, 1, (12, 3)) as grid:
        (axes,) = grid.axes
        for index, name in enumerate(BASELINE_GROUPS[group]):
            rates = [benchmark[name].fraction for benchmark in benchmarks.values()]
            axes.plot(
                generations, rates, color=to_css_color(get_lineage_color(index)), linewidth=1, alpha=0.6, label=name
            )
        color = to_css_color(palette.TEXT)
        rates = [total.fraction for total in totals]
        axes.plot(generations, rates, "o-", color=color, linewidth=2.5, markersize=4, label="all")
        lows, highs = np.array([total.confidence_interval for total in totals]).T
        axes.fill_between(generations, lows, highs, color=color, alpha=0.2, linewidth=0, label="95% interval")
        title = f"Standard duels won by each kept generation's champion, of {GAMES_PER_BASELINE} with each of the "
        _format_generation_axis(phases, max(generations, default=1), axes, title + group)
        axes.set(ylim=(0, 1.03), xlabel="generation")
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return grid.png


def _plot_lineages(statistics: Sequence[GenerationStats], format_axes: AxisFormatter) -> bytes:
    """Return a PNG of the largest lineages' fractions of the population, stacked."""
    fractions: defaultdict[int, dict[int, float]] = defaultdict(dict)  # by lineage, then by generation
    for row in statistics:
        for lineage_id, fraction in row.lineage_fractions:
            fractions[lineage_id][row.generation] = fraction
    by_size = sorted(fractions, key=lambda lineage_id: -sum(fractions[lineage_id].values()))
    generations = [row.generation for row in statistics]
    with plotting.create_figure_grid(1, 1, (12, 2.8)) as grid:
        (axes,) = grid.axes
        if lineage_ids := sorted(by_size[:_MAX_PLOTTED_LINEAGES]):
            layers = [[fractions[lineage_id].get(number, 0) for number in generations] for lineage_id in lineage_ids]
            colors = [to_css_color(get_lineage_color(lineage_id)) for lineage_id in lineage_ids]
            plotting.draw_stacked_areas(axes, generations, layers, colors)
        format_axes(axes, "Share of the population; the smallest families are left dark")
        axes.set(ylim=(0, 1), xlabel="generation")
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    return grid.png


def _plot_radar_cones(generations: Sequence[Generation]) -> bytes:
    """Return a PNG that overlays the radar cones of the first genomes in each of `generations`."""
    with plotting.create_figure_grid(len(generations), 3, (4, 2.9)) as grid:
        for axes, generation in zip(grid.axes, generations, strict=True):
            cones = get_effective_cones(generation.population.take_rows(slice(_MAX_PLOTTED_CONES)), generation.settings)
            alpha = min(0.3, 2.5 / len(cones))
            for name, cone_index, color in zip(("turret", "chassis"), (1, 0), plotting.SERIES_COLORS, strict=False):
                wedges = [
                    Wedge((0, 0), radius, -angle / 2, angle / 2) for angle, radius in cones[:, cone_index].tolist()
                ]
                axes.add_collection(PatchCollection(wedges, color=color, alpha=alpha, linewidth=0), autolim=False)
                axes.plot([], [], color=color, linewidth=6, label=name)
            axes.set(xlim=(-20, 820), ylim=(-260, 260), aspect="equal", title=f"Generation {generation.number:,}")
            axes.legend(loc="upper right")
    return grid.png


def _plot_style_map(standings: Sequence[NicheStanding]) -> bytes:
    """Return a PNG that scatters the elites of `standings` over the two `STYLE_MAP_AXES` metrics."""
    with plotting.create_figure_grid(1, 1, (12, 4.2)) as grid:
        (axes,) = grid.axes
        for standing in standings:
            xs, ys = zip(*(elite.style_map_position for elite in standing.elites), strict=True)
            sizes = [130 if elite.rank == 1 else 50 for elite in standing.elites]
            color = to_css_color(get_niche_color(standing.niche_index))
            axes.scatter(xs, ys, sizes, color, label=standing.name, clip_on=False)
        x_label, y_label = (METRICS[key].label for key in STYLE_MAP_AXES)
        axes.set(xlabel=x_label, ylabel=y_label, xlim=(0, None), ylim=(0, None))
        axes.set_title("Each lineage's leaders; its first is the largest")
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), ncols=math.ceil(len(standings) / _MAX_LEGEND_ROWS))
    return grid.png
