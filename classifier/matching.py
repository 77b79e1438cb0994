"""Kernels that match rules against statuses and fire them.

A rule matches if `(status ^ condition value) & condition mask == 0`. Firing it copies the masked bits of its action
value into the status. There are three layouts of a rule list:

- Rule blocks compare one status with 32 rules at a time, and fire rules.
- A match index serves many statuses. For each of a status's 4 bytes, it has the set of rules that accept each of the
  256 values. The matches are the intersection of 4 sets: 4 loads and 3 ANDs for 64 rules, or for 512 with SIMD.
- Nibble tables are a match index by nibble for up to 64 rules. A table fits in one AVX-512 register, so that one
  permutation looks up 16 statuses.
"""

from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from classifier.jit import BitArray, IndexArray, RuleArray, inline, kernel
from classifier.jit.intrinsics import count_bits, find_lowest_bit, iter_set_bits, stack_alloc
from classifier.jit.numba_internals import HAS_AVX512
from classifier.jit.simd import (
    FLOAT_LANES,
    Vector,
    allocate_aligned,
    extract_lane,
    find_lowest_bits,
    load_vector,
    masked_store,
    permute_lanes,
    store_vector,
    zero_extend,
)

type StatusArray = NDArray[Any]  # (status_count,) uint32
type RuleBlocks = NDArray[Any]  # (block_count, 4, RULES_PER_BLOCK) uint32
type MatchIndex = NDArray[Any]  # (4 * 256, row_width) uint64; rule i is bit i % 64 of word i // 64 of a row
type NibbleTables = NDArray[Any]  # (1 or 2, 8 * 16) uint32: for each 32 rules, the rule set by nibble and value

CONDITION_MASK, CONDITION_VALUE, ACTION_MASK, ACTION_VALUE = range(4)
# A block has one rule's condition in each column. Its actions are transposed: column `bit` of these two rows is the
# set of rules that set, or clear, that bit.
SET_BITS_ROW, CLEAR_BITS_ROW = ACTION_MASK, ACTION_VALUE

ConflictResolution = Literal["all", "first", "specific"]
CONFLICT_RESOLUTIONS: tuple[ConflictResolution, ...] = get_args(ConflictResolution)
FIRE_ALL, FIRE_FIRST, FIRE_MOST_SPECIFIC = range(3)

RULES_PER_BLOCK = 32
LEADING_RULE_COUNT = 64  # the number of rules whose match set fits in one word
NIBBLE_BATCH_SIZE = 16  # statuses per permutation
_USE_NIBBLE_TABLES = HAS_AVX512  # without AVX-512 the match index is faster
_MAX_UNMATCHED_FRACTION = 0.02
_WORDS_PER_LINE = 8  # in a cache line
_WORDS_PER_REGISTER = FLOAT_LANES
_RULE_BY_LOWEST_BIT = np.array([*range(64), -1], np.int32)
_BATCH_SIZE = 4096  # statuses whose indices are held on the stack
_BIT_MASKS = np.uint32(1) << np.arange(32, dtype=np.uint32)[:, None]


def allocate_rule_blocks(rule_count: int, *batch_shape: int) -> RuleBlocks:
    """Return zeroed blocks with capacity for `rule_count` rules, with leading axes of `batch_shape`."""
    return allocate_aligned((*batch_shape, max(1, -(-rule_count // RULES_PER_BLOCK)), 4, RULES_PER_BLOCK), np.uint32)


@inline
def _store_rule(rule: RuleArray, block: RuleBlocks, column: int) -> None:
    """Store the condition of `rule` in `column` of `block`, and set bit `column` for each status bit it writes."""
    block[CONDITION_MASK, column] = rule[CONDITION_MASK]
    block[CONDITION_VALUE, column] = rule[CONDITION_VALUE] & rule[CONDITION_MASK]
    for bit in iter_set_bits(rule[ACTION_MASK]):
        block[SET_BITS_ROW if (rule[ACTION_VALUE] >> bit) & 1 else CLEAR_BITS_ROW, bit] |= 1 << column


@inline
def get_rule_priority(rule: RuleArray, resolution: int) -> int:
    """Return the priority of `rule` under the FIRE_* `resolution`. The earliest match of the highest priority fires."""
    return int(count_bits(rule[CONDITION_MASK])) if resolution == FIRE_MOST_SPECIFIC else 0


@inline
def compile_rules(rules: RuleArray, resolution: int, blocks: RuleBlocks) -> None:
    """Write `rules` (n, 4) to `blocks` by descending priority under `resolution`, so that the first match wins."""
    for block in range(len(blocks)):
        for column in range(RULES_PER_BLOCK):
            blocks[block, CONDITION_MASK, column], blocks[block, CONDITION_VALUE, column] = 0, 1  # never matches
            blocks[block, SET_BITS_ROW, column] = blocks[block, CLEAR_BITS_ROW, column] = 0
    stored_count = 0
    for priority in range(32 if resolution == FIRE_MOST_SPECIFIC else 0, -1, -1):
        for index in range(len(rules)):
            if get_rule_priority(rules[index], resolution) == priority:
                _store_rule(rules[index], blocks[stored_count // RULES_PER_BLOCK], stored_count % RULES_PER_BLOCK)
                stored_count += 1


@inline
def _load_row(blocks: RuleBlocks, block: int, row: int) -> Vector:
    """Return `blocks[block, row]` as one vector. A block has 4 rows."""
    return load_vector(blocks, (4 * block + row) * RULES_PER_BLOCK, RULES_PER_BLOCK)


@inline
def fire_rules(blocks: RuleBlocks, block: int, firing_mask: int, status: int) -> int:
    """Return `status` after the rules of `blocks[block]` whose bits are set in `firing_mask` have fired in order."""
    setters = _load_row(blocks, block, SET_BITS_ROW) & firing_mask
    clearers = _load_row(blocks, block, CLEAR_BITS_ROW) & firing_mask
    # For each status bit, the set that contains the last rule to write it is the larger integer.
    return int((status & ~(clearers > setters)) | (setters > clearers))


@inline
def evaluate_rules(blocks: RuleBlocks, rule_count: int, resolution: int, input_status: int) -> tuple[int, bool]:
    """Match `input_status` against `rule_count` rules, compiled into `blocks` for the same FIRE_* `resolution`.

    Returns the status after firing, and whether any rule matched.
    """
    status = input_status
    matched = 0
    for block in range((rule_count + RULES_PER_BLOCK - 1) >> 5):
        matches = (_load_row(blocks, block, CONDITION_MASK) & input_status) == _load_row(blocks, block, CONDITION_VALUE)
        # `matches` has one bit for each rule of the block, and `matches & -matches` is the lowest.
        first_match = 0 if matched else matches & -matches
        status = fire_rules(blocks, block, matches if resolution == FIRE_ALL else first_match, status)
        matched |= matches
    return status, matched != 0


def build_match_index(rules: RuleArray, digit_bits: int = 8) -> MatchIndex:
    """Return a row for each value of each `digit_bits`-wide digit of a status: the set of `rules` that accept it."""
    word_count = -(-len(rules) // 64)
    # With an odd number of cache lines per row, the same line of different rows falls in different cache sets.
    width = 1 if word_count <= 1 else _WORDS_PER_LINE * (-(-word_count // _WORDS_PER_LINE) | 1)
    accepts = np.zeros((2, 32, 64 * width), bool)  # by bit value, bit index and rule
    accepts[0, :, : len(rules)] = (rules[:, CONDITION_VALUE] & _BIT_MASKS) == 0
    accepts[1, :, : len(rules)] = ((rules[:, CONDITION_VALUE] ^ rules[:, CONDITION_MASK]) & _BIT_MASKS) == 0
    if_zero, if_one = np.packbits(accepts, axis=-1, bitorder="little").view("<u8").reshape(2, -1, digit_bits, 1, width)
    index = allocate_aligned((32 // digit_bits, 2**digit_bits, width), np.uint64)
    index[:, :1] = ~np.uint64(0)
    for bit in range(digit_bits):  # each bit doubles the number of filled rows
        filled = index[:, : 1 << bit]
        np.bitwise_and(filled, if_one[:, bit], out=index[:, 1 << bit : 2 << bit])
        filled &= if_zero[:, bit]
    return index.reshape(-1, width)


def has_general_leading_rules(rules: RuleArray) -> bool:
    """Return whether the first LEADING_RULE_COUNT of `rules` are expected to match nearly every random status."""
    miss_probabilities = 1 - 0.5 ** np.bitwise_count(rules[:LEADING_RULE_COUNT, CONDITION_MASK])
    return bool(np.prod(miss_probabilities) < _MAX_UNMATCHED_FRACTION)


@inline
def _load_matches(index: MatchIndex, width: int, status: int, word: int, count: int) -> Vector:
    """Return `count` words of the match set of `status`, starting at `word`. `width` is the length of a row."""
    # Each of the four bytes of `status` selects a row in its own table of 256 rows.
    row0, row1 = (status & 255) * width, (256 + ((status >> 8) & 255)) * width
    row2, row3 = (512 + ((status >> 16) & 255)) * width, (768 + (status >> 24)) * width
    low = load_vector(index, row0 + word, count) & load_vector(index, row1 + word, count)
    return low & load_vector(index, row2 + word, count) & load_vector(index, row3 + word, count)


@inline
def _load_match_word(index: MatchIndex, width: int, status: int, word: int) -> int:
    """Return word `word` of the match set of `status`: one bit for each of 64 rules."""
    return extract_lane(_load_matches(index, width, status, word, 1), 0)  # type: ignore[no-any-return]


@kernel
def compute_match_sets(index: MatchIndex, statuses: StatusArray, out: BitArray) -> None:
    """Write the set of rules in `index` that match each of `statuses` to `out`, (status_count, word_count) uint64."""
    width, word_count = index.shape[1], out.shape[1]
    if word_count == 1:
        for row in range(len(statuses)):
            store_vector(out, row, _load_matches(index, 1, statuses[row], 0, 1))
        return
    # A row's last store overruns into later rows, which overwrite it, because a masked store is slow without AVX-512.
    unmasked_row_count = max(len(statuses) - (1 if word_count >= _WORDS_PER_REGISTER else _WORDS_PER_REGISTER), 0)
    for row in range(unmasked_row_count):
        status = statuses[row]
        for register in range((word_count + _WORDS_PER_REGISTER - 1) // _WORDS_PER_REGISTER):
            word = _WORDS_PER_REGISTER * register
            store_vector(out, row * word_count + word, _load_matches(index, width, status, word, _WORDS_PER_REGISTER))
    for row in range(unmasked_row_count, len(statuses)):
        for word in range(0, word_count, _WORDS_PER_REGISTER):
            matches = _load_matches(index, width, statuses[row], word, _WORDS_PER_REGISTER)
            masked_store(out, row * word_count + word, matches, min(word_count - word, _WORDS_PER_REGISTER))


@inline
def _find_first_in_line(index: MatchIndex, status: int, start_word: int) -> int:
    """Return the first rule that matches `status` among the 512 in the cache line at `start_word`, or -1."""
    matches = _load_matches(index, index.shape[1], status, start_word, _WORDS_PER_LINE)
    nonzero_words = matches != 0
    word = find_lowest_bit(nonzero_words) & 7
    # If no word is nonzero, the OR with -1 gives -1 without a branch.
    return int((64 * (start_word + word) + find_lowest_bit(extract_lane(matches, word))) | -(nonzero_words == 0))


@inline
def _find_first_in_word(index: MatchIndex, status: int) -> int:
    """Return the first rule that matches `status` in an `index` of at most 64 rules, or -1."""
    return int(np.int64(_RULE_BY_LOWEST_BIT[np.uint64(find_lowest_bit(_load_match_word(index, 1, status, 0)))]))


@inline
def scan_first_match(index: MatchIndex, status: int) -> int:
    """Return the first rule that matches `status` in an `index` of more than 64 rules, or -1."""
    for start_word in range(0, index.shape[1], _WORDS_PER_LINE):
        first = _find_first_in_line(index, status, start_word)
        if first >= 0:
            return first
    return -1


@kernel
def find_first_match(index: MatchIndex, status: int) -> int:
    """Return the first rule in `index` that matches `status`, or -1."""
    return _find_first_in_word(index, status) if index.shape[1] == 1 else scan_first_match(index, status)


@kernel
def find_first_matches(index: MatchIndex, statuses: StatusArray, out: IndexArray) -> None:
    """Write the first rule in `index` that matches each of `statuses`, or -1, to `out`, (status_count,) int32."""
    if index.shape[1] == 1:
        for position in range(len(statuses)):
            out[position] = _find_first_in_word(index, statuses[position])
        return
    # Each pass tests 512 rules against a batch's unmatched statuses, so that every branch is predictable.
    pending_rows = stack_alloc(np.uint64(0), _BATCH_SIZE)
    for batch_start in range(0, len(statuses), _BATCH_SIZE):
        unmatched_count = min(_BATCH_SIZE, len(statuses) - batch_start)
        for start_word in range(0, index.shape[1], _WORDS_PER_LINE):
            pending_count = unmatched_count
            unmatched_count = 0
            for position in range(pending_count):
                row = pending_rows[position] if start_word else np.uint64(batch_start + position)
                out[row] = first = _find_first_in_line(index, statuses[row], start_word)
                pending_rows[unmatched_count] = row
                unmatched_count += first < 0
            if unmatched_count == 0:
                break


@kernel
def find_first_matches_leading(leading: MatchIndex, index: MatchIndex, statuses: StatusArray, out: IndexArray) -> None:
    """Fill `out` as `find_first_matches` does, but try `leading`, an index of the first 64 rules, before `index`."""
    for row in range(len(statuses)):
        first = _find_first_in_word(leading, statuses[row])
        out[row] = first if first >= 0 else scan_first_match(index, statuses[row])


@kernel
def fire_all_matches(index: MatchIndex, blocks: RuleBlocks, statuses: StatusArray, out: StatusArray) -> None:
    """Write each of `statuses` to `out` after all its matches have fired. `index` and `blocks` hold the same rules."""
    for row in range(len(statuses)):
        status = int(np.int64(statuses[row]))
        for block in range(len(blocks)):
            # A 64-bit match word covers two blocks of 32 rules.
            matches = np.int64(_load_match_word(index, index.shape[1], statuses[row], block >> 1))
            firing_mask = int(matches >> (RULES_PER_BLOCK * (block & 1)))
            if firing_mask & (2**RULES_PER_BLOCK - 1):
                status = fire_rules(blocks, block, firing_mask, status)
        out[row] = status


@kernel
def fire_selected_rules(selected: IndexArray, blocks: RuleBlocks, statuses: StatusArray, out: StatusArray) -> None:
    """Write `statuses[i]` to `out[i]` after rule `selected[i]` of `blocks` has fired; -1 selects no rule."""
    for row in range(len(statuses)):
        rule = selected[row]
        if rule >= 0:
            out[row] = fire_rules(blocks, rule // RULES_PER_BLOCK, 1 << (rule % RULES_PER_BLOCK), statuses[row])
        else:
            out[row] = statuses[row]


def can_use_nibble_tables(rules: RuleArray) -> bool:
    """Return whether `rules` fit in nibble tables, and those are faster than a match index on this processor."""
    return _USE_NIBBLE_TABLES and 0 < len(rules) <= LEADING_RULE_COUNT


def build_nibble_tables(rules: RuleArray) -> NibbleTables:
    """Return the nibble tables of 1 to 64 `rules`."""
    # One row for each 32 rules, rounded up, of 8 nibbles × 16 values.
    tables = allocate_aligned((-(-len(rules) // 32), 128), np.uint32)
    tables[:] = build_match_index(rules, digit_bits=4).view("<u4").T[: len(tables)]
    return tables


@inline
def _match_byte(tables: NibbleTables, offset: int, bits: Vector) -> Vector:
    """Return the rules that accept the low byte of each lane of `bits`, from the two tables at the flat `offset`."""
    low, high = load_vector(tables, offset, 16), load_vector(tables, offset + 16, 16)
    return permute_lanes(low, bits & 15) & permute_lanes(high, (bits >> 4) & 15)


@inline
def _match_statuses(tables: NibbleTables, row: int, statuses: Vector) -> Vector:
    """Return the match set of each lane of `statuses` among the 32 rules of `tables[row]`."""
    offset = 128 * row
    # Unrolled by hand, because LLVM does not unroll the loop.
    low = _match_byte(tables, offset, statuses) & _match_byte(tables, offset + 32, statuses >> 8)
    return low & _match_byte(tables, offset + 64, statuses >> 16) & _match_byte(tables, offset + 96, statuses >> 24)


@kernel
def compute_match_sets_nibble(tables: NibbleTables, statuses: StatusArray, out: BitArray) -> None:
    """Write the set of rules in `tables` that match each of 16 or more `statuses` to `out`, (status_count, 1)."""
    for batch_start in range(0, len(statuses), NIBBLE_BATCH_SIZE):
        start = min(batch_start, len(statuses) - NIBBLE_BATCH_SIZE)  # the last batch overlaps the previous one
        batch = load_vector(statuses, start, NIBBLE_BATCH_SIZE)
        matches = zero_extend(_match_statuses(tables, 0, batch))
        if len(tables) > 1:
            matches = matches | zero_extend(_match_statuses(tables, 1, batch)) * 2**32
        store_vector(out, start, matches)


@kernel
def find_first_matches_nibble(tables: NibbleTables, index: MatchIndex, statuses: StatusArray, out: IndexArray) -> None:
    """Fill `out` as `find_first_matches` does for 16 or more `statuses`, but try `tables` before `index`."""
    for batch_start in range(0, len(statuses), NIBBLE_BATCH_SIZE):
        start = min(batch_start, len(statuses) - NIBBLE_BATCH_SIZE)
        batch = load_vector(statuses, start, NIBBLE_BATCH_SIZE)
        first = find_lowest_bits(_match_statuses(tables, 0, batch))
        if len(tables) > 1:
            first = min(first, find_lowest_bits(_match_statuses(tables, 1, batch)) | 32)  # unsigned: -1 is the maximum
        store_vector(out, start, first)
        if index.shape[1] > 1:
            for lane in iter_set_bits(first >= LEADING_RULE_COUNT):
                out[start + lane] = scan_first_match(index, statuses[start + lane])
