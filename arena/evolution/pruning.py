"""Pruning a brain by greedy backward elimination.

`remove_introns` removes only genes that change no match. `prune_genome` and `prune_without_loss` go on to remove the
genes and conditions whose loss costs least. A match pair is two duels on one seed, with the sides swapped.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import reduce
from itertools import compress

import numpy as np

import maps
from arena.brains import EVOLVED_BASELINES, SCRIPTED_BASELINES, STYLE_EXAMPLES, Brain, GenomeBatch, load_brain
from arena.brains.brain import TREE_BRAIN
from arena.brains.signals import MACRO_ACTIONS, TREAD_MASK, TURRET_MASK
from arena.brains.trees import nodes
from arena.evolution.generation import Generation
from arena.evolution.racing import EvaluationConfig, Rungs, run_evaluation_duels, run_successive_halving, select_best
from arena.matches.baselines import WinRate, find_missing_sensors, get_benchmark_settings
from arena.matches.duels import compute_outcomes
from arena.matches.runner import run_matches
from arena.matches.schedule import Schedule, derive_seeds
from arena.settings import DEFAULT_SETTINGS
from maps import InputError

# Numbers of match pairs, in each of two evaluations.
_SCREENING_PAIR_COUNTS = (2, 16)  # a cheap test first, then a larger one
_VERIFICATION_PAIR_COUNT = 256  # a gene that acts in 1% of the matches is missed with probability 0.6%
_WIN_RATE_PAIR_COUNT = 512  # the standard error of a difference in win rates is about 0.015
_MAX_WIN_RATE_LOSS = 0.02
_MAX_CONDITION_REMOVALS = 2
_EXCESS_GENES_PER_EXTRA_REMOVAL = 12  # far above the target length, one step removes several genes
_HOLDOUT_OPPONENT_COUNT = 500

type _Trial = tuple[EvaluationConfig, int]  # an evaluation and its number of match pairs
type _FindEquivalent = Callable[[Sequence[Brain]], Brain | None]
type _BitEdits = Iterator[tuple[int, int]]  # alternatives to a (mask, value) pair


def remove_introns(brain: Brain, evaluation: EvaluationConfig) -> Brain:
    """Return `brain` without the genes that change no match, in `evaluation` or against the reference opponents."""
    return _simplify_verified(brain, evaluation, _remove_inactive_genes)


def prune_genome(brain: Brain, max_gene_count: int, evaluation: EvaluationConfig) -> Brain:
    """Return `brain` reduced to at most `max_gene_count` genes, by the removals that cost least in `evaluation`."""
    *_, shortest = _iter_removal_steps(remove_introns(brain, evaluation), max_gene_count, evaluation)
    return _remove_conditions(shortest, evaluation)


def prune_without_loss(brain: Brain, target_gene_count: int, evaluation: EvaluationConfig) -> Brain:
    """Return `brain` pruned in `evaluation` towards `target_gene_count` genes, as far as its held-out win rate allows.

    A brain that is within the target once its introns are removed loses only what changes no match.
    """
    baseline = remove_introns(brain, evaluation)
    if len(baseline.genes) <= target_gene_count:
        return _simplify_verified(baseline, evaluation, _simplify_genes)
    # The removals are selected on seeds derived from `evaluation.seed`, so the test uses an unrelated seed.
    configs = evaluation, _build_reference_evaluation(brain, evaluation)
    holdouts = [config._replace(seed=config.seed ^ 1) for config in configs]
    thresholds = [(holdout, _measure_win_rate(baseline, holdout) - _MAX_WIN_RATE_LOSS) for holdout in holdouts]

    def is_strong_enough(candidate: Brain) -> bool:
        return all(_measure_win_rate(candidate, holdout) >= minimum for holdout, minimum in thresholds)

    candidates = list(_iter_removal_steps(baseline, target_gene_count, evaluation))
    if is_strong_enough(shortest := _remove_conditions(candidates[-1], evaluation)):
        return shortest
    # Binary search for the shortest candidate that is strong enough. The candidates are ordered longest first.
    accepted_index, rejected_index = 0, len(candidates)
    while rejected_index - accepted_index > 1:
        index = (accepted_index + rejected_index) // 2
        if is_strong_enough(candidates[index]):
            accepted_index = index
        else:
            rejected_index = index
    return _simplify_verified(candidates[accepted_index], evaluation, _simplify_genes)


def build_population_evaluation(generation: Generation, thread_count: int | None = None) -> EvaluationConfig:
    """Return an evaluation, on `thread_count` threads, against the whole population of `generation` in its world."""
    return EvaluationConfig.from_generation(generation, thread_count)._replace(opponents=generation.population)


def build_standalone_evaluation(brain: Brain, thread_count: int | None = None) -> EvaluationConfig:
    """Return an evaluation, on `thread_count` threads, for a `brain` without a run: against itself and the examples.

    The baselines are held out to measure the result, so a baseline is not its own opponent.
    """
    is_baseline = brain in map(load_brain, (*SCRIPTED_BASELINES, *EVOLVED_BASELINES))
    examples = list(map(load_brain, STYLE_EXAMPLES))
    opponents = GenomeBatch.from_brains(examples if is_baseline else [brain, *examples])
    settings = get_benchmark_settings(brain).with_changes(rotation=True)
    return EvaluationConfig(settings, maps.load(), 0, opponents, thread_count)


def measure_holdout_win_rate(brain: Brain, generation: Generation, thread_count: int | None = None) -> WinRate:
    """Return the win rate of `brain` against a sample of `generation`, on seeds that pruning did not use."""
    genomes = GenomeBatch.from_batches(GenomeBatch.from_brains([brain]), generation.population)
    seed = opponent_count = _HOLDOUT_OPPONENT_COUNT  # any fixed number serves as the seed
    # Genome 0 is `brain`, so the population's indices start at 1.
    opponents = 1 + derive_seeds(generation.seed, opponent_count, seed) % generation.population.size
    schedule = Schedule.cross([0], opponents, 2, seed)
    duels = run_matches(genomes, schedule, generation.settings, [generation.game_map], thread_count).reshape(-1, 2, 2)
    is_win = compute_outcomes(duels) > 0
    return WinRate(int(is_win.sum()), is_win.size)


def list_gene_removals(brain: Brain) -> list[Brain]:
    """Return each distinct brain that results from removing one gene or one branch of `brain`."""
    results = (edit(index) for index in range(len(brain.genes)) for edit in (brain.remove_gene, brain.hoist_child))
    return [result for result in dict.fromkeys(results) if result != brain]


def _list_condition_removals(brain: Brain, index: int) -> list[Brain]:
    """Return a copy of `brain` for each signal that gene `index` tests, without that test."""
    return _list_gene_edits(brain, index, brain.get_condition_column(index), _iter_bit_removals)


def _list_gene_edits(
    brain: Brain, index: int, column: int | None, iter_edits: Callable[[int, int], _BitEdits]
) -> list[Brain]:
    """Return a copy of `brain` for each edit of the (mask, value) pair at `column` of gene `index`, if it has one."""
    if column is None:
        return []
    genes = brain.signal_genes
    results = []
    for pair in iter_edits(*genes[index, column : column + 2].tolist()):
        genes[index, column : column + 2] = pair
        with suppress(InputError):  # a completed macro action may use more signals than a status can hold
            results.append(brain.with_signal_genes(genes))
    return results


def _iter_bit_removals(mask: int, value: int, removable_mask: int = -1) -> _BitEdits:
    """Yield (`mask`, `value`) without each bit of `mask` in turn that is in `removable_mask` (-1 for all)."""
    for bit in (1 << bit_index for bit_index in range(mask.bit_length())):
        if mask & removable_mask & bit:
            yield mask & ~bit, value & ~bit


def _iter_action_simplifications(mask: int, value: int) -> _BitEdits:
    """Yield the actions that set fewer bits, and then those that complete a partial macro action."""
    for group_mask in TREAD_MASK, TURRET_MASK:
        if mask & group_mask:
            yield mask & ~group_mask, value & ~group_mask
    yield from _iter_bit_removals(mask, value, ~(TREAD_MASK | TURRET_MASK))
    for macro_mask, macro_value in MACRO_ACTIONS.values():
        if mask & macro_mask and (mask & macro_mask, value & macro_mask) not in MACRO_ACTIONS.values():
            yield mask | macro_mask, (value & ~macro_mask) | macro_value


def _build_reference_evaluation(brain: Brain, evaluation: EvaluationConfig) -> EvaluationConfig:
    """Return an evaluation in the benchmark's world, against opponents that are not baselines.

    A run's own opponents may never trigger a gene that matters elsewhere. These are the style examples and two unarmed
    targets, which a weak brain can beat. Sensors that `brain` lacks in `evaluation` stay disabled.
    """
    disabled_keys = {sensor.setting_key for sensor in find_missing_sensors(brain, evaluation.settings)}
    added_sensors = {
        sensor.setting_key: sensor.setting_value
        for sensor in find_missing_sensors(brain, DEFAULT_SETTINGS)
        if sensor.setting_key not in disabled_keys
    }
    targets = Brain.from_rules(), Brain.from_rules("-> forward", "wallAhead -> spinLeft")
    opponents = GenomeBatch.from_brains([*map(load_brain, STYLE_EXAMPLES), *targets])
    settings = DEFAULT_SETTINGS.with_changes(**added_sensors)
    return EvaluationConfig(settings, maps.load(), evaluation.seed, opponents, evaluation.thread_count)


def _measure_win_rate(brain: Brain, evaluation: EvaluationConfig) -> float:
    duels = run_evaluation_duels(GenomeBatch.from_brains([brain]), evaluation, _WIN_RATE_PAIR_COUNT)
    return float((compute_outcomes(duels) > 0).mean())


def _iter_removal_steps(brain: Brain, max_gene_count: int, evaluation: EvaluationConfig) -> Iterator[Brain]:
    """Yield `brain`, and then the result of each cheapest removal, until one has at most `max_gene_count` genes."""
    yield brain
    while len(brain.genes) > max_gene_count:
        evaluation = evaluation.with_next_seed()
        candidates = list_gene_removals(brain)
        order = run_successive_halving(GenomeBatch.from_brains(candidates), evaluation, Rungs.GENE_REMOVAL)
        removal_count = 1 + (len(brain.genes) - max_gene_count) // _EXCESS_GENES_PER_EXTRA_REMOVAL
        brain = _merge_removals(brain, [candidates[index] for index in order[:removal_count]])
        yield brain


def _merge_removals(brain: Brain, candidates: Sequence[Brain]) -> Brain:
    """Return the only one of `candidates`, or else `brain` without the first gene at which each of them differs."""
    if len(candidates) == 1:
        return candidates[0]
    indices = set()
    for candidate in candidates:
        differs = (brain.signal_genes[: len(candidate.genes)] != candidate.signal_genes).any(axis=1)
        # The appended True selects the gene after the candidate's end, if all before it are equal.
        indices.add(int(np.argmax(np.append(differs, True))))
    merged = _remove_genes(brain, sorted(indices))
    return merged if merged != brain else candidates[0]


def _remove_genes(brain: Brain, ascending_indices: Sequence[int]) -> Brain:
    return reduce(lambda result, index: result.remove_gene(index), reversed(ascending_indices), brain)


def _remove_conditions(brain: Brain, evaluation: EvaluationConfig) -> Brain:
    """Simplify the genes of `brain`, and then remove conditions while the result scores better in `evaluation`."""
    brain = _simplify_verified(brain, evaluation, _simplify_genes)
    for _ in range(_MAX_CONDITION_REMOVALS):
        evaluation = evaluation.with_next_seed()
        edits = (edit for index in range(len(brain.genes)) for edit in _list_condition_removals(brain, index))
        candidates = [brain, *edits]
        best = candidates[select_best(candidates, evaluation, Rungs.CONDITION_REMOVAL)]
        if best is brain:
            break
        brain = best
    return remove_introns(brain, evaluation)


def _make_equivalence_finder(brain: Brain, trials: Sequence[_Trial]) -> _FindEquivalent:
    """Return a function that finds the first candidate whose stats equal those of `brain` in all `trials`."""
    expected_stats = [run_evaluation_duels(GenomeBatch.from_brains([brain]), *trial) for trial in trials]

    def find_equivalent(candidates: Sequence[Brain]) -> Brain | None:
        for trial, expected in zip(trials, expected_stats, strict=True):
            if candidates:
                actual = run_evaluation_duels(GenomeBatch.from_brains(candidates), *trial)
                candidates = list(compress(candidates, (actual == expected).all(axis=(1, 2))))
        return candidates[0] if candidates else None

    return find_equivalent


def _simplify_verified(
    brain: Brain, evaluation: EvaluationConfig, simplify: Callable[[Brain, _FindEquivalent], Brain]
) -> Brain:
    """Return a result of `simplify` that plays exactly as `brain` does, in `evaluation` and in the reference one.

    Each edit is screened in a few matches and the result is verified in many. If that fails, each edit is verified.
    """
    configs = evaluation, _build_reference_evaluation(brain, evaluation)
    screening = [(config, pair_count) for pair_count in _SCREENING_PAIR_COUNTS for config in configs]
    verification = [(config, _VERIFICATION_PAIR_COUNT) for config in configs]
    simplified = simplify(brain, _make_equivalence_finder(brain, screening))
    if simplified == brain or _make_equivalence_finder(brain, verification)([simplified]):
        return simplified
    return simplify(brain, _make_equivalence_finder(brain, screening + verification))


def _remove_inactive_genes(brain: Brain, find_equivalent: _FindEquivalent) -> Brain:
    """Remove blocks of genes of halving size, so that a long `brain` takes little more time than a short one."""
    block_size = max(len(brain.genes) // 16, 1)
    while block_size:
        for start in reversed(range(0, len(brain.genes), block_size)):
            candidates = [_remove_genes(brain, range(start, min(start + block_size, len(brain.genes))))]
            if brain.kind != TREE_BRAIN or nodes.get_node_type(brain.genes, start) != nodes.SUBTREE:
                candidates.append(brain.hoist_child(start))  # a `SubTree` node is kept for its name
            brain = find_equivalent([candidate for candidate in candidates if candidate != brain]) or brain
        block_size //= 2
    return brain


def _simplify_genes(brain: Brain, find_equivalent: _FindEquivalent) -> Brain:
    """Simplify the action and the condition of each gene of `brain`, while `find_equivalent` accepts an edit."""
    for index in reversed(range(len(brain.genes))):
        while simplified := find_equivalent(
            _list_gene_edits(brain, index, brain.get_action_column(index), _iter_action_simplifications)
            + _list_condition_removals(brain, index)
        ):
            brain = simplified
    return _remove_inactive_genes(brain, find_equivalent)  # a gene may have lost its last action
