"""The league: small niches that breed separately, most of them constrained to a style, and play all past leaders.

A generation is a race (`league_race`) against sampled opponents (`league_opponents`), then `league_breeding`.
"""

import math
from dataclasses import replace

import numpy as np

from arena.brains import Brain, GenomeBatch
from arena.brains.batch import update_input_masks
from arena.brains.brain import RULE_BRAIN, HeaderArray
from arena.evolution import niches
from arena.evolution.algorithms import league_fitness
from arena.evolution.algorithms.league_breeding import breed_offspring
from arena.evolution.algorithms.league_opponents import sample_opponents
from arena.evolution.algorithms.league_race import NicheRace, RaceResult, count_duels, count_parents
from arena.evolution.algorithms.protocol import Algorithm, Epoch, EpochResult, register_algorithm
from arena.evolution.fitness import FitnessFunction
from arena.evolution.generation import MAX_ARCHIVE_SIZE, Generation
from arena.evolution.niches import assign_niches, interleave_niches, rank_within_niches, select_elites
from arena.evolution.pruning import prune_without_loss
from arena.evolution.racing import EvaluationConfig, Rungs, run_successive_halving
from arena.matches.duels import compute_outcomes
from arena.matches.replay import Replay
from arena.matches.schedule import SeedStream, derive_seeds
from arena.matches.stats import sum_stats
from arena.settings import Settings
from arena.world.state import STATS_DTYPE, StatsArray
from classifier.jit import FloatArray, IndexArray

_RACE_STREAM, _BREEDING_STREAM, _EVALUATION_STREAM, _CHAMPION_STREAM = range(4)  # IDs of a generation's random streams
_FINALIST_COUNT = 6
_FINAL_OPPONENT_COUNT = 256
_SHAPED_REWARD_WEIGHT = 0.1  # wins decide the title, and the shaped reward only reduces variance
_NICHE_CONSTRAINT_WEIGHT = 0.4  # wins are about this fraction of the reward that constraints are tuned to
_CHAMPION_RULE_COUNT = 14  # the target of pruning; a third more in teams
_CHAMPION_NODE_COUNT = 43
_RECORDABLE_MATCH_COUNT = 4


@register_algorithm("league")
class LeagueAlgorithm(Algorithm):
    """One niche for each of `settings.styles`, with an archive of past elites as persistent state."""

    rotates_maps = True
    max_epoch_length = 1  # every generation extends the archive, which the islands share
    thorough_from_generation = 32

    def start_epoch(self, island: Generation, generation_count: int) -> Epoch:
        """Return the epoch that starts from `island`. `generation_count` is 1."""
        return LeagueEpoch(island)

    def finish_epoch(self, generation: Generation) -> Generation:
        """Return `generation`, with each niche's leader added to the opponent archive.

        A full archive first drops a random quarter of its genomes.
        """
        archive = generation.opponent_archive
        leaders = generation.population.take_rows(select_elites(generation.population.headers, 1))
        if archive.size + leaders.size > MAX_ARCHIVE_SIZE:
            shuffled = np.argsort(derive_seeds(generation.seed, archive.size, generation.number))
            archive = archive.take_rows(np.sort(shuffled[archive.size // 4 :]))
        return replace(generation, opponent_archive=GenomeBatch.from_batches(archive, leaders))

    def count_recordable_matches(self, generation: Generation) -> int:
        """Return the number of matches among elites, which is the same for every `generation`."""
        return _RECORDABLE_MATCH_COUNT

    def record_match(self, generation: Generation, match_index: int) -> Replay:
        """Record match `match_index` among the elites of `generation`; its real matches mostly test new mutants."""
        settings = generation.settings
        side_count = settings.side_count if settings.team_size > 1 else max(settings.tanks, len(settings.styles))
        end = (match_index + 1) * side_count
        elites = select_elites(generation.population.headers, math.ceil(end / len(settings.styles)))
        seed = int(derive_seeds(generation.seed, 1, generation.number, match_index, 0)[0])
        sides = np.resize(elites, end)[-side_count:]
        return niches.record_league_match(generation, sides, generation.get_map(match_index), seed)

    def check_population(self, headers: HeaderArray, settings: Settings) -> None:
        """Raise ValueError if a niche index in `headers` is not an index into `settings.styles`."""
        invalid = np.setdiff1d(headers["lineage_id"], np.arange(len(settings.styles)))
        if len(invalid):
            raise ValueError(f"a tank's lineage must be 0 to {len(settings.styles) - 1}, got {invalid[0]}")

    def order_survivors(self, headers: HeaderArray, ranking: IndexArray) -> IndexArray:
        """Return `ranking` interleaved by the niches of `headers`, so that all shrink equally."""
        return interleave_niches(headers["lineage_id"], ranking)

    def import_founders(
        self, headers: HeaderArray, ranking: IndexArray, settings: Settings, source: Generation | None
    ) -> IndexArray:
        """Give `headers` their niches in `source`, matched by name to `settings`, and interleave `ranking` by them."""
        if source and source.settings.has_niches:
            headers["lineage_id"] = source.population.headers["lineage_id"]
            ranking = self.order_survivors(headers, ranking)
        niches.remap_niches(headers, settings, source.settings if source else None)
        return ranking

    def start_phase(self, generation: Generation, previous: Generation | None) -> Generation:
        """Return `generation` with every genome in a niche: that of the same name in `previous`, if there is one."""
        settings = generation.settings
        if previous:
            assign_niches(generation.population.headers, settings, previous.settings)
            niches.remap_niches(generation.benched_genomes.headers, settings, previous.settings)
            niches.assign_missing_niches(generation.benched_genomes.headers, len(settings.styles))
        else:  # `import_founders` has already remapped founders to `settings`
            assign_niches(generation.population.headers, settings, None if generation.is_random else settings)
        return generation

    def compute_duel_rewards(self, duels: StatsArray, settings: Settings) -> FloatArray:
        """Return 1 for each of `duels`, shape (..., 2), that the first side won, plus a small shaped reward."""
        shaped_rewards = league_fitness.compute_duel_rewards(duels, settings)
        return (compute_outcomes(duels) > 0) + _SHAPED_REWARD_WEIGHT * shaped_rewards

    def create_evaluation(
        self, generation: Generation, thread_count: int | None, fitness_function: FitnessFunction | None = None
    ) -> EvaluationConfig:
        """Return an evaluation against opponents like those that `generation` trains against.

        It has the champion's constraints, unless there is a `fitness_function`.
        """
        evaluation = super().create_evaluation(generation, thread_count, fitness_function)
        if not generation.fixed_opponents.size:
            stream = SeedStream(generation.seed, generation.number, _CHAMPION_STREAM)
            evaluation = evaluation._replace(opponents=sample_opponents(generation, _FINAL_OPPONENT_COUNT, stream))
        if fitness_function:
            return evaluation
        return evaluation._replace(constraints=league_fitness.get_champion_constraints(generation.settings))

    def select_candidates(self, generation: Generation, count: int) -> IndexArray:
        """Return about `count` elites of `generation`, equally many from each niche."""
        return select_elites(generation.population.headers, max(count // len(generation.settings.styles), 1))

    def select_finalists(self, latest: Generation, evaluation: EvaluationConfig) -> list[Brain]:
        """Return the best of `latest`, by a longer race than the default unless `evaluation` has a custom fitness."""
        if evaluation.fitness_function:
            return super().select_finalists(latest, evaluation)
        return self.rank_candidates(latest, evaluation, Rungs.LEAGUE_FINALISTS, _FINALIST_COUNT)

    def prune_champion(self, brain: Brain, evaluation: EvaluationConfig) -> Brain:
        """Return `brain` pruned towards a readable size, unless `evaluation` has a custom fitness."""
        return brain if evaluation.fitness_function else prune_to_size(brain, evaluation)


def prune_to_size(brain: Brain, evaluation: EvaluationConfig) -> Brain:
    """Return `brain` pruned towards a champion's gene count, as far as its win rate under `evaluation` holds."""
    gene_count = _CHAMPION_RULE_COUNT if brain.kind == RULE_BRAIN else _CHAMPION_NODE_COUNT
    if evaluation.settings.team_size > 1:
        gene_count = gene_count * 4 // 3
    return prune_without_loss(brain, gene_count, evaluation)


def select_niche_champion(generation: Generation, niche_index: int, evaluation: EvaluationConfig) -> Brain:
    """Return the pruned best brain of niche `niche_index` of `generation`, under `evaluation` and the niche's style."""
    headers = generation.population.headers
    elites = select_elites(headers, Rungs.NICHE[0][0])
    candidates = elites[headers["lineage_id"][elites] == niche_index]
    _, style = generation.settings.styles[niche_index]
    constraints = [
        constraint._replace(weight=constraint.weight * _NICHE_CONSTRAINT_WEIGHT)
        for constraint in league_fitness.get_niche_constraints(style, generation.settings)
    ]
    evaluation = evaluation._replace(constraints=constraints)
    ranking = run_successive_halving(generation.population.take_rows(candidates), evaluation, Rungs.NICHE)
    return prune_to_size(generation.export_champion(candidates[ranking[0]]), evaluation)


class LeagueEpoch(Epoch):
    """One generation of `island`: a race within each niche, then offspring in place of all but its best."""

    def __init__(self, island: Generation) -> None:
        self._island = replace(island, population=island.population.take_rows(slice(None)))
        assign_niches(self._island.population.headers, island.settings, island.settings)  # an island may lack a niche
        update_input_masks(self._island.population)
        self._thread_count = 1
        self._stats = np.zeros(island.population.size, STATS_DTYPE)
        self._tank_ticks = 0

    def evaluate_population(self, thread_count: int) -> StatsArray:
        """Return each genome's stats over equally many duels, played on `thread_count` threads, without a race."""
        self._thread_count = thread_count
        race = NicheRace(self._island, self._create_stream(_EVALUATION_STREAM), thread_count)
        duels = race.play_duels(np.arange(self._island.population.size), count_duels(self._island, 1))
        self._stats = sum_stats(duels[..., 0], 1)
        self._tank_ticks += race.tank_ticks
        return self._stats

    def breed_population(self, fitness: FloatArray | None = None) -> None:
        """Keep each niche's best, by `fitness` or if None by a race, and replace the rest with offspring."""
        population = self._island.population
        headers = population.headers
        if fitness is None:
            race = NicheRace(self._island, self._create_stream(_RACE_STREAM), self._thread_count)
            result = race.run()
            self._tank_ticks += race.tank_ticks
        else:
            result = RaceResult(
                np.argsort(-fitness, kind="stable"), fitness, np.ones(len(fitness)), fitness, self._stats
            )
        headers["fitness_estimate"] = result.estimates
        headers["sample_weight"] = result.weights
        settings = self._island.settings
        is_parent = rank_within_niches(headers["lineage_id"], result.ranking) < count_parents(settings, len(headers))
        ranking = interleave_niches(headers["lineage_id"], result.ranking)
        parent_indices = ranking[is_parent[ranking]]
        # In a niche of one genome, the offspring must replace its parent, or nothing would ever change.
        survivor_indices = parent_indices if len(headers) >= 2 * len(settings.styles) else parent_indices[:0]
        survivors = population.take_rows(survivor_indices)
        survivors.headers["parent_index"] = survivor_indices
        child_niches = np.arange(survivors.size, len(headers)) % len(settings.styles)
        stream = self._create_stream(_BREEDING_STREAM)
        children, screening_ticks = breed_offspring(self._island, parent_indices, child_niches, stream)
        self._tank_ticks += screening_ticks
        fitness_log = np.array([[[result.observed_fitness.mean(), result.observed_fitness.max()]]])
        stats_log = sum_stats(result.stats[None, None], 2)
        next_population = GenomeBatch.from_batches(survivors, children)
        self._result = EpochResult(next_population, population, headers[None], stats_log, fitness_log, self._tank_ticks)

    def run(self, thread_count: int) -> None:
        """Race on `thread_count` threads, and breed."""
        self._thread_count = thread_count
        self.breed_population()

    def get_result(self, logged_steps: list[int]) -> EpochResult:
        """Return the next population, with this generation's logs if `logged_steps` is [0]."""
        population, parents, headers, stats, fitness, tank_ticks = self._result
        return EpochResult(
            population, parents, headers[logged_steps], stats[logged_steps], fitness[logged_steps], tank_ticks
        )

    def _create_stream(self, stream_id: int) -> SeedStream:
        return SeedStream(self._island.seed, self._island.number, stream_id)
