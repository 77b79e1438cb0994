"""`LatestTask`: delivery, replacement and cancellation of background work."""

import threading
import time

import pytest

from arena.parallel.cancellation import raise_if_cancelled
from arena.viewer.tasks import LatestTask
from tests.viewer.user import TIMEOUT_SECONDS


def wait_for_result(task):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while (result := task.poll()) is None:
        assert time.monotonic() < deadline
        time.sleep(0.001)
    return result


def test_result_is_computed_on_another_thread_and_delivered_once():
    task = LatestTask("test")
    task.submit(threading.current_thread)
    assert task.is_pending
    assert wait_for_result(task) is not threading.current_thread()
    assert (task.poll(), task.is_pending) == (None, False)


def test_exception_is_raised_once_by_poll():
    task = LatestTask("test")
    task.submit(lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        wait_for_result(task)
    assert task.poll() is None


def test_submit_interrupts_running_function_and_skips_queued_one():
    task = LatestTask("test")
    started = threading.Event()
    released = threading.Event()
    calls = []

    def block_until_released():
        started.set()
        released.wait(TIMEOUT_SECONDS)
        raise_if_cancelled()
        calls.append("running")

    task.submit(block_until_released)
    assert started.wait(TIMEOUT_SECONDS)
    task.submit(lambda: calls.append("queued"))
    task.submit(lambda: "latest")
    released.set()
    assert (wait_for_result(task), calls) == ("latest", [])


def test_cancel_discards_result():
    task = LatestTask("test")
    called = threading.Event()
    task.submit(lambda: called.set() or "result")
    assert called.wait(TIMEOUT_SECONDS)
    task.cancel()
    assert (task.is_pending, task.poll()) == (False, None)
