"""`RuleSet`, the Python interface to matching. It validates input, because the kernels do not."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from classifier import matching
from classifier.jit import BitArray, IndexArray, RuleArray, bind_arguments, kernel
from classifier.matching import (
    CONFLICT_RESOLUTIONS,
    LEADING_RULE_COUNT,
    NIBBLE_BATCH_SIZE,
    ConflictResolution,
    RuleBlocks,
    StatusArray,
)

MAX_RULES = 2**20
_STATUS_DTYPE, _INDEX_DTYPE, _MATCH_SET_DTYPE = map(np.dtype, (np.uint32, np.int32, np.uint64))


@kernel
def _compile_in_order(rules: RuleArray, blocks: RuleBlocks) -> None:
    """Write `rules` (n, 4) to `blocks` without reordering them."""
    matching.compile_rules(rules, matching.FIRE_ALL, blocks)


def to_uint32_array(values: ArrayLike, name: str) -> BitArray:
    """Return `values` as contiguous uint32. Raises ValueError, which names the parameter `name`, if that is lossy."""
    array = np.asarray(values)
    # `>> 31 >> 1` is nonzero for a value that is negative or over 32 bits. Two shifts also suit 32-bit dtypes.
    if array.dtype != np.uint32 and array.size and (array.dtype.kind not in "iu" or (array >> 31 >> 1).any()):
        actual = array[array >> 31 >> 1 != 0][0] if array.dtype.kind in "iu" else f"dtype {array.dtype}"
        raise ValueError(f"{name} must be integers from 0 to 2**32 - 1, got {actual}")
    return np.ascontiguousarray(array, np.uint32)


def to_rule_array(values: ArrayLike) -> RuleArray:
    """Return `values` as a validated, read-only (n, 4) uint32 copy, with value bits outside their masks cleared."""
    rules = to_uint32_array(values, "rules").copy()
    if rules.shape == (0,):
        rules = rules.reshape(0, 4)
    if rules.ndim != 2 or rules.shape[1] != 4 or len(rules) > MAX_RULES:
        raise ValueError(f"rules must have the shape (n, 4) with n at most {MAX_RULES:,}, got {rules.shape}")
    rules[:, matching.CONDITION_VALUE] &= rules[:, matching.CONDITION_MASK]
    rules[:, matching.ACTION_VALUE] &= rules[:, matching.ACTION_MASK]
    rules.flags.writeable = False
    return rules


class RuleSet:
    """An immutable list of `rules`, of shape (n, 4): condition mask, condition value, action mask and action value."""

    def __init__(self, rules: ArrayLike) -> None:
        self._rules = to_rule_array(rules)
        self._index = matching.build_match_index(self._rules)

    def __len__(self) -> int:
        return len(self._rules)

    def __reduce__(self) -> tuple[type[RuleSet], tuple[RuleArray]]:
        return RuleSet, (self._rules,)  # the cached bound kernels cannot be pickled

    @property
    def rules(self) -> RuleArray:
        """A read-only (n, 4) uint32 view of the rules."""
        return self._rules.view()

    @overload
    def first_match(self, statuses: int) -> int: ...
    @overload
    def first_match(self, statuses: ArrayLike, out: IndexArray | None = None) -> IndexArray: ...
    def first_match(self, statuses: ArrayLike, out: IndexArray | None = None) -> IndexArray | int:
        """Return the index of the first rule that matches each of `statuses`, or -1, as int32, in `out` if given.

        A single int gives an int.
        """
        if type(statuses) is int and 0 <= statuses <= 0xFFFF_FFFF and out is None:
            return self._scalar_matcher(statuses)
        statuses = _to_status_array(statuses)
        out = _prepare_output(out, statuses, (len(statuses),), _INDEX_DTYPE)
        if len(statuses) >= NIBBLE_BATCH_SIZE:
            self._batch_matcher(statuses, out)
        else:
            matching.find_first_matches(self._index, statuses, out)
        return out

    def match_sets(self, statuses: ArrayLike, out: BitArray | None = None) -> BitArray:
        """Return a uint64 row for each of `statuses`, in `out` if given: bit i % 64 of word i // 64 is rule i."""
        statuses = _to_status_array(statuses)
        out = _prepare_output(out, statuses, (len(statuses), -(-len(self) // 64)), _MATCH_SET_DTYPE)
        if len(statuses) >= NIBBLE_BATCH_SIZE and matching.can_use_nibble_tables(self._rules):
            matching.compute_match_sets_nibble(self._nibble_tables, statuses, out)
        else:
            matching.compute_match_sets(self._index, statuses, out)
        return out

    def apply(self, statuses: ArrayLike, choose: ConflictResolution = "all") -> StatusArray:
        """Return `statuses` after firing. `choose` fires "all" matches in order, the "first" or the most "specific"."""
        statuses = _to_status_array(statuses)
        out = np.empty_like(statuses)
        if choose == "all":
            matching.fire_all_matches(self._index, self._blocks, statuses, out)
        else:
            matching.fire_selected_rules(self._select_rules(statuses, choose), self._blocks, statuses, out)
        return out

    def find_firing_rules(self, status: int, choose: ConflictResolution = "all") -> list[int]:
        """Return the indices of the rules that fire for `status` under `choose`, in ascending order."""
        if choose != "all":
            return [index for index in self._select_rules([status], choose).tolist() if index >= 0]
        is_match = np.unpackbits(self.match_sets([status]).astype("<u8").view(np.uint8), bitorder="little")
        return [int(index) for index in np.flatnonzero(is_match)]

    def _select_rules(self, statuses: ArrayLike, choose: ConflictResolution) -> IndexArray:
        """Return the one rule that fires for each of `statuses`, or -1, where `choose` is not "all"."""
        if choose not in CONFLICT_RESOLUTIONS:
            raise ValueError(f"choose must be one of {', '.join(CONFLICT_RESOLUTIONS)}, got {choose!r}")
        if choose == "first":
            return self.first_match(statuses)
        sorted_rules, original_indices = self._by_specificity
        return original_indices.take(sorted_rules.first_match(statuses))

    @cached_property
    def _scalar_matcher(self) -> Callable[[int], int]:
        return bind_arguments(matching.find_first_match, self._index, examples=(0,))

    @cached_property
    def _batch_matcher(self) -> Callable[[StatusArray, IndexArray], None]:
        """The fastest first-match kernel for these rules, given at least NIBBLE_BATCH_SIZE statuses."""
        examples = np.empty(0, _STATUS_DTYPE), np.empty(0, _INDEX_DTYPE)
        leading_rules = self._rules[:LEADING_RULE_COUNT]
        matches_early = matching.has_general_leading_rules(self._rules)
        if matching.can_use_nibble_tables(leading_rules if matches_early else self._rules):
            tables = self._nibble_tables
            return bind_arguments(matching.find_first_matches_nibble, tables, self._index, examples=examples)
        if matches_early and len(self) > len(leading_rules):
            leading_index = matching.build_match_index(leading_rules)
            return bind_arguments(matching.find_first_matches_leading, leading_index, self._index, examples=examples)
        return bind_arguments(matching.find_first_matches, self._index, examples=examples)

    @cached_property
    def _nibble_tables(self) -> matching.NibbleTables:
        return matching.build_nibble_tables(self._rules[:LEADING_RULE_COUNT])

    @cached_property
    def _blocks(self) -> RuleBlocks:
        blocks = matching.allocate_rule_blocks(len(self))
        _compile_in_order(self._rules, blocks)
        return blocks

    @cached_property
    def _by_specificity(self) -> tuple[RuleSet, IndexArray]:
        """The rules by descending number of condition bits, and their original indices followed by -1 for no match."""
        order = np.argsort(32 - np.bitwise_count(self._rules[:, matching.CONDITION_MASK]), kind="stable")
        return RuleSet(self._rules[order]), np.append(order, -1).astype(np.int32)


def _to_status_array(statuses: Any) -> StatusArray:
    is_native = type(statuses) is np.ndarray and statuses.dtype is _STATUS_DTYPE and statuses.flags.c_contiguous
    array: StatusArray = statuses if is_native else to_uint32_array(statuses, "statuses")
    if array.ndim != 1:
        raise ValueError(f"statuses must be a flat array, got shape {array.shape}")
    return array


def _prepare_output(out: NDArray[Any] | None, statuses: StatusArray, shape: tuple[int, ...], dtype: Any) -> BitArray:
    """Return `out`, after validating that a kernel can write to it while reading `statuses`, or else a new array."""
    if out is None:
        return np.empty(shape, dtype)
    # Two arrays that own their memory cannot overlap, which is much faster to test.
    overlaps = (out.base is not None or statuses.base is not None) and np.may_share_memory(out, statuses)
    if out.shape != shape or out.dtype != dtype or not out.flags.carray or overlaps:
        expected = f"a separate, writable, contiguous {dtype} array of shape {shape}"
        raise ValueError(f"out must be {expected}, got {out.dtype} of shape {out.shape}")
    return out
