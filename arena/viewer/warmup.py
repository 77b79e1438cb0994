"""Compilation of kernels into an empty cache. It uses other processes, so that the window keeps its frame rate."""

import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import maps
from arena.brains import Brain, load_brain
from arena.bsp import Walls
from arena.bsp.queries import _trace_all
from arena.evolution.algorithms.genetic import run_task_loop
from arena.evolution.epochs import run_epoch, warm_up_kernels
from arena.evolution.operators.offspring import (
    _combine_module_genes,
    _make_founders,
    combine_modules,
    mutate,
    random_brain,
)
from arena.evolution.operators.screening import _screen_genomes
from arena.evolution.phases import initialize_population
from arena.matches import Battle, duel
from arena.matches.runner import run_match_queue
from arena.parallel.cancellation import raise_if_cancelled
from arena.parallel.worker_process import WorkerProcess
from arena.settings import DEFAULT_SETTINGS, Settings
from arena.viewer.tasks import lower_thread_priority
from arena.world.state import create_world
from arena.world.step import advance_match, start_match
from classifier import RuleSet
from classifier.jit import bind_arguments
from classifier.jit.cache import can_cache
from classifier.jit.numba_internals import event

_COMPILER_LOCK_EVENT = "numba:compiler_lock"  # a thread is about to load or compile a kernel
_POLL_SECONDS = 0.05
_PYTHON_TAG = f"py{sys.version_info.major}{sys.version_info.minor}"


class KernelGroup(NamedTuple):
    """Kernels that are compiled together, as one step of the loading screen."""

    marker_kernel: Callable[..., object]  # if this is cached, so is the whole group
    compile_kernels: Callable[[], object]


def compile_step_kernels() -> None:
    """Compile the kernels that advance a match."""
    bind_arguments(advance_match, create_world(DEFAULT_SETTINGS, maps.load(), 2, 1), 0)


def compile_reset_kernels() -> None:
    """Compile the kernels that start a match."""
    Battle([Brain.from_rules()], maps.load(), 0, DEFAULT_SETTINGS, record=False)


def compile_render_kernels() -> None:
    """Compile the rule and raycast queries that drawing uses."""
    RuleSet([]).find_firing_rules(0)
    RuleSet([]).find_firing_rules(0, "first")
    Walls([[0, 0, 1, 1]]).first_hit([])


def compile_duel_kernels() -> None:
    """Compile the kernels that run batches of matches."""
    duel("hunter", "sentry", 2, threads=1)


def compile_crossover_kernels() -> None:
    """Compile module crossover, which the difficulty ladder uses."""
    combine_modules(load_brain("hunter"), load_brain("sentry"))


def compile_population_kernels() -> None:
    """Compile the kernels that create random genomes."""
    random_brain(seed=0)


def compile_genetic_kernels() -> None:
    """Compile the genetic algorithm. A seed genome avoids compiling the population kernels here too."""
    settings = Settings(population=8, time_limit=1)
    run_epoch(initialize_population(settings, maps.load(), 0, [[load_brain("hunter")]]), 1, 1)


def compile_league_kernels() -> None:
    """Compile the league algorithm. Variation comes first, so that the marker, screening, is compiled last."""
    compile_crossover_kernels()
    mutate("hunter")
    warm_up_kernels(Settings(selection="league"))


STEP_KERNELS = KernelGroup(advance_match, compile_step_kernels)
RESET_KERNELS = KernelGroup(start_match, compile_reset_kernels)
RENDER_KERNELS = KernelGroup(_trace_all, compile_render_kernels)
DUEL_KERNELS = KernelGroup(run_match_queue, compile_duel_kernels)
POPULATION_KERNELS = KernelGroup(_make_founders, compile_population_kernels)
GENETIC_KERNELS = KernelGroup(run_task_loop, compile_genetic_kernels)
CROSSOVER_KERNELS = KernelGroup(_combine_module_genes, compile_crossover_kernels)
LEAGUE_KERNELS = KernelGroup(_screen_genomes, compile_league_kernels)

BATTLE_GROUPS = (STEP_KERNELS, RESET_KERNELS, RENDER_KERNELS)
DUEL_GROUPS = (*BATTLE_GROUPS, DUEL_KERNELS)
LADDER_GROUPS = (*DUEL_GROUPS, CROSSOVER_KERNELS)
#: One queue for each process. The algorithms follow the step kernels, with which they share many subroutines.
COMPILE_QUEUES = (
    (STEP_KERNELS, CROSSOVER_KERNELS, GENETIC_KERNELS, LEAGUE_KERNELS),
    (RESET_KERNELS, RENDER_KERNELS, POPULATION_KERNELS, DUEL_KERNELS),
)


def get_run_groups(settings: Settings) -> tuple[KernelGroup, ...]:
    """Return the kernel groups that a run with `settings` requires."""
    if settings.has_niches:
        return *BATTLE_GROUPS, POPULATION_KERNELS, LEAGUE_KERNELS
    return *DUEL_GROUPS, POPULATION_KERNELS, GENETIC_KERNELS


def is_cached(kernel: Any) -> bool:
    """Return whether `kernel` has a cache index file. If the file is stale, the kernel compiles when it is called."""
    # Numba names its index files MODULE.FUNCTION-LINE.pyVERSION.nbi.
    return any(Path(kernel.stats.cache_path).glob(f"*.{kernel.__name__}-*.{_PYTHON_TAG}*.nbi"))


def find_uncached_groups(groups: Iterable[KernelGroup]) -> list[KernelGroup]:
    """Return the members of `groups` that are not cached, or none if the cache cannot be written."""
    uncached_groups = [group for group in groups if not is_cached(group.marker_kernel)]
    return uncached_groups if uncached_groups and can_cache() else []


def _prioritize_tasks(queue: list[KernelGroup]) -> list[Callable[[], object]]:
    """Return the tasks for `queue`. The first match waits longest for `STEP_KERNELS`, so the rest get low priority."""
    urgent_tasks = [group.compile_kernels for group in queue if group is STEP_KERNELS]
    return [
        *urgent_tasks,
        lower_thread_priority,
        *(group.compile_kernels for group in queue if group is not STEP_KERNELS),
    ]


class CompilerPool(event.Listener):  # type: ignore[misc]
    """Compiles `groups` in worker processes.

    Until it closes, threads that are not allowed block at their first kernel, so nothing is compiled twice.
    """

    def __init__(self, groups: Sequence[KernelGroup]) -> None:
        self.groups = groups
        self._allowed_threads = {threading.current_thread()}
        self._closed = threading.Event()
        queues = ([group for group in queue if group in groups] for queue in COMPILE_QUEUES)
        self._workers = [WorkerProcess(_prioritize_tasks(queue)) for queue in queues if queue]
        event.register(_COMPILER_LOCK_EVENT, self)

    @property
    def pending_groups(self) -> list[KernelGroup]:
        """The groups that the workers have not finished."""
        pending_tasks = {task for worker in self._workers for task in worker.pending_tasks}
        return [group for group in self.groups if group.compile_kernels in pending_tasks]

    def allow_current_thread(self) -> None:
        """Let the calling thread load kernels without blocking."""
        self._allowed_threads.add(threading.current_thread())

    def on_start(self, lock_event: object) -> None:
        """Block the calling thread until it is allowed or the pool closes. Numba calls this with `lock_event`."""
        while threading.current_thread() not in self._allowed_threads and not self._closed.wait(_POLL_SECONDS):
            raise_if_cancelled()

    def on_end(self, lock_event: object) -> None:
        """Ignore `lock_event`. Numba's listener interface requires this method."""
        pass

    def close(self) -> None:
        """Kill the workers and unblock all threads. Finished kernels stay in the cache."""
        for worker in self._workers:
            worker.kill_process()
        if not self._closed.is_set():
            event.unregister(_COMPILER_LOCK_EVENT, self)
            self._closed.set()
