"""The `bench` command: performance measurements."""

from pathlib import Path

from arena.cli.options import ForceFlag, JsonFlag, ThreadCount


def bench(
    *,
    rules: str | None = None,
    statuses: Path | None = None,
    brain: str | None = None,
    map: str | None = None,
    quick: bool = False,
    slow: bool = False,
    out: Path | None = None,
    force: ForceFlag = False,
    threads: ThreadCount = None,
    json: JsonFlag = False,
) -> None:
    """Benchmark rule matching, the engine, commands and the window against baseline implementations.

    Args:
        rules: Rules to benchmark: a text file with one rule per line and any bit names, a brain, a run, or a .npy
            array. Only matching is measured, unless --brain, --map or --slow is also given.
        statuses: Inputs for --rules: a .npy file, or text with an integer or bit names on each line. Default: random.
        brain: Brain for the engine benchmarks. Default: newly evolved brains.
        map: Map for the engine benchmarks.
        quick: Measure only matching and the engine, at small sizes (takes seconds).
        slow: Also measure every variant and window mode, the slowest commands and a cold start (takes minutes).
        out: Write OUT.json and OUT.png. Default: the first unused name of bench, bench-2 and so on.
    """
    from dataclasses import asdict
    from json import dumps

    import maps
    from arena.benchmarks import matching, report, suite, timing
    from arena.cli import output
    from arena.parallel.executors import resolve_thread_count
    from arena.storage.brain_sources import load_brain_source
    from arena.support.file_io import resolve_output_paths, write_atomically

    if quick and slow:
        raise maps.InputError("--quick and --slow are mutually exclusive; give one of them")
    if statuses and rules is None:
        raise maps.InputError(f"{statuses}: --statuses requires --rules, got no rules file")
    json_path, chart_path = resolve_output_paths(out, "bench", (".json", ".png"), force)
    user_rules = None if rules is None else matching.load_user_rules(rules, statuses)
    user_brain = load_brain_source(brain, threads) if brain else None
    game_map = maps.load(map or maps.DEFAULT_MAP)
    suite_size: suite.SuiteSize = "quick" if quick else "slow" if slow else "default"
    if user_rules and not (brain or map or slow):
        suite_size = "quick"
        benchmarks = matching.benchmark_user_rules(user_rules)
    else:
        benchmarks = suite.run_benchmarks(user_brain, game_map, resolve_thread_count(threads), suite_size, user_rules)
    with output.create_progress_bar() as progress:
        tables = list(progress.track(benchmarks, description="timing"))

    hardware = timing.describe_hardware()
    skipped = suite.find_skipped_benchmarks(suite_size)
    rule_summary = {"rules": report.summarize_user_rules(user_rules, tables)} if user_rules else {}
    result = {
        **rule_summary,
        "hardware": hardware,
        "map": game_map.name,
        "left_out": skipped,
        "tables": [asdict(table) for table in tables],
    }
    write_atomically(json_path, dumps(result, indent=1), force)
    write_atomically(chart_path, report.plot_timings(tables), force)

    summary = report.format_summary(rule_summary["rules"]) if user_rules else report.format_headline(tables)
    summary.append(", ".join(f"{name} {value}" for name, value in hardware.items()))
    header = [output.format_name(line) for line in summary]
    footer = [f"To time {name} too, {remedy}." for name, remedy in skipped.items()]
    footer.append(output.format_name(f"Wrote {json_path} and {chart_path}."))
    sections = [
        f"{report.format_heading(table)}\n{output.format_table(*report.tabulate_timings(table))}" for table in tables
    ]
    output.print_result(json, result, "\n\n".join(["\n".join(header), *sections, "\n".join(footer)]))
