"""The `cast` command: export the elite of each niche."""

from pathlib import Path

from arena.cli.options import ForceFlag, JsonFlag, PositiveInt, ThreadCount


def cast(
    run: Path,
    /,
    *,
    out: Path,
    generations: PositiveInt | None = None,
    force: ForceFlag = False,
    threads: ThreadCount = None,
    json: JsonFlag = False,
) -> None:
    """Export the best brain of each style in a league: sniper, brawler, roamer and so on.

    Args:
        run: Run file, preferably of the showman variant. It is not modified.
        out: Output directory for the brain files.
        generations: Additional generations to evolve first. A non-league run is converted, with a default of 80.
    """
    from arena.brains import save_brain
    from arena.cli import output
    from arena.experiments import niche_elites
    from arena.matches.metrics import get_applicable_metrics
    from arena.parallel.executors import resolve_thread_count
    from arena.storage.run_reader import RunReader
    from arena.support.file_io import check_writable

    latest = RunReader(run).read_generation()
    names = [name for name, _ in niche_elites.get_exported_niches(latest.settings).values()]
    out.mkdir(exist_ok=True)
    for name in names:
        for suffix in ".toml", ".xml":
            check_writable(out / f"{name}{suffix}", force)
    with output.create_progress_bar() as progress:
        progress.add_task("selecting elites", total=None)
        elites = niche_elites.export_niche_elites(latest, resolve_thread_count(threads), generations)
    for elite in elites:
        save_brain(elite.brain, out / f"{elite.brain.name}{elite.brain.suffix}", force)
    rows = [
        [
            metric.label,
            *(metric.format_value(elite.metrics[key]) + "*" * (key in elite.violated_metrics) for elite in elites),
        ]
        for key, metric in get_applicable_metrics(latest.settings).items()
    ]
    lines = [output.format_table(["", *names], rows)]
    if any(elite.violated_metrics for elite in elites):
        lines.append("* Outside the bounds of this style.")
    lines.append(output.format_name(f"Wrote the brains to {out}. View them with: thinktank watch {out}"))
    output.print_result(json, {"cast": {elite.brain.name: elite.metrics for elite in elites}}, "\n".join(lines))
