"""Explains how a brain fights: `tracing` and `ablation` measure it, `behavior` and `explanation` describe it."""

from arena.experiments.explaining.explanation import Explanation, GeneReport, explain

__all__ = ["Explanation", "GeneReport", "explain"]
