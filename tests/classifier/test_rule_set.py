"""Matching and firing, through `RuleSet` and through rule blocks."""

import copy

import numba
import numpy as np
import pytest

from classifier import Mutator, RuleSet
from classifier.matching import CONFLICT_RESOLUTIONS, allocate_rule_blocks, compile_rules, evaluate_rules
from tests.classifier import reference
from tests.classifier.reference import make_random_rules


@numba.njit
def compile_and_evaluate(rules, resolution, blocks, status):
    compile_rules(rules, resolution, blocks)
    return evaluate_rules(blocks, len(rules), resolution, status)


@pytest.mark.parametrize("count", [0, 1, 7, 24, 32, 33, 64, 65, 128, 129, 256, 257, 511, 513, 1000, 2100])
@pytest.mark.parametrize("sparsity", [1, 2, 4])
@pytest.mark.parametrize("use_nibble_tables", [False, True])
def test_every_matching_kernel_agrees_with_linear_scan(count, sparsity, use_nibble_tables, monkeypatch):
    monkeypatch.setattr("classifier.matching._USE_NIBBLE_TABLES", use_nibble_tables)
    rng = np.random.default_rng([count, sparsity])
    rules = make_random_rules(rng, count, sparsity)
    statuses = rng.integers(0, 2**32, 83).tolist()
    statuses[: min(count, 2)] = rules[-2:, 1].tolist()
    rule_set = RuleSet(rules)
    matches = [reference.find_matches(rules, status) for status in statuses]
    assert rule_set.first_match(statuses).tolist() == [[*indices, -1][0] for indices in matches]
    assert list(map(rule_set.first_match, statuses)) == rule_set.first_match(statuses).tolist()
    sets = [int.from_bytes(row.tobytes(), "little") for row in rule_set.match_sets(statuses)]
    assert sets == [sum(1 << index for index in indices) for indices in matches]
    for resolution, choose in enumerate(CONFLICT_RESOLUTIONS):
        expected = [reference.apply_rules(rules, status, choose) for status in statuses]
        assert rule_set.apply(statuses, choose).tolist() == expected
        assert rule_set.find_firing_rules(statuses[0], choose) == reference.find_firing_rules(
            rules, statuses[0], choose
        )
        results = [compile_and_evaluate(rules, resolution, allocate_rule_blocks(count), status) for status in statuses]
        assert results == list(zip(expected, map(bool, matches), strict=True))


def test_long_batch_on_deep_copy_agrees_with_scalar_calls():
    rng = np.random.default_rng(0)
    rule_set = RuleSet(make_random_rules(rng, 2100, 4))
    statuses = rng.integers(0, 2**32, 9000).tolist()
    expected = list(map(rule_set.first_match, statuses))
    assert copy.deepcopy(rule_set).first_match(statuses).tolist() == expected


@pytest.mark.parametrize("use_nibble_tables", [False, True])
def test_status_that_misses_leading_rules_matches_later_ones(use_nibble_tables, monkeypatch):
    monkeypatch.setattr("classifier.matching._USE_NIBBLE_TABLES", use_nibble_tables)
    general = [[1 << bit, 1 << bit, 0, 0] for bit in range(8)] * 75
    rule_set = RuleSet([*general, [256, 256, 0, 0]])
    statuses = np.array([4, 256, 0] * 7, np.uint32)
    statuses.flags.writeable = False
    assert rule_set.first_match(statuses).tolist() == [2, 600, -1] * 7


@pytest.mark.parametrize("count", [65, 129, 200, 257, 449, 513, 700])
@pytest.mark.parametrize("status_count", [1, 2, 3, 5, 9, 20])
def test_match_sets_does_not_write_past_out(count, status_count):
    rule_set = RuleSet(np.zeros((count, 4), int))
    word_count = -(-count // 64)
    buffer = np.full((status_count + 8, word_count), 7, np.uint64)
    rule_set.match_sets([0] * status_count, out=buffer[:status_count])
    assert {int.from_bytes(row.tobytes(), "little") for row in buffer[:status_count]} == {2**count - 1}
    assert (buffer[status_count:] == 7).all()


def test_first_match_fills_and_returns_out():
    out = np.empty(2, np.int32)
    assert RuleSet([[1, 1, 0, 0]]).first_match([0, 1], out=out) is out
    assert out.tolist() == [-1, 0]


@pytest.mark.parametrize(
    "invalid_call",
    [
        lambda: RuleSet([[1, 2, 3]]),
        lambda: RuleSet([[-1, 0, 0, 0]]),
        lambda: RuleSet([[2**32, 0, 0, 0]]),
        lambda: RuleSet([[0.5, 0, 0, 0]]),
        lambda: RuleSet([]).first_match([[1]]),
        lambda: RuleSet([]).first_match(-1),
        lambda: RuleSet([]).first_match(2**32),
        lambda: RuleSet([]).first_match([1, 2], out=np.empty(1, np.int32)),
        lambda: RuleSet([]).first_match([1, 2], out=np.empty(4, np.int32)[::2]),
        lambda: RuleSet([[0] * 4]).match_sets([1], out=np.empty((1, 1), np.uint32)),
        lambda: RuleSet([]).apply([1], choose="best"),
        lambda: Mutator(0, readable=0),
    ],
)
def test_invalid_argument_is_rejected_with_actual_value(invalid_call):
    with pytest.raises(ValueError, match=r"must .*, got "):
        invalid_call()
