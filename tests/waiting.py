"""Polling with a timeout."""

import time


def wait_until(condition, timeout_seconds=60):
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline, f"condition is still false after timeout_seconds={timeout_seconds}"
        time.sleep(0.01)
