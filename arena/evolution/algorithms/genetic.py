"""The genetic algorithm, generational or steady-state, which runs a whole epoch in one kernel on any number of threads.

Each match of each generation is a numbered task. A thread takes the next task, waits until that generation's matches
are assigned, and runs it. The thread that finishes a generation's last match breeds and assigns the next generation.
A match depends only on its task index, so results do not depend on the threads.
"""

import time

import numpy as np

from arena.brains import GenomeBatch
from arena.brains.brain import GeneArray
from arena.evolution.algorithms.genetic_kernels import (
    Workspace,
    assign_matches,
    breed_generation,
    compute_fitness,
    create_workspace,
    run_assigned_match,
)
from arena.evolution.algorithms.protocol import Algorithm, Epoch, EpochResult, register_algorithm
from arena.evolution.fitness import get_sighting_mask
from arena.evolution.generation import Generation, split_islands
from arena.evolution.operators.offspring import allocate_scratch
from arena.matches.replay import Frames, Replay, Role, get_effective_cones
from arena.matches.stats import sum_stats
from arena.parallel.executors import run_on_threads
from arena.world.state import StatsArray, World, create_world
from arena.world.step import is_cancelled
from classifier.jit import FloatArray, IntArray, kernel
from classifier.jit.intrinsics import atomic_fetch_add, atomic_load

_NEXT_TASK, _FINISHED_COUNT, _READY_STEP, _END_TASK = range(0, 64, 16)  # indices of counters, on separate cache lines
_MAX_SPIN_COUNT = 2_000_000  # atomic loads (about 1 ms) before a waiting thread sleeps
_NO_TASK = -1
_ROLE_NAMES = {Role.OPPONENT: "Opponent", Role.FILLER: "Stand-in"}
_ENTITIES_PER_PLAYER = 4  # initial capacity of a recording; a match that exceeds it is recorded again


@kernel
def run_task_loop(
    world: World, workspace: Workspace, scratch: GeneArray, counters: IntArray, task_index: int, should_breed: bool
) -> int:
    """Run `task_index`, unless it is `_NO_TASK`, and then tasks taken from the shared `counters`, in `world`.

    If `should_breed`, breed each generation of `workspace` when its matches end. Returns `_NO_TASK` when no task is
    left, or after `_MAX_SPIN_COUNT` loads the index of the task that is waiting, which the caller passes back.
    """
    match_count = len(workspace.matches.participants)
    while True:
        if task_index == _NO_TASK:
            task_index = atomic_fetch_add(counters, _NEXT_TASK, 1)
        if task_index >= counters[_END_TASK] or is_cancelled(world):
            return _NO_TASK
        step = task_index // match_count
        spin_count = 0
        while atomic_load(counters, _READY_STEP) < step:
            spin_count += 1
            if spin_count > _MAX_SPIN_COUNT:
                return task_index
        run_assigned_match(world, workspace, scratch, step, task_index % match_count)
        # The thread that finishes a generation's last match breeds the next generation.
        if (atomic_fetch_add(counters, _FINISHED_COUNT, 1) + 1) % match_count == 0:
            compute_fitness(workspace)
            if should_breed:
                breed_generation(workspace, step)
                atomic_fetch_add(counters, _READY_STEP, 1)
        task_index = _NO_TASK


@kernel
def _call_assign_matches(workspace: Workspace, step: int) -> None:
    """The entry point from Python to `assign_matches(workspace, step)`."""
    assign_matches(workspace, step)


@kernel
def _call_breed_generation(workspace: Workspace, step: int) -> None:
    """The entry point from Python to `breed_generation(workspace, step)`."""
    breed_generation(workspace, step)


class GeneticEpoch(Epoch):
    """An `Epoch` of `generation_count` generations of `island`. With an `entity_capacity`, matches are recorded."""

    def __init__(self, island: Generation, generation_count: int, entity_capacity: int = 0) -> None:
        self.workspace = create_workspace(island, generation_count, entity_capacity)
        self._island = island
        self._generation_count = generation_count
        self._match_count = len(self.workspace.matches.participants)
        self._step = 0
        _call_assign_matches(self.workspace, 0)

    def evaluate_population(self, thread_count: int) -> StatsArray:
        """Run the step's matches on `thread_count` threads. Return each genome's stats, summed over the rounds."""
        self._run_tasks(self._get_tasks(self._step + 1), thread_count, should_breed=False)
        matches = self.workspace.matches
        size = self.workspace.population.size
        # Sorting by genome index groups each genome's rounds, and puts the non-breeding players last.
        breeding_slot_count = size * self._island.settings.rounds
        slots = np.argsort(matches.participants.ravel())[:breeding_slot_count]
        return sum_stats(matches.stats.ravel()[slots].reshape(size, -1), 1)

    def breed_population(self, fitness: FloatArray | None = None) -> None:
        """Breed the evaluated step by `fitness`, one value per genome, or if None by `settings.score`."""
        if fitness is not None:
            self.workspace.selection.fitness[:] = fitness
        _call_breed_generation(self.workspace, self._step)
        self._step += 1

    def run(self, thread_count: int) -> None:
        """Do every remaining step on `thread_count` threads, leaving the kernel only to change maps."""
        while self._step < self._generation_count:
            # With `rotation`, each generation has its own map.
            end_step = self._step + 1 if self._island.settings.rotation else self._generation_count
            self._run_tasks(self._get_tasks(end_step), thread_count, should_breed=True)
            self._step = end_step

    def run_single_match(self, match_index: int) -> World:
        """Run match `match_index` of step 0, and return its final world."""
        return self._run_tasks(range(match_index, match_index + 1), 1, should_breed=False)

    def get_result(self, logged_steps: list[int]) -> EpochResult:
        """Return the final population, with the logs of `logged_steps`."""
        genomes, size, _ = self.workspace.population
        log = self.workspace.log
        # The population is double-buffered: its two halves swap roles in each generation.
        halves = genomes.take_rows(slice(0, size)), genomes.take_rows(slice(size, 2 * size))
        return EpochResult(
            population=halves[self._generation_count % 2],
            parents=halves[(self._generation_count + 1) % 2],
            headers=log.headers[logged_steps],
            total_stats=log.total_stats[logged_steps, None],
            fitness=log.fitness[logged_steps, None],
            tank_ticks=int(log.total_stats["ticks"].sum()),
        )

    def _get_tasks(self, end_step: int) -> range:
        """Return the task indices, one for each match, from the current step up to but excluding `end_step`."""
        return range(self._step * self._match_count, end_step * self._match_count)

    def _run_tasks(self, tasks: range, thread_count: int, should_breed: bool) -> World:
        """Run `tasks`, which must be of one generation unless `should_breed`. Return the world of one thread."""
        workspace = self.workspace
        settings = self._island.settings
        game_map = self._island.get_map(self._step)
        player_count = workspace.matches.participants.shape[1]
        capacity = workspace.population.genomes.capacity
        is_recording = len(workspace.entities.stats) > 0
        counters = np.zeros(_END_TASK + 1, np.int64)
        counters[_NEXT_TASK], counters[_END_TASK] = tasks.start, tasks.stop
        counters[_READY_STEP] = tasks.start // self._match_count
        worlds = []

        def run_worker(cancel_flag: IntArray) -> None:
            world = create_world(settings, game_map, player_count, capacity, is_recording, cancel_flag)
            world.state.sighting_mask = get_sighting_mask(settings)
            worlds.append(world)
            scratch = allocate_scratch(capacity)
            task_index = _NO_TASK
            # The kernel returns a task's index if it has waited too long for its generation. Sleep, then retry it.
            while (
                task_index := run_task_loop(world, workspace, scratch, counters, task_index, should_breed)
            ) != _NO_TASK:
                time.sleep(1e-5)

        run_on_threads(min(thread_count, self._match_count), run_worker)
        return worlds[0]


@register_algorithm("steady", "podium", "tournament", "rank", "proportionate")
class GeneticAlgorithm(Algorithm):
    """One unstructured population per island, shuffled into arenas and selected by `settings.score`."""

    def start_epoch(self, island: Generation, generation_count: int) -> Epoch:
        """Return an epoch of `generation_count` generations that starts from `island`."""
        return GeneticEpoch(island, generation_count)

    def get_arena_sizes(self, generation: Generation) -> set[int]:
        """Return the player counts on the islands of `generation`, which shrink to fit an indivisible population."""
        return {island.schedule_shape[1] for island in split_islands(generation)}

    def count_recordable_matches(self, generation: Generation) -> int:
        """Return the number of matches that `generation` plays on all its islands."""
        return sum(island.schedule_shape[0] for island in split_islands(generation))

    def record_match(self, generation: Generation, match_index: int) -> Replay:
        """Return a replay of match `match_index` of `generation`, exactly as evolution runs it."""
        for island in split_islands(generation):
            if match_index < island.schedule_shape[0]:
                break
            match_index -= island.schedule_shape[0]
        return _record_island_match(island, match_index, island.settings.player_count * _ENTITIES_PER_PLAYER)


def _record_island_match(island: Generation, match_index: int, entity_capacity: int) -> Replay:
    """Record match `match_index` of `island`. If it exceeds `entity_capacity` tanks, repeat it with more."""
    epoch = GeneticEpoch(island, 1, entity_capacity)
    workspace = epoch.workspace
    players = workspace.matches.participants[match_index]
    initial_genomes = workspace.population.genomes.take_rows(players)  # before steady-state replacement overwrites them
    world = epoch.run_single_match(match_index)
    entity_count = int(world.state.entity_count)
    if entity_count > entity_capacity:
        return _record_island_match(island, match_index, entity_count)
    frames = Frames.from_world(world)
    respawned = slice(len(players), entity_count)
    genomes = GenomeBatch.from_batches(initial_genomes, workspace.entities.genomes.take_rows(respawned))
    size = island.population.size
    is_breeding = players < 2 * size  # the genome rows are two population buffers, fixed opponents, then fillers
    parent_indices = island.parents.size + np.arange(len(players))  # a non-breeding genome is its own parent
    parent_indices[is_breeding] = island.population.headers["parent_index"][players[is_breeding] % size]
    parents = GenomeBatch.from_batches(
        GenomeBatch.from_batches(island.parents, initial_genomes).take_rows(parent_indices),
        genomes.take_rows(workspace.entities.parent_ids[respawned]),
    )
    roles = [Role.POPULATION_MEMBER] * entity_count
    for player_index in np.flatnonzero(~is_breeding):
        is_opponent = players[player_index] < 2 * size + island.fixed_opponents.size
        for entity_id in np.unique(frames.poses["entity_id"][:, player_index]):  # a respawned tank inherits the role
            roles[entity_id] = Role.OPPONENT if is_opponent else Role.FILLER
    return Replay(
        title=f"Generation {island.number:,}",
        game_map=island.get_map(),
        settings=island.settings,
        frames=Frames(frames.poses.copy(), frames.shots.copy()),
        genomes=genomes,
        names=tuple(_ROLE_NAMES.get(role, f"Tank {number}") for number, role in enumerate(roles, 1)),
        colors=tuple(genomes.headers["lineage_id"].tolist()),
        roles=tuple(roles),
        cones=get_effective_cones(genomes, island.settings),
        stats=workspace.entities.stats[:entity_count].copy(),
        ranking=workspace.matches.rankings[match_index].copy(),
        parents=parents,
        teams=tuple(world.teams.tolist()),
    )
