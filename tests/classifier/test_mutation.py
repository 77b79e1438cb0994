"""The mutation operators, and their agreement with the reference implementation on every random draw."""

from itertools import product

import numpy as np
import pytest

from classifier import Mutator, RuleSet
from classifier.jit import kernel
from classifier.jit.rng import create_rng
from classifier.mutation import MUTATION_OPERATORS, copy_rows, mutate_rules
from tests.classifier import reference

MASKS = [(2**32 - 1, 2**32 - 1), (0x00FF_0F0F, 0xFF00_0000), (1, 2**31)]  # a one-bit mask is soon exhausted


@kernel
def apply_operator(rng, rules, count, operator, readable, writable, max_conditions):
    return mutate_rules(rng, rules, count, operator, readable, writable, max_conditions)


@pytest.mark.parametrize(("readable", "writable"), MASKS)
@pytest.mark.parametrize(("capacity", "max_conditions"), [(1, 2), (3, 1), (12, 32)])
def test_mutate_rules_matches_reference_from_empty_to_capacity(capacity, max_conditions, readable, writable):
    for seed in range(8):
        rng, reference_rng = create_rng(seed), reference.ReferenceRng(seed)
        rules = np.full((capacity + 1, 4), 0xABCD, np.uint32)
        count = 0
        expected = []
        for operator in np.random.default_rng(seed).integers(len(MUTATION_OPERATORS), size=150).tolist():
            count = apply_operator(rng, rules[:capacity], count, operator, readable, writable, max_conditions)
            expected = reference.mutate_rules(
                reference_rng, expected, MUTATION_OPERATORS[operator], readable, writable, max_conditions, capacity
            )
            assert (rules[:count].tolist(), rng[0]) == (expected, reference_rng.state), MUTATION_OPERATORS[operator]
        assert (rules[capacity] == 0xABCD).all()


@pytest.mark.parametrize(("readable", "writable"), MASKS)
def test_mutator_samples_same_operators_as_reference(readable, writable):
    mutator = Mutator(7, readable, writable)
    reference_rng = reference.ReferenceRng(7)
    rules = []
    for _ in range(500):
        expected = reference.mutate_rules(
            reference_rng, rules, reference.sample_operator(reference_rng), readable, writable
        )
        rules = mutator.mutate(rules).tolist()
        assert rules == expected


def test_copy_rows_handles_every_overlap():
    copy = kernel(lambda rows, start, stop, offset: copy_rows(rows, start, stop, rows, offset))
    for start, length, offset in product(range(4), repeat=3):
        rows = np.arange(28, dtype=np.uint32).reshape(7, 4)
        expected = rows.tolist()
        expected[offset : offset + length] = expected[start : start + length]
        assert (copy(rows, start, start + length, offset), rows.tolist()) == (offset + length, expected)


@pytest.mark.parametrize("operator", MUTATION_OPERATORS)
def test_operator_changes_only_expected_rules(operator):
    rules = RuleSet(reference.make_random_rules(np.random.default_rng(1), 6)).rules
    for seed in range(30):
        child = Mutator(seed).mutate(rules, operator)
        old, new = set(map(tuple, rules.tolist())), set(map(tuple, child.tolist()))
        expected = {"insert": (7, 1, 0), "duplicate": (7, 0, 0), "delete": (5, 0, 1), "swap": (6, 0, 0)}
        assert (len(child), len(new - old), len(old - new)) == expected.get(operator, (6, 1, 1))
        assert not np.array_equal(child, rules)
        if operator.startswith("change"):
            untouched = slice(2, 4) if operator == "change_condition" else slice(0, 2)
            assert np.array_equal(child[:, untouched], rules[:, untouched])


def test_mutation_uses_only_readable_and_writable_bits():
    mutator = Mutator(3, readable=0xF0, writable=0x0F)
    rules = []
    for _ in range(300):
        rules = mutator.mutate(rules)
        assert not (rules & ~np.array([0xF0, 0xF0, 0x0F, 0x0F], np.uint32)).any()
