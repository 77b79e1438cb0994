"""Generation and mutation of behavior trees. `genes` is a gene buffer that holds `length` nodes in preorder.

A layer is a child of the root. A generated layer is a rule as a branch: a `Sequence` of an `If` and a `Do`, which may
have a duration. A `Layers` root ticks all of them, and their timers replace a rule list's memory bits.
"""

import numpy as np

from arena.brains.brain import GeneArray
from arena.brains.signals import MEMORY_MASK
from arena.brains.trees import nodes
from arena.brains.trees.nodes import DO, IF, MASK, PARAMETER, PATTERN, find_branch_end, get_depth, get_node_type
from arena.evolution.config import BreedingConfig
from arena.evolution.operators import rule_mutation
from arena.evolution.operators.gene_rows import move_row, resize_range, sample_late_index
from classifier.jit import RngState, RuleArray, cold, inline
from classifier.jit.intrinsics import stack_alloc
from classifier.jit.rng import next_u63, random_float, random_int
from classifier.matching import ACTION_MASK, ACTION_VALUE, CONDITION_MASK, CONDITION_VALUE
from classifier.mutation import copy_rows

_ADD_LAYER, _SPECIALIZE, _REMOVE_LAYER, _REMOVE_BRANCH, _MOVE_LAYER, _CHANGE_DURATION, _CHANGE_RULE = range(7)
_OPERATOR_TABLE = np.repeat(np.arange(7), [15, 4, 7, 3, 2, 5, 14])  # an operator's weight is its number of repeats
_MAX_DEPTH = 8
_LAYER_SIZE = 3  # nodes in a layer that has a condition
_INITIAL_LENGTH = 11
_DURATION_STEP_MS = 50
_MIN_DURATION_STEPS, _MAX_DURATION_STEPS = 2, 14  # of a new action


@inline
def write_node(gene: GeneArray, node_type: int, depth: int, mask: int = 0, pattern: int = 0, duration: int = 0) -> None:
    """Overwrite `gene`, shape (4,), with a node of `node_type` at `depth`, with these bits and `duration` in ms."""
    gene[nodes.TYPE_DEPTH] = node_type + nodes.DEPTH_STRIDE * depth
    gene[PARAMETER] = duration
    gene[MASK], gene[PATTERN] = mask, pattern


@inline
def _shift_depths(genes: GeneArray, start: int, stop: int, offset: int) -> None:
    """Add `offset` to the tree depth of the nodes in rows `start:stop` of `genes`."""
    for row in range(start, stop):
        genes[row, nodes.TYPE_DEPTH] += nodes.DEPTH_STRIDE * offset


@inline
def find_layer_start(genes: GeneArray, index: int) -> int:
    """Return the first row of the layer of `genes` that contains node `index`. The root maps to the first layer."""
    while get_depth(genes, index) > get_depth(genes, 0) + 1:
        index -= 1
    return max(index, 1)


@inline
def graft_branch(genes: GeneArray, length: int, start: int, stop: int, branch: GeneArray, depth: int) -> int:
    """Replace rows `start:stop` of `genes[:length]` with `branch`, rooted at `depth`. Returns the new length.

    Does nothing if the result would exceed the capacity or the depth limit.
    """
    offset = depth - get_depth(branch, 0)
    fits = length - (stop - start) + len(branch) <= len(genes)
    for row in range(len(branch)):
        fits &= get_depth(branch, row) + offset <= _MAX_DEPTH
    if fits:
        length = resize_range(genes, length, start, stop, len(branch))
        _shift_depths(genes, start, copy_rows(branch, 0, len(branch), genes, start), offset)
    return length


@inline
def _insert_layers_root(genes: GeneArray, length: int) -> int:
    """Put a `Layers` node above the root, if the capacity and the depth limit allow it. Returns the new length."""
    fits = length < len(genes)
    for row in range(length):
        fits &= get_depth(genes, row) < _MAX_DEPTH
    if fits:
        _shift_depths(genes, 0, length, 1)
        length = resize_range(genes, length, 0, 0, 1)
        write_node(genes[0], nodes.LAYERS, get_depth(genes, 1) - 1)
    return length


@inline
def _remove_branch(genes: GeneArray, length: int, index: int) -> int:
    """Remove the branch at `index`, or its parent node if it is an only child. Returns the new length."""
    end = find_branch_end(genes, length, index)
    if nodes.has_sibling(genes, length, index):
        return resize_range(genes, length, index, end, 0)
    _shift_depths(genes, index, end, -1)
    return resize_range(genes, length, index - 1, index, 0)


@inline
def remove_random_layer(rng: RngState, genes: GeneArray, length: int) -> int:
    """Remove a random layer of `genes[:length]`, unless it is the only one. Returns the new length."""
    start = find_layer_start(genes, random_int(rng, length))
    return _remove_branch(genes, length, start) if nodes.has_sibling(genes, length, start) else length


@inline
def _move_layer(rng: RngState, genes: GeneArray, length: int) -> None:
    """Exchange a random layer with the next one, if any, by rotating their rows."""
    start = find_layer_start(genes, random_int(rng, length))
    middle = find_branch_end(genes, length, start)
    if middle < length:
        stop = find_branch_end(genes, length, middle)
        for _ in range(middle - start):
            move_row(genes, start, stop - 1)


@inline
def _sample_duration(rng: RngState) -> int:
    """Return a uniformly random duration for a new action, in ms: a multiple of _DURATION_STEP_MS."""
    return _DURATION_STEP_MS * (_MIN_DURATION_STEPS + random_int(rng, _MAX_DURATION_STEPS - _MIN_DURATION_STEPS + 1))


@inline
def _mutate_duration(rng: RngState, gene: GeneArray) -> None:
    """Scale the duration of `gene` by 0.5 to 1.8. The offset of 30 ms lets a duration leave and reach 0."""
    duration = int((gene[PARAMETER] + 30) * (0.5 + 1.3 * random_float(rng))) - 30
    gene[PARAMETER] = min(max(duration, 0), nodes.MAX_PARAMETER)


@cold
def mutate_timing(rng: RngState, genes: GeneArray, length: int) -> None:
    """Mutate the duration of the first timed node of `genes[:length]` from a random index on, wrapping around."""
    start = random_int(rng, length)
    next_u63(rng)  # unused, but part of the random stream that a seed defines
    for offset in range(length):
        index = (start + offset) % length
        if nodes.IS_TIMED[get_node_type(genes, index)]:
            _mutate_duration(rng, genes[index])
            break


@inline
def _clear_rule(rule: RuleArray) -> None:
    for column in range(4):
        rule[column] = 0


@inline
def _write_rule_nodes(genes: GeneArray, index: int, depth: int, rule: RuleArray, duration: int) -> None:
    """Write `rule` at rows `index` and `index + 1`, as an `If` and a `Do` that lasts `duration` ms."""
    write_node(genes[index], IF, depth, rule[CONDITION_MASK], rule[CONDITION_VALUE])
    write_node(genes[index + 1], DO, depth, rule[ACTION_MASK], rule[ACTION_VALUE], duration)


@cold
def _insert_layer(genes: GeneArray, length: int, index: int, rule: RuleArray, duration: int) -> int:
    """Insert `rule` as a layer at row `index` if it fits: a lone `Do` if unconditional. Returns the new length."""
    size = _LAYER_SIZE if rule[CONDITION_MASK] else 1
    depth = get_depth(genes, 0) + 1
    if length + size > len(genes):
        return length
    length = resize_range(genes, length, index, index, size)
    if size == 1:
        write_node(genes[index], DO, depth, rule[ACTION_MASK], rule[ACTION_VALUE])
    else:
        write_node(genes[index], nodes.SEQUENCE, depth)
        _write_rule_nodes(genes, index + 1, depth + 1, rule, duration)
    return length


@cold
def _add_layer(rng: RngState, config: BreedingConfig, genes: GeneArray, length: int, rule: RuleArray) -> int:
    """Insert a random layer, and with probability 1/2 its mirror image. `rule` is scratch. Returns the new length."""
    if length + _LAYER_SIZE > len(genes):
        length = remove_random_layer(rng, genes, length)
    _clear_rule(rule)
    readable = config.readable_mask & ~MEMORY_MASK
    condition_count = rule_mutation.sample_condition_count(rng)
    rule_mutation.randomize_macro_rule(rng, rule, condition_count, readable, config.writable_mask)
    index = 1  # an unconditional layer goes first, so that it overrides no other
    if rule[CONDITION_MASK]:
        index = sample_late_index(rng, length + 2)
        index = find_layer_start(genes, index) if index < length else length
    duration = 0 if random_int(rng, 3) else _sample_duration(rng)
    length = _insert_layer(genes, length, index, rule, duration)
    if random_int(rng, 2) and rule_mutation.is_asymmetric(rule):
        rule_mutation.mirror_rule(rule, rule)
        length = _insert_layer(genes, length, index, rule, duration)
    return length


@cold
def _mutate_action(
    rng: RngState, config: BreedingConfig, genes: GeneArray, length: int, index: int, operator: int, rule: RuleArray
) -> int:
    """Apply `operator` to the `Do` at `index`, and to any `If` before it. `rule` is scratch. Returns the new length."""
    action, guard = genes[index], genes[index - 1]
    depth = get_depth(genes, index)
    readable = config.readable_mask & ~MEMORY_MASK
    is_guarded = get_node_type(genes, index - 1) == IF and get_depth(genes, index - 1) == depth
    _clear_rule(rule)
    rule[ACTION_MASK], rule[ACTION_VALUE] = action[MASK], action[PATTERN]
    # An action's PARAMETER is its duration in ms. A nonzero one is scaled 3 times in 4, and otherwise cleared.
    if operator == _CHANGE_DURATION and action[PARAMETER] and random_int(rng, 4):
        _mutate_duration(rng, action)
    elif operator == _CHANGE_DURATION and action[PARAMETER]:
        action[PARAMETER] = 0
    elif operator == _CHANGE_DURATION:
        duration = _sample_duration(rng)
        action[PARAMETER] = duration if is_guarded else 0
    elif operator == _SPECIALIZE and is_guarded and length + 2 <= len(genes):
        rule_mutation.specialize_rule(rng, rule, readable, config.writable_mask)
        length = resize_range(genes, length, index + 1, index + 1, 2)
        _write_rule_nodes(genes, index + 1, depth, rule, 0 if random_int(rng, 3) else _sample_duration(rng))
    else:
        if is_guarded:
            rule[CONDITION_MASK], rule[CONDITION_VALUE] = guard[MASK], guard[PATTERN]
        rule_mutation.mutate_rule(rng, rule, rule_mutation.sample_point_operator(rng), readable, config.writable_mask)
        action[MASK], action[PATTERN] = rule[ACTION_MASK], rule[ACTION_VALUE]
        if is_guarded:
            guard[MASK], guard[PATTERN] = rule[CONDITION_MASK], rule[CONDITION_VALUE]
    return length


@cold
def mutate_layers(rng: RngState, config: BreedingConfig, genes: GeneArray, length: int) -> int:
    """Apply one random operator to the tree `genes[:length]`, with the masks of `config`. Returns the new length."""
    rule = stack_alloc(0, 4)
    operator = _OPERATOR_TABLE[random_int(rng, len(_OPERATOR_TABLE))]
    index = 1 + random_int(rng, length - 1)
    if nodes.NODE_CATEGORY[get_node_type(genes, 0)] != nodes.CONTROL:  # a hand-written tree may have no layers
        return _insert_layers_root(genes, length)
    if operator == _REMOVE_LAYER:
        return remove_random_layer(rng, genes, length)
    if operator == _REMOVE_BRANCH:
        return _remove_branch(genes, length, index) if index > 1 or nodes.has_sibling(genes, length, index) else length
    if operator == _MOVE_LAYER:
        _move_layer(rng, genes, length)
        return length
    while index < length and get_node_type(genes, index) != DO:
        index += 1
    if operator == _ADD_LAYER or index == length:
        return _add_layer(rng, config, genes, length, rule)
    return _mutate_action(rng, config, genes, length, index, operator, rule)


@cold
def generate_layers(rng: RngState, config: BreedingConfig, genes: GeneArray) -> int:
    """Fill `genes` with a default action and a few random layers, with the masks of `config`. Returns the length."""
    rule = stack_alloc(0, 4)
    _clear_rule(rule)
    rule_mutation.set_default_actions(rng, rule, config.writable_mask)
    if len(genes) == 1:
        write_node(genes[0], DO, 0, rule[ACTION_MASK], rule[ACTION_VALUE])
        return 1
    write_node(genes[0], nodes.LAYERS, 0)
    length = _insert_layer(genes, 1, 1, rule, 0)
    while length < min(_INITIAL_LENGTH, len(genes) - _LAYER_SIZE):
        length = _add_layer(rng, config, genes, length, rule)
    return length
