"""The `export` command: write a brain file, optionally pruned."""

from pathlib import Path

from arena.cli.options import ForceFlag, JsonFlag, PositiveInt, ThreadCount


def export(
    source: str,
    /,
    *,
    out: Path,
    generation: int | None = None,
    rules: PositiveInt | None = None,
    prune: bool = False,
    force: ForceFlag = False,
    threads: ThreadCount = None,
    json: JsonFlag = False,
) -> None:
    """Write a run's champion to a brain file, or prune a brain.

    Args:
        source: Run file, brain file or built-in brain.
        out: Output brain file.
        generation: Export the champion of this checkpoint. Default: the best champion of the run.
        rules: Prune to at most this many rules or tree nodes, and report the change in win rate.
        prune: Remove the rules that have no effect, and verify the win rate.
    """
    from arena.brains.files import check_brain_suffix, load_brain, save_brain
    from arena.cli import output
    from arena.evolution import pruning
    from arena.matches.baselines import compute_group_win_rates, run_benchmark
    from arena.storage.run_reader import RunReader, is_run_path
    from arena.support.file_io import check_suffix, check_writable
    from maps import InputError

    check_suffix(out, ".toml", ".xml")
    check_writable(out, force)
    result: dict[str, object] = {"out": str(out)}
    if is_run_path(Path(source)):
        reader = RunReader(Path(source))
        checkpoint = reader.read_generation(generation)
        hall_of_fame = reader.read_hall_of_fame()
        generation_number, original, _ = (
            hall_of_fame.select_winner(checkpoint, threads)
            if generation is None
            else reader.get_champion(generation, threads)
        )
        brain = hall_of_fame.shorten_winner(original, checkpoint, threads) if generation is None else original
        origin = f"generation {generation_number:,}"
        description = f"the run's champion (from {origin})" if generation is None else f"the champion of {origin}"
        result["generation"] = generation_number
    else:
        checkpoint = None
        description = source
        brain = original = load_brain(source)
        if prune or generation is not None:
            raise InputError(f"{source}: --prune and --generation need a run; shorten a brain with --rules")
    check_brain_suffix(original, out)
    if rules:
        if checkpoint:
            evaluation = hall_of_fame.build_evaluation_config(checkpoint, threads)
        else:
            evaluation = pruning.build_standalone_evaluation(original, threads)
        brain = pruning.prune_genome(brain, rules, evaluation)
    if prune and checkpoint:
        brain = pruning.remove_introns(brain, pruning.build_population_evaluation(checkpoint, threads))
    brain = brain.with_name(out.stem)
    save_brain(brain, out, force)

    result["rules"] = len(brain.genes)
    text = output.format_name(f"Wrote {description} to {out}.")
    if rules or prune:
        rows: list[list[object]] = [[f"{brain.gene_name.capitalize()}s", len(original.genes), len(brain.genes)]]
        if checkpoint:
            before, after = (
                pruning.measure_holdout_win_rate(version, checkpoint, threads) for version in (original, brain)
            )
            result |= {"wins_before": before.fraction, "wins_after": after.fraction}
            rows.append(["Wins against its own population", before, after])
        rates_before, rates_after = (
            compute_group_win_rates(run_benchmark(version, threads)) for version in (original, brain)
        )
        result |= {"rules_before": len(original.genes)}
        for key, group in ("strength", "bots"), ("masters", "masters"):
            result |= {f"{key}_before": rates_before[group].fraction, f"{key}_after": rates_after[group].fraction}
            rows.append([f"Wins against the {group}", rates_before[group], rates_after[group]])
        text += "\n" + output.format_table(["In held-out games", "Before", "After"], rows)
    output.print_result(json, result, text)
