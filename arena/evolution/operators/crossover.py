"""Crossover. Both kinds of genome are lists of items: rules, or the layers under a tree's root.

`parent_a` and `parent_b` have shape (gene_count, 4). `child` is a gene buffer that starts as a copy of `parent_a`.
"""

from arena.brains.brain import TREE_BRAIN, GeneArray
from arena.brains.signals import MEMORY_MASK
from arena.brains.trees import nodes
from arena.evolution.config import CROSSOVER_NAMES
from arena.evolution.operators.gene_rows import keep_bits, resize_range
from arena.evolution.operators.rule_mutation import BLANK_RULE, insert_rule, mirror_signals
from arena.evolution.operators.tree_mutation import find_layer_start, graft_branch, remove_random_layer, write_node
from classifier.jit import RngState, cold, inline
from classifier.jit.rng import random_int
from classifier.matching import ACTION_MASK, CONDITION_MASK
from classifier.mutation import copy_rows

_TWO_POINT, _UNIFORM, _SUBTREE, _TRANSFER = map(CROSSOVER_NAMES.index, ("two-point", "uniform", "subtree", "borrow"))
_MAX_TRANSFER_LOAD = 0.6  # above this fraction of its capacity a child first loses an item, so mutation can still add
_MAX_TRANSFER_ATTEMPTS = 6


@inline
def _find_item_end(genes: GeneArray, start: int, is_tree: bool) -> int:
    """Return the row after the rule or branch at `start`, or `start` if it is past the end of `genes`."""
    if start >= len(genes):
        return start
    return nodes.find_branch_end(genes, len(genes), start) if is_tree else start + 1


@inline
def _count_items(genes: GeneArray, is_tree: bool) -> int:
    """Return the number of rules in `genes` or, if `is_tree`, of branches under the root, which is row 0."""
    row = int(is_tree)
    item_count = 0
    while row < len(genes):
        row = _find_item_end(genes, row, is_tree)
        item_count += 1
    return item_count


@cold
def _cross_lists(
    rng: RngState, method: int, parent_a: GeneArray, parent_b: GeneArray, child: GeneArray, is_tree: bool
) -> int:
    """Apply single-point, two-point or uniform crossover to the parents' items. Returns the length of `child`."""
    item_count = max(_count_items(parent_a, is_tree), _count_items(parent_b, is_tree))
    cut_1 = random_int(rng, item_count + 1)
    cut_2 = random_int(rng, item_count + 1) if method == _TWO_POINT else item_count
    start_a = start_b = length = int(is_tree)  # a tree keeps the root of `parent_a`
    for item in range(item_count):
        end_a, end_b = _find_item_end(parent_a, start_a, is_tree), _find_item_end(parent_b, start_b, is_tree)
        uses_b = random_int(rng, 2) == 1 if method == _UNIFORM else min(cut_1, cut_2) <= item < max(cut_1, cut_2)
        parent, start, end = (parent_b, start_b, end_b) if uses_b else (parent_a, start_a, end_a)
        if length + end - start <= len(child):
            length = copy_rows(parent, start, end, child, length)
        start_a, start_b = end_a, end_b
    return length if length > is_tree else len(parent_a)  # if no item was copied, `child` is unchanged


@inline
def _contains_rows(genes: GeneArray, rows: GeneArray) -> bool:
    """Return whether `rows` is a contiguous part of `genes`."""
    is_found = False
    for start in range(len(genes) - len(rows) + 1):
        is_match = True
        for row in range(len(rows)):
            for column in range(4):
                is_match &= genes[start + row, column] == rows[row, column]
        is_found |= is_match
    return is_found


@inline
def _transfer_rule(rng: RngState, parent_a: GeneArray, parent_b: GeneArray, child: GeneArray) -> int:
    """Insert a rule that only `parent_b` has, at about the same relative position. Returns the length of `child`.

    The next rule is transferred too if its condition is the mirror image.
    """
    length = len(parent_a)
    for _ in range(_MAX_TRANSFER_ATTEMPTS):
        start = random_int(rng, len(parent_b))
        stop = start + 1
        if not _contains_rows(parent_a, parent_b[start:stop]):
            mirror_mask = mirror_signals(parent_b[start, CONDITION_MASK])
            if stop < len(parent_b) and parent_b[stop, CONDITION_MASK] == mirror_mask:
                stop += 1
            if length > _MAX_TRANSFER_LOAD * len(child):
                evicted = random_int(rng, length)
                length = resize_range(child, length, evicted, evicted + 1, 0)
            # Scale `start` from `parent_b` to the child, rounding to the nearest, and add 0 or 1 at random.
            index = min((start * length + len(parent_b) // 2) // len(parent_b) + random_int(rng, 2), length)
            for row in range(start, stop):
                length, index = insert_rule(rng, child, length, BLANK_RULE, index)
                index = copy_rows(parent_b, row, row + 1, child, index)
            break
    return length


@inline
def _transfer_layer(rng: RngState, parent_a: GeneArray, parent_b: GeneArray, child: GeneArray) -> int:
    """Insert a layer that only `parent_b` has, at about the same relative position. Returns the length of `child`."""
    length = len(parent_a)
    for _ in range(_MAX_TRANSFER_ATTEMPTS if len(parent_b) > 1 else 0):
        start = find_layer_start(parent_b, random_int(rng, len(parent_b)))
        layer = parent_b[start : _find_item_end(parent_b, start, True)]
        if not _contains_rows(parent_a, layer):
            if length > _MAX_TRANSFER_LOAD * len(child):
                length = remove_random_layer(rng, child, length)
            index = find_layer_start(child, start * length // len(parent_b))
            index = nodes.find_branch_end(child, length, index) if random_int(rng, 2) else index
            return graft_branch(child, length, index, index, layer, nodes.get_depth(layer, 0))
    return length


@inline
def cross_rules(rng: RngState, method: int, parent_a: GeneArray, parent_b: GeneArray, child: GeneArray) -> int:
    """Mix rules of `parent_b` into `child`, a copy of `parent_a`, by `CROSSOVER_NAMES[method]`. Returns its length."""
    if method == _TRANSFER:
        return _transfer_rule(rng, parent_a, parent_b, child)
    if method != _SUBTREE:
        return _cross_lists(rng, method, parent_a, parent_b, child, False)
    index_a, index_b = random_int(rng, len(parent_a)), random_int(rng, len(parent_b))
    copy_rows(parent_b, index_b, index_b + 1, child, index_a)  # a rule is its own subtree
    return len(parent_a)


@inline
def cross_trees(rng: RngState, method: int, parent_a: GeneArray, parent_b: GeneArray, child: GeneArray) -> int:
    """Mix nodes of `parent_b` into `child`, a copy of `parent_a`, by `CROSSOVER_NAMES[method]`. Returns its length."""
    # The other methods mix the root's children, so they need a control node as the root.
    if method != _SUBTREE and nodes.NODE_CATEGORY[nodes.get_node_type(parent_a, 0)] != nodes.CONTROL:
        return len(parent_a)
    if method == _TRANSFER:
        return _transfer_layer(rng, parent_a, parent_b, child)
    if method != _SUBTREE:
        return _cross_lists(rng, method, parent_a, parent_b, child, True)
    index_a, index_b = random_int(rng, len(parent_a)), random_int(rng, len(parent_b))
    if index_a == 0:  # the root is never replaced
        return len(parent_a)
    branch = parent_b[index_b : _find_item_end(parent_b, index_b, True)]
    end_a = _find_item_end(parent_a, index_a, True)
    return graft_branch(child, len(parent_a), index_a, end_a, branch, nodes.get_depth(parent_a, index_a))


@inline
def _append_module_rules(source: GeneArray, module_mask: int, rules: GeneArray, length: int) -> int:
    """Append the rules of `source` that write `module_mask`, or a memory bit that those read. Returns the length."""
    action_mask = module_mask
    for rule in source:
        action_mask |= rule[CONDITION_MASK] & MEMORY_MASK if rule[ACTION_MASK] & module_mask else 0
    for row in range(len(source)):
        if source[row, ACTION_MASK] & action_mask and length < len(rules):
            length = copy_rows(source, row, row + 1, rules, length)
            keep_bits(rules[length - 1], ACTION_MASK, action_mask)
    return length


@inline
def _append_module_layers(source: GeneArray, module_mask: int, tree: GeneArray, length: int) -> int:
    """Append the layers of `source` that write `module_mask`. Returns the length; with no layers, `tree` is a no-op."""
    if not length:
        write_node(tree[0], nodes.ALWAYS_SUCCESS, 0)
        length = 1
    start = 1
    while start < len(source):
        end = nodes.find_branch_end(source, len(source), start)
        written_mask = 0
        if length + end - start <= len(tree):
            for row in range(length, copy_rows(source, start, end, tree, length)):
                if nodes.get_node_type(tree, row) == nodes.DO:
                    keep_bits(tree[row], nodes.MASK, module_mask)
                    written_mask |= tree[row, nodes.MASK]
        if written_mask:
            tree[0, nodes.TYPE_DEPTH] = nodes.LAYERS
            length += end - start
        start = end
    return length


@cold
def append_module(kind: int, source: GeneArray, module_mask: int, genes: GeneArray, length: int) -> int:
    """Append to `genes[:length]` the items of `source` that drive `module_mask`, as far as they fit.

    Their other actions are removed. `kind` is the brain kind of both genomes. Returns the new length.
    """
    if kind == TREE_BRAIN:
        return _append_module_layers(source, module_mask, genes, length)
    return _append_module_rules(source, module_mask, genes, length)
