"""Match schedules: which genomes play each match, with which seed and on which map."""

import math
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from classifier.jit import BoolArray, IndexArray, SeedArray


def derive_seeds(seed: int, count: int, *stream_ids: int) -> SeedArray:
    """Return `count` independent 63-bit seeds from `seed`. Different `stream_ids` give independent sequences.

    A larger `count` extends the sequence without changing its prefix.
    """
    words = np.random.SeedSequence([int(seed) % 2**64, *stream_ids]).generate_state(count, np.uint64)
    return (words >> np.uint64(1)).astype(np.int64)


class SeedStream:
    """Random arrays that depend only on `seed`, `stream_ids` and the sequence of calls, on any NumPy version."""

    def __init__(self, seed: int, *stream_ids: int) -> None:
        self._bits = np.random.PCG64(np.random.SeedSequence([int(seed) % 2**64, *stream_ids]))

    def draw_seeds(self, shape: int | tuple[int, ...]) -> SeedArray:
        """Return uniform 63-bit integers of `shape`."""
        return (self._bits.random_raw(shape) >> np.uint64(1)).astype(np.int64)

    def draw_indices(self, shape: int | tuple[int, ...], stop: int | IndexArray) -> IndexArray:
        """Return integers of `shape`, uniform from 0 to `stop` exclusive, which is broadcast to `shape`."""
        return self.draw_seeds(shape) % stop

    def draw_flags(self, shape: int | tuple[int, ...], probability: float) -> BoolArray:
        """Return flags of `shape`, each set with `probability`."""
        return self.draw_seeds(shape) >> 10 < probability * 2**53


class Schedule:
    """An n-dimensional array of matches.

    `participants` holds genome indices, with shape (*shape, side_count). `seeds`, `map_indices` and `rotations` have
    one value for each match; all four are broadcast to a common `shape`. In a match with rotation r, player index i
    is taken by participant (i + r) % side_count. Each participant is a team of `Settings.team_size` copies of its
    genome, or a single tank if `is_per_tank` is set.
    """

    def __init__(
        self,
        participants: ArrayLike,
        seeds: ArrayLike,
        map_indices: ArrayLike = 0,
        rotations: ArrayLike = 0,
        is_per_tank: bool = False,
    ) -> None:
        *group_shape, self.side_count = np.shape(participants)
        self.shape = np.broadcast_shapes(group_shape, np.shape(seeds), np.shape(map_indices), np.shape(rotations))
        self.participants: IndexArray = np.full((*self.shape, self.side_count), participants, np.int64)
        self.seeds: SeedArray = np.full(self.shape, seeds, np.int64)
        self.map_indices: IndexArray = np.full(self.shape, map_indices, np.int64)
        self.rotations: IndexArray = np.full(self.shape, rotations, np.int64)
        self.is_per_tank = is_per_tank

    @classmethod
    def from_groups(
        cls, groups: ArrayLike, match_count: int, seeds: SeedArray | int, map_indices: ArrayLike = 0
    ) -> Self:
        """Schedule `match_count` matches for each row of `groups`, (..., side_count). The shape is (..., match_count).

        Each seed is played in every rotation before the next, so that no spawn position favors a participant.
        `seeds` and `map_indices` are broadcast to (..., ceil(match_count / side_count)). If `seeds` is a single
        integer, that many independent seeds are derived from it.
        """
        *group_shape, side_count = np.shape(groups)
        seed_shape = (*group_shape, math.ceil(match_count / side_count))
        if not isinstance(seeds, np.ndarray):
            seeds = derive_seeds(seeds, math.prod(seed_shape)).reshape(seed_shape)
        seed_indices, rotations = np.divmod(np.arange(match_count), side_count)
        return cls(
            np.expand_dims(groups, -2),
            np.broadcast_to(seeds, seed_shape)[..., seed_indices],
            np.broadcast_to(map_indices, seed_shape)[..., seed_indices],
            rotations,
        )

    @classmethod
    def cross(
        cls,
        entrants: ArrayLike,
        opponents: ArrayLike,
        match_count: int,
        seeds: SeedArray | int,
        map_indices: ArrayLike = 0,
    ) -> Self:
        """Schedule `match_count` duels for each of the genome indices `entrants` against each of `opponents`.

        The shape is (len(entrants), len(opponents), match_count). `seeds` and `map_indices` are as in `from_groups`.
        """
        pairs = np.stack(np.broadcast_arrays(np.expand_dims(entrants, 1), opponents), axis=-1)
        return cls.from_groups(pairs, match_count, seeds, map_indices)

    @classmethod
    def round_robin(cls, genome_count: int, match_count: int, seed: int) -> Self:
        """Schedule `match_count` duels for each pair of `genome_count` genomes, with seeds derived from `seed`.

        The shape is (pair_count, match_count), with the pairs in lexicographic order.
        """
        return cls.from_groups(np.column_stack(np.triu_indices(genome_count, 1)), match_count, seed)

    @classmethod
    def self_play(cls, genome_count: int, tank_count: int, seeds: SeedArray, map_indices: ArrayLike = 0) -> Self:
        """Schedule matches among `tank_count` copies of each of `genome_count` genomes.

        Each genome plays once for each of `seeds` and `map_indices`, so the shape is (genome_count, len(seeds)).
        """
        copies = np.arange(genome_count).repeat(tank_count).reshape(genome_count, 1, tank_count)
        return cls(copies, seeds, map_indices, is_per_tank=True)

    @property
    def player_order(self) -> IndexArray:
        """For each match and player index, the position in `participants` that plays there: (*shape, side_count)."""
        return np.asarray((self.rotations[..., None] + np.arange(self.side_count)) % self.side_count)

    @property
    def seed_indices(self) -> IndexArray:
        """For each match, the serial number of its seed, which the consecutive rotations of a group share."""
        return np.asarray(np.cumsum(self.rotations == 0) - 1).reshape(self.shape)
