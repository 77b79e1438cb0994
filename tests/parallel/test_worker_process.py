"""The life cycle of `WorkerProcess`."""

import multiprocessing
import os
import signal
import subprocess
import sys

from arena.parallel.worker_process import WorkerProcess
from tests.waiting import wait_until


def test_finished_tasks_are_removed_and_kill_leaves_no_process():
    initial_children = multiprocessing.active_children()
    worker = WorkerProcess([os.getpid, signal.pause])
    wait_until(lambda: worker.pending_tasks == [signal.pause])
    worker.kill_process()
    assert not worker.pending_tasks
    assert multiprocessing.active_children() == initial_children


def test_pending_tasks_is_empty_after_worker_exits():
    worker = WorkerProcess([sys.exit, signal.pause])
    wait_until(lambda: not worker.pending_tasks)
    worker.kill_process()


def test_worker_exits_when_parent_exits_without_cleanup():
    script = (
        "import os, signal, arena.parallel.worker_process as e; kept = e.WorkerProcess([signal.pause]); os._exit(0)"
    )
    # The pipes close only when every process that inherited them has exited.
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60).stderr == b""
