"""Users' files: atomic writes, output paths, display names, CSV, format versions and the schemas of stored records."""

import csv
import io
import os
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from maps.validation import InputError, escape_control_characters

_IN_USE_TIMEOUT_SECONDS = 3.0
_RETRY_INTERVAL_SECONDS = 0.05


class FileInUseError(InputError):
    """An existing file could not be replaced. On Windows, any program that has it open prevents that."""


def retry_while_in_use(replace_file: Callable[[], object]) -> None:
    """Call `replace_file` until it raises no PermissionError. After the timeout, that error propagates."""
    deadline = time.monotonic() + _IN_USE_TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        with suppress(PermissionError):
            replace_file()
            return
        time.sleep(_RETRY_INTERVAL_SECONDS)
    replace_file()


def check_writable(path: Path, overwrite: bool = False) -> None:
    """Raise InputError if `path` is a directory, lacks its parent directory, or exists and `overwrite` is false."""
    if path.is_dir():
        raise InputError(f"{path}: this is a directory; give the name of a file")
    if path.exists() and not overwrite:
        raise InputError(f"{path}: this file exists; choose another name, or add --force (in Python, overwrite=True)")
    if not path.parent.is_dir():
        raise InputError(f"{path}: there is no directory {path.parent}; create it first")


def check_suffix(path: Path, *suffixes: str) -> None:
    """Raise InputError if `path` has an extension that is not in `suffixes`. `best` and `rate-0.5` have none."""
    if path.suffix.lower() not in suffixes and path.suffix.strip(".0123456789"):
        raise InputError(
            f"{path}: this cannot be written as {path.suffix}; give a name that ends in {' or '.join(suffixes)}"
        )


def write_atomically(path: Path, content: str | bytes, overwrite: bool = False) -> None:
    """Write all of `content` to `path`, or raise InputError and leave it unchanged. See `check_writable`."""
    check_writable(path, overwrite)
    temp_path = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with temp_path.open("xb") as file:
            # Text can contain file names with lone surrogates.
            file.write(content.encode(errors="replace") if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        try:
            retry_while_in_use(lambda: temp_path.replace(path))
        except PermissionError:
            raise FileInUseError(
                f"{path}: the file is read-only or open in another program; close it, or choose another name"
            ) from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; choose a writable directory with free space") from None
    finally:
        temp_path.unlink(missing_ok=True)


def find_unused_path(directory: Path, stem: str, *suffixes: str) -> Path:
    """Return the first of `stem`, `stem`-2, ... that is unused in `directory` for all `suffixes`, with the first."""
    name = stem
    number = 1
    while any((directory / f"{name}{suffix}").exists() for suffix in suffixes):
        number += 1
        name = f"{stem}-{number}"
    return directory / f"{name}{suffixes[0]}"


def resolve_output_paths(out: Path | None, default_stem: str, suffixes: Sequence[str], overwrite: bool) -> list[Path]:
    """Return a writable path for each of `suffixes`, named after `out`, or else an unused form of `default_stem`."""
    out = out or find_unused_path(Path(), default_stem, *suffixes)
    check_suffix(out, *suffixes)
    stem = out.with_suffix("") if out.suffix.lower() in suffixes else out
    paths = [Path(f"{stem}{suffix}") for suffix in suffixes]
    for path in paths:
        check_writable(path, overwrite)
    return paths


def format_csv(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return `headers` and `rows` as CSV in which no text cell is interpreted as a formula."""
    text = io.StringIO()
    csv.writer(text).writerows([_escape_cell(cell) for cell in row] for row in (headers, *rows))
    return text.getvalue()


def _escape_cell(cell: object) -> object:
    """Escape control characters, and quote text that a spreadsheet would run as a formula."""
    if not isinstance(cell, str):
        return cell
    text = escape_control_characters(cell)
    return f"'{text}" if cell.lstrip().startswith(tuple("=+-@")) else text


class VersionedFormat[Content](NamedTuple):
    """A stored format. `migrations[i]` converts content from version i + 1 to version i + 2, in place."""

    migrations: Sequence[Callable[[Content], None]]

    @property
    def version(self) -> int:
        """The current format version. The first is 1, and each migration adds 1."""
        return len(self.migrations) + 1

    def apply_migrations(self, content: Content, version: object, source: object) -> None:
        """Migrate `content` from `version` to the current one. Raises InputError, naming `source`, if it cannot."""
        if not isinstance(version, int) or version < 1:
            raise InputError(f"{source}: the file is damaged (it has no format); restore it from a copy")
        if version > self.version:
            raise InputError(
                f"{source}: format {version} is newer than this program's {self.version}; upgrade Think Tank"
            )
        for migrate in self.migrations[version - 1 :]:
            migrate(content)


def shorten_paths(paths: Iterable[str], min_depths: Mapping[str, int] | None = None) -> dict[str, str]:
    """Map each path to its shortest trailing components that distinguish it from the other `paths`.

    A result never contains a root, a drive or the home directory, which is written as `~`.
    `min_depths` gives the minimum number of components for some paths; the default is 1, the file name.
    """
    components = {path: _split_path(path) for path in paths}
    by_file_name: dict[str, set[tuple[str, ...]]] = defaultdict(set)
    for parts in components.values():
        by_file_name[parts[-1]].add(parts)
    # Directories that all files of one name share distinguish nothing, so they are never included.
    common_depths = {name: _count_common_directories(group) for name, group in by_file_name.items()}
    names = {}
    for path, parts in components.items():
        others = by_file_name[parts[-1]] - {parts}
        depth = (min_depths or {}).get(path, 1)
        max_depth = len(parts) - common_depths[parts[-1]]
        while depth < max_depth and any(other[-depth:] == parts[-depth:] for other in others):
            depth += 1
        names[path] = escape_control_characters("/".join(parts[-depth:]))
    return names


def _count_common_directories(paths: Iterable[tuple[str, ...]]) -> int:
    """Return the number of leading directories that all `paths`, given as tuples of components, share."""
    levels = zip(*(parts[:-1] for parts in paths), strict=False)
    return len(list(takewhile(lambda names: len(set(names)) == 1, levels)))


def _split_path(path: str) -> tuple[str, ...]:
    """Return the components of the absolute `path`, without its root, and with "~" for the home directory."""
    absolute = Path(os.path.abspath(path))  # noqa: PTH100 (Path.resolve would replace a link's name with its target's)
    if absolute.is_relative_to(home := os.path.expanduser("~")):  # noqa: PTH111 (Path.home raises if there is none)
        return "~", *absolute.relative_to(home).parts
    return absolute.parts[1:] or (".",)


class Schema:
    """Translates the keys of one kind of record, so that renaming a field in the code cannot change a file format."""

    def __init__(
        self, name: str, code_fields: Iterable[str] | None, fields: Mapping[str, str], is_sparse: bool = False
    ) -> None:
        """`fields` maps each stored name to its field in the code. If `is_sparse`, a record may omit any field.

        Raises TypeError unless `fields` lists each of `code_fields` exactly once.
        """
        self.name = name
        self.fields = fields
        self._is_sparse = is_sparse
        expected, listed = set(code_fields or ()), list(fields.values())
        unlisted = sorted(expected - set(listed))
        invalid = sorted({field for field in listed if field not in expected or listed.count(field) > 1})
        if unlisted or invalid:
            raise TypeError(
                f"the {name} schema does not match the code: unlisted fields {unlisted}, unknown or repeated fields "
                f"{invalid}. For a renamed field, map its stored name to the new field name; for a new field, add "
                "an entry and a migration"
            )

    def encode_record[Value](self, record: Mapping[str, Value]) -> dict[str, Value]:
        """Return the values of `record` by stored name, in the schema's order."""
        return {key: record[field] for key, field in self.fields.items() if not self._is_sparse or field in record}

    def decode_record[Value](self, stored: Mapping[str, Value]) -> dict[str, Value]:
        """Return the values of `stored` by field in the code. Raises ValueError for a missing or unknown name."""
        if not isinstance(stored, Mapping):
            raise ValueError(f"the {self.name} record must be a table, got {type(stored).__name__}")
        for key in () if self._is_sparse else self.fields:
            if key not in stored:
                raise ValueError(f"the {self.name} record lacks the field {key!r}")
        for key in stored:
            if key not in self.fields:
                raise ValueError(f"the {self.name} record has the unknown field {key[:40]!r}")
        return {self.fields[key]: value for key, value in stored.items()}
