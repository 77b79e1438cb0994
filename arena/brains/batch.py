"""A batch of genomes as two flat arrays, the form in which kernels take brains."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from arena.brains.brain import (
    BRAIN_CLASSES,
    HEADER_DTYPE,
    MAX_CONE_AREA,
    RULE_BRAIN,
    Brain,
    Cone,
    GeneArray,
    HeaderArray,
    MatchingOptions,
    Radar,
)
from arena.brains.controllers import compute_input_mask
from arena.brains.signals import BitRemap
from classifier.jit import inline, kernel
from classifier.matching import CONFLICT_RESOLUTIONS
from classifier.mutation import copy_rows

_MATCHING_FIELDS = ("choose", "latched", "acts_at_random")
_CHECKSUM_FIELDS = (
    "gene_count",
    "kind",
    *_MATCHING_FIELDS,
    "chassis_field",
    "chassis_range",
    "turret_field",
    "turret_range",
)


class GenomeBatch(NamedTuple):
    headers: HeaderArray  # (size,)
    genes: GeneArray  # (size, capacity, 4); rows from a genome's `gene_count` on are undefined

    @classmethod
    def create_empty(cls, size: int, capacity: int) -> GenomeBatch:
        """Return `size` zeroed genomes, with `capacity` gene rows each."""
        return cls(np.zeros(size, HEADER_DTYPE), np.zeros((size, capacity, 4), np.uint32))

    @classmethod
    def from_brains(cls, brains: Sequence[Brain]) -> GenomeBatch:
        """Return the genomes of `brains`. Each is its own lineage, parent and ancestor."""
        batch = cls.create_empty(len(brains), max((len(brain.genes) for brain in brains), default=0))
        for index, brain in enumerate(brains):
            header = batch.headers[index]
            chassis, turret = brain.radar.chassis, brain.radar.turret
            header["gene_count"] = len(brain.genes)
            header["kind"] = brain.kind
            header["source_mask"], header["target_mask"] = brain.bit_remap
            header["choose"], header["latched"], header["acts_at_random"] = _encode_matching_options(brain.matching)
            header["chassis_field"], header["chassis_range"] = chassis.field, chassis.range
            header["turret_field"], header["turret_range"] = turret.field, turret.range
            header["lineage_id"] = header["parent_index"] = header["ancestor_index"] = index
            batch.genes[index, : len(brain.genes)] = brain.genes
        return batch

    @classmethod
    def from_batches(cls, *batches: GenomeBatch, capacity: int = 0) -> GenomeBatch:
        """Return a new batch that concatenates `batches`, with at least `capacity` gene rows for each genome."""
        headers = np.concatenate([part.headers for part in batches], dtype=HEADER_DTYPE)
        capacity = max(capacity, int(headers["gene_count"].max(initial=0)))
        batch = cls(headers, np.zeros((len(headers), capacity, 4), np.uint32))
        start = 0
        for part in batches:
            batch.genes[start : start + part.size, : part.capacity] = part.genes[:, :capacity]
            start += part.size
        return batch

    @property
    def size(self) -> int:
        """The number of genomes."""
        return len(self.headers)

    @property
    def capacity(self) -> int:
        """The number of gene rows allocated for each genome."""
        return int(self.genes.shape[1])

    def take_rows(self, indices: Any) -> GenomeBatch:
        """Return a copy of the genomes that `indices` (any NumPy index) selects, with the minimum capacity."""
        headers = self.headers[indices].copy()
        return GenomeBatch(headers, self.genes[indices, : headers["gene_count"].max(initial=0)].copy())

    def flatten_genes(self) -> GeneArray:
        """Return the genes of all genomes, concatenated, with shape (total gene count, 4)."""
        return self.genes[np.arange(self.capacity) < self.headers["gene_count"][:, None]]

    def set_matching_options(self, new: Any, old: Any = None) -> None:
        """Set each matching option of all rule genomes to its value in `new`, unless `old` has the same value.

        Each argument is a `Settings` or a `MatchingOptions`.
        """
        old_values = _encode_matching_options(old) if old else [None] * 3
        for field, value, old_value in zip(_MATCHING_FIELDS, _encode_matching_options(new), old_values, strict=True):
            if value != old_value:
                self.headers[field][self.headers["kind"] == RULE_BRAIN] = value

    def compute_checksum(self) -> str:
        """Return 16 hex digits that depend on the brains and their order, but not on ancestry or record layout."""
        fields = np.column_stack([self.headers[field] for field in _CHECKSUM_FIELDS]).astype("<f8")
        remapped = self.headers[self.headers["source_mask"] != 0]
        remaps = np.column_stack([remapped["source_mask"], remapped["target_mask"]]).astype("<u8")
        content = fields.tobytes() + self.flatten_genes().astype("<u8").tobytes() + remaps.tobytes()
        return hashlib.sha256(content).hexdigest()[:16]

    def get_brain(self, index: int, name: str = "tank") -> Brain:
        """Return genome `index` as a brain called `name`."""
        header = self.headers[index]
        chassis = Cone(field=float(header["chassis_field"]), range=float(header["chassis_range"]))
        turret = Cone(field=float(header["turret_field"]), range=float(header["turret_range"]))
        matching = MatchingOptions(
            choose=CONFLICT_RESOLUTIONS[header["choose"]],
            actions="latched" if header["latched"] else "momentary",
            unmatched="random" if header["acts_at_random"] else "nothing",
        )
        radar = Radar(chassis=chassis, turret=turret, capped=max(chassis.area, turret.area) <= MAX_CONE_AREA)
        bit_remap = BitRemap(int(header["source_mask"]), int(header["target_mask"]))
        return BRAIN_CLASSES[header["kind"]](
            name, self.genes[index, : header["gene_count"]], radar, matching, bit_remap
        )

    def to_brains(self, name: str = "tank") -> list[Brain]:
        """Return every genome as a brain called `name`."""
        return [self.get_brain(index, name) for index in range(self.size)]


def _encode_matching_options(matching: Any) -> tuple[int, int, int]:
    """Return the values of _MATCHING_FIELDS for `matching`, a `Settings` or a `MatchingOptions`."""
    return CONFLICT_RESOLUTIONS.index(matching.choose), matching.actions == "latched", matching.unmatched == "random"


@kernel
def update_input_masks(batch: GenomeBatch) -> None:
    """Recompute `input_mask` in every header of `batch`."""
    for index in range(len(batch.headers)):
        batch.headers[index].input_mask = compute_input_mask(batch.headers[index], batch.genes[index])


@inline
def copy_genome(source: GenomeBatch, source_index: int, target: GenomeBatch, target_index: int) -> None:
    """Copy genome `source_index` of `source` to `target_index` of `target`, whose capacity must suffice."""
    target.headers[target_index] = source.headers[source_index]
    copy_rows(source.genes[source_index], 0, source.headers[source_index].gene_count, target.genes[target_index], 0)
