"""Variants of a genome for use as an opponent: mirrored, or deprived of some sensors."""

import numpy as np

from arena.brains import GenomeBatch, signals
from arena.brains.brain import TREE_BRAIN, GeneArray, GenomeHeader
from arena.brains.controllers import get_first_bit_column
from arena.brains.trees import nodes
from arena.evolution.operators.offspring import pack_genes, unpack_genes
from arena.evolution.operators.rule_mutation import mirror_signals
from classifier.jit import BitArray, BoolArray, inline, kernel
from classifier.matching import CONDITION_MASK
from classifier.mutation import copy_rows

# The gunsight and the turret radar both report left, right and ahead, in that order.
_GUNSIGHT_TO_RADAR_SHIFT = signals.GUNSIGHT_MASK.bit_length() - signals.TURRET_RADAR.bit_length()


def vary_opponents(genomes: GenomeBatch, is_mirrored: BoolArray, disabled_masks: BitArray) -> None:
    """Swap left and right in each of `genomes` for which `is_mirrored` (n,) is set, in place.

    Each also stops reading the signals in its entry of `disabled_masks` (n,), and acts as if they were never set,
    except that the turret radar substitutes for a disabled gunsight.
    """
    _vary_opponents(genomes, is_mirrored, disabled_masks, np.zeros((genomes.capacity, 4), np.int64))


@inline
def _disable_signals(header: GenomeHeader, genes: GeneArray, row: int, disabled_mask: int) -> None:
    """Remove `disabled_mask` from the condition at `row` of the unpacked `genes`, if that row has one."""
    is_tree = header.kind == TREE_BRAIN
    if is_tree and nodes.get_node_type(genes, row) != nodes.IF:
        return
    mask_column = nodes.MASK if is_tree else CONDITION_MASK
    for column in mask_column, mask_column + 1:
        sights = genes[row, column] & disabled_mask & signals.GUNSIGHT_MASK
        genes[row, column] = (genes[row, column] & ~sights) | (sights >> _GUNSIGHT_TO_RADAR_SHIFT)
    if not genes[row, mask_column + 1] & disabled_mask:
        genes[row, mask_column] &= ~disabled_mask
    elif is_tree:
        genes[row, nodes.TYPE_DEPTH] += nodes.ALWAYS_FAILURE - nodes.IF
        genes[row, nodes.MASK] = genes[row, nodes.PATTERN] = 0
    else:
        header.gene_count = copy_rows(genes, row + 1, header.gene_count, genes, row)


@kernel
def _vary_opponents(genomes: GenomeBatch, is_mirrored: BoolArray, disabled_masks: BitArray, genes: GeneArray) -> None:
    """Implement `vary_opponents`, with `genes` (capacity, 4) as scratch."""
    for index in range(len(genomes.headers)):
        header = genomes.headers[index]
        unpack_genes(header, genomes.genes[index], genes)
        for row in range(header.gene_count - 1, -1, -1):
            if is_mirrored[index]:
                for column in range(get_first_bit_column(header, genes[row]), 4):
                    genes[row, column] = mirror_signals(genes[row, column])
            _disable_signals(header, genes, row, disabled_masks[index])
        pack_genes(header, genes, genomes.genes[index])
