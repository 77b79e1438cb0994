"""Cancellation of tasks that would take hours. A failure appears as a timeout."""

import threading

import pytest

import arena
from arena import Evolution, Settings
from arena.experiments.study import run_trial
from arena.parallel.cancellation import cancel_when
from arena.parallel.executors import open_executor
from maps import Map
from tests.scenes import DRIVER
from tests.waiting import wait_until

SLOW_SETTINGS = Settings(population=65_536, rounds=32, life=300, time_limit=600, max_rules=12)
LARGE_MAP = Map(width=4000, height=4000)


def test_time_limit_cancels_generation_in_progress():
    assert Evolution(SLOW_SETTINGS).run(seconds=0.1).number == 0


@pytest.mark.parametrize(
    "task",
    [
        lambda: arena.duel("hunter", "patrol", 1_000_000, settings=SLOW_SETTINGS),
        lambda: arena.battle([DRIVER] * 1024, LARGE_MAP, settings=SLOW_SETTINGS),
    ],
)
def test_duel_and_battle_can_be_cancelled(task):
    cancelled = threading.Event()
    finished = False
    threading.Timer(0.1, cancelled.set).start()
    with cancel_when(cancelled.is_set):
        finished = bool(task())
    assert not finished


def test_executor_exit_cancels_running_tasks():
    with open_executor(1) as executor:
        future = executor.submit(run_trial, SLOW_SETTINGS, LARGE_MAP, 0, 1000)
        wait_until(future.running)
    assert future.result(timeout=300) is None
