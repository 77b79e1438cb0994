"""Ablation: measure each gene's contribution by duels without it, on the same seeds as the duels with it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from arena.brains import Brain, GenomeBatch, TreeBrain, load_brain
from arena.brains.signals import SENSOR_SIGNALS
from arena.brains.trees import nodes
from arena.experiments.explaining.tracing import ROLLOUT_OPPONENTS, GeneTrace, RolloutBatch, ablate_gene, get_node_types
from arena.matches.baselines import WinRate
from arena.matches.duels import compute_outcomes
from arena.matches.runner import run_matches
from arena.matches.schedule import Schedule, derive_seeds
from arena.settings import Settings
from classifier.jit import BoolArray, IntArray
from classifier.matching import CONDITION_MASK
from maps import Map

_TICK_BUDGET = 14_000_000  # duel ticks of a small rule brain: under two seconds on one core
_RULES_PER_TICK_COST = 250  # evaluating this many rules costs as much as the rest of a tick
_NODES_PER_TICK_COST = 30  # likewise for ticked nodes
_MIN_GAME_COUNT, _MAX_GAME_COUNT = 48, 960  # for each version of the brain
_Z_SCORE = 2.58  # 99%, since a table of 30 rules would have a false positive at 95%
_SEED_STREAM = 2


class AblationResult(NamedTuple):
    win_loss: float  # the fraction of wins lost without the gene; if negative, the fraction lost with it
    margin: float  # a smaller abs(win_loss) is not significant


class AblationSummary(NamedTuple):
    win_rate: WinRate  # of the intact brain
    results: list[AblationResult | None]  # by gene; None for conditions, and for genes beyond the budget


def run_ablation(
    brain: Brain,
    rollouts: RolloutBatch,
    trace: GeneTrace,
    settings: Settings,
    game_maps: Sequence[Map],
    seed: int,
    thread_count: int | None,
) -> AblationSummary:
    """Return the effect of removing each gene of `brain`, in duels with `settings` on `game_maps`.

    Genes that `trace` shows to be unneeded score 0 without duels. The others are tested, in descending order of final
    write rate, until the budget is spent; `rollouts` gives the cost of a duel.
    """
    targets = _find_ablation_targets(brain)
    is_ablatable = find_ablatable_genes(brain)
    is_candidate = (
        trace.is_needed | _propagate_to_ancestors(brain, _find_sole_sensor_readers(brain, settings))
    ) & is_ablatable
    candidates = sorted(
        {gene for gene in targets if is_candidate[gene]}, key=lambda gene: -trace.final_write_rate[gene]
    )
    is_tree = isinstance(brain, TreeBrain)
    brain_cost = trace.match_rate.sum() / _NODES_PER_TICK_COST if is_tree else len(targets) / _RULES_PER_TICK_COST
    # `brain_cost` is relative to the rest of a tick. Each version, including the intact one, needs `_MIN_GAME_COUNT`.
    game_budget = int(_TICK_BUDGET / (rollouts.stats["ticks"].mean() * settings.team_size * (1 + brain_cost)))
    tested = candidates[: max(game_budget // _MIN_GAME_COUNT - 1, 1)]
    versions = [brain, *(ablate_gene(brain, gene) for gene in tested)]
    game_count = min(game_budget // len(versions), _MAX_GAME_COUNT)
    seed_count = max(game_count // (2 * len(ROLLOUT_OPPONENTS) * len(game_maps)), 1)
    intact_wins, *ablated_wins = _count_wins(versions, seed_count, settings, game_maps, seed, thread_count)
    by_target: dict[int, AblationResult | None] = dict.fromkeys(candidates)
    by_target |= {gene: _compare_wins(intact_wins, wins) for gene, wins in zip(tested, ablated_wins, strict=True)}
    results = [
        by_target.get(target, AblationResult(0, 0)) if is_ablatable[gene] else None
        for gene, target in enumerate(targets)
    ]
    return AblationSummary(WinRate(int(intact_wins.sum()), 2 * len(intact_wins)), results)


def find_ablatable_genes(brain: Brain) -> BoolArray:
    """Return whether each gene of `brain` is a rule, an action node or an ancestor of one.

    Conditions are excluded, since removing one would only make its action unconditional.
    """
    if not isinstance(brain, TreeBrain):
        return np.ones(len(brain.genes), bool)
    return _propagate_to_ancestors(brain, get_node_types(brain) == nodes.DO)


def _find_ablation_targets(brain: Brain) -> list[int]:
    """Return the gene to remove in order to test each gene of `brain`.

    In a tree it is the outermost branch that has the same action nodes, whose conditions would otherwise still block.
    """
    targets = list(range(len(brain.genes)))
    if isinstance(brain, TreeBrain):
        actions_before = np.append(0, (get_node_types(brain) == nodes.DO).cumsum()).tolist()
        outermost: dict[tuple[int, int], int] = {}  # by the range of action nodes that a branch contains
        for index in range(len(targets)):
            first, end = actions_before[index], actions_before[nodes.find_branch_end(brain.genes, len(targets), index)]
            if first < end:
                targets[index] = outermost.setdefault((first, end), index)
    return targets


def _propagate_to_ancestors(brain: Brain, flags: BoolArray) -> BoolArray:
    """Return whether each gene of `brain`, or a descendant node, is set in `flags` (gene_count,)."""
    if not isinstance(brain, TreeBrain):
        return flags
    return np.array(
        [flags[index : nodes.find_branch_end(brain.genes, len(flags), index)].any() for index in range(len(flags))]
    )


def _find_sole_sensor_readers(brain: Brain, settings: Settings) -> BoolArray:
    """Return whether each gene is the only reader of a sensor that costs life. It matters even if it never fires."""
    if isinstance(brain, TreeBrain):
        read_masks = np.where(get_node_types(brain) == nodes.IF, brain.signal_genes[:, nodes.MASK], 0)
    else:
        read_masks = brain.signal_genes[:, CONDITION_MASK]
    is_sole_reader = np.zeros(len(brain.genes), bool)
    for sensor_mask in SENSOR_SIGNALS.values() if settings.economy != "time" else ():  # in "time", sensors are free
        is_reader = (read_masks & sensor_mask) != 0
        is_sole_reader |= is_reader & (is_reader.sum() == 1)
    return is_sole_reader


def _count_wins(
    versions: list[Brain],
    seed_count: int,
    settings: Settings,
    game_maps: Sequence[Map],
    seed: int,
    thread_count: int | None,
) -> IntArray:
    """Return the wins (0 to 2) in each side-swapped pair of duels: (len(versions), maps * opponents * seed_count)."""
    genomes = GenomeBatch.from_brains([*map(load_brain, ROLLOUT_OPPONENTS), *versions])
    opponent_count = len(ROLLOUT_OPPONENTS)
    map_indices, opponents = np.divmod(np.arange(len(game_maps) * opponent_count), opponent_count)
    seeds = np.array(
        [derive_seeds(seed, opponent_count * seed_count, _SEED_STREAM, index) for index in range(len(game_maps))]
    )
    entrants = np.arange(opponent_count, genomes.size)
    schedule = Schedule.cross(entrants, opponents, 2 * seed_count, seeds.reshape(-1, seed_count), map_indices[:, None])
    won = compute_outcomes(run_matches(genomes, schedule, settings, game_maps, thread_count)) > 0
    return np.asarray(won.reshape(len(versions), -1, 2).sum(axis=2))


def _compare_wins(intact_wins: IntArray, ablated_wins: IntArray) -> AblationResult:
    """Return the paired difference, relative to the larger total, with the margin of a sign-flip test."""
    differences = intact_wins - ablated_wins
    total = int(max(intact_wins.sum(), ablated_wins.sum(), 1))
    return AblationResult(int(differences.sum()) / total, _Z_SCORE * math.sqrt((differences**2).sum()) / total)
