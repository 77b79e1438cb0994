"""Bit-level mutation of rule lists: in-place operators for kernels, and `Mutator` for Python."""

import numpy as np
from numpy.typing import ArrayLike

from classifier.jit import RngState, RuleArray, inline, kernel
from classifier.jit.rng import create_rng, next_u63, random_int, random_set_bit
from classifier.matching import ACTION_MASK, ACTION_VALUE, CONDITION_MASK, CONDITION_VALUE
from classifier.rule_set import to_rule_array

MUTATION_OPERATORS = ("insert", "duplicate", "delete", "swap", "change_condition", "change_action")
INSERT, DUPLICATE, DELETE, SWAP, CHANGE_CONDITION, CHANGE_ACTION = range(len(MUTATION_OPERATORS))
MAX_NEW_CONDITIONS = 2  # condition bits of a new rule; much more specific rules match too rarely to be selected
_OPERATOR_TABLE = np.repeat(np.arange(len(MUTATION_OPERATORS)), [4, 1, 4, 1, 3, 4])  # each operator, by its weight


@inline
def copy_rows(source: RuleArray, start: int, stop: int, target: RuleArray, offset: int) -> int:
    """Copy `source[start:stop]` to `target[offset:]`, which may overlap it. Returns the index after the last copy."""
    for step in range(stop - start):
        row = step if offset <= start else stop - start - 1 - step
        for word in range(4):
            target[offset + row, word] = source[start + row, word]
    return offset + stop - start


@inline
def sample_bit_pattern(rng: RngState, allowed_mask: int, max_bits: int) -> tuple[int, int]:
    """Return a mask of up to `max_bits` bits of `allowed_mask`, and a value that sets each with probability 3/4."""
    mask = 0
    for _ in range(max_bits):
        mask |= random_set_bit(rng, allowed_mask)
    return mask, mask & (next_u63(rng) | next_u63(rng))


@inline
def randomize_rule(rng: RngState, rule: RuleArray, readable: int, writable: int, max_conditions: int) -> None:
    """Overwrite `rule` (4,) to test up to `max_conditions` bits of the mask `readable` and write 1-2 of `writable`."""
    rule[CONDITION_MASK], rule[CONDITION_VALUE] = sample_bit_pattern(rng, readable, random_int(rng, max_conditions + 1))
    rule[ACTION_MASK], rule[ACTION_VALUE] = sample_bit_pattern(rng, writable, 1 + random_int(rng, 2))


@inline
def mutate_bit_pattern(rng: RngState, mask: int, value: int, allowed_mask: int) -> tuple[int, int]:
    """Return `mask` and `value` with one bit of `allowed_mask` added, or one bit of `mask` removed or inverted."""
    operation = random_int(rng, 3)
    if operation == 0 or mask == 0:
        bit, bit_value = sample_bit_pattern(rng, allowed_mask & ~mask, 1)
        return mask | bit, value | bit_value
    bit = random_set_bit(rng, mask)
    return (mask ^ bit, value & ~bit) if operation == 1 else (mask, value ^ bit)


@inline
def sample_operator(rng: RngState) -> int:
    """Return a weighted random index into MUTATION_OPERATORS, drawn from `rng`."""
    return int(_OPERATOR_TABLE[random_int(rng, len(_OPERATOR_TABLE))])


@inline
def mutate_rules(
    rng: RngState, rules: RuleArray, count: int, operator: int, readable: int, writable: int, max_conditions: int
) -> int:
    """Apply `operator` in place to the first `count` rows of `rules` (capacity, 4), and return the new count.

    An empty list always gets INSERT, and any other inapplicable operator becomes CHANGE_ACTION.
    `readable`, `writable` and `max_conditions` limit the new bits, as in `randomize_rule`.
    """
    if count == 0:
        operator = INSERT
    elif (count >= len(rules) and operator in (INSERT, DUPLICATE)) or (count == 1 and operator in (DELETE, SWAP)):
        operator = CHANGE_ACTION
    index = random_int(rng, count + (operator == INSERT))
    if operator == DELETE:
        return copy_rows(rules, index + 1, count, rules, index)
    if operator in (INSERT, DUPLICATE):
        count = copy_rows(rules, index, count, rules, index + 1)
        if operator == INSERT:
            randomize_rule(rng, rules[index], readable, writable, max_conditions)
    elif operator == SWAP:
        other_index = (index + 1 + random_int(rng, count - 1)) % count
        for word in range(4):
            rules[index, word], rules[other_index, word] = rules[other_index, word], rules[index, word]
    else:
        is_condition = operator == CHANGE_CONDITION
        mask_word, value_word = (CONDITION_MASK, CONDITION_VALUE) if is_condition else (ACTION_MASK, ACTION_VALUE)
        mask, value = int(np.int64(rules[index, mask_word])), int(np.int64(rules[index, value_word]))
        allowed_mask = readable if is_condition else writable
        rules[index, mask_word], rules[index, value_word] = mutate_bit_pattern(rng, mask, value, allowed_mask)
    return count


@kernel
def _mutate_once(rng: RngState, rules: RuleArray, count: int, operator: int, readable: int, writable: int) -> int:
    """Call `mutate_rules` with these arguments and return the new `count`. An `operator` of -1 selects a random one."""
    operator = sample_operator(rng) if operator < 0 else operator
    return mutate_rules(rng, rules, count, operator, readable, writable, MAX_NEW_CONDITIONS)


class Mutator:
    """Seeded mutation that adds only bits of the mask `readable` to conditions, and of `writable` to actions."""

    def __init__(self, seed: int, readable: int = 2**32 - 1, writable: int = 2**32 - 1) -> None:
        if not (0 < readable < 2**32 and 0 < writable < 2**32):
            raise ValueError(f"readable and writable must be nonzero 32-bit masks, got {readable} and {writable}")
        self._rng = create_rng(seed)
        self._masks = readable, writable

    def mutate(self, rules: ArrayLike, operator: str | None = None) -> RuleArray:
        """Return a copy of `rules` (n, 4) after one `operator` of MUTATION_OPERATORS, by default a random one."""
        if operator is not None and operator not in MUTATION_OPERATORS:
            raise ValueError(f"operator must be one of {', '.join(MUTATION_OPERATORS)}, got {operator!r}")
        buffer = np.vstack([to_rule_array(rules), np.zeros((1, 4), np.uint32)])
        operator_index = MUTATION_OPERATORS.index(operator) if operator else -1
        return buffer[: _mutate_once(self._rng, buffer, len(buffer) - 1, operator_index, *self._masks)]
