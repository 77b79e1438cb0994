"""The disk cache of compiled kernels, keyed by a digest of their source, and notification of compilations."""

import hashlib
import inspect
import os
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
import platformdirs

from classifier.jit.numba_internals import attach_cache, event

_PACKAGE = __name__.partition(".")[0]
_DIGEST_LENGTH = 16
_MAX_UNUSED_SECONDS = 30 * 24 * 3600  # a digest's directory is removed after this long without use
_IMPORT = re.compile(r"^(?:from ([\w.]+) )?import (\([^)]*\)|.*)", re.MULTILINE)  # much faster than ast.parse


class _CompileMonitor(event.Listener):  # type: ignore[misc]
    """Receives compilations, but not loads from the cache. Numba's compiler lock serializes the calls."""

    def __init__(self) -> None:
        self.kernels: set[object] = set()
        self.listeners: list[Callable[[], object]] = []
        self.active_count = 0

    def on_start(self, compile_event: Any) -> None:
        if compile_event.data["dispatcher"] in self.kernels:
            self.active_count += 1
            _remove_stale_digests()
            for listener in tuple(self.listeners):
                listener()

    def on_end(self, compile_event: Any) -> None:
        self.active_count -= compile_event.data["dispatcher"] in self.kernels


_monitor = _CompileMonitor()
event.register("numba:compile", _monitor)


def is_compiling() -> bool:
    """Return whether any thread is compiling a kernel. Loading one from the cache does not count."""
    return _monitor.active_count > 0


def call_on_compile(listener: Callable[[], object]) -> Callable[[], None]:
    """Call `listener` on the compiling thread as each kernel starts to compile. Returns a function to unregister it."""
    _monitor.listeners.append(listener)
    return partial(_monitor.listeners.remove, listener)


@cache
def get_cache_directory() -> Path:
    """Return the cache's root directory, which has a subdirectory for each source digest."""
    if numba.config.CACHE_DIR:
        return Path(numba.config.CACHE_DIR).absolute() / f"{_PACKAGE}-kernels"
    return platformdirs.user_cache_path(_PACKAGE) / "kernels"


@cache
def can_cache() -> bool:
    """Return whether the cache directory is writable."""
    with suppress(OSError):
        get_cache_directory().mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=get_cache_directory()).close()
        return True
    return False


@cache
def _remove_stale_digests() -> None:
    """Remove stale digests. Only a compilation calls this, so a long gap between runs never causes one."""
    with suppress(OSError):
        for directory in get_cache_directory().glob("[0-9a-f]" * _DIGEST_LENGTH):
            files = (file for file in directory.rglob("*") if file.is_file())
            is_stale = time.time() - directory.stat().st_mtime > _MAX_UNUSED_SECONDS
            # Delete a directory only if it holds nothing but Numba's index (.nbi) and code (.nbc) files.
            if is_stale and all({".nbi", ".nbc"} & set(file.suffixes) for file in files):
                shutil.rmtree(directory, ignore_errors=True)


def enable_cache(dispatcher: Any, function: Callable[..., Any]) -> None:
    """Cache `dispatcher`, which compiles `function`, under the digest of its module.

    Numba checks only the kernel's own file, so an edit to a callee must select another directory.
    """
    directory = get_cache_directory() / compute_source_digest(function.__module__)
    with suppress(OSError):
        os.utime(directory)  # marks it as in use
    attach_cache(directory, dispatcher, function)
    _monitor.kernels.add(dispatcher)


@cache
def compute_source_digest(module: str) -> str:
    """Return a hash of the source of the loaded `module` and of its transitive imports from its package or this one."""
    source = Path(inspect.getfile(sys.modules[module]))
    # The directory that contains the top-level package.
    root = source.parents[module.count(".") + (source.stem == "__init__")]
    visited = set()
    pending = [source]
    while pending:
        if (file := pending.pop()) not in visited:
            visited.add(file)
            pending += _list_imported_files(file, root)
    texts = sorted(map(_read_source, visited))
    return hashlib.sha256("".join(texts).encode()).hexdigest()[:_DIGEST_LENGTH]


@cache
def _read_source(file: Path) -> str:
    return file.read_text(encoding="utf-8")


@cache
def _list_imported_files(file: Path, root: Path) -> list[Path]:
    """Return the files under `root` that the top-level import statements of `file` refer to."""
    names = []
    for module, imported in _IMPORT.findall(_read_source(file)):
        names += [module, *(f"{module}.{name}".lstrip(".") for name in re.findall(r"[\w.]+", imported))]
    # In an installation, `root` also contains third-party libraries, which are not followed.
    packages = {_PACKAGE, file.relative_to(root).parts[0]}
    return [path for name in names if name.partition(".")[0] in packages for path in _find_module_files(name, root)]


@cache
def _find_module_files(module: str, root: Path) -> list[Path]:
    stem = root.joinpath(*module.split("."))
    return [path for path in (stem.with_suffix(".py"), stem / "__init__.py") if path.is_file()]
