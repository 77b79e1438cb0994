"""An online genetic algorithm that evaluates one chromosome per match, and trials that measure how fast it learns.

Each gene of a chromosome names a whole tactic, as `role:tactic`, and a chromosome decodes into a rule brain.
The algorithm follows Pereira, Crocomo, Toledo and Simões.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, lru_cache
from itertools import chain
from pathlib import Path
from random import Random
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import AfterValidator, Field

from arena.brains import EVOLVED_BASELINES, STYLE_EXAMPLES, Brain, GenomeBatch, Radar, load_brain
from arena.evolution.operators.offspring import combine_modules
from arena.matches.duels import compute_outcomes
from arena.matches.runner import run_matches
from arena.matches.schedule import Schedule, derive_seeds
from arena.settings import Settings
from arena.world.constants import TICKS_PER_SECOND
from arena.world.state import StatsArray
from classifier.jit import BoolArray, FloatArray, SeedArray
from classifier.notation import suggest_spelling
from maps import Map
from maps.validation import ValidatedModel, read_toml

_MODULE_ROLES = ("driver", "gunner")  # their tactics name the brains that supply the movement and the turret module
LEARNER_ROLES = (*_MODULE_ROLES, "order")
MAX_CHROMOSOME_LENGTH = 1000


@cache
def _load_tactic_definitions() -> dict[str, Any]:
    return dict(read_toml(Path(__file__).with_name("tactics.toml"))["roles"])


@cache
def load_tactic_library() -> dict[str, list[str]]:
    """Return the valid genes for each role, with the roles in the order in which they are applied."""
    tactic_names = dict.fromkeys(_MODULE_ROLES, (*STYLE_EXAMPLES, *EVOLVED_BASELINES)) | _load_tactic_definitions()
    return {role: [f"{role}:{name}" for name in names] for role, names in tactic_names.items()}


def get_novice_roles() -> list[str]:
    """Return the roles from which the ladder's novices are built."""
    return [role for role in load_tactic_library() if role not in LEARNER_ROLES]


def get_gene_role(gene: str) -> str:
    """Return the part of `gene` before the colon."""
    return gene.partition(":")[0]


def _validate_gene(gene: str) -> str:
    library = load_tactic_library()
    if gene not in library.get(get_gene_role(gene), ()):
        raise ValueError(f"{gene[:40]!r} is not a tactic; {suggest_spelling(gene, chain(*library.values()))}")
    return gene


type Gene = Annotated[str, AfterValidator(_validate_gene)]
type Chromosome = Annotated[tuple[Gene, ...], Field(max_length=MAX_CHROMOSOME_LENGTH)]


def generate_chromosomes(seed: int, count: int, length: int, roles: Sequence[str] = LEARNER_ROLES) -> list[Chromosome]:
    """Return `count` chromosomes of `length` genes drawn from `seed`: each a random tactic of one of `roles`."""
    rng = Random(seed)
    return [tuple(rng.choice(load_tactic_library()[rng.choice(roles)]) for _ in range(length)) for _ in range(count)]


def get_expressed_genes(genes: Sequence[str]) -> tuple[str, ...]:
    """Return the last of `genes` for each role, in the library's order of roles. The others have no effect."""
    last_genes = {get_gene_role(gene): gene for gene in genes}
    return tuple(last_genes[role] for role in load_tactic_library() if role in last_genes)


def decode_chromosome(genes: Sequence[str]) -> Brain:
    """Return the rule brain that `genes` express: its modules' rules, followed by the rules of the other tactics."""
    return _build_brain(get_expressed_genes(genes))


@lru_cache(maxsize=1024)
def _build_brain(expressed_genes: tuple[str, ...]) -> Brain:
    """Return the brain for `expressed_genes`, which has at most one "role:tactic" for each role.

    The tactics of `_MODULE_ROLES` name built-in brains, which supply the movement and the turret rules. The others
    name entries of tactics.toml, which append rules or replace radar cones.
    """
    tactic_names = dict(gene.split(":") for gene in expressed_genes)
    donors = [load_brain(tactic_names.pop(role)) for role in _MODULE_ROLES if role in tactic_names]
    base = combine_modules(donors[0], donors[-1]) if donors else Brain.from_rules()
    rules: list[str] = base.format_genes()
    cones = dict(base.radar)
    for role, name in tactic_names.items():
        tactic = dict(_load_tactic_definitions()[role][name])
        rules += tactic.pop("rules", ())
        cones |= tactic  # a tactic's other keys are radar fields
    return replace(Brain.from_rules(*rules, name="Rival"), radar=Radar(**cones))


POPULATION_SIZE = 4
MOVING_AVERAGE_WINDOW = 10  # matches
EARLY_MATCH_COUNT = 20  # matches over which an initial win rate is measured
_BRACKET_SIZE = 8  # random candidates for each member of the initial population
# Multipliers of the mutation rate, indexed by a generation's losses. One match is too noisy an evaluation to reject
# harmful mutations, so the algorithm mutates only while it is losing.
_MUTATION_SCALE_BY_LOSSES = (0, 0, 0, 3, 8)
_MAX_LOSING_FITNESS = 0.5


class OnlineGAConfig(NamedTuple):
    gene_count: int = 100
    mutation_rate: float = 0.05
    use_selection: bool = True  # if False, trials pick each elite at random; the initial brackets are still played


def has_won(stats: StatsArray) -> bool:
    """Return whether the first side of the duel `stats`, (2,), outlived the second, and the second died."""
    return bool(compute_outcomes(stats) > 0 and stats["life"][1] <= 0)


def compute_duel_fitness(stats: StatsArray, settings: Settings) -> float:
    """Return the first side's fitness in the duel `stats`, (2,): 1 - t / 2 for a win, and otherwise t / 2.

    t is the duration as a fraction of `settings.time_limit`, so a fast win and a slow loss score higher.
    """
    duration = min(float(stats["ticks"].max() / round(settings.time_limit * TICKS_PER_SECOND)), 1)
    return 1 - duration / 2 if has_won(stats) else duration / 2


def _inherit_gene(rng: Random, parent_genes: tuple[str, str], mutation_rate: float) -> str:
    """Pick one of `parent_genes` and, with probability `mutation_rate`, change it to another tactic of its role."""
    gene = parent_genes[rng.random() < 0.5]
    if rng.random() < mutation_rate:
        return rng.choice([other for other in load_tactic_library()[get_gene_role(gene)] if other != gene])
    return gene


class OnlineGA(ValidatedModel):
    """The algorithm's immutable state. Play a match with `current_brain`, then continue with the result of `tell`."""

    seed: int
    mutation: Annotated[float, Field(ge=0, le=1)]  # probability per gene, before `_MUTATION_SCALE_BY_LOSSES`
    population: Annotated[tuple[Chromosome, ...], Field(min_length=POPULATION_SIZE, max_length=POPULATION_SIZE)]
    scores: Annotated[tuple[float, ...], Field(max_length=POPULATION_SIZE - 1)] = ()  # of the members evaluated so far
    generation: int = 0

    @classmethod
    def from_seed(cls, seed: int, config: OnlineGAConfig, settings: Settings, game_map: Map) -> Self:
        """Return generation 0: the winners of single-elimination brackets of chromosomes drawn from `seed`.

        Each pairing is one duel on `game_map` under `settings`, and a draw advances the first of the pair.
        """
        candidates = generate_chromosomes(seed, POPULATION_SIZE * _BRACKET_SIZE, config.gene_count)
        genomes = GenomeBatch.from_brains([decode_chromosome(genes) for genes in candidates])
        survivors = np.arange(len(candidates))
        while len(survivors) > POPULATION_SIZE:
            pairs = survivors.reshape(-1, 2)
            # The number of pairs, in the seed's high bits, gives each round of the bracket its own seeds.
            schedule = Schedule(pairs, derive_seeds(seed + (len(pairs) << 40), len(pairs)))
            outcomes = compute_outcomes(run_matches(genomes, schedule, settings, [game_map], thread_count=1))
            survivors = np.where(outcomes >= 0, pairs[:, 0], pairs[:, 1])
        return cls(seed=seed, mutation=config.mutation_rate, population=tuple(candidates[index] for index in survivors))

    @property
    def current_brain(self) -> Brain:
        """The brain of the next member to be evaluated."""
        return decode_chromosome(self.population[len(self.scores)])

    def tell(self, fitness: float) -> Self:
        """Return the state after `current_brain` has scored `fitness`.

        Once every member has a score, the best is kept, and each other is replaced by its uniform crossover with it.
        """
        scores = (*self.scores, fitness)
        if len(scores) < POPULATION_SIZE:
            return self.model_copy(update={"scores": scores})
        rng = Random(f"{self.seed} {self.generation}")
        mates = list(self.population)
        elite = mates.pop(scores.index(max(scores)))
        loss_count = sum(score <= _MAX_LOSING_FITNESS for score in scores)
        rate = self.mutation * _MUTATION_SCALE_BY_LOSSES[loss_count]
        children = (tuple(_inherit_gene(rng, pair, rate) for pair in zip(elite, mate, strict=False)) for mate in mates)
        return self.model_copy(
            update={"population": (elite, *children), "scores": (), "generation": self.generation + 1}
        )


class LearningCurves(NamedTuple):
    """The results of adaptation trials. Both arrays are (trial_count, match_count)."""

    won: BoolArray
    fitness: FloatArray

    def compute_equilibrium_point(self, streak_length: int) -> float:
        """Return the mean number, from 1, of the match that starts a trial's first `streak_length` consecutive wins.

        A trial without such a streak counts as `match_count`.
        """
        trial_count, match_count = self.won.shape
        # Append a loss and then a full streak to each trial, so that `argmax` always finds one.
        padded = np.hstack([self.won, np.zeros((trial_count, 1)), np.ones((trial_count, streak_length))])
        streak_starts = sliding_window_view(padded, streak_length, 1).all(axis=2).argmax(axis=1)
        return float(np.minimum(streak_starts + 1, match_count).mean())

    @property
    def early_win_rate(self) -> float:
        """The win rate in the first `EARLY_MATCH_COUNT` matches."""
        return float(self.won[:, :EARLY_MATCH_COUNT].mean())

    @property
    def late_win_rate(self) -> float:
        """The win rate in the second half of the matches."""
        return float(self.won[:, self.won.shape[1] // 2 :].mean())

    @property
    def post_swap_win_rates(self) -> tuple[float, float]:
        """The win rates in `EARLY_MATCH_COUNT` matches after the midpoint, and in as many before three quarters."""
        second_half = self.won[:, self.won.shape[1] // 2 :]
        third_quarter = second_half[:, : math.ceil(second_half.shape[1] / 2)]
        return float(second_half[:, :EARLY_MATCH_COUNT].mean()), float(third_quarter[:, -EARLY_MATCH_COUNT:].mean())


def compute_moving_average(values: FloatArray) -> FloatArray:
    """For each match, return the mean of `values`, (trial_count, match_count), over trials and a trailing window."""
    means = values.mean(axis=0)
    window_sums = np.convolve(means, np.ones(MOVING_AVERAGE_WINDOW))[: len(means)]
    return np.asarray(window_sums / np.arange(1, len(means) + 1).clip(1, MOVING_AVERAGE_WINDOW))


def run_adaptation_trials(
    opponents: Sequence[Brain],
    seeds: SeedArray,
    config: OnlineGAConfig,
    settings: Settings,
    game_map: Map,
    thread_count: int | None,
) -> LearningCurves:
    """Run a trial for each of `seeds`, in which a new `OnlineGA` with `config` duels each of `opponents` in order.

    The trials advance in lockstep, so that one generation of all of them is one call on `thread_count` threads.
    """
    learners = [OnlineGA.from_seed(seed, config, settings, game_map) for seed in seeds.tolist()]
    control_rng = Random(int(seeds[0]))
    match_seeds = np.array([derive_seeds(seed, len(opponents), 1) for seed in seeds.tolist()])
    curves = LearningCurves(np.zeros(match_seeds.shape, bool), np.zeros(match_seeds.shape))
    for start in range(0, len(opponents), POPULATION_SIZE):
        batch = opponents[start : start + POPULATION_SIZE]
        members = [decode_chromosome(genes) for learner in learners for genes in learner.population[: len(batch)]]
        member_indices = np.arange(len(members)).reshape(len(learners), len(batch))
        # (trial, match, 2): member i of each trial meets opponent i of `batch`, whose genomes follow `members`.
        pairs = np.dstack([member_indices, len(members) + member_indices % len(batch)])
        schedule = Schedule(pairs, match_seeds[:, start : start + POPULATION_SIZE], is_per_tank=True)
        stats = run_matches(GenomeBatch.from_brains([*members, *batch]), schedule, settings, [game_map], thread_count)
        for trial, offset in np.ndindex(schedule.shape):
            curves.won[trial, start + offset] = has_won(stats[trial, offset])
            curves.fitness[trial, start + offset] = fitness = compute_duel_fitness(stats[trial, offset], settings)
            learners[trial] = learners[trial].tell(fitness if config.use_selection else control_rng.random())
    return curves
