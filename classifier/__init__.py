"""Classifier rules: matching 32-bit statuses against 128-bit rules, and parsing and mutating the rules."""

from classifier.matching import ConflictResolution
from classifier.mutation import Mutator
from classifier.notation import Notation, NotationError
from classifier.rule_set import RuleSet

__all__ = ["ConflictResolution", "Mutator", "Notation", "NotationError", "RuleSet"]
