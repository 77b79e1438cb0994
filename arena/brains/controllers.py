"""How kernels load and evaluate a brain. Each kind of brain is one branch in each function here.

A kind also has a subclass of `Brain`, and a branch in `arena.evolution.operators.offspring`.
"""

from typing import NamedTuple

from arena.brains.brain import HEADER_DTYPE, TREE_BRAIN, GeneArray, GenomeHeader, HeaderArray
from arena.brains.signals import unpack_status
from arena.brains.trees import nodes
from arena.brains.trees.interpreter import NODE_STATE_DTYPE, NodeStateArray, load_tree, tick_tree
from classifier.jit import BitArray, inline
from classifier.jit.simd import allocate_aligned
from classifier.matching import CONDITION_MASK, allocate_rule_blocks, compile_rules, evaluate_rules


class ControllerBuffers(NamedTuple):
    """Each tank's brain in executable form, by tank index: compiled rules or a loaded tree."""

    headers: HeaderArray
    rule_blocks: BitArray
    tree_states: NodeStateArray  # (tank_count, capacity)

    @classmethod
    def create_empty(cls, tank_count: int, capacity: int) -> ControllerBuffers:
        """Allocate buffers for `tank_count` brains of up to `capacity` genes."""
        return cls(
            allocate_aligned(tank_count, HEADER_DTYPE),
            allocate_rule_blocks(capacity, tank_count),
            allocate_aligned((tank_count, capacity), NODE_STATE_DTYPE),
        )


@inline
def load_controller(controllers: ControllerBuffers, tank_index: int, genes: GeneArray, ticks_per_second: int) -> None:
    """Load `genes` (gene_count, 4) into `controllers` for `tank_index`, whose header must already be set.

    `ticks_per_second` converts a tree's durations to ticks.
    """
    if controllers.headers[tank_index].kind == TREE_BRAIN:
        load_tree(genes, controllers.tree_states[tank_index], ticks_per_second)
    else:
        compile_rules(genes, controllers.headers[tank_index].choose, controllers.rule_blocks[tank_index])


@inline
def compute_input_mask(header: GenomeHeader, genes: GeneArray) -> int:
    """Return the mask of the signals that the conditions in `genes` (capacity, 4) read. `header` describes them."""
    mask = 0
    for row in range(header.gene_count):
        if header.kind != TREE_BRAIN:
            mask |= genes[row, CONDITION_MASK]
        elif nodes.get_node_type(genes, row) == nodes.IF:
            mask |= genes[row, nodes.MASK]
    return int(unpack_status(mask, header.source_mask, header.target_mask))


@inline
def evaluate_controller(
    controllers: ControllerBuffers, tank_index: int, status: int, age: int, seed: int
) -> tuple[int, bool]:
    """Evaluate the brain of `tank_index` on `status`. Return the output status, and False if no rule matched.

    Only trees use `age` (ticks since the tank spawned) and `seed`.
    """
    header = controllers.headers[tank_index]
    if header.kind == TREE_BRAIN:
        return tick_tree(controllers.tree_states[tank_index], status, age, seed), True
    return evaluate_rules(controllers.rule_blocks[tank_index], header.gene_count, header.choose, status)


@inline
def is_memoizable(header: GenomeHeader) -> bool:
    """Return whether the brain that `header` describes always gives the same actions for the same status."""
    return bool((header.kind != TREE_BRAIN) & (header.acts_at_random == 0))


@inline
def get_first_bit_column(header: GenomeHeader, gene: GeneArray) -> int:
    """Return the column from which `gene` (4,) holds masks and values of status bits, for `header`'s kind."""
    if header.kind == TREE_BRAIN:
        # Only If and Do, the first two node types, hold status bits. For the others, the range is empty.
        return nodes.MASK if gene[nodes.TYPE_DEPTH] % nodes.DEPTH_STRIDE <= nodes.DO else len(gene)
    return 0
