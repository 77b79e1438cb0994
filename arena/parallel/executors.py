"""Running one kernel on several threads, and coarse tasks on local threads or a Dask cluster."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from arena.parallel.cancellation import cancel_when, wait_for_result
from arena.support.extras import require_extra
from classifier.jit import IntArray
from classifier.jit.simd import allocate_aligned
from maps.validation import InputError

MAX_THREADS = 256


def resolve_thread_count(requested: int | None = None) -> int:
    """Return the validated `requested` number of threads, or by default the number of cores that are available."""
    if requested is None:
        return os.process_cpu_count() or 1
    if not 1 <= requested <= MAX_THREADS:
        raise InputError(f"threads: {requested} is out of range; use from 1 to {MAX_THREADS}")
    return requested


@cache
def _get_thread_pool(_process_id: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(MAX_THREADS, "arena")  # threads do not survive a fork, so each process has its own


def run_on_threads(thread_count: int, task: Callable[[IntArray], None]) -> None:
    """Call `task(cancel_flag)` on `thread_count` threads and wait. `cancel_flag[0]` becomes 1 if the wait is aborted.

    No call runs on the calling thread, so that kernels never delay Ctrl-C.
    """
    cancel_flag = allocate_aligned(1, np.int64)
    try:
        for future in [_get_thread_pool(os.getpid()).submit(task, cancel_flag) for _ in range(thread_count)]:
            wait_for_result(future)
    finally:
        cancel_flag[0] = 1


class _LocalExecutor(ThreadPoolExecutor):
    """A thread pool whose shutdown also cancels the running tasks."""

    _is_closed = False

    def submit(self, task: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        # As a decorator, `cancel_when` aborts `task` at its next cancellation check after `shutdown`.
        return super().submit(cancel_when(lambda: self._is_closed)(task), *args, **kwargs)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._is_closed = True
        super().shutdown(wait, cancel_futures=cancel_futures)


@contextmanager
def open_executor(thread_count: int | None = None, cluster: str | None = None) -> Iterator[Executor]:
    """Yield an executor on the Dask scheduler at `cluster`, or else on `thread_count` threads. Exit cancels tasks."""
    executor: Executor
    if cluster is None:
        executor = _LocalExecutor(resolve_thread_count(thread_count), "task")
    else:
        with require_extra("cluster", "--cluster"):
            from arena.parallel.cluster import ClusterExecutor
        executor = ClusterExecutor(cluster)
    try:
        yield executor
    finally:
        executor.shutdown(wait=False, cancel_futures=True)


def is_remote(executor: Executor | None) -> bool:
    """Return whether `executor` runs its tasks in other processes."""
    return executor is not None and not isinstance(executor, ThreadPoolExecutor)
