"""The `report` command: a run's statistics as HTML or CSV."""

from functools import partial
from pathlib import Path

from arena.cli.options import ForceFlag, JsonFlag, ThreadCount


def report(
    run: Path,
    /,
    *,
    out: Path | None = None,
    csv: Path | None = None,
    force: ForceFlag = False,
    threads: ThreadCount = None,
    json: JsonFlag = False,
) -> None:
    """Write a run's charts and tables as one HTML page.

    Args:
        run: Run file.
        out: Output page; with the suffix .csv, the statistics are written instead.
        csv: Also write the statistics to this CSV file.
    """
    from arena.cli import output
    from arena.parallel.cancellation import wait_for_result
    from arena.parallel.executors import open_executor
    from arena.storage.run_reader import RunReader
    from arena.support.file_io import check_suffix, check_writable, write_atomically
    from maps import InputError

    reader = RunReader(run)
    paths = [path for path in (out, csv) if path]
    if not paths:
        raise InputError(f"report requires --out or --csv, as in: thinktank report {run} --out report.html")
    if out:
        check_suffix(out, ".html", ".htm", ".csv")
    if csv:
        check_suffix(csv, ".csv")
    for path in paths:
        check_writable(path, force)
    with open_executor(1) as executor:
        get_champions = partial(wait_for_result, executor.submit(reader.evaluate_champions, threads))
        # This import is slow, so it overlaps with the evaluation.
        from arena.reports.run_report import format_statistics_csv, render_run_report

        for path in paths:
            if path == csv or path.suffix.lower() == ".csv":
                write_atomically(path, format_statistics_csv(reader, get_champions()), force)
            else:
                write_atomically(path, render_run_report(reader, get_champions, threads), force)
    text = f"Wrote {' and '.join(map(output.format_name, paths))}."
    output.print_result(json, {"written": [str(path) for path in paths]}, text)
