"""SIMD vectors, intrinsics and random numbers, compared with NumPy or plain Python."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from classifier.jit import kernel, simd
from classifier.jit import rng as random_numbers
from classifier.jit.intrinsics import (
    atomic_fetch_add,
    atomic_load,
    count_bits,
    find_lowest_bit,
    iter_set_bits,
    stack_alloc,
)
from tests.classifier import reference

WIDTH = 8
COMPARISONS = np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def words(rng):
    """Zero, all ones, each single bit, and dense and sparse random words."""
    dense = rng.integers(0, 2**64, (3, 95), np.uint64)
    edges = np.array([0, 2**64 - 1, *(2**bit for bit in range(64))], np.uint64)
    return np.concatenate([edges, dense[0], np.bitwise_and.reduce(dense)])


def pack_bits(flags):
    return sum(2**lane for lane in np.flatnonzero(flags).tolist())


@kernel
def compare_vectors(left, right, number):
    a, b = simd.load_vector(left, 0, WIDTH), simd.load_vector(right, 0, WIDTH)
    return a == b, a != b, a < b, a <= b, a > b, a >= b, a < number, number < a


@kernel
def apply_float_operators(left, right, number, out):
    a, b = simd.load_vector(left, 0, WIDTH), simd.load_vector(right, 0, WIDTH)
    for row, result in enumerate((a + b, a - b, a * b, a / b, min(a, b), max(a, b), a - number, number / a, a * b + a)):
        simd.store_vector(out, row * WIDTH, result)


@kernel
def apply_integer_operators(left, right, shift, out):
    a, b = simd.load_vector(left, 0, WIDTH), simd.load_vector(right, 0, WIDTH)
    for row, result in enumerate((a + b, a - b, a * b, a & b, a >> shift, shift - a, a | b, min(a, b))):
        simd.store_vector(out, row * WIDTH, result)


@kernel
def move_lanes(source, start, count, indices, copied, extracted, permuted, wide):
    loaded = simd.load_vector(source, start, WIDTH)
    simd.masked_store(copied, 1, loaded, count)
    for lane in range(WIDTH):
        extracted[lane] = simd.extract_lane(loaded, lane)
    simd.store_vector(permuted, 0, simd.permute_lanes(loaded, simd.load_vector(indices, 0, WIDTH)))
    simd.store_vector(wide, 0, simd.zero_extend(loaded))


@kernel
def compute_masked_min(values, mask):
    return simd.masked_min(simd.load_vector(values, 0, WIDTH), mask)


@kernel
def read_bits(words, low_words, lowest, lowest_by_lanes, counts, listed):
    for start in range(0, len(words), WIDTH):
        simd.store_vector(lowest_by_lanes, start, simd.find_lowest_bits(simd.load_vector(low_words, start, WIDTH)))
    for row in range(len(words)):
        lowest[row] = find_lowest_bit(words[row])
        counts[row] = count_bits(words[row])
        column = 0
        for bit in iter_set_bits(words[row]):
            listed[row, column] = bit
            column += 1  # noqa: SIM113  (the iterator is tested without enumerate)


@kernel
def reverse_on_stacks(integer, real):
    integer_stack, real_stack = stack_alloc(0, 16), stack_alloc(0.0, 16)
    for depth in range(16):
        integer_stack[depth], real_stack[depth] = integer[depth], real[depth]
    for depth in range(16):
        integer[depth], real[depth] = integer_stack[15 - depth], real_stack[15 - depth]


@kernel
def increment_counter(counters, previous_values):
    for index in range(len(previous_values)):
        previous_values[index] = atomic_fetch_add(counters, 1, 3)
    return atomic_load(counters, 1)


@kernel
def call_rng_functions(state, limit, bits, items):
    random_numbers.shuffle_array(state, items)
    drawn, integer = random_numbers.next_u63(state), random_numbers.random_int(state, limit)
    real, bit = random_numbers.random_float(state), random_numbers.random_set_bit(state, bits)
    return drawn, integer, real, bit, random_numbers.mix_seed(bits, limit)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_float_operators_round_like_numpy_without_fusing(rng, dtype):
    out = np.empty((9, WIDTH), dtype)
    for a, b in rng.normal(size=(50, 2, WIDTH)).astype(dtype):
        apply_float_operators(a, b, 0.3, out)
        expected = a + b, a - b, a * b, a / b, np.minimum(a, b), np.maximum(a, b), a - 0.3, 0.3 / a, a * b + a
        np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("dtype", [np.uint32, np.uint64])
def test_integer_operators_wrap_and_shift_in_zeros(rng, dtype):
    out = np.empty((8, WIDTH), dtype)
    for shift, (a, b) in enumerate(rng.integers(0, np.iinfo(dtype).max, (32, 2, WIDTH), dtype)):
        apply_integer_operators(a, b, shift, out)
        np.testing.assert_array_equal(out, (a + b, a - b, a * b, a & b, a >> shift, shift - a, a | b, np.minimum(a, b)))


@pytest.mark.parametrize(
    "values", [np.array([-np.inf, -1, -0.0, 0, 1, 2, np.nan]), np.array([0, 1, 2, 2**31, 2**32 - 1], np.uint32)]
)
def test_comparisons_return_lane_masks_are_unsigned_and_fail_on_nan(rng, values):
    for a, b in rng.choice(values, (50, 2, WIDTH)):
        both_numbers = ~np.isnan(a) & ~np.isnan(b)
        expected = [*(test(a, b) & both_numbers for test in COMPARISONS), a < 1, a > 1]
        assert list(compare_vectors(a, b, 1)) == [pack_bits(flags) for flags in expected]


def test_masked_min_ignores_unselected_lanes(rng):
    for values, selected in zip(rng.normal(size=(50, WIDTH)), rng.random((50, WIDTH)) < 0.3, strict=True):
        assert compute_masked_min(values, pack_bits(selected)) == min(values[selected], default=np.inf)


@pytest.mark.parametrize("count", range(WIDTH))
def test_unaligned_load_permute_extend_and_masked_store_match_numpy(rng, count):
    source, indices = rng.integers(2**31, 2**32, (4, 5), np.uint32), rng.integers(0, WIDTH, WIDTH, np.uint32)
    copied, (extracted, permuted) = np.zeros(WIDTH + 2, np.uint32), np.zeros((2, WIDTH), np.uint32)
    wide = np.zeros(WIDTH, np.uint64)
    start = count + 1
    move_lanes(source, start, count, indices, copied, extracted, permuted, wide)
    loaded = source.ravel()[start : start + WIDTH]
    assert copied.tolist() == [0, *loaded[:count], *[0] * (WIDTH + 1 - count)]
    assert extracted.tolist() == wide.tolist() == loaded.tolist()
    assert permuted.tolist() == loaded[indices].tolist()


@pytest.mark.parametrize("shape", [1, 13, (3, 4, 8)])
def test_aligned_array_shares_no_cache_line(shape):
    array = simd.allocate_aligned(shape, np.float32)
    np.testing.assert_array_equal(array, np.zeros(shape, np.float32), strict=True)
    before = array.ctypes.data - array.base.ctypes.data
    assert array.ctypes.data % 64 == 0
    assert min(before, array.base.nbytes - before - array.nbytes) >= 64


def test_bit_intrinsics_match_reference(words):
    (lowest, by_lanes, counts), listed = np.empty((3, len(words)), np.int32), np.full((len(words), 64), -1)
    read_bits(words, words.astype(np.uint32), lowest, by_lanes, counts, listed)
    expected = [reference.list_set_bits(word) for word in words.tolist()]
    assert [row[row >= 0].tolist() for row in listed] == expected
    assert counts.tolist() == [len(bits) for bits in expected]
    assert lowest.tolist() == [min(bits, default=64) for bits in expected]
    assert by_lanes.tolist() == [min((bit for bit in bits if bit < 32), default=-1) for bits in expected]


def test_stack_allocations_do_not_overlap(rng):
    integer, real = rng.integers(-(2**62), 2**62, 16), rng.random(16)
    expected = integer[::-1].tolist(), real[::-1].tolist()
    reverse_on_stacks(integer, real)
    assert (integer.tolist(), real.tolist()) == expected


def test_atomic_fetch_add_returns_unique_values_across_threads():
    counters, previous_values = np.array([7, 0, 9]), np.empty((4, 200_000), np.int64)
    increment_counter(counters, previous_values[0, :0])  # compiled first, so that the threads start together
    with ThreadPoolExecutor(len(previous_values)) as pool:
        seen = list(pool.map(lambda row: increment_counter(counters, row), previous_values))
    np.testing.assert_array_equal(np.sort(previous_values, axis=None), 3 * np.arange(previous_values.size))
    assert (counters.tolist(), max(seen)) == ([7, 3 * previous_values.size, 9], 3 * previous_values.size)


@pytest.mark.parametrize("seed", [0, 1, -1, 2**63 - 1, 2**70 + 5])
def test_rng_matches_reference(words, seed):
    state, reference_rng = random_numbers.create_rng(seed), reference.ReferenceRng(seed)
    for index, bits in enumerate((words >> 1).tolist()):
        limit, items = (1, 2, 17, 2**31 - 1)[index % 4], np.arange(index % 7)
        actual = call_rng_functions(state, limit, bits, items)
        assert items.tolist() == reference_rng.shuffle_items(range(len(items)))
        expected = (
            reference_rng.next_u63(),
            reference_rng.random_int(limit),
            reference_rng.random_float(),
            reference_rng.random_set_bit(bits),
        )
        assert actual == (*expected, reference.mix_seed(bits, limit))


def test_mix_seed_is_splitmix64_without_lowest_bit():
    published = [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F]  # its first outputs from seed 0
    assert [reference.mix_seed(0, salt) for salt in range(3)] == [word >> 1 for word in published]
