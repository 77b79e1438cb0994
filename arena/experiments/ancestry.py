"""The names of lineages, and a genome's line of descent through a run's checkpoints."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from arena.brains import Brain, GenomeBatch
from arena.brains.signals import ALL_SENSES, SIGNAL_NAMES
from arena.evolution import Generation
from arena.evolution.generation import SEEDED_ANCESTOR
from arena.settings import Settings

# The counts of stems and suffixes are coprime, so 6,293 consecutive lineages all have different names.
_NAME_PREFIXES = "", "New ", "High ", "Low ", "Far ", "Old ", "Wild "
_NAME_STEMS = (
    *("Ash", "Black", "Bram", "Brass", "Cinder", "Cold", "Copper", "Dun", "Ember", "Fen", "Flint", "Frost", "Gale"),
    *("Grim", "Haw", "Iron", "Marl", "Moss", "Oak", "Pike", "Quick", "Rook", "Rust", "Salt", "Slate", "Stone"),
    *("Storm", "Thorn", "Tin", "Whit", "Wolf"),
)
_NAME_SUFFIXES = (
    *("barrow", "bolt", "bourne", "brook", "by", "combe", "croft", "dale", "fell", "field", "ford", "gate", "ham"),
    *("helm", "hurst", "ley", "lock", "mere", "moor", "ridge", "shaw", "spur", "stead", "ton", "tread", "well"),
    *("wick", "wood", "worth"),
)


class Ancestor(NamedTuple):
    generation_number: int
    lineage_id: int
    settings: Settings  # of its generation
    brain: Brain
    descendant_fraction: float  # of the newest checkpoint's population


class GenomeDiff(NamedTuple):
    added_signals: list[str]
    added_genes: list[str]  # the most informative first
    removed_count: int  # of genes


def get_lineage_name(lineage_id: int, settings: Settings) -> str:
    """Return the display name of `lineage_id`: its style if `settings` has niches, and otherwise a generated name."""
    if settings.has_niches:
        return settings.styles[lineage_id][0].capitalize()
    # The prefix advances after every stem and suffix pair is used. The stride of 7 varies consecutive suffixes.
    prefix = _NAME_PREFIXES[lineage_id // (len(_NAME_STEMS) * len(_NAME_SUFFIXES)) % len(_NAME_PREFIXES)]
    return prefix + _NAME_STEMS[lineage_id % len(_NAME_STEMS)] + _NAME_SUFFIXES[lineage_id * 7 % len(_NAME_SUFFIXES)]


def find_ancestors(
    checkpoints: Sequence[Generation], generation_number: int, genomes: GenomeBatch, genome_index: int, max_count: int
) -> list[Ancestor]:
    """Return up to `max_count` evenly spaced ancestors in `checkpoints`, newest first.

    The descendant is row `genome_index` of `genomes`, which come from generation `generation_number`.
    """
    earlier = [checkpoint for checkpoint in checkpoints if checkpoint.number <= generation_number]
    ancestor_index = int(genomes.headers["ancestor_index"][genome_index])
    if ancestor_index == SEEDED_ANCESTOR and earlier and earlier[-1].number == generation_number:
        # An undo may have restored the genome, so start from the genome itself.
        own_index = _find_genome_index(genomes.get_brain(genome_index), earlier[-1].population)
        line = list(_iter_ancestors(earlier, own_index))[1:]
    else:
        earlier = [checkpoint for checkpoint in earlier if checkpoint.number < generation_number]
        line = list(_iter_ancestors(earlier, ancestor_index))
    ancestors = []
    for position in np.linspace(0, len(line) - 1, min(max_count, len(line))).round().astype(int):
        generation, index, fraction = line[position]
        lineage_id = int(generation.population.headers["lineage_id"][index])
        brain = generation.population.get_brain(index)
        ancestors.append(Ancestor(generation.number, lineage_id, generation.settings, brain, fraction))
    return ancestors


def _find_genome_index(brain: Brain, population: GenomeBatch) -> int:
    """Return the first row of `population` that has the genes of `brain`, or -1."""
    gene_count = len(brain.genes)
    candidates = np.flatnonzero(population.headers["gene_count"] == gene_count).tolist()
    return next(
        (index for index in candidates if np.array_equal(population.genes[index, :gene_count], brain.genes)), -1
    )


def _iter_ancestors(checkpoints: list[Generation], genome_index: int) -> Iterator[tuple[Generation, int, float]]:
    """Yield (checkpoint, genome index, descendant fraction) along first parents, from the last of `checkpoints` back.

    At an undo the line continues from the checkpoint that was restored. `checkpoints` is consumed.
    """
    all_ancestors = np.arange(checkpoints[-1].population.size if checkpoints else 0)  # of each of the newest genomes
    while checkpoints and 0 <= genome_index < checkpoints[-1].population.size:
        generation = checkpoints.pop()
        yield generation, genome_index, float(np.mean(all_ancestors == genome_index))
        ancestor_indices = generation.population.headers["ancestor_index"]
        # If no genome has an ancestor, resume at the earlier checkpoint with this population, or stop if none has it.
        if (ancestor_indices == SEEDED_ANCESTOR).all():
            originals = (index for index, other in enumerate(checkpoints) if _has_same_population(other, generation))
            del checkpoints[next(originals, -1) + 1 :]
        else:
            genome_index = int(ancestor_indices[genome_index])
            all_ancestors = np.where(all_ancestors < 0, all_ancestors, ancestor_indices[all_ancestors.clip(0)])


def _has_same_population(first: Generation, second: Generation) -> bool:
    gene_counts = first.population.headers["gene_count"]  # much faster to compare than the checksums
    return np.array_equal(gene_counts, second.population.headers["gene_count"]) and first.checksum == second.checksum


def diff_genomes(ancestor: Brain, descendant: Brain) -> GenomeDiff:
    """Return the sensor signals and genes that `descendant` has gained since `ancestor`, and how many it has lost."""
    old_genes = [line.strip() for line in ancestor.format_genes()]
    new_genes = [line.strip() for line in descendant.format_genes()]
    added_mask = descendant.input_mask & ~ancestor.input_mask & ALL_SENSES
    signals = [name for bit, name in enumerate(SIGNAL_NAMES) if added_mask >> bit & 1]
    genes = [line for line in new_genes if line not in old_genes]
    # Genes that read a new signal come first. Unconditional genes, and those that use memory, come later.
    genes.sort(key=lambda line: (not any(name in line for name in signals), line.startswith("->"), "memory" in line))
    # The signals of the first gene come first.
    signals.sort(key=lambda name: name not in "".join(genes[:1]))
    return GenomeDiff(signals, genes, sum(line not in new_genes for line in old_genes))
