"""Straightforward, well-optimized implementations of rule matching and raycasting, to benchmark against.

Rule i matches a status if `status & masks[i] == values[i]`. `masks`, `values` and `statuses` are uint32.
"""

import math
from collections.abc import Callable

import numpy as np

from classifier.jit import BitArray, FloatArray, IndexArray, IntArray, RuleArray, inline, kernel
from classifier.jit.intrinsics import find_lowest_bit

_BITS = (1 << np.arange(32)).astype(np.uint32)
_TILE_SIZE = 32  # statuses tested against one rule block while it is in registers
_MAX_TILED_BLOCKS = 64  # above this, a tile's output rows evict each other from the cache

type RuleTuples = list[tuple[int, int, int]]  # condition mask, condition value, and the result of a match


def to_rule_tuples(masks: BitArray, values: BitArray) -> RuleTuples:
    """Return (mask, value, rule index) for each element of `masks` and `values`."""
    return list(zip(masks.tolist(), values.tolist(), range(len(masks)), strict=True))


def to_rule_tuple_blocks(masks: BitArray, values: BitArray) -> list[RuleTuples]:
    """Return `masks` and `values` as blocks of up to 32 tuples of (mask, value, bit within the block)."""
    rules = [(mask, expected, 1 << index % 32) for mask, expected, index in to_rule_tuples(masks, values)]
    return [rules[start : start + 32] for start in range(0, len(rules), 32)]


def to_rule_blocks(masks: BitArray, values: BitArray) -> tuple[BitArray, BitArray]:
    """Return `masks` and `values` with shape (block_count, 32), padded with rules that never match."""
    padding = 0, -len(masks) % 32
    return np.pad(masks, padding).reshape(-1, 32), np.pad(values, padding, constant_values=1).reshape(-1, 32)


def match_single_python(rules: RuleTuples, status: int) -> int:
    """Return the index of the first of `rules` that matches `status`, or -1."""
    for mask, expected, index in rules:
        if (status & mask) == expected:
            return index
    return -1


def match_first_python(rules: RuleTuples, statuses: list[int]) -> list[int]:
    """Return, for each of `statuses`, the index of the first of `rules` that matches, or -1."""
    indices = []
    for status in statuses:  # inlined to avoid a call per status
        for mask, expected, index in rules:
            if (status & mask) == expected:
                indices.append(index)
                break
        else:
            indices.append(-1)
    return indices


def match_sets_python(blocks: list[RuleTuples], statuses: list[int]) -> list[int]:
    """Return a 32-bit match set for each of `statuses` and each of `blocks`, in status-major order."""
    words = []
    for status in statuses:
        for rules in blocks:
            word = 0
            for mask, expected, bit in rules:
                if (status & mask) == expected:
                    word |= bit
            words.append(word)
    return words


def apply_rules_python(rules: list[list[int]], statuses: list[int]) -> list[int]:
    """Return each of `statuses` after the actions of all matching `rules` are applied in order."""
    results = []
    for input_status in statuses:
        status = input_status
        for mask, expected, action_mask, action_value in rules:
            if (input_status & mask) == expected:
                status = (status & ~action_mask) | action_value
        results.append(status)
    return results


def match_single_numpy(masks: BitArray, values: BitArray, status: int) -> int:
    """Return the index of the first rule in `masks` and `values` that matches `status`, or -1."""
    matches = (masks & status) == values
    return int(index) if matches[index := matches.argmax()] else -1


def match_first_numpy(masks: BitArray, values: BitArray, statuses: BitArray) -> IndexArray:
    """Return, for each of `statuses`, the index of the first matching rule in `masks` and `values`, or -1."""
    first = ((statuses[:, None] & masks) == values).argmax(axis=1)
    return np.where((statuses & masks[first]) == values[first], first, -1)


def match_sets_numpy(masks: BitArray, values: BitArray, statuses: BitArray) -> BitArray:
    """Return the match sets of `statuses` against `masks` and `values`: uint8 (status_count, ceil(rule_count / 8))."""
    matches = (statuses[:, None] & masks) == values
    if len(masks) % 8:  # otherwise the rows are whole bytes, and packing the flattened array is much faster
        return np.packbits(matches, axis=1, bitorder="little")
    return np.packbits(matches, bitorder="little").reshape(len(statuses), -1)


@inline
def _find_first_match(masks: BitArray, values: BitArray, status: int) -> int:
    for rule in range(len(masks)):
        if (status & masks[rule]) == values[rule]:
            return rule
    return -1


@inline
def _match_block(masks: BitArray, values: BitArray, block: int, status: int) -> np.uint32:
    """Return the 32-bit match set of `status` in row `block`. Branch-free uint32 arithmetic lets LLVM vectorize it."""
    word = np.uint32(0)
    for rule in range(32):
        word = np.uint32(word | (_BITS[rule] if (status & masks[block, rule]) == values[block, rule] else np.uint32(0)))
    return word


@kernel
def match_single_numba(masks: BitArray, values: BitArray, status: int) -> int:
    """Return the index of the first rule in `masks` and `values` that matches `status`, or -1."""
    return _find_first_match(masks, values, status)


@kernel
def match_first_numba(masks: BitArray, values: BitArray, statuses: BitArray, out: IndexArray) -> None:
    """Write to `out` the index of the first rule in `masks` and `values` that matches each of `statuses`, or -1."""
    for row in range(len(statuses)):
        out[row] = _find_first_match(masks, values, statuses[row])


@kernel
def match_first_numba_blocks(masks: BitArray, values: BitArray, statuses: BitArray, out: IndexArray) -> None:
    """Write to `out` each of `statuses`' first matching rule, or -1; `masks` and `values` are (block_count, 32)."""
    for row in range(len(statuses)):
        status = statuses[row]
        first_index = -1
        for block in range(len(masks)):
            word = np.uint64(_match_block(masks, values, block, status))
            if word != 0:
                first_index = 32 * block + find_lowest_bit(word)
                break
        out[row] = first_index


@kernel
def match_sets_numba(masks: BitArray, values: BitArray, statuses: BitArray, out: BitArray) -> None:
    """Write the match sets of `statuses` to `out` (status_count, block_count); `masks` and `values` are in blocks."""
    if len(masks) > _MAX_TILED_BLOCKS:
        for row in range(len(statuses)):
            status = statuses[row]
            for block in range(len(masks)):
                out[row, block] = _match_block(masks, values, block, status)
        return
    for start in range(0, len(statuses), _TILE_SIZE):
        tile = statuses[start : start + _TILE_SIZE]
        tile_out = out[start : start + _TILE_SIZE]
        for block in range(len(masks)):
            for row in range(len(tile)):
                tile_out[row, block] = _match_block(masks, values, block, tile[row])


@kernel
def apply_rules_numba(
    genes: RuleArray, rule_counts: IntArray, genome_indices: IndexArray, statuses: BitArray, out: BitArray
) -> None:
    """Write to `out[i]` the result of firing every rule of genome `genome_indices[i]` that matches `statuses[i]`.

    `genes` is (genome_count, capacity, 4), of which each genome uses its first `rule_counts` rows.
    """
    for row in range(len(statuses)):
        rules = genes[genome_indices[row]]
        status = input_status = statuses[row]
        for rule in range(rule_counts[genome_indices[row]]):
            if (input_status & rules[rule, 0]) == rules[rule, 1]:
                status = (status & ~rules[rule, 2]) | rules[rule, 3]
        out[row] = status


@kernel
def raycast_brute_force(walls: FloatArray, rays: FloatArray, out: FloatArray) -> None:
    """Write to `out` the fraction of each of `rays` at its first hit on `walls`, or inf. Rows are (x1, y1, x2, y2)."""
    for ray in range(len(rays)):
        min_fraction = math.inf
        x, y = rays[ray, 0], rays[ray, 1]
        dx, dy = rays[ray, 2] - x, rays[ray, 3] - y
        for wall in range(len(walls)):
            x1, y1, x2, y2 = walls[wall, 0] - x, walls[wall, 1] - y, walls[wall, 2] - x, walls[wall, 3] - y
            side1, side2 = dx * y1 - dy * x1, dx * y2 - dy * x2
            if side1 * side2 <= 0:
                fraction = (x1 * y2 - y1 * x2) / (side2 - side1)
                min_fraction = min(min_fraction, fraction) if 0 <= fraction <= 1 else min_fraction
        out[ray] = min_fraction


def build_xcsf_predictor(masks: BitArray, values: BitArray, statuses: BitArray) -> Callable[[], FloatArray] | None:
    """Return a function that uses xcsf to compute the mean matching rule index for each of `statuses`, or -1.

    `masks` and `values` are the rules. Returns None if xcsf is not installed.
    """
    try:
        import xcsf
    except ImportError:
        return None
    parameters = {"condition": {"type": "ternary", "args": {"bits": 1}}, "prediction": {"type": "constant"}}
    system = xcsf.XCS(
        x_dim=32, y_dim=1, n_actions=1, pop_size=len(masks), pop_init=False, omp_num_threads=1, **parameters
    )
    for index, (mask, expected) in enumerate(zip(masks.tolist(), values.tolist(), strict=True)):
        pattern = "".join(str((expected >> bit) & 1) if (mask >> bit) & 1 else "#" for bit in range(32))
        prediction = {"type": "constant", "prediction": [index]}
        system.insert_cl({"condition": {"type": "ternary", "string": pattern}, "prediction": prediction})
    bits = ((statuses[:, None] >> np.arange(32)) & 1).astype(float)
    return lambda: system.predict(bits, cover=np.array([-1.0]))[:, 0]
