"""A subprocess that calls functions for their side effects, and never outlives its parent."""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Sequence
from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

_GC_THRESHOLD = 200_000  # allocations between garbage collections; high because the process is short-lived


class WorkerProcess:
    """Starts a process that calls `tasks`, which are module-level functions, in order."""

    def __init__(self, tasks: Sequence[Callable[[], object]]) -> None:
        self._pending_tasks = list(tasks)
        context = multiprocessing.get_context("spawn")
        self._receiver, sender = context.Pipe(duplex=False)
        # Tasks are sent by name, so that the process ignores SIGINT before it spends a second importing them.
        names = [f"{task.__module__}:{task.__name__}" for task in tasks]
        self._process = context.Process(target=_run_tasks, args=(names, sender), daemon=True)
        self._process.start()
        sender.close()

    @property
    def pending_tasks(self) -> list[Callable[[], object]]:
        """The tasks that have not finished. Empty once the process has exited."""
        try:
            while self._pending_tasks and self._receiver.poll():
                self._receiver.recv()
                del self._pending_tasks[0]
        except EOFError, BrokenPipeError:
            self._pending_tasks.clear()
        return self._pending_tasks

    def kill_process(self) -> None:
        """Kill the process, wait for it to exit, and discard the pending tasks."""
        self._process.kill()
        self._process.join()
        self._receiver.close()
        self._pending_tasks.clear()


def _run_tasks(names: list[str], sender: Connection) -> None:
    """Call each "module:function" of `names` in the subprocess, and report its completion to `sender`."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent also receives it, and kills this process
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    gc.set_threshold(_GC_THRESHOLD)
    for name in names:
        resolve_name(name)()
        sender.send(name)
    os._exit(0)  # skips the interpreter's slow cleanup


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)
