"""Seeded random numbers for kernels. The state is always a parameter, never a global.

`mix_seed` is SplitMix64's finalizer, truncated to 63 bits. Unlike SplitMix64, the generator uses each output as its
next state, so it has no guaranteed period: a stream is expected to cycle after about 10**9 draws. Reseed well before.
"""

import numpy as np

from classifier.jit import IntArray, RngState, inline
from classifier.jit.intrinsics import count_bits, find_lowest_bit

_GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)
_MULTIPLIER_1, _MULTIPLIER_2 = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


def create_rng(seed: int) -> RngState:
    """Return the state of a new random stream for any integer `seed`."""
    return np.array([seed % 2**63], np.int64)


@inline
def mix_seed(seed: int, salt: int) -> int:
    """Return a deterministic, non-negative 63-bit hash of `seed` and `salt`."""
    word = np.uint64(seed) + (np.uint64(salt) + np.uint64(1)) * _GOLDEN_GAMMA
    word = (word ^ (word >> np.uint64(30))) * _MULTIPLIER_1
    word = (word ^ (word >> np.uint64(27))) * _MULTIPLIER_2
    return int(np.int64((word ^ (word >> np.uint64(31))) >> np.uint64(1)))


@inline
def next_u63(rng: RngState) -> int:
    """Advance `rng` and return 63 random bits."""
    bits = mix_seed(rng[0], 0)
    rng[0] = bits
    return bits


@inline
def random_int(rng: RngState, limit: int) -> int:
    """Return a uniform integer in [0, `limit`) from `rng`. `limit` must be less than 2**31."""
    # Scale 32 random bits to the range by a fixed-point multiplication, which avoids a division.
    return ((next_u63(rng) >> 31) * limit) >> 32


@inline
def random_float(rng: RngState) -> float:
    """Return a uniform float in [0, 1) from `rng`."""
    return (next_u63(rng) >> 10) / 2.0**53


@inline
def random_set_bit(rng: RngState, bits: int) -> int:
    """Return a mask of one set bit of `bits`, chosen uniformly by `rng`, or 0 if `bits` is 0."""
    for _ in range(random_int(rng, count_bits(bits))):
        bits &= bits - 1  # clear the lowest set bit
    return 1 << find_lowest_bit(bits) if bits else 0


@inline
def shuffle_array(rng: RngState, items: IntArray) -> None:
    """Shuffle the one-dimensional `items` in place with `rng` (Fisher–Yates)."""
    for index in range(len(items) - 1, 0, -1):
        swap_index = random_int(rng, index + 1)
        items[index], items[swap_index] = items[swap_index], items[index]
