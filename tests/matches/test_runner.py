import numpy as np
import pytest

import maps
from arena import Settings, battle, load_brain
from arena.brains import GenomeBatch
from arena.matches.runner import run_matches
from arena.matches.schedule import Schedule, derive_seeds
from arena.matches.stats import merge_team_stats

BRAINS = [load_brain(name) for name in ("hunter", "wolf", "ranger", "roamer")]
GENOMES = GenomeBatch.from_brains(BRAINS)


@pytest.mark.parametrize("thread_count", [1, 3])
@pytest.mark.parametrize(("team_size", "side_count"), [(1, 2), (1, 3), (2, 2), (3, 3)])
def test_stats_equal_those_of_separate_battles_in_participant_order(team_size, side_count, thread_count):
    settings = Settings(team_size=team_size, tanks=6, life=5)
    game_maps = [maps.load("open"), maps.Map(width=1500, height=300), maps.load("maze"), maps.load("rooms")]
    groups = np.random.default_rng(0).integers(0, len(BRAINS), (18, side_count))
    schedule = Schedule.from_groups(groups, side_count, 5, np.arange(18)[:, None] % len(game_maps))
    stats = run_matches(GENOMES, schedule, settings, game_maps, thread_count)
    assert stats.shape == (18, side_count, side_count)
    for index, (group, seed) in enumerate(zip(groups, derive_seeds(5, 18), strict=True)):
        for rotation in range(side_count):
            brains = [BRAINS[genome_index] for genome_index in np.roll(group, -rotation)] * team_size
            match = battle(brains, game_maps[index % len(game_maps)], seed, settings=settings)
            expected = np.roll(merge_team_stats(match.stats.reshape(team_size, side_count).T), rotation)
            assert stats[index, rotation].tolist() == expected.tolist()


def test_self_play_returns_one_record_per_tank_despite_teams():
    settings = Settings(team_size=2, life=5)
    stats = run_matches(GENOMES, Schedule.self_play(4, 6, np.array([3, 9])), settings, [maps.load()])
    assert stats.shape == (4, 2, 6)
    assert stats[1, 1].tolist() == battle([BRAINS[1]] * 6, seed=9, settings=settings).stats.tolist()


def test_empty_schedule_returns_empty_stats():
    assert run_matches(GENOMES, Schedule.round_robin(1, 4, 0), Settings(), [maps.load()]).shape == (0, 4, 2)


def test_cross_gives_every_entrant_the_same_opponents_seeds_and_maps():
    schedule = Schedule.cross([0, 1], [2, 3], 3, np.array([[10, 11], [12, 13]]), [[4], [5]])
    assert schedule.participants[:, :, 0].tolist() == [[[0, 2], [0, 3]], [[1, 2], [1, 3]]]
    assert schedule.seeds.tolist() == [[[10, 10, 11], [12, 12, 13]]] * 2
    assert schedule.map_indices.tolist() == [[[4, 4, 4], [5, 5, 5]]] * 2
    assert schedule.rotations.tolist() == [[[0, 1, 0]] * 2] * 2
