"""The `stage` command: staged evolution of a behavior tree."""

from pathlib import Path

from arena.cli.options import DEFAULT_OPTIONS, CommonOptions, ForceFlag, PositiveInt, Seconds

_DEFAULT_GENERATION_COUNT = 200
_EVALUATION_GAME_COUNT = 200


def stage(
    *,
    against: list[str],
    out: Path,
    generations: PositiveInt | None = None,
    seconds: Seconds = None,
    chart: Path | None = None,
    force: ForceFlag = False,
    options: CommonOptions = DEFAULT_OPTIONS,
) -> None:
    """Evolve a behavior tree in stages: scouting, attack, defense, then the timings of all three.

    Args:
        against: Opponent to train against; repeatable.
        out: Output .xml file.
        generations: Generations for each of the four stages. Default: 200.
        seconds: Total duration of the four stages, instead of --generations.
        chart: Write a PNG of each stage's learning curve.
    """
    import arena
    from arena.cli import output
    from arena.cli.participants import warn_missing_sensors
    from arena.experiments import staged_trees
    from arena.storage.brain_sources import load_brain_source
    from arena.support.file_io import check_suffix, check_writable, write_atomically
    from maps import InputError

    check_writable(out, force)
    if chart:
        check_suffix(chart, ".png")
        check_writable(chart, force)
    settings = options.resolve_settings(None, staged_trees.STAGED_SETTINGS)
    game_map = options.load_map()
    seed = options.seed or 0
    if out.suffix.lower() != ".xml" or settings.brain != "trees":
        raise InputError(f"{out}: stage evolves a behavior tree; give a name that ends in .xml, and keep brain=trees")
    opponents = [load_brain_source(source, options.threads) for source in against]
    warn_missing_sensors(dict(zip(against, opponents, strict=True)), settings)
    stage_generations = generations or (None if seconds else _DEFAULT_GENERATION_COUNT)
    stage_seconds = seconds and seconds / 4
    with output.create_progress_bar() as progress:
        pending = staged_trees.evolve_stages(
            settings, game_map, opponents, seed, options.threads, stage_generations, stage_seconds
        )
        stages = list(progress.track(pending, 4, description=""))
    tree = stages[-1].champion.with_name(out.stem)
    arena.save_brain(tree, out, force)
    if chart:
        from arena.reports.charts import plot_stage_curves

        write_atomically(chart, plot_stage_curves(stages), force)

    def measure_win_rate(brain: arena.Brain) -> float:
        duels = [
            arena.duel(brain, opponent, _EVALUATION_GAME_COUNT, game_map, seed, settings, options.threads)
            for opponent in opponents
        ]
        return sum(duel.wins for duel in duels) / (_EVALUATION_GAME_COUNT * len(opponents))

    fitness = {stage.goal: [stage.mean_fitness[0], stage.mean_fitness[-1]] for stage in stages}
    layer_win_rates = {stage.goal: measure_win_rate(stage.last_layer) for stage in stages[:-1]}
    tree_win_rates = {stage.goal: measure_win_rate(stage.champion) for stage in stages}
    rows = [
        (
            goal,
            f"{first:.2f}",
            f"{last:.2f}",
            f"{layer_win_rates[goal]:.0%}" if goal in layer_win_rates else "",
            f"{tree_win_rates[goal]:.0%}",
        )
        for goal, (first, last) in fitness.items()
    ]
    table = output.format_table(["Stage", "Initial fitness", "Final fitness", "Wins alone", "Wins combined"], rows)
    result = {
        "out": str(out),
        "win_rate": tree_win_rates["timings"],
        "fitness": fitness,
        "alone": layer_win_rates,
        "joined": tree_win_rates,
    }
    summary = f"Wrote {output.format_name(out)}, which wins {tree_win_rates['timings']:.0%} of held-out duels."
    output.print_result(options.json, result, f"{table}\n{summary}")
