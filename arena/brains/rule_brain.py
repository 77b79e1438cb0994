"""A brain whose genes are classifier rules."""

from functools import cached_property
from typing import Self

import numpy as np

from arena.brains.brain import RULE_BRAIN, Brain, GeneArray, Trace
from arena.brains.signals import ALL_ACTIONS, NOTATION
from arena.brains.trees import nodes
from arena.brains.trees.interpreter import SUCCESS
from arena.brains.trees.tree_brain import TreeBrain
from classifier import RuleSet
from classifier.jit import BitArray, BoolArray
from classifier.matching import ACTION_MASK, CONDITION_MASK
from classifier.rule_set import to_rule_array
from maps import InputError


class RuleBrain(Brain):
    """Each gene is a rule: condition mask, condition value, action mask, action value. Rules are stateless."""

    kind = RULE_BRAIN
    suffix = ".toml"
    gene_name = "rule"

    def compute_trace(self, statuses: BitArray, seed: int, ticks_per_second: int, first_tick: int = 0) -> Trace:
        """Return which rules matched, and which fired, for each of `statuses` from `first_tick` on."""
        statuses = statuses[first_tick:]
        # A match set has one bit for each rule. Unpack it to booleans of shape (tick, rule).
        match_sets = self._rule_set.match_sets(statuses).astype("<u8").view(np.uint8)
        is_matched = is_fired = np.unpackbits(match_sets, axis=1, count=len(self.genes), bitorder="little").view(bool)
        if self.matching.choose != "all":
            is_fired = np.zeros_like(is_matched)
            for tick, status in enumerate(statuses.tolist()):
                is_fired[tick, self._rule_set.find_firing_rules(status, self.matching.choose)] = True
        return Trace(is_matched, is_fired * np.int8(SUCCESS))

    @property
    def input_mask(self) -> int:
        return int(np.bitwise_or.reduce(self.signal_genes[:, CONDITION_MASK]))

    def format_genes(self) -> list[str]:
        return [NOTATION.format_rule(rule) for rule in self.signal_genes]

    def to_tree(self) -> TreeBrain:
        """Return a tree with one Sequence of If and Do for each rule, under a root that resolves conflicts alike."""
        if self.matching.actions == "latched" or self.matching.unmatched == "random":
            raise InputError(
                f"{self.name}: rules with latched or random actions have no equivalent tree; keep brain=rules"
            )
        rules = self.signal_genes.tolist()
        if self.matching.choose == "specific":
            rules.sort(key=lambda rule: -rule[CONDITION_MASK].bit_count())
        root = nodes.LAYERS if self.matching.choose == "all" else nodes.REACTIVE_FALLBACK
        # A node is (type + depth * DEPTH_STRIDE, parameter, mask, pattern), in preorder.
        genes = [(root if rules else nodes.ALWAYS_SUCCESS, 0, 0, 0)]
        for condition_mask, condition_value, action_mask, action_value in rules:
            genes.append((nodes.SEQUENCE + nodes.DEPTH_STRIDE, 0, 0, 0))
            genes.append((nodes.IF + 2 * nodes.DEPTH_STRIDE, 0, condition_mask, condition_value))
            genes.append((nodes.DO + 2 * nodes.DEPTH_STRIDE, 0, action_mask & ALL_ACTIONS, action_value & ALL_ACTIONS))
        return TreeBrain.from_signal_genes(self.name, genes, self.radar)

    def remove_gene(self, index: int) -> Self:
        return self.with_signal_genes(np.delete(self.signal_genes, index, axis=0))

    def get_condition_column(self, index: int) -> int:
        return CONDITION_MASK

    def get_action_column(self, index: int) -> int:
        return ACTION_MASK

    @cached_property
    def _rule_set(self) -> RuleSet:
        return RuleSet(self.genes)

    def _validate_genes(self) -> GeneArray:
        return to_rule_array(self.genes)

    @staticmethod
    def _find_bit_words(genes: GeneArray) -> BoolArray:
        """Return all True, because each word of a rule is a mask or a value of signal bits."""
        return np.ones(genes.shape, bool)

    def _evaluate_statuses(self, statuses: BitArray, seed: int, ticks_per_second: int) -> BitArray:
        return self._rule_set.apply(statuses, self.matching.choose).astype(np.int64)
