"""Rollouts of a brain, and a trace of what each of its genes (rules or tree nodes) did in them.

A case is a set of ticks on which the brain behaves identically; its weight is its fraction of all ticks.
"""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from arena.brains import SCRIPTED_BASELINES, Brain, TreeBrain, load_brain
from arena.brains.signals import ALL_ACTIONS, ALL_SENSES, MEMORY_MASK, STATUS_ACTIONS, pack_status
from arena.brains.trees import nodes
from arena.brains.trees.interpreter import RUNNING, SUCCESS
from arena.matches.battles import ACTION_SIGNALS, Battle, expand_to_teams
from arena.matches.replay import get_pose_signals
from arena.matches.schedule import derive_seeds
from arena.settings import Settings
from arena.world.constants import TICKS_PER_SECOND
from arena.world.state import StatsArray
from classifier.jit import BitArray, BoolArray, FloatArray, IndexArray, IntArray
from classifier.matching import ACTION_MASK
from maps import Map

ROLLOUT_OPPONENTS = (*SCRIPTED_BASELINES, "gunner")  # gunner is strong enough to challenge good brains
ROLLOUT_MAPS = ("outpost", "pillars", "rooms", "open")
_MAX_ROLLOUT_COUNT = 42
_MAX_TICKS = 100_000  # over all rollouts
_MAX_GENE_TICKS = 40_000_000  # ticks times genes, over all rollouts
_MAX_ABLATION_NODE_TICKS = 100_000_000  # ticks times nodes, for re-evaluating a tree without each branch
_MAX_SAMPLED_CASES = 200  # in which to look for the genes that override a gene
_SEED_STREAM = 1
_NO_GENE = -1
_NOT_TICKED, _FAILED, _FIRED = range(3)


class Trajectory(NamedTuple):
    """One tank's match. Bits are numbered by signal, regardless of the brain's `BitRemap`."""

    observations: BitArray  # (ticks,): the signals before each decision
    actions: BitArray  # (ticks,)
    seed: int  # of a tree's random choices


class RolloutBatch(NamedTuple):
    trajectories: list[Trajectory]
    stats: StatsArray  # (len(trajectories),)
    observations: BitArray  # this and the next two cover all trajectories, concatenated
    actions: BitArray
    fired: BoolArray  # whether a shell was launched


class GeneTrace(NamedTuple):
    """Each array has shape (gene_count,), and rates are fractions of all ticks."""

    match_rate: FloatArray  # a rule's conditions held, or a node was ticked
    fire_rate: FloatArray  # a rule was selected, or a node succeeded or was running
    final_write_rate: FloatArray  # the gene, or a descendant node, was the last to write some action bit
    is_needed: BoolArray  # some decision might have differed without the gene
    overridden_by: dict[int, list[int]]  # for genes that never wrote last: the genes that did, most frequent first


def get_persistent_action_mask(brain: Brain) -> int:
    """Return the action bits that `brain` can read back on the next tick."""
    return STATUS_ACTIONS if brain.matching.actions == "latched" else MEMORY_MASK


def collect_rollouts(brain: Brain, settings: Settings, game_maps: Sequence[Map], seed: int) -> RolloutBatch:
    """Record one tank of `brain` in duels with each of `ROLLOUT_OPPONENTS`, cycling through `game_maps`.

    Some rules fire only among many tanks, so unless `settings` has teams, it also plays all opponents at once.
    """
    opponents = [load_brain(name) for name in ROLLOUT_OPPONENTS]
    groups = [[opponent] for opponent in opponents]
    if settings.team_size == 1:
        groups.insert(0, opponents)
    matches = list(product(range(_MAX_ROLLOUT_COUNT // len(groups)), range(len(groups))))
    match_seeds = derive_seeds(seed, len(matches), _SEED_STREAM).tolist()
    remaining_ticks = min(_MAX_TICKS, _MAX_GENE_TICKS // max(len(brain.genes), 1))
    trajectories, stats, fired = [], [], []
    for (repetition, group_index), match_seed in zip(matches, match_seeds, strict=True):
        participants = expand_to_teams([brain, *groups[group_index]], settings)
        game_map = game_maps[(repetition + group_index) % len(game_maps)]
        match = Battle(participants, game_map, match_seed, settings, record=True)
        match.run_ticks(remaining_ticks)
        poses = match.frames.poses[:-1, 0]  # the last frame has no decision
        signals = get_pose_signals(poses[poses["alive"]])
        # On each tick, the brain reads the current senses and the action bits that persist from the previous tick.
        observations = (signals & ALL_SENSES) | (np.append(0, signals[:-1]) & get_persistent_action_mask(brain))
        tree_seed = int(poses["heading"][0])  # a tree's random choices are seeded with its tank's initial heading
        trajectories.append(Trajectory(observations, signals & ALL_ACTIONS, tree_seed))
        stats.append(match.stats[:1].copy())
        fired.append(match.frames.fired[: len(signals), 0])
        remaining_ticks -= len(signals)
        if remaining_ticks <= 0:
            break
    observations = np.concatenate([trajectory.observations for trajectory in trajectories])
    actions = np.concatenate([trajectory.actions for trajectory in trajectories])
    return RolloutBatch(trajectories, np.concatenate(stats), observations, actions, np.concatenate(fired))


def compute_actions(brain: Brain, trajectories: Sequence[Trajectory]) -> BitArray:
    """Return the actions of `brain` on each tick of `trajectories`, concatenated, without random default actions."""
    return np.concatenate(
        [brain.compute_actions(observations, seed, TICKS_PER_SECOND) for observations, _, seed in trajectories]
    )


def _find_removal_root(brain: Brain, index: int) -> int:
    """Return the gene that is removed with gene `index`: in a tree, removing an only child removes its parent."""
    while isinstance(brain, TreeBrain) and index and not nodes.has_sibling(brain.genes, len(brain.genes), index):
        index -= 1  # in preorder, an only child directly follows its parent
    return index


def ablate_gene(brain: Brain, index: int) -> Brain:
    """Return `brain` without gene `index` and its subtree. A tree that loses its root does nothing."""
    if isinstance(brain, TreeBrain) and (index := _find_removal_root(brain, index)) == 0:
        return brain.with_signal_genes([[nodes.ALWAYS_SUCCESS, 0, 0, 0]])
    return brain.remove_gene(index)


def get_node_types(tree: Brain) -> IntArray:
    """Return the node type of each gene of `tree`."""
    return tree.genes[:, nodes.TYPE_DEPTH] % nodes.DEPTH_STRIDE


def trace_genes(brain: Brain, rollouts: RolloutBatch) -> GeneTrace:
    """Return what each gene of `brain` did in `rollouts`."""
    return _trace_tree(brain, rollouts) if isinstance(brain, TreeBrain) else _trace_rules(brain, rollouts)


def _trace_rules(brain: Brain, rollouts: RolloutBatch) -> GeneTrace:
    """Trace a rule `brain` on each distinct observation (case) in `rollouts`, weighted by its frequency."""
    cases, counts = np.unique(rollouts.observations & (brain.input_mask | STATUS_ACTIONS), return_counts=True)
    weights = counts / counts.sum()
    trace = brain.compute_trace(pack_status(cases, *brain.bit_remap), 0, TICKS_PER_SECOND)
    matched = np.ascontiguousarray(trace.is_matched.T)  # (rules, cases), as is `fired`
    fired = np.ascontiguousarray(trace.results.T == SUCCESS)
    masks = brain.signal_genes[:, ACTION_MASK] & ALL_ACTIONS
    writers = _find_final_writers(fired, masks)
    fire_rates = _compute_rates(fired, weights)
    write_rates = _compute_write_rates(writers, weights, len(masks))
    if brain.matching.choose == "all":  # every match fires, so a rule is needed if it is the last to change a bit
        is_changed = (_find_changed_actions(brain, cases, fired)[:, None] & ACTION_SIGNALS) != 0
        is_needed = np.isin(np.arange(len(masks)), writers[is_changed])
        if brain.matching.unmatched == "random":  # a rule that matches alone also prevents a random action
            is_needed |= fired[:, fired.sum(axis=0) == 1].any(axis=1)
        overridden_by = _find_overriding_genes(matched, masks, writers, write_rates)
    else:  # one match fires, and overrides the other matches
        is_needed = fire_rates > 0
        never_selected = np.flatnonzero(matched.any(axis=1) & ~is_needed).tolist()
        overridden_by = {
            rule: _sort_by_frequency(fired[:, _sample_cases(matched[rule])].argmax(axis=0)) for rule in never_selected
        }
    return GeneTrace(_compute_rates(matched, weights), fire_rates, write_rates, is_needed, overridden_by)


def _find_changed_actions(brain: Brain, cases: BitArray, fired: BoolArray) -> BitArray:
    """Return, for each of `cases`, the action bits changed by their last writer. `fired` is (rules, cases)."""
    actions = cases & STATUS_ACTIONS
    changed = np.zeros(len(cases), np.int64)
    rule_actions = (brain.signal_genes[:, ACTION_MASK:] & ALL_ACTIONS).tolist()
    for rule_fired, (mask, value) in zip(fired, rule_actions, strict=True):
        written = rule_fired * np.int64(mask)
        changed = (changed & ~written) | ((actions ^ value) & written)
        actions = (actions & ~written) | (value & written)
    return changed


def _find_final_writers(fired: BoolArray, masks: BitArray) -> IndexArray:
    """Return the last gene to write each (case, action bit), from `fired` (genes, cases) and the action `masks`."""
    writers = np.full((fired.shape[1], len(ACTION_SIGNALS)), _NO_GENE)
    written_later = np.zeros(fired.shape[1], np.int64)
    for gene in np.flatnonzero(masks)[::-1].tolist():
        final_bits = (fired[gene] * np.int64(masks[gene])) & ~written_later
        if final_bits.any():
            writers[(final_bits[:, None] & ACTION_SIGNALS) != 0] = gene
            written_later |= final_bits
    return writers


def _compute_write_rates(writers: IndexArray, weights: FloatArray, gene_count: int) -> FloatArray:
    """Return, for each gene, the sum of the `weights` of the cases in which it is among `writers` (cases, bits)."""
    ordered = np.sort(writers, axis=1)
    cases, columns = np.nonzero(np.diff(ordered, axis=1, prepend=_NO_GENE))  # each writer once in each case
    return np.bincount(ordered[cases, columns], weights[cases], gene_count)


def _find_overriding_genes(
    fired: BoolArray, masks: BitArray, writers: IndexArray, write_rates: FloatArray
) -> dict[int, list[int]]:
    """Map each gene that `fired` but never wrote last to the `writers` of the bits in its entry of `masks`."""
    overridden = np.flatnonzero(fired.any(axis=1) & (masks != 0) & (write_rates == 0)).tolist()
    return {
        gene: _sort_by_frequency(writers[_sample_cases(fired[gene])][:, (masks[gene] & ACTION_SIGNALS) != 0])
        for gene in overridden
    }


def _sample_cases(is_selected: BoolArray) -> IndexArray:
    """Return at most `_MAX_SAMPLED_CASES` evenly spaced indices at which `is_selected` is true."""
    cases = np.flatnonzero(is_selected)
    return cases[:: 1 + len(cases) // _MAX_SAMPLED_CASES]


def _sort_by_frequency(genes: IndexArray) -> list[int]:
    """Return the distinct values of `genes`, most frequent first."""
    distinct, counts = np.unique(genes, return_counts=True)
    return [int(gene) for gene in distinct[np.argsort(-counts, kind="stable")]]


def _compute_rates(events: BoolArray, weights: FloatArray) -> FloatArray:
    """Return, for each row of `events` (genes, cases), the sum of the `weights` of the cases where it is true."""
    return np.array([(weights * row).sum() for row in events], float)


def _classify_nodes(tree: TreeBrain, trajectory: Trajectory) -> IntArray:
    """Return _NOT_TICKED, _FAILED or _FIRED for each tick of `trajectory` and each node of `tree`."""
    trace = tree.compute_trace(pack_status(trajectory.observations, *tree.bit_remap), trajectory.seed, TICKS_PER_SECOND)
    is_fired = (trace.results == SUCCESS) | (trace.results == RUNNING)
    # The three constants are 0, 1 and 2, so the class is the sum of the two flags.
    return np.asarray(np.add(trace.is_matched, is_fired, dtype=np.uint8))


def _trace_tree(tree: TreeBrain, rollouts: RolloutBatch) -> GeneTrace:
    """Trace `tree` on `rollouts`. A case is a run of ticks with equal node outcomes, weighted by its length."""
    node_count = len(tree.genes)
    outcomes = np.concatenate([_classify_nodes(tree, trajectory) for trajectory in rollouts.trajectories])
    run_starts = np.flatnonzero(np.append(True, (outcomes[1:] != outcomes[:-1]).any(axis=1)))  # run-length encoding
    weights = np.diff(run_starts, append=len(outcomes)) / len(outcomes)
    cases = np.ascontiguousarray(outcomes[run_starts].T)
    fired = cases == _FIRED
    tick_rates = _compute_rates(cases != _NOT_TICKED, weights)
    node_types = get_node_types(tree)
    masks = np.where(node_types == nodes.DO, tree.signal_genes[:, nodes.MASK] & ALL_ACTIONS, 0)
    writers = _find_final_writers(fired, masks)
    write_rates = _compute_write_rates(writers, weights, node_count)
    overridden_by = _find_overriding_genes(fired, masks, writers, write_rates)
    # An inner node counts as a final writer in every case in which one of its descendants is.
    for index in np.flatnonzero(nodes.NODE_CATEGORY[node_types] != nodes.LEAF).tolist():
        end = nodes.find_branch_end(tree.genes, node_count, index)
        if write_rates[index:end].any():
            write_rates[index] = weights[((writers > index) & (writers < end)).any(axis=1)].sum()
    is_needed = _find_needed_nodes(tree, rollouts.trajectories, tick_rates > 0)
    return GeneTrace(tick_rates, _compute_rates(fired, weights), write_rates, is_needed, overridden_by)


def _find_needed_nodes(tree: TreeBrain, trajectories: Sequence[Trajectory], was_ticked: BoolArray) -> BoolArray:
    """Return whether removing each node of `tree` changes an action in `trajectories`.

    A removal also changes the parent's status, so the tree must be re-evaluated. Once the budget for that is spent,
    every node that `was_ticked` counts as needed.
    """
    # These are recomputed because the recorded actions include calls only in a world with a radio.
    expected = [compute_actions(tree, [trajectory]) for trajectory in trajectories]
    roots = [_find_removal_root(tree, index) for index in range(len(tree.genes))]
    is_needed = was_ticked.copy()
    budget = _MAX_ABLATION_NODE_TICKS
    for root in dict.fromkeys(roots):
        if was_ticked[root] and budget > 0:
            ablated = ablate_gene(tree, root)
            for trajectory, actions in zip(trajectories, expected, strict=True):
                budget -= len(actions) * len(tree.genes)
                if (compute_actions(ablated, [trajectory]) != actions).any():
                    break
            else:
                is_needed[root] = False
    return is_needed[roots]
