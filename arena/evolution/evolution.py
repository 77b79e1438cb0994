"""`Evolution`, a run in progress, and the criteria on which it stops."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from numbers import Integral, Real
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

import maps
from arena.brains import Brain, GenomeBatch, load_brain
from arena.evolution.epochs import AdvanceResult, AskTellEpoch, check_custom_fitness_allowed, run_epoch, warm_up_kernels
from arena.evolution.fitness import FitnessFunction
from arena.evolution.generation import Generation, GenerationStats
from arena.evolution.hall_of_fame import Champion, HallOfFame
from arena.evolution.phases import apply_settings_change, initialize_population, restart_population, restore_checkpoint
from arena.matches.baselines import BASELINE_GROUPS, BenchmarkResult, compute_win_rate, run_benchmark
from arena.parallel.cancellation import cancel_when
from arena.parallel.executors import is_remote, resolve_thread_count
from arena.settings import DEFAULT_SETTINGS, Settings
from arena.settings.model import check_settings_and_seed
from classifier.jit import RecordArray
from maps import InputError, Map

_STEP_SECONDS = 0.1  # short enough to stay responsive, long enough to amortize Python's overhead
_CLUSTER_STEP_SECONDS = 1.0  # sending a task costs some milliseconds
_GRACE_SECONDS = 0.3  # this long after the deadline, the current step is cancelled
_BENCHMARK_TIME_FRACTION = 0.03  # of evolution's time, spent on evaluating the hall of fame
_BENCHMARK_INITIAL_DEBT_SECONDS = 0.5  # so that short runs evaluate none


class StopReason(NamedTuple):
    """Which limit stopped a run, and a sentence for the user."""

    reason: Literal["generations", "seconds", "target", "patience"]
    text: str

    @property
    def is_early_stop(self) -> bool:
        """Whether a `StopCriteria` was met, as opposed to a limit on generations or time."""
        return self.reason in ("target", "patience")


@dataclass(frozen=True)
class StopCriteria:
    """Early stopping. It only reads the champions of checkpoints, so it never changes the course of a run."""

    target: float | None = None  # win rate
    target_against: str = "bots"  # a key of `BASELINE_GROUPS`
    patience: int | None = None  # generations without a stronger champion

    def __post_init__(self) -> None:
        if self.target is not None and not (isinstance(self.target, Real) and 0 < self.target <= 1):
            raise InputError(f"target must be a win rate above 0 and at most 1, got {self.target!r}; write 0.8 for 80%")
        if self.target_against not in BASELINE_GROUPS:
            raise InputError(f"target-against must be {' or '.join(BASELINE_GROUPS)}, got {self.target_against!r}")
        if self.target is None and self.target_against != StopCriteria.target_against:
            raise InputError("target-against requires a target, got none; give one too, such as 0.8")
        if self.patience is not None and not (isinstance(self.patience, Integral) and self.patience > 0):
            raise InputError(f"patience must be 1 or more whole generations, got {self.patience!r}")

    def __bool__(self) -> bool:
        return self.target is not None or self.patience is not None

    def get_stop_reason(
        self, champions: Sequence[Champion], benchmark_best: Callable[[], BenchmarkResult]
    ) -> StopReason | None:
        """Return why to stop, or None, given the benchmarked `champions` of the phase in order.

        The target applies to the champion of the whole run, which is what users export. `benchmark_best` selects and
        benchmarks it, which is expensive, so it is called only once one of `champions` has reached the target.
        """
        group = BASELINE_GROUPS[self.target_against]
        win_rates = (compute_win_rate(champion.benchmark or {}, group) for champion in champions)
        if self.target and any(win_rate.fraction >= self.target for win_rate in win_rates):
            win_rate = compute_win_rate(benchmark_best(), group)
            if win_rate.fraction >= self.target:
                detail = f"the champion wins {win_rate} of duels against the {self.target_against}"
                return StopReason("target", f"Stopped at the target: {detail}.")
        if self.patience and (strongest := HallOfFame(champions).get_strongest()):
            peak = strongest.generation
            stall_count = champions[-1].generation - peak
            if stall_count >= self.patience:
                detail = f"strength has not risen in the {stall_count:,} generations since generation {peak:,}"
                return StopReason("patience", f"Stopped for lack of gain: {detail}.")
        return None


NO_STOP_CRITERIA = StopCriteria()


class StepResult(NamedTuple):
    """The generation at which a step ended, and what the step adds to the run's history."""

    generation: Generation
    statistics: list[GenerationStats]
    checkpoints: list[Generation]


class Evolution:
    """Evolves a population under `settings` from `seed`. Neither step sizes nor `threads` change a result.

    If `map` is given, it is the only map trained on, unless the caller set `rotation` in `settings` explicitly.
    `founders` replace the random first generation, and `against` are fixed opponents. `resume` is a generation to
    continue from instead, with its `hall_of_fame`. Islands run on `executor`, or without one in turn.
    `score` replaces the settings' score: it receives a row of metrics for each tank, and returns their fitness.
    """

    def __init__(
        self,
        settings: Settings = DEFAULT_SETTINGS,
        map: Map | str | Path | None = None,
        seed: int = 0,
        threads: int | None = None,
        founders: Sequence[Brain | str | Path] = (),
        against: Sequence[Brain | str | Path] = (),
        resume: Generation | None = None,
        executor: Executor | None = None,
        hall_of_fame: HallOfFame | None = None,
        score: FitnessFunction | None = None,
    ) -> None:
        check_settings_and_seed(settings, seed)
        if score is not None and not callable(score):
            raise InputError(f"score must be a function, got {score!r}; give one, or name a score in the settings")
        groups = [[load_brain(brain) for brain in founders]] if founders else []
        opponents = GenomeBatch.from_brains([load_brain(brain) for brain in against])
        if map is not None and "rotation" not in settings.model_fields_set:
            settings = settings.with_changes(rotation=False)
        game_map = maps.load(maps.DEFAULT_MAP if map is None else map)
        self.generation = resume or initialize_population(settings, game_map, int(seed), groups, opponents, threads)
        if score:
            check_custom_fitness_allowed(self.generation.settings)
        self.executor = executor
        self.thread_count = resolve_thread_count(threads)
        self.hall_of_fame = hall_of_fame or HallOfFame()
        self.fitness_function = self.hall_of_fame.fitness_function = score
        self.tank_ticks = 0
        self.stopped: StopReason | None = None  # why the last `run` ended
        self._asked_epoch: AskTellEpoch | None = None
        self._told_champion: Champion | None = None  # racing cannot reproduce a fitness that was passed to `tell`
        self._early_stop_cache: dict[tuple[int, StopCriteria], StopReason | None] = {}
        self._generations_per_step = 1
        self._benchmark_budget_seconds = -_BENCHMARK_INITIAL_DEBT_SECONDS
        self._apply_result(AdvanceResult(self.generation, [], 0))

    @property
    def population(self) -> list[Brain]:
        """The brains of the current generation."""
        return self.generation.population.to_brains()

    def run(
        self,
        generations: int | None = None,
        seconds: float | None = None,
        *,
        target: float | None = None,
        target_against: str = "bots",
        patience: int | None = None,
    ) -> Generation:
        """Evolve until the first limit is reached, store which in `stopped`, and return the last generation.

        The limits are generation number `generations`, a duration of `seconds`, a champion with win rate `target`
        against the baselines `target_against`, and `patience` generations without a stronger champion.
        """
        deque(self.iter_steps(generations, seconds, StopCriteria(target, target_against, patience)), maxlen=0)
        return self.generation

    def iter_steps(
        self, generations: int | None = None, seconds: float | None = None, criteria: StopCriteria = NO_STOP_CRITERIA
    ) -> Iterator[StepResult]:
        """Yield steps until generation number `generations`, for `seconds`, or until `criteria` are met."""
        if generations is None and seconds is None and not criteria:
            raise InputError("a run requires a limit, got none; give generations, seconds, target or patience")
        warm_up_kernels(self.generation.settings)
        deadline = time.perf_counter() + (math.inf if seconds is None else seconds)
        while True:
            step = None
            with cancel_when(lambda: time.perf_counter() > deadline + _GRACE_SECONDS):
                if self.should_stop(generations, deadline, criteria):
                    if self.stopped and self.stopped.reason == "seconds":  # `should_stop` has only the deadline
                        self.stopped = StopReason("seconds", f"Stopped at the time limit: seconds={seconds:g}.")
                    return
                step = self.step(generations)
            if step:
                yield step

    def step(self, last_number: int | None = None) -> StepResult:
        """Evolve for about `_STEP_SECONDS`: at least one generation, and otherwise not past number `last_number`."""
        count = self._generations_per_step
        if last_number is not None:
            count = max(min(count, last_number - self.generation.number), 1)
        # Evolving earns a time budget, which is spent on benchmarking the newest pending champion.
        if self._benchmark_budget_seconds > 0 and (pending := self.hall_of_fame.pending_generations):
            start_time = time.perf_counter()
            self.hall_of_fame.evaluate_champion(pending[-1], self.thread_count)
            self._benchmark_budget_seconds -= time.perf_counter() - start_time
        start_time = time.perf_counter()
        result = run_epoch(self.generation, count, self.thread_count, self.executor, self.fitness_function)
        elapsed = time.perf_counter() - start_time
        step_seconds = _CLUSTER_STEP_SECONDS if is_remote(self.executor) else _STEP_SECONDS
        self._generations_per_step = (
            int(step_seconds * (result.generation.number - self.generation.number) / elapsed) + 1
        )
        self._benchmark_budget_seconds += _BENCHMARK_TIME_FRACTION * elapsed
        return self._apply_result(result)

    def should_stop(self, generations: int | None, deadline: float, criteria: StopCriteria = NO_STOP_CRITERIA) -> bool:
        """Update `stopped`; return whether `deadline` (by `perf_counter`), `criteria` or `generations` is met."""
        if time.perf_counter() >= deadline:
            self.stopped = StopReason("seconds", "Stopped at the time limit.")
        elif criteria and (reason := self._check_stop_criteria(criteria)):
            self.stopped = reason
        elif generations is not None and self.generation.number >= generations:
            self.stopped = StopReason("generations", f"Stopped at the generation limit: generations={generations}.")
        else:
            self.stopped = None
        return self.stopped is not None

    def ask(self) -> RecordArray:
        """Run the matches of the current generation, and return a row of metrics for each of its tanks."""
        epoch = AskTellEpoch(self.generation, 1)
        rows = epoch.ask(self.thread_count)
        self._asked_epoch = epoch
        return rows

    def tell(self, fitness: ArrayLike | None = None) -> StepResult:
        """Breed the next generation by `fitness`, one number per row of `ask`, or if None by the settings' score."""
        if self._asked_epoch is None:
            raise InputError("tell requires an evaluated generation; call ask first")
        evaluated = self.generation
        self._asked_epoch.tell(fitness)
        step = self._apply_result(self._asked_epoch.get_result())
        if fitness is not None:
            brain = evaluated.population.get_brain(int(np.argmax(fitness)), "champion")
            self._told_champion = Champion(evaluated.number, brain)
        return step

    def select_best(self) -> Champion:
        """Return the champion of the whole run so far or, after `tell(fitness)`, the tank with the highest fitness."""
        return self._told_champion or self.hall_of_fame.select_best(self.generation, self.thread_count)

    def champion(self) -> Brain:
        """Return the best brain of the whole run so far, under its current score and settings."""
        return self.select_best().brain

    def change_settings(self, settings: Settings, game_map: Map) -> StepResult:
        """Continue with the same genomes under `settings` on `game_map`. A different `brain` restarts instead."""
        current = self.generation
        if settings.brain != current.settings.brain:
            return self.begin_phase(restart_population(current, settings, game_map))
        if (settings, game_map) == (current.settings, current.game_map):
            return StepResult(current, [], [])
        return self.begin_phase(apply_settings_change(current, settings, game_map, self.thread_count))

    def restart_population(self) -> StepResult:
        """Begin a phase with random brains."""
        return self.begin_phase(restart_population(self.generation, self.generation.settings, self.generation.game_map))

    def restore_checkpoint(self, checkpoint: Generation) -> StepResult:
        """Begin a phase with the population, settings and map of `checkpoint`."""
        return self.begin_phase(restore_checkpoint(self.generation, checkpoint))

    @property
    def undo_target(self) -> int:
        """The number of the generation before the last change. Raises InputError if there is none."""
        if self.generation.undo_target is None:
            raise InputError("there is no change to undo; resume from a stored generation instead")
        return self.generation.undo_target

    def undo_change(self, checkpoint: Generation) -> StepResult:
        """Restore `checkpoint`, which is generation `undo_target`, so that the next undo reverts the change before."""
        restored = restore_checkpoint(self.generation, checkpoint)
        return self.begin_phase(replace(restored, undo_target=checkpoint.undo_target))

    def begin_phase(self, first: Generation) -> StepResult:
        """Continue from `first`. Both it and the outgoing generation become checkpoints."""
        self._generations_per_step = 1
        return self._apply_step(StepResult(first, [], [self.generation, first]))

    def _apply_result(self, result: AdvanceResult) -> StepResult:
        """Count the work of `result`, and apply it as a step, which has a checkpoint if its generation is one."""
        self.tank_ticks += result.tank_ticks
        checkpoints = [result.generation] if result.generation.is_checkpoint else []
        return self._apply_step(StepResult(result.generation, result.statistics, checkpoints))

    def _apply_step(self, step: StepResult) -> StepResult:
        """Make the generation of `step` current, discard any `ask` or `tell` state, and register its checkpoints."""
        self.generation = step.generation
        self._asked_epoch = self._told_champion = None
        for checkpoint in step.checkpoints:
            self.hall_of_fame.add_checkpoint(checkpoint.number, lambda loaded=checkpoint: loaded)  # type: ignore[misc]
        return step

    def _check_stop_criteria(self, criteria: StopCriteria) -> StopReason | None:
        """Apply `criteria` only at checkpoints, once each, so that step sizes never change where a run stops."""
        generation = self.generation
        if not generation.is_checkpoint:
            return None
        if (key := (generation.number, criteria)) not in self._early_stop_cache:
            champions = self.hall_of_fame.evaluate_champions(self.thread_count, generation.phase_start)
            self._early_stop_cache[key] = criteria.get_stop_reason(
                champions, lambda: run_benchmark(self.champion(), self.thread_count)
            )
        return self._early_stop_cache[key]
