"""The node types of a behavior tree, and the encoding of a tree as genes.

A tree is its nodes in preorder, each with its depth. A branch is therefore a contiguous range of rows, and grafting is
splicing. In these functions `genes` has shape (capacity, 4), and its first `length` rows are in use.
"""

from typing import NamedTuple

import numpy as np

from arena.brains.brain import GeneArray
from arena.brains.signals import ALL_ACTIONS, NOTATION
from classifier.jit import IndexArray, cold, inline

TYPE_DEPTH, PARAMETER, MASK, PATTERN = range(4)  # a gene's columns; the first is type + DEPTH_STRIDE * depth
DEPTH_STRIDE = 256
MAX_TREE_DEPTH = 64
MAX_PARAMETER = 3_600_000  # an hour, in milliseconds
LEAF, DECORATOR, CONTROL = 0, 1, 2


class NodeType(NamedTuple):
    tag: str
    category: int
    parameter_port: str  # the XML attribute that holds its PARAMETER
    custom_description: str  # only for the types that BehaviorTree.CPP lacks


NODE_TYPES: list[NodeType] = []


def _define_type(tag: str, category: int, parameter_port: str = "", custom_description: str = "") -> int:
    """Append a `NodeType` to NODE_TYPES, and return its index."""
    NODE_TYPES.append(NodeType(tag, category, parameter_port, custom_description))
    return len(NODE_TYPES) - 1


def make_type_mask(*node_types: int) -> int:
    """Return `node_types` as a bit set, so that `mask >> node_type & 1` tests membership."""
    return sum(1 << node_type for node_type in node_types)


# Runs store these indices, so new types must be appended.
IF = _define_type("If", LEAF, custom_description="Succeeds if the tank senses these bits.")
DO = _define_type("Do", LEAF, "msec", "Sets these action bits, for a while if msec is given.")
AFTER = _define_type("After", LEAF, "msec", "Succeeds once the tank has lived this long.")
SLEEP = _define_type("Sleep", LEAF, "msec")
ALWAYS_SUCCESS = _define_type("AlwaysSuccess", LEAF)
ALWAYS_FAILURE = _define_type("AlwaysFailure", LEAF)
SEQUENCE = _define_type("Sequence", CONTROL)
REACTIVE_SEQUENCE = _define_type("ReactiveSequence", CONTROL)
FALLBACK = _define_type("Fallback", CONTROL)
REACTIVE_FALLBACK = _define_type("ReactiveFallback", CONTROL)
RANDOM_FALLBACK = _define_type(
    "RandomFallback", CONTROL, custom_description="A Fallback that starts at a random child."
)
REACTIVE_PARALLEL = _define_type("ReactiveParallel", CONTROL, "success_count", "Ticks every child on every tick.")
THOROUGH_PARALLEL = _define_type("ThoroughParallel", CONTROL, "success_count", "Answers only after its last child.")
INVERTER = _define_type("Inverter", DECORATOR)
FORCE_SUCCESS = _define_type("ForceSuccess", DECORATOR)
FORCE_FAILURE = _define_type("ForceFailure", DECORATOR)
REPEAT = _define_type("Repeat", DECORATOR, "num_cycles")
TIMEOUT = _define_type("Timeout", DECORATOR, "msec")
DELAY = _define_type("Delay", DECORATOR, "delay_msec")
COOLDOWN = _define_type("Cooldown", DECORATOR, "msec", "Fails for this long after each success of its child.")
SUBTREE = _define_type("SubTree", DECORATOR)  # its child is a copy of the subtree; MASK and PATTERN hold a name
LAYERS = _define_type(
    "Layers", CONTROL, custom_description="Ticks every child on every tick, whatever they answer, and never finishes."
)
PARALLEL = _define_type("Parallel", CONTROL, "success_count")
NO_TIMEOUT = _define_type("Timeout", DECORATOR)  # msec="0" in a file; a TIMEOUT mutated to 0 expires at once
SEQUENCE_WITH_MEMORY = _define_type("SequenceWithMemory", CONTROL)
IF_THEN_ELSE = _define_type("IfThenElse", CONTROL)
WHILE_DO_ELSE = _define_type("WhileDoElse", CONTROL)
RETRY = _define_type("RetryUntilSuccessful", DECORATOR, "num_attempts")
KEEP_RUNNING = _define_type("KeepRunningUntilFailure", DECORATOR)
RUN_ONCE = _define_type("RunOnce", DECORATOR)  # its MASK is then_skip

PARALLEL_TYPES = make_type_mask(PARALLEL, THOROUGH_PARALLEL, REACTIVE_PARALLEL)  # MASK is failure_count
CONDITIONAL_TYPES = make_type_mask(IF_THEN_ELSE, WHILE_DO_ELSE)  # children: condition, then, optional else
NODE_CATEGORY = np.array([node_type.category for node_type in NODE_TYPES])
IS_TIMED = np.array([node_type.parameter_port.endswith("msec") for node_type in NODE_TYPES])
UNLIMITED = 0  # as a count: all children, or no limit; files write it as -1


@inline
def get_node_type(genes: GeneArray, index: int) -> int:
    """Return the index into NODE_TYPES of node `index` of `genes`."""
    return int(np.int64(genes[index, TYPE_DEPTH]) % DEPTH_STRIDE)


@inline
def get_depth(genes: GeneArray, index: int) -> int:
    """Return the depth of node `index` of `genes`. The root has depth 0."""
    return int(np.int64(genes[index, TYPE_DEPTH]) // DEPTH_STRIDE)


@inline
def find_branch_end(genes: GeneArray, length: int, index: int) -> int:
    """Return the row after the last descendant of node `index`, in the tree `genes[:length]`."""
    end = index + 1
    while end < length and get_depth(genes, end) > get_depth(genes, index):
        end += 1
    return end


@inline
def has_sibling(genes: GeneArray, length: int, index: int) -> bool:
    """Return whether node `index` of the tree `genes[:length]` shares its parent with another node."""
    end = find_branch_end(genes, length, index)
    depth = get_depth(genes, index)
    return index > 0 and (get_depth(genes, index - 1) >= depth or (end < length and get_depth(genes, end) == depth))


@inline
def clamp_child_counts(gene: GeneArray, child_count: int) -> None:
    """Modify `gene` (4,) so that it is valid with `child_count` children, as the XML reader requires.

    A parallel's thresholds are lowered, and a conditional without two or three children becomes a sequence.
    """
    node_type = np.int64(gene[TYPE_DEPTH]) % DEPTH_STRIDE
    if PARALLEL_TYPES >> node_type & 1:
        gene[PARAMETER] = min(np.int64(gene[PARAMETER]), child_count)
        gene[MASK] = min(np.int64(gene[MASK]), child_count)
    elif CONDITIONAL_TYPES >> node_type & 1 and not 2 <= child_count <= 3:
        gene[TYPE_DEPTH] += (SEQUENCE if node_type == IF_THEN_ELSE else REACTIVE_SEQUENCE) - node_type


@cold
def repair_tree(genes: GeneArray, length: int) -> int:
    """Apply `clamp_child_counts` to every node of the tree `genes[:length]`, and return `length`."""
    for index in range(length):
        if (PARALLEL_TYPES | CONDITIONAL_TYPES) >> get_node_type(genes, index) & 1:
            child_count = 0
            for row in range(index + 1, find_branch_end(genes, length, index)):
                child_count += get_depth(genes, row) == get_depth(genes, index) + 1
            clamp_child_counts(genes[index], child_count)
    return length


def check_trees(genes: GeneArray, roots: IndexArray) -> None:
    """Raise `ValueError` unless `genes` is a concatenation of valid trees that start at the rows `roots`."""
    depths, node_types = np.divmod(genes[:, TYPE_DEPTH].astype(np.int64), DEPTH_STRIDE)
    if not np.array_equal(np.flatnonzero(depths == 0), roots):
        raise ValueError("a tree must have one root")
    for name, values, maximum in (
        ("type", node_types, len(NODE_TYPES) - 1),
        ("depth", depths, MAX_TREE_DEPTH),
        ("parameter", genes[:, PARAMETER], MAX_PARAMETER),
    ):
        if values.max(initial=0) > maximum:
            raise ValueError(f"a tree node's {name} must be at most {maximum:,}, got {values.max():,}")
    # In preorder, a node has children exactly if the next row is one level deeper.
    if not np.array_equal(np.maximum(np.diff(depths, append=0), 0), NODE_CATEGORY[node_types] != LEAF):
        raise ValueError("a leaf must have no children, and any other node must have some")
    for depth in range(1, depths.max(initial=0) + 1):
        parent_level = np.flatnonzero(depths == depth - 1)
        level = np.flatnonzero(depths == depth)
        parents = parent_level[np.searchsorted(parent_level, level) - 1]
        # An only child is the row directly after its parent.
        if ((NODE_CATEGORY[node_types[parents]] == DECORATOR) & (parents + 1 != level)).any():
            raise ValueError("a decorator must have one child")


def encode_subtree_name(name: str) -> tuple[int, int]:
    """Return the first eight characters of `name` as the MASK and PATTERN words of a SubTree node."""
    first, second = np.frombuffer(name.encode("ascii", "replace")[:8].ljust(8), "<u4").tolist()
    return first, second


def get_ports(gene: GeneArray) -> dict[str, str]:
    """Return the XML attributes of `gene` (4,), which must be in the form of `Brain.signal_genes`."""
    type_depth, parameter, mask, pattern = gene.tolist()
    node_type = type_depth % DEPTH_STRIDE
    ports = {}
    if node_type == SUBTREE:
        # The last two words hold the subtree's name, as eight ASCII bytes.
        name = gene[MASK:].astype("<u4").tobytes().decode("ascii", "replace")
        return {"ID": "".join(filter(str.isprintable, name)).strip()}
    if node_type in (TIMEOUT, NO_TIMEOUT):
        return {"msec": str(max(parameter, 1) if node_type == TIMEOUT else 0)}
    if node_type == RUN_ONCE:
        return {} if mask else {"then_skip": "false"}
    if node_type in (IF, DO):
        ports["bits"] = NOTATION.format_bits(
            mask & ALL_ACTIONS if node_type == DO else mask, pattern, actions=node_type == DO
        )
    # Do and ReactiveParallel omit a parameter of 0. Any other count of 0 is unlimited, and is written as -1.
    if NODE_TYPES[node_type].parameter_port and (parameter or node_type not in (DO, REACTIVE_PARALLEL)):
        ports[NODE_TYPES[node_type].parameter_port] = str(parameter if parameter or IS_TIMED[node_type] else -1)
    # A parallel's `mask` is its failure threshold, whose default is 1.
    if PARALLEL_TYPES >> node_type & 1 and mask != 1:
        ports["failure_count"] = str(mask or -1)
    return ports


def describe_node(gene: GeneArray) -> str:
    """Return the signal gene `gene` (4,) as one line of text, such as "Do fire 500 ms"."""
    if gene[TYPE_DEPTH] % DEPTH_STRIDE == NO_TIMEOUT:
        return "Timeout with no limit"
    parts = [
        value if port in ("bits", "ID") else f"{value} ms" if port.endswith("msec") else f"{port}={value}"
        for port, value in get_ports(gene).items()
    ]
    return " ".join([NODE_TYPES[gene[TYPE_DEPTH] % DEPTH_STRIDE].tag, *parts])
