"""A brain whose genes are the nodes of a behavior tree."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from arena.brains.brain import TREE_BRAIN, Brain, GeneArray, HeaderArray, MatchingOptions, Radar, Trace
from arena.brains.trees import nodes
from arena.brains.trees.interpreter import replay_tree
from arena.brains.trees.nodes import DEPTH_STRIDE, TYPE_DEPTH
from classifier.jit import BitArray, BoolArray
from classifier.rule_set import to_uint32_array


@dataclass(frozen=True, eq=False)
class TreeBrain(Brain):
    """Each gene is a node, encoded as `nodes` describes. `matching` must be the default, so actions are momentary."""

    node_labels: tuple[dict[str, str], ...] = ()  # if read from a file: each node's name, description and subtree ID
    tree_id: str = "Main"

    kind = TREE_BRAIN
    suffix = ".xml"
    gene_name = "node"

    @classmethod
    def from_signal_genes(cls, name: str, genes: ArrayLike, radar: Radar) -> TreeBrain:
        """Return a tree with `name`, `radar` and `genes`, which are in the form of `signal_genes`."""
        return cls(name, np.array([[nodes.ALWAYS_SUCCESS, 0, 0, 0]]), radar).with_signal_genes(genes)

    def with_signal_genes(self, genes: ArrayLike) -> Self:
        """Return a copy with `genes`. It keeps `node_labels` only if every node's type and depth is unchanged."""
        tree = super().with_signal_genes(genes)
        has_same_shape = np.array_equal(tree.genes[:, TYPE_DEPTH], self.genes[:, TYPE_DEPTH])
        return tree if has_same_shape else replace(tree, node_labels=())

    def compute_trace(self, statuses: BitArray, seed: int, ticks_per_second: int, first_tick: int = 0) -> Trace:
        _, results = replay_tree(self.genes, statuses, seed, ticks_per_second, first_tick)
        return Trace(results != 0, results)

    @property
    def input_mask(self) -> int:
        conditions = self.signal_genes[self.genes[:, TYPE_DEPTH] % DEPTH_STRIDE == nodes.IF]
        return int(np.bitwise_or.reduce(conditions[:, nodes.MASK]))

    def format_genes(self) -> list[str]:
        return ["  " * (gene[TYPE_DEPTH] // DEPTH_STRIDE) + nodes.describe_node(gene) for gene in self.signal_genes]

    def to_tree(self) -> TreeBrain:
        return self

    def remove_gene(self, index: int) -> Self:
        """Return a copy without the branch at `index`, or `self` if that is the root or an only child.

        A conditional identifies its children by position, so any but its last is replaced by AlwaysSuccess.
        """
        if not nodes.has_sibling(self.genes, len(self.genes), index):
            return self
        genes = self.signal_genes
        depths = genes[:, TYPE_DEPTH] // DEPTH_STRIDE
        end = self._find_branch_end(index)
        parent = int(np.flatnonzero(depths[:index] < depths[index])[-1])
        children = parent + np.flatnonzero(depths[parent : self._find_branch_end(parent)] == depths[index])
        if nodes.CONDITIONAL_TYPES >> nodes.get_node_type(self.genes, parent) & 1 and index < children[-1]:
            genes[index] = nodes.ALWAYS_SUCCESS + DEPTH_STRIDE * depths[index], 0, 0, 0
            return self._delete_rows(genes, index + 1, end)
        nodes.clamp_child_counts(genes[parent], len(children) - 1)
        return self._delete_rows(genes, index, end)

    def hoist_child(self, index: int) -> Self:
        """Return a copy in which the only child of node `index` replaces it, or `self` if it has no only child."""
        end = self._find_branch_end(index)
        if end == index + 1 or self._find_branch_end(index + 1) < end:
            return self
        genes = self.signal_genes
        genes[index:end, TYPE_DEPTH] -= DEPTH_STRIDE
        return self._delete_rows(genes, index, index + 1)

    def get_condition_column(self, index: int) -> int | None:
        return nodes.MASK if nodes.get_node_type(self.genes, index) == nodes.IF else None

    def get_action_column(self, index: int) -> int | None:
        return nodes.MASK if nodes.get_node_type(self.genes, index) == nodes.DO else None

    @classmethod
    def check_stored_genomes(cls, headers: HeaderArray, genes: GeneArray) -> None:
        nodes.check_trees(genes, headers["gene_count"].cumsum() - headers["gene_count"])
        if (headers["choose"] | headers["latched"] | headers["acts_at_random"]).any():
            raise ValueError("a tree must have the default matching options")

    def _find_branch_end(self, index: int) -> int:
        return nodes.find_branch_end(self.genes, len(self.genes), index)

    def _delete_rows(self, genes: GeneArray, start: int, stop: int) -> Self:
        """Return a copy with the signal genes `genes`, without rows `start` to `stop` and their labels."""
        tree = self.with_signal_genes(np.delete(genes, slice(start, stop), axis=0))
        labels = self.node_labels[:start] + self.node_labels[stop:]
        return replace(tree, node_labels=labels) if labels else tree

    def _validate_genes(self) -> GeneArray:
        genes = to_uint32_array(self.genes, "genes").copy()
        if genes.ndim != 2 or genes.shape[1] != 4:
            raise ValueError(f"genes must have shape (n, 4), got {genes.shape}")
        if self.matching != MatchingOptions():
            raise ValueError(f"a tree must have the default matching options, got {self.matching}")
        nodes.check_trees(genes, roots=np.zeros(1))
        genes.flags.writeable = False
        return genes

    @staticmethod
    def _find_bit_words(genes: GeneArray) -> BoolArray:
        """Return, for each word of `genes`, whether it holds signal bits: the mask and pattern of an If or a Do."""
        is_if_or_do = genes[:, TYPE_DEPTH] % DEPTH_STRIDE <= nodes.DO
        return np.outer(is_if_or_do, np.arange(4) >= nodes.MASK)

    def _evaluate_statuses(self, statuses: BitArray, seed: int, ticks_per_second: int) -> BitArray:
        outputs, _ = replay_tree(self.genes, statuses, seed, ticks_per_second, first_tick=len(statuses))
        return outputs

    def _normalize_genes(self) -> GeneArray:
        genes = self.genes.copy()  # the shortest Timeout in a file is 1 ms, which behaves as 0 ms does
        is_timeout = genes[:, TYPE_DEPTH] % DEPTH_STRIDE == nodes.TIMEOUT
        genes[is_timeout & (genes[:, nodes.PARAMETER] == 0), nodes.PARAMETER] = 1
        return genes
