"""Cooperative cancellation of long tasks, including those that wait for kernels on other threads."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from contextvars import ContextVar

_POLL_INTERVAL_SECONDS = 0.05
_conditions: ContextVar[tuple[Callable[[], bool], ...]] = ContextVar("conditions", default=())


class TaskCancelledError(Exception):
    """The condition of an enclosing `cancel_when` is true."""


@contextmanager
def cancel_when(condition: Callable[[], bool]) -> Iterator[None]:
    """Exit the block without an error at the first cancellation check on this thread where `condition()` is true."""
    token = _conditions.set((*_conditions.get(), condition))
    try:
        yield
    except TaskCancelledError:
        if not condition():
            raise
    finally:
        _conditions.reset(token)


def raise_if_cancelled() -> None:
    """Raise TaskCancelledError if the condition of any enclosing `cancel_when` is true."""
    if any(condition() for condition in _conditions.get()):
        raise TaskCancelledError


def wait_for_result[Result](future: Future[Result]) -> Result:
    """Return the result of `future`, checking for cancellation while waiting."""
    raise_if_cancelled()
    while not wait([future], _POLL_INTERVAL_SECONDS).done:
        raise_if_cancelled()
    return future.result()
