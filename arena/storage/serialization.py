"""Conversion of arrays and genomes to and from bytes. Decoding validates, because kernels do no bounds checks."""

import io
import sqlite3
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from arena.brains import GenomeBatch, brain
from arena.brains.signals import EXTENDED_SIGNALS, STATUS_MASK
from arena.settings.model import MAX_POPULATION_GENES
from arena.storage.schema import HEADER_SCHEMA
from arena.support.file_io import Schema
from classifier.jit import RecordArray
from maps import InputError

type NamedArrays = dict[str, NDArray[Any]]  # the members of an .npz archive, by stored name

MAX_UNPACKED_BYTES = 1_000_000_000
_MAX_STORED_GENES = 4 * MAX_POPULATION_GENES  # in one batch, including padding
_HEADER_RANGES = {
    "gene_count": (0, brain.MAX_BRAIN_GENES),
    "kind": (0, len(brain.BRAIN_CLASSES) - 1),
    "choose": (0, 2),
    "latched": (0, 1),
    "acts_at_random": (0, 1),
    "chassis_field": (brain.MIN_CONE_FIELD, brain.MAX_CONE_FIELD),
    "turret_field": (brain.MIN_CONE_FIELD, brain.MAX_CONE_FIELD),
    "chassis_range": (brain.MIN_CONE_RANGE, brain.MAX_CONE_RANGE),
    "turret_range": (brain.MIN_CONE_RANGE, brain.MAX_CONE_RANGE),
}
_CORRUPTION_ERRORS = (
    *(ValueError, LookupError, TypeError, EOFError, MemoryError, RuntimeError),
    *(zipfile.BadZipFile, zlib.error, sqlite3.Error),
)


@contextmanager
def translate_errors(source: object) -> Iterator[None]:
    """Convert the exceptions that corrupt data raises to an `InputError` that names the file `source`."""
    try:
        yield
    except InputError:
        raise
    except _CORRUPTION_ERRORS as error:
        raise InputError(f"{source}: the file is corrupt ({str(error)[:120]}); restore it from a backup") from None


def check_range(values: ArrayLike, low: float, high: float, name: str) -> None:
    """Raise `ValueError`, naming the field `name`, unless all `values` are from `low` to `high` inclusive."""
    values = np.asarray(values)
    if (invalid := values[~((values >= low) & (values <= high))]).size:
        raise ValueError(f"{name} must be from {low:g} to {high:g}, got {invalid[0]}")


def pack_arrays(arrays: NamedArrays, compression_level: int = 1) -> bytes:
    """Return `arrays` as an .npz archive, deflated at a `compression_level` from 1 to 9."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=compression_level) as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.lib.format.write_array(member, np.ascontiguousarray(array), allow_pickle=False)
    return buffer.getvalue()


def unpack_arrays(content: bytes) -> NamedArrays:
    """Return the arrays of the .npz archive `content`. Pickles and oversized archives raise `ValueError`."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        check_range(sum(member.file_size for member in archive.infolist()), 0, MAX_UNPACKED_BYTES, "unpacked size")
        members = {name.removesuffix(".npy"): archive.open(name) for name in archive.namelist()}
        return {name: np.lib.format.read_array(member, allow_pickle=False) for name, member in members.items()}


def to_columns(name: str, records: RecordArray, schema: Schema) -> NamedArrays:
    """Split `records` into arrays `name`.FIELD, named by `schema`, so that a file is independent of the dtype."""
    stored = schema.encode_record({field: records[field] for field in records.dtype.names or ()})
    return {f"{name}.{key}": values for key, values in stored.items()}


def from_columns(
    arrays: NamedArrays, name: str, schema: Schema, dtype: np.dtype[np.void], ndim: int = 1
) -> RecordArray:
    """Join the `arrays` `name`.FIELD into records of `dtype`. Raises `ValueError` unless `schema` and `ndim` match."""
    prefix = f"{name}."
    fields = schema.decode_record(
        {key.removeprefix(prefix): array for key, array in arrays.items() if key.startswith(prefix)}
    )
    (shape,) = {values.shape for values in fields.values()}
    if len(shape) != ndim:
        raise ValueError(f"{name} must have {ndim} dimensions, got shape {shape}")
    records = np.zeros(shape, dtype)
    for field, values in fields.items():
        records[field] = values
    return records


def genomes_to_arrays(name: str, genomes: GenomeBatch) -> NamedArrays:
    """Return the header columns of `genomes` and their concatenated genes, under the prefix `name`."""
    return to_columns(name, genomes.headers, HEADER_SCHEMA) | {f"{name}.genes": genomes.flatten_genes()}


def genomes_from_arrays(arrays: NamedArrays, name: str) -> GenomeBatch:
    """Return the genomes that `arrays` holds under the prefix `name`. Raises `ValueError` if any is invalid."""
    header_arrays = {key: array for key, array in arrays.items() if key != f"{name}.genes"}
    headers = from_columns(header_arrays, name, HEADER_SCHEMA, brain.HEADER_DTYPE)
    for field, (low, high) in _HEADER_RANGES.items():
        check_range(headers[field], low, high, f"{name}.{field}")
    capacity = int(headers["gene_count"].max(initial=0))
    check_range(len(headers) * capacity, 0, _MAX_STORED_GENES, f"the gene capacity of {name}")
    genomes = GenomeBatch(headers, np.zeros((len(headers), capacity, 4), np.uint32))
    # The stored genes are concatenated. Distribute them to the first `gene_count` rows of each genome.
    genomes.genes[np.arange(capacity) < headers["gene_count"][:, None]] = arrays[f"{name}.genes"]
    source_masks, target_masks = headers["source_mask"], headers["target_mask"] & STATUS_MASK
    if (source_masks & ~EXTENDED_SIGNALS).any() or (
        np.bitwise_count(source_masks) != np.bitwise_count(target_masks)
    ).any():
        raise ValueError(f"each bit remap in {name} must map extended signals to an equal number of status bits")
    for brain_class in brain.BRAIN_CLASSES.values():
        subset = genomes.take_rows(headers["kind"] == brain_class.kind)
        brain_class.check_stored_genomes(subset.headers, subset.flatten_genes())
    return genomes


def pack_genomes(batches: Mapping[str, GenomeBatch]) -> bytes:
    """Return one archive of all `batches`, whose keys are stored names."""
    return pack_arrays(
        {key: array for name, genomes in batches.items() for key, array in genomes_to_arrays(name, genomes).items()}
    )


def unpack_genomes(content: bytes, *names: str) -> list[GenomeBatch]:
    """Return the batch for each of the stored `names` in the archive `content`."""
    arrays = unpack_arrays(content)
    return [genomes_from_arrays(arrays, name) for name in names]
