"""Evolution of brains: runs, algorithms, variation operators, fitness and the selection of champions."""

from arena.evolution.evolution import Evolution
from arena.evolution.generation import Generation

__all__ = ["Evolution", "Generation"]
