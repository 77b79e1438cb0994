"""The evolutionary algorithms. To add one, register it in a module, import that here, and add a `selection` choice."""

# Importing a module registers its algorithm.
from arena.evolution.algorithms import genetic, league  # noqa: F401
from arena.evolution.algorithms.protocol import get_algorithm

__all__ = ["get_algorithm"]
