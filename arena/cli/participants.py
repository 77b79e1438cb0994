"""The participants of a command's matches: brains from arguments, valid tournament entrants and a player's opponent."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, reduce
from operator import or_
from pathlib import Path
from typing import NamedTuple

from arena.adaptation.ladder import AdaptiveLadder, Difficulty, Ladder, Opponent, OpponentState, build_ladder_brains
from arena.brains import Brain
from arena.cli import output
from arena.cli.options import CommonOptions
from arena.matches.baselines import enable_unused_sensors, find_missing_sensors
from arena.settings import Settings
from arena.settings.model import MAX_TANKS
from arena.settings.variants import PAY_PER_USE_SENSORS, describe_settings, find_variant_name
from arena.storage.brain_sources import disambiguate_names, expand_brain_source, find_ignored_files, load_brain_source
from arena.storage.run_reader import RunReader, is_run_path
from arena.storage.run_writer import get_data_directory
from arena.support.file_io import check_writable, shorten_paths
from maps.validation import InputError, escape_control_characters, normalize_key, read_toml

_MAX_WARNINGS = 10
#: These commands do not evolve, so a preset's evolution settings must not limit the team size.
_TEAM_OVERRIDES: dict[str, object] = {"population": MAX_TANKS, "islands": 1, "replacement": "rounds"}


def load_participants(
    sources: Sequence[str],
    options: CommonOptions,
    team_size: int | None = None,
    load: Callable[[str], Brain] | None = None,
    settings: Settings | None = None,
) -> tuple[list[Brain], Settings]:
    """Return the brains of `sources`, with distinct names, and their settings. Warn about missing sensors.

    If `sources` were expanded from directories, pass the arguments' `settings` from `resolve_match_settings`.
    """
    load = load or make_brain_loader(options)
    settings = settings or resolve_match_settings(sources, options, load, team_size)
    brains = list(map(load, sources))
    warn_missing_sensors(dict(zip(sources, brains, strict=True)), settings)
    entrants = disambiguate_names(sources, brains)
    if duplicate_names := sorted({old.name for old, new in zip(brains, entrants, strict=True) if old.name != new.name}):
        output.log_message(
            f"Entrants with duplicate names are identified by file: {', '.join(duplicate_names[:_MAX_WARNINGS])}."
        )
    return entrants, settings


def make_brain_loader(options: CommonOptions) -> Callable[[str], Brain]:
    """Return a memoized function that loads a brain from a source, with the thread count in `options`."""
    return cache(lambda source: load_brain_source(source, options.threads))


def resolve_match_settings(
    sources: Sequence[str],
    options: CommonOptions,
    load: Callable[[str], Brain] | None = None,
    team_size: int | None = None,
) -> Settings:
    """Return the stored settings of the runs in `sources` if they agree, with `options` and `team_size` applied.

    `sources` are the command's arguments, with directories unexpanded: a run in a directory never selects the settings.
    """
    base = _find_run_settings(sources, options, load or make_brain_loader(options))
    if team_size is None:
        return options.resolve_settings(base)
    team_options = replace(options, set=[*options.set, f"team_size={team_size}"])
    return team_options.resolve_settings(base, _TEAM_OVERRIDES if team_size > 1 else None)


def _find_run_settings(sources: Sequence[str], options: CommonOptions, load: Callable[[str], Brain]) -> Settings | None:
    """Return the settings that the runs in `sources` share, or None if there are none or --variant is given.

    Sensors that the runs never used are enabled for the other participants. A map other than the run's is logged.
    """
    phases = {source: RunReader(Path(source)).read_phases()[-1] for source in sources if is_run_path(Path(source))}
    runs = {source: phase.settings for source, phase in phases.items()}
    if options.map is None and len(phases) == 1:
        ((source, phase),) = phases.items()
        if phase.game_map != options.load_map():
            output.log_message(f"{source} was evolved on the map {phase.game_map.name}; pass --map to use it.")
    if options.variant or not runs:
        return None
    input_mask = 0
    # Loading a run selects its champion, which is slow, so skip it if every sensor is already enabled.
    if not all(getattr(stored, key) for stored in runs.values() for key in PAY_PER_USE_SENSORS):
        input_mask = reduce(or_, (load(run).input_mask for run in runs))
    if len({enable_unused_sensors(stored, input_mask) for stored in runs.values()}) > 1:
        output.log_message("These runs have different settings, so the default settings are used.")
        return None
    source, stored = next(iter(runs.items()))
    if (settings := enable_unused_sensors(stored, input_mask)) != Settings():
        added = ", ".join(key for key in PAY_PER_USE_SENSORS if getattr(settings, key) != getattr(stored, key))
        description = (
            f"{describe_settings(stored)}, plus {added}"
            if added and find_variant_name(stored)
            else describe_settings(settings)
        )
        output.log_message(
            f"Playing under the settings of {source} ({description}); --variant survival gives the default."
        )
    return settings


def warn_missing_sensors(brains: dict[str, Brain], settings: Settings) -> None:
    """Log the sensors that `brains`, keyed by source, read and `settings` disable."""
    warnings = [
        f"{source} reads {sensors}, which this world lacks; add --set {key}={str(value).lower()}"
        for source, brain in brains.items()
        for sensors, key, value in find_missing_sensors(brain, settings)
    ]
    for warning in warnings[:_MAX_WARNINGS]:
        output.log_message(warning)
    if len(warnings) > _MAX_WARNINGS:
        output.log_message(f"There are {len(warnings) - _MAX_WARNINGS:,} more missing-sensor warnings.")


class Admission(NamedTuple):
    """The accepted `sources` of a tournament, and the files that were skipped."""

    sources: list[str]
    skipped: dict[str, str]  # the error message, by path
    short_names: dict[str, str]  # by path, for both of the above

    def describe_skipped(self) -> dict[str, str]:
        """Return `skipped` with short names in place of paths, in the messages too."""
        return {self.short_names[path]: self._shorten_message(path, text) for path, text in self.skipped.items()}

    def _shorten_message(self, path: str, message: str) -> str:
        """Shorten the directory of `path` wherever `message` has it, which covers included files too."""
        name = self.short_names[path]
        directory = escape_control_characters(path.removesuffix(Path(path).name))
        short_directory = name[: name.rfind("/") + 1]
        if not directory:
            return message
        # Match only at the start of a path: after whitespace or a quote, or at the start of `message`.
        return re.sub(rf"""(?<![^\s'"]){re.escape(directory)}""", lambda _: short_directory, message)


def get_rule_limit(options: CommonOptions, settings: Settings) -> int | None:
    """Return `settings.max_rules` if `options` give it by --set or --config; a preset's value limits only evolution."""
    keys = [*(text.partition("=")[0] for text in options.set), *(read_toml(options.config) if options.config else ())]
    return settings.max_rules if "max_rules" in map(normalize_key, keys) else None


def admit_entrants(arguments: Sequence[str], load: Callable[[str], Brain], rule_limit: int | None) -> Admission:
    """Expand the directories in `arguments`, and print a line for each of their files that is skipped.

    Raises `InputError` if a source that is itself an argument cannot be loaded or exceeds `rule_limit`.
    """
    sources = []
    skipped = {}
    depths = {}  # of each ignored file, in path components below its argument
    for argument in arguments:
        for source in expand_brain_source(argument):
            try:
                _check_size(source, load(source), rule_limit)
                sources.append(source)
            except (InputError, OSError) as error:
                if source == argument:
                    raise
                skipped[source] = str(error)
    handled = set(map(os.path.abspath, [*sources, *skipped]))
    for argument in arguments:
        for path, reason in find_ignored_files(argument).items():
            if os.path.abspath(path) not in handled:  # noqa: PTH100 (Path.absolute keeps "..")
                skipped[path] = escape_control_characters(f"{path}: {reason}")
                depths[path] = len(Path(path).relative_to(argument).parts)
    admission = Admission(sources, skipped, shorten_paths([*sources, *skipped], depths))
    for message in admission.describe_skipped().values():
        for line in message.splitlines():
            output.log_message(f"Skipped {line}")
    return admission


def _check_size(source: str, brain: Brain, rule_limit: int | None) -> None:
    if rule_limit is not None and len(brain.genes) > rule_limit:
        raise InputError(
            f"{source}: it has {len(brain.genes):,} {brain.gene_name}s, and max_rules is {rule_limit:,}; "
            f"shorten it with `thinktank export --rules {rule_limit}`, or raise max_rules"
        )


def get_opponent_state_path() -> Path:
    """Return the default path of the adaptive opponent's state file."""
    return get_data_directory("play") / "opponent.json"


def create_opponent(
    sources: list[str], difficulty: Difficulty, path: Path | None, seed: int, settings: Settings, options: CommonOptions
) -> Opponent:
    """Return a ladder of a single run's champions, the brains of `sources`, or by default the built-in ladder.

    In duels, the built-in ladder adapts: its state is stored at `path`, if given, and initialized from `seed`.
    """
    brains = [load_brain_source(source, options.threads) for source in sources]
    warn_missing_sensors(dict(zip(sources, brains, strict=True)), settings)
    if len(sources) == 1 and is_run_path(Path(sources[0])):
        champions = RunReader(Path(sources[0])).evaluate_champions(options.threads)
        champions.sort(key=lambda champion: champion.win_rate.fraction)
        return Ladder(
            [*(champion.brain.with_name(f"Gen {champion.generation:,}") for champion in champions), *brains], difficulty
        )
    if brains:
        return Opponent(disambiguate_names(sources, brains))
    if settings.team_size > 1:  # the stored state applies only to duels
        return Ladder(build_ladder_brains((), settings, options.load_map()), difficulty, level=0.25)
    if path:
        check_writable(path, overwrite=True)
    if path and path.exists():
        state = OpponentState.load(path)
    else:
        state = OpponentState.from_seed(seed, settings, options.load_map())
    return AdaptiveLadder(state, difficulty, path, settings, options.load_map())
