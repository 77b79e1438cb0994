"""The `tournament` command: rate brains by round-robin duels or melees."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from arena.cli.options import DEFAULT_OPTIONS, ClusterAddress, CommonOptions, ForceFlag, PositiveInt, TeamSize

if TYPE_CHECKING:
    from arena.matches.tournament import Standing
    from classifier.jit import IntArray

_DEFAULT_MAPS = ("outpost", "pillars", "rooms", "open", "diagonals")
_HTML_SUFFIXES = (".html", ".htm")
_MAX_MATRIX_SIZE = 12  # entrants; more would not fit a terminal
_MAX_NAME_LENGTH = 30


def tournament(
    *brains: str,
    games: PositiveInt = 100,
    melee: bool = False,
    team_size: TeamSize = None,
    maps: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    out: Path | None = None,
    force: ForceFlag = False,
    cluster: ClusterAddress = None,
    options: CommonOptions = DEFAULT_OPTIONS,
) -> None:
    """Rate brains in a round-robin tournament.

    Args:
        brains: Built-in names, brain files, directories and runs. In a directory, other file types, invalid files
            and brains with more rules than --set max_rules=N are skipped.
        games: Games per pair; with --melee, per brain.
        melee: Play matches of up to eight tanks or teams instead of duels.
        maps: Maps to rotate through. Default: --map, or else five built-in maps.
        out: Write the standings and win matrix as .csv or .json, or as an .html page with videos.
    """
    import json

    import numpy as np

    from arena.brains import BUILT_IN_BRAINS, GenomeBatch
    from arena.cli import output
    from arena.cli.participants import (
        admit_entrants,
        get_rule_limit,
        load_participants,
        make_brain_loader,
        resolve_match_settings,
    )
    from arena.matches.tournament import (
        Standing,
        compute_standings,
        count_pairwise_results,
        get_canonical_order,
        get_melee_size,
        run_schedule,
        schedule_melees,
        schedule_round_robin,
    )
    from arena.parallel.executors import open_executor
    from arena.settings.variants import describe_settings
    from arena.support.file_io import check_suffix, check_writable, format_csv, write_atomically
    from maps import load

    if out:
        check_suffix(out, ".csv", ".json", *_HTML_SUFFIXES)
        check_writable(out, force)
    seed = options.seed or 0
    game_maps = [load(name) for name in [*filter(None, [options.map]), *(maps or ())] or _DEFAULT_MAPS]
    load_brain = make_brain_loader(options)
    settings = resolve_match_settings(brains, options, load_brain, team_size)
    rule_limit = get_rule_limit(options, settings)
    admission = admit_entrants(brains, load_brain, rule_limit)
    sources = admission.sources
    entrants, _ = load_participants(sources, options, load=load_brain, settings=settings)
    names = _number_duplicates([brain.name for brain in entrants])
    entrant_count = len(entrants)
    # The schedule indexes entrants in this order, which is independent of the order of the arguments.
    canonical_order = get_canonical_order(entrants)
    genomes = GenomeBatch.from_brains([entrants[index] for index in canonical_order])
    if melee:
        schedule = schedule_melees(entrant_count, games, get_melee_size(settings), seed, len(game_maps))
    else:
        schedule = schedule_round_robin(entrant_count, games, seed, len(game_maps))
    survival_scores = np.zeros(schedule.participants.shape)
    with open_executor(options.threads, cluster) as executor, output.create_progress_bar() as progress:
        task = progress.add_task(f"{len(survival_scores):,} games", total=len(survival_scores))
        for match_indices, results in run_schedule(genomes, schedule, settings, game_maps, executor):
            survival_scores[match_indices] = results
            progress.advance(task, len(match_indices))

    matrices = count_pairwise_results(entrant_count, schedule.participants, survival_scores)
    standings = compute_standings(schedule, survival_scores, *matrices)
    ranking = [standing.entrant_index for standing in standings]
    wins, meetings = (matrix[np.ix_(ranking, ranking)] for matrix in matrices)
    ordered_entrants = [entrants[index].with_name(names[index]) for index in canonical_order]
    names = [names[canonical_order[index]] for index in ranking]
    headings = ["name", *Standing._fields[1:]]
    ranked_sources = [sources[canonical_order[index]] for index in ranking]
    files = ["" if source.strip().lower() in BUILT_IN_BRAINS else source for source in ranked_sources]
    rows = [[name, *standing[1:]] for name, standing in zip(names, standings, strict=True)]
    short_files = [file and admission.short_names[file] for file in files]
    short_skipped = admission.describe_skipped()
    conditions: dict[str, Any] = {
        "settings": settings.model_dump(mode="json"),
        "maps": [game_map.name for game_map in game_maps],
        "seed": seed,
        "games": games,
        "melee": melee,
        "rule_limit": rule_limit,
    }

    def build_result(paths: list[str], skipped: dict[str, str]) -> dict[str, Any]:
        return {
            "standings": [
                dict(zip(headings, row, strict=True), file=path or None) for row, path in zip(rows, paths, strict=True)
            ],
            "wins": wins.tolist(),
            "meetings": meetings.tolist(),
            "skipped": [{"file": path, "reason": reason} for path, reason in skipped.items()],
            **conditions,
        }

    if out and out.suffix.lower() in _HTML_SUFFIXES:
        from arena.matches.tournament import TournamentResult
        from arena.reports.tournament_report import render_tournament_report

        result = TournamentResult(ordered_entrants, schedule, survival_scores, standings, game_maps, seed, settings)
        write_atomically(
            out, render_tournament_report(result, short_files, wins, meetings, short_skipped, melee, rule_limit), force
        )
    elif out and out.suffix.lower() == ".json":
        write_atomically(out, json.dumps(build_result(short_files, short_skipped)), force)
    elif out:
        columns = conditions | {"settings": describe_settings(settings), "maps": ", ".join(conditions["maps"])}
        entries = zip(rows, wins.tolist(), short_files, strict=True)
        lines = ([*row, *win_row, file, *columns.values()] for row, win_row, file in entries)
        write_atomically(out, format_csv([*headings, *names, "file", *columns], lines), force)
    team_note = f"In teams of {settings.team_size}.\n" if settings.team_size > 1 else ""
    winner_line = output.format_name(_format_winner(names, files, standings))
    text = "" if options.json else f"{team_note}{_format_standings(names, standings, wins, meetings)}\n{winner_line}"
    output.print_result(options.json, build_result(files, admission.skipped), text)


def _format_winner(names: list[str], files: list[str], standings: list[Standing]) -> str:
    """Return a sentence that names the winner. All arguments are in rank order; a built-in brain's file is ""."""
    tie_count = sum(standing.rating == standings[0].rating for standing in standings) - 1
    name, file = names[0], files[0]
    winner = name if name == file else f"{name}, from {file}" if file else f"the built-in {name}"
    return f"Tied for first with {tie_count:,} more: {winner}" if tie_count else f"The winner is {winner}"


def _format_standings(names: list[str], standings: list[Standing], wins: IntArray, meetings: IntArray) -> str:
    """Return the `standings` as a table, with pairwise win rates from the (n, n) `wins` and `meetings` if they fit."""
    from arena.cli import output

    opponents = range(len(standings) if len(standings) <= _MAX_MATRIX_SIZE else 0)
    lines = [
        [
            f"{rank}. {_truncate_name(name)}",
            f"{standing.rating:.0f}",
            f"{standing.rating_low:.0f} to {standing.rating_high:.0f}",
        ]
        + [str(count) for count in (standing.wins, standing.draws, standing.losses)]
        + [f"{win_row[other] / game_row[other]:.0%}" if game_row[other] else "–" for other in opponents]
        for rank, (name, standing, win_row, game_row) in enumerate(
            zip(names, standings, wins, meetings, strict=True), 1
        )
    ]
    headings = ["", "Rating", "95% interval", "Wins", "Draws", "Losses", *(f"v {other + 1}" for other in opponents)]
    return output.format_table(headings, lines) + ("" if opponents else "\n--out and --json give the win matrix.")


def _truncate_name(name: str) -> str:
    return name if len(name) <= _MAX_NAME_LENGTH else f"{name[: _MAX_NAME_LENGTH - 1]}…"


def _number_duplicates(names: list[str]) -> list[str]:
    """Return `names` with its 1-based position appended to each duplicate."""
    counts = Counter(names)
    return [name if counts[name] == 1 else f"{name} #{position}" for position, name in enumerate(names, 1)]
