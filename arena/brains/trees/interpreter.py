"""An iterative behavior-tree interpreter: it descends to a child or ascends to a parent until the root has a result.

There is no explicit halt. A node resumes only if it was running on the previous tick and its parent resumes too;
otherwise it restarts, which is equivalent.
"""

from typing import Annotated

import numpy as np

from arena.brains.brain import GeneArray
from arena.brains.trees import nodes
from arena.brains.trees.nodes import MASK, PARAMETER, PATTERN, get_depth, get_node_type, make_type_mask
from classifier.jit import BitArray, Index, IntArray, RecordArray, cold, inline, kernel, make_struct_dtype
from classifier.jit.rng import mix_seed

# Node results. A step of the traversal returns one of these, or the index of the next child to tick.
# SKIPPED originates only in a RunOnce that has finished.
SUCCESS, FAILURE, RUNNING, SKIPPED = -1, -2, -3, -4
type Int32 = Annotated[int, np.int32]


_FALLBACKS = make_type_mask(nodes.FALLBACK, nodes.REACTIVE_FALLBACK, nodes.RANDOM_FALLBACK)
_SEQUENTIAL = _FALLBACKS | make_type_mask(nodes.SEQUENCE, nodes.REACTIVE_SEQUENCE, nodes.SEQUENCE_WITH_MEMORY)
_REACTIVE = make_type_mask(nodes.REACTIVE_SEQUENCE, nodes.REACTIVE_FALLBACK, nodes.REACTIVE_PARALLEL)
_RESUMING = _SEQUENTIAL & ~_REACTIVE | make_type_mask(nodes.IF_THEN_ELSE)  # they resume at `current_child`
_PASS_THROUGH = _REACTIVE | make_type_mask(nodes.LAYERS, nodes.SUBTREE)  # common types that always start at child 0


class NodeState:
    """A decoded gene, followed (from `last_tick` on) by the state that the node keeps between ticks."""

    node_type: Int32
    parent: Index
    branch_end: Index  # the row after its last descendant: its next sibling, if any
    child_count: Int32
    has_guard: Int32  # a Sequence whose first child is an If, which usually fails
    parameter: Int32  # durations are in ticks; a finished RunOnce stores its result here
    mask: Index
    pattern: Index
    last_tick: Int32
    status: Int32  # its result on `last_tick`
    is_resumed: Int32
    current_child: Index
    counter: Int32  # of ticks, cycles or successes since it started
    failure_count: Int32
    skip_count: Int32
    cooldown_end: Int32


type NodeStateArray = RecordArray  # `NodeState` records of one tree, in preorder
NODE_STATE_DTYPE = make_struct_dtype(NodeState)


@cold
def load_tree(genes: GeneArray, state: NodeStateArray, ticks_per_second: int) -> None:
    """Decode `genes` (node_count, 4) into `state` and reset it. `ticks_per_second` converts durations to ticks."""
    for index in range(len(genes)):
        node = state[index]
        parent = max(index - 1, 0)
        while parent and get_depth(genes, parent) >= get_depth(genes, index):
            parent = int(np.int64(state[parent].parent))
        node.node_type = get_node_type(genes, index)
        node.parent = parent
        node.branch_end = nodes.find_branch_end(genes, len(genes), index)
        node.parameter = genes[index, PARAMETER]
        node.mask = genes[index, MASK]
        node.pattern = genes[index, PATTERN] & genes[index, MASK]
        if nodes.IS_TIMED[node.node_type]:
            node.parameter = (node.parameter * ticks_per_second + 500) // 1000  # milliseconds to the nearest tick
        node.last_tick = -1
        node.status = FAILURE
        node.child_count = node.cooldown_end = 0
        node.current_child = index + 1
        node.has_guard = node.node_type == nodes.SEQUENCE and get_node_type(genes, index + 1) == nodes.IF
        state[parent].child_count += index > 0


@inline
def _advance_parallel(state: NodeStateArray, node: NodeState, child: int) -> int:
    """Return the next child, from index `child` on, that the parallel `node` must tick, or else its result.

    Only a plain Parallel can have a result before its last child is ticked.
    """
    # A resumed node skips the children that have finished: SUCCESS and FAILURE are above RUNNING.
    while (
        child < node.branch_end
        and node.node_type != nodes.REACTIVE_PARALLEL
        and node.is_resumed
        and state[child].status > RUNNING
    ):
        child = int(np.int64(state[child].branch_end))
    if child < node.branch_end and node.node_type != nodes.PARALLEL:
        return child
    # Here `counter` counts successes, and `parameter` and `mask` are the success and failure thresholds (0 for all).
    success_threshold = node.parameter or node.child_count
    if node.counter + node.skip_count * (node.parameter == nodes.UNLIMITED) >= success_threshold:
        return SUCCESS
    if (
        node.failure_count >= (node.mask or node.child_count)
        or node.child_count - node.failure_count < success_threshold
    ):
        return FAILURE
    return child if child < node.branch_end else SKIPPED if node.skip_count == node.child_count else RUNNING


@inline
def _enter_node(state: NodeStateArray, node: NodeState, first_child: int, age: int, seed: int) -> int:
    """Return the first step of `node`, which is neither If nor Do: a result, or the index of a child to tick."""
    node_type = node.node_type
    if not node.is_resumed or node_type == nodes.REACTIVE_PARALLEL:
        node.counter = node.failure_count = node.skip_count = 0
        if node_type != nodes.SEQUENCE_WITH_MEMORY:
            node.current_child = first_child
        if node_type == nodes.RANDOM_FALLBACK:
            for _ in range(mix_seed(mix_seed(seed, age), first_child) % node.child_count):
                node.current_child = state[node.current_child].branch_end
    # `TYPES >> node_type & 1` tests membership in a bit set of node types.
    if _RESUMING >> node_type & 1:
        return int(np.int64(node.current_child))
    node.skip_count = 0
    if _PASS_THROUGH >> node_type & 1:
        return first_child
    if node_type == nodes.PARALLEL or node_type == nodes.THOROUGH_PARALLEL:
        return _advance_parallel(state, node, first_child)
    if node_type == nodes.TIMEOUT or node_type == nodes.DELAY or node_type == nodes.SLEEP:
        node.counter += 1
        if node.counter <= node.parameter:
            return first_child if node_type == nodes.TIMEOUT else RUNNING
        return FAILURE if node_type == nodes.TIMEOUT else first_child if node_type == nodes.DELAY else SUCCESS
    if node_type == nodes.AFTER:
        return SUCCESS if age >= node.parameter else FAILURE
    if node_type == nodes.ALWAYS_SUCCESS:
        return SUCCESS
    if node_type == nodes.RUN_ONCE:
        return node.parameter or first_child  # once it has run, `parameter` holds its result
    return FAILURE if node_type == nodes.ALWAYS_FAILURE or age < node.cooldown_end else first_child


@inline
def _handle_child_result(
    state: NodeStateArray, node: NodeState, first_child: int, sibling: int, result: int, age: int
) -> int:
    """Return the next step of `node` after a child returns `result`. `sibling` is the row after that child's branch."""
    node_type = node.node_type
    if node_type == nodes.LAYERS:
        return sibling if sibling < node.branch_end else RUNNING
    node.skip_count += result == SKIPPED
    # `TYPES >> node_type & 1` tests membership in a bit set of node types.
    if nodes.PARALLEL_TYPES >> node_type & 1:
        node.counter += result == SUCCESS
        node.failure_count += result == FAILURE
        return _advance_parallel(state, node, sibling)
    if result == RUNNING or node_type == nodes.SUBTREE:
        return result
    if _SEQUENTIAL >> node_type & 1:
        continue_result = FAILURE if _FALLBACKS >> node_type & 1 else SUCCESS
        if result != continue_result and result != SKIPPED:
            return result
        node.current_child = sibling if sibling < node.branch_end else first_child
        node.counter += 1
        has_next = node.counter < node.child_count if node_type == nodes.RANDOM_FALLBACK else sibling < node.branch_end
        if has_next:
            return int(np.int64(node.current_child))
        return SKIPPED if node.skip_count == node.child_count else continue_result
    if (
        nodes.CONDITIONAL_TYPES >> node_type & 1
        and result != SKIPPED
        and sibling == state[first_child].branch_end  # the child was the condition
        and sibling < node.branch_end
    ):
        node.current_child = sibling if result == SUCCESS else int(np.int64(state[sibling].branch_end))
        return int(np.int64(node.current_child)) if node.current_child < node.branch_end else FAILURE
    if node_type == nodes.KEEP_RUNNING:
        return FAILURE if result == FAILURE else RUNNING
    return SKIPPED if result == SKIPPED else _apply_decorator(node, result, age)


@inline
def _apply_decorator(node: NodeState, result: int, age: int) -> int:
    """Return the result of the decorator `node`, given its child's `result` (SUCCESS or FAILURE) on tick `age`."""
    node_type = node.node_type
    if node_type == nodes.INVERTER:
        return SUCCESS + FAILURE - result  # the opposite result
    if node_type == nodes.FORCE_SUCCESS or node_type == nodes.FORCE_FAILURE:
        return SUCCESS if node_type == nodes.FORCE_SUCCESS else FAILURE
    if node_type == (nodes.REPEAT if result == SUCCESS else nodes.RETRY):
        node.counter += 1
        return result if node.counter == node.parameter else RUNNING
    if result == SUCCESS and node_type == nodes.COOLDOWN:
        node.cooldown_end = age + 1 + node.parameter
    if node_type == nodes.RUN_ONCE:
        # RunOnce stores in `parameter` the result of its later ticks. Its `mask` is the flag then_skip.
        node.parameter = SKIPPED if node.mask else result
    return result


@inline
def _test_condition(condition: NodeState, input_status: int) -> int:
    return SUCCESS if (input_status & condition.mask) == condition.pattern else FAILURE


@inline
def tick_tree(state: NodeStateArray, input_status: int, age: int, seed: int) -> int:
    """Tick the loaded tree `state` once, `age` ticks after its tank spawned, and return the output status.

    Conditions read `input_status`, not earlier actions, and the last action to write a bit wins. `seed` drives
    RandomFallback.
    """
    status = input_status
    index = np.uint64(0)
    state[0].is_resumed = 1
    while True:
        node = state[index]
        node.is_resumed = state[node.parent].is_resumed & (node.last_tick == age - 1) & (node.status == RUNNING)
        node.last_tick = age
        if node.has_guard and not node.is_resumed:  # fast path for the most common branch
            guard = state[index + np.uint64(1)]
            guard.last_tick = age
            guard.status = _test_condition(guard, input_status)
            node.current_child = guard.branch_end
            node.skip_count = 0
            has_next = guard.status == SUCCESS and guard.branch_end < node.branch_end
            step = int(np.int64(guard.branch_end)) if has_next else guard.status
        elif node.node_type == nodes.IF:
            step = _test_condition(node, input_status)
        elif node.node_type == nodes.DO:
            status = (status & ~np.int64(node.mask)) | node.pattern
            # `counter` is the number of ticks since the action started, and `parameter` is its duration.
            node.counter = node.counter * node.is_resumed + 1
            step = SUCCESS if node.counter >= node.parameter else RUNNING
        else:
            step = _enter_node(state, node, int(np.int64(index)) + 1, age, seed)
        while step < 0:  # a negative step is a result, which ascends; any other is the next child to tick
            node.status = step
            if index == 0:
                return status
            index = np.uint64(node.parent)
            sibling = int(np.int64(node.branch_end))
            node = state[index]
            step = _handle_child_result(state, node, int(np.int64(index)) + 1, sibling, step, age)
        index = np.uint64(step)


@kernel
def _replay_ticks(
    genes: GeneArray, state: NodeStateArray, statuses: BitArray, seed: int, ticks_per_second: int, results: IntArray
) -> None:
    """Tick the tree `genes` on each of `statuses` in place, and fill `results` for the last len(`results`) ticks."""
    load_tree(genes, state, ticks_per_second)
    first_tick = len(statuses) - len(results)
    for age in range(len(statuses)):
        statuses[age] = tick_tree(state, statuses[age], age, seed)
        if age >= first_tick:
            for index in range(len(genes)):
                results[age - first_tick, index] = state[index].status if state[index].last_tick == age else 0


def replay_tree(
    genes: GeneArray, statuses: BitArray, seed: int, ticks_per_second: int, first_tick: int = 0
) -> tuple[BitArray, IntArray]:
    """Tick a newly loaded tree on each of `statuses`, with `seed` for its random choices.

    Returns the output statuses, and each node's result (0 if not ticked) on each tick from `first_tick` on,
    with shape (len(statuses) - first_tick, len(genes)).
    """
    outputs = np.array(statuses, np.int64)
    results = np.empty((len(outputs) - first_tick, len(genes)), np.int8)
    _replay_ticks(genes, np.zeros(len(genes), NODE_STATE_DTYPE), outputs, seed, ticks_per_second, results)
    return outputs, results
