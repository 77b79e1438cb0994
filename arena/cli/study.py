"""The `study` command: compare presets and parameter sweeps over several seeds."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

from arena.cli.options import DEFAULT_OPTIONS, ClusterAddress, CommonOptions, ForceFlag, PositiveInt

if TYPE_CHECKING:
    from arena.experiments.study import StudyArm, Sweep
    from arena.settings import Settings

_DEFAULT_PRESETS = ("survival", "energy", "hit-ratio", "hit-rating", "second-attempt")
_DEFAULT_CHART_METRICS = ("moving", "ground", "shots", "blind")


def study(
    *variants: str,
    sweep: list[str] | None = None,
    measures: str | None = None,
    baseline: str | None = None,
    seeds: PositiveInt = 8,
    generations: PositiveInt | None = None,
    out: Path | None = None,
    force: ForceFlag = False,
    cluster: ClusterAddress = None,
    options: CommonOptions = DEFAULT_OPTIONS,
) -> None:
    """Compare variants, or the values of one or two settings, over several seeds.

    Args:
        variants: Presets to compare. Default: survival, energy, hit-ratio, hit-rating and second-attempt;
            with --sweep or --config, only the given settings.
        sweep: KEY=A,B,C runs each value under each variant. Two sweeps give a heatmap of every pair.
        measures: Comma-separated metrics to print and plot. Default for the chart: moving, ground, shots, blind.
        baseline: Name of the configuration that differences are relative to. Default: the first.
        seeds: Number of consecutive seeds, starting at --seed.
        generations: Generations per run. Default: enough for 4,096 matches.
        out: Write OUT.csv and OUT.png. Default: the first unused name of study, study-2 and so on.
    """
    from arena.cli import output
    from arena.experiments.study import format_arm_name, get_corner_assignments, run_study, select_relevant_columns
    from arena.parallel.executors import open_executor
    from arena.reports import study_report
    from arena.support.file_io import resolve_output_paths, write_atomically

    presets, sweeps, arms = _build_arms(variants, sweep or [], options)
    requested = _parse_metrics(measures)
    reference = _find_baseline(baseline, list(arms))
    is_heatmap = len(sweeps) == 2
    recorded_arms = (
        [format_arm_name(presets[0], *corner) for row in get_corner_assignments(*sweeps) for corner in row]
        if is_heatmap
        else list(arms)
    )
    game_map = options.load_map()
    first_seed = options.seed or 0
    run_count = len(arms) * seeds
    csv_path, chart_path = resolve_output_paths(out, "study", (".csv", ".png"), force)
    with open_executor(options.threads, cluster) as executor, output.create_progress_bar() as progress:
        task = progress.add_task(f"{run_count} runs", total=run_count)
        results = run_study(
            arms,
            game_map,
            range(first_seed, first_seed + seeds),
            generations,
            executor,
            recorded_arms,
            lambda: progress.advance(task),
        )

    charted = requested or _get_default_metrics(sweeps)
    write_atomically(csv_path, study_report.format_study_csv(results), force)
    write_atomically(chart_path, _plot_study(results, presets, sweeps, charted), force)
    printed = charted if requested or is_heatmap else select_relevant_columns(arms.values(), results.values())
    lines = [_format_estimates(results, printed, is_heatmap), f"Means of {seeds} seeds, with 95% intervals."]
    lines += study_report.describe_missing_values(results, printed)
    if len(results) > 1 and (baseline or not is_heatmap):
        compared = printed if requested or len(results) == 2 else charted
        lines += ["", _format_estimates(results, compared, is_heatmap, reference)]
        lines += [
            f"Differences from {output.format_name(reference)}, with 95% intervals by Student's t, paired by seed."
        ]
        lines += study_report.describe_missing_values(results, compared, reference)
    result = {
        "means": study_report.tabulate_means(results),
        "trials": study_report.tabulate_trials(results),
        "differences": study_report.tabulate_differences(results, reference),
        "test": "paired t",
    }
    output.print_result(
        options.json, result, "\n".join([*lines, output.format_name(f"Wrote {csv_path} and {chart_path}.")])
    )


def _build_arms(
    variants: Sequence[str], sweep_texts: Sequence[str], options: CommonOptions
) -> tuple[list[str | None], list[Sweep], dict[str, Settings]]:
    """Return the presets, the sweeps parsed from `sweep_texts`, and the settings of each combination by name."""
    from arena.cli import output
    from arena.experiments.study import format_arm_name, parse_sweeps
    from maps import InputError

    def resolve_arm_settings(preset: str | None, assignments: Sequence[str]) -> Settings:
        return replace(options, variant=preset, set=[*options.set, *assignments]).resolve_settings()

    presets: list[str | None] = [*dict.fromkeys([*variants, options.variant] if options.variant else variants)]
    presets = presets or ([None] if sweep_texts or options.config else [*_DEFAULT_PRESETS])
    sweeps = parse_sweeps(sweep_texts, lambda assignments: resolve_arm_settings(presets[0], assignments))
    if len(sweeps) == 2 and len(presets) > 1:
        raise InputError(f"--sweep: two sweeps require one variant, got {len(presets)}; run a study for each")
    config_name = output.format_name(options.config and options.config.name)
    arms = {
        format_arm_name(preset, *assignments) or config_name: resolve_arm_settings(preset, assignments)
        for preset in presets
        for assignments in product(*(sweep.values for sweep in sweeps))
    }
    return presets, sweeps, arms


def _parse_metrics(measures: str | None) -> list[str]:
    """Return the distinct metric keys in the comma-separated `measures`; raise `InputError` for an unknown one."""
    from arena.experiments.study import STUDY_METRICS
    from maps.validation import InputError, normalize_key

    names = [] if measures is None else [*dict.fromkeys(normalize_key(name.strip()) for name in measures.split(","))]
    for name in names:
        if name not in STUDY_METRICS:
            raise InputError(f"--measures: there is no measure {name[:40]!r}; use any of {', '.join(STUDY_METRICS)}")
    return names


def _find_baseline(name: str | None, arms: Sequence[str]) -> str:
    """Return the only arm whose name contains every word of `name`, or the first of `arms` if `name` is None."""
    from maps import InputError

    if name is None or name in arms:
        return name or arms[0]
    matches = [arm for arm in arms if set(name.replace(",", " ").split()) <= set(arm.split())]
    if len(matches) != 1:
        raise InputError(f"--baseline {name}: expected one match, got {len(matches)}; use one of {', '.join(arms)}")
    return matches[0]


def _get_default_metrics(sweeps: Sequence[Sweep]) -> list[str]:
    """Return the default metrics to plot, plus the usage of each sensor whose cost is in `sweeps`."""
    from arena.matches.metrics import SENSOR_USAGE_METRICS

    suffixes = tuple(f"_{sweep.key.removesuffix('_cost')}" for sweep in sweeps if sweep.key.endswith("_cost"))
    return [*_DEFAULT_CHART_METRICS, *(name for name in SENSOR_USAGE_METRICS if name.endswith(suffixes))]


def _plot_study(
    arms: Mapping[str, StudyArm], presets: Sequence[str | None], sweeps: Sequence[Sweep], columns: Sequence[str]
) -> bytes:
    """Return a PNG: heatmaps for two `sweeps`, line charts for one, and tank tracks for none."""
    from arena.reports.plotting import plot_tracks
    from arena.reports.study_report import plot_sweep, plot_sweep_heatmaps

    match sweeps:
        case [x_sweep, y_sweep]:
            return plot_sweep_heatmaps(arms, presets[0], x_sweep, y_sweep, columns)
        case [x_sweep]:
            return plot_sweep(arms, presets, x_sweep, columns)
    return plot_tracks([(name, arm.replay) for name, arm in arms.items() if arm.replay])


def _format_estimates(
    arms: Mapping[str, StudyArm], columns: Sequence[str], arms_as_rows: bool, baseline: str | None = None
) -> str:
    """Return a table of each arm's mean for the metrics in `columns`, or of its difference from `baseline`."""
    from arena.cli import output
    from arena.experiments.study import STUDY_METRICS

    def format_cell(arm: StudyArm, column: str) -> str:
        format_spec = STUDY_METRICS[column].format_spec
        if baseline is None:
            mean = arm.estimate_metric(column)
            return mean.format_mean(format_spec) if mean else "–"
        difference = arm.estimate_difference(arms[baseline], column)
        return difference.format_difference(format_spec) if difference else "–"

    grid = [["", *(STUDY_METRICS[column].label for column in columns)]]
    grid += [
        [name, *(format_cell(arm, column) for column in columns)] for name, arm in arms.items() if name != baseline
    ]
    headings, *rows = grid if arms_as_rows else [list(row) for row in zip(*grid, strict=True)]
    return output.format_table(headings, rows)
