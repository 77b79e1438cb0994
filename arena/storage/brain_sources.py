"""Resolution of brain sources: built-in names, brain files, run files and directories."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from arena.brains import BUILT_IN_BRAINS, Brain, load_brain
from arena.storage.run_reader import RunReader, is_run_path
from arena.support.file_io import shorten_paths
from maps import InputError

_MAX_NESTED_ENTRIES = 1000  # examined in each subdirectory
_RUN_SIDECAR_SUFFIXES = (".run.lock", ".run-wal", ".run-shm", ".run-journal")


def is_brain_file(source: str | Path) -> bool:
    """Return whether `source` has the suffix of a rule file or a tree file."""
    return Path(source).suffix.lower() in (".toml", ".xml")


def load_brain_source(source: str, thread_count: int | None) -> Brain:
    """Return the built-in brain or brain file `source`, or a run's champion, selected on `thread_count` threads."""
    if not is_run_path(Path(source)):
        return load_brain(source)
    return RunReader(Path(source)).select_best(thread_count).brain.with_name(Path(source).stem)


def expand_brain_source(source: str) -> list[str]:
    """Return the brain files and runs in `source` if it is a directory, and otherwise `[source]`."""
    if not _is_directory(source):
        return [source]
    files = [file for file in _list_visible_entries(source) if _has_entrant_suffix(file)]
    if not files:
        raise InputError(f"{source}: this directory has no brains; put .toml, .xml or .run files in it")
    return list(map(str, files))


def find_ignored_files(source: str) -> dict[str, str]:
    """Return the reason, by path, for each visible entry of the directory `source` that is not a brain source.

    A subdirectory is represented by the brains in it, if it has any.
    """
    reasons = {}
    for entry in _list_visible_entries(source) if _is_directory(source) else ():
        if _has_entrant_suffix(entry) or entry.name.lower().endswith(_RUN_SIDECAR_SUFFIXES):
            continue
        if not entry.is_dir():
            reasons[str(entry)] = "expected a name that ends in .toml, .xml or .run; rename it if it is a brain"
        elif nested_files := _find_nested_brains(entry):
            reasons |= dict.fromkeys(nested_files, "it is in a subdirectory; move it up, or name it as an entrant")
        else:
            reasons[str(entry)] = "subdirectories are not entered; move any brain in it up"
    return reasons


def _is_directory(source: str) -> bool:
    """Return whether `source` names a directory. A built-in brain's name takes precedence."""
    return source not in BUILT_IN_BRAINS and Path(source).is_dir()


def _has_entrant_suffix(path: Path) -> bool:
    return is_brain_file(path) or path.suffix.lower() == ".run"


def _list_visible_entries(directory: str) -> list[Path]:
    """Hidden files are omitted, because editors and macOS create them."""
    return sorted(entry for entry in Path(directory).iterdir() if not entry.name.startswith("."))


def _find_nested_brains(directory: Path) -> list[str]:
    """Return the visible brain and run files among the first _MAX_NESTED_ENTRIES entries under `directory`."""
    return sorted(
        str(path)
        for path in islice(directory.rglob("*"), _MAX_NESTED_ENTRIES)
        if _has_entrant_suffix(path) and not any(part.startswith(".") for part in path.relative_to(directory).parts)
    )


def disambiguate_names(sources: Sequence[str], brains: Sequence[Brain]) -> list[Brain]:
    """Return `brains`, one for each of `sources`, with each duplicate name replaced by a short unique path."""
    sources_by_name: dict[str, set[str]] = {}
    for source, brain in zip(sources, brains, strict=True):
        sources_by_name.setdefault(brain.name, set()).add(source)
    names: dict[str, str] = {}
    for group in sources_by_name.values():
        if len(group) > 1:
            names |= shorten_paths(group)
    return [
        brain.with_name(names[source]) if source in names else brain
        for source, brain in zip(sources, brains, strict=True)
    ]
