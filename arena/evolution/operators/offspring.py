"""Creation of genomes: random founders, and offspring by crossover and mutation.

Two genomes may map one signal to different status bits. So genes are unpacked to signal numbering in a scratch buffer,
edited there, and packed again with a new bit remap.
"""

from pathlib import Path

import numpy as np

from arena.brains import Brain, GenomeBatch, load_brain, signals
from arena.brains.brain import TREE_BRAIN, GeneArray, GenomeHeader
from arena.brains.controllers import get_first_bit_column
from arena.brains.trees import nodes
from arena.evolution.config import BreedingConfig, build_breeding_config
from arena.evolution.operators.crossover import append_module, cross_rules, cross_trees
from arena.evolution.operators.radar_mutation import mutate_radar, sample_cone
from arena.evolution.operators.rule_mutation import generate_macro_rules, mutate_macro_rules
from arena.evolution.operators.tree_mutation import generate_layers, mutate_layers, mutate_timing
from arena.settings import DEFAULT_SETTINGS, Settings
from arena.settings.model import check_settings_and_seed
from classifier.jit import IndexArray, RngState, cold, inline, kernel
from classifier.jit.rng import create_rng, next_u63, random_float, random_int
from classifier.mutation import mutate_rules, randomize_rule, sample_operator

NO_PARENT = -1  # as the second parent: no crossover
_CHILD, _PARENT_A, _PARENT_B = range(3)  # indices into the scratch buffer
_INITIAL_BIT_RULE_COUNT = 12
_RADAR_MUTATION_RATE = 0.15  # fraction of mutations that change a radar cone
_NEW_LINEAGE_PERIOD = 256  # one child in this many gets a new lineage ID; otherwise drift would soon leave only one
_MAX_MUTATION_ATTEMPTS = 100


def allocate_scratch(capacity: int) -> GeneArray:
    """Return a scratch buffer of shape (3, `capacity`, 4) for `make_offspring`. Each thread needs its own."""
    return np.zeros((3, capacity, 4), np.int64)


@cold
def unpack_genes(header: GenomeHeader, genes: GeneArray, unpacked: GeneArray) -> None:
    """Copy `genes` to `unpacked`, converting status bits to signal numbering by the remap in `header`."""
    for row in range(header.gene_count):
        for column in range(4):
            unpacked[row, column] = genes[row, column]
        if header.source_mask:
            for column in range(get_first_bit_column(header, unpacked[row]), 4):
                unpacked[row, column] = signals.unpack_status(
                    unpacked[row, column], header.source_mask, header.target_mask
                )


@cold
def pack_genes(header: GenomeHeader, unpacked: GeneArray, genes: GeneArray) -> None:
    """Invert `unpack_genes`, storing a new remap in `header`. Extended signals that find no free bit are dropped."""
    used_mask = 0
    for row in range(header.gene_count):
        for column in range(get_first_bit_column(header, unpacked[row]), 4):
            used_mask |= unpacked[row, column]
    remap = signals.compute_bit_remap(used_mask) if used_mask & signals.EXTENDED_SIGNALS else (0, 0)
    header.source_mask, header.target_mask = remap
    for row in range(header.gene_count):
        for column in range(4):
            value = unpacked[row, column]
            holds_bits = column >= get_first_bit_column(header, unpacked[row])
            genes[row, column] = (
                signals.pack_status(value, header.source_mask, header.target_mask) if holds_bits else value
            )


@inline
def _generate_genes(rng: RngState, config: BreedingConfig, kind: int, genes: GeneArray) -> int:
    """Fill the buffer `genes` with a random genome of `kind`. Returns its length."""
    if kind == TREE_BRAIN:
        return generate_layers(rng, config, genes)
    if config.uses_macros:
        return generate_macro_rules(rng, genes, config.readable_mask, config.writable_mask)
    length = min(_INITIAL_BIT_RULE_COUNT, len(genes))
    for row in range(length):
        randomize_rule(rng, genes[row], config.readable_mask, config.writable_mask, config.conditions)
    return length


@inline
def _find_mutable_root(config: BreedingConfig, genes: GeneArray, length: int) -> int:
    """Return the root of the branch that may change, which extends to `length`: 0, or the last `SubTree`'s child."""
    for row in range(length - 1 if config.last_subtree_only else -1, -1, -1):
        if nodes.get_node_type(genes, row) == nodes.SUBTREE and nodes.find_branch_end(genes, length, row) == length:
            return row + 1
    return 0


@inline
def _cross_genes(
    rng: RngState, config: BreedingConfig, kind: int, parent_a: GeneArray, parent_b: GeneArray, child: GeneArray
) -> int:
    """Mix `parent_b` into the buffer `child`, which holds a copy of `parent_a`. Returns the child's length."""
    if kind != TREE_BRAIN:
        return cross_rules(rng, config.crossover, parent_a, parent_b, child)
    root_a = _find_mutable_root(config, parent_a, len(parent_a))
    root_b = _find_mutable_root(config, parent_b, len(parent_b))
    if nodes.get_depth(parent_a, root_a) != nodes.get_depth(parent_b, root_b):
        return len(parent_a)
    branch_length = cross_trees(rng, config.crossover, parent_a[root_a:], parent_b[root_b:], child[root_a:])
    return nodes.repair_tree(child, root_a + branch_length)


@inline
def _mutate_genes(rng: RngState, config: BreedingConfig, kind: int, genes: GeneArray, length: int) -> int:
    """Apply one mutation to `genes[:length]`: a tree, macro-action or bit operator. Returns the new length."""
    if kind == TREE_BRAIN:
        root = _find_mutable_root(config, genes, length)
        if config.timings_only:
            mutate_timing(rng, genes, length)
        else:
            length = root + mutate_layers(rng, config, genes[root:], length - root)
        return nodes.repair_tree(genes, length)
    readable, writable = config.readable_mask, config.writable_mask
    if config.uses_macros:
        return mutate_macro_rules(rng, genes, length, readable, writable)
    return mutate_rules(rng, genes, length, sample_operator(rng), readable, writable, config.conditions)


@inline
def _sample_mutation_count(rng: RngState, config: BreedingConfig) -> int:
    """Return `config.mutations`, or for macro mutations, which are large, a geometric variate with that mean."""
    if not config.uses_macros:
        return config.mutations
    mutation_count = 1
    while random_int(rng, config.mutations):
        mutation_count += 1
    return mutation_count


@inline
def _mutate_genome(rng: RngState, config: BreedingConfig, header: GenomeHeader, genes: GeneArray) -> None:
    """With probability `config.mutation_rate`, mutate `genes` and the cones in `header`, and update its gene count."""
    # A tree's cones belong to its turret module, and are frozen with it.
    is_frozen = header.kind == TREE_BRAIN and (config.timings_only or not config.writable_mask & signals.TURRET_MODULE)
    for _ in range(_sample_mutation_count(rng, config) if random_float(rng) < config.mutation_rate else 0):
        if config.radar_evolves and not is_frozen and random_float(rng) < _RADAR_MUTATION_RATE:
            mutate_radar(rng, config.radar_capped, header)
        else:
            header.gene_count = _mutate_genes(rng, config, header.kind, genes, header.gene_count)


@cold
def make_offspring(
    rng: RngState,
    config: BreedingConfig,
    scratch: GeneArray,
    genomes: GenomeBatch,
    parent_a: int,
    parent_b: int,
    child: int,
) -> None:
    """Overwrite row `child` of `genomes` with an offspring of rows `parent_a` and `parent_b`, bred under `config`.

    If `parent_b` is `NO_PARENT`, `child` may equal `parent_a`. `scratch` is from `allocate_scratch`.
    """
    genomes.headers[child] = genomes.headers[parent_a]
    header = genomes.headers[child]
    genes = scratch[_CHILD, : max(config.max_rules, header.gene_count)]
    unpack_genes(header, genomes.genes[parent_a], genes)
    if parent_b != NO_PARENT:
        header_b = genomes.headers[parent_b]
        if header_b.kind == header.kind and min(header.gene_count, header_b.gene_count):
            genes_a, genes_b = scratch[_PARENT_A, : header.gene_count], scratch[_PARENT_B, : header_b.gene_count]
            unpack_genes(header, genomes.genes[parent_a], genes_a)
            unpack_genes(header_b, genomes.genes[parent_b], genes_b)
            header.gene_count = _cross_genes(rng, config, header.kind, genes_a, genes_b, genes)
    _mutate_genome(rng, config, header, genes)
    pack_genes(header, genes, genomes.genes[child])
    if random_int(rng, _NEW_LINEAGE_PERIOD) == 0:
        header.lineage_id = next_u63(rng) >> 32


@kernel
def _make_founders(rng: RngState, config: BreedingConfig, buffer: GeneArray, genomes: GenomeBatch) -> None:
    """Give each of `genomes` random genes and cones under `config`. `buffer` is scratch of shape (max_rules, 4)."""
    for index in range(len(genomes.headers)):
        header = genomes.headers[index]
        header.gene_count = _generate_genes(rng, config, header.kind, buffer)
        pack_genes(header, buffer, genomes.genes[index])
        header.chassis_field, header.chassis_range = sample_cone(rng)
        header.turret_field, header.turret_range = sample_cone(rng)


@kernel
def _make_children(
    rng: RngState, config: BreedingConfig, scratch: GeneArray, genomes: GenomeBatch, parents: IndexArray
) -> None:
    """Fill the last rows of `genomes` with one offspring for each row of `parents`, shape (child_count, 2)."""
    first_child = len(genomes.headers) - len(parents)
    for index in range(len(parents)):
        make_offspring(rng, config, scratch, genomes, parents[index, 0], parents[index, 1], first_child + index)


@kernel
def _combine_module_genes(scratch: GeneArray, genomes: GenomeBatch, parents: IndexArray, children: GenomeBatch) -> None:
    """Fill the genes of `children` from `genomes`. Each row of `parents` is (movement parent, turret parent)."""
    for index in range(len(parents)):
        header = children.headers[index]
        length = 0
        for column, module_mask in enumerate((signals.MOVEMENT_MODULE, signals.TURRET_MODULE)):
            parent = parents[index, column]
            source = scratch[_PARENT_A, : genomes.headers[parent].gene_count]
            unpack_genes(genomes.headers[parent], genomes.genes[parent], source)
            length = append_module(header.kind, source, module_mask, scratch[_CHILD, : children.genes.shape[1]], length)
        header.gene_count = length
        pack_genes(header, scratch[_CHILD], children.genes[index])


def generate_population(settings: Settings, count: int, seed: int) -> GenomeBatch:
    """Return `count` random genomes for `settings`, determined by `seed`. Each one's lineage ID is its index."""
    genomes = GenomeBatch.create_empty(count, settings.max_rules)
    genomes.headers["kind"] = Settings.get_choices("brain").index(settings.brain)
    genomes.headers["lineage_id"] = np.arange(count)
    genomes.set_matching_options(settings)
    buffer = allocate_scratch(settings.max_rules)[_CHILD]
    _make_founders(create_rng(seed), build_breeding_config(settings), buffer, genomes)
    return genomes


def breed_children(
    genomes: GenomeBatch, parents_a: IndexArray, parents_b: IndexArray, settings: Settings, seed: int
) -> GenomeBatch:
    """Return one offspring for each pair of indices into `genomes`, bred under `settings` and determined by `seed`.

    `parents_a` and `parents_b` have shape (child_count,), and `parents_b` may hold `NO_PARENT`.
    """
    batch = GenomeBatch.from_batches(genomes, GenomeBatch.create_empty(len(parents_a), 0), capacity=settings.max_rules)
    parents = np.column_stack([parents_a, parents_b]).astype(np.int64)
    _make_children(create_rng(seed), build_breeding_config(settings), allocate_scratch(batch.capacity), batch, parents)
    batch.headers["parent_index"][genomes.size :] = parents_a
    return batch.take_rows(slice(genomes.size, None))


def cross_modules(
    genomes: GenomeBatch, movement_parents: IndexArray, turret_parents: IndexArray, capacity: int
) -> GenomeBatch:
    """Return children, of at most `capacity` genes, that combine two parents' modules. The indices are into `genomes`.

    Each has the movement genes of one of `movement_parents`, and the turret genes and cone of one of `turret_parents`.
    """
    empty_genes = GenomeBatch.create_empty(len(movement_parents), capacity).genes
    children = GenomeBatch(genomes.headers[movement_parents], empty_genes)
    for field in "turret_field", "turret_range":
        children.headers[field] = genomes.headers[field][turret_parents]
    parents = np.column_stack([movement_parents, turret_parents])
    _combine_module_genes(allocate_scratch(max(capacity, genomes.capacity)), genomes, parents, children)
    return children


def combine_modules(movement_parent: Brain, turret_parent: Brain) -> Brain:
    """Return a brain that moves as `movement_parent` does, and aims and fires as `turret_parent` does."""
    genomes = GenomeBatch.from_brains([movement_parent, turret_parent])
    capacity = len(movement_parent.genes) + len(turret_parent.genes)
    return cross_modules(genomes, np.array([0]), np.array([1]), capacity).get_brain(0)


def random_brain(seed: int = 0, settings: Settings = DEFAULT_SETTINGS) -> Brain:
    """Return a brain, determined by `seed`, from the distribution of generation 0 under `settings`."""
    check_settings_and_seed(settings, seed)
    return generate_population(settings, 1, int(seed)).get_brain(0, f"random {seed}")


def mutate(brain: Brain | str | Path, seed: int = 0, settings: Settings = DEFAULT_SETTINGS) -> Brain:
    """Return a mutant of `brain` under `settings`, determined by `seed`. Unchanged copies are resampled."""
    check_settings_and_seed(settings, seed)
    parent = load_brain(brain)
    genomes = GenomeBatch.from_brains([parent])
    for attempt in range(_MAX_MUTATION_ATTEMPTS):
        # Breed one child of genome 0 without crossover. `attempt` varies the high bits of the seed.
        children = breed_children(genomes, np.zeros(1), np.full(1, NO_PARENT), settings, int(seed) + (attempt << 56))
        if (child := children.get_brain(0, parent.name)) != parent:
            break
    return child
