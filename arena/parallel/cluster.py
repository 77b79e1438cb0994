"""An executor on a Dask cluster that raises InputError in the cases where Dask would wait indefinitely."""

import asyncio
import hashlib
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future, InvalidStateError
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from typing import Any

from distributed import Client, Security, rpc

from classifier.jit.cache import compute_source_digest
from maps.validation import InputError

_CONNECT_TIMEOUT_SECONDS = 4
_WORKER_TIMEOUT_SECONDS = 8  # pending tasks fail after this long without a worker
#: Together, these import all the code that a task can run.
_TASK_MODULES = ("arena.experiments.study", "arena.matches.tournament", "maps")
_CONNECTION_LOST = "the scheduler is lost; start it again"
_VERSION_HINT = "install the same version of Think Tank for the scheduler and every worker"


@cache
def get_engine_version() -> str:
    """Return a hash of all the source that a task can run."""
    digests = [compute_source_digest(import_module(module).__name__) for module in _TASK_MODULES]
    return hashlib.sha256("".join(digests).encode()).hexdigest()[:8]


def _run_task[Result](version: str, task: Callable[[], Result]) -> Result:
    """Return `task()` if this worker has the engine `version`. Every task checks, as workers can join at any time."""
    if get_engine_version() != version:
        raise InputError(f"a worker has engine {get_engine_version()}, and this program has {version}; {_VERSION_HINT}")
    return task()


async def _check_scheduler(address: str) -> None:
    """Raise unless `address` is a scheduler. Dask's client would wait indefinitely on any other open port."""
    async with rpc(address, connection_args=Security().get_connection_args("client")) as peer:
        if "workers" not in await peer.identity():
            raise ValueError("that is another part of Dask")


class ClusterExecutor(Executor):
    """Submits tasks to the Dask scheduler at `address`."""

    def __init__(self, address: str) -> None:
        self._address = address
        self._closed = threading.Event()
        self._pending: set[Future[Any]] = set()
        logging.getLogger("distributed").setLevel(logging.CRITICAL)
        try:
            asyncio.run(asyncio.wait_for(_check_scheduler(address), _CONNECT_TIMEOUT_SECONDS))
            self._client = Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
        except Exception as error:  # another service's reply can make Dask's parser raise anything
            tls_hint = "; both ends must also have certificates that the other trusts"
            raise self._make_error(
                f"no scheduler answers ({str(error) or 'timed out'}); start one with `dask scheduler`, "
                "and give the address that it prints after `Scheduler at`, not the dashboard's"
                + (tls_hint if address.startswith("tls:") else "")
            ) from None
        self._executor = self._client.get_executor(pure=False)
        threading.Thread(target=self._monitor_workers, name="cluster", daemon=True).start()

    def submit[Result](self, task: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Future[Result]:
        """Schedule `task(*args, **kwargs)`. Every failure appears in the returned future as an InputError."""
        future: Future[Result] = Future()
        self._pending.add(future)
        try:
            dask_future = self._executor.submit(
                partial(_run_task, get_engine_version(), partial(task, *args, **kwargs))
            )
        except Exception as error:  # Dask has many exception types for a lost connection
            raise self._make_error(f"the scheduler is lost ({error}); start it again") from None
        dask_future.add_done_callback(partial(self._copy_outcome, future))
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._closed.set()
        with suppress(OSError):
            self._client.close(timeout=2)

    def _copy_outcome(self, future: Future[Any], dask_future: Future[Any]) -> None:
        """Complete `future` with the result or the error of the finished `dask_future`."""
        if dask_future.cancelled():
            self._fail_future(future, _CONNECTION_LOST)
        elif isinstance(error := dask_future.exception(), InputError):
            self._fail_future(future, str(error))
        elif error:
            self._fail_future(future, f"a task failed ({error!r}); {_VERSION_HINT}")
        else:
            self._pending.discard(future)
            with suppress(InvalidStateError):
                future.set_result(dask_future.result())

    def _monitor_workers(self) -> None:
        """Poll the scheduler until shutdown, and fail the pending futures once it has had no worker for too long."""
        worker_seen_time = time.monotonic()
        while not self._closed.wait(0.5):
            message = _CONNECTION_LOST
            with suppress(Exception):
                if self._client.sync(self._client.scheduler.ncores, callback_timeout=2):
                    worker_seen_time = time.monotonic()
                message = f"the scheduler has no workers; start some with `dask worker {self._address}`"
            if time.monotonic() - worker_seen_time > _WORKER_TIMEOUT_SECONDS:
                for future in list(self._pending):
                    self._fail_future(future, message)

    def _fail_future(self, future: Future[Any], message: str) -> None:
        self._pending.discard(future)
        with suppress(InvalidStateError):
            future.set_exception(self._make_error(message))

    def _make_error(self, message: str) -> InputError:
        return InputError(f"--cluster {self._address}: {message}")
