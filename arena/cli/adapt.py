"""The `adapt` command: the online genetic algorithm against fixed opponents."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from arena.cli.options import DEFAULT_OPTIONS, CommonOptions, ForceFlag


def adapt(
    *,
    against: list[str] | None = None,
    then: str | None = None,
    matches: Annotated[int, Parameter(validator=validators.Number(gte=1, lte=100_000))] = 200,
    repeats: Annotated[int, Parameter(validator=validators.Number(gte=1, lte=1000))] = 10,
    genes: Annotated[int, Parameter(validator=validators.Number(gte=1, lte=1000))] = 100,
    mutation: Annotated[float, Parameter(validator=validators.Number(gte=0, lte=1))] = 0.05,
    out: Path | None = None,
    force: ForceFlag = False,
    options: CommonOptions = DEFAULT_OPTIONS,
) -> None:
    """Run the online genetic algorithm against an opponent, and compare it with a control without selection.

    Args:
        against: Opponent brain; repeat for independent experiments. Default: the five bots.
        then: Opponent that replaces it for the second half of the matches, without notifying the learner.
        matches: Matches per repeat.
        repeats: Independent trials, each from a new random population.
        genes: Chromosome length.
        mutation: Per-gene mutation probability; multiplied by 3 after three losses in four, by 8 after four, else by 0.
        out: Write OUT.csv and OUT.png. Default: the first unused name of adapt, adapt-2 and so on.
    """
    import numpy as np

    from arena.adaptation.online_ga import EARLY_MATCH_COUNT, LearningCurves, OnlineGAConfig, run_adaptation_trials
    from arena.brains import SCRIPTED_BASELINES
    from arena.cli import output
    from arena.cli.participants import warn_missing_sensors
    from arena.matches.schedule import derive_seeds
    from arena.reports import charts
    from arena.storage.brain_sources import load_brain_source
    from arena.support.file_io import resolve_output_paths, shorten_paths, write_atomically
    from maps import InputError

    if np.isnan(mutation):
        raise InputError("--mutation: expected a probability from 0 to 1, got nan")
    settings = options.resolve_settings()
    game_map = options.load_map()
    results = {}
    opponents = {source: load_brain_source(source, options.threads) for source in against or SCRIPTED_BASELINES}
    successor = {then: load_brain_source(then, options.threads)} if then else {}
    warn_missing_sensors(opponents | successor, settings)
    csv_path, chart_path = resolve_output_paths(out, "adapt", (".csv", ".png"), force)
    configs = OnlineGAConfig(genes, mutation), OnlineGAConfig(genes, mutation, use_selection=False)
    with output.create_progress_bar() as progress:
        for index, (name, opponent) in enumerate(progress.track(opponents.items(), description="learning")):
            seeds = derive_seeds(options.seed or 0, repeats, index)
            sequence = [opponent] * (matches // 2) + [successor[then] if then else opponent] * (matches - matches // 2)
            results[name] = [
                run_adaptation_trials(sequence, seeds, config, settings, game_map, options.threads)
                for config in configs
            ]
    short_names = shorten_paths([*opponents, *successor])
    curves = {short_names[source]: pair for source, pair in results.items()}
    write_atomically(csv_path, charts.format_adaptation_csv(curves), force)
    write_atomically(chart_path, charts.plot_adaptation_curves(curves, then and short_names[then]), force)

    def compute_summary(learner: LearningCurves, control: LearningCurves) -> dict[str, float]:
        """Return the win rates of `learner` and of the non-learning `control`, and those around a --then switch.

        `aep5` and `aep10` are the mean number of the match that starts its first 5 or 10 wins in a row.
        """
        metrics = {
            "win_rate": float(learner.won.mean()),
            **{f"aep{streak}": learner.compute_equilibrium_point(streak) for streak in (5, 10)},
            "early_win_rate": learner.early_win_rate,
            "late_win_rate": learner.late_win_rate,
            "control_late_win_rate": control.late_win_rate,
        }
        if then:
            metrics["swapped_win_rate"], metrics["recovered_win_rate"] = learner.post_swap_win_rates
        return metrics

    summaries = {name: compute_summary(*pair) for name, pair in results.items()}
    means = {key: float(np.mean([row[key] for row in summaries.values()])) for key in next(iter(summaries.values()))}
    rows = [
        [name, *(format(value, ".0f" if key.startswith("aep") else ".1%") for key, value in row.items())]
        for name, row in ([*summaries.items(), ("mean", means)] if len(summaries) > 1 else summaries.items())
    ]
    early_count = min(EARLY_MATCH_COUNT, matches)
    headings = ["Against", "Wins", "AEP-5", "AEP-10", f"First {early_count}", "Second half", "Control"]
    if then:
        headings += ["After the swap", "At 75% of matches"]
    text = output.format_table(headings, rows)
    if then:
        text += f"\n{output.format_name(then)} took over after match {matches // 2}."
    text += f"\nAEP is the match from which 5 or 10 in a row were won, or {matches} if that never happened."
    text += "\n" + output.format_name(f"Wrote {csv_path} and {chart_path}.")
    output.print_result(options.json, means | {"opponents": summaries}, text)
