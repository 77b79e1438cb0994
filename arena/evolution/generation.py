"""`Generation`, which holds all the state needed to resume a run or to replay its matches, and its statistics."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

import maps
from arena.brains import Brain, Cone, GenomeBatch, Radar
from arena.brains.brain import MAX_CONE_AREA, HeaderArray
from arena.matches.metrics import STATISTIC_METRICS, MetricValues, compute_generation_metrics
from arena.settings import Settings
from arena.world.state import StatsArray
from maps import Map

RANDOM_ANCESTOR, SEEDED_ANCESTOR = -1, -2  # the `ancestor_index` of a random genome, and of one that was given
EMPTY_BATCH = GenomeBatch.create_empty(0, 0)
MAX_ARCHIVE_SIZE = 16_384  # genomes in `Generation.opponent_archive`
_MAP_COUNTS = {"maze": 12, "rooms": 5, "scatter": 2}  # by generator; finding the enemy is hardest in mazes
_GENERATED_MAPS = [
    f"{generator}:{10**9 + seed}" for seed in range(12) for generator, count in _MAP_COUNTS.items() if seed < count
]
_LOGGED_LINEAGE_COUNT = 12


@dataclass(frozen=True, eq=False)
class Generation:
    """A run's state before generation `number` is evaluated. Every later generation is a pure function of it."""

    number: int
    settings: Settings
    game_map: Map
    seed: int  # of the run
    population: GenomeBatch
    parents: GenomeBatch  # the previous population, to which `parent_index` refers
    phase_start: int = 0  # the number of the generation at which the settings or the map last changed
    fixed_opponents: GenomeBatch = EMPTY_BATCH  # given by the user; they never breed
    benched_genomes: GenomeBatch = EMPTY_BATCH  # removed when the population shrank, fittest first
    undo_target: int | None = None  # the number of the generation before the last change
    opponent_archive: GenomeBatch = EMPTY_BATCH  # past elites that the algorithm keeps as opponents, oldest first

    @property
    def phase_age(self) -> int:
        """The number of generations since the last change."""
        return self.number - self.phase_start

    @property
    def checksum(self) -> str:
        """A digest of the population's genomes."""
        return self.population.compute_checksum()

    @property
    def is_random(self) -> bool:
        """Whether this is the first generation of a random population."""
        return bool(self.population.headers["ancestor_index"][0] == RANDOM_ANCESTOR)

    @property
    def is_checkpoint(self) -> bool:
        """Whether this generation is stored permanently, which is at phase ages 0, 1, 2, 3, 4, 6, 8, 12, 16..."""
        return self.count_until_checkpoint(0) == 0

    def count_until_checkpoint(self, min_count: int = 1) -> int:
        """Return the number of generations to the first checkpoint that is at least `min_count` ahead."""
        age = self.phase_age + min_count
        stride = get_sampling_stride(age, per_doubling=2)
        return min_count + -age % stride  # `-age % stride` is the distance to the next multiple of `stride`

    def get_map(self, offset: int = 0) -> Map:
        """Return the map of the generation `offset` after this one."""
        rotation = get_map_rotation(self.settings, self.game_map)
        return rotation[(self.phase_age + offset) % len(rotation)]

    @property
    def schedule_shape(self) -> tuple[int, int]:
        """The match count over all rounds, and the players per match, if the population plays as one island."""
        player_count = self.settings.player_count
        members_per_arena = math.ceil(player_count / self._player_stride)  # the other players are fixed opponents
        arena_count = math.ceil(self.population.size / members_per_arena)
        if self.settings.team_size == 1:  # without teams, arenas shrink to spread the population evenly
            player_count = min(player_count, math.ceil(self.population.size / arena_count) * self._player_stride)
        return arena_count * self.settings.rounds, player_count

    @property
    def filler_count(self) -> int:
        """The player slots in one round that neither the population nor fixed opponents fill."""
        match_count, player_count = self.schedule_shape
        arena_count = match_count // self.settings.rounds
        members_per_arena = math.ceil(player_count / self._player_stride)
        return arena_count * members_per_arena - self.population.size

    @property
    def _player_stride(self) -> int:
        return 2 if self.fixed_opponents.size else 1  # fixed opponents take every second player slot

    def export_champion(self, genome_index: int) -> Brain:
        """Return the brain at `genome_index`, named as this generation's champion, with the radar that it played with.

        With `radar_shape="fixed"` its radar genes were never under selection, so the settings' cone replaces them.
        """
        settings = self.settings
        brain = self.population.get_brain(genome_index, f"champion of generation {self.number}")
        if settings.radar_shape != "fixed":
            return brain
        cone = Cone(field=settings.radar_field, range=settings.radar_range)
        is_capped = settings.radar_limit == "capped" and cone.area <= MAX_CONE_AREA
        return replace(brain, radar=Radar(chassis=cone, turret=cone, capped=is_capped))


def get_map_rotation(settings: Settings, game_map: Map) -> list[Map]:
    """Return the maps that a run cycles through: `game_map` and, with `settings.rotation`, a fixed list of others."""
    return [game_map, *map(maps.load, [*maps.BUILT_IN_MAPS, *_GENERATED_MAPS] if settings.rotation else [])]


def get_sampling_stride(age: int, per_doubling: int) -> int:
    """Return the stride at `age` that samples `per_doubling` generations per doubling, so history grows as log(age)."""
    return 1 << max(age.bit_length() - per_doubling.bit_length(), 0)


def split_islands(generation: Generation) -> list[Generation]:
    """Return a generation for each island of `generation`, with its slice of the population and a seed of its own."""
    if generation.settings.islands == 1:
        return [generation]
    population = generation.population
    spans = pairwise(get_island_boundaries(population.size, generation.settings.islands))
    return [
        replace(generation, seed=generation.seed ^ (index << 40), population=population.take_rows(slice(*span)))
        for index, span in enumerate(spans)
    ]


def get_island_boundaries(population_size: int, island_count: int) -> list[int]:
    """Return the first genome index of each of `island_count` islands, followed by `population_size`."""
    return [population_size * index // island_count for index in range(island_count + 1)]


def merge_opponent_archives(archives: Sequence[GenomeBatch]) -> GenomeBatch:
    """Concatenate the newest genomes of `archives`, giving each non-empty one an equal share of `MAX_ARCHIVE_SIZE`."""
    archives = [archive for archive in archives if archive.size]
    newest = [archive.take_rows(slice(-max(MAX_ARCHIVE_SIZE // len(archives), 1), None)) for archive in archives]
    return GenomeBatch.from_batches(EMPTY_BATCH, *newest)


@dataclass(frozen=True)
class GenerationStats:
    """The statistics of one generation."""

    generation: int
    metrics: MetricValues  # of `STATISTIC_METRICS`
    lineage_fractions: list[tuple[int, float]]  # the ID and population fraction of the largest lineages, descending

    @classmethod
    def from_population(
        cls,
        number: int,
        settings: Settings,
        headers: HeaderArray,
        total_stats: StatsArray,
        mean_fitness: float,
        max_fitness: float,
    ) -> GenerationStats:
        """Summarize generation `number` from its `headers`, one per genome, and `total_stats`, one per island."""
        lineage_ids, sizes = np.unique(headers["lineage_id"], return_counts=True)
        largest = np.argsort(-sizes, kind="stable")[:_LOGGED_LINEAGE_COUNT]
        fractions = zip(lineage_ids[largest].tolist(), (sizes[largest] / len(headers)).tolist(), strict=True)
        metrics = compute_generation_metrics(headers, total_stats, settings, mean_fitness, max_fitness)
        return cls(number, metrics, list(fractions))

    @classmethod
    def from_stored(cls, number: int, metrics: Mapping[str, Any], lineage_fractions: Iterable[Any]) -> GenerationStats:
        """Build generation `number` from decoded JSON. `metrics` and `lineage_fractions` must hold numbers."""
        values = {key: None if metrics[key] is None else float(metrics[key]) for key in STATISTIC_METRICS}
        return cls(number, values, [(int(lineage_id), float(fraction)) for lineage_id, fraction in lineage_fractions])
