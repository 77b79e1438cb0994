"""The `duel` command: two brains over many matches."""

from pathlib import Path

from arena.cli.options import DEFAULT_OPTIONS, CommonOptions, ForceFlag, PositiveInt, TeamSize


def duel(
    first: str,
    second: str,
    /,
    *,
    games: PositiveInt = 100,
    team_size: TeamSize = None,
    chart: Path | None = None,
    force: ForceFlag = False,
    options: CommonOptions = DEFAULT_OPTIONS,
) -> None:
    """Run duels between two brains, playing each spawn seed from both sides.

    Args:
        first: Built-in brain (sentry, spinner, rusher, patrol, hunter...), brain file, or run (uses its champion).
        second: Opponent, in the same forms.
        games: Total number of games.
        chart: Write a PNG of the win margins and of the first brain's positions and shots.
    """
    import arena
    from arena.cli import output
    from arena.cli.participants import load_participants
    from arena.matches.duels import MARGIN_LABELS
    from arena.matches.metrics import TEAM_METRICS, compute_metrics
    from arena.support.file_io import check_suffix, check_writable, write_atomically

    if chart:
        check_suffix(chart, ".png")
        check_writable(chart, force)
    game_map = options.load_map()
    seed = options.seed or 0
    (brain, opponent), settings = load_participants([first, second], options, team_size=team_size)
    duels = arena.duel(brain, opponent, games, game_map, seed, settings, options.threads)
    if chart:
        from arena.reports.charts import plot_duel_summary, sample_positions

        positions = sample_positions(brain, [opponent], game_map, settings, seed)
        write_atomically(chart, plot_duel_summary(brain.name, duels, positions, game_map), force)
    score = {"wins": duels.wins, "draws": duels.draws, "losses": duels.losses}
    win_margins, loss_margins = duels.margin_histograms
    team_note = f", in teams of {settings.team_size}" if settings.team_size > 1 else ""
    text = f"{brain.name} against {opponent.name}{team_note}: " + output.format_score(score)
    text += "\n" + output.format_table(
        ["Margin, in hits", *MARGIN_LABELS], [["won", *win_margins], ["lost", *loss_margins]]
    )
    details: dict[str, object] = {"margins": {"hits": MARGIN_LABELS, "wins": win_margins, "losses": loss_margins}}
    if settings.team_size > 1:
        sides = [compute_metrics(stats, TEAM_METRICS) for stats in duels.stats.T]
        details |= {"team_size": settings.team_size, "teamwork": sides}
        rows = [
            [metric.label, *(metric.format_value(side[key]) for side in sides)] for key, metric in TEAM_METRICS.items()
        ]
        text += "\n\n" + output.format_table(["Teamwork", brain.name, opponent.name], rows)
    output.print_result(options.json, score | details, text)
