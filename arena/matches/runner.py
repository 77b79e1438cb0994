"""Runs a schedule of matches on several threads and collects their stats, without recording."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from arena.brains import GenomeBatch
from arena.matches.schedule import Schedule
from arena.matches.stats import merge_team_stats
from arena.parallel.executors import resolve_thread_count, run_on_threads
from arena.settings import Settings
from arena.world.spawn import reset_match
from arena.world.state import STATS_DTYPE, StatsArray, World, create_world
from arena.world.step import is_cancelled, run_to_end
from arena.world.terrain import get_terrain
from classifier.jit import IndexArray, IntArray, SeedArray, kernel
from classifier.jit.intrinsics import atomic_fetch_add
from maps import Map

_MIN_TANKS_PER_THREAD = 32  # summed over matches; less work does not repay waking a thread


def run_matches(
    genomes: GenomeBatch,
    schedule: Schedule,
    settings: Settings,
    maps: Sequence[Map],
    thread_count: int | None = None,
    sighting_mask: int = 0,
) -> StatsArray:
    """Run every match of `schedule`, whose indices refer to `genomes` and `maps`, on up to `thread_count` threads.

    Returns one record for each entry of `schedule.participants`, in the same shape and order whatever the rotation.
    A team's record is the merged stats of its tanks. `sighting_mask` holds the signals that count as `sighting_ticks`.
    """
    team_size = 1 if schedule.is_per_tank else settings.team_size
    tank_count = schedule.side_count * team_size
    seeds = schedule.seeds.ravel()
    sides = np.tile(schedule.player_order.reshape(-1, schedule.side_count), team_size)
    genome_indices = np.take_along_axis(schedule.participants.reshape(-1, schedule.side_count), sides, axis=1)
    stats = np.zeros((len(seeds), schedule.side_count, team_size), STATS_DTYPE)
    # One queue for each map: the map, its match indices, and a shared counter of the matches claimed.
    queues = [
        (maps[map_index], np.flatnonzero(schedule.map_indices == map_index), np.zeros(1, np.int64))
        for map_index in np.unique(schedule.map_indices)
    ]
    unstarted_queues = iter(queues)

    def run_queues(cancel_flag: IntArray) -> None:
        """Run matches from the queues on this thread, until none is left or `cancel_flag[0]` is set."""
        worlds: dict[tuple[float, float], World] = {}  # a world's buffers depend only on the size of its map
        # Each thread takes whole maps while any is unstarted, and then shares those that other threads are running.
        for game_map, match_indices, counter in chain(unstarted_queues, queues):
            if counter[0] >= len(match_indices) or cancel_flag[0]:
                continue
            size = game_map.width, game_map.height
            if size not in worlds:
                worlds[size] = create_world(settings, game_map, tank_count, genomes.capacity, cancel_flag=cancel_flag)
                worlds[size].state.sighting_mask = sighting_mask
            world = worlds[size]._replace(terrain=get_terrain(game_map, tank_count))
            run_match_queue(world, genomes, genome_indices, sides, seeds, match_indices, counter, stats)

    run_on_threads(min(resolve_thread_count(thread_count), 1 + sides.size // _MIN_TANKS_PER_THREAD), run_queues)
    return (stats if team_size == 1 else merge_team_stats(stats)).reshape(schedule.participants.shape)


@kernel
def run_match_queue(
    world: World,
    genomes: GenomeBatch,
    genome_indices: IndexArray,
    sides: IndexArray,
    seeds: SeedArray,
    match_indices: IndexArray,
    counter: IntArray,
    stats: StatsArray,
) -> None:
    """Run the matches `match_indices` in `world`, claiming each through `counter`, (1,), which threads share.

    `genome_indices` and `sides`, both (match_count, tank_count), give each tank's row in `genomes` and its side.
    `seeds` is (match_count,). The results are written to `stats`, (match_count, side_count, team_size).
    """
    while True:
        position = atomic_fetch_add(counter, 0, 1)
        if position >= len(match_indices) or is_cancelled(world):
            return
        match_index = match_indices[position]
        reset_match(world, genomes, genome_indices[match_index], seeds[match_index])
        run_to_end(world)
        for tank_index in range(world.state.player_count):
            stats[match_index, sides[match_index, tank_index], tank_index // stats.shape[1]] = world.stats[tank_index]
