"""The `play` command: a human player, or a brain in the player's role, against opponents."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal

from arena.cli.options import DEFAULT_OPTIONS, CommonOptions, PositiveInt

if TYPE_CHECKING:
    from arena.settings import Settings


def play(
    *opponents: str,
    difficulty: Literal["easy", "even", "ruthless"] = "even",
    memory: Path | None = None,
    team_size: PositiveInt | None = None,
    allies: str | None = None,
    stand_in: str | None = None,
    matches: PositiveInt = 30,
    options: CommonOptions = DEFAULT_OPTIONS,
) -> None:
    """Control a tank: W A S D or the arrow keys drive, the mouse aims, and a click or Space fires.

    Args:
        opponents: Brains to play simultaneously, or a run to play its champions in turn. Default: a built-in ladder.
        difficulty: Target difficulty when the ladder or a run selects an opponent.
        memory: File that stores your level and the adaptive opponent. Default: in your data directory.
        team_size: Tanks per team, including yours; each opponent has its own team. Z calls your allies.
        allies: Brain for your teammates, or a run (uses its champion). Default: a built-in brain.
        stand_in: Brain that plays instead of you, without a window. Progress is saved only with --memory.
        matches: Number of matches for --stand-in.
    """
    import secrets

    from arena.adaptation.ladder import DEFAULT_ALLY, Matchup
    from arena.cli import output
    from arena.cli.participants import (
        create_opponent,
        get_opponent_state_path,
        resolve_match_settings,
        warn_missing_sensors,
    )
    from arena.matches.schedule import derive_seeds
    from arena.storage.brain_sources import expand_brain_source, load_brain_source
    from maps import InputError

    files = [file for source in opponents for file in expand_brain_source(source)]
    settings = resolve_match_settings([*opponents, *filter(None, [stand_in, allies])], options)
    game_map = options.load_map()
    results: list[int] = []
    settings = _apply_team_size(team_size or settings.team_size, settings)
    _validate_team_options(settings.team_size, len(files), allies, memory)
    seed = options.seed if options.seed is not None else 0 if stand_in else secrets.randbelow(10**6)
    if not stand_in:
        from arena.cli.session_factories import build_session_factories
        from arena.viewer import playlists
        from arena.viewer.session import PLAY_SESSION
        from arena.viewer.warmup import BATTLE_GROUPS, LADDER_GROUPS
        from arena.viewer.window import Window, has_display

        if not has_display():
            raise InputError("play: there is no display; run it on a desktop, or let a brain play with --stand-in")
        memory = memory or get_opponent_state_path()
    teammates = []
    if settings.team_size > 1:
        teammates = [load_brain_source(allies or DEFAULT_ALLY, options.threads)] * (settings.team_size - 1)
        warn_missing_sensors({allies or DEFAULT_ALLY: teammates[0]}, settings)

    def create_matchup() -> Matchup:
        return Matchup(create_opponent(files, difficulty, memory, seed, settings, options), teammates)

    if stand_in:
        player = load_brain_source(stand_in, options.threads)
        matchup = create_matchup()
        warn_missing_sensors({stand_in: player}, settings)
        for match_seed in derive_seeds(seed, matches, 2).tolist():  # 2 selects an independent seed stream
            battle = matchup.start_battle(player, game_map, match_seed, settings)
            battle.run_ticks()
            results.append(matchup.record_result(battle))
    else:
        playlist = playlists.make_player_playlist(create_matchup, game_map, seed, settings, results)
        kernel_groups = BATTLE_GROUPS if files else LADDER_GROUPS
        factories = build_session_factories(options.threads, PLAY_SESSION)
        Window(None, playlist, session_factories=factories, kernel_groups=kernel_groups).run()
    score = {name: results.count(result) for name, result in (("wins", 1), ("draws", 0), ("losses", -1))}
    text = f"{output.format_name(stand_in or 'You')}: " + output.format_score(score)
    output.print_result(options.json, score | {"results": results}, text)


def _apply_team_size(team_size: int, settings: Settings) -> Settings:
    """Return `settings` changed to two teams of `team_size` tanks, unless they have that team size already."""
    if team_size == settings.team_size:
        return settings
    population = max(settings.population, 2 * team_size)  # unused here, but the settings must pass validation
    return settings.with_changes(
        team_size=team_size, tanks=2 * team_size, population=population, islands=1, replacement="rounds"
    )


def _validate_team_options(team_size: int, opponent_count: int, allies: str | None, memory: Path | None) -> None:
    from arena.settings.model import MAX_TANKS, MAX_TEAMS
    from maps import InputError

    if team_size == 1 and allies:
        raise InputError("--allies: a team of one has no allies; add --team-size 4")
    if team_size > 1 and memory:
        raise InputError("--memory: only duels are saved; omit it, or give --team-size 1")
    if team_size > 1 and opponent_count > (max_count := min(MAX_TEAMS, MAX_TANKS // team_size) - 1):
        raise InputError(
            f"play: expected at most {max_count} opponents with --team-size {team_size}, got {opponent_count}"
        )
