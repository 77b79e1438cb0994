"""The CLI: one module per command. Each imports the engine only when it runs, so `--help` does not load NumPy."""

import gc
import logging
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import NoReturn

from cyclopts import App, CycloptsError, CycloptsPanel, Parameter

from arena.cli import output

COMMANDS = (
    *("watch", "evolve", "export", "explain", "duel", "tournament", "study"),
    *("adapt", "play", "cast", "stage", "report", "record", "bench", "settings"),
)
_EXIT_INTERRUPTED = 130  # 128 + SIGINT
_EXIT_BROKEN_PIPE = 141  # 128 + SIGPIPE
_GC_THRESHOLD = 200_000  # allocations between collections; imports and JIT compilation create many long-lived objects


@contextmanager
def _report_compilation() -> Iterator[None]:
    """Print a notice if a kernel is compiled inside the context, and reset `output.warn_once`."""
    from classifier.jit import cache

    def warn_compiling() -> None:
        if cache.can_cache():
            output.warn_once("compiling a part of the engine; each part compiles once, when it is first needed")
        else:
            output.warn_once(
                f"compiling the engine, as at every start while {cache.get_cache_directory()} cannot be written; "
                "set NUMBA_CACHE_DIR to a writable directory"
            )

    output.warn_once.cache_clear()
    remove_callback = cache.call_on_compile(warn_compiling)
    try:
        yield
    finally:
        remove_callback()


@contextmanager
def _escape_log_messages() -> Iterator[None]:
    """Send the package's log records, which may contain file names, through `output.log_message`."""

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            output.log_message(record.getMessage())

    logger = logging.getLogger("arena")
    handler = Handler()
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


def build_app() -> App:
    """Return the Cyclopts application with every command in `COMMANDS` registered."""
    app = App(
        name="thinktank",
        help="Simulate and evolve tanks that are controlled by classifier rules. The default command is watch.",
        default_parameter=Parameter(negative=()),
        error_formatter=lambda error: CycloptsPanel(output.sanitize_text(str(error))),
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    for index, name in enumerate(COMMANDS):
        app.command(_report_compilation()(getattr(import_module(f"arena.cli.{name}"), name)), sort_key=index)
    return app


def run_command(arguments: Sequence[str]) -> int:
    """Run the command line `arguments` (`watch` if it names no command) and return the exit status."""
    if not arguments or not (arguments[0] in ("--help", "-h", "--version") or arguments[0].isalpha()):
        arguments = ["watch", *arguments]
    try:
        with _escape_log_messages():
            build_app()(arguments, exit_on_error=False)
    except CycloptsError:
        return 2
    except KeyboardInterrupt:
        return _EXIT_INTERRUPTED
    except BrokenPipeError:
        return _EXIT_BROKEN_PIPE
    except (ValueError, OSError) as error:
        from maps import InputError

        if not isinstance(error, InputError | OSError):
            raise
        with suppress(BrokenPipeError):
            print(f"thinktank: {error}", file=sys.stderr)
        return 2
    return 0


def main() -> None:
    """Run the command in `sys.argv`, treating SIGTERM as Ctrl+C, and exit with its status."""
    gc.set_threshold(_GC_THRESHOLD)
    received_signals: list[int] = []

    def handle_signal(signal_number: int, _frame: object) -> None:
        received_signals.append(signal_number)
        raise KeyboardInterrupt

    for signal_number in signal.SIGINT, signal.SIGTERM:
        signal.signal(signal_number, handle_signal)
    output.install_encoding_fallback()
    try:
        status = run_command(sys.argv[1:])
    except RuntimeError:  # LLVM callbacks swallow KeyboardInterrupt, and the aborted compilation then fails
        if not received_signals:
            raise
        status = _EXIT_INTERRUPTED
    # The command has cleaned up, but Python would wait for pool threads, and a compile cannot be interrupted.
    cache = sys.modules.get("classifier.jit.cache")
    if cache:
        cache.call_on_compile(lambda: _exit_now(status))
    if status or (cache and cache.is_compiling()):
        _exit_now(status)
    gc.freeze()  # skips the cycle collection over Numba's objects at interpreter shutdown
    sys.exit(status)


def _exit_now(status: int) -> NoReturn:
    """Flush the standard streams and exit with `status` without joining threads."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with suppress(OSError):
            stream.flush()
    os._exit(status)
