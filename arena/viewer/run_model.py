"""The window's model of a run, filled by a background thread that either evolves it or reads its file."""

import math
import queue
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from arena.brains import Brain
from arena.evolution import Evolution, Generation
from arena.evolution.epochs import warm_up_kernels
from arena.evolution.evolution import NO_STOP_CRITERIA, StepResult, StopCriteria, StopReason
from arena.evolution.generation import GenerationStats
from arena.evolution.hall_of_fame import Champion, HallOfFame
from arena.evolution.recording import count_recordable_matches
from arena.experiments.changes import RunChange, find_changes
from arena.experiments.interactive_evolution import inject_brain
from arena.matches.baselines import WinRate, compute_group_win_rates, is_complete
from arena.parallel.cancellation import cancel_when
from arena.settings import Settings
from arena.storage.run_reader import RunReader
from arena.storage.run_writer import RunWriter
from arena.viewer.tasks import lower_thread_priority
from classifier.jit.cache import is_compiling
from maps import InputError, Map

type RunOpener = Callable[[], AbstractContextManager[tuple[Evolution, RunWriter]]]
_COMMAND_TIMEOUT_SECONDS = 0.3  # a step that has run this long is cancelled if a command is queued
_EVALUATION_TIME_FRACTION = 0.2  # the most time spent on evaluating champions once a run has been changed
_POLL_INTERVAL_SECONDS = 2  # between checks of a stored run's file


class RunModel(ABC):
    """A run's history so far. The thread replaces each collection whole, so the UI thread reads without a lock."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.latest: Generation | None = None
        self.checkpoints: list[Generation] = []
        self.changes: list[RunChange] = []
        self.win_rates: dict[int, dict[str, WinRate]] = {}  # of evaluated champions, by generation and group
        self.best_champion: Champion | None = None  # among those evaluated
        self.statistics: list[GenerationStats] = []
        self.messages: queue.SimpleQueue[str] = queue.SimpleQueue()
        self.error: BaseException | None = None
        self._closing = threading.Event()
        # A daemon thread, not a `LatestTask`: the process must be able to exit during compilation.
        self._thread = threading.Thread(target=self._run_thread, name="run_model", daemon=True)

    def start_thread(self) -> None:
        """Start the thread that fills this model."""
        self._thread.start()

    @property
    def is_finished(self) -> bool:
        """Whether the thread is not running."""
        return not self._thread.is_alive()

    def close(self) -> None:
        """Stop the thread and wait for its last save. Do not wait for a compilation, which leaves nothing unsaved."""
        self._closing.set()
        while self._thread.is_alive() and not self._is_blocked_on_compile():
            self._thread.join(0.2)

    def find_checkpoint(self, number: float) -> Generation | None:
        """Return the checkpoint of generation `number`, or None if there is none."""
        return next((checkpoint for checkpoint in self.checkpoints if checkpoint.number == number), None)

    def _is_blocked_on_compile(self) -> bool:
        """Return whether the thread is waiting for a compilation and has nothing to save, so `close` may return."""
        return is_compiling()

    def _run_thread(self) -> None:
        lower_thread_priority()
        try:
            with cancel_when(self._closing.is_set):
                self._produce_generations()
        except Exception as error:  # the window re-raises it on the main thread
            self.error = error

    @abstractmethod
    def _produce_generations(self) -> None:
        """Publish generations until there are no more or the model is closed."""

    def _read_updates(self, reader: RunReader) -> None:
        """Publish the checkpoints and statistics of `reader` that are newer than those already held."""
        last_number = self.checkpoints[-1].number if self.checkpoints else -1
        statistics = reader.read_statistics(self.statistics[-1].generation if self.statistics else -1)
        checkpoints = [reader.read_generation(number) for number in reader.list_checkpoints() if number > last_number]
        self._publish_step(StepResult(reader.read_generation(), statistics, checkpoints))

    def _evaluate_next_champion(self, hall_of_fame: HallOfFame, thread_count: int | None) -> bool:
        """Evaluate the newest pending champion of `hall_of_fame`. Return whether there was one."""
        if pending_generations := hall_of_fame.pending_generations:
            hall_of_fame.evaluate_champion(pending_generations[-1], thread_count)
        self._publish_champions(hall_of_fame)
        return bool(pending_generations)

    def _publish_champions(self, hall_of_fame: HallOfFame) -> None:
        """Expose the win rates of the fully benchmarked champions in `hall_of_fame`, and the strongest of them."""
        self.win_rates = {
            number: compute_group_win_rates(champion.benchmark)
            for number, champion in hall_of_fame.champions.items()
            if is_complete(champion.benchmark)
        }
        self.best_champion = hall_of_fame.get_strongest() or self.best_champion

    def _publish_step(self, step: StepResult) -> None:
        """Expose the generation, checkpoints and statistics of `step`, in new lists since the UI thread reads them."""
        last_number = self.checkpoints[-1].number if self.checkpoints else -1
        self.checkpoints = self.checkpoints + [
            generation for generation in step.checkpoints if generation.number > last_number
        ]
        self.statistics = self.statistics + step.statistics
        if step.generation.phase_start > last_number:  # a new phase has begun
            self.changes = find_changes(self.checkpoints)
        self.latest = step.generation


def require_run(run_model: RunModel | None) -> RunModel:
    """Return `run_model`. Raises `InputError` if it is None."""
    if run_model is None:
        raise InputError("This is not a run, so it has no generations. Start thinktank with no file to evolve.")
    return run_model


class LiveRun(RunModel):
    """Evolves and saves in the background. Its methods queue commands, which the thread runs between steps."""

    def __init__(
        self,
        path: Path,
        opener: RunOpener,
        generation_limit: int | None = None,
        time_limit_seconds: float | None = None,
        criteria: StopCriteria = NO_STOP_CRITERIA,
    ) -> None:
        super().__init__(path)
        self._opener = opener
        self._generation_limit = generation_limit
        self._time_limit_seconds = time_limit_seconds
        self._criteria = criteria
        self.stop_reason: StopReason | None = None
        self._commands: queue.SimpleQueue[Callable[[Evolution], StepResult]] = queue.SimpleQueue()
        self.evolution: Evolution | None = None
        self.requested_config: tuple[Settings, Map] | None = None  # queued, and possibly not yet in effect
        self.completed_commands = 0
        self.is_paused = False  # by the user
        self.is_suspended = False  # while its session is inactive
        self.is_unthrottled = False  # overrides lockstep
        self.shown_generation = -1  # the last one displayed in lockstep
        self.tank_tick_rate = 0.0  # per second, as an exponential moving average
        self.elapsed_seconds = 0.0
        self._next_evaluation_time = 0.0

    @property
    def is_lockstep(self) -> bool:
        """Whether evolution waits for each match to be displayed, as it does with one arena and no stop condition."""
        is_unlimited = self._generation_limit is None and self._time_limit_seconds is None and not self._criteria
        return is_unlimited and self.latest is not None and count_recordable_matches(self.latest) == 1

    def apply_settings(self, settings: Settings, game_map: Map) -> None:
        """Queue a change to `settings` and `game_map`."""
        self.requested_config = settings, game_map
        self._commands.put(lambda evolution: evolution.change_settings(settings, game_map))

    def restart_population(self) -> None:
        """Queue the replacement of the population with random brains."""
        self._commands.put(Evolution.restart_population)

    def restore_checkpoint(self, checkpoint: Generation) -> None:
        """Queue a return to the population and settings of `checkpoint`."""
        self.requested_config = checkpoint.settings, checkpoint.game_map
        self._commands.put(lambda evolution: evolution.restore_checkpoint(checkpoint))

    def inject_favorite(self, brain: Brain, lineage_id: int) -> None:
        """Queue the replacement of half the population with copies of `brain`, which get `lineage_id`."""
        self._commands.put(
            lambda evolution: evolution.begin_phase(inject_brain(evolution.generation, brain, lineage_id))
        )

    def undo_change(self) -> None:
        """Queue the undoing of the last change."""

        def run_command(evolution: Evolution) -> StepResult:
            number = evolution.undo_target
            checkpoint = next(generation for generation in self.checkpoints if generation.number == number)
            self.messages.put(f"Undone: carrying on from generation {number:,}, under its settings.")
            return evolution.undo_change(checkpoint)

        self._commands.put(run_command)

    def _is_blocked_on_compile(self) -> bool:
        """Return whether kernels are compiling before evolution has begun, when there is no progress to save."""
        return self.evolution is None and is_compiling()

    def _produce_generations(self) -> None:
        """Open the run, evolve it until it stops or the model closes, and then run the commands still queued."""
        with self._opener() as (evolution, writer):
            print_warning = writer.on_warning

            def report_warning(message: str) -> None:
                """Display `message` and print it too, because the final save happens after the window has closed."""
                self.messages.put(message)
                print_warning(message)

            writer.on_warning = report_warning
            self._read_updates(writer.take_snapshot())
            self.requested_config = evolution.generation.settings, evolution.generation.game_map
            warm_up_kernels(evolution.generation.settings)
            self.evolution = evolution
            start_time = time.perf_counter()
            deadline = start_time + (self._time_limit_seconds or math.inf)
            with cancel_when(lambda: time.perf_counter() > deadline):
                while not self._closing.is_set() and not evolution.should_stop(
                    self._generation_limit, deadline, self._criteria
                ):
                    self._run_iteration(evolution, writer)
                    self.path = writer.path
                    self.elapsed_seconds = time.perf_counter() - start_time
            if evolution.stopped or evolution.should_stop(self._generation_limit, deadline):
                self._publish_stop_reason(evolution)
            while not self._commands.empty():
                self._run_next_command(evolution, writer)
        self.path = writer.path

    def _publish_stop_reason(self, evolution: Evolution) -> None:
        self._publish_champions(evolution.hall_of_fame)
        self.stop_reason = evolution.stopped
        if self.stop_reason:
            self.messages.put(self.stop_reason.text)

    def _run_iteration(self, evolution: Evolution, writer: RunWriter) -> None:
        """Run one queued command; or, while evolution is waiting, evaluate a champion; or else evolve one step."""
        is_lockstep = self.is_lockstep and not self.is_unthrottled
        is_ahead_of_display = is_lockstep and evolution.generation.number > self.shown_generation
        if not self._commands.empty():
            self._run_next_command(evolution, writer)
        elif self.is_paused or self.is_suspended or is_ahead_of_display:
            self.tank_tick_rate = 0
            if not self._evaluate_next_champion(evolution.hall_of_fame, evolution.thread_count):
                writer.save_if_due()
                self._closing.wait(0.03)
        else:
            start_time = time.perf_counter()
            start_ticks = evolution.tank_ticks
            deadline = start_time + _COMMAND_TIMEOUT_SECONDS
            last_generation = evolution.generation.number + 1 if is_lockstep else self._generation_limit
            with cancel_when(lambda: time.perf_counter() > deadline and not self._commands.empty()):
                self._record_step(evolution.step(last_generation), writer)
                rate = (evolution.tank_ticks - start_ticks) / (time.perf_counter() - start_time)
                self.tank_tick_rate += 0.2 * (rate - self.tank_tick_rate)
            if self._commands.empty() and time.perf_counter() >= self._next_evaluation_time:
                self._evaluate_champion_throttled(evolution)

    def _evaluate_champion_throttled(self, evolution: Evolution) -> None:
        """Evaluate a champion. After a change, checkpoints are so dense that evaluating all would stall evolution."""
        start_time = time.perf_counter()
        self._evaluate_next_champion(evolution.hall_of_fame, evolution.thread_count)
        if evolution.generation.phase_start:  # nonzero once the run has been changed
            self._next_evaluation_time = start_time + (time.perf_counter() - start_time) / _EVALUATION_TIME_FRACTION

    def _run_next_command(self, evolution: Evolution, writer: RunWriter) -> None:
        """Run and record the oldest queued command, or report its `InputError` as a message."""
        try:
            step = self._commands.get()(evolution)
        except InputError as error:
            self.messages.put(str(error))
        else:
            self._record_step(step, writer)
            self.shown_generation = -1  # in lockstep, evolution now waits until the result has been displayed
            self.completed_commands += 1
        if self._commands.empty():
            self.requested_config = evolution.generation.settings, evolution.generation.game_map

    def _record_step(self, step: StepResult, writer: RunWriter) -> None:
        writer.add_step(step)
        self._publish_step(step)


class StoredRun(RunModel):
    """A read-only run, loaded from its file."""

    def load_snapshot(self) -> None:
        """Read the file once, on the calling thread."""
        reader = RunReader(self.path)
        self._read_updates(reader)
        self._publish_champions(reader.read_hall_of_fame())

    def _produce_generations(self) -> None:
        """Re-read the file whenever another process changes it, and evaluate champions in between."""
        read_mtime = None
        hall_of_fame = HallOfFame()
        while not self._closing.is_set():
            with suppress(FileNotFoundError):  # its writer will recreate it
                if read_mtime != (mtime := self.path.stat().st_mtime_ns):
                    read_mtime = mtime
                    reader = RunReader(self.path)
                    self._read_updates(reader)
                    hall_of_fame = reader.read_hall_of_fame(hall_of_fame.champions.values())
            deadline = time.monotonic() + _POLL_INTERVAL_SECONDS
            while self._evaluate_next_champion(hall_of_fame, None) and time.monotonic() < deadline:
                pass
            self._closing.wait(deadline - time.monotonic())
