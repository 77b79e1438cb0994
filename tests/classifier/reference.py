"""Slow reference implementations of the random number generator, mutation and matching."""

import numpy as np

MODULUS = 2**64


def mix_seed(seed, salt):
    word = (seed + (salt + 1) * 0x9E3779B97F4A7C15) % MODULUS
    word = (word ^ (word >> 30)) * 0xBF58476D1CE4E5B9 % MODULUS
    word = (word ^ (word >> 27)) * 0x94D049BB133111EB % MODULUS
    return (word ^ (word >> 31)) >> 1


def list_set_bits(word):
    return [bit for bit in range(64) if (word >> bit) & 1]


class ReferenceRng:
    def __init__(self, seed):
        self.state = seed % 2**63

    def next_u63(self):
        self.state = mix_seed(self.state, 0)
        return self.state

    def random_int(self, limit):
        return self.next_u63() // 2**31 * limit // 2**32

    def random_float(self):
        return self.next_u63() // 2**10 / 2**53

    def random_set_bit(self, word):
        bits = list_set_bits(word)
        chosen = self.random_int(len(bits))
        return 2 ** bits[chosen] if bits else 0

    def shuffle_items(self, items):
        items = list(items)
        for last in reversed(range(1, len(items))):
            other = self.random_int(last + 1)
            items[last], items[other] = items[other], items[last]
        return items


def sample_operator(rng):
    weights = {"insert": 4, "duplicate": 1, "delete": 4, "swap": 1, "change_condition": 3, "change_action": 4}
    table = [operator for operator, count in weights.items() for _ in range(count)]
    return table[rng.random_int(len(table))]


def sample_bit_pattern(rng, allowed, count):
    mask = sum({rng.random_set_bit(allowed) for _ in range(count)})
    return [mask, mask & (rng.next_u63() | rng.next_u63())]


def mutate_bit_pattern(rng, pattern, allowed):
    mask, value = pattern
    change = ("add", "drop", "invert")[rng.random_int(3)]
    if change == "add" or not mask:
        bit, bit_value = sample_bit_pattern(rng, allowed & ~mask, 1)
        return [mask | bit, value | bit_value]
    bit = rng.random_set_bit(mask)
    return [mask & ~bit, value & ~bit] if change == "drop" else [mask, value ^ bit]


def mutate_rules(rng, rules, operator, readable, writable, max_conditions=2, capacity=None):
    """Return `rules` after `operator`. A rule is a list: condition mask and value, action mask and value."""
    rules = [list(rule) for rule in rules]
    too_full = len(rules) == capacity and operator in ("insert", "duplicate")
    too_few = len(rules) == 1 and operator in ("delete", "swap")
    operator = "insert" if not rules else "change_action" if too_full or too_few else operator
    if operator == "insert":
        index = rng.random_int(len(rules) + 1)
        condition = sample_bit_pattern(rng, readable, rng.random_int(max_conditions + 1))
        rules.insert(index, condition + sample_bit_pattern(rng, writable, 1 + rng.random_int(2)))
        return rules
    index = rng.random_int(len(rules))
    if operator == "duplicate":
        rules.insert(index, list(rules[index]))
    elif operator == "delete":
        del rules[index]
    elif operator == "swap":
        others = [*range(index + 1, len(rules)), *range(index)]
        other = others[rng.random_int(len(others))]
        rules[index], rules[other] = rules[other], rules[index]
    elif operator == "change_condition":
        rules[index][:2] = mutate_bit_pattern(rng, rules[index][:2], readable)
    else:
        rules[index][2:] = mutate_bit_pattern(rng, rules[index][2:], writable)
    return rules


def find_matches(rules, status):
    return [index for index, (mask, value, _, _) in enumerate(rules.tolist()) if ((status ^ value) & mask) == 0]


def find_firing_rules(rules, status, choose):
    matches = find_matches(rules, status)
    if choose == "specific":
        matches.sort(key=lambda index: -int(rules[index, 0]).bit_count())
    return matches if choose == "all" else matches[:1]


def apply_rules(rules, status, choose):
    for _, _, mask, value in rules[find_firing_rules(rules, status, choose)].tolist():
        status = (status & ~mask) | (value & mask)
    return status


def make_random_rules(rng, count, sparsity=2):
    rules = rng.integers(0, 2**32, (count, 4), dtype=np.uint32)
    for _ in range(sparsity):
        rules[:, 0] &= rng.integers(0, 2**32, count, dtype=np.uint32)
    return rules
