"""Row edits that the rule and tree operators share.

Every operator edits a gene buffer in place: an int64 array of shape (capacity, 4), whose first `length` rows are genes.
"""

from arena.brains.brain import GeneArray
from classifier.jit import RngState, inline
from classifier.jit.rng import random_int
from classifier.mutation import copy_rows


@inline
def resize_range(genes: GeneArray, length: int, start: int, stop: int, size: int) -> int:
    """Replace rows `start:stop` of `genes[:length]` with `size` uninitialized rows. Returns the new length."""
    return copy_rows(genes, stop, length, genes, start + size)


@inline
def move_row(genes: GeneArray, source: int, target: int) -> None:
    """Move row `source` of `genes` to index `target`, shifting the rows between them by one."""
    step = 1 if target > source else -1
    for row in range(source, target, step):
        for column in range(4):
            genes[row, column], genes[row + step, column] = genes[row + step, column], genes[row, column]


@inline
def keep_bits(gene: GeneArray, mask_column: int, bits: int) -> None:
    """Clear all but `bits` in the mask at `mask_column` of `gene`, shape (4,), and in the value that follows it."""
    gene[mask_column] &= bits
    gene[mask_column + 1] &= bits


@inline
def sample_late_index(rng: RngState, stop: int) -> int:
    """Return a random index below `stop`, biased towards the end, because later genes override earlier ones."""
    return max(random_int(rng, stop), random_int(rng, stop))
