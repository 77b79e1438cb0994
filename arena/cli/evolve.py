"""The `evolve` command: headless evolution."""

from arena.cli.options import DEFAULT_OPTIONS, DEFAULT_RUN_OPTIONS, CommonOptions, RunOptions


def evolve(*, run_options: RunOptions = DEFAULT_RUN_OPTIONS, options: CommonOptions = DEFAULT_OPTIONS) -> None:
    """Evolve without a window, saving the run periodically."""
    from arena.cli.runs import evolve_with_progress, open_run, print_run_summary
    from maps import InputError

    stop_criteria = run_options.stop_criteria
    if run_options.out is None or (
        run_options.generations is None and run_options.seconds is None and not stop_criteria
    ):
        raise InputError(
            "evolve requires --out and a stop condition, as in: thinktank evolve --out my.run --seconds 10"
        )
    with open_run(run_options.out, run_options, options) as (evolution, writer):
        seconds = evolve_with_progress(evolution, writer, run_options.generations, run_options.seconds, stop_criteria)
        print_run_summary(evolution, writer, seconds, options.json)
