"""The `watch` command: open the window on a live run, a stored run, a replay or a battle."""

from pathlib import Path

from arena.cli.options import DEFAULT_OPTIONS, DEFAULT_RUN_OPTIONS, CommonOptions, RunOptions, TeamSize

_HEADLESS_SECONDS = 5  # of evolution, when there is no display
_NO_DISPLAY_MESSAGE = "There is no display to show it on. `thinktank record` can make a GIF of it."


def watch(
    *sources: str,
    team_size: TeamSize = None,
    run_options: RunOptions = DEFAULT_RUN_OPTIONS,
    options: CommonOptions = DEFAULT_OPTIONS,
) -> None:
    """Show matches while the population evolves. The run is saved periodically; --resume continues the latest.

    Args:
        sources: A run, a replay, or brains (files, built-in names, directories). A run is modified only with
            `--resume`. A brain file is reloaded whenever it is saved.
    """
    from maps import InputError

    if len(sources) > 1 or (sources and _is_brain_source(sources[0])):
        if run_options != DEFAULT_RUN_OPTIONS:
            raise InputError(f"{sources[0]}: these options are for a run; omit them, or evolve a brain with --from")
        _watch_brains(sources, team_size, options)
    elif team_size:
        raise InputError(f"--team-size is for brains; name some, or evolve teams with --set team_size={team_size}")
    elif not sources or run_options.resume:
        _watch_live_run(Path(sources[0]) if sources else run_options.out, run_options, options)
    else:
        _watch_file(Path(sources[0]), run_options, options)


def _is_brain_source(source: str) -> bool:
    """Return whether `source` is a brain file, a directory or a possible built-in name."""
    from arena.storage.brain_sources import is_brain_file

    path = Path(source)
    return is_brain_file(path) or path.is_dir() or not (path.suffix or path.exists())


def _watch_brains(sources: tuple[str, ...], team_size: int | None, options: CommonOptions) -> None:
    """Show battles between the brains in `sources`, reloading their files on change."""
    from arena.cli import output
    from arena.cli.participants import load_participants, make_brain_loader, resolve_match_settings
    from arena.cli.session_factories import build_session_factories
    from arena.matches.battles import expand_to_teams
    from arena.storage.brain_sources import expand_brain_source
    from arena.viewer.hot_reload import MatchSetup, add_default_opponent, collect_diagnostics
    from arena.viewer.warmup import BATTLE_GROUPS, DUEL_GROUPS
    from arena.viewer.window import Window, has_display

    is_single_directory = len(sources) == 1 and Path(sources[0]).is_dir()
    # An absolute path keeps a directory from being mistaken for a built-in brain of the same name.
    arguments = [str(Path(sources[0]).absolute())] if is_single_directory else sources
    files = [file for source in arguments for file in expand_brain_source(source)]
    entrants = add_default_opponent(files)
    diagnostics = collect_diagnostics(entrants) if has_display() else {}  # displayed in the window
    valid_sources = [source for source in entrants if source not in diagnostics]
    load = make_brain_loader(options)
    settings = resolve_match_settings(arguments, options, load, team_size)
    brains, _ = load_participants(valid_sources, options, load=load, settings=settings)
    setup = MatchSetup.from_sources(
        entrants,
        settings,
        options.load_map(),
        options.seed or 0,
        dict(zip(valid_sources, brains, strict=True)),
        diagnostics,
    )
    if team_size:  # validate the team count before the window opens
        expand_to_teams([setup.brains[source] for source in entrants], settings)
    if has_display():
        kernel_groups = DUEL_GROUPS if setup.brain_files else BATTLE_GROUPS
        window = Window(
            None,
            setup.make_playlist(),
            session_factories=build_session_factories(options.threads),
            kernel_groups=kernel_groups,
        )
        window.controllers.hot_reload.open_setup(setup, options.threads, diagnostics)
        window.run()
    else:
        output.log_message(_NO_DISPLAY_MESSAGE)
    text = f"{sources[0]} holds {len(files)} brains." if is_single_directory else f"{setup.title}."
    output.print_result(options.json, {"brains": len(files)}, output.format_name(text))


def _watch_live_run(path: Path | None, run_options: RunOptions, options: CommonOptions) -> None:
    """Create or resume the run at `path` (None selects a default), in the window or else headless."""
    import secrets
    from functools import partial

    from arena.cli import output
    from arena.cli.runs import (
        evolve_with_progress,
        open_run,
        print_run_summary,
        resolve_initial_settings,
        summarize_run,
    )
    from arena.cli.session_factories import build_session_factories
    from arena.storage.run_reader import RunReader
    from arena.storage.run_writer import find_latest_run, make_run_path
    from arena.viewer.default_playlists import make_intro_playlist
    from arena.viewer.run_model import LiveRun
    from arena.viewer.session import get_session_name
    from arena.viewer.warmup import get_run_groups
    from arena.viewer.window import Window, has_display

    stop_criteria = run_options.stop_criteria
    path = path or (find_latest_run() if run_options.resume else make_run_path())
    opener = partial(open_run, path, run_options, options, secrets.randbelow(10**6))
    if not has_display():
        with opener() as (evolution, writer):
            output.log_message("There is no display, so the tanks will evolve without a window.")
            limit = run_options.seconds or (
                _HEADLESS_SECONDS if run_options.generations is None and not stop_criteria else None
            )
            seconds = evolve_with_progress(evolution, writer, run_options.generations, limit, stop_criteria)
            print_run_summary(evolution, writer, seconds, options.json)
        return

    if run_options.resume:
        settings = RunReader(path).read_generation().settings
    else:  # validate the settings and the map before the window opens
        settings = resolve_initial_settings(run_options, options)
        options.load_map()
    live_run = LiveRun(path, opener, run_options.generations, run_options.seconds, stop_criteria)
    live_run.messages.put(f"Saving to {path}. H lists the keys.")
    output.log_message(f"Saving to {path}")
    factories = build_session_factories(options.threads, get_session_name(settings), options.map)
    Window(
        live_run, make_intro_playlist(live_run), session_factories=factories, kernel_groups=get_run_groups(settings)
    ).run()
    if live_run.latest:
        path = live_run.path
        tank_ticks = live_run.evolution.tank_ticks if live_run.evolution else 0
        result = summarize_run(live_run.latest, tank_ticks, path, live_run.elapsed_seconds, live_run.stop_reason)
        text = f'Generation {live_run.latest.number:,} is saved. Resume with: thinktank watch --resume "{path}"'
        text = f"{live_run.stop_reason.text} {text}" if live_run.stop_reason else text
        output.print_result(options.json, result, output.format_name(text))


def _watch_file(path: Path, run_options: RunOptions, options: CommonOptions) -> None:
    """Show the stored run or replay at `path` without modifying it."""
    from arena.cli import output
    from arena.cli.runs import summarize_run
    from arena.cli.session_factories import build_session_factories
    from arena.rendering.scene import Scene
    from arena.storage.replay_file import load_replay
    from arena.storage.run_reader import RunReader, is_run_path
    from arena.viewer import playlists
    from arena.viewer.default_playlists import make_intro_playlist
    from arena.viewer.run_model import StoredRun
    from arena.viewer.warmup import get_run_groups
    from arena.viewer.window import Window, has_display
    from maps import InputError

    if run_options != DEFAULT_RUN_OPTIONS or options.has_world_overrides:
        raise InputError(f"{path}: these options change a run; add --resume to continue it with them")
    result: dict[str, object]
    if is_run_path(path):
        latest = RunReader(path).read_generation()
        run_model = StoredRun(path)
        playlist = make_intro_playlist(run_model)
        result = summarize_run(latest, 0, path, 0)
        text = f"{path} has {latest.number:,} generations."
        kernel_groups = get_run_groups(latest.settings)
    else:
        replay = load_replay(path)
        run_model = None
        kernel_groups = ()
        playlist = playlists.make_replay_playlist(replay)
        result = {"ticks": len(replay.frames)}
        winner = Scene.from_replay(replay, len(replay.frames)).get_label(replay.ranking[0])
        text = f"{path}: {replay.title}, won by {winner}."
    if has_display():
        Window(
            run_model, playlist, session_factories=build_session_factories(options.threads), kernel_groups=kernel_groups
        ).run()
    else:
        output.log_message(_NO_DISPLAY_MESSAGE)
    output.print_result(options.json, result, output.format_name(text))
