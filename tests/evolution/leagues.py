"""Small leagues and random genomes for the tests of the league's algorithm."""

import numpy as np

from arena import variant
from arena.brains import signals
from arena.evolution.operators.offspring import breed_children, generate_population
from arena.settings.behavior import BUILT_IN_STYLES

NO_STYLES = {name: False for name, _ in BUILT_IN_STYLES}
TWO_STYLES = NO_STYLES | {"sitter": {"moving": {"max": 0.05}}, "plain": {}}


def make_league(**changes):
    """Return `showman` with short matches and only the eight built-in styles."""
    return variant("showman", **{"population": 32, "life": 10, "styles": {}} | changes)


def make_pair_league(**changes):
    """Return a league of two niches of 12 genomes."""
    return make_league(**{"population": 24, "styles": TWO_STYLES} | changes)


def make_genomes(settings, count=40):
    """Return `count` genomes after ten generations of variation without selection, which accumulates inactive genes."""
    genomes = generate_population(settings, count, 1)
    rng = np.random.default_rng(1)
    for seed in range(10):
        genomes = breed_children(genomes, *rng.integers(count, size=(2, count)), settings, seed)
    return genomes


def make_samples(count, mask=signals.ALL_SENSES | signals.MEMORY_MASK):
    """Return `count` inputs in which each signal of `mask` is set at random."""
    return np.random.default_rng(2).integers(2**62, size=count) & mask
