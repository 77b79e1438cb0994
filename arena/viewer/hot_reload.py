"""Hot reload: saving a brain file restarts its match, and scores the new version against the previous one."""

import re
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np

from arena.brains import Brain, GenomeBatch, load_brain
from arena.brains.trees.xml_format import MAX_BRAIN_FILE_BYTES
from arena.matches import Replay
from arena.matches.baselines import find_missing_sensors
from arena.matches.battles import expand_to_teams
from arena.matches.duels import DuelResult
from arena.matches.recording import record_match
from arena.matches.runner import run_matches
from arena.matches.schedule import Schedule
from arena.settings import Settings
from arena.settings.model import MAX_TANKS, MAX_TEAMS
from arena.storage.brain_sources import disambiguate_names, is_brain_file, load_brain_source
from arena.viewer.playback import Playback
from arena.viewer.playlists import Playlist, PlaylistItem
from arena.viewer.tasks import LatestTask
from arena.viewer.widgets import Toasts
from maps import InputError, Map
from maps.validation import normalize_key, read_text, read_toml

TRIAL_DUEL_COUNT = 200
_DEFAULT_OPPONENT = "hunter"
_POLL_INTERVAL_SECONDS = 0.2  # a file must be unchanged for this long, because an editor may save it in several steps


class Diagnostic(NamedTuple):
    """An error in a brain file, with its location."""

    message: str
    line_number: int | None  # 1-based
    excerpt: dict[int, str]  # that line and the adjacent ones, by number


def build_diagnostic(path: Path, error: Exception) -> Diagnostic:
    """Return the diagnostic for `error`, which was raised by loading the brain file at `path`."""
    message = str(error).removeprefix(f"{path}: ")
    with suppress(InputError):  # the file may have been deleted or changed again
        lines = dict(enumerate(read_text(path, MAX_BRAIN_FILE_BYTES).splitlines(), 1))
        if (line := _find_error_line(message, path, lines)) in lines:
            return Diagnostic(
                message, line, {number: text for number, text in lines.items() if abs(number - line) <= 1}
            )
    return Diagnostic(message, None, {})


def _find_error_line(message: str, path: Path, lines: dict[int, str]) -> int:
    """Return the key of `lines`, the text of `path`, that the error `message` refers to, or 0 if there is none."""
    if line_match := re.search(r"(?:^|\(at )line (\d+)", message):
        return int(line_match[1])
    if "at end of document" in message:
        return len(lines)
    if rule_match := re.match(r"rule (\d+)", message):
        rules = {normalize_key(key): value for key, value in read_toml(path, MAX_BRAIN_FILE_BYTES).items()}.get("rules")
        rule_texts = rules[int(rule_match[1]) - 1 :][:1] if isinstance(rules, list) else []
        patterns = [f"""["']{re.escape(str(text))}["']""" for text in rule_texts]
    else:  # the key path, as in "radar.turret: there is no key 'feild'"
        keys = re.findall(r"\w+", message.partition(": ")[0]) if ": " in message else []
        # Also the unknown key in "no key 'feild'", or the radar in "the turret cone".
        keys += re.findall(r"(?:no key '|the (?=\w+ cone))(\w+)", message)
        patterns = [rf"\b{key}\s*[=\].]" for key in keys]
    # Search for each pattern outside comments, from the line on which the previous one matched.
    line = 0
    for pattern in patterns:
        numbers = (
            number
            for number, text in lines.items()
            if number >= line and re.match(f"[^#]*{pattern}", text, re.IGNORECASE)
        )
        line = next(numbers, line)
    return line


def _get_file_signature(source: str) -> tuple[int, ...]:
    """Return values that change when `source` is saved or renamed over; empty if it does not exist."""
    try:
        status = Path(source).stat()
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _load_or_diagnose(file: str) -> Brain | Diagnostic:
    try:
        return load_brain(file)
    except InputError as error:
        return build_diagnostic(Path(file), error)


def collect_diagnostics(sources: Sequence[str]) -> dict[str, Diagnostic]:
    """Return the diagnostic of each existing brain file in `sources` that fails to load."""
    files = (source for source in dict.fromkeys(sources) if is_brain_file(source) and Path(source).is_file())
    return {file: result for file in files if isinstance(result := _load_or_diagnose(file), Diagnostic)}


class FileWatcher:
    """Detects saves of brain files by polling."""

    def __init__(self, files: Sequence[str]) -> None:
        self._loaded_signatures = {file: _get_file_signature(file) for file in files}
        self._polled_signatures = dict(self._loaded_signatures)

    def poll(self) -> dict[str, Brain | Diagnostic]:
        """Load and return each file that has changed since it was last loaded, but not since the previous poll."""
        results = {}
        for file, previous_signature in self._polled_signatures.items():
            self._polled_signatures[file] = signature = _get_file_signature(file)
            if signature == previous_signature != self._loaded_signatures[file]:
                self._loaded_signatures[file] = signature
                results[file] = _load_or_diagnose(file)
        return results


class DuelScore(NamedTuple):
    wins: int
    draws: int
    losses: int


def add_default_opponent(sources: Sequence[str]) -> list[str]:
    """Return `sources`, followed by the default opponent if there is only one."""
    return [*sources, _DEFAULT_OPPONENT] if len(sources) == 1 else list(sources)


@dataclass(frozen=True, eq=False)
class MatchSetup:
    """The brains, settings, map and first seed of a series of matches."""

    sources: tuple[str, ...]  # may contain duplicates
    brains: Mapping[str, Brain]  # by source
    settings: Settings
    game_map: Map
    seed: int
    unloaded_sources: frozenset[str] = frozenset()  # files that have not loaded yet, whose brains have no rules

    @classmethod
    def from_sources(
        cls,
        sources: Sequence[str],
        settings: Settings,
        game_map: Map,
        seed: int,
        known_brains: Mapping[str, Brain],
        unloaded_sources: Collection[str] = (),
    ) -> MatchSetup:
        """Load `sources`. Those in `unloaded_sources` get a brain with no rules.

        Brain files are always re-read. Other `known_brains` are reused, because finding a run's champion is slow.
        """
        if len(sources) > MAX_TANKS:
            raise InputError(f"expected at most {MAX_TANKS:,} brains in one arena, got {len(sources):,}")

        def resolve_brain(source: str) -> Brain:
            if source in unloaded_sources:
                return Brain.from_rules().with_name(Path(source).stem)
            return (
                known_brains[source]
                if source in known_brains and not is_brain_file(source)
                else load_brain_source(source, 1)
            )

        return cls(
            tuple(sources),
            {name: resolve_brain(name) for name in sources},
            settings,
            game_map,
            seed,
            frozenset(unloaded_sources),
        )

    def with_brain(self, source: str, brain: Brain) -> MatchSetup:
        """Return a copy in which `source` has loaded as `brain`."""
        return replace(self, brains={**self.brains, source: brain}, unloaded_sources=self.unloaded_sources - {source})

    def with_map(self, game_map: Map) -> MatchSetup:
        """Return a copy that plays on `game_map`."""
        return replace(self, game_map=game_map)

    def with_added_brain(self, source: str, brain: Brain) -> MatchSetup:
        """Return a copy with one more participant: `brain`, loaded from `source`."""
        return replace(self.with_brain(source, brain), sources=(*self.sources, source))

    @cached_property
    def brain_files(self) -> list[str]:
        """The distinct sources that are brain files."""
        return [source for source in self.brains if is_brain_file(source)]

    @cached_property
    def _named_brains(self) -> list[Brain]:
        return disambiguate_names(self.sources, [self.brains[source] for source in self.sources])

    @property
    def title(self) -> str:
        """The title of the matches."""
        names = [brain.name for brain in self._named_brains]
        if len(names) == 2 and len(self.brains) == 1:
            return f"{names[0]} against itself"
        return " v ".join(names) if len(names) <= 3 else f"{len(names):,} brains"

    def get_opponents(self, source: str) -> list[Brain]:
        """Return the brains of all sources except `source`, or its own brain if there are no others."""
        others = {name: brain for name, brain in zip(self.sources, self._named_brains, strict=True) if name != source}
        return list(others.values()) or [self.brains[source]]

    def record_replay(self, match_index: int) -> Replay:
        """Play and return match `match_index`. With more than `MAX_TEAMS` brains, each gets one tank, not a team."""
        participants = (
            expand_to_teams(self._named_brains, self.settings) if len(self.sources) <= MAX_TEAMS else self._named_brains
        )
        return record_match(participants, self.game_map, (self.seed + match_index) % 2**63, self.settings, self.title)

    def make_item(self, match_index: int) -> PlaylistItem:
        """Return the playlist item for match `match_index`."""
        return PlaylistItem(
            partial(self.record_replay, match_index), f"Round {match_index + 1}: click a tank to see how it thinks"
        )

    def make_playlist(self) -> Playlist:
        """Return an endless playlist of matches with consecutive seeds."""
        return map(self.make_item, count())

    def evaluate_brain(self, source: str, brain: Brain, thread_count: int | None) -> DuelScore:
        """Return the score of `brain`, a version of `source`, in `TRIAL_DUEL_COUNT` duels split among its opponents."""
        opponents = self.get_opponents(source)
        # Genome 0 is `brain`. It plays 2 side-swapped duels against each entry of a cycle through the opponents.
        schedule = Schedule.cross([0], 1 + np.arange(TRIAL_DUEL_COUNT // 2) % len(opponents), 2, self.seed)
        genomes = GenomeBatch.from_brains([brain, *opponents])
        stats = run_matches(genomes, schedule, self.settings, [self.game_map], thread_count)
        result = DuelResult(stats.reshape(TRIAL_DUEL_COUNT, 2))
        return DuelScore(result.wins, result.draws, result.losses)


class ReloadComparison(NamedTuple):
    """The scores of the last two versions of one brain file. Both are None until the duels have finished."""

    source: str
    opponents: list[Brain]
    has_previous: bool
    previous_score: DuelScore | None = None
    current_score: DuelScore | None = None


class HotReloadSession:
    """Plays `match_setup`, and reloads its brain files when they are saved."""

    def __init__(self, playback: Playback, toasts: Toasts) -> None:
        self._playback = playback
        self._toasts = toasts
        self.match_setup: MatchSetup | None = None
        self.comparison: ReloadComparison | None = None
        self.diagnostics: dict[str, Diagnostic] = {}  # by source
        self._watcher = FileWatcher([])
        self._watch_task = LatestTask[dict[str, Brain | Diagnostic]]("file_watcher", initializer=None)
        self._next_poll_time = 0.0
        self._match_index = 0
        self._item: PlaylistItem | None = None
        self._playlist: Playlist | None = None
        self._thread_count: int | None = None
        self._comparison_task = LatestTask[ReloadComparison]("comparison")

    @property
    def is_active(self) -> bool:
        """Whether playback is on this session's playlist, or is still displaying its last item."""
        playback = self._playback
        is_current_item = self._item and playback.item and playback.item.create_match is self._item.create_match
        return playback.playlist is self._playlist or bool(is_current_item)

    @property
    def has_overlay(self) -> bool:
        """Whether the window should display `comparison` or `diagnostics`."""
        return self.comparison is not None and self.is_active and not self._playback.player_match

    def open_setup(
        self, setup: MatchSetup, thread_count: int | None = None, diagnostics: dict[str, Diagnostic] | None = None
    ) -> None:
        """Play `setup` from its first match, scoring on `thread_count` threads. `diagnostics` are its load errors."""
        self.diagnostics = diagnostics or {}
        self._match_index = 0
        self._thread_count = thread_count
        self.replace_setup(setup)

    def replace_setup(self, setup: MatchSetup, edited_source: str | None = None) -> None:
        """Continue with `setup`, discarding the old scores, and score `edited_source` or else its first file."""
        self.close()
        self.match_setup = setup
        self._watcher = FileWatcher(setup.brain_files)
        self.comparison = None
        if setup.brain_files:
            self._start_comparison(setup, edited_source or setup.brain_files[0], None)
        self._restart_match(setup)

    def update(self) -> None:
        """Collect finished scores and saved files, and schedule the next poll of the files."""
        self.comparison = self._comparison_task.poll() or self.comparison
        if (results := self._watch_task.poll()) is not None:
            self._next_poll_time = time.monotonic() + _POLL_INTERVAL_SECONDS
            for source, result in results.items():
                if isinstance(result, Diagnostic):
                    self.diagnostics[source] = result
                elif self.match_setup:
                    self._reload_brain(self.match_setup, source, result)
        if self.match_setup and not self._watch_task.is_pending and time.monotonic() >= self._next_poll_time:
            self._watch_task.submit(self._watcher.poll)

    def close(self) -> None:
        """Cancel the background tasks."""
        self._watch_task.cancel()
        self._comparison_task.cancel()

    def _reload_brain(self, old_setup: MatchSetup, source: str, brain: Brain) -> None:
        """Replace the brain of `source` in `old_setup` with `brain`, score it, and restart the match."""
        self.diagnostics.pop(source, None)
        self.match_setup = setup = old_setup.with_brain(source, brain)
        if source in old_setup.unloaded_sources:
            self._start_comparison(setup, source, None)
        elif brain != old_setup.brains[source]:  # saving an unchanged brain keeps the comparison
            self._start_comparison(setup, source, old_setup.brains[source])
        for sensor_name, key, value in find_missing_sensors(brain, setup.settings):
            self._toasts.show_message(
                f"{brain.name} reads {sensor_name}, which this world lacks; add --set {key}={str(value).lower()}"
            )
        if not self._playback.player_match:
            self._restart_match(setup)

    def _start_comparison(self, setup: MatchSetup, source: str, previous_brain: Brain | None) -> None:
        """Start scoring the brain of `source` in `setup`, and its earlier version `previous_brain` if there is one."""
        self.comparison = comparison = ReloadComparison(source, setup.get_opponents(source), previous_brain is not None)
        evaluate = partial(setup.evaluate_brain, source, thread_count=self._thread_count)
        self._comparison_task.submit(
            lambda: comparison._replace(
                previous_score=evaluate(previous_brain) if previous_brain else None,
                current_score=evaluate(setup.brains[source]),
            )
        )

    def _restart_match(self, setup: MatchSetup) -> None:
        """Unpause, and play `setup` from the start of the current match."""
        self._playlist = self._generate_items(setup)
        self._playback.is_paused = False
        self._playback.set_playlist(self._playlist)

    def _generate_items(self, initial_setup: MatchSetup) -> Playlist:
        """Yield matches from the current index on. The first selects the tank whose brain is being edited."""
        selected_index = initial_setup.sources.index(self.comparison.source) if self.comparison else None
        for match_index in count(self._match_index):
            self._match_index = match_index
            self._item = (
                (self.match_setup or initial_setup).make_item(match_index)._replace(selected_index=selected_index)
            )
            yield self._item
            selected_index = None
