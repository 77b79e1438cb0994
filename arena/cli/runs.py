"""Creating, resuming, advancing and summarizing a run, for `evolve` and `watch`."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from arena.brains import Brain, GenomeBatch, load_brain
from arena.cli import output
from arena.cli.options import CommonOptions, RunOptions
from arena.cli.participants import warn_missing_sensors
from arena.evolution import Evolution, Generation
from arena.evolution.epochs import warm_up_kernels
from arena.evolution.evolution import StopCriteria, StopReason
from arena.evolution.hall_of_fame import HallOfFame, select_champion
from arena.evolution.phases import has_chosen_map, initialize_population
from arena.matches.baselines import (
    BASELINE_GROUPS,
    BenchmarkResult,
    WinRate,
    compute_win_rate,
    describe_benchmark,
    run_benchmark,
)
from arena.parallel.executors import open_executor
from arena.settings import Settings
from arena.settings.variants import FIXED_OPPONENT_OVERRIDES, diff_settings
from arena.storage.brain_sources import load_brain_source
from arena.storage.run_reader import RunReader, is_run_path
from arena.storage.run_writer import RunWriter
from arena.support.file_io import check_suffix
from maps import InputError


@contextmanager
def open_run(
    path: Path, run_options: RunOptions, options: CommonOptions, seed: int = 0
) -> Iterator[tuple[Evolution, RunWriter]]:
    """Create or resume the run at `path`, and yield its evolution and writer. `seed` applies if --seed is absent."""
    if run_options.islands:
        options = replace(options, set=[*options.set, f"islands={run_options.islands}"])
    with RunWriter(path) as writer, open_executor(options.threads, run_options.cluster) as executor:
        writer.on_warning = output.log_message
        evolution = (
            _resume_run(writer, run_options, options)
            if run_options.resume
            else _create_run(writer, run_options, options, seed)
        )
        evolution.executor = executor
        yield evolution, writer


def resolve_initial_settings(run_options: RunOptions, options: CommonOptions) -> Settings:
    """Return a new run's settings from `options`, with duel defaults if `run_options` has --against."""
    return options.resolve_settings(None, FIXED_OPPONENT_OVERRIDES if run_options.against else {})


def _create_run(writer: RunWriter, run_options: RunOptions, options: CommonOptions, seed: int) -> Evolution:
    """Create the run file of `writer` from the options, and return its evolution. `seed` applies without --seed."""
    path = writer.path
    check_suffix(path, ".run", ".db", ".sqlite")
    if path.exists() and not run_options.force:
        raise InputError(f"{path}: this file exists; add --resume to continue it, or --force to replace it")
    if run_options.undo:
        raise InputError("--undo: a new run has no change to undo; add --resume")
    if run_options.from_generation is not None and not any(
        is_run_path(Path(source)) for source in run_options.start_from
    ):
        raise InputError("--from-generation: there is no run to take it from; add --resume, or --from RUN")
    generations = {
        source: RunReader(Path(source)).read_generation(run_options.from_generation)
        for source in run_options.start_from
        if is_run_path(Path(source))
    }
    seed_brains = {
        source: generations[source].population.to_brains(source) if source in generations else [load_brain(source)]
        for source in run_options.start_from
    }
    opponents = {source: load_brain_source(source, options.threads) for source in run_options.against}
    settings = resolve_initial_settings(run_options, options)
    initial = initialize_population(
        settings,
        options.load_map(),
        seed if options.seed is None else options.seed,
        [seed_brains[source] for source in run_options.start_from],
        GenomeBatch.from_brains([opponents[source] for source in run_options.against]),
        options.threads,
        sources=[generations.get(source) for source in run_options.start_from],
    )
    warn_missing_sensors({source: group[0] for source, group in seed_brains.items()} | opponents, settings)
    _log_matching_options(seed_brains, settings)
    writer.create_file(initial, run_options.force)
    return Evolution(threads=options.threads, resume=initial, hall_of_fame=writer.hall_of_fame)


def _log_matching_options(seed_brains: dict[str, list[Brain]], settings: Settings) -> None:
    """Log each source in `seed_brains` whose matching options differ from those in `settings`."""
    for source, (brain, *_) in seed_brains.items() if settings.brain == "rules" else ():
        differences = [f"{key}={value}" for key, value in brain.matching if value != getattr(settings, key)]
        if differences:
            output.log_message(f"{source} and its offspring keep their own matching options: {', '.join(differences)}.")


def _resume_run(writer: RunWriter, run_options: RunOptions, options: CommonOptions) -> Evolution:
    """Reopen the run of `writer`, and apply any rollback, settings change or map change that the options request."""
    run = RunReader(writer.path)
    latest = run.read_generation()
    if run_options.start_from or (options.seed is not None and options.seed % 2**63 != latest.seed):
        raise InputError(
            f"{run.path}: a resumed run keeps its population and its seed, {latest.seed}; omit --from and --seed"
        )
    opponents = latest.fixed_opponents.to_brains()
    if (
        run_options.against
        and [load_brain_source(source, options.threads) for source in run_options.against] != opponents
    ):
        raise InputError(f"{run.path}: a resumed run keeps its opponents; for others, start a new run --from it")
    if run_options.undo and run_options.from_generation is not None:
        raise InputError("--undo and --from-generation are mutually exclusive; omit one")
    evolution = Evolution(threads=options.threads, resume=latest, hall_of_fame=run.read_hall_of_fame())
    steps = []
    if run_options.undo or run_options.from_generation not in (None, latest.number):
        checkpoint = run.read_generation(evolution.undo_target if run_options.undo else run_options.from_generation)
        steps.append(
            evolution.undo_change(checkpoint) if run_options.undo else evolution.restore_checkpoint(checkpoint)
        )
    old = evolution.generation
    overrides = FIXED_OPPONENT_OVERRIDES if opponents and options.variant else {}
    if has_chosen_map(old.settings, old.game_map):
        overrides = overrides | {"rotation": False}
    settings = options.resolve_settings(old.settings, overrides)
    game_map = options.load_map(old.game_map)
    if settings.brain != old.settings.brain:
        raise InputError(
            f"{run.path}: its tanks have {old.settings.brain}; start a new run for {settings.brain}, --from this one"
        )
    steps.append(evolution.change_settings(settings, game_map))
    writer.reopen_file(evolution.hall_of_fame)
    for step in steps:
        writer.add_step(step)
    if evolution.generation is not latest:
        # There are two steps only if a checkpoint was restored before the settings change.
        _log_change(latest, checkpoint.number if len(steps) > 1 else latest.number, old.settings, settings)
    if run_options.generations is not None and run_options.generations < evolution.generation.number:
        output.log_message(
            f"--generations counts from the start, and this run already has {evolution.generation.number:,}."
        )
    return evolution


def _log_change(previous: Generation, checkpoint_number: int, old: Settings, new: Settings) -> None:
    """Log the changed settings, and that the run continues from `checkpoint_number` instead of from `previous`."""
    changes = [f"{key} from {before} to {after}" for key, before, after in diff_settings(old, new)]
    if changes:
        output.log_message(f"This changes {', '.join(changes)}.")
    output.log_message(
        f"Resuming from generation {checkpoint_number:,}. Generation {previous.number:,} is kept; "
        f"--from-generation {previous.number} restores it."
    )


def evolve_with_progress(
    evolution: Evolution, writer: RunWriter, generations: int | None, seconds: float | None, stop_criteria: StopCriteria
) -> float:
    """Evolve and save until `generations` (a total), `seconds` or `stop_criteria` is reached; return the seconds
    taken.
    """
    with output.create_progress_bar() as progress:
        task = progress.add_task("starting", total=None)
        try:
            warm_up_kernels(evolution.generation.settings)
            start_time = time.perf_counter()
            start_number = evolution.generation.number
            for step in evolution.iter_steps(generations, seconds, stop_criteria):
                writer.add_step(step)
                elapsed = time.perf_counter() - start_time
                number = evolution.generation.number
                fraction_done = max(
                    elapsed / (seconds or float("inf")),
                    (number - start_number) / ((generations or float("inf")) - start_number),
                )
                rate = evolution.tank_ticks / elapsed / 1e6
                progress.update(
                    task,
                    total=1 if seconds or generations else None,
                    completed=fraction_done,
                    description=f"generation {number:,}, {rate:.1f}M tank-ticks/s",
                )
        except KeyboardInterrupt:
            writer.save()
            output.log_message(f"Stopped. The run is saved in {writer.path}; continue it with --resume.")
            raise
        writer.save()
        if evolution.generation.number == start_number and evolution.stopped and evolution.stopped.is_early_stop:
            output.log_message(
                "This run already meets its stop criteria. To continue, raise or omit --target and --patience."
            )
        return time.perf_counter() - start_time


def summarize_run(
    generation: Generation, tank_ticks: int, path: Path, seconds: float, stop_reason: StopReason | None = None
) -> dict[str, Any]:
    """Return the `--json` result for the run at `path`, which reached `generation` after `tank_ticks` in `seconds`."""
    return {
        "generations": generation.number,
        "tank_ticks": tank_ticks,
        "seconds": seconds,
        "stopped": stop_reason and stop_reason.reason,
        "checksum": generation.checksum,
        "seed": generation.seed,
        "run": str(path),
    }


def print_run_summary(evolution: Evolution, writer: RunWriter, seconds: float, as_json: bool) -> None:
    """Print the state of `evolution` after `seconds` and, unless `as_json`, its champion's benchmark results."""
    generation = evolution.generation
    path = output.format_name(writer.path)
    text = f"Generation {generation.number:,} is saved in {path} (checksum {generation.checksum})."
    text += f" {evolution.stopped.text}" if evolution.stopped else ""
    output.print_result(
        as_json, summarize_run(generation, evolution.tank_ticks, writer.path, seconds, evolution.stopped), text
    )
    if not as_json:
        generation_number, brain, _ = evolution.select_best()
        benchmark = run_benchmark(brain, evolution.thread_count)
        lines = [
            f"{compute_win_rate(benchmark, group)} of duels against the {name}: "
            + ", ".join(f"{opponent} {benchmark[opponent].fraction:.0%}" for opponent in group)
            for name, group in BASELINE_GROUPS.items()
        ]
        text = f"The champion, from generation {generation_number:,}, wins " + "\nIt wins ".join(lines)
        if generation_number < generation.phase_start:
            newest = describe_benchmark(
                run_benchmark(select_champion(generation, evolution.thread_count).brain, evolution.thread_count)
            )
            text += f"\nIt was evolved before the last change. The champion of the newest generation wins {newest}."
        output.print_result(False, {}, text + _describe_stronger_champion(evolution.hall_of_fame, benchmark))


def _describe_stronger_champion(hall_of_fame: HallOfFame, selected: BenchmarkResult) -> str:
    """Return a note if `hall_of_fame` has a champion with a significantly better benchmark than `selected`, else "".

    Champions are selected by the run's fitness function, which can disagree with win rates against held-out opponents.
    """
    strongest = hall_of_fame.get_strongest()
    if strongest is None:
        return ""
    _, selected_upper_bound = WinRate.from_sum(selected.values()).confidence_interval
    strongest_lower_bound, _ = strongest.win_rate.confidence_interval
    if strongest_lower_bound <= selected_upper_bound:
        return ""
    return (
        f"\nIt is the best by the run's own score, but the champion of generation {strongest.generation:,} wins "
        f"{describe_benchmark(strongest.benchmark or {})}; export --generation {strongest.generation} writes that one."
    )
