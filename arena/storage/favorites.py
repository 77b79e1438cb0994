"""The user's favorite brains: a directory of ordinary brain files, whose names hold a sequence number and a lineage."""

import re
from pathlib import Path

from arena.brains import Brain, load_brain, save_brain
from arena.storage.run_writer import get_data_directory
from arena.support.file_io import find_unused_path
from maps import InputError


def _parse_sequence_number(path: Path) -> int:
    """Return N from a file name that starts with "favourite-N", or 0 for any other name."""
    return int(match[1]) if (match := re.match(r"favourite-(\d{1,9})\b", path.name)) else 0


def parse_lineage_id(path: Path) -> int | None:
    """Return the lineage ID in the file name of `path`, or None if it has none."""
    return int(match[1]) % 2**32 if (match := re.search(r"-family-(\d+)", path.name)) else None


class FavoritesStore:
    """The favorites in the user's data directory. `brains` maps their paths to them, oldest first."""

    def __init__(self) -> None:
        self.brains: dict[Path, Brain] = {}
        self.load_errors: list[str] = []  # one for each unreadable file, which is left unchanged
        self._directory = get_data_directory("shelf")
        for path in sorted(self._directory.glob("[!.]*"), key=lambda path: (_parse_sequence_number(path), path.name)):
            try:
                self.brains[path] = load_brain(path)
            except InputError as error:
                self.load_errors.append(str(error))

    def add_brain(self, brain: Brain, lineage_id: int = 0) -> Path:
        """Save `brain` in a new file whose name records `lineage_id`, and return its path."""
        number = 1 + max(map(_parse_sequence_number, self._directory.glob("*")), default=0)
        path = find_unused_path(self._directory, f"favourite-{number}-family-{lineage_id}", brain.suffix)
        save_brain(brain, path)
        self.brains[path] = brain
        return path

    def rename_brain(self, path: Path, name: str) -> None:
        """Set the `name` of the brain at `path`. The file keeps its own name."""
        brain = self.brains[path].with_name(name)
        save_brain(brain, path, overwrite=True)
        self.brains[path] = brain

    def remove_brain(self, path: Path) -> None:
        """Delete the favorite at `path`, and its file."""
        path.unlink(missing_ok=True)
        del self.brains[path]
