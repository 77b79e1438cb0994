"""The `record` command: write a match as a replay, MP4 or GIF."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter, validators

from arena.cli.options import DEFAULT_OPTIONS, CommonOptions, ForceFlag, PositiveInt, Seconds, TeamSize

if TYPE_CHECKING:
    from arena.matches import Replay

_MAX_NAMES_IN_TITLE = 3


def record(
    *sources: str,
    out: Path,
    generation: int | None = None,
    arena: PositiveInt = 1,
    team_size: TeamSize = None,
    seconds: Seconds = None,
    width: Annotated[int, Parameter(validator=validators.Number(gte=160, lte=1920))] = 640,
    title: str | None = None,
    force: ForceFlag = False,
    options: CommonOptions = DEFAULT_OPTIONS,
) -> None:
    """Save a match as a replay, a video or an animated GIF. No display is required.

    Args:
        sources: A run, a replay, or the brains for a battle.
        out: Output file: .mp4, .gif or .replay.
        generation: Checkpoint of the run. Default: the latest.
        arena: Arena number within that generation, from 1.
        seconds: Maximum duration of a video or GIF.
        width: Width of a video or GIF, in pixels.
        title: Caption. Default: the brains' names, or the generation.
    """
    from arena.cli import output
    from arena.storage.replay_file import save_replay
    from arena.support.file_io import check_suffix, check_writable, write_atomically

    check_suffix(out, ".replay", ".npz", ".gif", ".mp4")
    check_writable(out, force)
    replay = _build_replay(sources, generation, arena, team_size, options)
    if title is not None:
        replay = replace(replay, title=output.sanitize_text(title))
    if out.suffix.lower() in (".mp4", ".gif"):
        from arena.rendering.video import encode_gif, encode_mp4

        encode = encode_mp4 if out.suffix.lower() == ".mp4" else encode_gif
        write_atomically(out, encode(replay, width, seconds), force)
    else:
        save_replay(replay, out, force)
    byte_count = out.stat().st_size
    result = {"out": str(out), "bytes": byte_count, "ticks": len(replay.frames) - 1, "ranking": replay.ranking.tolist()}
    output.print_result(
        options.json, result, output.format_name(f"Wrote {out} ({byte_count / 1000:,.0f} KB): {replay.title}.")
    )


def _build_replay(
    sources: tuple[str, ...], generation: int | None, arena_number: int, team_size: int | None, options: CommonOptions
) -> Replay:
    """Record a battle between several `sources`, or return the match that a single run or replay file stores."""
    from arena.cli.participants import load_participants
    from arena.evolution.recording import record_generation_match
    from arena.matches.battles import expand_to_teams
    from arena.matches.recording import record_match
    from arena.storage.brain_sources import is_brain_file
    from arena.storage.replay_file import load_replay
    from arena.storage.run_reader import RunReader, is_run_path
    from maps import InputError

    if len(sources) > 1:
        brains, settings = load_participants(sources, options, team_size=team_size)
        title = (
            " v ".join(brain.name for brain in brains)
            if len(brains) <= _MAX_NAMES_IN_TITLE
            else f"Battle of {len(brains)}"
        )
        return record_match(expand_to_teams(brains, settings), options.load_map(), options.seed or 0, settings, title)
    if not sources or not Path(sources[0]).is_file() or is_brain_file(sources[0]):
        raise InputError(f"{' '.join(sources) or 'record'}: give an existing run or replay, or at least two brains")
    path = Path(sources[0])
    if team_size:
        raise InputError(f"{path}: stored matches cannot be changed; omit --team-size, or add a brain")
    if options.has_world_overrides or options.seed is not None:
        raise InputError(f"{path}: stored matches cannot be changed; omit the map, seed and settings")
    if is_run_path(path):
        return record_generation_match(RunReader(path).read_generation(generation), arena_number - 1)
    return load_replay(path)
