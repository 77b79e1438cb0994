"""Behavioral screening: what a genome outputs for a sample of sensor readings, found without playing a match."""

import numpy as np

from arena.brains import GenomeBatch, signals
from arena.brains.brain import TREE_BRAIN, GeneArray, GenomeHeader
from arena.brains.controllers import ControllerBuffers, compute_input_mask, evaluate_controller, load_controller
from arena.brains.trees import nodes
from arena.evolution.operators.offspring import pack_genes, unpack_genes
from arena.world.constants import TICKS_PER_SECOND
from classifier.jit import BitArray, IntArray, cold, inline, kernel
from classifier.jit.rng import mix_seed
from classifier.mutation import copy_rows

_OPPOSED_ACTIONS = (
    signals.FORWARD_LEFT | signals.REVERSE_LEFT,
    signals.FORWARD_RIGHT | signals.REVERSE_RIGHT,
    signals.TURRET_MASK,
)
_RANDOM_ACTIONS = signals.COIN  # not an action bit, so it can represent those of `unmatched="random"`


def compute_fingerprints(genomes: GenomeBatch, samples: BitArray, removes_inactive: bool = False) -> IntArray:
    """Return a hash, shape (genomes.size,), of each genome's radar and its actions on the signals in `samples` (n,).

    If `removes_inactive`, each rule or top-level branch that changes none of those actions is first removed in place.
    """
    fingerprints = np.zeros(genomes.size, np.int64)
    controllers = ControllerBuffers.create_empty(1, genomes.capacity)
    buffers = np.zeros((2, len(samples)), np.int64)
    candidate = np.zeros((genomes.capacity, 4), np.uint32)
    unpacked = np.zeros((genomes.capacity, 4), np.int64)
    _screen_genomes(genomes, samples, removes_inactive, controllers, buffers, candidate, unpacked, fingerprints)
    return fingerprints


@inline
def _get_effective_actions(outputs: int, sample: int, input_mask: int) -> int:
    """Return the bits of `outputs` that have an effect, given the signals `sample` and the brain's `input_mask`."""
    actions = outputs & (signals.ACTUATOR_MASK | signals.CALL | (input_mask & signals.MEMORY_MASK))
    for pair in _OPPOSED_ACTIONS:
        if actions & pair == pair:
            actions &= ~pair
    return actions if sample & signals.GUN_READY else actions & ~signals.FIRE


@cold
def _evaluate_samples(
    controllers: ControllerBuffers, genes: GeneArray, samples: BitArray, buffers: BitArray, should_compare: bool
) -> bool:
    """Evaluate `genes`, described by `controllers.headers[0]`, on the packed `samples` in `buffers[0]`.

    The actions are written to `buffers[1]` or, if `should_compare`, compared with it. Returns whether all are equal.
    """
    header = controllers.headers[0]
    input_mask = compute_input_mask(header, genes)
    load_controller(controllers, 0, genes[: header.gene_count], TICKS_PER_SECOND)
    for index in range(len(samples)):
        status, is_matched = evaluate_controller(controllers, 0, buffers[0, index], index, 0)
        outputs = status & ~header.target_mask
        if header.source_mask & signals.CALL:
            outputs = signals.unpack_status(status, header.source_mask, header.target_mask)
        actions = _get_effective_actions(outputs, samples[index], input_mask)
        if header.acts_at_random and not is_matched:
            actions = _RANDOM_ACTIONS
        if not should_compare:
            buffers[1, index] = actions
        elif buffers[1, index] != actions:
            return False
    return True


@inline
def _find_unit_end(header: GenomeHeader, genes: GeneArray, row: int) -> int:
    """Return the end of the rule or top-level branch that starts at `row` of `genes`, or `row` if none does."""
    if header.kind != TREE_BRAIN:
        return row + 1
    return nodes.find_branch_end(genes, header.gene_count, row) if nodes.get_depth(genes, row) == 1 else row


@inline
def _remove_inactive_units(
    header: GenomeHeader,
    genes: GeneArray,
    samples: BitArray,
    controllers: ControllerBuffers,
    buffers: BitArray,
    candidate: GeneArray,
) -> None:
    """Remove from `genes` each unit without which the actions in `buffers[1]` stay the same. One unit is kept."""
    if header.kind == TREE_BRAIN and nodes.get_node_type(genes, 0) != nodes.LAYERS:
        return  # other roots constrain the number of their children
    for row in range(header.gene_count - 1, -1, -1):
        end = _find_unit_end(header, genes, row)
        if end > row and header.gene_count - (end - row) > (header.kind == TREE_BRAIN):
            copy_rows(genes, 0, row, candidate, 0)
            controllers.headers[0].gene_count = length = copy_rows(genes, end, header.gene_count, candidate, row)
            if _evaluate_samples(controllers, candidate, samples, buffers, True):
                header.gene_count = copy_rows(candidate, 0, length, genes, 0)


@inline
def _hash_cone(fingerprint: int, field: float, reach: float) -> int:
    return mix_seed(mix_seed(fingerprint, int(field * 1024)), int(reach * 1024))


@kernel
def _screen_genomes(
    genomes: GenomeBatch,
    samples: BitArray,
    removes_inactive: bool,
    controllers: ControllerBuffers,
    buffers: BitArray,
    candidate: GeneArray,
    unpacked: GeneArray,
    fingerprints: IntArray,
) -> None:
    """Fill `fingerprints` as `compute_fingerprints` describes. The other arrays are scratch."""
    for index in range(len(fingerprints)):
        header = genomes.headers[index]
        genes = genomes.genes[index]
        controllers.headers[0] = genomes.headers[index]
        for sample in range(len(samples)):
            buffers[0, sample] = signals.pack_status(samples[sample], header.source_mask, header.target_mask)
        _evaluate_samples(controllers, genes, samples, buffers, False)
        if removes_inactive:
            _remove_inactive_units(header, genes, samples, controllers, buffers, candidate)
            unpack_genes(header, genes, unpacked)
            pack_genes(header, unpacked, genes)  # frees the status bits of signals that are no longer read
        fingerprint = _hash_cone(0, header.turret_field, header.turret_range)
        if compute_input_mask(header, genes) & signals.CHASSIS_RADAR:
            fingerprint = _hash_cone(fingerprint, header.chassis_field, header.chassis_range)
        for sample in range(len(samples)):
            fingerprint = mix_seed(fingerprint, buffers[1, sample])
        fingerprints[index] = fingerprint
